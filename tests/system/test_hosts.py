"""Hosts that lack something, imitated with a seccomp filter or a private mount, and what the doctor says of them."""
import errno
import json
import os
import platform
import struct

import pytest
from conftest import PYTHON
from mcp_client import Client

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86-64 syscall numbers")
NEW_USER = 0x10000000
NO_NAMESPACES = [(56, 0, NEW_USER, errno.EPERM), (272, 0, NEW_USER, errno.EPERM), (435, 0, 0, errno.ENOSYS)]
# Landlock, which is unusable at ABI 1; a killable wait for the listener; MFD_EXEC; RWF_NOWAIT on pipes; later calls.
LINUX_5_15 = [(444, 0, 0, errno.ENOSYS), (317, 1, 32, errno.EINVAL), (319, 1, 16, errno.EINVAL), (328, 0, 0, errno.EOPNOTSUPP),
              *((number, 0, 0, errno.ENOSYS) for number in range(449, 480))]
# pidfds, openat2, and the whole mount API that works on descriptors.
GVISOR = [(56, 0, 0x1000, errno.EINVAL), *((number, 0, 0, errno.ENOSYS) for number in (*range(428, 436), 437, 442))]


def under(rules):
    """A prefix that fails each (syscall, argument, bits, errno); with no bits, whatever the arguments."""
    code = b""
    for number, argument, bits, error in rules:
        steps = [(0x20, 0, 0, 0), (0x15, 0, 3, number), (0x20, 0, 0, 16 + 8 * argument), (0x45, 0, bool(bits), bits), (6, 0, 0, 0x50000 | error)]
        code += b"".join(struct.pack("HBBI", *step) for step in steps)
    code += struct.pack("HBBI", 6, 0, 0, 0x7fff0000)
    return [PYTHON, "-c", f"""
import ctypes, os, struct, sys
libc, code = ctypes.CDLL(None), ctypes.create_string_buffer({code!r})
assert libc.prctl(38, 1, 0, 0, 0) == 0 == libc.prctl(22, 2, struct.pack("HP", {len(code) // 8}, ctypes.addressof(code)), 0, 0)
os.execvp(sys.argv[1], sys.argv[1:])"""]


@pytest.mark.parametrize("rules", [LINUX_5_15, GVISOR], ids=["5.15", "gVisor's calls"])
def test_what_an_older_kernel_lacks_has_a_substitute(box, rules):
    box.repository()
    box.host("echo SECRET > a.key; mkdir keys.key")
    box.prefix = under(rules)
    flags = ["--host-root", "--workspace", box.ws, "--hide", "*.key", "--tmpfs", "/frozen:ro"]
    flags += ["--protected", "read-only"] * (rules is LINUX_5_15)
    script = "cat a.key; for path in .git/config /usr / /frozen keys.key file; do test -w $path && echo $path; done; unshare -U true"
    done = box.run(*flags, "sh", "-c", script)
    assert (done.stdout, done.report["violations"][0]["syscall"]) == ("file\n", "sys_unshare")
    assert any(entry.startswith("landlock:") for entry in done.report["degraded"]) == (rules is LINUX_5_15)
    client = Client(box, *flags)
    session = client.session()
    assert "timed out" in client.text("sleep 30", session=session, timeout_seconds=0.2)
    assert client.text(script, session=session).startswith("file\n")
    box.host("echo SECRET > later.key")
    assert "SECRET" not in str(client.run("cat later.key", session=session))


def test_stand_ins_need_nothing_that_came_after_5_15(box):
    box.repository()
    box.prefix = under(LINUX_5_15)
    assert box.ok("git config core.pager mine; git config core.pager", "--host-root", "--workspace", box.ws) == "mine\n"
    assert "pager" not in (box.ws / ".git/config").read_text()


def doctor(box):
    done = box.call("sbx-ctl", "doctor", "--json")
    found = json.loads(done.stdout)
    assert found["usable"] == (done.returncode == 0)
    return {(check["runtime"], check["check"]): check for check in found["checks"]}, found["usable"]


def test_the_doctor_tries_every_wall(box):
    checks, usable = doctor(box)
    assert usable and all(check["status"] in ("ok", "weaker") for (runtime, _), check in checks.items() if runtime == "native")
    memory = checks["native", "memory limit"]
    assert ("Delegate" in (memory["fix"] or "")) == (box.run("true").report["enforcement"] == "fallback")
    assert any(advice in checks["qemu", "a kernel of its own"]["fix"] for advice in ("vm prepare", "qemu-system-x86"))
    text = box.call("sbx-ctl", "doctor").stdout
    assert "has not been run on real hardware" in text and text.endswith("The default sandbox works.\n")


@pytest.mark.parametrize("settings, rules, fix", [
    ("", NO_NAMESPACES, "seccomp=unconfined"),
    ("echo 0 > unprivileged_userns_clone", NO_NAMESPACES, "kernel.unprivileged_userns_clone to 1"),
    ("echo 1 > apparmor_restrict_unprivileged_userns", NO_NAMESPACES, '/sbx-{run,mcp,ctl}" flags=(unconfined) { userns, }'),
    ("echo 4.4.0-19041-Microsoft > osrelease", NO_NAMESPACES, "wsl --set-version"),
    ("", [], "systempaths=unconfined")], ids=["container", "sysctl", "AppArmor", "WSL 1", "masked /proc"])
def test_the_doctor_gives_the_fix(box, settings, rules, fix):
    if os.getuid() != 0:
        pytest.skip("not running as root")
    # A tmpfs hides the real settings, so these writes never reach them.
    pretend = f'mount -t tmpfs none /proc/sys/kernel && cd /proc/sys/kernel && {settings or ":"} && cd / && exec "$@"'
    box.prefix = ["unshare", "-m", "sh", "-c", pretend, "sh", *under(rules)]
    checks, usable = doctor(box)
    assert not usable and fix in checks["native", "namespaces"]["fix"]
    assert checks["landlock", "files out of reach"]["status"] != "failed"


@pytest.mark.parametrize("rules, flags", [([(170, 0, 0, errno.EPERM)], []), (NO_NAMESPACES, ["--workspace", "ws:cow"])],
                         ids=["init may not set the host name", "no namespace for an overlay"])
@pytest.mark.parametrize("box", ["user"], indirect=True)
def test_the_apparmor_advice_names_the_running_program_whichever_step_is_refused(box, rules, flags):
    if os.getuid() != 0:
        pytest.skip("not running as root")
    program = box.write("my tools/runner", (box.programs / "sbx-run").read_bytes(), 0o755)
    pretend = 'mount -t tmpfs none /proc/sys/kernel && echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns && exec "$@"'
    box.prefix = ["unshare", "-m", "sh", "-c", pretend, "sh", *under(rules)]
    done = box.call(program, *flags, "true")
    assert done.returncode == 125 and f'"{box.top}/my\\040tools/runner" flags=(unconfined)' in done.stderr, done.stderr
