"""Everyday work gives the same result inside, and reports no violation."""
import json
import os
import shutil
import subprocess

import pytest
from conftest import PYTHON, SOURCE, Box, eventually, need

BUILD = ["--preset", "build", "--workspace", "ws"]


def same_inside(box, script, *flags):
    done = box.sh(script, *(flags or BUILD))
    assert (done.returncode, done.report["violations"]) == (0, []), done.stderr + done.stdout
    assert done.stdout == box.host(script) != ""


def test_programs_that_talk_to_themselves(box):
    box.write("ws/talk.py", """
import getpass, grp, http.server, multiprocessing, os, socket, threading, urllib.request
if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(abs, [-1, -2]))
    server = http.server.HTTPServer(("localhost", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for host in ("localhost", "127.0.0.1"):
        print(urllib.request.urlopen(f"http://{host}:{server.server_port}").status)
""")
    same_inside(box, f"{PYTHON} talk.py", "--workspace", "ws")
    done = box.py("import socket, pwd, grp, os\nsocket.getfqdn(); socket.gethostbyname(socket.gethostname())\n"
                  "pwd.getpwuid(os.getuid()); grp.getgrgid(os.getgid())")
    assert (done.returncode, done.report["violations"]) == (0, [])


def test_c_compiles_and_runs(box):
    need("gcc")
    box.write("ws/a.c", '#include <stdio.h>\nint main(void) { puts("hi"); }\n')
    same_inside(box, "gcc -o a a.c && ./a && gcc -o ~/a a.c && ~/a", "--workspace", "ws")
    assert "noexec" in box.sh("gcc -o /tmp/a a.c && /tmp/a", "--workspace", "ws").stderr
    assert box.ok("gcc -o /tmp/a a.c && /tmp/a", *BUILD) == "hi\n"


def test_a_virtualenv_made_on_the_host(box):
    box.write("ws/test_it.py", "import multiprocessing, unittest\nclass T(unittest.TestCase):\n"
                               "    def test(self): print(multiprocessing.Pool(2).map(abs, [-3]))\n")
    box.host(f"{PYTHON} -m venv --without-pip .venv")
    same_inside(box, ". .venv/bin/activate; python -m unittest; command -v python")


def test_npm_test(box):
    need("npm")
    box.write("ws/package.json", '{"scripts": {"test": "tool"}}')
    box.write("ws/node_modules/.bin/tool", "#!/usr/bin/env node\nconsole.log(__filename)", 0o755)
    same_inside(box, "npm test --silent --no-update-notifier")


def test_java(box):
    need("java", "javac")
    box.write("ws/A.java", "class A { public static void main(String[] a) { System.out.println(42); } }")
    same_inside(box, "javac A.java && java A")


def test_cargo_from_the_real_home(me):
    if not shutil.which("cargo"):
        pytest.skip("cargo is not installed")
    me.env.update(HOME=os.environ["HOME"], PATH=os.environ["PATH"])
    me.write("ws/Cargo.toml", '[package]\nname = "a"\nversion = "0.1.0"\n')
    me.write("ws/src/lib.rs", "#[test] fn t() {}")
    same_inside(me, "cargo test --offline -q --lib > out; grep -o 'ok. 1 passed' out")


def test_this_project_builds_and_passes_its_unit_tests(me):
    need("meson")
    shutil.copytree(SOURCE, me.ws, dirs_exist_ok=True,
                    ignore=shutil.ignore_patterns(".git", "build*", "node_modules"))
    done = me.sh("meson setup b --buildtype debug && ninja -C b tests/unit-tests && b/tests/unit-tests", *BUILD)
    assert (done.returncode, done.report["violations"]) == (0, []), done.stdout[-2000:] + done.stderr
    assert "100%: Checks" in done.stdout


def test_pnpm_installs_offline_from_the_hosts_store(me):
    pnpm = SOURCE / "tests/clients/node_modules/pnpm"
    if not pnpm.exists():
        pytest.skip("the npm clients are not installed (./dev test installs them)")
    shutil.copytree(pnpm, me.home / ".local/share/pnpm/tool")
    (me.home / ".local/share/pnpm/pnpm").symlink_to("tool/bin/pnpm.cjs")
    me.write("ws/package/package.json", '{"name": "dep", "version": "1.0.0"}')
    me.write("ws/package/index.js", "console.log('dep')")
    me.write("ws/package.json", '{"dependencies": {"dep": "file:dep.tgz"}}')
    me.host("tar czf dep.tgz package; ~/.local/share/pnpm/pnpm install --offline; rm -r node_modules")
    listing = "find ~/.local/share/pnpm/store -printf '%p %s %T@\\n'"
    before = me.host(listing)
    assert me.ok("pnpm install --offline >&2; node -r dep -e ''", *BUILD) == "dep\n"
    assert me.host(listing) == before and not (me.ws / ".pnpm-store").exists()


def test_uv_runs_offline(me):
    uv = shutil.which("uv")
    if not uv:
        pytest.skip("uv is not installed")
    me.write("home/.local/bin/uv", open(uv, "rb").read(), 0o755)
    me.write("ws/pyproject.toml", '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3"\n')
    me.host("~/.local/bin/uv run --offline python -V; rm -r .venv")
    listing = "find ~/.cache/uv -printf '%p %s %T@\\n'"
    before = me.host(listing)
    assert me.ok("uv run --offline python -c 'print(42)'", *BUILD) == "42\n"
    assert me.host(listing) == before


LAYOUTS = {
    "pyenv": (".pyenv/shims", None, ".pypirc"),
    "uv": (".local/bin", ".cache/uv", ".local/share/uv/credentials/credentials.toml"),
    "nvm": (".nvm/versions/node/v1/bin", None, ".nvm/versions/node/v1/etc/npmrc"),
    "npm": (".npm-global/bin", ".npm/_cacache", ".npmrc"),
    "pnpm": (".local/share/pnpm", ".local/share/pnpm/store", ".config/pnpm/rc"),
    "bun": (".bun/bin", ".bun/install/cache", ".bunfig.toml"),
    "mise": (".local/share/mise/shims", ".cache/mise", ".config/mise/config.toml"),
    "cargo": (".cargo/bin", ".cargo/registry", ".cargo/credentials.toml"),
    "go": ("go/bin", "go/pkg/mod", ".netrc"),
    "conda": ("miniconda3/bin", None, "miniconda3/.condarc"),
    "sdkman": (".sdkman/candidates/java/current/bin", None, ".sdkman/etc/config"),
    "maven": (None, ".m2/repository", ".m2/settings.xml"),
    "gradle": (None, ".gradle/caches/modules-2", ".gradle/gradle.properties"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_recipe_shows_programs_and_caches_but_no_credentials(box, name):
    programs, cache, secret = LAYOUTS[name]
    box.write(f"home/{secret}", "SECRET")
    script = f"! grep -s SECRET ~/{secret}"
    if programs:
        tool = "uv" if name == "uv" else "some-tool"
        box.write(f"home/{programs}/{tool}", "#!/bin/sh\n", 0o755)
        box.env["PATH"] = f"{box.home}/{programs}:{box.env['PATH']}"
        assert "--toolchain" in box.run(tool).stderr
        script += f" && {tool} && ! touch ~/{programs}/{tool}"
    if cache:
        box.write(f"home/{cache}/entry", "old")
        script += f" && grep old ~/{cache}/entry && echo new > ~/{cache}/entry"
    for flags in (["--toolchain", name], ["--toolchain", "auto", "--home", "kept"]):
        box.ok(script, *flags)
    assert not cache or (box.home / cache / "entry").read_text() == "old"


def test_a_recipe_can_give_git_a_name_and_nothing_else(box):
    box.repository()
    box.write("home/.config/libsandbox/toolchains/git.json", json.dumps({"version": 1, "toolchains": [{"names": ["git"], "git-identity": ["~/.gitconfig"]}]}))
    assert box.ok("git config -l", "--toolchain", "git") == "user.name=Ada L\nuser.email=ada@example.org\n"


def test_users_can_add_recipes(box):
    box.write("home/.zig/zig", "#!/bin/sh\necho zig\n", 0o755)
    recipe = {"version": 1, "toolchains": [{"names": ["zig"], "programs": ["~/.zig"], "path": ["~/.zig"]}]}
    path = box.write("home/.config/libsandbox/toolchains/zig.json", json.dumps(recipe))
    assert box.ok("zig", "--toolchain", "zig") == "zig\n"
    path.write_text(json.dumps(recipe).replace("programs", "program"))
    assert '"programs"' in box.run("--toolchain", "zig", "true").stderr


@pytest.fixture
def named_user(programs):
    """OpenSSH wants an account, and its agent serves no other uid than its own."""
    box = Box(programs, os.getuid() or 65534)
    yield box
    box.close()


def test_a_commit_is_signed_through_a_mounted_agent(named_user):
    need("ssh-agent", "ssh-keygen")
    box, agent = named_user, named_user.top / "agent"
    box.repository()
    box.start("ssh-agent", "-D", "-a", agent, stdout=subprocess.DEVNULL)
    assert eventually(agent.exists)
    box.host(f"ssh-keygen -qt ed25519 -N '' -f ~/key; SSH_AUTH_SOCK={agent} ssh-add -q ~/key;"
             'git config gpg.format ssh; git config user.signingkey "key::$(cat ~/key.pub)"')
    script = "git commit -qS --allow-empty -m signed; git cat-file commit HEAD"
    assert "SSH_AUTH_SOCK" in box.sh(script, "--workspace", "ws").stderr
    assert "SSH SIGNATURE" in box.ok(script, "--workspace", "ws", "-v", f"{agent}:/agent", "-e", "SSH_AUTH_SOCK=/agent")
