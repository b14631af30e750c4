"""Prints the row for a download through the relay. Run it as root, in a network namespace of its own."""
import subprocess
import sys
import time

from measure import line, median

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
# pasta copies its addresses from an interface with a default route. This one leads nowhere.
NETWORK = ("ip link set lo up; ip tuntap add way-out mode tap; ip link set way-out up;"
           "ip address add 192.0.2.2/24 dev way-out; ip route add default via 192.0.2.1")

subprocess.run(["sh", "-ec", NETWORK], check=True)
source = subprocess.Popen([sys.executable, "-c", SOURCE])
holder = subprocess.Popen(["unshare", "-n", "sleep", "600"])
time.sleep(0.3)
slirp = subprocess.Popen(["slirp4netns", "--configure", "--mtu=65520", str(holder.pid), "tap0"],
                         stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
time.sleep(1)
sink = [sys.executable, "-c", SINK]
ways = {"sbx": [sys.argv[1], "--cpus", "0", "--allow-host", "localhost:5001", *sink, "127.0.0.1"],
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
ours, *peers = map(median, rates.values())
line("A download through `--allow-host`", f"{ours:.0f} MiB/s", f"slirp4netns: {peers[0]:.0f}, pasta: {peers[1]:.0f} MiB/s",
     f"{ours / max(peers):.2f}", "")
