// Has a session's command download from a host that is not allowed, and answers the question with an official SDK client.
// Usage: node ask.mjs v1|legacy|modern accept|decline|silence|unable COMMAND [ARG]...
const [era, answer, command, ...args] = process.argv.slice(2);
const v1 = era === "v1";
const { Client } = await import(v1 ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = await import(
  v1 ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio"
);

const options = era === "modern" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
const client = new Client({ name: "ask", version: "1" }, { ...options, capabilities: answer === "unable" ? {} : { elicitation: {} } });
const questions = [];
if (answer !== "unable") {
  const method = v1 ? (await import("@modelcontextprotocol/sdk/types.js")).ElicitRequestSchema : "elicitation/create";
  client.setRequestHandler(method, async ({ params }) => {
    questions.push(params.message);
    if (answer === "silence") await new Promise((resolve) => setTimeout(resolve, 1500));
    return answer === "decline" ? { action: "decline" } : { action: "accept", content: { allow: true } };
  });
}
await client.connect(new StdioClientTransport({ command, args }));

const call = (name, given) => client.callTool({ name, arguments: given });
const { session } = (await call("open_session", {})).structuredContent;
const run = (script) => call("run_sandboxed_command", { session, command: script });
await run("cd /tmp; echo up > page; python3 -m http.server 8123 > /dev/null 2>&1 &");
const download = await run("echo once >> starts; curl -sS example.org/hello");
const afterwards = await run("cat starts; curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:8123/page");
await client.close();
console.log(JSON.stringify({ questions, download, afterwards }));
