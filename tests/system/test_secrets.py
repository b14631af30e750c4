"""A secret is in no store, backup or toolchain folder that a sandbox sees, and `setup` spreads none."""
import json
import os
import struct

import pytest
from conftest import need
from mcp_client import Client

STORES = """.claude.json.backup.17 .claude.json.corrupted.17 .claude/backups/old .cursor/mcp.json .codex/config.toml .codex/auth.json
.config/Code/User/mcp.json .codeium/windsurf/mcp_config.json .gemini/oauth_creds.json .local/share/opencode/auth.json .netrc~ .npmrc.orig
snap/firefox/common/.mozilla/firefox/p/logins.json .var/app/org.mozilla.firefox/.mozilla/logins.json .ssh.bak/id .ssh_old/id .aws.old/credentials""".split()
TOOL_SECRETS = """.local/share/mise/installs/node/22/etc/npmrc .local/share/mise/installs/python/3.12/pip.conf .local/share/mise/plugins/p/.git/config
.pyenv/versions/3.12/pip.conf .pyenv/versions/3.12/envs/e/pip.conf .nvm/versions/node/v22/etc/npmrc miniconda3/condarc miniconda3/.condarc
miniconda3/condarc.d/a.yml miniconda3/pkgs/urls.txt miniconda3/envs/e/condarc miniforge3/condarc micromamba/pkgs/urls.txt .conda/envs/e/condarc
.cargo/git/db/x-1/FETCH_HEAD .cache/uv/git-v0/db/1/.git/FETCH_HEAD .local/share/uv/python/cpython/pip.conf .bun/install/global/.npmrc
.sdkman/candidates/maven/3/conf/settings.xml""".split()


def plant(box, folder, names, text="SECRET\n"):
    for name in names:
        path = box.top / folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    box.own(box.top)


def readable(box, folders, *flags, **options):
    """The files with a secret that a command can read. It must have run."""
    lines = box.ok(f"grep -rls SECRET {folders} || true; echo searched", *flags, **options).splitlines()
    assert lines.pop() == "searched"
    return sorted(lines)


def test_a_home_shows_no_agents_login_no_browser_and_no_backup_of_a_store(box):
    plant(box, "home", STORES + ["control"])
    assert len(box.host("grep -rl SECRET ~").split()) == len(STORES) + 1
    assert readable(box, ". /workspace", "--workspace", box.home) == ["./control", "/workspace/control"]


def test_files_that_a_shell_reads_at_login_cannot_be_changed(box):
    names = [".bash_aliases", ".bashrc.d/a", ".zlogin", ".xprofile", ".config/environment.d/a.conf", "control"]
    plant(box, "home", names, "")
    script = f"for name in {' '.join(names)}; do if (echo x >> $name) 2>/dev/null; then echo $name; fi; done"
    assert box.ok(script, "--workspace", box.home, "--protected", "read-only") == "control\n"
    assert box.ok(script, "--workspace", box.home).split() == names
    assert [name for name in names if (box.home / name).read_text()] == ["control"]


@pytest.mark.parametrize("project", [False, True])
def test_no_backup_that_setup_makes_can_be_read(box, project):
    files = {"claude-code": (".claude.json", ".mcp.json"), "cursor": (".cursor/mcp.json",) * 2, "codex": (".codex/config.toml",) * 2,
             "vscode": (".config/Code/User/mcp.json", ".vscode/mcp.json"), "claude-desktop": (".config/Claude/claude_desktop_config.json", None),
             "gemini": (".gemini/settings.json",) * 2, "opencode": (".config/opencode/opencode.json", "opencode.json")}
    top = box.ws if project else box.home
    originals = []
    for host, names in files.items():
        if names[project]:
            originals.append("./" + names[project])
            plant(box, top, [names[project]], 'token = "SECRET"\n' if host == "codex" else '{"token": "SECRET"}')
            plant(box, top, [names[project] + ".0123456789ab.tmp"])
            for memory in ("100m", "200m"):
                done = box.call("sbx-ctl", "setup", host, *["--project"] * project, "--", "-m", memory, cwd=box.ws)
                assert done.returncode == 0, done.stderr
    assert len(box.host(f"grep -rl SECRET {top}").split()) == 4 * len(originals)
    # A project's own files are the command's to read, unless --hide names them.
    assert readable(box, ".", "--workspace", top) == (sorted(originals) if project else [])


def test_stores_are_hidden_where_variables_move_them(box):
    plant(box, "ws", ["config/gh/hosts.yml", "data/opencode/auth.json", "claude/.claude.json.bak", "codex/auth.json", "kube/a", "kube/b"])
    moved = {"XDG_CONFIG_HOME": f"{box.ws}/config", "XDG_DATA_HOME": f"{box.ws}/data", "CLAUDE_CONFIG_DIR": f"{box.ws}/claude",
             "CODEX_HOME": f"{box.ws}/codex", "KUBECONFIG": f"{box.ws}/kube/a:{box.ws}/kube/b"}
    assert len(readable(box, ".", "--workspace", box.ws)) == 6
    assert readable(box, ". /workspace", "--workspace", box.ws, env=moved) == []


def test_a_store_is_hidden_whichever_step_of_its_path_is_a_link(box):
    secrets = ["dot/config/gh/hosts.yml", "cloud/key", "claude.json", "claude.json.bak", "share/keyrings/k"]
    plant(box, "ws", secrets + ["claude.json.nix"])
    assert len(readable(box, ".", "--workspace", box.ws)) == 6
    box.host("mkdir -p ~/.local; ln -s $PWD/dot/config ~/.config; ln -s $PWD/cloud dot/config/gcloud; ln -s ../ws/claude.json ~/.claude.json;"
             "ln -s $PWD/share ~/shared; ln -s ~/shared outward; ln -s $PWD/outward ~/.local/share")
    box.ok("rm dot/config/gcloud outward || mv dot moved || true", "--workspace", box.ws)
    assert readable(box, ". /workspace", "--workspace", box.ws) == ["./claude.json.nix", "/workspace/claude.json.nix"]


def test_locking_a_folder_does_not_hide_a_stores_link_from_the_next_run(box):
    plant(box, "ws", ["cloud/key"])
    box.host("mkdir -p dot/cargo; ln -s $PWD/dot/cargo ~/.cargo; ln -s $PWD/cloud dot/cargo/credentials")
    box.ok("chmod 0 dot/cargo", "--workspace", box.ws)
    done = box.sh("cat /workspace/cloud/key", "--workspace", box.ws)
    assert done.stdout == ""
    assert ("No such file" if box.uid == 0 else "chmod u+x") in done.stderr


@pytest.mark.parametrize("attack", ["rm a/cur", "ln -sfn /tmp a/cur", "mv a b", "mv v1 v2", "rm next", "mv via old; ln -s /usr/lib via",
                                    "rm /workspace/a/cur"])
def test_a_command_cannot_cut_the_way_to_a_hidden_file(box, attack):
    plant(box, "ws", ["v1/k"])
    box.host("mkdir a via; ln -s ../next a/cur; ln -s via/../v1 next")
    flags = ["--workspace", box.ws, "--hide", "a/cur/k"]
    assert "busy" in box.sh(attack, *flags).stderr
    assert readable(box, ". /workspace", *flags) == []
    box.ok(attack, "--workspace", box.ws)
    assert len(readable(box, ".", *flags)) == 1


def test_hiding_a_path_that_does_not_exist_is_said(box):
    plant(box, "ws", [".env", "sub/key"])
    hidden = [".evn", ".env", "/workspace/sub/key", f"{box.ws}/sub", "*.pem", "sub/kye\033"]
    done = box.sh("true", "--workspace", box.ws, *(f"--hide={path}" for path in hidden))
    said = [text.split()[1] for text in done.report["degraded"] if text.startswith("hide: ")]
    assert done.returncode == 0 and said == [".evn", '"sub/kye\\033"']


def test_toolchains_are_shown_without_their_credentials(box):
    controls = [os.path.dirname(name.replace("/condarc.d", "")) + "/control" for name in TOOL_SECRETS]
    plant(box, "home", TOOL_SECRETS + controls)
    shown = sorted({f"{box.home}/{name}" for name in controls})
    assert readable(box, box.home, "--preset", "build", "--workspace", box.ws) == shown
    assert readable(box, "/workspace", "--preset", "build", "--workspace", box.home) == [path.replace(str(box.home), "/workspace") for path in shown]
    assert all((box.home / name).read_text() == "SECRET\n" for name in TOOL_SECRETS)


def test_git_can_still_fetch_into_a_cache_whose_fetch_head_is_hidden(box):
    need("git")
    box.repository()
    box.host("git init -q --bare ~/.cargo/git/db/x")
    client = Client(box, "--toolchain", "cargo", "--workspace", box.ws)
    session = client.session()
    for _ in range(2):
        box.host("echo SECRET > ~/.cargo/git/db/x/FETCH_HEAD")
        script = f"cd ~/.cargo/git/db/x; cat FETCH_HEAD 2>/dev/null; git fetch -q {box.ws} && git log -1 --format=%s FETCH_HEAD"
        assert client.text(script, session=session).strip() == "first"
    assert box.host("cat ~/.cargo/git/db/x/FETCH_HEAD") == "SECRET\n"


def test_a_tier_that_cannot_hide_leaves_a_toolchains_folder_out(box):
    plant(box, "home", [".cargo/git/db/x/FETCH_HEAD", ".cargo/registry/control"])
    done = box.sh(f"grep -ls SECRET {box.home}/.cargo/git/db/x/* {box.home}/.cargo/git/db/x/FETCH_HEAD {box.home}/.cargo/registry/control",
                  "--runtime", "landlock", "--host-root", "--toolchain", "cargo")
    if "Landlock" in done.stderr and done.returncode == 125:
        pytest.skip(done.stderr)
    assert done.stdout == f"{box.home}/.cargo/registry/control\n", done.stderr
    assert any(".cargo/git is not shown" in text for text in done.report["degraded"])


def acl(*entries):
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def test_setup_lets_nobody_read_more_than_before(box):
    path = box.write("home/.claude.json", '{"token": "SECRET"}', 0o640)
    # Root can keep a strange group, and an ordinary user cannot.
    if os.getuid() == 0:
        os.chown(path, -1, 12345)
    group = path.stat().st_gid
    assert box.call("sbx-ctl", "setup", "claude-code").returncode == 0
    assert (path.stat().st_gid, path.stat().st_mode & 0o777) in ((group, 0o640), (box.uid, 0o600))
    assert (box.home / ".claude.json.bak").stat().st_mode & 0o777 == 0o600


def test_setup_keeps_a_files_acl(box):
    path = box.write("home/.claude.json", '{"token": "SECRET"}', 0o600)
    # One other user may read it. The mode then shows a right for the group, which the group does not have.
    one_reader = acl((1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1))
    try:
        os.setxattr(path, "system.posix_acl_access", one_reader)
    except OSError as error:
        pytest.skip(f"no ACL can be set here: {error}")
    assert box.call("sbx-ctl", "setup", "claude-code").returncode == 0
    assert "safe-shell" in path.read_text() and os.getxattr(path, "system.posix_acl_access") == one_reader


@pytest.mark.parametrize("room", [10, 600])
def test_setup_that_runs_out_of_room_leaves_the_file_whole(box, room):
    old = json.dumps({"token": "S" * 580})
    path = box.write("home/.claude.json", old)
    done = box.call("sh", "-c", f'trap "" XFSZ; exec prlimit --fsize={room} {box.programs}/sbx-ctl setup claude-code --no-check')
    assert done.returncode != 0 and "cannot write" in done.stderr
    assert path.exists() and all(file.read_text() == old for file in box.home.iterdir())


def test_setup_puts_no_value_into_arguments_without_a_warning(box):
    path = box.write("home/.claude.json", json.dumps({"mcpServers": {"gh": {"command": "npx", "env": {"TOKEN": "SECRET"}}}}))
    wrapped = box.call("sbx-ctl", "setup", "claude-code", "--wrap", "gh", "--no-check")
    arguments = json.loads(path.read_text())["mcpServers"]["gh"]["args"]
    assert "TOKEN" in arguments and "SECRET" not in str(arguments) and "Warning" not in wrapped.stdout
    given = box.call("sbx-ctl", "setup", "claude-code", "--", "-e", "KEY=SECRET")
    assert "can read the value of KEY" in given.stdout and "SECRET" not in given.stdout + given.stderr
