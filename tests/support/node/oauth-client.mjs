// Given only an endpoint: signs in through BROWSER, which prints where that led, then calls a tool and prints the result.
import { execFileSync } from "node:child_process";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const { endpoint, redirectUrl, clientMetadataUrl, tool, args } = JSON.parse(process.argv[2]);
const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadataUrl: clientMetadataUrl ?? undefined,
  clientMetadata: { client_name: "TypeScript", redirect_uris: [redirectUrl] },
  redirectToAuthorization: (url) => void (saved.back = new URL(execFileSync(process.env.BROWSER, [url.href]))),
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
await first.finishAuth(saved.back.searchParams);

// As if five minutes had passed, so that it also refreshes.
saved.Tokens.access_token = "expired";
await client.connect(transport());
console.log(JSON.stringify(await client.callTool({ name: tool, arguments: args })));
await client.close();
