// Drives a stdio server with an official SDK client, and prints what it answered.
// Usage: node drive.mjs v1|legacy|modern CALLS-AS-JSON COMMAND [ARG]...
const [era, calls, command, ...args] = process.argv.slice(2);
const v1 = era === "v1";
const { Client } = await import(v1 ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = await import(
  v1 ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio"
);

const options = era === "modern" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
const client = new Client({ name: "drive", version: "1" }, options);
await client.connect(new StdioClientTransport({ command, args }));
const answers = { version: client.getNegotiatedProtocolVersion?.(), tools: (await client.listTools()).tools, results: [] };
for (const [name, given] of JSON.parse(calls)) {
  answers.results.push(await client.callTool({ name, arguments: given }));
}
await client.close();
console.log(JSON.stringify(answers));
