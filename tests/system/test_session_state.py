"""A session's command runs where, and with the variables that, its caller believes; or it is told."""
import os
import random
import shlex
import shutil
from pathlib import Path

import pytest
from conftest import descendants, eventually
from mcp_client import Client, texts

shells = pytest.mark.parametrize("shell", ["/bin/bash", "/bin/sh"])


def in_workspace(box, *flags):
    box.write("ws/precious", "work")
    box.write("ws/build/object", "")
    client = Client(box, "--workspace", box.ws, *flags)
    session = client.session()
    return lambda command, **arguments: client.run(command, session=session, **arguments)


@pytest.mark.parametrize("flags", [[], ["--shell", "/bin/sh"], ["--runtime", "landlock", "--host-root"]])
def test_a_call_is_refused_while_its_directory_is_gone(box, flags):
    run = in_workspace(box, *flags)
    assert texts(run("cd build; ls")) == ["object"]
    shutil.rmtree(box.ws / "build")
    for arguments in ({}, {}, {"cwd": "."}):
        result = run("rm -rf ./*", **arguments)
        assert result["isError"] and result["structuredContent"]["outcome"] == "setup_failed"
        assert f"{box.ws}/build" in texts(result)[1] and "cwd" in texts(result)[1]
    assert texts(run("ls", cwd=str(box.ws))) == ["precious"]
    assert texts(run("pwd")) == [str(box.ws)]


@shells
def test_a_call_that_removes_its_own_directory_is_told_and_the_next_is_refused(box, shell):
    run = in_workspace(box, "--shell", shell)
    assert f"{box.ws}/build is gone" in run("cd build; rm -r ../build")["structuredContent"]["notes"]
    assert run("rm -rf ./*")["structuredContent"]["outcome"] == "setup_failed"
    assert os.listdir(box.ws) == ["precious"]
    assert texts(run("ls", cwd="..")) == ["precious"]
    run("mkdir a; cd a; rmdir ../a; mkdir -p $OLDPWD/a; touch $OLDPWD/a/again")
    assert texts(run("ls")) == ["again"]


@shells
def test_the_directory_is_the_real_one_whatever_the_script_does_to_its_name(box, shell):
    run = in_workspace(box, "--shell", shell)
    run("cd build; PWD=/tmp; pwd() { echo /tmp; }")
    assert texts(run("ls")) == ["object"]
    run("mv ../build ../renamed; mkdir ../build")
    assert texts(run("ls; echo ${PWD##*/}")) == ["object\nrenamed"]
    run("ln -s renamed ../link; cd ../link")
    assert texts(run("command pwd; printenv PWD")) == [f"{box.ws}/link\n{box.ws}/link"]
    run("cd ..; mkdir 'a\n#end\n'; cd 'a\n#end\n'; touch odd")
    assert texts(run("ls")) == ["odd"]


@shells
def test_a_relative_cwd_is_a_path_and_nothing_else(box, shell):
    run = in_workspace(box, "--shell", shell)
    run("mkdir ./- bin; export CDPATH=/usr")
    assert texts(run("pwd", cwd="bin")) == [f"{box.ws}/bin"]
    assert texts(run("pwd", cwd="../-")) == [f"{box.ws}/-"]
    assert run("touch ran", cwd="missing")["isError"] and not list(box.ws.rglob("ran"))


@shells
@pytest.mark.parametrize("ending, reason", [
    ("exec true", "exec"), ("trap : EXIT; exit 0", "EXIT trap"), ("kill -9 $$", "killed"),
    ("export BIG=\"$(printf %1100000s)\"", "1 MiB")])
def test_state_that_is_not_kept_is_said(box, shell, ending, reason):
    run = in_workspace(box, "--shell", shell)
    assert len(texts(run("export A=before; trap 'echo own trap' EXIT"))) == 1
    notes = run(f"cd build; export A=after; {ending}")["structuredContent"]["notes"]
    assert "not kept" in notes and reason in notes and f"starts in {box.ws}," in notes
    assert texts(run("pwd; echo $A")) == [f"{box.ws}\nbefore"]


def test_a_timeout_says_that_its_cd_is_lost(box):
    run = in_workspace(box)
    assert "not kept" in run("cd build; sleep 30", timeout_seconds=1)["structuredContent"]["notes"]
    assert texts(run("pwd")) == [str(box.ws)]


@shells
def test_variables_that_were_unset_or_given_stay_so(box, shell):
    run = in_workspace(box, "--shell", shell, "-e", "odd.name=kept")
    at_first = texts(run("printenv odd.name || echo dropped by dash; unset LANG; set -a"))
    assert texts(run("printenv odd.name || echo dropped by dash")) == at_first
    assert texts(run("echo ${LANG-unset}; env | grep -c sbx_ || :")) == ["unset\n0"]


@pytest.mark.parametrize("padding", [0, 120_000])
@pytest.mark.parametrize("in_session", [True, False])
def test_a_calls_variables_are_in_no_process_list(box, in_session, padding):
    client, secret = Client(box, "--workspace", box.ws), f"secret-{box.marker}"
    arguments = {"session": client.session()} if in_session else {}
    client.post_run('echo "$TOKEN" > seen; until [ -e done ]; do sleep 0.02; done; : visible',
                    env={"TOKEN": secret, "PAD": "x" * padding}, **arguments)
    assert eventually(lambda: (box.ws / "seen").exists() and (box.ws / "seen").read_text() == secret + "\n")
    listing = b""
    for pid in descendants(client.process.pid):
        try:
            listing += Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            pass
    assert b": visible" in listing and secret.encode() not in listing
    box.write("ws/done", "")
    assert not client.receive()["result"]["isError"]


@pytest.mark.parametrize("mode", ["rw", "cow"])
def test_a_session_does_not_go_on_in_a_workspace_that_the_host_replaced(box, mode):
    client = Client(box, "--workspace", f"{box.ws}:{mode}")
    session = client.session()
    assert client.text("echo first", session=session) == "first"
    box.ws.rename(box.top / "old")
    box.write("ws/new", "")
    result = client.run("touch lost", session=session)
    assert result["isError"] and "open a new session" in texts(result)[0] and not list(box.top.rglob("lost"))
    client.tool("close_session", session=session)
    assert client.text("ls", session=client.session()) == "new"


def test_a_session_says_when_its_copy_of_a_mounted_file_is_stale(box):
    settings = box.write("settings", "old")
    client = Client(box, "-v", f"{settings}:/settings:ro")
    session = client.session()
    assert texts(client.run("cat /settings", session=session)) == ["old"]
    box.write("saved", "new").rename(settings)
    output, notes = texts(client.run("cat /settings", session=session))
    assert output == "old" and f"the host has replaced {settings}" in notes


@shells
def test_a_calls_variable_is_undone_unless_the_script_changed_it(box, shell):
    run = in_workspace(box, "--shell", shell, "-e", "GIVEN=operator")
    assert texts(run("echo $GIVEN $NEW; export A=1", env={"GIVEN": "call", "NEW": "call"})) == ["call call"]
    assert texts(run("echo $GIVEN ${NEW-unset} $A; export A=2", env={"A": "call"})) == ["operator unset call"]
    assert texts(run("echo $A; PATH=/venv:$PATH", env={"PATH": "/usr/bin"})) == ["2"]
    assert texts(run("echo $PATH $UID", env={"UID": "1234"})) == ["/venv:/usr/bin 1234"]


def test_a_calls_variables_are_there_when_its_shell_starts(box):
    run = in_workspace(box)
    box.write("ws/start", "echo sourced")
    for _ in range(2):
        assert texts(run("echo ran", env={"BASH_ENV": f"{box.ws}/start"})) == ["sourced\nran"]
    assert texts(run("echo ran")) == ["ran"]


def test_traps_and_descriptors_of_a_script_do_not_spoil_the_state(box):
    run = in_workspace(box)
    assert len(texts(run("cd build; trap 'echo traced' DEBUG; set -T"))) == 1
    assert "not kept" in texts(run("exec 42>../lock"))[1] and (box.ws / "lock").read_text() == ""
    assert texts(run("ls")) == ["object"]


def test_the_call_after_a_cancelled_one_is_told(box):
    client = Client(box, "--workspace", box.ws)
    session = client.session()
    sent = client.post_run("touch started; cd /usr; sleep 30", session=session)
    assert eventually((box.ws / "started").exists)
    client.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": sent}})
    place, notes = texts(client.run("pwd", session=session))
    assert place == str(box.ws) and "cancelled" in notes
    assert len(texts(client.run("pwd", session=session))) == 1

    client.post_run("rm started; sleep 30", session=session)
    assert eventually(lambda: not (box.ws / "started").exists())
    client.post("tools/call", {"name": "close_session", "arguments": {"session": session}})
    assert "session was closed" in texts(client.receive()["result"])[1]


def test_ifs_the_directory_stack_and_any_name_are_kept(me):
    run = in_workspace(me)
    run("mkdir ~/'a b'; cd ~/'a b'; pushd /usr; pushd /tmp; IFS=,; BASH_X=x; COPROCESSOR=y")
    for env in ({}, {"K": "a,b"}):
        assert texts(run("v=1,2; set -- $v; echo $# $BASH_X$COPROCESSOR; dirs", env=env)) == ["2 xy\n/tmp /usr ~/a b"]
    run("popd")
    assert texts(run("popd; ! popd 2>&-")) == ["~/a b"]


def test_variables_of_every_kind_end_as_in_one_shell(me):
    generator, run = random.Random(1), in_workspace(me)
    pieces = ["'", '"', "\\", "$", "$'", "`", "\n", " ", "é", "a", "\ndeclare -x ", "\ndeclare -- UID=", ")", "]"]
    forms = ["s{n}={0}", "export e{n}={0}", "a{n}=({0} {1})", "k={0}; declare -A m{n}; m{n}[k$k]={1}", "declare -A u{n}",
             "declare -i i{n}=7", "readonly r{n}={0}", "declare -n l{n}=k"]
    scripts, names = [], []
    for n in range(40):
        values = [shlex.quote("".join(generator.choices(pieces, k=6))) for _ in range(2)]
        scripts.append(forms[n % len(forms)].format(*values, n=n))
        names.append("seamuirl"[n % len(forms)] + str(n))
        assert not run(scripts[-1])["isError"]
    show = "declare -p " + " ".join(names)
    outside = me.call("env", "LANG=C.UTF-8", "bash", "-c", "\n".join([*scripts, show]))
    assert outside.returncode == 0 and texts(run(show)) == [outside.stdout.removesuffix("\n")]


@shells
@pytest.mark.parametrize("script, kept", [("export K=new", "new"), ("export K='new'; :", "new"), ("export K", "new"), ('export K="$K"', "new"),
                                          ("(export K=newer)", "old"), ("export KK=new", "old"), ("K=new true", "old")])
def test_a_script_can_export_the_value_that_its_call_gave(me, shell, script, kept):
    run = in_workspace(me, "--shell", shell)
    run("export K=old")
    run(script, env={"K": "new"})
    assert texts(run("printenv K")) == [kept]


@shells
def test_a_wait_for_an_earlier_calls_process_is_told_that_it_cannot(me, shell):
    run = in_workspace(me, "--shell", shell)
    assert texts(run("wait; echo none")) == ["none"]
    assert texts(run("sleep 30 & export P=$!; echo started")) == ["started"]
    for script in ("wait", "true && wait $P 2>&1", "echo $!", "jobs"):
        assert "know nothing of what an earlier call started" in texts(run(script))[1]
    for script in ("sleep 0 & wait $!; echo await", "kill -0 $P && echo await"):
        assert texts(run(script)) == ["await"]


def test_a_syntax_error_quotes_the_script_as_it_was_given(me):
    client = Client(me)
    session = client.session()
    assert "`echo a; )'" in str(client.run("echo a; )", session=session))
    assert client.text("echo $# $0", session=session).strip() == "0 bash"


def test_shell_names_bash_unless_somebody_says_otherwise(me):
    run = in_workspace(me)
    assert Client(me).text("printenv SHELL") == "/bin/bash" and Client(me, "-e", "SHELL=/given").text("printenv SHELL") == "/given"
    seen = [texts(run(f"printenv SHELL || echo none; {script}"))[0] for script in (":", "SHELL=/mine", "unset SHELL", ":", ":")]
    assert seen == ["/bin/bash", "/bin/bash", "/mine", "none", "none"]


@pytest.mark.parametrize("script, is_told", [("f() { local V=inner; exit 0; }; f", True), ("f() { local V=inner; }; f; exit 0", False),
                                             ("f() { local V=inner; false; }; set -e; f", False)])
def test_locals_reach_the_session_only_with_a_note(me, script, is_told):
    run = in_workspace(me)
    assert ("exit in a function" in str(run(f"V=outer; HOSTNAME=db; {script}"))) == is_told
    assert texts(run("echo $V $HOSTNAME")) == ["inner db" if is_told else "outer db"]


@pytest.mark.parametrize("script", ["N=08; declare -i N", "a-b() { :; }; POSIXLY_CORRECT=1"])
def test_a_state_that_the_shell_cannot_load_costs_one_call(me, script):
    run = in_workspace(me)
    run(f"cd build; export A=1; {script}")
    refused = run("touch ran")
    assert refused["isError"] and "nothing was run" in texts(refused)[1] and not (me.ws / "build/ran").exists()
    assert texts(run("echo $A; ls")) == ["1\nobject"]
