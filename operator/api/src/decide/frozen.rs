//! A Package once it has frozen: its record and its stored bytes.

use std::collections::BTreeSet;
use std::sync::Arc;

use countersign_contract::archive::Archived;
use countersign_contract::{Digest, FrozenPackage, RiskCounts};
use kube::ResourceExt;

use super::Pass;
use super::approval::untrusted_history;
use crate::decision::Decision;
use crate::provenance::Provenance;
use crate::resources::{Action, AuditRecord, Condition, Details, Package, Reason};

/// `archives.read::<FrozenPackage>(&digest)` gives the tools themselves.
#[derive(Clone, Debug)]
pub struct Frozen {
    pub digest: Digest,
    pub provenance_digest: Digest,
    pub provenance: Arc<Provenance>,
    pub needs: Arc<Needs>,
    /// Of its publication.
    pub record: Arc<AuditRecord>,
}

/// What a package asks of an Installation.
#[derive(Debug)]
pub struct Needs {
    pub sources: BTreeSet<String>,
    /// The keys that `values` must have.
    pub values: BTreeSet<String>,
    pub store: bool,
    pub risks: RiskCounts,
}

impl Pass<'_> {
    pub(super) fn freeze(
        &mut self,
        package: &Package,
        decision: &Decision,
        contents: &FrozenPackage,
        provenance: &Provenance,
    ) {
        let (contents, provenance) = (contents.pack(), provenance.pack());
        let details = Details {
            version: Some(package.spec.version.clone()),
            digest: Some(contents.digest.clone()),
            provenance: Some(provenance.digest.clone()),
            ..Details::default()
        };
        self.history.add(decision.entry(
            Action::Publication,
            &package.name_any(),
            details,
            self.state.now,
        ));
        for archive in [contents, provenance] {
            if self.archives.check(&archive.digest).is_err() {
                self.archives.insert(archive.clone());
                self.unstored_archives.push(archive);
            }
        }
    }

    pub(super) fn read_frozen(&mut self, record: Arc<AuditRecord>) -> Result<Frozen, Condition> {
        let altered = |error: &dyn std::fmt::Display| {
            Reason::StoredBytesAltered.because(format!(
                "{error}; a Package never refreezes, so restore its ConfigMaps from a backup, or \
                 publish another version"
            ))
        };
        let details = &record.spec.entry.details;
        let (digest, provenance_digest) =
            details.digest.clone().zip(details.provenance.clone()).ok_or_else(untrusted_history)?;
        for digest in [&digest, &provenance_digest] {
            self.archives.check(digest).map_err(|error| altered(&error))?;
        }
        let read = || {
            let provenance: Provenance =
                self.archives.read(&provenance_digest).map_err(|error| altered(&error))?;
            Ok((Arc::new(Needs::of(&provenance)), Arc::new(provenance)))
        };
        let (needs, provenance) = self.memo.provenance.get_or(provenance_digest.clone(), read)?;
        Ok(Frozen { digest, provenance_digest, provenance, needs, record })
    }
}

impl Needs {
    fn of(Provenance { tools, .. }: &Provenance) -> Self {
        let rules = tools.iter().flat_map(|tool| tool.curation.arguments.values());
        Self {
            sources: tools.iter().map(|tool| tool.source.clone()).collect(),
            values: rules.filter_map(|rule| rule.from.clone()).collect(),
            store: tools.iter().any(|tool| tool.needs_store),
            risks: tools.iter().map(|tool| tool.risk).collect(),
        }
    }
}
