"""Other roots: folders and images."""
import gzip
import hashlib
import io
import json
import os
import platform
import re
import select
import shutil
import signal
import socket
import subprocess
import tarfile
from pathlib import Path

import pytest
from conftest import BUILD, PATH, PYTHON, descendants, eventually, landlock_abi, need
from mcp_client import Client


def tar(*entries):
    """Each entry is (name, bytes), or (name, "-> TARGET") for a link."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in entries:
            info = tarfile.TarInfo(name)
            info.mode, info.uid = 0o4700, 10001
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.SYMTYPE, content[3:], b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


@pytest.fixture
def busybox():
    need("busybox")
    path = shutil.which("busybox", path=PATH)
    if subprocess.run(["ldd", path], capture_output=True).returncode == 0:
        pytest.skip("busybox is not static")
    return [("bin/busybox", open(path, "rb").read())] + [
        (f"bin/{name}", "-> /bin/busybox") for name in ("sh", "ls", "cat", "id", "touch")]


@pytest.fixture
def image(busybox):
    layers = [tar(*busybox, ("app/gone", b"1"), ("app/old/a", b"1"), ("app/kept", b"1")),
              tar(("app/.wh.gone", b""), ("app/old/b", b"2"), ("app/old/.wh..wh..opq", b""))]
    config = json.dumps({
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()], "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": [digest(layer) for layer in layers]},
        "config": {"User": "10001", "WorkingDir": "/app", "Env": ["GREETING=hello"],
                   "Entrypoint": ["sh", "-c"], "Cmd": ["echo $GREETING $(id -u) $PWD * old/*"]}}).encode()
    return layers, config


EXPECTED = "hello 10001 /app kept old old/b\n"


def oci_layout(box, image):
    def blob(data, kind):
        box.write("oci/blobs/sha256/" + digest(data)[7:], data)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest(data), "size": len(data)}
    manifest = {"schemaVersion": 2, "config": blob(image[1], "config.v1+json"),
                "layers": [blob(gzip.compress(layer, 1), "layer.v1.tar+gzip") for layer in image[0]]}
    box.write("oci/oci-layout", '{"imageLayoutVersion": "1.0.0"}')
    box.write("oci/index.json", json.dumps(
        {"schemaVersion": 2, "manifests": [blob(json.dumps(manifest).encode(), "manifest.v1+json")]}))
    return box.top / "oci"


def docker_save(image):
    layers, config = image
    name = digest(config)[7:] + ".json"
    paths = [f"{number}/layer.tar" for number in range(len(layers))]
    return tar((name, config), *zip(paths, layers), ("manifest.json", json.dumps([{"Config": name, "Layers": paths}]).encode()))


def store(box, *argv):
    return box.call("sbx-ctl", "image", *argv)


def test_a_busybox_root_works_for_both_programs(box, busybox):
    box.write("root.tar", tar(*busybox))
    box.host("mkdir ../root; tar -C ../root -xf ../root.tar --no-same-owner --no-same-permissions")
    assert store(box, "import", "root.tar", "tiny").returncode == 0
    for flags in (["--rootfs", "root"], ["--image", "tiny:latest"]):
        assert box.ok("! touch /bin/x; touch /tmp/x made; ! ls /usr; id -u", *flags, "--workspace", "ws") == f"{box.uid}\n"
        client = Client(box, *flags)
        session = client.session()
        client.run("export A=1; cd /bin", session=session)
        assert client.text("echo $0 $A $PWD", session=session) == "sh 1 /bin"
    assert sorted(path.name for path in (box.top / "root").iterdir()) == ["bin"]


@pytest.mark.parametrize("form", ["oci", "docker"])
def test_an_image_runs_as_its_configuration_says(box, image, form):
    source = oci_layout(box, image) if form == "oci" else box.write("saved.tar", docker_save(image))
    assert store(box, "import", source, "app").returncode == 0
    assert box.run("--image", "app").stdout == EXPECTED
    assert box.run("--image", "app", "-u", "5", "-e", "GREETING=x", "echo $GREETING $(id -u)").stdout == "x 5\n"
    assert "app:latest" in store(box, "list").stdout
    assert store(box, "rm", "app").returncode == 0 and box.run("--image", "app").returncode == 125
    assert not list((box.home / ".local/share/libsandbox/roots").iterdir())


def special(*entries):
    """An archive of entries without content. Each is (name, type, link)."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, kind, link in entries:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, link
            archive.addfile(info)
    return out.getvalue()


def import_with_layers(box, image, form, *more):
    layers, config = image[0] + list(more), json.loads(image[1])
    config["rootfs"]["diff_ids"] = [digest(layer) for layer in layers]
    image = layers, json.dumps(config).encode()
    return store(box, "import", oci_layout(box, image) if form == "oci" else box.write("saved.tar", docker_save(image)), "app")


UNPADDED = tar(("app/last", b"whole"))[:512 + len(b"whole")]


@pytest.mark.parametrize("form", ["oci", "docker"])
def test_the_odd_layers_that_docker_takes_are_stored(me, image, form):
    links = special(("app/pipe", tarfile.FIFOTYPE, ""), ("app/again", tarfile.LNKTYPE, "app/pipe"),
                    ("app/null", tarfile.CHRTYPE, ""), ("app/void", tarfile.LNKTYPE, "app/null"))
    done = import_with_layers(me, image, form, b"", UNPADDED, links)
    assert done.returncode == 0, done.stderr
    assert me.run("--image", "app", "echo *; cat last").stdout == "kept last old\nwhole"


def test_a_layer_that_lacks_content_is_still_refused(me, image):
    assert "not a whole tar" in import_with_layers(me, image, "oci", UNPADDED[:-1]).stderr
    assert "cannot unpack" in import_with_layers(me, image, "oci", special(("a", tarfile.LNKTYPE, "missing"))).stderr
    assert "cut short" in store(me, "import", me.write("root.tar.gz", gzip.compress(UNPADDED)), "app").stderr
    assert "holds no files" in store(me, "import", me.write("empty.tar", b""), "app").stderr
    assert store(me, "list").stdout == ""


def test_a_damaged_image_is_refused_and_the_store_stays_whole(box, image):
    layout, saved = oci_layout(box, image), docker_save(image)
    assert store(box, "import", layout, "app").returncode == 0
    layer = max((layout / "blobs/sha256").iterdir(), key=lambda path: path.stat().st_size)
    layer.write_bytes(layer.read_bytes()[:-1] + b"x")
    for source in (layout, box.write("cut.tar", saved[:len(saved) // 2]), box.write("junk", b"junk" * 999),
                   box.write("changed.tar", saved.replace(b"GREETING=hello", b"GREETING=HELLO")),
                   box.write("layer.tar", saved.replace(b"BusyBox is", b"BusyBOX is"))):
        assert store(box, "import", source, "app").returncode == 1, source
    assert box.run("--image", "app").stdout == EXPECTED
    assert len(list((box.home / ".local/share/libsandbox/roots").iterdir())) == 1


def test_no_entry_lands_outside_the_store(box, busybox):
    outside = box.top / "outside"
    box.write("outside/precious", "kept")
    assert store(box, "import", box.write("good.tar", tar(*busybox)), "good").returncode == 0
    assert box.host("find ../home -name busybox")
    for entries in ([("../" * 9 + f"{outside}/a", b"x")], [(f"{outside}/a", b"x")],
                    [("link", f"-> {outside}"), ("link/a", b"x")], [("up", "-> " + "../" * 7), ("up/outside/a", b"x")],
                    [("link", f"-> {outside}"), ("link/.wh.precious", b"")], [(".wh...", b"")]):
        store(box, "import", box.write("evil.tar", tar(*busybox, *entries)), "evil")
        assert [path.name for path in outside.iterdir()] == ["precious"]
    assert not box.host("find ../home -type f -perm /6000")


def roots(box):
    return list((box.home / ".local/share/libsandbox/roots").iterdir())


def status_of(pid):
    return {name: value.strip() for name, value in (line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())}


@pytest.fixture
def held_import(box):
    """An import that has unpacked a file from a FIFO and waits for more: the caller, the unpacker's pid, and the FIFO."""
    os.mkfifo(box.top / "fifo")
    box.own(box.top)
    with open(box.top / "fifo", "r+b", buffering=0) as fifo, open(box.write("secret", "x")) as secret:
        caller = box.start("sbx-ctl", "image", "import", "fifo", "held", env={"SECRET": "x"}, pass_fds=[secret.fileno()])
        fifo.write(tar(("bin/a", b"1"))[:1024] * 40)
        assert eventually(lambda: list(box.home.glob(".local/share/libsandbox/roots/*/bin/a")), seconds=30)
        [unpacker] = descendants(caller.pid)
        assert eventually(lambda: not select.select([fifo], [], [], 0)[0] and status_of(unpacker)["State"].startswith("S"), seconds=30)
        yield caller, unpacker, fifo


def test_an_archive_is_read_by_a_process_without_rights(box, held_import):
    caller, unpacker, fifo = held_import
    [root] = roots(box)
    status = status_of(unpacker)
    assert (status["Name"], status["NoNewPrivs"], status["Seccomp"]) == ("sbx-unpack", "1", "2")
    assert {int(status[name], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")} == {0}
    assert os.readlink(f"/proc/{unpacker}/root") == str(root)
    assert Path(f"/proc/{unpacker}/environ").read_bytes() == b""
    held = {re.sub(r":\[\d+\]", "", os.path.realpath(fd).replace(f"/proc/{unpacker}/fd/", "")) for fd in Path(f"/proc/{unpacker}/fd").iterdir()}
    assert {name for name in held if not name.startswith(str(root))} == {"socket", str(box.top / "fifo")}

    # The control: the caller has all that the unpacker lacks, and has not loaded libarchive.
    assert int(status_of(caller.pid)["Seccomp_filters"]) == int(status["Seccomp_filters"]) - 1
    assert bool(int(status_of(caller.pid)["CapEff"], 16)) == (box.uid == 0)
    assert b"SECRET=x" in Path(f"/proc/{caller.pid}/environ").read_bytes()
    assert str(box.top / "secret") in map(os.readlink, Path(f"/proc/{caller.pid}/fd").iterdir())
    assert ["libarchive" in Path(f"/proc/{pid}/maps").read_text() for pid in (caller.pid, unpacker)] == [False, True]

    fifo.write(bytes(1024))
    fifo.close()
    assert caller.wait() == 0 and "held:latest" in store(box, "list").stdout


def test_an_import_fails_whole_if_the_unpacker_dies(box, held_import):
    caller, unpacker, _ = held_import
    os.kill(unpacker, signal.SIGKILL)
    assert caller.wait() == 1 and "the unpacker was ended by signal 9 (nothing was stored" in caller.stderr.read()
    assert store(box, "list").stdout == "" and not roots(box)


def test_the_unpacker_ends_with_its_caller(held_import):
    caller, unpacker, _ = held_import
    pidfd = os.pidfd_open(unpacker)
    caller.kill()
    assert eventually(lambda: select.select([pidfd], [], [], 0)[0], seconds=30)
    os.close(pidfd)


def without(box, *calls):
    """A prefix under which these system calls fail, as on a host that lacks them."""
    if not calls:
        return []
    need("strace")
    box.env["ASAN_OPTIONS"] = "detect_leaks=0"
    return ["strace", "-f", "-o", "/dev/null", f"--inject={','.join(calls)}:error=ENOSYS"]


@pytest.fixture(params=[(), ("landlock_create_ruleset",), ("chroot",)], ids=["both", "changed root", "Landlock"])
def walls(request, box):
    if "chroot" in request.param and landlock_abi() < 3:
        pytest.skip("this kernel's Landlock is not enough alone")
    return without(box, *request.param)


def with_hostile_libarchive(box):
    """A prefix that puts tests/hostile-archive.c in libarchive's place, in a private mount namespace."""
    if os.getuid() != 0:
        pytest.skip("not running as root")
    shutil.copy(BUILD / "tests/hostile-archive.so", box.top)
    listed = subprocess.check_output(["ldconfig", "-p"], text=True, env={"PATH": PATH})
    real = re.search(r"libarchive\.so\.13 .*=> (.*)", listed)[1]
    return ["unshare", "-m", "sh", "-ec", f'mount --bind {box.top}/hostile-archive.so {real}; exec "$@"', "sh"]


def test_an_unpacker_that_is_taken_over_reaches_nothing(box, walls):
    precious = box.write("precious", "kept", 0o600)
    archive = box.write("archive", str(precious), 0o600)
    box.prefix = walls
    assert store(box, "import", box.write("good.tar", tar(("bin/a", b"1"))), "good").returncode == 0
    box.prefix = with_hostile_libarchive(box) + walls
    assert store(box, "import", archive, "evil").stderr.endswith(" achieved: input\n")
    assert precious.read_text() == "kept" and precious.stat().st_mode == archive.stat().st_mode == 0o100600

    box.prefix = []
    control = box.call(PYTHON, "-c", "import ctypes, os; fake = ctypes.CDLL('./hostile-archive.so');"
                       "fake.archive_read_open_fd(None, os.open('archive', os.O_RDONLY), 0);"
                       "fake.archive_read_new.restype = ctypes.c_char_p; print(fake.archive_read_new().decode())")
    assert control.stdout == "achieved: input read write chmod touch truncate unlink chmod-input chmod-input-copy socket signal\n"


def test_what_an_unpacker_answers_is_bounded_and_quoted(box):
    box.prefix = with_hostile_libarchive(box)
    done = store(box, "import", box.write("archive", str(box.top / "forge")), "evil")
    assert done.returncode == 1 and "\\033[2K\\012sbx-ctl: run this" in done.stderr
    assert done.stderr.count("\n") == 1 and "\x1b" not in done.stderr and len(done.stderr) < 2100 and not roots(box)


def test_no_archive_is_read_where_the_unpacker_cannot_be_confined(box):
    source = box.write("good.tar", tar(("bin/a", b"1")))
    box.prefix = without(box, "chroot", "landlock_create_ruleset")
    done = store(box, "import", source, "app")
    assert done.returncode == 1 and "cannot confine the unpacker" in done.stderr and "allow user namespaces" in done.stderr
    assert not roots(box)


def test_pulling_from_a_registry(box, image):
    need("docker-registry", "skopeo")
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        address = spare.getsockname()
    config = box.write("registry.yml", "version: 0.1\nlog: {level: error, accesslog: {disabled: true}}\n"
                       f"storage: {{filesystem: {{rootdirectory: {box.top}/registry}}}}\n"
                       f"http: {{addr: '127.0.0.1:{address[1]}'}}\n")
    box.start("docker-registry", "serve", config)
    assert eventually(lambda: socket.socket().connect_ex(address) == 0)
    name = f"127.0.0.1:{address[1]}/team/app:1"
    box.env["XDG_RUNTIME_DIR"] = str(box.home)
    box.host(f"skopeo copy -q --dest-tls-verify=false oci:{oci_layout(box, image)} docker://{name}")
    del box.env["XDG_RUNTIME_DIR"]
    done = store(box, "pull", name)
    assert done.returncode == 0 and "layer 2 of 2" in done.stderr, done.stderr
    assert box.run("--image", name).stdout == EXPECTED
    assert store(box, "pull", name + "0").returncode == 1

    pinned = json.loads((box.top / "oci/index.json").read_text())["manifests"][0]["digest"]
    for reference in (f"{name}0@{pinned}", f"{name.removesuffix(':1')}@{pinned}"):
        done = store(box, "pull", reference)
        assert done.returncode == 0, done.stderr
        assert box.run("--image", reference).stdout == EXPECTED
    assert store(box, "pull", f"{name}@{digest(b'other')}").returncode == 1


@pytest.mark.parametrize("form", ["gnu", "pax"])
def test_a_sparse_file_keeps_its_size(me, busybox, form):
    me.write("ws/root.tar", tar(*busybox))
    me.host(f"tar -xf root.tar; truncate -s 3M hole; echo data >tail; truncate -s 2M tail; tar --format {form} -Scf sparse.tar bin hole tail")
    assert me.call("sbx-ctl", "image", "import", me.ws / "sparse.tar", "sparse").returncode == 0
    assert me.ok("busybox md5sum /hole /tail", "--image", "sparse").split()[0::2] == me.host("md5sum hole tail").split()[0::2]
