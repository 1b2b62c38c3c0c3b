//! `.countersign/`: what an operator would keep in the cluster. It is committed with the manifests,
//! under extensions that kubectl skips.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use countersign_api::Named;
use countersign_api::archives::Archives;
use countersign_api::resources::{Action, AuditRecord};
use countersign_contract::archive::{Archive, Archived, Format};
use countersign_contract::{Catalog, Digest};
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Part;
use crate::files::{self, Access};
use crate::workspace::View;

/// A folder, and the extension of its files.
struct Shelf(&'static str, &'static str);

pub(super) const FOLDER: &str = ".countersign";
const RECORDS: Shelf = Shelf("records", ".record");
const SOURCES: Shelf = Shelf("sources", ".source");
const ARCHIVES: Shelf = Shelf("archives", ".zst");

pub(super) struct Memory {
    root: PathBuf,
    pub(super) records: Named<AuditRecord>,
    pub(super) archives: Archives,
    sources: BTreeMap<String, LastDiscovery>,
    unpacked: BTreeMap<Digest, Arc<Catalog>>,
    unsaved_sources: BTreeSet<String>,
    unsaved_catalogs: Vec<Archive>,
}

/// Wrapped, because `kustomize create --autodetect` takes any file for a manifest that reads as one.
#[derive(Serialize, Deserialize)]
struct StoredRecord {
    format: Format<1>,
    record: Arc<AuditRecord>,
}

/// A Source's last good discovery.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LastDiscovery {
    format: Format<1>,
    pub(super) settings: Digest,
    /// For a description in a ConfigMap: the hash of its files and of the release that read them.
    pub(super) input: Option<Digest>,
    pub(super) catalog: Digest,
}

impl Memory {
    pub(super) fn read(directory: &Path, part: Part) -> Result<Self> {
        let root = directory.join(FOLDER);
        let mut archives = Archives::default();
        for (hex, path) in ARCHIVES.list(&root)? {
            if let Ok(digest) = format!("sha256:{hex}").try_into() {
                archives.insert(Archive { digest, bytes: files::read(&path)? });
            }
        }
        // An uninstallation makes the next customer of that name another one.
        let shipped = [Action::Publication, Action::Uninstallation].map(|it| it.to_string());
        let is_needed =
            |file: &str| part == Part::Whole || shipped.iter().any(|it| file.starts_with(it));
        let records = RECORDS.read_all::<StoredRecord>(&root, is_needed)?.into_values();
        Ok(Self {
            records: records
                .map(|StoredRecord { record, .. }| (record.name_any(), record))
                .collect(),
            sources: SOURCES.read_all(&root, |_| true)?,
            archives,
            root,
            unpacked: BTreeMap::new(),
            unsaved_sources: BTreeSet::new(),
            unsaved_catalogs: Vec::new(),
        })
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// Nothing, if its catalog is lost or damaged: discovery then makes it again.
    pub(super) fn recall(&mut self, source: &str) -> Option<(LastDiscovery, Arc<Catalog>)> {
        let last = self.sources.get(source)?.clone();
        if !self.unpacked.contains_key(&last.catalog) {
            let catalog = self.archives.read::<Catalog>(&last.catalog).ok()?;
            self.unpacked.insert(last.catalog.clone(), catalog.into());
        }
        let catalog = self.unpacked.get(&last.catalog)?.clone();
        Some((last, catalog))
    }

    pub(super) fn remember(
        &mut self,
        source: &str,
        settings: Digest,
        input: Option<Digest>,
        catalog: Catalog,
    ) {
        let archive = catalog.pack();
        let last =
            LastDiscovery { format: Format, settings, input, catalog: archive.digest.clone() };
        if self.unpacked.insert(archive.digest.clone(), catalog.into()).is_none() {
            self.unsaved_catalogs.push(archive);
        }
        if self.sources.insert(source.to_owned(), last.clone()) != Some(last) {
            self.unsaved_sources.insert(source.to_owned());
        }
    }

    /// Whatever a file names is written before it.
    pub(super) fn save(&mut self, View { state, outcome, .. }: &View) -> Result<()> {
        let catalogs = std::mem::take(&mut self.unsaved_catalogs);
        for archive in catalogs.into_iter().chain(outcome.unstored_archives.iter().cloned()) {
            files::write(
                &archive_path(&self.root, &archive.digest),
                &archive.bytes,
                Access::Shared,
            )?;
            self.archives.insert(archive);
        }
        for record in outcome.ledger.unstored() {
            let file = format!("{}-{}", record.spec.entry.action, record.name_any());
            RECORDS.write(
                &self.root,
                &file,
                &StoredRecord { format: Format, record: record.clone() },
            )?;
            self.records.insert(record.name_any(), record.clone());
        }
        for source in std::mem::take(&mut self.unsaved_sources) {
            SOURCES.write(&self.root, &source, &self.sources.get(&source))?;
        }
        let is_gone = |name: &String, _: &mut _| !state.objects.sources.contains_key(name);
        for (source, _) in self.sources.extract_if(.., is_gone) {
            files::remove(&SOURCES.path(&self.root, &source))?;
        }
        self.prune()
    }

    /// A package stays for as long as its record does, since it can never freeze again.
    fn prune(&self) -> Result<()> {
        let entries = self.records.values().map(|record| &record.spec.entry);
        let publications = entries.filter(|entry| entry.action == Action::Publication);
        let packages =
            publications.flat_map(|e| [&e.details.digest, &e.details.provenance]).flatten();
        let catalogs = self.sources.values().map(|last| &last.catalog);
        let in_use: BTreeSet<_> = packages.chain(catalogs).collect();
        let mut unused = self.archives.digests().filter(|digest| !in_use.contains(digest));
        unused.try_for_each(|digest| files::remove(&archive_path(&self.root, digest)))
    }
}

pub(super) fn archive_path(root: &Path, digest: &Digest) -> PathBuf {
    ARCHIVES.path(root, digest.short(64))
}

impl Shelf {
    fn path(&self, root: &Path, name: &str) -> PathBuf {
        root.join(self.0).join([name, self.1].concat())
    }

    fn list(&self, root: &Path) -> Result<Vec<(String, PathBuf)>> {
        let all = files::list(&root.join(self.0))?.into_iter();
        Ok(all.filter_map(|(name, path)| Some((name.strip_suffix(self.1)?.into(), path))).collect())
    }

    fn read_all<T: DeserializeOwned>(
        &self,
        root: &Path,
        is_needed: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<String, T>> {
        let read = |(name, path): (String, PathBuf)| {
            let parsed = serde_json::from_slice(&files::read(&path)?);
            let damaged = || format!("{} is damaged; restore it from Git", path.display());
            Ok((name, parsed.with_context(damaged)?))
        };
        self.list(root)?.into_iter().filter(|(name, _)| is_needed(name)).map(read).collect()
    }

    fn write(&self, root: &Path, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string_pretty(value)? + "\n";
        files::write(&self.path(root, name), json.as_bytes(), Access::Shared)
    }
}
