//! Descriptions on disk and in ConfigMaps.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use countersign_contract::Catalog;
use percent_encoding::percent_decode_str;

use crate::description::Description;
use crate::document::{Lookup, local_url};
use crate::{Error, MAX_BYTES, Options};

const OUTSIDE: &str = "lies outside the description's own folder";

/// Reads a file and its siblings, which must lie in its folder or below.
pub fn from_path(path: &Path, options: &Options) -> Result<Catalog, Error> {
    open(path, |_, _| {})?.into_catalog(options)
}

/// Reads the key `root` of a ConfigMap. The sibling `schemas/pet.yaml` is the key
/// `schemas__pet.yaml`, as a key cannot hold a slash.
pub fn from_files(
    root: &str,
    files: &BTreeMap<String, Vec<u8>>,
    options: &Options,
) -> Result<Catalog, Error> {
    let missing = || Error::FindKey { key: root.into(), present: files.keys().cloned().collect() };
    let find = |name: &str| {
        let key = key_of(name);
        match files.get(&key).or_else(|| files.get(&format!("{key}.gz"))) {
            Some(bytes) => Lookup::Found(bytes.clone()),
            None => Lookup::Absent("is not a key of the ConfigMap"),
        }
    };
    with_siblings(root, files.get(root).ok_or_else(missing)?, find)?.into_catalog(options)
}

/// The sibling files that a description on disk refers to, under the keys that [`from_files`]
/// looks for. Each may also be stored gzipped, with or without `.gz` after its key.
pub fn bundle(path: &Path) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let mut siblings = BTreeMap::new();
    open(path, |name, bytes| siblings.extend([(key_of(name), bytes.to_vec())]))?;
    Ok(siblings)
}

fn key_of(name: &str) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    name.replace('/', "__").replace(|c| !is_allowed(c), "_")
}

fn open(path: &Path, mut on_sibling: impl FnMut(&str, &[u8])) -> Result<Description, Error> {
    let bytes = read(path).map_err(|cause| Error::Read { path: path.to_owned(), cause })?;
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    let root = path.file_name().unwrap_or_default().to_string_lossy();
    with_siblings(&root, &bytes, |name| match read_within(folder, name) {
        Ok(Some(bytes)) => {
            on_sibling(name, &bytes);
            Lookup::Found(bytes)
        }
        Ok(None) => Lookup::Absent(OUTSIDE),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Lookup::Absent("is missing"),
        Err(cause) => Lookup::Failed(cause.to_string()),
    })
}

fn with_siblings(
    root: &str,
    bytes: &[u8],
    mut find: impl FnMut(&str) -> Lookup,
) -> Result<Description, Error> {
    // A compressed root is referred to by the name that it had before.
    let location = local_url(root.strip_suffix(".gz").unwrap_or(root));
    let mut description = Description::parse(bytes, location)?;
    loop {
        let wanted = description.take_wanted()?;
        if wanted.is_empty() {
            return Ok(description);
        }
        for file in wanted {
            let name = percent_decode_str(&file.name).decode_utf8_lossy();
            let lookup = if name.starts_with("..") { Lookup::Absent(OUTSIDE) } else { find(&name) };
            description.add(&file, lookup)?;
        }
    }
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
