// The official SDK as a client of the server in argv. It closes the server on TERM.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: { TENURE_HOME: process.env.TENURE_HOME } }));
process.on("SIGTERM", () => client.close());

// This starts a timer, so the end of its input is no longer the end of the server.
await client.callTool({ name: "toggle-subscriber-updates", arguments: {} });
const answer = await client.callTool({ name: "echo", arguments: { message: "hello" } });
console.log(answer.content[0].text);
