//! One customer, during one reconcile.

use countersign_api::Outcome;
use countersign_api::decide::Plan;

use super::owner::Owner;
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

impl<'a> Customer<'a> {
    pub(super) fn owner(self) -> Owner<'a> {
        Owner::new(self.scope, self.view, self.name, self.plan.installation.as_ref())
    }

    pub(super) fn service_url(self) -> String {
        self.scope.service_url(self.name)
    }
}
