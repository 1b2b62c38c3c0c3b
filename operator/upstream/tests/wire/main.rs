//! What goes over a real socket, and what an error says about it.
#![allow(clippy::unwrap_used)]

mod mcp;
mod replies;
mod server;
mod settings;
mod transport;
