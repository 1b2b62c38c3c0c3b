//! Keeps one Source's last good catalog, and decides when to look again and when to adopt.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use countersign_api::archives::Archives;
use countersign_api::resources::{Condition, Description, Observed, Reason, Source, SourceStatus};
use countersign_api::{Discovered, Freshness};
use countersign_contract::archive::Archive;
use countersign_contract::{Catalog, Digest, Words};
use countersign_discovery::Previous;
use kube::ResourceExt;
use tokio::time::Instant;

use super::discover::{self, Reading, discover};
use super::settling::{Difference, Settling};
use crate::job::Job;
use crate::scope::Scope;
use crate::status;
use crate::view::View;

/// Keeps the status well under the size of an object.
const MAX_LOST_OPERATIONS: usize = 5000;
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

pub(super) struct Tracker {
    pub uid: Option<String>,
    pub adopted: Option<Adopted>,
    settling: Settling,
    /// A reading that has settled, and why it is not adopted.
    held: Option<(Reading, Condition)>,
    inputs: Option<Inputs>,
    attempt: Option<Job<Result<Reading, discover::Error>>>,
    /// How the latest attempt on these inputs ended.
    result: Option<Result<(), String>>,
    failures: u32,
    due: Option<Instant>,
    /// Until its inputs change or an attempt ends, the stored status is all that is known.
    is_inherited: bool,
    last_change: Option<String>,
    lost: Vec<String>,
}

pub(super) struct Adopted {
    pub catalog: Arc<Catalog>,
    pub fingerprint: Digest,
    /// What it was read from. 0.1.0 did not keep that.
    pub description: Option<Archive>,
    settings: Option<Digest>,
}

/// A change to any of these calls for a new attempt at once.
#[derive(PartialEq)]
struct Inputs {
    settings: Digest,
    generation: Option<i64>,
    config_map: Option<String>,
    secret: Option<String>,
}

impl Inputs {
    /// Those that decide what is read.
    fn read(&self) -> (&Digest, &Option<String>) {
        (&self.settings, &self.config_map)
    }

    fn of(source: &Source, settings: Digest, view: &View) -> Self {
        let config_map = match source.spec.description() {
            Description::ConfigMap(reference) => view.config_maps.get(&reference.name),
            Description::Url(_) | Description::McpBackend | Description::GraphqlBackend => None,
        };
        let secret = source
            .spec
            .discovery_secret_ref
            .as_ref()
            .and_then(|secret| view.secrets.get(&secret.name));
        Self {
            settings,
            generation: source.metadata.generation,
            config_map: config_map.and_then(|map| map.resource_version()),
            secret: secret.and_then(|secret| secret.resource_version()),
        }
    }
}

impl Tracker {
    pub(super) fn inherit(source: &Source, archives: &Archives) -> Self {
        let status = source.status.clone().unwrap_or_default();
        let adopted = status.latest_fingerprint().cloned().and_then(|fingerprint| {
            let catalog = Arc::new(archives.read(&fingerprint).ok()?);
            let stored =
                |digest| Some(Archive { bytes: archives.bytes(&digest).ok()?.to_vec(), digest });
            let description = status.description.and_then(stored);
            Some(Adopted { catalog, fingerprint, description, settings: status.discovered_with })
        });
        Self {
            uid: source.uid(),
            is_inherited: adopted.is_some(),
            adopted,
            settling: Settling::default(),
            held: None,
            inputs: None,
            attempt: None,
            result: None,
            failures: 0,
            due: None,
            last_change: status.last_change,
            lost: status.lost_operations,
        }
    }

    /// For a Source that is suspended, or not honoured.
    pub(super) fn rest(&mut self) {
        (self.inputs, self.attempt, self.held) = (None, None, None);
        self.settling = Settling::default();
    }

    pub(super) fn advance(
        &mut self,
        scope: &Scope,
        view: &View,
        source: &Arc<Source>,
        words: &Words,
        may_adopt: impl Fn(&Catalog) -> Result<(), Condition>,
    ) {
        let settings = source.spec.discovery_settings(words);
        let inputs = Inputs::of(source, settings.clone(), view);
        let mut settled = self.held.take().map(|(reading, _)| reading);
        if self.inputs.as_ref() != Some(&inputs) {
            let earlier = self.inputs.replace(inputs);
            self.is_inherited &= earlier.is_none();
            // `acceptRemoval` is an edit too, and must not have to wait for it to settle again.
            settled = settled.filter(|_| {
                earlier.as_ref().map(Inputs::read) == self.inputs.as_ref().map(Inputs::read)
            });
            (self.attempt, self.result, self.failures, self.due) =
                (None, None, 0, Some(Instant::now()));
        }
        if let Some(result) = Job::collect(&mut self.attempt) {
            self.is_inherited = false;
            self.failures = if result.is_ok() { 0 } else { self.failures + 1 };
            self.result = Some(result.as_ref().map(drop).map_err(ToString::to_string));
            let was_held = settled.take();
            settled =
                result.ok().and_then(|reading| self.settled(source, reading, was_held, &settings));
            self.due = self.wait(source).map(|wait| Instant::now() + wait);
        }
        if let Some(reading) = settled {
            match may_adopt(&reading.catalog) {
                Ok(()) => self.adopt(reading, settings),
                Err(refusal) => self.held = Some((reading, refusal)),
            }
        }
        if self.attempt.is_none() && self.due.is_some_and(|due| scope.is_due(due)) {
            self.due = Some(Instant::now() + SLOWEST_RETRY);
            let previous = self.adopted.as_ref().map(
                |Adopted { catalog, fingerprint, description, .. }| {
                    (
                        Previous { catalog: catalog.clone(), description: description.clone() },
                        fingerprint.clone(),
                    )
                },
            );
            let attempt =
                discover(scope.context.client.clone(), source.clone(), words.clone(), previous);
            self.attempt = Some(Job::spawn(&scope.wake, attempt));
        }
    }

    pub(super) fn discovered(&self, source: &Source, words: &Words) -> Option<Discovered> {
        let Adopted { catalog, fingerprint, settings, .. } = self.adopted.as_ref()?;
        let is_unread = self.inputs.is_some() && self.result.is_none();
        let freshness = if *settings != Some(source.spec.discovery_settings(words)) {
            Freshness::Superseded
        } else if is_unread || self.settling.holds_contracts() || self.held.is_some() {
            Freshness::Changing
        } else {
            Freshness::Current
        };
        Some(Discovered { catalog: catalog.clone(), fingerprint: fingerprint.clone(), freshness })
    }

    /// The stored status, with a pointer to the adopted catalog if it still names an earlier one.
    pub(super) fn adopting(&self, source: &Source) -> Option<SourceStatus> {
        let (adopted, stored) = (self.adopted.as_ref()?, source.status.as_ref()?);
        (*stored.latest_fingerprint()? != adopted.fingerprint).then(|| SourceStatus {
            next_fingerprint: Some(adopted.fingerprint.clone()),
            description: adopted.description.as_ref().map(|it| it.digest.clone()),
            discovered_with: adopted.settings.clone(),
            last_change: self.last_change.clone(),
            lost_operations: self.lost.clone(),
            ..stored.clone()
        })
    }

    pub(super) fn status(&self, source: &Source, honoured: &Condition) -> SourceStatus {
        let stored = status::current(source);
        if let Some(stored) = stored.filter(|_| self.is_inherited && self.attempt.is_some()) {
            return stored.clone();
        }
        let condition = if honoured.is_ready() { self.condition(source) } else { honoured.clone() };
        let adopted = self.adopted.as_ref();
        let counts = adopted
            .map(|adopted| (adopted.catalog.operations().len() as u32, adopted.catalog.risks()));
        SourceStatus {
            observed: Observed::new(source.metadata.generation, &condition),
            fingerprint: adopted.map(|adopted| adopted.fingerprint.clone()),
            next_fingerprint: None,
            description: adopted.and_then(|it| Some(it.description.as_ref()?.digest.clone())),
            discovered_with: adopted.and_then(|adopted| adopted.settings.clone()),
            operations: counts.map(|(all, _)| all),
            unsupported: counts.map(|(all, usable)| all - usable.total()),
            risks: counts.map(|(_, usable)| usable),
            last_change: self.last_change.clone(),
            lost_operations: self.lost.clone(),
        }
    }

    /// How long until the next attempt. A ConfigMap that has been read is only watched.
    fn wait(&self, source: &Source) -> Option<Duration> {
        let interval = source.spec.interval();
        let wait = if self.failures > 0 {
            Duration::from_secs(1 << (self.failures - 1).min(5)).min(SLOWEST_RETRY)
        } else if let Some(soon) = self.settling.next_reading(source.spec.settle()) {
            soon
        } else if matches!(source.spec.description(), Description::ConfigMap(_)) {
            return None;
        } else {
            interval
        };
        Some(wait.min(interval))
    }

    /// The reading, if it differs from the adopted catalog and need not settle any longer.
    fn settled(
        &mut self,
        source: &Source,
        reading: Reading,
        held: Option<Reading>,
        settings: &Digest,
    ) -> Option<Reading> {
        let mut settling = std::mem::take(&mut self.settling);
        let Some(adopted) = &mut self.adopted else { return Some(reading) };
        if adopted.fingerprint == reading.fingerprint {
            // Bytes that change and read the same, as with a timestamp, are not stored each time.
            adopted.description.get_or_insert(reading.description);
            adopted.settings = Some(settings.clone());
            return None;
        }
        // A person's edit does not come and go as a deploy does.
        let is_an_edit = adopted.settings.as_ref() != Some(settings)
            || matches!(source.spec.description(), Description::ConfigMap(_));
        if is_an_edit || held.is_some_and(|held| held.new_contracts == reading.new_contracts) {
            return Some(reading);
        }
        let prose = || Difference::Prose(reading.fingerprint.clone());
        let difference = reading.new_contracts.clone().map_or_else(prose, Difference::Contracts);
        let has_settled = settling.has_settled(difference, source.spec.settle(), Instant::now());
        self.settling = settling;
        has_settled.then_some(reading)
    }

    fn adopt(
        &mut self,
        Reading { catalog, fingerprint, description, change, .. }: Reading,
        settings: Digest,
    ) {
        if let Some(adopted) = &self.adopted {
            self.last_change = change;
            let keys: HashSet<_> =
                catalog.operations().iter().map(|operation| &operation.key).collect();
            let gone = adopted
                .catalog
                .operations()
                .iter()
                .filter(|operation| !keys.contains(&operation.key));
            self.lost.splice(..0, gone.map(|operation| operation.name.clone()));
        }
        self.lost.retain(|name| catalog.by_name(name).is_none());
        self.lost.truncate(MAX_LOST_OPERATIONS);
        self.adopted = Some(Adopted {
            catalog,
            fingerprint,
            description: Some(description),
            settings: Some(settings),
        });
    }

    fn condition(&self, source: &Source) -> Condition {
        let fallback = if self.adopted.is_some() { "; the last good catalog stands" } else { "" };
        if let Some((_, refusal)) = &self.held {
            return refusal.clone();
        }
        match (&self.result, &self.adopted) {
            _ if source.spec.suspend => {
                Reason::Suspended.because(format!("discovery is suspended{fallback}"))
            }
            (Some(Err(error)), _) => {
                Reason::DiscoveryFailed.because(format!("{error}{fallback}"))
            }
            (Some(Ok(())), _) if self.settling.holds_contracts() => Reason::Settling.because(format!(
                "the description has changed, and is adopted once it has stayed the same for {}",
                String::from(countersign_contract::Duration(source.spec.settle()))
            )),
            (Some(Ok(())), Some(adopted)) => Reason::Discovered
                .because(format!("{} operations", adopted.catalog.operations().len())),
            _ => Reason::Discovering.because("reading the description"),
        }
    }
}
