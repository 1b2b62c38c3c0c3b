// Given only an endpoint: signs in through BROWSER, which prints where that led, then calls a tool and prints the result.
import { execFileSync } from "node:child_process";
import { signIn } from "./sign-in.mjs";

const { endpoint, redirectUrl, clientMetadataUrl, tool, args } = JSON.parse(process.argv[2]);
const { client, transport, saved } = await signIn(endpoint, {
  redirectUrl,
  clientMetadataUrl: clientMetadataUrl ?? undefined,
  clientMetadata: { client_name: "TypeScript", redirect_uris: [redirectUrl] },
  browse: (url) => execFileSync(process.env.BROWSER, [url]),
});

// As if five minutes had passed, so that it also refreshes.
saved.Tokens.access_token = "expired";
await client.connect(transport());
console.log(JSON.stringify(await client.callTool({ name: tool, arguments: args })));
await client.close();
