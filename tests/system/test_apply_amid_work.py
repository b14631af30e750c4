"""`apply`, and the host's saves, while commands go on: nothing that they do is lost or taken back."""
import json

import pytest
from conftest import PYTHON, eventually
from cow_helpers import LiveSession
from test_steps import LISTING, Terminal, does, pending, run  # noqa: F401


def apply_around(box, meanwhile):
    """`meanwhile` is called after the review is shown, and before the person says yes."""
    applying = Terminal(box, "apply", "changes")
    applying.read_until("[y/N]")
    meanwhile()
    status, shown = applying.answer("y", "Applied")
    assert status == 0, shown


@pytest.mark.parametrize("script", ["rm f", "mv f g", "rm d/a", "rm -r d", "mv d e", "rm -r d; mkdir d; echo new > d/a", "rm -r d; echo file > d",
                                    "rm f; mkdir f; touch f/x", "rm old/new", "rm -r old"])
def test_a_new_path_that_a_command_removes_meanwhile_does_not_come_back(box, run, script):  # noqa: F811
    box.host("mkdir old; touch old/hosts")
    run("mkdir -p d/sub; echo 1 | tee f d/a d/sub/b old/new")
    shown, wanted = run(LISTING), []
    apply_around(box, lambda: wanted.append(run(f"{script}; {LISTING}")))
    assert box.host(LISTING) == shown and run(LISTING) == wanted[0] and pending(box)
    does(box, "apply")
    assert box.host(LISTING) == run(LISTING) == wanted[0]


def refusal_around(box, meanwhile):
    before = box.host(LISTING)
    applying = Terminal(box, "apply", "changes")
    applying.read_until("[y/N]")
    meanwhile()
    status, shown = applying.answer("y", "(apply again)")
    assert status == 1 and box.host(LISTING) == before
    return shown


STATE = "git branch --format='%(refname)'; git branch --show-current; git log --format=%s; git status -s; git stash list --format=%s"


@pytest.mark.parametrize("first, script", [("git switch -qc topic; echo 1 >> file; git commit -qam one", "echo 2 >> file; git commit -qam two; git gc -q"),
                                           ("echo s > s; git add s", "git reset -q"), ("git gc -q", "echo 1 >> file; git commit -qam one")])
def test_more_work_in_a_repository_that_was_shown_is_applied_with_it_the_next_time(box, run, first, script):  # noqa: F811
    box.repository()
    run(first)
    wanted = []
    assert "has used git meanwhile" in refusal_around(box, lambda: wanted.append(run(f"{script}; {STATE}")))
    assert run(STATE) == wanted[0]
    does(box, "apply")
    assert box.host(STATE) == run(STATE) == wanted[0]


@pytest.mark.parametrize("first, script", [("echo 1 >> file; git commit -qam one", "touch file; git status -s; echo 2 >> file"),
                                           ("echo 1 >> file", "git commit -qam one")])
def test_other_use_of_git_meanwhile_stays_pending(box, run, first, script):  # noqa: F811
    box.repository()
    run(first)
    wanted = []
    apply_around(box, lambda: wanted.append(run(f"{script}; {STATE}")))
    assert run(STATE) == wanted[0]
    does(box, "apply")
    assert box.host(STATE) == run(STATE) == wanted[0]


@pytest.mark.parametrize("words", [["undo"], ["discard"], ["discard", "gone"]], ids=" ".join)
def test_a_yes_after_an_undo_or_a_discard_takes_nothing_and_loses_nothing(box, run, words):  # noqa: F811
    box.host("echo old > gone")
    run("rm gone")

    def meanwhile():
        does(box, *words)
        run("echo work > new")
    assert "has come in between" in refusal_around(box, meanwhile)
    assert pending(box) == ["added    new"] and run("cat gone new") == "old\nwork\n"


def test_a_running_sandbox_keeps_its_sockets_and_fifos(box):
    session = LiveSession(box)
    session.ok(f"mkdir d; mkfifo fifo; {PYTHON} -c 'import socket; socket.socket(socket.AF_UNIX).bind(\"d/socket\")'")
    does(box, "apply")
    assert box.host("find . -mindepth 1") == "./d\n" and session.ok("test -p fifo; test -S d/socket; echo there") == "there\n"
    assert pending(box) == []


def start_database(session):
    """Returns a way to give one open connection a statement."""
    server = ("import sqlite3\nbase = sqlite3.connect('w.db', isolation_level=None)\n"
              "while line := open('/tmp/in').read().strip(): open('/tmp/out', 'w').write(str(base.execute(line).fetchall()))")
    session.ok(f"mkfifo /tmp/in /tmp/out; {PYTHON} -c \"{server}\" > /dev/null 2>&1 & echo $! > /tmp/pid")
    return lambda statement: session.call(f"echo '{statement}' > /tmp/in; cat /tmp/out")


def test_a_database_stays_with_its_process_when_the_host_has_opened_it(box):
    session = LiveSession(box)
    execute = start_database(session)
    for statement in ("pragma journal_mode=wal", "create table t(x)", "insert into t values(1)"):
        execute(statement)
    does(box, "apply")
    count = f"{PYTHON} -c 'import sqlite3; b = sqlite3.connect(\"w.db\"); print(*b.execute(\"select count(*) from t\").fetchone()); b.close()'"
    assert box.host(f"{count}; ls") == "1\nw.db\n"
    assert "w.db-wal has changed on the host, but a process here has it open" in json.dumps(execute("insert into t values(2)"))
    assert session.ok(count) == "2\n"


@pytest.mark.parametrize("save", [r"printf 'new\0' > d/data", "rm d/data", "rm -r d"])
def test_a_file_that_was_kept_for_its_writer_follows_the_host_once_that_ends(box, save):
    session = LiveSession(box)
    session.ok(r"mkdir d; exec 3>> d/data; printf 'old\0' >&3; sleep 100 > /dev/null 2>&1 & echo $! > /tmp/pid")
    does(box, "apply")
    box.host(save)
    result = session.call("head -c 3 d/data; kill $(cat /tmp/pid)")
    assert result["structuredContent"]["output"] == "old" and "has it open for writing" in json.dumps(result)
    assert eventually(lambda: session.ok(LISTING) == box.host(LISTING)) and pending(box) == []


def test_a_new_mode_of_the_hosts_leaves_a_file_with_its_writer(box):
    session = LiveSession(box)
    session.ok(r"mkfifo /tmp/go /tmp/done; exec 3>> data; printf 'a\0' >&3; (read x < /tmp/go; printf b >&3; echo > /tmp/done) > /dev/null 2>&1 &")
    does(box, "apply")
    box.host("chmod 600 data")
    assert session.ok("echo > /tmp/go; read x < /tmp/done; stat -c %a data") == "600\n"
    does(box, "apply")
    assert (box.ws / "data").read_bytes() == b"a\0b"
