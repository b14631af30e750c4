"""Starts and finds live sandboxes. Every test gets names of its own, and ends what it has started."""
import json
import os
import signal
import uuid

from conftest import descendants, eventually


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


class Live:
    def __init__(self, box):
        self.box, self.name = box, f"t{uuid.uuid4().hex[:12]}"

    def ctl(self, *argv, **options):
        return self.box.call("sbx-ctl", *argv, **options)

    def all(self):
        done = self.ctl("ps", "--json")
        assert done.returncode == 0, done.stderr
        return {entry["name"]: entry for entry in json.loads(done.stdout)}

    def entry(self):
        return self.all().get(self.name)

    def detach(self, *argv):
        done = self.box.call("sbx-run", "-d", "--name", self.name, *argv)
        assert (done.returncode, done.stdout) == (0, self.name + "\n"), done.stderr

    def sh(self, script, **options):
        return self.ctl("exec", self.name, "sh", "-c", script, **options)

    def allow(self, *options):
        done = self.ctl("allow", self.name, *options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def questions(self):
        return (self.entry() or {}).get("questions", [])

    def question(self, asker):
        """The first open question, which the process `asker` is about to cause."""
        eventually(lambda: self.questions() or asker.poll() is not None, 20)
        assert self.questions(), "no question came"
        return self.questions()[0]

    def close(self):
        for name, entry in self.all().items():
            if name.startswith(self.name):
                family = [entry["pid"], *descendants(entry["pid"])]
                os.kill(entry["pid"], signal.SIGKILL)
                eventually(lambda: not any(map(is_running, family)))
