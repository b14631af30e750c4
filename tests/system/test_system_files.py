"""What the root shows of /etc, /var and /dev, and calls that must end as they do outside."""
import os
import stat

import pytest
from conftest import PYTHON
from host_helpers import in_own_mounts

# Each is planted with the mode 644, in an /etc where software of that name is installed.
TOKENS = {
    "environment": "TOKEN=SECRET", "profile.d/work.sh": "export X=SECRET", "bash.bashrc": "export X=SECRET", "default/git": "X=SECRET",
    "gitconfig": "[http]\nextraHeader = SECRET", "npmrc": "//r.test/:_authToken=SECRET", "pip.conf": "[global]\nindex-url = https://r.test/SECRET",
    "gemrc": ":sources: [https://SECRET@r.test]", "conda/.condarc": "channels: [https://r.test/t/SECRET]",
    "apt/auth.conf.d/a.conf": "machine a login b password SECRET", "apt/sources.list.d/a.list": "deb https://r.test/SECRET stable main",
    "maven/settings.xml": "<password>SECRET</password>", "docker/key.json": "SECRET", "ssh/ssh_host_key": "SECRET",
    "ssl/private/a": "SECRET", "kubernetes/admin.conf": "SECRET", "not-installed/a.conf": "SECRET",
    "wgetrc": "proxy_password = SECRET", "mysql/my.cnf": "[client]\npassword=SECRET", "redis/redis.conf": "requirepassword SECRET",
    "php/a.ini": 'mysqli.default_pw = "SECRET"', "php/b.ini": "url = https://me:SECRET@r.test/", "php/c.json": '{"api_key": "SECRET"}',
    "php/d.xml": '<property name="password" value="SECRET"/>', "php/e": "-----BEGIN PRIVATE KEY-----\nSECRET", "php/.env": "X=SECRET",
    "php/a.key": "SECRET", "php/a.ini.bak": "SECRET", "php/credentials": "SECRET", "php/f.ini": "; token = SECRET\nkept = 1",
    "php/g": "\0SECRET", "php/h.ini": "header = Bearer SECRET00", "redis/b.conf": "requirepass SECRET", "redis/c.conf": "masterauth SECRET"}


@pytest.fixture
def host(box):
    """Runs a script as root, on a machine whose /etc, /usr/local and copy of /etc are the test's own."""
    copies = f"/var/tmp/libsandbox-{box.uid}"
    return in_own_mounts(box, f"""mkdir machine; mount -t tmpfs none machine; cp -a /etc machine/etc; mount --bind machine/etc /etc
        mount -t tmpfs -o mode=755 none /usr/local; mkdir /usr/local/bin; cd /usr/local/bin; touch php mysql redis wget maven docker tool
        install -d -m 711 -o {box.uid} {copies}; mount -t tmpfs -o mode=711,uid={box.uid} none {copies}""")


def test_tokens_in_etc_are_out_of_reach(box, host):
    for name, text in {**TOKENS, "php/control.ini": "name = SECRET"}.items():
        box.write(f"planted/{name}", text + "\n", 0o644)
    host("cp -r planted/. /etc; echo SECRET > /etc/php/closed.ini; chmod 640 /etc/php/closed.ini; ln -s ../environment /etc/php/link")
    search = "grep -Rls SECRET /etc/[a-z]* --exclude-dir=alternatives --exclude-dir=certs --exclude-dir=systemd || true"
    assert {f"/etc/{name}" for name in TOKENS} <= set(host(search).split())
    assert box.ok(search, "--preset", "build", "--workspace", box.ws) == "/etc/php/control.ini\n"
    assert box.ok("cat /etc/php/f.ini") == "\nkept = 1\n"


def test_the_next_command_sees_each_change_to_etc(box, host):
    def shown():
        return box.attempt("cat /etc/tool/a /etc/later/a 2>/dev/null")
    assert shown() == ""
    for change, expected in (("mkdir tool later; echo 1 > tool/a; echo 3 > later/a", "1\n"), ("echo 2 > tool/a", "2\n"),
                             ("touch /usr/local/bin/later", "2\n3\n"), ("chmod 600 tool/a", "3\n"), ("echo token=abc >> later/a", ""),
                             ("rm -r tool later", "")):
        host(f"cd /etc; {change}")
        assert shown() == expected, change


def test_a_command_cannot_change_the_copy_of_etc(box):
    # With a /var/tmp that holds nothing else, it can be shown whole.
    in_own_mounts(box, f"""mkdir new; mount -t tmpfs none new; mkdir new/{box.top.name}; mount --bind . new/{box.top.name}
        mount --rbind new /var/tmp""")
    script = f"for file in /etc/protocols /var/tmp/libsandbox-{box.uid}/etc-1-*/files/protocols; do test -w $file && echo $file; done"
    box.ok("true")
    assert box.attempt(script, "--host-root", "-v", "/var/tmp:/var/tmp") == ""
    assert "/files/protocols" in box.host(f"{script}; true")


def test_var_tmp_is_private_and_works(box):
    name = box.ok("name=$(mktemp -p /var/tmp); echo x > $name; echo $name").strip()
    assert name.startswith("/var/tmp/tmp.") and not os.path.exists(name)


REFUSED = """
import errno, os, resource, socket
open("file", "w")
def both(call): return lambda: call(4242, 4242)
calls = dict(chown=lambda: os.chown("file", 0, 0), lchown=lambda: os.lchown("file", 4242, -1), chgrp=lambda: os.chown("file", -1, 4242),
             fchown=lambda: os.fchown(os.open("file", 0), 4242, 4242), chown_own=lambda: os.chown("file", os.getuid(), os.getgid()),
             chown_none=lambda: os.chown("file", -1, -1), setuid=lambda: os.setuid(0), setgid=lambda: os.setgid(0),
             seteuid=lambda: os.seteuid(4242), setegid=lambda: os.setegid(4242), setreuid=both(os.setreuid), setregid=both(os.setregid),
             setuid_own=lambda: os.setuid(os.getuid()), setgroups=lambda: os.setgroups([0]), nice=lambda: os.nice(-5),
             chroot=lambda: os.chroot("."), mknod=lambda: os.mknod("node", 0o20600, os.makedev(1, 3)),
             hostname=lambda: socket.sethostname(socket.gethostname()), raw=lambda: socket.socket(socket.AF_INET, socket.SOCK_RAW, 1),
             realtime=lambda: os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1)),
             limit=lambda: resource.prlimit(0, resource.RLIMIT_NOFILE, (1 << 30, 1 << 30)), xattr=lambda: os.setxattr("file", "trusted.a", b""))
for name, call in calls.items():
    try: call(); print(name, "ok")
    except OSError as error: print(name, errno.errorcode[error.errno])"""


def test_a_call_that_is_refused_outside_gets_the_same_error(box):
    if box.uid == 0:
        pytest.skip("outside, root is refused none of these")
    outside = box.call(PYTHON, "-c", REFUSED, cwd=box.ws).stdout
    assert "chown EPERM" in outside and "setuid_own ok" in outside
    done = box.py(REFUSED, "--preset", "build", "--workspace", box.ws)
    assert done.stdout == outside
    assert not [item for item in done.report["violations"] if "id" in item["syscall"] or "chown" in item["syscall"]]


def test_a_setgid_folder_can_be_changed_but_no_program_gets_the_bit(box):
    box.host("mkdir -p shared/deep; touch shared/file; chmod -R a-w shared; chmod g+s shared shared/deep")
    done = box.sh("chmod -R u+w shared; mkdir -m 2770 new; ln -s shared/file link; ! chmod g+xs shared/file; ! chmod g+xs link", "--workspace", box.ws)
    assert done.returncode == 0, done.stderr
    modes = [stat.S_IMODE((box.ws / name).stat().st_mode) for name in ("shared", "shared/deep", "new", "shared/file")]
    assert modes == [0o2755, 0o2755, 0o2770, 0o644]
    assert "Read-only" in box.attempt("chmod 2700 shared 2>&1", "--workspace", f"{box.ws}:ro")


@pytest.fixture
def devices(box):
    """A /dev with more in it. They all behave as /dev/zero, or are never opened."""
    return in_own_mounts(box, """mkdir dev; mount -t tmpfs -o mode=755 none dev; cp -ax /dev/. dev; mount --rbind /dev/pts dev/pts
        mount --rbind dev /dev; cd /dev; mkdir cards; mknod -m 666 gpu0 c 1 5; mknod -m 666 gpu1 c 1 5
        mknod -m 666 cards/a c 1 5; mknod -m 666 gpu-disk b 0 1; mknod -m 600 closed c 1 5; touch gpu-file""")


@pytest.mark.parametrize("given, shown", [("gpu0", "gpu0"), ("gpu*", "gpu0 gpu1"), ("cards", "cards/a")])
def test_a_device_is_there_only_if_it_is_named(box, devices, given, shown):
    script = "cd /dev; for name in gpu* cards/*; do head -c 1 $name | grep -qzx '' && echo $name; done"
    assert box.attempt(script, "--device", f"/dev/{given}").split() == shown.split()
    assert box.attempt(script) == ""


def test_a_device_that_cannot_work_is_refused(box, devices):
    for name, reason in (("absent", "no device"), ("gpu-file", "no device"), ("closed", "--host-root" if box.uid == 0 else "may not open")):
        done = box.run("--device", f"/dev/{name}", "true")
        assert done.returncode == 125 and reason in done.stderr
    if box.uid == 0:
        assert box.ok("head -c 3 /dev/closed", "--host-root", "--device", "/dev/closed") == "\0\0\0"
