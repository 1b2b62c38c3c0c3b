//! Every manifest under a directory. Edits stay in memory until they are saved.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use countersign_api::actions::{Edit, Key, Object, Write};
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use super::document::{ManifestFile, Position, key_of};
use super::schema;
use super::state_dir::Part;
use crate::files::{self, Access};

pub(super) struct Manifests {
    root: PathBuf,
    files: BTreeMap<PathBuf, ManifestFile>,
    index: BTreeMap<Key, Located>,
    unsaved: BTreeSet<PathBuf>,
}

struct Located {
    file: PathBuf,
    position: Position,
    /// As the API server would store it.
    admitted: Value,
    /// Another file with a ConfigMap or Secret of this name. It matters only if that is used.
    rival: Option<PathBuf>,
}

impl Manifests {
    pub(super) fn read(root: &Path, part: Part) -> Result<Self> {
        let mut manifests = Self {
            root: root.to_owned(),
            files: BTreeMap::new(),
            index: BTreeMap::new(),
            unsaved: BTreeSet::new(),
        };
        let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry)) {
            let entry = match entry {
                // An editor's lock is a link to nowhere.
                Err(error)
                    if error.path().is_some_and(|path| !is_manifest(path))
                        && is_dangling(&error) =>
                {
                    continue;
                }
                entry => entry?,
            };
            if entry.file_type().is_file() && is_manifest(entry.path()) {
                let path = entry.path();
                manifests.read_file(path, part).with_context(|| path.display().to_string())?;
            }
        }
        Ok(manifests)
    }

    fn read_file(&mut self, path: &Path, part: Part) -> Result<()> {
        let bytes = std::fs::read(path)?;
        ensure!(
            !is_blank(&bytes),
            "the file is empty, as after a failed save; put its manifest back, or delete the file"
        );
        if part == Part::Shipped && !may_hold_shipped_kind(&bytes) {
            return Ok(());
        }
        let file = ManifestFile::parse(&bytes, has_extension(path, "json"))?;
        let relevant = file.manifests().filter_map(|(at, item)| Some((at, key_of(item)?, item)));
        for (position, key, manifest) in relevant {
            if let Some(first) = self.index.get_mut(&key) {
                ensure!(!schema::is_known(&key.kind), twice(&key, &first.file));
                first.rival = Some(path.to_owned());
                continue;
            }
            let admitted = schema::admit(&key, manifest.clone())?;
            self.index
                .insert(key, Located { file: path.to_owned(), position, admitted, rival: None });
        }
        self.files.insert(path.to_owned(), file);
        Ok(())
    }

    /// Every folder below the root that has a manifest in or under it.
    pub(super) fn folders(&self) -> BTreeSet<&Path> {
        let above = self.files.keys().flat_map(|file| file.ancestors().skip(1));
        above.filter(|folder| folder.starts_with(&self.root) && *folder != self.root).collect()
    }

    pub(super) fn names<'m>(&'m self, kind: &str) -> impl Iterator<Item = &'m str> + use<'m> {
        let first = Key { kind: kind.to_owned(), name: String::new() };
        let keys = self.index.range(first.clone()..).map(|(key, _)| key);
        keys.take_while(move |key| key.kind == first.kind).map(|key| key.name.as_str())
    }

    /// For each object that both have: whether a cluster that has the earlier one takes this one.
    pub(super) fn check_changes<'m>(
        &'m self,
        earlier: &'m Self,
    ) -> impl Iterator<Item = (&'m Key, Result<()>)> {
        self.index.iter().filter_map(|(key, new)| {
            Some((key, schema::check_change(key, &earlier.index.get(key)?.admitted, &new.admitted)))
        })
    }

    pub(super) fn file(&self, key: &Key) -> Option<&Path> {
        Some(&self.index.get(key)?.file)
    }

    pub(super) fn get<K: Object>(&self, name: &str) -> Result<Option<K>> {
        let key = Key::of::<K>(name);
        let Some(Located { file, admitted, rival, .. }) = self.index.get(&key) else {
            return Ok(None);
        };
        if let Some(rival) = rival {
            bail!("{}: {}", rival.display(), twice(&key, file));
        }
        if !schema::is_known(&key.kind) {
            schema::check_data(&key, admitted)
                .with_context(|| format!("{}: {key}", file.display()))?;
        }
        match K::deserialize(admitted) {
            Ok(object) => Ok(Some(object)),
            // The parser would quote the value.
            Err(_) if key.kind == "Secret" => {
                bail!("{}: {key} must hold base64 in data, or text in stringData", file.display())
            }
            Err(error) => bail!("{}: {key}: {error}", file.display()),
        }
    }

    pub(super) fn edit(&mut self, Edit { key, write, .. }: Edit) -> Result<()> {
        let found = self.index.remove(&key);
        let (path, position, admitted) = match (write, found) {
            // As on a cluster, creating what is already there is no failure.
            (Write::Create(manifest), Some(found)) if found.admitted == manifest => {
                (found.file, found.position, Some(found.admitted))
            }
            (Write::Create(_), Some(found)) => {
                bail!("{key} is already in {}", found.file.display())
            }
            (Write::Create(manifest), None) => {
                let admitted = schema::admit(&key, manifest.clone())?;
                let path = self.new_file(&key);
                let position = self.files.entry(path.clone()).or_default().push(manifest);
                (path, position, Some(admitted))
            }
            (Write::Patch(patch), Some(Located { file: path, position, .. })) => {
                let file = self.files.entry(path.clone()).or_default();
                let mut manifest = file.get(position, &key).cloned().unwrap_or_default();
                json_patch::merge(&mut manifest, &patch);
                let admitted = schema::admit(&key, manifest.clone())?;
                file.set(position, &key, Some(manifest));
                (path, position, Some(admitted))
            }
            (Write::Delete { .. }, Some(Located { file: path, position, .. })) => {
                self.files.entry(path.clone()).or_default().set(position, &key, None);
                (path, position, None)
            }
            (_, None) => bail!("there is no {key} in {}", self.root.display()),
        };
        if let Some(admitted) = admitted {
            self.index.insert(key, Located { file: path.clone(), position, admitted, rival: None });
        }
        self.unsaved.insert(path);
        Ok(())
    }

    /// Beside the first and the last of its kind if they share a folder, and else at the top.
    fn new_file(&self, Key { kind, name }: &Key) -> PathBuf {
        let bound = |name: &str| Key { kind: kind.clone(), name: name.to_owned() };
        let mut others = self.index.range(bound("")..bound("~")).map(|(_, at)| at.file.parent());
        let first = others.next().flatten();
        let shared = first.filter(|_| others.next_back().is_none_or(|last| last == first));
        shared.unwrap_or(&self.root).join(format!("{}-{name}.yaml", kind.to_lowercase()))
    }

    pub(super) fn save(&mut self) -> Result<()> {
        for path in std::mem::take(&mut self.unsaved) {
            match self.files.entry(path.clone()).or_default().render()? {
                Some(text) => files::write(&path, text.as_bytes(), Access::Shared)?,
                None => files::remove(&path)?,
            }
        }
        Ok(())
    }
}

fn twice(key: &Key, first: &Path) -> String {
    format!("{key} is also in {}; keep one, or change a metadata.name", first.display())
}

/// A file with only comments is not blank: somebody has commented its manifest out on purpose.
fn is_blank(bytes: &[u8]) -> bool {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    text.chars().all(|character| character.is_whitespace() || "-.\0".contains(character))
}

fn may_hold_shipped_kind(bytes: &[u8]) -> bool {
    let kinds = ["Product", "Source", "Package", "Installation", "Block", "Secret"];
    str::from_utf8(bytes).ok().is_none_or(|text| kinds.iter().any(|kind| text.contains(kind)))
}

fn is_hidden(entry: &DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(b".")
}

fn is_dangling(error: &walkdir::Error) -> bool {
    error.io_error().is_some_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

fn is_manifest(path: &Path) -> bool {
    let name = path.file_stem().and_then(OsStr::to_str).unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|extension| has_extension(path, extension))
        && !name.starts_with('.')
        && name != "kustomization"
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}
