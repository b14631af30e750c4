"""Git inside must not prune the person's worktrees, which it cannot see."""
import pytest
from mcp_client import Client, texts

PRUNE = "git worktree prune; git -c gc.worktreePruneExpire=now gc -q; git worktree list --porcelain | grep -c prunable || :"


def add_worktree(box, path):
    box.host(f"git worktree add -q {path}; cd {path}; echo staged > new; git add new")


def is_whole(box, path):
    return box.host(f"git -C {path} status --short 2>&1 || :").strip() == "A  new"


@pytest.mark.parametrize("way", ["rw", "cow", "read-only", "sibling", "kept home", "runsc"])
def test_a_worktree_outside_is_not_pruned_and_a_lost_one_is(box, way):
    box.repository()
    paths = ["../feature", "../home/in-home", "../far/away"]
    for path in (*paths, "../own", "../lost"):
        add_worktree(box, path)
    box.host("rm -r ../lost")
    flags = {"rw": [], "cow": ["--workspace", f"{box.ws}:cow"], "read-only": ["--protected", "read-only"], "runsc": ["--runtime", "runsc"],
             "sibling": ["--workspace", box.top / "own"], "kept home": ["--home", box.top / "kept"]}[way]
    script = f"{PRUNE}; cd $(git rev-parse --git-common-dir)/worktrees; echo *"
    if way in ("read-only", "runsc"):
        # These keep the lost one's protected files too.
        box.host("git worktree prune")
    done = box.sh(script, "--preset", "build", "--workspace", box.ws, *flags)
    if way == "runsc" and "the runsc package" in done.stderr:
        pytest.skip(done.stderr)
    assert (done.returncode, done.stdout.split()) == (0, ["0", "away", "feature", "in-home", "own"]), done.stderr
    assert "error" not in done.stderr and all(is_whole(box, path) for path in paths)


def test_such_a_worktree_shows_nothing_and_takes_no_write_unless_it_is_mounted(box):
    box.repository()
    add_worktree(box, "../feature")
    probes = "for probe in 'ls ../feature' 'cat ../feature/new' 'touch ../feature/x'; do if $probe >/dev/null 2>&1; then echo yes; else echo no; fi; done"
    assert box.ok(probes, "--workspace", box.ws).split() == ["no"] * 3
    box.ok("! git worktree remove --force ../feature", "--workspace", box.ws)
    assert is_whole(box, "../feature")
    assert box.ok(probes, "--workspace", box.ws, "-v", f"{box.top}/feature:{box.top}/feature:rw").split() == ["yes"] * 3


@pytest.mark.parametrize("script", ["ls ../feature", "cat ../feature/new", "touch ../feature/x", "git -C ../feature status"])
def test_a_hint_says_how_to_show_such_a_worktree(box, script):
    box.repository()
    add_worktree(box, "../feature")
    tree = box.top / "feature"
    assert box.sh(script, "--workspace", box.ws).report["hints"] == [f"the worktree {tree} is not shown in the sandbox (show it with -v {tree}:{tree}:ro)"]


def test_a_backlink_that_a_command_wrote_tells_it_nothing_of_the_host(box):
    box.repository()
    box.host("git init -q ../other; git -C ../other -c user.name=a -c user.email=a@b.c commit -q --allow-empty -m1; git -C ../other worktree add -q ../its")
    for name in ("other", "its"):
        box.write(f"ws/.git/worktrees/{name}/gitdir", f"{box.top}/{name}/.git\n")
    assert box.ok("ls ..", "--workspace", box.ws) == "ws\n"


def test_a_worktree_that_is_added_during_a_session_or_while_a_spare_waits_survives(box):
    box.repository()
    client = Client(box, "--preset", "build", "--workspace", box.ws)
    session = client.session()
    client.text("true")
    client.text("true", session=session)
    add_worktree(box, "../late")
    before = sorted((box.ws / ".git/worktrees").rglob("*"))
    assert "is in use on the host" in "".join(texts(client.run(PRUNE, session=session)))
    assert client.text(PRUNE) == "0"
    assert sorted((box.ws / ".git/worktrees").rglob("*")) == before and is_whole(box, "../late")
    assert client.text("git worktree add -q inside && git worktree remove inside && ls .git/worktrees", session=session) == "late"


@pytest.mark.parametrize("repository", ["app", "vendor/org/app"])
@pytest.mark.parametrize("top", ["$PWD", "/workspace"])
def test_a_deeper_repositorys_worktree_survives(box, repository, top):
    box.repository()
    box.host(f"git clone -q . {repository}; cd {repository}; git worktree add -q {box.top}/deep; cd {box.top}/deep; echo x > new; git add new")
    done = box.sh(f"cd {top}/{repository}; git worktree prune; echo ran", "--workspace", box.ws)
    assert done.stdout == "ran\n" and "is in use on the host" in done.stderr and is_whole(box, "../deep")


@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_the_worktree_of_a_bare_repository_behind_a_pointer_is_not_prunable(box, mode):
    box.repository()
    box.host("git clone -q --bare . ../q/.bare; cd ../q; echo 'gitdir: ./.bare' > .git; git worktree add -q ../side")
    listing = box.ok("git worktree list", "--workspace", f"{box.top}/q:{mode}")
    assert f"{box.top}/side" in listing and "prunable" not in listing


def test_the_worktree_of_a_repository_behind_a_link_is_not_prunable(box):
    box.repository()
    box.host("mv .git .repository; ln -s .repository .git")
    add_worktree(box, "../feature")
    assert box.ok(PRUNE, "--preset", "build", "--workspace", box.ws) == "0\n" and is_whole(box, "../feature")


def test_a_worktree_outside_can_be_locked_and_unlocked(box):
    box.repository()
    add_worktree(box, "../feature")
    assert box.ok("git worktree lock ../feature; git worktree unlock ../feature; ls .git/worktrees/feature", "--workspace", box.ws).count("locked") == 0


@pytest.mark.parametrize("layout, workspace, script, hint", [
    ("git worktree add -q ../c", "c:cow", "touch x; git add x", "the repository lies outside this cow workspace"),
    ("git clone -q --shared . ../c", "c", "git status", "borrows objects from another"),
    ("mv .git ../g; ln -s ../g .git", "ws", "git status", "is a link to a folder outside it"),
    ("git clone -q . ../c", "c", "git fetch", "a remote that is a path of the host")])
def test_a_hint_says_which_other_repository_git_lacks(box, layout, workspace, script, hint):
    box.repository()
    box.host(layout)
    done = box.sh(script, "--workspace", f"{box.top}/{workspace}")
    assert done.returncode != 0 and hint in done.stderr


def test_more_worktrees_than_are_shown_are_named_and_survive(box):
    box.repository()
    box.host("for i in $(seq 66); do git worktree add -q ../many/$i; done")
    done = box.sh("git worktree prune; ls .git/worktrees | wc -l", "--workspace", box.ws)
    assert done.stdout == "66\n" and any("over 64 worktrees" in line for line in done.report["degraded"])
    assert "prunable" not in box.host("git worktree list")
