"""The image, with each overlay's settings, under runsc and under runc. The client runs in the pod, on its loopback.

SBX_RUNSC names a runsc of 2024 or later, and SBX_IMAGE an archive from make-image.sh, to save building one.
"""
import json
import os
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, SOURCE, SYSTEM, Box, eventually, manifests, program, shared_file
from http_client import OTHER_TOKEN, TOKEN

FREEZE_CGROUPS = "findmnt -nlt cgroup,cgroup2 -o TARGET | xargs -n 1 mount -o remount,bind,ro"
MASKED = ["/proc/acpi", "/proc/kcore", "/proc/keys", "/proc/timer_list", "/proc/scsi", "/sys/firmware"]


@pytest.fixture(scope="module")
def root(programs):
    if os.getuid() != 0:
        pytest.skip("not running as root")
    box = Box(programs, 0)
    archive = os.environ.get("SBX_IMAGE", box.top / "image.tar")
    if not os.path.exists(archive):
        subprocess.run([SOURCE / "deploy/make-image.sh", BUILD, archive], check=True)
    config = json.loads(box.call("skopeo", "inspect", "--config", f"oci-archive:{archive}").stdout)["config"]
    assert config["User"] == "10001:10001"
    box.host(f"tar -xf {archive}; mkdir root; tar -C root -xf blobs/sha256/$(ls -S blobs/sha256 | head -n 1);"
             f"cp {programs}/sbx-* root/usr/local/bin; mkdir root/etc/sbx")
    yield box.ws / "root", config
    box.close()


def runtime_default():
    """Docker's profile, as it comes out for a container with no capability."""
    profile = json.loads(shared_file("seccomp/docker-default.json").read_text())
    rules = [{key: rule[key] for key in ("names", "action", "args", "errnoRet") if key in rule} for rule in profile["syscalls"]
             if not rule.get("includes", {}).get("caps") and "amd64" in rule.get("includes", {}).get("arches", ["amd64"])
             and "amd64" not in rule.get("excludes", {}).get("arches", [])]
    return {"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 38, "architectures": ["SCMP_ARCH_X86_64"], "syscalls": rules}


class Pod:
    def __init__(self, box, root, overlay):
        spec = manifests(overlay)["Deployment"]["spec"]["template"]["spec"]
        container, uid = spec["containers"][0], spec["securityContext"]["runAsUser"]
        assert container["resources"]["limits"]["memory"] == "1Gi"
        box.write("secret/tokens", f"{TOKEN}\n{OTHER_TOKEN}\n", 0o444)
        box.write("secret/http_client.py", (SYSTEM / "http_client.py").read_text())
        linux = {"namespaces": [{"type": name} for name in ("pid", "network", "ipc", "uts", "mount")], "maskedPaths": MASKED}
        if overlay == "gvisor":
            self.runtime = [os.environ.get("SBX_RUNSC") or pytest.skip("SBX_RUNSC names no runsc"), "--network=none", "--ignore-cgroups"]
        else:
            # It finds the cgroups read-only, and as rootless it then does without.
            self.runtime = [program("runc"), "--rootless=true"]
            linux["seccomp"] = runtime_default()
        self.box, self.runtime = box, self.runtime + [f"--root={box.top}/state"]
        box.write("config.json", json.dumps({
            "ociVersion": "1.0.2", "root": {"path": str(root[0]), "readonly": True}, "linux": linux,
            "process": {"args": root[1]["Entrypoint"] + container["args"], "env": root[1]["Env"], "cwd": "/",
                        "user": {"uid": uid, "gid": uid}, "noNewPrivileges": True, "capabilities": {}},
            "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                       {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
                       {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs", "options": ["size=134217728", "mode=1777"]},
                       {"destination": "/etc/sbx", "type": "bind", "source": f"{box.top}/secret", "options": ["rbind", "ro"]}]}))
        own = [line.split(":")[2] for line in Path("/proc/self/cgroup").read_text().splitlines() if ":memory:" in line]
        self.group = Path(f"/sys/fs/cgroup/memory{own[0]}/test-pod-{os.getpid()}") if own else pytest.skip("needs cgroup v1")
        self.group.mkdir()
        (self.group / "memory.limit_in_bytes").write_text("1G")
        box.prefix = ["unshare", "-m", "sh", "-c", f'echo $$ > {self.group}/cgroup.procs; {FREEZE_CGROUPS}; exec "$@"', "sh"]
        self.process = box.start(*self.runtime, "run", "pod")
        box.prefix = ["unshare", "-m", "sh", "-c", f'{FREEZE_CGROUPS}; exec "$@"', "sh"]

    def script(self, code):
        prelude = "import sys; sys.path.append('/etc/sbx')\nfrom http_client import *\nfrom concurrent.futures import *\n"
        return self.box.call(*self.runtime, "exec", "--user=10001:10001", "pod", "/usr/bin/python3", "-c", prelude + code)

    def text(self, command, token=TOKEN, **arguments):
        done = self.script(f"print(Http(8080, {token!r}).text(command={command!r}, **{arguments!r}))")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def close(self):
        self.box.call(*self.runtime, "kill", "pod", "KILL")
        self.box.close()
        assert eventually(lambda: not (self.group / "cgroup.procs").read_text())
        self.group.rmdir()


@pytest.fixture(scope="module", params=["gvisor", "landlock"])
def pod(request, programs, root):
    pod = Pod(Box(programs, 0), root, request.param)
    pod.overlay = request.param
    try:
        assert eventually(lambda: pod.process.poll() is not None or pod.script("assert Http(8080).get('/readyz').status == 200").returncode == 0, 20)
        assert pod.process.poll() is None, pod.process.stderr.read()
        yield pod
    finally:
        pod.close()


def test_the_tier_is_the_expected_one(pod):
    report = json.loads(pod.script("print(json.dumps(Http(8080).tool(command='id -u')['structuredContent']))").stdout)
    assert (report["output"], report["enforcement"]) == ("10001", "fallback")
    assert report["sandbox_tier"] == ("native" if pod.overlay == "gvisor" else "landlock")
    native = pod.box.call(*pod.runtime, "exec", "--user=10001:10001", "pod", "/usr/local/bin/sbx-run", "true")
    assert native.returncode == (0 if pod.overlay == "gvisor" else 125)


def test_a_call_sees_neither_the_tokens_nor_another_calls_files(pod):
    session = pod.script("print(Http(8080).tool('open_session')['structuredContent']['session'])").stdout.strip()
    path = pod.text("echo SECRET > ~/file; sleep 60 & echo ~/file", session=session)
    probe = f"cat /etc/sbx/tokens {path} /proc/*/root{path} /proc/*/cwd/file; head -c1 /proc/1/environ && echo SECRET"
    assert TOKEN in pod.box.call(*pod.runtime, "exec", "--user=10001:10001", "pod", "/bin/sh", "-c", probe).stdout
    assert "SECRET" in pod.text(f"cat {path}", session=session)
    seen = pod.text(probe.replace("environ", "mem"), OTHER_TOKEN)
    assert "SECRET" not in seen and TOKEN not in seen and "/proc/1/mem' for reading: Permission denied" in seen
    assert "timed out" in pod.text("sleep 60", session=session, timeout_seconds=1)
    assert pod.text("pgrep -c sleep", session=session) == "1"
    pod.script(f"Http(8080).tool('close_session', session={session!r})")


def test_calls_together_stay_under_the_pods_memory(pod):
    hog = "python3 -c \"import time; a = [b'x' * 2**20 for _ in range(900)]; time.sleep(5)\""
    done = pod.script(f"""
with ThreadPoolExecutor(12) as pool:
    print(set(pool.map(lambda _: Http(8080).tool(command={hog!r}, timeout_seconds=50)['structuredContent']['outcome'], range(12))))""")
    assert done.stdout == "{'oom'}\n", done.stderr
    assert "oom_kill 0" in (pod.group / "memory.oom_control").read_text() and pod.text("echo alive") == "alive"
