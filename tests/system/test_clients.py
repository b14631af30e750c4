"""Real clients and servers from npm, and registration with hosts."""
import base64
import hashlib
import json
import re
import tomllib

import pytest
from conftest import PYTHON, SOURCE, need
from host_helpers import in_own_network
from mcp_client import Client, texts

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


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_official_sdk_gets_a_plot_as_a_picture(npm, era):
    if npm.call(PYTHON, "-c", "import importlib.util as u; assert u.find_spec('matplotlib')").returncode:
        pytest.skip("python3-matplotlib is not installed")
    script = "import matplotlib.pyplot as p; p.plot([1, 4, 9]); p.savefig('plot.png')"
    calls = [["open_session", {}], ["write_file", {"path": "plot.py", "content": script}],
             ["run_sandboxed_command", {"command": f"{PYTHON} plot.py 2>&- && sha256sum plot.png", "timeout_seconds": 55}],
             ["read_file", {"path": "plot.png"}]]
    calls[1:] = [[name, {**arguments, "session": "FIRST"}] for name, arguments in calls[1:]]
    *_, made, read = drive(npm, era, calls, npm.programs / "sbx-mcp", "--cpus", 0)["results"]
    [picture] = read["content"]
    assert (picture["type"], picture["mimeType"]) == ("image", "image/png")
    assert texts(made)[0].split()[0] == hashlib.sha256(base64.b64decode(picture["data"])).hexdigest()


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


def servers(box):
    """Five servers from npm, each with its arguments and a call that needs what it was given."""
    memory = box.write("notes/memory.jsonl", '{"type": "entity", "name": "Ada", "entityType": "person", "observations": []}')
    thought = {"thought": "a", "nextThoughtNeeded": False, "thoughtNumber": 1, "totalThoughts": 1}
    return {
        "mcp-server-everything": ([], [], [["get-sum", {"a": 1, "b": 2}]]),
        "mcp-server-filesystem": ([], [box.ws], [["read_text_file", {"path": str(box.write("ws/file", "text"))}]]),
        "mcp-server-memory": ([f"MEMORY_FILE_PATH={memory}"], [], [["read_graph", {}]]),
        "mcp-server-sequential-thinking": ([], [], [["sequentialthinking", thought]]),
        "context7-mcp": ([], [], [])}


@pytest.mark.parametrize("name", ["mcp-server-everything", "mcp-server-filesystem", "mcp-server-memory", "mcp-server-sequential-thinking", "context7-mcp"])
def test_learning_reaches_a_working_policy_in_three_rounds(npm, name):
    in_own_network(npm)
    variables, arguments, calls = servers(npm)[name]
    server = ["env", *variables, MODULES / ".bin" / name, *arguments]
    outside = drive(npm, "v1", calls, *server)
    policy = npm.write("policy.json", '{"version": 1}')
    wrapped = [npm.programs / "sbx-mcp", "--policy", policy]
    for _ in range(3):
        done = npm.call("node", CLIENTS / "drive.mjs", "v1", json.dumps(calls), *wrapped, "--learn", policy, "--", *server)
        if "learned --" not in done.stderr:
            break
    assert drive(npm, "v1", calls, *wrapped, "--", *server) == outside
    assert 0 < len(json.loads(policy.read_text())["volume"]) <= 3


BROWSE = """
const browser = await (await import("%s/playwright-core/index.mjs")).chromium.launch({ executablePath: "/usr/bin/chromium", chromiumSandbox: %s });
const page = await browser.newPage();
await page.goto("http://localhost:5173");
await page.click("button");
await page.screenshot({ path: "page.png" });
console.log(await page.textContent("button"));
await browser.close();"""


@pytest.mark.parametrize("own_sandbox", ["false", "true"])
def test_playwright_drives_chromium_against_a_dev_server_in_a_session(npm, own_sandbox):
    need("chromium", "curl")
    in_own_network(npm)
    npm.write("ws/index.html", '<button onclick="this.textContent = 6 * 7">press</button>')
    npm.write("ws/browse.mjs", BROWSE % (MODULES, own_sandbox))
    client = Client(npm, "--preset", "build", "--workspace", npm.ws, *SHOWN, *["--security-opt", "nesting"] * (own_sandbox == "true"))
    session = client.session()
    client.run("python3 -m http.server 5173 >/dev/null 2>&1 & curl -s --retry 50 --retry-all-errors --retry-delay 1 localhost:5173", session=session)
    assert texts(client.run("node browse.mjs", session=session))[0] == "42"
    assert (npm.ws / "page.png").read_bytes().startswith(b"\x89PNG")


def test_codex_reads_what_setup_wrote(npm):
    in_own_network(npm)
    npm.write("home/.codex/config.toml", 'model = "x" # mine\n')
    assert npm.call("sbx-ctl", "setup", "codex", "--", "--workspace", "ws").returncode == 0
    done = npm.call("node", MODULES / ".bin/codex", "mcp", "list", "--json")
    server, = json.loads(done.stdout)
    assert (server["name"], server["transport"]["args"]) == ("safe_shell", ["--workspace", str(npm.ws), "--results", "text"])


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
    old = ('\ufeff{\r\n  // mine\r\n  "servers": {\r\n    "gh": {"command": "server", /* why */ "args": ["-y", "a//b"],\r\n'
           '      "env": {"TOKEN": "SECRET"},},\r\n  },\r\n}\r\n').encode()
    path = me.write(".vscode/mcp.json", old)
    for _ in range(2):
        done = me.call("sbx-ctl", "setup", "vscode", "--project", "--wrap", "gh", "--no-check", "--", "--allow-host", "a.test")
        assert done.returncode == 0 and "SECRET" not in done.stdout
    assert path.read_bytes() == old.replace(b'"server"', f'"{me.programs}/sbx-mcp"'.encode()).replace(
        b'["-y"', b'["--allow-host", "a.test", "--env", "TOKEN", "--", "server", "-y"')
    assert [backup.read_bytes() for backup in path.parent.glob("*.bak*")] == [old]


def test_setup_edits_toml_in_place(me):
    old = ('a = """\n[mcp_servers.safe_shell]\n"""\n[mcp_servers."gh"] # mine\ncommand = \'server\'\n'
           'args = [\n  "x", # why\n]\n[mcp_servers.gh.env]\nTOKEN = "t"\n[[list]]\nb = {c = 1}\n[[list]]\nb = 2\n')
    path = me.write("home/.codex/config.toml", old)
    for extra in ([], ["--wrap", "gh", "--no-check"]):
        assert me.call("sbx-ctl", "setup", "codex", *extra).stderr == ""
    expected, server = tomllib.loads(old), str(me.programs / "sbx-mcp")
    passed = ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE",
              "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"]
    expected["mcp_servers"]["safe_shell"] = {"command": server, "args": ["--results", "text"], "env_vars": passed, "required": True, "tool_timeout_sec": 630}
    expected["mcp_servers"]["gh"].update(command=server, args=["--env", "TOKEN", "--", "server", "x"], env_vars=passed)
    assert tomllib.loads(path.read_text()) == expected and "# mine" in path.read_text()


@pytest.mark.parametrize("host, file, text", [
    ("cursor", "home/.cursor/mcp.json", '{"mcpServers": {'), ("cursor", "home/.cursor/mcp.json", '{"mcpServers": []}'),
    ("codex", "home/.codex/config.toml", "a = \n"), ("codex", "home/.codex/config.toml", "[a\n"),
    ("codex", "home/.codex/config.toml", "# lines that end as on an old Mac\ra = 1\r")])
def test_setup_refuses_a_file_that_it_cannot_parse(me, host, file, text):
    path = me.write(file, text)
    done = me.call("sbx-ctl", "setup", host)
    assert done.returncode == 1 and str(path) in done.stderr and path.read_bytes() == text.encode()


def test_setup_takes_each_option_that_a_server_on_stdio_has(me):
    own = re.findall(r"^ +(--[a-z-]+) [A-Za-z]", me.call("sbx-mcp", "--help").stdout.split("--http ")[0], re.M)
    words = [word for name in own for word in (name, "200")]
    done = me.call("sbx-ctl", "setup", "cursor", "--print", "--", *words)
    assert "--pool" in own and json.loads(done.stdout)["mcpServers"]["safe-shell"]["args"] == words
    for bad, reason in ((["--max-nonsense", "1"], "unknown option"), (["--pool"], "needs a value"), (["--http", "[::1]:1"], "drop --http")):
        assert reason in me.call("sbx-ctl", "setup", "cursor", "--print", "--", *bad).stderr
