"""`apply`, and the host's saves, while commands go on: nothing that they do is lost or taken back."""
import json
import os
import random

import pytest
from conftest import PYTHON, eventually
from cow_helpers import LiveSession, steps
from test_cow_property import NAMES
from test_steps import LISTING, Terminal, does, pending, run  # noqa: F401
from test_steps_property import COMMANDS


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


def check_undos_past_an_apply(box, run, first, scripts):  # noqa: F811
    """Each state that commands left while the question waited can be had again, and applied."""
    box.host("mkdir -p d/s e/s; for name in f d/f e/f d/s/f e/s/f d/s/g; do echo $name > $name; done")
    seen, before_step = [run(f"touch first; {first}; {LISTING}")], {}

    def meanwhile():
        for script in scripts:
            before_step[steps(box)[-1][0] + 1] = seen[-1]
            seen.append(run(f"{script}; {LISTING}"))
        before_step[steps(box)[-1][0] + 1] = seen[-1]
        run("touch last")
    apply_around(box, meanwhile)
    for step in (1, *reversed(before_step), *before_step):
        does(box, "undo", step)
        assert run(LISTING) == before_step.get(step, seen[0]), step
    does(box, "apply")
    assert box.host(LISTING) == seen[-1]


@pytest.mark.parametrize("first, scripts", [("echo 1 >> f", ["echo 2 >> f", "echo 3 >> f"]),
                                            ("mkdir n; echo 1 | tee n/a > n/b", ["rm n/a", "rm -r n", "mkdir n; echo 2 > n/b"]),
                                            ("rm -r d", ["mkdir d; echo 1 > d/f", "rm -r d", "echo 2 > d"])], ids=["edits", "new", "removed"])
def test_an_undo_keeps_the_earlier_steps_that_an_apply_has_not_taken(box, run, first, scripts):  # noqa: F811
    check_undos_past_an_apply(box, run, first, scripts)


@pytest.mark.parametrize("box", ["user"], indirect=True)
@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("SBX_STEP_SEEDS", "0:2").split(":"))))
def test_random_steps_that_an_apply_has_not_taken_are_undone_one_by_one(box, run, seed):  # noqa: F811
    chance, scripts = random.Random(seed), []
    for number in range(8):
        a, b = chance.sample(NAMES, 2)
        script = chance.choice(COMMANDS).format(a=a, b=b, word=f"w{number}", mode=chance.choice([700, 750, 755]))
        scripts.append(f"({script}) 2>/dev/null || true")
    print(*scripts, sep="\n")
    check_undos_past_an_apply(box, run, "; ".join(scripts[:4]), scripts[4:])


@pytest.mark.parametrize("words", [[], ["--force"]], ids=["plain", "force"])
def test_what_the_host_adds_to_a_removed_folder_meanwhile_stops_the_whole_apply(box, run, words):  # noqa: F811
    box.host("mkdir d; touch d/a f")
    run("rm -r d; echo 1 | tee f new")
    applying = Terminal(box, "apply", *words, "changes")
    applying.read_until("[y/N]")
    before = box.host(f"echo mine > d/mine; {LISTING}")
    status, shown = applying.answer("y", "nothing was applied")
    assert status == 1 and "d/mine" in shown and box.host(LISTING) == before
    assert run("cat new") == "1\n"


@pytest.mark.parametrize("save", ["sed -i 1s/^/mine/ text", "chmod 600 text"])
def test_a_save_that_was_not_reviewed_stops_the_whole_apply_even_if_a_command_has_merged_it(box, run, save):  # noqa: F811
    box.host("seq 20 > text")
    run("echo 21 | tee -a text new")
    applying = Terminal(box, "apply", "changes")
    applying.read_until("[y/N]")
    before, wanted = box.host(f"{save}; {LISTING}"), run(LISTING)
    assert applying.answer("y", "nothing was applied")[0] == 1 and box.host(LISTING) == before
    does(box, "apply")
    assert box.host(LISTING) == wanted


@pytest.mark.parametrize("script", ["git add .", "git commit -qam one"])
def test_the_hosts_git_status_meanwhile_is_no_conflict(box, run, script):  # noqa: F811
    box.repository()
    wanted = run(f"echo 1 >> file; {script}; {STATE}")
    apply_around(box, lambda: box.host("index=$(ls -i .git/index); touch -d yesterday file; git status -s; [ \"$index\" != \"$(ls -i .git/index)\" ]"))
    assert box.host(STATE) == wanted


def test_a_folder_that_the_host_makes_too_meanwhile_is_no_conflict(box, run):  # noqa: F811
    run("mkdir cache; touch cache/theirs")
    apply_around(box, lambda: box.host("mkdir cache; touch cache/mine"))
    assert box.host("ls cache") == run("ls cache") == "mine\ntheirs\n"


@pytest.mark.parametrize("script, wanted", [("echo 3 > a.in", "3\n"), ("echo 3 > b.in", "2\n3\n")], ids=["edited", "new"])
@pytest.mark.parametrize("builder", ["command", "host"])
def test_a_source_that_is_written_meanwhile_stays_newer_than_the_applied_build(box, run, script, wanted, builder):  # noqa: F811
    box.host(r"printf 'out: $(wildcard *.in)\n\tcat *.in > out\n' > Makefile; echo 1 > a.in; make; touch -d '1 hour ago' out")
    run("echo 2 > a.in; make; sleep 0.02")
    apply_around(box, lambda: run(script))
    assert len(steps(box)) == 2
    if builder == "host":
        does(box, "apply")
    assert (box.host if builder == "host" else run)("make -s; cat out") == wanted


def test_an_undo_counts_what_it_takes_back_after_an_apply(box, run):  # noqa: F811
    box.host("touch f")
    run("echo 1 > f; mkdir d; touch d/a d/b")
    apply_around(box, lambda: run("echo 2 > f"))
    assert ": 1 change." in does(box, "undo")
    run("rm -r d")
    assert ": 3 changes." in does(box, "undo")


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
