"""The limits under real attack, for one kind of host. Only a guest may run these."""
import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "system"))
from conftest import IN_GUEST, descendants, eventually, groups, me, programs  # noqa: E402,F401

pytestmark = pytest.mark.skipif(not IN_GUEST, reason="dangerous outside a guest")
EXPECTED = os.environ.get("SBX_EXPECTED_ENFORCEMENT")
RUNS = int(os.environ.get("SBX_RUNS", 1000))


def cell(column, text):
    """A cell of the manual's table."""
    print(f"\nCELL {os.environ['SBX_ROW']}|{column}|{text}")


def probe(box, *argv, flags=()):
    done = box.run(*box.with_probe, *flags, box.probe, *argv)
    assert done.report["enforcement"] == EXPECTED, done.report
    return done


def sbx_processes():
    return subprocess.run(["pgrep", "-r", "R,S,D,T", "^(sbx-|probe|sleep)"], capture_output=True).stdout.split()


def test_a_fork_bomb_is_held_and_cleared(me):  # noqa: F811
    child = me.start("sbx-run", *me.with_probe, "-v", "/in-a-guest:/in-a-guest:ro", "--timeout", 6, me.probe, "bomb")
    most = answers = 0
    while child.poll() is None:
        most = max(most, len(descendants(child.pid)) - 1)
        answers += subprocess.run(["true"]).returncode == 0
    # A fork that is under way counts against the limit too, so a bomb may stall below it.
    assert child.returncode == 124 and 10 < most <= 64 and answers > 3 and not sbx_processes()
    cell(0, "at most 64, cleared")


def test_memory(me):  # noqa: F811
    small = ["--memory", "128m", "--cpus", 0]
    for done in (probe(me, "touch", 1024, 1, 0, flags=small), probe(me, "touch", 1024, 20, 60000, flags=small),
                 me.sh("head -c 1G /dev/zero > /big/f", "--tmpfs", "/big:size=2g", *small)):
        assert (done.returncode, done.report["outcome"]) == (137, "oom")
    assert probe(me, "reserve", 8192, flags=small).returncode == 0
    assert me.sh("kill -KILL $$").report["outcome"] == "signaled"
    cell(1, "137 `oom` in all three; 8 GiB reserved")


def test_the_limit_is_where_the_jvm_looks(me):  # noqa: F811
    """The JVM wants a cgroup file system in the mount table, and under v2 also at this path."""
    out = me.ok("cd /sys/fs/cgroup; grep -c ' - cgroup' /proc/self/mountinfo; stat -f -c %T .;"
                "cat memory.max 2>/dev/null || cat memory/memory.limit_in_bytes", "--memory", "100m").split()
    assert int(out[0]) > 0 and out[1:] == ["tmpfs" if EXPECTED == "cgroup1" else "cgroup2fs", str(100 << 20)]


def test_cpu(me):  # noqa: F811
    report = probe(me, "spin", 4, 5, flags=["--cpus", "0.5"]).report
    # cpu_ms has the sandbox's set-up in it and wall_ms has not. Under emulation, that shows.
    idle = me.run("true").report
    share = (report["cpu_ms"] - idle["cpu_ms"]) / (report["wall_ms"] - idle["wall_ms"])
    assert abs(share / 0.5 - 1) <= (0.25 if EXPECTED == "fallback" else 0.1)
    cell(2, f"{share:.2f}")


def test_many_runs_leave_nothing(me):  # noqa: F811
    chance, running, run = random.Random(1), [], me.programs / "sbx-run"
    began = time.monotonic()
    subprocess.run([run, "true"], check=True)
    span = time.monotonic() - began
    for number in range(RUNS):
        if number % 10:
            running.append(subprocess.Popen([run, "true"]))
            assert len(running) < 2 or running.pop(0).wait() == 0
            continue
        victim = subprocess.Popen([run, "sleep", "99"])
        time.sleep(chance.random() * span * 1.5)
        # Half of the time, every process of sbx dies at once.
        for pid in [victim.pid] + descendants(victim.pid) * (number % 20 == 0):
            try:
                os.kill(pid, 9)
            except ProcessLookupError:
                pass
        victim.wait()
    assert [child.wait() for child in running] == [0] * len(running)
    assert eventually(lambda: not sbx_processes())
    subprocess.run([run, "true"], check=True)
    assert eventually(lambda: not groups())
    cell(3, f"{RUNS:,} runs, none left")


def test_a_long_running_caller_asks_systemd_once(me):  # noqa: F811
    from mcp_client import Client
    client = Client(me, "-m", "64m", *me.with_probe)
    places = set()
    for _ in range(2):
        assert client.run(f"{me.probe} touch 200 1 9000", timeout_seconds=99)["structuredContent"]["outcome"] == "oom"
        places.add(Path(f"/proc/{client.process.pid}/cgroup").read_text())
    assert len(places) == 1
    assert bool(re.search("libsandbox-.*scope", places.pop())) == ("systemd" in os.environ["SBX_ROW"])
