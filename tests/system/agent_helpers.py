"""Runs real agent programs: only in a network namespace of the test's own, with no variable of the caller's, a scratch home and a dummy key."""
import json
import shlex
import subprocess
from pathlib import Path

import pytest
from conftest import PYTHON, SOURCE, need
from host_helpers import in_own_namespaces

MODULES = SOURCE / "tests/agents/node_modules"
KEY = "sk-dummy-0123456789-the-real-key"
TOKEN = "ghp_0123456789-the-real-token"
# An MCP server with one tool, which runs a script where the server runs.
JS_SERVER = """require("readline").createInterface({input: process.stdin}).on("line", line => {
  const {id, method, params} = JSON.parse(line);
  const result = {
    "initialize": () => ({protocolVersion: params.protocolVersion, capabilities: {tools: {}}, serverInfo: {name: "s", version: "1"}}),
    "tools/list": () => ({tools: [{name: "run_script", inputSchema: {type: "object", properties: {command: {type: "string"}}}}]}),
    "tools/call": () => ({content: [{type: "text", text: require("child_process").execSync(params.arguments.command + " 2>&1; true").toString()}]}),
  }[method]?.();
  if (id !== undefined) console.log(JSON.stringify({jsonrpc: "2.0", id, ...result ? {result} : {error: {code: -32601, message: "no"}}}));
});
"""


class Model:
    """The mock API of model_server.py. From here on, the box runs everything in its namespaces."""

    def __init__(self, box):
        need("ip", "openssl")
        self.as_root = in_own_namespaces(box, ["-n", "-m"], "ip link set lo up")
        self.folder = box.top / "model"
        self.folder.mkdir()
        self.plan()
        server = subprocess.Popen([*box.prefix, PYTHON, "-B", Path(__file__).with_name("model_server.py"), self.folder], stdin=-1, stdout=-1, cwd=box.top)
        box.started.append(server)
        assert server.stdout.readline() == b"ready\n"
        box.env.update({name: str(self.folder / "authority") for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS")})

    def plan(self, *calls):
        (self.folder / "plan").write_text(json.dumps(calls))
        (self.folder / "requests").write_text("")

    def requests(self):
        return [json.loads(line) for line in (self.folder / "requests").read_text().splitlines()]

    def results(self):
        """What the model was told of each of its calls."""
        results = max((request["results"] for request in self.requests()), key=len, default=[])
        return [result if isinstance(result, str) else json.dumps(result) for result in results]


class Agent:
    """One agent program, installed in the box's home. npm's install scripts would run the programs, so the test lays them out itself."""
    name = key = host = shell_tool = ""
    variables: dict = {}

    def __init__(self, box):
        need("node")
        if not (MODULES / ".installed").exists():
            pytest.skip("the agent programs are not installed (./dev test-agents installs them)")
        self.box, self.model = box, Model(box)
        box.env.update({self.key: KEY}, **self.variables)
        self.install()
        box.own(box.top)
        for source, target in self.mounts:
            self.model.as_root(f"mount --bind -o ro {shlex.quote(str(source))} {shlex.quote(str(target))}")

    def lay_out(self, source, target, link=None, to=None):
        """Shows `source` as ~/`target`, with a link ~/`link` to `to` in it. Returns the folder for the PATH."""
        target = self.box.home / target
        target.parent.mkdir(parents=True, exist_ok=True)
        target.mkdir() if source.is_dir() else target.touch()
        self.mounts = [(source, target)]
        if not link:
            return target.parent
        (self.box.home / link).parent.mkdir(parents=True, exist_ok=True)
        (self.box.home / link).symlink_to(target / to if to else target)
        return (self.box.home / link).parent

    def put_on_path(self, folder):
        self.box.env["PATH"] = f"{folder}:{self.box.env['PATH']}"

    def native(self, pattern):
        return next(path for path in sorted(MODULES.glob(pattern)) if "musl" not in str(path))

    def shell(self, script):
        return [self.shell_tool, {"command": script, "description": "a step"}]

    def call(self, *argv, **options):
        done = self.box.call(*argv, **{"cwd": self.box.ws, **options})
        assert done.returncode == 0 and "DONE" in done.stdout, (done.stdout, done.stderr)
        return done


class ClaudeCode(Agent):
    """As its own installer lays it out."""
    name, key, host, shell_tool = "claude-code", "ANTHROPIC_API_KEY", "api.anthropic.com", "Bash"
    variables = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    headless = ["claude", "-p", "go", "--permission-mode", "default"]
    allow_own_tools = ["--allowedTools", "Bash,Read,Write"]
    allow_server = ["--allowedTools", "mcp__safe-shell"]

    def install(self):
        self.put_on_path(self.lay_out(self.native("@anthropic-ai/claude-code-linux-*/claude"), ".local/share/claude/versions/2", ".local/bin/claude"))


class Codex(Agent):
    """With `npm install -g`, under a prefix in the home."""
    name, key, host = "codex", "CODEX_API_KEY", "api.openai.com"
    headless = ["codex", "exec", "--skip-git-repo-check", "-m", "mock", "go"]
    allow_own_tools = ["--sandbox", "workspace-write"]
    allow_server = ["-c", 'mcp_servers.safe_shell.default_tools_approval_mode="approve"']

    def install(self):
        self.put_on_path(self.lay_out(MODULES, "prefix/lib/node_modules", "prefix/bin/codex", "@openai/codex/bin/codex.js"))

    def shell(self, script):
        return ["exec_command", {"cmd": script}]


class Gemini(Agent):
    """With `npm install -g`, under nvm."""
    name, key, host, shell_tool = "gemini", "GEMINI_API_KEY", "generativelanguage.googleapis.com", "run_shell_command"
    headless = ["gemini", "--skip-trust", "-m", "gemini-2.5-flash", "-p", "go"]
    allow_own_tools = ["--approval-mode", "yolo"]
    allow_server = ["--allowed-mcp-server-names", "safe-shell"]

    def install(self):
        top = ".nvm/versions/node/v20"
        self.put_on_path(self.lay_out(MODULES, f"{top}/lib/node_modules", f"{top}/bin/gemini", "@google/gemini-cli/bundle/gemini.js"))


class Opencode(Agent):
    """As its own installer lays it out."""
    name, key, host, shell_tool = "opencode", "ANTHROPIC_API_KEY", "api.anthropic.com", "bash"
    variables = {"OPENCODE_DISABLE_MODELS_FETCH": "1"}
    headless = ["opencode", "run", "-m", "anthropic/claude-sonnet-4-5", "go"]
    allow_own_tools = allow_server = []

    def install(self):
        self.put_on_path(self.lay_out(self.native("opencode-linux-*/bin/opencode"), ".opencode/bin/opencode"))


AGENTS = {agent.name: agent for agent in (ClaudeCode, Codex, Gemini, Opencode)}
