//! Turns a Secret's keys and a verified subject into what a backend is shown.

mod cache;
mod headers;
mod oauth;
mod proof;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
pub(crate) use cache::SubjectCache;
use countersign_contract::config::{AuthKind, BackendAuth, BackendSpec, IdentityHeader};
use headers::Headers;
use http::header::AUTHORIZATION;
use http::{HeaderName, HeaderValue};
pub use oauth::ProviderTokens;
pub(crate) use oauth::client_authorization;
use oauth::{ClientSecret, Grants};
use proof::Credential;
pub(crate) use proof::Proof;
use serde_json::Value;

use crate::redact::Redactor;
use crate::request::percent;
use crate::secret::Keys;
use crate::transport::{Origin, parse_url};
use crate::{Client, Error, ErrorKind, Subject};

/// One version of a Secret, ready to send.
pub(crate) struct Credentials {
    own: Option<Own>,
    headers: Option<Arc<Headers>>,
    person: Option<Person>,
}

/// The customer's own credential.
enum Own {
    Fixed(Credential),
    Granted(Grants),
}

/// How a person is passed on.
enum Person {
    Header {
        name: HeaderName,
        claim: String,
    },
    Exchange(Arc<Grants>),
    /// The backend takes provider tokens, and this customer has no sign-in.
    Impossible,
}

impl Credentials {
    /// Refuses settings that no Secret could make work.
    pub(crate) fn check(spec: &BackendSpec) -> Result<(), Error> {
        Self::anonymous(spec)?;
        if let Some(auth) = &spec.auth {
            token_fields(auth)?;
            match auth.kind {
                AuthKind::Header => drop(header_name(name_of(auth)?)?),
                AuthKind::Query => drop(name_of(auth)?),
                AuthKind::ClientCredentials => drop(Origin::of(&parse_url(token_url(auth)?)?)?),
                AuthKind::Bearer | AuthKind::Basic => {}
            }
        }
        let Some(identity) = &spec.identity else { return Ok(()) };
        match (&identity.header, &identity.token_exchange, &identity.provider_token) {
            (Some(header), None, None) => header_name(&header.name).map(drop),
            (None, Some(exchange), None) => Origin::of(&parse_url(&exchange.token_url)?).map(drop),
            (None, None, Some(_)) => Ok(()),
            _ => Err(ErrorKind::Configure(
                "identity takes either header or tokenExchange or providerToken",
            )
            .into()),
        }
    }

    /// For discovery without a Secret: only the headers that are no secret.
    pub(crate) fn anonymous(spec: &BackendSpec) -> Result<Self, Error> {
        let headers = headers::resolve(spec, None, &mut Redactor::default())?;
        Ok(Self { own: None, headers: shared(headers), person: None })
    }

    /// Tells `redactor` of every secret that it takes from `keys`.
    pub(crate) fn new(
        spec: &BackendSpec,
        keys: &Keys,
        http: &Client,
        provider: Option<&ProviderTokens>,
        redactor: &mut Redactor,
    ) -> Result<Self, Error> {
        let headers = shared(headers::resolve(spec, Some(keys), redactor)?);
        let mut reader = SecretReader { keys, http, redactor };
        let own = spec.auth.as_ref().map(|auth| reader.own(auth)).transpose()?;
        let identity = spec.identity.as_ref();
        let person = match identity.map(|identity| (&identity.header, &identity.token_exchange)) {
            Some((Some(IdentityHeader { name, claim }), _)) => Some(Person::Header {
                name: header_name(name)?,
                claim: claim.as_deref().unwrap_or("sub").to_owned(),
            }),
            Some((_, Some(exchange))) => {
                let fields = exchange.audience.iter().map(|it| ("audience".into(), it.clone()));
                let grants =
                    reader.grants(&exchange.token_url, &exchange.scopes, fields.collect())?;
                Some(Person::Exchange(Arc::new(grants)))
            }
            _ if spec.uses_provider_token() => Some(
                provider.map_or(Person::Impossible, |tokens| Person::Exchange(tokens.0.clone())),
            ),
            _ => None,
        };
        Ok(Self { own, headers, person })
    }

    pub(crate) async fn proof(&self, subject: Option<Subject<'_>>) -> Result<Proof, Error> {
        let headers = self.headers.clone();
        let identity = match self.person.as_ref().zip(subject) {
            // Alone: given both, a backend might prefer the customer's credential.
            Some((Person::Exchange(grants), subject)) => {
                let token = grants.exchanged(subject.token).await?;
                return Ok(Proof {
                    credential: Some(Credential::Token(token)),
                    headers,
                    identity: None,
                });
            }
            Some((Person::Header { name, claim }, subject)) => {
                Some((name.clone(), claim_value(subject, claim)?))
            }
            Some((Person::Impossible, _)) => {
                return Err(ErrorKind::Configure("providerToken needs auth.signIn").into());
            }
            None => None,
        };
        let credential = match &self.own {
            Some(Own::Fixed(credential)) => Some(credential.clone()),
            Some(Own::Granted(grants)) => Some(Credential::Token(grants.own_token().await?)),
            None => None,
        };
        Ok(Proof { credential, headers, identity })
    }
}

struct SecretReader<'a> {
    keys: &'a Keys,
    http: &'a Client,
    redactor: &'a mut Redactor,
}

impl SecretReader<'_> {
    fn own(&mut self, auth: &BackendAuth) -> Result<Own, Error> {
        let prefix = auth.prefix.as_deref();
        Ok(Own::Fixed(match auth.kind {
            AuthKind::Bearer => self.header(AUTHORIZATION, prefix.unwrap_or("Bearer "))?,
            AuthKind::Header => {
                self.header(header_name(name_of(auth)?)?, prefix.unwrap_or_default())?
            }
            AuthKind::Query => {
                let (name, token) = (name_of(auth)?, self.secret("token")?);
                let pair = format!("{}={}", percent::encoded(name), percent::encoded(&token));
                Credential::Query(pair.into())
            }
            AuthKind::Basic => Credential::Header(AUTHORIZATION, self.basic()?),
            AuthKind::ClientCredentials => {
                return self
                    .grants(token_url(auth)?, &auth.scopes, token_fields(auth)?)
                    .map(Own::Granted);
            }
        }))
    }

    fn header(&mut self, name: HeaderName, prefix: &str) -> Result<Credential, Error> {
        Ok(Credential::Header(name, token_header(prefix, &self.secret("token")?)?))
    }

    fn basic(&mut self) -> Result<HeaderValue, Error> {
        // Some APIs take their key as one half of the pair and leave the other empty.
        let (username, password) = match self.keys.get("password") {
            Some(password) => (self.keys.get("username").unwrap_or_default(), password),
            None => (required(self.keys, "username")?, Bytes::new()),
        };
        let value = basic(&username, &password);
        for secret in [&username, &password, &value.as_bytes()["Basic ".len()..]] {
            self.redactor.hide(secret);
        }
        Ok(value)
    }

    fn grants(
        &mut self,
        token_url: &str,
        scopes: &[String],
        mut fields: Vec<(String, String)>,
    ) -> Result<Grants, Error> {
        if !scopes.is_empty() {
            fields.push(("scope".into(), scopes.join(" ")));
        }
        Ok(Grants {
            http: self.http.clone(),
            token_url: token_url.to_owned(),
            client_id: self.secret("clientId")?,
            client_secret: ClientSecret::Fixed(self.secret("clientSecret")?),
            secret_in_form: false.into(),
            fields,
            tokens: SubjectCache::default(),
        })
    }

    fn secret(&mut self, key: &'static str) -> Result<String, Error> {
        let value = required(self.keys, key)?;
        self.redactor.hide(&value);
        String::from_utf8(value.into()).map_err(|_| {
            ErrorKind::Credential { key: key.into(), problem: "is not UTF-8 text" }.into()
        })
    }
}

pub(crate) fn required(keys: &Keys, key: &str) -> Result<Bytes, Error> {
    keys.get(key).ok_or_else(|| {
        ErrorKind::Credential { key: key.into(), problem: "is missing or empty" }.into()
    })
}

/// Nothing for none, so that the usual call touches no shared counter.
fn shared(headers: Headers) -> Option<Arc<Headers>> {
    (!headers.is_empty()).then(|| headers.into())
}

/// What the settings add to a request for a token.
fn token_fields(auth: &BackendAuth) -> Result<Vec<(String, String)>, ErrorKind> {
    const SET_ELSEWHERE: [&str; 6] =
        ["audience", "client_id", "client_secret", "grant_type", "resource", "scope"];
    if auth.form.keys().any(|name| SET_ELSEWHERE.contains(&name.as_str())) {
        return Err(ErrorKind::Configure(
            "auth.form may not hold grant_type, client_id, client_secret, scope, audience or \
             resource; they come from the Secret and from auth's own fields",
        ));
    }
    let named = [("audience", &auth.audience), ("resource", &auth.resource)];
    let named = named.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?)));
    let fields: Vec<_> = named.chain(auth.form.clone()).collect();
    if auth.kind != AuthKind::ClientCredentials && !fields.is_empty() {
        return Err(ErrorKind::Configure("audience, resource and form are for clientCredentials"));
    }
    Ok(fields)
}

fn name_of(auth: &BackendAuth) -> Result<&str, ErrorKind> {
    auth.name.as_deref().ok_or(ErrorKind::Configure("header and query credentials need a name"))
}

fn token_url(auth: &BackendAuth) -> Result<&str, ErrorKind> {
    auth.token_url.as_deref().ok_or(ErrorKind::Configure("clientCredentials needs a tokenUrl"))
}

fn header_name(name: &str) -> Result<HeaderName, Error> {
    let invalid = ErrorKind::Configure("a header's name may hold only letters, digits and hyphens");
    name.parse().map_err(|_| invalid.because(name))
}

/// A backend trims a header, and takes an empty one for none: either would be someone else.
fn claim_value(subject: Subject<'_>, claim: &str) -> Result<HeaderValue, Error> {
    let value = match subject.claims.get(claim) {
        Some(Value::String(text)) if !text.is_empty() && text.trim() == text => {
            HeaderValue::from_str(text).ok()
        }
        Some(Value::Number(number)) => HeaderValue::from_str(&number.to_string()).ok(),
        _ => None,
    };
    let missing = || ErrorKind::Identity(format!("the token has no usable {claim:?} claim"));
    value.ok_or_else(|| missing().into())
}

fn basic(username: &[u8], password: &[u8]) -> HeaderValue {
    let pair = BASE64_STANDARD.encode([username, b":", password].concat());
    sensitive("Basic ", pair.as_bytes()).expect("base64 fits in a header")
}

pub(crate) fn token_header(prefix: &str, token: &str) -> Result<HeaderValue, ErrorKind> {
    let unusable = ErrorKind::Credential { key: "token".into(), problem: "holds a line break" };
    sensitive(prefix, token.as_bytes()).ok_or(unusable)
}

fn sensitive(prefix: &str, secret: &[u8]) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(&[prefix.as_bytes(), secret].concat()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
