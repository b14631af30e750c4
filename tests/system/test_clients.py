"""Real clients and servers from npm, and registration with hosts."""
import json
import re
import tomllib

import pytest
from conftest import SOURCE, need
from mcp_client import texts

CLIENTS = SOURCE / "tests/clients"
MODULES = CLIENTS / "node_modules"
SHOWN = ["-v", f"{MODULES}:{MODULES}:ro"]


@pytest.fixture
def npm(me):
    need("node")
    if not MODULES.exists():
        pytest.skip("the npm clients are not installed (./dev test installs them)")
    return me


def drive(box, era, calls, *argv):
    done = box.call("node", CLIENTS / "drive.mjs", era, json.dumps(calls), *argv)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("era", ["v1", "legacy", "modern"])
def test_the_official_sdk(npm, era):
    answers = drive(npm, era, [["run_sandboxed_command", {"command": "echo $((6*7))"}]], npm.programs / "sbx-mcp")
    assert texts(answers["results"][0]) == ["42"]
    assert (answers.get("version") == "2026-07-28") == (era == "modern")


def test_the_inspector(npm):
    package = MODULES / "@modelcontextprotocol/inspector-cli"
    done = npm.call("node", package / "build/cli.js", "--cli", npm.programs / "sbx-mcp", "--method", "tools/call",
                    "--tool-name", "run_sandboxed_command", "--tool-arg", "command=echo hi", cwd=package / "build")
    assert done.returncode == 0, done.stderr
    assert texts(json.loads(done.stdout)) == ["hi"]


def test_server_everything_answers_the_same_wrapped(npm):
    server = ["node", MODULES / ".bin/mcp-server-everything"]
    calls = [["echo", {"message": "é"}], ["get-sum", {"a": 1, "b": 2}], ["get-tiny-image", {}]]
    sbx = [npm.programs / "sbx-mcp", *SHOWN, "--"]
    assert drive(npm, "v1", calls, *sbx, *server) == drive(npm, "v1", calls, *server)
    leaks = ["SECRET" in str(drive(npm, "v1", [["get-env", {}]], "env", "TOKEN=SECRET", *wrapper, *server))
             for wrapper in ([], sbx)]
    assert leaks == [True, False]


def test_server_filesystem_answers_the_same_wrapped_and_finds_no_secret(npm):
    server = ["node", MODULES / ".bin/mcp-server-filesystem", npm.top]
    calls = [["read_text_file", {"path": str(path)}]
             for path in (npm.write("ws/file", "text"), npm.write("home/key", "SECRET"))]
    bare = drive(npm, "v1", calls, *server)
    wrapped = drive(npm, "v1", calls, npm.programs / "sbx-mcp", *SHOWN, "--preset", "strict",
                    "--workspace", npm.ws, "--", *server)
    assert (wrapped["tools"], wrapped["results"][0]) == (bare["tools"], bare["results"][0])
    assert "SECRET" in str(bare) and "SECRET" not in str(wrapped)


def test_codex_reads_what_setup_wrote(npm):
    npm.write("home/.codex/config.toml", 'model = "x" # mine\n')
    assert npm.call("sbx-ctl", "setup", "codex", "--", "--workspace", "ws").returncode == 0
    done = npm.call("node", MODULES / ".bin/codex", "mcp", "list", "--json")
    server, = json.loads(done.stdout)
    assert (server["name"], server["transport"]["args"]) == ("safe_shell", ["--workspace", str(npm.ws)])


@pytest.mark.parametrize("host, file, section", [
    ("claude-desktop", "home/.config/Claude/claude_desktop_config.json", "mcpServers"),
    ("claude-code", "home/.claude.json", "mcpServers"), ("claude-code --project", ".mcp.json", "mcpServers"),
    ("cursor", "home/.cursor/mcp.json", "mcpServers"), ("vscode --project", ".vscode/mcp.json", "servers")])
def test_setup_writes_an_absolute_entry_once(box, host, file, section):
    shown = box.call("sbx-ctl", "setup", *host.split(), "--print").stdout
    assert not (box.top / file).exists()
    assert "Workspace: " in box.call("sbx-ctl", "setup", *host.split()).stdout
    assert json.loads((box.top / file).read_text()) == json.loads(shown)
    assert json.loads(shown)[section]["safe-shell"]["command"] == str(box.programs / "sbx-mcp")
    assert "up to date" in box.call("sbx-ctl", "setup", *host.split()).stdout
    assert not list(box.top.rglob("*.bak"))


def test_setup_keeps_comments_and_a_backup_and_wraps(me):
    old = ('\ufeff{\r\n  // mine\r\n  "servers": {\r\n    "gh": {"command": "npx", /* why */ "args": ["-y", "a//b"],\r\n'
           '      "env": {"TOKEN": "SECRET"},},\r\n  },\r\n}\r\n').encode()
    path = me.write(".vscode/mcp.json", old)
    for _ in range(2):
        done = me.call("sbx-ctl", "setup", "vscode", "--project", "--wrap", "gh", "--", "--allow-host", "a.test")
        assert done.returncode == 0 and "SECRET" not in done.stdout
    assert path.read_bytes() == old.replace(b'"npx"', f'"{me.programs}/sbx-mcp"'.encode()).replace(
        b'["-y"', b'["--allow-host", "a.test", "--env", "TOKEN", "--", "npx", "-y"')
    assert [backup.read_bytes() for backup in path.parent.glob("*.bak*")] == [old]


def test_setup_edits_toml_in_place(me):
    old = ('a = """\n[mcp_servers.safe_shell]\n"""\n[mcp_servers."gh"] # mine\ncommand = \'uvx\'\n'
           'args = [\n  "x", # why\n]\n[mcp_servers.gh.env]\nTOKEN = "t"\n[[list]]\nb = {c = 1}\n[[list]]\nb = 2\n')
    path = me.write("home/.codex/config.toml", old)
    for extra in ([], ["--wrap", "gh"]):
        assert me.call("sbx-ctl", "setup", "codex", *extra).stderr == ""
    expected, server = tomllib.loads(old), str(me.programs / "sbx-mcp")
    expected["mcp_servers"]["safe_shell"] = {"command": server, "args": []}
    expected["mcp_servers"]["gh"].update(command=server, args=["--env", "TOKEN", "--", "uvx", "x"])
    assert tomllib.loads(path.read_text()) == expected and "# mine" in path.read_text()


@pytest.mark.parametrize("host, file, text", [
    ("cursor", "home/.cursor/mcp.json", '{"mcpServers": {'), ("cursor", "home/.cursor/mcp.json", '{"mcpServers": []}'),
    ("codex", "home/.codex/config.toml", "a = \n"), ("codex", "home/.codex/config.toml", "[a\n")])
def test_setup_refuses_a_file_that_it_cannot_parse(me, host, file, text):
    path = me.write(file, text)
    done = me.call("sbx-ctl", "setup", host)
    assert done.returncode == 1 and str(path) in done.stderr and path.read_text() == text


def test_setup_takes_each_option_that_a_server_on_stdio_has(me):
    own = re.findall(r"^ +(--[a-z-]+) [A-Z]", me.call("sbx-mcp", "--help").stdout.split("--http ")[0], re.M)
    words = [word for name in own for word in (name, "200")]
    done = me.call("sbx-ctl", "setup", "cursor", "--print", "--", *words)
    assert "--pool" in own and json.loads(done.stdout)["mcpServers"]["safe-shell"]["args"] == words
    for bad, reason in ((["--max-nonsense", "1"], "unknown option"), (["--pool"], "needs a value"), (["--http", "[::1]:1"], "drop --http")):
        assert reason in me.call("sbx-ctl", "setup", "cursor", "--print", "--", *bad).stderr
