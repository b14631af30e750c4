"""Timing and printing. The contestants of a row take turns, so that a drifting machine favours none."""
import json
import os
import statistics
import subprocess
import time
from pathlib import Path

PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
median = statistics.median


def spawner(argv, statuses=(0,), descriptor=None, variables=None):
    """A contestant that runs a command to its end. `descriptor` is a file to open as number 9."""
    actions = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]
    actions += [(os.POSIX_SPAWN_OPEN, 9, descriptor, os.O_RDONLY, 0)] * bool(descriptor)
    argv, environment = list(map(str, argv)), {"PATH": PATH, "HOME": os.environ["HOME"], **(variables or {})}

    def run():
        _, status = os.waitpid(os.posix_spawnp(argv[0], argv, environment, file_actions=actions), 0)
        assert os.waitstatus_to_exitcode(status) in statuses, argv
    return run


def interleave(contestants, rounds=200, gap=0.02):
    """Each one's times in milliseconds. One that returns a number has timed itself."""
    times = [[] for _ in contestants]
    for _ in range(rounds):
        for run, taken in zip(contestants, times):
            time.sleep(gap)
            began = time.perf_counter()
            taken.append(run() or (time.perf_counter() - began) * 1000)
    return times


def p99(times):
    return sorted(times)[len(times) * 99 // 100]


def figure(times):
    digits = 2 if median(times) < 10 else 1 if median(times) < 100 else 0
    return f"{median(times):.{digits}f} ms (p99 {p99(times):.{digits}f})"


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def row(name, ours, peer, theirs, target=None):
    ratio = median(ours) / median(theirs)
    line(name, figure(ours), f"{peer}: {figure(theirs)}", f"{ratio:.2f}", verdict(ratio <= target, target) if target else "")


def verdict(met, target):
    return f"{target}: {'met' if met else '**missed**'}"


def descendants(pid):
    children = [int(child) for listing in Path(f"/proc/{pid}/task").glob("*/children") for child in listing.read_text().split()]
    return [found for child in children for found in (child, *descendants(child))]


def pss_kib(pid):
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])


class Server:
    """An MCP server on stdio."""

    def __init__(self, *argv):
        self.process = subprocess.Popen(list(map(str, argv)), stdin=-1, stdout=-1)
        self.ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "bench", "version": "1"})

    def ask(self, method, **params):
        """The result, and the milliseconds from writing the request until its answer was read."""
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
        began = time.perf_counter()
        os.write(self.process.stdin.fileno(), request)
        answer = self.process.stdout.readline()
        taken = (time.perf_counter() - began) * 1000
        result = json.loads(answer)["result"]
        assert not result.get("isError"), result
        return result, taken

    def caller(self, **arguments):
        return lambda: self.ask("tools/call", name="run_sandboxed_command", arguments={"command": "true", **arguments})[1]

    def session(self):
        return self.ask("tools/call", name="open_session")[0]["structuredContent"]["session"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.wait()
