//! Turns a description of an API into a [`Catalog`] of named and rated operations.
//!
//! There are three readers: `openapi`, `mcp` and `graphql`. Each yields drafts, which are named and
//! rated alike. A fault in one operation makes that operation unsupported; an [`Error`] means that
//! the description as a whole cannot be trusted.

mod description;
mod document;
mod draft;
mod error;
mod files;
mod graphql;
mod limits;
mod mcp;
mod naming;
mod network;
mod openapi;
mod rating;
mod schema;

use countersign_contract::{Catalog, Words};

use crate::description::Description;
pub use crate::error::Error;
pub use crate::files::{bundle, from_files, from_path};
pub use crate::limits::{Limit, MAX_BYTES};
pub use crate::network::{from_graphql, from_mcp, from_url};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Goes before every tool's name.
    pub prefix: Option<String>,
    pub words: Words,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    OpenApi,
    Mcp,
    Graphql,
}

/// Reads a description of any kind that stands alone. Operations that need a sibling file are
/// unsupported.
pub fn from_bytes(bytes: &[u8], options: &Options) -> Result<Catalog, Error> {
    Description::parse(bytes, document::local_url(""))?.into_catalog(options)
}

pub fn kind_of(bytes: &[u8]) -> Result<Kind, Error> {
    Ok(Description::parse(bytes, document::local_url(""))?.kind())
}
