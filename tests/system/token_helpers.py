"""For the tests of --secret and of the rules on requests. api_server.py is the other end."""
HOST = "example.org:8443"
URL = f"https://{HOST}"
SECRET = ["--secret", f"env=TOKEN,host={HOST}"]
CURL = 'curl -sS -m 60 -H "Authorization: Bearer $TOKEN"'


def statuses(box, requests, *flags):
    """Sends each request, byte for byte, on a connection of its own. Returns the statuses that each got."""
    done = box.py(f"""
import re, socket, ssl
context = ssl.create_default_context()
for request in {requests!r}:
    with context.wrap_socket(socket.create_connection(("example.org", 8443), 20), server_hostname="example.org") as peer:
        peer.sendall(request)
        print(*re.findall(r"HTTP/1.1 (\\d+)", b"".join(iter(lambda: peer.recv(9999), b"")).decode("latin1")))""", "--cpus", 0, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def request(line, *fields, body=b"", closes=True):
    head = [f"{line} HTTP/1.1", f"Host: {HOST}", *fields, *["Connection: close"] * closes]
    return "\r\n".join(head + ["", ""]).encode("latin1") + body
