"""sbx-mcp on stdio."""
import json
import os
import re
import signal
import time

import pytest
from conftest import PYTHON, SHRINK, Gate, descendants, eventually, groups, longer_and_longer, processes, shared_file
from mcp_client import META, REVISIONS, Client, texts


@pytest.mark.parametrize("revision", REVISIONS)
def test_each_revision_has_just_its_own_fields(me, revision):
    shared_file(f"mcp-schema/{revision}.json")
    gate = Gate(me)
    client, rank = Client(me, *gate.flags, revision=revision), REVISIONS.index(revision)
    if rank < 4:
        assert client.greeting["protocolVersion"] == revision
        assert client.greeting["serverInfo"]["name"] == "safe-shell-sandbox"
        assert client.request("ping") == {}
    else:
        assert revision in client.request("server/discover")["supportedVersions"]
        assert client.request("ping")["code"] == -32601
    listing = client.request("tools/list")
    tool = listing["tools"][0]
    assert ("annotations" in tool, "title" in tool, "ttlMs" in listing) == (rank >= 1, rank >= 2, rank >= 4)
    sent = client.post("tools/call", {
        "name": tool["name"], "arguments": {"command": f"echo one; {gate.wait}; echo two"},
        "_meta": {"progressToken": "p"}})
    assert eventually(lambda: not client.lines.empty(), 30)
    gate.open()
    answer = client.receive()
    assert answer["id"] == sent
    result = answer["result"]
    assert ("structuredContent" in result, "resultType" in result) == (rank >= 2, rank >= 4)
    assert client.notifications[0]["params"].get("message") == ("one" if rank >= 1 else None)
    bad = client.tool(tool["name"], command=5)
    assert bad["isError"] if rank >= 3 else bad["code"] == -32602


@pytest.mark.parametrize("revision", REVISIONS[-2:])
def test_text_results_have_no_structure_and_are_enough_alone(me, revision):
    client = Client(me, "--results", "text", revision=revision)
    assert not any("outputSchema" in tool for tool in client.request("tools/list")["tools"])
    opened = client.tool("open_session")
    session = re.search(r"ses-[-0-9a-f]+", texts(opened)[0])[0]
    started = client.run("echo hi; exit 3", session=session, background=True)
    ended = client.tool("control_job", job=re.search(r"job-[-0-9a-f]+", texts(started)[0])[0], wait_seconds=30)
    assert texts(ended) == ["hi", "The job has ended.\nProcess exited with code 3"]
    assert not any("structuredContent" in result for result in (opened, started, ended))
    assert "expected structured or text" in me.call("sbx-mcp", "--results", "json").stderr
    assert "pass unchanged" in me.call("sbx-mcp", "--results", "text", "--", "cat").stderr


def test_stateless_requests_are_checked(me):
    client = Client(me, revision=REVISIONS[-1])
    error = client.request("tools/list", {"_meta": {META + "protocolVersion": "1999-01-01"}})
    assert (error["code"], error["data"]["requested"]) == (-32022, "1999-01-01")
    assert client.request("tools/list", {"_meta": {META + "clientCapabilities": None}})["code"] == -32602


def test_batches_belong_to_one_revision(me):
    batch = [{"jsonrpc": "2.0", "id": "a", "method": "ping"}, {"jsonrpc": "2.0", "method": "x"},
             {"jsonrpc": "2.0", "id": "b", "method": "tools/call",
              "params": {"name": "run_sandboxed_command", "arguments": {"command": "true"}}}]
    client = Client(me, revision="2025-03-26")
    client.send(batch)
    assert [answer["id"] for answer in client.receive()] == ["a", "b"]
    client = Client(me)
    client.send(batch)
    assert client.receive()["error"]["code"] == -32600


def test_results(box):
    client = Client(box)
    result = client.run("echo a; echo b >&2; [[ 1 ]] && echo c; echo")
    assert (texts(result), result["isError"]) == (["a\nb\nc"], False)
    assert texts(client.run("exit 3")) == ["Process exited with code 3"]
    result = client.run("echo no; exit 3")
    assert texts(result) == ["no", "Process exited with code 3"] and result["isError"]
    assert result["structuredContent"]["notes"] == texts(result)[1]
    first, second = texts(client.run("echo progress; sleep 30", timeout_seconds="1", cwd=None))
    assert first == "Execution timed out after 1 seconds." and "progress" in second
    assert client.text("cat; pwd; echo $A", stdin="in\n", cwd="/usr", env={"A": "b"}) == "in\n/usr\nb"
    assert client.text("cat; read x || echo eof; readlink /proc/self/fd/0") == "eof\n/dev/null"
    assert "open_session" in texts(client.run("cat /tmp/x"))[1]
    assert client.text("cat <<'E' | wc -c\n" + "x" * (1 << 20) + "\nE") == str((1 << 20) + 1)


def test_output_is_made_for_a_model(me):
    client = Client(me)
    assert client.text(r"printf '\e[31mred\e[0m\e]0;t\a\r\n1%%\r50%%\rdone\n\377é'") == "red\ndone\n�é"
    assert re.fullmatch(r"a\n\[\d+ bytes of binary data\]", client.text("echo a; head -c 99999 /dev/zero"))
    result = client.run("seq 200000")
    head, missing, tail = re.split(r"\n\[\.\.\. (\d+) bytes omitted \.\.\.\]\n", texts(result)[0])
    assert head.startswith("1\n2\n") and tail.endswith("\n200000") and len(texts(result)[0]) <= 32768
    assert len(head) + int(missing) + len(tail) + 1 == 1288895
    assert result["structuredContent"]["limits_hit"] == ["output"]


def test_gigabytes_of_output_leave_the_server_small(me):
    client = Client(me, "--cpus", 0)
    tenth = (1 << 30) // SHRINK
    result = client.run(f"yes é | head -c {tenth}; yes | head -c {5 * tenth}; head -c {4 * tenth} /dev/zero", timeout_seconds=100)
    assert not result["isError"]
    peak = re.search(r"VmHWM:\s+(\d+)", open(f"/proc/{client.process.pid}/status").read())
    assert int(peak[1]) < 32 << 10


@pytest.mark.parametrize("line, code", [
    (b"{nope", -32700), (b'{"jsonrpc":"2.0","id":1,"method":"\xff"}', -32700), (b"[]", -32600),
    (b'{"jsonrpc":"2.0","id":1,"method":"ping"}\0', -32700), (b"7", -32600),
    (b'{"jsonrpc":"2.0","id":{},"method":"ping"}', -32600), (b"[" * 9999, -32700),
    (b'{"jsonrpc":"2.0","id":"i","method":"nope"}', -32601), (b"x" * (17 << 20), -32600),
    (b'{"jsonrpc":"2.0","id":"i","method":"tools/call","params":[]}', -32602),
    (b'{"jsonrpc":"2.0","id":"i","method":"tools/call","params":{"name":"nope"}}', -32602),
], ids=range(11))
def test_a_bad_line_gets_its_error_and_the_server_goes_on(me, line, code):
    client = Client(me)
    client.send(line)
    assert client.receive()["error"]["code"] == code
    assert client.text("echo on") == "on"


@pytest.mark.parametrize("arguments, named", [
    ({}, "command"), ({"command": "a\0b"}, "NUL"), ({"command": "x", "timeout_seconds": -1}, "timeout"),
    ({"command": "x", "env": {"a b": "c"}}, "a b"), ({"command": "x", "network": "host"}, "network"),
    ({"command": "x", "session": "old"}, "open_session")])
def test_bad_arguments_are_named(me, arguments, named):
    result = Client(me).tool("run_sandboxed_command", **arguments)
    assert result["isError"] and named in texts(result)[0]


def test_descriptions_and_annotations_follow_the_policy(me):
    def first_tool(*flags):
        tools = Client(me, *flags).request("tools/list")["tools"]
        hints = tools[0]["annotations"]
        return tools, (hints["readOnlyHint"], hints["destructiveHint"], hints["openWorldHint"])
    tools, hints = first_tool()
    assert hints == (True, False, False) and "No network" in tools[0]["description"] and len(tools) == 9
    tools, hints = first_tool("--workspace", "ws", "--allow-host", "a.test")
    assert hints == (False, True, True) and "a.test" in tools[0]["description"]
    assert "2048 MiB" in texts(Client(me, "-m", "2g").tool("describe_sandbox"))[0]


def test_a_violation_is_an_error_only_when_asked(box):
    command = "echo > /dev/tcp/198.51.100.7/80"
    assert "--allow-host" in texts(Client(box).run(command))[1]
    error = Client(box, "--on-violation", "error").run(command)
    assert error["code"] == -32005
    assert error["message"] == "Security Sandbox Violation: Syscall 'connect' blocked by seccomp policy."
    assert (error["data"]["syscall"], error["data"]["destination_ip"]) == ("sys_connect", "198.51.100.7")


@pytest.mark.parametrize("flags", [[], ["--shell", "/bin/sh"], ["--runtime", "landlock"]])
def test_a_session_keeps_its_state(box, flags):
    client = Client(box, *flags)
    one, other = client.session(), client.session()
    client.run("mkdir -p $HOME/'a b'; cd $HOME/'a b'; echo x > f; export A='it'\\''s\n2'; unset USER; "
               f"(while :; do echo noise; sleep 0.05; done; : {box.marker}) & exit 4", session=one)
    assert client.text('cat f; echo "$A ${USER-gone} $B"', session=one, env={"B": "b"}) == "x\nit's\n2 gone b"
    assert client.text("echo ${B-unset} ${PWD##*/}", session=one) == "unset a b"
    assert client.text("ls $HOME; echo ${A-none}", session=other) == "none"
    assert client.run(f"setsid sleep 50{box.marker}1 & sleep 50{box.marker}1", session=one,
                      timeout_seconds=1)["structuredContent"]["outcome"] == "timeout"
    assert not processes(box.marker + "1") and processes(box.marker)
    assert client.text("cat f", session=one) == "x"
    client.tool("close_session", session=one)
    assert not processes(box.marker) and "open_session" in client.text("true", session=one)


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
@pytest.mark.parametrize("size", [1, 70_000])
def test_a_sessions_state_of_any_size_is_kept_quietly(me, shell, size):
    client = Client(me, "--shell", shell)
    session = client.session()
    client.run(f"mkdir d; cd d; export A=$(printf %{size}s); export B=$A; set -x", session=session)
    assert client.text("rmdir ../d; env | grep -c sbx_; echo ${#A} ${#B} >&2", session=session) == f"0\n{size} {size}"
    assert client.text("echo ${#B}; exec >&- 2>&-; export C=c", session=session, cwd="/") == str(size)
    assert client.text("echo $C", session=session) == "c"


def test_each_call_of_a_session_is_charged_its_own_cpu_time(box):
    client = Client(box)
    session = client.session()

    def cpu(script):
        return client.run(script, session=session)["structuredContent"]["cpu_ms"]
    burn = "sh -c 'ulimit -t 1; while :; do :; done'"
    assert cpu(burn) > 400 and cpu("true") < 300
    assert cpu(f"{{ {burn}; touch done; : {box.marker}; }} &") < 300
    assert eventually(lambda: not processes(box.marker), 20) and cpu("ls done") < 300


def test_a_session_survives_running_out_of_memory(box):
    client = Client(box, "-m", "64m", *box.with_probe)
    session = client.session()
    result = client.run(f"echo x > f; {box.probe} touch 200 1 9000", session=session)
    assert result["structuredContent"]["outcome"] == "oom"
    assert client.text("cat f", session=session) == "x"


def test_protection_is_renewed_for_each_command_of_a_session(box):
    box.repository()
    client = Client(box, "--workspace", box.ws, "--hide", "*.key")
    session = client.session()
    assert not client.run("echo '#planted' >> .git/config", session=session)["isError"]
    box.host("git config a.b c; touch .envrc; echo SECRET > new.key")
    script = "echo '#planted' | tee -a .git/config .envrc; stat -fc %T .git/config .envrc"
    assert client.text(script, session=session).startswith("#planted\ntmpfs\ntmpfs") and "SECRET" not in client.text("cat new.key", session=session)
    assert "planted" not in box.host("cat .git/config .envrc")


def test_sessions_are_capped_and_expire(me):
    for seconds in longer_and_longer(0.5):
        client = Client(me, "--pool", 0, "--max-sessions", 1, "--session-idle", seconds)
        began = time.monotonic()
        session = client.session()
        refusal = texts(client.tool("open_session"))[0]
        if time.monotonic() - began < seconds:
            break
    assert "close_session" in refusal
    assert eventually(lambda: not descendants(client.process.pid), seconds + 5)
    assert "open_session" in client.text("true", session=session)


def test_a_dev_server_runs_as_a_job(box):
    client = Client(box)
    session = client.session()

    def start(command):
        return client.run(command, session=session, background=True)["structuredContent"]["job"]
    server = start(f"{PYTHON} -u -m http.server 8000")
    assert eventually(lambda: "Serving" in texts(client.tool("control_job", job=server))[0], 30)
    assert texts(client.tool("control_job", job=server))[0] == "No new output."
    assert client.text(f"{PYTHON} -c \"import urllib.request as r; print(r.urlopen('http://localhost:8000').status)\"",
                       session=session) == "200"
    result = client.tool("control_job", job=server, signal="TERM", wait_seconds=20)
    assert "GET /" in texts(result)[0] and result["structuredContent"]["exit_code"] == 143
    result = client.tool("control_job", job=start("tr a b"), input="aaa\x04", wait_seconds=20)
    assert (texts(result)[0], result["isError"]) == ("bbb", False)
    assert client.tool("control_job", job="job-old")["isError"]


def test_concurrent_calls_share_one_cow_workspace(box):
    client = Client(box, "--workspace", "ws:cow", "--changes", "changes")
    assert "No pending" in texts(client.tool("workspace_changes"))[0]
    client.post_run("touch a; until [ -e b ]; do sleep 0.05; done")
    client.post_run("until [ -e a ]; do sleep 0.05; done; touch b")
    assert not any(client.receive()["result"]["isError"] for _ in range(2))
    assert "2 pending" in texts(client.tool("workspace_changes"))[0] and not os.listdir(box.ws)
    assert box.call("sbx-ctl", "apply", "changes").returncode == 0


def test_two_hundred_calls_at_once(box):
    client = Client(box, "--max-concurrent", 8)
    sent = {client.post_run(f"sleep 0.02; : {box.marker}; echo {n}"): str(n) for n in range(200)}
    most, got = 0, {}
    for _ in sent:
        answer = client.receive()
        got[answer["id"]] = texts(answer["result"])[0]
        most = max(most, len(processes(f"-c\0sleep 0.02; : {box.marker}")))
    assert got == sent and 1 < most <= 2 * 8  # A shell that has forked and not yet executed counts twice.


def test_memory_limits_together_fit_the_servers_own(me):
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    client = Client(me, "--memory", total * 2 // 3)
    client.session()
    assert "memory" in texts(client.tool("open_session"))[0] and "memory" in client.text("true")


def test_cancellation_ends_the_sandbox_and_gets_no_answer(me):
    client = Client(me)
    sent = client.post_run(f"sleep 50{me.marker}")
    assert eventually(lambda: processes(me.marker))
    client.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": sent}})
    assert eventually(lambda: not processes(me.marker)) and client.text("echo next") == "next"


def test_a_client_that_stops_reading_does_not_stop_deadlines(me):
    client = Client(me)
    client.reading.clear()
    for _ in range(12):
        client.post_run("seq 9999")
    time.sleep(0.5)
    client.post_run(f"sleep 50{me.marker}", timeout_seconds=1)
    assert eventually(lambda: processes(me.marker)) and eventually(lambda: not processes(me.marker))
    client.reading.set()
    assert len({client.receive()["id"] for _ in range(13)}) == 13


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.counts_groups
def test_every_ending_leaves_nothing(box, ending):
    before, client = groups(), Client(box)
    client.run(f"sleep 50{box.marker} &", session=client.session())
    client.post_run(f"sleep 50{box.marker}")
    assert eventually(lambda: len(processes(f"sleep\00050{box.marker}")) == 2)
    client.process.send_signal(ending) if ending else client.process.stdin.close()
    client.process.wait(30)
    assert eventually(lambda: not processes(box.marker) and groups() <= before), (processes(box.marker), groups() - before)


def test_piped_requests_are_answered(me):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
            "params": {"name": "run_sandboxed_command", "arguments": {"command": "sleep 0.2; echo x"}}}
    assert texts(json.loads(me.call("sbx-mcp", input=json.dumps(call)).stdout)["result"]) == ["x"]


def test_a_background_process_cannot_slip_in_a_redirection(box):
    box.repository()
    client = Client(box, "--workspace", box.ws)
    session, planted = client.session(), box.ws / ".git/commondir"
    client.run("(until rm go; do sleep 0.05; done; echo /tmp > .git/commondir) 2>/dev/null &", session=session)
    box.host("touch go")
    assert eventually(planted.exists)
    client.tool("close_session", session=session)
    assert not planted.exists()


def test_the_first_line_keeps_its_indentation(me):
    assert Client(me).text("printf '\\n M file\\n\\n'") == " M file"
