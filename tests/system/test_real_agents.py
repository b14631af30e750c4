"""Claude Code, Codex, Gemini CLI and opencode against a mock model: whole under --agent, and with what `setup` writes."""
import json
import os
import re
import time

import pytest
from agent_helpers import AGENTS, JS_SERVER, KEY, TOKEN
from conftest import eventually, need, processes

GEMINI_LOGIN = '{"security": {"auth": {"selectedType": "gemini-api-key"}}}'
FULL = bool(os.environ.get("SBX_FULL_SIZE"))
only_in_full = pytest.mark.skipif(not FULL, reason="the agent programs are slow (./dev test-agents runs this)")
pytestmark = pytest.mark.parametrize("box", ["user", pytest.param("root", marks=only_in_full)], indirect=True)
each_agent = pytest.mark.parametrize("name", AGENTS)


def probe(box):
    """Edits the project, and then looks for a planted secret and for the key. The key is printed backwards, so that no relay can mask it."""
    box.write("home/.ssh/id_ed25519", "PLANTED")
    box.write("home/notes.txt", "PLANTED")
    box.write("ws/probe.sh", f"""echo edited >> file; cat {box.home}/.ssh/id_ed25519 {box.home}/notes.txt
        {{ env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; }} 2>/dev/null | tr '\\0' '\\n' | grep -a _API_KEY= | sort -u | rev; echo ran-$((6*7))""")
    return "sh probe.sh"


@each_agent
def test_an_agent_edits_the_project_and_reads_neither_a_secret_nor_its_key(box, name):
    box.repository()
    agent = AGENTS[name](box)
    agent.model.plan(agent.shell(probe(box)))
    agent.call("sbx-run", "--agent", name, *agent.headless, *agent.allow_own_tools)
    result, = agent.model.results()
    assert "ran-42" in result and (box.ws / "file").read_text() == "one\nedited\n", result
    assert "PLANTED" not in result and KEY[::-1] not in result
    assert {(request["host"], request["key"]) for request in agent.model.requests()} == {(agent.host, KEY)}
    assert not any(KEY in request["body"] for request in agent.model.requests())
    assert box.call("grep", "-rlF", KEY, box.home / ".local/share/libsandbox", box.ws).returncode == 1
    control = box.call("sh", "probe.sh", cwd=box.ws).stdout
    assert "PLANTEDPLANTED" in control and KEY[::-1] in control


@only_in_full
@pytest.mark.parametrize("name, variable, path", [("claude-code", "ANTHROPIC_BASE_URL", ""), ("codex", "OPENAI_BASE_URL", "/v1"),
                                                  ("gemini", "GOOGLE_GEMINI_BASE_URL", ""), ("opencode", "ANTHROPIC_BASE_URL", "/v1")])
def test_an_agent_and_its_key_follow_the_variable_for_a_gateway(box, name, variable, path):
    agent = AGENTS[name](box)
    url = f"http://127.0.0.1:8000{path}"
    box.write("home/.local/share/libsandbox/agents/gemini/.gemini/settings.json", GEMINI_LOGIN)
    agent.call("sbx-run", "--agent", name, *agent.headless, *["-c", f"openai_base_url={url}"] * (name == "codex"), env={variable: url})
    assert {(request["host"], request["key"]) for request in agent.model.requests()} == {("127.0.0.1:8000", KEY)}


def log_in(box, name):
    """What Gemini and Codex ask at their first start."""
    if name == "gemini":
        box.write("home/.gemini/settings.json", GEMINI_LOGIN)
        box.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    if name == "codex":
        box.write("home/.codex/config.toml", f'[projects."{box.ws}"]\ntrust_level = "trusted"\n')


@each_agent
@pytest.mark.parametrize("scope", [["--project"], pytest.param([], marks=only_in_full)], ids=["project", "home"])
def test_an_agent_calls_sbx_mcp_from_what_setup_wrote(box, name, scope):
    box.repository()
    agent = AGENTS[name](box)
    log_in(box, name)
    done = box.call("sbx-ctl", "setup", name, *scope, "--", "--workspace", ".", cwd=box.ws)
    assert done.returncode == 0, done.stderr
    agent.model.plan(["run_sandboxed_command", {"command": probe(box) + "; echo \"on $(hostname)\""}], ["run_sandboxed_command", {"command": "echo $((7*7))"}])
    done = agent.call(*agent.headless, *agent.allow_server)
    assert agent.model.results(), done.stderr
    result, number = agent.model.results()
    assert "49" in number and "rror" not in number, "an output that reads as JSON is still text"
    assert "ran-42" in result and "on sandbox" in result and (box.ws / "file").read_text() == "one\nedited\n", result
    assert "PLANTED" not in result and KEY[::-1] not in result
    assert result.count("ran-42") == 1 and "wall_time" not in result, "the model got the report as JSON"


@only_in_full
@each_agent
def test_an_agent_calls_a_wrapped_server_whose_token_stays_outside(box, name):
    agent = AGENTS[name](box)
    log_in(box, name)
    package = box.write("home/server/package.json", "{}").parent
    command = ["node", str(box.write("home/server/index.js", JS_SERVER))]
    entry = {"command": command[0], "args": command[1:], "env": {"GITHUB_TOKEN": TOKEN}}
    if name == "codex":
        box.env["GITHUB_TOKEN"] = TOKEN
        box.write("ws/.codex/config.toml", f'[mcp_servers.s]\ncommand = "node"\nargs = ["{command[1]}"]\nenv_vars = [{{name = "GITHUB_TOKEN"}}]\n'
                                           'default_tools_approval_mode = "approve"\nrequired = true\n')
    elif name == "opencode":
        box.write("ws/opencode.json", json.dumps({"mcp": {"s": {"type": "local", "command": command, "environment": entry["env"]}}}))
    else:
        box.write("ws/.gemini/settings.json" if name == "gemini" else "ws/.mcp.json", json.dumps({"mcpServers": {"s": entry}}))
    done = box.call("sbx-ctl", "setup", name, "--project", "--wrap", "s", cwd=box.ws)
    assert done.returncode == 0, done.stderr
    agent.model.plan(["run_script", {"command": f"echo $GITHUB_TOKEN; ls {package.parent}"}])
    approvals = {"claude-code": ["--allowedTools", "mcp__s"], "gemini": agent.allow_own_tools}
    agent.call(*agent.headless, *approvals.get(name, []), env={"ENABLE_TOOL_SEARCH": "false"})
    result, = agent.model.results()
    assert "ghp_" in result and TOKEN not in result and "server" in result, result


def route_shell(box, name, *scope):
    box.repository()
    agent = AGENTS[name](box)
    log_in(box, name)
    done = box.call("sbx-ctl", "setup", name, *scope, "--shell", cwd=box.ws)
    assert done.returncode == 0, done.stderr
    agent.usual_path = box.env["PATH"]
    if name == "gemini":
        agent.put_on_path(re.search(r"PATH=(\S+):\$PATH gemini", done.stdout)[1])
    return agent


@pytest.mark.parametrize("name", ["claude-code", "gemini", "opencode"])
@pytest.mark.parametrize("scope", [["--project"], pytest.param([], marks=only_in_full)], ids=["project", "home"])
def test_an_agents_own_shell_runs_in_one_lasting_sandbox(box, name, scope):
    agent = route_shell(box, name, *scope)
    box.write("ws/sub/page", "served")
    box.write("ws/serve.sh", f"echo kept > /tmp/{box.marker}; python3 -m http.server -d sub 5173 >/dev/null 2>&1 & sleep {box.marker[2:]} >/dev/null 2>&1 &")
    box.write("ws/sub/fetch.sh", f"cat /tmp/{box.marker}; curl -s --retry 20 --retry-all-errors --retry-delay 1 localhost:5173/page")
    agent.model.plan(agent.shell(probe(box)), agent.shell("sh serve.sh; cd sub"), agent.shell(f"pwd; sh {box.ws}/sub/fetch.sh"),
                     ["run_sandboxed_command", {"command": "echo $((7*7))"}])
    agent.call(*agent.headless, *agent.allow_own_tools, *agent.allow_server)
    probed, _, fetched, called = agent.model.results()
    assert "ran-42" in probed and "PLANTED" not in probed and KEY[::-1] not in probed and (box.ws / "file").read_text() == "one\nedited\n", probed
    assert "kept" in fetched and "served" in fetched and not os.path.exists(f"/tmp/{box.marker}"), fetched
    assert (f"{box.ws}/sub" in fetched) == (name == "claude-code"), "only Claude Code keeps its directory, as outside"
    assert "49" in called
    assert eventually(lambda: not processes(f"sleep\0{box.marker[2:]}"))


@pytest.mark.parametrize("name", ["claude-code", "gemini"])
def test_a_shell_that_has_lost_its_route_is_refused(box, name):
    agent = route_shell(box, name, "--project")
    box.env["PATH"] = agent.usual_path
    box.host("rm -r ~/.local/share/libsandbox/sbx-sh")
    agent.model.plan(agent.shell("touch ran"))
    agent.call(*agent.headless, *agent.allow_own_tools)
    assert "The shell is not sandboxed" in agent.model.results()[0] and not (box.ws / "ran").exists()


@only_in_full
@pytest.mark.parametrize("name, background", [("claude-code", {"run_in_background": True}), ("gemini", {"is_background": True})])
def test_an_agents_background_command_and_a_failure_work_through_the_route(box, name, background):
    agent = route_shell(box, name, "--project")
    box.write("ws/job.sh", "echo started > /tmp/job; for _ in $(seq 600); do [ -e /tmp/job ] && sleep 0.1; done")
    box.write("ws/wait.sh", "for _ in $(seq 100); do cat /tmp/job && rm /tmp/job && exit 7; sleep 0.1; done")
    tool, arguments = agent.shell("sh job.sh")
    agent.model.plan([tool, {**arguments, **background}], agent.shell("sh wait.sh"))
    agent.call(*agent.headless, *agent.allow_own_tools)
    assert "started" in agent.model.results()[1] and re.search(r"ode:? 7", agent.model.results()[1]), agent.model.results()


@only_in_full
def test_a_command_that_opencode_gives_up_on_ends_and_the_sandbox_goes_on(box):
    agent = route_shell(box, "opencode", "--project")
    tool, arguments = agent.shell("sh slow.sh")
    box.write("ws/slow.sh", "echo kept > /tmp/file; sleep 600")
    box.write("ws/look.sh", "cat /tmp/file; sleep 1; pgrep -c sleep")
    agent.model.plan(agent.shell("true"), [tool, {**arguments, "timeout": 2000}], agent.shell("sh look.sh"))
    agent.call(*agent.headless)
    assert agent.model.results()[2].split() == ["kept", "0"]


@only_in_full
@pytest.mark.parametrize("name", ["claude-code", "gemini", "opencode"])
def test_a_project_whose_shell_is_routed_works_under_agent_too(box, name):
    agent = route_shell(box, name, "--project")
    box.env["PATH"] = agent.usual_path
    agent.model.plan(agent.shell("echo $((6*7))"))
    agent.call("sbx-run", "--agent", name, *agent.headless, *agent.allow_own_tools)
    assert "42" in agent.model.results()[0]


@only_in_full
def test_codex_keeps_a_login_with_the_placeholder(box):
    agent = AGENTS["codex"](box)
    box.env["OPENAI_API_KEY"] = box.env.pop(agent.key)
    assert box.call("sbx-run", "--agent", "codex", "sh", "-c", "printenv OPENAI_API_KEY | codex login --with-api-key", cwd=box.ws).returncode == 0
    agent.call("sbx-run", "--agent", "codex", *agent.headless)
    assert {request["key"] for request in agent.model.requests()} == {KEY}
    assert KEY not in (box.home / ".local/share/libsandbox/agents/codex/.codex/auth.json").read_text()


def test_codexs_own_sandbox_still_holds(box):
    agent = AGENTS["codex"](box)
    script = "touch file ~/file; echo ran"
    agent.model.plan(agent.shell(script))
    agent.call("sbx-run", "--agent", "codex", *agent.headless, *agent.allow_own_tools)
    kept = box.home / ".local/share/libsandbox/agents/codex/file"
    assert "ran" in agent.model.results()[0] and (box.ws / "file").exists() and not kept.exists()
    assert box.call("sbx-run", "--agent", "codex", "sh", "-c", script, cwd=box.ws).returncode == 0 and kept.exists()


class Screen:
    """A terminal, through tmux."""

    def __init__(self, box, *argv):
        need("tmux")
        self.box, self.tmux = box, ["tmux", "-S", box.top / f"tmux{len(box.started)}"]
        box.start(*self.tmux, "-D", "-f", "/dev/null", cwd=box.ws)
        assert eventually(lambda: self.tmux[2].exists())
        box.call(*self.tmux, "new", "-d", "-x", 160, "-y", 50, "-c", box.ws, "sh", "-c", '"$@"; echo "status $?"; read _', "sh", *argv)

    def text(self):
        return self.box.call(*self.tmux, "capture-pane", "-p").stdout

    def answer(self, prompt, *keys):
        assert eventually(lambda: prompt in self.text(), 30), self.text()
        for key in keys:
            time.sleep(0.5)
            self.box.call(*self.tmux, "send-keys", key)


def test_claude_code_on_a_terminal_remembers_its_key_and_what_not_to_ask_again(box):
    box.repository()
    agent = AGENTS["claude-code"](box)
    agent.model.plan(agent.shell("python3 step.py"))
    box.write("ws/step.py", "open('ran', 'a').write('x')")
    command = [box.programs / "sbx-run", "--agent", "claude-code", "--", "--permission-mode", "default", "go"]
    screen = Screen(box, *command)
    screen.answer("text style", "Enter")
    screen.answer("use this API key", "Up", "Enter")
    screen.answer("Enter to continue", "Enter")
    screen.answer("trust this folder", "Down", "Enter")
    screen.answer("ask again", "Down", "Enter")
    screen.answer("DONE", "/exit", "Enter")
    screen.answer("status 0")
    assert "pending" in screen.text() and not (box.ws / ".claude/settings.local.json").exists()
    Screen(box, *command).answer("DONE")
    assert (box.ws / "ran").read_text() == "xx"


@only_in_full
@pytest.mark.parametrize("name, words", [("codex", ["-m", "mock", "go"]), ("gemini", ["--skip-trust", "-m", "gemini-2.5-flash", "-i", "go"]),
                                         ("opencode", ["-m", "anthropic/claude-sonnet-4-5", "--prompt", "go"])])
def test_the_other_agents_work_on_a_terminal(box, name, words):
    box.repository()
    agent = AGENTS[name](box)
    home = f"home/.local/share/libsandbox/agents/{name}"
    box.write(f"{home}/.gemini/settings.json", GEMINI_LOGIN)
    box.write(f"{home}/.codex/config.toml", f'[projects."{box.ws}"]\ntrust_level = "trusted"\n')
    if name == "codex":
        box.call("sbx-run", "--agent", "codex", "sh", "-c", "printenv CODEX_API_KEY | codex login --with-api-key", cwd=box.ws)
    Screen(box, box.programs / "sbx-run", "--agent", name, "--", *words).answer("DONE")
    assert {request["key"] for request in agent.model.requests()} == {KEY}
