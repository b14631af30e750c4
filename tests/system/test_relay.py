"""The relay as a process: when it starts, what it holds, and what happens when it dies or is stuck."""
import json
import os
import re
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest
from conftest import PYTHON, SANITIZED, descendants, eventually, need
from mcp_client import Client, texts

CLOSED = "the network is closed"

# Runs each line of its input as an expression, and prints the value or the error's name.
PUPPET = """
import errno, socket, sys
def lookup(name): return socket.getaddrinfo(name, 80, socket.AF_INET)[0][4][0]
def echo(peer): peer.send(b"ping"); return peer.recv(9).decode()
def dial(port): kept.append(socket.create_connection(("127.0.0.1", port))); return echo(kept[-1])
def listen(port): kept.append(socket.create_server(("127.0.0.1", port))); return "listening"
def ask(name): socket.socket(type=2).sendmsg([bytes(5) + b"\\1" + bytes(6) + bytes([len(name)]) + name.encode() + b"\\0\\0\\1\\0\\1"],
                                             [], 0, ("127.0.0.53", 53))
kept = []
for line in sys.stdin:
    try: print(eval(line), flush=True)
    except socket.gaierror: print("no name", flush=True)
    except OSError as error: print(errno.errorcode[error.errno], flush=True)
"""


def named(pid, name):
    found = []
    for child in descendants(pid):
        try:
            if Path(f"/proc/{child}/comm").read_text() == f"{name}\n":
                found.append(child)
        except OSError:
            pass
    return found


def status(pid):
    return dict(re.findall(r"(\w+):\t(.*)", Path(f"/proc/{pid}/status").read_text()))


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


class Puppet:
    """A command that does as the test says."""

    def __init__(self, box, *flags, **options):
        self.report_path = box.top / "report.json"
        self.process = box.start("sbx-run", "--report", self.report_path, *flags, "--", PYTHON, "-c", PUPPET, stdin=-1, **options)
        assert self.do("1") == "1"
        self.keeper = named(self.process.pid, "sbx-keeper")[0]

    def tell(self, expression):
        print(expression, file=self.process.stdin, flush=True)

    def do(self, expression):
        self.tell(expression)
        return self.process.stdout.readline().strip()

    @property
    def relay(self):
        [pid] = named(self.process.pid, "sbx-relay")
        return pid

    def kill_relay(self):
        relay = self.relay
        os.kill(relay, signal.SIGKILL)
        assert eventually(lambda: not os.path.exists(f"/proc/{relay}"))

    def finish(self):
        _, self.stderr = self.process.communicate()
        self.report = json.loads(self.report_path.read_text())
        return self.process.returncode


@pytest.fixture
def port():
    """An echo server on the host's loopback."""
    def echo(peer):
        with peer:
            try:
                while data := peer.recv(99):
                    peer.send(data)
            except OSError:
                pass

    def serve():
        try:
            while True:
                threading.Thread(target=echo, args=(server.accept()[0],), daemon=True).start()
        except OSError:
            pass
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield server.getsockname()[1]
        server.shutdown(socket.SHUT_RDWR)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def blocked(report):
    return [violation.get("destination_host", violation.get("syscall")) for violation in report["violations"]]


def test_with_no_host_allowed_the_relay_starts_at_the_first_lookup(box):
    command = Puppet(box)
    assert named(command.process.pid, "sbx-relay") == []
    assert command.do("lookup('a.test')") == "no name"
    relay = command.relay
    assert command.do("lookup('b.test')") == "no name" and command.relay == relay
    assert command.finish() == 0 and blocked(command.report) == ["a.test", "b.test"]
    assert eventually(lambda: has_ended(relay)) and CLOSED not in str(command.report)


@pytest.mark.parametrize("flags", [[], ["--allow-host", "a.test"], ["--host-root"], ["--workspace", "ws:cow"]], ids=" ".join)
def test_the_relay_has_no_rights(box, flags):
    command = Puppet(box, *flags)
    command.do("lookup('a.test')")
    facts = status(command.relay)
    emptied = ["CapInh", "CapPrm", "CapEff", "CapAmb"] + ["CapBnd"] * (box.uid == 0)
    assert [int(facts[name], 16) for name in emptied] == [0] * len(emptied)
    assert (facts["NoNewPrivs"], facts["Seccomp"]) == ("1", "2")
    assert "0" not in (facts["Uid"] + " " + facts["Gid"]).split()
    assert box.uid != 0 or facts["Groups"].split() == []
    # The files of a process that cannot be traced belong to root.
    assert os.stat(f"/proc/{command.relay}/environ").st_uid != int(facts["Uid"].split()[0]) or "--workspace" in flags


def memory_holds(pid, text):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.M):
            memory.seek(int(start, 16))
            if text.encode() in memory.read(int(end, 16) - int(start, 16)):
                return True
    return False


@pytest.mark.skipif(os.getuid() != 0 or SANITIZED, reason="reading the relay's memory needs root, and no sanitizer")
def test_the_relay_holds_none_of_the_keepers_memory_or_descriptors(box):
    command = Puppet(box, "-e", f"TOKEN={box.marker * 40}", "--workspace", "ws")
    command.do("lookup('a.test')")
    assert memory_holds(command.keeper, box.marker) and not memory_holds(command.relay, box.marker)
    held = sorted(re.sub(r":\[\d+\]", "", os.readlink(fd)) for fd in Path(f"/proc/{command.relay}/fd").iterdir())
    assert held == ["/dev/null"] * 3 + ["anon_inode:[eventfd]", "anon_inode:[eventpoll]", "pipe", "pipe", "socket", "socket"]


def test_a_lookup_that_the_command_does_not_wait_for_still_comes_before_its_exit(box):
    script = "ask('last') or __import__('os')._exit(0)\n"
    assert blocked(box.py(PUPPET, input=script).report) == ["last"]
    done = box.py(PUPPET, "--on-violation", "error", input=script)
    assert (done.returncode, blocked(done.report)) == (159, ["last"])


@pytest.mark.parametrize("attempt", ["lookup('b.test')", "socket.socket().connect(('198.51.100.7', 80))"])
def test_a_command_that_must_stop_never_sees_the_refusal(box, attempt):
    assert box.py(PUPPET, "--allow-host", "a.test", input=attempt).stdout in ("no name\n", "ENETUNREACH\n")
    done = box.py(PUPPET, "--allow-host", "a.test", "--on-violation", "error", input=attempt)
    assert (done.returncode, done.stdout) == (159, "")


def test_blocked_names_and_calls_are_reported_in_their_order(me):
    lines = ["lookup('a.test')", "socket.socket(type=2).sendto(b'', ('198.51.100.7', 9))", "lookup('b.test')"]
    assert blocked(me.py(PUPPET, input="\n".join(lines)).report) == ["a.test", "sys_sendto", "b.test"]


def test_when_the_relay_dies_the_network_is_closed_and_the_run_says_so(box, port):
    published = free_port()
    command = Puppet(box, "--allow-host", f"localhost:{port}", "--allow-host", "a.test", "-p", f"{published}:80")
    assert [command.do(line) for line in (f"dial({port})", "lookup('a.test')", "listen(80)")] == ["ping", "198.18.0.1", "listening"]
    with socket.create_connection(("127.0.0.1", published)) as client:
        assert command.do("kept[1].accept()[0].send(b'hello')") == "5" and client.recv(9) == b"hello"

    command.kill_relay()
    assert command.do("kept[0].recv(9)") == "ECONNRESET"
    assert [command.do(line) for line in (f"dial({port})", "lookup('a.test')")] == ["ENETUNREACH", "no name"]
    with socket.create_connection(("127.0.0.1", published), 30) as client, pytest.raises(ConnectionResetError):
        client.recv(9)
    assert named(command.process.pid, "sbx-relay") == []
    assert command.finish() == 0 and CLOSED in command.stderr and CLOSED in str(command.report)


def test_each_later_command_of_a_session_is_told_that_the_network_is_closed(box, port):
    client = Client(box, "--allow-host", f"localhost:{port}")
    session = client.session()
    script = f"{PYTHON} -c 'import socket; print(socket.socket().connect_ex((\"127.0.0.1\", {port})))'"
    said = texts(client.run(script, session=session))
    assert said == ["0"]
    for relay in named(client.process.pid, "sbx-relay"):
        os.kill(relay, signal.SIGKILL)
        assert eventually(lambda: has_ended(relay))
    for _ in range(2):
        said = texts(client.run(script, session=session))
        assert said[0] == "101" and CLOSED in str(said)


def test_the_relay_ends_with_a_killed_keeper_even_if_it_is_stopped(box):
    command = Puppet(box, "--allow-host", "a.test")
    assert command.do("lookup('a.test')") == "198.18.0.1"
    relay = command.relay
    os.kill(relay, signal.SIGSTOP)
    os.kill(command.keeper, signal.SIGKILL)
    assert eventually(lambda: has_ended(relay))
    command.process.wait()
    assert box.run("true").returncode == 0  # It removes the killed keeper's cgroups.


def test_a_stuck_relay_holds_up_neither_the_keeper_nor_the_result(me):
    command = Puppet(me, "--allow-host", "a.test")
    assert command.do("lookup('a.test')") == "198.18.0.1"
    relay = command.relay
    os.kill(relay, signal.SIGSTOP)
    assert command.do("ask('unheard') or socket.socket(type=2).sendto(b'', ('198.51.100.7', 9))") == "ENETUNREACH"
    assert command.finish() == 0 and blocked(command.report) == ["sys_sendto"]
    assert "relay did not answer in time" in command.stderr and eventually(lambda: has_ended(relay))


@pytest.mark.parametrize("call, cause", [
    ("clone", "start"), ("execveat", "start"), ("setresuid", "leave uid 0"), ("capset", "drop its capabilities"),
    ("landlock_restrict_self", "enforce its Landlock rules"), ("seccomp", "load its syscall filter")])
def test_a_relay_that_cannot_confine_itself_reads_nothing(root, call, cause):
    need("strace")
    if call.startswith("landlock") and "Landlock" in str(root.run("true").report["degraded"]):
        pytest.skip("this kernel has no Landlock")
    command = Puppet(root)
    tracer = root.start("strace", "-f", "-o", "/dev/null", "-e", f"inject={call}:error=EIO", "-p", command.keeper, stdout=subprocess.DEVNULL)
    assert "attached" in tracer.stderr.readline()
    assert command.do("lookup('a.test')") == "no name"
    assert command.finish() == 0 and blocked(command.report) == []
    assert CLOSED in command.stderr and f"the network relay could not {cause}: Input/output error" in command.stderr


def test_a_guests_keeper_has_a_relay_for_its_lookups_too(me):
    need("runsc")
    done = me.sh("getent hosts a.test || grep -h sbx-relay /proc/*/comm", "--runtime", "runsc")
    assert (done.stdout, blocked(done.report)) == ("sbx-relay\n", ["a.test"])
