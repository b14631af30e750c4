"""Copy-on-write workspaces, and sbx-ctl's diff, apply and discard."""
import os
import random
import signal
import stat
import subprocess

import pytest
from conftest import eventually


def tree(folder, files_only=False):
    found = {}
    for path in folder.rglob("*"):
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode) and files_only:
            continue
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[str(path.relative_to(folder))] = (mode & 0o170100 if files_only else mode, content)
    return found


def cow(box, script):
    return box.ok(script, "--workspace", "ws:cow", "--changes", "changes")


def ctl(box, verb, *flags):
    return box.call("sbx-ctl", verb, "changes", *flags, errors="surrogateescape")


def test_removing_everything_leaves_the_project_intact(box):
    box.repository()
    before = tree(box.ws)
    cow(box, "rm -rf * .git; echo new > made")
    assert tree(box.ws) == before
    assert cow(box, "ls -A") == "made\n"
    assert ctl(box, "discard").returncode == 0
    assert cow(box, "ls") == "file\n"


def random_edits(chance, count):
    names = ["a", "b", "c c", "é", "a/x", "a/y", "b/x", "a/x/deep", "b/x/deep"]
    steps = ["mkdir -p '{0}'", "rm -rf '{0}'", "seq {2} 3 {3} > '{0}'", "echo {2} >> '{0}'",
             "printf 'b\\0{2}' > '{0}'", "ln -s /nonexistent/{2} '{0}'", "mv -T '{0}' '{1}'",
             "chmod 7{4}0 '{0}'", "sed -i '{4}0d; s/7/seven/' '{0}'", "printf {2} > '{0}'",
             "rm -rf '{0}'; mkdir '{0}'", ": > '{0}'"]
    return "".join("(" + chance.choice(steps).format(
        *chance.sample(names, 2), chance.randrange(9), chance.randrange(200), chance.randrange(1, 8))
        + ") 2>/dev/null || true\n" for _ in range(count))


@pytest.mark.parametrize("seed", range(12))
def test_edits_through_cow_equal_direct_ones(box, seed):
    chance = random.Random(seed)
    box.host(random_edits(chance, 40) + "cp -a . ../direct; cp -a . ../patched")
    for _ in range(2):
        script = random_edits(chance, 15)
        box.host(f"cd ../direct\n{script}")
        cow(box, script)
    patch = ctl(box, "diff").stdout
    if "diff --git" in patch:
        done = box.call("git", "apply", input=patch, cwd=box.top / "patched", errors="surrogateescape")
        assert done.returncode == 0, done.stderr + patch
    assert tree(box.top / "patched", True) == tree(box.top / "direct", True)
    done = ctl(box, "apply")
    assert done.returncode == 0, done.stderr
    assert tree(box.ws) == tree(box.top / "direct")
    assert "No pending" in ctl(box, "diff").stdout


@pytest.mark.parametrize("inside, meanwhile", [
    ("echo mine > f", "echo theirs > f"), ("echo mine > new", "echo theirs > new"),
    ("rm f", "echo theirs >> f"), ("rm -r d", "echo theirs > d/late"), ("echo mine > f", "rm f")])
def test_what_changed_on_the_host_is_never_lost(box, inside, meanwhile):
    box.host("mkdir d; echo old > f; echo old > d/g")
    cow(box, inside + "; touch other")
    box.host(meanwhile)
    cow(box, "true")
    before = tree(box.ws)
    done = ctl(box, "apply")
    assert done.returncode == 1 and "conflict" in done.stderr and tree(box.ws) == before
    assert ctl(box, "apply", "--force").returncode == 0 and (box.ws / "other").exists()


def test_a_host_edit_during_a_killed_run_is_a_conflict(box):
    box.host("echo old > f")
    child = box.start("sbx-run", "--workspace", "ws:cow", "--changes", "changes", "sh", "-c",
                      "echo mine > f; echo up; sleep 30")
    child.stdout.readline()
    second = box.run("--workspace", "ws:cow", "--changes", "changes", "true")
    assert second.returncode == 125 and "in use" in second.stderr
    box.host("echo theirs > f")
    child.kill()
    assert "conflict" in ctl(box, "apply").stderr


def test_apply_follows_no_link(box):
    box.host("mkdir d ../outside; ln -s ../outside link")
    assert cow(box, "rm link; mkdir link; echo x > link/f; echo y > d/f; cat link/f d/f") == "x\ny\n"
    box.host("rmdir d; ln -s ../outside d")
    # The control: a plain copy of the same files goes through both links.
    box.host("cp ../changes/upper/link/f link/one; cp ../changes/upper/d/f d/two; rm ../outside/one ../outside/two")
    done = ctl(box, "apply")
    assert done.returncode == 1 and "conflict: d" in done.stderr
    assert ctl(box, "apply", "--force").returncode == 0
    assert tree(box.top / "outside") == {} and box.host("test ! -L d -a ! -L link; cat link/f d/f") == "x\ny\n"


def test_apply_asks_before_protected_files(box):
    box.repository()
    cow(box, "echo x > new; git add new; git commit -qm inside")
    assert ctl(box, "apply").returncode == 0 and box.host("git status -s; git log -1 --format=%s") == "inside\n"
    cow(box, "echo evil > .git/hooks/pre-commit; touch plain")
    done = ctl(box, "apply")
    assert done.returncode == 1 and "pre-commit" in done.stderr and not (box.ws / "plain").exists()
    assert ctl(box, "apply", "--yes").returncode == 0 and (box.ws / ".git/hooks/pre-commit").exists()


def test_a_killed_apply_can_be_run_again(box):
    script = "rm -r d; echo x > d; rm f; mkdir f; for i in $(seq 1500); do echo $i > f/$i; done"
    box.host(f"mkdir d; touch d/a f; cp -a . ../direct; cd ../direct; {script}")
    cow(box, script)
    child = box.start("sbx-ctl", "apply", "changes")
    assert eventually(lambda: (box.ws / "f/1").exists())
    child.send_signal(signal.SIGKILL)
    child.wait()
    done = ctl(box, "apply")
    assert done.returncode == 0, done.stderr
    assert tree(box.ws) == tree(box.top / "direct")


def test_without_a_folder_the_user_is_told_where_the_changes_are(box):
    assert box.sh("true", "--workspace", "ws:cow").stderr == ""
    assert os.listdir(box.home / ".local/state/libsandbox/changes") == []
    folder = box.sh("touch x", "--workspace", "ws:cow").stderr.split(" in ")[1].split()[0]
    assert box.call("sbx-ctl", "apply", folder).returncode == 0 and (box.ws / "x").exists()


def test_a_foreign_folder_is_never_emptied(box):
    box.write("changes/upper/precious", "x")
    assert ctl(box, "discard").returncode == 1
    assert box.run("--workspace", "ws:cow", "--changes", "changes", "true").returncode == 125
    assert (box.top / "changes/upper/precious").exists()


def test_a_worktrees_repository_is_read_only(box):
    box.repository()
    box.host("git worktree add -q ../tree")
    before = tree(box.ws)
    done = box.sh("git log --format=%s; git commit --allow-empty -m x", "--workspace", "tree:cow")
    assert done.stdout == "first\n" and done.returncode and tree(box.ws) == before


def test_names_cannot_drive_the_reviewers_terminal(me):
    cow(me, "printf '\\033[2Jx' > \"$(printf 'a\\033[2Jb')\"")
    assert "\033" not in ctl(me, "diff").stdout
    subprocess.run(["git", "apply"], input=ctl(me, "diff").stdout, text=True, cwd=me.ws, check=True)
    assert (me.ws / "a\033[2Jb").read_text() == "\033[2Jx"
