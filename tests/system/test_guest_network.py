"""The allow-list and published ports under gVisor and in a VM, against the hosts of test_network.py.

A VM is slow to boot, so the tests of one user and tier share a session where they can.
"""
import json
import shlex
import urllib.parse
from pathlib import Path

import pytest
from conftest import ORDINARY, PYTHON, Box, descendants, eventually, need
from mcp_client import Client
from test_network import TOOLS, allow
from test_tiers import Tier

RULES = ["example.org", "*.example.org", "example.org:7", "example.org:9", "example.org:25", "example.org:81",
         "198.51.100.64/26", "198.51.100.77:7",
         "198.51.100.10:8080", "localhost:8080", "[2001:db8::1]:81"]


def python(code):
    return "python3 -S -c " + shlex.quote("from socket import *" + code)


def enter(box, network):
    box.net, pid = network
    box.prefix = ["nsenter", "-t", pid, "-n", "-m", "-w" + str(box.top)]
    return box


@pytest.fixture
def host(root, internet):
    return enter(root, internet)


class Guest:
    """A session in a guest, whose host lies in the tests' network."""

    def __init__(self, box):
        self.box, self.session = box, None

    def start(self, tier, request):
        box, self.tier = self.box, tier
        enter(box, request.getfixturevalue("internet"))
        self.flags = Tier(box, tier, request).flags
        self.port = 18100 + 2 * (tier == "qemu") + (box.uid == 0)
        self.log = box.top / "audit"
        self.client = Client(box, *self.flags, *allow(*RULES), "-p", f"{self.port}:3000", "--audit-log", self.log,
                             "-v", f"{box.write('cert', (box.net / 'cert').read_text())}:/cert:ro")
        self.session = self.client.session()

    def sh(self, script):
        """Returns the output, and the command's line of the audit log."""
        before = len(self.log.read_text().splitlines()) if self.log.exists() else 0
        out = self.client.text(script, session=self.session, timeout_seconds=100)
        assert eventually(lambda: self.log.read_text().count("\n") > before)
        line = json.loads(self.log.read_text().splitlines()[before])
        return out + "\n", dict(line["report"], connections=line["connections"])

    def py(self, code):
        return self.sh(python(code))


@pytest.fixture(scope="module")
def guests(internet):
    started = {}
    yield started
    for one in started.values():
        one.box.close()


@pytest.fixture
def guest(request, guests, programs):
    if request.param not in guests:
        tier, who = request.param.split("-")
        guests[request.param] = Guest(Box(programs, 0 if who == "root" else ORDINARY))
        guests[request.param].start(tier, request)
    if not guests[request.param].session:
        pytest.skip("this guest has not started")
    return guests[request.param]


everywhere = pytest.mark.parametrize("guest", ["runsc-root", "runsc-user", "qemu-root", "qemu-user"], indirect=True)
on_each_tier = pytest.mark.parametrize("guest", ["runsc-root", "qemu-user"], indirect=True)
under_gvisor = pytest.mark.parametrize("guest", ["runsc-user"], indirect=True)


def fetch_all(urls):
    """A script that prints the last line of each answer, or "failed". A word after a URL is the name to ask for."""
    script = "get() { lines=($'failed\\n'); { printf 'GET /%s HTTP/1.0\\r\\nHost: %s\\r\\n\\r\\n' $3 $4 >&3; mapfile -O 1 -u 3 lines; } 3<> /dev/tcp/$1/$2; }\n"
    script += "trap '' PIPE\n"
    for url in urls:
        parts, name = urllib.parse.urlsplit(url.split()[0]), url.split()[1:]
        script += f'get {parts.hostname} {parts.port or 80} {parts.path[1:]} {(name or [parts.hostname])[0]}; printf %s "${{lines[-1]}}"\n'
    return f"bash -c {shlex.quote(script)} 2> /dev/null"


def blocked(report):
    return {(one["violation_type"], one.get("destination_host"), one.get("destination_port")) for one in report["violations"]}


@everywhere
def test_names_addresses_ranges_and_the_hosts_own_services_are_reached(guest):
    sites = ["http://example.org", "http://a.example.org", "http://198.51.100.77", "http://198.51.100.10:8080", "http://localhost:8080"]
    out, report = guest.sh(fetch_all([f"{site}/hello" for site in sites]) + "; getent hosts example.org | cut -c -7")
    assert (out, report["violations"]) == ("hello\n" * len(sites) + "198.18.\n", [])


@on_each_tier
def test_real_tools_need_no_settings(guest):
    tools = ["git"]
    if guest.tier == "runsc":
        tools += ["curl", "node", "busybox"]
    need(*tools)
    script = "".join(f"{TOOLS[tool]} > /dev/null && " for tool in tools)
    out, report = guest.sh(f"cd $(mktemp -d); export CURL_CA_BUNDLE=/cert GIT_SSL_CAINFO=/cert NODE_EXTRA_CA_CERTS=/cert; {script} echo done")
    assert (out, report["violations"]) == ("done\n", [])


@everywhere
def test_all_else_gets_nowhere_and_is_reported(guest):
    box = guest.box
    refused = {"other.test": ("other.test", None), "198.51.100.10": ("198.51.100.10", 80), "198.51.100.77:8080": ("198.51.100.77", 8080),
               "example.org:8080": ("example.org", 8080), "private.example.org": ("private.example.org", 80),
               "loop.example.org": ("loop.example.org", 80), "example.org:3128": ("example.org", 3128)}
    urls = [f"http://{host}/{box.marker}" for host in [*refused, "localhost"]] + [f"http://example.org/{box.marker} evil.test"]
    out, report = guest.sh(fetch_all(urls))
    assert out == "failed\n" * len(urls) and box.marker not in (box.net / "requests").read_text()
    assert blocked(report) == {("BLOCKED_HOST", *one) for one in [*refused.values(), ("evil.test", 80)]}, report
    assert "failed" not in box.host(fetch_all(urls))
    assert box.marker in (box.net / "requests").read_text()


@on_each_tier
def test_no_lookup_or_datagram_carries_data_out_of_a_guest(guest):
    secret = f"s{guest.box.marker[2:]}"
    code = f"""
try:
    gethostbyname("{secret}.evil.test")
except OSError:
    pass
gethostbyname("{secret}.example.org")
try:
    socket(type=SOCK_DGRAM).sendto(b"\\0\\0\\1\\0\\0\\1" + bytes(6) + bytes([{len(secret)}]) + b"{secret}\\0\\0\\1\\0\\1", ("198.51.100.53", 53))
except OSError:
    print("no route")"""
    assert guest.py(code)[0] == "no route\n"
    assert secret not in (guest.box.net / "lookups").read_text()
    guest.box.call(PYTHON, "-c", "from socket import *" + code)
    assert eventually(lambda: {secret, f"{secret}.evil.test"} <= set((guest.box.net / "lookups").read_text().split()))


@on_each_tier
def test_half_close_and_resets_pass_and_bytes_are_counted(guest):
    out, report = guest.py("""
peer = create_connection(("example.org", 25))
peer.sendall(bytes(3000000))
peer.shutdown(SHUT_WR)
print(peer.makefile().read())
for host, port, hello in ("example.org", 9, bytes(1)), ("example.org", 81, b""), ("2001:db8::1", 81, b""):
    try:
        peer = create_connection((host, port))
        peer.sendall(hello)
        peer.recv(1)
    except ConnectionError:
        print("reset")""")
    assert out == "220 ready\n3000000\nreset\nreset\nreset\n"
    assert {"host": "example.org", "port": 25, "count": 1, "bytes_sent": 3000000, "bytes_received": 17} in report["connections"]


@on_each_tier
def test_a_stalled_connection_holds_its_writer_back_and_nothing_else(guest):
    out, _ = guest.py("""
stalled, sent, block = create_connection(("example.org", 7)), 0, bytes(range(256)) * 256
stalled.settimeout(0.7)
try:
    while sent < 200 << 20:
        sent += stalled.send(block[sent % 256:])
except TimeoutError:
    print("held back", flush=True)
others = [create_connection(("example.org", 7)) for _ in range(40)]
for index, peer in enumerate(others):
    peer.send(bytes([0, index]))
print([peer.recv(2, MSG_WAITALL)[1] for peer in others] == list(range(40)), flush=True)
stalled.settimeout(None)
stalled.shutdown(SHUT_WR)
got, pattern = 0, block * 2
while data := stalled.recv(len(block)):
    assert data == pattern[got % 256:][:len(data)]
    got += len(data)
print(got == sent)""")
    assert out == "held back\nTrue\nTrue\n"


@on_each_tier
def test_a_published_port_leads_into_the_session(guest):
    def fetch(address):
        return guest.box.call("curl", "-s", "-m", "20", f"{address}:{guest.port}").stdout
    guest.client.run(python("""
server = create_server(("127.0.0.1", 3000))
while True:
    with server.accept()[0] as peer:
        peer.recv(999)
        peer.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + b"x" * 500000)"""), session=guest.session, background=True)
    assert eventually(lambda: len(fetch("127.0.0.1")) == 500000, 30)
    assert fetch("203.0.113.5") == ""


@everywhere
def test_the_monitor_has_no_route_out(guest):
    assert guest.sh("echo up")[0] == "up\n"
    family = [Path(f"/proc/{pid}") for pid in descendants(guest.client.process.pid)]
    hosts = (Path(f"/proc/{guest.client.process.pid}") / "ns/net").readlink()
    monitors = [one for one in family if one.exists() and (one / "cmdline").read_bytes().startswith(b"runsc")]
    monitors += [one for one in family if one.exists() and b"microvm" in (one / "cmdline").read_bytes()]
    assert monitors
    for monitor in monitors:
        assert (monitor / "ns/net").readlink() != hosts and (monitor / "net/dev").read_text().count(":") == 1
    assert hosts in {(one / "ns/net").readlink() for one in family if one.exists() and (one / "comm").read_text() == "sbx-relay\n"}


@under_gvisor
def test_a_connection_past_the_bound_is_reset_and_a_note_says_so(guest):
    out, report = guest.py("""
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
peers = [socket() for _ in range(1030)]
for peer in peers:
    peer.setblocking(False)
    peer.connect_ex(("198.51.100.77", 7))
for peer in peers[0], peers[-1]:
    try:
        peer.settimeout(60)
        peer.send(b"x")
        print(peer.recv(1))
    except ConnectionError:
        print("reset")""")
    assert out == "b'x'\nreset\n" and "as many as it can have" in json.dumps(report)


def test_a_port_is_published_with_no_host_allowed_and_a_full_queue_stalls_nothing(host, request):
    child = host.start("sbx-run", *Tier(host, "runsc", request).flags, "-p", "18105:80", "sh", "-c", python("""
server = create_server(("::1", 80), family=AF_INET6, backlog=1)
print("up", flush=True)
server.accept()[0].sendall(b"hello")
while True:
    print(input(), flush=True)"""), stdin=-1)
    assert child.stdout.readline() == "up\n"
    assert host.call("bash", "-c", "cat < /dev/tcp/127.0.0.1/18105").stdout.endswith("hello")
    host.call("curl", "-sZ", "--parallel-immediate", "-m", "0.5", "127.0.0.1:18105/[1-8]")
    assert child.communicate("still here\n", timeout=20)[0] == "still here\n"


@pytest.mark.parametrize("tier", ["runsc", "qemu"])
def test_what_a_command_sends_last_still_leaves(host, tier, request):
    size = 700000 + len(tier)
    done = host.run(*Tier(host, tier, request).flags, *allow("example.org:25"), "bash", "-c",
                    f"exec 3<> /dev/tcp/example.org/25; read x <&3; head -c {size} /dev/zero >&3")
    assert (done.returncode, done.report["violations"]) == (0, []), done.stderr
    assert eventually(lambda: str(size) in (host.net / "counts").read_text().split())


@pytest.mark.parametrize("target", ["other.test/80", "example.org/81"])
def test_a_refusal_can_end_the_command(host, target, request):
    done = host.run(*Tier(host, "runsc", request).flags, *allow("example.org"), "--on-violation", "error", "--workspace", host.ws,
                    "bash", "-c", f"echo ran > mark; : < /dev/tcp/{target}")
    assert (done.report["outcome"], done.returncode, (host.ws / "mark").read_text()) == ("violation", 159, "ran\n"), done.stderr
    assert [one["violation_type"] for one in done.report["violations"]] == ["BLOCKED_HOST"] and "relay" not in done.stderr


def test_a_refusal_ends_a_vms_session_once_its_changes_are_back(host, request):
    client = Client(host, *Tier(host, "qemu", request).flags, *allow("example.org"), "--on-violation", "error", "--workspace", host.ws, "--pool", "0")
    session = client.session()
    result = client.run("echo ran > mark; getent hosts other.test; echo went on > mark", session=session, timeout_seconds=100)
    assert "other.test" in json.dumps(result) and (host.ws / "mark").read_text() == "ran\n", result
    assert client.run("true", session=session)["isError"]


@pytest.mark.parametrize("tier", ["runsc", "qemu"])
@pytest.mark.parametrize("flags, words", [(allow("0.0.0.0/0"), "narrower ranges"), (allow("[2001:db8::/32]"), "single addresses"),
                                          ([*allow("example.org"), "-p", "18104:80"], "listen on another")])
def test_what_a_guest_cannot_catch_is_refused_with_the_fix(host, tier, flags, words, request):
    done = host.run(*Tier(host, tier, request).flags, *flags, "true")
    assert done.returncode == 125 and "cannot honour" in done.stderr and words in done.stderr, done.stderr
