//! The mounted Secrets. They are re-read, so neither rotation nor deletion needs a restart.

use std::collections::BTreeMap;

use bytes::Bytes;
use countersign_contract::config::{RuntimeConfig, SecretKeyRef};
use countersign_upstream::Secret;

pub(crate) struct Secrets(BTreeMap<String, Secret>);

/// One key of a Secret.
#[derive(Clone, Debug)]
pub(crate) struct SecretKey {
    secret: Option<Secret>,
    key: String,
}

impl Secrets {
    pub(crate) fn mounted(config: &RuntimeConfig) -> Self {
        let mounts = config.secrets.iter();
        Self(mounts.map(|(name, path)| (name.clone(), Secret::at(path.clone()))).collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<Secret> {
        self.0.get(name).cloned()
    }

    pub(crate) fn key(&self, reference: &SecretKeyRef, default_key: &str) -> SecretKey {
        let key = reference.key.as_deref().unwrap_or(default_key).to_owned();
        SecretKey { secret: self.get(&reference.name), key }
    }
}

impl SecretKey {
    /// `None` when it is missing or empty.
    pub(crate) fn get(&self) -> Option<Bytes> {
        self.secret.as_ref()?.whole(&self.key)
    }
}
