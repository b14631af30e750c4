// Drives a server with an official SDK client, and prints what it answered.
// Usage: node drive.mjs v1|legacy|modern CALLS-AS-JSON (COMMAND [ARG]... | URL TOKEN)
// The session "FIRST" stands for the one that the first call opened.
const [era, calls, command, ...args] = process.argv.slice(2);
const v1 = era === "v1";
const { Client } = await import(v1 ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
const { StdioClientTransport } = await import(
  v1 ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio"
);
const { StreamableHTTPClientTransport } = await import(
  v1 ? "@modelcontextprotocol/sdk/client/streamableHttp.js" : "@modelcontextprotocol/client"
);

const options = era === "modern" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
const client = new Client({ name: "drive", version: "1" }, options);
await client.connect(
  command.startsWith("http:")
    ? new StreamableHTTPClientTransport(new URL(command), { requestInit: { headers: { Authorization: `Bearer ${args[0]}` } } })
    : new StdioClientTransport({ command, args }),
);
const answers = { version: client.getNegotiatedProtocolVersion?.(), tools: (await client.listTools()).tools, results: [], progress: [] };
for (const [name, given] of JSON.parse(calls)) {
  if (given.session === "FIRST") given.session = answers.results[0].structuredContent.session;
  const watching = { onprogress: ({ message }) => answers.progress.push(message) };
  answers.results.push(await client.callTool({ name, arguments: given }, ...(v1 ? [undefined, watching] : [watching])));
}
await client.close();
console.log(JSON.stringify(answers));
