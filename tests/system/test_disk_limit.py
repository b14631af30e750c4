"""--disk-limit. Every writer here is bounded by a count, or by a small disk of its own."""
import json

import pytest
from conftest import PYTHON, eventually
from cow_helpers import COW, LiveSession, small_disks
from test_cow import ctl

LIMIT = [*COW, "--disk-limit", "8m"]
MIB = 1 << 20


def writer(start=""):
    """Writes 1 MiB at most every 10 ms, 100 in all, and prints how far it has come."""
    return f"""import os, time
file = open("big", "wb", buffering=0); {start}
for count in range(1, 101): file.write(bytes(1 << 20)); print(count, flush=True); time.sleep(0.01)"""


@pytest.mark.parametrize("start", ["", "os.unlink('big')", "os.mkdir('d'); os.rename('big', 'd/big'); os.chmod('d', 0)"],
                         ids=["plain", "removed", "unreadable"])
def test_a_command_that_writes_past_the_limit_is_ended(box, start):
    if "chmod" in start:
        small_disks(box, "250m", "changes")  # What cannot be read is judged by the disk's room, so nobody else may write there.
    done = box.py(writer(start), *LIMIT)
    assert done.returncode == 137 and done.report["limits_hit"] == ["disk"] and "--disk-limit" in done.stderr
    assert 8 <= int(done.stdout.split()[-1]) < 60 and ("gone again" in done.stderr) == ("unlink" in start)
    assert ctl(box, "discard").returncode == 0
    control = box.py(writer(start).replace("101", "21"), *COW)
    assert control.returncode == 0 and control.stdout.split()[-1] == "20"


def test_room_that_is_freed_meanwhile_does_not_hide_a_writer(box):
    small_disks(box, "250m", "disk")
    box.host("mkdir ../disk/other; head -c 110M /dev/zero > ../disk/other/ballast")
    done = box.py(writer("os.unlink('/other/ballast')"), "--workspace", "ws:cow", "--changes", "disk/changes", "--disk-limit", "8m",
                  "-v", f"{box.top}/disk/other:/other")
    assert done.returncode == 137 and done.report["limits_hit"] == ["disk"]
    assert 8 <= int(done.stdout.split()[-1]) < 60


def test_a_command_that_is_too_quick_to_be_ended_still_fails(box):
    done = box.sh("fallocate -l 20M big", *LIMIT)
    assert done.returncode in (125, 137) and done.report["limits_hit"] == ["disk"]


def test_a_file_that_is_only_touched_is_named_and_no_undo_is_advised(me):
    me.host("head -c 20M /dev/urandom > big")
    me.ok("echo work > work", *LIMIT)
    done = me.sh("touch big", *LIMIT)
    assert done.report["limits_hit"] == ["disk"] and "mostly in big (this command made no step" in done.stderr and "undo" not in done.stderr


def test_what_the_host_writes_and_what_a_command_replaces_do_not_count(box):
    box.host("head -c 20M /dev/zero > hosts")
    box.start("sh", "-c", "for n in 1 2 3 4 5; do head -c 5M /dev/urandom > beside$n; sleep 0.03; done")
    for _ in range(4):
        box.ok("head -c 5M /dev/urandom > f; sleep 0.05", *LIMIT)
    assert int(box.host("du -sk ../changes").split()[0]) < 16 * 1024


def test_over_the_limit_files_can_be_removed_but_not_added_for_long(box):
    session = LiveSession(box, layers=LIMIT)
    assert session.call("fallocate -l 9M a")["structuredContent"]["limits_hit"] == ["disk"]
    assert session.ok("ls; rm a") == "a\n"
    for name in "ab":
        assert session.call(f"fallocate -l 9M {name}")["isError"]
    assert "nothing was run" in json.dumps(session.call("touch c"))
    assert ctl(box, "undo").returncode == 0 and session.ok("ls; rm a") == "a\n"


def test_a_process_in_the_background_cannot_fill_the_disk(box):
    box.write("ws/writer.py", writer())
    session = LiveSession(box, layers=LIMIT)
    session.ok(f"{PYTHON} writer.py > /dev/null &")
    assert eventually(lambda: session.client.tool("describe_sandbox") and not (box.top / "changes/running").exists(), 20)
    assert 8 * MIB < (box.top / "changes/upper/big").stat().st_size < 100 * MIB


def test_a_server_leaves_the_disk_room_unless_told_otherwise(box):
    small_disks(box, "30m", "changes")
    box.write("ws/writer.py", writer().replace("0.01", "0.05"))
    for flags, limits in (([], ["disk"]), (["--disk-limit", "0"], [])):
        session = LiveSession(box, *flags)
        assert session.call(f"{PYTHON} writer.py")["structuredContent"].get("limits_hit", []) == limits
        assert (int(box.host("stat -f -c %a ../changes")) * 4096 > 10 * MIB) == bool(limits)
        session.close()
        assert ctl(box, "discard").returncode == 0


@pytest.mark.parametrize("flags, cause", [(["--workspace", "ws", "--disk-limit", "1g"], ":cow"), ([*COW, "--disk-limit", "100"], "the least is 1m")])
def test_a_limit_that_would_do_nothing_is_refused(me, flags, cause):
    done = me.run(*flags, "true")
    assert done.returncode == 125 and cause in done.stderr
