"""--agent, with a script in place of the agent. test_real_agents.py runs the real programs."""
import json
import os
import pty
import shutil

import pytest
from agent_helpers import KEY, Model
from conftest import PATH, need
from host_helpers import in_own_mounts

pytestmark = pytest.mark.skipif(bool(shutil.which("claude", path=PATH)), reason="the machine's own claude would run in place of the script")
SCRIPT = '#!/bin/sh\necho "agent: $*"\n'


@pytest.fixture
def project(box):
    box.write("home/.local/bin/claude", SCRIPT, 0o755)
    box.repository()
    return box


def agent(box, *words, name="claude-code", **options):
    return box.call("sbx-run", "--agent", name, *words, **{"cwd": box.ws, **options})


def inside(box, script, *flags, **options):
    done = agent(box, *flags, "sh", "-c", script, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def policy(box, *flags, **options):
    return json.loads(agent(box, *flags, "--print-policy", **options).stdout)


def test_the_command_is_optional_and_options_go_to_the_agent(project):
    assert agent(project).stdout == "agent: \n"
    assert agent(project, "--", "-p", "hi").stdout == agent(project, "claude", "-p", "hi").stdout == "agent: -p hi\n"
    assert "options go after --" in agent(project, "-p", "hi").stderr
    assert "start the command with claude" in agent(project, "doctor").stderr
    assert agent(project, "echo", "other").stdout == "other\n"
    (project.home / ".local/bin/claude").unlink()
    missing = agent(project)
    assert missing.returncode == 125 and "npm install -g @anthropic-ai/claude-code" in missing.stderr
    assert "expected claude-code, codex, gemini, opencode" in agent(project, name="emacs").stderr


@pytest.mark.parametrize("prefix, on_path", [("home/.npm-global", True), ("home/any prefix", True), ("home/.nvm/versions/node/v22", True),
                                             ("home/.local", False), ("local", False)])
@pytest.mark.parametrize("preset", ["build", "default"])
def test_the_program_is_found_wherever_npm_put_it(box, prefix, on_path, preset):
    package = box.write(f"{prefix}/lib/node_modules/@a/b/cli", '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../../dep/data"\n', 0o755)
    box.write(f"{prefix}/lib/node_modules/dep/data", "found")
    box.host(f"mkdir '../{prefix}/bin'; ln -s ../lib/node_modules/@a/b/cli '../{prefix}/bin/claude'")
    if prefix == "local":
        in_own_mounts(box, "mount --bind local /usr/local")
    if on_path:
        box.env["PATH"] += f":{package.parents[4]}/bin"
    done = agent(box, "--preset", preset)
    assert done.stdout == "found", done.stderr


def test_the_home_lasts_takes_lock_files_and_is_not_the_users(project):
    real = project.write("home/.claude/.credentials.json", "PLANTED")
    inside(project, "mkdir ~/.claude ~/.claude.json.lock; echo LOGIN > ~/.claude/.credentials.json; echo a > ~/.tmp; mv ~/.tmp ~/.claude.json")
    assert inside(project, "cat ~/.claude/.credentials.json ~/.claude.json", cwd=project.write("elsewhere/file", "").parent) == "LOGIN\na\n"
    assert real.read_text() == "PLANTED" and not (project.home / ".claude.json").exists()
    search = f"grep -rl LOGIN {project.home} 2>/dev/null; true"
    assert project.host(search) and project.attempt(search, "--workspace", project.home) == ""
    assert agent(project, "sh", "-c", "cat ~/.claude.json || echo none", name="gemini").stdout == "none\n"


def test_a_link_that_the_agent_leaves_in_its_home_leads_nowhere_on_the_host(project):
    victim = project.write("victim/file", "mine").parent
    inside(project, "true")
    project.host(f"cd ~/.local/share/libsandbox/agents/claude-code; rm -r .local; ln -s {victim} .local")
    done = agent(project, "sh", "-c", f"cat {victim}/file ~/.local/file; echo x > ~/.local/new")
    assert "mine" not in done.stdout and os.listdir(victim) == ["file"]


def test_a_saved_permission_holds_in_later_runs_and_waits_on_the_host(project):
    inside(project, "mkdir .claude; echo allow > .claude/tmp; mv .claude/tmp .claude/settings.local.json")
    assert inside(project, "cat .claude/settings.local.json") == "allow\n"
    assert not (project.ws / ".claude/settings.local.json").exists()


def test_the_project_is_the_repository_and_never_the_home(project):
    below = project.write("ws/src/a", "").parent
    assert inside(project, "pwd; cat ../file", cwd=below) == f"{below}\none\n"
    assert inside(project, "pwd; ls ..", "--workspace", ".", cwd=below) == f"{below}\nsrc\n"
    for folder in (project.home, "/"):
        done = agent(project, cwd=folder)
        assert done.returncode == 125 and "--workspace DIR" in done.stderr


def test_a_cow_workspace_and_a_file_of_the_users_own_settings_can_be_added(project):
    shared = project.write("home/.claude/CLAUDE.md", "mine\n")
    flags = ["--workspace", ".:cow", "--changes", project.top / "changes", "-v", f"{shared}:{shared}:ro"]
    assert inside(project, "echo two >> file; cat ~/.claude/CLAUDE.md file", *flags) == "mine\none\ntwo\n"
    assert (project.ws / "file").read_text() == "one\n"


def test_an_agent_that_has_a_name_can_be_entered_and_widened(box):
    box.write("home/.local/bin/claude", "#!/bin/sh\nexec sleep 60\n", 0o755)
    name = agent(box, "-d", "--ask", env={"ANTHROPIC_API_KEY": KEY}).stdout.strip()
    try:
        assert box.call("sbx-ctl", "allow", name, "--allow-host", "a.test").returncode == 0
        shown = box.call("sbx-ctl", "exec", name, "sh", "-c", "pwd; pgrep -c sleep; echo $ANTHROPIC_API_KEY").stdout.split()
        assert shown[:2] == [str(box.ws), "1"] and len(shown) == 3 and shown[2] != KEY
    finally:
        box.call("sbx-ctl", "stop", name)


def test_a_terminal_is_given_only_where_there_is_one(project):
    assert inside(project, "tty; true") == "not a tty\n"
    outer, inner = pty.openpty()
    assert agent(project, "sh", "-c", "echo has > /dev/tty", stdin=inner, stdout=inner).returncode == 0
    assert os.read(outer, 100).strip() == b"has"
    os.close(outer), os.close(inner)


def test_the_key_goes_to_the_api_or_to_the_users_gateway_under_one_placeholder(project):
    need("curl")
    model = Model(project)
    project.env["ANTHROPIC_API_KEY"] = KEY
    ask = """curl -fso /dev/null -H "x-api-key: $ANTHROPIC_API_KEY" -d '{"model": "m", "messages": []}' \
        ${ANTHROPIC_BASE_URL:-https://api.anthropic.com}/v1/messages; echo $ANTHROPIC_API_KEY"""
    gateway = "http://localhost:8000"
    shown = {inside(project, ask), inside(project, ask, env={"ANTHROPIC_BASE_URL": gateway}), inside(project, ask, "-e", f"ANTHROPIC_BASE_URL={gateway}")}
    assert len(shown) == 1 and KEY not in shown.pop()
    assert [(request["host"], request["key"]) for request in model.requests()] == [("api.anthropic.com", KEY)] + [("localhost:8000", KEY)] * 2
    assert inside(project, "curl -s https://api.openai.com/ || echo refused") == "refused\n"


def test_the_users_options_outrank_the_recipe(project):
    project.env["ANTHROPIC_API_KEY"] = KEY
    assert policy(project)["secret"] == ["env=ANTHROPIC_API_KEY,host=@anthropic"]
    file = project.write("policy.json", '{"version": 1, "memory": "1g", "secret": ["env=ANTHROPIC_API_KEY,host=a.test"]}')
    own = policy(project, "--policy", file)
    assert (own["memory"], own["secret"]) == ("1g", ["env=ANTHROPIC_API_KEY,host=a.test"])
    printed = project.write("printed.json", json.dumps(policy(project)))
    assert project.call("sbx-run", "--policy", printed).stdout == "agent: \n"
    assert "cannot stay outside" in agent(project, "--network", "host").stderr
    assert inside(project, "echo $ANTHROPIC_API_KEY", "--network", "host", "-e", "ANTHROPIC_API_KEY") == KEY + "\n"
    assert KEY not in inside(project, "echo $ANTHROPIC_API_KEY", "-e", "ANTHROPIC_API_KEY")
    refused = agent(project, env={"ANTHROPIC_BASE_URL": "https://me:PASSWORD@a.test"}).stderr
    assert "ANTHROPIC_BASE_URL must be a URL" in refused and "PASSWORD" not in refused
    assert "cannot honour" in agent(project, "--runtime", "landlock").stderr


def recipes(box, *agents, version=1):
    return box.write("home/.config/libsandbox/agents/mine.json", json.dumps({"version": version, "agents": agents}))


def test_a_user_can_add_a_recipe_or_replace_one(project):
    project.write("home/tools/bin/mine", SCRIPT, 0o755)
    recipes(project, {"name": "mine", "program": ["mine", "--flag"], "path": ["~/tools/bin"], "keys": [{"env": "MY_KEY", "host": "api.test"}],
                      "policy": {"memory": "3g", "env": ["A=b"]}}, {"name": "claude-code", "program": ["echo", "replaced"]})
    assert agent(project, "--", "-x", name="mine").stdout == "agent: --flag -x\n" and agent(project).stdout == "replaced\n"
    assert "start the command with mine --flag" in agent(project, "fix", name="mine").stderr
    own = policy(project, name="mine", env={"MY_KEY": KEY})
    assert (own["memory"], own["secret"]) == ("3g", ["env=MY_KEY,host=api.test"]) and "A=b" in own["env"]


@pytest.mark.parametrize("recipe, version, cause", [
    ({}, 2, "version"), ({"name": "../up"}, 1, '"name" must be'), ({"program": []}, 1, 'no "program"'), ({"progam": []}, 1, "program"),
    ({"program": ["~/tool"]}, 1, 'under "path"'),
    ({"policy": {"agent": "mine"}}, 1, "another agent"), ({"policy": {"memory": "lots"}}, 1, "bad memory"),
    ({"keys": [{"env": "A"}]}, 1, 'needs "env" and "host"'), ({"keys": [{"env": "A", "host": "@none"}]}, 1, "no such set")])
def test_a_bad_recipe_is_refused_with_its_file_and_the_cause(me, recipe, version, cause):
    path = recipes(me, {"name": "mine", "program": ["true"], **recipe}, version=version)
    done = agent(me, name="mine")
    assert done.returncode == 125 and str(path) in done.stderr and cause in done.stderr
