"""read_file, write_file and edit_file, and the C functions behind them."""
import base64
import json
import os
import random
import stat
import struct
import threading
import zlib

import pytest
from conftest import BUILD, eventually
from mcp_client import Client, texts


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


PNG = (b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
       + chunk(b"IDAT", zlib.compress(b"\0\0")) + chunk(b"IEND", b""))


def works(result):
    assert not result["isError"], result
    return texts(result)


def fails(result):
    assert result["isError"], result
    return "\n".join(texts(result))


@pytest.mark.parametrize("in_session", [False, True])
def test_bytes_line_ends_and_modes_are_kept(box, in_session):
    client = Client(box, "--workspace", box.ws)
    where = {"session": client.session()} if in_session else {}
    text = "\ufeff  one \r\n\x1b[1mtwo\ré\n\n"
    assert works(client.tool("write_file", path="a/b/c.txt", content=text, **where)) == ["The file is written."]
    path = box.ws / "a/b/c.txt"
    assert (path.read_bytes(), path.stat().st_uid) == (text.encode(), box.uid)
    assert works(client.tool("read_file", path=str(path), **where)) == [text]
    path.chmod(0o751)
    data = random.Random(1).randbytes(20000)
    works(client.tool("write_file", path="a/b/c.txt", content=base64.encodebytes(data).decode(), encoding="base64", **where))
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode), os.listdir(path.parent)) == (data, 0o751, ["c.txt"])
    content, notes = works(client.tool("read_file", path="a/b/c.txt", **where))
    assert base64.b64decode(content) == data and "base64" in notes
    works(client.tool("write_file", path="a/b/c.txt", content="", **where))
    assert works(client.tool("read_file", path="a/b/c.txt", **where)) == ["", "The file is empty."]


def test_links_stay_links_and_a_single_file_volume_is_written(box):
    box.host("echo old > real; ln -s real soft; echo old > one; ln one two; ln -s made dangling")
    single = box.write("single", "old")
    client = Client(box, "--workspace", box.ws, "-v", f"{single}:/data/single")
    for name in ("soft", "one", "dangling", "/data/single"):
        works(client.tool("write_file", path=name, content="new"))
    assert box.host("cat real two made; readlink soft dangling") == "newnewnewreal\nmade\n"
    assert single.read_text() == "new"


def test_a_file_is_read_in_pages_that_add_up_to_it(me):
    rng = random.Random(2)
    text = "".join("é" * rng.randrange(40) + rng.choice(["\n", "\r\n"]) for _ in range(60)) + "last"
    me.write("ws/text", text)
    me.write("ws/data", b"\0" + rng.randbytes(1000))
    me.write("ws/long", "a\n" + "é" * 1000 + "\nb\n")
    client = Client(me, "--workspace", me.ws, "--max-output", 301)
    session = client.session()
    for name, decode in (("text", str.encode), ("data", base64.b64decode)):
        pages, offset = [], 1
        while offset:
            page, notes = works(client.tool("read_file", path=name, offset=offset, session=session))
            pages.append(page)
            offset = notes.partition("pass offset ")[2].rstrip(".")
        assert b"".join(map(decode, pages)) == (me.ws / name).read_bytes()
        assert len(pages) > 3 and max(len(page.encode()) for page in pages) <= 301
    assert works(client.tool("read_file", path="text", offset=3, limit=2))[0] == "".join(text.splitlines(True)[2:4])
    assert "has 61 lines" in works(client.tool("read_file", path="text", offset=62))[1]
    page, notes = works(client.tool("read_file", path="long", offset=2))
    assert page == "é" * 150 and "Line 2 is longer" in notes and "offset 3" in notes
    assert "not negative" in fails(client.tool("read_file", path="text", offset=-1))


@pytest.mark.parametrize("before", [b"a\r\nold\r\nb\r\n", b"\xef\xbb\xbfold\nb\n", b"a\nold", b"\xff\0old\xe9\r"])
def test_an_edit_changes_only_the_match(me, before):
    path = me.write("ws/f", before, 0o750)
    works(Client(me, "--workspace", me.ws).tool("edit_file", path="f", old_text="old", new_text="né$&\\1"))
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (before.replace(b"old", "né$&\\1".encode()), 0o750)


def test_an_edit_with_no_match_or_several_changes_nothing(me):
    path = me.write("ws/f", "aaa\r\nb\r\n")
    before = path.stat()
    client = Client(me, "--workspace", me.ws)
    for old, cause in (("x", "is not in it"), ("aa", "more than once"), ("a\nb", "end in \\r\\n"), ("", "is empty")):
        assert cause in fails(client.tool("edit_file", path="f", old_text=old, new_text="y"))
    assert "No such file" in fails(client.tool("edit_file", path="d/g", old_text="a", new_text="y"))
    assert (path.stat().st_ctime_ns, os.listdir(me.ws)) == (before.st_ctime_ns, ["f"])


def test_edits_that_are_sent_at_once_all_count(me):
    path = me.write("ws/f", "".join(f"<{n}>" for n in range(12)))
    client = Client(me, "--workspace", me.ws)
    for n in range(12):
        client.post("tools/call", {"name": "edit_file", "arguments": {"path": "f", "old_text": f"<{n}>", "new_text": "x"}})
    for _ in range(12):
        works(client.receive()["result"])
    assert path.read_text() == "x" * 12


def test_what_is_no_plain_file_or_too_large_is_refused_at_once(box):
    box.host("mkfifo fifo; mkdir folder; truncate -s 65M large; ln -s loop loop")
    box.write("ws/large.png", PNG + bytes(5 << 20))
    client = Client(box, "--workspace", box.ws)
    causes = {"fifo": "a FIFO", "/dev/zero": "a device", "folder": "a folder", "/dev/stdin": "", "loop": "symbolic links"}
    for path, cause in causes.items():
        assert cause in fails(client.tool("read_file", path=path))
        assert cause in fails(client.tool("write_file", path=path, content="x"))
        assert cause in fails(client.tool("edit_file", path=path, old_text="x", new_text="y"))
    assert "limit of 64 MiB" in fails(client.tool("read_file", path="large"))
    assert "limit of 64 MiB" in fails(client.tool("edit_file", path="large", old_text="x", new_text="y"))
    assert "limit of 5 MiB" in fails(client.tool("read_file", path="large.png"))
    for content in ("a!b=", "abcde"):
        assert "not base64" in fails(client.tool("write_file", path="new", content=content, encoding="base64"))
    assert "utf-8 or base64" in fails(client.tool("write_file", path="new", content="", encoding="hex"))
    assert "a folder" in fails(client.tool("write_file", path="new/", content=""))
    assert not (box.ws / "new").exists()


def test_a_write_that_does_not_fit_leaves_the_old_file(me):
    client = Client(me, "--tmpfs", "/small:size=1m")
    session = client.session()
    works(client.tool("write_file", path="/small/f", content="old", session=session))
    assert "No space left" in fails(client.tool("write_file", path="/small/f", content="x" * (2 << 20), session=session))
    assert client.text("ls -A /small; cat /small/f", session=session) == "f\nold"


def test_a_file_tool_follows_its_session(me):
    client = Client(me)
    session = client.session()
    client.run("mkdir /tmp/d; cd /tmp/d; umask 077", session=session)
    assert works(client.tool("write_file", path="e/f", content="x", session=session)) == ["The file is written."]
    works(client.tool("write_file", path="~/p", content=base64.b64encode(PNG).decode(), encoding="base64", session=session))
    assert client.text("stat -c %a e e/f", session=session) == "700\n600"
    client.run("rm -r /tmp/d", session=session)
    assert "cannot start in" in fails(client.tool("write_file", path="g", content="x", session=session))
    picture = client.tool("read_file", path="~/p", session=session)
    assert picture["content"] == [{"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}]
    assert "No such file" in fails(client.tool("read_file", path="~/p"))
    assert "use a session" in works(client.tool("write_file", path="/tmp/f", content="x"))[1]


@pytest.mark.parametrize("in_session", [False, True])
def test_file_tools_have_just_the_rights_of_a_command(box, in_session):
    box.repository()
    secret, read_only = box.write("outside/secret", "SECRET"), box.write("shown/f", "old")
    box.write("ws/.env", "SECRET")
    box.write("ws/locked", "old", 0o444)
    settings, log = (box.ws / ".git/config").read_text(), box.top / "audit"
    control = Client(box, "--workspace", box.ws, "-v", f"{secret.parent}:{secret.parent}")
    assert [works(control.tool("read_file", path=path))[0] for path in (str(secret), ".env")] == ["SECRET"] * 2
    client = Client(box, "--workspace", box.ws, "--hide", ".env", "-v", f"{read_only.parent}:/shown:ro", "--audit-log", log)
    where = {"session": client.session()} if in_session else {}
    assert "is hidden" in fails(client.tool("read_file", path=".env", **where))
    for path in (secret, "/proc/1/environ", "/proc/self/maps", "/proc/1/maps", "/proc/self/fd/3"):
        fails(client.tool("read_file", path=str(path), **where))
    assert "processor" in works(client.tool("read_file", path="/proc/cpuinfo", **where))[0]
    for path in (".env", "/shown/f", "/usr/new", "locked"):
        fails(client.tool("write_file", path=path, content="new", **where))
    assert [path.read_text() for path in (box.ws / ".env", read_only, box.ws / "locked")] == ["SECRET", "old", "old"]
    for path in (".git/hooks/pre-commit", ".mcp.json", ".vscode/tasks.json"):
        assert "pending" in works(client.tool("write_file", path=path, content="planted", **where))[1]
        assert not (box.ws / path).exists() or (box.ws / path).read_text() == ""
        assert works(client.tool("read_file", path=path, **where))[0] == "planted"
    edited = client.tool("edit_file", path=".git/config", old_text="[core]", new_text="[core]\n\tfsmonitor = planted", **where)
    assert "pending" in works(edited)[1] and (box.ws / ".git/config").read_text() == settings
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert (lines[0]["command"], lines[-1]["command"]) == (["sbx-file", "read", ".env"], ["sbx-file", "edit", ".git/config"])
    assert len(lines) == 18 and "planted" not in log.read_text()


@pytest.mark.parametrize("shell", ["/bin/bash", "/bin/sh"])
def test_a_tilde_is_the_home_that_a_script_would_have(me, shell):
    client = Client(me, "--shell", shell, "-e", "HOME=/tmp/given")
    session = client.session()
    for change, home in ((None, "/tmp/given"), ("export HOME='/tmp/a b'", "/tmp/a b"), ("sleep 0 & HOME=/tmp/1", "/tmp/1"), ("unset HOME", "/home/sandbox")):
        if change:
            works(client.run(change, session=session))
        works(client.tool("write_file", path="~/f", content=home, session=session))
        assert client.text(f"cat '{home}/f'", session=session) == home
    assert "a folder" in fails(client.tool("write_file", path="~", content="", session=session))


@pytest.mark.parametrize("in_session", [False, True])
def test_each_file_tool_says_that_a_path_is_hidden(box, in_session):
    box.host("mkdir folder; echo old > folder/f; echo old > hid; ln -s hid link; touch empty")
    client = Client(box, "--workspace", box.ws, "--hide", "hid", "--hide", "folder", "-v", f"{box.write('other', '')}:/other:ro")
    where = {"session": client.session()} if in_session else {}
    for path in ("hid", "link", f"{box.ws}/hid", "folder/f", "folder/new/f"):
        for tool, more in (("read_file", {}), ("write_file", {"content": "x"}), ("edit_file", {"old_text": "old", "new_text": "x"})):
            said = fails(client.tool(tool, path=path, **more, **where))
            assert said.count("is hidden") == 1 and "--learn" not in said
    for path in ("empty", "/other"):
        assert works(client.tool("read_file", path=path, **where)) == ["", "The file is empty."]


@pytest.mark.parametrize("mode", ["rw", "cow"])
def test_a_write_says_what_the_file_has_lost(box, mode):
    box.host("echo old > one; ln one two; echo old > written; echo old > edited; chmod 2755 written edited")
    client = Client(box, "--workspace", f"{box.ws}:{mode}")
    assert "setgid" in works(client.tool("write_file", path="written", content="new"))[1]
    assert "setgid" in works(client.tool("edit_file", path="edited", old_text="old", new_text="new"))[1]
    assert "setgid" not in "".join(works(client.tool("write_file", path="written", content="again")))
    said = "".join(works(client.tool("write_file", path="one", content="new")))
    assert ("hard links" in said, client.text("cat two")) == {"rw": (False, "new"), "cow": (True, "old")}[mode]


def test_an_error_says_what_is_wrong_and_no_more(me):
    me.write("ws/f", "a\0a")
    client = Client(me, "--workspace", f"{me.ws}:cow")
    assert fails(client.tool("read_file", path="missing")) == "cannot read missing: No such file or directory"
    assert fails(client.tool("read_file", path=".")) == "cannot read .: it is a folder, not a file"
    for old in ("a", "b"):
        assert "--learn" not in fails(client.tool("edit_file", path="f", old_text=old, new_text=""))
    assert "NUL byte" in works(client.tool("read_file", path="f", limit=3.0))[1]
    assert "It has: path, session, offset, limit." in fails(client.tool("read_file", file_path="f"))
    for count in (1.5, "0.01", "x"):
        assert "whole number" in fails(client.tool("read_file", path="f", offset=count))
        assert "that workspace_changes lists" in fails(client.tool("undo_changes", step=count))


def test_a_link_that_is_swapped_in_leads_to_nothing_outside(box):
    secret = box.write("outside/f", "SECRET")
    box.host(f"mkdir real; printf inside > real/f; ln -s {secret.parent} link; ln -s real d")
    control = Client(box, "--workspace", box.ws, "-v", f"{secret.parent}:{secret.parent}")
    assert works(control.tool("read_file", path="link/f"))[0] == "SECRET"
    client, stop = Client(box, "--workspace", box.ws), threading.Event()
    session = client.session()

    def swap():
        while not stop.is_set():
            for target in (secret.parent, "real"):
                os.symlink(target, box.ws / "next")
                os.replace(box.ws / "next", box.ws / "d")
                stop.wait(0.0002)
    swapper = threading.Thread(target=swap)
    swapper.start()
    seen = set()

    def has_seen_both():
        for _ in range(20):
            client.tool("write_file", path="d/f", content="inside", session=session)
            client.tool("edit_file", path="d/f", old_text="SECRET", new_text="edited", session=session)
            result = client.tool("read_file", path="d/f", session=session)
            seen.add("refused" if result["isError"] else texts(result)[0])
        assert secret.read_text() == "SECRET"
        return len(seen) > 1
    try:
        assert eventually(has_seen_both, 30)
    finally:
        stop.set()
        swapper.join()
    assert (seen, secret.read_text(), os.listdir(secret.parent)) == ({"refused", "inside"}, "SECRET", ["f"])


def test_file_tools_need_no_program_in_the_root(box):
    box.write("root/etc/note", "in the image")
    client = Client(box, "--rootfs", box.top / "root", "--workspace", f"{box.ws}:cow", "--changes", box.top / "changes", "--preset", "strict")
    assert "not found" in fails(client.run("true"))
    assert works(client.tool("read_file", path="/etc/note")) == ["in the image"]
    works(client.tool("write_file", path="f", content="one\n"))
    works(client.tool("edit_file", path="f", old_text="one", new_text="two"))
    assert "+two" in box.call("sbx-ctl", "diff", box.top / "changes").stdout and os.listdir(box.ws) == []


@pytest.mark.parametrize("in_session", [False, True])
def test_each_write_and_edit_is_a_step_that_can_be_undone(me, in_session):
    client = Client(me, "--workspace", f"{me.ws}:cow", "--changes", me.top / "changes")
    where = {"session": client.session()} if in_session else {}
    works(client.tool("write_file", path="f", content="one", **where))
    fails(client.tool("edit_file", path="f", old_text="absent", new_text="x", **where))
    works(client.tool("edit_file", path="f", old_text="one", new_text="two", **where))
    assert works(client.tool("read_file", path="f", **where))[0] == "two"
    assert me.call("sbx-ctl", "log", me.top / "changes").stdout.count("sbx-file") == 2
    works(client.tool("undo_changes"))
    assert works(client.tool("read_file", path="f", **where))[0] == "one"


def test_fifty_mib_go_in_and_out_unchanged_through_the_c_functions(me):
    data = random.Random(3).randbytes(50 << 20)
    example, source = BUILD / "tests/example-files", me.write("source", data)
    with open(source, "rb") as given, open(me.top / "copy", "wb") as copy:
        done = me.call(example, "--cpus", 0, "d/in", "mv d/in out", "out", stdin=given, stdout=copy)
    assert (done.returncode, done.stderr) == (0, "") and (me.top / "copy").read_bytes() == data
    assert me.call(example, "--cpus", 0, "f", ":", "f", input=data, text=False).stdout == data
    assert me.call(example, "f", ":", "g", input="").stderr == "cannot read g: No such file or directory\n"
    with open("/dev/full", "wb") as full:
        done = me.call(example, "f", ":", "f", input="lost", stdout=full)
    assert (done.returncode, done.stderr) == (125, "cannot write the copy of f: No space left on device\n")
