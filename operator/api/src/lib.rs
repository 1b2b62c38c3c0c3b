//! Countersign's Kubernetes resources, and the pure decisions over them.
//!
//! Load a [`ProductState`] from a cluster ([`cluster::load`]) or build one from a directory, and
//! [`decide`] says what is approved, what freezes and what each customer is served. The
//! controller, the command line and the console all ask this one function.

pub mod actions;
pub mod archives;
pub mod bundle;
pub mod config_maps;
pub mod decide;
pub mod decision;
pub mod departure;
pub mod ledger;
pub mod names;
pub mod provenance;
pub mod resources;
pub mod seal;
pub mod signature;
pub mod stamp;
mod state;

pub use decide::{Memo, Outcome, decide};
pub use state::{Authority, Discovered, Freshness, Named, Objects, ProductState};
