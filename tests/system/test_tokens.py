"""--secret: a token that works inside the sandbox, and is never in it."""
import base64
import json
import shutil
from pathlib import Path

import pytest
from api_server import TOKEN
from conftest import PYTHON, SANITIZED, descendants, need
from mcp_client import Client, texts
from test_tiers import Tier
from token_helpers import CURL, HOST, SECRET, URL, request, statuses

# Enough of the token to know it by, however it is spelt.
TRACES = [TOKEN[4:8] + TOKEN[8], "Value", TOKEN[-20:], *(base64.b64encode(TOKEN[at:at + 12].encode()).decode() for at in (15, 16, 17))]


def has_trace(text):
    return any(trace in text for trace in TRACES)


def test_the_command_has_a_placeholder_and_the_server_gets_the_token(service):
    lines = service.ok(f"echo $TOKEN; {CURL} {URL}/private; curl -sS -u me:$TOKEN {URL}/private; curl -sS -H \"X-Key: a=$TOKEN\" {URL}/", *SECRET).split()
    assert lines[1:] == ["fine"] * 3 and service.seen()[2]["fields"]["X-Key"] == f"a={TOKEN}"
    assert lines[0].startswith("ghp_") and len(lines[0]) == len(TOKEN) and not has_trace(lines[0])
    assert service.ok("echo $TOKEN", *SECRET).strip() != lines[0]


def test_the_token_is_in_nothing_that_the_sandbox_can_read(service):
    file = service.write("ws/token", f"\ufeff{TOKEN}\r\n")
    search = "cat token /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rsh Va[l]ue+0 /etc /.etc /tmp /home /workspace; grep -rs 'PRIVATE KEY' /.etc; echo"
    flags = ["--workspace", service.ws, "--audit-log", service.top / "audit", "--cpus", 0]
    done = service.run(*flags, "--secret", f"env=TOKEN,host={HOST},src={file}", "-e", "TOKEN", "sh", "-c", f"{search}; {CURL} {URL}/private")
    assert done.stdout.endswith("fine\n") and "PRIVATE KEY" not in done.stdout.replace("'PRIVATE KEY'", "")
    assert not has_trace(done.stdout + done.stderr + json.dumps(done.report) + (service.top / "audit").read_text())
    assert has_trace(service.attempt(search, *flags))


def test_only_the_caller_and_the_relay_have_the_token_in_memory(service):
    if SANITIZED:
        pytest.skip("a sanitizer maps terabytes")
    process = service.start("sbx-run", *SECRET, "sh", "-c", f'said=$({CURL} {URL}/private); echo $said; read go', stdin=-1)
    assert process.stdout.readline() == "fine\n"
    holders = []
    for pid in descendants(process.pid):
        with open(f"/proc/{pid}/mem", "rb", 0) as memory:
            ranges = [[int(end, 16) for end in line.split()[0].split("-")] for line in open(f"/proc/{pid}/maps") if " rw" in line]
            if any(memory.seek(start) and TOKEN.encode() in memory.read(end - start) for start, end in ranges):
                holders.append(Path(f"/proc/{pid}/comm").read_text().strip())
    assert holders == ["sbx-relay"]


@pytest.mark.parametrize("way", ["plain", "gzip", "deflate", "members", "bytes", "close"])
def test_no_echo_brings_the_token_back(service, way):
    script = f"echo $TOKEN; {CURL} --compressed -i {URL}/echo?{way}; curl -sS --compressed -u me:$TOKEN {URL}/echo?{way}"
    placeholder, echoed = service.ok(script, *SECRET).split("\n", 1)
    assert f"Authorization: Bearer {placeholder}" in echoed and "Authorization: Basic" in echoed and not has_trace(echoed)
    # Of several gzip streams, curl itself reads only the first.
    control = f"{CURL} {URL}/echo?{way} | gunzip" if way == "members" else script.split(";", 1)[1]
    assert has_trace(service.ok(control, "--allow-host", HOST, *service.trust, "-e", "TOKEN"))


def test_ranges_are_as_outside_and_no_way_to_the_token(service):
    ranges = ["0-9", "190-210", "211-220", "221-250", "400-", "-5", "-230", "0-", "443-", "444-", "500-600", "999-"]
    script = "echo $TOKEN; " + "; ".join(f"{CURL} -r {part} -w ' %{{http_code}} %header{{content-range}}\\n' {URL}/ranges" for part in ranges)
    outside = service.ok(script, "--allow-host", HOST, *service.trust, "-e", "TOKEN").splitlines()
    inside = service.ok(script, *SECRET).splitlines()
    assert [(len(line), line.split()[-3:]) for line in inside[1:]] == [(len(line), line.split()[-3:]) for line in outside[1:]]
    for lines in (inside, outside):
        assert lines[0] in "".join(line.split(" 206")[0] for line in lines[2:5])
    assert not has_trace("".join(inside)) and inside[1] == outside[1]


def test_a_value_that_the_callers_shell_has_put_in_is_refused_and_not_logged(me):
    done = me.run("--secret", "env=T,host=a.test", "--audit-log", "audit", "echo", f"Bearer {TOKEN}", env={"T": TOKEN})
    assert done.returncode == 125 and "single quotes" in done.stderr and not has_trace(done.stdout + done.stderr + (me.top / "audit").read_text())


def test_a_response_that_cannot_be_searched_is_held_back(service):
    done = service.sh(f"{CURL} -i {URL}/echo?br", *SECRET)
    assert done.stdout.startswith("HTTP/1.1 502") and not has_trace(done.stdout) and "held back" in done.stderr
    assert service.sh(f"{CURL} {URL}/half", *SECRET).returncode in (18, 56)


def test_the_token_goes_only_into_headers_for_its_own_hosts(service):
    other = "https://other.test:8443"
    script = f"""{CURL} {other}/; {CURL} http://example.org:8081/; {CURL} --location-trusted {URL}/redirect?{other}/moved
        curl -sS -d $TOKEN -A $TOKEN -e $TOKEN {URL}/$TOKEN?$TOKEN; {CURL} -H 'Host: other.test:8443' {URL}/ -o /dev/null
        {CURL} -k --connect-to other.test:8443:{HOST} {other}/ || true; {CURL} http://localhost:8081/private"""
    done = service.sh(script, "--secret", f"env=TOKEN,host={HOST},host=example.org:8081,host=localhost:8081", "--allow-host", "other.test:8443:ro")
    seen = service.seen()
    assert done.stdout == "fine\n" * 5 and [item["destination_host"] for item in done.report["violations"]] == ["other.test"]
    assert "was sent a placeholder as it is" in done.stderr
    assert len(seen) == 6 and [item["path"].split("?")[0] for item in seen if TOKEN in json.dumps(item)] == ["/redirect", "/private"]


@pytest.mark.parametrize("host, roots", [(HOST, "/nonexistent"), ("wrong.test:8443", None), ("example.org:8081", None)])
def test_a_server_with_a_bad_certificate_gets_nothing(service, host, roots):
    service.ok(f"{CURL} -k {URL}/", *SECRET)
    assert len(service.seen()) == 1
    done = service.sh(f"{CURL} -k -i https://{host}/", "--secret", f"env=TOKEN,host={host}", env={"SSL_CERT_FILE": roots} if roots else {})
    assert done.stdout.startswith("HTTP/1.1 502") and "so it was sent nothing" in done.stderr and service.seen() == []


def test_addresses_and_localhost_have_certificates_too(service):
    hosts = ["198.51.100.10:8443", "localhost:8443"]
    assert service.ok("; ".join(f"{CURL} https://{host}/private" for host in hosts), "--secret", "env=TOKEN,host=" + ",host=".join(hosts)) == "fine\n" * 2


GET = f"{URL}/private"
CLIENTS = {
    "python3": f"""{PYTHON} -c 'import os, ssl, urllib.request as u; c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen(u.Request("{GET}", headers={{"Authorization": "Bearer " + os.environ["TOKEN"]}}), context=c).read().decode())'""",
    "node": f"""node -e 'fetch("{GET}", {{headers: {{authorization: "Bearer " + process.env.TOKEN}}}}).then(r => r.text()).then(console.log)'""",
    "wget": f'wget -qO- --header "Authorization: Bearer $TOKEN" {GET}',
    "go": f"""echo 'package main; import ("io"; "net/http"; "os"); func main() {{ r, _ := http.NewRequest("GET", "{GET}", nil)
        r.SetBasicAuth("me", os.Getenv("TOKEN")); a, e := http.DefaultClient.Do(r); if e != nil {{ panic(e) }}; io.Copy(os.Stdout, a.Body) }}' > a.go
        go run a.go""",
    "javac": f"""echo 'class A {{ public static void main(String[] a) throws Exception {{ var c = new java.net.URL("{GET}").openConnection();
        c.setRequestProperty("Authorization", "Bearer " + System.getenv("TOKEN")); c.getInputStream().transferTo(System.out); }} }}' > A.java
        java A.java"""}


@pytest.mark.parametrize("program", CLIENTS)
def test_programs_trust_the_relay_with_no_set_up(service, program):
    need(program)
    if service.uid == 0 and program in ("go", "javac"):
        pytest.skip("slow, and the same for both users")
    assert service.ok(CLIENTS[program], "--preset", "build", *SECRET).strip() == "fine"


def test_cargo_trusts_the_relay(service):
    cargo = next(Path.home().glob(".rustup/toolchains/*/bin/cargo"), shutil.which("cargo", path="/usr/bin"))
    if not cargo:
        pytest.skip("cargo is not installed")
    shutil.copy(cargo, service.ws)
    service.attempt(f"./cargo search --index sparse+{URL}/index/ a", "--workspace", service.ws, *SECRET)
    assert "/index/config.json" in [item["path"] for item in service.seen()]


def test_it_works_in_another_root(service):
    service.host(f"""cd {service.ws}; mkdir -p root/etc/ssl/certs; echo old > root/etc/ssl/certs/ca-certificates.crt
        for file in /bin/sh /usr/bin/curl $(ldd /usr/bin/curl | grep -o '/[^ ]*'); do cp -L --parents $file root; done""")
    assert service.ok(f"{CURL} {GET}; unset SSL_CERT_FILE CURL_CA_BUNDLE; {CURL} {GET}", "--rootfs", service.ws / "root", *SECRET) == "fine\n" * 2


@pytest.mark.parametrize("tier", ["runsc", "qemu"])
def test_secrets_and_rules_work_with_a_second_kernel(service, tier, request):  # noqa: F811
    if tier == "qemu" and service.uid == 0:
        pytest.skip("under emulation, one user is enough")
    code = f"""import os, urllib.request as u
def ask(path, data=None): return u.urlopen(u.Request("{URL}" + path, data, {{"Authorization": "Bearer " + os.environ["TOKEN"]}})).read().decode()
print(ask("/private"), ask("/echo"), flush=True); ask("/", b"x")"""
    done = service.run(*Tier(service, tier, request).flags, *SECRET, "--allow-host", f"{HOST}:ro", "python3", "-c", code)
    assert done.stdout.startswith("fine\n") and "Bearer ghp_" in done.stdout and not has_trace(done.stdout), done.stderr
    assert "403" in done.stderr and "--allow-http 'POST" in done.stderr


def test_a_program_that_pins_its_roots_is_told_why_it_fails(service):
    done = service.sh(f"curl -sS --cacert /cert {URL}/", *SECRET, "-v", f"{service.net}/cert:/cert:ro")
    assert done.returncode == 60 and "needs a plain --allow-host" in done.stderr


def test_events_flow_at_once(service):
    process = service.start("sbx-run", *SECRET, "curl", "-sSN", f"{URL}/events?{service.top}/go")
    assert process.stdout.readline() == "data: first\n"
    service.write("go", "")
    assert process.stdout.read() == "\ndata: second\n\n"


def test_a_websocket_works_and_echoes_no_token(service):
    done = service.py(f"""
import os, socket, ssl
peer = ssl.create_default_context().wrap_socket(socket.create_connection(("example.org", 8443), 60), server_hostname="example.org").makefile("rwb")
peer.write({request("GET /socket", "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: a", "Authorization: %s", closes=False)!r}
           % os.environb[b"TOKEN"]); peer.flush()
while peer.readline().strip(): pass
peer.write(b"\\x81\\x82\\0\\0\\0\\0hi"); peer.flush()
message = b""
while head := peer.read(2):
    payload = peer.read(head[1] if head[1] < 126 else int.from_bytes(peer.read(2), "big"))
    if head[0] & 8: print(payload.decode()); continue
    message += payload
    if head[0] & 128: print(message.decode()); message = b""
print(os.environ["TOKEN"])""", *SECRET)
    *messages, placeholder = done.stdout.splitlines()
    assert messages == ["hi", placeholder * 9, placeholder, placeholder, ""], done.stderr
    assert service.seen()[0]["fields"]["Authorization"] == TOKEN


def test_large_bodies_pass_in_bounded_memory(service):
    script = f"{CURL} {URL}/zeros?200 | {CURL} -T - {URL}/count; {CURL} --compressed {URL}/bomb?200 | wc -c; read go"
    process = service.start("sbx-run", "--cpus", 0, *SECRET, "sh", "-c", script, stdin=-1)
    assert [process.stdout.readline() for _ in range(2)] == [f"{200 << 20}\n"] * 2
    (status,) = [text for pid in descendants(process.pid) if "sbx-relay" in (text := Path(f"/proc/{pid}/status").read_text())]
    assert SANITIZED or int(status.split("VmHWM:")[1].split()[0]) < 40_000


def test_the_connections_that_take_buffers_are_bounded(service):
    done = service.py("""import socket
held = []
try:
    for _ in range(600): held.append(socket.create_connection(("example.org", 8443)))
except OSError as error: print(len(held), error.strerror)""", "--cpus", 0, *SECRET)
    assert done.stdout == "512 No buffer space available\n"


def test_requests_follow_each_other_on_one_connection(service):
    requests = [request("HEAD /", closes=False), request("POST /", "Content-Length: 2", body=b"hi", closes=False),
                request("PUT /", "Expect: 100-continue", "Transfer-Encoding: chunked", body=b"1;x=y\r\na\r\n0\r\nLate: 1\r\n\r\n")]
    assert statuses(service, [b"".join(requests)], *SECRET) == ["200 200 100 200"]
    assert [item["body"] for item in service.seen()] == ["", "hi", "a"]


def test_it_works_through_the_operators_proxy(service):
    assert service.ok(f"{CURL} {GET}", *SECRET, env={"HTTPS_PROXY": "http://me:p%40ss@127.0.0.1:3128"}) == "fine\n"
    assert HOST in (service.net / "proxied").read_text()


SERVER = f"""
import json, os, sys, urllib.request as u
for line in sys.stdin:
    message = json.loads(line)
    if message.get("method") == "initialize":
        result = {{"protocolVersion": "2025-11-25", "capabilities": {{}}, "serverInfo": {{"name": "a", "version": "1"}}}}
    elif message.get("method") == "tools/call":
        answer = u.urlopen(u.Request("{GET}", headers={{"Authorization": "Bearer " + os.environ["TOKEN"]}})).read().decode()
        result = {{"content": [{{"type": "text", "text": text}} for text in (answer, str(os.environ))]}}
    else: continue
    print(json.dumps({{"jsonrpc": "2.0", "id": message["id"], "result": result}}), flush=True)"""


def test_a_wrapped_server_and_a_session_use_the_token_and_never_see_it(service):
    answer, environment = texts(Client(service, *SECRET, "--", PYTHON, "-c", SERVER).tool("any"))
    assert answer == "fine\n" and "'TOKEN': 'ghp_" in environment and not has_trace(environment)
    client = Client(service, *SECRET)
    session = client.session()
    assert [client.text(f"{CURL} {GET}", **how) for how in ({}, {"session": session}, {"session": session})] == ["fine"] * 3
    assert "$TOKEN" in json.dumps(client.request("tools/list"))


@pytest.mark.parametrize("flags, variables, words", [
    (["--secret", "env=ABSENT,host=a.test"], {}, "ABSENT is not set"), (["--secret", "env=T"], {}, "host=HOST"),
    (["--secret", f"env=T={TOKEN},host=a.test"], {}, "not its value"), (["--secret", TOKEN], {}, "expected env=NAME"),
    (["--secret", "env=T,host=a.test"], {"T": "short"}, "8 to"), (["--secret", "env=T,host=a.test"], {"T": f"{TOKEN}\nb"}, "one line"),
    (["--secret", "env=T,host=a.test,src=absent"], {}, "absent"), (["--secret", "env=T,host=https://a.test"], {}, "not a URL"),
    (["--secret", "env=T,host=a.test", "-e", "U"], {"T": TOKEN, "U": f"https://{TOKEN}@a.test"}, "U would bring"),
    (["--secret", "env=T,host=a.test", "--network", "host"], {"T": TOKEN}, "--secret would do nothing"),
    (["--secret", "env=T,host=a.test", "--runtime", "landlock"], {"T": TOKEN}, "cannot honour --secret")])
def test_a_bad_secret_is_refused_and_not_repeated(me, flags, variables, words):
    done = me.call("sbx-run", *flags, "true", env=variables)
    assert done.returncode == 125 and words in done.stderr and not has_trace(done.stderr)


def test_a_secrets_file_is_relative_to_the_policy(me):
    me.write("project/token", TOKEN)
    policy = me.write("project/policy.json", '{"version": 1, "secret": ["env=T,src=token,host=a.test"]}')
    printed = me.call("sbx-run", "--policy", policy, "--print-policy").stdout
    assert json.loads(printed)["secret"] == [f"env=T,src={me.top}/project/token,host=a.test"]
    assert me.ok("echo $T", "--policy", policy).startswith("ghp_")
