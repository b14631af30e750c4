"""--security-opt nesting. The tests of the walls run again with it, and more run from a namespace where the command is root."""
import os
import struct

import pytest
import test_containment
import test_walls
from conftest import PYTHON, Box, need

NESTING = ["--security-opt", "nesting"]
INNER = "unshare -Urm"

# Nesting allows these on purpose, or they have nothing to do with it. What counts of cgroups is tested below.
LEFT_OUT = ("test_no_nested_user_namespace", "test_a_host_that_denies", "test_other_entries", "test_the_landlock_tier", "test_the_build_is",
            "test_roots_command", "test_no_process_leaves_its_cgroup", "test_nothing_in_proc_or_sys", "test_the_result_comes_only")
ALLOWED_CALLS = ("unshare", "clone", "mount", "setns")
globals().update({name: test for module in (test_containment, test_walls) for name, test in vars(module).items()
                  if name.startswith("test_") and not name.startswith(LEFT_OUT)})


@pytest.fixture(autouse=True)
def nesting(request, monkeypatch):
    """Nesting is refused with the landlock tier and as the host's root, so a case that asks for those runs without them, or not at all."""
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    if "landlock" in str(parameters) or "'0'" in str(parameters) or parameters.get("name") in ALLOWED_CALLS:
        pytest.skip("nesting rules this case out")
    plain = Box._how

    def with_nesting(box, argv, env, options):
        if argv[0] == "sbx-run":
            argv = [argv[0], *NESTING, *(word for word in argv[1:] if word != "--host-root")]
        return plain(box, argv, env, options)
    monkeypatch.setattr(Box, "_how", with_nesting)
    monkeypatch.setattr(Box, "nests", True)


def test_a_nested_root_can_open_nothing_in_proc_for_writing(box):
    script = "for file in /proc/sys/kernel/core_pattern /proc/sysrq-trigger /proc/sys/vm/drop_caches; do test -w $file && echo $file; done"
    assert box.attempt(f"{INNER} -pf --mount-proc sh -c '{script}; echo nested'") == "nested\n"
    assert box.uid != 0 or "core_pattern" in box.host(f"{script}; true")


def test_programs_that_bring_a_sandbox_run(box):
    need("bwrap")
    assert box.ok("bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp sh -c 'echo $$'", "--workspace", box.ws) == "2\n"
    inner = box.programs / "sbx-run"
    assert box.ok(f"{inner} --workspace . sh -c 'echo in > file'; cat file", "-v", f"{inner}:{inner}:ro", "--workspace", box.ws) == "in\n"


def test_the_outer_mounts_hold_in_a_nested_namespace(box):
    box.write("ws/.env", "SECRET")
    box.write("shown/file", "old")
    script = """umount .env; umount -l .env; mkdir /tmp/under; mount --bind . /tmp/under; cat .env /tmp/under/.env
                mv .env moved; cat moved; mount -o remount,bind,rw $0; echo new > $0/file; echo tried"""
    flags = ["--workspace", box.ws, "--hide", ".env", "-v", f"{box.top}/shown:{box.top}/shown:ro"]
    done = box.run(*flags, *INNER.split(), "sh", "-c", script, box.top / "shown")
    assert done.stdout == "tried\n"
    assert ((box.ws / ".env").read_text(), (box.top / "shown/file").read_text()) == ("SECRET", "old")
    # The control lays the same mounts in the namespace that undoes them.
    lay = "mount -t tmpfs none /tmp; mount --bind /dev/null .env; mount --bind -o ro $0 $0; "
    assert "SECRET" in box.call(*INNER.split(), "sh", "-c", lay + script, box.top / "shown", cwd=box.ws).stdout
    assert (box.top / "shown/file").read_text() == "new\n"


def test_protected_files_hold_in_a_nested_namespace(box):
    box.repository()
    script = f"{INNER} sh -c 'umount -l .git/hooks; echo x > .git/hooks/pre-commit; git config core.fsmonitor evil; echo x > .envrc'"
    box.attempt(script, "--workspace", box.ws)

    def planted():
        return [(box.ws / ".git/hooks/pre-commit").exists(), (box.ws / ".envrc").exists(), "evil" in (box.ws / ".git/config").read_text()]
    assert planted() == [False] * 3
    box.host(script)
    assert planted() == [True] * 3


def test_a_nested_root_leaves_no_file_capability_or_setuid_program(box):
    grant = struct.pack("<5I", 0x2000001, 1 << 7, 0, 0, 0)
    box.write("ws/grant.py", f"""import os, sys
open(sys.argv[1], "w")
for change in (lambda: os.chmod(sys.argv[1], 0o4755), lambda: os.setxattr(sys.argv[1], "security.capability", {grant!r})):
    try: change()
    except OSError: pass""")
    box.host(f"{INNER} {PYTHON} grant.py control")
    box.attempt(f"{INNER} {PYTHON} grant.py file", "--workspace", box.ws)
    assert [(os.listxattr(path), path.stat().st_mode & 0o4000) for path in (box.ws / "control", box.ws / "file")] == [
        (["security.capability"], 0o4000), ([], 0)]


def test_a_file_that_openat2_makes_setuid_stays_empty(box):
    box.write("ws/make.py", """import ctypes, os, struct
how, source = struct.pack("3Q", os.O_CREAT | os.O_RDWR, 0o6755, 0), os.open("/bin/true", os.O_RDONLY)
ways = dict(empty=lambda fd: 0, write=lambda fd: os.write(fd, b"x"), truncate=lambda fd: os.ftruncate(fd, 9),
            allocate=lambda fd: os.posix_fallocate(fd, 0, 9), send=lambda fd: os.sendfile(fd, source, 0, 9))
for name, fill in ways.items(): fill(ctypes.CDLL(None).syscall(437, -100, name.encode(), how, ctypes.c_size_t(24)))""")
    box.ok(f"{INNER} {PYTHON} make.py", "--workspace", box.ws)
    assert len(os.listdir(box.ws)) == 6 and [path.name for path in box.ws.iterdir() if path.stat().st_mode & 0o6000] == ["empty"]


def test_the_limits_hold_in_a_nested_namespace(box):
    lift = "mkdir /tmp/g; mount -t cgroup2 none /tmp/g || mount -t cgroup -o memory none /tmp/g; echo max > /tmp/g/memory.max"
    hog = f"{lift}; echo -1 > /tmp/g/memory.limit_in_bytes; {PYTHON} -c 'import time; a = b\"x\" * (150 << 20); time.sleep(1)' && echo held"
    script = f"if unshare -UrmC true; then exec unshare -UrmC sh -c \"$0\"; else exec {INNER} sh -c \"$0\"; fi"
    assert box.run("--memory", "512m", "sh", "-c", script, hog).stdout == "held\n"
    done = box.run("--memory", "64m", "sh", "-c", script, hog)
    assert done.stdout == "" and "memory" in done.report["limits_hit"]


def test_what_cannot_nest_is_refused(root):
    for flags in (["--runtime", "landlock"], ["-u", "0"], ["--host-root"]):
        done = root.call(root.programs / "sbx-run", *NESTING, *flags, "true")
        assert done.returncode == 125 and "nesting" in done.stderr
