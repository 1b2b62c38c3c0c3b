//! One customer, during one reconcile.

use countersign_api::Outcome;
use countersign_api::decide::Plan;
use countersign_api::resources::{Condition, Reason};

use crate::pods::PORT;
use crate::requests::explain;
use crate::scope::Scope;
use crate::view::View;

#[derive(Clone, Copy)]
pub(super) struct Customer<'a> {
    pub scope: &'a Scope,
    pub view: &'a View,
    pub outcome: &'a Outcome,
    pub name: &'a str,
    pub plan: &'a Plan,
}

impl Customer<'_> {
    pub(super) fn service_url(self) -> String {
        let Scope { namespace, context, .. } = self.scope;
        format!("http://{}.{namespace}.svc.{}:{PORT}", self.name, context.options.cluster_domain)
    }
}

pub(super) fn refused(kind: &str, error: &kube::Error) -> Condition {
    let why = match error {
        kube::Error::Api(status) if status.code == 404 => {
            "the cluster does not have that kind; install its CRD".to_owned()
        }
        other => explain(other),
    };
    Reason::WorkloadRefused.because(format!("cannot write the customer's {kind}: {why}"))
}
