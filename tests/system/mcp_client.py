"""A plain MCP client. Where the official schemas are at hand, it validates all that it receives."""
import functools
import json
import queue
import threading

from conftest import SHARED, SLOWNESS

REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
META = "io.modelcontextprotocol/"
RESULTS = {"initialize": "InitializeResult", "tools/list": "ListToolsResult",
           "tools/call": "CallToolResult", "server/discover": "DiscoverResult"}


@functools.lru_cache(None)
def validator(revision, name):
    path = SHARED / "mcp-schema" / f"{revision}.json"
    if not path.exists():
        return None
    import jsonschema
    schema = json.loads(path.read_text())
    section = "$defs" if "$defs" in schema else "definitions"
    return jsonschema.validators.validator_for(schema)({**schema, "$ref": f"#/{section}/{name}"})


class Client:
    def __init__(self, box, *flags, revision="2025-11-25", **how):
        self.process = box.start("sbx-mcp", *flags, stdin=-1, text=False, **how)
        self.revision, self.last_id, self.methods = revision, 0, {}
        self.lines, self.notifications = queue.Queue(), []
        self.reading = threading.Event()
        self.reading.set()
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()
        if revision != REVISIONS[-1]:
            self.greeting = self.request("initialize", {
                "protocolVersion": revision, "capabilities": {},
                "clientInfo": {"name": "test", "version": "1"}})
            self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def _read(self):
        for line in self.process.stdout:
            self.lines.put(line)
            self.reading.wait()

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def post(self, method, params=None):
        params = dict(params or {})
        if self.revision == REVISIONS[-1]:
            params["_meta"] = {META + "protocolVersion": self.revision,
                               META + "clientCapabilities": {}, **params.get("_meta", {})}
        self.last_id += 1
        self.methods[self.last_id] = method
        self.send({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
        return self.last_id

    def check(self, name, value):
        if validator(self.revision, name):
            validator(self.revision, name).validate(value)

    def _next_line(self):
        for _ in range(100 * SLOWNESS):
            has_ended = not self.reader.is_alive()
            try:
                return self.lines.get(timeout=1)
            except queue.Empty:
                assert not has_ended, "the server has closed its output"
        raise queue.Empty

    def receive(self):
        while True:
            message = json.loads(self._next_line().decode())
            # The older schemas have no form for the null id that JSON-RPC prescribes.
            if isinstance(message, list) or message.get("id", 0) is not None:
                self.check("JSONRPCMessage", message)
            if "method" in message:
                self.check("ServerNotification", message)
                self.notifications.append(message)
                continue
            if "result" in message and self.methods.get(message["id"]) in RESULTS:
                self.check(RESULTS[self.methods[message["id"]]], message["result"])
            return message

    def request(self, method, params=None):
        sent = self.post(method, params)
        answer = self.receive()
        assert answer["id"] == sent
        return answer.get("result", answer.get("error"))

    def tool(self, name, /, **arguments):
        return self.request("tools/call", {"name": name, "arguments": arguments})

    def run(self, command, **arguments):
        return self.tool("run_sandboxed_command", command=command, **arguments)

    def post_run(self, command, **arguments):
        return self.post("tools/call", {"name": "run_sandboxed_command",
                                        "arguments": {"command": command, **arguments}})

    def text(self, command, **arguments):
        return texts(self.run(command, **arguments))[0]

    def session(self):
        opened = self.tool("open_session")
        assert not opened["isError"], texts(opened)
        return opened["structuredContent"]["session"]


def texts(result):
    return [block["text"] for block in result["content"]]
