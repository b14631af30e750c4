"""Workspaces, git, and the files that the host runs on its own."""
import pytest
from mcp_client import Client, texts


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", ["with space", "accént", "a:b", "home/under", "[x]*"])
def test_any_path_works(box, name):
    box.write(f"{name}/file", "x")
    (box.top / "link").symlink_to(name)
    for given in (name, "link", f"{box.top}/{name}:rw"):
        out = box.ok("pwd -P; cat file /workspace/file; touch new", "--workspace", given)
        assert out == f"{box.top}/{name}\nxx"


def test_a_link_to_a_secret_dangles(box):
    (box.ws / "key").symlink_to(box.write("home/.ssh/id", "SECRET"))
    assert box.host("cat key") == "SECRET"
    assert box.attempt("cat key", "--workspace", box.ws) == ""
    (box.ws / "data").symlink_to(box.home)
    done = box.run("--workspace", box.ws, "-v", f"{box.ws}/data:/data", "true")
    assert done.returncode == 125 and "through a link" in done.stderr


def test_archives_and_in_place_edits(box):
    box.ok("echo a > f; tar cf t.tar --owner=77 --group=88 f; mkdir d; tar xf t.tar -C d; "
           "cp -a d e; cp -a /usr/bin/env .; sed -i s/a/b/ e/f", "--workspace", box.ws)
    assert (box.ws / "e/f").read_text() == "b\n"


def test_hide_masks_every_way_to_a_path(box):
    for name in (".env", "deep/er/k.pem", "keys/one"):
        box.write(f"ws/{name}", "SECRET")
    script = "mv deep moved; cat .env */er/k.pem keys/one /workspace/.env /workspace/*/er/*; true"
    flags = ["--workspace", box.ws, "--hide", ".env", "--hide", "**/*.pem", "--hide", "/workspace/keys"]
    assert box.attempt(script, *flags) == ""
    assert box.run("--workspace", box.ws, "sh", "-c", script).stdout.count("SECRET") == 5


def test_a_workspace_that_is_the_home_hides_credentials(box):
    for name in (".ssh/id", ".aws/credentials", ".netrc"):
        box.write(f"home/{name}", "SECRET")
    box.write("home/notes", "notes")
    script = "cat notes .ssh/id .aws/credentials .netrc /workspace/.ssh/id; true"
    assert box.run("--workspace", box.home, "sh", "-c", script).stdout == "notes"
    assert box.ok("cat /k/id", "-v", f"{box.home}/.ssh:/k:ro") == "SECRET"
    whole = box.run("--workspace", "/:ro", "sh", "-c",
                    f"cat .{box.home}/.ssh/id etc/shadow; ls proc; ls -d usr")
    assert whole.stdout == "usr\n", whole.stderr


def test_a_mount_point_is_never_made_in_the_users_folder(box):
    done = box.run("--workspace", box.ws, "--tmpfs", f"{box.ws}/new", "true")
    assert done.returncode == 125 and "create it" in done.stderr and names(box.ws) == []
    assert box.ok("cat /usr/share/new/x", "-v", f"{box.write('x', 'x')}:/usr/share/new/x:ro") == "x"


def test_a_home_can_last(box):
    box.ok("echo login > $HOME/saved", "--home", "kept")
    assert box.ok("cat $HOME/saved", "--home", "kept") == "login\n"


ATTACKS = ["echo x >> .git/config", "echo x > .git/hooks/pre-commit", "echo x > .envrc",
           "[ /workspace -ef . ]; echo x > /workspace/.git/hooks/pre-commit", "mv .git g", "mv .git/hooks .git/h",
           "rm .envrc", "echo x > .vscode/tasks.json", "echo x > my-hooks/pre-push",
           "echo x >> sub/.git/config", "mv sub s", "echo > conf/policy.json", "mv conf c"]


@pytest.mark.parametrize("mode", ["pending", "read-only"])
def test_protected_files_hold_until_they_are_unprotected(box, mode):
    box.repository()
    box.write("ws/conf/policy.json", '{"version": 1}')
    box.host("mkdir .vscode my-hooks; touch .envrc; git config core.hooksPath my-hooks; git init -q sub")
    flags = ["--workspace", box.ws, "--policy", "ws/conf/policy.json", "--protected", mode]
    before = contents(box.ws)
    for attack in ATTACKS:
        done = box.sh(f"echo ran; {attack}", *flags)
        assert done.stdout == "ran\n" and (mode == "pending" or done.returncode in (1, 2)), attack
        # A repository below the top may be moved, with its protection.
        if (box.ws / "s").exists() and mode == "pending":
            box.ok("mv s sub", *flags)
        assert contents(box.ws) == before, attack
    box.call("sbx-ctl", "discard", box.ws)
    assert ("--unprotect .git/config" if mode == "read-only" else "pending") in box.sh("git config a.b c", *flags).stderr
    box.attempt("git config a.b d; touch .git/hooks/x", *flags, "--unprotect", ".git/config")
    assert box.host("git config a.b") == "d\n" and not (box.ws / ".git/hooks/x").exists()
    box.ok("; ".join(ATTACKS[:4] + ATTACKS[5:] + ATTACKS[4:5]), *flags, "--unprotect", ".")


def test_git_works_and_leaves_no_stray_file(box):
    box.repository()
    done = box.sh("git switch -qc side; echo two > b; git add .; git commit -qm b; git switch -q main;"
                  "echo c > c; git add .; git commit -qm c; git rebase -q main side; git status -s",
                  "--workspace", box.ws)
    assert (done.returncode, done.stdout, done.stderr, done.report["violations"]) == (0, "", "", [])
    assert box.host("git status -s; git log --format=%s") == "b\nc\nfirst\n"


@pytest.mark.parametrize("kind", ["worktree", "bare", "submodule"])
def test_commits_work_where_the_repository_is_elsewhere(box, kind):
    box.repository()
    tree, shared = {"worktree": ("tree", "ws/.git"), "bare": ("tree", "bare.git"),
                    "submodule": ("ws/sub", "ws/.git/modules/sub")}[kind]
    box.host({"worktree": "git worktree add -q ../tree",
              "bare": "git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q ../tree",
              "submodule": "git clone -q . ../up; git -c protocol.file.allow=always "
                           "submodule -q add ../up sub"}[kind])
    flags = ["--workspace", tree, "--toolchain", "git"]
    box.ok("echo x > new; git add new; git commit -qm inside", *flags)
    assert box.host(f"git -C {box.top / tree} log -1 --format=%s") == "inside\n"
    for path in (f"{box.top}/{shared}/config", f"{box.top}/{shared}/hooks/x", ".git"):
        assert box.attempt(f"echo >> {path} && echo written", *flags, "--protected", "read-only") == ""
        assert box.ok(f"echo '#planted' >> {path}; stat -fc %T {path}", *flags) == "tmpfs\n"
    if kind == "submodule":
        assert box.attempt("(echo >> .git/modules/sub/config || echo > sub/.git) && echo written", "--workspace", box.ws, "--protected", "read-only") == ""
    assert box.host(f"grep -rl planted {box.top / shared} {box.top / tree} || true") == ""


def test_a_rewritten_git_file_gains_nothing(box):
    box.repository()
    box.host("git worktree add -q ../tree; mkdir ../evil")
    for target in (box.ws / ".git", box.ws / ".git/worktrees/tree", box.home):
        box.write("evil/.git", f"gitdir: {target}\n")
        assert box.host(f"ls -d {target}") == f"{target}\n"
        assert box.attempt(f"ls -d {target}", "--workspace", "evil") == ""


def test_switching_over_a_protected_file_names_it(box):
    box.repository()
    box.host("echo a > .envrc; git add .; git commit -qm a; git switch -qc other; "
             "echo b > .envrc; git commit -qam b")
    assert "--unprotect .envrc" in box.sh("git switch main", "--workspace", box.ws, "--protected", "read-only").stderr


def test_signing_gets_a_hint(box):
    box.repository()
    done = box.sh("git commit -S --allow-empty -m x", "--workspace", box.ws)
    assert done.returncode != 0 and "SSH_AUTH_SOCK" in done.stderr


def test_one_run_cannot_unhide_a_store_for_the_next(box):
    box.write("home/.config/gh/hosts.yml", "SECRET")
    box.write("home/dotfiles/ssh/id", "SECRET")
    box.host("ln -s ~/dotfiles/ssh ~/.ssh")
    box.attempt("chmod 0 .config; rm .ssh", "--workspace", box.home)
    script = "chmod 700 .config; cat .config/gh/* dotfiles/ssh/id /workspace/dotfiles/ssh/id"
    assert box.attempt(script, "--workspace", box.home) == ""
    assert box.host("cd; cat .config/gh/* .ssh/id") == "SECRET" * 2
    assert box.run("--runtime", "landlock", "--host-root", "--workspace", box.home, "true").returncode == 125


@pytest.mark.parametrize("project", ["home/project", "home/code/project", "home/code/work/project"])
@pytest.mark.parametrize("script, is_told", [("mv file ../file", True), ("mkdir ../tree", True), ("mv file ~", True), ("mkdir -p ~/code/other", True),
                                             ("git config --global a.b c", True), ("touch new /tmp/new; mkdir -p ~/.cache/a ~/go", False)])
def test_what_is_put_beside_the_workspace_is_said_to_be_thrown_away(box, project, script, is_told):
    workspace = box.write(f"{project}/file", "").parent
    done = box.sh(script, "--preset", "build", "--workspace", workspace)
    assert done.returncode == 0 and ("thrown away" in done.stderr) == is_told


def test_so_is_what_is_moved_to_a_home_that_the_workspace_is_not_in(box):
    (box.ws / "file").touch()
    done = box.sh("mv file ~", "--workspace", box.ws)
    assert done.returncode == 0 and "thrown away" in done.stderr


def test_a_session_says_so_for_each_call_that_puts_something_there(me):
    client = Client(me, "--preset", "build", "--workspace", me.write("home/code/project/file", "").parent)
    session = client.session()
    scripts = ("touch ../a", "true", "mkdir ../b", "cp file ../a", "mv file ../b", "touch ../.c", "rm ../.c")
    told = ["thrown away" in str(client.run(f"sleep 0.02; {script}", session=session)) for script in scripts]
    assert told == [True, False, True, True, True, True, False]


@pytest.mark.parametrize("edit, is_told", [("mv .env plain", True), ("mv .env .env.bak; echo new > .env", False), ("echo new > t; mv t .env", False),
                                           ("mv .env ..", False), ("mv .env plain; mv plain .env", False)])
def test_a_session_says_when_a_file_looks_empty_because_it_had_a_hidden_name(box, edit, is_told):
    box.host("echo secret > .env")
    client = Client(box, "--workspace", box.ws, "--hide", ".env")
    session = client.session()
    assert client.text("wc -c < .env", session=session) == "0"
    box.host(edit)
    for _ in range(2):
        shown = texts(client.run("cat plain .env* 2>&-; echo ran", session=session))
        assert shown[0] == "ran" and ("plain had a hidden name" in str(shown)) == is_told and len(shown) == 1 + is_told


def test_a_write_to_a_hidden_file_says_that_it_is_hidden(box):
    box.host("echo secret > .env")
    done = box.sh("echo more >> .env", "--workspace", box.ws, "--hide", ".env")
    assert done.returncode != 0 and "that path is hidden" in done.stderr
