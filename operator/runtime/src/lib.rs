//! One customer's server.

pub mod gateway;
pub mod search;
pub mod store;
