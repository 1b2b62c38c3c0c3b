//! Turns a description of an API into a [`Catalog`] of named and rated operations.
//!
//! ```text
//! source ─ files, network ─► Fetched ─► Description ─► openapi, mcp, graphql ─► Draft
//!                                                          Catalog ◄─ rating, improve, naming
//! ```
//!
//! [`discover`] does all of it for a Source. A fault in one operation makes that operation
//! unsupported; an [`Error`] means that the description as a whole cannot be trusted.

mod description;
mod document;
mod draft;
mod error;
mod fetched;
mod files;
mod graphql;
mod improve;
mod limits;
mod mcp;
mod naming;
mod network;
mod openapi;
mod rating;
mod schema;
mod source;
mod turns;

pub use countersign_contract::READER;
use countersign_contract::{Catalog, Words};
use serde::{Deserialize, Serialize};

use crate::description::Description;
pub use crate::error::Error;
pub use crate::files::{Files, bundle, from_files, from_path};
pub use crate::limits::{Limit, MAX_BYTES};
pub use crate::network::{from_graphql, from_mcp, from_url};
pub use crate::source::{Discovery, Previous, Request, discover};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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
