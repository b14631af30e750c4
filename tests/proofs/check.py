"""Checks that every test which docs/security.md cites is able to fail.

Each of its cases must fail against each stand-in for the programs, unless exceptions.txt says why it cannot:

    refuses      runs nothing, and exits with 125
    silent       runs nothing, and exits with 0
    unconfined   runs the command with no isolation

All of it happens in an enclosure. So that the enclosure is not what makes a test fail, the test's first case must not
fail there with the real programs.
"""
import argparse
import collections
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trial import MARK

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
TRIAL_SECONDS = 900
# How many enclosures share the cases. Most of the time goes to waiting.
PARTS = {"unconfined": 3, "real": 1, "refuses": 1, "silent": 1}


def locate(names):
    """Each name as pytest wants it."""
    places = collections.defaultdict(list)
    for path in sorted([*SOURCE.glob("tests/system/test_*.py"), *SOURCE.glob("tests/guest/test_*.py")]):
        for name in re.findall(r"^def (test_\w+)\(", path.read_text(), re.M):
            places[name].append(f"{path.relative_to(SOURCE / 'tests')}::{name}")
    for name in names:
        if len(places[name]) != 1:
            sys.exit(f"{name} must be defined once in tests/system or tests/guest, and is {len(places[name])} times")
    return [places[name][0] for name in names]


def read_exceptions():
    """Pairs of a stand-in and a pattern."""
    pairs, has_reason = [], False
    for line in (HERE / "exceptions.txt").read_text().splitlines():
        if not line or line.startswith("#"):
            has_reason = bool(line)
            continue
        stand_in, _, name = line.partition(" ")
        if not has_reason or stand_in not in PARTS:
            sys.exit(f"exceptions.txt: '{line}' must start with a stand-in, and follow a comment that says why")
        pairs.append((stand_in, name))
    return pairs


def run_trial(stand_in, part, build, tests):
    kept = [SOURCE, build, *SOURCE.parent.glob("shared"), *Path("/var/tmp").glob("libsandbox-test-vm-0-*")]
    argv = [sys.executable, "-B", HERE / "enclosure.py", TRIAL_SECONDS, *kept, "--",
            sys.executable, "-B", HERE / "trial.py", stand_in, build, part, PARTS[stand_in], *tests]
    done = subprocess.run(list(map(str, argv)), cwd=SOURCE / "tests", env={"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "LANG": "C.UTF-8"},
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if done.returncode != 0:
        sys.exit(f"{done.stdout[-4000:]}\nThe trial of '{stand_in}' ended with status {done.returncode}.")
    return [dict(json.loads(line[len(MARK):]), stand_in=stand_in) for line in done.stdout.splitlines() if line.startswith(MARK)]


def name_of_test(case):
    return case.partition("[")[0]


def matches(pattern, case):
    if pattern.endswith("*"):
        return case.startswith(pattern[:-1])
    return pattern in (case, name_of_test(case))


def describe(result):
    return f"{result['stand_in']}: {result['case']} {result['outcome']} ({result['seconds']:.1f} s)  {result['detail']}".rstrip()


def find_faults(names, results, exceptions):
    faults, needed = [], set()
    for result in results:
        expected = ("passed", "skipped") if result["stand_in"] == "real" else ("failed",)
        if result["outcome"] in expected:
            continue
        excuses = {(stand_in, pattern) for stand_in, pattern in exceptions if stand_in == result["stand_in"] and matches(pattern, result["case"])}
        needed |= excuses
        if not excuses:
            faults.append(describe(result))
    tried = {(result["stand_in"], name_of_test(result["case"])) for result in results}
    faults += [f"{stand_in}: {name} was not tried" for stand_in in PARTS for name in names if (stand_in, name) not in tried]
    return faults + [f"exceptions.txt: '{stand_in} {name}' is not needed" for stand_in, name in exceptions if (stand_in, name) not in needed]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("names", nargs="*", metavar="TEST", help="check only these tests, cited or not, and show where each case failed")
    given = parser.parse_args()
    if os.getuid() != 0:
        sys.exit("The enclosure needs root.")
    names = given.names or list(dict.fromkeys(re.findall(r"\btest_\w+\b(?!\.py)", (SOURCE / "docs/security.md").read_text())))
    if not names:
        sys.exit("docs/security.md cites no test")
    tests = locate(names)
    exceptions = [(stand_in, name) for stand_in, name in read_exceptions() if not given.names or name_of_test(name) in names]

    with ThreadPoolExecutor(sum(PARTS.values())) as pool:
        trials = [pool.submit(run_trial, stand_in, part, given.build.resolve(), tests) for stand_in, parts in PARTS.items() for part in range(parts)]
    results = [result for trial in trials for result in trial.result()]
    if given.names:
        print(*sorted(map(describe, results)), "", sep="\n")
    print("The slowest:", *map(describe, sorted(results, key=lambda result: -result["seconds"])[:3]), sep="\n  ")
    faults = find_faults(names, results, exceptions)
    for fault in sorted(faults):
        print("WRONG", fault)
    print(f"proofs: {len(names)} tests, {len(results)} trials of their cases, {len(exceptions)} exceptions, {len(faults)} wrong")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
