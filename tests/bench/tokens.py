"""Prints the rows for requests whose TLS the relay ends. Run it as root, in a network namespace of its own."""
import os
import subprocess
import sys

from measure import line, median, verdict

SERVER = """
import socket, ssl
context, server, block = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), socket.create_server(("127.0.0.1", 5443)), os.urandom(1 << 20)
context.load_cert_chain("cert", "key")
print(flush=True)
while True:
    with context.wrap_socket(server.accept()[0], server_side=True) as peer:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while request := peer.recv(9999):
            blocks = 512 * (b"/large" in request)
            peer.sendall(b"HTTP/1.1 200 OK\\r\\nContent-Length: %d\\r\\n\\r\\nok" % (2 + (blocks << 20)))
            for _ in range(blocks): peer.sendall(block)"""
REQUESTS = """
import http.client, os, statistics, time
peer, times = http.client.HTTPSConnection("localhost", 5443), []
for _ in range(500):
    began = time.perf_counter()
    peer.request("GET", "/", headers={"Authorization": os.environ["TOKEN"]})
    assert peer.getresponse().read() == b"ok"
    times.append(time.perf_counter() - began)
print(statistics.median(times) * 1000)"""
ASK = [sys.executable, "-c", REQUESTS]
FETCH = ["curl", "-fsSo", "/dev/null", "-w", "%{speed_download}", "https://localhost:5443/large"]
INSIDE = [sys.argv[1], "--cpus", "0", "--secret", "env=TOKEN,host=localhost:5443"]
VARIABLES = {"PATH": os.environ["PATH"], "TOKEN": "ghp_" + "aB3" * 12, "SSL_CERT_FILE": "cert", "CURL_CA_BUNDLE": "cert"}


def inside_and_outside(argv):
    rounds = [[float(subprocess.check_output(way + argv, env=VARIABLES, timeout=60)) for way in (INSIDE, [])] for _ in range(7)]
    return map(median, zip(*rounds))


subprocess.run(["sh", "-ec", """ip link set lo up
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test \
        -addext subjectAltName=DNS:localhost 2>/dev/null"""], check=True)
server = subprocess.Popen([sys.executable, "-c", "import os" + SERVER], stdout=subprocess.PIPE)
try:
    server.stdout.readline()
    ours, direct = inside_and_outside(ASK)
    line("A request with `--secret`, on an open connection", f"{ours:.2f} ms", f"direct: {direct:.2f} ms", f"{ours / direct:.2f}",
         verdict(ours - direct <= 1, "1 ms more"))
    ours, direct = (rate / 2**20 for rate in inside_and_outside(FETCH))
    line("A download with `--secret`", f"{ours:.0f} MiB/s", f"direct: {direct:.0f} MiB/s", f"{ours / direct:.2f}", verdict(2 * ours >= direct, "at least 0.5"))
finally:
    server.kill()
