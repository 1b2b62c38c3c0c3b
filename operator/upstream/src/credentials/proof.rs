use std::sync::Arc;

use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::headers::Headers;
use super::oauth::Token;

/// What one request shows the backend: a credential, `backend.headers`, and the person that it
/// acts for.
#[derive(Clone)]
pub(crate) struct Proof {
    pub(super) credential: Option<Credential>,
    pub(super) headers: Option<Arc<Headers>>,
    pub(super) identity: Option<(HeaderName, HeaderValue)>,
}

#[derive(Clone)]
pub(super) enum Credential {
    Header(HeaderName, HeaderValue),
    /// `name=value`, encoded.
    Query(Arc<str>),
    Token(Arc<Token>),
}

impl Proof {
    pub(crate) const NONE: Self = Self { credential: None, headers: None, identity: None };

    pub(crate) fn add_to(&self, headers: &mut HeaderMap, target: &mut String) {
        for (name, value) in self.headers.iter().flat_map(|headers| headers.iter()) {
            headers.insert(name, value.clone());
        }
        match &self.credential {
            Some(Credential::Header(name, value)) => {
                let others = if *name == COOKIE { headers.get(COOKIE) } else { None };
                let joined = others.and_then(|others| {
                    let cookies = [value.as_bytes(), b"; ", others.as_bytes()].concat();
                    HeaderValue::from_bytes(&cookies).ok()
                });
                headers.insert(name, joined.unwrap_or_else(|| value.clone()));
            }
            Some(Credential::Query(pair)) => {
                target.push(if target.contains('?') { '&' } else { '?' });
                target.push_str(pair);
            }
            Some(Credential::Token(token)) => {
                headers.insert(AUTHORIZATION, token.authorization.clone());
            }
            None => {}
        }
        if let Some((name, value)) = &self.identity {
            headers.insert(name, value.clone());
        }
    }

    /// A `Location` often repeats the request's query, and with it a credential.
    pub(crate) fn remove_from(&self, url: &mut Url) {
        let (Some(Credential::Query(pair)), Some(query)) = (&self.credential, url.query()) else {
            return;
        };
        let decode = |pair: &str| form_urlencoded::parse(pair.as_bytes()).into_owned().next();
        let others: Vec<_> =
            query.split('&').filter(|other| decode(other) != decode(pair)).collect();
        let others = others.join("&");
        url.set_query(Some(others.as_str()).filter(|others| !others.is_empty()));
    }

    pub(crate) fn token(&self) -> Option<&Token> {
        match &self.credential {
            Some(Credential::Token(token)) => Some(token),
            _ => None,
        }
    }
}
