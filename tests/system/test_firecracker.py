"""What can be shown of the Firecracker tier without Firecracker. test_tiers.py has the cases that need it.

With SBX_FIRECRACKER_SOURCE set to a checkout of Firecracker, its API definition and its source are checked too.
"""
import json
import os
import re
import time
from pathlib import Path

import pytest
from conftest import PYTHON, Box


@pytest.fixture(scope="module")
def seen(programs, vm_cache):
    if os.getuid() != 0:
        pytest.skip("the jailer needs root")
    box = Box(programs, 0)
    box.write("bin/firecracker", "", 0o755)
    box.write("bin/jailer", f"#!{PYTHON}\n" + Path(__file__).with_name("fake_jailer.py").read_text(), 0o755)
    box.env.update(XDG_CACHE_HOME=str(vm_cache), PATH=f"{box.top}/bin:{box.env['PATH']}")
    done = box.sh("uname -r; echo made > file; date +%s.%N", "--runtime", "firecracker", "--workspace", box.ws)
    assert done.returncode == 0, done.stderr
    yield dict(json.loads((box.top / "bin/seen.json").read_text()), done=done, ended=time.time(),
               made=(box.ws / "file").read_text())
    box.close()


@pytest.fixture
def source():
    if "SBX_FIRECRACKER_SOURCE" not in os.environ:
        pytest.skip("SBX_FIRECRACKER_SOURCE does not name a checkout of Firecracker")
    return Path(os.environ["SBX_FIRECRACKER_SOURCE"])


def test_the_handshake_reaches_the_real_guest_server(seen):
    report = seen["done"].report
    assert (report["sandbox_tier"], report["enforcement"], seen["made"]) == ("microvm-firecracker", "vm", "made\n")
    assert "cloud" in seen["done"].stdout


def test_the_guests_clock_is_the_hosts_however_long_the_monitor_took(seen):
    assert seen["booted"] < float(seen["done"].stdout.split()[-1]) < seen["ended"] + 0.5


def test_the_guest_resets_as_firecracker_asks(seen):
    assert re.findall(r"reboot=\w+", seen["config"]["boot-source"]["boot_args"]) == ["reboot=k"]


def test_the_reset_is_that_of_the_source(seen, source):
    default = re.search(r'DEFAULT_KERNEL_CMDLINE: &str = "([^"]*)"', (source / "src/vmm/src/vmm_config/boot_source.rs").read_text())
    assert re.search(r"reboot=\w+", default[1])[0] in seen["config"]["boot-source"]["boot_args"].split()


def test_the_jail_has_its_own_uid_files_and_cgroup(seen, vm_cache):
    uid = int(seen["options"]["--uid"])
    assert uid > 65535 and set(seen["files"]) == {"vmlinux", "initrd", "root.img", "scratch.img", "config.json"}
    assert all(owner == uid or mode & 0o004 for owner, mode in seen["files"].values())
    assert "/sbx-" in seen["cgroups"] and not os.listdir(vm_cache / "libsandbox/vm-1/jail")
    assert seen["config"]["machine-config"] == {"vcpu_count": 1, "mem_size_mib": 256}
    assert "network-interfaces" not in seen["config"]


def test_the_configuration_fits_the_api_definition(seen, source):
    jsonschema, yaml = pytest.importorskip("jsonschema"), pytest.importorskip("yaml")
    definitions = yaml.safe_load((source / "src/firecracker/swagger/firecracker.yaml").read_text())["definitions"]
    for definition in definitions.values():
        definition.setdefault("additionalProperties", False)
    jsonschema.Draft4Validator({"$ref": "#/definitions/FullVmConfiguration", "definitions": definitions}).validate(seen["config"])


def test_the_arguments_and_the_layout_are_those_of_the_source(seen, source):
    def known(program):
        return {"--" + name for name in re.findall(r'Argument::new\("([a-z-]+)"', (source / f"src/{program}/src/main.rs").read_text())}
    assert set(seen["options"]) <= known("jailer")
    assert {word for word in seen["forwarded"] if word.startswith("--")} <= known("firecracker")
    steps = re.findall(r"chroot_dir\.push\((.*)\);", (source / "src/jailer/src/env.rs").read_text())
    assert [step.strip('&"') for step in steps[:3]] == ["exec_file_name", "id", "root"]


def test_an_ordinary_user_is_told_why_not(box, vm_cache):
    for name in ("firecracker", "jailer"):
        box.write(f"bin/{name}", "#!/bin/sh\necho no luck >&2\n", 0o755)
    done = box.run("--runtime", "firecracker", "true", env={"XDG_CACHE_HOME": str(vm_cache), "PATH": f"{box.top}/bin:/usr/bin"})
    assert done.returncode == 125 and ("needs root" if box.uid else 'did not start: "no luck"') in done.stderr
