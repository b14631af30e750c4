"""Under --toolchain git, git has the user's settings, and none that can hold a credential."""
import os
import random

import pytest
from conftest import need
from mcp_client import Client

SECRET = "hunter2"


@pytest.fixture(autouse=True)
def own_system_configuration(request):
    for name in {"box", "me"} & set(request.fixturenames):
        box = request.getfixturevalue(name)
        box.env["GIT_CONFIG_SYSTEM"] = str(box.top / "system")
        box.write("home/.gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n")
        box.host("git init -q -b main .")


def flags(box, *more):
    return ["--toolchain", "git", "--workspace", box.ws, *more]


def configure(box, text):
    box.write("home/.gitconfig", (box.home / ".gitconfig").read_text() + text)


def same_as_outside(box, script, *more):
    """Returns the output, which the script must not give without the toolchain."""
    outside = box.host(script)
    done = box.sh(script, *flags(box, *more))
    assert (done.returncode, done.stdout) == (0, outside), done.stderr
    assert not shortfalls(done)
    assert box.sh(script, "--workspace", box.ws, *more).stdout != outside
    return outside


def shortfalls(done):
    return [text for text in done.report["degraded"] if text.startswith("git:")]


def everything_readable(box, *more):
    """All that git has, and the files that sbx could have put it in."""
    return box.attempt(f"git config -l; env; cat /etc/gitconfig* $GIT_CONFIG_SYSTEM*; grep -rs '' {box.home}", *flags(box, *more))


@pytest.mark.parametrize("runtime", ["native", "landlock", "runsc"])
def test_settings_hold_in_gits_order_with_the_files_that_they_name(box, runtime):
    need(*["runsc"] * (runtime == "runsc"))
    box.write("system", "[pull]\nrebase\n[merge]\nff = only\n[push]\ndefault = nothing\n")
    box.write("home/.config/git/config", "[merge]\nff = false\n[push]\ndefault = matching\n")
    box.write("home/.config/git/ignore", "*.private\n")
    box.write("home/parts/attributes", "*.bat eol=crlf\n")
    box.write("home/parts/more", "[core]\nattributesFile = ~/parts/attributes\n[include]\npath = last\n")
    box.write("home/parts/last", "[alias]\nst = status --short\n")
    configure(box, "[push]\ndefault = current\n[include]\npath = parts/more\npath = missing\n")
    box.host("touch a.private b.bat")
    script = "git config --bool pull.rebase; git config merge.ff; git config push.default; git st; git check-attr eol b.bat"
    more = ["--runtime", runtime] + ["--host-root"] * (runtime == "landlock" and box.uid == 0)
    assert same_as_outside(box, script, *more) == "true\nfalse\ncurrent\n?? b.bat\nb.bat: eol: crlf\n"


def test_git_itself_judges_each_conditional_include(me):
    for name in ("folder", "branch", "remote", "other"):
        me.write(f"home/{name}.inc", f"[user]\nemail = {name}@example.org\n")
    configure(me, f'[includeIf "gitdir:{me.ws}/"]\npath = ~/folder.inc\n[includeIf "gitdir:~/w[o]rk/"]\npath = other.inc\n'
                  '[includeIf "onbranch:release/**"]\npath = branch.inc\n'
                  '[includeIf "hasconfig:remote.*.url:https://example.org/**"]\npath = remote.inc\n')
    script = ("git config user.email; git checkout -qb release/1; git config user.email; git checkout -qb main;"
              "git -c remote.o.url=https://example.org/x config user.email; git init -q ~/work/a; git -C ~/work/a config user.email")
    assert same_as_outside(me, script).split() == [f"{name}@example.org" for name in ("folder", "branch", "remote", "other")]


def test_an_identity_that_the_repository_includes_or_the_variables_give_is_used(box):
    box.write("home/work.inc", "[user]\nemail = work@example.org\n")
    box.host("git config include.path '~/work.inc'")
    box.env["GIT_AUTHOR_NAME"] = "Grace"
    assert same_as_outside(box, "git var GIT_AUTHOR_IDENT | cut -d'>' -f1") == "Grace <work@example.org\n"


def test_a_repository_of_another_owner_works_if_it_is_marked_safe(box):
    if os.getuid() != 0:
        pytest.skip("only root can make another user's repository")
    configure(box, f"[safe]\ndirectory = {box.ws}\n")
    os.chown(box.ws / ".git", 54320, 54320)
    same_as_outside(box, "git rev-parse --show-toplevel")


def test_lfs_stores_a_pointer_and_checks_out_the_content(box):
    need("git-lfs")
    box.host("git lfs install --skip-repo && git lfs track '*.bin' && git add . && git commit -qm track")
    box.ok("echo large >a.bin; git add a.bin; git commit -qm add; rm a.bin; git checkout a.bin", *flags(box))
    assert box.host("git show HEAD:a.bin").startswith("version https://git-lfs")
    assert (box.ws / "a.bin").read_text() == "large\n" and box.host("git status --porcelain") == ""


def test_a_filter_and_hooks_in_the_home_run_but_nothing_beside_them_is_shown(box):
    box.write("home/bin/shout", "#!/bin/sh\ntr a-z A-Z\n", 0o755)
    box.write("home/bin/deploy", SECRET, 0o755)
    box.write("home/hooks/commit-msg", '#!/bin/sh\necho Hooked >>"$1"\n', 0o755)
    box.write("home/hooks/.git/config", SECRET)
    box.write("ws/.gitattributes", "a filter=shout\n")
    box.env["PATH"] += f":{box.home}/bin"
    configure(box, '[filter "shout"]\nclean = shout\n[core]\nhooksPath = ~/hooks\n')
    script = "echo quiet >a; git hash-object -w a | xargs git cat-file -p; git commit -q --allow-empty -m x; git log -1 --format=%B"
    assert same_as_outside(box, script) == "QUIET\nx\nHooked\n\n"
    assert SECRET not in everything_readable(box)


@pytest.mark.parametrize("command", ["sh ~/unseen.sh", f"env password={SECRET} tr a-z A-Z"])
def test_a_filter_that_cannot_run_inside_stops_git(me, command):
    me.write("home/unseen.sh", "tr a-z A-Z\n")
    me.write("ws/.gitattributes", "a filter=shout\n")
    me.write("ws/a", "quiet\n")
    configure(me, f'[filter "shout"]\nclean = {command}\n')
    done = me.sh("git add a", *flags(me))
    assert done.returncode != 0 and "filter 'shout' failed" in done.stderr and me.host("git ls-files") == ""
    assert me.host("git add a; git show :a") == "QUIET\n"


def test_a_filter_of_the_repositorys_that_cannot_run_inside_stops_git(me):
    me.write("home/bin/shout", "#!/bin/sh\ntr a-z A-Z\n", 0o755)
    me.host("git config filter.shout.clean ~/bin/shout; echo 'a filter=shout' >.gitattributes; echo quiet >a")
    assert me.sh("git add a", *flags(me)).returncode != 0 and me.host("git ls-files") == ""
    assert me.ok("git add a; git show :a", *flags(me, "-v", f"{me.home}/bin:{me.home}/bin:ro")) == "QUIET\n"


@pytest.mark.parametrize("command", ["$HOME/bin/shout", "LC_ALL=C ~/bin/shout"])
def test_a_filters_program_is_found_however_it_is_spelt(me, command):
    me.write("home/bin/shout", "#!/bin/sh\ntr a-z A-Z\n", 0o755)
    me.write("ws/.gitattributes", "a filter=shout\n")
    configure(me, f'[filter "shout"]\nclean = {command}\n')
    assert same_as_outside(me, "echo quiet >a; git hash-object -w a | xargs git cat-file -p") == "QUIET\n"


def test_a_hook_that_is_a_link_runs_or_a_note_says_that_it_cannot(me):
    hook = me.write("home/dotfiles/refuse", "#!/bin/sh\nexit 1\n", 0o755)
    me.host("mkdir ~/hooks ~/bin; ln -s ../dotfiles/refuse ~/bin; ln -s ../bin/refuse ~/hooks/pre-commit")
    script = "git commit -q --allow-empty -m x || echo refused"
    me.host(f"ln -s {hook} .git/hooks/pre-commit")
    assert f"git: {hook} is not passed in" in me.sh(":", *flags(me)).stderr
    assert same_as_outside(me, f"{script}; git config user.name || :", "-v", f"{hook}:{hook}:ro").startswith("refused")
    me.host("rm .git/hooks/pre-commit")
    configure(me, "[core]\nhooksPath = ~/hooks\n")
    assert same_as_outside(me, f"{script}; git config user.name || :").startswith("refused")


def test_a_condition_holds_through_the_link_that_the_caller_came_by(me):
    me.write("home/work.inc", "[user]\nemail = work@example.org\n")
    configure(me, '[includeIf "gitdir:~/work/"]\npath = work.inc\n')
    me.host(f"ln -s {me.top} ~/work")
    me.env["PWD"] = f"{me.home}/work/ws"
    assert same_as_outside(me, "git config user.email") == "work@example.org\n"


def test_the_users_configuration_is_protected_in_a_workspace_of_dotfiles(box):
    box.host("mkdir git; mv ~/.gitconfig git/config; ln -s $PWD/git/config ~/.gitconfig")
    script = "git config user.name; echo '# planted' >>git/config"
    done = box.sh(script, *flags(box))
    assert done.stdout == "Ada\n" and "planted" not in (box.ws / "git/config").read_text()
    box.ok(script, *flags(box, "--unprotect", "git/config"))


def test_the_home_as_the_workspace_keeps_its_ignore_file(me):
    me.write("home/.ignored", "*.log\n")
    configure(me, "[core]\nexcludesFile = ~/.ignored\n")
    me.host("git init -q ~/project; touch ~/project/a.log ~/project/b")
    done = me.sh("git -C project status --short", "--toolchain", "git", "--workspace", me.home)
    assert (done.stdout, done.stderr) == ("?? b\n", "")


def test_a_setting_whose_absence_changes_the_result_gets_a_note(me):
    configure(me, "[lfs]\nstorage = ~/lfs\n")
    assert "git: lfs.storage is not passed in" in me.sh(":", *flags(me)).stderr


def test_no_setting_that_can_hold_a_credential_is_inside(box):
    settings = f"""
        [http]\nextraHeader = {SECRET}\nproxy = {SECRET}\n[http "https://example.org"]\ncookieFile = ~/cookies
        [credential]\nhelper = "!echo {SECRET}"\n[sendemail]\nsmtpPass = {SECRET}\n[github]\ntoken = {SECRET}
        [user]\npassword = {SECRET}\n[core]\nsshCommand = sshpass -p {SECRET} ssh\n[lfs]\nurl = {SECRET}
        [url "https://{SECRET}@example.org/"]\ninsteadOf = https://example.org/
        [url "https://example.org/"]\ninsteadOf = https://a:{SECRET}@example.org/
        [remote "origin"]\nurl = {SECRET}\n[branch "main"]\nremote = https://a:{SECRET}@example.org/
        [alias]\ndeploy = !deploy {SECRET}\nget = -c http.extraHeader={SECRET} fetch\nup = push https://{SECRET}@example.org/
        [filter "crypt"]\nclean = openssl enc -k {SECRET}\nsmudge = age -d -i ~/cookies
        [alias]\nquery = fetch https://example.org/x?key={SECRET}
        # {SECRET}
        """
    box.write("home/cookies", SECRET)
    box.write("home/included", settings)
    box.write("system", settings)
    configure(box, f"{settings}[include]\npath = included\n")
    inside = everything_readable(box)
    assert "user.name=Ada" in inside and SECRET not in inside
    assert SECRET in everything_readable(box, "-v", f"{box.home}:{box.home}:ro")
    done = box.sh("git deploy", *flags(box))
    assert done.returncode != 0 and "may hold a credential" in done.stderr


def test_nothing_that_a_command_planted_gets_a_file_shown(box):
    box.write("home/diary", f"[core]\neditor = x\nabbrev = {SECRET}\n")
    configure(box, f"[core]\nexcludesFile = {box.ws}/ignored\n[include]\npath = {box.ws}/shared\npath = {box.ws}/linked\n")
    box.ok("ln -s ../home/diary ignored; ln -s ../home/diary linked; git config -f shared commit.template ~/diary;"
           "git config include.path ~/diary; git config mailmap.file ~/diary", *flags(box, "--unprotect", "."))
    assert SECRET in box.host("git config -l")
    assert SECRET not in everything_readable(box)
    notes = box.sh(":", *flags(box)).stderr
    assert all(part in notes for part in ("ignored is not passed", "linked is not passed", "diary is not passed", "only the name and e-mail"))


def test_a_credential_store_is_not_shown_even_if_a_setting_names_it(me):
    me.write("home/.ssh/id", SECRET)
    me.write("home/template", "Subject")
    configure(me, "[commit]\ntemplate = ~/.ssh/id\ntemplate = ~/template\n[core]\nhooksPath = ~/\n")
    inside = everything_readable(me)
    assert "Subject" in inside and SECRET not in inside
    assert len(shortfalls(me.sh(":", *flags(me)))) == 2


def test_commits_are_made_unsigned_and_the_report_says_so(me):
    configure(me, "[commit]\ngpgSign = true\n")
    done = me.sh("git commit --allow-empty -m x", *flags(me))
    assert done.returncode == 0 and "git-signing: off by default, because no key is inside" in done.report["degraded"]


def test_too_many_includes_are_refused_and_a_circle_fails_as_outside(me):
    configure(me, "[include]\npath = .gitconfig\n")
    assert "exceeded maximum include depth" in me.sh("git status", *flags(me)).stderr
    for number in range(101):
        (me.home / str(number)).write_text(f"[include]\npath = {number + 1}\n")
    configure(me, "path = 0\n")
    done = me.sh(":", *flags(me))
    assert done.returncode == 125 and "more than 100 files" in done.stderr


def test_a_workspace_within_a_repository_gets_a_hint_that_works(me):
    part = me.write("ws/package/file", "").parent
    done = me.sh("git status", "--workspace", part)
    assert f"part of the repository {me.ws} (make that the --workspace, and add --workdir {part})" in done.stderr
    assert me.ok("git rev-parse --show-prefix", "--workspace", me.ws, "--workdir", part) == "package/\n"

    me.host("git init -q ~")
    done = me.sh("git status", "--workspace", me.write("home/project/file", "").parent)
    assert "not a git repository" in done.stderr and "part of the repository" not in done.stderr


def test_a_commit_with_no_message_fails_at_once_over_mcp(me):
    result = Client(me, *flags(me)).tool("run_sandboxed_command", command="git commit --allow-empty")
    assert result["structuredContent"]["exit_code"] == 1 and "supply the message using either -m" in result["content"][0]["text"]


def random_configuration(chance):
    """Git's syntax in all its forms, with keys that are passed in as they are."""
    def text(pieces):
        return "".join(chance.choices(pieces, k=chance.randrange(5)))
    lines = []
    for _ in range(150):
        subsection = text(["a", "B", " ", "]", ".", "#", '\\"', "\\\\", "é"])
        lines.append(chance.choice(["[Color]", "[color.Sub]", f'[color "{subsection}"]', f' [color.old  "{subsection}"] ; note']))
        value = text(["x", " y", '" q;# "', "\\n", "\\t", "\\b", "\\\\", '\\"', "\\\nz", "[a]", "=", "é"])
        lines.append(chance.choice([f"Key-1 = {value}", f"\tk={value}  # note", f"k = {value} ", "alone", "# k = 1", ""]))
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("seed, start, line_end", [(1, "", "\n"), (2, "\ufeff", "\r\n")])
def test_any_configuration_reads_the_same_inside(me, seed, start, line_end):
    me.write("home/.gitconfig", start + random_configuration(random.Random(seed)).replace("\n", line_end))
    # A key that stands alone means "true".
    assert same_as_outside(me, "git config -z --get-regexp ^color | sed -z 's/alone$/&\\ntrue/'").count("\0") > 50
