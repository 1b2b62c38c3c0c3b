//! Delivers stops to the pods, and finds out whether they have arrived.
//!
//! A stop is a Block, `deny`, `maxRisk` or `suspend`. It must not wait on any other write, so the
//! [`Enforcer`] is a task of its own beside the reconciler. It only ever adds restrictions. The
//! reconciler lifts them, once that is recorded. [`Stops`] is what the two share.
//!
//! ```text
//! Block, Installation ─▶ enforcer ─▶ ConfigMap <customer>-restrictions ─▶ kubelet ─▶ pod
//!                           ▲                                                         │
//!                           └──────────── "this is what I enforce" ───────────────────┘
//! ```

pub(crate) mod config_map;
mod delivery;
mod enforcer;
mod shared;
#[cfg(test)]
mod tests;

pub(crate) use self::enforcer::Enforcer;
pub(crate) use self::shared::{Confirmation, Stops};
