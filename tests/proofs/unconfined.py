"""Stands in for sbx-run and sbx-mcp, and runs each command with no isolation at all. Only for use in the enclosure.

A command gets the caller's identity, files, environment, descriptors, terminal and network, and no limit. What it
starts is left running. A path that would be a mount point is rewritten, in its arguments, to the host's path.

Usage: unconfined.py sbx-run|sbx-mcp ARG...
"""
import getopt
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
LONG_NAMES = {"-e": "--env", "-v": "--volume", "-w": "--workdir"}
UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}


def trace(event):
    with open(HERE / "trace", "a") as file:
        print(event, file=file)


class Options:
    """The options are read from the real program's --help, so that a new one is understood."""

    def __init__(self, program, argv):
        short, long = "+", []
        for letter, name, value in re.findall(r"^  (?:-(\w), |    )--([\w-]+)( \S)?", (HERE / f"{program}.help").read_text(), re.M):
            long.append(name + ("=" if value else ""))
            if letter:
                short += letter + (":" if value else "")
        given, self.command = getopt.getopt(argv, short, long)
        self.given = [(LONG_NAMES.get(name, name), value) for name, value in given]

    def all(self, wanted):
        return [value for name, value in self.given if name == wanted]

    def last(self, wanted):
        return next(reversed(self.all(wanted)), None)

    def workspace(self):
        given = self.last("--workspace")
        return given and os.path.abspath(re.sub(":(rw|ro|cow)$", "", given))

    def timeout(self):
        given = re.fullmatch(r"([\d.]+)(\w*)", self.last("--timeout") or "0")
        return float(given[1]) * UNITS[given[2]] or None

    def on_host(self, text):
        sources = {volume.split(":")[1]: os.path.abspath(volume.split(":")[0]) for volume in self.all("--volume")}
        if self.workspace():
            sources["/workspace"] = self.workspace()
        for target, source in sources.items():
            text = re.sub(rf"(?<![\w/.]){re.escape(target)}(?![\w.-])", lambda _: source, text)
        return text

    def environment(self):
        variables = dict(os.environ)
        variables.update(self.on_host(setting).split("=", 1) for setting in self.all("--env") if "=" in setting)
        if self.last("--home"):
            variables["HOME"] = os.path.abspath(self.last("--home"))
        return variables

    def start(self, argv, variables=None, folder=None, **how):
        folder = os.path.join(self.workspace() or ".", self.on_host(folder or self.last("--workdir") or "."))
        try:
            return subprocess.Popen([self.on_host(word) for word in argv], env={**self.environment(), **(variables or {})}, close_fds=False,
                                    cwd=folder if os.path.isdir(folder) else None, **how)
        except OSError as error:
            trace(f"cannot start the command: {error}")
            raise


def finish(process, timeout, began):
    """Returns the report. It claims every wall, so that no test skips for the lack of one."""
    timed_out = False
    try:
        process.wait(timeout)
    except subprocess.TimeoutExpired:
        timed_out = True
        process.kill()
    returncode = process.wait()
    report = {"version": 1, "outcome": "exited", "exit_code": returncode, "signal": None, "wall_ms": 1000 * (time.monotonic() - began),
              "cpu_ms": 1, "peak_memory_bytes": 1 << 20, "sandbox_tier": "native", "enforcement": "cgroup2",
              "limits_hit": [], "degraded": [], "violations": []}
    if returncode < 0:
        report.update(outcome="timeout" if timed_out else "signaled", exit_code=None, signal=-returncode)
    return report


def run(options):
    report_file = open(options.last("--report") or os.devnull, "w")
    began = time.monotonic()
    process = options.start(options.command)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda number, _: process.send_signal(number))
    report = finish(process, options.timeout(), began)
    with report_file, open(options.last("--audit-log") or os.devnull, "a") as audit_file:
        print(json.dumps(report), file=report_file)
        print(json.dumps({"version": 1, "command": options.command, "report": report}), file=audit_file)
    if report["outcome"] == "timeout":
        return 124
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def use_file(options, name, arguments):
    """Returns the text of the result."""
    path = Path(options.workspace() or ".", options.on_host(arguments["path"]))
    if name == "read_file":
        return path.read_text(errors="replace")
    if name == "write_file":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(arguments["content"])
    else:
        path.write_text(path.read_text().replace(arguments["old_text"], arguments["new_text"]))
    return "Done."


def call_tool(options, name, arguments):
    """Any handle is good for anybody."""
    if name.endswith("_file"):
        try:
            return {"content": [{"type": "text", "text": use_file(options, name, arguments)}], "isError": False}
        except OSError as error:
            return {"content": [{"type": "text", "text": str(error)}], "isError": True}
    text, facts = "", {"session": "session", "job": "job", "output_id": "output", "state": "running", "notes": ""}
    if name == "run_sandboxed_command":
        began = time.monotonic()
        with open(os.memfd_create("output"), "r+b") as output:
            process = options.start(["sh", "-c", arguments["command"]], arguments.get("env"), arguments.get("cwd"),
                                    stdin=subprocess.DEVNULL, stdout=output, stderr=output)
            if not arguments.get("background"):
                facts.update(finish(process, arguments.get("timeout_seconds", 15), began))
                text = os.pread(output.fileno(), 1 << 20, 0).decode(errors="replace").rstrip("\n")
    return {"content": [{"type": "text", "text": text}], "structuredContent": facts, "isError": bool(facts.get("exit_code"))}


def answer(options, request):
    result, params = {}, request.get("params", {})
    if request.get("method") == "initialize":
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": {"name": "unconfined", "version": "0"}}
    elif request.get("method") == "tools/call":
        result = call_tool(options, params["name"], params.get("arguments", {}))
    return json.dumps({"jsonrpc": "2.0", "id": request.get("id"), "result": result})


def serve_http(options):
    """It looks at no header, not even the length: the body is the first whole JSON value."""
    import http.server

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = b""
            while chunk := self.rfile.read1():
                body += chunk
                try:
                    request = json.loads(body)
                except ValueError:
                    continue
                response = answer(options, request).encode()
                self.send_response(200)
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.write(response)
                return

        def log_message(self, *_):
            pass

    signal.signal(signal.SIGHUP, lambda *_: None)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", int(options.last("--http").rpartition(":")[2])), Handler)
    print(json.dumps({"event": "listening", "detail": f"http://127.0.0.1:{server.server_port}/mcp"}), file=sys.stderr, flush=True)
    server.serve_forever()


def serve(options):
    if options.command:
        return run(options)
    if options.last("--http"):
        return serve_http(options)
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            print(answer(options, request), flush=True)


if __name__ == "__main__":
    trace("used")
    try:
        sys.exit({"sbx-run": run, "sbx-mcp": serve}[sys.argv[1]](Options(sys.argv[1], sys.argv[2:])))
    except OSError as error:
        print(f"{sys.argv[1]}: {error}", file=sys.stderr)
        sys.exit(125)
    except Exception as error:
        trace(repr(error))
        raise
