//! Who decided on an object's present spec, and what makes that decision one of a kind.

use countersign_contract::Digest;
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;

use crate::ledger::{Ledger, Phase};
use crate::names::STAMP_ANNOTATION;
use crate::resources::{
    Action, Actor, Applied, Condition, Details, Entry, Kind, Product, Reason, Via,
};
use crate::seal::Trust;
use crate::signature;
use crate::stamp::{RENEW, Stamp};

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub kind: Kind,
    pub object: String,
    /// The same when a stamp or signature is applied again, so that what ended stays ended.
    pub id: Digest,
    /// The same for every spec that one object has had.
    pub origin: Digest,
    /// The id of the approval that the selection of a read implies.
    pub pin: Digest,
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
            pin: Digest::of(&(&origin, stamp.pinned)),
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
            pin: pin_of(&origin, &spec),
            origin,
            actor: Actor::new(user, Via::Unauthenticated),
            groups: Vec::new(),
            time: now,
        }
    }

    /// Tells an unauthenticated decision from the earlier ones with the same name and spec: a
    /// manifest that was removed and put back is a new object, and a rollback is a new decision.
    /// An Approval or a Package that comes back is still the one that it was.
    pub fn after<K: Applied>(self, object: &K, history: &Ledger) -> Self {
        if matches!(K::KIND, Kind::Approval | Kind::Package) {
            return self;
        }
        let origin = first_free(self.origin, |origin| !history.origin_has_ended(origin));
        let spec = object.canonical_spec();
        let latest = history.latest_spec(&origin).map(|entry| &entry.decision);
        let id = first_free(Digest::of(&(&origin, &spec)), |id| {
            latest == Some(id) || !history.has(Phase::Made, id)
        });
        Self { id, pin: pin_of(&origin, &spec), origin, ..self }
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
            pin: Digest::of(&(&id, "pin")),
            id,
            actor: Actor { name: signed.signer.name.clone(), via: Via::Signature, applier },
            groups: signed.signer.groups.clone(),
            time: signed.time,
            ..self
        })
    }

    pub fn entry(&self, action: Action, subject: &str, details: Details, now: Timestamp) -> Entry {
        Entry {
            action,
            kind: self.kind,
            object: self.object.clone(),
            subject: subject.to_owned(),
            actor: self.actor.clone(),
            time: self.time,
            recorded_at: now,
            decision: self.id.clone(),
            origin: self.origin.clone(),
            details,
        }
    }
}

fn pin_of(origin: &Digest, spec: &Value) -> Digest {
    Digest::of(&(origin, "pin", spec.get("fingerprint")))
}

fn first_free(mut id: Digest, is_free: impl Fn(&Digest) -> bool) -> Digest {
    while !is_free(&id) {
        id = Digest::of(&(id, "again"));
    }
    id
}

fn unsealed<K: Applied>(object: &K, trust: &Trust) -> Condition {
    let renew = format!("annotate it with {STAMP_ANNOTATION}={RENEW}");
    let foreign_key = Stamp::key(object).filter(|key| K::KIND != Kind::Product && !trust.has(key));
    Reason::Unsealed.because(match foreign_key {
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
