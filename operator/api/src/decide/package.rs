//! What each Package freezes, once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use countersign_contract::{Digest, FrozenPackage};
use kube::ResourceExt;

use super::approval::{source_is_changing, untrusted_history};
use super::{CapabilityEvaluation, Evaluation, Frozen, Pass};
use crate::bundle::Bundle;
use crate::ledger::Phase;
use crate::provenance::{Attribution, Provenance, ToolProvenance};
use crate::resources::{Action, AuditRecord, Condition, Package, Product, Reason, some_of};
use crate::{Freshness, signature};

type Evaluations = BTreeMap<String, CapabilityEvaluation>;

#[derive(Clone, Debug)]
pub struct Publication {
    pub package: Arc<Package>,
    pub condition: Condition,
    /// Exactly when the verdict is ready.
    pub frozen: Option<Frozen>,
}

/// What a Package of these Capabilities would hold. Its digest is `Digest::of` it.
pub fn contents(
    product: &Product,
    evaluations: &Evaluations,
    names: &[String],
) -> Result<FrozenPackage, Condition> {
    let snapshots =
        approved(evaluations, names)?.into_iter().map(CapabilityEvaluation::approved_snapshot);
    let tools = snapshots.collect::<Option<_>>().ok_or_else(untrusted_history)?;
    Ok(FrozenPackage::new(tools, product.spec.packs.clone(), product.spec.skills.clone()))
}

fn approved<'s>(
    evaluations: &'s Evaluations,
    names: &[String],
) -> Result<Vec<&'s CapabilityEvaluation>, Condition> {
    let names: BTreeSet<_> = names.iter().collect();
    let mut blocking = names
        .iter()
        .filter_map(|name| match evaluations.get(*name) {
            None => Some(format!("{name} (no such Capability)")),
            Some(evaluation) if evaluation.approved.is_none() => {
                Some(format!("{name} ({})", evaluation.condition.reason))
            }
            Some(_) => None,
        })
        .peekable();
    if blocking.peek().is_some() {
        return Err(Reason::CapabilitiesNotApproved.because(format!(
            "it freezes once these are selected and approved: {}; `countersign status` says what each needs",
            some_of(blocking)
        )));
    }
    Ok(names.iter().filter_map(|name| evaluations.get(*name)).collect())
}

impl Pass<'_> {
    pub(super) fn judge_packages(
        &mut self,
        evaluations: &Evaluations,
        sources: &BTreeMap<String, Evaluation>,
    ) -> BTreeMap<String, Publication> {
        let packages = &self.state.objects.packages;
        let judge = |(name, package): (&String, &Arc<Package>)| {
            let frozen = self.publish(package, evaluations, sources);
            let condition = match &frozen {
                Ok(frozen) => Reason::Frozen.because(format!("frozen as {}", frozen.digest)),
                Err(condition) => condition.clone(),
            };
            (name.clone(), Publication { package: package.clone(), condition, frozen: frozen.ok() })
        };
        packages.iter().map(judge).collect()
    }

    fn publish(
        &mut self,
        package: &Package,
        evaluations: &Evaluations,
        sources: &BTreeMap<String, Evaluation>,
    ) -> Result<Frozen, Condition> {
        let decision = match self.decision_under_product(package) {
            Ok(decision) => decision,
            Err(refusal) => return self.read_frozen(self.signed_earlier(package, refusal)?),
        };
        if !self.history.has(Phase::Made, &decision.id) {
            let product = self.product.clone()?;
            self.check_version(package)?;
            let (contents, provenance) = match package.spec.from {
                Some(_) => self.import(package, &product)?,
                None => self.assemble(package, &product, evaluations, sources)?,
            };
            self.freeze(package, &decision, &contents, &provenance);
        }
        let record =
            self.history.record(Phase::Made, &decision.id).ok_or_else(untrusted_history)?;
        self.read_frozen(record.clone())
    }

    /// A Package that has frozen stays so when its signer leaves the Product's list.
    fn signed_earlier(
        &self,
        package: &Package,
        refusal: Condition,
    ) -> Result<Arc<AuditRecord>, Condition> {
        let signed = package.spec.signature.as_ref();
        let signed = signed.filter(|_| refusal.reason == Reason::InvalidSignature);
        let id = signed.and_then(|signed| signature::decision_id(package, signed).ok());
        id.and_then(|id| self.history.record(Phase::Made, &id)).cloned().ok_or(refusal)
    }

    fn check_version(&self, package: &Package) -> Result<(), Condition> {
        let version = &package.spec.version;
        semver::Version::parse(version).map_err(|error| {
            Reason::InvalidVersion
                .because(format!("{version} is not a semantic version such as 1.2.0: {error}"))
        })?;
        let mut others = self
            .state
            .objects
            .packages
            .values()
            .filter(|other| other.metadata.name != package.metadata.name);
        match others.find(|other| other.spec.version == *version) {
            Some(other) => Err(Reason::VersionTaken.because(format!(
                "Package {} also has version {version}; delete one, or publish another version",
                other.name_any()
            ))),
            None => Ok(()),
        }
    }

    fn check_digest(&self, package: &Package, digest: &Digest) -> Result<(), Condition> {
        let version = &package.spec.version;
        if let Some(pinned) = package.spec.digest.as_ref().filter(|pinned| *pinned != digest) {
            return Err(Reason::DigestMismatch.because(format!(
                "spec.digest is {pinned}, but it would freeze as {digest}; approve what it was \
                 published with, freeze it from a bundle, or publish another version"
            )));
        }
        let mut earlier =
            self.history.entries().filter(|entry| entry.action == Action::Publication);
        let taken = earlier.any(|entry| {
            let is_same = entry.details.version.as_ref() == Some(version)
                || entry.subject == package.name_any();
            is_same && entry.details.digest.as_ref() != Some(digest)
        });
        if taken {
            return Err(Reason::VersionTaken.because(format!(
                "this name or version ({version}) was already published with other contents; publish another version"
            )));
        }
        Ok(())
    }

    fn assemble(
        &mut self,
        package: &Package,
        product: &Product,
        evaluations: &Evaluations,
        sources: &BTreeMap<String, Evaluation>,
    ) -> Result<(FrozenPackage, Provenance), Condition> {
        let names = &package.spec.capabilities;
        let approved = approved(evaluations, names)?;
        for source in approved.iter().map(|evaluation| &evaluation.capability.spec.source) {
            let is_current =
                self.state.catalogs.get(source).is_some_and(|d| d.freshness == Freshness::Current);
            if !is_current
                || sources.get(source).is_none_or(|evaluated| evaluated.decision.is_none())
            {
                return Err(source_is_changing(source));
            }
        }
        // A Package that stalls on its digest is not rebuilt on every pass.
        let fingerprints: Vec<_> =
            approved.iter().flat_map(|s| &s.approved).map(|a| &a.fingerprint).collect();
        let mut built = None;
        let digest = self.memo.package_digests.get_or(Digest::of(&fingerprints), || {
            Ok(Digest::of(built.insert(contents(product, evaluations, names)?)))
        })?;
        self.check_digest(package, &digest)?;
        let contents = built.map_or_else(|| contents(product, evaluations, names), Ok)?;
        let tools = approved.into_iter().filter_map(tool_provenance).collect();
        Ok((contents, Provenance { tools, ..Provenance::default() }))
    }

    fn import(
        &mut self,
        package: &Package,
        product: &Product,
    ) -> Result<(FrozenPackage, Provenance), Condition> {
        let bytes = match self.state.bundles.get(&package.name_any()) {
            Some(Ok(bytes)) => bytes,
            Some(Err(error)) => {
                return Err(
                    Reason::BundleUnavailable.because(format!("cannot get the bundle: {error}"))
                );
            }
            None => return Err(Reason::BundleUnavailable.because("waiting for the bundle")),
        };
        let open = || {
            Bundle::open(bytes, product).map_err(|error| {
                Reason::BundleRefused.because(format!("the bundle is refused: {error}"))
            })
        };
        let digest = self
            .memo
            .package_digests
            .get_or(Digest::of_bytes(bytes), || Ok(Digest::of(&open()?.package)))?;
        self.check_digest(package, &digest)?;
        let Bundle { package: contents, provenance, .. } = open()?;
        let listed: BTreeSet<_> = package.spec.capabilities.iter().collect();
        if !listed.is_empty()
            && listed != provenance.tools.iter().map(|tool| &tool.capability).collect()
        {
            return Err(Reason::BundleRefused.because(
                "the bundle holds other capabilities than spec.capabilities lists; leave the list out",
            ));
        }
        Ok((contents, provenance))
    }
}

fn tool_provenance(evaluation: &CapabilityEvaluation) -> Option<ToolProvenance> {
    let (selection, current) = evaluation.selection.as_ref().zip(evaluation.current.as_ref())?;
    let approved = evaluation.approved.as_ref()?;
    let approvals = approved.records.iter().map(|record| &record.spec.entry);
    Some(ToolProvenance {
        tool: current.snapshot.name.clone(),
        capability: evaluation.name(),
        source: current.snapshot.source.clone(),
        operation: current.operation.clone(),
        operation_key: current.operation_key.clone(),
        curation: evaluation.capability.spec.curation.clone(),
        risk: current.snapshot.risk,
        needs_store: current.snapshot.needs_gateway(),
        fingerprint: approved.fingerprint.clone(),
        contract_hash: current.snapshot.contract_hash(),
        selected: Attribution { actor: selection.actor.clone(), time: selection.time },
        approved: approvals.map(|e| Attribution { actor: e.actor.clone(), time: e.time }).collect(),
    })
}
