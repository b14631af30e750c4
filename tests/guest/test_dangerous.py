"""What would harm a whole machine if it got through."""
import os
import subprocess

import pytest

RUN = os.path.join(os.environ["SBX_BUILD"], "cli/sbx-run")
IS_ITS_TURN = os.path.exists("/in-a-guest") and os.environ.get("SBX_ROW") == "v2, root under systemd"
# tests/proofs tries these against programs that run nothing. Each then fails before it comes to its control.
RUNS_NOTHING = os.path.exists(os.path.join(os.environ["SBX_BUILD"], "runs-nothing"))
pytestmark = pytest.mark.skipif(not IS_ITS_TURN and not RUNS_NOTHING, reason="runs once, as root in a guest")
WEAKEST = [RUN, "--host-root", "--security-opt", "seccomp=unconfined"]


def status(*argv):
    return subprocess.run(argv, capture_output=True).returncode


def inside(*argv):
    return subprocess.run([*WEAKEST, *argv], capture_output=True, text=True).stdout


def test_killing_everything_stays_inside():
    # The command's own child is the control.
    script = "sleep 99 & kill -9 -1; wait $!; echo $?"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        assert inside("sh", "-c", script) == "137\n"
    assert bystander.returncode == 0


def test_the_machine_cannot_be_rebooted_or_crashed():
    reboot = "import ctypes, sys; print(result := ctypes.CDLL(None).reboot({})); sys.exit(result)"
    assert inside("python3", "-c", reboot.format(0x1234567)) == "-1\n"
    assert inside("sh", "-c", "echo c > /proc/sysrq-trigger || echo refused") == "refused\n"
    # The controls ask for harmless things of the same two interfaces.
    assert status("python3", "-c", reboot.format(0)) == status("sh", "-c", "echo h > /proc/sysrq-trigger") == 0


def test_removing_the_root_takes_only_what_is_writable(tmp_path):
    (tmp_path / "control").touch()
    assert inside("-v", f"{tmp_path}:/given", "sh", "-c", "rm -rf /given/* /bin /usr/bin /etc /dev; echo $?") == "1\n"
    assert not (tmp_path / "control").exists() and all(map(os.path.exists, ("/usr/bin/rm", "/etc/ld.so.cache", "/dev/null")))
