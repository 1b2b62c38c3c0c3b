//! Signs a customer's admins in to the portal, through the product's sign-in server.
//!
//! The session is the server's own token for this customer's portal, kept in a cookie. It lasts
//! five minutes, so the portal is closed that soon to somebody who is no longer an admin.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use countersign_api::Objects;
use countersign_api::decision::Decision;
use countersign_api::names::{SIGN_IN_SERVER, service_url};
use countersign_api::resources::{Actor, Installation, Product, Via};
use countersign_api::seal::Trust;
use countersign_cluster as cluster;
use countersign_contract::config::{Access, Audience, sign_in_paths};
use countersign_contract::{Digest, portal_callback, portal_page};
use countersign_upstream::openid::{self, Attempt, Claims, CodeFlow, Issuer, Page};
use kube::Api;
use serde::Deserialize;
use serde_json::json;

use super::{Portal, no_such_link, unavailable};
use crate::cache::lock;
use crate::error::{ErrorCode, HttpError};
use crate::web;

/// An attempt's cookie lasts this long. The token in a session's expires sooner.
const COOKIE_SECONDS: u32 = 900;

/// By namespace, each with its name.
#[derive(Default)]
pub(super) struct Servers(Mutex<HashMap<String, (String, Arc<Issuer>)>>);

/// The way in to one customer's portal. It looks the same whether or not there is such a customer.
pub(super) struct Door<'a> {
    portal_url: &'a str,
    namespace: &'a str,
    customer: &'a str,
    issuer: String,
    server: Arc<Issuer>,
    installation: Option<(Installation, Decision)>,
}

/// One of the customer's `admins`.
pub(super) struct Admin {
    pub actor: Actor,
    pub installation: Installation,
    pub origin: Digest,
    /// The server's page on which she signs her people out.
    pub people_url: String,
}

impl<'a> Door<'a> {
    pub(super) async fn find(
        portal: &'a Portal,
        namespace: &'a str,
        customer: &'a str,
    ) -> Result<Self, HttpError> {
        web::label(namespace).and(web::label(customer)).map_err(|_| no_such_link())?;
        let portal_url = portal.settings.url.as_deref().ok_or_else(no_such_link)?;
        let _turn = portal.link_checks.acquire().await.map_err(unavailable)?;
        let products = cluster::list::<Product>(&portal.client, namespace, None).await;
        let objects = Objects { products: products.map_err(unavailable)?, ..Objects::default() };
        let trust = Trust::history(
            namespace,
            portal.sealer.public_key(),
            objects.product().map(Arc::as_ref),
        );
        let product = objects.product().filter(|product| {
            product.spec.sign_in.is_some()
                && Decision::stamped(namespace, product.as_ref(), &trust).is_ok()
        });
        let issuer = product.and_then(|product| product.origin()).ok_or_else(no_such_link)?;
        let api = Api::<Installation>::namespaced(portal.client.clone(), namespace);
        let installation = api.get_opt(customer).await.map_err(unavailable)?.and_then(|found| {
            let decision = Decision::stamped(namespace, &found, &trust).ok()?;
            Some((found, decision))
        });
        let server = portal.servers.of(namespace, issuer, &portal.settings.cluster_domain);
        Ok(Self {
            portal_url,
            namespace,
            customer,
            issuer: issuer.to_owned(),
            server,
            installation,
        })
    }

    /// The person whose session the request shows, unless it has none that is good.
    pub(super) async fn admin(&self, headers: &HeaderMap) -> Result<Option<Admin>, HttpError> {
        let Some(token) = cookie(headers, &self.session_cookie()) else { return Ok(None) };
        match self.server.verify(token, Some(&self.audience())).await {
            Ok(claims) => self.admit(&claims).map(Some),
            Err(openid::Error::Refused(_)) => Ok(None),
            Err(error) => Err(unavailable(error)),
        }
    }

    /// Sends the browser to sign in.
    pub(super) async fn begin(&self) -> Result<Response, HttpError> {
        let attempt = Attempt::new(self.customer);
        let url = self.flow().authorization_url(&attempt).await.map_err(unavailable)?;
        let kept = BASE64_URL_SAFE_NO_PAD.encode(json!(attempt).to_string());
        Ok(self.redirect(&url, &self.attempt_cookie(), &kept))
    }

    fn admit(&self, claims: &Claims) -> Result<Admin, HttpError> {
        let access = claims.get(Access::CLAIM).and_then(|it| Access::deserialize(it).ok());
        let found = self.installation.as_ref().filter(|_| access.is_some_and(|it| it.admin));
        let (installation, decision) = found.ok_or_else(not_an_admin)?;
        let text = |claim: &str| claims.get(claim)?.as_str().filter(|text| !text.is_empty());
        // She may be free to choose the others, so the subject is always there.
        let subject = text("sub").ok_or_else(not_an_admin)?;
        let name = match ["email", "preferred_username", "name"].into_iter().find_map(text) {
            Some(name) => format!("{name:.200} (user:{subject})"),
            None => format!("user:{subject}"),
        };
        Ok(Admin {
            actor: Actor::new(countersign_contract::visible(&name), Via::SignIn),
            installation: installation.clone(),
            origin: decision.origin.clone(),
            people_url: format!(
                "{}{}?customer={}",
                self.issuer,
                sign_in_paths::PEOPLE,
                self.customer
            ),
        })
    }

    fn flow(&self) -> CodeFlow<'_> {
        CodeFlow {
            issuer: &self.server,
            client_id: Audience::PORTAL_CLIENT,
            client_secret: None,
            redirect_uri: portal_callback(self.portal_url, self.namespace),
            needs_fresh_login: false,
            page: Some(Page { customer: self.customer, audience: self.audience() }),
        }
    }

    /// No token has that of a customer who is not there.
    fn audience(&self) -> String {
        let id = self.installation.as_ref().map(|(_, decision)| decision.installation_id());
        Audience::Portal.of(&id.unwrap_or_default())
    }

    fn session_cookie(&self) -> String {
        format!("session.{}", self.customer)
    }

    fn attempt_cookie(&self) -> String {
        format!("attempt.{}", self.customer)
    }

    /// With no `Path`, a browser keeps the cookie to this product's folder, under whatever prefix.
    /// `Lax`, because the way back from the server crosses sites.
    fn redirect(&self, to: &str, name: &str, value: &str) -> Response {
        let secure = if self.portal_url.starts_with("https:") { "; Secure" } else { "" };
        let cookie =
            format!("{name}={value}; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax{secure}");
        ([(SET_COOKIE, cookie)], Redirect::to(to)).into_response()
    }
}

impl Servers {
    fn of(&self, namespace: &str, issuer: &str, cluster_domain: &str) -> Arc<Issuer> {
        let mut servers = lock(&self.0);
        if servers.get(namespace).is_none_or(|(name, _)| name != issuer) {
            let url = service_url(SIGN_IN_SERVER, namespace, cluster_domain);
            let server = Arc::new(Issuer::sign_in_server(issuer, &url));
            server.keep_fresh();
            servers.insert(namespace.to_owned(), (issuer.to_owned(), server));
        }
        Arc::clone(&servers[namespace].1)
    }
}

#[derive(Deserialize)]
pub(super) struct Callback {
    #[serde(default)]
    state: String,
    code: Option<String>,
    error: Option<String>,
}

pub(super) async fn signed_in(
    State(portal): State<Arc<Portal>>,
    Path(namespace): Path<String>,
    Query(Callback { state, code, error }): Query<Callback>,
    headers: HeaderMap,
) -> Result<Response, HttpError> {
    let door = Door::find(&portal, &namespace, Attempt::label_in(&state)).await?;
    let code = match (code, error.as_deref()) {
        (Some(code), _) => code,
        (None, Some("access_denied")) => return Err(not_an_admin()),
        (None, error) => return Err(unavailable(format!("the sign-in server says {error:.100?}"))),
    };
    let kept = cookie(&headers, &door.attempt_cookie());
    let kept = kept.and_then(|kept| BASE64_URL_SAFE_NO_PAD.decode(kept).ok());
    let attempt = kept.and_then(|json| serde_json::from_slice(&json).ok()).ok_or_else(lapsed)?;
    let person = door.flow().redeem(&attempt, &state, &code).await.map_err(unavailable)?;
    let person = person.ok_or_else(lapsed)?;
    door.admit(&person.claims)?;
    // A browser would drop it in silence, and be sent to sign in for ever.
    if person.access_token.len() > 3900 {
        return Err(unavailable(
            "a portal token does not fit in a cookie; ask the provider for fewer claims",
        ));
    }
    let page = portal_page(door.portal_url, door.namespace, door.customer);
    Ok(door.redirect(&page, &door.session_cookie(), &person.access_token))
}

fn not_an_admin() -> HttpError {
    ErrorCode::Forbidden.because("Only one of this customer's admins can open this page.")
}

pub(super) fn lapsed() -> HttpError {
    ErrorCode::Forbidden
        .because("Your sign-in has lapsed, and nothing was changed. Open the portal again.")
}

fn cookie<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    let lists = headers.get_all(COOKIE).iter().filter_map(|list| list.to_str().ok());
    let mut cookies = lists.flat_map(|list| list.split(';')).filter_map(|it| it.split_once('='));
    cookies.find(|(other, _)| other.trim() == name).map(|(_, value)| value)
}
