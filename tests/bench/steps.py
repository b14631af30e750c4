"""What a step and an undo cost, and that neither the tree, nor what is pending, nor the history makes a call dearer."""
import contextlib
import itertools
import os

from measure import Server, figure, interleave, line, median, row, spawner, verdict

FILL = "for d in $(seq 100); do mkdir $d; (cd $d; seq 1000 | xargs touch); done"


def make_tree(name):
    for number in range(100_000):
        os.makedirs(f"{name}/{number // 1000}", exist_ok=True)
        os.mknod(f"{name}/{number // 1000}/{number}")
    os.sync()


class Workspace:
    """A server on a cow workspace, with one session or with a fresh sandbox for each call."""

    def __init__(self, stack, mcp, folder, name):
        self.layers = ["--workspace", f"{folder}:cow", "--changes", f"{name}.changes"]
        self.server = stack.enter_context(Server(mcp, "--shell", "/bin/sh", "--preset", "build", *self.layers))
        self.where, self.numbers = {}, itertools.count()

    def run(self, command, **more):
        return self.server.ask("tools/call", name="run_sandboxed_command", arguments={"command": command, **self.where, **more})[1]

    def call(self):
        return self.run("true")

    def step(self):
        return self.run(f"echo {next(self.numbers)} > one")

    def undo(self):
        return self.server.ask("tools/call", name="undo_changes", arguments={})[1]


def extra(name, times, call, bare):
    """What `times` take on top of a call, against a bare shell."""
    more = median(times) - (median(call) if call else 0)
    line(name, f"{more:.2f} ms", f"`sh -c true`: {figure(bare)}", f"{more / median(bare):.2f}", verdict(more <= 2 * median(bare), 2))


def compare(places, how):
    empty, large, pending, long = places
    # The servers take turns, so that a step finds its spare as ready as a call does.
    times = interleave([empty.call, large.call, pending.call, long.call, empty.step, large.step, pending.step,
                        empty.undo, large.undo, pending.undo, spawner(["/bin/sh", "-c", "true"])], 60, 0.01)
    call, large_call, pending_call, long_call, step, large_step, pending_step, undo, large_undo, pending_undo, bare = times
    row(f"A step of one file in a tree of 100,000, {how}", large_step, "in an empty one", step, 1.1)
    row(f"Its undo, {how}", large_undo, "in an empty one", undo, 1.1)
    extra(f"That step, on top of the call, {how}", large_step, large_call, bare)
    extra(f"That undo, all of it, {how}", large_undo, None, bare)
    row(f"A call with 100,000 pending changes, {how}", pending_call, "with none", call, 2)
    row(f"A step with them, {how}", pending_step, "with none", step)
    row(f"An undo with them, {how}", pending_undo, "with none", undo)
    row(f"A call after 1,000 steps, {how}", long_call, "with none", call, 2)


def measure(run, mcp):
    os.mkdir("empty")
    make_tree("full")
    with contextlib.ExitStack() as stack:
        places = [Workspace(stack, mcp, folder, name) for folder, name in
                  (("empty", "empty"), ("full", "large"), ("empty", "pending"), ("empty", "long"))]
        for place in places:
            place.where = {"session": place.server.session()}
        places[2].run(FILL, timeout_seconds=300)
        for _ in range(1000):
            places[3].step()
        os.sync()
        compare(places, "in a session")
        for place in places:
            place.server.ask("tools/call", name="close_session", arguments=place.where)
            place.where = {}
        compare(places, "fresh sandboxes")
    empty, large, pending, long = interleave([spawner([run, *place.layers, "true"]) for place in places], 60)
    row("A cold `sbx-run` on a tree of 100,000 files", large, "an empty one", empty)
    row("The same with 100,000 pending changes", pending, "with none", empty, 2)
    row("The same after 1,000 steps", long, "with none", empty, 2)
