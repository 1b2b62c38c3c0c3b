use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use countersign_api::decide::{CapabilityEvaluation, Evaluation, Frozen, Plan, Publication};
use countersign_api::resources::{Approval, Product, Reason, some_of};
use countersign_api::{Authority, Discovered, Memo, Outcome, ProductState, decide, intent};
use kube::ResourceExt;

use super::{Key, Readiness, ReadinessByKey};

/// A product at one moment, and what follows from it.
pub(crate) struct View {
    pub(crate) state: ProductState,
    pub(crate) outcome: Outcome,
    /// How each Source's discovery went.
    pub(crate) discovery: BTreeMap<String, Readiness>,
}

impl View {
    pub(crate) fn new(state: ProductState, discovery: BTreeMap<String, Readiness>) -> Self {
        Self { outcome: decide(&state, &mut Memo::default()), state, discovery }
    }

    /// The state once all that was decided is stored, to try a change on.
    pub(crate) fn decided_state(&self) -> ProductState {
        let mut state = self.state.clone();
        let decided = self.outcome.ledger.unstored().iter();
        state.objects.records.extend(decided.map(|record| (record.name_any(), record.clone())));
        state.archives = self.outcome.archives.clone();
        state
    }

    pub(crate) fn product(&self) -> Result<&Product> {
        self.outcome.product.as_deref().map_err(|condition| condition.clone().into())
    }

    pub(crate) fn catalog(&self, source: &str) -> Result<&Discovered> {
        let condition = find(&self.discovery, "Source", source)?;
        let catalog = self.state.catalogs.get(source);
        catalog.with_context(|| format!("Source {source} is not discovered: {}", condition.message))
    }

    /// The catalog of one Source, or of each that has one. There is at least one.
    pub(crate) fn catalogs<'v>(
        &'v self,
        only: Option<&'v str>,
    ) -> Result<Vec<(&'v str, &'v Discovered)>> {
        let all = self.state.catalogs.iter().map(|(name, catalog)| (name.as_str(), catalog));
        if only.is_none() && all.len() > 0 {
            return Ok(all.collect());
        }
        let source = only.or(self.discovery.keys().next().map(String::as_str));
        let source = source.context("there is no Source; add one with `countersign init`")?;
        Ok(vec![(source, self.catalog(source)?)])
    }

    /// By its own name, or else its tool's or its operation's.
    pub(crate) fn capability(&self, name: &str) -> Result<&CapabilityEvaluation> {
        intent::capability_called(&self.state, &self.outcome, name, None)?.with_context(|| {
            format!(
                "there is no Capability {name}; `countersign operations` shows what is selected, \
                 and `countersign select` adds to it"
            )
        })
    }

    /// Each once, by its own name.
    pub(crate) fn capabilities(
        &self,
        names: &[String],
    ) -> Result<BTreeMap<String, &CapabilityEvaluation>> {
        names.iter().map(|name| self.capability(name).map(|s| (s.name(), s))).collect()
    }

    pub(crate) fn approvals(&self) -> impl Iterator<Item = (&Approval, &Evaluation)> {
        let approvals = self.state.objects.approvals.iter();
        approvals.map(|(name, approval)| (approval.as_ref(), &self.outcome.approvals[name]))
    }

    /// By its name or its version.
    pub(crate) fn frozen(&self, version: &str) -> Result<(&Publication, &Frozen)> {
        let publication = self.outcome.package(version).ok_or_else(|| {
            let missing = missing(&self.outcome.packages, "Package", version);
            anyhow!("{missing}; make it with `countersign publish {version}`")
        })?;
        let frozen = publication.frozen.as_ref().with_context(|| {
            let name = publication.package.name_any();
            format!("Package {name} is not frozen: {}", publication.condition)
        })?;
        Ok((publication, frozen))
    }

    pub(crate) fn installation(&self, name: &str) -> Result<&Plan> {
        find(&self.outcome.installations, "Installation", name)
    }

    /// Of every object.
    pub(crate) fn conditions(&self) -> ReadinessByKey {
        let outcome = &self.outcome;
        let evaluated = |evaluated: &Evaluation| Readiness::from(&evaluated.condition);
        let mut all = ReadinessByKey::new();
        add(&mut all, "Product", &outcome.products, evaluated);
        add(&mut all, "Source", &self.discovery, Readiness::clone);
        add(&mut all, "Capability", &outcome.capabilities, |s| (&s.condition).into());
        add(&mut all, "Approval", &outcome.approvals, evaluated);
        add(&mut all, "Package", &outcome.packages, |p| (&p.condition).into());
        add(&mut all, "Installation", &outcome.installations, |plan| self.serving(plan));
        add(&mut all, "Block", &outcome.blocks, evaluated);
        all
    }

    /// Only the operator knows how a customer's pods are doing.
    pub(crate) fn serving(&self, Plan { installation, obstacle, .. }: &Plan) -> Readiness {
        if let Authority::Operator { .. } = self.state.authority {
            let observed = installation.status.as_ref().map(|status| &status.observed);
            return Readiness::reported(observed, installation.metadata.generation);
        }
        let ready = Reason::Accepted.because(format!("is given {}", installation.spec.package));
        obstacle.as_ref().unwrap_or(&ready).into()
    }
}

fn add<T>(
    all: &mut ReadinessByKey,
    kind: &str,
    named: &BTreeMap<String, T>,
    condition: impl Fn(&T) -> Readiness,
) {
    let key = |name: &String| Key { kind: kind.to_owned(), name: name.clone() };
    all.extend(named.iter().map(|(name, item)| (key(name), condition(item))));
}

fn find<'m, T>(named: &'m BTreeMap<String, T>, kind: &str, name: &str) -> Result<&'m T> {
    named.get(name).with_context(|| missing(named, kind, name))
}

fn missing<T>(named: &BTreeMap<String, T>, kind: &str, name: &str) -> String {
    match named.is_empty() {
        true => format!("there is no {kind} {name}"),
        false => format!("there is no {kind} {name}, only {}", some_of(named.keys())),
    }
}
