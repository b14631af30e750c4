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


def test_edits_far_apart_in_a_long_file_are_shown_one_by_one(me):
    me.host("seq 50000 > f")
    cow(me, "seq -f new%g 1900 > /tmp/new; sed -i -e '0~3000s/^/x/' -e '10000r /tmp/new' -e 30500,31999d f")
    marks = [line[0] for line in ctl(me, "diff", "--patch").stdout.splitlines()[4:]]
    assert (marks.count("+"), marks.count("-")) == (16 + 1900, 16 + 1500)
    assert patch_gives_what_apply_gives(me)


def test_git_takes_the_patch_of_files_with_nothing_in_common(me):
    me.host("seq 20000 > lines; head -c 5M /dev/zero | tr '\\0' a > line; head -c 200k /dev/urandom | tee binary > emptied")
    cow(me, "seq -f x%g 30000 > lines; sed -i s/a/b/ line; head -c 300k /dev/urandom > binary; : > emptied")
    assert patch_gives_what_apply_gives(me)


def test_gits_configuration_and_attributes_do_not_reach_the_diff(me):
    me.repository()
    me.write("home/.gitconfig", "[diff]\nnoprefix = true\n")
    me.host("echo old > f; echo '* -diff' > .gitattributes; git add f")
    cow(me, "echo new > f")
    assert "Binary files f and f differ" in me.host(f"echo new > f; HOME={me.home} git diff f; echo old > f")
    done = me.call("sh", "-c", f"cd ws; HOME={me.home} {me.programs}/sbx-ctl diff ../changes --patch")
    assert done.stdout.endswith("--- a/f\n+++ b/f\n@@ -1,1 +1,1 @@\n-old\n+new\n")


def test_without_libgit2_the_diff_names_its_package_and_all_else_works(me):
    release = me.host("pkg-config --modversion libgit2 | cut -d. -f1,2").strip()
    me.write(f"broken/libgit2.so.{release}", "no library")
    me.env["LD_LIBRARY_PATH"] = str(me.top / "broken")
    cow(me, "echo new > f")
    done = ctl(me, "diff")
    assert done.returncode == 1 and f"the package libgit2-{release}" in done.stderr
    assert "added    f" in ctl(me, "diff", "--summary").stdout
    assert ctl(me, "apply").returncode == 0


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
