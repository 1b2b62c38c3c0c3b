//! What every step of one pass shares: who is trusted, and the history as it grows.

use std::sync::Arc;

use countersign_contract::archive::Archive;
use kube::ResourceExt;

use super::memo::{Memo, Revision};
use crate::archives::Archives;
use crate::decision::Decision;
use crate::ledger::{Ledger, Phase};
use crate::resources::{Applied, Condition, Kind, Product, Reason, Via};
use crate::seal::Trust;
use crate::{Authority, ProductState};

pub(super) struct Pass<'a> {
    pub state: &'a ProductState,
    pub memo: &'a mut Memo,
    pub product: Result<Arc<Product>, Condition>,
    pub history: Ledger,
    pub archives: Archives,
    pub unstored_archives: Vec<Archive>,
}

impl<'a> Pass<'a> {
    pub(super) fn begin(state: &'a ProductState, memo: &'a mut Memo) -> Self {
        memo.begin_pass(state.objects.product().and_then(|product| Revision::of(product.as_ref())));
        let product = ruling_product(state);
        let trust = state.trust(product.as_deref().ok());
        let (trusted, untrusted): (Vec<_>, _) =
            state.objects.records.values().cloned().partition(|record| {
                let is_sealed = || trust.as_ref().is_none_or(|trust| record.is_sealed(trust));
                memo.sealed_records.get_or(Revision::of(record.as_ref()), is_sealed)
            });
        let history =
            Ledger::new(trusted, untrusted.iter().map(|record| record.name_any()).collect());
        let archives = state.archives.clone();
        Self { state, memo, product, history, archives, unstored_archives: Vec::new() }
    }

    /// The decision behind an object's spec, or why the object is not honoured.
    pub(super) fn decision<K: Applied>(&mut self, object: &K) -> Result<Arc<Decision>, Condition> {
        let Self { state, product, history, memo, .. } = self;
        memo.decisions.get_or(Revision::of(object), || {
            let mut decision = state.applied(object, product.as_deref().ok())?;
            if decision.actor.via == Via::Unauthenticated {
                decision = decision.after(object, history);
            }
            if object.signature().is_some() {
                decision =
                    decision.countersigned(object, product.as_ref().map_err(Clone::clone)?)?;
            }
            // In a directory it belongs to whoever first made it, not to whoever is looking.
            let first = history.get(Phase::Made, &decision.id);
            if let Some(first) = first.filter(|_| decision.actor.via == Via::Unauthenticated) {
                (decision.actor, decision.time) = (first.actor.clone(), first.time);
            }
            Ok(Arc::new(decision))
        })
    }

    /// As [`Self::decision`], for the kinds that wait for a Product.
    pub(super) fn decision_under_product<K: Applied>(
        &mut self,
        object: &K,
    ) -> Result<Arc<Decision>, Condition> {
        self.product.as_ref().map_err(Clone::clone)?;
        self.decision(object)
    }
}

impl ProductState {
    /// The keys whose stamps and records count. A directory needs none.
    pub fn trust(&self, product: Option<&Product>) -> Option<Trust> {
        match &self.authority {
            Authority::Operator { key } => Some(Trust::history(&self.namespace, key, product)),
            Authority::Directory { .. } => None,
        }
    }

    /// The decision of whoever applied an object, signature aside.
    pub fn applied<K: Applied>(
        &self,
        object: &K,
        product: Option<&Product>,
    ) -> Result<Decision, Condition> {
        // A Product cannot vouch for itself through a key that it names.
        let product = product.filter(|_| K::KIND != Kind::Product);
        match &self.authority {
            Authority::Operator { key } => Decision::stamped(
                &self.namespace,
                object,
                &Trust::history(&self.namespace, key, product),
            ),
            Authority::Directory { user } => Ok(Decision::unauthenticated(object, user, self.now)),
        }
    }
}

fn ruling_product(state: &ProductState) -> Result<Arc<Product>, Condition> {
    let product = state.objects.product().ok_or_else(|| {
        Reason::ProductNotReady
            .because("there is no Product; create one, with an empty spec if need be")
    })?;
    match state.applied(product.as_ref(), None) {
        Ok(_) => Ok(product.clone()),
        Err(condition) => Err(Reason::ProductNotReady
            .because(format!("Product {} is not honoured: {condition}", product.name_any()))),
    }
}
