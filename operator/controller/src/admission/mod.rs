//! The admission webhook: it stamps who decided, leaves a tombstone for what is deleted, and checks
//! that nobody gets more through the operator than they have.
//!
//! Kubernetes gives a webhook no portable way to know that its caller is the API server. So an
//! answer must be worth nothing to anybody else, and what a request says is stored is checked.

mod access;
mod references;
mod request;
mod review;
mod rights;
#[cfg(test)]
mod rights_tests;
mod server;
mod stamping;
#[cfg(test)]
mod tests;
mod tombstones;

pub(crate) use server::serve;
