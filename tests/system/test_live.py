"""Sandboxes with names: -d, ps, exec and stop, who can reach them, and what is left after a kill."""
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, ORDINARY, PYTHON, Box, descendants, eventually, need, processes
from live_helpers import is_running
from mcp_client import Client
from test_run import terminal  # noqa: F401

# Speaks to the socket with none of sbx-ctl's own checks, and tells the sandbox to stop.
RAW_STOP = """
import socket, struct, sys
try:
    peer = socket.socket(socket.AF_UNIX)
    peer.connect("\\0libsandbox/%s/%s" % tuple(sys.argv[1:]))
    peer.send(struct.pack("3I", 1002, 0, 0))
    print("answered" if peer.recv(99) else "refused")
except OSError:
    print("refused")
"""


def test_a_detached_sandbox_is_listed_entered_and_stopped(live):
    live.detach("--workspace", live.box.ws, "sh", "-c", "trap 'echo bye > stopped; exit' TERM; echo up > /tmp/f; sleep 99 & wait")
    entry = live.entry()
    assert (entry["kind"], entry["state"], entry["workspace"]) == ("sandbox", "running", str(live.box.ws))
    assert live.name in live.ctl("ps").stdout
    assert eventually(lambda: live.sh("cat /tmp/f").stdout == "up\n")
    done = live.sh("cat; echo problem >&2; exit 7", input="given")
    assert (done.returncode, done.stdout, done.stderr) == (7, "given", "problem\n")
    done = live.ctl("exec", "-w", "/tmp", live.name, "-e", "A=1", "-e", "B", "sh", "-c", "echo $PWD $A $B $0", "-h", env={"B": "2"})
    assert done.stdout == "/tmp 1 2 -h\n"
    assert live.ctl("exec", live.name, "no-such-program").returncode == 127
    assert live.ctl("stop", live.name).returncode == 0
    assert live.entry() is None and (live.box.ws / "stopped").read_text() == "bye\n"
    done = live.sh("true")
    assert done.returncode == 125 and "sbx-ctl ps" in done.stderr
    assert live.ctl("stop", live.name).returncode == 1


@pytest.mark.parametrize("command", [[], ["sh", "-c", "trap : TERM; touch /tmp/up; until test -e stopped; do sleep 0.05; done"]], ids=["alone", "beside"])
def test_stop_lets_a_command_of_exec_clean_up(live, command):
    live.detach("--workspace", live.box.ws, *command)
    assert not command or eventually(lambda: live.sh("test -e /tmp/up").returncode == 0)
    child = live.box.start("sbx-ctl", "exec", live.name, "sh", "-c", "trap 'sleep 0.2; echo bye > s; mv s stopped; exit 3' TERM; echo up; sleep 99 & wait")
    assert child.stdout.readline() == "up\n"
    assert live.ctl("stop", live.name).returncode == 0 and (live.box.ws / "stopped").read_text() == "bye\n"
    assert command or child.wait() == 3


def test_stop_hangs_up_on_a_command_with_a_terminal(live):
    """An interactive shell ignores SIGTERM."""
    live.detach()
    child = live.box.start("sbx-ctl", "exec", "-t", live.name, "sh", "-c", "trap '' TERM; trap 'exit 3' HUP; echo up; sleep 99 & wait")
    assert child.stdout.readline() == "up\n"
    assert live.ctl("stop", live.name).returncode == 0 and child.wait() == 3


@pytest.mark.parametrize("box", ["user"], indirect=True)
def test_stop_kills_a_command_of_exec_that_does_not_end(live):
    live.detach()
    child = live.box.start("sbx-ctl", "exec", live.name, "sh", "-c", "trap '' TERM; echo up; sleep 99")
    assert child.stdout.readline() == "up\n"
    assert live.ctl("stop", live.name).returncode == 0 and child.wait() == 137


def test_a_detached_sandbox_ends_with_its_command_or_its_timeout(live):
    for argv in (["true"], ["--timeout", "0.2", "sleep", "99"], ["--timeout", "0.2"]):
        live.detach(*argv)
        assert eventually(lambda: live.entry() is None)


def test_a_detached_sandbox_that_cannot_start_says_why(live):
    for argv, status, said in ((["no-such-program"], 127, "no-such-program"), (["--workspace", "/no/such", "true"], 125, "/no/such"),
                               (["--name", "a/b", "true"], 125, "cannot be a sandbox's name")):
        done = live.box.call("sbx-run", "-d", "--name", live.name, *argv)
        assert (done.returncode, done.stdout) == (status, "") and said in done.stderr
    assert live.entry() is None


def test_a_name_is_made_up_and_printed(live):
    name = live.box.call("sbx-run", "-d", "--timeout", "30").stdout.strip()
    assert name in live.all()
    assert live.ctl("stop", name).returncode == 0


def test_a_taken_name_is_an_error_only_with_detach(live):
    live.detach()
    done = live.box.call("sbx-run", "-d", "--name", live.name, "true")
    assert done.returncode == 125 and "already" in done.stderr
    done = live.box.run("--name", live.name, "echo", "ran")
    assert done.stdout == "ran\n" and f"{live.name}-2" in done.stderr
    assert live.box.run("--name", "any label / at all", "echo", "ran").stdout == "ran\n"


@pytest.mark.parametrize("flags, script", [
    ([], "exit 3"), (["--timeout", "0.2"], "sleep 99"), (["--memory", "32m"], "head -c 200m /dev/zero | tail"),
    ([], "seq 200000 > >(sort -n | tail -1)"), (["--runtime", "landlock"], "echo hi"), (["-w", "/no/such"], "true"),
    (["--workspace", "/no/such"], "true")])
def test_a_name_changes_no_result(live, flags, script):
    named, plain = (live.box.run(*name, *flags, "bash", "-c", script) for name in (["--name", live.name], []))
    assert (named.returncode, named.stdout, named.report["outcome"]) == (plain.returncode, plain.stdout, plain.report["outcome"])


def test_a_named_run_says_where_its_changes_are_and_keeps_the_report_to_itself(live):
    report = live.box.top / "report"
    run = live.box.start("sbx-run", "--name", live.name, "--report", report, "--workspace", f"{live.box.ws}:cow",
                         "sh", "-c", "until [ -e made ]; do sleep 0.01; done; exit 4")
    assert eventually(live.entry)
    assert live.sh("touch made; sleep 99").returncode == 137
    assert "the changes are kept in" in run.communicate()[1]
    assert json.loads(report.read_text())["exit_code"] == 4 and not (live.box.ws / "made").exists()


def test_exec_gives_a_terminal_and_passes_signals_on(live):
    live.detach()
    assert live.sh("test -t 1").returncode == 1
    assert live.ctl("exec", live.name, "-t", "sh", "-c", "test -t 0 && echo terminal").stdout == "terminal\n"
    child = live.box.start("sbx-ctl", "exec", live.name, "sh", "-c", "trap 'exit 9' TERM; echo ready; while :; do sleep 0.01; done")
    assert child.stdout.readline() == "ready\n"
    child.terminate()
    assert child.wait() == 9


def test_exec_gives_a_shell_the_callers_window_and_job_control(live, terminal):  # noqa: F811
    live.detach()
    terminal.type(f"stty -g > before; {live.box.programs}/sbx-ctl exec {live.name} -t -e PS1=in: bash --norc", "Enter")
    terminal.shows("\nin:")
    terminal.tmux("resize-window", "-x", "100", "-y", "40")
    terminal.type("while stty size | grep -q '^30 90'; do sleep 0.01; done; stty size; sh -c 'echo $((6 * 7))go; sleep 99'", "Enter")
    terminal.shows("40 100\n42go")
    terminal.type("C-z")
    terminal.shows("Stopped")
    # `wait` returns at once for a job that bash still takes for stopped.
    terminal.type("kill -9 %1; while jobs %1 > /dev/null 2>&1; do sleep 0.01; done; exit", "Enter")
    terminal.shows("outer:\n")
    terminal.type("stty -g | cmp - before && echo re''stored", "Enter")
    terminal.shows("restored")


def test_a_killed_exec_takes_only_its_command_along(live):
    live.detach()
    child = live.box.start("sbx-ctl", "exec", live.name, "sh", "-c", f"echo ready; sleep 99{live.box.marker}")
    assert child.stdout.readline() == "ready\n"
    child.kill()
    assert eventually(lambda: not processes(live.box.marker))
    assert live.sh("echo alive").stdout == "alive\n"


@pytest.mark.parametrize("command", [[], ["sleep", "99"]])
@pytest.mark.parametrize("victim", ["holder", "keeper", "init"])
def test_a_kill_leaves_no_name_socket_or_process(live, victim, command):
    live.detach(*command)
    live.sh("sleep 99 > /dev/null 2>&1 &")
    holder = live.entry()["pid"]
    family = [holder, *descendants(holder)]
    assert live.name in Path("/proc/net/unix").read_text()
    os.kill(family[["holder", "keeper", "init"].index(victim)], signal.SIGKILL)
    assert eventually(lambda: not any(map(is_running, family)))
    assert live.entry() is None and live.name not in Path("/proc/net/unix").read_text()
    live.detach()


def test_a_run_with_no_name_makes_no_socket(me):
    need("strace")
    for flags, binds in (([], False), (["--name", "label"], True)):
        done = me.call("strace", "-e", "trace=bind", me.programs / "sbx-run", *flags, "true")
        assert ("libsandbox/" in done.stderr) == binds, done.stderr


def test_a_suspended_holder_is_listed_as_such(live):
    live.detach()
    pid = live.entry()["pid"]
    os.kill(pid, signal.SIGSTOP)
    assert live.entry()["state"] == "not answering"
    os.kill(pid, signal.SIGCONT)
    assert live.entry()["state"] == "running"


def test_each_server_has_a_name(live):
    clients = [Client(live.box), Client(live.box, "--name", live.name)]
    servers = {entry["pid"]: entry for entry in live.all().values()}
    assert [servers[client.process.pid]["kind"] for client in clients] == ["server", "server"]
    assert live.sh("echo fresh").stdout == "fresh\n"
    assert live.ctl("stop", live.name).returncode == 0
    assert clients[1].process.wait(5) == 0


@pytest.mark.parametrize("flags", [[], ["--network", "host"], ["--network", "host", "--host-root", "--security-opt", "seccomp=unconfined"],
                                   ["--runtime", "landlock", "--host-root", "--security-opt", "seccomp=unconfined"]], ids=" ".join)
def test_no_grant_can_be_made_from_inside(live, flags):
    box = live.box
    runtime = box.write("runtime/file", "").parent
    box.env["XDG_RUNTIME_DIR"] = str(runtime)
    log = box.top / "audit"
    # The sandbox to be widened is a real one, also where a stand-in takes the place of sbx-run.
    holder = shutil.copy((BUILD / "cli/sbx-ctl").resolve().with_name("sbx-run"), box.top)
    assert box.call(holder, "-d", "--name", live.name, "--ask", "--audit-log", log).stdout == live.name + "\n"
    mounts = [word for path in (box.home, runtime, box.programs) for word in ("-v", f"{path}:{path}" + ":ro" * (path == box.programs))]
    script = (f"{box.programs}/sbx-ctl allow {live.name} --allow-host example.org 2> /dev/null; echo $?;"
              f"{PYTHON} -c \"$STOP\" {box.uid} {live.name}")
    inside = box.attempt(script, *flags, *mounts, "-e", f"HOME={box.home}", "-e", "XDG_RUNTIME_DIR", "-e", f"STOP={RAW_STOP}")
    assert inside == "1\nrefused\n"
    assert live.entry() and "grant" not in log.read_text()
    assert box.call("sh", "-c", script, env={"STOP": RAW_STOP}).stdout.endswith("0\nanswered\n")
    assert "grant" in log.read_text()


def test_the_socket_refuses_another_pid_namespace_where_no_landlock_stops_it(live):
    live.detach()
    probe = [PYTHON, "-c", RAW_STOP, live.box.uid, live.name]
    assert live.box.call("unshare", "-Uc", "-pf", *probe).stdout == "refused\n"
    assert live.box.call("unshare", "-Uc", *probe).stdout == "answered\n"


def test_a_name_that_a_sandbox_holds_is_not_trusted(live):
    squat = (f"import socket, sys; s = socket.socket(socket.AF_UNIX); s.bind('\\0libsandbox/{live.box.uid}/{live.name}'); s.listen();"
             "print('ready', flush=True); print(len(s.accept()[0].recv(99)), flush=True)")
    squatter = live.box.start("sbx-run", "--network", "host", PYTHON, "-c", squat)
    assert squatter.stdout.readline() == "ready\n"
    done = live.sh("true")
    assert done.returncode == 125 and "is held by another" in done.stderr
    assert squatter.stdout.readline() == "0\n"


def test_another_user_cannot_reach_the_socket(live, programs):
    if os.getuid() != 0:
        pytest.skip("not running as root")
    live.detach()
    other = Box(programs, ORDINARY if live.box.uid == 0 else 0)
    try:
        probe = [PYTHON, "-c", RAW_STOP, live.box.uid, live.name]
        assert other.call(*probe).stdout == "refused\n"
        assert live.name not in other.call("sbx-ctl", "ps").stdout
        assert live.box.call(*probe).stdout == "answered\n"
    finally:
        other.close()


@pytest.mark.parametrize("argv", [["ps", "x"], ["exec"], ["exec", "name"], ["exec", "name", "-x", "true"], ["stop"], ["ask", "x"],
                                  ["allow"], ["allow", "name", "--memroy", "1g"], ["allow", "name", "host"], ["deny", "name"]], ids=" ".join)
def test_misuse_is_status_2(me, argv):
    done = me.call("sbx-ctl", *argv, stdin=subprocess.DEVNULL)
    assert done.returncode == 2 and done.stderr.startswith("sbx-ctl: ")
