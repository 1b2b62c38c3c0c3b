//! One customer's server: one frozen package, over MCP and REST.
//!
//! Each module uses only those below it:
//!
//! | Module | Job |
//! |---|---|
//! | [`server`] | listens, authenticates and rate limits |
//! | `mcp` | the MCP endpoint |
//! | [`gateway`] | the catalog and its run policies, over MCP and REST |
//! | [`executor`] | the one way from a caller to a backend, and the restrictions on it |
//! | [`store`], [`search`], [`telemetry`] | state, ranking, and the log, metrics and traces |
//! | [`results`] | what a call gives back, and the cutting of a long one |
//! | `arguments`, [`auth`] | what a call may hold, and who makes it |
//! | `address`, `secrets`, [`refusal`] | what all of them share |

mod address;
mod arguments;
pub mod auth;
pub mod executor;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
pub mod gateway;
mod mcp;
pub mod refusal;
pub mod results;
pub mod search;
mod secrets;
pub mod server;
pub mod store;
pub mod telemetry;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use server::{Error, Options, run, serve};

/// No lock here guards state that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn random<const LENGTH: usize>() -> [u8; LENGTH] {
    let mut bytes = [0; LENGTH];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
