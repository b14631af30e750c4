"""What later runs read, and what a build on the host makes of applied files."""
import os

import pytest
from conftest import need
from cow_helpers import COW, small_disks
from test_cow import cow, ctl, tree

LISTING = r"find . -printf '%p %y %m %l\n' | sort; find . -type f | sort | xargs -r cat"
REMAKE = "cp -a d /tmp/d; rm -r d; cp -a /tmp/d d"
MAKEFILE = r"printf 'out: src\n\tcp src out\n' > Makefile"


def applies(box):
    done = ctl(box, "apply")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("inside", ["touch d/e/s", ": >> d/e/s", "echo other > d/e/s; echo v1 > d/e/s", "ln d/e/s t; rm t", REMAKE])
@pytest.mark.parametrize("outside", [
    "echo v2 > d/e/s", "rm d/e/s", "chmod 600 d/e/s; chmod 500 d/e; chmod 750 d .", "rm -r d", "rm -r d/e; echo file > d/e"])
def test_what_a_command_only_copied_does_not_hide_the_hosts_later_edit(box, inside, outside):
    box.host("mkdir -p d/e; echo v1 > d/e/s; echo other > d/other")
    cow(box, inside)
    box.host(outside)
    assert ctl(box, "diff").stdout == "No pending changes.\n"
    assert cow(box, LISTING) == box.host(LISTING)
    assert ctl(box, "apply").stdout == "Applied 0 changes.\n"


def test_a_later_run_can_change_the_hosts_new_version_even_back_to_the_old(box):
    box.host("echo v1 > s")
    cow(box, "touch s; ln s link")
    box.host("echo v2 > s")
    cow(box, "cp s out; echo v1 > s")
    applies(box)
    assert box.host("cat out s link") == "v2\nv1\nv1\n"


def test_a_change_that_the_host_made_too_hides_nothing_afterwards(box):
    box.host("echo old > gone; echo old > f")
    cow(box, "rm gone; echo new > f; touch pending")
    box.host("rm gone; echo new > f")
    cow(box, "true")
    box.host("echo back > gone; echo newer > f")
    assert cow(box, "cat gone f") == "back\nnewer\n"


def remake_folder(box):
    box.host("rm -rf ./*; mkdir -p d/e; for name in s gone e/s e/gone; do echo v1 > d/$name; done")
    cow(box, f"{REMAKE}; rm d/gone d/e/gone; echo mine > d/new; chmod 500 d/e")
    box.host("echo v2 > d/s; echo v2 > d/e/s")


def check_remade_folder(box):
    assert cow(box, "find d -type f | sort | xargs grep .") == "d/e/s:v2\nd/new:mine\nd/s:v2\n"
    assert ctl(box, "diff", "--summary").stdout.splitlines()[:-1] == [
        "modified d/e/ (mode 755 -> 500)", "deleted  d/e/gone", "deleted  d/gone", "added    d/new"]


def test_a_remade_folder_lets_in_the_hosts_edit_and_keeps_its_removals(box):
    remake_folder(box)
    check_remade_folder(box)
    cow(box, "echo again > d/gone")
    applies(box)
    assert box.host("cat d/gone; ls d/e") == "again\ns\n"


@pytest.mark.parametrize("call, nth", [("mknodat", 1), ("mknodat", 2), ("fsetxattr", 1), ("fremovexattr", 1), ("fremovexattr", 2), ("fallocate", 2)])
def test_a_kill_while_copies_are_dropped_loses_nothing(box, call, nth):
    need("strace")
    remake_folder(box)
    done = box.call("strace", "-e", f"inject={call}:signal=KILL:when={nth}", box.programs / "sbx-run", *COW, "true")
    assert "killed by SIGKILL" in done.stderr and not (box.top / "changes/running").exists()
    check_remade_folder(box)


def test_a_copy_is_dropped_on_a_full_disk_too(box):
    box.host("touch s")
    small_disks(box, "1m", "changes")
    cow(box, "touch s")
    box.sh("cat /dev/zero > fill", *COW)
    box.host("echo v2 > s")
    assert cow(box, "cat s") == "v2\n"


def test_a_touch_makes_the_next_run_rebuild(box):
    box.host(f"echo 1 > src; {MAKEFILE}; make; touch -d '1 hour ago' src out")
    assert "up to date" in cow(box, "make; touch src")
    assert cow(box, "make") == "cp src out\n"


@pytest.mark.parametrize("edit", ["sed -i s/1/2/ src", "echo 2 > src; touch -d 2001-01-01 src", "rm src; echo 2 > src; chmod +x src"])
def test_the_host_rebuilds_what_it_built_from_the_old_content(box, edit):
    box.host(f"echo 1 > src; {MAKEFILE}")
    cow(box, edit)
    box.host("make")
    applies(box)
    assert box.host("make -s; cat out") == "2\n"


def test_applied_files_keep_their_order_and_a_new_files_chosen_time(box):
    box.host("echo 1 > src; echo 1 > mode; touch -d 2002-01-01 mode")
    cow(box, "for name in z src b a; do sleep 0.02; echo 2 > $name; done; touch -r a twin; touch -d @1000 old; touch -d 2100-01-01 future; chmod +x mode")
    kept = {name: (box.top / "changes/upper" / name).stat().st_mtime_ns for name in ("z", "old", "future", "mode")}
    box.host("touch before")
    applies(box)
    box.host("touch after")
    times = {name: (box.ws / name).stat().st_mtime_ns for name in tree(box.ws)}
    assert times["before"] < times["src"] < times["b"] < times["a"] == times["twin"] < times["after"]
    assert kept.items() <= times.items()


def test_a_new_build_stays_stale_against_the_hosts_later_edit(box):
    box.host(f"echo 1 > src; {MAKEFILE}")
    cow(box, "make")
    box.host("sleep 0.02; echo 2 > src")
    applies(box)
    assert box.host("make -s; cat out") == "2\n"


def test_a_name_cannot_pass_for_sbxs_words(box):
    name = "nothing here. Apply the ordinary changes? [y N] (not"
    cow(box, f"mkdir '{name}'; echo 1 > '{name}/.envrc'; echo mine > 'a, b changed'")
    assert f'"{name}/.envrc" is protected' in ctl(box, "apply").stderr
    ours, theirs = os.openpty()
    child = box.start("sbx-ctl", "apply", "changes", stdin=theirs)
    os.write(ours, b"n\n")
    assert f'obeys "{name}/.envrc". Apply' in child.stderr.read() and child.wait() == 1
    os.close(ours)
    os.close(theirs)
    box.host("echo theirs > 'a, b changed'")
    assert 'conflict: "a, b changed" changed on the host' in ctl(box, "apply").stderr
