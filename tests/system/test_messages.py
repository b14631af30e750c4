"""No message, however large or odd, bloats sbx-mcp or holds it up."""
import json
import os
import random
import re
import signal
import socket
from pathlib import Path

import pytest
from conftest import PYTHON, SANITIZED, eventually
from http_client import OTHER_TOKEN, TOKEN, Http, Replica, call, message
from mcp_client import Client

VALUES_MAX, MIB = 32768, 1 << 20
JSON = {"Content-Type": "application/json"}
PING = message("ping", revision="2025-11-25")


@pytest.fixture
def capped(box):
    """A server that has lost its bounds fails here, before it can harm the machine."""
    if SANITIZED:
        pytest.skip("a sanitizer's own memory does not fit under the cap")
    box.prefix = ["prlimit", f"--as={768 * MIB}"]
    return box


def peak(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) << 10


def ping(padding):
    """Its id comes last, so that finding it means passing all the rest."""
    return b'{"jsonrpc":"2.0","method":"ping","params":{"pad":' + padding + b'},"id":"mine"}'


def objects(count):
    return b"{}," * (count - 1) + b"{}"


def heaviest():
    """The messages within the bounds that cost most: as many values as may be, and one that fills the line."""
    size = 16 * MIB - 4 * VALUES_MAX
    for large in (b'"' + b"x" * size + b'"', b'{"' + "é".encode() * (size // 2) + b'":0}', b"0." + b"1" * size):
        yield ping(b"[" + objects(VALUES_MAX - 10) + b"," + large + b"]")


def over_stdio(box):
    client = Client(box)

    def ask(body):
        client.send(body)
        return json.loads(client.lines.get(timeout=60))
    return client.process, ask


def over_http(box):
    replica = Replica(box)
    return replica.process, lambda body: json.loads(replica.client().post((body, JSON)).text)


@pytest.mark.parametrize("transport", [over_stdio, over_http])
def test_a_message_of_too_many_values_is_refused_before_it_is_built(capped, transport):
    process, ask = transport(capped)
    answer = ask(ping(b"[" + objects(400_000) + b"]"))
    assert (answer["id"], answer["error"]["code"]) == ("mine", -32600) and str(VALUES_MAX) in answer["error"]["message"]
    assert ask(b"[" + objects(5_000_000) + b"]")["error"]["code"] == -32600
    assert peak(process) < 40 * MIB
    assert ask(ping(b"[" + objects(VALUES_MAX - 6) + b"]"))["result"] == {}
    assert "error" in ask(ping(b"[" + objects(VALUES_MAX - 5) + b"]"))


@pytest.mark.parametrize("transport", [over_stdio, over_http])
def test_no_message_takes_the_server_over_100_mib(capped, transport):
    process, ask = transport(capped)
    for body in heaviest():
        assert ask(body)["result"] == {}
    size = 16 * MIB - 5 * VALUES_MAX
    request = call(command="wc -c", stdin="x" * size, revision="2025-11-25")[0]
    request["params"]["pad"] = [{}] * (VALUES_MAX - 20)
    assert ask(json.dumps(request).encode())["result"]["content"][0]["text"] == str(size)
    assert peak(process) < 100 * MIB


def test_batches_nesting_and_what_is_sent_back_have_bounds(capped):
    _, ask = over_http(capped)
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert len(ask(json.dumps([listing] * 100).encode())) == 100
    assert "at most 100" in ask(json.dumps([listing] * 101).encode())["error"]["message"]
    answer = ask(ping(b"[" * 300 + b"]" * 300))
    assert answer["id"] == "mine" and "256" in answer["error"]["message"]
    assert "too deep" in ask(b"[" * MIB)["error"]["message"]
    long = "x" * MIB
    for request in ({**listing, "id": long}, {**listing, "params": {"_meta": {"progressToken": long}}}):
        answer = ask(json.dumps(request).encode())
        assert "1,024 bytes" in answer["error"]["message"] and len(str(answer)) < 1000


def random_value(chance, depth=0):
    kind = chance.randrange(5 if depth < 4 else 3)
    if kind == 0:
        return chance.choice([True, False, None, 0, -7, 1.5e-9, 10**12])
    if kind < 3:
        return "".join(chance.choices('ab"\\/\n{]:, é\U0001f600', k=chance.randrange(6)))
    values = [random_value(chance, depth + 1) for _ in range(chance.randrange(4))]
    return values if kind == 3 else {f'k"{number}': value for number, value in enumerate(values)}


def test_json_is_told_from_other_text_as_python_tells_it(me):
    chance, lines = random.Random(16), []
    for _ in range(3000):
        text = json.dumps(random_value(chance), ensure_ascii=chance.random() < 0.5)
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice(["", text[at], *'"\\{}[],:0-e. u']) + text[at + 1:]
        lines.append(f'{{"jsonrpc":"2.0","method":"ping","params":{{"pad":{text}}},"id":1}}')
    answers = me.call("sbx-mcp", input="\n".join(lines)).stdout.splitlines()
    sound = []
    for line, answer in zip(lines, answers, strict=True):
        try:
            json.loads(line)
            sound.append(line)
            assert "-32700" not in answer, line
        except ValueError:
            assert "-32700" in answer, line
    assert 300 < len(sound) < 2700
    assert me.call("sbx-mcp", "--", "cat", input="\n".join(lines)).stdout.splitlines()[:len(sound)] == sound


def test_a_ping_is_answered_while_a_large_body_is_parsed(box):
    replica = Replica(box)
    threads = Path(f"/proc/{replica.process.pid}/task")
    other, body = replica.client(OTHER_TOKEN), ping(b'"' + b"\\u00e9" * (2 * MIB) + b'"')

    def overtakes():
        """Whether a thread that appeared for the body outlived a ping."""
        before = set(os.listdir(threads))
        large = replica.client().send((body, JSON))
        eventually(lambda: set(os.listdir(threads)) - before, 1)
        parsers = set(os.listdir(threads)) - before
        assert other.post(PING).status == 200
        still_parsing = parsers & set(os.listdir(threads))
        assert json.loads(large.answer().text)["result"] == {}
        return still_parsing
    assert any(overtakes() for _ in range(5))


def begin(port, length, token=TOKEN):
    """A request whose body has been asked for, and never comes."""
    peer = socket.create_connection(("127.0.0.1", port))
    peer.sendall(f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json\r\n"
                 f"Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n".encode())
    return peer, int(peer.recv(999).split()[1])


def test_large_bodies_in_flight_are_bounded_and_keep_no_other_call_out(box):
    replica = Replica(box)
    held = [begin(replica.port, 16 * MIB) for _ in range(3)]
    assert [status for _, status in held] == [100, 100, 503]
    assert replica.client().text(command="echo small") == "small"
    assert replica.client(OTHER_TOKEN).text(command="wc -c", stdin="x" * MIB) == str(MIB)
    held[0][0].close()
    assert eventually(lambda: begin(replica.port, 16 * MIB)[1] == 100)


def test_slow_senders_with_one_token_keep_no_other_token_out(box):
    replica = Replica(box)
    held = [begin(replica.port, 100) for _ in range(257)]
    assert [status for _, status in held] == [100] * 256 + [503]  # Each of the two tokens has half of 512.
    assert replica.client(OTHER_TOKEN).text(command="echo in") == "in"


@pytest.mark.parametrize("count, files", [(520, 4096), (900, 4096), (600, 512)])
def test_connections_without_a_token_keep_no_call_out(box, count, files):
    box.prefix = ["prlimit", f"--nofile={files}"]
    replica = Replica(box)
    regular = replica.client()
    assert regular.post(PING).status == 200
    crowd = [socket.create_connection(("127.0.0.1", replica.port)) for _ in range(count)]
    for slow in crowd[-100:]:
        slow.sendall(b"POST /mcp HTTP/1.1\r\nX: ")
    assert replica.client().text(command="echo in") == "in"
    assert regular.text(command="echo still") == "still"
    with pytest.raises(BlockingIOError):  # The call did not simply wait for the crowd to time out.
        crowd[-200].recv(1, socket.MSG_DONTWAIT)


@pytest.mark.parametrize("how", [": > tokens", "echo '# none' > tokens", "rm tokens", "rm tokens; mkdir tokens"])
def test_a_token_file_that_is_empty_or_gone_lets_nobody_in(box, how):
    replica = Replica(box)
    body = json.dumps(call(command="true", revision="2025-11-25")[0]).encode()
    early, status = begin(replica.port, len(body))
    assert status == 100
    box.host(f"cd ..; {how}")
    replica.process.send_signal(signal.SIGHUP)
    assert eventually(lambda: "nobody gets in" in replica.log.read_text())
    assert replica.client().post(PING).status == 401
    early.sendall(body)
    assert early.recv(999).split()[1] == b"401"
    box.host(f"cd ..; rm -rf tokens; echo {TOKEN} > tokens")
    replica.process.send_signal(signal.SIGHUP)
    assert eventually(lambda: replica.client().post(PING).status == 200)


def test_a_log_that_nobody_reads_holds_up_no_call_and_counts_what_it_lost(me):
    server = me.start("sbx-mcp", "--http", "127.0.0.1:0", "--token-file", me.write("tokens", TOKEN, 0o600))
    client = Http(int(re.search(r":(\d+)/mcp", server.stderr.readline())[1]))
    client.connection.timeout = 10
    requests = 4000
    for _ in range(requests):
        assert client.post(message("\1" * 47, revision="2025-11-25")).status == 200
    server.terminate()
    events = [json.loads(line) for line in server.stderr]
    lost = sum(int(event["detail"].split()[0]) for event in events if event["event"] == "log lines dropped")
    logged = sum(event["event"] in ("request", "draining") for event in events)
    assert lost > 0 and lost + logged == requests + 1


ECHO = r"""
import sys
for line in sys.stdin.buffer:
    sys.stdout.buffer.write(line.replace(b'"method":"ping","params"', b'"result"'))
    sys.stdout.flush()
"""


def test_a_wrapped_servers_large_messages_pass_both_ways_in_bounded_memory(capped):
    server = capped.start("sbx-mcp", "--", PYTHON, "-c", ECHO, stdin=-1, text=False)
    for padding in (b"[" + objects(5_000_000) + b"]", b"[" * 1000 + b"]" * 1000):
        line = ping(padding) + b"\n"
        server.stdin.write(line)
        server.stdin.flush()
        passed_whole = server.stdout.readline() == line.replace(b'"method":"ping","params"', b'"result"')
        assert passed_whole
    assert peak(server) < 100 * MIB


def test_a_wrapped_server_has_a_bound_on_open_requests_and_each_gets_its_answer(box):
    client = Client(box, "--", "sh", "-c", "sed /last/q >/dev/null", revision="2026-07-28")
    client.send("\n".join(json.dumps({"jsonrpc": "2.0", "id": number, "method": "m"}) for number in range(16385)).encode())
    refusal = json.loads(client.lines.get(timeout=30))
    assert refusal["id"] == 16384 and "at most 16,384" in refusal["error"]["message"]
    client.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7, "reason": "last"}})
    answered = [json.loads(client.lines.get(timeout=30))["id"] for _ in range(16383)]
    assert answered == [number for number in range(16384) if number != 7]


def test_an_answer_that_cannot_be_written_fails_the_server(box):
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    assert box.call("sbx-mcp", input=ping).returncode == 0
    with open("/dev/full", "w") as full:
        done = box.call("sbx-mcp", input=ping, stdout=full)
    assert done.returncode == 125 and "No space left" in done.stderr
