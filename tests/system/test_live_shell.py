"""sbx-sh, called in each of the ways that agents call a shell."""
import json
import os

import pytest
from conftest import PYTHON, eventually, processes


@pytest.fixture
def sh(live):
    def call(*argv, program="sbx-sh", env=None, cwd=live.box.ws, **options):
        return live.box.call(program, *argv, env={"SBX_SESSION": live.name, **(env or {})}, cwd=cwd, **options)
    return call


def test_tmp_and_servers_carry_over_and_the_directory_is_the_callers(live, sh):
    box = live.box
    secret = box.write("home/secret", "SECRET")
    done = sh("-c", f"mkdir sub; echo kept > /tmp/f; cd /tmp; {PYTHON} -m http.server 8123 > /dev/null 2>&1 & exit 5")
    assert (done.returncode, done.stderr) == (5, "") and (box.ws / "sub").is_dir()
    fetch = f"{PYTHON} -c \"import urllib.request as u; print(u.urlopen('http://127.0.0.1:8123/f').read())\""
    assert eventually(lambda: "kept" in sh("-c", fetch).stdout, 20)
    assert sh("-c", "pwd", cwd=box.ws / "sub").stdout == f"{box.ws}/sub\n"
    probe = f"cat {secret}; echo $TOKEN $PAGER"
    assert sh("-c", probe, env={"TOKEN": "SECRET", "PAGER": "cat"}).stdout == "cat\n"
    assert sh("-c", probe, program="bash", env={"TOKEN": "SECRET"}).stdout == "SECRETSECRET\n"
    done = sh("-c", "echo ran", cwd=box.programs)
    assert (done.returncode, done.stdout) == (125, "") and str(box.programs) in done.stderr


def test_it_takes_the_arguments_of_bash(live, sh):
    for argv in (["-c", "echo hi"], ["-lc", "echo hi"], ["-l", "-c", "echo hi"], ["-c", "-l", "echo hi"], ["echo hi"],
                 ["--login", "-e", "-o", "pipefail", "-c", "echo $1", "name", "hi"]):
        assert sh(*argv).stdout == "hi\n", argv
    assert sh("-lc", "echo $PATH").stdout == sh("-c", "echo $PATH").stdout
    assert sh(input="echo hi").stdout == "hi\n"
    assert sh("-c", "cat; kill -TERM $$", input="given").returncode == 143
    bash = live.box.top / "bash"
    bash.symlink_to(live.box.programs / "sbx-sh")
    live.box.write("ws/script", "hostname")
    assert sh("-c", "hostname", program=bash).stdout == sh("script", program=bash).stdout == "sandbox\n"


def test_the_policy_file_is_used_and_a_bad_one_runs_nothing(live, sh):
    done = sh("-c", "touch made", env={"SBX_POLICY": str(live.box.write("policy", '{"version": 1, "memroy": "1g"}'))})
    assert done.returncode == 125 and "memroy" in done.stderr and not (live.box.ws / "made").exists()
    policy = live.box.write("policy", json.dumps({"version": 1, "hostname": "chosen", "timeout": 1}))
    assert sh("-c", "hostname", env={"SBX_POLICY": str(policy)}).stdout == "chosen\n"
    assert sh("-c", "touch /tmp/f; sleep 99").returncode == 124
    assert sh("-c", "test -e /tmp/f").returncode == 0
    assert sh("-c", "true", env={"SBX_SESSION": "a/b"}).returncode == 125


def test_the_home_does_not_become_the_workspace_unasked(live, sh):
    for folder in (live.box.home, live.box.top, "/"):
        done = sh("-c", "echo ran", cwd=folder)
        assert (done.returncode, done.stdout) == (125, "") and "all of your home" in done.stderr


def test_first_calls_at_once_share_one_sandbox(live, sh):
    calls = [live.box.start("sbx-sh", "-c", f"touch /tmp/{number}", env={"SBX_SESSION": live.name}, cwd=live.box.ws) for number in range(6)]
    assert [call.communicate() + (call.returncode,) for call in calls] == [("", "", 0)] * 6
    assert sh("-c", "echo /tmp/?").stdout.split() == [f"/tmp/{number}" for number in range(6)]


def test_with_no_session_it_ends_with_the_calling_program(live):
    box = live.box
    shell = box.programs / "sbx-sh"
    caller = box.start("sh", "-c", f"{shell} -c 'echo one > /tmp/f; sleep 99$0 > /dev/null 2>&1 &' $MARK; {shell} -c 'cat /tmp/f'; read line",
                       stdin=-1, cwd=box.ws, env={"MARK": box.marker})
    assert caller.stdout.readline() == "one\n"
    assert box.call("sh", "-c", f"{shell} -c 'test -e /tmp/f'; echo $?", cwd=box.ws).stdout == "1\n"
    assert processes(box.marker) and any(name.startswith(f"sh-{caller.pid}-") for name in live.all())
    caller.kill()
    assert eventually(lambda: not processes(box.marker) and not any(name.startswith(f"sh-{caller.pid}-") for name in live.all()))


@pytest.mark.parametrize("quote", ["", "'"])
def test_claude_codes_snapshot_goes_in_and_its_directory_comes_out(live, sh, quote):
    box = live.box
    snapshot = box.write("home/.claude/shell-snapshots/snapshot-bash-1-a.sh", "greet() { echo hello; }\nexport PATH=/nowhere\n")
    saved = box.write("tmp/keep", "").parent / "claude-1a2b-cwd"
    script = f"source {quote}{snapshot}{quote} && eval 'greet; mkdir sub; cd sub' < /dev/null && pwd -P >| {quote}{saved}{quote}"
    done = sh(script, env={"TMPDIR": str(saved.parent)})
    assert (done.returncode, done.stdout, done.stderr) == (0, "hello\n", "")
    assert saved.read_text() == f"{box.ws}/sub\n"


def test_a_script_cannot_name_other_files_of_the_host_that_way(live, sh):
    box = live.box
    folder = box.write("home/.claude/shell-snapshots/keep", "").parent
    secret = box.write("home/secret", "echo SECRET")
    (folder / "snapshot-link").symlink_to(secret)
    (folder / "snapshot-dir").mkdir()
    for path in ("snapshot-link", "snapshot-dir/../../../secret", "../../secret"):
        assert "SECRET" not in sh(f"source {folder}/{path}").stdout
        assert "SECRET" in sh("-c", f"source {folder}/{path}", program="bash").stdout
    existing = box.write("tmp/claude-old-cwd", "mine")
    for path in (existing, existing.parent / "other-cwd", existing.parent / "claude-x/../cwd"):
        assert sh(f"pwd -P >| {path}", env={"TMPDIR": str(existing.parent)}).returncode != 0
    assert os.listdir(existing.parent) == [existing.name] and existing.read_text() == "mine"


def test_geminis_list_of_processes_stays_inside(live, sh):
    listing = live.box.write("tmp/gemini-shell-abc/keep", "").parent / "bgpids.tmp"
    done = sh("-c", f"_bgpids_file={listing}\n(\n  trap 'jobs -p > \"$_bgpids_file\"' EXIT\necho hi; sleep 1 &> /dev/null &\n)\n__code=$?\nexit $__code")
    assert (done.returncode, done.stdout, done.stderr) == (0, "hi\n", "") and not listing.exists()
