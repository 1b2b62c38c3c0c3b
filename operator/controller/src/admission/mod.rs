//! The admission webhook: it stamps who decided, notes who deletes, and guards Secrets.
//!
//! Kubernetes gives a webhook no portable way to know that its caller is the API server. So an
//! answer must be worth nothing to anybody else, and what a request says is stored is checked.

mod access;
mod arrival;
mod notes;
mod server;
mod stamping;

use countersign_api::resources::{
    Applied, Approval, Block, Capability, Installation, Package, Product, Source,
};
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::UserInfo;
use kube::api::DynamicObject;
use kube::core::Status;
use kube::core::admission::{AdmissionRequest, AdmissionResponse};
use serde_json::json;
pub(crate) use server::serve;

use self::access::Grants;
use self::arrival::Arrival;
use crate::operator::Context;

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Conflict(String),
    #[error("the operator cannot reach the API server; try again: {0}")]
    Unavailable(Box<kube::Error>),
}

struct Request<'a> {
    context: &'a Context,
    namespace: &'a str,
    user: &'a UserInfo,
    dry_run: bool,
    now: Timestamp,
}

#[derive(Default)]
struct Admitted {
    /// Replaces the object's metadata.
    metadata: Option<kube::api::ObjectMeta>,
    warning: Option<String>,
}

async fn review(context: &Context, review: &AdmissionRequest<DynamicObject>) -> AdmissionResponse {
    let request = Request {
        context,
        namespace: review.namespace.as_deref().unwrap_or_default(),
        user: &review.user_info,
        dry_run: review.dry_run,
        now: Timestamp::now(),
    };
    let condition = match review.kind.kind.as_str() {
        "Product" => request.admit::<Product>(review).await,
        "Source" => request.admit::<Source>(review).await,
        "Capability" => request.admit::<Capability>(review).await,
        "Approval" => request.admit::<Approval>(review).await,
        "Package" => request.admit::<Package>(review).await,
        "Installation" => request.admit::<Installation>(review).await,
        "Block" => request.admit::<Block>(review).await,
        _ => Err(Refusal::Forbidden(
            "AuditRecords are the operator's memory, and losing one could revive a revoked \
             approval; they go when the namespace does"
                .to_owned(),
        )),
    };
    respond(AdmissionResponse::from(review), condition)
}

fn respond(
    mut response: AdmissionResponse,
    condition: Result<Admitted, Refusal>,
) -> AdmissionResponse {
    match condition {
        Ok(Admitted { metadata, warning }) => {
            response.warnings = warning.map(|warning| vec![warning]);
            let Some(metadata) = metadata else { return response };
            let patch = json!([
                {"op": "add", "path": "/metadata/name", "value": metadata.name},
                {"op": "add", "path": "/metadata/annotations", "value": metadata.annotations.unwrap_or_default()},
            ]);
            let patch = serde_json::from_value(patch).expect("two operations are a patch");
            response.with_patch(patch).expect("a patch is JSON")
        }
        Err(refusal) => {
            let (code, reason) = match refusal {
                Refusal::Invalid(_) => (400, "BadRequest"),
                Refusal::Forbidden(_) => (403, "Forbidden"),
                Refusal::Conflict(_) => (409, "Conflict"),
                Refusal::Unavailable(_) => (503, "ServiceUnavailable"),
            };
            response.allowed = false;
            response.result = Status::failure(&refusal.to_string(), reason).with_code(code);
            response
        }
    }
}

impl Request<'_> {
    async fn admit<K: Applied + Grants + Arrival>(
        &self,
        review: &AdmissionRequest<DynamicObject>,
    ) -> Result<Admitted, Refusal> {
        let old = review.old_object.as_ref().and_then(|old| parse::<K>(old).ok());
        let Some(new) = &review.object else {
            // A second request for an object that a finalizer holds decides nothing.
            if let Some(old) = old.filter(|old| old.meta().deletion_timestamp.is_none()) {
                self.leave_note(&old, Some(self.username())).await?;
            }
            return Ok(Admitted::default());
        };
        let mut new = parse::<K>(new)
            .map_err(|error| Refusal::Invalid(format!("the {} is not valid: {error}", K::KIND)))?;
        let is_unchanged =
            old.as_ref().is_some_and(|old| old.canonical_spec() == new.canonical_spec());
        if !is_unchanged {
            self.check_access(&new, old.as_ref()).await?;
        }
        match &old {
            None => {
                let is_recreated = self.stamp_creation(&mut new).await?;
                if !is_recreated {
                    new.check_conflict(self).await?;
                }
            }
            Some(old) if is_unchanged => self.carry_stamp(&mut new, old).await?,
            Some(old) => {
                self.stamp_change(&mut new, old).await?;
                self.leave_note(old, None).await?;
            }
        }
        let missing =
            || self.context.cache.read(self.namespace, |view| new.waits_for(&view.objects));
        let warning = if is_unchanged { None } else { missing() };
        Ok(Admitted { metadata: Some(new.meta().clone()), warning })
    }

    fn username(&self) -> String {
        self.user.username.clone().unwrap_or_default()
    }
}

fn parse<K: Applied>(object: &DynamicObject) -> serde_json::Result<K> {
    serde_json::from_value(json!({"metadata": object.metadata, "spec": object.data["spec"]}))
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        Self::Unavailable(error.into())
    }
}
