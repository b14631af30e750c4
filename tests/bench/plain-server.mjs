// The baseline: an MCP server on the official SDK that runs `sh -c` with no sandbox at all.
import { execFile } from "node:child_process";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const server = new Server({ name: "plain", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(CallToolRequestSchema, ({ params }) => new Promise((resolve) => {
  execFile("/bin/sh", ["-c", params.arguments.command], (error, out, errors) =>
    resolve({ content: [{ type: "text", text: out + errors }], isError: Boolean(error) }));
}));
await server.connect(new StdioServerTransport());
