"""Each peer's command line, as near to the default sandbox as it goes. The mounts are read from a real one."""
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

from measure import descendants

NAMESPACES = ("user", "pid", "net", "ipc", "uts", "cgroup")
LISTING = ("cut -d' ' -f2,3 /proc/mounts; find / /etc /etc/ssl /dev /sys/devices/system/cpu -maxdepth 1 "
           "'(' -type l -printf '%p -> %l\\n' ')' -o '(' -type f -printf '%p file\\n' ')'")
LIMITS = {"memory": ["memory.limit_in_bytes=536870912"], "pids": ["pids.max=64"],
          "cpu": ["cpu.cfs_quota_us=50000"], "cpuacct": []}


def layout(run):
    """(path, kind, link text) for each mount, link and generated file."""
    entries = {}
    for line in subprocess.check_output([run, "sh", "-c", LISTING], text=True).splitlines():
        path, kind, *text = line.split()
        if kind in ("tmpfs", "devtmpfs") and path not in ("/tmp", "/var/tmp", "/dev/shm", "/home/sandbox"):
            kind = "bind"
        # /etc is one mount, which has its links in it.
        if path != "/" and not path.startswith(("/proc/", "/etc/")):
            entries.setdefault(path, (path, kind if kind in ("tmpfs", "proc", "devpts", "file", "->") else "bind", *text))
    return [entry + ("",) * (3 - len(entry)) for entry in sorted(entries.values())]


def bubblewrap(run):
    """It takes the filter as descriptor 9."""
    argv = ["bwrap", *(f"--unshare-{name}" for name in NAMESPACES), "--die-with-parent", "--new-session",
            "--clearenv", "--seccomp", "9", "--proc", "/proc", "--dev", "/dev"]
    for path, kind, text in layout(run):
        if kind == "tmpfs":
            argv += ["--tmpfs", path]
        elif kind in ("->", "bind") and not path.startswith("/dev"):
            argv += ["--symlink", text, path] if text else ["--ro-bind", path, path]
    return argv + ["--remount-ro", "/"]


def usual_bubblewrap(workspace=None):
    """As people write it, with /usr and /etc bound whole. It takes the filter as descriptor 9."""
    argv = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--clearenv", "--seccomp", "9", "--proc", "/proc", "--dev", "/dev",
            "--tmpfs", "/tmp", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc"]
    for link in filter(os.path.islink, ("/bin", "/sbin", "/lib", "/lib64")):
        argv += ["--symlink", os.readlink(link), link]
    if workspace:
        argv += ["--bind", workspace, workspace, "--chdir", workspace]
    return argv


def floor(run, program, filter_file, supervised=False):
    steps, folders = ["k"] * supervised, set()
    if '"cgroup1"' in subprocess.check_output([run, "--report", "/dev/stdout", "true"], text=True):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, names, own = line.split(":", 2)
            wanted = [name for name in names.split(",") if name in LIMITS]
            if wanted:
                steps += [f"g/sys/fs/cgroup/{wanted[0]}{own}/floor-{os.getpid()}",
                          *(f"s{setting}" for name in wanted for setting in LIMITS[name]), "stasks=0"]
    for path, kind, text in layout(run):
        steps += [f"d{folder}" for folder in reversed(Path(path).parents[:-1]) if folder not in folders]
        folders.update(Path(path).parents)
        letter = {"tmpfs": "t", "proc": "p", "devpts": "y", "file": "f", "->": "l"}.get(kind, "Bb"[os.path.isdir(path)])
        steps.append(f"{letter}{path}={text}" if text else letter + path)
    return [program, filter_file, *steps, "--"]


def bundle(run, folder, user_namespace):
    """An OCI bundle that runs /bin/true."""
    root = Path(folder, "root")
    root.mkdir(parents=True)
    mounts = [{"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}]
    for path, kind, text in layout(run):
        if kind == "->" and not path.startswith("/dev"):
            (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            (root / path[1:]).symlink_to(text)
        elif kind in ("tmpfs", "proc"):
            mounts.append({"destination": path, "type": kind, "source": kind})
        elif kind == "bind" and not path.startswith(("/dev", "/sys")):
            mounts.append({"destination": path, "type": "bind", "source": path, "options": ["rbind", "ro", "nosuid"]})
    linux = {"namespaces": [{"type": name} for name in ("pid", "network", "ipc", "uts", "mount")]}
    if user_namespace:
        linux["namespaces"] += [{"type": "user"}, {"type": "cgroup"}]
        linux["uidMappings"] = [{"containerID": 0, "hostID": os.getuid(), "size": 1}]
        linux["gidMappings"] = [{"containerID": 0, "hostID": os.getgid(), "size": 1}]
    Path(folder, "config.json").write_text(json.dumps({
        "ociVersion": "1.0.2", "root": {"path": str(root), "readonly": True}, "mounts": mounts, "linux": linux,
        "process": {"args": ["/bin/true"], "cwd": "/", "user": {"uid": 0, "gid": 0}, "noNewPrivileges": True}}))
    return ["run", "--bundle", folder, "bench"]


def runc(run, folder):
    return ["runc", "--root", f"{folder}/state", "--rootless", "true", *bundle(run, folder, True)]


def runsc(run, folder):
    return ["runsc", "--root", f"{folder}/state", "--rootless", "--ignore-cgroups", "--network", "none",
            *bundle(run, folder, False)]


def bare_vm(run):
    """QEMU's own command line, with no sbx around it. The same guest server boots, is asked to run nothing, and is killed."""
    with subprocess.Popen([run, "--runtime", "qemu", "sh", "-c", "echo; cat"], stdin=-1, stdout=-1) as sample:
        sample.stdout.readline()
        monitor = Path(f"/proc/{descendants(sample.pid)[2]}")
        line = (monitor / "cmdline").read_text().rstrip("\0")
        shutil.copy(monitor / "root/dev/.sbx/payload", "payload")
    folder = Path.home() / ".cache/libsandbox/vm-1"
    subprocess.run(["cp", "--sparse=always", folder / "scratch.img", "."], check=True)
    argv = line.replace("/dev/.sbx/payload", "payload").replace("/dev/.sbx", str(folder)).replace("/dev/fdset/1", "scratch.img").split("\0")
    del argv[argv.index("-add-fd"):argv.index("-add-fd") + 2]

    def boot():
        ours, theirs = socket.socketpair()
        with ours, theirs, subprocess.Popen(argv, stdin=theirs, stderr=subprocess.DEVNULL) as qemu:
            # An empty frame: the guest server's complaint about it shows that the guest is up.
            ours.sendall(bytes(12))
            ours.recv(1)
            qemu.kill()
    return boot


def sandbox_runtime(modules, folder):
    settings = Path(folder, "srt.json")
    settings.write_text(json.dumps({"network": {"allowedDomains": [], "deniedDomains": []},
                                    "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}))
    return ["node", modules / "@anthropic-ai/sandbox-runtime/dist/cli.js", "--settings", settings, "/bin/true"]
