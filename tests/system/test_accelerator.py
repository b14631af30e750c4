"""Whether QEMU is told to use KVM."""
import contextlib
import os
import re
from pathlib import Path

import pytest
from conftest import descendants, eventually


def qemu_arguments(caller):
    for pid in descendants(caller.pid):
        with contextlib.suppress(OSError):
            words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            if "-accel" in words:
                return words


def test_kvm_is_used_only_if_the_cpu_has_vmx_or_svm(root, vm_cache):
    if not os.path.exists("/dev/kvm"):
        pytest.skip("there is no /dev/kvm to cover with a device that opens")
    root.prefix = ["unshare", "-m", "sh", "-ec", 'mount --bind /dev/null /dev/kvm; exec "$@"', "sh"]
    caller = root.start("sbx-run", "--runtime", "qemu", "sleep", "30", env={"XDG_CACHE_HOME": str(vm_cache)})
    assert eventually(lambda: qemu_arguments(caller), seconds=30)
    has_flag = re.search(r"^flags.* (vmx|svm)( |$)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    assert ("kvm" in qemu_arguments(caller)) == bool(has_flag)
