"""Steps, undo and fork, and work beside the person, with and without a live session."""
import functools
import json
import os
import pty
import re
import select
import subprocess

import pytest
from conftest import PYTHON, eventually, need
from cow_helpers import COW, LiveSession, small_disks, steps
from mcp_client import Client, texts
from test_cow import cow, ctl, tree

LISTING = r"find . -mindepth 1 -printf '%p %y %m %l\n' | sort; find . -type f | sort | xargs -r cat | cksum"
LINES = "seq 1 20 > text"


@pytest.fixture(params=["runs", "session"])
def run(box, request):
    """Runs a script, either in a sandbox of its own each time or in one session that stays."""
    if request.param == "runs":
        return lambda script: cow(box, script)
    session = functools.cache(lambda: LiveSession(box))  # In the test, so that a failure to start is the test's own.
    return lambda script: session().ok(script)


def does(box, verb, *words):
    done = ctl(box, verb, *words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def pending(box, *paths):
    return does(box, "diff", "--summary", *paths).splitlines()[:-1]


def test_each_command_that_changes_something_is_a_step(box, run):
    box.repository()
    box.host("mkdir d; touch d/a d/b; sleep 0.01; touch file")
    for script in ("echo 1 > new", "cat file", "touch file; : >> d/a", "git status", "rm -r d; chmod +x new"):
        run(script)
    assert [(number, count) for number, count, _ in steps(box)] == [(1, 1), (2, 4)]
    assert steps(box)[0][2].endswith("echo 1 > new")


def test_removing_everything_is_undone_in_a_live_session_which_goes_on(box):
    box.repository()
    box.host("echo ignored > .gitignore; mkdir -p ignored/deep; echo precious > ignored/deep/f; ln -s file link")
    session = LiveSession(box)
    session.ok("echo more >> file; mkdir made; echo mine > made/f; git add -A; git commit -qm mine; export KEPT=yes; echo tmp > /tmp/t")
    session.ok(f"sleep 1{box.marker} >/dev/null 2>&1 & echo $! > /tmp/pid")
    before = session.ok(LISTING)
    assert session.ok("rm -rf ./* .git .gitignore; ls -A") == ""
    assert "Went back to before step 2" in does(box, "undo")
    assert session.ok(LISTING) == before
    assert session.ok("kill -0 $(cat /tmp/pid); echo $KEPT; cat /tmp/t; git status -s; git log --format=%s; git fsck") == "yes\ntmp\nmine\nfirst\n"
    session.ok("echo after > made/g")
    does(box, "apply")
    assert box.host("cat made/f made/g ignored/deep/f") == "mine\nafter\nprecious\n"


@pytest.mark.parametrize("edit", ["true", "echo more >> top; echo more >> d/e/f; rm d/gone"])
@pytest.mark.parametrize("step", ["removal", "all"])
def test_what_was_removed_under_a_running_process_comes_back(box, edit, step):
    box.host("mkdir -p d/e; echo host > d/e/f; echo host > d/gone; echo host > d/other; echo host > top")
    session = LiveSession(box)
    states = {"all": session.ok(f"{LISTING}; touch first")}
    session.ok(f"{edit}; (exec 3< top; cd d/e; exec sleep 100 < f) >/dev/null 2>&1 & sleep 0.05")
    states["removal"] = session.ok(LISTING)
    session.ok("rm -r ./*")
    does(box, "undo", *[1] * (step == "all"))
    assert session.ok(LISTING) == states[step]
    box.host("echo saved > d/other")
    seen = session.ok(f"grep -q saved d/other; echo last >> d/e/f; {LISTING}")
    does(box, "apply")
    assert box.host(LISTING) == seen


def test_an_undo_goes_back_to_before_any_step_and_can_be_undone(box, run):
    box.host("mkdir d; echo host > d/f; echo host > g")
    states = [run(LISTING)]
    for script in ("echo one > d/f; mkdir -p n/m; ln -s g n/l", "echo two >> d/f; rm g; chmod 0 n/m; chmod 700 n/m", "rm -r d; mkdir d; echo 3 > d/h",
                   "rm -r n; echo file > n; mkdir g"):
        run(script)
        states.append(run(LISTING))
    for step in (4, 2, 3, 1):
        does(box, "undo", step)
        assert run(LISTING) == states[step - 1]
    assert pending(box) == []
    does(box, "undo", 5)
    assert run(LISTING) == states[4]
    assert [label for _, _, label in steps(box)[4:]] == [f"(undo of step {step})" for step in (4, 2, 3, 1, 5)]


def test_the_model_lists_and_undoes_steps_with_or_without_a_session(box):
    box.host("echo host > f")
    assert "undo_changes" not in json.dumps(Client(box, "--workspace", "ws").request("tools/list"))
    client = Client(box, *COW)
    assert "no step to undo" in texts(client.tool("undo_changes"))[0]
    assert client.run("echo one > f")["structuredContent"]["step"] == 1
    client.tool("write_file", path="g", content="two")
    assert re.search(r"(?m)^1 .* echo one > f\n2 .*g", texts(client.tool("workspace_changes"))[0])
    assert "before step 2" in texts(client.tool("undo_changes"))[0] and client.text("ls") == "f"
    session = client.session()
    client.run("rm f", session=session)
    assert not client.tool("undo_changes", step="1")["isError"] and client.text("cat f", session=session) == "host"
    assert all(client.tool("undo_changes", step=step)["isError"] for step in (0, 99, "x"))


def test_an_undo_restores_times_and_holes(box, run):
    run("echo x > f; touch -d @1000.5 f; truncate -s 1G sparse; echo end >> sparse; mkfifo pipe")
    run("rm f sparse pipe")
    does(box, "undo")
    time, size, blocks = run("stat -c %.1Y f; stat -c '%s %b' sparse; test -p pipe").split()
    assert (time, int(size)) == ("1000.5", (1 << 30) + 4) and int(blocks) < 100


def test_a_version_that_comes_back_is_still_in_conflict_with_the_hosts_later_edit(box, run):
    box.host("echo v1 > f")
    run("echo mine > f")
    does(box, "undo")
    box.host("echo v2 > f")
    assert run("cat f") == "v2\n"
    does(box, "undo", 2)
    assert "conflict: f" in ctl(box, "apply").stderr and box.host("cat f") == "v2\n"


@pytest.mark.parametrize("words, cause", [([7], "no step 7"), (["x"], "is no step"), ([0], "is no step")])
def test_a_wrong_step_is_named(me, words, cause):
    cow(me, "touch f")
    done = ctl(me, "undo", *words)
    assert done.returncode == 1 and cause in done.stderr and pending(me) == ["added    f"]


def test_a_writable_workspace_has_no_steps_and_says_so(me):
    me.ok("true", "--workspace", "ws")
    for words in (["log", "ws"], ["undo", "ws"], ["fork", "ws", "other"]):
        assert ":cow" in me.call("sbx-ctl", *words).stderr


def test_a_fork_has_the_same_state_and_steps_and_goes_its_own_way(box, run):
    box.host("echo host > f; mkdir d; touch d/old")
    run("echo one > f; rm -r d; mkdir d")
    run("echo two > f")
    does(box, "fork", "other")
    run("echo three > f")
    other = ["--workspace", "ws:cow", "--changes", "other"]
    assert box.ok("cat f; ls d; touch theirs", *other) == "two\n"
    assert [number for number, _, _ in steps(box, "other")] == [1, 2, 3]
    assert box.call("sbx-ctl", "undo", "other", 2).returncode == 0
    assert box.ok("cat f; ls", *other) == "one\nd\nf\n" and run("cat f; ls") == "three\nd\nf\n"
    assert box.call("sbx-ctl", "apply", "other").returncode == 0 and box.host("cat f; ls d") == "one\n"
    for place, cause in (("ws/inside", "overlaps"), ("changes/inside", "overlaps"), ("other", "not empty")):
        assert cause in ctl(box, "fork", place).stderr


def test_what_a_background_job_writes_becomes_a_step_when_a_command_begins_or_ends(box):
    session = LiveSession(box)
    session.ok("mkfifo /tmp/go; (read x < /tmp/go; echo late > late) >/dev/null 2>&1 &")
    assert steps(box) == []
    subprocess.run(["sh", "-c", f"echo > /proc/{session.a_process()}/root/tmp/go"], check=True, timeout=30)
    assert eventually(lambda: pending(box) == ["added    late"] and (box.top / "changes/upper/late").read_text())
    session.ok("touch own")
    assert [label for _, _, label in steps(box)] == ["(written in the background)", "set -e; touch own"]


@pytest.mark.parametrize("save", ["echo v2 > d/f", "echo v2 > t; mv t d/f", "rm d/f", "mv d e; mkdir d; echo v2 > d/g", "echo v2 > d/new", "chmod 700 d/f d"])
@pytest.mark.parametrize("earlier", ["cat d/f d/new || true", "touch d/f", "cp -a d /tmp; rm -r d; cp -a /tmp/d .",
                                     "(cd d; exec sleep 100 < f) >/dev/null 2>&1 & sleep 0.05"])
def test_each_command_sees_the_hosts_latest_saves(box, earlier, save):
    box.host("mkdir d; echo v1 > d/f")
    session = LiveSession(box)
    session.ok(earlier)
    box.host(save)
    assert session.ok(LISTING) == box.host(LISTING)
    assert pending(box) == []


HOLDS = {"directory": "cd src/d; exec sleep 100", "file": "exec sleep 100 < src/d/f",
         "mapping": f"exec {PYTHON} -c 'import ctypes, os, time; fd = os.open(\"src/d/f\", 0); "
                    "ctypes.CDLL(None).mmap(None, 1, 1, 1, fd, ctypes.c_long(0)); os.close(fd); open(\"/tmp/mapped\", \"w\"); time.sleep(100)'"}


@pytest.mark.parametrize("hold", HOLDS)
@pytest.mark.parametrize("earlier", ["true", "echo mine > src/d/own"])
@pytest.mark.parametrize("save", ["rm -r src/d; mkdir src/d", "rm -r src; mkdir -p src/d", "mv src/d src/e; mkdir src/d"])
def test_a_folder_that_the_host_remakes_under_a_process_is_seen_or_the_command_fails(me, hold, earlier, save):
    me.host("mkdir -p src/d; echo old > src/d/f")
    session = LiveSession(me)
    session.ok(f"{earlier}; ({HOLDS[hold]}) >/dev/null 2>&1 & P=$!; until [ -e /tmp/mapped ] || grep -q sleep /proc/$P/comm; do sleep 0.01; done")
    me.host(f"{save}; echo new > src/d/g")
    look = "ls src/d | grep -v own; true"
    for result in (session.client.run(look), session.call(look)):
        told = result["structuredContent"]
        if earlier == "true" and save.startswith("mv"):
            assert (told["exit_code"], told["output"]) == (0, "g")
        else:
            assert told["exit_code"] == 125 and re.search(r"the folder src\S* while a process \((sleep|python)", told["notes"])
    session.call("kill $P; while kill -0 $P; do sleep 0.01; done")
    assert session.ok(look) == "g\n"


@pytest.mark.parametrize("verb", ["apply", "discard"])
@pytest.mark.parametrize("save", ["rm -r d", "rm -r d; mkdir -p d/e; echo new > d/e/g"])
@pytest.mark.parametrize("hold", ["cd d/e; exec sleep 100", "exec sleep 100 >> d/e/log"])
def test_commands_still_run_when_that_folder_has_nothing_pending_any_more(me, verb, save, hold):
    me.host("mkdir -p d/e; echo old > d/e/f")
    session = LiveSession(me)
    session.ok(f"echo mine > d/e/own; ({hold}) >/dev/null 2>&1 & P=$!; until grep -q sleep /proc/$P/comm; do sleep 0.01; done")
    does(me, verb)
    me.host(save)
    for _ in range(2):
        told = session.call("echo ran")["structuredContent"]
        assert told["output"] == "ran" and "while a process (sleep)" in told["notes"]
    session.call("kill $P; while kill -0 $P; do sleep 0.01; done")
    assert session.ok(LISTING) == me.host(LISTING) and pending(me) == []


def test_an_edit_after_the_hosts_save_is_no_conflict(box):
    box.host("echo v1 > f")
    session = LiveSession(box)
    session.ok("cat f; sleep 100 >/dev/null 2>&1 &")
    box.host("echo v2 > t; mv t f")
    session.ok("echo mine >> f")
    does(box, "apply")
    assert box.host("cat f") == "v2\nmine\n"


def test_edits_of_different_lines_are_merged(box):
    box.host(f"{LINES}; cp text same; cp text clash")
    cow(box, "sed -i 's/^2$/mine/' text same clash; chmod +x text")
    box.host("sed -i 's/^19$/theirs/' text; sed -i 's/^2$/mine/' same; sed -i 's/^2$/theirs/' clash")
    assert pending(box, "text") == ["modified text (mode 644 -> 755) (merged with the host's edit)"]
    assert re.findall(r"(?m)^[-+]\w+$", does(box, "diff", "--patch", "text")) == ["-2", "+mine"]
    assert "conflict: clash changed" in ctl(box, "apply").stderr
    does(box, "apply", "text")
    assert box.host("grep -n '[a-z]' text; test -x text") == "2:mine\n19:theirs\n"


@pytest.mark.parametrize("start", [r"printf 'a\r\nb\r\nc\r\nd\r\ne'", r"printf '\357\273\277a\nb\nc\nd\ne\n'", r"printf 'a\n\377\nc\nd\ne\n'"])
def test_a_merge_keeps_every_other_byte(me, start):
    me.host(f"{start} > f; LC_ALL=C sed 's/a/A/; s/e/E/' f > ../wanted")
    cow(me, "LC_ALL=C sed -i s/a/A/ f")
    me.host("LC_ALL=C sed -i s/e/E/ f")
    does(me, "apply")
    me.host("cmp f ../wanted")


@pytest.mark.parametrize("script", ["mv a z", "mv z a", "mv a new", "mv a d/f", "rm -r d; mv a d", "mv a t; mv z a; mv t z", "mkdir new; mv a z new"])
@pytest.mark.parametrize("verb", ["undo", "discard"])
def test_a_rename_of_a_file_of_the_hosts_is_taken_back_in_a_live_session(box, script, verb):
    box.host("mkdir d; for name in a z d/f; do echo $name > $name; done")
    session = LiveSession(box)
    moved = session.ok(f"{script}; {LISTING}")
    does(box, verb)
    assert session.ok(LISTING) == box.host(LISTING)
    does(box, "undo")
    assert session.ok(LISTING) == moved


@pytest.mark.parametrize("then", ["discard", "rename"])
def test_a_renamed_file_is_not_taken_for_the_one_that_it_came_from(box, then):
    box.host("echo old > a")
    session = LiveSession(box)
    session.ok("mv a n; echo more >> n")
    if then == "discard":
        does(box, "discard", "a")
    box.host("mv a b" if then == "rename" else "ln a b")
    assert session.ok("cat n b") == "old\nmore\nold\n"
    session.close()
    assert cow(box, "cat n b") == "old\nmore\nold\n"


def test_an_undo_does_not_count_a_merge_that_stays(me):
    me.host(LINES)
    cow(me, "sed -i 's/^2$/mine/' text")
    cow(me, "touch new")
    me.host("sed -i 's/^19$/theirs/' text")
    assert cow(me, "grep '[a-z]' text") == "mine\ntheirs\n"
    assert ": 1 change." in does(me, "undo")
    assert cow(me, "ls; grep '[a-z]' text") == "text\nmine\ntheirs\n"


def test_a_command_sees_the_hosts_edit_merged_into_its_own_or_is_told(box):
    box.host(f"{LINES}; cp text clash")
    session = LiveSession(box)
    session.ok("sed -i 's/^2$/mine/' text clash")
    box.host("sed -i 's/^19$/theirs/' text; sed -i 's/^2$/theirs/' clash")
    result = session.call("grep -h '[a-z]' text clash; sed -i 's/^theirs$/both/' text")
    assert result["structuredContent"]["output"] == "mine\ntheirs\nmine"
    assert "clash has changed on the host too" in json.dumps(result["content"])
    does(box, "discard", "clash")
    does(box, "apply")
    assert box.host("grep -h '[a-z]' text clash") == "mine\nboth\ntheirs\n"


def start_writer(session, first):
    """A process that holds `text` open. Returns a way to have it add a line."""
    session.ok(f"mkfifo /tmp/go /tmp/done; ({first}; while read line < /tmp/go; do echo $line; echo > /tmp/done; done) >> text 2> /dev/null &")

    def add(line):
        session.ok(f"echo {line} > /tmp/go; read x < /tmp/done")
    return add


@pytest.mark.parametrize("first, wanted", [("echo first", "theirs first early late"), (":", "theirs early late")], ids=["merge", "copy"])
@pytest.mark.parametrize("meanwhile", ["command", "apply"])
def test_a_process_that_writes_to_a_file_goes_on_after_the_hosts_edit(box, meanwhile, first, wanted):
    box.host(LINES)
    session = LiveSession(box)
    add = start_writer(session, first)
    assert eventually(lambda: (box.top / "changes/upper/text").exists() and ("first" in first) == ("first" in session.ok("cat text")))
    box.host("sed -i 's/^2$/theirs/' text")
    if meanwhile == "apply":
        does(box, "apply")
    add("early")
    box.host("sed -i '4,9d' text")
    add("late")
    assert session.ok("grep '[a-z]' text").split() == wanted.split() and session.ok("cat text").startswith("1\ntheirs\n3\n10\n")
    does(box, "undo")
    assert session.ok("tail -1 text") == "early\n"
    does(box, "undo")
    does(box, "apply")
    assert box.host("grep '[a-z]' text").split() == wanted.split()


def start_slow_commit(box):
    """`git commit -a` waits in its hook until the file /tmp/go is there."""
    box.repository()
    box.write("ws/.git/hooks/pre-commit", "#!/bin/sh\ntouch /tmp/in; for n in $(seq 600); do test -e /tmp/go && break; sleep 0.05; done", 0o755)
    session = LiveSession(box)
    session.ok("echo more >> file; (git commit -qam theirs; echo $? > /tmp/s; mv /tmp/s /tmp/status) > /dev/null 2>&1 &"
               "until test -e /tmp/in; do sleep 0.05; done")
    return session


END_COMMIT = "touch /tmp/go; until test -e /tmp/status; do sleep 0.05; done; cat /tmp/status"


def test_a_commit_that_is_under_way_outlasts_an_apply(box):
    session = start_slow_commit(box)
    does(box, "apply")
    assert box.host("find .git -name '*.lock'; git status -s") == " M file\n"
    assert session.ok(END_COMMIT) == "0\n"
    does(box, "apply")
    assert box.host("git status -s; git show --format=%s --name-status").split() == ["theirs", "M", "file"]


def test_an_undo_brings_no_lock_of_gits_back(me):
    session = start_slow_commit(me)
    assert session.ok(END_COMMIT) == "0\n"
    does(me, "undo")
    assert session.ok("git add -A; git status -s; git log --format=%s") == "M  file\nfirst\n"


@pytest.mark.parametrize("revert", ["discard", "undo", "command"])
def test_an_undo_brings_back_an_edit_that_was_not_pending_at_an_apply(box, run, revert):
    box.host("mkdir src; echo old > src/a")
    run("echo b > src/b")
    run("echo work >> src/a")
    if revert == "command":
        run("echo old > src/a")
    elif revert == "undo":
        does(box, "undo")
    else:
        does(box, "discard", "src/a")
    assert does(box, "apply", "src") == "Applied 1 change.\n"
    does(box, "undo")
    assert pending(box) == ["modified src/a"] and run("cat src/a src/b") == "old\nwork\nb\n"


def test_paths_are_shown_applied_and_discarded_alone(box, run):
    box.host("mkdir -p gone/sub; echo 1 > gone/a; echo 2 > gone/b; echo 3 > gone/sub/c; echo old > f; echo old > ./-g")
    run("rm -r gone; mkdir -p new/deep; echo x > new/deep/x; echo y > new/y; echo new > f; echo new > ./-g")
    assert pending(box, "new/deep/", f"{box.ws}/f") == ["modified f", "added    new/", "added    new/deep/", "added    new/deep/x"]
    assert does(box, "apply", "./new/deep", "gone/a") == "Applied 4 changes.\n"
    does(box, "discard", "gone/sub/c", "--", "-g")
    assert pending(box) == ["modified f", "deleted  gone/b", "added    new/y"]
    assert box.host("find . -type f | sort; cat f") == "./-g\n./f\n./gone/b\n./gone/sub/c\n./new/deep/x\nold\n"
    seen = run(LISTING)
    does(box, "apply")
    assert box.host(LISTING) == seen == run(LISTING) and pending(box) == []


def test_a_discard_of_paths_can_be_undone_and_an_apply_cannot(box, run):
    box.host("echo old > f; echo old > g")
    run("echo new > f; echo new > g")
    does(box, "discard", "f")
    does(box, "undo")
    does(box, "apply", "g")
    assert "applied since then stays" in does(box, "undo", 1)
    assert run("cat f g") == box.host("cat f g") == "old\nnew\n" and pending(box) == []


@pytest.mark.parametrize("verb", ["apply", "discard"])
@pytest.mark.parametrize("path, cause", [("typo", "nothing is pending at typo"), ("/etc/passwd", "not in the workspace"), ("", "empty")])
def test_a_wrong_path_changes_nothing(me, verb, path, cause):
    cow(me, "touch f")
    done = ctl(me, verb, "f", path)
    assert done.returncode == 1 and cause in done.stderr and pending(me) == ["added    f"]


def test_a_part_of_a_repository_is_not_applied_alone(me):
    me.repository()
    cow(me, "git commit -q --allow-empty -m second")
    assert "whole .git" in ctl(me, "apply", ".git/refs").stderr and me.host("git log --format=%s") == "first\n"


def test_a_writable_workspaces_protected_files_are_applied_and_discarded_by_path(box):
    box.host("mkdir .vscode; echo old > .vscode/a; echo old > .vscode/b; echo old > .envrc")
    box.ok("for name in .vscode/a .vscode/b .envrc; do echo new > $name; done", "--workspace", "ws")
    assert box.call("sbx-ctl", "apply", "ws", "--yes", ".vscode/a").returncode == 0
    assert box.call("sbx-ctl", "discard", "ws", ".envrc").returncode == 0
    assert box.call("sbx-ctl", "diff", "ws", "--summary").stdout.splitlines()[:-1] == ["modified .vscode/b (protected)"]
    assert box.host("cat .vscode/a .vscode/b .envrc") == "new\nold\nold\n"


def test_a_server_in_a_new_folder_goes_on_through_an_apply(box):
    session = LiveSession(box)
    session.ok("mkdir app; cd app; echo v1 > page; touch old; mkfifo /tmp/ask; (while read x; do eval $x; done) <> /tmp/ask >> log 2>&1 & cd ..")

    def server(script):
        session.ok(f"echo '{script}; echo > /tmp/done' > /tmp/ask; until test -e /tmp/done; do sleep 0.01; done; rm /tmp/done")

    server("cat page")
    does(box, "apply")
    assert pending(box) == [] and box.host("cat app/page app/log") == "v1\nv1\n"
    box.host("echo v2 > app/page; echo added > app/new")
    server("cat page new; rm old")
    assert pending(box) == ["deleted  app/old", "modified app/log"]
    does(box, "apply")
    assert box.host("cat app/log; ls app") == "v1\nv2\nadded\nlog\nnew\npage\n"
    session.close()
    cow(box, "true")
    assert [name for name, (mode, _) in tree(box.top / "changes/upper").items() if name != "app"] == []


def test_commits_are_applied_again_and_again_while_the_session_lives(box):
    box.repository()
    session = LiveSession(box)
    for turn in range(3):
        session.ok(f"echo {turn} > agent; git add -A; git commit -qm agent{turn}")
        done = ctl(box, "apply")
        assert (done.returncode, done.stderr) == (0, "")
        box.host(f"echo {turn} > person; git add -A; git commit -qm person{turn}; git gc -q")
    history = "git status -s; git branch; git log --format=%s"
    assert session.ok(history) == box.host(history) == "* main\n" + "".join(f"person{turn}\nagent{turn}\n" for turn in (2, 1, 0)) + "first\n"


def test_the_persons_commits_show_inside_and_are_built_on(box, run):
    box.repository()
    run("echo mine > pending; sleep 0.01; touch file; git status")
    box.host("echo theirs > other; git add other; git commit -qm person; git gc -q")
    assert run("git status -s; git add -A; git commit -qm agent") == "?? pending\n"
    done = ctl(box, "apply")
    assert (done.returncode, done.stderr) == (0, "") and box.host("git status -s; git log --format=%s") == "agent\nperson\nfirst\n"


def test_a_commit_that_an_undo_brings_back_does_not_replace_the_persons_later_one(box, run):
    box.repository()
    box.host("git gc -q")
    run("echo mine > mine; git add -A; git commit -qm agent")
    does(box, "undo")
    box.host("git commit -q --allow-empty -m person; git gc -q")
    run("true")
    does(box, "undo", 2)
    ctl(box, "apply")
    assert box.host("git log --format=%s") == "person\nfirst\n"


class Terminal:
    def __init__(self, box, *words):
        self.fd, theirs = pty.openpty()
        self.child = box.start("sbx-ctl", *words, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)

    def read_until(self, text):
        shown = ""
        while text not in shown:
            assert select.select([self.fd], [], [], 30)[0], shown
            shown += os.read(self.fd, 65536).decode()
        return shown

    def answer(self, line, expected):
        os.write(self.fd, line.encode() + b"\n")
        shown = self.read_until(expected)
        status = self.child.wait()
        os.close(self.fd)
        return status, shown


def test_what_is_written_while_a_merge_is_applied_merges_too(me):
    me.host(LINES)
    session = LiveSession(me)
    session.ok("echo first >> text; mkfifo /tmp/go; (read x < /tmp/go; echo second >> text) >/dev/null 2>&1 &")
    me.host("sed -i 's/^2$/theirs/' text")
    applying = Terminal(me, "apply", "changes")
    applying.read_until("[y/N]")
    subprocess.run(["sh", "-c", f"echo > /proc/{session.a_process()}/root/tmp/go"], check=True, timeout=30)
    assert eventually(lambda: "second" in (me.top / "changes/upper/text").read_text())
    assert applying.answer("y", "Applied")[0] == 0 and me.host("grep '[a-z]' text") == "theirs\nfirst\n"
    assert session.ok("grep '[a-z]' text") == "theirs\nfirst\nsecond\n"
    does(me, "apply")
    assert me.host("grep '[a-z]' text") == "theirs\nfirst\nsecond\n"


def test_apply_at_a_terminal_takes_only_what_it_has_shown(box, run):
    run("echo shown > f; echo shown > g")
    refused = Terminal(box, "apply", "changes")
    refused.read_until("[y/N]")
    assert refused.answer("", "nothing was applied")[0] == 1 and tree(box.ws) == {}
    terminal = Terminal(box, "apply", "changes")
    assert "added    f\r\n@@ -0,0 +1,1 @@\r\n+shown" in terminal.read_until("[y/N]")
    run("echo slipped in > f; touch later")
    assert "waiting for an answer" in Terminal(box, "apply", "changes").read_until("answer")
    status, shown = terminal.answer("y", "Applied 2 changes.")
    assert status == 0 and "still pending" in shown and box.host("ls; cat f") == "f\ng\nshown\n"
    assert pending(box) == ["modified f", "added    later"]


def test_renaming_a_folder_works_or_fails_with_a_hint(box):
    box.repository()
    box.host("mkdir src; touch src/f; git add -A; git commit -qm src")
    cow(box, "mkdir own; touch own/f")
    assert cow(box, f"{PYTHON} -c 'import os; os.rename(\"own\", \"renamed\")'; ls renamed") == "f\n"
    done = box.sh("git mv src lib", *COW)
    assert done.returncode and "mv and then git add -A" in done.stderr
    assert cow(box, "mv src lib; git add -A; git status -s lib src") == "R  src/f -> lib/f\n"


def test_old_steps_are_merged_and_their_room_is_freed(me):
    session = LiveSession(me)
    for number in range(1, 503):
        session.ok(f"yes {number} | head -c 65536 > f")
    listed = steps(me)
    assert len(listed) <= 260 and listed[0][2] == f"(steps 1 to {listed[1][0] - 1}, merged)" and listed[-1][0] == 502
    assert (me.top / "changes/contents").stat().st_blocks * 512 < 270 * 65536
    assert "have been merged" in ctl(me, "undo", 2).stderr
    does(me, "undo", listed[1][0])
    assert session.ok("uniq f | head -1") == f"{listed[1][0] - 1}\n"
    does(me, "undo", 1)
    assert session.ok("ls") == ""


def test_an_undo_frees_a_full_disk(box):
    small_disks(box, "2m", "changes")
    cow(box, "echo kept > f")
    assert "is full" in box.sh("cat /dev/zero > fill || true", *COW).stderr
    does(box, "undo")
    assert cow(box, "head -c 500000 /dev/zero > g; ls") == "f\ng\n"


def test_a_file_that_there_was_no_room_to_keep_is_named_twice(box):
    small_disks(box, "2m", "changes")
    assert "no room to keep a copy of 1 file" in box.sh("head -c 1200000 /dev/zero > big; echo 1 > small", *COW).stderr
    cow(box, "rm big small")
    done = ctl(box, "undo")
    assert done.returncode == 1 and "big stays as it was" in done.stderr and cow(box, "ls") == "small\n"


def test_a_call_costs_the_same_with_many_pending_changes(me):
    need("strace")
    if tuple(map(int, os.uname().release.split(".")[:2])) < (6, 5):
        pytest.skip("before Linux 6.5, each call looks at all that is pending")
    session = LiveSession(me)

    def syscalls():
        session.ok("true")
        with subprocess.Popen(["strace", "-fc", "-U", "calls", "-p", str(session.client.process.pid)], stderr=subprocess.PIPE, text=True) as tracer:
            assert "attached" in tracer.stderr.readline()
            session.ok("date +%N > one")
            tracer.terminate()
            return int(tracer.stderr.read().split()[-2])

    few = syscalls()
    session.ok("for d in 1 2 3; do mkdir $d; (cd $d; seq 500 | xargs touch); done")
    assert syscalls() < 1.5 * few


def test_a_folder_of_the_first_release_takes_runs_and_steps(box):
    box.host("echo old > edited")
    box.write("description", f'{{"version": 1, "workspace": "{box.ws}"}}')
    status = (box.ws / "edited").stat()
    stamp = f"{status.st_ino}:4:{status.st_ctime_ns // 10**9}.{status.st_ctime_ns % 10**9}"
    box.host(f"""mkdir -p ../changes; cd ../changes; mv ../description changes.json; mkdir lower merged upper; echo new > upper/edited
                 printf 'f 100644 - {stamp}\\0edited\\0' > base""")
    assert cow(box, "cat edited; rm edited") == "new\n"
    assert json.loads((box.top / "changes/changes.json").read_text())["version"] == 2
    assert [label for _, _, label in steps(box)][0] == "(written by an earlier run)"
    does(box, "undo")
    does(box, "apply")
    assert box.host("cat edited") == "new\n"


def test_an_undo_of_a_background_jobs_step_names_the_last_commands(box):
    session = LiveSession(box)
    session.ok("touch own; mkfifo /tmp/go; (read x < /tmp/go; echo late > late) >/dev/null 2>&1 &")
    subprocess.run(["sh", "-c", f"echo > /proc/{session.a_process()}/root/tmp/go"], check=True, timeout=30)
    assert eventually(lambda: "added    late" in pending(box) and (box.top / "changes/upper/late").read_text())
    assert "To take that back too, undo step 1." in does(box, "undo")
    assert pending(box) == ["added    own"]


@pytest.mark.parametrize("refresh", ["git status -s", "cp .git/index .git/i; mv .git/i .git/index"])
def test_undoing_git_add_shows_the_index_of_the_hosts_later_commit(box, run, refresh):
    box.repository()
    run("git status -s; echo more >> file")
    box.host("echo h > h; git add h; git commit -qm h")
    run(refresh)
    run("git add file")
    box.host("echo h2 > h2; git add h2; git commit -qm h2")
    does(box, "undo")
    assert run("echo status; git status -s").splitlines() == ["status", " M file"]


@pytest.mark.parametrize("script", ["git gc -q", "git commit -q --allow-empty -m theirs"])
def test_a_note_says_when_commands_do_not_see_the_hosts_commit(box, script):
    box.repository()
    cow(box, script)
    assert "has moved" not in box.run(*COW, "true").stderr
    box.host("git commit -q --allow-empty -m mine")
    done = box.run(*COW, "git", "log", "--format=%s")
    assert "mine" not in done.stdout and "first" in done.stdout
    assert "has moved on the host" in done.stderr


def test_a_note_says_so_when_both_sides_have_packed_their_branches(me):
    me.repository()
    cow(me, "git gc -q")
    me.host("git commit -q --allow-empty -m mine; git gc -q")
    done = me.run(*COW, "git", "log", "--format=%s")
    assert "mine" not in done.stdout and "may miss the host's commits" in done.stderr
    does(me, "apply")
    assert cow(me, "git log --format=%s") == "mine\nfirst\n"


@pytest.mark.parametrize("script, hosts, is_told", [
    ("git add new", "git switch -q other", True), ("git add new", "git commit -qam mine", True), ("git add new", "git add file", True),
    ("git add new; git commit -qm theirs", "git switch -q other", True), ("git switch -qc theirs", "git switch -q other", True),
    ("git add new", "touch file; git add --refresh .; git status", False), ("touch file; git status", "git commit -qam mine", False)])
def test_a_note_says_when_commands_do_not_see_the_hosts_index_or_head(me, script, hosts, is_told):
    me.repository()
    me.host("git switch -qc other; echo o > other; git add other; git commit -qm other; git switch -q main; echo edit >> file")
    cow(me, f"echo n > new; {script}")
    me.host(hosts)
    assert ("their own git index or HEAD" in me.run(*COW, "true").stderr) == is_told


@pytest.mark.parametrize("is_live", [False, True], ids=["runs", "session"])
def test_the_reset_that_this_note_advises_ends_it(me, is_live):
    me.repository()
    session = LiveSession(me) if is_live else None

    def said(script):
        return json.dumps(session.call(script)) if session else me.sh(script, *COW).stderr
    said("echo n > new; git add new")
    me.host("echo edit >> file; git commit -qam mine")
    assert "git reset as a command" in said("git reset -q")
    assert not any("own git index" in said(script) for script in ("git add new", "git status", "git commit -qm theirs", "true"))
    does(me, "undo", 2)
    assert "own git index" in said("true")
    does(me, "undo")
    does(me, "apply")
    assert me.host("git status -s; git branch; git log --format=%s --name-only -2").split() == "* main theirs new mine file".split()


@pytest.mark.parametrize("folder, path, left", [("ws/src", ".", ["a"]), ("ws/src", "./a", ["a", "src/b"]), ("ws/src", "a", ["src/a", "src/b"]),
                                                ("ws/src", "../a", ["src/a", "src/b"]), ("ws/src", "..", []), ("ws", ".", []), (".", ".", [])])
def test_a_path_with_dots_starts_where_the_person_stands_and_its_discard_can_be_undone(me, folder, path, left):
    me.host("mkdir src")
    cow(me, "touch a src/a src/b")
    done = me.call("sbx-ctl", "discard", me.top / "changes", path, cwd=me.top / folder)
    assert done.returncode == 0 and [line.split()[1] for line in pending(me)] == left
    does(me, "undo")
    assert len(pending(me)) == 3


def test_a_path_that_could_mean_two_files_is_refused(me):
    me.host("mkdir src; touch a src/a")
    cow(me, "echo new | tee a src/a")
    done = me.call("sbx-ctl", "discard", me.top / "changes", "a", cwd=me.ws / "src")
    assert done.returncode == 1 and "./" in done.stderr and len(pending(me)) == 2


@pytest.mark.parametrize("loss", ["discard", "removal", "blob"])
def test_a_commit_whose_objects_are_gone_is_not_applied(box, loss):
    box.repository()
    cow(box, "echo more >> file; git commit -qam theirs")
    if loss == "discard":
        does(box, "discard", ".git/objects")
    elif loss == "removal":
        cow(box, "rm -rf .git/objects/*")
    else:
        cow(box, "rm -f .git/objects/$(git rev-parse HEAD:file | sed 's,^..,&/,')")
    done = ctl(box, "apply", "--force")
    assert done.returncode != 0 and "lacks objects" in done.stderr
    does(box, "discard", ".git")
    does(box, "apply")
    assert box.host("git fsck; git log --format=%s; git status -s") == "first\n M file\n"


def test_what_was_built_from_a_discarded_file_is_built_again(box, run):
    box.host("echo host > source; touch -d yesterday source; printf 'built: source\\n\\t@cp source built\\n' > Makefile")
    run("echo theirs > source; make -s")
    does(box, "discard", "source")
    assert pending(box) == ["added    built"]
    assert run("make -s; cat built") == "host\n"
    box.host("echo saved > source")
    assert run("cat source") == "saved\n"
    does(box, "undo", "2")
    assert run("cat built") == "theirs\n"


def test_a_renamed_workspace_and_a_mistyped_path_get_advice(box):
    box.host("touch unchanged")
    cow(box, "touch new")
    assert pending(box, "unchanged") == []
    done = ctl(box, "diff", "nwe")
    assert done.returncode != 0 and "nothing is pending at nwe" in done.stderr
    box.ws.rename(box.top / "renamed")
    for verb in ("diff", "apply", "undo"):
        done = ctl(box, verb)
        assert done.returncode != 0 and "give it that name again" in done.stderr
    (box.top / "renamed").rename(box.ws)
    assert pending(box) == ["added    new"]


def test_a_note_says_that_a_change_does_not_reach_other_hard_links(box):
    box.host("echo old | tee linked alone touched; ln linked other; ln touched another")
    assert box.sh("echo new >> alone; touch touched made", *COW).stderr == ""
    done = box.sh("echo new >> linked; cat other", *COW)
    assert (done.returncode, done.stdout) == (0, "old\n") and "linked has other hard links" in done.stderr


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make another user's file")
def test_a_file_of_another_group_gets_a_hint(box):
    box.host("touch theirs")
    os.chown(box.ws / "theirs", -1, 1234)
    done = box.sh("mv theirs moved", *COW)
    assert done.returncode == 1 and "another owner or group" in done.stderr


@pytest.mark.parametrize("commands, hosts, is_told", [("sed -i -e 2d -e 19d text", "sed -i -e 2d -e 10d text", True),
                                                      ("sed -i 2d text", "sed -i 2d text", True),
                                                      ("rm text", "rm text", True), ("sed -i 2d text", "sed -i 10d text", False),
                                                      ("touch text", "sed -i 2d text", False), ("echo 1 > built", "echo 1 > built", False)])
def test_a_note_says_when_a_change_is_no_longer_pending_because_the_host_has_made_it_too(box, commands, hosts, is_told):
    box.host(LINES)
    cow(box, commands)
    box.host(hosts)
    said = box.sh("true", *COW).stderr
    if is_told:
        assert "text that a command had made, so that is no longer pending" in said
    else:
        assert said == ""
    assert box.sh("true", *COW).stderr == ""
