"""sbx-run as a command: statuses, streams, signals, and what it leaves behind."""
import contextlib
import ctypes
import os
import re
import signal
import socket
import time
from pathlib import Path

import pytest
from conftest import PYTHON, SANITIZED, descendants, eventually, groups, longer_and_longer, need, processes

REPORT_KEYS = {"version", "outcome", "exit_code", "signal", "wall_ms", "cpu_ms", "degraded",
               "peak_memory_bytes", "sandbox_tier", "enforcement", "limits_hit", "violations"}


def test_a_command_runs_and_sbx_says_nothing(box):
    done = box.py("print(6*7)")
    assert (done.returncode, done.stdout, done.stderr) == (0, "42\n", "")
    assert set(done.report) == REPORT_KEYS


@pytest.mark.parametrize("argv, status, outcome", [
    (["sh", "-c", "exit 7"], 7, "exited"),
    (["sh", "-c", "kill -TERM $$"], 143, "signaled"),
    (["sh", "-c", "kill -KILL $$"], 137, "signaled"),
    (["no-such-program"], 127, "exec_failed"),
    (["/etc/passwd"], 126, "exec_failed"),
    (["--timeout", "100ms", "sleep", "20"], 124, "timeout"),
    (["-v", "/no/such/folder:/data", "true"], 125, "setup_failed"),
    (["-w", "/no/such/folder", "true"], 125, "setup_failed"),
])
def test_exit_statuses(box, argv, status, outcome):
    done = box.run(*argv)
    assert done.returncode == done.report["exit_code"] == status
    assert done.report["outcome"] == outcome and REPORT_KEYS <= set(done.report)


@pytest.mark.parametrize("argv, named", [
    (["--memroy", "1g"], "--memory"), (["--memory", "lots"], "lots"), (["--cpus=-1"], "--cpus"),
    (["--timeout", "1d"], "1d"), (["--privileged"], "--privileged"), (["-P"], "-P"),
    (["--cap-add", "ALL"], "--cap-add"), (["--network", "bridge"], "bridge"),
    (["--workspace", "/no/such"], "/no/such"), (["--workspace", ""], "empty"),
    (["-v", "/tmp"], "SRC:DST"), (["--tmpfs", "/x:suid"], "suid"), (["--keep-fd", "9"], "9"),
    (["--read-only=false"], "always in force"), (["--changes", "/tmp/x"], "cow"),
    (["--runtime", "runsc", "-t"], "--tty"), (["--toolchain", "rusty"], "rust"),
])
def test_bad_input_is_named_and_nothing_runs(me, argv, named):
    done = me.run(*argv, "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert done.stderr.startswith("sbx-run: ") and named in done.stderr


def test_a_hardened_docker_line_carries_over(box):
    box.write("ws/file", "text\n")
    flags = ("--rm -i --network none --memory 512m --cpus 0.5 --pids-limit 64 --read-only --tmpfs "
             "/tmp:rw,noexec,nosuid,size=64m --cap-drop ALL --security-opt no-new-privileges:true")
    done = box.sh("cat /workspace/file; touch /workspace/x", *flags.split(),
                  "-v", f"{box.ws}:/workspace:ro")
    assert done.stdout == "text\n" and "Read-only" in done.stderr
    assert "--image" in box.run("python:3.12", "python").stderr


def test_process_options(box):
    env_file = box.write("vars", "# note\nA=1 2\n\nPASSED\n")
    out = box.ok("id -u; id -g; hostname; pwd; ulimit -n; echo $A/$B/$PASSED", "-u", "1234:99",
                 "--hostname", "inner", "-w", "/usr", "--ulimit", "nofile=77", "-eB=x",
                 "--env-file", env_file, env={"PASSED": "yes"})
    assert out.split("\n") == ["1234", "99", "inner", "/usr", "77", "1 2/x/yes", ""]


def test_a_closed_pipe_ends_the_writer(box):
    run = box.programs / "sbx-run"
    assert box.host(f"yes | {run} head -1") == "y\n"
    assert box.host(f"{run} yes | head -1; {run} yes 2>&1 | head -1") == "y\ny\n"


@pytest.mark.parametrize("kind", ["pipe", "file", "socket"])
def test_streams_can_be_opened_by_name(box, kind):
    argv = ["bash", "-c", "cat /dev/stdin; echo b > /dev/stderr; cat <(echo c) > /dev/stdout"]
    if kind == "pipe":
        run = box.programs / "sbx-run"
        out = box.host(f"echo a | {run} bash -c '{argv[2]}' 2>&1 | cat")
    elif kind == "file":
        with open(box.write("in", "a\n")) as source, open(box.top / "out", "w") as sink:
            box.run(*argv, stdin=source, stdout=sink, stderr=sink)
        out = (box.top / "out").read_text()
    else:
        ours, theirs = socket.socketpair()
        ours.sendall(b"a\n")
        ours.shutdown(socket.SHUT_WR)
        box.run(*argv, stdin=theirs, stdout=theirs, stderr=theirs)
        out = ours.recv(100).decode()
    assert out == "a\nb\nc\n"


def test_unread_input_stays_for_the_next_reader(box):
    box.write("ws/list", "a\nb\nc\n")
    assert box.host(f"while read x; do {box.programs}/sbx-run echo $x; done < list") == "a\nb\nc\n"


def test_large_output_arrives_whole(box):
    with open(box.top / "out", "w") as sink:
        box.sh("head -c 20000000 /dev/zero", stdout=sink)
    assert (box.top / "out").stat().st_size == 20000000


def test_a_background_process_does_not_hold_the_run(box):
    assert box.ok(f"sleep 100{box.marker} & echo done") == "done\n"
    assert not processes(box.marker)


def test_ctrl_c_arrives_once_and_the_command_cleans_up(box):
    code = ("import signal,time\nn=[]\nsignal.signal(2,lambda*a:n.append(1))\n"
            "print('up',flush=True)\nwhile not n: time.sleep(.01)\ntime.sleep(.3)\nprint(len(n))")
    child = box.start("sbx-run", PYTHON, "-c", code, start_new_session=True)
    assert child.stdout.readline() == "up\n"
    os.killpg(child.pid, signal.SIGINT)
    assert (child.stdout.read(), child.wait()) == ("1\n", 0)


@pytest.mark.parametrize("runtime", ["native", "landlock"])
@pytest.mark.parametrize("ending", ["timeout", "caller", "keeper"])
@pytest.mark.counts_groups
def test_every_ending_takes_the_whole_tree(box, ending, runtime):
    before, mounts = groups(), open("/proc/self/mountinfo").read()
    for seconds in longer_and_longer(1):
        began = time.monotonic()
        flags = ["--runtime", runtime] + (["--timeout", seconds] if ending == "timeout" else [])
        child = box.start("sbx-run", *flags, "sh", "-c",
                          f"setsid sh -c 'echo $HOME; exec sleep 60{box.marker}' & sleep 60{box.marker}")
        home = child.stdout.readline().strip()
        tree = descendants(child.pid)
        running = set(tree) & set(processes(box.marker))
        if ending != "timeout" or time.monotonic() - began < seconds:
            break
        assert child.wait() == 124
    assert home.startswith("/") and running
    if ending != "timeout":
        os.kill(child.pid if ending == "caller" else tree[0], signal.SIGKILL)
    assert child.wait() == {"timeout": 124, "caller": -9, "keeper": 137}[ending]
    assert eventually(lambda: not processes(box.marker))
    assert child.stdout.read() == ""
    if ending == "keeper":
        box.ok("true", "--runtime", runtime)
    assert eventually(lambda: groups() <= before)
    assert runtime == "native" or eventually(lambda: not os.path.exists(home))
    assert open("/proc/self/mountinfo").read() == mounts


def test_a_killed_keeper_is_gone_before_the_report(box):
    """A dying keeper closes its channel while it still holds its locks. A tracer draws that moment out."""
    ptrace_seize, report = 0x4206, box.top / "report.json"
    child = box.start("sbx-run", "--report", report, "sh", "-c", "echo up; sleep 60")
    assert child.stdout.readline() == "up\n"
    keeper = descendants(child.pid)[0]
    if ctypes.CDLL(None).ptrace(ptrace_seize, keeper, 0, 0) != 0:
        pytest.skip("the keeper cannot be traced")
    os.kill(keeper, signal.SIGKILL)
    has_reported_early = eventually(report.read_text, 0.5)
    os.waitpid(keeper, 0)
    assert not has_reported_early
    assert child.wait() == 137 and "keeper died" in child.stderr.read() and report.read_text()
    box.ok("true")  # It removes the killed keeper's cgroups.


def test_the_deadline_holds_while_the_caller_is_suspended(box):
    for seconds in longer_and_longer(0.5):
        began = time.monotonic()
        child = box.start("sbx-run", "--timeout", seconds, "sh", "-c", f"echo; exec sleep 60{box.marker}")
        child.stdout.readline()
        tree = descendants(child.pid)
        child.send_signal(signal.SIGSTOP)
        if time.monotonic() - began < seconds:
            break
        child.send_signal(signal.SIGCONT)
    assert eventually(lambda: not os.path.exists(f"/proc/{tree[-1]}"), seconds + 5)
    child.send_signal(signal.SIGCONT)
    assert child.wait() == 124


def test_orphans_are_reaped(box):
    out = box.ok("orphan=$(true & echo $!); for _ in $(seq 500); do test -e /proc/$orphan || break; sleep 0.01; done; cat /proc/[0-9]*/stat")
    assert ") Z " not in out and "(sbx-init)" in out


class Terminal:
    def __init__(self, box, *argv):
        need("tmux")
        self.tmux = lambda *words: box.call("tmux", "-S", box.top / "tmux", *words,
                                            env={"SHELL": "/bin/sh"}).stdout
        self.tmux("new-session", "-d", "-x", "90", "-y", "30", *argv)

    def type(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, text):
        assert eventually(lambda: text in self.tmux("capture-pane", "-p")), \
            self.tmux("capture-pane", "-p")


@pytest.fixture
def terminal(box):
    terminal = Terminal(box, "env PS1=outer: sh")
    terminal.shows("outer:")
    server = int(terminal.tmux("display-message", "-p", "#{pid}"))
    yield terminal
    # LeakSanitizer can spin for ever if the hang-up comes during its check at exit, so nothing is left to that signal.
    for pid in descendants(server):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "sbx-run\n":
                os.kill(pid, signal.SIGKILL)
    terminal.tmux("kill-server")


def test_a_private_terminal_has_job_control_and_is_restored(box, terminal):
    terminal.type(f"stty -g > before; {box.programs}/sbx-run -it -e PS1=in: bash --norc", "Enter")
    terminal.shows("\nin:")
    terminal.type("tty; stty size", "Enter")
    terminal.shows("/dev/pts/0\n30 90")
    terminal.tmux("resize-window", "-x", "100", "-y", "40")
    terminal.type(f"while stty size | grep -q '^30 90'; do sleep 0.01; done; stty size; sleep 50{box.marker}", "Enter")
    terminal.shows("40 100")

    def job_is_asleep():
        return any("State:\tS" in Path(f"/proc/{pid}/status").read_text() for pid in processes(f"sleep\00050{box.marker}"))
    assert eventually(job_is_asleep)
    terminal.type("C-z")
    terminal.shows("Stopped")
    terminal.type("fg", "Enter")
    assert eventually(job_is_asleep)
    terminal.type("C-c")
    terminal.type("echo status $?", "Enter")
    terminal.shows("status 130")
    terminal.type("exit", "Enter")
    terminal.shows("exit\nouter:")
    terminal.type("stty -g | cmp - before && echo re''stored", "Enter")
    terminal.shows("restored")


def states(box):
    """Of the processes inside that carry the marker. Those outside also have it, after sbx-run's name."""
    inside = set(processes(box.marker)) - set(processes("sbx-run"))
    return {Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] for pid in inside}


def suspend(terminal, number):
    """Types Ctrl-Z, and shows that the outer shell has its terminal back as it was."""
    terminal.type("C-z")
    assert eventually(lambda: terminal.tmux("capture-pane", "-p").rstrip().endswith("outer:")), terminal.tmux("capture-pane", "-p")
    terminal.type(f"clear; stty -g | cmp - before && echo back $(({number}))", "Enter")
    terminal.shows(f"back {number}")


@pytest.mark.parametrize("line", ["{}", "sh -c '{}; exit $?'"], ids=["alone", "in a script"])
def test_ctrl_z_brings_the_shell_back_and_fg_resumes(box, terminal, line):
    box.write("ws/ask", 'echo ready; while read -r line; do echo "got $line $(stty size)"; done; exit 7')
    run = f"{box.programs}/sbx-run -t --workspace ws sh ask {box.marker}"
    terminal.type("stty -g > before; " + line.format(run), "Enter")
    terminal.shows("ready")
    for number in (1, 2):
        suspend(terminal, number)
        assert states(box) == {"T"}
        terminal.tmux("resize-window", "-x", "100", "-y", 30 + number)
        assert eventually(lambda: terminal.type("stty size", "Enter") or f"{30 + number} 100" in terminal.tmux("capture-pane", "-p"))
        terminal.type("fg; echo status $?", "Enter")
        assert eventually(lambda: states(box) == {"S"})
        terminal.type("word", "Enter")
        terminal.shows(f"got word {30 + number} 100")
    terminal.type("C-d")
    terminal.shows("status 7")


@pytest.mark.parametrize("flags", ["-t", "-t --ask"])
def test_a_job_in_the_background_leaves_the_terminal_alone(box, terminal, flags):
    terminal.type(f"stty -g > before; {box.programs}/sbx-run {flags} sh -c 'echo $((6 * 7))go; read -r a; echo got $a' {box.marker}", "Enter")
    terminal.shows("42go")
    suspend(terminal, 1)
    terminal.type("bg", "Enter")
    assert eventually(lambda: states(box) == {"S"})
    terminal.type("stty -g | cmp - before && echo still $((2)); fg", "Enter")
    terminal.shows("still 2")
    terminal.type("word", "Enter")
    terminal.shows("got word")


def test_ctrl_z_stops_a_command_that_is_being_throttled(box, terminal):
    spin = "echo $((6 * 7))go; while :; do :; done"
    terminal.type(f"stty -g > before; {box.programs}/sbx-run -t --cpus 0.1 --timeout 30 sh -c '{spin}'", "Enter")
    terminal.shows("42go")
    time.sleep(0.2)
    suspend(terminal, 1)


@pytest.mark.parametrize("signal_name", ["SIGTSTP", "SIGSTOP"])
def test_ctrl_z_works_for_a_program_that_reads_the_key_and_stops_itself(box, terminal, signal_name):
    box.write("ws/editor.py", f"""import os, signal, tty
tty.setraw(0)
os.write(1, b"ready")
assert os.read(0, 1) == b"\\x1a"
os.write(1, b" tidied\\r\\n")
os.kill(0, signal.{signal_name})
os.write(1, b"redrawn")""")
    terminal.type(f"{box.programs}/sbx-run -t --cpus 0 --workspace ws {PYTHON} editor.py", "Enter")
    terminal.shows("ready")
    terminal.type("C-z")
    terminal.shows("\nouter:")
    assert "ready tidied\n" in terminal.tmux("capture-pane", "-p") and "redrawn" not in terminal.tmux("capture-pane", "-p")
    terminal.type("fg", "Enter")
    terminal.shows("redrawn")


def test_an_editor_is_suspended_and_redrawn(box, terminal):
    need("vi")
    box.write("ws/note", "some words\n")
    terminal.type(f"stty -g > before; {box.programs}/sbx-run -t --workspace ws vi note", "Enter")
    terminal.shows("some words")
    suspend(terminal, 1)
    terminal.type("fg", "Enter")
    terminal.shows("some words")
    terminal.type("dw:wq", "Enter")
    assert eventually(lambda: (box.ws / "note").read_text() == "words\n")


def test_a_job_whose_output_is_lost_is_hung_up(box, terminal):
    terminal.type(f"{box.programs}/sbx-run -t sh -c 'echo a; while :; do sleep 1; done' > /dev/full; echo status $?", "Enter")
    terminal.shows("status 125")


def test_a_command_cannot_stop_its_callers_job_without_the_key(box, terminal):
    terminal.type(f"{box.programs}/sbx-run -t sh -c 'kill -TSTP 0; exit 7'; echo status $?", "Enter")
    terminal.shows("status 7")


def test_ctrl_z_is_passed_over_where_no_shell_could_resume(box):
    terminal = Terminal(box, f"{box.programs}/sbx-run -t sh -c 'echo ready; while read -r a; do echo got $a; done'")
    try:
        terminal.shows("ready")
        terminal.type("C-z")
        terminal.shows("^Z")
        terminal.type("word", "Enter")
        terminal.shows("got word")
    finally:
        terminal.tmux("kill-server")


def test_full_screen_programs_work(box, terminal):
    need("vi", "less")
    run = f"{box.programs}/sbx-run -t --workspace ws"
    terminal.type(f"{run} vi note; {run} less note; {run} python3", "Enter")
    terminal.shows("~\n~")
    terminal.type("ihello", "Escape", ":wq", "Enter")
    terminal.shows("(END)")
    terminal.type("q")
    terminal.shows(">>>")
    terminal.type("6*7", "Enter")
    terminal.shows("\n42\n")
    assert (box.ws / "note").read_text() == "hello\n"


def test_input_from_a_pipe_ends_under_a_terminal(box):
    done = box.run("-t", "sh", "-c", "test -t 0 && wc -l", input="a\nb\n")
    assert done.returncode == 0 and done.stdout.split()[-1] == "2"


def test_closed_standard_streams_are_harmless(me):
    done = me.call("sh", "-c", f"{me.programs}/sbx-run sh -ec 'cat; echo x; echo ran >&2' <&- >&-")
    assert (done.returncode, done.stderr) == (0, "ran\n")


def library_names(loaders_log):
    return set(re.findall(r"file=(?:\S*/)?([^\s/]+?)\.so", loaders_log))


def libraries_loaded(box, *argv):
    """By sbx-run and every process that it starts, as the dynamic loader tells it."""
    done = box.run(*argv, env={"LD_DEBUG": "files"})
    assert done.returncode == 0, done.stderr
    return library_names(done.stderr)


def test_an_ordinary_run_loads_no_optional_library(me):
    if SANITIZED:
        pytest.skip("the sanitizers bring libraries of their own")
    always = {"libc", "libcap", "libjson-c", "libsandbox"}
    # Under systemd, sbx may have to ask for a scope.
    if os.path.isdir("/run/systemd/system"):
        always |= library_names(me.call("env", "LD_DEBUG=files", "LD_PRELOAD=libsystemd.so.0", "true").stderr)
    for flags in ([], ["--workspace", "ws"], ["--workspace", "ws:cow"], ["--allow-host", "example.org"]):
        assert {"libc"} <= libraries_loaded(me, *flags, "true") <= always, flags
    profile = me.write("profile.json", '{"defaultAction": "SCMP_ACT_ALLOW"}')
    assert libraries_loaded(me, "--security-opt", f"seccomp={profile}", "true") - always == {"libnettle"}


@pytest.mark.parametrize("argv", [
    ["sbx-run", "--security-opt", "seccomp=profile.json", "true"], ["sbx-run", "--image", "app", "true"],
    ["sbx-run", "--workspace", "ws:cow", "--changes", "changes", "sh", "-c", "echo two > file"],
    ["sbx-ctl", "image", "import", "ws", "app"], ["sbx-ctl", "image", "rm", "app"]])
def test_a_missing_library_is_an_error_that_names_its_package(me, argv):
    me.write("profile.json", '{"defaultAction": "SCMP_ACT_ALLOW"}')
    me.write("ws/file", "one\n")
    for name in ("libnettle.so.8", "libnettle.so.9"):
        me.write(f"damaged/{name}", "")
    env = {"LD_LIBRARY_PATH": str(me.top / "damaged")}
    assert me.run("true", env=env).returncode == 0
    done = me.call(*argv, env=env)
    assert done.returncode != 0 and re.search(r"cannot load libnettle.*\(install ", done.stderr), done.stderr
