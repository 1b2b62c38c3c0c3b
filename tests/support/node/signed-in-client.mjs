// Given only an endpoint: prints where to sign in, reads where that led, then calls a tool and prints the result.
import { text } from "node:stream/consumers";
import { signIn } from "./sign-in.mjs";

const [endpoint, tool] = process.argv.slice(2);
const redirectUrl = "http://127.0.0.1/callback";
const { client, transport } = await signIn(endpoint, {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none", scope: "openid" },
  browse: (url) => {
    console.log(url);
    return text(process.stdin);
  },
});

await client.connect(transport());
console.log(JSON.stringify(await client.callTool({ name: tool, arguments: {} })));
await client.close();
