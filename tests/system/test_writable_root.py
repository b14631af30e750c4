"""--writable-root, and sbx-ctl image commit."""
import fcntl
import os
import subprocess
from pathlib import Path

import pytest
from conftest import PATH, SOURCE, need
from cow_helpers import LiveSession, steps
from test_cow import ctl, tree
from test_images import busybox, image, oci_layout  # noqa: F401

ROOT = ["--rootfs", "root", "--writable-root", "--changes", "changes"]


@pytest.fixture
def small(box, busybox):  # noqa: F811
    """A root folder with little more than BusyBox."""
    box.write("root/bin/busybox", busybox[0][1], 0o755)
    box.write("root/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    box.host("cd ../root; bin/busybox --install -s bin; for name in bin/*; do test -L $name && ln -sf busybox $name; done; "
             "mkdir run var; ln -s /run var/run; ln -s /run/resolver etc/resolv.conf; echo old > etc/old")
    return box


def test_the_root_takes_writes_and_keeps_them_in_the_layer(small):
    before = tree(small.top / "root")
    script = "mkdir /app; echo new > /app/f; mv /etc/old /app; echo x:x:1:1::/:/ >> /etc/passwd"
    refused = small.sh("touch /etc/new", "--rootfs", "root")
    assert refused.returncode and "--writable-root" in refused.stderr
    assert small.ok(f"id -u; {script}", *ROOT) == "0\n"
    assert small.ok("cat /app/f /app/old; grep -c . /etc/passwd; test ! -e /etc/old", *ROOT) == "new\nold\n2\n"
    assert tree(small.top / "root") == before
    assert ctl(small, "undo").returncode == 0 and small.ok("cat /etc/old; test ! -e /app", *ROOT) == "old\n"


def test_what_sbx_itself_mounts_is_no_change(small):
    small.host("echo given > ../given")
    flags = [*ROOT, "--workspace", "ws", "-v", "./given:/var/run/deep/given:ro", "--tmpfs", "/scratch", "--hostname", "inside"]
    assert small.ok("cat /run/deep/given /etc/hostname /etc/resolv.conf; touch /scratch/f /tmp/f ~/f", *flags) == "given\ninside\nnameserver 127.0.0.53\n"
    assert tree(small.top / "changes/root-upper") == {} and steps(small) == []
    writes = "for path in /new /dev/new /sys/new /etc/hosts /run/deep/given; do (echo x >$path) 2>/dev/null && echo $path; done"
    assert small.attempt(writes, *flags) == "/new\n"


def test_without_a_folder_the_root_is_thrown_away_and_that_is_said(small):
    done = small.sh("touch /new", *ROOT[:3])
    assert done.returncode == 0 and "--changes keeps them" in done.stderr
    assert list((small.home / ".local/state/libsandbox/changes").iterdir()) == []


def test_one_undo_covers_the_root_and_the_workspace_and_apply_takes_only_the_workspace(small):
    session = LiveSession(small, layers=[*ROOT, "--workspace", "ws:cow"])
    session.ok("echo 1 > /etc/tool; echo 1 > source")
    session.ok("rm -r /etc/tool /etc/old /run source")
    assert ctl(small, "undo").returncode == 0 and session.ok("cat /etc/tool /etc/old source; ls -d /run") == "1\nold\n1\n/run\n"
    assert "the root has 1 changed file" in ctl(small, "diff").stdout
    session.close()
    assert ctl(small, "apply").stdout == "Applied 1 change.\n" and small.ok("cat /etc/tool", *ROOT) == "1\n"
    assert ctl(small, "discard").returncode == 0 and small.sh("cat /etc/tool", *ROOT).returncode


def test_a_setuid_bit_is_dropped_in_the_root_and_refused_in_a_workspace(small):
    assert small.attempt("touch /f f; chmod 6755 /f; stat -c %a /f; chmod 4755 f || echo refused", *ROOT, "--workspace", "ws") == "755\nrefused\n"
    assert not (small.top / "changes/root-upper/f").stat().st_mode & 0o6000


@pytest.mark.parametrize("flags, cause", [
    (["--writable-root"], "--image or --rootfs"), (["--runtime", "landlock", *ROOT], "cannot honour"), (["--runtime", "runsc", *ROOT], "--writable-root"),
    ([*ROOT[:3], "--changes", "root/changes"], "overlaps the root")])
def test_a_writable_root_that_cannot_be_had_is_refused(small, flags, cause):
    done = small.run(*flags, "true")
    assert done.returncode == 125 and cause in done.stderr


def test_a_commit_is_an_image_like_its_base_and_needs_neither_it_nor_the_changes(box, image):  # noqa: F811
    assert box.call("sbx-ctl", "image", "import", oci_layout(box, image), "base").returncode == 0
    assert "holds no changes to a root" in box.call("sh", "-c", f"{box.programs}/sbx-run --workspace ws:cow --changes plain true; "
                                                                f"{box.programs}/sbx-ctl image commit plain x").stderr
    script = "busybox rm -r kept old; busybox mkdir -m 555 locked; busybox mkdir old; touch old/c new"
    assert box.run("--image", "base", *ROOT[2:], script).returncode == 0
    assert box.call("sbx-ctl", "image", "commit", "changes", "next").returncode == 0
    assert "another root" in box.run("--image", "next", *ROOT[2:], "true").stderr
    assert box.call("sbx-ctl", "image", "rm", "base").returncode == 0
    assert "has been removed or replaced" in ctl(box, "undo").stderr
    assert "is gone" in box.call("sbx-ctl", "image", "commit", "changes", "again").stderr and ctl(box, "discard").returncode == 0
    assert box.run("--image", "next").stdout == "hello 10001 /app locked new old old/c\n"


def test_the_calls_of_apk_work_in_the_root_and_nowhere_else(box):
    """It creates a setuid program with its mode, and calls chroot to the root that it is in."""
    code = """import os
def attempt(action, *words):
    try: print(action(*words))
    except OSError as error: print(type(error).__name__)
def create(path):
    os.write(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o4777), b"text"); return oct(os.stat(path).st_mode), open(path).read()
for path in ("/program", "/program", "program"): attempt(create, path)
for path in ("/", "/usr"): attempt(os.chroot, path)"""
    box.host("mkdir ../root; cd ../root; for name in bin lib lib64; do ln -s usr/$name $name; done")
    done = box.py(code, *ROOT, "-v", "/usr:/usr:ro", "--workspace", "ws", umask=0o027)
    assert done.stdout == "('0o100750', 'text')\nFileExistsError\nPermissionError\nNone\nPermissionError\n", done.stderr


def test_npm_installs_a_program_for_all(net):
    need("npm")
    net.host(f"mkdir -p {net.top}/root/usr/local; cd {net.top}/root; for name in bin lib lib64; do ln -s usr/$name $name; done")
    system = [f"-v{path}:{path}:ro" for path in ("/usr/bin", "/usr/lib", "/usr/lib64", "/usr/share") if os.path.isdir(path)]
    flags = [*ROOT, "--preset", "build", *system, f"-v{net.net}/www/dep.tgz:/dep.tgz:ro"]
    net.ok("npm install -g --offline --prefix /usr/local /dep.tgz", *flags)
    assert net.ok("readlink -f $(command -v dep)", *flags) == "/usr/local/lib/node_modules/dep/run\n"


@pytest.fixture(scope="session")
def debian():
    """A tarball of the smallest Debian that has apt. It is kept between runs."""
    need("mmdebstrap", "dpkg-deb")
    if os.getuid() != 0:
        pytest.skip("building the Debian root needs root")
    cache = Path("/var/tmp/libsandbox-test-debian")
    cache.mkdir(exist_ok=True)
    assert cache.lstat().st_uid == 0
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Both lanes of ./dev test need it.
        if not (cache / "root.tar").exists():
            subprocess.run([SOURCE / "tests/debian-root.sh", cache / "root.tar"], check=True, env=dict(os.environ, PATH=PATH))
    return cache / "root.tar"


POSTINST = """#!/bin/sh -e
useradd --system greeter
install -d -o greeter -g greeter /var/lib/greeter
update-alternatives --install /usr/bin/greet greet /usr/bin/greeter 10
ldconfig
echo configured > /var/lib/greeter/state
"""


def serve_package(www):
    package = www.parent / "greeter"
    if (www / "greeter").exists():
        return
    for name, text, mode in [("DEBIAN/control", "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: T <t@example.org>\nDescription: d\n", 0o644),
                             ("DEBIAN/postinst", POSTINST, 0o755), ("usr/bin/greeter", "#!/bin/sh\ncat /var/lib/greeter/state\n", 0o4755)]:
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_text(text)
        (package / name).chmod(mode)
    subprocess.run(["sh", "-ec", f"""mkdir greeter; cd greeter; dpkg-deb -b {package} greeter.deb
        (cat {package}/DEBIAN/control; echo Filename: greeter.deb; stat -c 'Size: %s' greeter.deb
         echo SHA256: $(sha256sum < greeter.deb | cut -d' ' -f1)) > Packages"""], cwd=www, check=True, stdout=subprocess.DEVNULL)


def test_apt_installs_a_package_with_scripts_and_a_commit_keeps_it(net, debian):
    serve_package(net.net / "www")
    assert net.call("sbx-ctl", "image", "import", debian, "debian").returncode == 0
    install = """rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] http://example.org/greeter ./' > /etc/apt/sources.list
                 apt-get update; apt-get install -y greeter; greet"""
    flags = ["--preset", "build", "--image", "debian", "--allow-host", "example.org"]
    assert "--writable-root" in net.sh(install, *flags).stderr
    done = net.sh(install, *flags, *ROOT[2:])
    assert done.returncode == 0 and done.stdout.endswith("configured\n") and done.report["violations"] == [], done.stdout + done.stderr
    assert net.call("sbx-ctl", "image", "commit", "changes", "greeting").returncode == 0
    assert net.ok("greet; dpkg-query -W greeter; grep -c ^greeter /etc/passwd; ls /etc/apt/apt.conf.d | grep sbx || true",
                  "--image", "greeting") == "configured\ngreeter\t1\n1\n"
