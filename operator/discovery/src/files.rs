//! Descriptions on disk and in ConfigMaps.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use countersign_contract::Catalog;
use percent_encoding::percent_decode_str;

use crate::document::{Lookup, local_url};
use crate::fetched::{Fetched, Opened};
use crate::{Error, MAX_BYTES, Options};

/// The keys of a ConfigMap or a Secret.
pub type Files = BTreeMap<String, Vec<u8>>;

const OUTSIDE: &str = "lies outside the description's own folder";

/// Reads a file and its siblings, which must lie in its folder or below.
pub fn from_path(path: &Path, options: &Options) -> Result<Catalog, Error> {
    open(path)?.into_catalog(options)
}

/// Reads the key `root` of a ConfigMap. The sibling `schemas/pet.yaml` is the key
/// `schemas__pet.yaml`, as a key cannot hold a slash.
pub fn from_files(root: &str, files: &Files, options: &Options) -> Result<Catalog, Error> {
    open_config_map(root, files)?.into_catalog(options)
}

pub(crate) fn open_config_map(root: &str, files: &Files) -> Result<Opened, Error> {
    let missing = || Error::FindKey { key: root.into(), present: files.keys().cloned().collect() };
    let find = |name: &str| {
        let key = key_of(name);
        match files.get(&key).or_else(|| files.get(&format!("{key}.gz"))) {
            Some(bytes) => Lookup::Found(bytes.clone()),
            None => Lookup::Absent("is not a key of the ConfigMap"),
        }
    };
    with_siblings(root, files.get(root).ok_or_else(missing)?.clone(), find)
}

/// The sibling files that a description on disk refers to, under the keys that [`from_files`]
/// looks for. Each may also be stored gzipped, with or without `.gz` after its key.
pub fn bundle(path: &Path) -> Result<Files, Error> {
    let fetched = open(path)?.fetched;
    Ok(fetched.siblings().map(|(name, bytes)| (key_of(&decoded(name)), bytes.to_vec())).collect())
}

fn decoded(name: &str) -> Cow<'_, str> {
    percent_decode_str(name).decode_utf8_lossy()
}

fn key_of(name: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    name.replace('/', "__").replace(|c| !is_allowed(c), "_")
}

fn open(path: &Path) -> Result<Opened, Error> {
    let bytes = read(path).map_err(|cause| Error::Read { path: path.to_owned(), cause })?;
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let root = path.file_name().unwrap_or_default().to_string_lossy();
    with_siblings(&root, bytes, |name| match read_within(folder, name) {
        Ok(Some(bytes)) => Lookup::Found(bytes),
        Ok(None) => Lookup::Absent(OUTSIDE),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Lookup::Absent("is missing"),
        Err(cause) => Lookup::Failed(cause.to_string()),
    })
}

fn with_siblings(
    root: &str,
    bytes: Vec<u8>,
    find: impl Fn(&str) -> Lookup,
) -> Result<Opened, Error> {
    // A compressed root is referred to by the name that it had before.
    let location = local_url(root.strip_suffix(".gz").unwrap_or(root));
    Fetched::new(bytes, location).open(|file| {
        let name = decoded(&file.name);
        if name.starts_with("..") { Lookup::Absent(OUTSIDE) } else { find(&name) }
    })
}

/// Nothing, if links or dots lead out of the folder.
fn read_within(folder: &Path, name: &str) -> std::io::Result<Option<Vec<u8>>> {
    let path = folder.join(name).canonicalize()?;
    let is_within = path.starts_with(folder.canonicalize()?) && path.is_file();
    is_within.then(|| read(&path)).transpose()
}

/// Stops just past the limit, which the parser then reports.
fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let (file, limit) = (File::open(path)?, MAX_BYTES as u64 + 1);
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(limit) as usize);
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}
