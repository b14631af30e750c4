"""The report and the audit log are whole and true, wait for nobody, and fail the run when they are lost."""
import fcntl
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import PYTHON, SHRINK, SLOWNESS, eventually, landlock_abi
from mcp_client import Client, texts

MARKER = "[redacted]"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def restored(line, values):
    """The line's first word of the command, with each redaction undone from what the line says of it."""
    text = line["command"][0].encode()
    places = [(offset, values[entry["variable"]]) for entry in line["redactions"] for offset in entry["at"].get("/command/0", [])]
    pieces, done = [], 0
    for offset, value in sorted(places):
        assert text[offset:offset + len(MARKER)] == MARKER.encode()
        pieces += [text[done:offset], value.encode()]
        done = offset + len(MARKER)
    return b"".join(pieces + [text[done:]]).decode()


def test_the_audit_line_names_each_variable_and_each_redaction(box):
    log = box.top / "audit"
    values = {"TOKEN": "operator-secret", "PART": "touch hidden", "UNUSED": "never-typed"}
    client = Client(box, "--audit-log", log, "--env-file", box.write("env", "TOKEN=operator-secret\n"))
    command = "echo é [redacted] operator-secret; cd; touch hidden; ls"
    assert "hidden" in texts(client.run(command, env={"PART": values["PART"], "UNUSED": values["UNUSED"]}))[0]
    (line,) = lines(log)
    assert not any(value in log.read_text() for value in values.values())
    assert line["command"] == ["echo é [redacted] [redacted]; cd; [redacted]; ls"] and line["version"] == 1
    assert [(each["name"], each["from"]) for each in line["variables"]] == [("TOKEN", "operator"), ("PART", "call"), ("UNUSED", "call")]
    assert [each["variable"] for each in line["redactions"]] == ["TOKEN", "PART"]
    assert restored(line, values) == command


def test_a_variable_that_runs_code_is_logged_with_its_value(box):
    log = box.top / "audit"
    client = Client(box, "--audit-log", log, "--workspace", box.ws, "-e", "TOKEN=operator-secret")
    client.run("true", env={"BASH_ENV": "$(touch x operator-secret)"})
    assert {"name": "BASH_ENV", "from": "call", "value": "$(touch x [redacted])"} in lines(log)[0]["variables"]
    assert "operator-secret" not in log.read_text()


def test_the_audit_line_says_where_a_command_ran_and_that_it_had_input(box):
    log = box.top / "audit"
    assert Client(box, "--audit-log", log).text("sh", cwd="/usr", stdin="pwd\n") == "/usr"
    assert (lines(log)[0]["workdir"], lines(log)[0]["input_bytes"]) == ("/usr", 4)


def test_a_command_line_cannot_break_or_disguise_its_audit_line(box):
    log, word = box.top / "audit", 'a\n\u2028\x85{"version":1}\x9b2K\u202e'
    assert box.run("--audit-log", log, "true", word).returncode == 0
    assert log.read_text()[:-1].isprintable() and [line["command"] for line in lines(log)] == [["true", word]]


def test_many_values_are_redacted_from_a_long_command(me):
    """Comparing each value at each byte would take 10^10 steps, and the client would give up."""
    log = me.top / "audit"
    values = {f"V{number}": f"aaaaaaaaaaaa{number:05}" for number in range(8000)}
    client = Client(me, "--audit-log", log, "--env-file", me.write("env", "".join(f"{name}={value}\n" for name, value in values.items())))
    command = "# " + "a" * (15_000_000 // SHRINK) + " ".join(values.values())
    client.run(command)
    (line,) = lines(log)
    assert len(line["redactions"]) == len(values) and restored(line, values) == command


@pytest.mark.parametrize("lock", ["flock(log, LOCK_EX)", "lockf(log, LOCK_SH)"])
def test_a_job_that_locks_the_audit_log_holds_up_nobody(box, lock):
    log = box.ws / "audit"
    flags = ["--workspace", box.ws, "--audit-log", log]
    client = Client(box, *flags)
    holder = f"from fcntl import *; import time; log = open('audit'); {lock}; open('held', 'w'); time.sleep(600)"
    client.post_run(f'{PYTHON} -c "{holder}"', timeout_seconds=600)
    assert eventually((box.ws / "held").exists)
    assert client.text("echo served") == "served"
    assert box.run(*flags, "true").returncode == 0
    assert [line["command"] for line in lines(log)] == [["echo served"], ["true"]]


@pytest.mark.parametrize("option", ["--report", "--audit-log"])
def test_a_fifo_lease_or_second_name_in_a_records_place_is_refused(box, option):
    box.ok("mkfifo fifo read-fifo; touch leased linked; ln linked alias", "--workspace", box.ws)
    reader = os.open(box.ws / "read-fifo", os.O_RDONLY | os.O_NONBLOCK)
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    try:
        with open(box.ws / "leased") as leased:
            fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            for name, why in [("fifo", "regular file"), ("read-fifo", "regular file"), ("leased", "a lease"), ("linked", "one name")]:
                done = box.call("sbx-run", "--workspace", box.ws, option, box.ws / name, "echo", "ran")
                assert (done.returncode, done.stdout) == (125, "") and why in done.stderr
    finally:
        signal.signal(signal.SIGIO, before)
        os.close(reader)


def test_lines_stay_whole_while_several_servers_append_to_a_locked_log(box):
    log = box.write("audit", "")
    clients = [Client(box, "--audit-log", log) for _ in range(3)]

    def work(client):
        for _ in range(5):
            client.run("# " + "x" * 200_000)
    with open(log) as held, ThreadPoolExecutor(3) as pool:
        fcntl.flock(held, fcntl.LOCK_EX)
        list(pool.map(work, clients))
    assert [len(line["command"][0]) for line in lines(log)] == [200_002] * 15


def test_a_command_cannot_change_the_audit_log_in_its_workspace(box):
    attacks = ["echo {} >> logs/audit", ": > logs/audit", "ln logs/audit alias", "mv logs/audit logs/old", "rm logs/audit", "mv logs old"]
    script = "; ".join(f"({attack}) 2>/dev/null && echo done || echo refused" for attack in attacks)
    log = box.write("ws/logs/audit", '{"earlier": true}\n')
    assert box.ok(script, "--workspace", box.ws, "--audit-log", log).split() == ["refused"] * len(attacks)
    assert lines(log)[0] == {"earlier": True} and len(lines(log)) == 2
    assert box.ok(script.replace("rm logs/audit", "rm logs/old"), "--workspace", box.ws).split() == ["done"] * len(attacks)


@pytest.mark.parametrize("attack", [": > audit", "rm audit; echo {} > audit"])
def test_a_log_that_was_cut_or_replaced_fails_the_run(box, attack):
    log = box.write("ws/audit", '{"earlier": true}\n')
    done = box.sh(attack, "--workspace", box.ws, "--unprotect", ".", "--audit-log", log)
    assert done.returncode == done.report["exit_code"] == 125 and "replaced or cut short" in done.stderr
    assert lines(log)[-1]["report"] == done.report


@pytest.mark.skipif(landlock_abi() < 2, reason="the landlock tier needs Landlock ABI 2")
def test_records_that_a_tier_cannot_protect_are_rewritten_or_warned_of(box):
    done = box.call("sbx-run", "--runtime", "landlock", "--host-root", "--workspace", box.ws, "--report", box.ws / "report",
                    "--audit-log", box.ws / "audit", "sh", "-c", "rm report && echo forged > report && exit 3")
    assert done.returncode == lines(box.ws / "report")[0]["exit_code"] == 3
    assert "audit-log: commands can write to it" in done.stderr


@pytest.fixture(params=["full device", "closed pipe"])
def sink(request):
    """A standard output that takes nothing."""
    if request.param == "full device":
        fd = os.open("/dev/full", os.O_WRONLY)
    else:
        reader, fd = os.pipe()
        os.close(reader)
    yield fd
    os.close(fd)


@pytest.mark.parametrize("lost, kept", [("--report", "--audit-log"), ("--audit-log", "--report")])
@pytest.mark.parametrize("place", ["record", "/dev/stderr"])
def test_a_lost_record_fails_the_run_and_the_other_says_so(box, sink, lost, kept, place):
    done = box.call("sbx-run", lost, "/dev/stdout", kept, place, "true", stdout=sink)
    assert done.returncode == 125 and f"(check {lost})" in done.stderr
    text = (box.top / place).read_text() if place == "record" else done.stderr
    told = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
    # A log that is a stream has been sent its line before the report fails, and gets a second one.
    assert len(told) == (2 if (kept, place) == ("--audit-log", "/dev/stderr") else 1)
    assert told[-1].get("report", told[-1])["exit_code"] == 125


def test_a_record_past_the_file_size_limit_leaves_no_part_behind(box):
    """The limit also applies to the memory files that start a command, so it is set while one runs."""
    log, report = box.top / "audit", box.top / "report"
    client = Client(box, "--audit-log", log, "--report", report, "--workspace", box.ws)
    session = client.session()
    client.run("true", session=session)
    assert lines(report)[0]["exit_code"] == 0
    before = log.read_bytes()
    for size, left in [(len(before) + 100, [125]), (100, [])]:
        client.post_run("touch waiting; while test -e waiting; do sleep 0.01; done", session=session)
        assert eventually((box.ws / "waiting").exists)
        box.host(f"prlimit --pid {client.process.pid} --fsize={size}: && rm waiting")
        result = client.receive()["result"]
        assert result["structuredContent"]["exit_code"] == 125 and "file too large" in " ".join(texts(result))
        assert log.read_bytes() == before and [line["exit_code"] for line in lines(report)] == left
        box.host(f"prlimit --pid {client.process.pid} --fsize=unlimited:")


def test_a_full_disk_leaves_whole_records_or_none(box):
    (box.top / "disk").mkdir()
    script = """mount -t tmpfs -o size=16k none disk
        "$0" --host-root --audit-log disk/audit true
        cat /dev/zero 2>/dev/null | head -c 16k > disk/filler || true
        "$0" --host-root --audit-log disk/audit --report /dev/stdout true "$1" || echo $?
        "$0" --host-root --report disk/report true || echo $?
        cat disk/audit disk/report"""
    done = box.call("unshare", "-Urm", "sh", "-ec", script, box.programs / "sbx-run", "x" * 9000)
    report, first, second, line = map(json.loads, done.stdout.splitlines())
    assert (report["exit_code"], first, second, line["command"]) == (125, 125, 125, ["true"])
    assert done.stderr.count("no space left") == 2


def test_an_older_report_is_gone_before_the_command_starts(box):
    report = box.write("report", '{"exit_code": 0}\n')
    process = box.start("sbx-run", "--report", report, "sh", "-c", "echo started; exec sleep 600")
    assert process.stdout.readline() == "started\n"
    process.kill()
    process.wait()
    assert report.read_text() == ""


def test_a_run_that_is_refused_for_its_report_is_still_audited(box):
    done = box.call("sbx-run", "--report", "missing/report", "--audit-log", "audit", "true")
    assert done.returncode == lines(box.top / "audit")[0]["report"]["exit_code"] == 125


def test_a_stuck_or_absent_reader_fails_the_run_instead_of_holding_it(box):
    box.host("mkfifo ../stuck ../absent")
    reader = os.open(box.top / "stuck", os.O_RDONLY | os.O_NONBLOCK)
    try:
        stuck = box.start("sbx-run", "--audit-log", "stuck", "--report", "report", "true", "x" * 100_000)
        absent = box.start("sbx-run", "--report", "absent", "true")
        for process, why in [(stuck, "has taken nothing"), (absent, "nobody reads it")]:
            assert why in process.communicate(timeout=30 * SLOWNESS)[1] and process.returncode == 125
    finally:
        os.close(reader)
    assert lines(box.top / "report")[0]["exit_code"] == 125


def test_a_slow_reader_gets_whole_lines_from_several_runs(box):
    box.host("mkfifo ../pipe")
    with open(box.top / "pipe", "r+b", buffering=0) as pipe:
        runs = [box.start("sbx-run", "--audit-log", "pipe", "true", letter * 100_000, stderr=subprocess.STDOUT) for letter in "abc"]
        taken = [json.loads(pipe.readline())["command"][1] for _ in runs]
    assert sorted(taken) == [letter * 100_000 for letter in "abc"] and [run.wait() for run in runs] == [0] * 3
