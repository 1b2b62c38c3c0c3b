//! The results of costly steps, kept from one call of `decide` to the next: checking seals,
//! indexing records, hashing snapshots, comparing contracts. They never change an outcome.

use std::sync::Arc;

use kube::ResourceExt;

use super::attribution::Attributed;
use super::recent::{Recent, Revision};
use super::{drift, package, runtime, selection, tool_names};
use crate::ledger::Ledger;
use crate::resources::{AuditRecord, Product};
use crate::{Named, ProductState};

#[derive(Debug, Default)]
pub struct Memo {
    product: Option<Revision>,
    ledger: Ledger,
    /// The records that `ledger` was made of, and whether each is trusted.
    records: Vec<(Arc<AuditRecord>, bool)>,
    pub(super) decisions: Recent<Revision, Attributed>,
    pub(super) snapshots: selection::Memo,
    pub(super) drift: drift::Memo,
    pub(super) packages: package::Memo,
    pub(super) tool_names: tool_names::Memo,
    pub(super) outdated: runtime::Memo,
}

impl Memo {
    /// Returns the ledger of the stored records. Everything is forgotten if the keys or the policy
    /// may differ from last time.
    pub(super) fn begin(&mut self, state: &ProductState, product: Option<&Product>) -> Ledger {
        let revision = state.objects.product().and_then(|product| Revision::of(product.as_ref()));
        if revision != self.product || revision.is_none() {
            *self = Self { product: revision, ..Self::default() };
        }
        self.decisions.age();
        self.snapshots.age();
        self.drift.age();
        self.packages.age();
        self.tool_names.age();
        self.outdated.age();

        let trust = state.trust(product);
        let is_trusted =
            |record: &AuditRecord| trust.as_ref().is_none_or(|it| record.is_sealed(it));
        self.follow(&state.objects.records, is_trusted);
        let unreadable = state.objects.unreadable("AuditRecord");
        let unreadable = unreadable.map(|(name, record)| (name.clone(), record.subject.clone()));
        self.ledger.clone().beside(state.objects.checkpoint.clone(), unreadable.collect())
    }

    /// Extends the ledger with the records that have arrived, or indexes all anew if one has gone.
    fn follow(&mut self, records: &Named<AuditRecord>, is_trusted: impl Fn(&AuditRecord) -> bool) {
        let expected = self.records.len();
        let mut known = std::mem::take(&mut self.records).into_iter().peekable();
        let mut arrived = Vec::new();
        for (name, record) in records {
            // Both lists are sorted by name.
            let name = Some(name.as_str());
            while known.next_if(|(old, _)| old.metadata.name.as_deref() < name).is_some() {}
            let same =
                known.next_if(|(old, _)| Arc::ptr_eq(old, record) || old.spec == record.spec);
            let checked =
                (record.clone(), same.as_ref().map_or_else(|| is_trusted(record), |it| it.1));
            arrived.extend(same.is_none().then(|| checked.clone()));
            self.records.push(checked);
        }
        if self.records.len() - arrived.len() < expected {
            (self.ledger, arrived) = (Ledger::default(), self.records.clone());
        }
        let (trusted, untrusted): (Vec<_>, _) =
            arrived.into_iter().partition(|(_, trusted)| *trusted);
        self.ledger.extend(
            trusted.into_iter().map(|(record, _)| record).collect(),
            untrusted.iter().map(|(record, _)| record.name_any()).collect(),
        );
    }
}
