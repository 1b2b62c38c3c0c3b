use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Membership, RequiredClaims, SecretKeyRef, SecretRef};

/// The tier of a root action that names none.
pub const DEFAULT_TIER: &str = "owner";

/// Who may call a runtime.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Auth {
    /// Keys that identify the customer, never a person.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub api_keys: Vec<ApiKey>,
    /// Accepts JWT access tokens from an OpenID Connect issuer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oidc: Option<Oidc>,
    /// Lets people sign in through the Product's `signIn`. It takes the place of `oidc`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sign_in: Option<CustomerSignIn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CustomerSignIn {
    #[serde(flatten)]
    pub membership: Membership,
    /// Maps a tier to the claims of those who may approve its root actions. The tier `owner`
    /// defaults to `admins`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tiers: BTreeMap<String, RequiredClaims>,
}

impl CustomerSignIn {
    /// With the default.
    pub fn tiers(&self) -> BTreeMap<String, RequiredClaims> {
        let owners = self.membership.admins.clone().map(|it| (DEFAULT_TIER.to_owned(), it));
        owners.into_iter().chain(self.tiers.clone()).collect()
    }
}

/// What a runtime knows of its product's sign-in server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeSignIn {
    /// Where people and their clients reach the server.
    pub issuer: String,
    /// Where the runtime reaches it. Whoever runs the server fills this in.
    pub server_url: String,
    /// Holds, under `token`, the key with which this runtime asks for provider tokens.
    pub key: Option<SecretRef>,
    pub tiers: BTreeMap<String, RequiredClaims>,
    pub allowed_origins: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiKey {
    /// What logs and records call this key.
    pub name: String,
    /// Holds the key, under `token` unless `key` says otherwise.
    pub secret_ref: SecretKeyRef,
    /// The scopes that the key holds. Without the list it holds all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scopes: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Oidc {
    /// The issuer's URL, exactly as its tokens give it.
    pub issuer: String,
    /// The audience that a token must name.
    pub audience: String,
    /// Claims that a token must carry, with these values. A claim that is a list must hold it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub required_claims: BTreeMap<String, String>,
    /// PEM certificates to trust for the issuer, in place of the public roots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    /// Maps a tier to the groups whose members may approve its root actions.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tiers: BTreeMap<String, Vec<String>>,
    /// The OAuth client with which people sign in to the runtime's approval page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<OidcClient>,
    /// The scopes that MCP clients ask the issuer for. Defaults to those of the package's tools.
    /// `api://shop/orders.read` is a way to ask for a tool's `orders.read`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(r"^[!#-\[\]-~]+$")))]
    pub scopes: Vec<String>,
    /// The OAuth client that MCP clients use, at an issuer where they cannot register themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_client: Option<AgentClient>,
    /// A claim that holds a token's scopes beside `scope` and `scp`, such as `roles`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope_claim: Option<String>,
    /// The claim that must name the audience, where it is not `aud`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience_claim: Option<String>,
    /// The claim that holds an approver's groups. Defaults to `groups`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub groups_claim: Option<String>,
    /// For an issuer whose access tokens cannot be told from its ID tokens, such as Dex.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accept_id_tokens: bool,
}

/// A public client, which the portal's settings name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentClient {
    /// The client's id.
    #[schemars(length(min = 1))]
    pub id: String,
    /// The loopback port of its redirect URIs, for an issuer that compares ports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub callback_port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OidcClient {
    /// The client's id.
    pub id: String,
    /// Holds its secret, under `clientSecret` unless `key` says otherwise. Without it the client
    /// is a public one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretKeyRef>,
}

impl Auth {
    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        let client = self.oidc.iter().filter_map(|oidc| oidc.client.as_ref()?.secret_ref.as_ref());
        let keys = self.api_keys.iter().map(|key| &key.secret_ref);
        keys.chain(client).map(|secret| secret.name.as_str())
    }
}

impl Oidc {
    /// Whether one token could pass both sets of checks.
    pub fn overlaps(&self, other: &Self) -> bool {
        let told_apart = self.required_claims.iter().any(|(claim, value)| {
            other.required_claims.get(claim).is_some_and(|theirs| theirs != value)
        });
        self.issuer == other.issuer && self.audience == other.audience && !told_apart
    }

    /// Whether one of `scopes` asks for this scope of a tool.
    pub fn asks_for(&self, scope: &str) -> bool {
        self.scopes.iter().flat_map(|asked| Self::spellings(asked)).any(|it| it == scope)
    }

    /// A scope as it is asked for, and without each prefix that ends in a slash.
    pub fn spellings(asked: &str) -> impl Iterator<Item = &str> {
        std::iter::once(asked).chain(asked.match_indices('/').map(|(at, _)| &asked[at + 1..]))
    }

    pub fn groups_claim(&self) -> &str {
        self.groups_claim.as_deref().unwrap_or("groups")
    }
}
