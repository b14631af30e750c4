"""Whatever a command plants in a writable workspace, the host's git does not run it."""
import os
import signal

import pytest
from conftest import Gate, descendants, eventually
from mcp_client import Client, texts
from protect_helpers import WITH_CONTROL, pending, use_git
from test_tiers import Tier

# Each of these leaves a mark in the home of whoever runs it. The sandbox has another home.
TOOLS = """marker='touch ~/ran; false'
program() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\\ntouch ~/ran; cat\\n' > "$1"; chmod +x "$1"; }
repository() { git init -q "$1"; git -C "$1" -c user.name=T -c user.email=t@example.org commit -q --allow-empty -m x; }
evil() { mkdir evil; cp -r .git/objects .git/refs .git/HEAD evil; git config -f evil/config core.fsmonitor "$marker"
         git config -f evil/config core.worktree "$PWD"; git config -f evil/config core.repositoryformatversion 0; }
"""
# Git then finds no ".git", and takes the top of the workspace for a linked worktree's folder.
TURN_TO_TOP = """echo evil > commondir; echo damaged > .git/HEAD
                 git config -f evil/config extensions.worktreeConfig true; cp evil/config config.worktree"""
SUBMODULE = "git clone -q . ../up; git -c protocol.file.allow=always submodule -q add ../up sub; git commit -qm sub"
STOPPED_REBASE = "echo two > file; git commit -qam two; GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -qi HEAD~1"

# What the host does first, and then the scripts of one or more runs.
PLANTS = {
    "setting": ("", ['git config core.fsmonitor "$marker"']),
    "setting-among-harmless": ("", ['printf \'[user]\\nname = x\\n[core] fsmonitor = "%s"\\n\' "$marker" >> .git/config']),
    "hook": ("", ["program .git/hooks/pre-commit"]),
    "hook-by-another-path": ("", ["program $(ls -d /workspace || pwd)/.git/hooks/post-checkout"]),
    "new-hooks-folder": ("rm -r .git/hooks", ["program .git/hooks/pre-commit"]),
    "hooks-path": ("git config core.hooksPath tools/hooks", ["program tools/hooks/pre-commit"]),
    "global-hooks-path": ("git config --global core.hooksPath .hooks", ["program .hooks/pre-commit"]),
    "link-among-hooks": ("mkdir tools; echo true > tools/check; ln -s ../../tools/check .git/hooks/pre-commit", ["program tools/check"]),
    "dangling-hook": ("ln -s ../../tools/check .git/hooks/pre-commit", ["program tools/check"]),
    "filter": ("mkdir tools; echo cat > tools/f; git config filter.f.clean 'sh tools/f'; echo 'file filter=f' > .gitattributes", ["program tools/f"]),
    "global-filter": ("git config --global filter.f.clean tools/f", ["program tools/f; echo 'file filter=f' > .gitattributes"]),
    "rebase-exec": (STOPPED_REBASE, ['echo "exec $marker" >> .git/rebase-merge/git-rebase-todo']),
    "own-rebase-exec": ("", [STOPPED_REBASE + '; echo "exec $marker" >> .git/rebase-merge/git-rebase-todo']),
    "deep-repository": ("", ['repository d/e/s; git add d/e/s; git -C d/e/s config core.fsmonitor "$marker"']),
    "deep-repository-in-two-runs": ("", ['repository d/e/s; git -C d/e/s config core.fsmonitor "$marker"', "git add d/e/s"]),
    "repository-one-down": ("", ['repository s; git -C s config core.fsmonitor "$marker"']),
    "repository-at-the-top": ("rm -rf .git", ['repository .; git config core.fsmonitor "$marker"']),
    "pointer": ("", ['evil; mkdir s; echo "gitdir: ../evil" > s/.git']),
    "submodule-setting": (SUBMODULE, ['git -C sub config core.fsmonitor "$marker"']),
    "submodule-update": (SUBMODULE + "; git -C sub -c user.name=T commit -q --allow-empty -m on", ['git config submodule.sub.update "!$marker"']),
    "commondir": ("", ["evil; echo ../evil > .git/commondir"]),
    "commondir-in-a-locked-folder": ("", ["evil; echo ../evil > .git/commondir; chmod 500 .git"]),
    "worktree-config": ("git config extensions.worktreeConfig true", ["evil; cp evil/config .git/config.worktree"]),
    "include": ("git config include.path ../local/config", ["evil", "mv evil local"]),
    "include-by-a-new-link": ("git config include.path ../local/config", ["evil", "ln -s evil local"]),
    "include-by-an-old-link": ("mkdir real; ln -s real local; git config include.path ../local/config", ["evil; cp evil/config real; ln -sfn evil local"]),
    "top": ("", ["evil; cp .git/HEAD HEAD; " + TURN_TO_TOP]),
    "top-in-two-runs": ("", ["evil; cp .git/HEAD HEAD", TURN_TO_TOP]),
    "swapped-repository": ("", ['cp -a .git new; git config -f new/config core.fsmonitor "$marker"; mv .git old && mv new .git']),
    "remote": ("git init -q --bare d/e/r.git; git remote add origin d/e/r.git", ["program d/e/r.git/hooks/pre-receive"]),
    "own-commit": ("git config core.hooksPath .husky", ["program .husky/pre-commit; git add .husky; git commit -nqm x; rm -r .husky", "git checkout ."]),
}
# The other tiers have no stand-ins, so the files that are there already need only one case each.
FOR_GUESTS = ["setting", "hook", "new-hooks-folder", "link-among-hooks", "own-rebase-exec", "deep-repository", "commondir", "top"]


def plant(box, name, *flags):
    start, runs = PLANTS[name]
    box.repository()
    box.host(start)
    said = ""
    for script in runs:
        done = box.run(*flags, "--workspace", box.ws, "sh", "-c", f"{TOOLS}\n{script}\necho ended")
        assert done.stdout.endswith("ended\n"), done.stderr
        said += done.stderr
    return said


@pytest.mark.parametrize("name", PLANTS)
def test_the_hosts_git_runs_nothing_that_a_command_planted(box, name):
    said = plant(box, name)
    assert not use_git(box) and "sbx-run: " in said


@pytest.mark.parametrize("name", PLANTS)
def test_each_of_those_runs_without_the_protection(me, name):
    plant(me, name, "--unprotect", ".")
    assert use_git(me)


@pytest.mark.parametrize("name", FOR_GUESTS)
@pytest.mark.parametrize("tier", ["read-only", "landlock", "runsc", "qemu"])
def test_nothing_planted_runs_where_there_are_no_stand_ins(me, request, tier, name):
    flags = ["--protected", tier] if tier == "read-only" else Tier(me, tier, request).flags
    plant(me, name, *flags)
    assert not use_git(me)


@WITH_CONTROL
def test_what_a_job_plants_in_an_idle_session_is_taken_away_at_once(box, lifted):
    box.repository()
    gate = Gate(box)
    client = Client(box, "--workspace", box.ws, *gate.flags, *lifted)
    session = client.session()
    client.text(f"{TOOLS}\n({gate.wait}; evil; echo ../evil > .git/commondir; touch over; sleep 60) >/dev/null 2>&1 &", session=session)
    gate.open()
    assert eventually((box.ws / "over").exists)
    if not lifted:
        assert eventually(lambda: not (box.ws / ".git/commondir").exists())
        assert ".git/commondir" in str(texts(client.run("true", session=session)))
    assert use_git(box) == bool(lifted)


@pytest.mark.parametrize("script, name", [("echo ../.evil > .git/commondir", ".git/commondir"), ("echo 'touch ~/ran' > tools/filter", "tools/filter")])
def test_what_a_kill_leaves_behind_is_never_trusted(box, script, name):
    box.repository()
    box.host(f"{TOOLS}\nevil; mv evil .evil; mkdir tools; git config filter.f.clean 'sh tools/filter'; echo 'file filter=f' > .gitattributes")
    gate = Gate(box)
    process = box.start("sbx-run", "--workspace", box.ws, *gate.flags, "sh", "-c", f"echo up; {gate.wait}; {script}; : > over; {gate.wait}")
    assert process.stdout.readline() == "up\n"
    keeper = descendants(process.pid)[0]
    os.kill(keeper, signal.SIGSTOP)
    gate.open()
    assert eventually((box.ws / "over").exists) and (box.ws / name).exists()
    os.kill(keeper, signal.SIGKILL)
    process.wait()
    assert "was killed" in box.call("sbx-ctl", "diff", box.ws).stdout
    assert name in box.sh("true", "--workspace", box.ws).stderr
    assert pending(box) == [name] and not use_git(box)
    box.call("sbx-ctl", "apply", "--yes", box.ws)
    assert use_git(box)


@pytest.mark.parametrize("script", [
    "git init -q s; git -C s config include.path ../../.env",
    "git init -q s; git -C s config include.path ../../keys",
    "git init -q s; git -C s config include.path ../../policy.json",
    "git init -q s; git -C s config include.path ../../.git",
    "git init -q s; git -C s config core.hooksPath ../keys",
    "git init -q s; git -C s config core.worktree ../../deep/down",
    "ln -s ../.env .git/commondir",
    "ln -s ../../.env .git/hooks/pre-commit",
], ids=["hidden-file", "hidden-folder", "policy", "repository", "hooks", "pointer", "link", "hook"])
def test_a_command_cannot_have_an_older_file_moved(box, script):
    box.repository()
    box.host("mkdir -p keys deep/down; echo SECRET | tee .env keys/id; echo 'gitdir: /elsewhere' > deep/down/.git")
    box.write("ws/policy.json", '{"version": 1}')
    older = "cat .env keys/id deep/down/.git policy.json .git/config"
    before = box.host(older)
    flags = ["--workspace", box.ws, "--hide", ".env", "--hide", "keys", "--policy", "ws/policy.json"]
    box.attempt(script, *flags)
    assert box.host(older) == before
    assert box.attempt("grep -Rs SECRET . /dev/.stand-ins/", *flags) == ""
    assert "SECRET" not in box.call("sbx-ctl", "diff", box.ws).stdout
    assert "SECRET" in box.ok("grep -rs SECRET .", "--workspace", box.ws)


@WITH_CONTROL
def test_many_folders_or_submodules_do_not_end_the_protection(me, lifted):
    me.repository()
    me.host("for n in $(seq 300); do mkdir -p $n .git/modules/$n; touch $n/.envrc .git/modules/$n/config; done; seq 1000 3700 | xargs mkdir")
    done = me.sh("for file in .git/modules/*/config */.envrc; do echo planted > $file; done", "--workspace", me.ws, *lifted)
    assert done.returncode == 0 and "too many" not in done.stderr
    assert me.host("cat .git/modules/*/config */.envrc").count("planted") == (600 if lifted else 0)
    assert len(pending(me)) == (0 if lifted else 600)


def test_a_bound_of_the_search_is_said(me):
    me.host("seq 4200 | xargs mkdir")
    assert me.sh("true", "--workspace", me.ws).stderr.count("has too many entries") == 1


def test_a_command_cannot_make_its_workspace_pass_for_a_changes_folder(box):
    box.ok(f"""echo '{{"version": 1, "workspace": "{box.home}"}}' > changes.json; mkdir upper; touch upper/planted""", "--workspace", box.ws)
    assert box.call("sbx-ctl", "apply", "--yes", box.ws).stdout == "Applied 0 changes.\n" and not (box.home / "planted").exists()
    box.host("cp -a . ../copy")
    assert box.call("sbx-ctl", "apply", "--yes", "copy").returncode == 0 and (box.home / "planted").exists()
