"""Sandboxes that sbx-mcp makes ahead of time behave as if they were made when the call arrived."""
import os
import re
import time
from pathlib import Path

import pytest
from conftest import descendants, eventually
from mcp_client import Client, texts


def waiting(client, used=()):
    """The keeper and init of the one spare, once it is ready. A `used` one lingers for a moment after its answer."""
    found = []

    def ready():
        found[:] = descendants(client.process.pid)
        try:
            return len(found) == 2 and not set(found) & set(used) and "Seccomp:\t2" in Path(f"/proc/{found[1]}/status").read_text()
        except OSError:
            return False
    assert eventually(ready)
    return found


def test_a_spare_is_used_once(box):
    if os.getuid() != 0:
        pytest.skip("only root may see init's namespaces")
    client, spare = Client(box), ()
    for _ in range(5):
        spare = waiting(client, used=spare)
        namespace = os.readlink(f"/proc/{spare[1]}/ns/pid")
        assert client.text("ls /tmp; touch /tmp/x; readlink /proc/self/ns/pid") == namespace


def test_without_a_pool_nothing_waits(me):
    client = Client(me, "--pool", "0")
    assert client.text("echo hi") == "hi"
    assert eventually(lambda: not descendants(client.process.pid))


def test_an_idle_pool_uses_no_cpu(box):
    client = Client(box)
    everybody = [client.process.pid, *waiting(client)]

    def wakings():
        return [Path(f"/proc/{pid}/schedstat").read_text().split()[2] for pid in everybody]

    def all_asleep():
        return all("State:\tS" in Path(f"/proc/{pid}/status").read_text() for pid in everybody)

    def has_settled():
        earlier = wakings()
        time.sleep(0.2)
        return all_asleep() and wakings() == earlier
    assert eventually(has_settled)
    before = wakings()
    time.sleep(1)
    assert wakings() == before


def test_the_clock_starts_with_the_command(box):
    client = Client(box, "--timeout", "1")
    waiting(client)
    time.sleep(1.2)
    report = client.run("true")["structuredContent"]
    assert report["outcome"] == "exited" and report["wall_ms"] < 1000


def test_it_sees_the_workspace_as_it_is_when_the_command_arrives(box):
    client = Client(box, "--workspace", box.ws, "--hide", "*.key")
    spare = waiting(client)
    box.repository()
    box.write("ws/new.key", "SECRET")
    assert client.text("cat file new.key") == "one"
    spare = waiting(client, used=spare)
    assert client.text("touch .git/hooks/x; stat -fc %T .git/hooks/x").startswith("tmpfs") and not (box.ws / ".git/hooks/x").exists()

    waiting(client, used=spare)
    box.ws.rename(box.top / "old")
    box.write("ws/file", "two")
    assert client.text("cat file") == "two"


def test_a_mount_made_meanwhile_is_seen(me):
    if me.uid != 0:
        pytest.skip("not running as root")
    me.prefix = ["unshare", "-m"]
    (me.ws / "sub").mkdir()
    client = Client(me, "--workspace", f"{me.ws}:ro")
    waiting(client)
    me.prefix = ["nsenter", "-m", "-t", client.process.pid]
    me.host(f"mount -t tmpfs none {me.ws}/sub; echo mounted > {me.ws}/sub/file")
    assert client.text("cat sub/file") == "mounted"


def test_a_spare_that_died_is_replaced(box):
    client = Client(box)
    keeper, init = waiting(client)
    os.kill(init, 9)
    assert eventually(lambda: not Path(f"/proc/{init}").exists())
    # The keeper reaps init a moment before it tells the server, and sleeps again only after that.
    assert eventually(lambda: re.search(r"State:\t[SZ]", Path(f"/proc/{keeper}/status").read_text()))
    assert texts(client.run("echo hi")) == ["hi"]


def test_violations_are_reported_under_a_shared_filter(box):
    client = Client(box)
    waiting(client)
    session = client.session()
    for arguments in ({}, {"session": session}, {"session": session}):
        report = client.run("unshare -U true", **arguments)["structuredContent"]
        assert [(one["syscall"], one["count"]) for one in report["violations"]] == [("sys_unshare", 1)]
