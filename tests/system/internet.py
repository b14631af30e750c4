"""A small internet for the tests. It runs in a network and mount namespace of its own.

198.51.100.0/24 is "public", 10.9.0.0/24 is private, and 203.0.113.5 is the host's own address.
Usage: unshare -nm python3 internet.py FOLDER
"""
import base64
import contextlib
import http.server
import os
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
import urllib.parse

from api_server import api

NAMES = {"private.example.org": "10.9.0.1", "loop.example.org": "127.0.0.1", "own.example.org": "203.0.113.5"}
# Every name has this TXT record, and this SRV record.
RECORDS = {16: b"\x0creplicaSet=a", 33: struct.pack(">3H", 0, 0, 80) + b"\6server\5other\4test\0"}


def log(name, line):
    with open(name, "a") as file:
        print(line, file=file)


def resolve():
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("198.51.100.53", 53))
    while True:
        query, peer = server.recvfrom(512)
        at, labels = 12, []
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += query[at] + 1
        name, kind = ".".join(labels).lower(), query[at + 2]
        log("lookups", name)
        address = "10.9.0.1" if name.startswith("moved.") and os.path.exists(name) else NAMES.get(name, "198.51.100.10")
        data = {1: socket.inet_aton(address), **RECORDS}.get(kind)
        record = struct.pack(">3HIH", 0xc00c, kind, 1, 0, len(data)) + data if data else b""
        server.sendto(query[:2] + struct.pack(">5H", 0x8180, 1, bool(data), 0, 0) + query[12:at + 5] + record, peer)


def serve(port, handle):
    server = socket.create_server(("0.0.0.0", port), backlog=4096)

    def guarded(peer):
        with peer:
            try:
                handle(peer)
            except OSError:
                pass

    def accept():
        while True:
            threading.Thread(target=guarded, args=(server.accept()[0],), daemon=True).start()
    threading.Thread(target=accept, daemon=True).start()


class Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        log("requests", self.path)

    def do_PUT(self):
        """Answers with the size of the body, which may come in chunks."""
        total = len(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            total += len(self.rfile.read(size + 2)) - 2
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n%8d\n" % total)


def web(peer):
    Files(peer, ("", 0), None, directory="www")


def copy(source, sink):
    while data := source.recv(65536):
        sink.sendall(data)
    sink.shutdown(socket.SHUT_WR)


def count_slowly(peer):
    peer.sendall(b"220 ready\n")
    time.sleep(0.3)
    total = sum(map(len, iter(lambda: peer.recv(1 << 20), b"")))
    log("counts", total)
    peer.sendall(b"%d" % total)


def reset(peer):
    peer.recv(1)
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def proxy(peer):
    head = peer.recv(4096).decode()
    if base64.b64encode(b"me:p@ss").decode() not in head:
        return peer.sendall(b"HTTP/1.1 407 No\r\n\r\n")
    log("proxied", head.split()[1])
    far = socket.create_connection(head.split()[1].split(":"))
    peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    threading.Thread(target=copy, args=(peer, far), daemon=True).start()
    copy(far, peer)


def strict_proxy(peer):
    """Gives no tunnel, but passes plain requests on. Like an older Squid's, its error page quotes the request."""
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := peer.recv(1)):
        head += byte
    if not head:
        return
    method, url = head.decode().split()[:2]
    log("proxied", url)
    if method == "CONNECT" or "denied" in url:
        return peer.sendall(b"HTTP/1.1 403 No\r\nContent-Length: %d\r\n\r\n%s" % (len(head), head))
    target = urllib.parse.urlsplit(url)
    with socket.create_connection((target.hostname, target.port or 80)) as far:
        far.sendall(head.replace(f"http://{target.netloc}".encode(), b"", 1))
        threading.Thread(target=copy_quietly, args=(peer, far), daemon=True).start()
        copy(far, peer)


def copy_quietly(source, sink):
    with contextlib.suppress(OSError):
        copy(source, sink)


os.chdir(sys.argv[1])
subprocess.run(["sh", "-ec", """
ip link set lo up; ip address add 203.0.113.5/32 dev lo
ip route add local 198.51.100.0/24 dev lo; ip route add local 10.9.0.0/24 dev lo
echo nameserver 198.51.100.53 > resolv.conf; mount --bind resolv.conf /etc/resolv.conf
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test \
    -addext 'subjectAltName=DNS:example.org,DNS:*.example.org,DNS:other.test,DNS:localhost,IP:198.51.100.10' 2>/dev/null
"""], check=True)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert", "key")
threading.stack_size(256 << 10)
threading.Thread(target=resolve, daemon=True).start()
for port, handle in {80: web, 8080: web, 443: lambda peer: web(tls.wrap_socket(peer, server_side=True)),
                     7: lambda peer: copy(peer, peer), 25: count_slowly, 9: reset, 3128: proxy,
                     3129: strict_proxy, 8081: api, 8443: lambda peer: api(tls.wrap_socket(peer, server_side=True))}.items():
    serve(port, handle)
print("ready", flush=True)
sys.stdin.read()
