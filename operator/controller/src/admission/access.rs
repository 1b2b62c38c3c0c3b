//! Nobody gets more through the operator than they could get themselves.

use std::collections::BTreeSet;

use countersign_api::resources::{
    Approval, Block, Capability, Installation, InstallationSettings, Package, Product, Source,
};
use countersign_api::{Named, cluster};
use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Refusal, Request};

/// A right that a spec has the operator exercise, and to what end. A change of either is reviewed.
type Grant = (Right, String);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    ReadAnySecret,
    ReadSecret(String),
    CreateDeployments,
    CreateIngresses,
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
        // Whoever picks the issuer can make tokens, and so call the backend with its credential.
        let oidc = self.spec.settings.auth.as_ref().and_then(|auth| auth.oidc.as_ref());
        let issuer = oidc.map(|oidc| (&oidc.issuer, &oidc.ca));
        let credentials = self.spec.backends.iter().filter_map(|(source, backend)| {
            let right = Right::ReadSecret(backend.secret_ref.as_ref()?.name.clone());
            Some((right, json!([source, backend.url, issuer]).to_string()))
        });
        credentials.chain(settings_grants(&self.spec.settings)).collect()
    }
}

fn settings_grants(settings: &InstallationSettings) -> Vec<Grant> {
    let mut grants = Vec::new();
    let mut secret = |name: &str, end: serde_json::Value| {
        let right = if name.contains('{') {
            Right::ReadAnySecret
        } else {
            Right::ReadSecret(name.to_owned())
        };
        grants.push((right, end.to_string()));
    };
    if let Some(auth) = &settings.auth {
        auth.api_keys
            .iter()
            .for_each(|key| secret(&key.secret_ref.name, json!(["apiKey", key.secret_ref.key])));
        if let Some(oidc) = &auth.oidc {
            let client_secret = oidc.client.iter().flat_map(|client| &client.secret_ref);
            client_secret
                .for_each(|reference| secret(&reference.name, json!([oidc.issuer, reference.key])));
        }
    }
    for postgres in settings.serving.store.iter().flat_map(|store| &store.postgres) {
        secret(&postgres.secret_ref.name, json!(["store", postgres.secret_ref.key]));
    }
    let ingress = settings.route.as_ref().and_then(|route| route.ingress.as_ref());
    ingress
        .iter()
        .flat_map(|ingress| &ingress.tls_secret_name)
        .for_each(|name| secret(name, json!("ingress")));
    let annotations =
        ingress.map(|ingress| &ingress.annotations).filter(|annotations| !annotations.is_empty());
    grants.extend(
        annotations.map(|annotations| (Right::CreateIngresses, json!(annotations).to_string())),
    );
    grants.extend(settings.image.clone().map(|image| (Right::CreateDeployments, image)));
    grants
}

impl Request<'_> {
    pub(super) async fn check_access<K: Grants>(
        &self,
        new: &K,
        old: Option<&K>,
    ) -> Result<(), Refusal> {
        let customers = match K::SENDS_CUSTOMERS_SECRETS {
            true => cluster::list(&self.context.client, self.namespace, None).await?,
            false => Named::new(),
        };
        let held = old.map(|old| old.grants(&customers)).unwrap_or_default();
        let mut rights: BTreeSet<_> =
            new.grants(&customers).difference(&held).map(|(right, _)| right.clone()).collect();
        // One review, not one for each of a thousand customers.
        if rights.len() > 1 && self.holds(&Right::ReadAnySecret).await? {
            rights.retain(|right| !matches!(right, Right::ReadSecret(_)));
        }
        let answers = try_join_all(rights.iter().map(|right| self.holds(right))).await?;
        let Some((lacking, _)) = rights.iter().zip(answers).find(|(_, holds)| !holds) else {
            return Ok(());
        };
        let why = match lacking {
            Right::ReadSecret(name) => {
                format!("read Secret {name}, so may not name it or change where it is sent")
            }
            Right::ReadAnySecret => {
                "read every Secret, so may not name them by a pattern".to_owned()
            }
            Right::CreateDeployments => "create Deployments, so may not choose an image".to_owned(),
            Right::CreateIngresses => "create Ingresses, so may not annotate one".to_owned(),
        };
        Err(Refusal::Forbidden(format!(
            "{} may not {why}; ask the product's administrator",
            self.username()
        )))
    }

    async fn holds(&self, right: &Right) -> kube::Result<bool> {
        let (verb, group, resource, name) = match right {
            Right::ReadAnySecret => ("get", "", "secrets", None),
            Right::ReadSecret(name) => ("get", "", "secrets", Some(name.clone())),
            Right::CreateDeployments => ("create", "apps", "deployments", None),
            Right::CreateIngresses => ("create", "networking.k8s.io", "ingresses", None),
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
