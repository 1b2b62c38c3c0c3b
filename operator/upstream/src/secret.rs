//! Where a credential's keys come from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, fs, io};

use arc_swap::ArcSwap;
use bytes::Bytes;

const REREAD_AFTER: Duration = Duration::from_secs(1);

/// A Kubernetes Secret, or what stands for one. Clones share what was read.
#[derive(Clone)]
pub struct Secret(Arc<Storage>);

enum Storage {
    Fixed(Arc<Keys>),
    Mounted { path: PathBuf, last: ArcSwap<Reading> },
}

struct Reading {
    at: Instant,
    keys: Arc<Keys>,
}

/// A Secret's content at one moment.
#[derive(Default, PartialEq)]
pub(crate) enum Keys {
    #[default]
    Absent,
    Named(BTreeMap<String, Bytes>),
    Only(Bytes),
}

impl Secret {
    /// A directory with a file for each key, or one file that stands for the only key. Where a
    /// pair is needed, that file holds `username:password` or `clientId:clientSecret`.
    ///
    /// It is read again when a second has passed, so rotation needs no restart.
    pub fn at(path: PathBuf) -> Self {
        let last = ArcSwap::from_pointee(Reading { at: Instant::now(), keys: read(&path).into() });
        Self(Arc::new(Storage::Mounted { path, last }))
    }

    pub fn fixed(keys: BTreeMap<String, Vec<u8>>) -> Self {
        let keys = keys.into_iter().map(|(key, value)| (key, trimmed(value))).collect();
        Self(Arc::new(Storage::Fixed(Arc::new(Keys::Named(keys)))))
    }

    /// A key's value, without a trailing line break. An empty value counts as missing.
    pub fn get(&self, key: &str) -> Option<Bytes> {
        self.keys().get(key)
    }

    /// Like `get`, but a single file is never taken for a pair.
    pub fn whole(&self, key: &str) -> Option<Bytes> {
        let keys = self.keys();
        keys.get(if matches!(*keys, Keys::Only(_)) { "" } else { key })
    }

    /// The same allocation for as long as the content stays the same.
    pub(crate) fn keys(&self) -> Arc<Keys> {
        let (path, last) = match &*self.0 {
            Storage::Fixed(keys) => return keys.clone(),
            Storage::Mounted { path, last } => (path, last),
        };
        let reading = last.load();
        if reading.at.elapsed() < REREAD_AFTER {
            return reading.keys.clone();
        }
        let fresh = read(path);
        let keys = if fresh == *reading.keys { reading.keys.clone() } else { Arc::new(fresh) };
        last.store(Arc::new(Reading { at: Instant::now(), keys: keys.clone() }));
        keys
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

impl Keys {
    pub(crate) fn get(&self, key: &str) -> Option<Bytes> {
        let value = match self {
            Self::Absent => return None,
            Self::Named(keys) => keys.get(key)?.clone(),
            Self::Only(content) => {
                let colon = || content.iter().position(|&byte| byte == b':');
                match key {
                    "username" | "clientId" => content.slice(..colon()?),
                    "password" | "clientSecret" => content.slice(colon()? + 1..),
                    _ => content.clone(),
                }
            }
        };
        (!value.is_empty()).then_some(value)
    }
}

fn read(path: &Path) -> Keys {
    // The kubelet deletes the old version right after a swap, so a read can lose that race once.
    try_read(path).or_else(|_| try_read(path)).unwrap_or_default()
}

fn try_read(path: &Path) -> io::Result<Keys> {
    if !path.is_dir() {
        return Ok(Keys::Only(trimmed(fs::read(path)?)));
    }
    // The kubelet swaps this link; resolving it once gives every key from the same version.
    let version = path.join("..data").canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut keys = BTreeMap::new();
    for entry in fs::read_dir(version)? {
        let entry = entry?;
        if !entry.path().is_dir() {
            let key = entry.file_name().to_string_lossy().into_owned();
            keys.insert(key, trimmed(fs::read(entry.path())?));
        }
    }
    Ok(Keys::Named(keys))
}

/// Without the byte-order mark and the line ending that editors add.
fn trimmed(value: Vec<u8>) -> Bytes {
    let mut text = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&value);
    while let [rest @ .., b'\n' | b'\r'] = text {
        text = rest;
    }
    Bytes::copy_from_slice(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_file_stands_for_a_token_or_for_a_pair() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "\u{feff}ann:pass:word\r\n").unwrap();
        let secret = Secret::at(file.path().to_owned());
        assert_eq!(secret.get("token").unwrap(), "ann:pass:word");
        assert_eq!(secret.get("username").unwrap(), "ann");
        assert_eq!(secret.get("password").unwrap(), "pass:word");
        assert_eq!(secret.whole("password").unwrap(), "ann:pass:word");
    }

    #[test]
    fn an_empty_or_absent_key_is_missing() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("token"), "\n").unwrap();
        let secret = Secret::at(directory.path().to_owned());
        assert_eq!((secret.get("token"), secret.get("other")), (None, None));
        assert_eq!(Secret::at(directory.path().join("nowhere")).get("token"), None);
    }
}
