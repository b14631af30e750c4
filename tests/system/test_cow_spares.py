"""A server keeps its cow workspace mounted between calls, and is in nobody's way for that."""
import signal

import pytest
from conftest import descendants, eventually
from mcp_client import Client


def flags(box):
    return ["--workspace", f"{box.ws}:cow", "--changes", box.top / "changes"]


def is_holding(box, client):
    return (box.top / "changes/idle").exists() and len(descendants(client.process.pid)) == 2


def hold(box, client):
    def has_spare():
        client.text("true")
        return eventually(lambda: is_holding(box, client), 0.5)
    assert eventually(has_spare, 20)


@pytest.fixture
def client(box):
    box.write("ws/file", "one")
    client = Client(box, *flags(box))
    client.text("echo made > made")
    hold(box, client)
    return client


def test_a_server_with_no_call_makes_no_folder(box):
    client = Client(box, *flags(box))
    client.request("ping")
    assert not eventually(lambda: (box.top / "changes").exists(), 0.2)


def test_each_call_is_a_step_and_sees_the_hosts_saves(box, client):
    for number in range(3):
        box.host(f"echo {number} > new; mv new file; touch added{number}")
        assert client.text(f"cat file; ls added{number}; echo > step{number}") == f"{number}\nadded{number}"
        assert eventually(lambda: is_holding(box, client))
    client.tool("undo_changes")
    assert client.text("ls step*") == "step0\nstep1"
    assert not list(box.ws.glob("step*"))


def test_another_run_gets_the_folder(box, client):
    assert box.ok("cat made; echo other > other", *flags(box)) == "made\n"
    assert client.text("cat other") == "other"


@pytest.mark.parametrize("verb, on_host", [("apply", True), ("discard", False)])
def test_apply_and_discard_find_it_free(box, client, verb, on_host):
    assert box.call("sbx-ctl", verb, box.top / "changes").returncode == 0
    assert not (box.top / "changes/mounted").is_symlink()
    assert (box.ws / "made").exists() == on_host
    assert client.text("ls") == ("file\nmade" if on_host else "file")


def test_a_workspace_that_the_host_has_replaced_is_mounted_anew(box, client):
    assert box.call("sbx-ctl", "discard", box.top / "changes").returncode == 0
    hold(box, client)
    box.ws.rename(box.top / "old")
    box.write("ws/file", "two")
    assert client.text("cat file") == "two"


def test_a_changes_folder_that_the_host_has_removed_is_made_anew(box, client):
    box.host("rm -rf ../changes")
    assert client.text("echo > again; ls") == "again\nfile"
    assert "again" in box.call("sbx-ctl", "diff", "--summary", box.top / "changes").stdout


@pytest.mark.parametrize("is_killed", [False, True])
def test_nothing_is_lost_or_left_when_the_server_ends(box, client, is_killed):
    family = descendants(client.process.pid)
    if is_killed:
        client.process.kill()
    client.process.stdin.close()
    client.process.wait()
    assert eventually(lambda: not any(map(descendants, family)))
    assert box.ok("cat made", *flags(box)) == "made\n"
    assert not {"idle", "running", "mounted"} & {path.name for path in (box.top / "changes").iterdir()}


def test_a_server_that_is_stopped_counts_as_using_the_folder(me):
    client = Client(me, *flags(me))
    hold(me, client)
    client.process.send_signal(signal.SIGSTOP)
    done = me.sh("true", *flags(me))
    assert done.returncode == 125 and "in use by another run" in done.stderr
    client.process.send_signal(signal.SIGCONT)
    me.ok("true", *flags(me))
