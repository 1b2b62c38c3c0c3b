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

pub(super) async fn follow(file: PathBuf, current: Arc<ArcSwap<Restrictions>>) {
    let mut failing = false;
    loop {
        tokio::time::sleep(REREAD).await;
        let outcome = reread(&file, &current);
        if let (Err(error), false) = (&outcome, failing) {
            tracing::warn!(%error, "keeping the last restrictions");
        }
        failing = outcome.is_err();
    }
}

fn reread(file: &Path, current: &ArcSwap<Restrictions>) -> Result<(), Error> {
    let update = read(file)?;
    if update != **current.load() {
        tracing::info!(restrictions = ?update, "the restrictions changed");
        current.store(Arc::new(update));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_that_cannot_be_read_lifts_nothing() {
        let (file, current) = (tempfile::NamedTempFile::new().unwrap(), ArcSwap::default());
        let update = |json: &str| {
            std::fs::write(&file, json).unwrap();
            (reread(file.path(), &current).is_ok(), current.load().suspended)
        };
        assert_eq!(update(r#"{"suspended": true, "denied": []}"#), (true, true));
        for broken in ["", "{}", r#"{"suspended": fal"#] {
            assert_eq!(update(broken), (false, true));
        }
        assert_eq!(update(r#"{"suspended": false, "denied": []}"#), (true, false));
    }
}
