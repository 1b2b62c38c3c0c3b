// Given only an endpoint: prints where to sign in, reads where that led, then calls a tool and prints the result.
import { text } from "node:stream/consumers";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const [endpoint, tool] = process.argv.slice(2);
const redirectUrl = "http://127.0.0.1/callback";
const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none", scope: "openid" },
  redirectToAuthorization: (url) => console.log(url.href),
};
for (const name of ["ClientInformation", "Tokens", "CodeVerifier", "DiscoveryState"]) {
  authProvider[`save${name}`] = (value) => void (saved[name] = value);
  authProvider[name[0].toLowerCase() + name.slice(1)] = () => saved[name];
}

const client = new Client({ name: "countersign-tests", version: "1" });
const transport = () => new StreamableHTTPClientTransport(new URL(endpoint), { authProvider });
const first = transport();
await client.connect(first).catch((error) => {
  if (!(error instanceof UnauthorizedError)) throw error;
});
await first.finishAuth(new URL(await text(process.stdin)).searchParams);

await client.connect(transport());
console.log(JSON.stringify(await client.callTool({ name: tool, arguments: {} })));
await client.close();
