"""A copy-on-write workspace that is a git repository."""
import re

import pytest
from conftest import need
from cow_helpers import COW, LiveRun, on_terminal
from test_cow import cow, ctl, tree

MARK = "touch $HOME/ran"


def asked_about(box):
    lines = ctl(box, "diff", "--summary").stdout.splitlines()
    return {line.split()[1] for line in lines if "(protected)" in line}


def test_what_git_would_obey_is_asked_about(box):
    box.repository()
    box.host("mkdir -p .git/modules half/objects; echo 'ref: refs/heads/main' > half/HEAD")
    cow(box, f"""git replace HEAD:file $(echo forged | git hash-object -w --stdin); git pack-refs --all
                 git update-ref refs/replace/{"1" * 40} HEAD
                 ln -s ../../elsewhere .git/modules/m; ln -s dotfiles .config; ln -s file plain; mkdir half/refs
                 git init -q --bare --template= src/deep; git -C src/deep config alias.x '!{MARK}'
                 git init -q --template= x.git/refs/r; git -C x.git/refs/r config core.fsmonitor '{MARK}'
                 mkdir .git/rebase-merge; echo 'exec {MARK}' > .git/rebase-merge/git-rebase-todo
                 echo /tmp > .git/objects/info/alternates; touch .git/info/grafts; echo . > .git/commondir""")
    assert asked_about(box) == {
        ".git/packed-refs", ".git/refs/replace/" + "1" * 40, ".git/modules/m", ".config", "half/refs/", "src/deep/HEAD", "src/deep/config",
        "x.git/refs/r/.git/config", ".git/rebase-merge/git-rebase-todo", ".git/objects/info/alternates", ".git/info/grafts", ".git/commondir"}
    done = ctl(box, "apply")
    assert done.returncode == 1 and "is protected" in done.stderr
    assert box.host("git show HEAD:file; ls") == "one\nfile\nhalf\n"
    assert ctl(box, "apply", "--yes").returncode == 0
    assert box.host("git show HEAD:file; git -C src/deep x; ls ~") == "forged\nran\n"


def test_settings_that_run_nothing_need_no_question(box):
    box.repository()
    box.host("""git config alias.mine '!echo "a;b"'""")
    cow(box, """git remote add origin https://example.org/a.git; git remote add fork git@example.org:me/a.git
                git update-ref refs/remotes/origin/main HEAD; git checkout -qb f origin/main; git sparse-checkout set src; git init -q sub""")
    done = ctl(box, "apply")
    assert done.returncode == 0, done.stderr
    assert box.host("git config branch.f.remote; git sparse-checkout list; git mine") == "origin\nsrc\na;b\n"


def test_any_other_change_of_settings_is_asked_about(me):
    start = "[core]\n\tbare = false\n[protocol]\n\tallow = never\n[user]\n"
    texts = [start + ending for ending in (
        "[core]\n\tfsmonitor = x\n", "[core] fsmonitor = x\n", "[core]\n\tfsmonitor\n", "[include]\n\tpath = ../x\n", "\tname = a\r[core]\n",
        '[remote "o"]\n\turl = ext::sh\n', '[remote "o"]\n\turl = ../bare\n', '[remote "o"]\n\turl = ssh://-oProxyCommand/x\n',
        '[remote "o"]\n\tfetch = refs/heads/*:refs/replace/*\n', '[branch "b"]\n\tremote = ./bare\n', '[alias "x\\"]\n\tname = x\n',
        '[alias]\n\tname = !x\n', "\tname = a\0\n[core]\n\tpager = x\n")]
    texts += ["[core]\n\tbare = false\n", start.replace("[protocol]", "[user]\n\tname = a\\\n[protocol]"), start.replace("protocol", "other")]
    for number, text in enumerate([*texts, start + "\tname = Harmless\n"]):
        me.write(f"ws/{number}/.git/config", start)
        me.write(f"ws/{number}/new", text)
    cow(me, "for folder in *; do cp $folder/new $folder/.git/config; done")
    assert asked_about(me) == {f"{number}/.git/config" for number in range(len(texts))}


def commit(name):
    return f"mkdir -p $(dirname {name}); echo {name} >> {name}; git add {name}; git commit -qm {name}\n"


REFRESH = 'touch -d @$(($(stat -c %Y file) - 9)) file; was=$(cksum .git/index); git status -s; [ "$was" != "$(cksum .git/index)" ]\n'
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now\n"


def apply(box, *flags):
    """Applies, and returns the commands that the output suggests."""
    done = ctl(box, "apply", *flags)
    assert done.returncode == 0, done.stderr
    assert box.host("git fsck --no-dangling 2>&1; find . -name '.sbx-apply-*'") == ""
    return re.findall(": ((?:git|cp) .*)", done.stderr)


def subjects(box, revision="HEAD"):
    return box.host(f"git log --no-merges --format=%s {revision}").split()


def both(box, commands, hosts, during=False):
    if during:
        run = LiveRun(box)
        assert run.step(f"set -e; {commands}")
        box.host(hosts)
        assert run.finish()[0] == 0
    else:
        cow(box, commands)
        box.host(hosts)


@pytest.mark.parametrize("during", [False, True])
def test_the_hosts_git_status_is_no_conflict(box, during):
    box.repository()
    if not during:
        box.host("touch staged; git add staged")
    both(box, commit("new"), REFRESH, during)
    assert apply(box) == []
    assert subjects(box) == ["new", "first"] and box.host("git status -s") == ""


@pytest.mark.parametrize("during", [False, True])
def test_the_commands_git_status_is_no_conflict(me, during):
    me.repository()
    both(me, REFRESH + "touch edit", commit("mine"), during)
    assert apply(me) == []
    assert subjects(me) == ["mine", "first"] and me.host("git status -s") == "?? edit\n"


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_when_both_commit_the_commands_work_is_a_branch_to_merge(box, flags):
    box.repository()
    box.host("seq 20 > shared; mkdir old; touch old/a; git add .; git commit -qm second")
    cow(box, "sed -i 1d shared; git rm -qr old; git add shared;" + commit("src/theirs") + "touch uncommitted")
    box.host("sed -i 20d shared; git add shared;" + commit("mine") + "touch staged; git add staged")
    state = "cat .git/HEAD .git/logs/HEAD .git/logs/refs/heads/main; git rev-parse main; git ls-files -s"
    before = box.host(state)
    summary = ctl(box, "diff", "--summary").stdout
    [merge] = apply(box, *flags)
    assert merge in summary and "modified shared (only in the command's commit)" in summary
    assert box.host(state) == before and box.host("git status -s; ls") == "A  staged\n?? uncommitted\nfile\nmine\nold\nshared\nstaged\nuncommitted\n"
    box.host(f"git commit -qm staged; {merge}")
    assert set(subjects(box)) == {"first", "second", "mine", "staged", "src/theirs"}
    assert box.host("cat shared; ls") == box.host("seq 2 19") + "file\nmine\nshared\nsrc\nstaged\nuncommitted\n"


@pytest.mark.parametrize("start, commands, hosts, during", [
    ("", commit("theirs"), commit("mine"), True),
    ("git gc -q", commit("theirs"), commit("mine") + PRUNE, False),
    ("git config core.logAllRefUpdates false; rm -r .git/logs; git gc -q", commit("theirs"), "git commit -q --allow-empty -m mine; git gc -q", False),
    ("", commit("theirs") + PRUNE, commit("mine"), False),
    ("", commit("theirs") + PRUNE, commit("mine") + PRUNE, False),
    ("", "git checkout -qb fix/a;" + commit("theirs"), "git branch fix;" + commit("mine"), False),
    ("", "git checkout -qb fix;" + commit("theirs"), "git branch fix/a;" + commit("mine"), False),
    ("", "git checkout -qb topic/a;" + commit("theirs"), commit("mine"), False),
    ("", "git checkout -q --detach;" + commit("theirs"), commit("mine"), False),
    ("", commit("theirs"), "git checkout -qb other;" + commit("mine"), False),
    ("git branch b", "git checkout -q b;" + commit("theirs"),
     "git worktree add -q ../tree b; cd ../tree;" + commit("mine") + "cd ../ws; git merge -q b", False),
], ids=["during", "host-gc", "no-reflog", "command-gc", "both-gc", "name-below", "name-above", "new-branch", "detached", "host-switches", "worktree"])
def test_the_persons_checkout_stays_and_the_named_merge_works(me, start, commands, hosts, during):
    me.repository()
    me.host(start)
    both(me, commands, hosts, during)
    state = "cat .git/HEAD; git rev-parse HEAD; git reflog; git status -s"
    before = me.host(state)
    [merge] = apply(me)
    assert me.host(state) == before
    me.host(merge)
    assert sorted(subjects(me)) == ["first", "mine", "theirs"]


@pytest.mark.parametrize("commands, branch", [("", "feature"), ("git switch -qc topic;", "topic")])
def test_the_persons_commits_on_a_branch_that_they_have_left_are_not_the_commands(me, commands, branch):
    me.repository()
    me.host(commit("gone") + "git switch -qc feature; git rm -q gone; echo edit >> file; git add file;" + commit("mine"))
    cow(me, commands + commit("theirs"))
    me.host("git switch -q main")
    assert apply(me) == [f"git merge {branch}"] and me.host("git status -s; ls") == "file\ngone\n"
    assert me.host(f"git merge -q {branch}; ls; cat file") == "file\nmine\ntheirs\none\nedit\n"


@pytest.mark.parametrize("commands, hosts", [
    ("git gc -q", "git gc -q"), ("", "git reset -q"), ("touch .git/index.lock .git/refs/heads/main.lock", ""),
    ("", "git gc -q"), ("", "rm -r ../changes/former;" + REFRESH),
    (PRUNE, "git branch side $(git commit-tree -m mine HEAD^{tree})"), ("", "git hash-object -w --stdin < ../changes/upper/theirs")])
def test_a_branch_that_only_the_command_moved_is_taken(me, commands, hosts):
    me.repository()
    both(me, commit("theirs") + commands, hosts)
    assert apply(me) == []
    assert subjects(me) == ["theirs", "first"] and me.host("git status -s; find .git -name '*.lock'") == ""


@pytest.mark.parametrize("commands, hosts", [("git checkout -q b", "git branch -f b main"), ("git checkout -q b", "git branch -D b"),
                                             ("git reset -q --hard HEAD~", commit("mine"))])
def test_a_command_that_went_to_an_older_commit_does_not_revert_the_host(me, commands, hosts):
    me.repository()
    me.host("git branch b;" + commit("second"))
    both(me, commands, hosts)
    assert apply(me) == []
    assert me.host("git status -sb") == "## main\n"


@pytest.mark.parametrize("hosts", [commit("mine"), REFRESH], ids=["commit", "status"])
def test_an_apply_that_is_killed_at_each_rename_comes_to_the_same_end(me, hosts):
    need("strace")
    me.repository()
    me.host("git gc -q")
    both(me, commit("theirs") + "touch uncommitted", hosts, during=True)
    killed = ["strace", "-o", "/dev/null", "-e", "inject=?renameat,renameat2:signal=KILL:when=2", me.programs / "sbx-ctl", "apply", "changes"]
    kills = next(count for count in range(30) if me.call(*killed, env={"ASAN_OPTIONS": "detect_leaks=0"}).returncode == 0)
    assert kills >= 2 and apply(me) == [] and me.host("git status -s") == "?? uncommitted\n"
    branches = me.host("git for-each-ref --format='%(subject)'").split()
    assert branches == (["theirs"] if hosts == REFRESH else ["mine", "theirs"])


def test_tags_and_stashes_of_both_sides_are_kept(me):
    me.repository()
    both(me, "git tag -am theirs v1; git tag v2; for n in 1 2; do echo $n > file; git stash -q; done", "git tag -am mine v1; echo mine > file; git stash -q")
    *stashes, tag = apply(me)
    assert "theirs" in me.host(tag) and me.host("git tag -l --format='%(subject)' v1 v2") == "mine\nfirst\n"
    assert [me.host(f"{take} -q; cat file; git checkout -q file") for take in [*stashes, "git stash pop"]] == ["1\n", "2\n", "mine\n"]


def test_a_submodule_keeps_both_commits(me):
    me.repository()
    me.host("git clone -q . ../library; git -c protocol.file.allow=always submodule add -q ../library sub; git commit -qm sub")
    both(me, "cd sub; git config user.name T; git config user.email t@example.org;" + commit("theirs"), "cd sub;" + commit("mine"))
    [merge] = apply(me)
    assert me.host(f"cd sub; git log -1 --format=%s; git log -1 --format=%s {merge.split()[-1]}; git fsck --no-dangling") == "mine\ntheirs\n"


@pytest.mark.parametrize("damage", ["echo junk > .git/index", "echo junk > .git/logs/HEAD; echo junk > .git/refs/heads/main",
                                    "for f in $(git rev-parse HEAD | sed 's,..,.git/objects/&/,'); do rm -f $f; mkfifo $f; done"],
                         ids=["index", "refs", "objects"])
def test_a_damaged_repository_is_a_conflict_with_the_hosts_commit(me, damage):
    me.repository()
    both(me, commit("theirs") + damage, commit("mine"))
    before = tree(me.ws)
    assert "(conflict" in on_terminal(me)
    assert "conflict" in ctl(me, "apply").stderr and tree(me.ws) == before


def test_an_object_that_the_host_has_cannot_be_forged(box):
    box.repository()
    path = "$(git rev-parse {} | sed 's,..,.git/objects/&/,')"
    forged = path.format("$(echo forged | git hash-object -w --stdin)")
    assert cow(box, f"cp -f {forged} {path.format('HEAD:file')}; git show HEAD:file") == "forged\n"
    apply(box)
    assert box.host("git show HEAD:file") == "one\n"


@pytest.mark.parametrize("commands, hosts, reason", [
    (commit("theirs"), "git commit -q --amend -m other;" + PRUNE, "lacks objects"),
    ("git checkout -qb b;" + commit("theirs") + "git checkout -q main; git merge --no-ff --no-commit b", commit("mine"), "MERGE_HEAD"),
    ("rm -rf .git; git init -q", commit("mine"), "both sides changed it"),
], ids=["pruned-parent", "unfinished-merge", "replaced"])
def test_what_cannot_be_merged_is_refused_even_with_force(me, commands, hosts, reason):
    me.repository()
    both(me, commands, hosts)
    before = tree(me.ws)
    assert "git merge" not in ctl(me, "diff", "--summary").stdout
    done = ctl(me, "apply", "--force", "--yes")
    assert done.returncode == 1 and "conflict" in done.stderr and reason in done.stderr
    assert tree(me.ws) == before


def test_content_that_is_only_staged_is_a_conflict_with_the_hosts_index(me):
    me.repository()
    both(me, "echo staged > file; git add file; echo later > file", commit("mine"))
    assert "conflict: .git/index has a version of file that the command only staged; --force keeps your index" in ctl(me, "apply").stderr
    apply(me, "--force")
    assert me.host("git status -s; cat file") == " M file\nlater\n"


def test_without_libgit2_two_commits_are_a_conflict_that_says_why(me):
    me.repository()
    both(me, commit("theirs"), commit("mine"))
    release = me.host("pkg-config --modversion libgit2 | cut -d. -f1,2").strip()
    me.write(f"broken/libgit2.so.{release}", "no library")
    done = me.call("sbx-ctl", "apply", "changes", "--force", env={"LD_LIBRARY_PATH": str(me.top / "broken")})
    assert done.returncode == 1 and "conflict" in done.stderr and "libgit2, which is missing" in done.stderr
    assert len(apply(me)) == 1


def test_the_review_shows_sources_first_and_folds_the_rest(box):
    box.repository()
    box.host("printf 'build/\nvendor/\nforced/\n' > .gitignore; mkdir vendor; touch vendor/tracked; git add -f .; git commit -qm ignore")
    cow(box, commit("src/a") + """mkdir -p build/deep forced src/build hidden; touch build/deep/1 build/2 src/build/3 forced/f hidden/h
                                  echo hidden/ >> .gitignore; git add -f forced; echo edit > vendor/tracked; echo obeyed > build/.envrc
                                  echo hooked > .git/hooks/pre-commit; git remote add origin https://example.org/a""")
    review = on_terminal(box)
    assert re.findall("^(?:added|modified|folded) +([^ \n]*)", review, re.M) == [
        ".gitignore", "forced/", "forced/f", "hidden/", "hidden/h", "src/", "src/a", "vendor/tracked",
        ".git/config", ".git/hooks/pre-commit", "build/.envrc", ".git/", "build/", "src/build/"]
    assert "+obeyed\n" in review and "+hooked\n" in review and "folded   build/ (4 changes, ignored by git" in review
    piped = ctl(box, "diff").stdout
    assert "added    build/deep/1\n" in piped and "modified .git/index\n" in piped and "diff --git a/build/2 " in piped


@pytest.mark.parametrize("during", [False, True])
def test_a_commit_from_an_older_index_does_not_undo_the_hosts_unseen(me, during):
    me.repository()
    both(me, "touch theirs; git add theirs", "echo mine >> file; git add file;" + commit("mine"), during)
    cow(me, "git commit -qm theirs")
    review = on_terminal(me)
    assert "deleted  mine (only in the command's commit) (conflict" in review and "\n one\n-mine\n" in review
    assert "file has a change of yours that merging the command's commit would undo" in ctl(me, "apply").stderr
    assert "has changes that its files lack" in ctl(me, "apply", "--force").stderr
    assert me.host("cat file mine") == "one\nmine\nmine\n"


@pytest.mark.parametrize("hosts", ["", commit("mine")], ids=["taken", "merged"])
def test_what_is_only_in_the_commit_is_reviewed_and_asked_about(me, hosts):
    me.repository()
    both(me, """mkdir bare; echo obeyed | tee .envrc bare/HEAD; echo bad >> file; git add .; git commit -qm theirs
                rm -r .envrc bare; git checkout -q HEAD~ -- file; git reset -q; git reflog delete HEAD@{0} HEAD@{0}""", hosts)
    review = on_terminal(me)
    assert "+obeyed\n" in review and "modified file (only in the command's commit)\n@@ -1,1 +1,2 @@\n one\n+bad\n" in review
    assert asked_about(me) == {".envrc", "bare/HEAD"} and ".envrc is protected" in ctl(me, "apply").stderr
    assert ctl(me, "diff", "--patch").stdout == ""


def test_refs_and_stashes_that_the_command_drops_are_named_with_their_ids(me):
    me.repository()
    me.host("git checkout -qb wip;" + commit("wip") + "git branch back; git checkout -q main; echo s >> file; git stash -q")
    before = me.host("git for-each-ref")
    cow(me, "git branch -D wip; git branch -f back main; git stash clear")
    review = on_terminal(me, columns=60)
    steps = apply(me)
    assert len(steps) == 3 and all(f" {step}\n" in review for step in steps) and me.host("git for-each-ref") != before
    assert me.host("\n".join([*steps, "git for-each-ref"])) == before


def test_a_file_is_left_to_the_merge_only_if_that_brings_it(me):
    me.repository()
    me.host(commit("second") + "echo junk >> file")
    both(me, "git reset -q --hard HEAD~", commit("mine"))
    assert "deleted  second (the host's stays)" in ctl(me, "diff", "--summary").stdout
    assert "which lacks commits of yours" in ctl(me, "apply").stderr
    assert me.host("git status -s; cat file second") == "one\nsecond\n"


def test_the_printed_steps_give_the_commands_files(me):
    need("git-lfs")
    me.repository()
    me.host("git lfs install --local; printf '*.bat eol=crlf\n*.bin filter=lfs\n' > .gitattributes; git add .;" + commit("c") + commit("d/x"))
    both(me, r"""printf 'a\r\n' > a.bat; echo big > a.bin; touch -d '9 seconds ago' a.*; rm -r c d; mkdir c; echo y > c/y; echo d > d
                 echo two >> file; git add -A;""" + commit("src/new") + "echo three | tee -a file src/new c/untracked", commit("mine"))
    assert "modified file (set aside until you merge)" in ctl(me, "diff", "--summary").stdout
    merge, copy = apply(me)
    assert me.host("git status -s") == ""
    me.host(merge)
    assert me.host("git status -s; cat a.bin c/y d; wc -c < a.bat") == "big\ny\nd\n3\n"
    assert me.host(f"{copy}; git status -s; cat file") == " M file\n M src/new\n?? c/untracked\none\ntwo\nthree\n"


def test_a_shallow_clone_has_a_merge_base_too(me):
    me.env["ASAN_OPTIONS"] = "detect_leaks=0"  # libgit2 1.5 does not free its queue when its walk meets a missing parent.
    me.repository()
    me.host(commit("second") + "git clone -q --depth 1 file://$PWD ../short; cp .git/config ../short/.git; rm -rf .git; mv ../short/.git .")
    both(me, commit("theirs"), commit("mine"))
    assert re.findall("^[a-z]+ +([a-z]+) ", ctl(me, "diff", "--summary").stdout.split("note ")[0], re.M) == ["theirs"]
    me.host(*apply(me))
    assert sorted(subjects(me)) == ["mine", "second", "theirs"]


def test_the_hosts_settings_are_never_dropped(me):
    me.repository()
    me.host("chmod 600 .git/config")
    both(me, "git config branch.theirs.remote origin", "git config branch.mine.remote origin")
    apply(me)
    assert me.host("git config branch.theirs.remote; git config branch.mine.remote; stat -c %a .git/config") == "origin\norigin\n600\n"
    both(me, "git config alias.x '!true'", "git config branch.other.remote origin")
    assert ".git/config is protected" in ctl(me, "apply").stderr
    me.host("git config alias.mine status")
    assert "--force keeps your settings" in ctl(me, "apply").stderr
    before = me.host("cat .git/config")
    apply(me, "--force", "--yes")
    assert me.host("cat .git/config") == before


def test_apply_waits_for_the_hosts_git(me):
    me.repository()
    both(me, commit("theirs"), "touch .git/index.lock")
    assert ".git/index.lock exists" in ctl(me, "apply", "--force").stderr and subjects(me) == ["first"]
    me.host("rm .git/index.lock")
    assert apply(me) == [] and subjects(me) == ["theirs", "first"]


@pytest.mark.parametrize("commands, hosts, steps, refs", [
    # An older git writes packed-refs whenever it deletes a branch, and a newer one only removes the file.
    ("git branch -D old; touch .git/packed-refs;" + commit("theirs"), "git gc -q", ["update-ref"], "main stash"),
    ("git gc -q", "git stash pop -q; git branch -D old", [], "main"),
    ("echo 2 > file; git stash -q", "git stash pop -q", ["stash"], "main old sbx"),
    (commit("theirs"), "git branch -m trunk", ["merge"], "old sbx trunk stash"),
], ids=["host-gc", "command-gc", "popped", "renamed"])
def test_what_one_side_removed_does_not_come_back(me, commands, hosts, steps, refs):
    me.repository()
    me.host("git branch old; echo 1 > file; git stash -q")
    both(me, commands, hosts)
    assert "your main stays" not in ctl(me, "diff", "--summary").stdout
    assert [step.split()[1] for step in apply(me)] == steps
    assert me.host("git for-each-ref --format='%(refname:short)' | cut -d- -f1").split() == refs.split()


def test_a_deleted_branch_that_the_host_has_packed_since_is_named(me):
    me.repository()
    me.host("git branch old")
    both(me, "rm .git/refs/heads/old;" + commit("theirs"), "git gc -q")
    assert apply(me) == ["git update-ref -d refs/heads/old"]


@pytest.mark.parametrize("commands", ["", "echo 2 > other; git add other; git commit -qm theirs", "echo 2 >> file; git commit -qam theirs"])
def test_an_edit_of_an_older_version_is_a_conflict(me, commands):
    me.repository()
    me.host("git branch old; echo committed >> file; git commit -qam later")
    both(me, f"git switch -q old; {commands}\necho edit >> file", commit("mine"))
    assert "conflict: file was edited at a commit that lacks a change of yours" in ctl(me, "apply").stderr
    assert me.host("git status -s; cat file") == "one\ncommitted\n"


@pytest.mark.parametrize("commands", [
    "echo 2 >> file; git commit -qam theirs; rm file", commit("new") + "git mv new other", "echo 2 >> file; git commit -qam theirs; echo one > file",
    "git rm -q --cached file; echo file > .gitignore; git add .gitignore; git commit -qm theirs", commit("key") + "chmod 600 key",
], ids=["removed", "renamed", "undone", "untracked", "private"])
def test_the_printed_steps_end_in_the_commands_last_state(me, commands):
    state = "for name in file new other key; do [ ! -e $name ] || { stat -c '%n %a' $name; cat $name; }; done"
    me.repository()
    expected = me.host(f"cp -a . ../outside; cd ../outside; {commands}\n{state}")
    both(me, commands, commit("mine"))
    me.host("\n".join(apply(me)))
    assert me.host(state) == expected


def test_no_name_that_needs_quotes_is_in_a_step(me):
    me.repository()
    both(me, "touch '$(touch ran)'; git add .; git commit -qm theirs; rm ./*ran*", commit("mine"))
    assert "after the merge, remove" in ctl(me, "diff", "--summary").stdout
    assert [step.split()[1] for step in apply(me)] == ["merge"]


@pytest.mark.parametrize("start, commands, hosts, notes", [
    ("echo local > .gitignore", "echo theirs > local; git add -f local; git commit -qm theirs", "echo mine > local;" + commit("mine"),
     ["your main stays", "before the merge, move away"]),
    ("", "echo 2 >> file; git commit -qam theirs", commit("mine") + "echo 3 >> file", ["your main stays", "before the merge, commit or stash"]),
    (commit("second"), "git commit -q --amend -m reworded", commit("mine") + "echo 3 >> second", ["your main stays"]),
    ("git switch -qc wip;" + commit("wip") + "git switch -q main", "git switch -q wip", commit("mine"), ["your HEAD stays, and the command ended on wip"]),
], ids=["ignored", "edited", "amended", "no-commit"])
def test_the_notes_say_what_is_in_the_merges_way_and_no_more(me, start, commands, hosts, notes):
    me.repository()
    me.host(start)
    both(me, commands, hosts)
    said = re.findall("^note +(.*)", ctl(me, "diff", "--summary").stdout, re.M)
    assert len(said) == len(notes) and all(map(str.startswith, said, notes)), said


def test_a_dropped_ref_whose_name_needs_quotes_gets_its_id_and_no_step(me):
    me.repository()
    me.host("git branch '$(>ran)'")
    cow(me, "git branch -D '$(>ran)'")
    assert me.host("git rev-parse HEAD").strip() in ctl(me, "diff", "--summary").stdout.split("note ")[1]
    assert apply(me) == []


def test_a_local_clone_gets_a_hint_that_works(me):
    me.repository()
    done = me.run(*COW, "git", "clone", ".", "copy")
    assert done.returncode == 0 or "--no-hardlinks" in done.stderr
    assert me.ok("git clone -q --no-hardlinks . other; cat other/file", *COW) == "one\n"
