"""What the tests of copy-on-write workspaces share."""
import os
import platform
import pty
import shutil
import subprocess
import termios
from pathlib import Path

import pytest
from conftest import BUILD, SANITIZED, descendants
from mcp_client import Client

COW = ["--workspace", "ws:cow", "--changes", "changes"]
needs_injector = pytest.mark.skipif(platform.machine() != "x86_64" or SANITIZED, reason="needs x86-64, and no sanitizer")


class LiveRun:
    """A shell in the workspace that takes one step at a time, so that the host can act between two."""

    def __init__(self, box):
        self.process = box.start("sbx-run", *COW, "sh", stdin=subprocess.PIPE)
        assert self.step("true"), self.process.stderr.read()

    def step(self, script):
        """Whether the step succeeded."""
        self.process.stdin.write(f"({script}) >/dev/null 2>&1; echo $?\n")
        self.process.stdin.flush()
        return self.process.stdout.readline() == "0\n"

    def finish(self):
        _, errors = self.process.communicate()
        return self.process.returncode, errors


def injected(box, call, code, *argv):
    """Runs one of sbx's programs, and fails its Nth syscall with `code`, or with 0 kills it there."""
    if not (box.top / "inject").exists():
        shutil.copy(BUILD / "tests/inject", box.top)
    return box.call(box.top / "inject", 0, call, code, box.programs / argv[0], *argv[1:])


def small_disks(box, size, *folders):
    """Gives each folder a tmpfs, in a mount namespace that only the box's programs enter. Returns its top."""
    if os.getuid() != 0:
        pytest.skip("not running as root")
    mounts = "".join(f"mkdir -p {folder}; mount -t tmpfs -o size={size},mode=755,uid={box.uid},gid={box.uid} none {folder}; " for folder in folders)
    holder = subprocess.Popen(["unshare", "-m", "--propagation=private", "sh", "-ec", f"{mounts} echo; exec cat"],
                              cwd=box.top, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    box.started.append(holder)
    assert holder.stdout.readline()
    box.prefix = ["nsenter", "-m", "-t", holder.pid, "env", "-C", box.top]
    box.host = lambda script: type(box).host(box, f"cd {box.ws}\n{script}")
    return Path(f"/proc/{holder.pid}/root{box.top}")


def on_terminal(box, *flags, columns=100):
    """What `sbx-ctl diff` sends to a terminal."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    child = box.start("sbx-ctl", "diff", "changes", *flags, stdout=theirs)
    os.close(theirs)
    shown = b""
    try:
        while data := os.read(ours, 65536):
            shown += data
    except OSError:
        pass  # A terminal ends with EIO.
    os.close(ours)
    assert child.wait() == 0, child.stderr.read()
    return shown.decode(errors="surrogateescape").replace("\r\n", "\n")


class LiveSession:
    """A session of sbx-mcp, in which each script is a command of its own."""

    def __init__(self, box, *flags, layers=COW):
        self.client = Client(box, *layers, *flags)
        self.name = self.client.session()

    def call(self, script):
        return self.client.run(script, session=self.name)

    def ok(self, script):
        """Its lines of output. The server drops the last newline, and says so if there is no output."""
        result = self.call(f"set -e; {script}")
        assert not result["isError"], result
        output = result["structuredContent"]["output"]
        return "" if output == "Process exited with code 0" else output + "\n"

    def a_process(self):
        """The newest that a script has left running."""
        return max(descendants(self.client.process.pid))

    def close(self):
        self.client.process.stdin.close()
        assert self.client.process.wait() == 0


def steps(box, folder="changes"):
    """The number, the count of changes and the command of each line of `sbx-ctl log`."""
    done = box.call("sbx-ctl", "log", folder)
    assert done.returncode == 0, done.stderr
    rows = [line.split(None, 4) for line in done.stdout.splitlines()[1:]]
    return [(int(number), int(count), label) for number, _, _, count, label in rows]
