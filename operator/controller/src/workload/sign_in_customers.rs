//! The ConfigMaps that tell the running sign-in server who its customers are. One cannot hold them
//! all, so each customer is in one of sixteen, by the hash of their name.

use std::collections::HashMap;

use countersign_api::names::{
    INSTALLATION_ID_ANNOTATION, SIGN_IN_SERVER, TOKEN_KEY, sign_in_key_secret,
};
use countersign_api::resources::{Condition, Reason};
use countersign_contract::Digest;
use countersign_contract::config::SignInCustomer;
use k8s_openapi::api::core::v1::{ConfigMap, ConfigMapProjection, Secret};
use kube::ResourceExt;
use serde_json::json;

use super::children::Children;
use super::mounts;
use super::owner::Owner;
use crate::requests::{explain, run_all};

/// Each ConfigMap holds the customers whose hash starts with its digit.
const DIGITS: &str = "0123456789abcdef";

fn config_map_name(digit: char) -> String {
    format!("{SIGN_IN_SERVER}-customers-{digit}")
}

/// A ConfigMap that would be empty is not made.
pub(super) fn projections() -> impl Iterator<Item = ConfigMapProjection> {
    let names = DIGITS.chars().map(config_map_name);
    names.map(|name| ConfigMapProjection { name, items: None, optional: Some(true) })
}

#[derive(Default)]
pub(super) struct Customers {
    /// By the customer's id: the version of their key's Secret that was read, and the key's hash.
    runtime_keys: HashMap<String, (String, Option<Digest>)>,
}

impl Customers {
    pub(super) async fn write(
        &mut self,
        owner: &Owner<'_>,
        children: &mut Children,
        customers: &[SignInCustomer],
    ) -> Result<(), Condition> {
        let mut result = self.read_runtime_keys(owner, customers).await;
        let mut by_digit: HashMap<String, Vec<SignInCustomer>> = HashMap::new();
        for customer in customers {
            let runtime_key = self.runtime_keys.get(&customer.id).and_then(|it| it.1.clone());
            let digit = Digest::of_bytes(customer.name.as_bytes()).short(1).to_owned();
            by_digit
                .entry(digit)
                .or_default()
                .push(SignInCustomer { runtime_key, ..customer.clone() });
        }
        let mut has_changed = false;
        for digit in DIGITS.chars() {
            let name = config_map_name(digit);
            let data = by_digit
                .get(&digit.to_string())
                .map(|listed| [(format!("{digit}.json"), json!(listed).to_string())].into());
            let differs =
                owner.view.restrictions.get(&name).and_then(|it| it.data.as_ref()) != data.as_ref();
            let manifest = data.map(|data| ConfigMap { data: Some(data), ..ConfigMap::default() });
            let written = children.ensure_named(owner, &name, manifest).await;
            has_changed |= differs && written.is_ok();
            result = result.and(written);
        }
        if has_changed {
            tokio::spawn(mounts::refresh(owner.scope.api(), owner.name.to_owned()));
        }
        result
    }

    /// Only those that have changed are read. One that cannot be keeps its last hash.
    async fn read_runtime_keys(
        &mut self,
        Owner { scope, .. }: &Owner<'_>,
        customers: &[SignInCustomer],
    ) -> Result<(), Condition> {
        // Past this reconcile's view, which lacks a Secret that was just generated.
        let versions: HashMap<_, _> = scope.context.cache.read(&scope.namespace, |now| {
            let version = |customer: &SignInCustomer| {
                let secret = now.secrets.get(&sign_in_key_secret(&customer.name))?;
                let made_for = secret.annotations().get(INSTALLATION_ID_ANNOTATION);
                secret.resource_version().filter(|_| made_for.is_none_or(|id| *id == customer.id))
            };
            customers.iter().filter_map(|it| Some((&it.id, (&it.name, version(it)?)))).collect()
        });
        self.runtime_keys.retain(|id, _| versions.contains_key(id));
        let mut reads = Vec::new();
        for (id, (name, version)) in versions {
            if self.runtime_keys.get(id).is_none_or(|(read, _)| *read != version) {
                let (secrets, name) = (scope.api::<Secret>(), sign_in_key_secret(name));
                let id = id.clone();
                reads.push(async move { (id, version, secrets.get_opt(&name).await) });
            }
        }
        let mut result = Ok(());
        for (id, version, secret) in run_all(reads).await {
            match secret {
                Ok(secret) => drop(self.runtime_keys.insert(id, (version, secret.and_then(hash)))),
                Err(error) => {
                    let message = format!("cannot read a runtime's key: {}", explain(&error));
                    result = Err(Reason::WorkloadRefused.because(message));
                }
            }
        }
        result
    }
}

fn hash(secret: Secret) -> Option<Digest> {
    let key = secret.data?.remove(TOKEN_KEY)?.0;
    Some(key.trim_ascii_end()).filter(|key| !key.is_empty()).map(Digest::of_bytes)
}
