"""The table of docs/performance.md. As root, the sections that depend on the user also run as an ordinary one.

Usage: bench.py BUILD [SECTION]...
"""
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import everyday
import peers
import steps
import worst_cases
from measure import Server, descendants, figure, interleave, line, p99, pss_kib, row, spawner, verdict

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "system"))
from http_client import TOKEN, Http  # noqa: E402

TOP = Path(tempfile.mkdtemp(prefix="bench-", dir="/var/tmp"))
RUN, MCP, FILTER = TOP / "sbx-run", TOP / "sbx-mcp", TOP / "filter"
LIFTED = [RUN, "--memory", "0", "--cpus", "0", "--pids-limit", "0"]
ORDINARY = 54321


def bubblewrap():
    return spawner(peers.bubblewrap(RUN) + ["/bin/true"], descriptor=FILTER)


def floor():
    return spawner(peers.floor(RUN, TOP / "floor", FILTER) + ["/bin/true"])


def readme(who):
    everyday.measure(who, TOP)


def start(who):
    ours, bwrap, least = interleave([spawner([RUN, "/bin/true"]), bubblewrap(), floor()])
    row(f"Cold `sbx-run true`, {who}", ours, "bubblewrap", bwrap, 0.7)
    row(f"Cold `sbx-run true`, {who}", ours, "the floor", least, 1.25)


def shell(who):
    os.makedirs("project", exist_ok=True)
    os.chdir("project")
    ours, bash = interleave([spawner([shell, "-c", "true"], variables=everyday.AT_A_TERMINAL) for shell in (TOP / "sbx-sh", "/bin/bash")])
    row(f"`sbx-sh -c true`, {who}", ours, "`bash -c true`", bash, 2)


def others(who):
    if who == "root":
        return
    rivals = {"runc": peers.runc(RUN, f"{os.getcwd()}/runc"), "runsc": peers.runsc(RUN, f"{os.getcwd()}/runsc"),
              "sandbox-runtime": peers.sandbox_runtime(TOP / "node_modules", os.getcwd())}
    ours, *times = interleave([spawner(argv) for argv in ([RUN, "/bin/true"], *rivals.values())], 30)
    for name, taken in zip(rivals, times):
        row(f"Cold `sbx-run true`, {who}", ours, name, taken)


def mcp(who):
    with Server(MCP, "--shell", "/bin/sh") as ours, Server("node", TOP / "plain-server.mjs") as plain:
        fresh, node, session, bare = interleave(
            [ours.caller(), plain.caller(), ours.caller(session=ours.session()), spawner(["/bin/sh", "-c", "true"])])
    row(f"MCP call, a fresh sandbox, {who}", fresh, "Node, no sandbox", node, 0.6)
    line(f"The same at p99, {who}", "", "", f"{p99(fresh) / p99(node):.2f}", verdict(p99(fresh) <= p99(node), 1))
    row(f"MCP call in a session, {who}", session, "`sh -c true`", bare, 1.5)


def sustained(who):
    def rates(run, seconds=60):
        def work(_):
            ends = []
            while time.monotonic() < began + seconds:
                run()
                ends.append(time.monotonic() - began)
            return ends
        began = time.monotonic()
        with ThreadPoolExecutor(2 * os.cpu_count()) as workers:
            ends = sum(workers.map(work, range(2 * os.cpu_count())), [])
        return len(ends) / seconds, sum(end > seconds * 3 / 4 for end in ends) / sum(end < seconds / 4 for end in ends)
    (ours, drift), (theirs, _) = rates(spawner([RUN, "/bin/true"])), rates(bubblewrap())
    line(f"Sandboxes a second for 60 s, {who}", f"{ours:.0f}; the last quarter {drift:.2f} of the first",
         f"bubblewrap: {theirs:.0f}", f"{ours / theirs:.2f}", verdict(ours >= 1.5 * theirs, "at least 1.5"))


def work(who):
    shutil.copytree(HERE.parents[1] / "lib", "lib")
    jobs = {"A build": (["sh", "-c", "cd lib; gcc -O2 -D_GNU_SOURCE -I. -Iinclude -c common/base/*.c"], 21),
            "A tree walk": (["sh", "-c", "for i in 1 2 3; do find /usr/share /usr/include -size +1 || :; done"], 31),
            "1 GiB through stdout": (["dd", "if=/dev/zero", "bs=64k", "count=16384"], 61)}
    for name, (argv, rounds) in jobs.items():
        piped = ["sh", "-c", '"$@" | cat', "sh"] * name.startswith("1")
        ours, bare = interleave([spawner(piped + prefix + argv) for prefix in (LIFTED + ["--workspace", "."], [])], rounds)
        row(name, ours, "outside", bare, 1.05 if piped else 1.03)


def protected(who):
    """In a writable workspace, each of these calls waits for the keeper."""
    subprocess.run(["git", "init", "-q"], check=True)
    jobs = {"Making and removing 10,000 files": "seq 10000 | xargs touch; seq 10000 | xargs rm", "1,000 programs": "seq 1000 | xargs -n 1 true"}
    for name, script in jobs.items():
        ours, bare = interleave([spawner(prefix + ["sh", "-c", script]) for prefix in (LIFTED + ["--workspace", "."], [])], 5)
        row(f"{name} in a writable workspace", ours, "outside", bare)


def caller(who):
    def runner(process):
        def run():
            os.write(process.stdin.fileno(), b"\n")
            return int(process.stdout.readline()) / 1000
        return run
    with subprocess.Popen([TOP / "caller", "2048"], stdin=-1, stdout=-1) as large, \
            subprocess.Popen([TOP / "caller", "0"], stdin=-1, stdout=-1) as small:
        times = interleave([runner(large), runner(small)], 200)
    row("Spawn from a caller of 2 GiB", times[0], "a small one", times[1], 1.1)


def crowd(who):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Server(MCP, "--max-sessions", "2000", "--max-concurrent", "1") as server:
        time.sleep(0.2)
        idle, live, costs = pss_kib(server.process.pid), 0, {}
        line("PSS of an idle `sbx-mcp`", f"{idle} KiB", "", "", verdict(idle < 4096, "4 MiB"))
        for count in (10, 100, 1000):
            for live in range(live + 1, count + 1):
                server.session()
            if count == 10:
                each = sum(map(pss_kib, descendants(server.process.pid))) // count
                line("PSS of an idle sandbox, one of 10", f"{each} KiB", "", "", verdict(each < 1024, "1 MiB"))
            time.sleep(1)
            costs[count] = interleave([spawner([RUN, "/bin/true"]), floor()])
    for count in (100, 1000):
        row(f"One more beside {count:,} live", costs[count][0], "beside 10", costs[10][0], 1.25)
    row("The floor beside 1,000 live", costs[1000][1], "beside 10", costs[10][1])


def timeout(who):
    ours, peer = interleave([spawner([RUN, "--timeout", "100ms", "sh", "-c", "setsid sleep 9 & sleep 9"], [124]),
                             spawner(["timeout", "0.1", "/bin/sleep", "9"], [124])], 30)
    row("A 100 ms timeout, until the tree is gone", ours, "timeout(1)", peer)


def cow(who):
    steps.measure(RUN, MCP)


def download(who):
    if who == "root":
        subprocess.run(["unshare", "-n", sys.executable, HERE / "download.py", RUN], check=True)


def tokens(who):
    if who == "root":
        subprocess.run(["unshare", "-n", sys.executable, HERE / "tokens.py", RUN], check=True)


def tiers(who):
    ours, native = interleave([spawner([RUN, "--runtime", "landlock", "/bin/true"]), spawner([RUN, "/bin/true"])], 100)
    row("Start, `landlock`", ours, "`native`", native)
    ours, bare = interleave([spawner([RUN, "--runtime", "runsc", "/bin/true"]), spawner(peers.runsc(RUN, os.getcwd()))], 30)
    row("Start, `runsc`", ours, "`runsc run`", bare, 1.1)
    subprocess.run([TOP / "sbx-ctl", "vm", "prepare"], stderr=subprocess.DEVNULL, check=True)
    ours, bare = interleave([spawner([RUN, "--runtime", "qemu", "/bin/true"]), peers.bare_vm(RUN)], 9)
    row("Start, `qemu`, emulated", ours, "a bare boot", bare, 1.1)
    for tier, gap in (("runsc", 0.5), ("qemu", 5)):
        with Server(MCP, "--shell", "/bin/sh", "--runtime", tier) as pooled:
            times, = interleave([pooled.caller()], 7, gap)
        line(f"MCP call from the pool, `{tier}`", figure(times), "", "", "")


def http(who):
    Path("tokens").write_text(TOKEN)
    with subprocess.Popen([MCP, "--shell", "/bin/sh", "--http", "127.0.0.1:0", "--token-file", "tokens"], stderr=-1) as server:
        port = int(server.stderr.readline().split(b":")[-1].split(b"/")[0])
        with ThreadPoolExecutor(9) as workers:
            workers.submit(server.stderr.read)
            began = time.monotonic()
            list(workers.map(lambda client: [client.text(command="true") for _ in range(400)], [Http(port) for _ in range(8)]))
            line("HTTP calls a second, one replica, 8 clients", f"{3200 / (time.monotonic() - began):.0f}", "", "", "")
            server.terminate()


def stalls(who):
    worst_cases.measure(MCP, TOP / "sbx-ctl")


SECTIONS = [readme, shell, start, others, mcp, sustained, work, protected, caller, crowd, tiers, http, timeout, cow, download, tokens, stalls]
AS_BOTH = [readme, shell, start, others, mcp, sustained]


def perform(section, uid):
    if os.fork() == 0:
        home = tempfile.mkdtemp(dir=TOP)
        if uid != os.getuid():
            os.chown(home, uid, uid)
            os.setgroups([])
            os.setgid(uid)
            os.setuid(uid)
        os.chdir(home)
        os.environ["HOME"] = home
        try:
            section("user" if uid else "root")
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    return os.wait()[1] == 0


def main(build, *names):
    TOP.chmod(0o755)
    for name in ("cli/sbx-run", "cli/sbx-ctl", "cli/sbx-sh", "mcp/sbx-mcp", "tests/bench/floor", "tests/bench/caller"):
        shutil.copy(Path(build, name), TOP)
    shutil.copy(HERE / "plain-server.mjs", TOP)
    shutil.copytree(HERE / "node_modules", TOP / "node_modules", symlinks=True)
    FILTER.write_bytes(subprocess.check_output(Path(build, "tests/bench/print-filter")))
    print("| Measure | sbx | Peer | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    return all([perform(section, uid) for section in SECTIONS if not names or section.__name__ in names
                for uid in [os.getuid()] + [ORDINARY] * (os.getuid() == 0 and section in AS_BOTH)])


try:
    sys.exit(not main(*sys.argv[1:]))
finally:
    shutil.rmtree(TOP)
