// Runs the official conformance tool, which sends no token, through a proxy that adds one.
// Usage: node conformance.mjs URL TOKEN ARG...
import { File } from "node:buffer";
import fs from "node:fs";
import http from "node:http";
import { register } from "node:module";

const [url, token, ...rest] = process.argv.slice(2);
const proxy = http.createServer((request, response) => {
  const headers = { ...request.headers, authorization: `Bearer ${token}` };
  const onward = http.request(url, { method: request.method, headers, agent: false }, (answer) => {
    answer.pipe(response.writeHead(answer.statusCode, answer.headers));
  });
  onward.on("error", () => response.destroy());
  response.on("close", () => onward.destroy());
  request.pipe(onward);
});
await new Promise((resolve) => proxy.listen(0, "127.0.0.1", resolve));

// Debian 12 has Node 18, where this is not yet a global.
globalThis.File ??= File;
// It imports this from Node 22, and uses it only for another job.
if (!fs.globSync) {
  const patched = `data:text/javascript,export * from "node:fs"; export const globSync = () => [];`;
  register(`data:text/javascript,${encodeURIComponent(`export const resolve = (name, context, next) =>
    next(name === "fs" && context.parentURL.includes("/conformance/dist/") ? ${JSON.stringify(patched)} : name, context);`)}`);
}
process.argv = [...process.argv.slice(0, 2), "server", "--url", `http://127.0.0.1:${proxy.address().port}/mcp`, ...rest];
await import("./node_modules/@modelcontextprotocol/conformance/dist/index.js");
