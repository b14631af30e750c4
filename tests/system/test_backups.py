"""What is hidden has no readable backup, and a toolchain's secrets are hidden in whatever mount takes them in."""
import os
import shutil

import pytest
from conftest import need
from mcp_client import Client
from test_secrets import TOOL_SECRETS, plant, readable

BACKUPS = ["{}~", "{}.bak", "{}.bak.2", "{}.~3~", "{}-old", "{}_bak", "{}-backup-2024-01-31", "{}.orig", "{}.OLD", "{} copy", "{}.bak.old",
           "{}.save.1", "{}.0123456789ab.tmp", "#{}#", ".{}.swp", "{}.swo", ".{}.un~"]
UNRELATED = ["{}2", "{}-older", "{}_bakery", "{}-old-notes", "{}old", "x{}.bak", "#{}"]
CLONES = """.pyenv/.git/config .pyenv/.git/FETCH_HEAD .pyenv/.git/logs/HEAD .pyenv/plugins/p/.git/config .nvm/.git/config .rbenv/.git/config
.rbenv/plugins/ruby-build/.git/FETCH_HEAD .asdf/.git/config .asdf/plugins/nodejs/.git/config""".split()


def beside(path, forms):
    folder, name = os.path.split(path)
    return [os.path.join(folder, form.format(name)) for form in forms]


@pytest.mark.parametrize("store", [".netrc", ".config/hub"])
def test_a_stores_backups_are_hidden_and_names_that_only_resemble_it_are_not(box, store):
    plant(box, "home", beside(store, BACKUPS + UNRELATED) + [".aws-old/credentials"])
    assert len(box.host("grep -rl SECRET ~").splitlines()) == len(BACKUPS + UNRELATED) + 1
    assert readable(box, ".", "--workspace", box.home) == sorted(beside(f"./{store}", UNRELATED))


def test_a_toolchain_is_shown_without_backups_of_its_secrets_or_the_address_it_was_cloned_from(box):
    backups = [name for secret in TOOL_SECRETS for name in beside(secret, ["{}.bak", "{}~", ".{}.swp"])]
    plant(box, "home", backups + CLONES + [".pyenv/plugins/p/control", ".nvm/versions/node/v22/etc/control"])
    shown = readable(box, box.home, "--preset", "build", "--workspace", box.ws)
    assert shown == [f"{box.home}/.nvm/versions/node/v22/etc/control", f"{box.home}/.pyenv/plugins/p/control"]


def test_a_mount_hides_the_secrets_of_toolchains_that_were_not_asked_for(box):
    backups = [f"{secret}.bak" for secret in TOOL_SECRETS]
    plant(box, "home", TOOL_SECRETS + backups + CLONES + [".pyenv/versions/3.12/control"])
    assert readable(box, ". /workspace", "--workspace", box.home) == ["./.pyenv/versions/3.12/control", "/workspace/.pyenv/versions/3.12/control"]
    assert readable(box, "/python /nvm", "-v", f"{box.home}/.pyenv/versions/3.12:/python", "-v", f"{box.home}/.nvm:/nvm") == ["/python/control"]


@pytest.mark.parametrize("way", ["link", "variable"])
def test_a_toolchain_that_was_moved_into_the_workspace_keeps_its_secrets(box, way):
    plant(box, "ws", ["py/versions/3/pip.conf", "py/.git/config", "py/control"])
    assert len(readable(box, ".", "--workspace", box.ws)) == 3
    if way == "link":
        box.host("ln -s $PWD/py ~/.pyenv")
    moved = {"PYENV_ROOT": f"{box.ws}/py"} if way == "variable" else {}
    assert readable(box, ". /workspace", "--workspace", box.ws, env=moved) == ["./py/control", "/workspace/py/control"]


@pytest.mark.parametrize("tier", [[], ["--runtime", "landlock", "--host-root"]], ids=["native", "landlock"])
def test_pyenv_works_without_its_repository(box, tier):
    need("git")
    installed = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    if not os.path.isdir(f"{installed}/libexec"):
        pytest.skip("pyenv is not installed")
    for part in ("bin", "libexec"):
        shutil.copytree(f"{installed}/{part}", box.home / ".pyenv" / part, symlinks=True)
    plant(box, "home", [".pyenv/versions/3.1/bin/python", ".pyenv/shims/python"], "")
    box.host("cd ~/.pyenv; git init -q; git remote add origin https://SECRET@example.invalid/pyenv")
    script = f"PYENV_ROOT={box.home}/.pyenv pyenv versions --bare && pyenv --version && ! grep -s SECRET {box.home}/.pyenv/.git/config"
    done = box.sh(script, "--toolchain", "pyenv", *tier)
    if "Landlock" in done.stderr and done.returncode == 125:
        pytest.skip(done.stderr)
    assert done.returncode == 0 and done.stdout.startswith("3.1\npyenv "), done.stderr


def test_a_tier_that_cannot_hide_leaves_out_a_folder_with_only_a_backup(box):
    plant(box, "home", [".pyenv/versions/3/pip.conf.bak", ".pyenv/shims/control"])
    done = box.sh(f"grep -ls SECRET {box.home}/.pyenv/versions/3/pip.conf.bak {box.home}/.pyenv/shims/control",
                  "--runtime", "landlock", "--host-root", "--toolchain", "pyenv")
    if "Landlock" in done.stderr and done.returncode == 125:
        pytest.skip(done.stderr)
    assert done.stdout == f"{box.home}/.pyenv/shims/control\n", done.stderr
    assert any(".pyenv/versions is not shown" in text for text in done.report["degraded"])


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("glob", ["**/.mcp.json", "p*/**/.mcp.json", "*/.mcp.json", "pr/.mcp.json"])
def test_a_backup_that_setup_made_is_hidden_with_its_original(box, glob, linked):
    plant(box, "home", ["pr/real.json" if linked else "pr/.mcp.json", "pr/control"], '{"token": "SECRET"}')
    if linked:
        box.host("ln -s real.json ~/pr/.mcp.json")
    for memory in ("100m", "200m"):
        assert box.call("sbx-ctl", "setup", "claude-code", "--project", "--", "-m", memory, cwd=box.home / "pr").returncode == 0
    assert len(readable(box, "pr", "--workspace", box.home)) == 4
    assert readable(box, "pr /workspace/pr", "--workspace", box.home, "--hide", glob) == ["/workspace/pr/control", "pr/control"]


def test_a_session_hides_a_backup_that_appears_between_commands(box):
    plant(box, "ws", ["a/.env", "control"])
    client = Client(box, "--workspace", box.ws, "--hide", "**/.env")
    session = client.session()
    for name in ("a/.env.bak", "a/.env~"):
        plant(box, "ws", [name, "a/.env.example"])
        assert client.text("grep -rl SECRET . | sort", session=session).split() == ["./a/.env.example", "./control"]


def test_a_mounted_folder_is_not_taken_for_a_backup(box):
    plant(box, "ws", ["project/key", "project-old/part/control"])
    assert readable(box, ".", "--workspace", box.ws / "project-old/part", "--hide", box.ws / "project") == ["./control"]


def test_the_persons_own_mark_on_a_hidden_file_stays(box):
    need("git")
    box.repository()
    plant(box, "ws", [".env"])
    box.host("git add .env; git commit -qm env; git update-index --skip-worktree .env")
    assert box.ok("echo x >> new; git add new; git commit -qam next; git show HEAD:.env", "--workspace", box.ws, "--hide", ".env") == "SECRET\n"
    assert box.host("git ls-files -v .env; cat .env") == "S .env\nSECRET\n"


@pytest.mark.parametrize("mode", ["rw", "cow"])
def test_a_note_says_that_git_has_added_a_backup_which_sbx_hides_unasked(box, mode):
    box.repository()
    box.write("ws/.mcp.json.bak", "SECRET")
    done = box.sh("git add -A; git show :.mcp.json.bak; echo ran", "--workspace", f"{box.ws}:{mode}")
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "git has added the hidden .mcp.json.bak as an empty file" in done.stderr


@pytest.mark.parametrize("name", [".mcp.json", ".mcp.json.bak", ".vscode/tasks.json"])
def test_the_hint_for_a_stash_that_stops_halfway_loses_nothing(box, name):
    box.repository()
    for path in ("file", "new", name):
        box.write(f"ws/{path}", "mine")
    done = box.sh("git stash -u", "--preset", "build", "--workspace", box.ws)
    assert done.returncode != 0 and "git stash pop brings the other untracked files back" in done.stderr
    assert not (box.ws / "new").exists()
    advice = f"! git stash pop; echo {name.split('/')[0]} >> .git/info/exclude; git stash -u; test ! -e new; grep one file; git stash pop"
    box.ok(advice, "--preset", "build", "--workspace", box.ws)
    assert box.ok(f"cat file new; test -e {name}", "--workspace", box.ws) == "minemine"
    assert (box.ws / name).read_text() == "mine"
