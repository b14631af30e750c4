"""What the tests of protected files share."""
import pytest

# With `--unprotect .` the same script is a test's control.
WITH_CONTROL = pytest.mark.parametrize("lifted", [[], ["--unprotect", "."]], ids=["protected", "control"])


def inside(box, script, *flags):
    return box.ok(script, "--workspace", box.ws, *flags)


def pending(box, folder=None):
    """The paths of a workspace's pending changes, without those of folders."""
    done = box.call("sbx-ctl", "diff", "--summary", folder or box.ws)
    assert done.returncode == 0, done.stderr
    paths = [line.split()[1] for line in done.stdout.splitlines() if "(protected)" in line]
    return sorted(path for path in paths if not path.endswith("/"))


def apply(box, *flags):
    done = box.call("sbx-ctl", "apply", "--yes", *flags, box.ws)
    assert done.returncode == 0, done.stderr


def use_git(box):
    """Does on the host what a person does all day. Returns whether a planted program ran."""
    box.call("sh", "-c", """git status; git diff; git rebase --continue; git submodule update; echo more >> file; git diff; git commit -am host
                            git push origin HEAD; git checkout -b elsewhere; git checkout -f; for folder in */ */*/; do git -C $folder status; done""",
             cwd=box.ws, env={"GIT_EDITOR": "true"})
    return (box.home / "ran").exists()
