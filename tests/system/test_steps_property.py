"""Random commands, undos, forks, host edits, partial applies and kills, against a model made of plain copies.

SBX_STEP_SEEDS=FIRST:END picks the seeds.
"""
import itertools
import os
import random
import shutil
import stat

import pytest
from conftest import SHRINK
from cow_helpers import LiveSession, injected, needs_injector, steps
from test_cow import tree
from test_cow_property import EDITS, NAMES, NO_OPS

SEEDS = range(*map(int, os.environ.get("SBX_STEP_SEEDS", f"0:{60 // SHRINK}").split(":")))
# A hard link would carry a later write to its other name, which an undo or a fork does not keep.
COMMANDS = [edit for edit in EDITS if not edit.startswith("ln -T")] + ["touch -c {a}", NO_OPS[3], "rm -rf ./*"]
SAVES = ["echo {word} > {a}", "echo {word} >> {a}", "echo {word} > saving; mv -T saving {a}", "rm -f {a}", "chmod 640 {a}"]
DUMP = r"find . -mindepth 1 -printf '%P|%y|%m|%l|' \( -type f -exec paste -s {} \; -o -printf '\n' \) | sort"


def is_file(version):
    return version is not None and stat.S_ISREG(version[0])


def is_folder(version):
    return version is not None and stat.S_ISDIR(version[0])


def within(path, top):
    return f"{path}/".startswith(f"{top}/")


def merged(base, mine, theirs):
    """No two random texts merge, so only a mode can meet the other side's text."""
    if not (is_file(base) and is_file(mine) and is_file(theirs)):
        return None
    parts = [{b: t, t: t}.get(m, m if t == b else None) for b, m, t in zip(base, mine, theirs)]
    return None if None in parts else tuple(parts)


class Model:
    """`pending` has, for each path that commands changed, what the host had there and what they left. None is nothing."""

    def __init__(self, box):
        self.box, self.pending = box, {}
        self.kept = set()  # A merge needs the host's former text, which is kept for an edit but not for a removal.

    def follow_host(self):
        host = tree(self.box.ws)
        for path, (base, mine) in list(self.pending.items()):
            theirs = host.get(path)
            if theirs != base and (path, base) in self.kept and merged(base, mine, theirs):
                base, mine = self.pending[path] = theirs, merged(base, mine, theirs)
            if theirs == base and is_file(mine):
                self.kept.add((path, base))
            if mine in (base, theirs) and not is_folder(mine):
                del self.pending[path]

    def view(self):
        seen = tree(self.box.ws)
        for path, (_, mine) in sorted(self.pending.items()):
            if not (is_folder(mine) and is_folder(seen.get(path))):
                seen = {other: version for other, version in seen.items() if not within(other, path)}
            if mine:
                seen[path] = mine
        return seen

    def copy(self):
        """The view, as a folder."""
        folder = self.box.top / "model"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for path, (mode, content) in sorted(self.view().items()):
            if stat.S_ISLNK(mode):
                (folder / path).symlink_to(content)
                continue
            if stat.S_ISDIR(mode):
                (folder / path).mkdir()
            else:
                (folder / path).write_bytes(content)
            (folder / path).chmod(stat.S_IMODE(mode))
        self.box.own(folder)
        return folder

    def run(self, script):
        before, folder = self.view(), self.copy()
        self.box.host(f"cd {folder}; ({script.replace('/tmp/', '../')}) 2>/dev/null || true")
        after = tree(folder)
        for path in before.keys() | after.keys():
            if before.get(path) != after.get(path):
                self.pending[path] = (self.pending.get(path, (before.get(path),))[0], after.get(path))
        return before != after

    def conflicts(self, top):
        host = tree(self.box.ws)
        return [path for path, (base, mine) in self.pending.items() if within(path, top) and host.get(path) not in (base, mine)]


class Trial:
    def __init__(self, box, seed):
        self.box, self.chance, self.words = box, random.Random(seed), (f"w{number}" for number in itertools.count())
        self.model, self.folder, self.session, self.log = Model(box), "changes", None, []
        self.before_step, self.last_step, self.host_has_saved = {}, 0, False
        box.host("mkdir -p d/s e/s; for name in f d/f e/f d/s/f e/s/f d/s/g; do echo $name > $name; done")
        self.inside("true")

    def layers(self):
        return ["--workspace", "ws:cow", "--changes", self.folder]

    def inside(self, script):
        script = f"cd /workspace; {script}"
        return self.session.ok(script) if self.session else self.box.ok(script, *self.layers())

    def ctl(self, verb, *words):
        return self.box.call("sbx-ctl", verb, self.folder, *words)

    def fill(self, template):
        a, b = self.chance.sample(NAMES, 2)
        return template.format(a=a, b=b, word=next(self.words), mode=self.chance.choice([700, 750, 755, 777]))

    def took_a_step(self, before):
        """If the log has a new step, notes what was pending before it."""
        newest = ([0] + [number for number, _, _ in steps(self.box, self.folder)])[-1]
        if newest <= self.last_step:
            return False
        self.before_step[self.last_step + 1], self.last_step = before, newest
        return True

    def command(self):
        script, before = self.fill(self.chance.choice(COMMANDS)), dict(self.model.pending)
        self.log.append(f"  {script}")
        self.inside(f"({script}) 2>/dev/null || true")
        has_changed = self.model.run(script)
        assert self.took_a_step(before) or not has_changed

    def host_save(self):
        host, seen = tree(self.box.ws), self.model.view()
        places = [name for name in NAMES if (name not in host or is_file(host[name])) and not is_folder(seen.get(name))
                  and ("/" not in name or is_folder(host.get(os.path.dirname(name))) and is_folder(seen.get(os.path.dirname(name))))]
        if places:
            script = self.chance.choice(SAVES).format(a=self.chance.choice(places), word=next(self.words))
            self.log.append(f"  {script}")
            self.box.host(f"({script}) 2>/dev/null || true")
            self.host_has_saved = True

    def undo(self, kills=False):
        if not self.before_step:
            return
        step, before = self.chance.choice(sorted(self.before_step)), dict(self.model.pending)
        self.log.append(f"  step {step}")
        if kills:
            injected(self.box, self.chance.randrange(80, 500), 0, "sbx-ctl", "undo", self.folder, step)
        else:
            done = self.ctl("undo", step)
            assert done.returncode == 0, done.stderr
        if self.took_a_step(before):
            self.model.pending = dict(self.before_step[step])
        else:
            assert kills

    def killed_undo(self):
        self.undo(kills=True)

    def pending_name(self):
        host, seen = tree(self.box.ws), self.model.view()
        names = sorted(path for path in self.model.pending if host.get(path) != seen.get(path)
                       and ("/" not in path or is_folder(host.get(os.path.dirname(path))) and is_folder(seen.get(os.path.dirname(path)))))
        name = self.chance.choice(names) if names else None
        self.log.append(f"  {name}")
        return name

    def discard(self):
        name, before = self.pending_name(), dict(self.model.pending)
        if name:
            done = self.ctl("discard", name)
            assert done.returncode == 0 and self.took_a_step(before), done.stderr
            self.model.pending = {path: pair for path, pair in before.items() if not within(path, name)}

    def apply(self):
        name, host, seen = self.pending_name(), tree(self.box.ws), self.model.view()
        if not name:
            return
        conflicts = self.model.conflicts(name)
        done = self.ctl("apply", name)
        if done.returncode:
            assert self.host_has_saved and "conflict" in done.stderr and tree(self.box.ws) == host, done.stderr
            return
        assert not conflicts, "an edit of the host's is lost"
        assert tree(self.box.ws) == {path: version for side, takes in ((host, False), (seen, True))
                                     for path, version in side.items() if within(path, name) == takes}
        self.model.pending = {path: pair for path, pair in self.model.pending.items() if not within(path, name)}
        # What an undo past an apply shows has tests of its own. Here it must leave the host alone, and be undone whole.
        if self.before_step:
            applied = tree(self.box.ws)
            for words in ([self.chance.choice(sorted(self.before_step))], []):
                done = self.ctl("undo", *words)
                assert done.returncode == 0 and tree(self.box.ws) == applied, done.stderr
            self.took_a_step(None)
        self.before_step = {}

    def end_session(self):
        if self.session and self.chance.random() < 0.5:
            self.session.client.process.kill()
            self.session.client.process.wait()
        elif self.session:
            self.session.close()
        self.session = None

    def new_session(self):
        self.end_session()
        self.session = LiveSession(self.box, layers=self.layers())

    def hold(self):
        """Leaves a process in a folder, with a file open."""
        if self.session:
            self.inside(self.fill("(cd $(dirname {a}) && exec sleep 1000 < $(basename {a})) >/dev/null 2>&1 & sleep 0.01"))

    def killed_run(self):
        self.end_session()
        injected(self.box, self.chance.randrange(100, 900), 0, "sbx-run", *self.layers(), "true")

    def fork(self):
        name = next(self.words)
        done = self.ctl("fork", name)
        assert done.returncode == 0, done.stderr
        self.end_session()
        self.folder = name

    def check(self):
        self.model.follow_host()
        assert self.inside(DUMP) == self.box.host(f"cd {self.model.copy()}; {DUMP}")
        self.took_a_step(dict(self.model.pending))

    def finish(self):
        seen, conflicts = self.model.view(), self.model.conflicts("d") + self.model.conflicts("e") + self.model.conflicts("f")
        done = self.ctl("apply")
        assert done.returncode == 0 and not conflicts or self.host_has_saved and "conflict" in done.stderr, done.stderr
        assert self.ctl("apply", "--force").returncode == 0 and tree(self.box.ws) == seen
        assert "No pending" in self.ctl("diff").stdout and self.inside(DUMP) == self.box.host(DUMP)


WEIGHTS = {"command": 12, "undo": 4, "host_save": 3, "apply": 2, "discard": 1, "fork": 1, "new_session": 2, "end_session": 1, "hold": 2,
           "killed_undo": 1, "killed_run": 1}


@needs_injector
@pytest.mark.parametrize("seed", SEEDS)
def test_steps_equal_a_model_of_copies_and_nothing_of_the_hosts_is_lost(box, seed):
    trial = Trial(box, seed)
    try:
        if seed % 2:
            trial.new_session()
        for action in trial.chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=30):
            trial.log.append(action)
            getattr(trial, action)()
            trial.check()
        trial.finish()
    finally:
        print("\n".join(trial.log))
