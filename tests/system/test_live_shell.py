"""sbx-sh, called in each of the ways that agents call a shell."""
import json
import os
import subprocess

import pytest
from conftest import PYTHON, eventually, need, processes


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


def test_a_directory_that_was_entered_through_a_link_keeps_that_name(live, sh):
    box = live.box
    box.host("mkdir -p packages/app; ln -s packages/app app; ln -s ws ../unseen")
    assert sh("-c", "true").returncode == 0

    def printed(program, entered_as):
        return sh("-c", "pwd; cd ..; pwd", program=program, cwd=box.ws / "app", env={"PWD": str(entered_as)}).stdout.split()
    for entered_as in (box.ws / "app", box.ws / "packages/app", box.ws):
        assert printed("sbx-sh", entered_as) == printed("bash", entered_as)
    assert printed("sbx-sh", box.ws / "app") == [f"{box.ws}/app", f"{box.ws}"]
    assert printed("sbx-sh", box.top / "unseen/app") == [f"{box.ws}/packages/app", f"{box.ws}/packages"]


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


@pytest.mark.parametrize("script, is_told", [("sleep 99 &", True), ("sleep 0.01 & wait", False)])
def test_a_caller_that_ends_at_once_is_told_that_the_background_ends_too(live, script, is_told):
    done = live.box.call("sh", "-c", f"{live.box.programs}/sbx-sh -c '{script}'; exit $?", cwd=live.box.ws)
    assert done.returncode == 0 and ("SBX_SESSION" in done.stderr) == is_told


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


def test_a_directory_that_is_not_the_hosts_is_refused_and_claude_code_can_come_back(live, sh):
    box = live.box
    saved = box.write("tmp/keep", "").parent / "claude-1-cwd"
    assert sh("-c", "true").returncode == 0
    for folder in (box.top, box.home, saved.parent, "/tmp", "/"):
        done = sh("-c", "echo ran", cwd=folder)
        assert (done.returncode, done.stdout) == (125, "") and f"workspace is {box.ws} " in done.stderr
    done = sh("-c", f"cd {box.ws} && pwd -P >| {saved}", env={"TMPDIR": str(saved.parent)}, cwd="/tmp")
    assert done.returncode == 0 and f"workspace is {box.ws} " in done.stderr and saved.read_text() == f"{box.ws}\n"


def test_a_volume_at_its_own_path_will_do_as_the_directory(live, sh):
    folder = live.box.write("data/keep", "").parent
    live.detach("-v", f"{folder}:{folder}:rw")
    assert sh("-c", "touch made", cwd=folder).returncode == 0 and (folder / "made").exists()
    assert "has no workspace" in sh("-c", "true").stderr


def test_each_script_has_its_callers_umask(live, sh):
    for mask in (0o077, 0o022, 0o002):
        assert sh("-c", f"echo > f{mask}", umask=mask).returncode == 0
        assert (live.box.ws / f"f{mask}").stat().st_mode & 0o777 == 0o666 & ~mask


def test_a_sandbox_from_another_policy_is_not_joined(live, sh):
    box = live.box
    policy = box.write("ws/policy.json", '{"version": 1}')
    live.detach("--workspace", box.ws)
    done = sh("-c", "touch made", env={"SBX_POLICY": str(policy)})
    assert done.returncode == 125 and "not started from SBX_POLICY" in done.stderr and not (box.ws / "made").exists()
    live.ctl("stop", live.name)
    (box.top / "link").symlink_to(policy)
    for name, folder in (("policy.json", box.ws), ("policy.json", box.ws / "sub"), (box.top / "link", box.ws)):
        assert sh("-c", "mkdir -p sub", env={"SBX_POLICY": str(name)}, cwd=folder).returncode == 0
    assert sh("-c", "true", env={"SBX_POLICY": str(box.write("other.json", '{"version": 1}'))}).returncode == 125


def test_a_session_goes_on_with_its_changes_and_diff_names_them(live, sh):
    box = live.box
    env = {"SBX_POLICY": str(box.write("policy", '{"version": 1, "workspace": "ws:cow"}'))}
    box.ok("true", "--workspace", box.ws)
    changes = sh("-c", "echo work > f", env=env).stderr.split()[-1]
    for end in (lambda: live.ctl("stop", live.name), live.close):
        end()
        done = sh("-c", "cat f", env=env)
        assert done.stdout == "work\n" and changes in done.stderr and not (box.ws / "f").exists()
    assert changes in live.ctl("diff", box.ws, "--summary").stderr
    assert sh("-c", "test -e f", env={**env, "SBX_SESSION": live.name + "b"}).returncode == 1
    live.ctl("stop", live.name, live.name + "b")
    assert live.ctl("apply", changes).stderr == "" and (box.ws / "f").read_text() == "work\n"
    assert changes not in live.ctl("diff", box.ws, "--summary").stderr


def test_late_output_reaches_a_file(live, sh):
    log = live.box.write("log", "")
    with log.open("w") as file:
        assert sh("-c", "(until test -e go; do sleep 0.05; done; echo late; echo error >&2) &", stdout=file, stderr=file).returncode == 0
    assert sh("-c", "touch go").returncode == 0
    assert eventually(lambda: log.read_text() == "late\nerror\n")


@pytest.mark.parametrize("runtime", ["native", "runsc"])
@pytest.mark.parametrize("script", ["(sleep 0.3; echo late; echo error >&2) & echo early", "exec > >(sleep 0.3; cat) 2>&1; echo early; echo error >&2"])
def test_late_output_reaches_a_pipe_which_then_ends(live, sh, script, runtime):
    if runtime == "runsc":
        need("runsc")
    env = {"SBX_POLICY": str(live.box.write("policy", json.dumps({"version": 1, "runtime": runtime})))}
    for errors in (subprocess.PIPE, subprocess.STDOUT):
        inside, outside = (sh("-c", script, program=program, env=env, stderr=errors) for program in ("sbx-sh", "bash"))
        assert (inside.returncode, inside.stdout, inside.stderr) == (0, outside.stdout, outside.stderr)


def test_a_blocked_host_gets_its_hint_when_a_pipe_hides_the_failure(net, live, sh):
    in_workspace = ("-C", net.ws, net.programs / "sbx-sh")
    done = sh(*in_workspace, "-c", "curl -sS a.test | cat", program="env")
    assert done.returncode == 0 and f"sbx-ctl allow {live.name} --allow-host a.test" in done.stderr
    assert sh(*in_workspace, "-c", "true", program="env").stderr == ""


def test_a_single_argument_that_names_a_file_runs_it(live, sh):
    live.box.write("ws/s.sh", "echo $0")
    live.box.write("ws/hook", f"#!{PYTHON}\nprint('hook')", 0o755)
    assert [sh(word).stdout for word in ("s.sh", "./s.sh", "./hook", "pwd")] == ["s.sh\n", "./s.sh\n", "hook\n", f"{live.box.ws}\n"]


def test_a_script_can_name_sbx_sh_in_its_first_line(live, sh):
    script = live.box.write("ws/script", f"#!{live.box.programs}/sbx-sh\nhostname", 0o755)
    assert sh(program=script).stdout == "sandbox\n"


def test_shell_names_bash_whatever_the_caller_has(sh):
    assert sh("-c", "printenv SHELL", env={"SHELL": "/usr/bin/fish"}).stdout == "/bin/bash\n"
