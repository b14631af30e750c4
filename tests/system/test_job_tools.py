"""Output that was cut, jobs with a terminal, and what a session keeps from call to call."""
import json
import os
import re
import socket
import time
from pathlib import Path

import pytest
from conftest import PYTHON, SANITIZED, SHRINK, Gate, eventually
from mcp_client import Client, texts


def kept_files(client):
    """The sizes of the server's files of cut output."""
    sizes = []
    for fd in Path(f"/proc/{client.process.pid}/fd").iterdir():
        try:
            if "sbx-output-" in os.readlink(fd):
                sizes.append(fd.stat().st_size)
        except FileNotFoundError:
            pass
    return sizes


def output_id(result):
    found = result["structuredContent"]["output_id"]
    assert found in texts(result)[-1]
    return found


def job(client, command, **arguments):
    return client.run(command, background=True, **arguments)["structuredContent"]["job"]


def test_a_line_in_the_middle_of_100_mb_is_found_in_little_memory(me):
    scratch = me.top / "scratch"
    scratch.mkdir()
    client = Client(me, "--cpus", 0, env={"TMPDIR": str(scratch)})
    half = f"yes {'x' * 99} | head -500000"
    result = client.run(f"{half}; printf '\\033[31mFAILED\\033[0m here\\n'; {half}", timeout_seconds=300)
    assert "FAILED" not in texts(result)[0]
    found = client.tool("read_output", output_id=output_id(result), search="FAILED")
    assert texts(found) == ["500001:FAILED here\n", "The output has 1000001 lines."]
    assert texts(client.tool("read_output", output_id=output_id(result), offset=500001, limit=2))[0] == f"FAILED here\n{'x' * 99}\n"
    flood = client.run(f"yes {'x' * 99} | head -c {10_000 // SHRINK}MB", timeout_seconds=600)
    assert "Only its start is kept" in texts(client.tool("read_output", output_id=output_id(flood), limit=1))[1]
    assert sorted(kept_files(client)) == [100_000_012, 256 << 20] and os.listdir(scratch) == []
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{client.process.pid}/status").read_text())[1]
    assert SANITIZED or int(peak) < 32 << 10


def test_pages_add_up_to_the_output_and_a_search_sees_into_long_lines(me):
    client = Client(me, "--max-output", 1000)
    whole = "".join(f"{n}\n" for n in range(1, 501)) + "é" * 2000 + "\nend"
    kept = output_id(client.run("cat; exit 1", stdin=whole))
    pages, offset = [], 1
    while offset:
        page, notes = texts(client.tool("read_output", output_id=kept, offset=offset))
        pages.append(page)
        offset = notes.partition("pass offset ")[2].rstrip(".")
    assert "".join(pages) == whole and max(len(page.encode()) for page in pages) <= 1000
    assert texts(client.tool("read_output", output_id=kept, search="50", limit=2)) == [
        "50:50\n150:150\n", "The output has 506 lines. For more, pass offset 250."]
    assert texts(client.tool("read_output", output_id=kept, search="absent"))[0] == "No line holds that text."
    for start in range(970, 978):
        kept = output_id(client.run("cat", stdin="x" * start + "needle" + "x" * 2000))
        assert "needle" in texts(client.tool("read_output", output_id=kept, search="needle"))[0]
    assert "output_id" not in client.run("cat", stdin="x" * 1000)["structuredContent"]
    assert "No such output" in texts(client.tool("read_output", output_id=kept + "0"))[0]


def test_kept_output_stays_within_its_bound(me):
    client = Client(me, "--keep-output", "1m")
    ids = [output_id(client.run("yes | head -c 400k")) for _ in range(3)]
    assert [client.tool("read_output", output_id=kept)["isError"] for kept in ids] == [True, False, False]
    assert kept_files(client) == [400 << 10] * 2
    client = Client(me, "--keep-output", 0)
    result = client.run("yes | head -c 400k")
    assert "filter it" in texts(result)[1] and "output_id" not in result["structuredContent"] and kept_files(client) == []


def test_the_cut_output_of_a_timeout_is_kept(me):
    client = Client(me)
    result = client.run("seq 100000; sleep 600", timeout_seconds=2)
    assert texts(client.tool("read_output", output_id=output_id(result), search="50000"))[0] == "50000:50000\n"


@pytest.mark.parametrize("in_session", [False, True])
def test_a_python_prompt_answers_on_a_terminal(box, in_session):
    client = Client(box)
    where = {"session": client.session()} if in_session else {}
    python = job(client, f"PYTHON_BASIC_REPL=1 {PYTHON} -q", tty=True, **where)  # Or 3.13 warns of a dumb terminal.
    assert texts(client.tool("control_job", job=python, wait_for=">>> ", wait_seconds=60))[0] == ">>>"
    assert texts(client.tool("control_job", job=python, input="6 * 7\n", wait_for=">>> ", wait_seconds=60))[0] == "6 * 7\n42\n>>>"
    # Python sees a signal that comes just before a sleep only after it, so each sleep is short.
    sleep = "import time; print('a' + 'sleep'); any(time.sleep(0.05) for _ in range(12000))\n"
    client.tool("control_job", job=python, input=sleep, wait_for="asleep", wait_seconds=60)
    assert "KeyboardInterrupt" in texts(client.tool("control_job", job=python, input="\x03", wait_for=">>> ", wait_seconds=60))[0]
    client.tool("control_job", job=python, input="pass\n", wait_for=">>> ", wait_seconds=60)
    ended = client.tool("control_job", job=python, input="\x04", wait_seconds=60)["structuredContent"]
    assert (ended["status"], ended["exit_code"]) == ("exited", 0)
    assert client.text("stty size; cat", tty=True, **where) == "50 200"
    assert client.text("tty", **where) == "not a tty"


def test_wait_for_sees_a_text_that_is_split_or_cut_out(me):
    gate = Gate(me)
    client = Client(me, *gate.flags)
    server = job(client, f"seq 100000; echo early; seq 100000; {gate.wait}; seq 100000; printf rea; sleep 0.1; echo dy; seq 100000; sleep 600")
    waiting = client.post("tools/call", {"name": "control_job", "arguments": {"job": server, "wait_for": "ready\n", "wait_seconds": 90}})
    gate.open()
    answer = client.receive()
    assert answer["id"] == waiting and "has not come" not in texts(answer["result"])[1]
    assert "early" in texts(client.tool("read_output", output_id=output_id(answer["result"]), search="early"))[0]
    assert "has not come" in texts(client.tool("control_job", job=server, wait_for="ready", wait_seconds=0.1))[1]
    server = job(client, f"seq 100000; echo early; seq 100000; {gate.wait}; sleep 600")
    gate.open()
    assert "has not come" not in texts(client.tool("control_job", job=server, wait_for="early", wait_seconds=30))[1]
    assert "has ended" in texts(client.tool("control_job", job=job(client, "sleep 0.1"), wait_for="never", wait_seconds=90))[1]


def test_sessions_and_jobs_are_listed(me):
    client = Client(me)
    assert texts(client.tool("describe_sandbox"))[0].endswith("\nYou have no session and no job.")
    session = client.session()
    running, ended = job(client, "sleep 600\nSession forged", session=session), job(client, "true")
    client.tool("control_job", job=ended, wait_seconds=60)
    lines = texts(client.tool("describe_sandbox"))[0].splitlines()[-3:]
    assert lines[0].startswith(f"Session {session}: ")
    assert lines[1:] == [f"Job {ended}: ended: true", f"Job {running}: running, in session {session}: sleep 600\\012Session forged"]


def test_traffic_through_a_published_port_keeps_its_session(me):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    client = Client(me, "-p", f"{port}:8000", "--session-idle", 2)
    idle, busy = client.session(), client.session()
    echo = ("import socket; s = socket.create_server(('', 8000)); print('up', flush=True); c = s.accept()[0]\n"
            "while c.send(c.recv(9)): pass")
    client.tool("control_job", job=job(client, f'{PYTHON} -c "{echo}"', session=busy), wait_for="up", wait_seconds=60)
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        for _ in range(35):
            connection.send(b"x")
            assert connection.recv(1) == b"x"
            time.sleep(0.1)
        listed = texts(client.tool("describe_sandbox"))[0]
        assert busy in listed and idle not in listed
        assert eventually(lambda: busy not in texts(client.tool("describe_sandbox"))[0], 30)


def test_a_session_keeps_functions_variables_and_the_umask(box):
    client = Client(box)
    session = client.session()

    def run(command, **arguments):
        result = client.run(command, session=session, **arguments)
        assert len(texts(result)) == 1, result
        return texts(result)[0]
    run("shopt -s extglob\nf() { case $1 in +(a)) cat <<E\nit's $plain\nE\nesac; }\n"
        "plain=$'a\\nb'; list=(x 'y z'); declare -A map=([k]=v); umask 027; g() { echo g; }; export -f g; cd() { builtin cd \"$@\"; echo went; }")
    assert run('f aa; echo "${list[1]}" ${map[k]}; umask; printenv plain; bash -c g; shopt -u extglob; cd /tmp') == "it's a\nb\ny z v\n0027\ng\nwent"
    assert run("shopt -q extglob || unset -f f; unset list; echo $plain $PWD", env={"plain": "given"}) == "given /tmp"
    assert run("type -t f; echo ${list-gone} $plain; printenv plain; :") == "gone a b"
    client.tool("control_job", job=job(client, "g() { echo job; }; umask 0", session=session), wait_seconds=60)
    assert run("g; umask") == "g\n0027"
    assert client.text("type -t g; umask") != "function\n0027"


def test_a_virtualenv_can_be_deactivated_in_a_later_call(me):
    client = Client(me, "--cpus", 0)
    session = client.session()
    before = client.text("echo $PATH", session=session)
    client.run(f"{PYTHON} -m venv --without-pip env && . env/bin/activate", session=session, timeout_seconds=90)
    assert client.text("command -v python", session=session) == "/home/sandbox/env/bin/python"
    assert not client.run("deactivate", session=session)["isError"]
    assert client.text("echo $PATH$VIRTUAL_ENV; type -t deactivate", session=session) == before


def test_a_variable_that_is_too_large_costs_no_export(me):
    client = Client(me)
    session = client.session()
    result = client.run("cd /tmp; export A=1; large=$(yes | head -c 2M)", session=session)
    assert "functions and unexported variables are lost" in texts(result)[1]
    assert texts(client.run("echo $PWD $A ${#large}", session=session)) == ["/tmp 1 0"]


def test_the_longest_tool_list_has_at_most_1500_words(me):
    volumes = [flag for n in range(40) for flag in ("-v", f"{me.write(f'v{n}/f', '').parent}:/v{n}")]
    hosts = [f"--allow-host=host-{n}.example.org" for n in range(40)]
    client = Client(me, "--preset", "build", "--workspace", f"{me.ws}:cow", "--allow-host=@npm", *volumes, *hosts)
    tools = client.request("tools/list")["tools"]
    assert {"workspace_changes", "read_file", "write_file", "edit_file", "read_output"} < {tool["name"] for tool in tools}
    # The keys and the values of the JSON count too.
    words = len(re.findall(r"\w+", json.dumps(tools)))
    assert words <= 1500
