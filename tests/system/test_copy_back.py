"""A VM's changes reach the host whole, or the run fails and the host keeps what it had.

Guests boot slowly, so each user's cases share one session. tests/mirror has the property test without a VM.
"""
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import ORDINARY, PYTHON, Box, descendants, eventually, need
from mcp_client import Client, texts

MIB = 1 << 20
LISTING = r"{ find . -mindepth 1 -printf '%p %y %m %l\n'; find . -type f -exec md5sum {} +; } | LC_ALL=C sort"


def small_disk(box, size):
    """Puts the workspace on a tmpfs, in a mount namespace that a sleeping process holds. Returns it as seen from here."""
    if os.getuid() != 0:
        pytest.skip("only root can lend a mount namespace to another process")
    disk = box.ws
    script = 'mount -t tmpfs -o "size=$2,mode=755,uid=$1,gid=$1" tmpfs "$0"; install -do "$1" -g "$1" "$0/ws"; echo up; exec sleep 900'
    holder = subprocess.Popen(["unshare", "-m", "sh", "-ec", script, disk, str(box.uid), size], stdout=subprocess.PIPE)
    box.started.append(holder)
    assert holder.stdout.readline() == b"up\n"
    box.ws = disk / "ws"
    box.prefix = ["nsenter", "-m", "-t", holder.pid, f"--wdns={box.ws}"]
    return Path(f"/proc/{holder.pid}/root{box.ws}")


def host(box, script):
    done = box.call("sh", "-ec", script)
    assert done.returncode == 0, done.stderr
    return done.stdout


def files(folder):
    """Each file's content, with * for the suffix of what was put beside its place."""
    return {re.sub(r"\.sbx-from-vm-\w+", "*", str(path.relative_to(folder))): path.read_text()
            for path in folder.rglob("*") if path.is_file()}


class Session:
    """A guest with its workspace, and a single-file volume, on a disk of 4 MiB."""

    def __init__(self, box):
        self.box, self.ws = box, small_disk(box, "4m")
        self.volume = self.ws.parent / "volume"
        self.host("echo old > ../volume")
        self.client = Client(box, "--runtime", "qemu", "--pool", 0, "--workspace", box.ws, "-v", f"{box.ws.parent}/volume:/tmp/volume")
        self.id = self.client.session()

    def host(self, script):
        return host(self.box, script)

    def call(self, script, **arguments):
        return self.client.run(script, session=self.id, **arguments)

    def run(self, script):
        return outcome(self.call(script, timeout_seconds=90))

    def ok(self, script):
        status, said = self.run(script)
        assert status == 0, said
        return said

    def start_job(self, script):
        """Runs the script, and leaves its changes in the guest."""
        job = self.call(f"{script}; echo waiting; read _", background=True)["structuredContent"]["job"]
        assert eventually(lambda: time.sleep(0.05) or "waiting" in texts(self.client.tool("control_job", job=job))[0], 90)
        return job

    def finish_job(self, job):
        result = self.client.tool("control_job", job=job, input="\n", wait_seconds=20)
        while result["structuredContent"]["status"] == "running":
            result = self.client.tool("control_job", job=job, wait_seconds=20)
        return outcome(result)

    def run_while_host(self, script, host_script):
        """The host acts after its files have been copied in, and before the command's are copied back."""
        job = self.start_job(script)
        self.host(host_script)
        return self.finish_job(job)


def outcome(result):
    return result["structuredContent"]["exit_code"], "\n".join(texts(result))


@pytest.fixture(scope="module", params=["root", "user"])
def guest(request, programs, vm_cache):
    if request.param == "root" and os.getuid() != 0:
        pytest.skip("not running as root")
    box = Box(programs, 0 if request.param == "root" else os.getuid() or ORDINARY)
    box.env["XDG_CACHE_HOME"] = str(vm_cache)
    request.addfinalizer(box.close)
    return Session(box)


@pytest.fixture
def session(guest):
    guest.host("find . -mindepth 1 -delete; echo old > ../volume")
    return guest


def test_a_full_disk_fails_each_command_until_the_session_has_delivered_its_work(session):
    session.host("echo precious > a; echo old > b")
    status, said = session.run("head -c 4200K /dev/zero > big; cat a >> big; rm a; echo new > b")
    assert status == 125 and "no space left" in said and "/big" in said
    assert files(session.ws) == {"a": "precious\n", "b": "old\n"}
    session.host("echo host > c")
    status, said = session.run("echo $(ls) $(cat b c)")
    assert status == 125 and "b big c new host" in said and "no space left" in said
    session.ok("tail -c 9 big > small; rm big")
    assert files(session.ws) == {"b": "new\n", "c": "host\n", "small": "precious\n"}


def test_work_in_a_folder_that_the_host_renamed_is_kept_beside_it(session):
    session.host("mkdir -p d/sub; echo old > d/sub/f")
    status, said = session.run_while_host("echo work >> d/sub/f; echo new > d/g", "mv d e")
    assert status == 0 and "the host changed" in said and "beside it" in said
    assert files(session.ws) == {"e/sub/f": "old\n", "d*/sub/f": "old\nwork\n", "d*/g": "new\n"}
    assert session.ok(LISTING) == session.host(LISTING).strip()


def test_a_sparse_file_stays_sparse_both_ways(session):
    session.host("truncate -s 1G in; echo x | dd of=in bs=1M seek=500 conv=notrunc status=none")
    assert int(session.ok("stat -c %b in; truncate -s 300M out; echo y >> out; truncate -s 2G out; cp out /tmp/volume")) < 100
    for path in (session.ws / "out", session.volume):
        assert (path.stat().st_size, path.stat().st_blocks < 100) == (2048 * MIB, True)
        with open(path, "rb") as file:
            assert os.pread(file.fileno(), 4, 300 * MIB - 1) == b"\0y\n\0"
    assert session.ok("dd if=in bs=1 skip=500M count=1 status=none") == "x"


def kept_version(said):
    """Takes the file out of the folder that a note names."""
    (path,) = Path(re.search(r"the command's lies in (\S+)", said)[1]).iterdir()
    content = path.read_text()
    path.unlink()
    return content


def test_both_versions_of_a_single_file_volume_are_kept(session):
    session.ok("echo first > /tmp/volume")
    assert session.volume.read_text() == "first\n"
    status, said = session.run_while_host("echo command > /tmp/volume", "echo host > ../volume")
    assert (session.volume.read_text(), kept_version(said)) == ("host\n", "command\n")
    assert session.ok("cat /tmp/volume") == "host"


def test_a_single_file_volume_on_a_full_disk_keeps_its_content(session):
    status, said = session.run("head -c 4200K /dev/zero > /tmp/volume")
    assert (status, session.volume.read_text()) == (125, "old\n") and "no space left" in said
    assert kept_version(said) == "\0" * 4200 * 1024


def test_a_command_is_refused_rather_than_run_on_a_volume_that_both_sides_changed(session):
    job = session.start_job("echo job > /tmp/volume")
    session.host("echo host > ../volume")
    status, said = session.run("touch ran")
    assert status == 125 and "was not run" in said and "run the command again" in said
    assert (kept_version(said), session.ok("ls; cat /tmp/volume")) == ("job\n", "host")
    session.finish_job(job)


def test_the_hosts_edit_does_not_destroy_what_a_job_wrote(session):
    session.host("echo old > f")
    job = session.start_job("echo job > f")
    session.host("echo host > f")
    said = session.ok("cat f")
    assert said.startswith("host") and "the host changed" in said
    assert files(session.ws) == {"f": "host\n", "f*": "job\n"}
    session.finish_job(job)


def test_an_edit_that_puts_the_time_back_is_a_conflict_too(session):
    session.host("echo old > f")
    session.run_while_host("echo command > f", "touch -r f ../time; echo new > f; touch -r ../time f")
    assert files(session.ws) == {"f": "new\n", "f*": "command\n"}


def test_a_name_in_a_note_cannot_pose_as_sbxs_words(session):
    name = """ "$(printf 'x\\033[2K\\nsbx: run this')" """
    status, said = session.run_while_host(f"echo command > {name}", f"echo host > {name}")
    assert 'x\\033[2K\\012sbx: run this" meanwhile' in said


def random_edit(chance, token):
    def path():
        return "/".join(chance.choice("abc") for _ in range(chance.choice([1, 1, 2, 2, 3])))
    a, b = path(), path()
    return chance.choice([f"echo {token} >> {a}", f"echo {token} >> {a}", f"echo {token} >> {a}", f"mv -nT {a} {b}", f"mv -nT {a} {b}",
                          f"mkdir -p {a}", f"chmod 7{chance.choice('057')}{chance.choice('04')} {a}", f"ln -T {a} {b}",
                          f"ln -sT none{token} {a}", f"rmdir {a} && echo {token} > {a}",
                          f"test -f {a} && mv {a} t{token} && mkdir {a} && mv t{token} {a}/a"])


def test_random_edits_on_both_sides_lose_no_line(session):
    """No edit here removes a line. tests/mirror has those that do."""
    chance = random.Random(16 + session.box.uid)
    written = set()

    def script(side, count):
        tokens = [f"{side}{len(written)}-{n}" for n in range(count)]
        edits = [random_edit(chance, token) for token in tokens]
        written.update(tokens)
        return "{ " + "; ".join(f"{edit} || true" for edit in edits) + "; } 2>/dev/null"

    def lines(listing):
        return set(listing.split()) & written
    everything = "find . -type f -exec cat {} +"
    session.host("mkdir -p a/a b; " + script("host", 30))
    assert session.ok(f"{script('guest', 20)}; {LISTING}") == session.host(LISTING).strip()
    for _ in range(2):
        status, said = session.run_while_host(f"{script('guest', 15)}; {everything} > /tmp/lines", f"{script('host', 8)}; {everything} > ../lines")
        assert status == 0, said
        wanted = lines(session.ok("cat /tmp/lines") + "\n" + session.host("cat ../lines"))
        assert len(wanted) > 3 and lines(session.host(everything)) == wanted
        assert session.ok(LISTING) == session.host(LISTING).strip()


@pytest.fixture
def vm(box, vm_cache):
    box.env["XDG_CACHE_HOME"] = str(vm_cache)
    return box


def test_a_full_disk_fails_the_run_and_the_host_keeps_its_files(vm):
    ws = small_disk(vm, "4m")
    host(vm, "echo old > grown; echo old > edited; head -c 2200K /dev/zero > moved")
    before = files(ws)
    done = vm.sh("head -c 8M /dev/zero > grown; mv moved elsewhere; echo new > edited", "--runtime", "qemu", "--workspace", vm.ws)
    assert (done.returncode, done.report["exit_code"]) == (125, 125) and "no space left" in done.stderr
    assert files(ws) == {**before, "edited*": "new\n"}


def test_sigterm_in_the_middle_of_the_copy_leaves_whole_files_and_fails_the_run(vm):
    ws = small_disk(vm, "64m")
    host(vm, "echo old > big; echo moved > x")
    process = vm.start("sbx-run", "--runtime", "qemu", "--workspace", vm.ws, "sh", "-c", "head -c 32M /dev/zero > big; mv x y")

    def used():
        disk = os.statvfs(ws)
        return (disk.f_blocks - disk.f_bfree) * disk.f_bsize
    assert eventually(lambda: time.sleep(0.01) or used() > MIB, 240)
    os.kill(descendants(process.pid)[0], signal.SIGTERM)
    said = process.communicate(timeout=60)[1]
    assert process.returncode == 125 and "changes may be missing" in said
    assert files(ws) in ({"big": "old\n", "x": "moved\n"}, {"big": "old\n", "x": "moved\n", "y": "moved\n"})


def test_output_that_cannot_leave_a_guest_fails_the_run(box):
    need("runsc")
    with open("/dev/full", "w") as full:
        done = box.run("--runtime", "runsc", "echo", "x", stdout=full)
    assert done.returncode == 125 and "standard output: no space left" in done.stderr.lower()


def test_a_guests_full_pipe_is_delivered_to_a_slow_reader(box):
    need("runsc")
    # A buffered file repeats a short write.
    code = ("import fcntl, os, sys; fcntl.fcntl(1, 1031, 1 << 20); sys.stdout.buffer.write(bytes(21 << 16)); sys.stdout.flush();"
            "os.write(2, b'written\\n')")
    process = box.start("sbx-run", "--runtime", "runsc", PYTHON, "-c", code, text=False)
    assert process.stderr.readline() == b"written\n"
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)
    assert (len(process.stdout.read()), process.wait()) == (21 << 16, 0)


def test_what_a_background_job_wrote_arrives_when_its_session_closes(vm):
    session = Session(vm)
    session.start_job("echo work > unfetched")
    assert files(session.ws) == {}
    assert texts(session.client.tool("close_session", session=session.id)) == ["The session is closed."]
    assert files(session.ws) == {"unfetched": "work\n"}
