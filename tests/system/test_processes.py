"""The rights of each live process of sbx, from /proc, and the size of its code. Each must be what docs/security.md says."""
import json
import os
import re
import select
import tarfile
from pathlib import Path

import pytest
from conftest import SOURCE, descendants, eventually, landlock_abi, need

CAPABILITIES = {"DAC_OVERRIDE": 1, "FOWNER": 3, "KILL": 5, "SETGID": 6, "SETUID": 7, "SETPCAP": 8, "SYS_PTRACE": 19}
EVERY_CAPABILITY = (2 << int(Path("/proc/sys/kernel/cap_last_cap").read_text())) - 1
# The lookup starts the relay. The shell then waits for the end of its input.
SCRIPT = "getent hosts unknown.test; echo up; read line; true"
LINES_TOLERANCE = {"rel": 0.2, "abs": 100}  # The larger one counts.


def table(first_heading):
    """The rows of a table of the security page, each as a dictionary, by their first cell."""
    text = (SOURCE / "docs/security.md").read_text()
    [found] = re.findall(rf"^\| {first_heading} \|.*\n(?:\|.*\n)+", text, re.M)
    headings, _, *rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in found.splitlines()]
    return {row[0]: dict(zip(headings, row)) for row in rows}


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def mask(names):
    return sum(1 << CAPABILITIES[name] for name in names)


def status(pid):
    return dict(re.findall(r"(\w+):\t(.*)", Path(f"/proc/{pid}/status").read_text()))


def by_name(caller):
    """The first process of each name below the caller."""
    found = {}
    for pid in descendants(caller.pid):
        try:
            found.setdefault(status(pid)["Name"], pid)
        except OSError:
            pass
    return found


def capabilities(pid):
    facts = status(pid)
    assert facts["CapEff"] == facts["CapPrm"] and int(facts["CapAmb"], 16) == 0
    return int(facts["CapPrm"], 16)


def held_by(box):
    """What a program of this user starts with. Root in a container has less than everything."""
    return capabilities(os.getpid()) if box.uid == 0 else 0


def yes_or_no(fact):
    return "yes" if fact else "no"


def check_row(box, title, pid):
    row, facts = table("Process")[title], status(pid)
    assert row["`no_new_privs`"] == yes_or_no(facts["NoNewPrivs"] == "1"), title
    assert row["Filter"] == yes_or_no(int(facts["Seccomp_filters"]) > int(status(os.getpid())["Seccomp_filters"])), title

    [uid] = set(map(int, facts["Uid"].split()))
    if box.uid == 0:
        assert row["Uid under root"] == ("0" if uid == 0 else "unused"), title
    else:
        assert uid == box.uid, title

    cell = row["Capabilities"]
    if cell == "All, in the sandbox's user namespace":
        assert Path(f"/proc/{pid}/uid_map").read_text().split()[1:] == [str(uid), "1"], title
        wanted = EVERY_CAPABILITY
    elif cell == "The user's":
        wanted = held_by(box)
    else:
        assert cell == "None" or quoted(cell), title
        wanted = mask(quoted(cell)) & held_by(box)
    assert capabilities(pid) == wanted, title


def start(box, *flags):
    caller = box.start("sbx-run", *flags, "sh", "-c", SCRIPT, stdin=-1)
    assert caller.stdout.readline() == "up\n"
    return caller


def native(box, request):
    caller = start(box)
    live = by_name(caller)
    assert set(live) == {"sbx-keeper", "sbx-init", "sbx-relay", "sh"}
    return caller, {"Caller": caller.pid, "Keeper": live["sbx-keeper"], "Init": live["sbx-init"], "Relay": live["sbx-relay"],
                    "Command": live["sh"]}


def runsc(box, request):
    need("runsc")
    caller = start(box, "--runtime", "runsc")
    live = by_name(caller)
    return caller, {"Bridge to `runsc`": live["sbx-init"], "`runsc`": live["runsc"]}


def qemu(box, request):
    """Both have their final rights before the guest has booted."""
    box.env["XDG_CACHE_HOME"] = str(request.getfixturevalue("vm_cache"))
    caller = box.start("sbx-run", "--runtime", "qemu", "sh", "-c", SCRIPT, stdin=-1)
    assert eventually(lambda: "qemu-system-x86" in by_name(caller) or select.select([caller.stdout], [], [], 0)[0], 30)
    live = by_name(caller)
    return caller, {"Bridge to a VM": live["sbx-init"], "QEMU": live["qemu-system-x86"]}


def unpack(box, request):
    """The unpacker has made the archive's first file, and waits for more."""
    os.mkfifo(box.top / "fifo")
    box.own(box.top)
    fifo = open(box.top / "fifo", "r+b", buffering=0)
    request.addfinalizer(fifo.close)
    caller = box.start("sbx-ctl", "image", "import", "fifo", "held")
    fifo.write(tarfile.TarInfo("first").tobuf() * 80)
    assert eventually(lambda: list(box.home.glob(".local/share/libsandbox/roots/*/first")) or caller.poll() is not None, 30)
    return caller, {"Unpacker": by_name(caller)["sbx-unpack"]}


ROWS = {native: ["Caller", "Keeper", "Init", "Relay", "Command"], runsc: ["Bridge to `runsc`", "`runsc`"],
        qemu: ["Bridge to a VM", "QEMU"], unpack: ["Unpacker"]}


@pytest.mark.parametrize("scene", ROWS, ids=lambda scene: scene.__name__)
def test_each_process_has_the_rights_in_the_table(box, request, scene):
    assert sorted(table("Process")) == sorted(sum(ROWS.values(), []))
    caller, live = scene(box, request)
    for title in ROWS[scene]:
        check_row(box, title, live[title])
    caller.terminate()
    caller.wait()


@pytest.mark.parametrize("flags", table("Options"), ids=lambda cell: quoted(cell)[0])
def test_the_keeper_keeps_only_what_the_options_need(box, flags):
    if "landlock" in flags and landlock_abi() < 2:
        pytest.skip("this kernel's Landlock is not enough for that tier")
    caller = box.start("sbx-run", "--report", "report", *quoted(flags)[0].split(), "sh", "-c", "echo up; read line; true", stdin=-1)
    assert caller.stdout.readline() == "up\n"
    keeper = by_name(caller)["sbx-keeper"]
    facts, held = status(keeper), capabilities(keeper)
    assert (facts["NoNewPrivs"], facts["Seccomp"]) == ("1", "2")
    caller.communicate()
    assert caller.returncode == 0

    names = ["DAC_OVERRIDE", "FOWNER", *quoted(table("Options")[flags]["Root's keeper also keeps"])]
    if json.loads((box.top / "report").read_text())["enforcement"] != "fallback":
        names = [name for name in names if name != "SYS_PTRACE"]
    assert held == mask(names) & held_by(box)
    if held_by(box) & mask(["SETPCAP"]):
        assert int(facts["CapBnd"], 16) == held


def count_lines(patterns):
    """A pattern names files, or a folder with all the C below it."""
    files = set()
    for pattern in patterns:
        matches = list(SOURCE.glob(pattern))
        assert matches, f"nothing matches {pattern}"
        for match in matches:
            files.update(match.rglob("*.[ch]") if match.is_dir() else [match])
    return sum(len(file.read_text().splitlines()) for file in files)


@pytest.mark.parametrize("heading", ["Process", "The keeper reads", "The caller reads"])
def test_the_security_page_has_the_size_of_the_code(heading):
    rows = [row for row in table(heading).values() if row["Lines"]]
    assert rows
    for row in rows:
        assert int(row["Lines"].replace(",", "")) == pytest.approx(count_lines(quoted(row["Code"])), **LINES_TOLERANCE), row["Code"]


def test_the_security_page_has_the_sum_of_what_the_keeper_reads_with():
    [stated] = re.findall(r"The keeper's share is about ([\d,]+) lines", (SOURCE / "docs/security.md").read_text())
    patterns = [pattern for row in table("The keeper reads").values() for pattern in quoted(row["Code"])]
    assert int(stated.replace(",", "")) == pytest.approx(count_lines(patterns), **LINES_TOLERANCE)
