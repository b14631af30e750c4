"""Random edits on both sides, kills and full disks, through `cow` and `apply`. SBX_COW_SEEDS=FIRST:END picks the seeds."""
import io
import itertools
import os
import random
import stat
import tarfile
import time

import pytest
from conftest import SHRINK
from cow_helpers import COW, LiveRun, injected, needs_injector, small_disks
from test_cow import ctl, tree

SEEDS = range(*map(int, os.environ.get("SBX_COW_SEEDS", f"0:{120 // SHRINK}").split(":")))
NAMES = ["d", "e", "f", "d/f", "e/f", "d/s", "e/s", "d/s/f", "e/s/f", "d/s/g"]
EDITS = ["echo {word} > {a}", "echo {word} >> {a}", "echo {word} >> {a}", "echo {word} > t; mv -T t {a}", "mv -T {a} {b}", "rm -r {a}",
         "chmod {mode} {a}", "rm -rf {a}; ln -s /nonexistent/{word} {a}", "mv -T {a} {b} && ln -s /nonexistent/{word} {a}",
         "rm -rf {a}; mkdir {a}; echo {word} > {a}/f", "rm -rf {a}; echo {word} > {a}", "mkdir -p {a}", "ln -T {a} {b}",
         "mv -T {a} swapped && {{ mv -T {b} {a}; mv -T swapped {b}; }}"]
NO_OPS = ["touch -c {a}", "test -f {a} && : >> {a}", "chmod u+r {a}", "cp -a {a} /tmp/{word} && rm -r {a} && cp -a /tmp/{word} {a}"]
FOLDER_SWAPS = ["mv -T d {word}; mv -T e d", "mv -T d/s {word}; mv -T e/s d/s; echo {word} > d/s/new", "mv -T e {word}; mv -T d e"]
FILL = "cat /dev/zero > fill"


class Trial:
    def __init__(self, box, seed):
        self.box, self.chance, self.words = box, random.Random(seed), (f"w{number}" for number in itertools.count())
        self.host_is_busy, self.disks_are_small = seed % 3 != 0, seed % 4 == 3
        self.top = small_disks(box, "512k", "ws", "changes") if self.disks_are_small else box.top
        self.given_up = set()  # Versions of the host's that a run began with, at a path which that run then named.
        self.log = []
        box.host("mkdir -p d/s e/s; for name in f d/f e/f d/s/f e/s/f d/s/g; do echo $name > $name; done")

    def host_tree(self):
        return tree(self.top / "ws")

    def edit(self, choices):
        a, b = self.chance.sample(NAMES, 2)
        template = self.chance.choice(choices)
        named = [name for key, name in (("{a}", a), ("{b}", b), ("swapped", "swapped"), (" t", "t")) if key in template]
        return template.format(a=a, b=b, word=next(self.words), mode=self.chance.choice([700, 750, 755, 777])), named

    def host_edit(self, likelihood):
        if self.host_is_busy and self.chance.random() < likelihood:
            script, _ = self.edit(self.chance.choice([EDITS, FOLDER_SWAPS]))
            self.log.append(f"host: {script}")
            self.box.host(f"set +e; ({script}) 2>/dev/null; true")

    def run(self):
        start = self.host_tree()
        if self.chance.random() < 0.2:
            injected(self.box, self.chance.randrange(400), 0, "sbx-run", *COW, "true")
        run = LiveRun(self.box)
        for _ in range(self.chance.randint(1, 5)):
            script, named = (FILL, []) if self.disks_are_small and self.chance.random() < 0.2 else self.edit(self.chance.choice([EDITS, EDITS, NO_OPS]))
            self.log.append(f"run: {script}")
            run.step(script)
            self.given_up |= {(path, version) for path, version in start.items() if any(f"{path}/".startswith(f"{name}/") for name in named)}
            self.host_edit(0.2)
        if self.chance.random() < 0.4:
            self.log.append("killed")
            if self.chance.random() < 0.5:
                run.process.stdin.close()
                time.sleep(self.chance.random() / 200)
            run.process.kill()
            run.process.wait()
        else:
            status, errors = run.finish()
            assert status == 0, errors
        self.host_edit(0.5)

    def seen_inside(self):
        done = self.box.call("sbx-run", *COW, "tar", "--hard-dereference", "-c", ".", text=False)
        assert done.returncode == 0, done.stderr
        with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
            def version(member):
                if member.issym():
                    return stat.S_IFLNK | 0o777, member.linkname
                return (stat.S_IFDIR | member.mode, False) if member.isdir() else (stat.S_IFREG | member.mode, archive.extractfile(member).read())
            return {member.name[2:]: version(member) for member in archive if member.name != "."}

    def check_nothing_is_lost(self, before, wanted):
        now = tree(self.top / "ws")
        for path, version in before.items():
            if not stat.S_ISDIR(version[0]) and now.get(path) != version:
                assert (path, version) in self.given_up, f"{path} is lost"
        for path, version in now.items():
            assert ".sbx-apply-" in path or version in (before.get(path), wanted.get(path)), f"{path} is neither old nor new"

    def apply(self):
        wanted, before = self.seen_inside(), self.host_tree()
        for _ in range(self.chance.randrange(4)):
            call = self.chance.randrange(60, 400)
            self.log.append(f"apply, killed at {call}")
            injected(self.box, call, 0, "sbx-ctl", "apply", "changes")
            self.check_nothing_is_lost(before, wanted)
        if self.disks_are_small:
            self.box.host("cat /dev/zero > ballast 2>/dev/null || true")
            ctl(self.box, "apply")
            self.box.host("rm ballast")
            self.check_nothing_is_lost(before, wanted)
            self.grow_workspace()
        done = ctl(self.box, "apply")
        self.check_nothing_is_lost(before, wanted)
        if done.returncode:
            assert self.host_is_busy and "conflict" in done.stderr and tree(self.top / "ws") == before, done.stderr
            done = ctl(self.box, "apply", "--force")
            assert done.returncode == 0, done.stderr
        result = tree(self.top / "ws")
        for path in result.keys() | wanted.keys():
            assert result.get(path) == wanted.get(path), f"the last run did not read what {path} became"
        assert "No pending" in ctl(self.box, "diff").stdout

    def grow_workspace(self):
        enter = self.box.prefix[:4]
        assert os.spawnvp(os.P_WAIT, enter[0], [*map(str, enter), "mount", "-o", "remount,size=4m", str(self.box.ws)]) == 0


@needs_injector
@pytest.mark.parametrize("seed", SEEDS)
def test_no_byte_of_the_hosts_is_lost_without_a_conflict(box, seed):
    trial = Trial(box, seed)
    try:
        for _ in range(trial.chance.randint(1, 3)):
            trial.run()
        trial.apply()
    finally:
        print("\n".join(trial.log))
