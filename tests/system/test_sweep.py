"""Debian's programs each do a small job, with the same result outside and inside. sweep.txt has the jobs."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import SHRINK, Box
from host_helpers import in_own_network


def jobs():
    text = Path(__file__).with_name("sweep.txt").read_text()
    for name, is_quick, packages, script in re.findall(r"^== ([^:*]+)(\*?): (.*)\n((?:[^=\n].*\n)+)", text, re.M):
        if is_quick or SHRINK == 1:
            yield pytest.param(packages.split(), script, id=name)


def need_packages(packages):
    if not shutil.which("dpkg-query"):
        pytest.skip("the jobs are for Debian's packages")
    for package in packages:
        if subprocess.run(["dpkg-query", "-Wf", "${db:Status-Status}", package], capture_output=True).stdout != b"installed":
            pytest.skip(f"{package} is not installed (./dev sweep installs it)")


@pytest.fixture
def person(programs):
    """Databases refuse root, and want a user with a name, which "nobody" is on every Debian."""
    if os.getuid() != 0:
        pytest.skip("making the test network needs root")
    box = Box(programs, 65534)
    in_own_network(box)
    yield box
    box.close()


def outcome(box, *wrapper, script):
    """Each job starts with an empty workspace and home."""
    for folder in (box.ws, box.home):
        shutil.rmtree(folder)
        folder.mkdir()
    box.own(box.top)
    done = box.call(*wrapper, "sh", "-ec", script, cwd=box.ws)
    assert done.returncode == 0 and "sbx-run: " not in done.stderr, done.stderr
    return done.stdout, sorted(os.listdir(box.ws))


@pytest.mark.parametrize("packages, script", jobs())
def test_a_program_does_its_job_as_outside(person, packages, script):
    need_packages(packages)
    outside = outcome(person, script=script)
    assert outside[0].strip()
    assert outcome(person, "sbx-run", "--preset", "build", "--workspace", ".", "--", script=script) == outside
