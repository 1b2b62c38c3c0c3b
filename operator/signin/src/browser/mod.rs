//! The pages that a person passes through.
//!
//! ```text
//! authorize ──> consent ──> the provider ──> callback ──> choose ──> the client, with a code
//! people ─────────────────> the provider ──> callback ──> people
//! ```
//!
//! An *attempt* is one such journey. It lives in a sealed cookie, so any replica can go on with it
//! and no other browser can.

mod attempt;
pub(crate) mod authorize;
pub(crate) mod callback;
mod pages;
pub(crate) mod people;

pub(crate) const CONSENT: &str = "/oauth/consent";
pub(crate) const CALLBACK: &str = "/oauth/callback";
pub(crate) const CHOOSE: &str = "/oauth/choose";
