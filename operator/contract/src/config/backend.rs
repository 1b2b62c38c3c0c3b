use std::collections::BTreeMap;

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
    /// Headers for every request, such as a version in `Accept` or a second key.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, HeaderSource>,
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
        self.has_credential() || self.headers.values().any(|header| header.secret_key.is_some())
    }

    /// Whether a caller who is no person is refused for every tool. The credential that lets a
    /// backend take an identity can often act as anybody, so it is not used alone unless asked.
    pub fn requires_person(&self) -> bool {
        self.identity.as_ref().is_some_and(|identity| identity.otherwise.is_none())
    }

    pub fn uses_provider_token(&self) -> bool {
        self.identity.as_ref().is_some_and(|identity| identity.provider_token.is_some())
    }

    /// Whether anything but `headers` reads the Secret.
    pub fn has_credential(&self) -> bool {
        self.auth.is_some()
            || self.identity.as_ref().is_some_and(|identity| identity.token_exchange.is_some())
            || self.tls.as_ref().is_some_and(|tls| tls.client_certificate)
    }
}

/// Exactly one of `value` and `secretKey`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct HeaderSource {
    /// The header's value, the same for every customer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The key of the customer's Secret that holds the value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!(self.type in ['header', 'query']) || has(self.name)", "message": "header and query credentials need a name"},
    {"rule": "self.type != 'clientCredentials' || has(self.tokenUrl)", "message": "clientCredentials needs a tokenUrl"},
    {"rule": "self.type == 'clientCredentials' || !(has(self.audience) || has(self.resource) || has(self.form))", "message": "audience, resource and form are for clientCredentials"},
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
    /// The API that the token is for, as Auth0 names it, for `clientCredentials`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    /// The API that the token is for, as RFC 8707 names it, for `clientCredentials`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// Other fields of the token request, for `clientCredentials`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub form: BTreeMap<String, String>,
}

impl BackendAuth {
    /// With no other setting.
    pub fn new(kind: AuthKind) -> Self {
        Self {
            kind,
            name: None,
            prefix: None,
            token_url: None,
            scopes: Vec::new(),
            audience: None,
            resource: None,
            form: BTreeMap::new(),
        }
    }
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

/// Exactly one of `header`, `tokenExchange` and `providerToken`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("oneOf" = [{"required": ["header"]}, {"required": ["tokenExchange"]}, {"required": ["providerToken"]}]))]
pub struct Identity {
    /// Sets a header from a claim of the caller's token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<IdentityHeader>,
    /// Trades the caller's token for one that the backend takes (RFC 8693), as the client named
    /// by the Secret's `clientId` and `clientSecret`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_exchange: Option<TokenExchange>,
    /// Sends the person's own access token from the Product's `signIn.provider`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_token: Option<ProviderToken>,
    /// `credential` lets a caller who is no person, such as an API key, call with the customer's
    /// credential alone. Without it, such a caller is refused for every tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub otherwise: Option<IdentityFallback>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProviderToken {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum IdentityFallback {
    Credential,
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
