"""The fixtures that put a box into the small internet of internet.py. conftest.py offers them to every test."""
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from api_server import TOKEN
from conftest import PYTHON, need


@pytest.fixture(scope="module")
def internet():
    need("ip", "openssl", "curl")
    if os.getuid() != 0:
        pytest.skip("making the test network needs root")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        subprocess.run(["sh", "-ec", """
            mkdir www package; echo hello > www/hello; touch api lookups requests counts proxied
            echo '{"name": "dep", "version": "1.0.0", "bin": {"dep": "run"}}' > package/package.json
            printf '#!/bin/sh\\ncurl -s other.test/hello example.org/hello >&2; echo $TOKEN >&2' > package/run
            tar czf www/dep.tgz package; seq 500000 > www/long
            mkdir www/apt; printf 'Package: dep\\nVersion: 1\\nArchitecture: all\\n' > www/apt/Packages
            git init -q repo; git -C repo -c user.name=a -c user.email=a@b commit -q --allow-empty -m first
            git clone -q --bare repo www/repo.git; git -C www/repo.git update-server-info"""], cwd=folder, check=True)
        (folder / "www/dep").write_text(json.dumps({"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {
            "1.0.0": {"name": "dep", "version": "1.0.0", "bin": {"dep": "run"},
                      "dist": {"tarball": "https://example.org/dep.tgz"}}}}))
        with subprocess.Popen(["unshare", "-nm", PYTHON, "-B", Path(__file__).with_name("internet.py"), folder],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            assert server.stdout.readline() == b"ready\n"
            yield folder, server.pid


@pytest.fixture
def net(box, internet):
    box.net, pid = internet
    box.prefix = ["nsenter", "-t", pid, "-n", "-m", "-w" + str(box.top)]
    box.trust = ["-v", f"{box.net}/cert:/cert:ro"] + [
        f"-e{name}=/cert" for name in ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")]
    return box


@pytest.fixture
def service(net):
    """The caller has the token, and trusts the server. `seen()` is what has reached that since its last call."""
    net.env.update(TOKEN=TOKEN, SSL_CERT_FILE=f"{net.net}/cert")
    with open(net.net / "api") as log:
        log.read()
        net.seen = lambda: [json.loads(line) for line in log.readlines()]
        yield net
