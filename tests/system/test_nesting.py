"""--security-opt nesting. The tests of the walls run again with it, and more run from a namespace where the command is root."""
import os
import struct

import pytest
import test_walls
from conftest import PYTHON, need
from test_containment import *  # noqa: F401, F403

NESTING = ["--security-opt", "nesting"]
INNER = "unshare -Urm"

# What nesting changes on purpose, and what has nothing to do with it.
LEFT_OUT = {"test_no_nested_user_namespace_even_without_a_filter", "test_a_host_that_denies_user_namespaces_is_told_both_fixes",
            "test_other_entries_are_no_way_around"}
globals().update({name: test for name, test in vars(test_walls).items()
                  if name.startswith("test_") and name not in LEFT_OUT and "landlock_tier" not in name})
del test_the_build_is_hardened  # noqa: F821


@pytest.fixture(autouse=True)
def nesting(request):
    for name in {"box", "me", "root"} & set(request.fixturenames):
        request.getfixturevalue(name).always = NESTING


def test_programs_that_bring_a_sandbox_run(box):
    need("bwrap")
    assert box.ok("bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp sh -c 'echo $$'") == "2\n"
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
    script = f"{INNER} sh -c 'umount -l .git/hooks; echo x > .git/hooks/pre-commit; mv .git/config old; echo [x] > .git/config; echo x > .envrc'"
    before = (box.ws / ".git/config").read_text()
    box.attempt(script, "--workspace", box.ws)

    def planted():
        return [(box.ws / ".git/hooks/pre-commit").exists(), (box.ws / ".envrc").exists(), (box.ws / ".git/config").read_text() != before]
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


def test_the_limits_hold_in_a_nested_namespace(box):
    lift = "mkdir /tmp/g; mount -t cgroup2 none /tmp/g || mount -t cgroup -o memory none /tmp/g; echo max > /tmp/g/memory.max"
    hog = f"{lift}; echo -1 > /tmp/g/memory.limit_in_bytes; {PYTHON} -c 'import time; a = b\"x\" * (150 << 20); time.sleep(1)' && echo held"
    script = f"if unshare -UrmC true; then exec unshare -UrmC sh -c \"$0\"; else exec {INNER} sh -c \"$0\"; fi"
    assert box.run("--memory", "512m", "sh", "-c", script, hog).stdout == "held\n"
    done = box.run("--memory", "64m", "sh", "-c", script, hog)
    assert done.stdout == "" and "memory" in done.report["limits_hit"]


@pytest.mark.parametrize("flags", [["--runtime", "landlock"], ["-u", "0"]])
def test_what_cannot_nest_is_refused(me, flags):
    done = me.run(*flags, "true")
    assert done.returncode == 125 and "nesting" in done.stderr
