// oidc-provider, as a customer would run it. Anybody may sign in, under any name and groups.
import { createPublicKey, randomUUID, verify } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider, { errors } from "oidc-provider";

const { url, key, audience, scopes, clientSecret } = JSON.parse(process.argv[2]);
const EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange";
const LOGIN_PAGE = `<!doctype html><html lang="en"><title>Sign in</title><main><h1>Sign in</h1><form method="post">
<label>Name <input name="login"></label> <label>Groups <input name="groups"></label> <button>Sign in</button></form></main>`;

const groups = new Map();
const person = (name) => ({ preferred_username: name, groups: groups.get(name) ?? [] });
const resourceServer = (aud) => ({ audience: aud, scope: scopes.join(" "), accessTokenFormat: "jwt" });
const signsPeopleIn = { redirect_uris: ["http://127.0.0.1/callback"] };
const machine = { client_secret: clientSecret, redirect_uris: [], response_types: [] };

const provider = new Provider(url, {
  jwks: { keys: [key] },
  cookies: { keys: [randomUUID()] },
  clients: [
    { client_id: "agent", token_endpoint_auth_method: "none", ...signsPeopleIn },
    { client_id: "approvals", client_secret: clientSecret, ...signsPeopleIn },
    { client_id: "service", grant_types: ["client_credentials", EXCHANGE], ...machine },
  ],
  scopes: ["openid", "offline_access", ...scopes],
  claims: { openid: ["sub", "preferred_username", "groups"] },
  conformIdTokenClaims: false,
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...person(sub) }) }),
  extraTokenClaims: (_, token) => (token.accountId ? person(token.accountId) : {}),
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    registration: { enabled: true },
    resourceIndicators: {
      enabled: true,
      defaultResource: () => audience,
      useGrantedResource: () => true,
      getResourceServerInfo: (_, resource) => resourceServer(resource),
    },
  },
});

// Each test's runtime has a port of its own.
provider.Client.prototype.redirectUriAllowed = (uri) => ["127.0.0.1", "localhost"].includes(new URL(uri).hostname);

function subjectOf(token) {
  const [header, claims, signature = ""] = token.split(".");
  const publicKey = createPublicKey({ key, format: "jwk" });
  if (!verify("sha256", Buffer.from(`${header}.${claims}`), publicKey, Buffer.from(signature, "base64url"))) {
    throw new errors.InvalidGrant("the subject token is not this issuer's");
  }
  return JSON.parse(Buffer.from(claims, "base64url")).sub;
}

async function exchange(ctx) {
  const { client, params } = ctx.oidc;
  const token = new provider.AccessToken({ client, accountId: subjectOf(params.subject_token), scope: params.scope });
  token.resourceServer = new provider.ResourceServer(audience, resourceServer(params.audience ?? audience));
  ctx.body = {
    access_token: await token.save(),
    issued_token_type: "urn:ietf:params:oauth:token-type:access_token",
    token_type: "Bearer",
    expires_in: token.expiration,
  };
}
provider.registerGrantType(EXCHANGE, exchange, ["subject_token", "subject_token_type", "audience", "scope"]);

async function interact(request, response) {
  const { prompt, params, session } = await provider.interactionDetails(request, response);
  let login;
  if (prompt.name === "login") {
    if (request.method !== "POST") return response.setHeader("Content-Type", "text/html").end(LOGIN_PAGE);
    const form = new URLSearchParams(await text(request));
    login = { accountId: form.get("login") };
    groups.set(login.accountId, form.get("groups").split(" ").filter(Boolean));
  }
  const grant = new provider.Grant({ accountId: (login ?? session).accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope ?? "openid");
  grant.addResourceScope(params.resource ?? audience, params.scope ?? "openid");
  await provider.interactionFinished(request, response, { login, consent: { grantId: await grant.save() } });
}

const protocol = provider.callback();
const { hostname, port } = new URL(url);
createServer((request, response) => {
  const handler = request.url.startsWith("/interaction/") ? interact : protocol;
  handler(request, response).catch((error) => response.writeHead(500).end(String(error)));
}).listen(port, hostname);
