"""Docker's --mount, named volumes and labels, as the READMEs of MCP servers print them."""
import json
import os

import pytest
from test_images import busybox, image, oci_layout  # noqa: F401


def volumes(box):
    return box.home / ".local/share/libsandbox/volumes"


def printed(box, *flags, **options):
    done = box.call("sbx-run", *flags, "--print-policy", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_bind_mounts_of_folders_and_files(box):
    box.write("ws/a,b/file", "one\n")
    box.write("key.json", "two\n")
    out = box.ok("cat /projects/other/file /key.json; echo new > /projects/ws/new; touch /projects/other/x || echo refused",
                 "-i", "--rm", "--mount", "type=bind,src=ws,dst=/projects/ws,consistency=cached",
                 "--mount", f'type=bind,"src={box.ws}/a,b",dst=/projects/other,ro',
                 "--mount=type=bind,source=~/../key.json,target=/key.json,readonly=true")
    assert out == "one\ntwo\nrefused\n" and (box.ws / "new").read_text() == "new\n"


def test_a_missing_bind_source_is_no_volume(me):
    for flags in (["--mount", "type=bind,src=missing,dst=/data"], ["-v", "./missing:/data"]):
        done = me.run(*flags, "true")
        assert done.returncode == 125 and f"cannot mount {me.top}/missing" in done.stderr
    assert not volumes(me).exists()


def test_a_tmpfs_mount(me):
    flags = ["--mount", "type=tmpfs,destination=/cache,tmpfs-size=1m,tmpfs-mode=1770"]
    assert me.ok("stat -c %a /cache; echo $(($(stat -f -c '%b * %S' /cache)))", *flags) == f"1770\n{1 << 20}\n"
    assert "cannot honour --tmpfs" in me.run("--runtime", "landlock", *flags, "true").stderr


def test_a_named_volume_lasts_and_is_apart_from_others(box):
    box.ok("echo kept > /data/file; mkdir -p /data/.git/hooks; echo hook > /data/.git/hooks/pre-commit", "-v", "notes:/data")
    assert (volumes(box) / "notes/.git/hooks/pre-commit").read_text() == "hook\n"
    assert (volumes(box) / "notes/file").stat().st_uid == box.uid
    out = box.ok("cat /a/file; ls -A /b; touch /a/x || echo refused", "--mount", "src=notes,dst=/a,readonly", "-v", "other:/b")
    assert out == "kept\nrefused\n"
    box.ok("touch /data/moved", "-v", "notes:/data", env={"XDG_DATA_HOME": str(box.top / "xdg")})
    assert os.listdir(box.top / "xdg/libsandbox/volumes/notes") == ["moved"]


def test_a_volume_is_written_only_through_its_own_mount(box):
    flags = ["-v", "mine:/data", "-v", f"{box.home}:/h"]
    store = "/h/.local/share/libsandbox/volumes"
    box.attempt(f"touch /data/own /h/control; touch {store}/mine/planted; ln -s /etc {store}/link", *flags)
    assert (box.home / "control").exists()
    assert os.listdir(volumes(box)) == ["mine"] and os.listdir(volumes(box) / "mine") == ["own"]


def test_a_name_that_exists_stays_a_path_except_for_type_volume(me):
    me.write("ws/file", "")
    assert me.ok("ls /data", "-v", "ws:/data") == "file\n" and not volumes(me).exists()
    assert me.ok("ls /data", "--mount", "type=volume,src=ws,dst=/data") == ""


def test_an_empty_volume_starts_with_what_the_image_has_there(box, image):  # noqa: F811
    assert box.call("sbx-ctl", "image", "import", oci_layout(box, image), "app").returncode == 0

    def run(volume, script):
        done = box.run("-i", "-v", volume, "--rm", "--image", "app", script)
        assert done.returncode == 0, done.stderr
        return done.stdout
    assert run("memory:/app", "cat kept old/b; echo 3 > kept") == "12"
    assert run("memory:/app", "cat kept") == "3\n"
    assert run("fresh:/app", "cat kept") == "1"
    assert run("bare:/app:nocopy", "ls") == run("absent:/mcp", "ls /mcp") == ""
    assert sorted(os.listdir(volumes(box))) == ["absent", "bare", "fresh", "memory"]


def test_the_copy_follows_no_link_out_of_the_root_and_is_not_setuid(me):
    secret = me.write("outside/secret", "SECRET")
    me.write("root/app/tool", "", 0o6777)
    (me.top / "root/app/link").symlink_to(secret)
    (me.top / "root/out").symlink_to(secret.parent)
    me.run("--rootfs", "root", "-v", "app:/app", "-v", "out:/out", "true")
    assert os.readlink(volumes(me) / "app/link") == str(secret)
    assert (volumes(me) / "app/tool").stat().st_mode & 0o7777 == 0o755
    assert os.listdir(volumes(me) / "out") == []


def test_labels_change_nothing_but_ro(me):
    labels = ["z", "Z", "cached", "rw,delegated", "consistent,rprivate", "ro,z", "Z,ro"]
    flags = [f"--volume=./ws:/m/{number}:{label}" for number, label in enumerate(labels)]
    assert me.ok("cd /m; for m in *; do if touch $m/x; then echo $m; fi; done", *flags).split() == list("01234")


def test_a_policy_file_takes_them_and_prints_back_the_same(me):
    me.write("conf/near/file", "")
    path = me.write("conf/policy.json", json.dumps({
        "version": 1, "volume": ["near:/a:ro,z", "ws:/b"],
        "mount": ["type=bind,src=near,dst=/c", "type=volume,src=near,dst=/d,volume-nocopy", "type=tmpfs,dst=/tmp,tmpfs-size=2m"]}))
    policy = printed(me, "--policy", path)
    assert policy["volume"] == [f"{me.top}/conf/near:/a:ro,z", f"{volumes(me)}/ws:/b",
                                f"{me.top}/conf/near:/c:rw", f"{volumes(me)}/near:/d:rw,nocopy"]
    assert policy["tmpfs"] == ["/tmp:rw,size=2m"] and not volumes(me).exists()
    again = me.write("again.json", json.dumps(policy))
    assert printed(me, "--policy", again) == policy
    assert me.ok("touch /b/x; ls /a", "--policy", again) == "file\n" and (volumes(me) / "ws/x").exists()


@pytest.mark.parametrize("option, value, named", [
    ("--volume", "ws:/a:ro,rw", "not both"), ("--volume", "ws:/a:rshared", "labels"), ("--volume", "ws:/a:ro,", "labels"),
    ("--mount", "type=bind,src=,dst=/a", "src needs a value"), ("--mount", "type=bind,dst=/a", "needs src"),
    ("--mount", "type=bind,src=ws", "dst=PATH"), ("--mount", "type=bind,src=ws,dst=a", "dst=PATH"),
    ("--mount", "type=bind,src=ws,dst=/a:/b", "no colon"), ("--mount", "type=bind,src=ws,dst=/proc/1", "in /proc"),
    ("--mount", "type=bind,src=ws,dst=/a,ro=maybe", "ro=true"), ("--mount", 'type=bind,"src=ws,dst=/a', "not closed"),
    ("--mount", "type=bind,src=ws,dst=/a,bind-propagation=shared", "bind-propagation=shared' is not supported"),
    ("--mount", "type=bind,src=ws,dst=/a,tmpfs-size=1m", "need type=tmpfs"), ("--mount", "type=npipe,src=a,dst=/a", "type=bind"),
    ("--mount", "src=../images,dst=/a", "a volume's name"), ("--mount", "src=..,dst=/a", "a volume's name"),
    ("--mount", "dst=/a", "type=tmpfs"), ("--mount", "type=tmpfs,src=a,dst=/a", "no src"),
    ("--mount", "type=tmpfs,dst=/a,tmpfs-size=big", "a size")])
def test_what_cannot_be_honoured_is_refused_by_name(me, option, value, named):
    done = me.run(option, value, "true")
    assert done.returncode == 125 and f"bad {option} '{value}'" in done.stderr and named in done.stderr
