"""Limits, under whichever enforcement this user gets here. Every load is bounded."""
import os

import pytest
from conftest import IN_GUEST, SLOWNESS, need


def probe(box, *argv, flags=()):
    return box.run(*box.with_probe, *flags, box.probe, *argv)


def test_processes_are_counted_inside_only(box):
    crowd = [box.start("sleep", 30 * SLOWNESS) for _ in range(70)]
    assert probe(box, "forks", 100, flags=["--pids-limit", 0]).stdout == "100\n"
    done = probe(box, "forks", 100)
    assert done.stdout == "62\n" and done.report["limits_hit"] == ["pids"]
    assert [process.poll() for process in crowd] == [None] * 70
    assert "64" in done.stderr and "--pids-limit" in done.stderr


@pytest.mark.parametrize("runtime", ["native", "landlock"])
@pytest.mark.parametrize("processes", [1, 20])
def test_memory_ends_the_tree_and_says_so(box, processes, runtime):
    flags = ["--runtime", runtime, "--cpus", 0]
    assert probe(box, "touch", 300, processes, 0, flags=flags).returncode == 0
    done = probe(box, "touch", 300, processes, 20000, flags=[*flags, "--memory", "128m"])
    assert (done.returncode, done.report["outcome"]) == (137, "oom")
    assert done.report["limits_hit"] == ["memory"]
    assert "128m" in done.stderr and "--memory" in done.stderr


def test_files_in_memory_count(box):
    done = box.sh("head -c 300M /dev/zero > $HOME/big", "--memory", "128m")
    assert (done.returncode, done.report["outcome"]) == (137, "oom")


def test_reserving_is_free_and_the_peak_is_reported(box):
    assert probe(box, "reserve", 8192, flags=["-m", "128m"]).returncode == 0
    peak = probe(box, "touch", 64, 1, 100).report["peak_memory_bytes"]
    assert 64 << 20 <= peak < 90 << 20


def test_cpu_is_throttled(box):
    report = probe(box, "spin", 4, 2, flags=["--cpus", "0.2"]).report
    assert 0 < report["cpu_ms"] / report["wall_ms"] < 0.3


JOBS_OF_PARENTS_THAT_EXIT = """
import os
ballast = b"x" * (200 << 20)  # It makes each parent's exit slow.
for _ in range(40):
    job_input, question = os.pipe()
    answer, job_output = os.pipe()
    if os.fork() == 0:
        streams = [(os.POSIX_SPAWN_DUP2, job_input, 0), (os.POSIX_SPAWN_DUP2, job_output, 1)]
        os.posix_spawn("/bin/cat", ["cat"], {}, setpgroup=0, file_actions=streams)
        os._exit(0)
    os.close(job_output)
    os.wait()
    os.write(question, b"alive")
    print(os.read(answer, 5).decode() or "dead")
    for end in job_input, question, answer:
        os.close(end)
"""


def test_throttling_kills_no_job_whose_parent_exits(box):
    done = box.py(JOBS_OF_PARENTS_THAT_EXIT, "--cpus", "0.3")
    assert done.stdout.split() == ["alive"] * 40, done.stderr


def test_a_job_in_a_group_of_its_own_is_throttled(box):
    report = box.run(*box.with_probe, "--cpus", "0.2", "sh", "-c", f"timeout 100 {box.probe} spin 4 2; true").report
    assert 0 < report["cpu_ms"] / report["wall_ms"] < 0.3


def test_cpu_time_is_a_budget_for_the_tree(box):
    done = probe(box, "spin", 4, 30, flags=["--cpu-time", 1, "--cpus", 0])
    assert (done.returncode, done.report["limits_hit"]) == (124, ["cpu-time"])
    assert 1000 <= done.report["cpu_ms"] < 1500 and "--cpu-time" in done.stderr
    assert box.run("--cpu-time", "0.5", "sleep", "1").returncode == 0


def test_require_cgroup_refuses_the_fallback(box):
    approximate = box.run("true").report["enforcement"] == "fallback"
    done = box.run("--require", "cgroup", "echo", "ran")
    assert (done.returncode, done.stdout) == ((125, "") if approximate else (0, "ran\n"))


def test_the_command_cannot_lift_its_limits(box):
    # It only asks whether a limit's file is writable. The files are named, since it may not list their folder.
    script = """for group in {top} {top}/memory {top}/pids {top}/cpu; do
                    for file in memory.max memory.limit_in_bytes pids.max cpu.max cpu.cfs_quota_us; do
                        test -e $group/$file && echo sees $file; test -w $group/$file && echo lifts $file
                    done
                done; ulimit -n 200 && echo lifts nofile; ulimit -p 1000; {probe} forks 30 || echo stopped"""
    box.write("groups/pids.max", "12")
    control = box.host("ulimit -Sn 100; " + script.format(top=box.top / "groups", probe=box.probe).replace("ulimit -p 1000;", ""))
    assert control == "sees pids.max\nlifts pids.max\nlifts nofile\n30\n"
    script = script.format(top="/sys/fs/cgroup", probe=box.probe)
    flags = [*box.with_probe, "--pids-limit", 12, "--ulimit", "nofile=100", "--security-opt", "seccomp=unconfined"]
    done = box.run(*flags, "sh", "-c", script)
    assert "lifts" not in done.stdout and done.stdout.endswith("stopped\n")
    # With cgroup v2, the fallback shows the caller's own group.
    own = "/sys/fs/cgroup" + box.host("sed -n 's/^0:://p' /proc/self/cgroup").strip()
    shows_callers = os.path.exists(f"{own}/memory.max") and os.path.exists(f"{own}/pids.max")
    assert ("sees pids.max" in done.stdout) == (done.report["enforcement"] != "fallback" or shows_callers)
    assert "lifts" not in box.attempt(script.partition("ulimit -p")[0], *flags, "--host-root", "-u", 0)


def test_runtimes_see_as_many_cpus_as_they_may_use(box):
    script = "nproc; getconf _NPROCESSORS_ONLN"
    assert box.ok(script) == "1\n1\n"
    assert box.ok(script, "--preset", "build") == f"{len(os.sched_getaffinity(0))}\n" * 2


@pytest.mark.skipif(IN_GUEST, reason="the guest has no Node or JVM")
def test_node_and_the_jvm_size_themselves(box):
    need("node", "java")
    node = box.run("node", "-p", "new WebAssembly.Memory({initial: 1}); "
                                 "`${process.constrainedMemory()} ${os.availableParallelism()}`")
    assert node.stdout.split() == [str(512 << 20), "1"]
    java = box.run("java", "-XX:+PrintFlagsFinal", "-version")
    heap = int(java.stdout.split(" MaxHeapSize")[1].split()[1])
    assert java.returncode == 0 and heap == 128 << 20


LIVE_HEAP = """public class Live {
    public static void main(String[] words) {
        byte[][] live = new byte[700 * 16][];
        for (int i = 0; i < 2 * live.length; i++)
            live[i % live.length] = new byte[65536];
        System.out.println(Runtime.getRuntime().maxMemory() >> 20);
    }
}"""


@pytest.mark.skipif(IN_GUEST, reason="the guest has no JVM")
@pytest.mark.parametrize("box", ["user"], indirect=True)
def test_java_keeps_700_mib_alive_within_a_quarter_of_the_limit(box):
    need("javac")
    box.write("ws/Live.java", LIVE_HEAP)
    done = box.run("--preset", "build", "--memory", "3584m", "--workspace", "ws", "java", "Live.java")
    assert (done.returncode, done.stderr) == (0, "")
    assert 800 < int(done.stdout) <= 3584 / 4


def test_the_memory_limit_shows_and_cannot_be_changed(box):
    script = """cd /sys/fs/cgroup; file=$(ls memory/memory.limit_in_bytes memory.max 2>/dev/null | head -n 1)
        echo 1 > $file || echo refused; cat $file"""
    assert box.ok(script, "--memory", "100m") == f"refused\n{100 << 20}\n"
