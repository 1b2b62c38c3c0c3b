//! Takes a request to its answer, through redirects. Only one origin is shown the credential.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, LOCATION, USER_AGENT,
};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use http_body_util::Full;
use url::{Position, Url};

use super::{Client, Origin, Response};
use crate::call::Sent;
use crate::credentials::Proof;
use crate::{Call, Error, ErrorKind};

const MAX_REDIRECTS: usize = 5;
const AGENT: HeaderValue =
    HeaderValue::from_static(concat!("countersign/", env!("CARGO_PKG_VERSION")));

/// A request before any credential is added.
#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) origin: Arc<Origin>,
    /// The path and query, encoded.
    pub(crate) target: String,
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    pub(crate) body: Bytes,
}

impl Request {
    pub(crate) fn get(url: &Url) -> Result<Self, Error> {
        Ok(Self {
            method: Method::GET,
            origin: Origin::of(url)?,
            target: url[Position::BeforePath..Position::AfterQuery].to_owned(),
            headers: Vec::new(),
            body: Bytes::new(),
        })
    }

    pub(crate) fn with(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    pub(crate) fn posting(self, media_type: HeaderValue, body: impl Into<Bytes>) -> Self {
        Self { method: Method::POST, body: body.into(), ..self }.with(CONTENT_TYPE, media_type)
    }

    fn on_the_wire(
        &self,
        proof: Option<&Proof>,
        call: &Call<'_>,
    ) -> Result<http::Request<Full<Bytes>>, Error> {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + 6);
        headers.insert(HOST, self.origin.authority.clone());
        headers.insert(USER_AGENT, AGENT);
        for (name, value) in &self.headers {
            headers.insert(name, value.clone());
        }
        if self.body.is_empty() && matches!(self.method, Method::POST | Method::PUT | Method::PATCH)
        {
            // hyper leaves it out, and some servers then answer 411.
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let mut target = self.target.clone();
        if let Some(proof) = proof {
            proof.add_to(&mut headers, &mut target);
            for (name, value) in
                [("traceparent", call.traceparent), ("tracestate", call.tracestate)]
            {
                if let Some(Ok(value)) = value.map(HeaderValue::from_str) {
                    headers.insert(name, value);
                }
            }
        }
        let target = PathAndQuery::try_from(target)
            .map_err(|_| Error::argument("arguments", "make a URL that is too long"))?;
        let mut request = http::Request::new(Full::new(self.body.clone()));
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = target.into();
        *request.headers_mut() = headers;
        Ok(request)
    }

    /// The request that a redirect asks for, unless that would send a mutation again or a body
    /// to another origin.
    fn redirected(
        &self,
        status: StatusCode,
        location: &Url,
        repeatable: bool,
    ) -> Result<Option<Self>, Error> {
        let same_again = match status.as_u16() {
            303 => false,
            301 | 302 | 307 | 308 if repeatable => true,
            _ => return Ok(None),
        };
        let mut next = Self::get(location)
            .map_err(|_| ErrorKind::Redirect("it does not lead to an HTTP URL"))?;
        if self.origin.secure && !next.origin.secure {
            return Err(ErrorKind::Redirect("it leads from HTTPS to plain HTTP").into());
        }
        let same_origin = next.origin == self.origin;
        if same_again || self.method == Method::HEAD {
            if !same_origin && !self.body.is_empty() {
                return Ok(None);
            }
            (next.method, next.body) = (self.method.clone(), self.body.clone());
        }
        let travels = |name: &HeaderName| match *name {
            ACCEPT | ACCEPT_ENCODING => true,
            CONTENT_TYPE => same_again,
            _ => same_origin,
        };
        next.headers = self.headers.iter().filter(|(name, _)| travels(name)).cloned().collect();
        Ok(Some(next))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Route<'a> {
    /// For the request's own origin. It may show a client certificate.
    pub(crate) home: &'a Client,
    /// For wherever a redirect leads.
    pub(crate) abroad: &'a Client,
    pub(crate) proof: &'a Proof,
}

impl<'a> Route<'a> {
    pub(crate) fn anonymous(client: &'a Client) -> Self {
        static NO_PROOF: Proof = Proof::NONE;
        Self { home: client, abroad: client, proof: &NO_PROOF }
    }

    pub(crate) async fn send(
        &self,
        first: &Request,
        call: &Call<'_>,
        sent: &Sent,
    ) -> Result<Response, Error> {
        let mut redirected: Option<Request> = None;
        // Once away, never back: another origin must not choose what the credential is used for.
        let mut at_home = true;
        for _ in 0..=MAX_REDIRECTS {
            let request = redirected.as_ref().unwrap_or(first);
            at_home &= request.origin == first.origin;
            let (client, proof) =
                if at_home { (self.home, Some(self.proof)) } else { (self.abroad, None) };
            let repeatable = !call.mutates || redirected.is_some();
            let on_the_wire = || request.on_the_wire(proof, call);
            let response = client.exchange(&request.origin, on_the_wire, repeatable, sent).await?;
            let (head, body) = response.into_parts();
            let location = head.headers.get(LOCATION).and_then(|to| self.resolve(request, to));
            let followed = location.as_ref().filter(|_| client.follows_redirects());
            let next = followed.map(|to| request.redirected(head.status, to, repeatable));
            if let Some(next) = next.transpose()?.flatten() {
                redirected = Some(next);
                continue;
            }
            let moved_to = redirected.filter(|_| at_home).map(|request| request.target);
            return Ok(Response {
                status: head.status,
                headers: head.headers,
                location,
                moved_to,
                body,
            });
        }
        Err(ErrorKind::Redirect("there are too many in a row").into())
    }

    fn resolve(&self, request: &Request, location: &HeaderValue) -> Option<Url> {
        let base = Url::parse(&format!("{}{}", request.origin, request.target)).ok()?;
        let mut url = base.join(str::from_utf8(location.as_bytes()).ok()?).ok()?;
        self.proof.remove_from(&mut url);
        Some(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_may_add_tls_but_never_drop_it() {
        let [plain, secure] = ["http://a.test/", "https://a.test/"].map(|u| Url::parse(u).unwrap());
        let redirected =
            |from, to| Request::get(from).unwrap().redirected(StatusCode::FOUND, to, true);
        assert!(redirected(&plain, &secure).unwrap().is_some());
        assert!(redirected(&secure, &plain).is_err());
    }
}
