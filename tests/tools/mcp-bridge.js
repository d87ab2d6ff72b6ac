// The official TypeScript MCP client, driven by JSON lines: REVISION COMMAND [ARGUMENT...].

import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [revision = "", command = "", ...args] = process.argv.slice(2);
const mode = revision < "2026" ? "legacy" : "auto";
const client = new Client({ name: "bridge", version: "1" }, { versionNegotiation: { mode } });
const env = /** @type {Record<string, string>} */ (process.env);
await client.connect(new StdioClientTransport({ command, args, env }));

/**
 * @param {{tool?: string, arguments?: Record<string, unknown>, cancel_after?: number}} request
 * @returns {Promise<object>}
 */
async function answer(request) {
  if (!request.tool) {
    return { ...(await client.listTools()), revision: client.getNegotiatedProtocolVersion() };
  }
  const signal = AbortSignal.timeout((request.cancel_after ?? 600) * 1000);
  try {
    return await client.callTool({ name: request.tool, arguments: request.arguments }, { signal });
  } catch (error) {
    if (signal.aborted) return { cancelled: true };
    throw error;
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await answer(JSON.parse(line))));
}
await client.close();
