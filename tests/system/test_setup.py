"""What `sbx-ctl setup` writes starts, and can be taken back. test_real_agents.py runs it under the real hosts."""
import gzip
import hashlib
import io
import json
import re
import shutil
import tarfile
import tomllib
import zipfile

import pytest
from agent_helpers import JS_SERVER, TOKEN
from conftest import PYTHON, eventually, need
from host_helpers import in_own_network
from mcp_client import Client

pytestmark = pytest.mark.parametrize("box", ["user"], indirect=True)
FILES = {"claude-desktop": ".config/Claude/claude_desktop_config.json", "claude-code": ".claude.json", "cursor": ".cursor/mcp.json",
         "codex": ".codex/config.toml", "gemini": ".gemini/settings.json", "opencode": ".config/opencode/opencode.json",
         "vscode": ".config/Code/User/mcp.json"}
# The same as JS_SERVER; and one for an image with only BusyBox, which tells what it was given.
PY_SERVER = """import json, subprocess, sys
def main():
    for request in map(json.loads, sys.stdin):
        result = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
        if request["method"] == "tools/call":
            result = {"content": [{"type": "text", "text": subprocess.getoutput(request["params"]["arguments"]["command"])}]}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
if __name__ == "__main__":
    main()
"""
SH_SERVER = r"""while read -r line; do
  id=$(echo "$line" | busybox sed -n 's/.*"id": *\([0-9]*\).*/\1/p')
  said="$* $MODE $GITHUB_TOKEN $(busybox cat /data/file)"
  [ -z "$id" ] || echo '{"jsonrpc": "2.0", "id": '$id', "result": {"protocolVersion": "2025-11-25", "capabilities": {},' \
    '"serverInfo": {"name": "s", "version": "1"}, "content": [{"type": "text", "text": "'"$said"'"}]}}'
done
"""


@pytest.fixture(autouse=True)
def offline(box):
    """`setup` starts what it writes, and that may look for a registry."""
    in_own_network(box)


def set_up(box, *words, **options):
    done = box.call("sbx-ctl", "setup", *words, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(box, path, *words, **options):
    before = path.read_bytes()
    done = box.call("sbx-ctl", "setup", *words, **options)
    assert done.returncode == 1 and path.read_bytes() == before and not list(path.parent.glob("*.bak")), done.stdout
    return done.stderr


def entry_of(box, host, name="safe-shell"):
    text = (box.home / FILES[host]).read_text()
    if host == "codex":
        return tomllib.loads(text)["mcp_servers"][name.replace("-", "_")]
    return json.loads(text)[{"vscode": "servers", "opencode": "mcp"}.get(host, "mcpServers")][name]


def register(box, **entry):
    return box.write("home/.cursor/mcp.json", json.dumps({"mcpServers": {"s": entry}}))


def start(box, entry):
    """As a host does: in another folder, and with a thin PATH."""
    return Client(box, *entry["args"], env={"PATH": "/usr/bin:/bin", **entry.get("env", {})}, cwd=entry.get("cwd", "/"))


def wraps_and_unwraps(box, *options, **entry):
    """Returns a client of the wrapped server, which cannot see the home's other files."""
    path = register(box, **entry)
    before = path.read_text()
    notes = box.write("home/notes.txt", "PLANTED")
    assert "Tried 's': it starts" in set_up(box, "cursor", "--wrap", "s", "--", *options)
    client = start(box, entry_of(box, "cursor", "s"))
    assert client.text(f"cat {notes} 2>/dev/null; echo ran").strip() == "ran"
    set_up(box, "cursor", "--unwrap", "s")
    assert json.loads(path.read_text()) == json.loads(before)
    return client


@pytest.mark.parametrize("host, needs", [
    ("claude-desktop", {}), ("claude-code", {"alwaysLoad": True}), ("cursor", {}), ("codex", {"required": True, "tool_timeout_sec": 630}),
    ("gemini", {"timeout": 630000}), ("opencode", {"type": "local", "timeout": 630000}), ("vscode", {})])
def test_each_host_gets_what_it_needs_and_no_approval_and_remove_takes_it_out(box, host, needs):
    section = {"vscode": "servers", "opencode": "mcp"}.get(host, "mcpServers")
    other = '"command": ["x"]' if host == "opencode" else '"command": "x"'
    old = f'{{\n  "{section}": {{\n    "other": {{{other}}}\n  }}\n}}\n'
    if host == "codex":
        old = 'model = "x" # mine\n\n[mcp_servers.other]\ncommand = "x"\n'
    path = box.write(f"home/{FILES[host]}", old)
    said = set_up(box, host, "--", "--workspace", "ws")
    entry = entry_of(box, host)
    assert {key: value for key, value in entry.items() if key not in ("command", "args", "env_vars")} == needs
    words = entry["command"] if host == "opencode" else [entry["command"], *entry["args"]]
    assert words == [str(box.programs / "sbx-mcp"), "--workspace", str(box.ws), *["--results", "text"] * (host in ("claude-code", "codex"))]
    assert "it starts, and has" in said and "Outside the sandbox" in said and "the server other (use --wrap)" in said
    assert ("A headless run needs" in said) == (host in ("claude-code", "codex", "gemini"))
    assert "up to date" in set_up(box, host, "--", "--workspace", "ws")
    assert "Removed" in set_up(box, host, "--remove") and path.read_text() == old
    assert "There is no" in set_up(box, host, "--remove")


def test_the_users_own_keys_stay_and_a_longer_call_gets_more_time(box):
    box.write("home/.codex/config.toml", '[mcp_servers.safe_shell]\ncommand = "/old/sbx-mcp"\ntool_timeout_sec = 70\nenv_vars = ["MINE"]\n')
    set_up(box, "codex", "--", "--secret", "env=TOKEN,host=a.test", env={"TOKEN": TOKEN})
    entry = entry_of(box, "codex")
    assert entry["tool_timeout_sec"] == 70 and entry["env_vars"][:3] == ["MINE", "TOKEN", "HTTPS_PROXY"]
    set_up(box, "codex", "--", "--max-timeout", "1h")
    assert entry_of(box, "codex")["tool_timeout_sec"] == 3630
    set_up(box, "gemini", "--", "--secret", "env=TOKEN,host=a.test", env={"TOKEN": TOKEN})
    assert entry_of(box, "gemini")["env"] == {"TOKEN": "$TOKEN"}


def test_opencodes_file_with_comments_is_the_one_that_is_edited(box):
    path = box.write("opencode.jsonc", "{ // mine\n}\n")
    set_up(box, "opencode", "--project", "--", "--workspace", "ws")
    assert "safe-shell" in path.read_text() and "// mine" in path.read_text() and not (box.top / "opencode.json").exists()


@pytest.mark.parametrize("host, options, cause", [
    ("cursor", ["--shell", "/no/shell"], "/no/shell"), ("cursor", ["-v", "/missing:/x"], "/missing"), ("cursor", ["--pool", "many"], "bad --pool"),
    ("claude-desktop", ["--secret", "env=TOKEN,host=a.test"], "src=FILE"), ("codex", ["--workspace", "${workspaceFolder}"], "does not fill in")])
def test_an_entry_that_would_not_start_is_not_written(box, host, options, cause):
    path = box.write(f"home/{FILES[host]}", "" if host == "codex" else "{}")
    assert cause in refusal(box, path, host, "--", *options, env={"TOKEN": TOKEN})


@pytest.mark.parametrize("host", ["vscode", "cursor"])
def test_a_hosts_own_reference_is_written_as_it_is(box, host):
    options = ["--workspace", "${workspaceFolder}:ro", "--volume=${userHome}/data:/data:ro"]
    box.write("home/data/file", "")
    assert f"Workspace: {box.ws} (read-only)" in set_up(box, host, "--", *options, cwd=box.ws)
    assert entry_of(box, host)["args"] == options


def test_remove_leaves_another_program_of_that_name(box):
    path = box.write("home/.cursor/mcp.json", '{"mcpServers": {"safe-shell": {"command": "mine"}}}')
    assert "is not sbx-mcp" in refusal(box, path, "cursor", "--remove")


@pytest.mark.parametrize("entry", [{"command": "mine", "env": {"K": "v"}}, {"url": "http://a.test"}, {"command": "sbx-mcp", "args": ["--", "mine"]}])
def test_setup_leaves_another_server_of_that_name(box, entry):
    path = box.write("ws/.mcp.json", json.dumps({"mcpServers": {"safe-shell": entry}}))
    assert "is another server" in refusal(box, path, "claude-code", "--project", cwd=box.ws)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("host, text", [
    ("vscode", '{"servers": {"o": {"command": "cat", "args": [ // why, ]\n  "-u", /* "-v",\n */\n  "-n" // last\n]}}}\n'),
    ("gemini", '{"mcpServers": {"o": {"command": "cat", "args": [/* why */]}}}\n'),
    ("opencode", '{"mcp": {"o": {"type": "local", "command": ["cat", // why\n "a#b//\\""]}}}\n'),
    ("codex", '[mcp_servers.o]\ncommand = "cat"\nargs = [\n  "-u", # why\n  # "-v",\n  "-n",\n]\n')])
def test_comments_within_a_list_outlast_wrapping(box, host, text, end):
    path = box.write(f"home/{FILES[host]}", "")
    path.write_bytes(text.replace("\n", end).encode())
    set_up(box, host, "--wrap", "o", "--no-check")
    assert "why" in path.read_text() and "sbx-mcp" in path.read_text()
    set_up(box, host, "--unwrap", "o")
    assert path.read_bytes() == text.replace("\n", end).encode()


@pytest.mark.parametrize("host, file, old", [("opencode", FILES["opencode"], {"mcp": {}, "shell": "/bin/zsh"}),
                                             ("claude-code", ".claude/settings.json", {"env": {"CLAUDE_CODE_SHELL": "/bin/zsh"}})])
def test_the_users_own_shell_comes_back(box, host, file, old):
    path = box.write(f"home/{file}", json.dumps(old))
    for _ in range(2):
        set_up(box, host, "--shell", "--no-check")
    assert "zsh" not in path.read_text()
    set_up(box, host, "--remove")
    assert json.loads(path.read_text()) == old


def test_node_gets_its_package_and_the_modules_above_it(box):
    need("node")
    box.write("home/code/node_modules/dep/index.js", JS_SERVER)
    box.write("home/code/server/package.json", "{}")
    box.write("home/code/server/lib/start.js", 'require("dep")')
    script = box.write("home/code/server/dist/index.js", 'require("../lib/start.js")')
    box.write("home/code/other/file", "PLANTED")
    data = box.write("home/data/file", "text").parent
    client = wraps_and_unwraps(box, command="node", args=[str(script), f"--root={data}"])
    assert client.text(f"cat {data}/file {box.home}/code/other/file 2>/dev/null; touch {data}/new 2>/dev/null || echo ,ro") == "text,ro\n"


def test_a_program_at_an_absolute_path_and_one_with_a_cwd_start(box):
    script = box.write("home/tools/server", f"#!{PYTHON}\n{PY_SERVER}", 0o755)
    wraps_and_unwraps(box, command=str(script))
    folder = box.write("home/project/server.py", PY_SERVER).parent
    assert wraps_and_unwraps(box, command="python3", args=["-m", "server"], cwd=str(folder)).text("pwd") == str(folder)


def test_a_program_of_a_virtual_environment_and_one_on_the_callers_path_start(box):
    box.write("home/project/pyproject.toml", "")
    box.write("home/project/src/server.py", PY_SERVER)
    box.host(f"cd ~/project; {PYTHON} -m venv --without-pip .venv; cd .venv/lib/*/site-packages; echo ~/project/src > editable.pth")
    wraps_and_unwraps(box, command=f"{box.home}/project/.venv/bin/python", args=["-m", "server"])
    box.write("home/.local/bin/server", f"#!/usr/bin/env python3\n{PY_SERVER}", 0o755)
    box.env["PATH"] += f":{box.home}/.local/bin"
    wraps_and_unwraps(box, command="server", args=[])


def test_an_installed_module_gets_no_more_of_its_project_and_a_tilde_means_the_same(box):
    need("node")
    box.write("home/project/package.json", '{"private": "PLANTED"}')
    box.write("home/project/node_modules/srv/run.js", f"#!/usr/bin/env node\n{JS_SERVER}", 0o755)
    box.host("cd ~/project/node_modules; mkdir .bin; ln -s ../srv/run.js .bin/srv")
    box.write("home/docs/file", "text")
    client = wraps_and_unwraps(box, command=f"{box.home}/project/node_modules/.bin/srv", args=["~/docs"])
    assert client.text("cat ~/docs/file ~/project/package.json 2>/dev/null; true") == "text"


@pytest.mark.parametrize("options", [[], ["--workspace", "."]], ids=["its package", "a workspace"])
def test_a_server_cannot_read_its_token_in_the_projects_own_file(box, options):
    box.write("ws/pyproject.toml", "")
    box.write("ws/server.py", PY_SERVER)
    path = box.write("ws/.mcp.json", json.dumps({"mcpServers": {"s": {"command": "python3", "args": ["server.py"], "env": {"GITHUB_TOKEN": TOKEN}}}}))
    set_up(box, "claude-code", "--project", "--wrap", "s", "--", *options, cwd=box.ws)
    search = "grep -rl real-token . | sort; ls"
    assert start(box, json.loads(path.read_text())["mcpServers"]["s"]).text(search).split() == ["pyproject.toml", "server.py"]
    assert box.host(search).split()[:2] == ["./.mcp.json", "./.mcp.json.bak"]


def test_an_entry_cannot_get_the_home_or_a_credential_store_shown(box):
    script, key = box.write("home/server.py", PY_SERVER), box.write("home/.ssh/id.py", "PLANTED")
    box.write("home/sibling.py", "PLANTED")
    box.host(f"ln -s {key} link")
    named = [str(path) for path in (box.home, key, key.parent, box.ws / "link", box.top)]
    client = wraps_and_unwraps(box, command="python3", args=[str(script), *named], env={"KEY_FILE": str(key)})
    probe = f"cat {key} {box.ws}/link {box.home}/sibling.py 2>/dev/null; echo ran"
    assert client.text(probe) == "ran" and box.host(probe) == "PLANTED" * 3 + "ran\n"


def serve(box, folder):
    box.start(PYTHON, "-m", "http.server", "-b", "127.0.0.1", "-d", folder, "4873", stderr=-3)
    assert eventually(lambda: box.call(PYTHON, "-c", "import socket; socket.create_connection(('127.0.0.1', 4873))").returncode == 0)


def tar_of(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def test_npx_gets_the_users_registry_for_downloads_and_none_of_its_tokens(box):
    need("npx", "curl")
    package = {"name": "srv", "version": "1.0.0", "bin": {"srv": "run"}}
    box.write("www/srv.tgz", tar_of({"package/package.json": json.dumps(package).encode(), "package/run": f"#!/usr/bin/env node\n{JS_SERVER}".encode()}))
    box.write("www/srv", json.dumps({"name": "srv", "dist-tags": {"latest": "1.0.0"},
                                     "versions": {"1.0.0": {**package, "dist": {"tarball": "http://localhost:4873/srv.tgz"}}}}))
    box.write("home/.npmrc", "registry = http://localhost:4873/\n//other.test/:_authToken=PLANTED\n")
    serve(box, box.top / "www")
    client = wraps_and_unwraps(box, command="npx", args=["-y", "srv"])
    assert client.text("cat ~/.npmrc 2>/dev/null; curl -so /dev/null -w %{http_code} -d x localhost:4873/srv") == "403"


def test_uvx_gets_its_index(box):
    if not shutil.which("uvx"):
        pytest.skip("uv is not installed")
    for name in ("uv", "uvx"):
        box.write(f"home/.local/bin/{name}", open(shutil.which(name), "rb").read(), 0o755)
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in {"srv.py": PY_SERVER, "srv-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: srv\nVersion: 1\n", "srv-1.dist-info/RECORD": "",
                           "srv-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                           "srv-1.dist-info/entry_points.txt": "[console_scripts]\nsrv = srv:main\n"}.items():
            archive.writestr(name, text)
    box.write("www/srv/srv-1-py3-none-any.whl", wheel.getvalue())
    serve(box, box.top / "www")
    wraps_and_unwraps(box, command=f"{box.home}/.local/bin/uvx", args=["srv"], env={"UV_INDEX_URL": "http://localhost:4873"})


def import_image(box):
    need("busybox")
    layer = tar_of({"bin/busybox": open(shutil.which("busybox"), "rb").read(), "server": SH_SERVER.encode()})
    plain = gzip.decompress(layer)
    box.write("image/layer.tar", plain)
    box.write("image/config", json.dumps({"rootfs": {"diff_ids": [f"sha256:{hashlib.sha256(plain).hexdigest()}"]},
                                          "config": {"Entrypoint": ["/bin/busybox", "sh", "/server"]}}))
    box.write("image/manifest.json", '[{"Config": "config", "Layers": ["layer.tar"]}]')
    done = box.call("sbx-ctl", "image", "import", "image", "tools/srv")
    assert done.returncode == 0, done.stderr


def test_docker_run_becomes_an_image_with_its_token_as_a_secret(box):
    import_image(box)
    data = box.write("home/data/file", "text").parent
    path = register(box, command="docker", env={"UNUSED": "x"}, args=[
        "run", "-i", "--rm", "--name", "n", "--pull=always", "-e", f"GITHUB_TOKEN={TOKEN}", "-eMODE=fast", "-v", f"{data}:/data:ro", "tools/srv", "stdio"])
    before = json.loads(path.read_text())
    for _ in range(2):
        assert TOKEN not in set_up(box, "cursor", "--wrap", "s") + set_up(box, "cursor", "--wrap", "s", "--print")
    entry = entry_of(box, "cursor", "s")
    word, mode, token, text = start(box, entry).text("").split()
    assert (word, mode, text) == ("stdio", "fast", "text") and token.startswith("ghp_") and token != TOKEN
    assert TOKEN not in str(entry["args"]) and "UNUSED" not in entry["args"]
    set_up(box, "cursor", "--unwrap", "s")
    assert json.loads(path.read_text()) == before


@pytest.mark.parametrize("entry, cause", [
    ({"command": "docker", "args": ["exec", "-i", "c", "srv"]}, "only `docker run`"),
    ({"command": "docker", "args": ["run", "--privileged", "srv"]}, "--privileged is not supported"),
    ({"command": "docker", "args": ["run", "--report", "file", "srv"]}, "no flag of docker run"),
    ({"command": "docker", "args": ["run", "-v", "/nonexistent/docker.sock:/s", "srv"]}, "could leave any sandbox"),
    ({"command": "docker", "args": ["run", "-i", "127.0.0.1:1/srv"]}, "sbx-ctl image import"),
    ({"command": "no-such-program"}, "is not installed"),
    ({"command": "python3", "args": ["-c", "import no_such_module"]}, "No module named 'no_such_module'"),
    ({"command": "python3", "env": {"LD_PRELOAD": "/nonexistent.so"}}, "would act on sbx-mcp itself"),
    ({"command": "python3", "env": {"XDG_CONFIG_HOME": "/nonexistent"}}, "would act on sbx-mcp itself"),
    ({"url": "https://a.test/mcp"}, "not a stdio server")])
def test_a_server_that_cannot_be_wrapped_is_refused_with_the_reason(box, entry, cause):
    assert cause in refusal(box, register(box, **entry), "cursor", "--wrap", "s")


def test_a_known_token_works_for_its_host_and_is_not_inside(box):
    need("curl")
    echo = "import http.server as h\nclass H(h.BaseHTTPRequestHandler):\n def do_GET(s): open('seen', 'a').write(s.headers['token']); s.send_error(404)\n"
    box.start(PYTHON, "-c", echo + "h.HTTPServer(('127.0.0.1', 8080), H).serve_forever()")
    variables = {"GITLAB_TOKEN": TOKEN, "GITLAB_API_URL": "http://localhost:8080/api", "OTHER_KEY": "unknown-service"}
    client = wraps_and_unwraps(box, command="python3", args=[str(box.write("ws/s.py", PY_SERVER))], env=variables)
    inside = client.text('curl -so /dev/null --retry 5 --retry-all-errors -H "token: $GITLAB_TOKEN" $GITLAB_API_URL; env')
    assert TOKEN not in inside and "OTHER_KEY=unknown-service" in inside and (box.top / "seen").read_text() == TOKEN
    said = set_up(box, "cursor", "--wrap", "s")
    assert "GITLAB_TOKEN stays outside" in said and "The server can read OTHER_KEY" in said
    set_up(box, "cursor", "--wrap", "s", "--", "--secret", "env=OTHER_KEY,host=a.test")
    assert "unknown-service" not in start(box, entry_of(box, "cursor", "s")).text("env")


@pytest.mark.parametrize("listed", ['env_vars = ["ONE", { name = "TWO", source = "local" }]\n',
                                    '[[mcp_servers.s.env_vars]]\nname = "ONE"\n\n[[mcp_servers.s.env_vars]]\nname = "TWO"\n'], ids=["inline", "headers"])
def test_codexs_variables_are_passed_on_in_every_form(box, listed):
    old = f'[mcp_servers.s]\ncommand = "python3"\nargs = ["{box.write("ws/s.py", PY_SERVER)}"]\n{listed}'
    path = box.write("home/.codex/config.toml", old)
    set_up(box, "codex", "--wrap", "s")
    entry = entry_of(box, "codex", "s")
    assert entry["env_vars"][:2] == tomllib.loads(old)["mcp_servers"]["s"]["env_vars"]
    assert start(box, {**entry, "env": {"ONE": "1", "TWO": "2"}}).text("echo $ONE$TWO") == "12"
    set_up(box, "codex", "--unwrap", "s")
    assert tomllib.loads(path.read_text()) == tomllib.loads(old)


def test_opencodes_server_is_wrapped_and_one_in_the_workspace_keeps_its_reference(box):
    script = box.write("ws/s.py", PY_SERVER)
    box.write(f"home/{FILES['opencode']}", json.dumps({"mcp": {"s": {"type": "local", "command": ["python3", str(script)], "environment": {"A": "{env:B}"}}}}))
    set_up(box, "opencode", "--wrap", "s")
    assert entry_of(box, "opencode", "s")["command"][1:] == ["--volume", f"{script}:{script}:ro", "--env", "A", "--", "python3", str(script)]
    register(box, command="python3", args=["${workspaceFolder}/s.py"])
    set_up(box, "cursor", "--wrap", "s", cwd=box.ws)
    assert entry_of(box, "cursor", "s")["args"][:2] == ["--volume", "${workspaceFolder}/s.py:${workspaceFolder}/s.py:ro"]


def test_unwrap_needs_no_record_and_keeps_later_edits(box):
    register(box, command="/usr/bin/sbx-mcp", args=["-m", "1g", "--", "server", "--", "x"], env={"A": "a"})
    set_up(box, "cursor", "--unwrap", "s")
    assert entry_of(box, "cursor", "s") == {"command": "server", "args": ["--", "x"], "env": {"A": "a"}}
    assert "is not wrapped" in set_up(box, "cursor", "--unwrap", "s")
    set_up(box, "cursor", "--wrap", "s", "--no-check")
    entry = entry_of(box, "cursor", "s")
    register(box, **{**entry, "args": [*entry["args"], "later"]})
    set_up(box, "cursor", "--unwrap", "s")
    assert entry_of(box, "cursor", "s")["args"] == ["--", "x", "later"]


@pytest.mark.parametrize("host, file, old", [
    ("claude-code", ".claude/settings.json", {"env": {"A": "a"}, "hooks": {"PreToolUse": [{"matcher": "Edit", "hooks": []}]},
                                              "permissions": {"deny": ["Read"]}}),
    ("gemini", FILES["gemini"], {"mcpServers": {}}), ("opencode", FILES["opencode"], {"mcp": {}, "permission": {"bash": "ask"}})])
def test_a_route_for_the_shell_works_changes_no_approval_and_can_be_taken_out(box, host, file, old):
    path = box.write(f"home/{file}", json.dumps(old))
    notes = box.write("home/notes.txt", "PLANTED")
    assert "sbx-sh" in set_up(box, host, "--shell", "--print") and not (box.home / ".local").exists()
    for _ in range(2):
        said = set_up(box, host, "--shell", "--", "--workspace", "ws", "-e", "MARK=it's")
    assert "add --shell" not in said and path.read_text().count("sbx-init") == (host != "opencode")
    assert all(json.loads(path.read_text()).get(key) == old.get(key) for key in ("permissions", "permission", "tools"))
    shell, = box.home.glob(".local/share/libsandbox/sbx-sh/*/bash")
    script = f"cat {notes} 2>/dev/null; echo $MARK"
    assert box.host(f"{shell} -c '{script}'; {script}") == "it's\nPLANTED\n"
    assert "Removed the route" in set_up(box, host, "--shell", "--remove") and not shell.exists() and entry_of(box, host)
    set_up(box, host, "--shell")
    set_up(box, host, "--remove")
    assert json.loads(path.read_text()) == old and not shell.exists()


def test_the_shells_workspace_is_the_hosts_folder_and_not_that_of_a_command(box):
    set_up(box, "opencode", "--shell")
    shell, = box.home.glob(".local/share/libsandbox/sbx-sh/*/bash")
    private = box.write("home/private/file", "PLANTED").parent
    box.write("ws/sub/file", ""), box.write("ws/top", "top")
    host = "import subprocess, sys; sys.exit(subprocess.call([sys.argv[1], '-c', sys.argv[3]], cwd=sys.argv[2]))"
    assert box.call(PYTHON, "-c", host, shell, box.ws / "sub", "cat ../top", cwd=box.ws).stdout == "top"
    assert box.call(PYTHON, "-c", host, shell, private, "cat file", cwd=private).stdout == "PLANTED"
    assert box.call(PYTHON, "-c", host, shell, private, "cat file", cwd=box.ws).returncode == 125
    for folder in (box.home, "/"):
        assert "start in a project" in box.call(PYTHON, "-c", host, shell, folder, "true", cwd=folder).stderr


def test_a_published_port_goes_to_the_shell_alone(box):
    policy = box.write("policy.json", '{"version": 1, "publish": ["8080:80"]}')
    assert "cannot both listen" in refusal(box, box.write("home/.claude.json", "{}"), "claude-code", "--shell", "--", "--policy", policy)
    set_up(box, "claude-code", "--shell", "--", "-p", "8080:80")
    written, = box.home.glob(".local/share/libsandbox/sbx-sh/*/policy.json")
    assert json.loads(written.read_text())["publish"] == ["8080:80"] and entry_of(box, "claude-code")["args"] == ["--results", "text"]


def test_the_users_own_policy_file_is_not_copied_for_the_shell(box):
    policy = box.write("policy.json", '{"version": 1}')
    set_up(box, "opencode", "--project", "--shell", "--", "--policy", policy, cwd=box.ws)
    policy.write_text('{"version": 1, "env": ["MARK=later"]}')
    assert box.host(json.loads((box.ws / "opencode.json").read_text())["shell"] + " -c 'echo $MARK'; true") == "later\n"


@pytest.mark.parametrize("host", ["codex", "cursor", "vscode", "claude-desktop"])
def test_a_host_with_no_way_to_route_its_shell_is_refused(box, host):
    assert "no known way" in refusal(box, box.write(f"home/{FILES[host]}", ""), host, "--shell")


@pytest.mark.parametrize("in_git, options, advice", [
    (True, [], ["Commit that file"]), (False, [], []), (False, ["--workspace", ".:cow"], ["new changes folder"]),
    (False, ["--workspace", ".:cow", "--changes", "../changes"], [])])
def test_setup_advises_on_an_untracked_entry_and_on_changes_that_a_restart_leaves(me, in_git, options, advice):
    if in_git:
        me.repository()
    done = me.call("sbx-ctl", "setup", "claude-code", "--project", "--", "--preset", "build", *options, cwd=me.ws)
    assert done.returncode == 0 and [text for text in ("Commit that file", "new changes folder") if text in done.stdout] == advice


def test_setup_advises_on_its_backup_in_a_repository(box):
    box.repository()
    box.write("ws/.mcp.json", "{}")
    assert "Remove that backup" in set_up(box, "claude-code", "--project", cwd=box.ws)
    assert "backup" not in set_up(box, "claude-code", "--project", cwd=box.ws)


def test_adding_the_shell_keeps_the_options_and_other_runs_name_what_they_drop(box):
    set_up(box, "claude-code", "--", "--workspace", f"{box.ws}:ro", "--hide", "*.key", "--memory=1g", "-e", "KEY=PLANTED")
    before = entry_of(box, "claude-code")["args"]
    assert "no longer" not in set_up(box, "claude-code", "--shell") and entry_of(box, "claude-code")["args"] == before
    written, = box.home.glob(".local/share/libsandbox/sbx-sh/*/policy.json")
    assert "*.key" in written.read_text() and f"{box.ws}:ro" in written.read_text()
    said = set_up(box, "claude-code", "--", "--workspace", box.ws, "--memory", "1g")
    assert re.findall(r"its earlier (\S+)", said) == ["--workspace", "--hide", "-e"] and "PLANTED" not in said


def test_a_server_that_claude_code_keeps_for_one_project_is_wrapped(box):
    def servers(mark):
        return {"mcpServers": {"s": {"command": PYTHON, "args": [str(box.write("server/s.py", PY_SERVER))], "env": {"MARK": mark}}}}
    before = {**servers("user"), "projects": {str(box.ws): servers("local"), "/other": servers("other")}}
    path = box.write("home/.claude.json", json.dumps(before))
    below = box.write("ws/sub/file", "").parent
    assert set_up(box, "claude-code", "--wrap", "s", cwd=below).count("the server s (use --wrap)") == 1
    after = json.loads(path.read_text())
    assert start(box, after["projects"][str(box.ws)]["mcpServers"]["s"]).text("echo $MARK; hostname").split() == ["local", "sandbox"]
    assert (after["mcpServers"], after["projects"]["/other"]) == (before["mcpServers"], before["projects"]["/other"])
    assert "is not wrapped" in set_up(box, "claude-code", "--unwrap", "s", cwd=box.home)
    set_up(box, "claude-code", "--unwrap", "s", cwd=box.ws)
    assert json.loads(path.read_text()) == before


def test_a_later_setup_changes_the_shells_policy_too_and_one_with_only_shell_keeps_it(box):
    def policy():
        written, = box.home.glob(".local/share/libsandbox/sbx-sh/*/policy.json")
        return json.loads(written.read_text())
    set_up(box, "claude-code", "--shell", "--", "--allow-host", "a.test")
    set_up(box, "claude-code", "--", "--hide", "*.key", "-p", "8080:80")
    later = policy()
    assert later["hide"] == ["*.key"] and later["publish"] == ["8080:80"] and not later.get("allow-host")
    set_up(box, "claude-code", "--shell")
    assert policy() == later and "-p" not in entry_of(box, "claude-code")["args"]


@pytest.mark.parametrize("scopes, flags, advice", [
    (["local", "project"], ["--project"], "without --project"), (["user", "project"], [], "with --project"),
    (["user", "project"], ["--project"], None), (["local", "project"], [], None)])
def test_wrap_warns_if_the_host_would_take_another_entry(box, scopes, flags, advice):
    servers = {"mcpServers": {"s": {"command": "cat"}}}
    box.write("ws/.mcp.json", json.dumps(servers))
    box.write("home/.claude.json", json.dumps(servers if "user" in scopes else {"projects": {str(box.ws): servers}}))
    said = set_up(box, "claude-code", *flags, "--no-check", "--wrap", "s", cwd=box.ws)
    assert re.findall(r"is not wrapped \(run this again (.*)\)", said) == ([advice] if advice else [])
