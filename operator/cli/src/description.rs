//! A description that is named on the command line.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use countersign_contract::Catalog;
use countersign_discovery::{self as discovery, Options};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::files;

const CONFIG_MAP_BYTES: usize = 1 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Debug)]
pub(crate) enum Address {
    File(PathBuf),
    Url(String),
}

/// A description and its sibling files, as the keys of a ConfigMap.
pub(crate) struct Packed {
    pub(crate) root: String,
    pub(crate) files: BTreeMap<String, Vec<u8>>,
}

impl FromStr for Address {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let is_url = text.starts_with("http://") || text.starts_with("https://");
        Ok(if is_url { Self::Url(text.to_owned()) } else { Self::File(text.into()) })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            // A query or a user may hold a credential.
            Self::Url(url) => match url::Url::parse(url) {
                Ok(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
                Err(_) => f.write_str("the URL"),
            },
        }
    }
}

impl Address {
    pub(crate) async fn discover(&self, options: &Options) -> Result<Catalog> {
        let catalog = match self {
            Self::File(path) => discovery::from_path(path, options),
            Self::Url(url) => discovery::from_url(url, None, options).await,
        };
        catalog.with_context(|| self.to_string())
    }
}

pub(crate) fn pack(path: &Path) -> Result<Packed> {
    let mut files = discovery::bundle(path).with_context(|| path.display().to_string())?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-._".contains(c), "_");
    let root = format!("{}.gz", name.trim_start_matches('.').trim_end_matches(".gz"));
    files.insert(root.clone(), files::read(path)?);
    for bytes in files.values_mut().filter(|bytes| !bytes.starts_with(&GZIP_MAGIC)) {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(bytes)?;
        *bytes = encoder.finish()?;
    }
    let size: usize = files.values().map(Vec::len).sum();
    ensure!(
        size <= CONFIG_MAP_BYTES,
        "{} is {} KiB when gzipped, and a ConfigMap holds 1024 KiB; put it on a web server and \
         give its URL instead",
        path.display(),
        size.div_ceil(1024)
    );
    Ok(Packed { root, files })
}
