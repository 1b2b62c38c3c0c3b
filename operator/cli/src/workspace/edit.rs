use std::fmt;

use k8s_openapi::NamespaceResourceScope;
use kube::api::ApiResource;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// A typed object that lives in a namespace.
pub(crate) trait Object:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + fmt::Debug
    + Serialize
    + DeserializeOwned
{
}

impl<K> Object for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + fmt::Debug
        + Serialize
        + DeserializeOwned
{
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Key {
    pub(crate) kind: String,
    pub(crate) name: String,
}

impl Key {
    pub(crate) fn of<K: Object>(name: &str) -> Self {
        Self { kind: K::kind(&()).into_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

#[derive(Debug)]
pub(crate) struct Edit {
    pub(crate) key: Key,
    pub(super) resource: ApiResource,
    pub(super) action: Action,
}

#[derive(Debug)]
pub(super) enum Action {
    Create(Value),
    /// A JSON merge patch.
    Patch(Value),
    Delete,
}

impl Edit {
    pub(crate) fn create<K: Object>(object: &K) -> Self {
        Self::new::<K>(&object.name_any(), Action::Create(json!(object)))
    }

    pub(crate) fn patch<K: Object>(name: &str, patch: Value) -> Self {
        Self::new::<K>(name, Action::Patch(patch))
    }

    pub(crate) fn delete<K: Object>(name: &str) -> Self {
        Self::new::<K>(name, Action::Delete)
    }

    fn new<K: Object>(name: &str, action: Action) -> Self {
        Self { key: Key::of::<K>(name), resource: ApiResource::erase::<K>(&()), action }
    }

    /// Whether it leaves an object that has conditions.
    pub(super) fn is_evaluated(&self) -> bool {
        self.resource.group == countersign_api::names::GROUP
            && !matches!(self.action, Action::Delete)
    }
}
