"""A plain client for sbx-mcp --http, and a server to point it at."""
import http.client
import json
import time

META = "io.modelcontextprotocol/"
TOKEN, OTHER_TOKEN = "first-token-0123456789", "second-token-0123456789"


def message(method, params=None, revision="2026-07-28", id=1):
    """A request's body and headers."""
    params, headers = dict(params or {}), {"Content-Type": "application/json", "MCP-Protocol-Version": revision}
    if revision == "2026-07-28":
        params["_meta"] = {META + "protocolVersion": revision, META + "clientCapabilities": {}, **params.get("_meta", {})}
        headers.update({"Mcp-Method": method, "Mcp-Name": params.get("name")})
    return {"jsonrpc": "2.0", "method": method, "params": params, **({"id": id} if id else {})}, headers


def call(name="run_sandboxed_command", revision="2026-07-28", id=1, **arguments):
    return message("tools/call", {"name": name, "arguments": arguments}, revision, id)


class Http:
    def __init__(self, port, token=TOKEN):
        self.connection, self.token = http.client.HTTPConnection("127.0.0.1", port, timeout=60), token

    def send(self, request, **more):
        headers = {"Authorization": f"Bearer {self.token}", **request[1], **{k.replace("_", "-"): v for k, v in more.items()}}
        body = request[0] if isinstance(request[0], bytes) else json.dumps(request[0])
        self.connection.request("POST", "/mcp", body, {key: value for key, value in headers.items() if value})
        return self

    def answer(self):
        response = self.connection.getresponse()
        response.text = response.read().decode()
        return response

    def post(self, request, **more):
        return self.send(request, **more).answer()

    def tool(self, name="run_sandboxed_command", **arguments):
        return json.loads(self.post(call(name, **arguments)).text)["result"]

    def text(self, name="run_sandboxed_command", **arguments):
        return self.tool(name, **arguments)["content"][0]["text"]

    def get(self, path):
        self.connection.request("GET", path)
        return self.answer()


class Replica:
    def __init__(self, box, *flags, port=0, tokens=f"# staff\r{TOKEN}\r\n\n{OTHER_TOKEN}\n"):
        self.tokens = box.write("tokens", tokens, 0o600)
        self.log = box.top / f"log-{time.monotonic_ns()}"
        with open(self.log, "w") as log:
            self.process = box.start("sbx-mcp", "--http", f"127.0.0.1:{port}", "--token-file", self.tokens, *flags, stderr=log)
        while "\n" not in self.log.read_text():
            time.sleep(0.005)
        self.url = self.events()[0]["detail"]
        self.port = int(self.url.split(":")[2].split("/")[0])

    def events(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def client(self, token=TOKEN):
        return Http(self.port, token)
