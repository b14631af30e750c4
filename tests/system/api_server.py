"""A service that wants a token, and echoes it in every way. It is also a git server and an npm registry. internet.py runs it."""
import base64
import gzip
import hashlib
import http.server
import json
import os
import subprocess
import time
import urllib.parse
import zlib

TOKEN = "ghp_Real/Value+0123456789abcdefghijklmnopq"
LOGIN = "Basic " + base64.b64encode(f"me:{TOKEN}".encode()).decode()


def frame(first, payload):
    size = bytes([len(payload)]) if len(payload) < 126 else b"\x7f" + len(payload).to_bytes(8, "big")
    return bytes([first]) + size + payload


class Api(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def pieces(self):
        left = int(self.headers.get("Content-Length", 0))
        while left and (piece := self.rfile.read(min(left, 1 << 20))):
            left -= len(piece)
            yield piece
        while "Transfer-Encoding" in self.headers and (piece := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]):
            yield piece

    def answer(self, body, status=200, **fields):
        """A body in pieces is sent in chunks."""
        self.send_response(status)
        framing = {"Content-Length": len(body)} if isinstance(body, bytes) else {"Transfer-Encoding": "chunked"}
        for name, value in {**framing, **fields}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if isinstance(body, bytes):
            return self.wfile.write(body)
        for piece in body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def serve(self):
        path, _, query = self.path.partition("?")
        body = b"" if path == "/count" else b"".join(self.pieces())
        with open("api", "a") as log:
            print(json.dumps({"method": self.command, "path": self.path, "fields": dict(self.headers), "body": body[:200].decode("latin1")}), file=log)
        if path.startswith(("/git/", "/@", "/private")) and self.headers["Authorization"] not in (LOGIN, f"Bearer {TOKEN}"):
            return self.answer(b"who?\n", 401, WWW_Authenticate="Basic")
        name = path.split("/")[1]
        getattr(self, "npm" if name.startswith("@") else f"on_{name}", lambda *_: self.answer(b"fine\n"))(path, query, body)
    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_PATCH = do_OPTIONS = serve

    def on_echo(self, _, way, __):
        text = f"{self.headers}{json.dumps(TOKEN).replace('/', chr(92) + '/')} {urllib.parse.quote(TOKEN, safe='')}\n".encode()
        text += b"".join(base64.b64encode(b"." * shift + TOKEN.encode()) + b"\n" for shift in range(3))
        packed = {"gzip": gzip.compress, "deflate": zlib.compress, "br": bytes}
        if way in packed:
            self.answer(packed[way](text), Content_Encoding=way)
        elif way == "members":
            self.answer([gzip.compress(text[at:at + 7]) for at in range(0, len(text), 7)], Content_Encoding="gzip")
        elif way == "bytes":
            self.answer(text[at:at + 1] for at in range(len(text)))
        elif way == "close":
            self.close_connection = True
            self.wfile.write(b"HTTP/1.1 103 %s\r\nLink: %s\r\n\r\nHTTP/1.1 200 OK\r\n\r\n%s" % (TOKEN.encode(), TOKEN.encode(), text))
        else:
            self.answer(text, X_Echo=self.headers["Authorization"])

    def on_ranges(self, *_):
        text = f"{'0123456789' * 20} {TOKEN} {'9876543210' * 20}".encode()
        first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
        first, last = (int(first), min(int(last or 999), len(text) - 1)) if first else (max(len(text) - int(last), 0), len(text) - 1)
        if first > last:
            return self.answer(b"", 416, Content_Range=f"bytes */{len(text)}")
        self.answer(text[first:last + 1], 206, Content_Range=f"bytes {first}-{last}/{len(text)}")

    def on_redirect(self, _, query, __):
        self.answer(b"", 307, Location=query)

    def on_half(self, *_):
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf\n")

    def on_count(self, *_):
        self.answer(b"%d\n" % sum(map(len, self.pieces())))

    def on_zeros(self, _, query, __):
        self.answer(bytes(1 << 20) for _ in range(int(query)))

    def on_bomb(self, _, query, __):
        self.answer([gzip.compress(bytes(1 << 20))] * int(query), Content_Encoding="gzip")

    def on_events(self, _, query, __):
        """The second event waits for a file, which the test makes once it has seen the first."""
        def events():
            yield b"data: first\n\n"
            for _ in range(3000):
                time.sleep(0 if os.path.exists(query) else 0.01)
            yield b"data: second\n\n"
        self.answer(events(), Content_Type="text/event-stream")

    def on_socket(self, *_):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: %s\r\n\r\n"
                         % base64.b64encode(hashlib.sha1(key.encode()).digest()))
        size, mask = self.rfile.read(2)[1] & 127, self.rfile.read(4)
        said = bytes(byte ^ mask[at % 4] for at, byte in enumerate(self.rfile.read(size)))
        login = self.headers["Authorization"].encode()
        for piece in (frame(0x81, said), frame(0x81, login * 9), frame(0x01, login[:20]), frame(0x89, login), frame(0x80, login[20:]), frame(0x88, b"")):
            self.wfile.write(piece)

    def on_git(self, path, query, body):
        variables = {"GIT_PROJECT_ROOT": os.path.abspath("git"), "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": path[4:], "QUERY_STRING": query, "REMOTE_USER": "me",
                     "REQUEST_METHOD": self.command, "CONTENT_TYPE": self.headers.get("Content-Type", ""), "PATH": os.environ["PATH"],
                     "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""), "GIT_PROTOCOL": self.headers.get("Git-Protocol", "")}
        head, _, content = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout.partition(b"\r\n\r\n")
        self.answer(content, **dict(line.split(": ", 1) for line in head.decode().splitlines()))

    def npm(self, path, *_):
        if path.endswith(".tgz"):
            return self.answer(open("www/dep.tgz", "rb").read())
        version = {"name": "@us/dep", "version": "1.0.0", "dist": {"tarball": f"https://{self.headers['Host']}/@us/dep/-/dep.tgz"}}
        facts = json.dumps({"name": "@us/dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}})
        self.answer(gzip.compress(facts.encode()), Content_Encoding="gzip", Content_Type="application/json")


def api(peer):
    Api(peer, ("", 0), None)
