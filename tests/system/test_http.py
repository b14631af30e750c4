"""sbx-mcp --http, on loopback."""
import base64
import json
import os
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import SHRINK, SOURCE, Gate, eventually, need, processes
from http_client import OTHER_TOKEN, TOKEN, Http, Replica, call, message

CLIENTS = SOURCE / "tests/clients"


@pytest.fixture
def replica(me):
    return Replica(me)


def need_clients():
    need("node")
    if not (CLIENTS / "node_modules/@modelcontextprotocol/conformance").exists():
        pytest.skip("the MCP clients are not installed (./dev test does that)")


def test_both_eras_are_served(box):
    client = Replica(box).client()
    assert client.text(command="echo stateless") == "stateless"
    greeting = client.post(message("initialize", {"protocolVersion": "2025-06-18"}, "2025-06-18"), MCP_Protocol_Version=None)
    assert json.loads(greeting.text)["result"]["protocolVersion"] == "2025-06-18" and greeting.getheader("Mcp-Session-Id")
    assert client.post(message("notifications/initialized", revision="2025-06-18", id=None)).status == 202
    assert "structuredContent" in client.post(call(command="true", revision="2025-06-18")).text
    batch = [call(command=f"echo {n}", revision="2025-03-26", id=n)[0] for n in (1, 2)]
    assert len(json.loads(client.post((batch, {"Content-Type": "application/json"})).text)) == 2


def guarded_replica(me):
    return Replica(me, "--workspace", me.ws, "--http-hosts", "sbx.example", "--http-origins", "https://app.example")


@pytest.mark.parametrize("headers", [
    {"Origin": "https://app.example"}, {"Host": "sbx.example:443"}, {"Host": "[::1]:80"},
    {"Mcp_Name": f"=?base64?{base64.b64encode(b'run_sandboxed_command').decode()}?="}])
def test_allowed_hosts_origins_and_encodings_pass(me, headers):
    assert guarded_replica(me).client().post(call(command="touch ran"), **headers).status == 200
    assert (me.ws / "ran").exists()


@pytest.mark.parametrize("headers, status", [
    ({"Authorization": None}, 401), ({"Authorization": f"Bearer {TOKEN}x"}, 401),
    ({"Authorization": f"Bearer {TOKEN[:-1]}"}, 401), ({"Authorization": "Bearer "}, 401), ({"Authorization": "Bearer # staff"}, 401),
    ({"Origin": "https://evil.example"}, 403), ({"Origin": "null"}, 403),
    ({"Host": "evil.example", "Origin": "http://evil.example"}, 403), ({"Host": "localhost.evil.example"}, 403),
    ({"Content_Type": "text/plain"}, 415),
    ({"Mcp_Method": None}, 400), ({"Mcp_Name": "other"}, 400), ({"MCP_Protocol_Version": "2025-11-25"}, 400),
    ({"Content_Length": str(17 << 20)}, 413)])
def test_only_a_request_that_passes_every_check_runs(me, headers, status):
    replica = guarded_replica(me)
    refused = replica.client().post(call(command="touch refused"), **headers)
    control = replica.client().post(call(command="touch control"))
    assert (refused.status, control.status, os.listdir(me.ws)) == (status, 200, ["control"])


def test_protocol_errors_have_their_statuses(replica):
    client = replica.client()
    assert client.post(message("no/such")).status == 404
    assert client.post(message("no/such", revision="2025-11-25")).status == 200
    assert client.post((b"{", {"Content-Type": "application/json"})).status == 400
    unknown = client.post(message("tools/list", revision="2099-01-01"))
    assert (unknown.status, json.loads(unknown.text)["error"]["code"]) == (400, -32022)


@pytest.mark.parametrize("flags, complaint", [
    (["--http", "127.0.0.1:0"], "--token-file"), (["--token-file", "t"], "--http"),
    (["--http", "8080", "--token-file", "t"], "ADDR:PORT"), (["--http", "127.0.0.1:0", "--token-file", "short"], "line 1"),
    (["--http", "127.0.0.1:0", "--token-file", "t", "--", "cat"], "wrapped"),
    (["--http", "127.0.0.1:0", "--token-file", "t", "--workspace", "."], "commands could read"),
    (["--http", "127.0.0.1:0", "--token-file", "t", "-v", "./t:/elsewhere:ro"], "commands could read"),
    (["--memory-budget", "100m"], "no sandbox fits")])
def test_an_unsafe_start_is_refused(me, flags, complaint):
    me.write("t", TOKEN), me.write("short", "hunter2")
    done = me.call("sbx-mcp", *flags)
    assert done.returncode == 125 and complaint in done.stderr and "hunter2" not in done.stderr


def test_tokens_are_read_again_and_never_shown(replica):
    client = replica.client()
    seen = client.text(command=f"cat {replica.tokens} /proc/*/environ /proc/*/cmdline")
    assert "PATH=" in seen and TOKEN not in seen
    for text, event in (("broken line", "tokens kept as they were"), (OTHER_TOKEN, "tokens read")):
        assert client.post(message("tools/list")).status == 200
        replica.tokens.write_text(text)
        replica.process.send_signal(signal.SIGHUP)
        assert eventually(lambda: any(line["event"] == event for line in replica.events()))
    assert [replica.client(token).post(message("tools/list")).status for token in (TOKEN, OTHER_TOKEN)] == [401, 200]
    assert "-token-" not in replica.log.read_text()


def test_handles_belong_to_their_token_and_their_replica(me):
    replica = Replica(me)
    mine, theirs = replica.client(), replica.client(OTHER_TOKEN)
    session = mine.tool("open_session")["structuredContent"]["session"]
    job = mine.tool(command="sleep 30", background=True)["structuredContent"]["job"]
    assert "No such session" in theirs.text(command="true", session=session)
    assert "No such session" in theirs.text("close_session", session=session)
    assert "No such job" in theirs.text("control_job", job=job, signal="KILL")
    assert "another replica" in Replica(me).client().text(command="true", session=session)
    assert mine.text(command="echo here", session=session) == "here" and "running" in str(mine.tool("control_job", job=job))


def test_progress_comes_as_events(me):
    gate = Gate(me)
    request = message("tools/call", {"name": "run_sandboxed_command", "_meta": {"progressToken": 7},
                                     "arguments": {"command": f"echo one; {gate.wait}; echo two"}})
    response = Replica(me, *gate.flags).client().send(request).connection.getresponse()
    first_line = response.readline()
    gate.open()
    events = [json.loads(line[6:]) for line in (first_line + response.read()).decode().split("\n\n") if line]
    assert response.getheader("Content-Type") == "text/event-stream"
    assert events[0]["params"]["message"] == "one" and events[-1]["result"]["content"][0]["text"] == "one\ntwo"


@pytest.mark.parametrize("revision, cancels", [("2026-07-28", True), ("2025-11-25", False)])
def test_a_dropped_connection_cancels_only_in_the_stateless_revision(me, replica, revision, cancels):
    client = replica.client().send(call(command=f"sleep 9{me.marker}", revision=revision))
    assert eventually(lambda: processes(me.marker))
    client.connection.close()

    def has_ended():
        # A process has no command line for a moment while the shell executes sleep, so look twice.
        if processes(me.marker):
            return False
        time.sleep(0.3)
        return not processes(me.marker)
    assert eventually(has_ended, 5 if cancels else 1) == cancels


def test_a_cancellation_reaches_only_its_own_conversation(me, replica):
    client = replica.client().send(call(command=f"sleep 9{me.marker}", revision="2025-11-25"), Mcp_Session_Id="a")
    assert eventually(lambda: processes(me.marker))
    cancel = message("notifications/cancelled", {"requestId": 1}, "2025-11-25", None)
    for token, conversation, ends in ((TOKEN, "b", False), (OTHER_TOKEN, "a", False), (TOKEN, "a", True)):
        replica.client(token).post(cancel, Mcp_Session_Id=conversation)
        assert eventually(lambda: not processes(me.marker), 5 if ends else 0.2) == ends
    assert client.answer().text == ""


def test_overload_is_told_to_come_back(me):
    gate = Gate(me)
    replica = Replica(me, "--max-concurrent", 1, "--max-queue", 1, *gate.flags)
    waiting = [replica.client().send(call(command=f"{gate.wait}; : {me.marker}"))]
    assert eventually(lambda: processes(me.marker))
    waiting.append(replica.client().send(call(command="true")))
    assert eventually(lambda: "sbx_queued_calls 1" in replica.client().get("/metrics").text)
    refused = replica.client().post(call(command="true"))
    assert (refused.status, refused.getheader("Retry-After")) == (429, "1")
    assert replica.client().get("/readyz").status == 200
    other = replica.client(OTHER_TOKEN).send(call(command="echo not shut out"))
    assert eventually(lambda: "sbx_queued_calls 2" in replica.client().get("/metrics").text)
    gate.open()
    assert json.loads(other.answer().text)["result"]["content"][0]["text"] == "not shut out"
    assert [client.answer().status for client in waiting] == [200, 200]


def test_headers_that_drip_are_cut_off(replica):
    with socket.create_connection(("127.0.0.1", replica.port)) as slow, pytest.raises(OSError):
        slow.sendall(b"POST /mcp HTTP/1.1\r\nX: ")
        for _ in range(130):
            slow.sendall(b"x")
            time.sleep(0.1)
    assert replica.client().text(command="echo served") == "served"


def test_readiness_needs_a_real_sandbox(me, replica):
    broken = Replica(me, "--shell", "/no/such/shell").client()
    assert [client.get(path).status for client in (replica.client(), broken) for path in ("/healthz", "/readyz")] == [200, 200, 200, 503]
    replica.client().text(command="true")
    assert 'sbx_commands_total{outcome="exited"} 1\n' in replica.client().get("/metrics").text


def test_draining_finishes_calls_and_takes_no_more(me):
    gate = Gate(me)
    replica = Replica(me, *gate.flags)
    client = replica.client().send(call(command=f"{gate.wait}; echo done; : {me.marker}"))
    assert eventually(lambda: processes(me.marker))
    replica.process.terminate()
    assert eventually(lambda: replica.client().get("/readyz").status == 503)
    assert replica.client().post(call(command="true")).status == 503
    gate.open()
    assert "done" in client.answer().text and replica.process.wait(5) == 0


def test_tls(me):
    need("openssl", "curl")
    me.host("openssl req -x509 -newkey ed25519 -nodes -keyout ../key -out ../cert -subj /CN=x -addext subjectAltName=IP:127.0.0.1")
    replica = Replica(me, "--tls-cert", "cert", "--tls-key", "key")
    body, headers = call(command="echo secure")
    options = [f"-H{name}: {value}" for name, value in {**headers, "Authorization": f"Bearer {TOKEN}"}.items()]
    assert "secure" in me.call("curl", "--cacert", "cert", *options, "-d", json.dumps(body), replica.url).stdout
    plain = me.call("curl", *options, "-d", json.dumps(body), replica.url.replace("https", "http"))
    assert plain.returncode != 0 and "secure" not in plain.stdout


@pytest.mark.parametrize("era", ["v1", "legacy", "modern"])
def test_the_official_clients(replica, era):
    need_clients()
    calls = json.dumps([["run_sandboxed_command", {"command": "echo step; sleep 0.5; echo 42"}]])
    answers = json.loads(subprocess.check_output(["node", CLIENTS / "drive.mjs", era, calls, replica.url, TOKEN]))
    assert answers["results"][0]["content"][0]["text"] == "step\n42" and "step" in answers["progress"]


def test_three_replicas_lose_no_call_while_one_restarts(me):
    need("haproxy")
    flags = ["--shell", "/bin/sh", "--drain-delay", 1]
    replicas = [Replica(me, *flags) for _ in range(3)]
    front = socket.create_server(("127.0.0.1", 0), backlog=256)
    servers = "".join(f"  server s{one.port} 127.0.0.1:{one.port} check inter 200 fall 1 rise 1\n" for one in replicas)
    me.write("haproxy.cfg", "defaults\n  mode http\n  timeout connect 5s\n  timeout client 60s\n  timeout server 60s\n"
             f"  timeout check 20s\nlisten mcp\n  bind fd@{front.fileno()}\n  option httpchk GET /readyz\n{servers}")
    me.start("haproxy", "-db", "-f", "haproxy.cfg", pass_fds=[front.fileno()])
    calls = 10_000 // SHRINK
    numbers, answered = iter(range(calls)), []

    def work():
        client = Http(front.getsockname()[1])
        for number in numbers:
            answer = json.loads(client.post(call(command=f"echo {number}", id=f"call-{number}")).text)
            assert (answer["id"], answer["result"]["content"][0]["text"]) == (f"call-{number}", str(number))
            answered.append(number)
    with ThreadPoolExecutor(64) as pool:
        workers = [pool.submit(work) for _ in range(64)]
        assert eventually(lambda: len(answered) > calls / 10, 200)
        replicas[0].process.terminate()
        assert replicas[0].process.wait(30) == 0
        replicas.append(Replica(me, *flags, port=replicas[0].port))
        [worker.result() for worker in workers]
    served = [sum(line["event"] == "request" for line in one.events()) for one in replicas]
    assert sorted(answered) == list(range(calls)) and sum(served) == calls and all(served)


# The other scenarios need the suite's own demonstration tools, or prompts, resources, completion or logging.
CONFORMANCE = {
    "2025-11-25": ["server-initialize", "server-session-lifecycle", "ping", "tools-list", "server-sse-multiple-streams",
                   "dns-rebinding-protection"],
    "2026-07-28": ["server-stateless", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection", "caching",
                   "http-header-validation"]}


@pytest.mark.parametrize("revision", CONFORMANCE)
def test_the_official_conformance_scenarios(me, replica, revision):
    need_clients()
    done = subprocess.run(["node", CLIENTS / "conformance.mjs", replica.url, TOKEN, "--suite", "all", "--spec-version", revision,
                           "-o", me.ws], capture_output=True, text=True)
    assert any(me.ws.glob("server-*")), done.stderr
    for scenario in CONFORMANCE[revision]:
        checks = json.loads(next(me.ws.glob(f"server-{scenario}-2*/checks.json")).read_text())
        assert any(check["status"] == "SUCCESS" for check in checks)
        assert not [check for check in checks if check["status"] == "FAILURE"
                    and not check["errorMessage"].startswith(("Not testable", "prompts/", "resources/"))]


def test_broken_requests_leave_nothing_behind(replica):
    for junk in (b"POST /mcp HTTP/1.1\r\nHost", b"\xff\0\r\n\r\n", b"GET /mcp HTTP/9.9\r\n\r\n", b"GET /" + b"a" * 99_999,
                 b"GET /readyz HTTP/1.1\r\nHost: a\r\n\r\n", b"GET /healthz HTTP/1.1\r\nContent-Length: 1\r\nHost: a\r\n\r\nx"):
        with socket.create_connection(("127.0.0.1", replica.port)) as connection:
            connection.sendall(junk)
    assert replica.client().text(command="echo fine") == "fine"
    assert eventually(lambda: "sbx_http_connections 1\n" in replica.client().get("/metrics").text or time.sleep(0.1), 15)
    replica.process.terminate()
    assert replica.process.wait(5) == 0
