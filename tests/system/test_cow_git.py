"""A copy-on-write workspace that is a git repository."""
from test_cow import cow, ctl

MARK = "touch $HOME/ran"


def asked_about(box):
    lines = ctl(box, "diff", "--summary").stdout.splitlines()
    return {line.split()[1] for line in lines if "(protected)" in line}


def test_what_git_would_obey_is_asked_about(box):
    box.repository()
    box.host("mkdir -p .git/modules half/objects; echo 'ref: refs/heads/main' > half/HEAD")
    cow(box, f"""git replace HEAD:file $(echo forged | git hash-object -w --stdin); git pack-refs --all
                 git update-ref refs/replace/{"1" * 40} HEAD
                 ln -s ../../elsewhere .git/modules/m; ln -s dotfiles .config; ln -s file plain; mkdir half/refs
                 git init -q --bare --template= src/deep; git -C src/deep config alias.x '!{MARK}'
                 git init -q --template= x.git/refs/r; git -C x.git/refs/r config core.fsmonitor '{MARK}'
                 mkdir .git/rebase-merge; echo 'exec {MARK}' > .git/rebase-merge/git-rebase-todo
                 echo /tmp > .git/objects/info/alternates; touch .git/info/grafts; echo . > .git/commondir""")
    assert asked_about(box) == {
        ".git/packed-refs", ".git/refs/replace/" + "1" * 40, ".git/modules/m", ".config", "half/refs/", "src/deep/HEAD", "src/deep/config",
        "x.git/refs/r/.git/config", ".git/rebase-merge/git-rebase-todo", ".git/objects/info/alternates", ".git/info/grafts", ".git/commondir"}
    done = ctl(box, "apply")
    assert done.returncode == 1 and "is protected" in done.stderr
    assert box.host("git show HEAD:file; ls") == "one\nfile\nhalf\n"
    assert ctl(box, "apply", "--yes").returncode == 0
    assert box.host("git show HEAD:file; git -C src/deep x; ls ~") == "forged\nran\n"


def test_settings_that_run_nothing_need_no_question(box):
    box.repository()
    box.host("""git config alias.mine '!echo "a;b"'""")
    cow(box, """git remote add origin https://example.org/a.git; git remote add fork git@example.org:me/a.git
                git update-ref refs/remotes/origin/main HEAD; git checkout -qb f origin/main; git sparse-checkout set src; git init -q sub""")
    done = ctl(box, "apply")
    assert done.returncode == 0, done.stderr
    assert box.host("git config branch.f.remote; git sparse-checkout list; git mine") == "origin\nsrc\na;b\n"


def test_any_other_change_of_settings_is_asked_about(me):
    start = "[core]\n\tbare = false\n[protocol]\n\tallow = never\n[user]\n"
    texts = [start + ending for ending in (
        "[core]\n\tfsmonitor = x\n", "[core] fsmonitor = x\n", "[core]\n\tfsmonitor\n", "[include]\n\tpath = ../x\n", "\tname = a\r[core]\n",
        '[remote "o"]\n\turl = ext::sh\n', '[remote "o"]\n\turl = ../bare\n', '[remote "o"]\n\turl = ssh://-oProxyCommand/x\n',
        '[remote "o"]\n\tfetch = refs/heads/*:refs/replace/*\n', '[branch "b"]\n\tremote = ./bare\n', '[alias "x\\"]\n\tname = x\n',
        '[alias]\n\tname = !x\n', "\tname = a\0\n[core]\n\tpager = x\n")]
    texts += ["[core]\n\tbare = false\n", start.replace("[protocol]", "[user]\n\tname = a\\\n[protocol]"), start.replace("protocol", "other")]
    for number, text in enumerate([*texts, start + "\tname = Harmless\n"]):
        me.write(f"ws/{number}/.git/config", start)
        me.write(f"ws/{number}/new", text)
    cow(me, "for folder in *; do cp $folder/new $folder/.git/config; done")
    assert asked_about(me) == {f"{number}/.git/config" for number in range(len(texts))}
