"""While any other call is at its worst, a ping is answered within 50 ms."""
import contextlib
import json
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

from measure import line, verdict

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))
from http_client import OTHER_TOKEN, TOKEN, Http, call, message  # noqa: E402

TARGET_MS = 50
FILES, NAMES, CALLS, VALUES, MIB = 200_000, 16_000, 16_000, 32_768, 1 << 20
NAMES_MAX = 4096  # More are refused.
PING = message("ping", revision="2025-11-25")
JSON = {"Content-Type": "application/json"}


class Server:
    def __init__(self, program, *flags):
        self.log = Path(f"log-{time.monotonic_ns()}")
        with open(self.log, "w") as log:
            self.process = subprocess.Popen([program, "--http", "127.0.0.1:0", "--token-file", "tokens", *flags], stderr=log)
        while "/mcp" not in self.log.read_text():
            assert self.process.poll() is None, self.log.read_text()
            time.sleep(0.01)
        self.port = int(self.log.read_text().split("/mcp")[0].split(":")[-1])

    def client(self):
        client = Http(self.port)
        client.connection.timeout = 600
        return client

    def tool(self, name="run_sandboxed_command", **arguments):
        result = self.client().tool(name, **arguments)
        assert not result["isError"], result
        return result

    def text(self, name="run_sandboxed_command", **arguments):
        return self.tool(name, **arguments)["content"][0]["text"]

    def session(self):
        return self.tool("open_session")["structuredContent"]["session"]

    def queued(self):
        return int(self.client().get("/metrics").text.split("\nsbx_queued_calls ")[1].split()[0])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()


def keep_pinging(port, channel):
    client, slowest = Http(port, OTHER_TOKEN), 0
    client.connection.timeout = 600
    client.post(PING)
    channel.send("ready")
    while True:
        began = time.perf_counter()
        assert client.post(PING).status == 200
        slowest = max(slowest, time.perf_counter() - began)
        if channel.poll(0.002):
            return channel.send(slowest * 1000)


class Bench:
    def __init__(self, program, idle):
        self.program, self.idle = program, idle

    def server(self, *flags):
        return Server(self.program, *flags)

    @contextlib.contextmanager
    def pinging(self, server, name):
        """Each pinger is a process, so that this one's work on a large message does not delay it."""
        channels = []
        for port in (server.port, self.idle.port):
            ours, theirs = multiprocessing.Pipe()
            multiprocessing.Process(target=keep_pinging, args=(port, theirs), daemon=True).start()
            theirs.close()
            ours.recv()
            channels.append(ours)
        try:
            yield
            time.sleep(0.2)  # The server may clean up after it has answered.
        finally:
            for channel in channels:
                channel.send("stop")
            busy, idle = [channel.recv() for channel in channels]
        line(f"The slowest ping during {name}", f"{busy:.1f} ms", f"an idle server: {idle:.1f} ms", "",
             verdict(busy <= TARGET_MS, f"{TARGET_MS} ms"))


def sessions(bench):
    for tier in ("native", "runsc", "qemu"):
        with bench.server("--runtime", tier) as server:
            with bench.pinging(server, f"`open_session`, `{tier}`"):
                session = server.session()
                assert server.text(command="sleep 60 >/dev/null 2>&1 & echo open", session=session) == "open"
            with bench.pinging(server, f"`close_session`, `{tier}`"):
                server.tool("close_session", session=session)


def many_files_command():
    return f"for d in $(seq {FILES // 1000}); do mkdir $d; (cd $d; seq 1000 | xargs touch); done"


def many_changes(bench):
    os.mkdir("cow")
    with bench.server("--workspace", "cow:cow", "--changes", "cow.changes", "--memory", "2g") as server:
        with bench.pinging(server, f"a call that makes {FILES:,} changes"):
            server.tool(command=many_files_command(), timeout_seconds=600)
        with bench.pinging(server, f"`workspace_changes` on {FILES:,} changes"):
            assert "1/1" in server.text("workspace_changes")
        with bench.pinging(server, "a call on that `cow` workspace"):
            assert server.text(command="ls 7 | wc -l", timeout_seconds=600) == "1000"


def hidden_files(bench):
    os.mkdir("tree")
    subprocess.run(["sh", "-ec", many_files_command() + "; echo secret > 7/.env"], cwd="tree", check=True)
    with bench.server("--workspace", "tree", "--hide", "**/.env") as server:
        with bench.pinging(server, f"calls with `--hide '**/.env'` on {FILES:,} files"):
            for _ in range(3):
                assert server.text(command="cat 7/.env 2>/dev/null; echo ran") == "ran"


def many_names(bench):
    def run(count, **where):
        names = {f"V{number}": "x" for number in range(count)}
        return server.client().text(command=f"echo $V{count - 1}", env=names, timeout_seconds=120, **where)

    with bench.server() as server:
        session = server.session()
        with bench.pinging(server, f"calls with {NAMES_MAX:,} and {NAMES:,} names in `env`"):
            for where in ({}, {"session": session}):
                assert run(NAMES_MAX, **where) == "x"
                assert "'env'" in run(NAMES, **where)


def long_queue(bench):
    with bench.server("--max-queue", str(2 * CALLS)) as server:
        session = server.session()
        clients = [server.client().send(call(command="sleep 600", session=session, timeout_seconds=600))]
        time.sleep(0.5)
        batch = json.dumps([call(command="true", session=session, revision="2025-03-26", id=number + 1)[0] for number in range(100)])
        with bench.pinging(server, f"{CALLS:,} calls queued on one session"):
            clients += [server.client().send((batch.encode(), JSON)) for _ in range(CALLS // 100)]
            deadline = time.monotonic() + 120
            while server.queued() < CALLS:
                assert time.monotonic() < deadline, "the calls were not all queued"
                time.sleep(0.1)
            server.tool("close_session", session=session)
            assert all(client.answer().status == 200 for client in clients)


def locked_log(bench):
    os.mkdir("audited")
    Path("audited/audit.log").touch()
    with bench.server("--workspace", "audited", "--audit-log", "audited/audit.log") as server:
        with bench.pinging(server, "a call while a job holds `flock` on the audit log"):
            server.tool(command="flock audit.log sh -c 'touch locked; sleep 3'", background=True)
            assert server.text(command="until test -e locked; do sleep 0.05; done; echo ran") == "ran"


def flood(bench):
    with bench.server() as server, bench.pinging(server, "a command that prints 2 GiB"):
        assert server.text(command="yes 'a line of output' | head -c 2G; echo end", timeout_seconds=600).endswith("end")


def large_messages(bench):
    def padded(padding):
        return json.dumps(message("ping", {"pad": padding}, "2025-11-25")[0], ensure_ascii=False, separators=(",", ":")).encode()

    def with_input(text):
        return json.dumps(call(command="wc -c", stdin=text, revision="2025-11-25")[0], ensure_ascii=False).encode()

    size = 16 * MIB - 1000
    with bench.server() as server:
        for name, text in (("ASCII", "x" * size), ("other letters", "é" * (size // 2)), ("escapes", "\1" * (size // 6))):
            body = with_input(text)
            with bench.pinging(server, f"a call with 16 MiB of {name}"):
                assert f'"{len(text.encode())}"' in server.client().post((body, JSON)).text
        for name, count, status in (("the most values", VALUES - 10, 200), ("5 million values", 5_000_000, 400)):
            body = padded([{}] * count)
            with bench.pinging(server, f"a message of {name}"):
                assert server.client().post((body, JSON)).status == status
        body = padded([{}] * 5000)
        with bench.pinging(server, "400 messages of 5,000 values at once"):
            clients = [server.client().send((body, JSON)) for _ in range(400)]
            assert all(client.answer().status == 200 for client in clients)


CASES = [sessions, many_changes, hidden_files, many_names, long_queue, locked_log, flood, large_messages]


def measure(program, control):
    Path("tokens").write_text(f"{TOKEN}\n{OTHER_TOKEN}\n")
    subprocess.run([control, "vm", "prepare"], stderr=subprocess.DEVNULL, check=True)
    with Server(program) as idle:
        for case in CASES:
            case(Bench(program, idle))
