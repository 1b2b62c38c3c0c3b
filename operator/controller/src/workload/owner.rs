//! Whose pods and objects these are: a customer's, or the Product's sign-in server's.

use countersign_api::resources::{Condition, Reason};
use kube::Resource;
use kube::api::ObjectMeta;

use crate::pods;
use crate::requests::explain;
use crate::scope::Scope;
use crate::view::View;

pub(super) struct Owner<'a> {
    pub scope: &'a Scope,
    pub view: &'a View,
    /// Its Deployment's name, which also labels each of its objects.
    pub name: &'a str,
    metadata: ObjectMeta,
}

impl<'a> Owner<'a> {
    /// Its objects go when `parent` does.
    pub(super) fn new(
        scope: &'a Scope,
        view: &'a View,
        name: &'a str,
        parent: &impl Resource<DynamicType = ()>,
    ) -> Self {
        let metadata = ObjectMeta {
            labels: Some(pods::labels(name)),
            owner_references: Some(Vec::from_iter(parent.controller_owner_ref(&()))),
            ..ObjectMeta::default()
        };
        Self { scope, view, name, metadata }
    }

    pub(super) fn child_metadata(&self, name: &str) -> ObjectMeta {
        ObjectMeta { name: Some(name.to_owned()), ..self.metadata.clone() }
    }

    pub(super) fn owns(&self, child: &impl Resource) -> bool {
        let own = self.metadata.owner_references.iter().flatten();
        let mut owners = child.meta().owner_references.iter().flatten();
        owners.any(|owner| own.clone().any(|own| own.uid == owner.uid))
    }
}

pub(super) fn refused(kind: &str, error: &kube::Error) -> Condition {
    let why = match error {
        kube::Error::Api(status) if status.code == 404 => {
            "the cluster does not have that kind; install its CRD".to_owned()
        }
        other => explain(other),
    };
    Reason::WorkloadRefused.because(format!("cannot write its {kind}: {why}"))
}
