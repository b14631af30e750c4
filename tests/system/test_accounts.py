"""The limits count what a command really uses, blame the right one, and leave a session usable. Every load is bounded."""
import pytest
from conftest import PYTHON, SLOWNESS, Gate, eventually, processes
from mcp_client import Client, texts

HOME = "/home/sandbox"


class Session:
    def __init__(self, box, *flags):
        self.client = Client(box, "--pool", 0, "--cpus", 0, *flags)
        self.name = self.client.session()

    def run(self, script):
        """The report, with all that the call said as `text`."""
        result = self.client.run(script, session=self.name)
        return dict(result["structuredContent"], text="\n".join(texts(result)))

    def ok(self, script):
        report = self.run(script)
        assert report["exit_code"] == 0, report
        return report["text"]


def test_a_session_recovers_when_files_have_filled_its_memory(box):
    session = Session(box, "-m", "128m")
    report = session.run("head -c 250M /dev/zero > ~/a")
    assert report["outcome"] == "oom" and f"files in {HOME} (" in report["text"]
    for name in "~/b", "/tmp/c", "/dev/shm/d":
        report = session.run(f"head -c 60M /dev/zero > {name}")
        assert "No space left" in report["text"] and f"files in {HOME} (" in report["text"]
    assert "heredoc" in session.ok("cat <<E\nheredoc\nE")
    assert "files in" not in session.ok("rm ~/a")
    session.ok("head -c 40M /dev/zero | tee /tmp/c > ~/b; rm /tmp/c ~/b")


def test_the_memory_limit_holds_again_after_a_session_has_recovered(box):
    session = Session(box, "-m", "64m", *box.with_probe)
    for _ in range(2):
        assert session.run("head -c 120M /dev/zero > ~/a; sleep 5")["outcome"] == "oom"
        assert session.run(f"{box.probe} touch 80 1 5000")["outcome"] == "oom"
        session.ok("rm ~/a")
        assert session.run(f"{box.probe} touch 80 1 5000")["outcome"] == "oom"


def test_a_session_recovers_when_several_folders_fill_its_memory_together(box):
    session = Session(box, "-m", "128m")
    session.ok("head -c 50M /dev/zero | tee /tmp/a > /dev/shm/a")
    report = session.run("head -c 100M /dev/zero > ~/a; sleep 5")
    assert report["outcome"] == "oom"
    assert all(f"{folder} (" in report["text"] for folder in ("/tmp", "/dev/shm", HOME))
    session.ok("rm /tmp/a /dev/shm/a ~/a")


def test_a_session_recovers_when_empty_files_have_filled_its_memory(box):
    session = Session(box, "-m", "32m")
    session.ok("head -c 12M /dev/zero > ~/a; mkdir ~/d")
    report = session.run("seq -f $HOME/d/%0200g 30000 | xargs touch; sleep 5")
    assert report["outcome"] == "oom" and f"files in {HOME} (" in report["text"]
    assert "files in" not in session.ok("rm -r ~/d")


def test_a_session_recovers_when_a_background_process_has_filled_its_memory(box):
    gate = Gate(box)
    session = Session(box, "-m", "64m", *gate.flags)
    session.ok(f"sh -c '{gate.wait}; head -c 120M /dev/zero > ~/a; : {box.marker}' &")
    gate.open()
    assert eventually(lambda: not processes(box.marker), 30)
    assert f"files in {HOME} (" in session.ok("ls ~")
    session.ok("rm ~/a")


def test_running_out_of_memory_names_the_folder_that_took_it(box):
    done = box.sh("head -c 120M /dev/zero > $HOME/big; sleep 5", "-m", "64m")
    assert done.report["outcome"] == "oom" and f"files in {HOME} (" in done.stderr


def burner(box, first=":"):
    """Uses 10 s of CPU time at most."""
    return f"sh -c 'ulimit -t 10; {first}; while :; do :; done' {box.marker}"


@pytest.mark.parametrize("how", ["", "setsid"])
def test_cpu_time_ends_a_busy_background_process_and_not_the_next_command(box, how):
    session = Session(box, "--cpu-time", 0.4)
    session.ok(f"{how} {burner(box)} & echo $! > pid")
    report = session.run("tail --pid $(cat pid) -s 0.1 -f /dev/null")
    assert report["exit_code"] == 0 and report["cpu_ms"] < 200
    assert "left running in the background was killed" in report["text"] and "--cpu-time" in report["text"]
    assert "background" not in session.ok("true")


def test_cpu_time_holds_for_a_background_process_while_the_session_is_idle(box):
    gate = Gate(box)
    session = Session(box, "--cpu-time", 0.3, *gate.flags)
    session.ok(f"{burner(box, gate.wait)} &")
    assert eventually(lambda: processes(box.marker))
    gate.open()
    assert eventually(lambda: not processes(box.marker), 8)
    assert "left running in the background was killed" in session.ok("true")


def test_cpu_time_ends_a_command_that_runs_beside_a_background_process(box):
    session = Session(box, "--cpu-time", 0.5)
    session.ok(f"{PYTHON} -c 'import time\nfor _ in range(3000): time.sleep(0.02)' {box.marker} &")
    report = session.run("for i in $(seq 20000); do /bin/true; done")
    assert (report["exit_code"], report["limits_hit"]) == (124, ["cpu-time"]) and report["cpu_ms"] >= 500
    assert processes(box.marker)


CHILDREN = """
import os, signal, sys, time
count, each = int(sys.argv[1]), float(sys.argv[2])
signal.signal(signal.SIGCHLD, getattr(signal, sys.argv[3]))
for _ in range(count):
    if os.fork() == 0:
        while time.process_time() < each:
            pass
        os._exit(0)
    try:
        os.wait()
    except ChildProcessError:
        pass
print(sum(os.times()[:4]) * 1000)
"""


@pytest.mark.parametrize("count, each", [(20, 0.1), (300, 0.008)])
def test_cpu_time_counts_children_that_nobody_waits_for(box, count, each):
    done = box.run("--cpu-time", 0.6, "--cpus", 0, PYTHON, "-c", CHILDREN, count, each, "SIG_IGN")
    assert (done.returncode, done.report["limits_hit"]) == (124, ["cpu-time"])


def test_cpu_time_counts_no_child_twice(box):
    done = box.run("--cpu-time", 30, "--cpus", 0, PYTHON, "-c", CHILDREN, 12, 0.04, "SIG_DFL")
    used = float(done.stdout)
    assert used * 0.9 < done.report["cpu_ms"] < used + 150 * SLOWNESS


HOARDS = {
    "after pthread_exit in main": """
def hoard():
    time.sleep(0.1)
    kept = b"x" * (120 << 20)
    rest()
threading.Thread(target=hoard).start()
ctypes.CDLL(None).pthread_exit(0)
""",
    "in a memory file": """
file = os.memfd_create("hoard")
for _ in range(120):
    os.write(file, b"x" * (1 << 20))
rest()
""",
    "in shared memory beside files": """
shared = mmap.mmap(-1, 40 << 20)
with open("/tmp/file", "wb") as file:
    for _ in range(40):
        file.write(b"x" * (1 << 20))
        shared.write(b"x" * (1 << 20))
rest()
""",
    "in a process that is not dumpable": """
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
kept = b"x" * (120 << 20)
rest()
""",
}


def hoarder(code, seconds):
    return f"import ctypes, mmap, os, threading, time\ndef rest():\n    time.sleep({seconds})\n    os._exit(0)\n{code}"


@pytest.mark.parametrize("where", HOARDS)
def test_memory_counts_wherever_it_is_kept(box, where):
    assert box.py(hoarder(HOARDS[where], 0.05), "-m", "256m", "--cpus", 0).returncode == 0
    done = box.py(hoarder(HOARDS[where], 5), "-m", "64m", "--cpus", 0)
    assert (done.returncode, done.report["outcome"]) == (137, "oom")


SHARERS = {
    "a mapped memory file that two processes hold": """
file = os.memfd_create("shared")
os.ftruncate(file, 40 << 20)
mapped = mmap.mmap(file, 0)
for _ in range(40):
    mapped.write(b"x" * (1 << 20))
os.fork()
rest()
""",
    "a child that waits between vfork and exec": """
kept = b"x" * (40 << 20)
os.mkfifo("/tmp/fifo")
os.system("(sleep 0.3; : > /tmp/fifo) &")
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "/tmp/fifo", os.O_RDONLY, 0)])
""",
}


@pytest.mark.parametrize("where", SHARERS)
def test_shared_memory_counts_once(box, where):
    done = box.py(hoarder(SHARERS[where], 0.3), "-m", "64m", "--cpus", 0)
    assert (done.returncode, done.report["limits_hit"]) == (0, []), done.stderr
