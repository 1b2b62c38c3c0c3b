use std::path::PathBuf;

use crate::limits::{Limit, MAX_PARTS};

/// Why a whole description was refused. Each message names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}; check the path and its permissions", path.display())]
    Read { path: PathBuf, cause: std::io::Error },
    #[error("there is no {0}; create it, or correct the reference")]
    Find(String),
    #[error("spec.backend cannot be used: {}", .0.detail())]
    Connect(countersign_upstream::Error),
    #[error("there is no key {key:?}; name one of {present:?}")]
    FindKey { key: String, present: Vec<String> },
    #[error("the description's address is not a URL: {0}; give an http or https URL")]
    ParseUrl(url::ParseError),
    #[error("{step} failed: {}; check the URL, the server and the discovery credential", cause.detail())]
    Fetch { step: &'static str, cause: countersign_upstream::Error },
    #[error("the description is gzip that is damaged or cut short ({0}); compress it again")]
    Decompress(std::io::Error),
    #[error("the description is not text in UTF-8 or UTF-16; save it as UTF-8")]
    Decode,
    #[error(
        "the description is not valid {syntax}: {cause}; correct it, or check that it is whole"
    )]
    Parse { syntax: &'static str, cause: String },
    #[error(
        "this is not an OpenAPI or Swagger document, a tools/list result or a GraphQL schema; \
         give the description itself, not a page that shows it"
    )]
    Recognise,
    #[error("version {0} is not Swagger 2.0 or OpenAPI 3; convert the description to one of them")]
    Version(String),
    #[error("{0}")]
    Limit(#[from] Limit),
    #[error("the description holds no operation; check that it is the right file, and whole")]
    Empty,
    #[error("the description looks cut short: {0}; give the whole of it")]
    CutShort(String),
    #[error("the description needs the file {file}, which is unusable: {cause}")]
    ReadSibling { file: String, cause: String },
    #[error("no thread could be started ({0}); allow the process more threads or memory")]
    Spawn(std::io::Error),
    #[error("discovery was interrupted ({0}); try again")]
    Interrupted(#[from] tokio::task::JoinError),
}

/// Why one operation cannot be called. The rest of its description stands.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Unsupported {
    #[error("it refers to {0}, which the description does not hold")]
    Dangling(String),
    #[error("it refers to the file {file}, which {why}")]
    AbsentFile { file: String, why: &'static str },
    /// The file may be whole on the next try, so this one fails the whole description.
    #[error("it refers to the file {file}, which is unusable: {cause}")]
    BrokenFile { file: String, cause: String },
    #[error("its reference to {0} never reaches a definition")]
    Circular(String),
    #[error(
        "it is served by {0}, not by the description's own server; give it a Source of its own, \
         from a description that names that server first"
    )]
    OtherServer(String),
    #[error("one of its schemas is over the limit of 4 MiB, or of 64 MiB once parsed")]
    TooLarge,
    #[error("it is over the limit of 50,000 {0}")]
    TooMany(&'static str),
    /// It fails the whole description.
    #[error("{0}")]
    Limit(#[from] Limit),
    #[error("{0}")]
    Malformed(String),
}

impl Unsupported {
    pub(crate) fn if_too_many(count: usize, of: &'static str) -> Result<(), Self> {
        if count > MAX_PARTS { Err(Self::TooMany(of)) } else { Ok(()) }
    }
}
