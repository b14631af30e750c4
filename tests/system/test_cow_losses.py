"""A copy-on-write workspace loses nothing: not to a race with the host, a kill, a limit or a full disk."""
import hashlib
import os
import re
import stat
import subprocess

import pytest
from conftest import PYTHON, SANITIZED, SHRINK, need
from cow_helpers import COW, LiveRun, on_terminal, small_disks
from test_cow import cow, ctl, tree

DEEP = f"""{PYTHON} -c '
import os
kept = os.open(".", os.O_RDONLY)
for _ in range(25):
    os.mkdir("x" * 200)
    os.chdir("x" * 200)
os.rename("moved", "moved", src_dir_fd=kept)'"""


def applies(box, *flags):
    done = ctl(box, "apply", *flags)
    assert done.returncode == 0, done.stderr


def is_refused(box, name):
    before = tree(box.ws)
    done = ctl(box, "apply")
    return done.returncode == 1 and re.search(f"conflict: .*{name}", done.stderr) and tree(box.ws) == before


@pytest.mark.parametrize("inside", ["echo mine >> d/sub/f", "rm -r d"])
@pytest.mark.parametrize("swap", [
    "mv d d.old; mv e d", "mv d d.old; mv e d; touch d/more", "mv d/sub old; mv e/sub d", "cd ..; mv ws old; mv spare ws"])
def test_a_folder_that_the_host_swaps_during_the_run_is_a_conflict(box, inside, swap):
    box.host("mkdir -p d/sub e/sub ../spare/d/sub; echo d > d/sub/f; echo e > e/sub/f; echo spare > ../spare/d/sub/f")
    run = LiveRun(box)
    assert run.step(inside)
    box.host(swap)
    assert re.search(r"d/sub/f \(conflict", ctl(box, "diff", "--summary").stdout)
    assert run.finish()[0] == 0
    assert is_refused(box, "d/sub/f")


def test_a_swap_is_seen_in_a_workspace_of_many_folders(box):
    box.host("mkdir -p $(seq 1100) z/z/d z/z/e; echo d > z/z/d/f; echo e > z/z/e/f")
    run = LiveRun(box)
    assert run.step("echo mine >> z/z/d/f")
    box.host("cd z/z; mv d d.old; mv e d; touch d/more")
    run.finish()
    assert is_refused(box, "z/z/d/f")


def test_the_hosts_work_on_other_files_is_no_conflict(box):
    box.host("mkdir -p d/sub; echo old > d/sub/f")
    run = LiveRun(box)
    assert run.step("echo mine > d/sub/f")
    box.host("touch one d/two d/sub/three; chmod 700 d")
    run.finish()
    applies(box)
    assert box.host("cat one d/two d/sub/three d/sub/f; stat -c %a d") == "mine\n700\n"


def test_a_host_edit_while_apply_waits_for_an_answer_is_a_conflict(box):
    box.host("echo old > f")
    cow(box, "echo mine > f; touch .envrc")
    ours, theirs = os.openpty()
    child = box.start("sbx-ctl", "apply", "changes", stdin=theirs)
    assert child.stderr.read(8) == "sbx-ctl:"
    box.host("echo theirs > f")
    os.write(ours, b"y\n")
    assert child.wait() == 1 and "conflict: f" in child.stderr.read()
    assert box.host("ls -A; cat f") == "f\ntheirs\n"
    os.close(ours)
    os.close(theirs)


def test_apply_resumes_after_a_kill_at_each_step_and_a_moved_file_always_has_a_name(box):
    need("strace")
    script = "mv f g; ln -s g f; mv a z"
    box.host(f"echo precious > f; echo moved > a; cp -a . ../first; cp -a . ../direct; cd ../direct; {script}")
    states = set()
    for call, nth in [("renameat2", 1), ("renameat2", 2), ("?renameat", 1), ("unlinkat", 1), ("syncfs", 2)]:
        box.host("find . -mindepth 1 -delete; cp -a ../first/. .")
        cow(box, script)
        box.call("strace", "-e", f"inject={call}:signal=KILL:when={nth}", box.programs / "sbx-ctl", "apply", "changes")
        named = {name: content for name, (_, content) in tree(box.ws).items() if not name.startswith(".")}
        assert b"precious\n" in named.values() and b"moved\n" in named.values() and "f" in named
        states.add(frozenset(named.items()))
        applies(box)
        assert tree(box.ws) == tree(box.top / "direct")
    assert len(states) == 5


def test_a_host_edit_after_a_killed_apply_is_a_conflict(box):
    need("strace")
    box.host("echo old > f")
    cow(box, "echo mine > f; echo mine > new")
    box.call("strace", "-e", "inject=?renameat:signal=KILL", box.programs / "sbx-ctl", "apply", "changes")
    assert box.host("cat f new; echo theirs >> new") == "old\nmine\n"
    assert is_refused(box, "new")


def test_discarding_after_a_killed_apply_leaves_nothing_staged(box):
    need("strace")
    cow(box, "mkdir d; touch d/f g")
    box.call("strace", "-e", "inject=syncfs:signal=KILL", box.programs / "sbx-ctl", "apply", "changes")
    assert len(os.listdir(box.ws)) == 2
    assert ctl(box, "discard").returncode == 0 and os.listdir(box.ws) == []


def test_later_runs_work_after_the_host_renames_a_changed_file(box):
    small_disks(box, "1m", "ws", "changes")
    box.host("echo old > f")
    cow(box, "echo mine >> f")
    box.host("mv f g")
    assert cow(box, "cat f g; mkdir d; mv g d") == "old\nmine\nold\n"
    assert cow(box, "tar -cf /tmp/archive d; tar -tf /tmp/archive") == "d/\nd/g\n"


def test_apply_flushes_before_it_replaces_and_before_it_drops(me):
    need("strace")
    me.host("echo old > f; echo old > gone")
    cow(me, "echo new > f; rm gone; echo new > z")
    calls = me.call("strace", "-e", "trace=syncfs,renameat,renameat2,unlinkat", me.programs / "sbx-ctl", "apply", "changes").stderr
    assert re.findall(r'(syncfs|"z"|"f"|"gone"|"upper").* = 0', calls)[:6] == ["syncfs", '"z"', '"f"', '"gone"', "syncfs", '"upper"']


def test_a_path_that_is_too_long_is_kept_and_the_rest_is_applied(box):
    box.host("echo precious > moved")
    cow(box, f"echo one > one; {DEEP}")
    cow(box, "echo two > two")
    done = ctl(box, "diff")
    assert done.returncode == 0 and "+two" in done.stdout and "over 4000 bytes" in done.stdout and "leaves out 1 change" in done.stderr
    assert "over 4000 bytes" in on_terminal(box, columns=5000)
    done = ctl(box, "apply")
    assert done.returncode == 1 and "applied all but 1" in done.stderr and box.host("cat one two") == "one\ntwo\n"
    kept = re.search(r"kept in (\S+)\)", done.stderr)[1]
    assert cow(box, "cat one") == "one\n"
    assert box.host(f"find ../{kept} -name moved -type f -execdir cat {{}} +") == "precious\n"


def test_the_depth_of_a_tree_takes_no_stack(box):
    box.prefix = [] if SANITIZED else ["prlimit", "--stack=262144"]
    assert cow(box, f"mkdir -p {'d/' * 600}; echo made") == "made\n"
    assert "600 pending changes" in ctl(box, "diff").stdout
    applies(box)
    assert cow(box, "rm -r d") == "" and ctl(box, "apply").stdout == "Applied 600 changes.\n"


def test_a_host_folder_that_is_too_deep_to_remove_does_not_block_the_rest(box):
    box.host(f"mkdir d; cd d; touch plain; echo precious > moved; {DEEP}")
    cow(box, "rm -r d; echo file > d; echo one > one")
    done = ctl(box, "apply")
    assert done.returncode == 1 and "left out" in done.stderr
    assert box.host("cat one; find d -type f -execdir cat {} +") == "one\nprecious\n"


def test_a_huge_sparse_file_is_named_in_the_review_and_stays_sparse(box):
    cow(box, "echo start > huge; truncate -s 1100M huge; echo end >> huge; echo one > one")
    box.prefix = ["prlimit", "--as=500000000"] if not SANITIZED else []
    done = ctl(box, "diff")
    assert done.returncode == 0 and "+one" in done.stdout and "# left out huge (it has 1 GiB or more)" in done.stdout
    assert "added    huge\n! not shown, because it has 1 GiB or more" in on_terminal(box)
    applies(box)
    assert box.host("head -c 6 huge; tail -c 4 huge") == "start\nend\n"
    assert (box.ws / "huge").stat().st_size == (1100 << 20) + 4 and (box.ws / "huge").stat().st_blocks < 1000


def test_a_full_changes_disk_leaves_the_changes_usable(box):
    box.host("echo old > f; echo old > g")
    small_disks(box, "1m", "changes")
    done = box.sh("echo mine > f; echo mine > g; cat /dev/zero > fill || true", *COW)
    assert done.returncode == 0 and "is full" in done.stderr
    assert cow(box, "cat f") == "mine\n"
    assert "+mine" in ctl(box, "diff").stdout and "conflict" not in ctl(box, "diff").stdout
    box.host("echo theirs > g")
    assert is_refused(box, "g")
    box.host("echo mine > g")
    applies(box)
    assert box.host("cat f") == "mine\n" and cow(box, "echo later > f; cat f") == "later\n"


def test_a_full_workspace_is_left_as_it_was_and_a_run_can_make_room(box):
    top = small_disks(box, "1m", "ws")
    box.host("echo precious > a")
    before = tree(top / "ws")
    cow(box, "mv a z; head -c 2M /dev/urandom > big")
    done = ctl(box, "apply")
    assert done.returncode == 1 and "no space left" in done.stderr.lower() and tree(top / "ws") == before
    cow(box, "rm big")
    applies(box)
    assert box.host("ls -A; cat z") == "z\nprecious\n"


def test_a_run_whose_changes_cannot_be_recorded_fails(box):
    run = LiveRun(box)
    assert run.step("echo mine > f")
    box.host("rm -f ../changes/history; mkdir ../changes/history")
    status, errors = run.finish()
    assert status == 125 and "cannot read the records" in errors
    box.host("rmdir ../changes/history")
    applies(box)
    assert box.host("cat f") == "mine\n"


def test_no_name_is_dropped_as_applys_own(box):
    box.host("mkdir d; echo theirs > d/.sbx-apply-in-progress")
    cow(box, "echo mine > .sbx-apply-in-progress; touch d/f")
    applies(box)
    assert box.host("cat .sbx-apply-in-progress d/.sbx-apply-in-progress") == "mine\ntheirs\n"


def test_looking_changes_nothing_whatever_the_modes(box):
    box.host("mkdir locked; echo old > locked/f; chmod 500 locked")
    run = LiveRun(box)
    assert run.step("mkdir -p d/sub; echo secret > d/sub/f; chmod 0 d/sub/f d/sub d; echo new > locked/f")
    upper = box.top / "changes/upper/d"
    before = upper.stat()
    assert "+secret" in ctl(box, "diff").stdout
    assert (upper.stat().st_mode, upper.stat().st_ctime_ns) == (stat.S_IFDIR, before.st_ctime_ns)
    assert run.finish()[0] == 0
    applies(box)
    assert box.host("for path in d d/sub d/sub/f locked; do stat -c %a $path; chmod 700 $path; done; cat d/sub/f locked/f") == "0\n0\n0\n500\nsecret\nnew\n"


def test_the_summary_works_while_commands_start_churn_and_end(box):
    churn = "for i in 1 2 3 4 5; do mkdir -p t/a/b; touch t/a/b/c t/d; rm -r t; touch t; rm t; done"
    cow(box, "touch kept")
    runs = box.start("sh", "-ec", f"for i in $(seq 10); do {box.programs}/sbx-run {' '.join(COW)} sh -ec '{churn}'; done")
    looks = 0
    while runs.poll() is None or not looks:
        done = ctl(box, "diff", "--summary")
        assert done.returncode == 0 and "added    kept" in done.stdout and "deleted" not in done.stdout, done.stderr
        looks += 1
    assert runs.returncode == 0, runs.stderr.read()


def test_the_cost_follows_the_number_of_changes(me):
    need("strace")

    def syscalls(*argv):
        done = me.call("strace", "-c", "-U", "calls", me.programs / argv[0], *argv[1:], stdout=subprocess.DEVNULL,
                       env={"ASAN_OPTIONS": "detect_leaks=0"})  # The search for leaks needs ptrace itself.
        assert done.returncode == 0, done.stderr
        return int(done.stderr.split()[-2])

    def cost(count):
        me.host(f"rm -rf ./*; mkdir old; cd old; seq {count} | xargs touch")
        return [syscalls("sbx-run", *COW, "sh", "-ec", f"rm -r old; seq {count} | xargs touch"), syscalls("sbx-run", *COW, "true"),
                syscalls("sbx-ctl", "diff", "changes"), syscalls("sbx-ctl", "apply", "changes")]

    few = 500 // SHRINK
    assert all(large <= 4.2 * small for small, large in zip(cost(few), cost(4 * few)))


def fingerprint_of_the_first_release(path):
    status = path.lstat()
    stamp = f"{status.st_ino}:{status.st_size}:{status.st_ctime_ns // 10**9}.{status.st_ctime_ns % 10**9}"
    return f"f {status.st_mode:o} {hashlib.sha256(path.read_bytes()).hexdigest()} {stamp}"


@pytest.mark.parametrize("state", ["ended", "killed run", "killed apply"])
def test_a_folder_of_the_first_release_applies_whole(box, state):
    box.host("mkdir again; for name in edited gone again/old; do echo old > $name; done")
    base = {name: fingerprint_of_the_first_release(box.ws / name) for name in ("edited", "gone", "again/old")}
    base.update({"again": "d 40755", "again/new": "-", "made": "-", "made/link": "-"})
    box.write("description", f'{{\n  "version": 1,\n  "workspace": "{box.ws}"\n}}')
    box.host(f"""mkdir -p ../changes; cd ../changes; mv ../description changes.json; mkdir -p lower merged upper/again upper/made; cd upper
                 echo new > edited; echo new > again/new; ln -s ../edited made/link; mknod gone c 0 0
                 {PYTHON} -c 'import os; os.setxattr("again", "user.overlay.opaque", b"y")'""")
    if state == "killed run":
        box.host("touch ../changes/running")
    else:
        (box.top / "changes/base").write_text("".join(f"{known}\0{path}\0" for path, known in base.items()))
    if state == "killed apply":
        box.host("touch ../changes/applying; rm again/old; mkdir -m 700 made; echo ne > again/.sbx-apply-in-progress")
    assert "modified edited" in ctl(box, "diff").stdout
    applies(box)
    assert tree(box.ws) == {"edited": (0o100644, b"new\n"), "again": (0o40755, False), "again/new": (0o100644, b"new\n"),
                            "made": (0o40755, False), "made/link": (0o120777, "../edited")}
