"""A protected file gets its stand-in, and so another inode, while the git that wrote it is still at work."""
import pytest
from protect_helpers import inside, pending

HINT = "while git was at work on it"
IS_PROTECTED = "grep -q /.envrc /proc/self/mountinfo"
# The last `sleep` starts only when the keeper is done with the mount.
UNTIL_PROTECTED = f"for n in $(seq 300); do {IS_PROTECTED} && grep -q /.vscode /proc/self/mountinfo && break; sleep 0.1; done; sleep 0"


def commit_on_a_branch(box):
    """Leaves `topic` checked out, with three commits of a command's. The first and the last change the same protected files."""
    box.repository()
    box.host("mkdir .vscode; echo 0 | tee .envrc .vscode/tasks.json; seq 9 | tee second third; git add .; git commit -qm protected;"
             "git branch topic; sed -i 1d second third; git commit -qam on")
    inside(box, "git switch -q topic; echo 1 | tee -a .envrc .vscode/tasks.json; git commit -qam 1; echo 2 >> second; git commit -qam 2;"
                "echo 3 | tee -a .envrc .vscode/tasks.json third; git commit -qam 3")


def pause_in(box, place, pause):
    """`place` is a hook, or a file in whose merge the pause comes: there git has read the index, and will write it back."""
    if place not in ("second", "third"):
        box.write(f"ws/.git/hooks/{place}", f"#!/bin/sh\n{pause}\n", 0o755)
        return
    box.host(f"echo '{place} merge=slow' > .git/info/attributes; git config merge.slow.driver '{pause}; sed 1d %B > %A'")


def assert_all_commits_came(box):
    assert inside(box, "git status -s; git log --format=%s -4; cat .envrc .vscode/*").split() == "3 2 1 on 0 1 3 0 1 3".split()
    assert box.host("cat .envrc .vscode/*") == "0\n0\n" and pending(box) == [".envrc", ".vscode/tasks.json"]


REBASE = "git rebase -q main"
PICK = "git switch -q main; git cherry-pick main..topic"
AM = "git switch -q main; git format-patch --stdout main..topic > .git/mail; git am .git/mail"


def test_git_has_a_second_with_the_inodes_that_it_has_written(box):
    commit_on_a_branch(box)
    pause_in(box, "post-applypatch", "[ -e .git/paused ] || { touch .git/paused; sleep 0.3; }")
    done = box.sh(AM, "--workspace", box.ws)
    if done.returncode and done.report["wall_ms"] > 1000:
        pytest.skip("the machine is too busy to apply three patches within the second that sbx waits for git")
    assert done.returncode == 0 and HINT not in done.stderr, done.stderr
    assert_all_commits_came(box)


@pytest.mark.parametrize("place", ["post-commit", "second"])
@pytest.mark.parametrize("script", [REBASE, PICK], ids=["rebase", "cherry-pick"])
def test_a_slower_git_that_reads_the_index_again_goes_on(box, script, place):
    commit_on_a_branch(box)
    pause_in(box, place, UNTIL_PROTECTED + "; touch .git/paused")
    done = box.sh(script, "--workspace", box.ws)
    assert done.returncode == 0 and HINT not in done.stderr and (box.ws / ".git/paused").exists(), done.stderr
    assert_all_commits_came(box)


@pytest.mark.parametrize("ending", ["", "2>&1"], ids=["plain", "redirected"])
@pytest.mark.parametrize("place, script, status, advice, way_on", [
    ("third", f": revert; {REBASE}", "rebase in progress", "For a rebase, use --continue", "git rebase --continue"),
    ("third", PICK, "Cherry-pick currently in progress", "use --quit", "git cherry-pick --quit && git cherry-pick topic"),
    ("post-applypatch", AM, "am session", "with -3", "git am --abort && git am -3 .git/mail")], ids=["rebase", "cherry-pick", "am"])
def test_one_that_does_not_stops_and_the_hinted_way_loses_no_commit(box, place, script, status, advice, way_on, ending):
    commit_on_a_branch(box)
    pause_in(box, place, f"{IS_PROTECTED} || touch .git/in-time; {UNTIL_PROTECTED}")
    done = box.sh(f"{script} {ending}", "--workspace", box.ws)
    if not (box.ws / ".git/in-time").exists() and done.report["wall_ms"] > 1000:
        pytest.skip("the machine is too busy to reach the pause before the stand-in comes")
    hints = [hint for hint in done.report["hints"] if HINT in hint]
    assert done.returncode != 0 and len(hints) == 1 and advice in hints[0], done.stderr
    assert box.host("cat .envrc") == "0\n" and status in inside(box, "git status")
    inside(box, way_on)
    assert_all_commits_came(box)


def test_a_slow_git_that_does_not_come_back_to_the_file_gets_no_hint(box):
    commit_on_a_branch(box)
    pause_in(box, "post-commit", UNTIL_PROTECTED)
    done = box.sh("git switch -q main && git cherry-pick topic~2", "--workspace", box.ws)
    assert done.returncode == 0 and HINT not in done.stderr and pending(box) == [".envrc", ".vscode/tasks.json"]


def test_a_slow_merge_that_is_refused_gives_the_uncommitted_changes_back(box):
    """Git stashes them, resets, and applies the stash. The hook runs just before that reads the index for the last time."""
    commit_on_a_branch(box)
    inside(box, "echo staged >> .envrc; git add .envrc; echo work >> file")
    pause_in(box, "reference-transaction", UNTIL_PROTECTED)
    done = box.sh("git merge --no-edit main", "--workspace", box.ws)
    assert done.returncode == 2 and "not unstashed" not in done.stderr, done.stderr
    assert inside(box, "git status -s; tail -qn 1 .envrc file") == "M  .envrc\n M file\nstaged\nwork\n"
