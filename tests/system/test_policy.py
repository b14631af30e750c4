"""Policy files, profiles, violations, hints and the audit log."""
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import IN_GUEST, PYTHON, SLOWNESS, need, shared_file

CONNECT = "import socket; socket.socket().connect(('198.51.100.7', 80))"
SAVED = {"bom": lambda t: b"\xef\xbb\xbf" + t.encode(), "utf-16": lambda t: t.encode("utf-16"),
         "crlf": lambda t: t.replace("\n", "\r\n").encode(), "utf-16-be": lambda t: t.encode("utf-16-be")}


def printed(box, *flags, **how):
    done = box.call("sbx-run", *flags, "--print-policy", **how)
    assert done.returncode == 0, done.stderr
    return done.stdout


def profile(box, rules, name="profile.json"):
    text = json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules}, indent=1)
    return ["--security-opt", f"seccomp={box.write(name, text)}"]


def test_flags_outrank_the_file_which_outranks_the_preset(me):
    path = me.write("sub/p.json", '{"version": 1, "preset": "build", "memory": "1g", "cpus": 3, '
                                  '"workspace": "../ws"}')
    policy = json.loads(printed(me, "--cpus", "1", "--policy", path))
    assert (policy["cpus"], policy["memory"], policy["pids-limit"]) == ("1", "1g", "1024")
    assert policy["workspace"] == f"{me.top}/sub/../ws:rw"


def test_printed_policy_gives_itself_back_without_secrets(me):
    flags = ["--preset", "strict", "--workspace", "ws", "-e", "TOKEN", "-e", "A=b", "-t",
             "--allow-host", "@npm", "--tmpfs", "/tmp:size=1m", "-v", "./ws:/x:ro"]
    first = printed(me, *flags, env={"TOKEN": "SECRET"})
    assert "SECRET" not in first and json.loads(first)["workspace"].endswith(":ro")
    assert printed(me, "--policy", me.write("home/p.json", first)) == first


@pytest.mark.parametrize("form", SAVED)
def test_files_load_however_they_were_saved(me, form):
    save = SAVED[form]
    policy = me.write("p.json", save('{\n"version": 1,\n"hostname": "h"\n}\n'))
    variables = me.write("vars", save("A=é\nB=2\n"))
    rules = me.write("s.json", save('{"defaultAction": "SCMP_ACT_ALLOW",\n"syscalls": [{"names": '
                                    '["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]}\n'))
    assert me.ok("! mkdir x; echo $(hostname) $A $B.", "--policy", policy, "--env-file", variables,
                 "--security-opt", f"seccomp={rules}") == "h é 2.\n"


@pytest.mark.parametrize("text, named", [
    ('{"version": 1, "memroy": "1g"}', "memory"), ('{"memory": "1g"}', "version"),
    ('{"version": 2}', "newer"), ('{"version": 1, "memory": ["1g"]}', "memory"),
    ('{"version": 1, "hide": ["a"], "hide": ["b"]}', "twice"), ('{"version": 1,\n}', "line 2"),
    ('{"version": 1, "hide": ' + "[" * 40 + "]" * 40 + "}", "32"),
    ('{"version": 1}' + " " * (1 << 20), "1 MiB"), ('{"version": 1} x', "JSON"), ("", "JSON"),
], ids=range(10))
def test_a_bad_policy_file_is_named(me, text, named):
    done = me.run("--policy", me.write("p.json", text), "true")
    assert done.returncode == 125 and named in done.stderr and "p.json" in done.stderr


def test_dockers_profile_loads_unchanged(box):
    path = box.write("docker.json", shared_file("seccomp/docker-default.json").read_bytes())
    done = box.sh(f"{PYTHON} -c 'print(1)'; unshare -U true", "--security-opt", f"seccomp={path}")
    assert done.stdout == "1\n" and done.report["violations"][0]["syscall"] == "sys_unshare"


def test_unknown_names_are_skipped_only_where_that_is_safe(me):
    assert me.run(*profile(me, [{"names": ["nope"], "action": "SCMP_ACT_ALLOW"}]), "true").returncode == 0
    done = me.run(*profile(me, [{"names": ["mkdri"], "action": "SCMP_ACT_ERRNO"}]), "true")
    assert done.returncode == 125 and "mkdri" in done.stderr


def test_actions_and_errnos(box):
    def mkdir(**rule):
        return box.run(*profile(box, [dict(names=["mkdir", "mkdirat"], **rule)]), "mkdir", "x")
    assert "No space" in mkdir(action="SCMP_ACT_ERRNO", errnoRet=28).stderr
    assert mkdir(action="SCMP_ACT_KILL_PROCESS").returncode == 159
    assert mkdir(action="SCMP_ACT_LOG").returncode == 0


def test_the_profile_cache_follows_content_and_is_out_of_reach(box):
    flags = profile(box, [])
    cache = box.home / ".cache/libsandbox/seccomp"
    done = box.sh("mkdir -p .cache/libsandbox/seccomp; touch .cache/libsandbox/seccomp/x", "--workspace", box.home)
    assert "taken back" in done.stderr and not cache.exists()
    box.ok("mkdir x", *flags)
    entry, = cache.iterdir()
    stamp = entry.stat().st_mtime_ns
    assert box.sh(f"echo > {entry} || mv .cache other", "--workspace", box.home, *flags).returncode != 0
    assert entry.stat().st_mtime_ns == stamp
    entry.write_bytes(entry.read_bytes()[:-8])
    box.ok("mkdir x", *flags)
    box.ok("! mkdir x", *profile(box, [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]))


def test_attempts_to_leave_are_reported_and_counted(box):
    done = box.py("""
import socket as s
def attempt(call):
    try: call()
    except OSError: pass
for _ in range(3): attempt(lambda: s.socket().connect(("198.51.100.7", 80)))
attempt(lambda: s.socket(s.AF_INET6).connect(("2001:db8::1", 443)))
attempt(lambda: s.socket(type=s.SOCK_DGRAM).sendto(b"x", ("198.51.100.8", 53)))
attempt(lambda: s.socket(type=s.SOCK_DGRAM).connect(("198.51.100.9", 80)))
attempt(lambda: s.gethostbyname("Leak.Example.org"))""")
    assert (done.returncode, done.stderr) == (0, "")
    assert [(v.get("syscall"), v.get("destination_ip", v.get("destination_host")),
             v.get("destination_port"), v["count"]) for v in done.report["violations"]] == [
        ("sys_connect", "198.51.100.7", 80, 3), ("sys_connect", "2001:db8::1", 443, 1),
        ("sys_sendto", "198.51.100.8", 53, 1), (None, "leak.example.org", None, 1)]
    assert "--allow-host 198.51.100.7:80" in box.py(CONNECT).stderr


def test_many_violations_make_a_small_report(me):
    count = 2000 if IN_GUEST else 100000
    done = me.run(*me.with_probe, "--cpus", 0, me.probe, "call", count, 250)
    assert [v["count"] for v in done.report["violations"]] == [count]
    done = me.py("import socket\nfor p in range(1, 500): socket.socket().connect_ex(('192.0.2.1', p))")
    assert len(done.report["violations"]) == 64 and "435 more" in str(done.report["degraded"])


def test_on_violation_error_ends_the_sandbox_at_once(box):
    done = box.py(f"try: exec({CONNECT!r})\nfinally: print('went on')", "--on-violation", "error")
    assert (done.returncode, done.stdout, done.report["outcome"]) == (159, "", "violation")


def test_without_a_listener_the_report_says_so(me):
    outer = ["--runtime", "landlock", "--host-root", "--security-opt", "seccomp=unconfined",
             "--pids-limit", 0, "-v", "/tmp:/tmp", me.programs / "sbx-run", "--runtime", "landlock",
             "--host-root", "--report", "/dev/stdout"]
    done = me.run(*outer, "true")
    assert "no seccomp listener" in done.stdout, done.stderr
    done = me.run(*outer, "--on-violation", "error", "echo", "ran")
    assert done.returncode == 125 and "ran" not in done.stdout


def test_strict_has_socket_pairs_only_and_a_read_only_workspace(box):
    strict = ["--preset", "strict", "--workspace", box.ws]
    done = box.py("import asyncio, time, getpass, pwd, os\npwd.getpwuid(os.getuid())\n"
                  "asyncio.run(asyncio.to_thread(time.sleep, 0.3)); print('woke')", *strict)
    assert (done.stdout, done.report["violations"]) == ("woke\n", [])
    assert box.py("import socket; socket.socket()", *strict).returncode == 159
    assert box.py("import socket; socket.socket()", *strict, "--allow-host", "a.test").returncode == 0
    assert box.py("import ctypes; ctypes.CDLL(None).ptrace(0, 0, 0, 0)", *strict).returncode == 159
    assert "read-only" in box.sh("touch x", *strict).stderr
    box.ok("touch x", "--preset", "strict", "--workspace", f"{box.ws}:rw")


def test_node_runs_under_strict(box):
    need("node")
    done = box.run("--preset", "strict", "node", "-p",
                   "child_process.execSync('echo ' + os.userInfo().uid) + ''")
    assert (done.stdout.strip(), done.report["violations"]) == (str(box.uid), [])


@pytest.mark.parametrize("script, hint", [
    ("touch /usr/x", "/usr/x is read-only"), ("cat {top}/other", "is not visible"),
    ("cp /bin/true /tmp/a && /tmp/a", "/tmp is noexec"),
    ("head -c 70M /dev/zero > /tmp/x", "--tmpfs /tmp:size"),
    ("getent hosts example.org", "--allow-host example.org"),
    ("for i in $(seq 80); do sleep 60 & done", "--pids-limit"),
])
def test_a_failure_gets_one_hint_and_success_none(box, script, hint):
    box.write("other", "x")
    script = script.format(top=box.top)
    hints = [line for line in box.sh(script).stderr.splitlines() if line.startswith("sbx-run: ")]
    assert len(hints) == 1 and hint in hints[0]
    # A process that is still starting at the end would rightly get a note.
    assert "sbx-run: " not in box.sh(f"({script}) || true; exec sleep {0.1 * SLOWNESS}").stderr


def test_the_audit_log_has_whole_lines_and_no_values(box):
    log = box.top / "audit"
    flags = ["--audit-log", log, "--name", "n", "-e", "A=SECRET-1", "-e", "B"]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: box.run(*flags, "echo", "SECRET-2", "x" * 9000,
                                        env={"B": "SECRET-2"}), range(16)))
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert len(lines) == 16 and "SECRET" not in log.read_text()
    assert lines[0]["name"] == "n" and lines[0]["command"][0] == "echo" and lines[0]["time"]
    assert lines[0]["policy"]["env"] == ["A", "B"] and lines[0]["report"]["exit_code"] == 0


def test_a_report_in_the_workspace_cannot_be_forged_or_redirected(box):
    target = box.write("precious", "kept")
    flags = ["sbx-run", "--workspace", box.ws, "--report"]
    box.call(*flags, box.ws / "r", "sh", "-c", f"rm r; echo forged > r; ln -s {target} next; exit 3")
    assert json.loads((box.ws / "r").read_text())["exit_code"] == 3
    assert box.call(*flags, box.ws / "next", "true").returncode == 125
    assert target.read_text() == "kept"
