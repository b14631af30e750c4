"""What users stored with release 0.1.0 opens whole today.

The programs of that release wrote the samples in stored/0.1.0, so never edit one to make a test pass.
Only recipe.json, from its manual, and vm-modules.txt, from its prepare_vm.sh, were copied.
In a sample, @TOP@ stands for the user's folder and @BIN@ for that of the programs. A tree is a line of JSON for each path.
Binary files are only named there, and each test makes them anew.
"""
import json
import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest
from conftest import need
from cow_helpers import COW, steps
from mcp_client import Client
from test_cow import ctl, tree
from test_cow_losses import fingerprint_of_the_first_release
from test_images import busybox  # noqa: F401

SAMPLES = Path(__file__).with_name("stored") / "0.1.0"
pytestmark = pytest.mark.parametrize("box", ["user"], indirect=True)  # An ordinary user wrote the samples.

# The workspace of the changes folders, and the command that ran on it. With these dates, git makes the same objects each time.
GIT = """umask 022; export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'
git() { command git -c user.name=T -c user.email=t@example.org -c maintenance.auto=false "$@"; }
"""
BEFORE = GIT + """mkdir again; for name in edited gone again/old; do echo old > $name; done
git init -q -b main --template=; git add .; git commit -qm first"""
WORK = GIT + """echo new > edited; git commit -qm second edited
rm -r gone again; mkdir again made; echo new > again/new; echo true > made/tool; chmod 755 made/tool; ln -s ../edited made/link"""


def sample(box, name):
    return (SAMPLES / name).read_text().replace("@TOP@", str(box.top)).replace("@BIN@", str(box.programs))


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def unpack(box, name, binary=None):
    """Makes a tree. `binary` gives the bytes for a path. It touches no other file, since a changes folder goes by their times."""
    for entry in lines_of(sample(box, name)):
        path, mode = box.top / entry["path"], int(entry["mode"], 8)
        if stat.S_ISDIR(mode):
            path.mkdir(exist_ok=True)
        elif stat.S_ISLNK(mode):
            path.symlink_to(entry["link"])
        elif stat.S_ISCHR(mode):
            os.mknod(path, mode, 0)  # A whiteout.
        else:
            path.write_bytes(binary(entry["path"]) if "binary" in entry else entry["text"].encode())
        for key, value in entry.get("xattrs", {}).items():
            os.setxattr(path, key, value.encode("latin1"))
        if box.uid != os.getuid():
            os.lchown(path, box.uid, box.uid)
        if not stat.S_ISLNK(mode):
            path.chmod(stat.S_IMODE(mode))


def succeeds(done):
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_policy_file_gives_the_same_sandbox(box):
    for path, text in {"data/file": "shown", "variables": "FROM_FILE=3", "ws/.env": "SECRET", "ws/.envrc": "", "kept/note": "kept",
                       "home/.gitconfig": "[user]\nname = Ada\n"}.items():
        box.write(path, text)
    policy = box.write("policy.json", sample(box, "policy.json"))
    script = "echo $(hostname) $(id -u) $PWD $(cat file /workspace/.env) $(cat ~/note) $GIVEN $PASSED $FROM_FILE $(ulimit -n) | tee /workspace/.envrc"
    done = box.call("sbx-run", "--policy", policy, "sh", "-c", script, env={"PASSED": "2"})
    assert succeeds(done) == "inside 1000 /data shown kept 1 2 3 512\n"
    assert "modified .envrc" in ctl(box, "diff", "--summary").stdout and (box.ws / ".envrc").read_text() == ""
    line = json.loads((box.top / "audit.jsonl").read_text())
    assert line["name"] == "nightly build #1" and line["report"] == json.loads((box.top / "report.json").read_text())


@pytest.mark.parametrize("name", ["policy.json", "policy-image.json", "policy-rootfs.json"])
def test_each_key_of_a_policy_file_keeps_its_value(box, name):
    box.host("mkdir ../data; touch ../variables")
    stored = json.loads(sample(box, name))
    printed = json.loads(succeeds(box.call("sbx-run", "--policy", box.write(name, sample(box, name)), "--print-policy")))
    assert {key: printed.get(key) for key in stored} == stored


def test_a_recipe_shows_its_toolchain(box):
    box.write("home/.config/libsandbox/toolchains/zig.json", sample(box, "recipe.json"))
    box.write("home/.zig/bin/zig", "#!/bin/sh\necho zig $ZIG_COLOR $ZIG_LIB_DIR\n", 0o755)
    box.write("home/.zig/a.token", "SECRET")
    cached = box.write("home/.cache/zig/cached", "old\n")
    script = "zig; cat ~/.zig/a.token; echo new >> ~/.cache/zig/cached; cat ~/.cache/zig/cached"
    assert box.ok(script, "--toolchain", "zig", env={"ZIG_LIB_DIR": "lib"}) == "zig off lib\nold\nnew\n"
    assert cached.read_text() == "old\n"


def lost_fields(old, new, path=""):
    """The paths in `old` that `new` lacks, or has with another type. The items of two lists are compared in order."""
    if type(old) is not type(new):
        return [path]
    if isinstance(old, dict):
        return [lost for key in old for lost in lost_fields(old[key], new.get(key, ...), f"{path}.{key}")]
    if isinstance(old, list):
        return [lost for pair in zip(old, new) for lost in lost_fields(*pair, f"{path}[]")]
    return []


def test_a_report_and_an_audit_line_keep_every_field_and_the_log_goes_on(net):
    log = net.write("audit.jsonl", sample(net, "audit.jsonl"), 0o600)
    old_reports, old_lines = lines_of(sample(net, "reports.jsonl")), lines_of(log.read_text())
    script = old_lines[0]["command"][-1].replace("localhost/18473", "example.org/80")
    flags = ["--name", "sample", "--audit-log", log]
    reports = [net.run(*flags, "-e", "GIVEN=1", "--timeout", 60, "--allow-host", "example.org:80", "bash", "-c", script).report,
               net.run(*flags, "--timeout", 0.1, "sleep", 30).report]
    assert log.read_text().startswith(sample(net, "audit.jsonl"))
    lines = lines_of(log.read_text())[len(old_lines):]
    assert (len(lines), len(lines[0]["connections"])) == (2, 1)
    assert lost_fields(old_reports, reports) == [] and lost_fields(old_lines, lines) == []
    for old, new in zip(old_reports, reports):
        assert all(new[key] == old[key] for key in ("version", "outcome", "exit_code", "signal", "sandbox_tier"))
        assert [each["violation_type"] for each in new["violations"]] == [each["violation_type"] for each in old["violations"]]


def without_index(folder):
    """Git's index holds the inodes and times of one copy."""
    return {path: found for path, found in tree(folder).items() if path != ".git/index"}


def unpack_changes(box, name):
    """Makes the workspace and its changes folder. Returns what the same command left with no sandbox."""
    need("git")
    box.host(f"{BEFORE}\ncp -a . ../outside; cd ../outside\n{WORK}")
    if name == "killed-apply":
        shutil.rmtree(box.ws)
    unpack(box, f"{name}.jsonl", lambda path: (box.top / "outside" / path[path.index(".git/"):]).read_bytes())
    if name == "changes":
        base = box.top / "changes/base"
        fields = base.read_text().split("\0")
        fields[fields.index(".git/index") - 1] = fingerprint_of_the_first_release(box.ws / ".git/index")
        base.write_text("\0".join(fields))
    return without_index(box.top / "outside")


@pytest.mark.parametrize("name", ["changes", "killed-run", "killed-apply"])
def test_a_changes_folder_applies_whole(box, name):
    expected = unpack_changes(box, name)
    assert "added    made/tool" in succeeds(ctl(box, "diff", "--summary"))
    succeeds(ctl(box, "apply"))
    assert without_index(box.ws) == expected
    assert box.host("git fsck; git log --format=%s; git diff --cached") == "second\nfirst\n"


@pytest.mark.parametrize("name", ["changes", "killed-run"])
def test_a_changes_folder_takes_a_further_step_and_its_undo(box, name):
    expected = unpack_changes(box, name)
    assert box.ok("cat made/link; echo $(ls . again); rm -r made edited", *COW) == "new\n.: again edited made again: new\n"
    assert len(steps(box)) == 2
    succeeds(ctl(box, "undo"))
    succeeds(ctl(box, "apply"))
    assert without_index(box.ws) == expected


def test_a_changes_folder_still_knows_what_the_host_had(box):
    unpack_changes(box, "changes")
    box.host("echo mine > gone")
    before = tree(box.ws)
    refused = ctl(box, "apply")
    assert refused.returncode == 1 and "conflict: gone " in refused.stderr and tree(box.ws) == before


def test_an_image_is_listed_runs_and_can_be_removed(box, busybox):  # noqa: F811
    unpack(box, "images.jsonl", lambda path: busybox[0][1])
    assert succeeds(box.call("sbx-ctl", "image", "list")).split() == ["team/tool:1", "2", "MiB"]
    assert succeeds(box.run("--image", "team/tool:1")) == "hello 7 stored\n"
    succeeds(box.call("sbx-ctl", "image", "rm", "team/tool:1"))
    assert os.listdir(box.home / ".local/share/libsandbox/roots") == []


@pytest.mark.parametrize("host, path", [("claude-desktop", ".config/Claude/claude_desktop_config.json"), ("claude-code", ".claude.json"),
                                        ("cursor", ".cursor/mcp.json"), ("codex", ".codex/config.toml"), ("vscode", ".config/Code/User/mcp.json")])
def test_a_hosts_entry_is_renewed_in_place_and_removed(box, host, path):
    unpack(box, "hosts.jsonl")
    succeeds(box.call("sbx-ctl", "setup", host, "--no-check", "--", "--memory", "2g"))
    renewed = (box.home / path).read_text()
    assert renewed.count("/sbx-mcp") == 1 and '"2g"' in renewed and '"1g"' not in renewed
    unpack(box, "hosts.jsonl")
    succeeds(box.call("sbx-ctl", "setup", host, "--remove"))
    assert "sbx-mcp" not in (box.home / path).read_text()


def test_a_hosts_entry_starts_the_server(box):
    unpack(box, "hosts.jsonl")
    entry = json.loads((box.home / ".claude.json").read_text())["mcpServers"]["safe-shell"]
    assert Client(box, *entry["args"]).text("pwd") == str(box.ws)


def test_a_wrapped_server_runs_and_can_be_unwrapped(box):
    unpack(box, "hosts.jsonl")
    entry = json.loads((box.ws / ".mcp.json").read_text())["mcpServers"]["notes"]
    done = box.call(entry["command"], *entry["args"], env=entry["env"])
    assert done.returncode == 0 and "hello" in done.stderr.splitlines()  # A line that is no message goes there.
    succeeds(box.call("sbx-ctl", "setup", "claude-code", "--project", "--unwrap", "notes", cwd=box.ws))
    assert json.loads((box.ws / ".mcp.json").read_text())["mcpServers"] == {
        "notes": {"command": "sh", "args": ["-c", "echo $GREETING"], "env": {"GREETING": "hello"}}}


def test_the_vm_cache_keeps_its_layout(box, vm_cache):
    """A kernel is too large for a sample. The tests of the VM tiers boot this cache, which must be laid out as that release's was."""
    folder = vm_cache / "libsandbox/vm-1"
    assert {"vmlinux", "modules.cpio", "scratch.img", "root.img", "jail"} <= set(os.listdir(folder))
    with open(folder / "modules.cpio") as archive:
        names = subprocess.run(["cpio", "--quiet", "-t"], stdin=archive, capture_output=True, text=True, check=True).stdout.split()
    # A kernel has no module for what is built in.
    assert {"common", "port", "vsock"} <= set(names) <= set(sample(box, "vm-modules.txt").split())
