//! The levers of an incident, re-read while the runtime serves.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use countersign_contract::config::Restrictions;

const REREAD: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the restrictions in {0:?}: {1}")]
    Read(PathBuf, #[source] std::io::Error),
    #[error("the restrictions in {0:?} do not parse: {1}")]
    Parse(PathBuf, #[source] serde_json::Error),
}

pub(super) fn read(file: &Path) -> Result<Restrictions, Error> {
    let json = std::fs::read(file).map_err(|error| Error::Read(file.to_owned(), error))?;
    serde_json::from_slice(&json).map_err(|error| Error::Parse(file.to_owned(), error))
}

/// An update that cannot be read lifts nothing: the last good one stands.
pub(super) async fn follow(file: PathBuf, current: Arc<ArcSwap<Restrictions>>) {
    let mut failing = false;
    loop {
        tokio::time::sleep(REREAD).await;
        let update = read(&file);
        match &update {
            Ok(update) if *update != **current.load() => {
                tracing::info!(restrictions = ?update, "the restrictions changed");
                current.store(Arc::new(update.clone()));
            }
            Err(error) if !failing => tracing::warn!(%error, "keeping the last restrictions"),
            _ => {}
        }
        failing = update.is_err();
    }
}
