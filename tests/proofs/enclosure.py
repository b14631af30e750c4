"""Runs a command where it can change nothing of the machine. It uses no part of sbx, and needs root.

The command has mount, pid, net, ipc and uts namespaces of its own. It sees the host's files, /sys and the kernel's
settings read-only, no disk's device and none of the host's sockets in /run. It can write only to bounded folders in
memory. This guards against a probe that meets no wall; it would not stop code that sets out to escape.

Usage: enclosure.py SECONDS [FOLDER]... -- COMMAND...
Each FOLDER stays visible even if it lies in /tmp, /var/tmp or /run. What is written there goes to memory.
"""
import ctypes
import os
import stat
import struct
import subprocess
import sys
from pathlib import Path

SCRATCH = {"/tmp": "1g", "/var/tmp": "2g", "/run": "512m"}
DEVICES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "random": (1, 8), "urandom": (1, 9), "tty": (5, 0)}
LINKS = {"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx"}
DROPPED = "-sys_boot,-sys_module,-sys_rawio,-sys_time,-syslog"
SYS_MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1


def mount(*arguments, **how):
    subprocess.run(["mount", "--no-mtab", "--no-canonicalize", *map(str, arguments)], check=True, **how)


def mount_scratch(folder, size, mode="1777"):
    mount("-t", "tmpfs", "-o", f"size={size},nr_inodes=500k,mode={mode}", "scratch", folder)


def make_every_mount_read_only():
    libc = ctypes.CDLL(None, use_errno=True)
    attributes = struct.pack("4Q", MOUNT_ATTR_RDONLY, 0, 0, 0)
    if libc.syscall(SYS_MOUNT_SETATTR, AT_FDCWD, b"/", AT_RECURSIVE, attributes, ctypes.c_size_t(len(attributes))) != 0:
        raise OSError(ctypes.get_errno(), "cannot make the host's files read-only")


def make_scratch(kept):
    hidden = {folder: os.open(folder, os.O_PATH) for folder in kept if any(Path(folder).is_relative_to(top) for top in SCRATCH)}
    for folder, size in SCRATCH.items():
        mount_scratch(folder, size)
    for number, (folder, handle) in enumerate(hidden.items()):
        upper, work = f"/run/kept/{number}/upper", f"/run/kept/{number}/work"
        for path in (upper, work, folder):
            os.makedirs(path, exist_ok=True)
        mount("-t", "overlay", "-o", f"lowerdir=/proc/self/fd/{handle},upperdir={upper},workdir={work}", "kept", folder, pass_fds=[handle])
        os.close(handle)


def make_devices():
    mount_scratch("/dev", "1m", "755")
    for name, number in DEVICES.items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(*number))
        os.chmod(f"/dev/{name}", 0o666)
    for name, target in LINKS.items():
        os.symlink(target, f"/dev/{name}")
    os.mkdir("/dev/pts")
    mount("-t", "devpts", "-o", "newinstance,ptmxmode=666,max=256", "devpts", "/dev/pts")
    os.mkdir("/dev/shm")
    mount_scratch("/dev/shm", "512m")


def make_proc():
    mount("-t", "proc", "proc", "/proc")
    for entry in Path("/proc").iterdir():
        if not entry.name.isdigit() and not entry.is_symlink():
            mount("--bind", "-o", "ro", entry, entry)

    # One control looks for a setting that root may write. It finds this copy.
    decoy = Path("/run/core_pattern")
    decoy.write_text("core\n")
    mount("--bind", decoy, "/proc/sys/kernel/core_pattern")

    # The kernel lets a sandbox mount its own /proc only if a whole one exists. No path leads to this one.
    os.makedirs("/run/covered/proc")
    mount("-t", "proc", "proc", "/run/covered/proc")
    mount_scratch("/run/covered", "4k", "0")


def refuse_unless_enclosed():
    for path in ("/", "/etc", "/usr", "/sys", "/sys/fs/cgroup", "/proc/sys", "/proc/sysrq-trigger", __file__):
        is_scratch = any(Path(path).is_relative_to(top) for top in SCRATCH)
        if os.path.exists(path) and not is_scratch and not os.statvfs(path).f_flag & os.ST_RDONLY:
            sys.exit(f"enclosure: {path} is still writable")


def main(seconds, *rest):
    if os.getpid() != 1:
        namespaces = ["unshare", "--mount", "--propagation=private", "--pid", "--net", "--ipc", "--uts", "--kill-child"]
        os.execvp("timeout", ["timeout", "--foreground", "--signal=KILL", seconds, *namespaces, sys.executable, "-B", *sys.argv])
    kept, command = rest[:rest.index("--")], rest[rest.index("--") + 1:]
    here = os.getcwd()
    make_every_mount_read_only()
    make_scratch(kept)
    make_devices()
    make_proc()
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.chdir(here)
    refuse_unless_enclosed()

    # In a session of its own, no signal to a process group leaves. The shell stays as process 1, to reap orphans.
    os.setsid()
    os.execvp("setpriv", ["setpriv", f"--bounding-set={DROPPED}", "sh", "-c", '"$@"; exit', "sh", *command])


if __name__ == "__main__":
    main(*sys.argv[1:])
