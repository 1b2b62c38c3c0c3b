use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SecretRef;

/// One Source's backend, for one customer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backend {
    pub spec: BackendSpec,
    /// The customer's own credential.
    pub secret_ref: Option<SecretRef>,
}

/// Where calls go. It is deployment configuration, outside every hash.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackendSpec {
    /// An origin alone keeps the description's base path; a URL with a path replaces it.
    #[schemars(pattern("^https?://[^/?#@ ]+(/[^?# ]*)?$"))]
    pub url: String,
    /// How a credential is sent. Each Installation brings its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth: Option<BackendAuth>,
    /// How the verified subject reaches the backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<Identity>,
    /// A private CA, and client certificates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
}

impl BackendSpec {
    /// Whether an Installation must name a Secret for it.
    pub fn needs_secret(&self) -> bool {
        self.auth.is_some()
            || self.identity.as_ref().is_some_and(|identity| identity.token_exchange.is_some())
            || self.tls.as_ref().is_some_and(|tls| tls.client_certificate)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!(self.type in ['header', 'query']) || has(self.name)", "message": "header and query credentials need a name"},
    {"rule": "self.type != 'clientCredentials' || has(self.tokenUrl)", "message": "clientCredentials needs a tokenUrl"},
]))]
pub struct BackendAuth {
    /// `bearer`, `header` and `query` send the Secret's `token`; `basic` its `username` and
    /// `password`; `clientCredentials` trades its `clientId` and `clientSecret` for a token.
    #[serde(rename = "type")]
    pub kind: AuthKind,
    /// The name of the header or query parameter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Text before the token in a header, such as `token `.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// The token endpoint, for `clientCredentials`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_url: Option<String>,
    /// The scopes to ask for, for `clientCredentials`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum AuthKind {
    Bearer,
    Header,
    Query,
    Basic,
    ClientCredentials,
}

/// Exactly one of `header` and `tokenExchange`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct Identity {
    /// Sets a header from a claim of the caller's token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<IdentityHeader>,
    /// Trades the caller's token for one that the backend takes (RFC 8693), as the client named
    /// by the Secret's `clientId` and `clientSecret`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_exchange: Option<TokenExchange>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IdentityHeader {
    /// The header's name, such as `Sudo`.
    pub name: String,
    /// The claim that gives its value. Defaults to `sub`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenExchange {
    /// The token endpoint.
    pub token_url: String,
    /// The audience to ask for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    /// The scopes to ask for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// PEM certificates to trust in place of the public roots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    /// Presents the Secret's `tls.crt` and `tls.key`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub client_certificate: bool,
}
