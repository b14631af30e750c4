"""Over HTTP, no token can starve or see another."""
import json
import signal
import socket

import pytest
from conftest import PYTHON, descendants, eventually, processes
from http_client import OTHER_TOKEN, TOKEN, Replica, call

THIRD_TOKEN = "third-token-0123456789"


def replica(box, *flags, lines=(f"{TOKEN} name=ada", f"{OTHER_TOKEN} name=bob")):
    return Replica(box, *flags, tokens="\n".join(lines) + "\n")


def reload(server, *lines):
    def count():
        return sum("tokens" in event["event"] and event["level"] != "warning" for event in server.events())
    before = count()
    server.tokens.write_text("\n".join(lines) + "\n")
    server.process.send_signal(signal.SIGHUP)
    assert eventually(lambda: count() > before, 30)


def session(client):
    return client.tool("open_session")["structuredContent"]["session"]


def job(client, command, **arguments):
    return client.tool(command=command, background=True, **arguments)["structuredContent"]["job"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def serve_name(client, name):
    code = f"import socket; s = socket.create_server(('', 8000)); print('up', flush=True)\nwhile 1: s.accept()[0].send(b'{name}')"
    assert client.text("control_job", job=job(client, f'{PYTHON} -c "{code}"'), wait_for="up", wait_seconds=60) == "up"


def answer(port):
    with socket.create_connection(("127.0.0.1", port), 30) as connection:
        return connection.recv(99).decode()


def test_one_token_at_all_its_limits_does_not_change_anothers_results(me):
    server = replica(me, "--max-sessions", 4, "--max-concurrent", 4, "--memory", "128m", "--memory-budget", "768m", "--max-queue", 6,
                     "--keep-output", "1m")
    ada, bob = server.client(), server.client(OTHER_TOKEN)
    old_job, old_output = job(bob, "echo mine"), bob.tool(command="seq 50000")["structuredContent"]["output_id"]

    def results():
        own = session(bob)
        answers = [bob.text(command="echo fresh"), bob.text("write_file", path="f", content="text", session=own),
                   bob.text("read_file", path="f", session=own), bob.text("control_job", job=job(bob, "echo job"), wait_seconds=60),
                   bob.text("read_output", output_id=old_output, search="25000"), bob.tool("control_job", job=old_job)["isError"]]
        return answers + [bob.text("close_session", session=own)]
    alone = results()
    assert alone == ["fresh", "The file is written.", "text", "job", "25000:25000\n", False, "The session is closed."]

    first, second = session(ada), session(ada)
    assert "Too many sessions" in ada.text("open_session")
    for _ in range(4):
        ada.tool(command="yes | head -c 500k", session=first)
    for _ in range(66):
        ada.tool("control_job", job=job(ada, ":", session=first), wait_seconds=60)
    job(ada, "sleep 600")
    assert "hold all the memory" in ada.text(command="true")
    waiting = [server.client().send(call(command=f"sleep 600; : {me.marker}", session=own, timeout_seconds=600)) for own in (first, second)]
    assert eventually(lambda: len(processes(me.marker)) == 2, 30)
    waiting += [server.client().send(call(command="true", session=first)) for _ in range(3)]
    assert eventually(lambda: "sbx_queued_calls 3" in ada.get("/metrics").text)
    assert ada.post(call(command="true", session=first)).status == 429
    assert ada.post(call("read_file", path="f", session=first)).status == 429
    assert results() == alone


def test_a_token_sees_nothing_of_anothers(me):
    log = me.top / "audit"
    me.write("ws/shared", "host")
    server = replica(me, "--workspace", "ws:cow", "--changes", me.top / "changes", "--audit-log", log, "--allow-host", "example.org",
                     lines=[TOKEN, f"{OTHER_TOKEN}\tname=bob", f"{THIRD_TOKEN} name=bob"])
    ada, bob, bob_too = server.client(), server.client(OTHER_TOKEN), server.client(THIRD_TOKEN)
    own = session(ada)
    running = job(ada, "sleep 600", session=own)
    output = ada.tool(command="echo ada > shared; touch ~/.cache/pip/ada; seq 50000")["structuredContent"]["output_id"]
    bob.tool("write_file", path="bobs", content="bob")
    look = "cat shared; ls . ~/.cache/pip | grep -v '[:/]' | xargs"
    assert (ada.text(command=look), bob_too.text(command=look)) == ("ada\nshared ada", "hostbobs shared")
    assert "bobs" in bob.text("workspace_changes") and "bobs" not in ada.text("workspace_changes")
    assert "No such output" in bob.text("read_output", output_id=output)
    assert "No such session" in bob.text("read_file", path="shared", session=own)
    assert running in ada.text("describe_sandbox") and "no session and no job" in bob.text("describe_sandbox")
    assert "+bob" in me.call("sbx-ctl", "diff", me.top / "changes-bob").stdout
    assert {"event": "changes folder", "detail": f"bob: {me.top}/changes-bob"}.items() <= server.events()[2].items()
    names = [json.loads(line)["client"] for line in log.read_text().splitlines()]
    assert names[0].startswith("token-") and names == [names[0], "bob", names[0], "bob"] and TOKEN not in log.read_text()


def test_a_published_port_leads_only_to_its_own_token(me):
    first, second = free_port(), free_port()
    server = replica(me, "-p", f"{first}:8000", lines=[TOKEN, f"{OTHER_TOKEN} publish={second}:8000", THIRD_TOKEN])
    session(server.client())
    serve_name(server.client(THIRD_TOKEN), THIRD_TOKEN)
    serve_name(server.client(OTHER_TOKEN), OTHER_TOKEN)
    with pytest.raises(ConnectionResetError):
        answer(first)
    serve_name(server.client(), TOKEN)
    assert {(answer(first), answer(second)) for _ in range(20)} == {(TOKEN, OTHER_TOKEN)}


def restarts(box, *flags):
    """A function that starts the server anew with these lines, and runs a command with each token."""
    def restart(command, *lines):
        server = replica(box, "--workspace", "ws:cow", "--changes", box.top / "changes", *flags, lines=lines)
        results = [server.client(line.split()[0]).text(command=command) for line in lines]
        server.process.terminate()
        server.process.wait(30)
        return results, server.log.read_text()
    return restart


def test_changes_stay_with_their_name_after_a_restart(me):
    restart = restarts(me)
    ada, bob, carl = f"{TOKEN} name=ada", f"{OTHER_TOKEN} name=bob", f"{THIRD_TOKEN} name=carl"
    count = "echo x >> f; wc -l < f"
    assert restart(count, ada)[0] == ["1"]
    assert restart(count, ada, bob)[0] == ["2", "1"]
    assert restart(count, bob, ada)[0] == ["2", "3"]
    results, log = restart(count, carl)
    assert results == ["1"] and "kept for ada" in log
    assert restart(count, OTHER_TOKEN)[0] == ["1"]
    assert restart(count, carl, f"{OTHER_TOKEN} name=ada")[0] == ["2", "4"]
    assert me.call("sbx-ctl", "diff", me.top / "changes").stdout.count("+x") == 4
    (me.top / "changes.client").write_text("ada")
    done = me.call("sbx-mcp", "--http", "127.0.0.1:0", "--token-file", "tokens", "--workspace", "ws:cow", "--changes", me.top / "changes")
    assert done.returncode == 125 and "changes.client is damaged" in done.stderr
    (me.top / "changes.client").unlink()
    assert restart(count, carl)[0] == ["3"]
    assert restart(count, f"{TOKEN} name=heir")[0] == ["5"]


def test_a_comment_may_follow_a_token(me):
    restart = restarts(me)
    count = "echo x >> f; wc -l < f"
    assert restart(count, f"{TOKEN} name=ada # laptop name=bob", f"{OTHER_TOKEN}\t#spare")[0] == ["1", "1"]
    assert restart(count, f"{THIRD_TOKEN} name=ada")[0] == ["2"]


def test_a_single_token_without_a_name_keeps_the_folder_when_it_is_replaced(me):
    restart = restarts(me)
    count = "echo x >> f; wc -l < f"
    assert me.call("sbx-run", "--workspace", "ws:cow", "--changes", me.top / "changes", "sh", "-c", count).stdout == "1\n"
    assert [restart(count, token)[0] for token in (TOKEN, OTHER_TOKEN)] == [["2"], ["3"]]
    assert restart(count, TOKEN, OTHER_TOKEN)[0] == ["1", "4"]
    assert restart(count, THIRD_TOKEN)[0] == ["1"]


def test_a_revoked_clients_port_refuses_and_can_be_anothers_at_once(me):
    first, second = free_port(), free_port()
    ada, bob, carl = f"{TOKEN} name=ada", f"{OTHER_TOKEN} name=bob publish={second}:8000", f"{THIRD_TOKEN} name=carl publish={second}:8000"
    server = replica(me, "-p", f"{first}:8000", lines=[ada, bob])
    serve_name(server.client(), "ada")
    serve_name(server.client(OTHER_TOKEN), "bob")
    assert (answer(first), answer(second)) == ("ada", "bob")
    reload(server, carl)
    with pytest.raises(ConnectionRefusedError):
        answer(first)
    serve_name(server.client(THIRD_TOKEN), "carl")
    assert answer(second) == "carl"
    reload(server, carl, ada)
    serve_name(server.client(), "ada again")
    assert answer(first) == "ada again"


def test_a_revoked_tokens_work_ends_and_a_renewed_ones_goes_on(me):
    server = replica(me, "--max-sessions", 2, "--pool", 0, "--allow-host", "example.org")
    ada, bob = server.client(), server.client(OTHER_TOKEN)
    kept = session(ada)
    ada.tool(command="x=kept", session=kept)
    before = len(descendants(server.process.pid))
    own, sleep = session(bob), f"sleep 600; : {me.marker}"
    job(bob, sleep, session=own)
    job(bob, sleep)
    calls = [server.client(OTHER_TOKEN).send(call(command=sleep, session=own, timeout_seconds=600)) for _ in range(2)]
    assert eventually(lambda: len(processes(me.marker)) == 3 and "sbx_queued_calls 1" in ada.get("/metrics").text, 30)
    reload(server, f"{THIRD_TOKEN} name=ada")
    assert all("revoked" in waiting.answer().text for waiting in calls)
    assert eventually(lambda: len(descendants(server.process.pid)) == before, 30) and not processes(me.marker)
    assert ada.post(call(command="true")).status == 401
    renewed = server.client(THIRD_TOKEN)
    assert renewed.text(command="echo $x", session=kept) == "kept"
    renewed.tool("close_session", session=session(renewed))
    reload(server, f"{THIRD_TOKEN} name=ada", f"{OTHER_TOKEN} name=bob")
    assert "No such session" in bob.text(command="true", session=own) and bob.text(command="echo back") == "back"


def test_a_grant_reaches_the_pool_of_each_token(me):
    shown = me.write("shown/f", "granted").parent
    server = replica(me, "--name", f"shares{me.marker}", "--workspace", "ws:cow", "--ask")
    bob = server.client(OTHER_TOKEN)
    assert bob.tool(command="touch mine; cat /shown/f")["isError"]
    done = me.call("sbx-ctl", "allow", f"shares{me.marker}", "-v", f"{shown}:/shown:ro")
    assert done.returncode == 0, done.stderr
    assert (bob.text(command="cat /shown/f; ls"), server.client().text(command="cat /shown/f; ls")) == ("grantedmine", "granted")


@pytest.mark.parametrize("lines, cause", [
    ([f"{TOKEN} {OTHER_TOKEN}"], "line 1: after a token"), ([f"{TOKEN} name=../x"], "line 1: after a token"),
    ([f"{TOKEN} publish=1:2"], "line 1: the first client"), ([TOKEN, f"{OTHER_TOKEN} publish=x"], "line 2: bad --publish"),
    ([TOKEN, f"{OTHER_TOKEN} name=b", f"{THIRD_TOKEN} name=b publish=1:2"], "line 3: only the first token of a name")])
def test_a_bad_line_of_the_token_file_is_named_and_not_repeated(me, lines, cause):
    done = me.call("sbx-mcp", "--http", "127.0.0.1:0", "--token-file", me.write("tokens", "\n".join(lines)))
    assert done.returncode == 125 and cause in done.stderr and "0123456789" not in done.stderr
