// Signs the official client in. `browse` takes an authorization URL, and gives the address that it led to.
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

export async function signIn(endpoint, { browse, ...settings }) {
  const saved = {};
  const authProvider = { ...settings, redirectToAuthorization: (url) => void (saved.url = url.href) };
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
  await first.finishAuth(new URL(await browse(saved.url)).searchParams);
  return { client, transport, saved };
}
