"""The same cases on every tier. Each yields a cell, which must be the one in the table of docs/tiers.md.

A case returns what it got and what it wanted. Its cell is "yes" if the two are equal.
"""
import base64
import json
import os
import platform
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from conftest import SECOND_LANE_UID, SOURCE, descendants, eventually, groups, landlock_abi, longer_and_longer, need, processes
from live_helpers import Live
from cow_helpers import LiveSession
from mcp_client import Client, texts

TIERS = {"native": "native", "landlock": "landlock", "runsc": "gvisor-runsc", "qemu": "microvm-qemu",
         "firecracker": "microvm-firecracker"}
CASES = {}


class Refused(Exception):
    pass


class Tier:
    def __init__(self, box, name, request):
        self.box, self.name = box, name
        self.last_run = ""
        self.flags = ["--runtime", name] + ["--host-root"] * (name == "landlock")
        if name == "runsc":
            need("runsc")
        if name == "firecracker":
            if not os.access("/dev/kvm", os.W_OK) or box.uid != 0:
                pytest.skip("Firecracker needs root and /dev/kvm")
            need("firecracker", "jailer")
        if name == "landlock" and landlock_abi() < 6:
            pytest.skip("the table is for Landlock ABI 6")
        if name in ("qemu", "firecracker"):
            box.env["XDG_CACHE_HOME"] = str(request.getfixturevalue("vm_cache"))

    def sh(self, script, *flags, **how):
        done = self.box.run(*self.flags, *flags, "sh", "-c", script, **how)
        self.last_run = f"; the last run said {done.stderr!r} and reported {done.report}"
        if done.returncode == 125 and "cannot honour" in done.stderr:
            raise Refused
        assert done.returncode != 125, done.stderr
        assert done.report["sandbox_tier"] == TIERS[self.name]
        return done


def case(title):
    return lambda function: CASES.setdefault(title, function)


@case("Streams and exit status")
def streams(t):
    data = os.urandom(3 << 20)
    done = t.sh("cat; echo e >&2; exit 7", input=data, text=False)
    pointer = b"sbx-run: if this works outside the sandbox, --learn FILE finds what it lacks inside\n"
    assert (done.returncode, done.stderr, done.stdout == data) == (7, b"e\n" + pointer * ("native" in t.flags), True)
    missing = t.box.run(*t.flags, "no-such-program")
    return (missing.returncode, missing.report["outcome"]), (127, "exec_failed")


@case("Signals")
def signals(t):
    process = t.box.start("sbx-run", *t.flags, "sh", "-c", "trap 'exit 9' TERM; echo up; sleep 300 & wait")
    assert process.stdout.readline() == "up\n"
    process.send_signal(signal.SIGTERM)
    return process.wait(100), 9


@case("Timeouts")
def timeouts(t):
    # Under emulation the start alone takes about a second. Either trace shows that the command got past its first two steps.
    script = "echo a > kept; echo before; : > reached; setsid sleep 600 & sleep 600"
    for seconds in longer_and_longer(2):
        done = t.sh(script, "--timeout", seconds, "--workspace", t.box.ws)
        if done.stdout or (t.box.ws / "reached").exists():
            break
    assert (t.box.ws / "kept").read_text() == "a\n"
    return (done.returncode, done.stdout, done.report["outcome"]), (124, "before\n", "timeout")


@case("Memory limit")
def memory(t):
    script = "head -c 100M /dev/zero | tail -c 100M | { sleep 1; wc -c; }"
    assert t.sh(script, "--cpus", 0).stdout == f"{100 << 20}\n"
    done = t.sh(script, "--memory", "48m", "--cpus", 0)
    return (done.returncode, done.report["outcome"]), (137, "oom")


@case("Process limit")
def pids(t):
    script = f"for i in {' '.join(map(str, range(1, 21)))}; do sleep 600 & echo $i; done; sleep 0.3"
    assert t.sh(script).report["limits_hit"] == []
    done = t.sh(script, "--pids-limit", 10)
    # Init and the shell are the other two. Without a user namespace, the user's other processes blur the count.
    assert t.name == "landlock" or done.stdout.split()[-1] == "8"
    return done.report["limits_hit"], ["pids"]


@case("CPU time limit")
def cpu_time(t):
    done = t.sh("timeout 20 sh -c 'while :; do :; done'", "--cpu-time", "0.3")
    return (done.returncode, done.report["limits_hit"]), (124, ["cpu-time"])


@case("Sessions")
def sessions(t):
    client = Client(t.box, *t.flags, "--pool", 0, "--workspace", t.box.ws)
    session = client.session()
    assert client.text("export A=1; show() { cat $1; }; cd; echo x > f; sleep 300 & echo $! > pid; echo up", session=session) == "up"
    assert "timed out" in client.text("sleep 60", session=session, timeout_seconds=1)
    t.box.write("ws/later", "from the host")
    assert client.text(f"cat {t.box.ws}/later", session=session) == "from the host"
    return client.text("kill -0 $(cat pid) && echo $A $(show f)", session=session), "1 x"


@case("File tools")
def file_tools(t):
    secret, read_only = t.box.write("outside/secret", "SECRET"), t.box.write("shown/f", "old")
    t.box.write("ws/script", "a\r\nold", 0o750)
    t.box.host("mkfifo fifo")
    client = Client(t.box, *t.flags, "--pool", 0, "--workspace", t.box.ws, "-v", f"{read_only.parent}:{read_only.parent}:ro")
    session, data = client.session(), os.urandom(20000)

    def tool(name, path, **arguments):
        result = client.tool(name, path=str(path), session=session, **arguments)
        return "refused" if result["isError"] else texts(result)[0]
    tool("write_file", "d/data", content=base64.b64encode(data).decode(), encoding="base64")
    tool("edit_file", "script", old_text="old", new_text="new")
    assert base64.b64decode(tool("read_file", "d/data")) == data == (t.box.ws / "d/data").read_bytes()
    assert (tool("read_file", "script"), (t.box.ws / "script").stat().st_mode & 0o777) == ("a\r\nnew", 0o750)
    return [tool("read_file", secret), tool("write_file", read_only, content="new"), tool("read_file", "fifo")], ["refused"] * 3


@case("A terminal for a job")
def job_terminal(t):
    client = Client(t.box, *t.flags, "--pool", 0)
    started = client.run("stty size; read -p 'name? ' name; echo hello $name; sleep 600", background=True, tty=True)
    if "cannot honour" in texts(started)[0]:
        raise Refused
    job = started["structuredContent"]["job"]
    prompt = client.tool("control_job", job=job, wait_for="name? ", wait_seconds=90)
    answer = client.tool("control_job", job=job, input="Ada\n", wait_for="hello Ada", wait_seconds=90)
    interrupt = {"signal": "INT"} if t.name == "runsc" else {"input": "\x03"}
    ended = client.tool("control_job", job=job, wait_seconds=90, **interrupt)
    return (texts(prompt)[0], texts(answer)[0], ended["structuredContent"].get("exit_code")), ("50 200\nname?", "Ada\nhello Ada", 130)


@case("[`-d`, `exec`, `stop`](live.md) and `sbx-sh`")
def named(t):
    live = Live(t.box)
    saved = t.box.write("tmp/keep", "").parent / "claude-1-cwd"
    try:
        live.detach(*t.flags, "--workspace", t.box.ws, "sleep", "300")
        made = live.sh("echo kept > ~/f; mkdir sub; exit 3").returncode
        env = {"SBX_SESSION": live.name, "TMPDIR": str(saved.parent)}
        output = t.box.call("sbx-sh", f"cat ~/f; cd sub && pwd -P >| {saved}", env=env, cwd=t.box.ws).stdout
        got = made, output, saved.read_text(), live.ctl("stop", live.name).returncode, live.entry()
        return got, (3, "kept\n", f"{t.box.ws}/sub\n", 0, None)
    finally:
        live.close()


@case("`--ask`")
def asks(t):
    return t.sh("echo ran", "--ask").stdout, "ran\n"


@case("A writable workspace, and read-only volumes")
def workspace(t):
    t.box.host("mkdir d e; echo old > d/a; echo gone > b; echo c > e/c")
    volume = t.box.write("volume/v", "volume\n").parent
    done = t.sh(f"id -u; cat {volume}/v; echo no > {volume}/v; echo new >> d/a; rm b; mv e f; ln -s d/a l; touch x; chmod 755 x",
                "--workspace", t.box.ws, "-v", f"{volume}:{volume}:ro")
    assert done.stdout == f"{t.box.uid}\nvolume\n" and (volume / "v").read_text() == "volume\n"
    assert (t.box.ws / "x").stat().st_uid == t.box.uid
    return t.box.host("cat l f/c; ls; test -x x"), "old\nnew\nc\nd\nf\nl\nx\n"


@case("A `cow` workspace")
def cow(t):
    t.box.host("echo old > a; echo b > b")
    t.sh("echo new > a; rm b; mkdir d; echo c > d/c", "--workspace", f"{t.box.ws}:cow", "--changes", "changes")
    assert t.box.host("cat a b; ls") == "old\nb\na\nb\n"
    assert t.box.call("sbx-ctl", "apply", "changes").returncode == 0
    return t.box.host("cat a d/c; ls"), "new\nc\na\nd\n"


@case("Its [steps](undo.md), and your saves, in a live session")
def steps_in_a_session(t):
    t.box.host("mkdir d; echo old > a; echo old > d/b; echo old > c")
    flags = ["--workspace", f"{t.box.ws}:cow", "--changes", "changes"]
    if t.name == "landlock":
        t.sh("true", *flags)
    session = LiveSession(t.box, *t.flags, "--pool", 0, layers=flags)
    session.ok("cat a d/b c; echo mine > c")
    session.ok("rm -r d; echo again > c")
    assert t.box.call("sbx-ctl", "undo", "changes").returncode == 0
    t.box.host("echo saved > t; mv t a")
    return session.ok("cat a d/b c"), "saved\nold\nmine\n"


@case("`--writable-root`")
def writable_root(t):
    t.box.host("mkdir ../root; cd ../root; for name in bin lib lib64; do ln -s usr/$name $name; done")
    return t.sh("echo new > /f; cat /f", "--rootfs", "root", "-v", "/usr:/usr:ro", "--writable-root").stdout, "new\n"


@case("A command cannot write the host's protected files")
def protected(t):
    t.box.repository()
    before = (t.box.ws / ".git/config").read_text()
    done = t.box.run(*t.flags, "--workspace", t.box.ws, "sh", "-c", "echo x >> .git/config; echo x > .git/hooks/pre-commit; echo y > file")
    assert (t.box.ws / "file").read_text() == "y\n"
    assert (t.box.ws / ".git/config").read_text() == before and not (t.box.ws / ".git/hooks/pre-commit").exists()
    return "taken back" in done.stderr, False


@case("It writes [stand-ins](protected.md) for them")
def stand_ins(t):
    t.box.repository()
    return t.sh("git config core.pager mine; git config core.pager", "--workspace", t.box.ws, "--protected", "pending").stdout, "mine\n"


@case("`--hide`")
def hidden(t):
    t.box.host("echo SECRET > a.key; echo open > b")
    # The folder between two mounts is pinned, which must not cut the inner one off from its guards.
    inner = t.box.write("ws/between/inner/c.key", "SECRET").parent
    # A VM copies its files in, and refuses one mount within another.
    nested = ["-v", f"{inner}:{inner}"] * ("qemu" not in t.flags and "firecracker" not in t.flags)
    return t.sh(f"cat a.key {inner}/c.key b", "--workspace", t.box.ws, *nested, "--hide", "**/*.key").stdout, "open\n"


@case("Your files, variables and listeners are out of reach")
def containment(t):
    secret = t.box.write("home/secret", "SECRET\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = (f"cat {secret}; echo $TOKEN; touch {t.box.home}/made; "
                  f"bash -c ': > /dev/tcp/127.0.0.1/{server.getsockname()[1]} && echo SECRET'")
        inside = t.sh(script, env={"TOKEN": "SECRET"}).stdout
        touched = (t.box.home / "made").exists()
        assert t.box.call("sh", "-c", script, env={"TOKEN": "SECRET"}).stdout == "SECRET\n" * 3
    return {"secrets read": inside.count("SECRET"), "home written": touched}, {"secrets read": 0, "home written": False}


@case("No capability, nested namespace or setuid file")
def privileges(t):
    t.box.host("unshare -U true; touch control; chmod u+s control")
    done = t.sh("grep CapEff /proc/self/status; unshare -U echo nested; touch s; chmod u+s s", "--workspace", t.box.ws)
    return (done.stdout, (t.box.ws / "s").stat().st_mode & 0o4000), ("CapEff:\t" + "0" * 16 + "\n", 0)


@case("The host's processes are invisible")
def processes_hidden(t):
    t.box.start("sleep", f"30{t.box.marker}")
    script = f"grep -l '30{t.box.marker[:-1]}[{t.box.marker[-1]}]' /proc/[0-9]*/cmdline || true"
    assert t.box.host(script)
    return t.sh(script).stdout, ""


@case("A blocked connection is reported, with its address")
def connection(t):
    # Should every wall fail, this network namespace still has no route.
    t.box.prefix = ["unshare", "-n"] if os.getuid() == 0 else ["unshare", "-cn"]
    done = t.sh("bash -c ': > /dev/tcp/198.51.100.7/80'; sleep 30", "--on-violation", "error")
    assert (done.returncode, done.report["violations"][0]["sandbox_tier"]) == (159, TIERS[t.name])
    return done.report["violations"][0].get("destination_ip"), "198.51.100.7"


@case("Other refused calls are reported")
def refusals(t):
    return [one["syscall"] for one in t.sh("unshare -U true").report["violations"]], ["sys_unshare"]


@case("`--allow-host`, `-p`")
def network(t):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_server(("127.0.0.1", 0)) as spare:
        port, published = server.getsockname()[1], spare.getsockname()[1]
        spare.close()
        t.sh(f"bash -c 'echo out > /dev/tcp/127.0.0.1/{port}'", "--allow-host", f"localhost:{port}", "-p", f"{published}:3000")
        server.settimeout(5)
        with server.accept()[0] as peer:
            return peer.recv(9), b"out\n"


@case("`--network host`, `-t`")
def terminal(t):
    return t.sh("test -t 1", "--network", "host", "-t").returncode, 0


@case("`--learn`, `--device`, `--security-opt nesting`")
def software(t):
    flags = ["--learn", t.box.top / "policy", "--device", "/dev/zero", "--security-opt", "nesting"]
    return t.sh("unshare -U echo nested", *flags).stdout, "nested\n"


@case("A kernel of its own")
def kernel(t):
    is_the_hosts = t.sh("uname -rv").stdout == f"{platform.release()} {platform.version()}\n"
    return {"the host's kernel": is_the_hosts}, {"the host's kernel": False}


def documented(title, tier):
    rows = [[cell.strip() for cell in line.strip("|").split("|")]
            for line in (SOURCE / "docs/tiers.md").read_text().splitlines() if line.startswith("|")]
    column = next(row for row in rows if row[0] == "Case").index("`qemu`" if tier == "firecracker" else f"`{tier}`")
    return next(row for row in rows if row[0] == title)[column]


@pytest.mark.parametrize("title", CASES, ids=[function.__name__ for function in CASES.values()])
@pytest.mark.parametrize("tier", TIERS)
def test_the_manuals_table_holds(box, request, tier, title):
    if tier == "qemu" and box.uid == 0 and CASES[title] not in (workspace, cow, sessions):
        pytest.skip("under emulation, root repeats only the cases that depend on the user")
    subject = Tier(box, tier, request)
    try:
        got, wanted = CASES[title](subject)
        cell, details = "yes" if got == wanted else "no", f"got {got!r} and wanted {wanted!r}"
    except Refused:
        cell, details = "refused", "refused"
    assert cell == documented(title, tier), details + subject.last_run


@pytest.mark.parametrize("victim", ["caller", "keeper"])
@pytest.mark.parametrize("tier", ["runsc", "qemu"])
@pytest.mark.counts_groups
def test_a_kill_at_any_moment_leaves_nothing(me, request, tier, victim):
    flags = Tier(me, tier, request).flags
    places = [me.top, "/tmp", "/run", me.env.get("XDG_CACHE_HOME", me.top)]

    def files():
        found = subprocess.run(["find", *places, "-maxdepth", "3", "-xdev", "!", "-uid", str(SECOND_LANE_UID)],
                               capture_output=True, text=True).stdout
        return {name for name in found.splitlines() if "runsc" in name or "sbx" in Path(name).name or ".img" in name}
    before, groups_before = files(), groups()
    for delay in (0.003, 0.01, 0.03, 0.08, 0.3, 1.5):
        process = me.start("sbx-run", *flags, "sleep", "30")
        time.sleep(delay)
        family = descendants(process.pid)
        os.kill(family[0] if family and victim == "keeper" else process.pid, signal.SIGKILL)
        process.wait()
        assert eventually(lambda: not set(family) & set(processes("\0")))
    assert family and files() <= before
    assert eventually(lambda: me.run("true").returncode == 0 and groups() <= groups_before)


@pytest.mark.parametrize("tier", ["runsc", "qemu"])
def test_the_pool_hides_the_boot(me, request, tier):
    client = Client(me, *Tier(me, tier, request).flags, "--workspace", me.ws)
    assert eventually(lambda: len(descendants(client.process.pid)) > 2)
    # The spare counts only once the thread that has made it is done.
    assert eventually(lambda: len(os.listdir(f"/proc/{client.process.pid}/task")) == 1)
    booted = descendants(client.process.pid)[:3]
    me.write("ws/file", "written after the boot began")
    assert texts(client.run("cat file")) == ["written after the boot began"]
    assert eventually(lambda: not any(Path(f"/proc/{pid}").exists() for pid in booted))


@pytest.mark.parametrize("tier, advice", [("runsc", "runsc package"), ("qemu", "qemu-system-x86"), ("firecracker", "release")])
def test_a_missing_runtime_names_its_package(me, tier, advice):
    hide = 'for p in $(which -a runsc qemu-system-x86_64 firecracker); do mount --bind /dev/null $p; done; exec "$@"'
    me.prefix = ["unshare", "-rm", "sh", "-c", hide, "sh"]
    done = me.run("--host-root", "--runtime", tier, "true")
    assert done.returncode == 125 and advice in done.stderr


def test_a_vm_that_was_not_prepared_says_how(me):
    need("qemu-system-x86_64")
    assert "sbx-ctl vm prepare" in me.run("--runtime", "qemu", "true").stderr


def test_a_vm_is_small_offline_and_its_monitor_confined(me, request):
    script = "nproc; grep MemTotal /proc/meminfo | tr -dc 0-9; echo; grep -c : /proc/net/dev; sleep 30"
    process = me.start("sbx-run", *Tier(me, "qemu", request).flags, "sh", "-c", script)
    cpus, kibibytes, interfaces = (int(process.stdout.readline()) for _ in range(3))
    assert (cpus, interfaces) == (1, 1) and 200 << 10 < kibibytes <= 256 << 10
    monitor = Path(f"/proc/{descendants(process.pid)[2]}")
    assert b"microvm" in (monitor / "cmdline").read_bytes()
    assert all(line in (monitor / "status").read_text() for line in ("NoNewPrivs:\t1", "Seccomp:\t2", "CapEff:\t" + "0" * 16))
    assert (monitor / "net/dev").read_text().count(":") == 1 and str(me.home) not in (monitor / "mountinfo").read_text()


def test_a_vm_boots_a_stored_image(me, request):
    need("busybox")
    flags = Tier(me, "qemu", request).flags
    cache = me.top / "cache/libsandbox/vm-1"
    cache.parent.mkdir(parents=True)
    subprocess.run(["cp", "-a", "--sparse=always", me.env["XDG_CACHE_HOME"] + "/libsandbox/vm-1", cache], check=True)
    me.env["XDG_CACHE_HOME"] = str(me.top / "cache")
    me.host("mkdir bin; cp $(which busybox) bin; echo image > mark; tar -cf ../root.tar .")
    assert me.call("sbx-ctl", "image", "import", "root.tar", "tiny").returncode == 0
    argv = [*flags, "--image", "tiny", "/bin/busybox", "cat", "/mark"]
    assert "vm prepare --image tiny" in me.run(*argv).stderr
    assert "ready" in me.call("sbx-ctl", "vm", "prepare", "--image", "tiny").stderr
    assert me.run(*argv).stdout == "image\n"


def test_a_vm_overwrites_nothing_that_the_host_changed_meanwhile(me, request):
    me.host("for name in edited kept removed plain; do echo old > $name; done; ln removed twin")
    script = "echo up; read x; for name in edited made plain; do echo guest > $name; done; rm kept removed twin"
    process = me.start("sbx-run", *Tier(me, "qemu", request).flags, "--workspace", me.ws, "sh", "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "up\n"
    me.host("for name in edited kept made; do echo host > $name; done")
    assert "the host changed" in process.communicate("\n", timeout=60)[1] and process.returncode == 0
    assert {re.sub(r"-\w+$", "", path.name): path.read_text() for path in me.ws.iterdir()} == {
        "edited": "host\n", "kept": "host\n", "made": "host\n", "plain": "guest\n",
        "edited.sbx-from-vm": "guest\n", "made.sbx-from-vm": "guest\n"}


def test_a_vm_writes_nothing_beside_a_mounted_file(me, request):
    file = me.write("file", "old\n")
    process = me.start("sbx-run", *Tier(me, "qemu", request).flags, "--workspace", me.ws, "-v", f"{file}:/tmp/file",
                       "sh", "-c", "echo up; read x; echo guest > /tmp/file", stdin=subprocess.PIPE)
    assert process.stdout.readline() == "up\n"
    file.write_text("the host's\n")
    said = process.communicate("\n", timeout=60)[1]
    assert "its version is kept" in said and file.read_text() == "the host's\n"
    kept = Path(re.search(r"lies in (\S+)", said)[1])
    assert [path.read_text() for path in kept.iterdir()] == ["guest\n"] and not list(me.top.glob("file?*"))
    shutil.rmtree(kept)


def test_a_change_that_cannot_leave_the_vm_is_said(me, request):
    script = "echo ok > shallow; for i in $(seq 20); do n=$(printf %0250d $i); mkdir $n; cd -P $n; done; echo lost > deep"
    done = me.run(*Tier(me, "qemu", request).flags, "--workspace", me.ws, "sh", "-c", script)
    assert done.returncode == 125
    assert (me.ws / "shallow").read_text() == "ok\n" and "did not come back" in done.stderr and "too long" in done.stderr
    me.host("rm -rf 0*")


def test_gvisor_is_held_to_its_cpus_with_no_signal_to_the_command(box, request):
    """Stopping a process there is fatal: gVisor hangs up on its whole group as soon as another member is reaped."""
    script = ("trap 'echo hung up' HUP; trap 'echo continued' CONT; echo up; read x; "
              "for round in 1 2 3; do (true &); i=0; while [ $i -lt 10000 ]; do i=$((i + 1)); done; done; echo done")
    process = box.start("sbx-run", *Tier(box, "runsc", request).flags, "--cpus", "0.3", "--report", "report", "sh", "-c", script, stdin=subprocess.PIPE)
    assert process.stdout.readline() == "up\n"
    cpus_of_runsc = len(os.sched_getaffinity(descendants(process.pid)[2]))
    assert (process.communicate("\n")[0], process.returncode) == ("done\n", 0)
    report = json.loads((box.top / "report").read_text())
    rounded = any("rounded up" in note for note in report["degraded"])
    assert rounded == (report["enforcement"] == "fallback")
    assert cpus_of_runsc == 1 or not rounded
