"""Paired timings against peers. Each pair alternates, so that a drifting machine favours neither.

Usage: bench.py BUILD [SECTION]...
"""
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NAMESPACES = [f"--unshare-{name}" for name in ("user", "pid", "net", "ipc", "uts", "cgroup")]
SINK = """
import socket, sys, time
peer, room, total, began = socket.create_connection((sys.argv[1], 5001)), bytearray(1 << 20), 0, time.monotonic()
while got := peer.recv_into(room): total += got
print(total / (time.monotonic() - began) / 2**20)"""
SOURCE = """
import socket
server = socket.create_server(("0.0.0.0", 5001))
while True:
    with server.accept()[0] as peer:
        for _ in range(1024): peer.sendall(bytes(1 << 20))"""


def interleave(commands, rounds=300):
    """Each command's times in milliseconds, sorted."""
    times = [[] for _ in commands]
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]
    for _ in range(rounds):
        for argv, taken in zip(commands, times):
            time.sleep(0.02)
            began = time.perf_counter()
            _, status = os.waitpid(os.posix_spawn(argv[0], argv, {}, file_actions=quiet), 0)
            taken.append((time.perf_counter() - began) * 1000)
            assert status in (0, 124 << 8), argv
    return [sorted(taken) for taken in times]


def row(name, ours, peer_name, theirs):
    def figure(times):
        return f"{statistics.median(times):.1f} ms (p99 {times[len(times) * 99 // 100]:.1f})"
    print(f"| {name} | {figure(ours)} | {peer_name}: {figure(theirs)} | "
          f"{statistics.median(ours) / statistics.median(theirs):.2f} |", flush=True)


def bubblewrap(run):
    """The same namespaces and mounts, read from a real sandbox. It has no filter, Landlock or limits."""
    listing = "cut -d' ' -f2,3 /proc/mounts; find / /etc -maxdepth 1 -type l -printf '%p -> %l\\n'"
    argv = [shutil.which("bwrap"), *NAMESPACES, "--die-with-parent", "--new-session", "--clearenv",
            "--proc", "/proc", "--dev", "/dev"]
    for line in subprocess.check_output([run, "sh", "-c", listing], text=True).splitlines():
        path, kind, *target = line.split()
        if target:
            argv += ["--symlink", target[0], path]
        elif path in ("/tmp", "/dev/shm", "/home/sandbox"):
            argv += ["--tmpfs", path]
        elif path != "/" and not path.startswith(("/proc", "/dev")):
            argv += ["--ro-bind", path, path]
    return argv + ["--remount-ro", "/"]


def start(run, who):
    ours, peer = interleave([[run, "/bin/true"], bubblewrap(run) + ["/bin/true"]])
    row(f"Cold `sbx-run true`, {who}", ours, "bubblewrap", peer)


def timeout(run, who):
    script = "setsid sleep 9 & sleep 9"
    ours, peer = interleave([[run, "--timeout", "100ms", "sh", "-c", script],
                             [shutil.which("timeout"), "0.1", "/bin/sleep", "9"]], 30)
    row(f"A 100 ms timeout, until the tree is gone, {who}", ours, "timeout(1)", peer)


def cow(run, who):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as top:
        os.mkdir(f"{top}/empty")
        for number in range(100_000):
            os.makedirs(f"{top}/full/{number // 1000}", exist_ok=True)
            os.mknod(f"{top}/full/{number // 1000}/{number}")
        os.sync()
        full, empty = interleave([[run, "--workspace", f"{top}/{name}:cow", "--changes", f"{top}/{name}.changes", "true"]
                                  for name in ("full", "empty")], 100)
    row(f"Start on a `cow` workspace of 100,000 files, {who}", full, "an empty one", empty)


def download_inside(run, who):
    """In a network namespace of its own, where the source listens on loopback."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    source = subprocess.Popen([sys.executable, "-c", SOURCE])
    holder = subprocess.Popen(["unshare", "-n", "sleep", "600"])
    time.sleep(0.3)
    slirp = subprocess.Popen(["slirp4netns", "--configure", "--mtu=65520", str(holder.pid), "tap0"],
                             stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(1)
    sink = [sys.executable, "-c", SINK]
    ways = {"sbx": [run, "--cpus", "0", "--allow-host", "localhost:5001", *sink, "127.0.0.1"],
            "slirp4netns": ["nsenter", "-t", str(holder.pid), "-n", *sink, "10.0.2.2"],
            "pasta": ["pasta", "-q", "--runas", "0", "--config-net", "-4", "-t", "none", "-u", "none",
                      "-T", "none", "-U", "none", "--", *sink, "192.0.2.1"]}
    rates = {name: [] for name in ways}
    try:
        for _ in range(5):
            for name, argv in ways.items():
                rates[name].append(float(subprocess.check_output(argv, stderr=subprocess.DEVNULL, timeout=30)))
    finally:
        for process in (source, holder, slirp):
            process.kill()
    ours, *peers = (statistics.median(taken) for taken in rates.values())
    print(f"| A download through `--allow-host` | {ours:.0f} MiB/s | slirp4netns: {peers[0]:.0f}, "
          f"pasta: {peers[1]:.0f} MiB/s | {ours / max(peers):.2f} |", flush=True)


def download(run, who):
    # pasta copies its addresses from an interface with a default route. This one leads nowhere.
    setup = ("ip tuntap add way-out mode tap; ip link set way-out up; ip address add 192.0.2.2/24 dev way-out;"
             'ip route add default via 192.0.2.1; exec "$@"')
    if os.getuid() == 0:
        subprocess.run(["unshare", "-n", "sh", "-ec", setup, "sh", sys.executable, __file__, "--inside", run], check=True)


def main():
    if sys.argv[1] == "--inside":
        return download_inside(sys.argv[2], "root")
    sections = [globals()[name] for name in sys.argv[2:] or ("start", "timeout", "cow", "download")]
    print("| Measure | sbx | Peer | Ratio |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        run = shutil.copy(Path(sys.argv[1]) / "cli/sbx-run", folder)
        for section in sections:
            section(run, "root" if os.getuid() == 0 else "user")
            if os.getuid() == 0 and section is start:
                child = os.fork()
                if child == 0:
                    os.setgroups([])
                    os.setgid(54321)
                    os.setuid(54321)
                    section(run, "user")
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0


main()
