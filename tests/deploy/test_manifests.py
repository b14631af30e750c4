"""A real kube-apiserver, with etcd, on loopback. There is no node, so no pod runs."""
import copy
import json
import os
import socket

import pytest
from conftest import SOURCE, Box, eventually, manifests, program


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def kubectl(programs):
    box = Box(programs, os.getuid())
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    box.host("openssl genrsa -out ../key 2048; echo test-token,admin,1,system:masters > ../users")
    with open(box.top / "log", "w") as log:
        box.start(program("etcd"), "--listen-client-urls", store, "--advertise-client-urls", store, "--listen-peer-urls", peer,
                  "--initial-advertise-peer-urls", peer, "--initial-cluster", f"default={peer}", stdout=log, stderr=log)
        box.start(program("kube-apiserver"), "--etcd-servers", store, "--bind-address=127.0.0.1", f"--secure-port={port}",
                  "--advertise-address=192.0.2.1", "--endpoint-reconciler-type=none", "--cert-dir=certs",
                  "--token-auth-file=users", "--service-account-key-file=key", "--service-account-signing-key-file=key",
                  "--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24",
                  "--disable-admission-plugins=ServiceAccount", stdout=log, stderr=log)

    def run(*argv, **how):
        return box.call(program("kubectl"), f"--server=https://127.0.0.1:{port}", "--insecure-skip-tls-verify",
                        "--token=test-token", *argv, **how)
    try:
        assert eventually(lambda: run("get", "--raw=/readyz").stdout == "ok", 120), (box.top / "log").read_text()[-2000:]
        yield run
    finally:
        box.close()


@pytest.mark.parametrize("overlay", ["gvisor", "landlock"])
def test_the_restricted_level_accepts_it(kubectl, overlay):
    applied = kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k", SOURCE / "deploy" / overlay)
    assert applied.returncode == 0, applied.stderr
    # The level is enforced on pods, and here no controller makes them.
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": overlay, "namespace": "sbx"},
           "spec": manifests(overlay)["Deployment"]["spec"]["template"]["spec"]}
    control = copy.deepcopy(pod)
    control["spec"]["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True
    assert "violates PodSecurity" in kubectl("create", "-f-", input=json.dumps(control)).stderr
    assert eventually(lambda: kubectl("create", "-f-", input=json.dumps(pod)).returncode == 0)
