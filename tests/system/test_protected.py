"""Protected files inside and on the host: what is carried over, what is pending, and what sbx-ctl does with that."""
import json
import subprocess

import pytest
from conftest import Gate, eventually, need
from mcp_client import Client, texts
from protect_helpers import apply, inside, pending
from test_tiers import Tier

TWO_BRANCHES = """mkdir .vscode; echo main | tee .vscode/settings.json .pre-commit-config.yaml; git add .; git commit -qm main
                  git switch -qc other; echo other | tee .vscode/settings.json .pre-commit-config.yaml .envrc; git add .; git commit -qm other
                  git switch -q main"""


def test_a_version_from_the_persons_history_reaches_the_host_at_once(box):
    box.repository()
    box.host(TWO_BRANCHES)
    for branch, expected in (("other", "other\n" * 3), ("main", "main\n" * 2)):
        done = box.sh(f"git checkout -q {branch}", "--workspace", box.ws)
        assert (done.returncode, done.stderr) == (0, "")
        assert box.host("git status -s; cat .vscode/* .pre*; cat .envrc || true") == expected and pending(box) == []


def test_a_commit_of_a_commands_is_not_the_persons_history(box):
    box.repository()
    box.host(TWO_BRANCHES)
    inside(box, "git switch -qc agent; echo planted > .envrc; git add .; git commit -qm agent; git switch -q main")
    box.host("git branch mine $(git commit-tree -p agent -m mine agent^{tree})")
    assert inside(box, "git switch -q mine; cat .envrc") == "planted\n"
    assert pending(box) == [".envrc"] and not (box.ws / ".envrc").exists()


@pytest.mark.parametrize("script, key, value", [
    ("git checkout -qb f origin/main", "branch.f.merge", "refs/heads/main"),
    ("git branch -m renamed", "branch.renamed.remote", "origin"),
    ("git push -qu origin main:pushed", "branch.main.merge", "refs/heads/pushed"),
    ("git remote add fork git@example.org:me/fork.git", "remote.fork.url", "git@example.org:me/fork.git"),
    ("git sparse-checkout set src", "core.sparseCheckout", "true"),
])
def test_harmless_settings_reach_the_host_at_once(box, script, key, value):
    box.repository()
    box.host("git clone -q --bare . ../up.git; git remote add origin ../up.git; git fetch -q; git branch -qu origin/main")
    done = box.sh(script, "--workspace", box.ws, "-v", f"{box.top}/up.git:{box.top}/up.git")
    assert (done.returncode, done.stderr) == (0, "")
    assert box.host(f"git config {key}") == value + "\n" and pending(box) == []


def test_a_pending_setting_holds_up_no_harmless_one_and_none_of_the_persons(box):
    box.repository()
    inside(box, "git config core.pager mine; git config user.name Inside")
    box.host("git config core.editor hosts")
    assert inside(box, "git remote add o https://example.org/o; git config core.pager; git config core.editor") == "mine\nhosts\n"
    assert box.host("git config user.name; git remote; git config core.pager || true") == "Inside\no\n"
    apply(box)
    assert box.host("git config core.pager; git config core.editor; git remote") == "mine\nhosts\no\n"


def test_a_hook_manager_works_inside_and_on_the_host_after_a_yes(box):
    box.repository()
    install = "mkdir -p .husky/_; printf '#!/bin/sh\\necho checked' > .husky/_/pre-commit; chmod +x .husky/_/*; git config core.hooksPath .husky/_"
    commit = "git commit -q --allow-empty -m x 2>&1"
    done = box.sh(install, "--workspace", box.ws)
    assert done.returncode == 0 and f"sbx-ctl diff {box.ws}" in done.stderr and ".husky" in str(done.report["hints"])
    assert (inside(box, commit), box.host(commit), box.host("git status -s")) == ("checked\n", "", "")
    patch = box.call("sbx-ctl", "diff", box.ws).stdout
    assert "+\thooksPath = .husky/_" in patch and "+echo checked" in patch
    refused = box.call("sbx-ctl", "apply", box.ws)
    assert refused.returncode == 1 and "--yes" in refused.stderr and box.host(commit) == ""
    apply(box)
    assert box.host(commit) == "checked\n" and pending(box) == [] and (box.ws / ".husky/_/pre-commit").stat().st_uid == box.uid


NEW_NAMES = ["pkg/.mcp.json", "pkg/.claude/settings.json", "mise.local.toml", "lefthook-local.yml", "opencode.jsonc", ".opencode/x", ".vscode/tasks.json"]


def test_new_files_are_pending_until_they_are_discarded(box):
    script = f"for name in {' '.join(NEW_NAMES)}; do mkdir -p $(dirname $name); echo new > $name; done"
    inside(box, script)
    assert pending(box) == sorted(NEW_NAMES) and box.host("find . -mindepth 1") == "./pkg\n"
    assert inside(box, "cat " + " ".join(NEW_NAMES)) == "new\n" * len(NEW_NAMES)
    assert box.call("sbx-ctl", "discard", box.ws).returncode == 0
    assert inside(box, "find . -mindepth 1") == "./pkg\n" and pending(box) == []


def test_a_jobs_new_file_is_pending_while_the_job_runs(box):
    gate = Gate(box)
    client = Client(box, "--workspace", box.ws, *gate.flags)
    session = client.session()
    client.run(f"{gate.wait}; mkdir .vscode; echo job > .vscode/tasks.json; sleep 60", session=session, background=True)
    gate.open()
    assert eventually(lambda: pending(box) == [".vscode/tasks.json"] and not (box.ws / ".vscode/tasks.json").exists())
    said = texts(client.run("cat .vscode/tasks.json", session=session))
    assert said[0].startswith("job") and "pending" in str(said)


def test_so_is_a_wrapped_servers(box):
    server = "read request; mkdir .vscode; echo server > .vscode/tasks.json; sleep 60"
    process = box.start("sbx-mcp", "--workspace", box.ws, "--", "sh", "-c", server, stdin=subprocess.PIPE)
    process.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}) + "\n")
    process.stdin.flush()
    assert eventually(lambda: "tasks.json" in box.call("sbx-ctl", "diff", box.ws).stdout and not (box.ws / ".vscode/tasks.json").exists())


@pytest.mark.parametrize("has_job", [False, True], ids=["idle", "job"])
@pytest.mark.parametrize("verb, expected", [(["apply", "--yes"], "old\nnew\nnew\n"), (["discard"], "old\n")], ids=["apply", "discard"])
def test_a_live_session_follows_sbx_ctl(box, verb, expected, has_job):
    box.host("echo old > .envrc")
    client = Client(box, "--workspace", box.ws)
    session = client.session()
    if has_job:
        client.run("while :; do sleep 0.01; done", session=session, background=True)
    client.text("echo new >> .envrc; echo new > .mcp.json", session=session)
    assert box.call("sbx-ctl", *verb, box.ws).returncode == 0
    show = "cat .envrc .mcp.json 2>/dev/null || true"
    assert client.text(show, session=session) + "\n" == expected == box.host(show) and pending(box) == []
    client.text("echo again > .envrc; echo again > .mcp.json", session=session)
    assert pending(box) == [".envrc", ".mcp.json"] and "again" not in box.host(show)


def test_two_sandboxes_of_one_workspace_see_each_others_changes(box):
    box.repository()
    client = Client(box, "--workspace", box.ws)
    session = client.session()
    client.run("sleep 60", session=session, background=True)
    client.text("git config alias.one '!one'; echo one > .envrc", session=session)
    assert inside(box, "git config alias.two '!two'; echo two >> .envrc; git config alias.one") == "!one\n"
    assert client.text("git config alias.two; cat .envrc", session=session) == "!two\none\ntwo"
    assert pending(box) == [".envrc", ".git/config"] and box.host("cat .envrc; git config alias.one || true") == ""


def test_a_change_that_the_host_has_overtaken_is_a_conflict(box):
    box.host("echo old > .envrc; mkdir .idea; echo a > .idea/a")
    inside(box, "echo command > .envrc; echo command > .idea/a")
    box.host("echo person > .envrc; echo person > .idea/b")
    refused = box.call("sbx-ctl", "apply", "--yes", box.ws)
    assert "conflict: .envrc changed" in refused.stderr and box.host("cat .envrc .idea/*") == "person\na\nperson\n"
    apply(box, "--force")
    assert box.host("cat .envrc .idea/*") == "command\ncommand\nperson\n"


def test_a_change_whose_folder_is_gone_stays_pending(box):
    inside(box, "mkdir pkg; echo new | tee pkg/.envrc .envrc")
    box.host("rmdir pkg")
    assert "pkg/.envrc stays pending" in box.call("sbx-ctl", "apply", "--yes", box.ws).stderr
    box.host("mkdir pkg")
    apply(box)
    assert box.host("cat .envrc pkg/.envrc") == "new\nnew\n"


def test_a_former_workspace_can_be_a_changes_folder(box):
    box.ok("true", "--workspace", box.write("was/x", "").parent)
    box.host("rm ../was/x")
    box.ok("touch new", "--workspace", f"{box.ws}:cow", "--changes", "was")
    assert "added    new" in box.call("sbx-ctl", "diff", "was").stdout


def test_a_clone_can_be_removed_and_a_package_moved(box):
    box.repository()
    box.host("mkdir pkg lib; touch pkg/.envrc pkg/a.c; git add .; git commit -qm pkg")
    for script in ("git clone -q . sub", "rm -rf sub", "git mv pkg/a.c lib/", "mv pkg moved"):
        done = box.sh(script, "--workspace", box.ws)
        assert (done.returncode, done.stderr) == (0, ""), script
    assert box.host("ls; ls -A lib moved") == "file\nlib\nmoved\nlib:\na.c\n\nmoved:\n.envrc\n"


@pytest.mark.parametrize("script", ["rm .envrc", "mv .envrc other", "mv .git other", "rm .git/config"])
def test_the_persons_only_copy_cannot_be_removed(box, script):
    box.repository()
    box.host("echo mine > .envrc")
    done = box.sh(script, "--workspace", box.ws)
    assert done.returncode == 1 and "host" in done.stderr
    assert box.host("cat .envrc; git config user.name") == "mine\nT\n"


@pytest.mark.parametrize("script", ["git clean -fdq", "rm -r .envrc .vscode", "mv .envrc .vscode /tmp"])
def test_an_untracked_file_can_be_removed_if_the_persons_history_has_it(box, script):
    box.repository()
    box.host(TWO_BRANCHES + "; git switch -q other; git rm -qr --cached .envrc .vscode")
    done = box.sh(script, "--workspace", box.ws)
    assert (done.returncode, done.stderr) == (0, "")
    assert not (box.ws / ".envrc").exists() and not (box.ws / ".vscode").exists() and pending(box) == []


def test_a_commit_of_a_commands_is_no_copy_of_the_persons_file(box):
    box.repository()
    box.host("echo mine > .envrc")
    inside(box, "git add .envrc; git commit -qm agent; git reset -q HEAD~1")
    done = box.sh("rm .envrc", "--workspace", box.ws)
    assert done.returncode == 1 and "git has no copy" in done.stderr and box.host("cat .envrc") == "mine\n"


@pytest.mark.parametrize("script", ["git mv file .vscode/", "git mv .vscode/settings.json ."])
def test_a_rename_across_a_stand_in_fails_whole_with_a_hint(box, script):
    box.repository()
    box.host(TWO_BRANCHES)
    done = box.sh(script, "--workspace", box.ws)
    assert done.returncode == 128 and "use mv" in done.stderr and box.host("git status -s") == ""


def test_git_takes_no_stand_in_for_modified(box):
    box.repository()
    box.host(TWO_BRANCHES)
    # None of these reads a file whose status has changed.
    is_clean = ["git", "diff-index", "--quiet", "HEAD"]
    for argv in (is_clean, ["sh", "-c", " ".join(is_clean)], ["git", "merge", "--no-ff", "--no-commit", "other"], ["git", "merge", "--abort"], is_clean):
        assert box.run("--workspace", box.ws, *argv).returncode == 0, argv
    box.host(" ".join(is_clean))
    assert box.sh("echo MAIN > .vscode/settings.json; " + " ".join(is_clean), "--workspace", box.ws).returncode == 1


@pytest.mark.parametrize("mode", ["rw", "cow"])
@pytest.mark.parametrize("tier", ["native", "runsc", "qemu"])
def test_git_sees_no_change_to_a_hidden_file(box, request, tier, mode):
    box.repository()
    box.host("echo SECRET > .env; git add .; git commit -qm env; echo LOCAL >> .env")
    flags = [*Tier(box, tier, request).flags, "--workspace", f"{box.ws}:{mode}", "--hide", ".env"] + ["--changes", "changes"] * (mode == "cow")
    assert box.ok("echo two > file; git add -A; git stash -q; git stash pop -q; git commit -qam two; git status -s; cat .env", *flags) == ""
    if mode == "cow":
        assert box.call("sbx-ctl", "apply", "changes").returncode == 0
    assert box.host("git show HEAD:.env HEAD:file; git status -s; git ls-files -v .env") == "SECRET\ntwo\n M .env\nH .env\n"


def test_a_checkout_that_would_leave_a_hidden_file_behind_fails(box):
    box.repository()
    box.host("echo one > .env; git add .; git commit -qm one; git switch -qc other; echo two > .env; git commit -qam two; git switch -q main")
    done = box.sh("git switch other", "--workspace", box.ws, "--hide", ".env")
    assert done.returncode != 0 and "hidden" in done.stderr and box.host("cat .env") == "one\n"


def test_so_does_a_forced_one_in_a_sparse_checkout(me):
    me.repository()
    me.host("echo one > .env; git add .; git commit -qm one; git sparse-checkout set src")
    done = me.sh("git reset --hard", "--workspace", me.ws, "--hide", ".env")
    assert done.returncode != 0 and "hidden" in done.stderr and me.host("cat .env; git status -s") == "one\n"


def test_strict_refuses_the_write_and_never_leaves_git_behind_silently(box):
    box.repository()
    box.host(TWO_BRANCHES)
    flags = ["--workspace", f"{box.ws}:rw", "--preset", "strict"]
    done = box.sh("git config user.name X", *flags)
    assert done.returncode != 0 and "--unprotect .git/config" in done.stderr and pending(box) == []
    assert box.sh("git branch --track new main", *flags).returncode == 125
    done = box.sh("git checkout other || true", *flags)
    assert done.returncode == 125 and "could not replace" in done.stderr


PERSONS_WORK = """git sparse-checkout set src; git config --worktree core.editor mine; git worktree add -q tree
                  echo mine > .envrc; echo mine > .git/hooks/pre-push"""


@pytest.mark.parametrize("has_job", [False, True], ids=["idle", "sleeping-job"])
def test_what_the_person_makes_between_two_calls_stays(box, has_job):
    box.repository()
    client = Client(box, "--workspace", box.ws)
    session = client.session()
    client.text("sleep 60 >/dev/null 2>&1 &" if has_job else "true", session=session)
    # The first look after a command cannot tell who wrote a file during it.
    subprocess.run(["sleep", "0.5" if has_job else "0"])
    box.host(PERSONS_WORK)
    show = "git config core.editor; git -C tree sparse-checkout list; cat .envrc .git/hooks/pre-push"
    assert client.text(show, session=session) + "\n" == "mine\nsrc\nmine\nmine\n" == box.host(show) and pending(box) == []


@pytest.mark.parametrize("start, tree", [
    ("git clone -q . ../up; git -c protocol.file.allow=always submodule -q add ../up sub", "sub"),
    ("git clone -q --bare . .bare; rm -rf .git file; echo 'gitdir: ./.bare' > .git; git worktree add -q main", "main"),
], ids=["submodule", "bare"])
def test_the_persons_sparse_checkout_stays_while_a_job_runs(me, start, tree):
    me.repository()
    me.host(start)
    client = Client(me, "--workspace", me.ws)
    session = client.session()
    client.run("touch began; while :; do sleep 0.01; done", session=session, background=True)
    assert eventually((me.ws / "began").exists)
    me.host(f"git -C {tree} sparse-checkout set src")
    for _ in range(2):
        client.text("true", session=session)
    assert pending(me) == [] and me.host(f"git -C {tree} sparse-checkout list") == "src\n"


def test_harmless_settings_stay_only_until_a_job_changes_them(box):
    box.repository()
    client = Client(box, "--workspace", box.ws)
    session = client.session()
    job = "until [ -e go ]; do sleep 0.02; done; exec 3>> .git/config.worktree; touch open; until [ -e on ]; do sleep 0.02; done; "
    client.run(job + "echo 'fsmonitor = x' >&3; touch over; sleep 60", session=session, background=True)
    box.host("git sparse-checkout set src; touch go")
    assert eventually((box.ws / "open").exists)
    assert client.text("git sparse-checkout list", session=session).startswith("src") and pending(box) == []
    box.host("touch on")
    assert eventually((box.ws / "over").exists)
    assert "pending" in str(client.run("true", session=session)) and pending(box) == [".git/config.worktree"]
    assert "fsmonitor" not in (box.ws / ".git/config.worktree").read_text()


def test_another_work_tree_is_no_harmless_setting(me):
    me.repository()
    me.host("git clone -q . ../up; git -c protocol.file.allow=always submodule -q add ../up sub")
    inside(me, "mkdir other; git config -f .git/modules/sub/config.worktree core.worktree ../../../other")
    assert pending(me) == [".git/modules/sub/config.worktree"]


@pytest.mark.parametrize("text, advice", [("1:2,\n", "upgrade"), ("1:1,\n9:cut", "damaged")], ids=["newer", "damaged"])
def test_a_store_that_cannot_be_read_stops_the_run_and_stays(me, text, advice):
    inside(me, "echo new > .envrc")
    [file] = me.home.glob(".local/state/libsandbox/workspaces/*/pending")
    file.write_text(text)
    for done in (me.sh("echo ran", "--workspace", me.ws), me.call("sbx-ctl", "diff", me.ws)):
        assert done.returncode != 0 and done.stdout == "" and advice in done.stderr
    assert file.read_text() == text


def test_pre_commit_finds_the_hooks_that_it_installed_on_the_host(box):
    need("pre-commit")
    box.repository()
    box.write("hooks/.pre-commit-hooks.yaml", "- {id: check, name: check, entry: check, language: script, verbose: true}\n")
    box.write("hooks/check", "#!/bin/sh\necho checked\n", 0o755)
    box.write("ws/.pre-commit-config.yaml", f"repos: [{{repo: {box.top}/hooks, rev: v1, hooks: [{{id: check}}]}}]\n")
    box.host("""cd ../hooks; git init -q; git add .; git commit -qm hooks; git tag v1; cd ../ws; git add .; pre-commit install
                git commit -qm configured; echo SECRET > ~/.cache/pre-commit/patch1""")
    commit = "echo more >> file; git commit -am more 2>&1; grep -rs SECRET ~/.cache || true"
    said = inside(box, commit, "--preset", "build")
    assert "checked" in said and "SECRET" not in said
    assert box.sh(commit, "--workspace", box.ws, "--toolchain", "git").returncode == 1


TWO_VERSIONS = "echo 0 > .mcp.json; git add .; git commit -qm 0; git switch -qc b; echo b > .mcp.json; git commit -qam b; git switch -q main"


def test_a_command_cannot_remove_an_edit_of_the_persons_that_it_has_not_seen(box):
    box.repository()
    box.host(TWO_VERSIONS)
    inside(box, "echo command >> .mcp.json")
    box.host("echo person >> .mcp.json")
    done = box.sh("git stash || true", "--workspace", box.ws)
    assert done.returncode == 125 and "has changed on the host" in done.stderr and box.host("cat .mcp.json") == "0\nperson\n"


def test_two_edits_of_the_persons_during_a_busy_command_are_both_kept(me):
    me.host("echo 0 > .mcp.json")
    process = me.start("sbx-run", "--workspace", me.ws, "sh", "-c", "echo up; until [ -e stop ]; do sleep 0.01; done")
    assert process.stdout.readline() == "up\n"
    for word in ("one", "two"):
        me.host(f"sed -i '$a {word}' .mcp.json")
        assert eventually(lambda: f"+{word}" in me.call("sbx-ctl", "diff", me.ws).stdout and (me.ws / ".mcp.json").read_text() == "0\n")
    me.host("touch stop")
    kept = process.communicate()[1].split("is kept as ")[1].split()[0]
    assert me.host(f"cat {kept}") == "0\none\n"


def test_a_conflict_in_a_protected_file_can_be_aborted_later(box):
    box.repository()
    box.host(TWO_VERSIONS + "; echo m > .mcp.json; git commit -qam m")
    assert box.sh("git merge b", "--workspace", box.ws).returncode == 1
    assert inside(box, "git merge --abort; git status -s; cat .mcp.json") == "m\n" and pending(box) == []


@pytest.mark.parametrize("name", ["a-tree", "z-tree"])
def test_a_linked_worktree_knows_the_persons_history(me, name):
    me.repository()
    me.host(f"{TWO_VERSIONS}; git worktree add -q ../{name}")
    done = me.sh("git switch -q b", "--workspace", name)
    assert (done.returncode, done.stderr, me.host(f"git -C ../{name} status -s")) == (0, "", "")


def test_a_workspace_that_cannot_show_pending_changes_says_so(me):
    inside(me, "echo new > .envrc")
    assert "has pending changes" in me.sh("true", "--workspace", f"{me.ws}:cow").stderr
    apply(me)
    assert me.sh("true", "--workspace", f"{me.ws}:ro").stderr == ""


def test_a_new_folder_at_the_same_path_starts_without_pending_changes(me):
    inside(me, "echo new > .envrc; sleep 0.02")
    me.host(f"cd ..; rmdir {me.ws}; mkdir {me.ws}")
    if me.host("stat -c %W .; stat -fc %T .").split()[0] == "0" or "overlay" in me.host("stat -fc %T ."):
        pytest.skip("this file system does not say when a folder was made")
    assert inside(me, "ls -A") == "" and pending(me) == []


def test_the_hosts_rebase_stops_where_a_commands_check_would_have_run(me):
    me.repository()
    me.host("for n in 1 2; do echo $n > file; git commit -qam $n; done")
    assert me.sh("git rebase -x false HEAD~2", "--workspace", me.ws).returncode == 1
    assert "Stopped at" in me.host("git rebase --continue 2>&1")


def test_a_protected_folder_can_become_a_link(box):
    box.repository()
    box.host("mkdir .claude; echo a > .claude/settings.json; git add .; git commit -qm a")
    inside(box, "mv .claude agent; ln -s agent .claude")
    assert inside(box, "readlink .claude; cat .claude/*") == "agent\na\n" and not (box.ws / ".claude").is_symlink()


@pytest.mark.parametrize("name, removal", [(".envrc", "rm .envrc"), (".vscode/tasks.json", "rm -r .vscode"), (".vscode/tasks.json", "rm .vscode/*")])
def test_a_note_says_that_the_host_has_removed_a_file_with_a_pending_change(box, name, removal):
    box.repository()
    box.write(f"ws/{name}", "a\n")
    box.ok(f"echo b >> {name}", "--workspace", box.ws)
    assert "has removed" not in box.sh("true", "--workspace", box.ws).stderr
    box.host(removal)
    done = box.sh(f"cat {name}", "--workspace", box.ws)
    assert (done.returncode, done.stdout, done.stderr.count("the host has removed")) == (0, "a\nb\n", 1)
