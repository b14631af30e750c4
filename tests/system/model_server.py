"""A mock of three providers' model APIs. It runs in a network and mount namespace of its own.

The model makes the tool calls in FOLDER/plan, a list of [end of a tool's name, arguments], and then says DONE.
Each request is appended to FOLDER/requests. The real hosts' names lead here, over TLS; so does http://127.0.0.1:8000.
Usage: python3 model_server.py FOLDER
"""
import http.server
import json
import os
import ssl
import subprocess
import sys
import threading
from pathlib import Path

HOSTS = ["api.anthropic.com", "platform.claude.com", "api.openai.com", "generativelanguage.googleapis.com"]
# The agents also ask these for updates and plugins, and would wait long for a name that nobody answers.
HOSTS += ["chatgpt.com", "ab.chatgpt.com", "github.com", "api.github.com", "registry.npmjs.org"]


def next_call(names, results):
    """The tool to call, and its arguments. A request that lacks the tool, such as one for a title, gets none."""
    plan = json.loads(Path("plan").read_text())
    if len(results) < len(plan):
        for name in names:
            if name.endswith(plan[len(results)][0]):
                return name, plan[len(results)][1]
    return None, None


def anthropic(body):
    blocks = [block for message in body["messages"] if isinstance(message["content"], list) for block in message["content"]]
    results = [block.get("content") for block in blocks if block["type"] == "tool_result"]
    name, arguments = next_call([tool["name"] for tool in body.get("tools", []) if not tool.get("defer_loading")], results)
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "DONE"}
    if name:
        block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(results)}", "type": "message", "role": "assistant", "model": body["model"], "content": [], "usage": usage}
    return results, [{"type": "message_start", "message": message},
                     {"type": "content_block_start", "index": 0, "content_block": block},
                     {"type": "content_block_delta", "index": 0, "delta": delta},
                     {"type": "content_block_stop", "index": 0},
                     {"type": "message_delta", "delta": {"stop_reason": "tool_use" if name else "end_turn"}, "usage": usage},
                     {"type": "message_stop"}]


def openai(body):
    results = [item["output"] for item in body["input"] if item.get("type") == "function_call_output"]
    namespaces = {}
    for tool in body.get("tools", []):
        for inner in tool.get("tools", [tool]):
            namespaces[inner.get("name", "")] = tool["name"] if tool["type"] == "namespace" else None
    name, arguments = next_call(namespaces, results)
    item = {"type": "message", "role": "assistant", "id": "msg", "content": [{"type": "output_text", "text": "DONE"}]}
    if name:
        item = {"type": "function_call", "call_id": f"call_{len(results)}", "name": name, "namespace": namespaces[name], "arguments": json.dumps(arguments)}
    return results, [{"type": "response.created", "response": {"id": "response"}}, {"type": "response.output_item.done", "item": item},
                     {"type": "response.completed", "response": {"id": "response"}}]


def gemini(body):
    results = [part["functionResponse"]["response"] for content in body["contents"] for part in content["parts"] if "functionResponse" in part]
    name, arguments = next_call([function["name"] for tool in body.get("tools", []) for function in tool.get("functionDeclarations", [])], results)
    part = {"functionCall": {"name": name, "args": arguments}} if name else {"text": "DONE"}
    return results, [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


class Model(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def answer(self, status, text="", kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        self.answer(200 if self.path.endswith("/hello") else 426 if "Upgrade" in self.headers else 404)

    def do_HEAD(self):
        self.answer(200)

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        path = self.path.split("?")[0]
        provider = next((function for end, function in [("/messages", anthropic), ("/responses", openai), (":streamGenerateContent", gemini)]
                         if path.endswith(end)), None)
        if not provider:
            return self.answer(404)
        results, events = provider(json.loads(text))
        keys = [self.headers.get(name, "").removeprefix("Bearer ") for name in ("x-api-key", "x-goog-api-key", "authorization")]
        with open("requests", "a") as log:
            log.write(json.dumps({"host": self.headers["Host"], "key": "".join(keys), "results": results, "body": text}) + "\n")
        self.answer(200, "".join((f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n" for event in events),
                    "text/event-stream")


os.chdir(sys.argv[1])
subprocess.run(["sh", "-ec", f"""
ip route add local 198.51.100.0/24 dev lo
printf '127.0.0.1 localhost\\n198.51.100.10 {" ".join(HOSTS)}\\n' > hosts; mount --bind hosts /etc/hosts
echo nameserver 198.51.100.53 > resolv.conf; mount --bind resolv.conf /etc/resolv.conf
new() {{ openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "$@" 2>/dev/null; }}
new -keyout authority.key -out authority -subj /CN=authority
new -keyout key -out cert -subj /CN=model -CA authority -CAkey authority.key -addext basicConstraints=CA:FALSE \
    -addext subjectAltName={",".join("DNS:" + host for host in HOSTS)}
"""], check=True)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert", "key")
secure, plain = (http.server.ThreadingHTTPServer(address, Model) for address in [("198.51.100.10", 443), ("127.0.0.1", 8000)])
secure.socket = tls.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
for server in (secure, plain):
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
