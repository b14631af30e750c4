"""Guards that were laid ahead of a command, and searches that are not repeated, protect as new ones would."""
import mmap
import os
import re
import shutil
import time
from pathlib import Path

import pytest
from conftest import PYTHON, descendants, eventually, need
from mcp_client import Client


def read_proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""


def is_at_rest(pids):
    def wakings():
        return [read_proc(pid, "schedstat") for pid in pids]
    before = wakings()
    time.sleep(0.12)
    return wakings() == before


def guarding(client, path):
    """The processes of a server that has come to rest with a mount on `path`."""
    def is_ready():
        family = descendants(client.process.pid)
        return any(f" {path} " in read_proc(pid, "mountinfo") for pid in family) and is_at_rest([client.process.pid, *family])
    assert eventually(is_ready, 20)
    return descendants(client.process.pid)


def watches(pids):
    """How many inotify watches these processes have."""
    return sum(read_proc(pid, f"fdinfo/{fd}").count("inotify wd:") for pid in pids for fd in os.listdir(f"/proc/{pid}/fd"))


def pending(box):
    return box.call("sbx-ctl", "diff", "--summary", box.ws).stdout


@pytest.fixture
def client(box):
    box.repository()
    box.write("ws/.mcp.json", "{}")
    box.write("ws/a.key", "SECRET")
    client = Client(box, "--workspace", box.ws, "--hide", "*.key")
    client.family = guarding(client, box.ws / ".git/hooks")
    return client


def test_a_spare_that_waits_with_its_guards_is_used_and_protects(box, client):
    init = next(pid for pid in client.family if read_proc(pid, "comm") == "sbx-init\n")
    mount = re.search(rf"^(\d+) .* {box.ws}/.git/hooks ", read_proc(init, "mountinfo"), re.M)[1]
    script = f"echo x > .git/hooks/pre-commit; echo x > plain; cat a.key; grep ' {box.ws}/.git/hooks ' /proc/self/mountinfo | cut -d' ' -f1"
    assert client.text(script) == mount
    assert (box.ws / "plain").exists() and not (box.ws / ".git/hooks/pre-commit").exists()
    assert ".git/hooks/pre-commit" in pending(box)


@pytest.mark.parametrize("change, script, output", [
    ("echo '[x]' >> .git/config", "tail -1 .git/config", "[x]"),
    ("git config x.y z", "tail -1 .git/config", "y = z"),
    ("echo new > .git/hooks/mine", "cat .git/hooks/mine", "new"),
    ("rm .mcp.json", "ls .mcp.json 2>/dev/null || echo gone", "gone"),
    ("mv .mcp.json notes.json", "echo 1 > notes.json; stat -fc %T notes.json . | uniq | wc -l", "1"),
    ("mv a.key public", "cat public", "SECRET"),
    ("echo SECRET > b.key", "cat b.key; echo ran", "ran"),
    ("rm a.key; echo SECRET > a.key", "cat a.key; echo ran", "ran"),
    ("mkdir .vscode", "echo x > .vscode/tasks.json; stat -fc %T .vscode", "tmpfs")])
def test_what_the_host_does_while_a_spare_waits_is_seen(box, client, change, script, output):
    box.host(change)
    assert client.text(script).strip() == output
    assert "notes.json" not in pending(box)


@pytest.mark.parametrize("way", ["spare", "session"])
def test_a_time_or_a_folders_mode_from_the_host_is_seen(box, client, way):
    where = {"session": client.session()} if way == "session" else {}
    client.text("touch -d @5 .git/hooks/update.sample", **where)
    guarding(client, box.ws / ".git/hooks")
    box.host("touch -d @7 .mcp.json .git/hooks/pre-push.sample; chmod 700 .git/hooks")
    assert client.text("stat -c %Y .mcp.json .git/hooks/pre-push.sample; stat -c %a .git/hooks", **where) == "7\n7\n700"
    assert (client.text("stat -c %Y .git/hooks/update.sample", **where) == "5") == (way == "session")


@pytest.mark.parametrize("repositories", [0, 14])
def test_what_the_host_writes_through_a_mapping_is_seen(me, repositories):
    me.repository()
    me.host(f"for i in $(seq {repositories}); do git init -q r$i; done")
    path = me.write("ws/.envrc", "aaa")
    client = Client(me, "--workspace", me.ws)
    guarding(client, me.ws / ".envrc")
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        for text in ("Maa", "MMa"):
            mapping[:] = text.encode()
            assert client.text("cat .envrc") == text
            guarding(client, me.ws / ".envrc")


def test_a_change_is_kept_after_the_state_was_cleared_under_a_spare(box, client):
    shutil.rmtree(box.home / ".local/state")
    client.text("echo x > .git/hooks/pre-commit")
    assert ".git/hooks/pre-commit" in pending(box)


@pytest.mark.parametrize("way", ["cold", "spare", "session"])
def test_a_write_through_a_mapping_is_noticed(box, client, way):
    """After a read of the same page, such a write changes neither the file's size nor its times of change."""
    script = f"""{PYTHON} -c 'import mmap; f = open(".mcp.json", "r+b"); m = mmap.mmap(f.fileno(), 0); m[0]; m[:] = b"[]"'"""
    if way == "cold":
        box.ok(script, "--workspace", box.ws)
    elif way == "spare":
        client.text(script)
    else:
        session = client.session()
        for _ in range(3):
            client.text("sleep 0.02", session=session)
        client.text(script, session=session)
    assert (box.ws / ".mcp.json").read_text() == "{}" and ".mcp.json" in pending(box)


def test_a_session_hides_each_new_secret_though_it_seldom_searches(box):
    box.write("ws/keys/a.key", "SECRET")
    box.write("ws/keys/plain", "plain")
    client = Client(box, "--workspace", box.ws, "--hide", "keys/*.key", "--hide", "later/token", "--pool", 0)
    session = client.session()
    changes = ["echo SECRET > keys/b.key", "rm keys/a.key; echo SECRET > keys/a.key", "mkdir later; echo SECRET > later/token",
               "rm -r keys; mkdir keys; echo SECRET > keys/a.key; printf plain > keys/plain"]
    for change in changes:
        for _ in range(3):
            assert client.text("sleep 0.02; cat keys/* later/* 2>/dev/null; :", session=session) == "plain"
        box.host(change)
        assert "SECRET" in box.host("cat keys/*")
        assert client.text("cat keys/* later/* 2>/dev/null; :", session=session) == "plain"
    client.text("echo SECRET > keys/own.key", session=session)
    assert client.text("cat keys/*", session=session) == "plain"


@pytest.mark.parametrize("way", ["spare", "session"])
def test_a_large_project_is_watched_and_each_change_still_found(box, way):
    if os.getuid() != 0:
        pytest.skip("only root may count the keeper's watches")
    box.repository()
    box.host("for i in $(seq 14); do git init -q r$i; done")
    client = Client(box, "--workspace", box.ws, "--pool", int(way == "spare"))
    where = {"session": client.session()} if way == "session" else {}

    def once_watched(script):
        def is_watched():
            client.text("true", **where)
            return watches(guarding(client, box.ws / "r1/.git/hooks")) > 200
        assert eventually(is_watched, 20)
        return client.text(script, **where)

    for change, script, output in [("echo '[x]' >> r2/.git/config", "tail -1 r2/.git/config", "[x]"),
                                   ("ln r3/.git/hooks/pre-push.sample ../name; echo end >> ../name", "tail -1 r3/.git/hooks/pre-push.sample", "end"),
                                   ("git init -q new", "stat -fc %T new/.git/hooks", "tmpfs"),
                                   ("mv r4 ../away; git init -q r4", "stat -fc %T r4/.git/hooks", "tmpfs")]:
        once_watched("true")
        guarding(client, box.ws / "r1/.git/hooks")
        box.host(change)
        assert client.text(script, **where) == output
    once_watched("echo x > r5/.git/hooks/pre-commit; echo '[core] pager = x' >> r6/.git/config; echo x > r7/.envrc; echo x > r7/plain")
    assert (box.ws / "r7/plain").exists()
    assert not (box.ws / "r5/.git/hooks/pre-commit").exists() and not (box.ws / "r7/.envrc").exists()
    assert all(name in pending(box) for name in ("r5/.git/hooks/pre-commit", "r6/.git/config", "r7/.envrc"))


@pytest.mark.parametrize("way", ["spare", "session"])
def test_a_lone_write_in_place_is_found_in_a_large_project(box, way):
    """No name comes or goes, and each command makes one change, so that no other event gives it away."""
    if os.getuid() != 0:
        pytest.skip("only root may count the keeper's watches")
    mapping = f"""{PYTHON} -I -c 'import mmap; f = open(".mcp.json", "r+b"); m = mmap.mmap(f.fileno(), 0); m[0]; m[:] = b"[]"'"""
    scripts = {".envrc": "echo x >> .envrc", ".vscode/deep/tasks.json": "echo x >> .vscode/deep/tasks.json",
               ".husky/pre-commit": "chmod +x .husky/pre-commit", ".mcp.json": mapping}
    box.repository()
    box.host("for i in $(seq 14); do git init -q r$i; done; mkdir -p .vscode/deep .husky")
    for name in scripts:
        box.write(f"ws/{name}", "{}")
    client = Client(box, "--workspace", box.ws, "--pool", int(way == "spare"))
    where = {"session": client.session()} if way == "session" else {}

    def is_watched():
        client.text("true", **where)
        return watches(guarding(client, box.ws / "r1/.git/hooks")) > 200

    for name, script in scripts.items():
        assert eventually(is_watched, 20) and is_watched()
        client.text(script, **where)
        assert name in pending(box)
        assert box.call("sbx-ctl", "discard", box.ws).returncode == 0


def test_a_spare_follows_what_its_plan_was_made_from(box):
    box.repository()
    box.write("home/bin/first", "#!/bin/sh\n", 0o755)
    box.write("home/.ssh/id_ed25519", "SECRET")
    box.env["PATH"] += f":{box.home}/bin"
    client = Client(box, "--preset", "build", "--workspace", box.ws)
    for change, script, output in [
            ("sed -i s/Ada/Eve/ ~/.gitconfig", "cd /; git config user.name", "Eve L"),
            ("echo '[user] name = Max' >> ~/.gitconfig", "cd /; git config user.name", "Max"),
            ("mkdir ~/app; printf '#!/bin/sh\\necho two' > ~/app/two; chmod +x ~/app/two; ln -s ../app/two ~/bin", "two", "two"),
            ("mkdir -p ~/.pyenv/versions/3; echo new > ~/.pyenv/versions/3/a", "cat ~/.pyenv/versions/3/a", "new"),
            ("mv ~/.ssh dotfiles; ln -s $PWD/dotfiles ~/.ssh", "cat dotfiles/* 2>/dev/null; echo ran", "ran")]:
        guarding(client, box.ws / ".git/hooks")
        box.host(change)
        assert client.text(script) == output


def test_each_path_that_a_plan_looks_at_is_checked_for_a_spare(me):
    """A lookup that bypasses file.h and path.h would not be in the record, and a spare could go stale unnoticed."""
    need("strace")
    me.repository()
    me.write("home/bin/tool", "#!/bin/sh\n", 0o755)
    me.write("home/.nvm/versions/node/v1/bin/node", "#!/bin/sh\n", 0o755)
    me.write("home/.cargo/registry/index", "")
    me.env["PATH"] += f":{me.home}/bin"
    me.ok("sleep 0.02", "--workspace", me.ws)  # The first run makes folders in the home.
    me.prefix = ["strace", "-ff", "-qq", "-o", me.top / "trace", "-e", "trace=%file,sendmsg"]
    client = Client(me, "--preset", "build", "--workspace", me.ws, "--hide", "*.key", "-v", f"{me.home}/bin:/mnt:ro", "--shell", "/bin/sh")
    guarding(client, me.ws / ".git/hooks")
    client.text("true")
    client.process.stdin.close()
    client.process.wait()
    traces = [path.read_text() for path in sorted(me.top.glob("trace.*"), key=lambda path: int(path.suffix[1:]))]
    check = next(trace for trace in traces if '"etc/passwd"' in trace)
    assert f'"{me.home}/.ssh"' not in check, "the spare was planned again"
    checked = {"/", *("/" + path for path in re.findall(r'newfstatat\(\d+, "([^"]+)"', check))}
    # The first trace is the main thread's, which plans too, but no spare.
    making = next(trace for trace in traces[1:] if f'"{me.home}/.ssh"' in trace)
    planning = making[making.index('newfstatat(AT_FDCWD, "/",'):making.index("sendmsg(")]
    looked_at = {os.path.realpath(path) for path in re.findall(r'\((?:AT_FDCWD, )?"(/[^"]*)"', planning) if not path.startswith(("/proc", "/sys"))}
    assert len(looked_at) > 200

    def nearest_that_exists(path):
        return path if os.path.lexists(path) else nearest_that_exists(os.path.dirname(path))
    assert {nearest_that_exists(path) for path in looked_at} - checked == set()
