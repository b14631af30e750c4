"""The set-up that the README recommends, in a git project, against peers as their users run them."""
import os
import subprocess

import peers
from measure import Server, interleave, row, spawner

OPTIONS = ["--preset", "build", "--allow-host", "@npm"]
# Bash starts sooner without a locale, and later without SHELL. It has both inside, as it has for a person.
AT_A_TERMINAL = {"LANG": "C.UTF-8", "SHELL": "/bin/bash"}
GIT = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.org"]


def make_repository(folder, files, submodules=()):
    """The files are empty, in folders of 100."""
    os.makedirs(folder, exist_ok=True)
    for number in range(files):
        os.makedirs(f"{folder}/src/{number // 100}", exist_ok=True)
        os.mknod(f"{folder}/src/{number // 100}/{number}.c")
    for name in submodules:
        make_repository(f"{folder}/{name}", 10)
    steps = [["init", "-q"], *(["submodule", "-q", "add", f"./{name}", name] for name in submodules),
             ["submodule", "-q", "absorbgitdirs"], ["add", "-A"], ["commit", "-qm", "first"]]
    for step in steps:
        subprocess.run([*GIT, "-C", folder, *step], check=True, capture_output=True)


def server(mcp, workspace, *flags):
    return Server(mcp, *OPTIONS, "--workspace", workspace, *flags)


def calls(who, mcp, plain_server):
    with server(mcp, "project") as writable, server(mcp, "project:cow", "--changes", "changes") as cow, \
            server(mcp, "project") as lasting, Server("node", plain_server) as plain:
        fresh, copied, session, node = interleave([writable.caller(), cow.caller(), lasting.caller(session=lasting.session()), plain.caller()])
    row(f"An MCP call in a fresh sandbox, {who}", fresh, "Node, no sandbox", node, 0.6)
    row(f"The same with a `cow` workspace, {who}", copied, "Node, no sandbox", node, 1.0)
    row(f"The same in a session, {who}", session, "Node, no sandbox", node, 0.5)


def shells(who, mcp, plain_server):
    """Node's server runs /bin/sh, and sbx's runs bash unless it is told otherwise."""
    with server(mcp, "project", "--shell", "/bin/sh") as ours, Server("node", plain_server) as plain:
        bash, fresh, session, node = interleave(
            [spawner(["/bin/bash", "-c", "true"], variables=AT_A_TERMINAL), ours.caller(), ours.caller(session=ours.session()), plain.caller()])
    row(f"`bash -c true` alone, {who}", bash, "Node, no sandbox", node)
    row(f"A call in a fresh sandbox with `--shell /bin/sh`, {who}", fresh, "Node, no sandbox", node)
    row(f"The same in a session, {who}", session, "Node, no sandbox", node)


def cold_starts(who, run, floor, filter_file):
    project = os.path.abspath("project")
    ours, theirs, bare, theirs_bare, least, supervised = interleave([
        spawner([run, *OPTIONS, "--workspace", project, "/bin/true"]),
        spawner([*peers.usual_bubblewrap(project), "/bin/true"], descriptor=filter_file),
        spawner([run, "/bin/true"]),
        spawner([*peers.usual_bubblewrap(), "/bin/true"], descriptor=filter_file),
        spawner([*peers.floor(run, floor, filter_file), "/bin/true"]),
        spawner([*peers.floor(run, floor, filter_file, supervised=True), "/bin/true"])])
    row(f"A cold `sbx-run`, {who}", ours, "bubblewrap", theirs, 1.0)
    row(f"The same with no option, {who}", bare, "bubblewrap, no workspace", theirs_bare, 0.75)
    row(f"The floor under that, {who}", least, "bubblewrap, no workspace", theirs_bare)
    row(f"The floor with a keeper and an init that do nothing, {who}", supervised, "bubblewrap, no workspace", theirs_bare)


def monorepo(who, mcp):
    make_repository("monorepo", 200_000, [f"modules/{number}" for number in range(50)])
    os.sync()
    with server(mcp, "monorepo") as large, server(mcp, "project") as small:
        paced = interleave([large.caller(), small.caller()], 60, gap=0.15)
        rushed = interleave([large.caller(), small.caller()], 60)
    row(f"An MCP call among 200,000 files and 50 submodules, 0.3 s after the last, {who}", paced[0], "a small project", paced[1], 1.2)
    row(f"The same 50 ms after the last, {who}", rushed[0], "a small project", rushed[1], 1.2)


def measure(who, top):
    make_repository("project", 200)
    calls(who, top / "sbx-mcp", top / "plain-server.mjs")
    cold_starts(who, top / "sbx-run", top / "floor", top / "filter")
    monorepo(who, top / "sbx-mcp")
    shells(who, top / "sbx-mcp", top / "plain-server.mjs")
