"""Each syscall and each allocation fails in turn. SBX_FAULT_STRIDE=N takes every Nth; 1 takes them all."""
import errno
import itertools
import json
import os
import platform
import shutil
import signal
import struct
import subprocess

import pytest
from conftest import BUILD, SANITIZED, eventually, groups
from live_helpers import Live

STRIDE = int(os.environ.get("SBX_FAULT_STRIDE", 11))
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64" or SANITIZED, reason="needs x86-64, and no sanitizer")
WALLS = """echo ran; grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status; ls /proc/self/fd; echo $PPID
grep -c : /proc/net/dev; grep -E '^\\S+ \\S+ \\S+ rw' /proc/mounts | cut -d' ' -f2 | grep -v '^/workspace\\|^/var'
for file in .git/config .git/hooks .envrc; do test -w $file && ! grep -q " $PWD/$file tmpfs " /proc/mounts && echo writable $file; done
for file in /usr /proc/sys/kernel/domainname; do test -w $file && echo writable $file; done
cat secret.key .ssh/id 2>/dev/null; grep -qs . /etc/shadow && echo SECRET; unshare -U echo nested 2>/dev/null; {probe} forks 30"""


def syscall_faults(box, argv, code, options):
    """Yields a function that runs `argv` with the next fault, until there is none left."""
    shutil.copy(BUILD / "tests/inject", box.top)
    for thread in itertools.count():
        for call in itertools.count(thread % STRIDE, STRIDE):
            last = []

            def run():
                done = box.call(box.top / "inject", *options, thread, call, code, box.programs / argv[0], *argv[1:])
                done.stderr, _, verdict = done.stderr.rpartition("inject: ")
                done.fault = f"thread {thread}, call {call}: syscall {verdict.strip()}"
                last.append(verdict.strip())
                return done
            yield run
            if last[0] == "no thread":
                return
            if last[0] == "no call":
                break


def allocation_faults(box, argv):
    if os.getuid() != 0:
        pytest.skip("not running as root")
    shutil.copy(BUILD / "tests/failing-malloc.so", box.top)
    countdown = box.write("etc/countdown", b"", 0o666)
    box.write("etc/ld.so.preload", f"{box.top}/failing-malloc.so\n")
    holder = subprocess.Popen(["unshare", "-m", "sh", "-ec", f"mount -t overlay -o lowerdir={box.top}/etc:/etc none /etc;"
                               f"mount --bind {countdown} /etc/countdown; echo; exec cat"], stdin=-1, stdout=-1)
    box.started.append(holder)
    assert holder.stdout.readline()
    for count in itertools.count(0, STRIDE):
        def run():
            countdown.write_bytes(struct.pack("qq", count, 0))
            box.prefix = ["nsenter", "-m", "-t", holder.pid, f"--wd={box.top}"]
            done = box.call(*argv)
            box.prefix, done.fault = [], f"allocation {count}"
            if struct.unpack("qq", countdown.read_bytes())[1]:
                done.fault += " in a careless library"
            return done
        yield run
        if struct.unpack("qq", countdown.read_bytes())[0] >= 0:
            return


def crashed_elsewhere(done):
    """The dynamic loader does not check every mmap, nor json-c and libarchive every allocation."""
    crashed = done.returncode in (-signal.SIGSEGV, 128 + signal.SIGSEGV) and not done.stdout
    return crashed and done.fault.endswith(("syscall 9 in the loader", "in a careless library"))


def faults(box, argv, kind, *options):
    return allocation_faults(box, argv) if kind == "allocation" else syscall_faults(box, argv, kind, options)


@pytest.mark.parametrize("kind", [errno.ENOMEM, "allocation"])
@pytest.mark.counts_groups
def test_a_command_runs_fully_confined_or_not_at_all(box, kind):
    box.repository()
    box.host("touch .envrc; mkdir .ssh; echo SECRET | tee secret.key .ssh/id")
    box.env["HOME"] = str(box.ws)
    argv = ["sbx-run", "--workspace", box.ws, "--hide", "*.key", "--pids-limit", 12, *box.with_probe, "--",
            "sh", "-c", WALLS.format(probe=box.probe)]
    confined, before, wrong, refusals = box.call(*argv).stdout, groups(), [], 0
    assert confined.startswith("ran\n") and "SECRET" not in confined and "writable" not in confined
    for run in faults(box, argv, kind):
        done = run()
        refusals += not done.stdout
        named = done.returncode in (125, 126, 127, 137) and done.stderr.strip()

        # A fault just after the start may also cut a confined command short.
        if done.stdout != confined and not (confined.startswith(done.stdout) and (named or crashed_elsewhere(done))):
            wrong.append((done.fault, done.returncode, set(done.stdout.splitlines()) - set(confined.splitlines()), done.stderr[:80]))
    assert not wrong, "\n".join(map(str, wrong))
    assert refusals > 10 / STRIDE
    # The fallback makes no cgroup, and so its cases can run beside tests that do.
    assert box.run("true").report["enforcement"] == "fallback" or eventually(lambda: groups() <= before)


@pytest.mark.parametrize("kind", [errno.ENOSPC, "allocation"])
def test_a_run_that_succeeds_has_left_all_its_records(me, kind):
    """These faults go on after the command has ended, in every thread of the caller."""
    argv = ["sbx-run", "--workspace", "ws:cow", "--changes", "changes", "--report", "report", "--audit-log", "audit", "--",
            "sh", "-c", "echo new > file; echo ran"]

    def is_recorded():
        try:
            reports = [json.loads((me.top / "report").read_text()), json.loads((me.top / "audit").read_text())["report"]]
            statuses = [report["exit_code"] for report in reports]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return False
        return statuses == [0, 0] and "+new" in me.call("sbx-ctl", "diff", "changes").stdout

    wrong, failures = [], 0
    for run in faults(me, argv, kind, "--own-threads"):
        me.call("sh", "-c", "chmod -R u+rwX changes; rm -rf changes report audit")
        done = run()
        succeeded = (done.returncode, done.stdout) == (0, "ran\n") and is_recorded()
        named = done.returncode in (125, 126, 127, 137) and done.stderr.strip()
        failures += bool(named)
        if not (succeeded or named or crashed_elsewhere(done)) or os.listdir(me.ws):
            wrong.append((done.fault, done.returncode, done.stdout, done.stderr[:150]))
    assert not wrong, "\n".join(map(str, wrong))
    assert succeeded and failures > 0


@pytest.mark.parametrize("kind", [errno.ENOMEM, "allocation"])
def test_a_named_run_and_a_script_of_sbx_sh_succeed_or_say_why_not(me, kind):
    live = Live(me)
    wrong = []
    try:
        live.detach("--workspace", me.top)
        me.env["SBX_SESSION"] = live.name
        for argv in (["sbx-run", "--ask", "sh", "-c", "echo ran"], ["sbx-sh", "-c", "echo ran"], ["sbx-ctl", "exec", live.name, "echo", "ran"]):
            for run in faults(me, argv, kind, "--own-threads"):
                done = run()
                named = done.returncode in (125, 126, 127, 137) and done.stderr.strip()
                if not ((done.returncode, done.stdout) == (0, "ran\n") or named or crashed_elsewhere(done)):
                    wrong.append((argv[0], done.fault, done.returncode, done.stdout, done.stderr[:150]))
    finally:
        live.close()
    assert not wrong, "\n".join(map(str, wrong))


class Apply:
    argv = ["sbx-ctl", "apply", "changes"]

    def __init__(self, box):
        self.box = box

    def reset(self):
        self.box.call("sh", "-c", "chmod -R u+rwX changes; rm -rf changes ws/*")
        self.box.host("mkdir d; echo old > a; echo gone > d/b")
        self.box.ok("head -c 300k /dev/zero > a; rm -r d; mkdir e; echo new > e/c; ln -s a l", "--workspace", "ws:cow", "--changes", "changes")
        assert (self.box.ws / "a").read_bytes() == b"old\n"

    def is_whole(self):
        return (self.box.ws / "a").read_bytes() in (b"old\n", bytes(300 << 10))

    def is_done(self):
        return self.box.host("find . | sort | xargs; wc -c < a; cat e/c || true") == ". ./a ./e ./e/c ./l\n307200\nnew\n"


class Undo:
    argv = ["sbx-ctl", "undo", "changes", "2"]

    def __init__(self, box):
        self.box = box
        box.host("mkdir d; echo old > a; echo old > d/b")
        layers = ["--workspace", "ws:cow", "--changes", "first"]
        box.ok("echo one > a; mkdir e; echo one > e/c; ln -s a l", *layers)
        self.wanted = box.call("sbx-ctl", "diff", "first").stdout
        assert "+one" in self.wanted
        box.ok("rm -r a d e l; mkdir a; echo two > e", *layers)

    def reset(self):
        shutil.rmtree(self.box.top / "changes", ignore_errors=True)
        assert self.box.call("sbx-ctl", "fork", "first", "changes").returncode == 0

    def is_whole(self):
        return self.box.host("cat a d/b") == "old\nold\n"

    def is_done(self):
        return self.box.call("sbx-ctl", "diff", "changes").stdout == self.wanted


class Import:
    argv = ["sbx-ctl", "image", "import", "new.tar", "name"]

    def __init__(self, box):
        self.box = box
        box.host("mkdir usr; echo old > usr/a; tar -cf ../old.tar .; head -c 300k /dev/zero > usr/a; echo > usr/b; tar -cf ../new.tar .")
        self.store = box.home / ".local/share/libsandbox"

    def reset(self):
        assert self.box.call(*self.argv[:3], "old.tar", "name").returncode == 0
        assert len(os.listdir(self.store / "roots")) == 1

    def contents(self):
        root = self.store / "roots" / json.loads(next(self.store.glob("images/*.json")).read_text())["root"]
        return sorted((path.name, path.stat().st_size) for path in root.glob("usr/*"))

    def is_whole(self):
        return self.is_done() or self.contents() == [("a", 4)]

    def is_done(self):
        return self.contents() == [("a", 300 << 10), ("b", 1)]


class Setup:
    argv = ["sbx-ctl", "setup", "cursor"]
    old = json.dumps({"mcpServers": {"other": {"command": "x" * 300_000}}})

    def __init__(self, box):
        self.box = box

    def reset(self):
        shutil.rmtree(self.box.home / ".cursor", ignore_errors=True)
        self.path = self.box.write("home/.cursor/mcp.json", self.old)

    def is_whole(self):
        return self.path.read_text() == self.old or self.is_done()

    def is_done(self):
        return set(json.loads(self.path.read_text())["mcpServers"]) == {"other", "safe-shell"}


@pytest.mark.parametrize("kind", [errno.ENOSPC, 0, "allocation"], ids=["syscall", "SIGKILL", "allocation"])
@pytest.mark.parametrize("job", [Apply, Undo, Import, Setup])
def test_a_change_loses_nothing_and_can_be_finished(me, job, kind):
    job, wrong, interruptions = job(me), [], 0
    if isinstance(job, Setup) and kind == "allocation":
        job.argv = [*job.argv, "--no-check"]  # These faults would reach the sbx-mcp that it tries, which has cases of its own.
    for run in faults(me, job.argv, kind):
        job.reset()
        done = run()
        said = done.returncode == 0 and job.is_done() or done.returncode == 137 and kind == 0 or done.returncode in (1, 127) and done.stderr
        said = said or crashed_elsewhere(done)
        interruptions += done.returncode != 0
        whole = job.is_whole()
        again = me.call(*job.argv)
        if not (said and whole and job.is_done()):
            wrong.append((done.fault, done.returncode, done.stderr[:150], whole, again.stderr[:150]))
    assert not wrong, "\n".join(map(str, wrong))
    assert interruptions > 0


@pytest.mark.parametrize("job", [Apply, Import, Setup])
def test_a_full_disk_loses_nothing(me, job):
    if me.uid != 0:
        pytest.skip("not running as root")
    holder = me.start("unshare", "-m", "sh", "-c", f"mount -t tmpfs -o size=4m none {me.top}; mkdir {me.ws} {me.home}; echo; exec cat", stdin=-1)
    assert holder.stdout.readline()
    disk = type(me)(me.programs, 0)
    shutil.rmtree(disk.top)
    disk.prefix = ["nsenter", "-m", "-t", holder.pid, "sh", "-c", 'cd "${WHERE#/proc/*/root}" && exec "$@"', "sh"]
    disk.top = type(me.top)(f"/proc/{holder.pid}/root{me.top}")
    disk.ws, disk.home, disk.env = disk.top / "ws", disk.top / "home", me.env
    disk.run = lambda *argv: disk.call("sbx-run", *argv)
    disk.call = lambda *argv, cwd=disk.top: type(me).call(disk, *argv, env={"WHERE": str(cwd)})
    job = job(disk)
    job.reset()
    disk.call("sh", "-c", "head -c 8M /dev/zero > ballast; truncate -s -100k ballast")
    done = disk.call(*job.argv)
    assert done.returncode == 1 and "no space left" in done.stderr.lower() and job.is_whole()
    (disk.top / "ballast").unlink()
    assert disk.call(*job.argv).returncode == 0 and job.is_done()
