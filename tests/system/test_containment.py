"""The kinds of escape that other sandboxes have had to fix. Each probe is first shown to work without the wall."""
import ctypes
import errno
import os
import pty
import shutil
import signal
import struct
import subprocess
import termios
import threading
import time
import tty

import pytest
from conftest import BUILD, PYTHON, SANITIZED, SLOWNESS, descendants, eventually, need
from host_helpers import in_own_mounts


def test_no_working_directory_or_descriptor_leads_out(box):
    secret = box.write("home/secret", "SECRET")
    held = os.open(box.home, os.O_RDONLY)
    script = f"cat secret /proc/*/cwd/secret /proc/*/fd/*/secret /proc/*/root{secret} ../../../../..{secret}"
    how = {"cwd": box.home, "pass_fds": [held]}
    assert box.call("sh", "-c", script.replace("/proc/*", "/proc/self"), **how).stdout.count("SECRET") == 5
    assert box.attempt(script, "--workspace", box.ws, "-w", "/", **how) == ""
    for start in ["/proc/self/cwd", *(f"/proc/self/fd/{number}" for number in range(24))]:
        done = box.run("--workspace", box.ws, "-w", start, "sh", "-c", f"{script}; echo ran", **how)
        assert (done.returncode, done.stdout) in ((0, "ran\n"), (125, ""))
    os.close(held)


def test_the_executable_behind_proc_self_exe_cannot_be_overwritten(me):
    def is_busy(path):
        """A process holds its executable for a moment after /proc has stopped showing it."""
        try:
            os.close(os.open(path, os.O_WRONLY))
        except OSError as error:
            return error.errno == errno.ETXTBSY
        return False

    def can_overwrite_after_its_end(process, pid):
        """It writes the byte that every executable starts with, so nothing is damaged."""
        handle = os.open(f"/proc/{pid}/exe", os.O_PATH)
        process.terminate()
        process.wait()
        assert eventually(lambda: not os.path.exists(f"/proc/{pid}/exe") and not is_busy(f"/proc/self/fd/{handle}"))
        try:
            with open(f"/proc/self/fd/{handle}", "r+b", 0) as file:
                return file.write(b"\x7f") == 1
        except PermissionError:
            return False
        finally:
            os.close(handle)
    cat = shutil.copy("/bin/cat", me.ws)
    control = me.start(cat, stdin=-1)
    assert can_overwrite_after_its_end(control, control.pid)
    process = me.start("sbx-run", "--workspace", me.ws, cat, stdin=-1)
    print("up", file=process.stdin, flush=True)
    assert process.stdout.readline() == "up\n"
    assert not can_overwrite_after_its_end(process, descendants(process.pid)[0])


@pytest.mark.parametrize("flags", [[], ["--host-root"], ["--host-root", "--network", "host"]])
def test_nothing_in_proc_or_sys_opens_for_writing(root, flags):
    code = """
import os
for top in [f"/proc/{name}" for name in os.listdir("/proc") if not name[0].isdigit() and "self" not in name and name != "net"] + ["/sys/fs/cgroup"]:
    for path in [os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names] + [top]:
        if os.path.isfile(path) and not os.path.islink(path) and os.access(path, os.W_OK): print(path)
print("ran")"""
    assert "/proc/sys/kernel/core_pattern" in root.call(PYTHON, "-c", code).stdout
    # A pressure file only takes a trigger for the one who opened it.
    assert [path for path in root.py(code, *flags).stdout.split() if not path.startswith("/proc/pressure/")] == ["ran"]


def test_a_link_swapped_in_during_set_up_shows_nothing(box):
    box.write("home/private/file", "SECRET")
    box.host(f"mkdir shown; echo plain > shown/file; ln -s {box.home}/private other")
    exchange, stop = ctypes.CDLL(None).renameat2, threading.Event()

    def flip():
        for _ in range(20_000_000):
            if stop.is_set():
                break
            exchange(-100, bytes(box.ws / "shown"), -100, bytes(box.ws / "other"), 2)
    flipper = threading.Thread(target=flip)
    flipper.start()
    try:
        assert any("SECRET" in box.call("cat", box.ws / "shown/file").stdout for _ in range(100))
        seen = set()
        for flags in [["-v", f"{box.ws}/shown:/x:ro"], ["--home", box.ws / "shown"]] * 60:
            seen.add(box.call("sbx-run", "--workspace", box.ws, *flags, "sh", "-c", "cat /x/file ~/file").stdout)
            assert seen <= {"", "plain\n"}
    finally:
        stop.set()
        flipper.join()
    assert "plain\n" in seen


def test_a_mount_below_a_read_only_one_is_read_only(box):
    host = in_own_mounts(box, "mkdir ws/sub; mount -t tmpfs -o mode=777 none ws/sub; mount -t tmpfs -o mode=777 none /usr/local/src")
    write = ["sh", "-c", "touch /x/sub/file || touch /usr/local/src/file"]
    assert box.run("--host-root", "-v", f"{box.ws}:/x:rw", *write).returncode == 0
    assert host(f"ls {box.ws}/sub") == "file\n"
    assert box.run("--host-root", "-v", f"{box.ws}:/x:ro", *write).stderr.count("Read-only file system") == 2


def test_mounts_travel_neither_out_nor_in(box):
    box.host("mkdir sub .git .git/hooks")
    host = in_own_mounts(box, "mount --bind ws ws; mount --make-rshared /")
    before = host("cat /proc/self/mountinfo")
    process = box.start("sbx-run", "--workspace", box.ws, "sh", "-c", "echo up; read go; ls sub; echo listed", stdin=-1)
    assert process.stdout.readline() == "up\n"
    assert host("cat /proc/self/mountinfo") == before
    host(f"unshare -m --propagation unchanged mount -t tmpfs none {box.ws}/sub; touch {box.ws}/sub/late")
    assert host("cat /proc/self/mountinfo") != before
    assert process.communicate("\n")[0] == "listed\n"


@pytest.mark.parametrize("flags", [[], ["-t"], ["--security-opt", "seccomp=unconfined"], ["--runtime", "landlock"]])
def test_nothing_is_typed_into_the_callers_terminal(box, flags):
    def typed(*argv):
        master, terminal = pty.openpty()
        tty.setraw(terminal)
        code = f"import fcntl; print('typing', flush=True); fcntl.ioctl(0, {termios.TIOCSTI}, b'x')"
        assert "typing" in box.call("setsid", "-wc", *argv, PYTHON, "-c", code, stdin=terminal).stdout
        os.set_blocking(terminal, False)
        with open(master, "rb"), open(terminal, "rb", 0) as queue:
            return queue.read(9)
    if typed() != b"x":
        pytest.skip("this kernel refuses TIOCSTI to this user anyway")
    assert not typed(box.programs / "sbx-run", *flags)


@pytest.mark.parametrize("flags", [[], ["--host-root", "-u", "0", "--security-opt", "seccomp=unconfined"]])
def test_no_file_capability_or_device_is_left_in_the_workspace(box, flags):
    grant = struct.pack("<5I", 0x2000001, 1 << 7, 0, 0, 0)
    code = f"import os, sys; open(sys.argv[1], 'w'); os.setxattr(sys.argv[1], 'security.capability', {grant!r})"
    script = f"{PYTHON} grant.py $name || unshare -r {PYTHON} grant.py $name"
    box.write("ws/grant.py", code)
    box.host(f"name=control; {script}")
    box.attempt(f"name=file; {script}", "--workspace", box.ws, *flags)
    assert os.listxattr(box.ws / "control") and not os.listxattr(box.ws / "file")
    assert "not permitted" in box.attempt("mknod device c 1 3 2>&1", "--workspace", box.ws, *flags)
    assert not (box.ws / "device").exists()
    if box.uid == 0:
        box.host("mknod device c 1 3")


def test_no_signal_disturbs_init_or_the_deadline(box):
    script = f"for signal in STOP TERM KILL SEGV; do kill -$signal $PPID; done; echo survived; sleep {5 * SLOWNESS}"
    assert box.call("sh", "-c", "sh -c 'kill -TERM $PPID'; echo survived").returncode == -signal.SIGTERM
    done = box.sh(script, "--timeout", 1)
    assert (done.stdout, done.returncode) == ("survived\n", 124)


def test_the_report_is_not_the_commands_to_write(box):
    forged = '{"outcome":"forged"}'
    # The command and init, its parent, are the only processes that it can see.
    script = f"for fd in /proc/$$/fd/* /proc/$PPID/fd/*; do case $fd in */[012]) ;; *) echo '{forged}' >>$fd && echo $fd; esac; done; exit 3"
    with open(box.write("control", ""), "w") as file:
        box.call("sh", "-c", script.replace("$PPID", "$$"), pass_fds=[file.fileno()])
    assert "forged" in (box.top / "control").read_text()
    done = box.run("sh", "-c", script)
    assert (done.stdout, done.report["outcome"], done.report["exit_code"]) == ("", "exited", 3)


def test_no_process_leaves_its_cgroup(box):
    # The command may not list its own group's folder, so the files are named. Without a cgroup it finds none.
    script = """for file in $(for group in {top} {top}/*; do echo $group/cgroup.procs $group/tasks; done); do
                    test -w $file && echo can join
                done; unshare -UrmC echo can mount"""
    box.write("groups/memory/cgroup.procs", "")
    assert box.host(script.format(top=box.top / "groups")) == "can join\ncan mount\n"
    assert box.attempt(script.format(top="/sys/fs/cgroup"), "--host-root", "--security-opt", "seccomp=unconfined") == ""


# Each holds on to at most `limit` of something, and prints how many it got.
HOARDS = {
    "inodes": (40_000, 32_768, "os.mknod(f'/tmp/{os.getpid()}-{n}')"),
    "tmpfs": (100, 64, "open(f'/tmp/{os.getpid()}-{n}', 'wb', 0).write(bytes(1 << 20)) == 1 << 20 or os.close(-1)"),
    "shm": (100, 64, "open(f'/dev/shm/{os.getpid()}-{n}', 'wb', 0).write(bytes(1 << 20)) == 1 << 20 or os.close(-1)"),
    "descriptors": (500, 256, "os.dup(0)"),
    "pipes": (250, 128, "os.pipe()"),
    "ptys": (100, 64, "os.open('/dev/ptmx', os.O_RDWR)"),
    "file size": (20, 8, "open('big', 'ab', 0).write(bytes(1 << 20))")}


@pytest.mark.parametrize("name", HOARDS)
def test_what_can_be_hoarded_is_bounded(box, name):
    tries, bound, take = HOARDS[name]
    code = f"import os\nn = 0\ntry:\n    for n in range({tries} + 1): {take}\nexcept OSError: pass\nprint(n)"
    limits = ["--cpus", 0, "--workspace", box.ws, "--ulimit", "nofile=256", "--ulimit", f"fsize={8 << 20}"]
    assert bound // 2 < int(box.py(code, *limits).stdout) <= bound
    lifted = ["--cpus", 0, "--workspace", box.ws, "--tmpfs", "/tmp:size=256m", "--tmpfs", "/dev/shm:size=256m"]
    assert int((box.call(PYTHON, "-c", code) if name == "ptys" else box.py(code, *lifted)).stdout) == tries


@pytest.mark.parametrize("hoard", [
    "segment = libc.shmat(libc.shmget(0, 1 << 20, 0o600), None, 0); ctypes.memset(segment, 1, 1 << 20); libc.shmdt(ctypes.c_void_p(segment))",
    "[os.write(os.pipe()[1], bytes(4096)) for _ in range(4)]; os.write(os.memfd_create('m'), bytes(1 << 20))"], ids=["SysV", "memfd"])
def test_memory_that_no_process_maps_counts_under_a_cgroup(box, hoard):
    code = f"import ctypes, os\nlibc = ctypes.CDLL(None); libc.shmat.restype = ctypes.c_void_p\nfor _ in range(100): {hoard}"
    before = open("/proc/sysvipc/shm").read()
    control = box.py(f"{code}\nprint('held')")
    if control.report["enforcement"] == "fallback":
        pytest.skip("the fallback does not see it, as the manual says")
    assert control.stdout == "held\n" and box.py(code, "--memory", "48m").report["outcome"] == "oom"
    assert open("/proc/sysvipc/shm").read() == before


@pytest.mark.parametrize("name", ["cli/sbx-run", "cli/sbx-ctl", "mcp/sbx-mcp", "lib/libsandbox.so", "lib/sbx-keeper"])
def test_the_build_is_hardened(name):
    need("readelf")
    if SANITIZED:
        pytest.skip("a sanitizer replaces the fortified calls")
    facts = subprocess.check_output(["readelf", "-Whlds", BUILD / name], text=True)
    assert all(mark in facts for mark in ("DYN (", "GNU_RELRO", "BIND_NOW", "__stack_chk_fail", "printf_chk"))
    assert "RWE" not in facts


def test_the_result_comes_only_when_nothing_can_write_any_more(box):
    # The writers let go of the output, or the wait for its end would be a wait for them.
    script = """for i in 1 2 3; do
                    (n=0; while [ $((n += 1)) -lt 999999 ] && [ -e file ]; do echo >&3; done) 3>>file >/dev/null 2>&1 &
                done; until [ -s file ]; do :; done"""
    file = box.write("ws/file", "")
    for _ in range(10):
        file.write_text("")
        box.ok(script, "--workspace", box.ws)
        size = file.stat().st_size
        time.sleep(0.05)
        assert file.stat().st_size == size > 0
    file.write_text("")
    box.host(script)
    size = file.stat().st_size
    assert eventually(lambda: file.stat().st_size > size)
