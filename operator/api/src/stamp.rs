//! Who applied a spec and when, as the admission webhook saw it.

use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::names::STAMP_ANNOTATION;
use crate::resources::{Applied, Kind};
use crate::seal::{Seal, Sealable, Sealer, Trust};

/// Written over a stamp that is not valid, asks for a fresh one in the writer's name.
pub const RENEW: &str = "renew";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub user: String,
    pub groups: Vec<String>,
    pub time: Timestamp,
    /// When the object was first created. It stands in for the UID, which a restore loses.
    pub created: Timestamp,
    /// When `spec.fingerprint` was last given a new value, which begins a read's approval anew.
    #[serde(rename = "pinned")]
    pub fingerprint_set: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Annotation {
    #[serde(flatten)]
    stamp: Stamp,
    seal: Seal,
}

impl Annotation {
    fn of<K: Applied>(object: &K) -> Option<Self> {
        serde_json::from_str(object.annotations().get(STAMP_ANNOTATION)?).ok()
    }
}

#[derive(Serialize)]
struct Content<'a> {
    kind: Kind,
    name: String,
    spec: Value,
    stamp: &'a Stamp,
}

impl Sealable for Content<'_> {
    const DOMAIN: &'static str = "countersign.dev/stamp/1";
}

impl Stamp {
    pub fn new(user: String, groups: Vec<String>, time: Timestamp) -> Self {
        Self { user, groups, time, created: time, fingerprint_set: time }
    }

    /// The object's stamp, if a trusted key sealed it for exactly this object and spec.
    pub fn of<K: Applied>(object: &K, trust: &Trust) -> Option<Self> {
        let Annotation { stamp, seal } = Annotation::of(object)?;
        trust.accepts(&seal, &stamp.content(object)).then_some(stamp)
    }

    /// The key that the object's stamp claims to be sealed by.
    pub fn key<K: Applied>(object: &K) -> Option<String> {
        Some(Annotation::of(object)?.seal.key)
    }

    /// The value of the annotation that puts this stamp on an object.
    pub fn sealed<K: Applied>(&self, namespace: &str, object: &K, sealer: &Sealer) -> String {
        let seal = sealer.seal(namespace, &self.content(object));
        serde_json::to_string(&Annotation { stamp: self.clone(), seal }).expect("a stamp is JSON")
    }

    fn content<K: Applied>(&self, object: &K) -> Content<'_> {
        Content {
            kind: K::KIND,
            name: object.name_any(),
            spec: object.canonical_spec(),
            stamp: self,
        }
    }
}
