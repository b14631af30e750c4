"""Claude Code, Codex, Gemini CLI and opencode against a mock model: whole under --agent, and with what `setup` writes."""
import os

import pytest
from agent_helpers import AGENTS, KEY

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


def log_in(box, name):
    """What Gemini and Codex ask at their first start."""
    if name == "gemini":
        box.write("home/.gemini/settings.json", '{"security": {"auth": {"selectedType": "gemini-api-key"}}}')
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
    agent.model.plan(["run_sandboxed_command", {"command": probe(box) + "; echo \"on $(hostname)\""}])
    done = agent.call(*agent.headless, *agent.allow_server)
    assert agent.model.results(), done.stderr
    result, = agent.model.results()
    assert "ran-42" in result and "on sandbox" in result and (box.ws / "file").read_text() == "one\nedited\n", result
    assert "PLANTED" not in result and KEY[::-1] not in result
    assert result.count("ran-42") == 1 and "wall_time" not in result, "the model got the report as JSON"
