"""Other roots: folders and images."""
import gzip
import hashlib
import io
import json
import platform
import shutil
import socket
import subprocess
import tarfile

import pytest
from conftest import PATH, eventually, need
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
    return tar((name, config), ("a/layer.tar", layers[0]), ("b/layer.tar", layers[1]), ("manifest.json", json.dumps(
        [{"Config": name, "Layers": ["a/layer.tar", "b/layer.tar"]}]).encode()))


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
