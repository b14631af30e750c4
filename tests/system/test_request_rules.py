"""HOST:ro, --allow-http and --allow-push."""
import gzip
import json
import re
import shlex
import subprocess

import pytest
from conftest import need
from token_helpers import CURL, HOST, SECRET, URL, request, statuses

READ = ["--allow-host", f"{HOST}:ro"]
ISSUES = ["--allow-http", f"GET,POST {URL}/v1/issues/*"]


def test_only_downloads_pass_under_ro(service):
    fetch = "Content-Type: application/x-git-upload-pack-request"
    allowed = [request("GET /a?b=/../c"), request("HEAD /"), request("OPTIONS /"), request("POST /a/git-upload-pack", fetch), request("GET /@us%2fdep")]
    refused = [request(f"{method} /a") for method in ("POST", "PUT", "DELETE", "PATCH")] + [
        request("GET /a", "Content-Length: 1", body=b"x"), request("POST /a?/git-upload-pack", fetch), request("POST /a/git-upload-pack"),
        request("POST /a/git-receive-pack", fetch), request("GET /a", "Connection: Upgrade", "Upgrade: websocket")]
    assert statuses(service, allowed + refused, *READ) == ["200"] * 4 + ["401"] + ["403"] * len(refused)
    assert len(service.seen()) == len(allowed)
    assert statuses(service, refused[:8], *SECRET) == ["200"] * 8


def test_every_request_on_a_connection_is_judged(service):
    requests = [request("GET /v1/issues/1", closes=False), request("POST /v1/issues/2?a", closes=False), request("DELETE /v1/issues/1", closes=False),
                request("GET /v1/issues/3")]
    assert statuses(service, [b"".join(requests), request("GET /v1/issues"), request("GET /v2?/v1/issues/1")], *ISSUES) == ["200 200 403", "403", "403"]
    assert [item["path"] for item in service.seen()] == ["/v1/issues/1", "/v1/issues/2?a"]


PATHS = ["../admin", "%2e%2e/admin", ".%2E/admin", "..%2fadmin", "a%2Fb", "..;/admin", "a;b", "..\\admin", "%5c", "%252e%252e/admin", "./a", "/a",
         "%c0%ae%c0%ae/admin", "..%20/admin", "a%00", "a%0d%0aX:1", "%zz", "a#b", "a%3fb", "\xe9", "@a%2f..%2f..%2fadmin", "a?_method=DELETE"]
FRAMINGS = [["Content-Length: 5", "Transfer-Encoding: chunked"], ["Content-Length: 5", "Content-Length: 0"], ["Content-Length: +5"],
            ["Content-Length: 5, 5"], ["Transfer-Encoding: gzip, chunked"], ["Transfer-Encoding : chunked"], ["Transfer-Encoding: xchunked"],
            ["Transfer-Encoding:\r\n chunked"], ["Transfer_Encoding: chunked"], ["A: b\nTransfer-Encoding: chunked"], ["A: b\rContent-Length: 5"],
            ["A: \0"], ["Host: other.test"], ["X-HTTP-Method-Override: DELETE"], ["X_Original_URL: /admin"]]


def test_what_can_be_read_in_two_ways_passes_no_rule(service):
    requests = [request(f"GET /v1/issues/{path}") for path in PATHS] + [request("POST /v1/issues/1", *fields, body=b"0\r\n\r\n") for fields in FRAMINGS]
    requests += [request("GET https://other.test/v1/issues/1"), request("CONNECT other.test:443"), b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"SSH-2.0\r\n"]
    control = request("GET /v1/issues/a%20b.c/%C3%A9")
    assert list(zip(requests, statuses(service, requests + [control], *ISSUES))) == [(sent, "403") for sent in requests]
    assert [item["path"] for item in service.seen()] == ["/v1/issues/a%20b.c/%C3%A9"]


def test_a_refusal_names_the_option_that_allows_the_request(service):
    script = f"curl -sS --fail-with-body -X DELETE {URL}/v1/issues/7?why"
    done = service.sh(script, *ISSUES)
    (violation,) = done.report["violations"]
    option = f"--allow-http 'DELETE {URL}/v1/issues/7'"
    assert option in done.stdout and option in violation["remediation"] and option in done.stderr
    assert service.ok(script, *ISSUES, *shlex.split(option)) == "fine\n"
    assert service.sh(f"{script} || echo on", *ISSUES, "--on-violation", "error").returncode == 159
    assert "$(" not in service.sh(f"curl -sS '{URL}/$(id)'", *ISSUES).report["violations"][0]["remediation"]


def test_a_rule_for_https_does_not_open_plain_http(service):
    script = "curl -s -o /dev/null -w '%{http_code} ' http://example.org:8081/a; curl -s -o /dev/null -w '%{http_code}' http://example.org:8081/b"
    assert service.ok(script, "--allow-http", "GET https://example.org:8081/a", "--allow-http", "GET http://example.org:8081/b") == "403 200"


def test_a_rule_for_one_port_leaves_no_other_open_to_a_secret(service):
    assert statuses(service, [request("DELETE /a")], *SECRET, "--allow-http", "GET http://example.org:8081/*") == ["403"]
    assert service.seen() == []


def test_an_encoded_slash_passes_only_a_rule_that_spells_it(service):
    done = service.sh(f"curl -fsS {URL}/projects/a%2Fb", *READ)
    assert service.ok(f"curl -fsS {URL}/projects/a%2Fb", *shlex.split(re.search("--allow-http '.*'", done.stderr)[0])) == "fine\n"


def test_the_audit_log_has_each_request(service):
    service.ok(f"{CURL} {URL}/private?key=1; curl -s {URL}/private; {CURL} -d x {URL}/a", *SECRET, *READ, "--audit-log", "audit")
    line = json.loads((service.top / "audit").read_text())
    rows = [("GET", "/private", 200, False, ["TOKEN"]), ("GET", "/private", 401, False, []), ("POST", "/a", 403, True, [])]
    assert line["requests"] == [dict(zip(("method", "path", "status", "refused", "secrets"), row), host="example.org", port=8443) for row in rows]
    assert line["connections"][0]["count"] == 3 and line["connections"][0]["bytes_received"] > 0


@pytest.fixture
def remote(service):
    """Returns the refs that a repository on the server has. `service.push` lets a command push to some."""
    need("git")
    folder = service.net / f"git/{service.marker}.git"
    subprocess.run(["git", "clone", "-q", "--bare", service.net / "repo", folder], check=True)
    subprocess.run(["sh", "-ec", "git branch -M main; git branch agent/old; git config receive.advertisePushOptions true"], cwd=folder, check=True)
    service.path = f"/git/{folder.name}"
    service.push = ["--allow-push", f"{HOST}/git/{service.marker}:agent/*"]
    return lambda: subprocess.check_output(["git", "for-each-ref", "--format=%(refname:short) %(subject)"], cwd=folder, text=True).splitlines()


def test_git_pushes_to_the_allowed_branches_and_to_no_other(service, remote):
    service.repository()
    start = f"""git clone -q https://me:$TOKEN@{HOST}{service.path} copy; cd copy; head -c 3M /dev/urandom > large; git add .
        git -c user.name=a -c user.email=a@b commit -qm second; git push -q origin HEAD:agent/new HEAD:agent/old
        """
    refused = ["HEAD:main", "HEAD:agent/two HEAD:main", ":agent/old", "HEAD:refs/tags/agent/x", "HEAD:agentx", "-o merge HEAD:agent/three"]
    script = start + "\n".join(f"if git push -q origin {refs}; then exit 9; fi" for refs in refused) + "; exit 1"
    done = service.sh(script, "--cpus", 0, *SECRET, *service.push)
    assert done.returncode == 1 and remote() == ["agent/new second", "agent/old second", "main first"], done.stderr
    option = re.search(r"--allow-push '.*:main'", done.stderr)[0]
    assert "never lets a ref be deleted" in done.stderr
    again = f"git clone -q https://me:$TOKEN@{HOST}{service.path} copy; cd copy; git push -q origin origin/agent/new:refs/heads/main"
    assert "--allow-push" in service.sh(again, *SECRET, *READ).stderr and "main first" in remote()
    service.ok(again, *SECRET, *shlex.split(option))
    assert "main second" in remote()


def test_a_push_is_read_however_it_is_sent(service, remote):
    def push(*refs, pack=bytes, path=service.path, end=b"0000"):
        lines = [b"%s %s %s" % (b"0" * 40, b"1" * 40, ref) for ref in refs]
        body = pack(b"".join(b"%04x%s" % (len(line) + 4, line) for line in lines) + end)
        chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
        return request(f"POST {path}/git-receive-pack", "Transfer-Encoding: chunked", *["Content-Encoding: gzip"] * (pack != bytes), body=chunks)
    good, bad = b"refs/heads/agent/a", b"refs/heads/main"
    refused = [push(good, bad), push(good, bad, pack=gzip.compress), push(b"refs/heads/agent/../main"), push(good + b"\n" + bad),
               push(good, end=b""), push(good, end=b"0001"), push(good, path="/git/other.git"), push(bad + b"\0" + good)]
    assert statuses(service, [push(good), push(good, pack=gzip.compress)] + refused, *service.push) == ["401"] * 2 + ["403"] * len(refused)
    assert len(service.seen()) == 2


def test_npm_installs_a_scoped_package_under_ro_and_cannot_publish(service):
    need("npm")
    service.write("ws/.npmrc", f"registry={URL}/\n//{HOST}/:_authToken=${{TOKEN}}\nupdate-notifier=false\naudit=false\n")
    service.write("ws/package.json", '{"name": "@us/mine", "version": "2.0.0"}')
    flags = ["--preset", "build", "--workspace", service.ws, *SECRET]
    done = service.sh("npm install @us/dep; echo installed; npm publish", *flags, *READ)
    assert "installed" in done.stdout and (service.ws / "node_modules/@us/dep/run").exists()
    assert done.returncode == 1 and f"--allow-http 'PUT {URL}/@us%2fmine'" in done.stderr
    assert {item["method"] for item in service.seen()} == {"GET"}
    service.ok("npm publish", *flags)
    assert "PUT" in {item["method"] for item in service.seen()}


@pytest.mark.parametrize("flags, words", [
    (["--allow-host", "a.test", "--allow-host", "a.test:ro"], "write a.test:ro"),
    (["--allow-host", "a.test:22", "--allow-host", "a.test:ro"], ":22:ro"),
    (["--allow-host", "*.test", "--allow-http", "GET https://a.test/*"], "*.test"),
    (["--allow-host", "@github", "--allow-push", "github.com/a/b:c"], "@github:ro"), (["--allow-http", "get https://a.test/"], "capitals"),
    (["--allow-http", "GET a.test/"], "a URL"), (["--allow-http", "GET https://a.test"], "followed by a path"),
    (["--allow-http", "GET https://a.test/../*"], "more than one way"), (["--allow-push", "a.test/b"], "its refs"), (["--allow-host", "@nmp:ro"], "@npm?")])
def test_bad_rules_are_refused(me, flags, words):
    done = me.run(*flags, "true")
    assert done.returncode == 125 and words in done.stderr


def test_rules_that_do_not_overlap_are_taken(me):
    me.ok("true", "--allow-host", "@github:ro", "--allow-host", "localhost:1", "--allow-host", "localhost:2:ro",
          "--allow-push", "github.com/a/b:c", "--allow-host", "@npm")
