//! `.countersign/`: what an operator would keep in the cluster. It is committed with the manifests,
//! under extensions that kubectl skips.
//!
//! Git must be able to merge it, so files are added and not edited, and each one's name ends in a
//! hash of its contents. When two branches record one decision, the merge has both files, and the
//! earlier record counts. When both discover a Source, the later discovery counts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use countersign_api::Named;
use countersign_api::archives::Archives;
use countersign_api::resources::{Action, AuditRecord, Entry, Source};
use countersign_contract::archive::{Archive, Archived, Format};
use countersign_contract::{Catalog, Digest};
use countersign_discovery::Discovery;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::files::{self, Access};

/// A subfolder, and the extension of its files.
struct Folder(&'static str, &'static str);

pub(super) const NAME: &str = ".countersign";
const RECORDS: Folder = Folder("records", ".record");
const SOURCES: Folder = Folder("sources", ".source");
const ARCHIVES: Folder = Folder("archives", ".zst");
/// Goes before the hash in a file's name. No object's name has it.
const BEFORE_HASH: char = '@';

/// How much of a directory to read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Whole,
    /// What a server needs.
    Shipped,
}

#[derive(Default)]
pub(super) struct StateDir {
    root: PathBuf,
    pub(super) records: Named<AuditRecord>,
    /// The files of the records that do not parse.
    pub(super) unreadable: Vec<PathBuf>,
    pub(super) archives: Archives,
    /// The commits whose history was searched before a record was written, by the record's time.
    searched: BTreeMap<Timestamp, String>,
    /// The archives that any discovery names, the earlier ones too.
    discovered: BTreeSet<Digest>,
    sources: BTreeMap<String, LastDiscovery>,
    unpacked: BTreeMap<Digest, Arc<Catalog>>,
    unsaved_records: Vec<Arc<AuditRecord>>,
    unsaved_sources: BTreeSet<String>,
    unsaved_archives: Vec<Archive>,
}

/// Wrapped, because `kustomize create --autodetect` takes any file for a manifest that reads as one.
#[derive(Serialize, Deserialize)]
struct StoredRecord {
    format: Format<1>,
    record: Value,
    /// The commit up to which Git's history had been searched for lost records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    searched: Option<String>,
}

/// A Source's last good discovery.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LastDiscovery {
    format: Format<1>,
    #[serde(default)]
    time: Timestamp,
    pub(super) settings: Digest,
    /// For a description in a ConfigMap: the hash of its files and of the release that read them.
    pub(super) input: Option<Digest>,
    pub(super) catalog: Digest,
    /// The archive of the files that were read. 0.1.0 stored none.
    #[serde(default)]
    pub(super) description: Option<Digest>,
}

impl LastDiscovery {
    fn archives(&self) -> impl Iterator<Item = &Digest> {
        self.description.iter().chain([&self.catalog])
    }
}

impl StateDir {
    pub(super) fn read(directory: &Path, part: Part) -> Result<Self> {
        let mut dir = Self { root: directory.join(NAME), ..Self::default() };
        for (hex, path) in ARCHIVES.list(&dir.root)? {
            if let Ok(digest) = format!("sha256:{hex}").try_into() {
                dir.archives.insert(Archive { digest, bytes: files::read(&path)? });
            }
        }
        // An uninstallation makes the next customer of that name another one.
        let shipped = [Action::Publication, Action::Uninstallation].map(|it| it.to_string());
        for (name, path) in RECORDS.list(&dir.root)? {
            if part == Part::Whole || shipped.iter().any(|action| name.starts_with(action)) {
                let stored = serde_json::from_slice::<StoredRecord>(&files::read(&path)?);
                match stored.and_then(|it| Ok((AuditRecord::from_stored(&it.record)?, it.searched)))
                {
                    Ok((record, searched)) => {
                        dir.searched.extend(searched.map(|it| (record.spec.entry.recorded_at, it)));
                        dir.index(record.into());
                    }
                    Err(_) => dir.unreadable.push(path),
                }
            }
        }
        for (source, path) in SOURCES.list(&dir.root)? {
            let found: LastDiscovery = serde_json::from_slice(&files::read(&path)?)
                .with_context(|| format!("{} is damaged; restore it from Git", path.display()))?;
            dir.discovered.extend(found.archives().cloned());
            if dir.sources.get(&source).is_none_or(|known| known.time < found.time) {
                dir.sources.insert(source, found);
            }
        }
        Ok(dir)
    }

    fn index(&mut self, record: Arc<AuditRecord>) {
        let (name, entry) = (record.name_any(), &record.spec.entry);
        let is_later = |known: &Arc<AuditRecord>| known.spec.entry.recorded_at > entry.recorded_at;
        if self.records.get(&name).is_none_or(is_later) {
            self.records.insert(name, record);
        }
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// The latest first.
    pub(super) fn searched_commits(&self) -> impl Iterator<Item = &str> {
        self.searched.values().rev().map(String::as_str)
    }

    /// Nothing, if its catalog is lost or damaged: discovery then makes it again.
    pub(super) fn last_discovery(&mut self, source: &str) -> Option<(LastDiscovery, Arc<Catalog>)> {
        let last = self.sources.get(source)?.clone();
        if !self.unpacked.contains_key(&last.catalog) {
            let catalog = self.archives.read::<Catalog>(&last.catalog).ok()?;
            self.unpacked.insert(last.catalog.clone(), catalog.into());
        }
        let catalog = self.unpacked.get(&last.catalog)?.clone();
        Some((last, catalog))
    }

    pub(super) fn add_discovery(
        &mut self,
        source: &str,
        settings: Digest,
        input: Option<Digest>,
        Discovery { catalog, fingerprint, description }: Discovery,
    ) {
        let known = self.sources.get(source);
        let time = known.map_or(Timestamp::UNIX_EPOCH, |known| known.time);
        let mut last = LastDiscovery {
            format: Format,
            time,
            settings,
            input,
            catalog: fingerprint.clone(),
            description: Some(description.digest.clone()),
        };
        if known != Some(&last) {
            // Later than the one before it, whatever the clock of that one's writer said.
            last.time = Timestamp::now().max(time + SignedDuration::from_micros(1));
            self.discovered.extend(last.archives().cloned());
            self.sources.insert(source.to_owned(), last);
            self.unsaved_sources.insert(source.to_owned());
        }
        if self.archives.check(&fingerprint).is_err() {
            self.add_archive(catalog.pack());
        }
        self.add_archive(description);
        self.unpacked.insert(fingerprint, catalog.into());
    }

    pub(super) fn archive(&self, digest: &Digest) -> Option<Archive> {
        Some(Archive { digest: digest.clone(), bytes: self.archives.bytes(digest).ok()?.to_vec() })
    }

    pub(super) fn add_archive(&mut self, archive: Archive) {
        if self.archives.check(&archive.digest).is_err() {
            self.archives.insert(archive.clone());
            self.unsaved_archives.push(archive);
        }
    }

    pub(super) fn add_record(&mut self, record: Arc<AuditRecord>) {
        if !self.records.contains_key(&record.name_any()) {
            self.index(record.clone());
            self.unsaved_records.push(record);
        }
    }

    pub(super) fn is_unsaved(&self, entry: &Entry) -> bool {
        self.unsaved_records.iter().any(|record| record.spec.entry == *entry)
    }

    /// Writes what was added. Whatever a file names is written before it.
    pub(super) fn save(&mut self, searched: Option<&str>) -> Result<()> {
        for Archive { digest, bytes } in std::mem::take(&mut self.unsaved_archives) {
            files::write(&archive_path(&self.root, &digest), &bytes, Access::Shared)?;
        }
        for record in std::mem::take(&mut self.unsaved_records) {
            let name = format!("{}-{}", record.spec.entry.action, record.name_any());
            let (record, searched) = (json!(record), searched.map(str::to_owned));
            RECORDS.write(&self.root, &name, &StoredRecord { format: Format, record, searched })?;
        }
        for source in std::mem::take(&mut self.unsaved_sources) {
            SOURCES.write(&self.root, &source, &self.sources.get(&source))?;
        }
        self.prune()
    }

    /// Removes the discoveries of the Sources that are gone.
    pub(super) fn retain_sources(&mut self, sources: &Named<Source>) -> Result<()> {
        self.sources.retain(|name, _| sources.contains_key(name));
        let mut files = SOURCES.list(&self.root)?;
        files.retain(|(name, _)| !sources.contains_key(name));
        files.iter().try_for_each(|(_, path)| files::remove(path))
    }

    /// Empties the archives of the discoveries that no longer count. If they were removed, Git would
    /// take each branch's new catalog for the old one under another name, and report a conflict.
    fn prune(&self) -> Result<()> {
        let in_use: BTreeSet<_> = self.sources.values().flat_map(LastDiscovery::archives).collect();
        let is_stored =
            |digest: &&Digest| self.archives.bytes(digest).is_ok_and(|it| !it.is_empty());
        let mut unused = self.discovered.iter().filter(|it| !in_use.contains(it)).filter(is_stored);
        unused.try_for_each(|it| files::write(&archive_path(&self.root, it), b"", Access::Shared))
    }
}

pub(super) fn archive_path(root: &Path, digest: &Digest) -> PathBuf {
    ARCHIVES.path(root, digest.short(64))
}

impl Folder {
    fn path(&self, root: &Path, name: &str) -> PathBuf {
        root.join(self.0).join([name, self.1].concat())
    }

    /// Each file, with its name up to the hash.
    fn list(&self, root: &Path) -> Result<Vec<(String, PathBuf)>> {
        let mut all = files::list(&root.join(self.0))?;
        all.sort();
        let stem = |name: &str| Some(name.strip_suffix(self.1)?.split(BEFORE_HASH).next()?.into());
        Ok(all.into_iter().filter_map(|(name, path)| Some((stem(&name)?, path))).collect())
    }

    fn write(&self, root: &Path, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string_pretty(value)? + "\n";
        let name = format!("{name}{BEFORE_HASH}{}", Digest::of_bytes(json.as_bytes()).short(8));
        files::write(&self.path(root, &name), json.as_bytes(), Access::Shared)
    }
}
