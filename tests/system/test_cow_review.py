"""What `sbx-ctl diff` shows on a terminal is what `apply` will do, and what it sends to a pipe is a patch."""
import random
import re

import pytest
from conftest import SANITIZED, SHRINK
from cow_helpers import on_terminal
from test_cow import cow, ctl, tree


def patch_gives_what_apply_gives(box):
    box.host("cp -a . ../patched")
    done = box.call("sh", "-ec", f"{box.programs}/sbx-ctl diff changes > patch; cd patched; git apply ../patch")
    assert done.returncode == 0, done.stderr
    assert ctl(box, "apply", "--yes").returncode == 0
    return tree(box.top / "patched", True) == tree(box.ws, True)


@pytest.mark.parametrize("appended, shown", [
    (r"echo hidden #\r+# comment", r"+echo hidden #\015+# comment"), (r"echo hidden \033[2K", r"+echo hidden \033[2K"),
    (r"echo hidden # \0", r"+echo hidden # \000"), (r"echo \342\200\256neddih\b", r"+echo \342\200\256neddih\010")])
def test_a_terminal_shows_every_byte_and_a_pipe_gets_a_patch(box, appended, shown):
    box.host("echo one > script")
    cow(box, f"printf '{appended}\\n' >> script")
    for flags in ([], ["--patch"]):
        assert on_terminal(box, *flags).startswith(f"modified script\n@@ -1,1 +1,2 @@\n one\n{shown}\n1 pending change to ")
    assert patch_gives_what_apply_gives(box)
    assert not re.search(b"[\r\033\b]", (box.top / "patch").read_bytes())


def test_the_review_shows_modes_links_folders_and_the_repository(box):
    box.repository()
    box.host("echo key > private; chmod 600 private; mkdir -m 700 d")
    cow(box, """chmod 666 private; chmod 777 d; mkdir empty; ln -s /etc/passwd link; touch open; chmod 777 open
                echo 'echo hooked' > .git/hooks/pre-commit; head -c 70k /dev/zero > blob""")
    review = on_terminal(box)
    for expected in ("modified private (mode 600 -> 666)\n", "modified d/ (mode 700 -> 777)\n", "added    empty/\n", "added    open (mode 777)\n",
                     "added    link (link)\n@@ -0,0 +1,1 @@\n+/etc/passwd\n", "pre-commit (protected)\n@@ -0,0 +1,1 @@\n+echo hooked\n",
                     "added    blob\n! not shown, because it is binary (0 bytes -> 71680 bytes)\n", "! the contents of 1 of them are not shown\n"):
        assert expected in review
    assert "modified private (mode 600 -> 666)\n" in ctl(box, "diff", "--summary").stdout


def test_the_summary_marks_all_that_apply_asks_about(box):
    box.repository()
    box.host("mkdir checks; git config core.hooksPath checks")
    cow(box, "touch checks/pre-commit")
    assert "checks/pre-commit (protected)" in ctl(box, "diff", "--summary").stdout
    assert "checks/pre-commit is protected" in ctl(box, "apply").stderr


def test_no_name_or_content_can_pose_as_a_line_of_the_review(box):
    cow(box, r"""touch "$(printf 'a\ndeleted  x')" 'b (protected)' "$(printf 'c%69sdeleted  x')"
                 printf 'deleted  x\n%39sdeleted  x\n\t\t\t\t\tdeleted  x\n' > d""")
    review = on_terminal(box, columns=40)
    assert all(len(line.expandtabs()) <= 40 for line in review.splitlines())
    assert review.count("\n") > 10 and not re.search("^deleted", review, re.M)
    assert ctl(box, "diff", "--summary").stdout.splitlines()[:3] == [
        r'added    "a\012deleted  x"', 'added    "b (protected)"', 'added    "c' + r"\040" * 69 + r'deleted\040\040x"']
    assert patch_gives_what_apply_gives(box)


def test_errors_quote_the_names_that_a_command_chose(box):
    name = r""""$(printf 'a\033[2J')" """.strip()
    cow(box, f"mkdir {name}; touch {name}/.envrc")
    assert r'"a\033[2J/.envrc" is protected' in ctl(box, "apply").stderr
    box.host(f"touch {name}")
    assert r'conflict: "a\033[2J"' in ctl(box, "apply").stderr


@pytest.mark.parametrize("replacement", ["echo file > d", "ln -s elsewhere d"])
@pytest.mark.parametrize("folder", ["mkdir -p d/empty; touch d/f", "mkdir -p d/a/b/c d/e", "mkdir d"])
def test_git_takes_the_patch_when_a_folder_with_empty_folders_is_replaced(box, folder, replacement):
    box.host(folder)
    cow(box, f"rm -r d; {replacement}")
    assert patch_gives_what_apply_gives(box)


@pytest.mark.skipif(SANITIZED, reason="a sanitizer needs more address space than the cap")
def test_the_diff_of_many_lines_takes_memory_in_proportion(box):
    lines = "head -c 20M /dev/zero | tr '\\0' '\\n'"
    box.host(f"(echo a; {lines}; echo b) > f")
    cow(box, f"(echo c; {lines}; echo d) > f; {lines} > g")
    done = box.call("prlimit", "--as=200000000", "sh", "-ec", f"{box.programs}/sbx-ctl diff changes --patch > patch; head -n 17 patch; wc -c < patch")
    assert done.returncode == 0, done.stderr
    assert "-a\n+c\n" in done.stdout and "-b\n+d\n" in done.stdout and 40 << 20 < int(done.stdout.split()[-1]) < 41 << 20


@pytest.mark.parametrize("seed", range(20 // SHRINK))
def test_git_takes_the_hunks_of_random_edits(me, seed):
    chance = random.Random(seed)
    pieces = [b"\n", b"a\n", b"b\n", b"ab\n", b"a", b"\r\n", b"-- a\n", b"\\ x\n"]
    for number in range(150):
        old = chance.choices(pieces, k=chance.choice([0, 1, 3, 10, 60, 6000 if number < 20 else 30]))
        new = list(old)
        for _ in range(chance.choice([1, 2, 5, len(old)])):
            at = chance.randint(0, len(new))
            new[at:at + chance.randrange(3)] = chance.choices(pieces, k=chance.randrange(3))
        me.write(f"ws/{number}", b"".join(old))
        me.write(f"ws/new/{number}", b"".join(new))
    cow(me, "cp new/* .")
    assert patch_gives_what_apply_gives(me)
