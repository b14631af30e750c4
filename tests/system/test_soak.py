"""Mixed runs through one server leave it, and the machine, as they were."""
import collections
import os
import time
from pathlib import Path

import pytest
from conftest import SANITIZED, SHRINK, descendants, eventually, groups
from mcp_client import Client

RUNS, ROUNDS = 100_000 // SHRINK ** 2, 10


@pytest.mark.counts_groups
def test_nothing_grows(me):
    others = groups()
    client = Client(me, "--shell", "/bin/sh", "--memory", "16m", "--workspace", me.ws, *me.with_probe)
    client.check = lambda *_: None
    server, outcomes, history = Path(f"/proc/{client.process.pid}"), collections.Counter(), []

    def batch():
        session = client.session()
        for number in range(45):
            client.post_run(["true", "echo a; exit 3", "sleep 9 &", "head -c 99999 /dev/zero", "unshare -U true"][number % 5],
                            session=session if number % 9 == 0 else None)
        client.post_run(f"exec {me.probe} touch 48 1 5000")
        client.post_run("sleep 9", timeout_seconds=0.02)
        client.post_run("sleep 9", timeout_seconds=0.02, session=session)
        for _ in range(2):
            client.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": client.post_run("sleep 9")}})
        outcomes.update(client.receive()["result"]["structuredContent"]["outcome"] for _ in range(48))
        client.tool("close_session", session=session)
    for _ in range(ROUNDS):
        for _ in range(RUNS // ROUNDS // 50):
            batch()
        # At rest there is one spare: a keeper and an init, and no zombie.
        assert eventually(lambda: len(descendants(client.process.pid)) == 2 and not time.sleep(0.1) and len(descendants(client.process.pid)) == 2)
        history.append({"descriptors": len(os.listdir(server / "fd")), "mounts": (server / "mountinfo").read_text().count("\n"),
                        "cgroups": len(groups() - others), "KiB": int((server / "status").read_text().split("RssAnon:")[1].split()[0]),
                        "memory cgroups, dying ones included": [line.split()[2] for line in open("/proc/cgroups") if "memory" in line]})
    print(dict(outcomes), *history, sep="\n")
    assert outcomes == {"exited": RUNS // 50 * 45, "oom": RUNS // 50, "timeout": RUNS // 50 * 2}
    assert all(history[-1][key] <= history[0][key] for key in ("descriptors", "mounts", "cgroups"))
    # The heap reaches its high-water mark in whichever round has the most results waiting at once. A leak shows in the others too.
    *others_growth, largest_growth = sorted(later["KiB"] - earlier["KiB"] for earlier, later in zip(history, history[1:]))
    assert SANITIZED or (sum(others_growth) < 1024 and largest_growth < 4096)
    # At full size the first two rounds are long enough to reach that mark.
    if SHRINK == 1:
        assert SANITIZED or history[-1]["KiB"] < history[1]["KiB"] + 1024
