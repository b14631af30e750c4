"""Random sequences of git's everyday operations end the same outside, in separate runs and in a session."""
import random

import pytest
from conftest import SHRINK, need
from mcp_client import Client, texts

# Fixed times give the same commits everywhere.
VARIABLES = {"GIT_AUTHOR_DATE": "2020-01-01T00:00:00Z", "GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z", "GIT_EDITOR": "true"}
SETTINGS = """[user]\nname = Ada L\nemail = ada@example.org\n[init]\ndefaultBranch = main\n[protocol "file"]\nallow = always
[filter "lfs"]\nclean = git-lfs clean -- %f\nsmudge = git-lfs smudge -- %f\nprocess = git-lfs filter-process\nrequired = true\n"""
PROTECTED = [".envrc", ".pre-commit-config.yaml", ".vscode/settings.json", ".husky/pre-commit", "pkg/.envrc", "pkg/.claude/settings.json"]
PLAIN = ["a", "b", "pkg/c", "lib/d"]
BRANCHES = ["main", "one", "two", "bare"]

# Each branch has its own versions of the protected files, and "bare" has none of them.
HISTORY = f"""
git init -q library; git -C library commit -q --allow-empty -m empty; echo l > library/.envrc; git -C library add .; git -C library commit -qm library
git init -q upstream; cd upstream; mkdir -p .vscode .husky pkg/.claude lib
for file in {' '.join(PROTECTED + PLAIN)}; do seq 9 > $file; done
echo SECRET > .env; echo '*.bin filter=lfs -text' > .gitattributes; printf 'tree/\\ncopy/\\n' > .gitignore
git add .; git commit -qm first
git switch -qc one; sed -i s/1/one/ {' '.join(PROTECTED[:4])} a; echo task > .vscode/tasks.json; git add .; git commit -qm one
git switch -qc two main; sed -i s/9/two/ {' '.join(PROTECTED[1:])} b; echo '{{}}' > .mcp.json; git add .; git commit -qm two
git switch -qc bare main; git rm -qr {' '.join(PROTECTED)}; git commit -qm bare
git switch -q main; echo more >> lib/d; git commit -qam more
"""

OPERATIONS = [
    "git switch {branch}",
    "git checkout -f {branch}",
    "git checkout --detach origin/{branch}",
    "git checkout -b new{n} origin/{branch}",
    "git checkout origin/{branch} -- {protected}",
    "git restore {protected}",
    "git restore --staged .",
    "git branch -m moved{n} && git branch -m {branch}",
    "git branch side{n} origin/{branch} && git branch -D side{n}",
    "git branch --set-upstream-to origin/{branch}",
    "echo {n} >> {plain} && git commit -am plain{n}",
    "echo {n} >> {protected} && git commit -am protected{n}",
    "sed -i 5s/$/{n}/ {protected}",
    "echo {n} >> {protected}",
    "rm {protected}",
    "echo {n} > new{n} && git add -A",
    "git add -A && git commit -m all{n}",
    "git commit --amend -m amended{n}",
    "git merge {branch}",
    "git merge --squash origin/{branch}",
    "git merge -X theirs origin/{branch}",
    "git rebase origin/{branch}",
    "git rebase --autostash --apply origin/{branch}",
    "GIT_SEQUENCE_EDITOR='sed -i 1s/^pick/edit/' git rebase -i HEAD~1",
    "git add -A && git rebase --continue",
    "git rebase --abort || git merge --abort || git cherry-pick --abort || git revert --abort",
    "git rebase --quit; git cherry-pick --quit; git reset --hard",
    "git cherry-pick origin/one origin/two",
    "git revert --no-edit HEAD",
    "git reset --hard origin/{branch}",
    "git reset HEAD~1",
    "git stash",
    "echo {n} >> {protected} && git stash -u && git stash pop",
    "git stash pop",
    "git bisect start origin/{branch} origin/main~1 && git bisect run false; git bisect reset",
    "git worktree add --detach tree origin/{branch}",
    "git -C tree checkout --detach origin/{branch}",
    "git worktree remove --force tree",
    "git submodule add ../library sub && git commit -m sub{n}",
    "git submodule update --init",
    "git submodule deinit -f --all",
    "git clone . copy",
    "git -C copy switch --detach HEAD~1",
    "rm -rf copy",
    "git mv pkg/c lib/c{n}",
    "git mv pkg pkg{n} && git mv pkg{n} pkg",
    "git mv .envrc old{n}",
    "git rm -rf .vscode",
    "git clean -fd",
    "git clean -ffdx",
    "git gc --prune=now",
    "git pack-refs --all",
    "git tag tag{n}",
    "git fetch origin",
    "git pull --no-rebase origin {branch}",
    "git remote add other{n} https://example.org/{n}.git",
    "git config user.name Name{n}",
    "git config alias.a{n} '!true'",
    "git sparse-checkout set lib",
    "git sparse-checkout disable",
    "git format-patch -1 --stdout origin/{branch} | git apply --index",
    "seq {n}00 > large{n}.bin && git add large{n}.bin && git commit -m large{n}",
    "rm -f large*.bin && git checkout .",
]

# The hidden file is the one that must differ.
STATE = """git symbolic-ref -q HEAD; git rev-parse HEAD; git for-each-ref; git ls-files --stage; git status --porcelain; git stash list
git config --local --list | sort; git worktree list; ls .git/hooks
find . -name .git -prune -o -type d -print -o -type f ! -path ./.env -printf '%p %m\\n' -exec md5sum {} + | sort"""


def sequence(seed, hides):
    """In a sparse checkout git heeds no mark on a hidden file, which another test covers."""
    generator = random.Random(seed)
    operations = [operation + " && git sparse-checkout disable" * (hides and "sparse-checkout set" in operation) for operation in OPERATIONS]
    return [operation.format(n=number, branch=generator.choice(BRANCHES), protected=generator.choice(PROTECTED), plain=generator.choice(PLAIN))
            for number, operation in enumerate(generator.sample(operations, len(operations)), 1)]


class Outside:
    def __init__(self, box, hides=False):
        self.box, self.ws = box, box.top / type(self).__name__
        box.host(f"cd ..; git clone -q upstream {self.ws}; cd {self.ws}; for name in {' '.join(BRANCHES[1:])}; do git branch -q $name origin/$name; done")
        self.flags = ["--workspace", self.ws, "--toolchain", "git", "--cpus", 0] + ["--hide", ".env"] * hides
        self.flags += [word for name in ("upstream", "library") for word in ("-v", f"{box.top / name}:{box.top / name}:ro")]
        self.flags += [word for name in VARIABLES for word in ("-e", name)]

    def run(self, script):
        done = self.box.call("bash", "-c", script, cwd=self.ws)
        return done.returncode, done.stdout, done.stderr

    def state(self):
        return self.run(f"({STATE}) 2>/dev/null")[1].replace(str(self.ws), "WORKSPACE").split()


class Runs(Outside):
    def run(self, script):
        done = self.box.call("sbx-run", *self.flags, "bash", "-c", script)
        return done.returncode, done.stdout, done.stderr


class Session(Outside):
    def __init__(self, box, hides):
        super().__init__(box, hides)
        self.client = Client(box, *self.flags, "--max-output", "1m", "--pool", 0)
        self.session = self.client.session()

    def run(self, script):
        result = self.client.run(script, session=self.session)
        return result["structuredContent"]["exit_code"], texts(result)[0], str(texts(result))


@pytest.mark.parametrize("seed", range(10 // SHRINK))
def test_git_ends_the_same_inside(box, seed):
    need("git-lfs")
    box.env.update(VARIABLES)
    box.write("home/.gitconfig", SETTINGS)
    box.host("cd ..\n" + HISTORY)
    hides = seed % 2 == (box.uid == 0)
    outside, insides = Outside(box), [Runs(box, hides), Session(box, hides)]
    done = []
    for operation in sequence(2 * seed + (box.uid == 0), hides):
        done.append(operation)
        status = outside.run(operation)[0]
        state = outside.state()
        for inside in insides:
            got, _, said = inside.run(operation)
            where = f"{type(inside).__name__} said {said} after:\n" + "\n".join(done)
            assert (got, inside.state()) == (status, state), where
    # What is pending is all that the host lacks.
    for inside in insides:
        assert ("SECRET" in inside.run("cat .env")[1]) != hides
        applied = box.call("sbx-ctl", "apply", "--yes", inside.ws)
        assert applied.returncode == 0, applied.stderr
        host = box.call("sh", "-c", f"({STATE}) 2>/dev/null", cwd=inside.ws).stdout
        assert host.replace(str(inside.ws), "WORKSPACE").split() == state and (inside.ws / ".env").read_text() == "SECRET\n"
