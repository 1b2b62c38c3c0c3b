//! Nobody gets more through the operator than they could get themselves.

use std::collections::BTreeSet;

use countersign_api::Named;
use countersign_api::names::GROUP;
use countersign_api::resources::{
    Approval, Block, Capability, Installation, InstallationSettings, Package, Product, Source,
};
use countersign_cluster as cluster;
use countersign_contract::config::ApiKey;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{Refusal, Request};

/// A right that a spec has the operator exercise, and to what end. A change of either is reviewed.
type Grant = (Right, String);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    ReadAnySecret,
    ReadSecret(String),
    ChooseImage,
    MountVolume,
    CreateIngresses,
    CreateAuditRecords,
}

impl Right {
    /// Completes "… may not".
    fn lacked(&self) -> String {
        match self {
            Self::ReadSecret(name) => {
                format!("read Secret {name}, so may not name it or change where it is sent")
            }
            Self::ReadAnySecret => "read every Secret, so may not name them by a pattern".into(),
            Self::ChooseImage => "create Deployments, so may not choose an image".into(),
            Self::MountVolume => "create Deployments, so may not mount a volume".into(),
            Self::CreateIngresses => "create Ingresses, so may not annotate one".into(),
            Self::CreateAuditRecords => "create AuditRecords, so may not restore".into(),
        }
    }
}

pub(super) trait Grants {
    /// Whether its grants depend on the namespace's Installations.
    const SENDS_CUSTOMERS_SECRETS: bool = false;

    fn grants(&self, _customers: &Named<Installation>) -> BTreeSet<Grant> {
        BTreeSet::new()
    }
}

impl Grants for Capability {}
impl Grants for Approval {}
impl Grants for Package {}
impl Grants for Block {}

impl Grants for Product {
    fn grants(&self, _: &Named<Installation>) -> BTreeSet<Grant> {
        self.spec.installation_defaults.iter().flat_map(settings_grants).collect()
    }
}

impl Grants for Source {
    const SENDS_CUSTOMERS_SECRETS: bool = true;

    fn grants(&self, customers: &Named<Installation>) -> BTreeSet<Grant> {
        let backends =
            customers.values().filter_map(|customer| customer.spec.backends.get(&self.name_any()));
        let secrets =
            backends.flat_map(|backend| &backend.secret_ref).chain(&self.spec.discovery_secret_ref);
        let destination = json!(self.spec.backend).to_string();
        secrets
            .map(|secret| (Right::ReadSecret(secret.name.clone()), destination.clone()))
            .collect()
    }
}

impl Grants for Installation {
    fn grants(&self, _: &Named<Installation>) -> BTreeSet<Grant> {
        // Whoever picks which tokens pass can pick their own, and so use the backend's credential.
        let oidc = self.spec.settings.oidc();
        let callers = oidc.map(|it| (&it.issuer, &it.ca, &it.audience, &it.required_claims));
        let credentials = self.spec.backends.iter().filter_map(|(source, backend)| {
            let right = Right::ReadSecret(backend.secret_ref.as_ref()?.name.clone());
            Some((right, json!([source, backend.url, callers]).to_string()))
        });
        credentials.chain(settings_grants(&self.spec.settings)).collect()
    }
}

fn settings_grants(settings: &InstallationSettings) -> Vec<Grant> {
    let mut grants = Vec::new();
    for ApiKey { secret_ref, .. } in settings.auth.iter().flat_map(|auth| &auth.api_keys) {
        grants.push(secret(&secret_ref.name, json!(["apiKey", secret_ref.key])));
    }
    if let Some(oidc) = settings.oidc() {
        for reference in oidc.client.iter().flat_map(|client| &client.secret_ref) {
            grants.push(secret(&reference.name, json!([oidc.issuer, reference.key])));
        }
    }
    for postgres in settings.serving.store.iter().flat_map(|store| &store.postgres) {
        grants.push(secret(&postgres.secret_ref.name, json!(["store", postgres.secret_ref.key])));
    }
    for ingress in settings.route.iter().flat_map(|route| &route.ingress) {
        grants.extend(ingress.tls_secret_name.iter().map(|name| secret(name, json!("ingress"))));
        if !ingress.annotations.is_empty() {
            grants.push((Right::CreateIngresses, json!(ingress.annotations).to_string()));
        }
    }
    grants.extend(settings.image.clone().map(|image| (Right::ChooseImage, image)));
    grants.extend(settings.volume().map(|claim| (Right::MountVolume, claim.to_owned())));
    grants
}

/// In a Product's defaults, a name with `{name}` in it can stand for any Secret.
fn secret(name: &str, end: Value) -> Grant {
    let right =
        if name.contains('{') { Right::ReadAnySecret } else { Right::ReadSecret(name.to_owned()) };
    (right, end.to_string())
}

impl Request<'_> {
    pub(super) async fn check_access<K: Grants>(
        &self,
        new: &K,
        old: Option<&K>,
    ) -> Result<(), Refusal> {
        let mut customers = Named::new();
        if K::SENDS_CUSTOMERS_SECRETS {
            customers = cluster::list(&self.context.client, self.namespace, None).await?;
        }
        let held = old.map(|old| old.grants(&customers)).unwrap_or_default();
        let mut rights: BTreeSet<_> =
            new.grants(&customers).difference(&held).map(|(right, _)| right.clone()).collect();
        // One review, not one for each of a thousand customers.
        if rights.len() > 1 && self.holds(&Right::ReadAnySecret).await? {
            rights.retain(|right| !matches!(right, Right::ReadSecret(_)));
        }
        for right in &rights {
            if !self.holds(right).await? {
                let (user, lacked) = (self.username(), right.lacked());
                let message = format!("{user} may not {lacked}; ask the product's administrator");
                return Err(Refusal::Forbidden(message));
            }
        }
        Ok(())
    }

    pub(super) async fn holds(&self, right: &Right) -> kube::Result<bool> {
        let (verb, group, resource, name) = match right {
            Right::ReadAnySecret => ("get", "", "secrets", None),
            Right::ReadSecret(name) => ("get", "", "secrets", Some(name.clone())),
            Right::ChooseImage | Right::MountVolume => ("create", "apps", "deployments", None),
            Right::CreateIngresses => ("create", "networking.k8s.io", "ingresses", None),
            Right::CreateAuditRecords => ("create", GROUP, "auditrecords", None),
        };
        let spec = SubjectAccessReviewSpec {
            user: self.user.username.clone(),
            uid: self.user.uid.clone(),
            groups: self.user.groups.clone(),
            extra: self.user.extra.clone(),
            resource_attributes: Some(ResourceAttributes {
                namespace: Some(self.namespace.to_owned()),
                verb: Some(verb.to_owned()),
                group: Some(group.to_owned()),
                resource: Some(resource.to_owned()),
                name,
                ..ResourceAttributes::default()
            }),
            ..SubjectAccessReviewSpec::default()
        };
        let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
        let answer =
            Api::all(self.context.client.clone()).create(&PostParams::default(), &review).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}
