//! A decision is one spec of one object, and who is behind it.

use countersign_contract::Digest;
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;

use crate::names::STAMP_ANNOTATION;
use crate::resources::{Actor, Applied, Condition, Kind, Product, Reason, Via};
use crate::seal::Trust;
use crate::signature;
use crate::stamp::{RENEW, Stamp};

/// It has three identities. Follow the Capability `list-orders`, a read:
///
/// | Step                                     | `origin` | `id` | `implied_approval` |
/// |------------------------------------------|----------|------|--------------------|
/// | bob creates it                           | A        | 1    | x                  |
/// | dave edits its description               | A        | 2    | x                  |
/// | dave gives it a new `spec.fingerprint`   | A        | 3    | y                  |
/// | it is restored from a backup             | A        | 3    | y                  |
/// | it is deleted, and bob creates it again  | B        | 4    | z                  |
///
/// Records name these, not the object. So the revocation of `x` outlasts dave's first edit, a
/// restore revives nothing, and the second `list-orders` inherits nothing from the first.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub kind: Kind,
    pub object: String,
    /// Of this spec. It is the same when its stamp or signature is applied again.
    pub id: Digest,
    /// Of the object, through all its specs.
    pub origin: Digest,
    /// The id of the approval that the selection of a read implies.
    pub implied_approval: Digest,
    pub actor: Actor,
    pub groups: Vec<String>,
    pub time: Timestamp,
}

impl Decision {
    /// From the object's sealed stamp.
    pub fn stamped<K: Applied>(
        namespace: &str,
        object: &K,
        trust: &Trust,
    ) -> Result<Self, Condition> {
        let stamp = Stamp::of(object, trust).ok_or_else(|| unsealed(object, trust))?;
        let origin = Digest::of(&(namespace, K::KIND, object.name_any(), stamp.created));
        Ok(Self {
            kind: K::KIND,
            object: object.name_any(),
            id: Digest::of(&(&origin, object.canonical_spec(), stamp.time)),
            implied_approval: Digest::of(&(&origin, stamp.fingerprint_set)),
            origin,
            actor: Actor::new(stamp.user, Via::Kubernetes),
            groups: stamp.groups,
            time: stamp.time,
        })
    }

    /// For a manifest in a directory, where nothing is authenticated and the spec is all there is.
    pub fn unauthenticated<K: Applied>(object: &K, user: &str, now: Timestamp) -> Self {
        let origin = Digest::of(&(K::KIND, object.name_any()));
        let spec = object.canonical_spec();
        Self {
            kind: K::KIND,
            object: object.name_any(),
            id: Digest::of(&(&origin, &spec)),
            implied_approval: implied_approval(&origin, &spec),
            origin,
            actor: Actor::new(user, Via::Unauthenticated),
            groups: Vec::new(),
            time: now,
        }
    }

    /// If the object is signed, the decision is the signer's and whoever applied it only carried it.
    pub fn countersigned<K: Applied>(
        self,
        object: &K,
        product: &Product,
    ) -> Result<Self, Condition> {
        let Some(given) = object.signature() else { return Ok(self) };
        let signed = signature::verify(product, object, given).map_err(|error| {
            Reason::InvalidSignature.because(format!("{error}; sign it again with a listed key"))
        })?;
        let id = signed.id;
        let applier = (self.actor.via == Via::Kubernetes).then_some(self.actor.name);
        Ok(Self {
            implied_approval: Digest::of(&(&id, "pin")),
            id,
            actor: Actor { name: signed.signer.name.clone(), via: Via::Signature, applier },
            groups: signed.signer.groups.clone(),
            time: signed.time,
            ..self
        })
    }

    /// Keys an Installation's rows in the store, so that a reused name inherits nothing.
    pub fn installation_id(&self) -> String {
        self.origin.short(32).to_owned()
    }
}

/// In a directory. The word "pin" is part of stored ids.
pub(crate) fn implied_approval(origin: &Digest, spec: &Value) -> Digest {
    Digest::of(&(origin, "pin", spec.get("fingerprint")))
}

fn unsealed<K: Applied>(object: &K, trust: &Trust) -> Condition {
    let renew = format!("annotate it with {STAMP_ANNOTATION}={RENEW}");
    Reason::Unsealed.because(match Stamp::key(object).filter(|key| !trust.has(key)) {
        // Renewing would make it a new object, and an Installation would lose its keys.
        Some(key) => format!(
            "its stamp is sealed by {key}; if that was this product's earlier operator, add the \
             key to the Product's spec.trustedKeys for history, or else {renew}"
        ),
        None => format!(
            "it has no valid stamp, so nobody is known to have applied it; to take it on in your \
             own name, {renew}"
        ),
    })
}
