//! The operator's Ed25519 seals, on stamps, records, tombstones and checkpoints.

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::resources::{Product, Purpose};

const KEY_PREFIX: &str = "ed25519:";

/// Something that is sealed. The domain keeps a seal on one type from passing for another's.
pub trait Sealable: Serialize {
    const DOMAIN: &'static str;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seal {
    /// The operator's public key.
    pub key: String,
    /// Its Ed25519 signature, in hex.
    pub signature: String,
}

/// Holds the operator's private key.
#[derive(Clone)]
pub struct Sealer {
    key: SigningKey,
    public_key: String,
}

impl Sealer {
    pub fn new_seed() -> [u8; 32] {
        crate::names::random()
    }

    pub fn from_seed(seed: &[u8; 32]) -> Self {
        let key = SigningKey::from_bytes(seed);
        let public_key = format!("{KEY_PREFIX}{}", hex::encode(key.verifying_key().as_bytes()));
        Self { key, public_key }
    }

    pub fn public_key(&self) -> &str {
        &self.public_key
    }

    pub fn seal<T: Sealable>(&self, namespace: &str, content: &T) -> Seal {
        let signature = self.key.sign(&message(namespace, content));
        Seal { key: self.public_key.clone(), signature: hex::encode(signature.to_bytes()) }
    }
}

/// The keys whose seals count for one purpose in one namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Trust {
    namespace: String,
    keys: Vec<String>,
}

impl Trust {
    /// For stamps and records: the operator's own key, and those that the Product adds.
    pub fn history(namespace: &str, operator_key: &str, product: Option<&Product>) -> Self {
        let added = product.into_iter().flat_map(|p| p.keys_trusted_for(Purpose::History));
        let keys = added.chain([operator_key]).map(str::to_owned).collect();
        Self { namespace: namespace.to_owned(), keys }
    }

    /// For a bundle from `namespace`. The operator's own key is not implied: it also seals for
    /// every other product in the cluster.
    pub fn bundles(namespace: &str, product: &Product) -> Self {
        let keys = product.keys_trusted_for(Purpose::Bundles).map(str::to_owned).collect();
        Self { namespace: namespace.to_owned(), keys }
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys.iter().any(|trusted| trusted == key)
    }

    pub fn accepts<T: Sealable>(&self, seal: &Seal, content: &T) -> bool {
        let verify = || {
            let key = hex::decode(seal.key.strip_prefix(KEY_PREFIX)?).ok()?;
            let key = VerifyingKey::try_from(key.as_slice()).ok()?;
            let signature = Signature::from_slice(&hex::decode(&seal.signature).ok()?).ok()?;
            key.verify_strict(&message(&self.namespace, content), &signature).ok()
        };
        self.has(&seal.key) && verify().is_some()
    }
}

fn message<T: Sealable>(namespace: &str, content: &T) -> Vec<u8> {
    serde_json::to_vec(&(T::DOMAIN, namespace, content)).expect("sealed content is JSON")
}
