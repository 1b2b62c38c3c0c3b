//! What goes over a real socket, and what an error says about it.
#![allow(clippy::unwrap_used)]

mod mcp;
mod server;
mod transport;
