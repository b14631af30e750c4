"""A connection to an allowed name cannot ask its server for another, however the request is written."""
import pytest
from conftest import PYTHON
from test_network import allow

SEND = """
import socket, sys, time
peer = socket.create_connection(("example.org", int(sys.argv[1])))
peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
try:
    for piece in eval(sys.argv[2]):
        peer.sendall(piece.encode("latin-1"))
        time.sleep(0.05)
    peer.shutdown(socket.SHUT_WR)
    print("got", peer.makefile("rb").read())
except OSError:
    print("reset")
"""
REQUESTS = {
    "two writes": ["PROPF", "IND /MARK HTTP/1.1\r\nHost: NAME\r\n\r\n"],
    "a tab": ["GET /MARK\tHTTP/1.1\r\nHost: NAME\r\n\r\n"],
    "no version": ["GET /MARK\r\n", "Host: NAME\r\n\r\n"],
    "no last newline": ["GET /MARK HTTP/1.1\r\nHost: NAME"],
}


@pytest.mark.parametrize("spelling", REQUESTS)
def test_a_request_for_another_host_is_refused_however_it_is_written(net, spelling):
    def send(name):
        pieces = [piece.replace("MARK", net.marker).replace("NAME", name) for piece in REQUESTS[spelling]]
        return net.run(*allow("example.org"), PYTHON, "-c", SEND, 80, repr(pieces))
    done = send("other.test")
    assert done.stdout == "reset\n" and done.report["violations"][0]["destination_host"] == "other.test"
    assert net.marker not in (net.net / "requests").read_text()
    done = send("example.org")
    assert done.stdout.startswith("got") and done.report["violations"] == []
    assert net.marker in (net.net / "requests").read_text()


def test_another_protocol_gets_its_answer_before_it_ends_a_line(net):
    code = "import socket; s = socket.create_connection(('example.org', 7), 20); s.send(b'GET ke'); print(s.recv(9))"
    assert net.py(code, *allow("example.org:7")).stdout == "b'GET ke'\n"


def test_a_host_name_that_a_command_chose_cannot_add_words_to_a_note_or_a_log(net):
    forged = "x\x1b[2K sbx: forged"
    request = repr([f"GET / HTTP/1.1\r\nHost: {forged}\r\n\r\n"])
    label = (forged + "\n").encode()
    query = b"\0\0\1\0\0\1" + bytes(6) + bytes([len(label)]) + label + b"\0\0\1\0\1"
    lookup = ("\ns = socket.socket(type=socket.SOCK_DGRAM)"
              f"\ns.sendto({query!r}, (open('/etc/resolv.conf').read().split('nameserver')[1].split()[0], 53))\ns.recv(99)\nsys.exit(1)")
    done = net.run(*allow("example.org"), PYTHON, "-c", SEND + lookup, 80, request)
    assert {violation["destination_host"] for violation in done.report["violations"]} == {"example.org", "x??2k?sbx??forged?"}
    assert "\x1b" not in done.stderr and "sbx: forged" not in done.stderr
