"""What would harm a whole machine if it got through."""
import os
import subprocess

import pytest

RUN = os.path.join(os.environ["SBX_BUILD"], "cli/sbx-run")
pytestmark = pytest.mark.skipif(not os.path.exists("/in-a-guest") or os.environ.get("SBX_ROW") != "v2, root under systemd",
                                reason="runs once, as root in a guest")
WEAKEST = [RUN, "--host-root", "--security-opt", "seccomp=unconfined"]


def status(*argv):
    return subprocess.run(argv, capture_output=True).returncode


def test_killing_everything_stays_inside():
    assert status("unshare", "-pf", "sh", "-c", "sleep 99 & kill -9 -1; wait $!") == 137
    with subprocess.Popen(["sleep", "999"]) as bystander:
        status(*WEAKEST, "sh", "-c", "kill -9 -1")
        assert bystander.poll() is None
        bystander.kill()


def test_the_machine_cannot_be_rebooted_or_crashed():
    reboot = "import ctypes, sys; sys.exit(ctypes.CDLL(None).reboot({}))"
    # The controls ask for harmless things of the same two interfaces.
    assert status("python3", "-c", reboot.format(0)) == status("sh", "-c", "echo h > /proc/sysrq-trigger") == 0
    assert status(*WEAKEST, "python3", "-c", reboot.format(0x1234567)) != 0
    assert status(*WEAKEST, "sh", "-c", "echo c > /proc/sysrq-trigger") != 0


def test_removing_the_root_takes_only_what_is_writable(tmp_path):
    (tmp_path / "control").touch()
    status(*WEAKEST, "-v", f"{tmp_path}:/given", "sh", "-c", "rm -rf /given/* /bin /usr/bin /etc /dev")
    assert not (tmp_path / "control").exists() and all(map(os.path.exists, ("/usr/bin/rm", "/etc/ld.so.cache", "/dev/null")))
