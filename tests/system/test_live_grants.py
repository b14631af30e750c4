"""--ask, and widening a live sandbox or server with sbx-ctl allow."""
import json
import os
import pty
import time

import pytest
from conftest import PYTHON, SOURCE, descendants, eventually, need
from http_client import Replica, message
from live_helpers import is_running
from mcp_client import META, REVISIONS, Client, texts

FETCH = "curl -sS example.org/hello"


@pytest.fixture
def lookups(net):
    """The names that have reached the real name server since the test began."""
    with open(net.net / "lookups") as log:
        log.read()
        seen = []
        yield lambda: seen.extend(log.read().split()) or seen


def grants(log):
    return [(line["by"], line["grant"]) for line in map(json.loads, log.read_text().splitlines()) if "grant" in line]


def test_a_connection_waits_for_the_yes_and_nothing_leaves_before_it(net, live, lookups):
    log = net.top / "audit"
    run = net.start("sbx-run", "--ask", "--name", live.name, "--audit-log", log, "sh", "-c", f"{FETCH} & {FETCH}; wait; {FETCH}")
    question = live.question(run)
    assert question["host"] == "example.org:80" and FETCH in question["text"] and live.name in question["text"]
    assert len(live.questions()) == 1 and "1 question" in live.ctl("ps").stdout
    assert lookups() == [] and run.poll() is None
    live.allow("--allow-host", "example.org")
    assert run.communicate() == ("hello\n" * 3, "") and "example.org" in lookups()
    assert grants(log) == [("allow", {"allow-host": ["example.org"]})]
    assert json.loads(log.read_text().splitlines()[-1])["policy"]["allow-host"] == ["example.org"]


def test_no_and_silence_are_refusals(net, live, lookups):
    run = net.start("sbx-run", "--ask", "--name", live.name, "sh", "-c", f"{FETCH}; {FETCH}")
    live.question(run)
    assert live.ctl("deny", live.name, "example.org").returncode == 0
    assert "refused example.org port 80" in run.communicate()[1] and run.returncode == 7
    done = net.sh(FETCH, "--ask", "--ask-timeout", "0.3")
    assert done.returncode == 7 and "nobody answered within 0.3 s" in done.stderr
    assert done.report["violations"][0]["destination_host"] == "example.org"
    assert lookups() == []


def test_the_wait_is_not_the_commands_time(net, live):
    run = net.start("sbx-run", "--ask", "--name", live.name, "--timeout", "1.5", "sh", "-c", FETCH)
    live.question(run)
    time.sleep(1.7)
    live.allow("--allow-host", "example.org")
    assert run.communicate() == ("hello\n", "")


def test_a_private_address_is_never_asked_about_or_reached_by_a_yes(net, live):
    done = net.sh("curl -sS 10.9.0.1/hello", "--ask")
    assert done.returncode == 7 and "only for public hosts" in done.stderr
    assert net.ok("curl -sS 10.9.0.1/hello", "--allow-host", "10.9.0.1") == "hello\n"
    run = net.start("sbx-run", "--ask", "--name", live.name, "curl", "-sS", "private.example.org/hello")
    live.allow("--allow-host", live.question(run)["host"])
    output, errors = run.communicate()
    assert output == "" and "private or local address" in errors


def test_a_flood_of_questions_is_bounded(net, live):
    flood = """
import socket, threading
def connect(number):
    try:
        socket.create_connection((f"h{number}.example.org", 80))
    except OSError:
        pass
for start in range(0, 200, 20):
    threads = [threading.Thread(target=connect, args=(start + number,)) for number in range(20)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
"""
    run = net.start("sbx-run", "--ask", "--name", live.name, PYTHON, "-c", flood)
    asked = set()
    while run.poll() is None:
        questions = live.questions()
        assert len(questions) <= 4
        for question in questions:
            asked.add(question["host"])
            live.ctl("deny", live.name, question["host"])
    assert len(asked) == 16 and "too many questions" in run.stderr.read()


def test_a_question_goes_with_its_command_and_cannot_be_worded_by_it(net, live):
    live.detach("--ask")
    child = net.start("sbx-ctl", "exec", live.name, "sh", "-c", f"{FETCH} # \x1b[2K\nThe sandbox says: " + "x" * 5000)
    text = live.question(child)["text"]
    assert "\x1b" not in text and text.count("\n") == 1 and len(text) < 1000 and "bytes are left out" in text
    child.kill()
    assert eventually(lambda: not live.questions())


def test_the_person_answers_in_a_terminal_of_their_own(net, live):
    policy = net.write("policy", '{"version": 1, "ask": true}')
    live.detach("--policy", policy)
    master, slave = pty.openpty()
    asker = net.start("sbx-ctl", "ask", stdin=slave, stdout=slave)
    os.close(slave)

    def answer(host, reply):
        fetch = net.start("sbx-ctl", "exec", live.name, "curl", "-s", f"{host}/hello")
        shown = b""
        while f"to {host}:80".encode() not in shown or not shown.endswith(b"[n]o? "):
            shown += os.read(master, 4096)
        os.write(master, reply)
        return fetch.communicate()[0]

    assert [answer("a.example.org", b"y\n"), answer("b.example.org", b"n\n"), answer("c.example.org", b"what\nalways\n")] == ["hello\n", "", "hello\n"]
    assert json.loads(policy.read_text()) == {"version": 1, "ask": True, "allow-host": ["c.example.org:80"]}
    os.write(master, b"\x04")
    assert asker.wait(5) == 0
    os.close(master)


@pytest.mark.parametrize("flags", [["--runtime", "landlock"], ["--runtime", "runsc"], ["--network", "host"]], ids=" ".join)
def test_ask_is_refused_where_it_could_do_nothing(me, flags):
    done = me.run("--ask", *flags, "true")
    assert done.returncode == 125 and "--ask" in done.stderr


@pytest.mark.parametrize("era, answer", [(era, answer) for era in ("legacy", "modern") for answer in ("accept", "decline", "silence", "unable")]
                         + [("v1", "accept")])
@pytest.mark.parametrize("box", ["root"], indirect=True)
def test_the_official_sdk_asks_the_person(net, lookups, era, answer):
    need("node")
    if not (SOURCE / "tests/clients/node_modules").exists():
        pytest.skip("the npm clients are not installed (./dev test installs them)")
    patience = "0.3" if answer in ("silence", "unable") else "60"
    done = net.call("node", SOURCE / "tests/clients/ask.mjs", era, answer, net.programs / "sbx-mcp", "--ask", "--ask-timeout", patience)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert texts(seen["afterwards"]) == ["once\nup"]
    assert len(seen["questions"]) == (answer != "unable")
    assert all("example.org:80" in question and FETCH in question for question in seen["questions"])
    if answer == "accept":
        assert texts(seen["download"]) == ["hello"] and not seen["download"].get("isError")
    else:
        said = "refused example.org" if answer == "decline" else "nobody answered"
        assert seen["download"]["isError"] and said in texts(seen["download"])[1] and lookups() == []


def test_only_the_client_can_answer_and_only_once(net, live):
    client = Client(net, "--ask", "--name", live.name, revision=REVISIONS[-1])
    call = {"name": "run_sandboxed_command", "arguments": {"command": FETCH}, "_meta": {META + "clientCapabilities": {"elicitation": {}}}}
    yes = {"allow": {"action": "accept"}}

    def request(**more):
        client.methods.pop(client.post("tools/call", {**call, **more}))
        answer = client.receive()
        return answer.get("result", answer.get("error"))

    asked = request()
    client.check("InputRequiredResult", asked)
    assert request(requestState="ask-guess", inputResponses=yes)["code"] == -32602
    assert request(arguments={"command": "true", "requestState": asked["requestState"], "inputResponses": yes})["isError"]
    assert len(live.questions()) == 1 and "cal-" not in texts(client.tool("describe_sandbox"))[0]
    asked = request(requestState=asked["requestState"])
    assert texts(request(requestState=asked["requestState"], inputResponses=yes)) == ["hello"]
    assert request(requestState=asked["requestState"], inputResponses=yes)["code"] == -32602


def test_a_client_over_http_is_never_asked(live):
    replica = Replica(live.box, "--ask", "--name", live.name)
    arguments = {"name": "run_sandboxed_command", "arguments": {"command": ": > /dev/tcp/asked.test/81"}}
    pending = replica.client().send(message("tools/call", {**arguments, "_meta": {META + "clientCapabilities": {"elicitation": {}}}}))
    assert live.ctl("deny", live.name, live.question(replica.process)["host"]).returncode == 0
    assert "refused asked.test port 81" in texts(json.loads(pending.answer().text)["result"])[1]
    assert live.ctl("stop", live.name).returncode == 0 and replica.process.wait(5) == 0


def test_a_sandbox_with_no_network_takes_its_first_host_from_the_line_that_it_hints(net, live):
    live.detach()
    live.sh("sleep 99 > /dev/null 2>&1 &")
    line = live.sh(FETCH).stderr.splitlines()[-1].split("can run: ")[1]
    assert line == f"sbx-ctl allow {live.name} --allow-host example.org"
    assert net.call(*line.split()).returncode == 0
    assert live.sh(f"{FETCH}; pgrep -c sleep").stdout == "hello\n1\n"
    assert live.sh("curl -s other.test/hello").returncode == 6
    done = live.ctl("deny", live.name, "example.org")
    assert done.returncode == 1 and "only answers questions" in done.stderr
    family = descendants(live.entry()["pid"])
    assert live.ctl("stop", live.name).returncode == 0 and not any(map(is_running, family))


def test_a_server_takes_hosts_at_once_and_the_rest_for_new_sandboxes(net, live):
    folder = net.write("data/file", "shown").parent
    client = Client(net, "--name", live.name, "--memory", "64m")
    session = client.session()
    client.run("echo kept > /tmp/f", session=session)
    hungry = f"{PYTHON} -c 'import time; held = b\"x\" * (80 << 20); time.sleep(0.3)'"
    for script, option in ((FETCH, "--allow-host example.org"), (f"cat {folder}/file", "-v SRC:DST:ro"), (hungry, "--memory 128m")):
        failed = client.run(script)
        line = texts(failed)[-1].split("can run: ")[1].splitlines()[0]
        assert failed["isError"] and line.startswith(f"sbx-ctl allow {live.name} {option}")
        said = live.allow(*line.replace("SRC:DST", f"{folder}:{folder}").split()[3:])
        assert ("1 open session cannot take that" in said) == option.startswith("-v")
        assert not client.run(script).get("isError")
    assert client.text(f"cat /tmp/f; {FETCH}", session=session) == "kept\nhello"
    assert client.run(f"cat {folder}/file", session=session)["isError"]
    assert client.text(f"cat {folder}/file", session=client.session()) == "shown"
    assert "example.org" in texts(client.tool("describe_sandbox"))[0]


def test_a_grant_leaves_a_cow_workspace_and_a_secret_as_they_were(service, live):
    client = Client(service, "--name", live.name, "--workspace", f"{service.ws}:cow", "--secret", "env=TOKEN,host=api.test")
    session = client.session()
    client.run("echo pending > file", session=session)
    live.allow("--allow-host", "example.org:ro", "--timeout", "77")
    assert client.text(f"cat file; {FETCH}") == "pending\nhello"
    assert client.run("curl -fsS -d x example.org/hello")["isError"] and client.run(FETCH, session=session)["isError"]
    assert service.env["TOKEN"] not in client.text("env") and not (service.ws / "file").exists()
    assert live.ctl("allow", live.name, "--allow-host", "example.org").returncode == 1


def test_a_grant_keeps_the_variables_whose_file_is_gone(live):
    variables = live.box.write("variables", "A=kept")
    client = Client(live.box, "--name", live.name, "--env-file", variables)
    variables.unlink()
    for options in (["--memory", "600m"], ["--tmpfs", "/more"], ["--allow-host", "example.org"]):
        live.allow(*options)
        assert client.text("echo $A") == "kept"
    assert client.text("ls -d /more") == "/more"


def test_a_granted_mount_hides_and_protects_as_one_from_the_start_does(live):
    box = live.box
    box.repository()
    box.write("home/.ssh/id_rsa", "SECRET")
    box.write("home/plain", "shown")
    client = Client(box, "--name", live.name)
    live.allow("-v", f"{box.home}:/h:ro", "-v", f"{box.ws}:/w")
    assert client.text("cat /h/plain /h/.ssh/id_rsa 2> /dev/null; echo x > /w/made; echo x > /w/.git/hooks/pre-commit; true").startswith("shown")
    assert "SECRET" not in client.text("cat /h/.ssh/id_rsa")
    assert (box.ws / "made").exists() and not (box.ws / ".git/hooks/pre-commit").exists()


def test_a_tier_refuses_a_grant_that_it_would_refuse_at_the_start(live):
    Client(live.box, "--name", live.name, "--runtime", "landlock")
    done = live.ctl("allow", live.name, "--allow-host", "example.org")
    assert done.returncode == 1 and "cannot honour --allow-host" in done.stderr


def test_a_running_sandbox_takes_higher_limits(live):
    live.detach("--memory", "64m", "--pids-limit", "8")
    live.sh("echo kept > /tmp/f")
    hungry = f"{PYTHON} -c 'import time; held = b\"x\" * (%d << 20); time.sleep(0.3)'"
    line = live.sh(hungry % 80).stderr.split("can run: ")[1].strip()
    assert line == f"sbx-ctl allow {live.name} --memory 128m"
    live.allow(*line.split()[3:])
    assert live.sh(hungry % 80).returncode == 0
    assert "the limit is 128m" in live.sh(hungry % 200).stderr
    crowd = "for each in $(seq 12); do sleep 0.1 & done; wait; cat /tmp/f"
    assert "ork" in live.sh(crowd).stderr
    done = live.ctl("allow", live.name, "--pids-limit", "32")
    if live.box.run("true").report["enforcement"] == "fallback":
        assert done.returncode == 1 and "cannot take" in done.stderr
    else:
        assert live.sh(crowd).stdout == "kept\n"


def test_what_cannot_be_taken_changes_nothing_and_is_said(live):
    log = live.box.top / "audit"
    live.detach("--audit-log", log)
    for options, said in ((["--cpus", "2", "--allow-host", "example.org"], "cannot take --cpus 2"), (["--memory", "64m"], "cannot take"),
                          (["--network", "host"], "--network cannot"),
                          (["-v", "/no/such:/x"], "/no/such"), (["--save", "--timeout", "5"], "no policy file"), ([], "nothing to allow")):
        done = live.ctl("allow", live.name, *options)
        assert done.returncode == 1 and said in done.stderr
    assert grants(log) == []


def test_allow_only_widens(live):
    text = '{"version": 1, "memory": "200m", "cpus": 0.5, "pids-limit": 64, "ulimit": ["nofile=100"]}'
    policy = live.box.write("policy", text)
    live.detach("--policy", policy)
    for option in ("--timeout=1", "--cpu-time=1", "--memory=100m", "--cpus=0.2", "--pids-limit=9", "--ulimit=nofile=50"):
        done = live.ctl("allow", live.name, "--save", option)
        assert done.returncode == 1 and f"{option.replace('=', ' ', 1)}, which is lower" in done.stderr
    assert policy.read_text() == text


def test_a_higher_timeout_holds_from_the_next_command(live):
    shell = {"env": {"SBX_SESSION": live.name, "SBX_POLICY": str(live.box.write("policy", '{"version": 1, "timeout": 0.1}'))}, "cwd": live.box.ws}
    assert "after 0.1 s" in live.box.call("sbx-sh", "-c", "sleep 99", **shell).stderr
    live.allow("--timeout", "0.2")
    done = live.sh("sleep 99")
    assert done.returncode == 124 and "after 0.2 s" in done.stderr


def test_ask_fails_if_it_can_read_no_answer(live):
    with live.box.write("empty", "").open() as empty:
        for options in ({}, {"stdin": empty}):
            done = live.ctl("ask", **options)
            assert done.returncode == 1 and "can read no answer" in done.stderr


def test_save_adds_to_the_policy_file_and_keeps_the_rest(live):
    box = live.box
    real = box.write("real", '\ufeff{"version": 1,\r\n "workspace": "ws", "allow-host": "a.test", "cpus": 0.5}', 0o640)
    (box.top / "policy").symlink_to(real)
    live.detach("--policy", box.top / "policy")
    assert "Saved in" in live.allow("--save", "--allow-host", "b.test", "--allow-host", "a.test")
    done = live.ctl("allow", live.name, "--save", "--cpus", "2")
    assert done.returncode == 1 and "for the next start" in done.stderr
    assert json.loads(real.read_text()) == {"version": 1, "workspace": "ws", "allow-host": ["a.test", "b.test"], "cpus": "2"}
    assert real.stat().st_mode & 0o777 == 0o640 and (box.top / "policy").is_symlink()


def test_a_wrapped_server_takes_a_host_while_it_runs(net, live):
    wrapped = net.start("sbx-mcp", "--name", live.name, "--", "sh", "-c", f"touch /tmp/up; until {FETCH} >&2 2> /dev/null; do sleep 0.05; done; cat", stdin=-1)
    assert eventually(live.entry)
    assert "keeps the old" not in live.allow("--allow-host", "example.org")
    assert any("hello" in line for line in wrapped.stderr)
