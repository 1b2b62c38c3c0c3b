//! Freezes each Package, once, and reads what it froze as.

use std::collections::BTreeMap;
use std::sync::Arc;

use countersign_contract::Digest;
use countersign_contract::archive::{Archive, Archived};
use kube::ResourceExt;

use super::attribution::{RulingProduct, check_readable, untrusted_history};
use super::contents::{self, Inputs};
use super::recent::Recent;
use crate::archives::{self, Archives};
use crate::decision::Decision;
use crate::frozen::{Frozen, Needs};
use crate::ledger::{Event, Ledger, Phase, Published, Recorded};
use crate::provenance::Provenance;
use crate::resources::{AuditRecord, Condition, Entry, Package, Product, Reason};
use crate::signature;

#[derive(Clone, Debug)]
pub struct Publication {
    pub package: Arc<Package>,
    pub condition: Condition,
    /// Of its publication, once it has frozen.
    pub record: Option<Arc<AuditRecord>>,
    /// When the condition is ready and its archives are loaded.
    pub frozen: Option<Frozen>,
}

impl Publication {
    /// The addresses of its tools and its provenance.
    pub fn archives(&self) -> impl Iterator<Item = &Digest> {
        let published = self.record.iter().filter_map(Recorded::publication);
        published.flat_map(|found| [found.event.digest, found.event.provenance])
    }

    /// Whether this ledger has an approval of each of its tools.
    pub(super) fn was_approved_here(&self) -> bool {
        self.record.is_some()
            && self.package.spec.from.is_none()
            && self.package.spec.proof.is_none()
    }
}

pub(super) struct Packages {
    pub publications: BTreeMap<String, Publication>,
    /// With those in `unstored`.
    pub archives: Archives,
    pub unstored: Vec<Archive>,
}

type Parsed = Result<(Arc<Needs>, Arc<Provenance>), archives::Error>;

#[derive(Debug, Default)]
pub(super) struct Memo {
    digests: contents::Memo,
    provenance: Recent<Digest, Parsed>,
}

impl Memo {
    pub(super) fn age(&mut self) {
        self.digests.age();
        self.provenance.age();
    }
}

pub(super) fn freeze_all(
    inputs: &Inputs,
    product: &RulingProduct,
    ledger: &mut Ledger,
    memo: &mut Memo,
) -> Packages {
    let archives = inputs.state.archives.clone();
    let mut all = Packages { publications: BTreeMap::new(), archives, unstored: Vec::new() };
    for (name, package) in &inputs.state.objects.packages {
        let record = match (&inputs.decisions.packages[name.as_str()], product) {
            (Ok(decision), Ok(product)) => {
                all.freeze(package, decision, product, inputs, ledger, memo)
            }
            (Err(refusal), _) | (_, Err(refusal)) => signed_earlier(package, refusal, ledger),
        };
        let frozen = record.clone().and_then(|record| read(&record, &all.archives, ledger, memo));
        let (condition, frozen) = frozen.unwrap_or_else(|obstacle| (obstacle, None));
        let publication =
            Publication { package: package.clone(), condition, record: record.ok(), frozen };
        all.publications.insert(name.clone(), publication);
    }
    all
}

impl Packages {
    /// Returns the record of its publication, which it adds if there is none.
    fn freeze(
        &mut self,
        package: &Package,
        decision: &Decision,
        product: &Product,
        inputs: &Inputs,
        ledger: &mut Ledger,
        memo: &mut Memo,
    ) -> Result<Arc<AuditRecord>, Condition> {
        if !ledger.has(Phase::Made, &decision.id) {
            check_readable(&decision.object, ledger)?;
            check_version(package, inputs)?;
            let (tools, provenance) =
                contents::of(package, product, inputs, ledger, &mut memo.digests)?;
            let (tools, provenance) = (tools.pack(), provenance.pack());
            let version = &package.spec.version;
            let event =
                Published { version, digest: &tools.digest, provenance: &provenance.digest };
            ledger.add(Entry::new(
                decision,
                &decision.object,
                Event::Published(event),
                inputs.state.now,
            ));
            for archive in [tools, provenance] {
                if self.archives.check(&archive.digest).is_err() {
                    self.archives.insert(archive.clone());
                    self.unstored.push(archive);
                }
            }
        }
        Ok(ledger.publication(&decision.id).ok_or_else(untrusted_history)?.record.clone())
    }
}

/// A Package that has frozen stays so when its signer leaves the Product's list.
fn signed_earlier(
    package: &Package,
    refusal: &Condition,
    ledger: &Ledger,
) -> Result<Arc<AuditRecord>, Condition> {
    let signed =
        package.spec.signature.as_ref().filter(|_| refusal.reason == Reason::InvalidSignature);
    let id = signed.and_then(|signed| signature::decision_id(package, signed).ok());
    let publication = id.and_then(|id| ledger.publication(&id));
    publication.map(|found| found.record.clone()).ok_or_else(|| refusal.clone())
}

fn check_version(package: &Package, inputs: &Inputs) -> Result<(), Condition> {
    let version = &package.spec.version;
    semver::Version::parse(version).map_err(|error| {
        Reason::InvalidVersion
            .because(format!("{version} is not a semantic version such as 1.2.0: {error}"))
    })?;
    let mut packages = inputs.state.objects.packages.values();
    match packages
        .find(|it| it.spec.version == *version && it.metadata.name != package.metadata.name)
    {
        Some(other) => Err(Reason::VersionTaken.because(format!(
            "Package {} also has version {version}; delete one, or publish another version",
            other.name_any()
        ))),
        None => Ok(()),
    }
}

fn read(
    record: &Arc<AuditRecord>,
    archives: &Archives,
    ledger: &Ledger,
    memo: &mut Memo,
) -> Result<(Condition, Option<Frozen>), Condition> {
    let Published { version, digest, provenance: address } =
        Recorded::publication(record).ok_or_else(untrusted_history)?.event;
    // Two branches of a directory can each publish it, and then be merged.
    if let Some(other) = ledger.publications_of(version).find(|other| other.digest != digest) {
        return Err(Reason::VersionTaken.because(format!(
            "version {version} was published twice, as {digest} and as {}; delete this Package, \
             and publish another version",
            other.digest
        )));
    }
    let frozen = Reason::Frozen.because(format!("frozen as {digest}"));
    if [digest, address].iter().any(|digest| archives.is_unloaded(digest)) {
        return Ok((frozen, None));
    }
    let parse = || {
        let provenance: Provenance = archives.read(address)?;
        Ok((Arc::new(Needs::of(&provenance)), Arc::new(provenance)))
    };
    let checked = archives.check(digest).and_then(|()| archives.check(address));
    let parsed = checked.and_then(|()| memo.provenance.get_or(address.clone(), parse));
    let (needs, provenance) = parsed.map_err(|error| {
        Reason::StoredBytesAltered.because(format!(
            "{error}; a Package never refreezes, so restore its ConfigMaps from a backup, or \
             publish another version"
        ))
    })?;
    let (digest, provenance_digest, record) = (digest.clone(), address.clone(), record.clone());
    Ok((frozen, Some(Frozen { digest, provenance_digest, provenance, needs, record })))
}
