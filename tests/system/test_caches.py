"""Package caches that last as long as a server."""
import base64
import hashlib
import json
import shutil

import pytest
from conftest import need
from mcp_client import Client, texts

ONLINE = ["--allow-host", "example.org"]
CACHE = "~/.npm/_cacache"


def test_a_second_npm_ci_downloads_nothing(net):
    need("npm")
    net.write("ws/package.json", json.dumps({"dependencies": {"dep": "1.0.0"}}))
    npm = "npm --cafile /cert --registry https://example.org --no-audit --no-update-notifier --fetch-retries 0"
    digest = base64.b64encode(hashlib.sha512((net.net / "www/dep.tgz").read_bytes()).digest()).decode()
    locked = {"version": "1.0.0", "resolved": "https://example.org/dep.tgz", "integrity": f"sha512-{digest}"}
    net.write("ws/package-lock.json", json.dumps({"lockfileVersion": 3, "packages": {"": {"dependencies": {"dep": "1.0.0"}}, "node_modules/dep": locked}}))

    def connections(*flags):
        log = net.top / f"audit{len(flags)}"
        client = Client(net, "--workspace", net.ws, "--cpus", 0, "--audit-log", log, *ONLINE, *net.trust, *flags)
        for _ in range(2):
            assert "added 1 package" in client.text(f"{npm} ci", timeout_seconds=120)
        return [bool(json.loads(line)["connections"]) for line in log.read_text().splitlines()]
    assert connections() == [True, False]
    assert connections("--caches", "fresh") == [True, True]


@pytest.mark.parametrize("flags", [[], ["--workspace", "ws:cow"], ["--runtime", "runsc"]], ids=["plain", "cow", "runsc"])
def test_a_cache_lies_over_the_hosts_and_never_reaches_it(box, flags):
    need(*flags[1:] * ("--runtime" in flags))
    box.write("home/.npm/_cacache/old", "host\n")
    client = Client(box, "--toolchain", "npm", *ONLINE, *flags)
    session = client.session()
    script = f"echo call >> {CACHE}/old; echo pip > ~/.cache/pip/new; echo home > ~/.cache/other"
    assert not client.run(script)["isError"]
    for where in ({}, {"session": session}):
        assert client.text(f"cat {CACHE}/old ~/.cache/pip/new ~/.cache/other 2>&-", **where) == "host\ncall\npip"
    assert [str(path.relative_to(box.home)) for path in box.home.rglob("*") if path.name in ("old", "new")] == [".npm/_cacache/old"]
    assert (box.home / ".npm/_cacache/old").read_text() == "host\n"
    assert Client(box, "--toolchain", "npm", *ONLINE).text(f"cat {CACHE}/old ~/.cache/pip/new 2>&-") == "host"


def test_what_the_host_adds_to_its_cache_is_seen(box):
    box.write("home/.npm/_cacache/old", "")
    client = Client(box, "--toolchain", "npm", *ONLINE, "--pool", 0)
    assert client.run(f"touch {CACHE}/kept; cat {CACHE}/later")["isError"]
    box.write("home/.npm/_cacache/later", "here")
    assert client.text(f"cat {CACHE}/kept {CACHE}/later") == "here"
    (box.home / ".npm/_cacache").rename(box.home / ".npm/aside")
    box.write("home/.npm/_cacache/anew", "")
    shutil.rmtree(box.home / ".npm/aside")
    assert client.text(f"ls {CACHE}") == "anew"


def test_caches_that_fill_up_start_afresh(me):
    client = Client(me, *ONLINE, "--memory", "32m", "--pool", 0)
    seen = [client.text(f"ls {CACHE} | wc -l; head -c 12M /dev/zero > {CACHE}/{n}") for n in range(4)]
    assert seen == ["0", "1", "2", "0"]


def test_a_kept_home_and_a_server_without_a_network_get_no_shared_cache(me):
    client = Client(me, *ONLINE, "--home", me.top / "kept")
    client.run(f"mkdir -p {CACHE}; touch {CACHE}/f")
    assert (me.top / "kept/.npm/_cacache/f").exists()
    assert texts(Client(me).run("ls -A ~ | wc -l")) == ["0"]
