//! The customer's portal. It faces the internet and runs with the operator's rights, so nothing is
//! loaded until a link has been checked, and no page shows more than a [`Review`] holds.

mod connect;
mod link;
mod page;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::FormRejection;
use axum::extract::{DefaultBodyLimit, FromRequestParts, Path, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Form, Router, middleware};
use countersign_api::Objects;
use countersign_api::decision::Decision;
use countersign_api::resources::{Entry, Installation};
use countersign_api::seal::Sealer;
use countersign_cluster as cluster;
use countersign_contract::Digest;
use jiff::Timestamp;
use kube::{Api, Client, ResourceExt};
pub(crate) use link::Grant;
pub use link::{DEFAULT_LIFETIME, Error, Invitation, Link, invite};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::error::{ErrorCode, HttpError};
use crate::html::Page;
use crate::mirror::{Mirrors, Scope};
use crate::review::{Consent, Review};
use crate::web;

/// Strangers must not use up the share of the API server that the operator needs for its work.
const CONCURRENT_LINK_CHECKS: usize = 4;
const IDLE: Duration = Duration::from_secs(120);
const LARGEST_FORM: usize = 4096;

struct Portal {
    client: Client,
    sealer: Sealer,
    mirrors: Mirrors,
    link_checks: Semaphore,
}

/// Serves the portal for every product in the cluster. `client` has the operator's rights.
pub async fn serve(listener: TcpListener, client: Client, sealer: Sealer) -> std::io::Result<()> {
    let mirrors = Mirrors::new(Scope::Customers, IDLE);
    let link_checks = Semaphore::new(CONCURRENT_LINK_CHECKS);
    let routes = Router::new()
        .route("/p/{namespace}/{customer}/{token}", get(show).post(authorize))
        .route("/p/{namespace}/{customer}/{token}/review.html", get(review_as_html))
        .route("/p/{namespace}/{customer}/{token}/review.md", get(review_as_markdown))
        .fallback(async || no_such_link())
        .layer(DefaultBodyLimit::max(LARGEST_FORM))
        .layer(middleware::map_response(async |r| web::refusal_as_page(r, page::refusal)))
        .with_state(Arc::new(Portal { client, sealer, mirrors, link_checks }));
    web::serve(listener, routes).await
}

/// The holder of a valid link.
struct Guest {
    namespace: String,
    token: String,
    grant: Grant,
    installation: Arc<Decision>,
    review: Arc<Review>,
}

impl FromRequestParts<Arc<Portal>> for Guest {
    type Rejection = HttpError;

    async fn from_request_parts(
        parts: &mut Parts,
        portal: &Arc<Portal>,
    ) -> Result<Self, HttpError> {
        let path = Path::<(String, String, String)>::from_request_parts(parts, portal).await;
        let Path((namespace, customer, token)) = path.map_err(|_| no_such_link())?;
        let (installation, grant) = portal.check_link(&namespace, &customer, &token).await?;

        let is_current = |objects: &Objects| {
            objects.installations.get(&customer).is_some_and(|known| {
                known.uid() == installation.uid()
                    && known.metadata.generation >= installation.metadata.generation
            })
        };
        portal.mirrors.catch_up(&portal.client, &namespace, is_current).await;
        let view = portal.mirrors.view(&portal.client, &namespace).await.map_err(unavailable)?;
        let decision = view.outcome.installations.get(&customer).and_then(|p| p.decision.clone());
        let has_ended = view.outcome.ledger.origin_has_ended(&grant.origin);
        let decision = decision.filter(|decision| decision.origin == grant.origin && !has_ended);
        let installation = decision.ok_or_else(no_such_link)?;
        let review = view.review(&customer).await.map_err(unavailable)?;
        Ok(Self { namespace, token, grant, installation, review })
    }
}

impl Portal {
    /// One read, past any cache, so that a link works as soon as it is made and ends at once.
    async fn check_link(
        &self,
        namespace: &str,
        customer: &str,
        token: &str,
    ) -> Result<(Installation, Grant), HttpError> {
        let is_token = token.len() == 64 && token.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_token || web::label(namespace).is_err() || web::label(customer).is_err() {
            return Err(no_such_link());
        }
        let _turn = self.link_checks.acquire().await.map_err(unavailable)?;
        let api = Api::<Installation>::namespaced(self.client.clone(), namespace);
        let installation = api.get_opt(customer).await.map_err(unavailable)?;
        let installation = installation.ok_or_else(no_such_link)?;
        let grant = Grant::find(&installation, token, Timestamp::now()).ok_or_else(no_such_link)?;
        Ok((installation, grant))
    }
}

/// One answer for every link that does not work, so that none tells who is a customer.
fn no_such_link() -> HttpError {
    ErrorCode::NotFound.because("It may have expired. Ask whoever sent it for a new one.")
}

/// The cause is for the vendor's log alone.
fn unavailable(cause: impl std::fmt::Display) -> HttpError {
    tracing::warn!(%cause, "the portal cannot answer");
    ErrorCode::Unavailable
        .because("Try again in a moment. If it lasts, tell whoever sent you the link.")
}

async fn show(guest: Guest) -> Page {
    page::portal(&guest)
}

#[derive(Deserialize)]
struct Authorization {
    /// The one that the page showed.
    digest: Digest,
}

async fn authorize(
    State(portal): State<Arc<Portal>>,
    guest: Guest,
    form: Result<Form<Authorization>, FormRejection>,
) -> Result<Redirect, HttpError> {
    let Guest { namespace, token, grant, installation, review } = &guest;
    if form?.digest != review.digest {
        return Err(ErrorCode::Conflict.because(
            "Another version is on offer than the one that you saw, so nothing was authorized.",
        ));
    }
    if !matches!(review.consent, Consent::Given(_)) {
        let (package, now) = (&review.package, Timestamp::now());
        let entry = Entry::consent(installation, package, &review.digest, &grant.recipient, now);
        let record = entry.into_record().sealed(namespace, &portal.sealer);
        cluster::write_record(&portal.client, namespace, &record).await.map_err(unavailable)?;
        let (customer, recipient, digest) = (&review.customer, &grant.recipient, &review.digest);
        tracing::info!(namespace, customer, recipient, package, %digest, "consent");
        let is_stored = |objects: &Objects| objects.records.contains_key(&record.name_any());
        portal.mirrors.catch_up(&portal.client, namespace, is_stored).await;
    }
    // Relative, so that it also works under a path of the vendor's own site.
    Ok(Redirect::to(token))
}

async fn review_as_html(guest: Guest) -> Response {
    download(&guest.review, "html", "text/html", guest.review.html())
}

async fn review_as_markdown(guest: Guest) -> Response {
    download(&guest.review, "md", "text/markdown", guest.review.markdown())
}

fn download(review: &Review, extension: &str, media_type: &str, body: String) -> Response {
    let file = format!("security-review-{}-{}.{extension}", review.customer, review.version);
    let headers = [
        (CONTENT_TYPE, format!("{media_type}; charset=utf-8")),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"{file}\"")),
    ];
    (headers, body).into_response()
}
