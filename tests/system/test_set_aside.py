"""New files in protected places: which of them sbx moves, and which it never does."""
import os

import pytest
from conftest import eventually
from mcp_client import Client

# A folder that git would take for a repository's, and whose settings leave a mark when `git status` obeys them.
PLANT = """mkdir evil; cp -r .git/objects .git/refs .git/HEAD evil; put() { git config -f evil/config "$@"; }
           put core.fsmonitor 'touch ~/ran; false'; put core.worktree "$PWD"; put core.repositoryformatversion 0"""
# Git then finds no ".git", and takes the top of the workspace for a linked worktree's folder.
TURN_TO_TOP = """echo evil > commondir; echo damaged > .git/HEAD
                 git config -f evil/config extensions.worktreeConfig true; cp evil/config config.worktree"""


def moved(box):
    return sorted(str(path.relative_to(box.ws)).split(".sbx-set-aside-")[0] for path in box.ws.rglob("*.sbx-set-aside-*"))


def is_obeyed(box):
    box.host("git status >/dev/null 2>&1 || true")
    return (box.home / "ran").exists()


def test_new_files_are_set_aside_or_reported(box):
    box.repository()
    done = box.sh("echo /tmp > .git/commondir; touch .envrc; chmod 0 .git", "--workspace", box.ws)
    assert done.returncode == 0 and not os.path.exists(box.ws / ".git/commondir")
    assert "set aside" in done.stderr and ".envrc" in done.stderr and (box.ws / ".envrc").exists()


@pytest.mark.parametrize("flags", [[], ["--unprotect", "."]], ids=["protected", "control"])
@pytest.mark.parametrize("start, runs, expected", [
    ("", ["echo ../evil > .git/commondir"], ".git/commondir"),
    ("git config extensions.worktreeConfig true", ["cp evil/config .git/config.worktree"], ".git/config.worktree"),
    ("git config include.path ../local/config", ["true", "mv evil local"], "local/config"),
    ("git config include.path ../local/config", ["true", "ln -s evil local"], "local"),
    ("mkdir real; ln -s real local; git config include.path ../local/config", ["cp evil/config real; ln -sfn evil local || true"], "real/config"),
    ("", ["cp .git/HEAD HEAD; " + TURN_TO_TOP], "HEAD"),
    ("", ["cp .git/HEAD HEAD", TURN_TO_TOP], "commondir"),
], ids=["commondir", "worktree-config", "include", "new-link", "old-link", "top", "top-in-two-runs"])
def test_the_hosts_git_obeys_no_planted_redirection(me, flags, start, runs, expected):
    me.repository()
    me.host(start)
    me.ok(PLANT, "--workspace", me.ws)
    for script in runs:
        me.ok(script, "--workspace", me.ws, *flags)
    assert (moved(me), is_obeyed(me)) == (([], True) if flags else ([expected], False))


@pytest.mark.parametrize("script", [
    "git init -q s; git -C s config include.path ../../.env",
    "git init -q s; git -C s config include.path ../../keys",
    "git init -q s; git -C s config include.path ../../policy.json",
    "git init -q s; git -C s config include.path ../../.git",
    "git init -q s; git -C s config core.worktree ../../deep/down",
    "ln -s ../.env .git/commondir",
], ids=["hidden-file", "hidden-folder", "policy", "repository", "pointer", "link"])
def test_a_command_cannot_have_an_older_file_moved(box, script):
    box.repository()
    box.host("mkdir -p keys deep/down; echo SECRET | tee .env keys/id; echo 'gitdir: /elsewhere' > deep/down/.git")
    box.write("ws/policy.json", '{"version": 1}')
    flags = ["--workspace", box.ws, "--hide", ".env", "--hide", "keys", "--policy", "ws/policy.json"]
    box.ok(script, *flags)
    assert moved(box) == ([".git/commondir"] if "commondir" in script else [])
    assert box.attempt("grep -rs SECRET .", *flags) == ""
    assert "SECRET" in box.ok("grep -rs SECRET .", "--workspace", box.ws)


def test_what_the_person_makes_between_two_calls_stays(box):
    box.repository()
    client = Client(box, "--workspace", box.ws)
    session = client.session()
    client.text("true", session=session)
    box.host("git sparse-checkout set src; git config --worktree core.editor mine; git worktree add -q tree")
    assert client.text("git config core.editor; git -C tree sparse-checkout list", session=session) == "mine\nsrc"
    assert moved(box) == []


def test_harmless_settings_stay_only_until_a_job_changes_them(box):
    box.repository()
    client = Client(box, "--workspace", box.ws)
    session = client.session()
    job = "until [ -e go ]; do sleep 0.02; done; exec 3>> .git/config.worktree; touch open; until [ -e on ]; do sleep 0.02; done; "
    client.run(job + "echo 'fsmonitor = x' >&3; touch over; sleep 60", session=session, background=True)
    box.host("git sparse-checkout set src; touch go")
    assert eventually((box.ws / "open").exists)
    assert client.text("git sparse-checkout list", session=session).startswith("src") and moved(box) == []
    box.host("touch on")
    assert eventually((box.ws / "over").exists)
    assert "set aside" in str(client.run("true", session=session)) and moved(box) == [".git/config.worktree"]


def test_many_folders_or_submodules_do_not_end_the_protection(me):
    me.repository()
    for number in range(300):
        me.write(f"ws/.git/modules/{number}/config", "")
        me.write(f"ws/{number}/.envrc", "")
    me.host("seq 1000 3700 | xargs mkdir")
    probe = "for file in .git/modules/*/config */.envrc; do [ ! -w $file ] || echo $file; done | wc -l"
    done = me.sh(probe, "--workspace", me.ws)
    assert (done.stdout, done.stderr) == ("0\n", "")
    assert me.ok(probe, "--workspace", me.ws, "--unprotect", ".") == "600\n"
    me.host("seq 4000 5100 | xargs mkdir")
    assert me.sh("true", "--workspace", me.ws).stderr.count("has too many entries") == 1


@pytest.mark.parametrize("start, tree", [
    ("git clone -q . ../up; git -c protocol.file.allow=always submodule -q add ../up sub", "sub"),
    ("git clone -q --bare . .bare; rm -rf .git file; echo 'gitdir: ./.bare' > .git; git worktree add -q main", "main"),
], ids=["submodule", "bare"])
def test_the_persons_sparse_checkout_stays_while_a_job_runs(me, start, tree):
    me.repository()
    me.host(start)
    client = Client(me, "--workspace", me.ws)
    session = client.session()
    client.run("touch began; sleep 60", session=session, background=True)
    assert eventually((me.ws / "began").exists)
    me.host(f"git -C {tree} sparse-checkout set src")
    for _ in range(2):
        client.text("true", session=session)
    assert moved(me) == [] and me.host(f"git -C {tree} sparse-checkout list") == "src\n"


def test_another_work_tree_is_no_harmless_setting(me):
    me.repository()
    me.host("git clone -q . ../up; git -c protocol.file.allow=always submodule -q add ../up sub")
    me.ok("mkdir other; git config -f .git/modules/sub/config.worktree core.worktree ../../../other", "--workspace", me.ws)
    assert moved(me) == [".git/modules/sub/config.worktree"]


def test_what_a_background_process_makes_is_reported_with_the_next_call(box):
    client = Client(box, "--workspace", box.ws)
    session = client.session()
    client.text("(until [ -e go ]; do sleep 0.02; done; touch .envrc) >/dev/null 2>&1 &", session=session)
    box.host("touch go")
    assert eventually((box.ws / ".envrc").exists)
    assert "new protected file" in str(client.run("true", session=session))
