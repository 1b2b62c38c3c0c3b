//! Records the decisions that need no judging: selections, Blocks and changes of settings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use countersign_contract::Digest;
use countersign_contract::changes::Change;
use kube::ResourceExt;

use super::{Evaluation, Pass};
use crate::decision::Decision;
use crate::ledger::Phase;
use crate::resources::{Action, Applied, Details, Entry, Installation, Kind, Product, Reason};
use crate::signature;

/// A longer setting is recorded as its hash. A backend with its CA, or dozens of signers, fit.
const MAX_SETTING_BYTES: usize = 16 << 10;
/// A longer setting is left out of the sentence that names its change.
const MAX_QUOTED_BYTES: usize = 512;

impl Pass<'_> {
    pub(super) fn judge_products(&mut self) -> BTreeMap<String, Evaluation> {
        let objects = &self.state.objects;
        let judge = |(name, product): (&String, &Arc<Product>)| {
            let ruler = objects.product().map(|ruler| ruler.name_any()).unwrap_or_default();
            let evaluated = if ruler == *name {
                self.judge_product(product)
            } else {
                let message =
                    format!("Product {ruler} already rules this namespace; delete one of the two");
                Evaluation::refused(Reason::DuplicateProduct.because(message))
            };
            (name.clone(), evaluated)
        };
        objects.products.iter().map(judge).collect()
    }

    fn judge_product(&mut self, product: &Product) -> Evaluation {
        let mut evaluated = self.accept(product);
        let unreadable = product.spec.signers.iter().find(|s| signature::public_key(s).is_err());
        if let Some(signer) = unreadable.filter(|_| evaluated.condition.is_ready()) {
            evaluated.condition = Reason::InvalidKey.because(format!(
                "the key of signer {} is not an SSH public key; give the line from their .pub file",
                signer.name
            ));
        }
        if evaluated.condition.is_ready() && self.history.untrusted() > 0 {
            evaluated.condition.message = format!(
                "{} records are ignored, because no key that is trusted for history sealed them",
                self.history.untrusted()
            );
        }
        evaluated
    }

    pub(super) fn judge_sources(&mut self) -> BTreeMap<String, Evaluation> {
        let sources = self.state.objects.sources.iter();
        sources.map(|(name, source)| (name.clone(), self.accept(source.as_ref()))).collect()
    }

    /// Honours and records an object that asks for nothing more.
    pub(super) fn accept<K: Applied>(&mut self, object: &K) -> Evaluation {
        match self.decision(object) {
            Ok(decision) => {
                self.record(object, &decision);
                let condition =
                    Reason::Accepted.because(format!("applied by {}", decision.actor.name));
                Evaluation { decision: Some(decision), condition }
            }
            Err(condition) => Evaluation::refused(condition),
        }
    }

    pub(super) fn record<K: Applied>(&mut self, object: &K, decision: &Decision) {
        if let Some(entry) = self.unrecorded(object, decision) {
            self.history.add(entry);
        }
    }

    /// Being given a package is recorded once it has frozen, so that the record has its digest.
    pub(super) fn record_installation(&mut self, installation: &Installation, decision: &Decision) {
        let Some(entry) = self.unrecorded(installation, decision) else { return };
        let only_names_a_package = match entry.action {
            Action::Installation => true,
            Action::Upgrade => entry.details.changes.len() == 1,
            _ => false,
        };
        if entry.details.digest.is_some() || !only_names_a_package {
            self.history.add(entry);
        }
    }

    /// Approvals and Packages are recorded when they take effect, not here.
    fn unrecorded<K: Applied>(&self, object: &K, decision: &Decision) -> Option<Entry> {
        if self.history.has(Phase::Made, &decision.id) {
            return None;
        }
        let spec = object.canonical_spec();
        let text = |field: &str| spec[field].as_str().map(str::to_owned);
        let mut details = Details::default();
        let action = match K::KIND {
            Kind::Approval | Kind::Package => return None,
            Kind::Capability => {
                details.fingerprint = text("fingerprint").and_then(|text| text.try_into().ok());
                Action::Selection
            }
            Kind::Block => {
                details.reason = text("reason");
                Action::Block
            }
            Kind::Product | Kind::Source | Kind::Installation => {
                details.settings = settings(&spec);
                details.package = text("package");
                details.digest =
                    details.package.as_ref().and_then(|name| self.published_digest(name));
                let before = self.history.settings_before(decision);
                details.changes = before.map_or_else(Vec::new, |b| changes(b, &details.settings));
                let changed =
                    |field| before.is_none_or(|b| b.get(field) != details.settings.get(field));
                match K::KIND {
                    Kind::Product => Action::PolicyChange,
                    Kind::Installation if before.is_none() => Action::Installation,
                    Kind::Installation if changed("package") => Action::Upgrade,
                    _ if changed("backend") || (before.is_some() && changed("backends")) => {
                        Action::BackendChange
                    }
                    _ => Action::Reconfiguration,
                }
            }
        };
        Some(decision.entry(action, &subject(object), details, self.state.now))
    }

    fn published_digest(&self, package: &str) -> Option<Digest> {
        let publication = self.history.about(package).rfind(|e| e.action == Action::Publication)?;
        publication.details.digest.clone()
    }
}

pub(super) fn subject<K: Applied>(object: &K) -> String {
    let field = match K::KIND {
        Kind::Approval => "capability",
        Kind::Block => "tool",
        _ => return object.name_any(),
    };
    object.canonical_spec()[field].as_str().unwrap_or_default().to_owned()
}

fn settings(spec: &serde_json::Value) -> BTreeMap<String, String> {
    let fields = spec.as_object().into_iter().flatten();
    let bounded = |json: String| {
        if json.len() > MAX_SETTING_BYTES { Digest::of(&json).to_string() } else { json }
    };
    fields.map(|(field, value)| (field.clone(), bounded(value.to_string()))).collect()
}

fn changes(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> Vec<Change> {
    let fields: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let is_short = |json: &String| json.len() <= MAX_QUOTED_BYTES;
    let describe = |field| match (before.get(field), after.get(field)) {
        (old, new) if old == new => None,
        (_, None) => Some(format!("{field} was removed")),
        (None, Some(new)) if is_short(new) => Some(format!("{field} was set to {new}")),
        (Some(old), Some(new)) if is_short(old) && is_short(new) => {
            Some(format!("{field} changed from {old} to {new}"))
        }
        _ => Some(format!("{field} changed")),
    };
    fields.into_iter().filter_map(describe).map(|message| Change::new(message, false)).collect()
}
