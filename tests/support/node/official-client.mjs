// Reads {client, endpoint, headers, calls} from stdin and prints {tools, results}.
import { json } from "node:stream/consumers";

const job = await json(process.stdin);

const { Client, StreamableHTTPClientTransport } =
  job.client === "typescript-v1"
    ? {
        ...(await import("@modelcontextprotocol/sdk/client/index.js")),
        ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      }
    : await import("@modelcontextprotocol/client");

const options = job.client === "typescript" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
const client = new Client({ name: "countersign-tests", version: "1" }, options);
await client.connect(new StreamableHTTPClientTransport(new URL(job.endpoint), { requestInit: { headers: job.headers } }));

const tools = [];
let cursor;
do {
  const page = await client.listTools(cursor && { cursor });
  tools.push(...page.tools);
  cursor = page.nextCursor;
} while (cursor);

const results = [];
for (const [name, args] of job.calls) results.push(await client.callTool({ name, arguments: args }));

await client.close();
console.log(JSON.stringify({ tools, results }));
