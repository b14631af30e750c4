"""Runs some tests against one stand-in, inside the enclosure, and prints what became of each case as JSON.

Usage: trial.py STAND-IN BUILD PART PARTS TEST...
"""
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

import pytest

FOLDER = Path("/tmp/stand-in")
TRACE = FOLDER / "trace"
PROGRAMS = ["cli/sbx-run", "cli/sbx-ctl", "mcp/sbx-mcp"]
IDLE = {"refuses": 125, "silent": 0}
CASE_SECONDS = 150
MARK = "CASE "


def replace(program, script):
    (FOLDER / program).unlink()
    (FOLDER / program).write_text(f"#!/bin/sh\n{script}\n")
    (FOLDER / program).chmod(0o755)


def make_build(stand_in, build):
    """A folder like `build`, in which the programs are the stand-in."""
    for part in ("cli", "mcp", "lib", "tests"):
        (FOLDER / part).mkdir(parents=True)
        for path in (build / part).iterdir():
            (FOLDER / part / path.name).symlink_to(path)
    TRACE.touch()
    TRACE.chmod(0o666)
    if stand_in in IDLE:
        (FOLDER / "runs-nothing").touch()
        for program in PROGRAMS:
            replace(program, f"echo used >>{TRACE}; exit {IDLE[stand_in]}")
    elif stand_in == "unconfined":
        # sbx-ctl isolates no command, so it stays as it is.
        script = shutil.copy(Path(__file__).with_name("unconfined.py"), FOLDER)
        os.chmod(script, 0o644)
        for program in ("cli/sbx-run", "mcp/sbx-mcp"):
            name = Path(program).name
            (FOLDER / f"{name}.help").write_bytes(subprocess.check_output([build / program, "--help"]))
            replace(program, f'exec {sys.executable} -IS {script} {name} "$@"')


def read_faults():
    """What went wrong in the stand-in itself, during this case."""
    return [event for event in TRACE.read_text().splitlines() if event != "used"]


class Overdue(BaseException):
    pass


class Judge:
    """A pytest plugin. A case has "failed" only if its body failed, after the stand-in had been used."""

    def __init__(self, stand_in, part, parts):
        self.stand_in, self.part, self.parts = stand_in, part, parts

    def say(self, item, outcome, detail=""):
        result = {"case": item.name, "outcome": outcome, "detail": detail, "seconds": time.monotonic() - self.began}
        print("\n" + MARK + json.dumps(result), file=sys.__stdout__, flush=True)

    def pytest_collection_modifyitems(self, items):
        if self.stand_in == "real":
            items[:] = {item.originalname: item for item in reversed(items)}.values()
        items[:] = items[self.part::self.parts]
        if self.stand_in not in IDLE:
            for item in items:
                if item.path.parent.name == "guest":
                    item.add_marker(pytest.mark.skip(reason="only a guest may run its commands"))

    def on_tick(self, _, frame):
        if time.monotonic() > self.began + CASE_SECONDS:
            raise Overdue
        # The test clients would wait long for a server that has ended.
        was_in_client = self.in_client
        self.in_client = any(caller.f_code.co_filename.endswith("_client.py") for caller, _ in traceback.walk_stack(frame))
        server_ended = bool(read_faults()) or (self.stand_in in IDLE and TRACE.stat().st_size > 0)
        if server_ended and was_in_client and self.in_client:
            pytest.fail("no server answers")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self):
        TRACE.write_text("")
        self.began = time.monotonic()
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self):
        self.in_client = False
        signal.signal(signal.SIGALRM, self.on_tick)
        signal.setitimer(signal.ITIMER_REAL, 0.2, 0.2)
        yield
        signal.setitimer(signal.ITIMER_REAL, 0)

    def pytest_runtest_makereport(self, item, call):
        if call.when == "teardown" or (call.when == "setup" and not call.excinfo):
            return
        if not call.excinfo:
            return self.say(item, "passed")
        own = [entry for entry in call.excinfo.traceback if Path(entry.path) == item.path]
        place = f"{item.path.name}:{own[-1].lineno + 1}: " if own else ""
        detail = place + call.excinfo.exconly().splitlines()[0][:150]
        faults = read_faults()
        if call.excinfo.errisinstance(pytest.skip.Exception):
            self.say(item, "skipped", detail)
        elif call.when == "setup":
            self.say(item, "had a fixture error", detail)
        elif call.excinfo.errisinstance(Overdue):
            self.say(item, "did not end", detail)
        elif faults:
            self.say(item, "broke the stand-in", faults[0])
        elif TRACE.stat().st_size == 0 and self.stand_in != "real":
            self.say(item, "failed before the stand-in was used", detail)
        else:
            self.say(item, "failed", detail)


def main(stand_in, build, part, parts, *tests):
    os.umask(0o022)
    make_build(stand_in, Path(build))
    os.environ.update(SBX_BUILD=str(FOLDER), SBX_FAULT_STRIDE="37")
    status = pytest.main(["-q", "--tb=line", "--capture=sys", *tests], plugins=[Judge(stand_in, int(part), int(parts))])
    return status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
