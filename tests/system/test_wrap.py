"""sbx-mcp around somebody else's server."""
import pytest
from conftest import PYTHON
from mcp_client import Client, texts

SERVER = r"""
import json, os, socket, sys
ready = False
print("starting up", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    ready |= message["method"] == "notifications/initialized"
    if "id" not in message:
        continue
    if message["method"] == "initialize":
        result = {"protocolVersion": "2025-11-25", "capabilities": {},
                  "serverInfo": {"name": "inner", "version": "1"}}
    else:
        result = {"content": [{"type": "text", "text": str(eval(message["params"]["name"]))}]}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
"""
CONNECT = "socket.socket().connect_ex(('198.51.100.7', 80))"


def wrapped(box, *flags):
    return Client(box, *flags, "--", PYTHON, "-c", SERVER)


def test_messages_pass_unchanged_and_stray_lines_go_to_stderr(me):
    line = '{ "id":1.50,  "jsonrpc":"2.0", "method":"\\u0078"}\n'
    done = me.call("sbx-mcp", "--", "sh", "-c", "echo stray; cat", input=line)
    assert (done.stdout, done.stderr, done.returncode) == (line, "stray\n", 0)


def test_a_violation_is_attached_to_the_call_in_flight(box):
    client = wrapped(box)
    for _ in range(2):
        assert "198.51.100.7" in texts(client.tool(CONNECT))[1]
    assert texts(client.tool("1")) == ["1"]


def test_under_error_it_is_an_error_and_the_server_comes_back(box):
    client = wrapped(box, "--on-violation", "error")
    assert client.tool(CONNECT)["code"] == -32005
    assert texts(client.tool("ready")) == ["True"]


def test_a_dead_server_is_restarted_with_its_home(box):
    client = wrapped(box, "--home", "kept")
    client.tool("open('login', 'w').write('saved')")
    assert "code 9" in client.tool("os._exit(9)")["message"]
    assert texts(client.tool("ready, open('login').read()")) == ["(True, 'saved')"]


def test_restarts_are_capped(me):
    client = wrapped(me)
    errors = [client.tool("os._exit(9)")["message"] for _ in range(6)]
    assert "not restarted" in errors[5] and "not restarted" not in errors[4]


@pytest.mark.parametrize("argv, named", [(["no-such-server"], "not found"), (["false"], "code 1")])
def test_a_server_that_cannot_start_says_why(me, argv, named):
    assert named in Client(me, "--", *argv).greeting["message"]
