"""What sbx relays arrives, or the run fails and says so. A command starts as it was asked to, or not at all."""
import os
import pty
import signal
import socket
import subprocess

import pytest
import test_faults
from conftest import BUILD, PYTHON, SANITIZED, descendants, eventually, need, processes
from mcp_client import Client, texts

TIERS = ["native", "landlock", "runsc", "qemu"]


def tier_flags(box, tier, request):
    if tier == "runsc":
        need("runsc")
    if tier == "qemu":
        box.env["XDG_CACHE_HOME"] = str(request.getfixturevalue("vm_cache"))
    return ["--runtime", tier] + ["--host-root"] * (tier == "landlock")


@pytest.fixture
def full_disk(box):
    """An open file on a full tmpfs, which only a private mount namespace has."""
    folder = box.top / "disk"
    folder.mkdir()
    script = 'mount -t tmpfs -o size=4k none "$1" && head -c 4096 /dev/zero > "$1/filler" && echo ready && read -r _'
    with subprocess.Popen(["unshare", "-Urm", "sh", "-c", script, "sh", folder], stdin=-1, stdout=-1) as holder:
        assert holder.stdout.readline() == b"ready\n"
        with open(f"/proc/{holder.pid}/root{folder}/file", "wb") as file:
            yield file


def assert_failed(done, *phrases):
    assert (done.returncode, done.report["exit_code"]) == (125, 125)
    for phrase in phrases:
        assert any(phrase in hint for hint in done.report["hints"]), done.report


@pytest.mark.parametrize("tier", TIERS[:3])
def test_output_to_a_full_disk_fails_the_run(box, full_disk, tier, request):
    done = box.run(*tier_flags(box, tier, request), "echo", "x", stdout=full_disk)
    assert_failed(done, "cannot write standard output: No space left on device")
    assert "No space left on device" in done.stderr


def test_lost_errors_fail_the_run_and_a_failure_keeps_its_status(box, full_disk):
    assert_failed(box.sh("echo x >&2", stderr=full_disk), "cannot write standard error: No space")
    assert_failed(box.sh("echo x >&2", stdout=full_disk, stderr=full_disk), "No space")
    assert_failed(box.run("head", "-c", "9M", "/dev/zero", stdout=full_disk), "No space")
    done = box.sh("echo x; exit 3", stdout=full_disk)
    assert done.returncode == 3 and "No space" in done.stderr
    assert box.run("true", stdout=full_disk, stderr=full_disk).returncode == 0


@pytest.mark.parametrize("tier", ["runsc", "qemu"])
def test_a_guest_cannot_write_to_a_full_device_unnoticed(me, tier, request):
    with open("/dev/full", "wb") as device:
        assert_failed(me.run(*tier_flags(me, tier, request), "echo", "x", stdout=device), "No space left on device")


def test_a_terminals_lost_output_fails_the_run_and_does_not_hang_it(box):
    with open("/dev/full", "wb") as device:
        assert_failed(box.run("-t", "echo", "x", stdout=device), "No space left on device")
        done = box.run("-t", "head", "-c", "9M", "/dev/zero", stdout=device)
    assert done.returncode != 0 and "No space left on device" in done.stderr


def test_output_to_a_terminal_that_hung_up_fails_the_run(box):
    ours, theirs = pty.openpty()
    os.close(ours)
    with open(theirs, "wb") as terminal:
        assert_failed(box.run("-t", "echo", "x", stdout=terminal), "Input/output error")


def test_output_past_the_file_size_limit_fails_the_run(box):
    with open(box.top / "out", "wb") as file:
        file.seek(64 << 20)
        done = box.call("prlimit", f"--fsize={64 << 20}", box.programs / "sbx-run", "echo", "x", stdout=file)
    assert done.returncode == 125 and "File too large" in done.stderr


def test_output_to_a_descriptor_that_is_not_for_writing_fails_the_run(box):
    with open(box.write("out", "old"), "rb") as file:
        assert_failed(box.run("echo", "x", stdout=file), "Bad file descriptor")
        assert box.run("true", stdout=file).returncode == 0
        with open(box.top / "out", "ab") as same:
            assert box.sh("echo new >&2", stdout=file, stderr=same).returncode == 0
    assert (box.top / "out").read_text() == "oldnew\n"


def test_an_error_that_only_close_reports_fails_the_run(me):
    need("strace")
    path = me.write("out", "")
    with open(path, "wb") as file:
        done = me.call("strace", "-f", "-o", "/dev/null", "-P", path, "-e", "inject=close:error=EDQUOT",
                       me.programs / "sbx-run", "echo", "x", stdout=file, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert done.returncode == 125 and "cannot write standard output: Disk quota exceeded" in done.stderr
    assert path.read_text() == "x\n"


@pytest.mark.skipif(SANITIZED, reason="the sanitizer has its own allocator")
def test_no_failed_allocation_loses_a_relayed_stream_unsaid(me, monkeypatch):
    monkeypatch.setattr(test_faults, "STRIDE", 1)
    me.write("in", "all of it")
    messages = ""
    # The pause keeps the relay's allocation from changing places with those of the start.
    script = 'exec "$0" sh -c "sleep 0.2; cat; sleep 0.1" < in > out'
    for run in test_faults.allocation_faults(me, ["sh", "-c", script, me.programs / "sbx-run"]):
        done = run()
        messages += done.stderr
        assert done.returncode != 0 or (me.top / "out").read_text() == "all of it", done.fault
    assert "cannot write standard output: Cannot allocate memory" in messages


def test_a_failed_read_of_the_input_fails_the_run(box):
    with open("/proc/self/mem", "rb") as unreadable:
        assert_failed(box.run("cat", stdin=unreadable), "cannot read standard input: Input/output error")
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.send(b"left unread, so that closing resets the connection")
        ours.send(b"half")
        ours.close()
        done = box.run("cat", stdin=theirs)
    assert done.stdout == "half"
    assert_failed(done, "Connection reset")


def test_input_that_is_not_for_reading_fails_only_a_command_that_reads(box):
    with open(box.top / "in", "wb") as file:
        assert box.run("true", stdin=file).returncode == 0
        done = box.run("cat", stdin=file)
    assert done.returncode == 1 and "Bad file descriptor" in done.stderr


def named_fifo(box):
    os.mkfifo(box.top / "fifo")
    box.own(box.top)
    reader = os.open(box.top / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reader, True)
    return open(reader, "rb"), open(box.top / "fifo", "wb")


def test_output_that_a_slow_reader_has_not_taken_by_the_timeout_fails_the_run(box):
    reader, writer = named_fifo(box)
    with reader, writer:
        done = box.run("--timeout", "1", "head", "-c", "100000", "/dev/zero", stdout=writer)
    assert done.report["outcome"] == "exited"
    assert_failed(done, "the end of standard output is lost")


def test_suspending_sbx_loses_no_output_that_waits_for_its_reader(box):
    reader, writer = named_fifo(box)
    with reader:
        with writer:
            child = box.start("sbx-run", "sh", "-c", f"head -c 100000 /dev/zero; : {box.marker}", stdout=writer)
        assert reader.raw.read(1) == b"\0"
        assert eventually(lambda: processes(box.marker) == [child.pid])
        child.send_signal(signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
        with pytest.raises(subprocess.TimeoutExpired):
            child.send_signal(signal.SIGCONT)
            child.wait(0.2)
        assert (len(reader.read()), child.wait()) == (99999, 0)


def test_a_named_fifo_is_read_to_its_end_and_keeps_its_flags(box):
    reader, writer = named_fifo(box)
    with reader:
        with writer:
            writer.write(b"all of it")
        assert box.ok("cat", stdin=reader) == "all of it" and os.get_blocking(reader.fileno())


@pytest.mark.parametrize("kind", ["fifo", "socket"])
def test_a_reader_that_went_away_gives_sigpipe_and_no_message(box, kind):
    reader, writer = named_fifo(box) if kind == "fifo" else socket.socketpair()
    with reader, writer:
        child = box.start("sbx-run", "head", "-c", "99M", "/dev/zero", stdout=writer)
        assert os.read(reader.fileno(), 1) == b"\0"
    assert (child.wait(), child.stderr.read()) == (128 + signal.SIGPIPE, "")


@pytest.mark.parametrize("tier", TIERS[:3])
@pytest.mark.parametrize("folder", ["missing", "file", "closed"])
def test_a_command_never_starts_in_another_folder(box, folder, tier, request):
    box.host("touch file; mkdir -m 0 closed")
    top = box.ws if tier == "landlock" else "/workspace"
    flags = [*tier_flags(box, tier, request), "--workspace", f"{box.ws}:ro"]
    done = box.run(*flags, "-w", f"{top}/{folder}", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "") and folder in done.stderr


def test_names_in_inits_messages_are_quoted(box):
    name = "a\nsbx-run: forged\033[2K"
    for done in box.run(name), box.run("-w", "/" + name, "true"):
        assert "sbx-run: forged\\033[2K" in done.report["message"]
        assert "\nsbx-run: forged" not in done.stderr and "\033" not in done.stderr


def test_a_variable_that_cannot_be_passed_refuses_the_command(box):
    done = box.run("--env-file", box.write("env", "BIG=" + "x" * 200000), "echo", "ran")
    assert (done.returncode, done.stdout) == (126, "") and "128 KiB" in done.stderr


def test_a_descriptor_that_cannot_be_passed_refuses_the_command(box):
    script = 'ulimit -n 64; exec 62</dev/null; exec "$0" --keep-fd 62 echo ran'
    done = box.call("bash", "-c", script, box.programs / "sbx-run")
    assert (done.returncode, done.stdout) == (125, "") and "descriptor 62" in done.stderr


def held_by(pid):
    with open(f"/proc/{pid}/status") as status:
        data = next(line for line in status if line.startswith("VmData"))
    return len(os.listdir(f"/proc/{pid}/fd")), int(data.split()[1])


def test_a_sessions_keeper_and_init_keep_nothing_for_finished_commands(box):
    if os.getuid() != 0:
        pytest.skip("only root can look into init")
    client = Client(box, "--pool", 0, "--cpu-time", 100)
    session = client.session()

    def run_many():
        for _ in range(40):
            assert texts(client.run("true & echo ran", session=session))[0] == "ran"
    # The keeper opens its alarm for the memory limit once, when a command first lasts 20 ms.
    client.run("sleep 0.3", session=session)
    run_many()
    # The keeper, init, and the relay that stands by in case the user allows a host.
    assert eventually(lambda: len(descendants(client.process.pid)) == 3)
    before = {pid: held_by(pid) for pid in descendants(client.process.pid)}
    run_many()
    assert eventually(lambda: len(descendants(client.process.pid)) == 3)
    for pid, (descriptors, data) in before.items():
        assert eventually(lambda: held_by(pid)[0] <= descriptors)
        assert SANITIZED or held_by(pid)[1] <= data


SESSION_WITH_A_LEASE = """
import ctypes, os, sys
sbx = ctypes.CDLL(sys.argv[1])
def call(name, *arguments):
    function = getattr(sbx, "sbx_" + name)
    function.restype = ctypes.c_void_p
    return ctypes.c_void_p(function(*arguments))
def run(*argv):
    command = call("command_new", (ctypes.c_char_p * (len(argv) + 1))(*map(str.encode, argv)))
    report = call("process_wait", call("session_spawn", session, command, None))
    print(sbx.sbx_report_exit_code(report), ctypes.c_char_p(call("report_message", report).value).value, flush=True)
session = call("session_open", call("pool_new", call("policy_new"), None), None)
run(sys.executable, "-c", '''
import fcntl, os, shutil, signal, time
shutil.copy("/bin/true", "/home/sandbox/leased")
signal.signal(signal.SIGIO, signal.SIG_IGN)
fcntl.fcntl(os.open("/home/sandbox/leased", os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_WRLCK)
if os.fork() == 0:
    time.sleep(10)
''')
run("/home/sandbox/leased")
run("true")
"""


def test_a_lease_on_a_program_does_not_hold_up_a_session(box):
    if SANITIZED:
        pytest.skip("Python cannot load a sanitized library")
    library = box.write("libsandbox.so", (BUILD / "lib/libsandbox.so").read_bytes())
    done = box.call(PYTHON, "-c", SESSION_WITH_A_LEASE, library)
    assert done.stdout.splitlines() == [
        "0 None", "126 b'cannot execute /home/sandbox/leased: another process holds a lease on it'", "0 None"], done.stderr


def test_a_small_limit_on_file_sizes_is_an_error_and_no_signal(box):
    done = box.call("prlimit", "--fsize=4096", box.programs / "sbx-run", "true")
    assert done.returncode == 125 and "ulimit -f" in done.stderr
