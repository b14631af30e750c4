"""Every hint is true: with the option that it names, the command succeeds."""
import re

import pytest
from conftest import PYTHON, need
from host_helpers import in_own_namespaces
from mcp_client import Client

THREADS = f"{PYTHON} -c 'import threading, time; [threading.Thread(target=time.sleep, args=(0.3,)).start() for _ in range(40)]'"
# The script, its options, the words that the hint must have, and what the user puts in place of a word in capitals.
CASES = {
    "memory": (f"exec {PYTHON} -c 'import time; a = b\"x\" * (100 << 20); time.sleep(0.5)'", "--memory 48m", "--memory", "--memory 256m"),
    "java": ("echo 'class A {{ static byte[] a = new byte[150 << 20]; public static void main(String[] b) {{}} }}' > A.java; java A.java",
             "--cpus 0", "--memory", "--memory 2g"),
    "processes": (THREADS, "--pids-limit 20", "--pids-limit", "--pids-limit 100"),
    "time": ("sleep 0.3", "--timeout 0.1", "--timeout", "--timeout 60"),
    "full": ("head -c 3M /dev/zero > /tmp/a", "--tmpfs /tmp:size=1m", "--tmpfs /tmp:size=SIZE", "--tmpfs /tmp:size=8m"),
    "noexec": ("cd /tmp; cp /bin/true a.out; ./a.out", "", "--tmpfs /tmp:exec", None),
    "noexec in /var/tmp": ("cp /bin/true /var/tmp; /var/tmp/true", "", "--tmpfs /var/tmp:exec", None),
    "read-only root": ("mkdir -p /data/a", "", "--tmpfs DST", "--tmpfs /data"),
    "read-only workspace": ("touch {ws}/a", "--workspace {ws}:ro", "--workspace {ws}:rw", None),
    "read-only volume": ("touch /d/a", "-v {ws}:/d:ro", "-v without :ro", "-v {ws}:/d"),
    "protected": ("echo x > .envrc", "--workspace {ws} --protected read-only", "--unprotect .envrc", None),
    "missing": ("cat {top}/data/table", "", "-v {top}/data/table:{top}/data/table:ro", None),
    "no workspace": ("cat table", "", "--workspace .", None),
    "program": ("tool", "", "--toolchain path", None),
    "toolchain": ("crate", "", "--toolchain rust", None),
    "terminal": ("echo x > /dev/tty", "", "-t", None),
    "unshare": ("unshare -Urm true", "", "--security-opt nesting", None),
    "bwrap": ("bwrap --ro-bind / / true", "", "--security-opt nesting", None),
    "sbx": ("{programs}/sbx-run true", "-v {programs}:{programs}:ro", "--security-opt nesting", None),
    "unshare with no filter": ("unshare -Urm true", "--security-opt seccomp=unconfined", "--security-opt nesting", None)}


def only_hint(done):
    assert done.returncode != 0
    (hint,) = done.report.get("hints", []) + ([done.report["message"]] if "message" in done.report else [])
    return hint


@pytest.mark.parametrize("name", CASES)
def test_the_option_in_a_hint_makes_the_command_succeed(box, name):
    need(*{"bwrap": ["bwrap"], "java": ["javac"]}.get(name, []))
    for path in ("data/table", "ws/.envrc", "home/bin/tool", "home/.cargo/bin/crate"):
        box.write(path, "#!/bin/sh\n", 0o755)
    box.env["PATH"] += f":{box.home}/bin:{box.home}/.cargo/bin"
    script, flags, named, filled = (text and text.format(**vars(box)) for text in CASES[name])
    assert re.search(f"[ (]{re.escape(named)}([ ),]|$)", only_hint(box.sh(script, *flags.split(), cwd=box.top / "data")))
    box.ok(script, *flags.split(), *(filled or named).split(), cwd=box.top / "data")


def test_a_service_of_the_host_is_reached_with_the_hinted_option(box):
    need("curl")
    in_own_namespaces(box, ["-n"], "ip link set lo up")
    server = box.start(PYTHON, "-um", "http.server", "-b", "127.0.0.1", 4873)
    assert "Serving" in server.stdout.readline()
    script = "curl -fsS localhost:4873"
    assert "add --allow-host localhost:4873)" in only_hint(box.sh(script))
    assert "home/" in box.ok(script, "--allow-host", "localhost:4873")


def test_a_server_of_another_session_is_explained(box):
    need("curl")
    client = Client(box)
    first, second = client.session(), client.session()
    serve = f"{PYTHON} -m http.server 4873 >/dev/null 2>&1 & curl -fs --retry 50 --retry-all-errors --retry-delay 1 localhost:4873 -o /dev/null"
    assert client.run(serve, session=first)["structuredContent"]["exit_code"] == 0
    assert "in the same session" in client.run("curl -sS localhost:4873", session=second)["structuredContent"]["notes"]


def test_a_rename_from_tmp_works_with_the_hinted_variable(box):
    script = f"{PYTHON} -c 'import os, tempfile; os.rename(tempfile.mkstemp()[1], \"result\")'"
    assert "set TMPDIR to a folder beside the target" in only_hint(box.sh(script, "--workspace", box.ws))
    box.ok(script, "--workspace", box.ws, "-e", f"TMPDIR={box.ws}")


def test_a_part_of_a_repository_works_with_the_hinted_options(box):
    box.repository()
    box.host("mkdir part")
    assert f"repository {box.ws} (make that the --workspace, and add --workdir {box.ws}/part)" in only_hint(
        box.sh("git log", "--workspace", box.ws / "part"))
    assert "first" in box.ok("git log", "--workspace", box.ws, "--workdir", box.ws / "part")


@pytest.mark.parametrize("program, script, words", [("apt-get", "apt-get install -y ed", "install the package on the host"),
                                                    ("busybox", "busybox ping -c 1 127.0.0.1", "only TCP")])
def test_what_no_option_mends_is_said(box, program, script, words):
    need(program)
    assert words in only_hint(box.sh(script))


def test_only_a_failure_with_no_other_hint_points_to_learning(box):
    assert "--learn FILE" in only_hint(box.sh("echo it broke >&2; exit 1"))
    assert box.sh("test -e absent").stderr == box.sh("echo fine >&2").stderr.replace("fine\n", "") == ""


@pytest.mark.parametrize("name", ["processes", "read-only root", "missing"])
def test_a_wrapped_server_that_ends_gets_the_same_hint(box, name):
    box.write("data/table", "", 0o644)
    script, flags, named, filled = (text and text.format(**vars(box)) for text in CASES[name])
    server = ["--", "sh", "-ec", f"""read request; {script}; echo '{{"jsonrpc": "2.0", "id": 1, "result": {{}}}}'; cat"""]
    answers = []
    for options in (flags.split(), flags.split() + (filled or named).split()):
        process = box.start("sbx-mcp", *options, *server, stdin=-1)
        print('{"jsonrpc": "2.0", "id": 1, "method": "ping"}', file=process.stdin, flush=True)
        answers.append(process.stdout.readline())
    assert named in answers[0] and "socket" not in answers[0] and '"result"' in answers[1]
