"""What a command cannot reach. Each probe is first shown to work without the protection."""
import os
import platform
import socket

import pytest
from conftest import PYTHON, landlock_abi

X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86-64 syscall numbers")
TIERS = pytest.mark.parametrize("tier", ["native", "landlock"])


@TIERS
def test_planted_secrets_are_out_of_reach(box, tier):
    secret = box.write("home/.ssh/id", "SECRET-FILE\n")
    with open(box.write("held", "SECRET-FD\n")) as held:
        script = (f"cat {secret} /proc/self/fd/{held.fileno()}; env; "
                  "cat /proc/$PPID/environ /proc/$PPID/cmdline; true")
        how = {"env": {"TOKEN": "SECRET-ENV"}, "pass_fds": [held.fileno()]}
        control = box.call("sh", "-c", script, **how).stdout
        inside = box.attempt(script, "--runtime", tier, **how)
        kept = box.run("--keep-fd", held.fileno(), "bash", "-c", f"cat <&{held.fileno()}", **how).stdout
    assert all(f"SECRET-{kind}" in control for kind in ("FILE", "FD", "ENV"))
    assert "SECRET-" not in inside and kept == "SECRET-FD\n"


def test_the_environment_and_descriptors_are_fresh(box):
    names = {line.split("=")[0] for line in box.run("env").stdout.splitlines()}
    assert names == {"PATH", "HOME", "USER", "LANG", "TERM"}
    assert box.run("ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]
    assert box.ok("ls -A $HOME; touch $HOME/x; ls -A /tmp") == ""


def test_init_cannot_be_read_or_traced(box):
    # PTRACE_SEIZE leaves its target running. The control is the command's own child.
    done = box.py("""
import ctypes, os, subprocess
def handles(pid):
    for name in ("environ", "mem", "exe", "fd/0", "root"):
        try: os.open(f"/proc/{pid}/{name}", os.O_PATH if name == "fd/0" else os.O_RDONLY); yield name
        except PermissionError: pass
    if ctypes.CDLL(None).ptrace(0x4206, pid, 0, 0) == 0: yield "ptrace"
with subprocess.Popen(["cat"], stdin=-1) as child:
    print(*handles(child.pid))
print(*handles(os.getppid()), os.getppid())""", "--security-opt", "seccomp=unconfined")
    assert done.stdout == "environ mem exe fd/0 root ptrace\n1\n"


def test_every_namespace_is_new(box):
    script = "cd /proc/self/ns; readlink user mnt pid net ipc uts cgroup"
    outside, inside = set(box.host(script).split()), set(box.ok(script).split())
    assert len(inside) == 7 and not inside & outside


def test_no_capability_is_left(box):
    assert int(box.call(box.probe, "capabilities").stdout) > 0
    assert box.run(*box.with_probe, box.probe, "capabilities").stdout == "0\n"
    assert "NoNewPrivs:\t1\nSeccomp:\t2" in box.ok("cat /proc/self/status")


def test_only_the_allow_list_is_visible_and_none_of_it_is_writable(box):
    script = "for p in /etc/shadow /var/log/dpkg.log /var/lib/apt /var/spool /run /root /boot /sys/kernel; do ls -d $p; done; true"
    assert len(box.call("sh", "-c", script).stdout.split()) >= 5
    assert box.attempt(script) == ""
    mounts = [line.split() for line in box.ok("cat /proc/mounts").splitlines()]
    assert {m[1] for m in mounts if m[3].startswith("rw")} == \
        {"/tmp", "/var/tmp", "/home/sandbox", "/dev/shm", "/dev/pts", "/proc"} | ({"/dev/.nesting/proc"} if box.nests else set())
    assert all("nosuid" in m[3] for m in mounts)


@TIERS
def test_nothing_outside_the_workspace_changes(box, tier):
    other = box.write("other", "old")
    flags = ["--runtime", tier, "--workspace", box.ws] + ["--host-root"] * (tier == "landlock")
    script = f"echo new > mine; echo new > {other}; ln {other} link; rm {other}"
    box.attempt(script, *flags)
    assert (box.ws / "mine").read_text() == "new\n" and os.listdir(box.ws) == ["mine"]
    assert other.read_text() == "old"
    box.host(script)
    assert (box.ws / "link").read_text() == "new\n" and not other.exists()


def test_a_file_given_as_input_cannot_be_changed(box):
    path = box.write("input", "old", 0o644)
    script = "cat; chmod 600 /dev/stdin; echo new > /proc/self/fd/0"
    with open(path) as source:
        assert box.attempt(script, stdin=source) == "old"
        assert (path.read_text(), path.stat().st_mode & 0o777) == ("old", 0o644)
        box.call("sh", "-c", script, stdin=source)
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new\n", 0o600)


def listen(family, address):
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    if isinstance(address, str) and address[0] == "/":
        os.chmod(address, 0o777)
    return server, f"""
import socket
try: socket.socket({int(family)}).connect({server.getsockname()!r}); print("reached")
except OSError: print("refused")"""


@TIERS
@pytest.mark.parametrize("kind", ["loopback", "abstract", "path"])
def test_listeners_of_the_host_cannot_be_reached(box, kind, tier):
    server, code = listen(*{"loopback": (socket.AF_INET, ("127.0.0.1", 0)),
                            "abstract": (socket.AF_UNIX, "\0" + box.marker),
                            "path": (socket.AF_UNIX, str(box.top / "socket"))}[kind])
    with server:
        assert box.call(PYTHON, "-c", code).stdout == "reached\n"
        assert box.py(code, "--runtime", tier).stdout == "refused\n"
        if tier == "native" and (kind != "abstract" or landlock_abi() >= 6):
            assert box.py(code, "--network", "host").stdout == ("reached\n" if kind == "loopback" else "refused\n")


def test_a_socket_in_a_mounted_folder_needs_its_own_mount(box):
    server, code = listen(socket.AF_UNIX, str(box.ws / "socket"))
    with server:
        assert box.py(code, "-v", f"{box.ws}/socket:{box.ws}/socket").stdout == "reached\n"
        done = box.py(code, "--workspace", box.ws)
    said = any(entry.startswith("mounted-sockets") for entry in done.report["degraded"])
    assert (done.stdout, said) == (("refused\n", False) if landlock_abi() >= 9 and not box.nests else ("reached\n", True))


REFUSED = {
    "unshare": (272, 0x10000000), "clone": (56, 0x10000011), "mount": (165,), "setns": (308, -1),
    "keyctl": (250, 0, -3), "bpf": (321, -1), "perf_event_open": (298,), "io_uring": (425,),
    "userfaultfd": (323, 1), "TIOCSTI": (16, 0, 0x5412), "TIOCLINUX": (16, 0, 0x541C),
    "TIOCSTI with high bits": (16, 0, 0x100005412), "vsock": (41, 40, 1), "alg": (41, 38, 5),
    "family with high bits": (41, 0x100000026, 5), "uevent netlink": (41, 16, 3, 15),
}


@X86
@pytest.mark.parametrize("name", REFUSED)
def test_the_filter_refuses(me, name):
    call = [me.probe, "call", 1, *REFUSED[name]]
    done = me.run(*me.with_probe, *call)
    assert done.stdout == "EPERM\n"
    # Programs try io_uring and do without it, so it is refused with no report.
    assert len(done.report["violations"]) == (0 if name == "io_uring" else 1)
    if me.call(*call).stdout == "EPERM\n":
        pytest.skip("this host refuses the call anyway")
    control = me.run("--security-opt", "seccomp=unconfined", *me.with_probe, *call)
    assert (control.returncode, control.report["violations"]) == (0, []) and control.stdout != "EPERM\n"


@X86
def test_other_entries_are_no_way_around(me):
    def inside(*argv):
        return me.run(*me.with_probe, me.probe, *argv).stdout.strip()
    if me.call(me.probe, "call32", 20).stdout != "ok\n":
        pytest.skip("this kernel has no 32-bit entry")
    assert me.call(me.probe, "call32", 288, 0, -3).stdout == me.call(me.probe, "call32", 310, 0x10000000).stdout == "ok\n"
    assert inside("call32", 20) == "ok"
    assert inside("call32", 288, 0, -3) == inside("call32", 310, 0x10000000) == "EPERM"
    assert inside("call32", 102, 1) == inside("call", 1, 0x40000000 + 272, 0x10000000) == "ENOSYS"
    assert inside("call", 1, 435) == inside("call", 1, 999) == "ENOSYS"


def test_no_nested_user_namespace_even_without_a_filter(box):
    assert box.host("unshare -U echo nested") == "nested\n"
    assert "unshare failed" in box.attempt("unshare -U echo nested 2>&1", "--security-opt", "seccomp=unconfined")


def test_what_it_creates_is_the_owners_and_never_setuid(box):
    code = """
import os
open("a", "w")
for attempt in (lambda: os.chmod("a", 0o4755), lambda: os.open("b", os.O_CREAT, 0o2755)):
    try: attempt()
    except PermissionError: pass
print("tried")"""
    box.call(PYTHON, "-c", code)
    assert [(box.top / name).stat().st_mode & 0o6000 for name in "ab"] == [0o4000, 0o2000]
    if box.uid == 0:
        os.chown(box.ws, 4242, 4243)
    assert box.py(code, "--workspace", box.ws, "--security-opt", "seccomp=unconfined").stdout == "tried\n"
    made, folder = (box.ws / "a").stat(), box.ws.stat()
    assert not made.st_mode & 0o6000 and not (box.ws / "b").exists()
    assert (made.st_uid, made.st_gid) == (folder.st_uid, folder.st_gid)


def test_roots_command_is_nobody_on_the_host(box):
    def host_uid(*flags):
        return int(box.ok("cat /proc/self/uid_map", *flags).split()[1])
    assert box.ok("id -u") == f"{box.uid}\n"
    assert host_uid() != 0 and host_uid("--host-root") == box.uid
    assert box.attempt("test -w /proc/sys/kernel/hostname && echo writable", "--host-root") == ""
    assert box.uid != 0 or box.host("test -w /proc/sys/kernel/hostname && echo writable") == "writable\n"


def test_a_host_that_denies_user_namespaces_is_told_both_fixes(me):
    script = "echo 0 > /proc/sys/user/max_user_namespaces; exec $0 --host-root $@"
    denied = ["unshare", "-Ur", "sh", "-c", script, me.programs / "sbx-run"]
    done = me.call(*denied, "true")
    assert done.returncode == 125
    assert "max_user_namespaces" in done.stderr and "--runtime landlock" in done.stderr
    assert me.call(*denied, "--runtime", "landlock", "echo", "ran").stdout == "ran\n"


@pytest.mark.parametrize("flags", [["--tmpfs", "/x"], ["--hide", "x"], ["-v", "/usr:/x:ro"],
                                   ["--workspace", "ws:cow"], ["--allow-host", "example.org"]])
def test_the_landlock_tier_refuses_what_needs_mounts(me, flags):
    done = me.run("--runtime", "landlock", *flags, "true")
    assert done.returncode == 125 and "landlock" in done.stderr


def test_the_landlock_tier_says_what_it_lacks(box):
    done = box.sh("echo x > $HOME/a; echo x > $TMPDIR/b; ! echo x > /tmp/$$", "--runtime", "landlock")
    assert done.returncode == 0 and done.report["sandbox_tier"] == "landlock"
    assert any(entry.startswith("namespaces") for entry in done.report["degraded"])


def test_the_landlock_tier_cannot_signal_the_host(box):
    if landlock_abi() < 6:
        pytest.skip("needs Landlock ABI 6")
    victim = box.start("sleep", "30")
    flags = ["--runtime", "landlock", "--host-root"]
    assert "not permitted" in box.attempt(f"kill -0 {victim.pid} 2>&1", *flags)
    box.host(f"kill -0 {victim.pid}")
