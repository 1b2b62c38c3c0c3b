//! Runs a command on an async runtime: one thread for most, and all cores for a server.

use anyhow::{Context, Result};

pub(super) fn wait<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

pub(super) fn wait_on_all_cores<T>(server: impl Future<Output = Result<T>>) -> Result<T> {
    allow_many_connections()?;
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let stopped = runtime.block_on(server);
    runtime.shutdown_background();
    stopped
}

/// Some container runtimes start a process with 1,024 files, fewer than a server's connections.
pub(super) fn allow_many_connections() -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)
        .map(drop)
        .context("cannot raise the limit on open files")
}
