//! Discovery through its public API.

mod corpus;
mod curation;
mod files;
mod graphql;
mod hashes;
mod limits;
mod mcp;
mod rating;
mod requests;
mod schemas;
mod support;
