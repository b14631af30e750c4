"""--hide with **: a server reads the tree once, and still hides whatever appears in it later."""
import os
import random
import re

import pytest
from conftest import PYTHON, SHRINK, need
from mcp_client import Client

FOLDERS = 1000 // SHRINK
SEARCH = "grep -rls SECRET . /workspace | sort; echo searched"
ONLY_CONTROL = ["./control", "/workspace/control", "searched"]


def grow(box, folders=FOLDERS):
    for number in range(folders):
        folder = box.ws / f"p{number % 10}/q{number}"
        folder.mkdir(parents=True)
        (folder / "file").write_text("")
    (box.ws / "p0/q0/.env").write_text("SECRET")
    box.write("ws/control", "SECRET")


def serve(box, *flags, mode="", **how):
    return Client(box, "--workspace", f"{box.ws}{mode}", "--hide", "**/.env", *flags, **how)


def seen(client, **arguments):
    return sorted(client.text(SEARCH, **arguments).split())


class Inside:
    """A box whose programs start in a user and mount namespace of their own, after a script."""

    def __init__(self, box, script):
        self.box, self.script = box, script

    def start(self, program, *argv, **how):
        return self.box.start("unshare", "-Urm", "sh", "-ec", f'{self.script}; exec "$@"', "sh", self.box.programs / program, *argv, **how)


@pytest.mark.parametrize("way", ["fresh", "spare", "session"])
def test_a_server_reads_each_folder_once(box, way):
    need("strace")
    grow(box)
    log = box.top / "calls"
    box.prefix = ["strace", "-f", "--seccomp-bpf", "-y", "-o", log, "-e", "trace=getdents64,fstat,newfstatat,statx"]
    client = serve(box, "--pool", 2 if way == "spare" else 0)
    arguments = {"session": client.session()} if way == "session" else {}
    calls = 8
    for _ in range(calls):
        assert client.text("cat p0/q0/.env /workspace/p0/q0/.env control", **arguments) == "SECRET"
    client.process.stdin.close()
    client.process.wait()
    lines = [line for line in log.read_text().splitlines() if re.search(r"/q[1-9]\d*[>/]", line)]
    # Reading a folder takes two calls, the second to learn that it has ended.
    assert 2 * (FOLDERS - 1) <= sum("getdents64(" in line for line in lines) < 3 * FOLDERS
    assert len(lines) < calls * FOLDERS + 2 * FOLDERS and not any('"file"' in line for line in lines)


def change(box, generator, number):
    """One edit by the host, which often brings a new .env or moves an old one."""
    folders = sorted(path for path in box.ws.rglob("*") if path.is_dir())
    one, other = generator.sample(folders, 2)
    apart = one not in other.parents and other not in one.parents
    outside = box.top / f"outside{number}"
    scripts = [f"echo SECRET > {one}/.env",
               f"mkdir -p {one}/n{number}/m; echo SECRET > {one}/n{number}/m/.env",
               f"mkdir -p {outside}/m; echo SECRET > {outside}/m/.env; mv {outside} {one}",
               f"echo SECRET > {one}/draft; mv {one}/draft {one}/.env",
               f"echo SECRET > {one}/.env; mv {one} {one}r{number}",
               f"touch -r {one} {outside}; echo SECRET > {one}/.env; touch -r {outside} {one}"]
    if one.parent != box.ws:
        scripts += [f"rm -r {one}; mkdir {one}; echo SECRET > {one}/.env"]
    if apart:
        scripts += [f"mv {one} {outside}; mv {other} {one}; mv {outside} {other}; echo SECRET > {other}/.env"]
    box.host(generator.choice(scripts))


@pytest.mark.parametrize("way", ["fresh", "spare", "session", "few watches", "no inotify"])
def test_what_the_host_adds_or_moves_is_hidden_from_the_next_command(box, way):
    grow(box, 40)
    limits = {"few watches": "echo 20 > /proc/sys/user/max_inotify_watches", "no inotify": "echo 0 > /proc/sys/user/max_inotify_instances"}
    if way in limits:
        # These limits belong to the new user namespace.
        client = Client(Inside(box, limits[way]), "--host-root", "--workspace", box.ws, "--hide", "**/.env")
    else:
        client = serve(box, "--pool", 2 if way == "spare" else 0)
    arguments = {"session": client.session()} if way == "session" else {}
    generator = random.Random(way)
    for number in range(200 // SHRINK):
        change(box, generator, number)
        assert seen(client, **arguments) == ONLY_CONTROL
    assert len(box.host("grep -rl SECRET .").split()) > 5


@pytest.mark.parametrize("mode", ["", ":cow"])
@pytest.mark.parametrize("way", ["fresh", "session"])
def test_what_a_command_adds_is_hidden_from_the_next(box, way, mode):
    grow(box, 40)
    client = serve(box, mode=mode)
    arguments = {"session": client.session()} if way == "session" else {}
    assert seen(client, **arguments) == ONLY_CONTROL
    for script in ("echo SECRET > p1/q1/.env", "mkdir -p n/m; echo SECRET > n/m/.env; mv n p2/moved",
                   "mkdir -p p3/locked/in; echo SECRET > p3/locked/in/.env; chmod 0 p3/locked"):
        assert client.text(script + "; echo made", **arguments).strip() == "made"
        client.run("true", **arguments)
        assert client.text("chmod 700 p3/locked 2>/dev/null; " + SEARCH, **arguments).split() == ONLY_CONTROL
    assert client.text("find . -name .env | wc -l", **arguments).strip() == "4"


def test_a_folder_that_only_the_sandbox_has_is_searched_too(box):
    grow(box, 40)
    client = serve(box, "--tmpfs", f"{box.ws}/p1/q1", cwd="/tmp")
    session = client.session()
    client.run("for folder in /tmp/a p1/q1/a; do mkdir $folder; echo SECRET > $folder/.env; echo open > $folder/other; done", session=session)
    assert client.text("cat /tmp/a/.env p1/q1/a/.env /tmp/a/other p1/q1/a/other", session=session).split() == ["open", "open"]


def test_lost_events_hide_no_less(box):
    grow(box, 40)
    client = serve(box)
    assert seen(client) == seen(client) == ONLY_CONTROL
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        queue = int(limit.read())
    if queue > 100000:
        pytest.skip("the queue of inotify is too long to fill")
    for _ in range(queue // 4 + 1):
        os.rename(box.ws / "p1/q1/file", box.ws / "p1/q1/other")
        os.rename(box.ws / "p1/q1/other", box.ws / "p1/q1/file")
    box.host("echo SECRET > p2/q2/.env")
    assert seen(client) == ONLY_CONTROL


def test_a_session_hides_all_of_a_change_too_large_to_take_in_at_once(box):
    grow(box, 40)
    client = serve(box)
    session = client.session()
    assert seen(client, session=session) == ONLY_CONTROL
    box.host("seq -f p0/new/%g 2000 | xargs mkdir -p; for folder in p0/new/999 p5/q5 p9/q39; do echo SECRET > $folder/.env; done")
    assert seen(client, session=session) == seen(client, session=session) == seen(client) == ONLY_CONTROL


def test_a_file_system_that_is_mounted_later_is_searched(box):
    grow(box, 40)
    client = Client(Inside(box, "true"), "--host-root", "--workspace", box.ws, "--hide", "**/.env")
    assert seen(client) == seen(client) == ONLY_CONTROL
    script = f"cd {box.ws}/p1; mount -t tmpfs none q1; echo SECRET > q1/.env; echo open > q1/other"
    assert box.call("nsenter", "-U", "-m", "--preserve-credentials", "-t", client.process.pid, "sh", "-ec", script).returncode == 0
    assert client.text("cat p1/q1/.env p1/q1/other") == "open"


@pytest.mark.parametrize("depth", [70, 200, 2500])
def test_a_deep_tree_runs_and_its_matches_are_hidden(box, depth):
    make = f"import os\nfor _ in range({depth}): os.mkdir('deep'); os.chdir('deep')\nopen('.env', 'w').write('SECRET')"
    read = f"import os\ntry:\n for _ in range({depth}): os.chdir('deep')\n print(open('.env').read())\nexcept FileNotFoundError: print()"
    try:
        assert box.call(PYTHON, "-c", make, cwd=box.ws).returncode == 0
        assert box.py(read, "--workspace", box.ws).stdout == "SECRET\n"
        done = box.py(read, "--workspace", box.ws, "--hide", "**/.env")
        assert (done.returncode, done.stdout) == (0, "\n"), done.stderr
        assert box.py(read, "--workspace", box.ws, "--hide", "**/other").stdout == "SECRET\n"
    finally:
        box.host("rm -rf deep")


def test_globs_hide_just_what_they_match(box):
    hidden = ["a/.env", "we[i]rd*/x/.env", "k.pem", "a/b/conf/token", "pkg1/x/y/key", "a/vault/any"]
    shown = ["a/.env.example", "a/b/token", "other/x/key", "a/conf/x/token"]
    for name in hidden + shown:
        box.write(f"ws/{name}", "SECRET")
    flags = [f"--hide={glob}" for glob in ("**/.env", "**/**/*.pem", "**/conf/token", "pkg*/**/key", "**/vault/**")]
    for folder in (".", "/workspace"):
        assert sorted(box.ok(f"cd {folder}; grep -rl SECRET *", "--workspace", box.ws, *flags).split()) == sorted(shown)


@pytest.mark.parametrize("glob", ["**/.env", "*/.env", "a/.e*"])
def test_a_match_that_is_a_link_hides_its_file_under_every_name(box, glob):
    box.write("ws/vault/values", "SECRET")
    box.write("ws/control", "SECRET")
    box.host("mkdir a; ln -s $PWD/vault/values a/.env")
    assert box.ok(SEARCH, "--workspace", box.ws, "--hide", glob).split() == ONLY_CONTROL
