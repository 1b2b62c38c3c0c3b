//! The restrictions in force, which follow a file while the runtime serves.
//!
//! A file that cannot be read changes nothing: the kubelet may be replacing it. A file that can be
//! read but is not understood may hold a stop from a newer operator, so it stops every call.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use countersign_contract::Snapshot;
use countersign_contract::config::{Enforcement, Restrictions};

use crate::refusal::{CallRefusal, Code};

const REREAD: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("cannot read the restrictions in {0:?}: {1}")]
pub struct Error(PathBuf, #[source] std::io::Error);

pub struct Enforcer {
    file: Option<PathBuf>,
    state: ArcSwap<State>,
}

#[derive(Default, PartialEq)]
struct State {
    restrictions: Arc<Restrictions>,
    /// Why the file is not understood.
    problem: Option<String>,
}

impl Enforcer {
    pub(super) fn start(file: Option<PathBuf>) -> Result<Arc<Self>, Error> {
        let enforcer = Arc::new(Self::read(file)?);
        tokio::spawn(Arc::clone(&enforcer).follow());
        Ok(enforcer)
    }

    /// The same allocation for as long as they stay the same.
    pub fn current(&self) -> Arc<Restrictions> {
        Arc::clone(&self.state.load().restrictions)
    }

    /// Reads the file first, so that whoever waits for a stop need not wait for the next round.
    pub fn report(&self) -> Enforcement {
        // What is in force is reported either way, and `follow` logs the error.
        let _ = self.reread();
        Enforcement::of(Restrictions::clone(&self.current()))
    }

    pub fn check_open(&self) -> Result<(), CallRefusal> {
        let state = self.state.load();
        let message = match state.problem {
            _ if !state.restrictions.suspended => return Ok(()),
            None => "This installation is suspended. Ask its vendor to resume it.",
            Some(_) => {
                "This installation is suspended, because its runtime was given a restriction that \
                 it does not know. Ask its vendor to upgrade it."
            }
        };
        Err(CallRefusal::new(Code::Suspended, message))
    }

    /// A tool that is not allowed looks like one that was never there.
    pub fn check(&self, tool: &Snapshot) -> Result<(), CallRefusal> {
        self.check_open()?;
        match self.state.load().restrictions.allows(tool) {
            true => Ok(()),
            false => Err(CallRefusal::unknown_tool(&tool.name)),
        }
    }

    fn read(file: Option<PathBuf>) -> Result<Self, Error> {
        let enforcer = Self { file, state: ArcSwap::default() };
        enforcer.reread()?;
        Ok(enforcer)
    }

    async fn follow(self: Arc<Self>) {
        let mut failing = false;
        loop {
            tokio::time::sleep(REREAD).await;
            let outcome = self.reread();
            if let (Err(error), false) = (&outcome, failing) {
                tracing::warn!(%error, "keeping the last restrictions");
            }
            failing = outcome.is_err();
        }
    }

    fn reread(&self) -> Result<(), Error> {
        let Some(file) = &self.file else { return Ok(()) };
        let json = std::fs::read(file).map_err(|error| Error(file.clone(), error))?;
        let (restrictions, problem) = match serde_json::from_slice(&json) {
            Ok(restrictions) => (restrictions, None),
            Err(error) => {
                let last = Restrictions::clone(&self.current());
                (Restrictions { suspended: true, ..last }, Some(error.to_string()))
            }
        };
        let update = State { restrictions: Arc::new(restrictions), problem };
        if update != **self.state.load() {
            match &update.problem {
                None => tracing::info!(restrictions = ?update.restrictions, "restrictions apply"),
                Some(problem) => tracing::error!(
                    ?file,
                    problem,
                    "refusing every call: this release does not understand its restrictions; \
                     run the operator's release here"
                ),
            }
            self.state.store(Arc::new(update));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const OPEN: &str = r#"{"suspended": false, "denied": ["a"]}"#;
    const NOT_UNDERSTOOD: [&str; 5] = [
        r#"{"suspended": false, "denied": [], "consent": []}"#,
        r#"{"suspended": false, "denied": [], "maxRisk": "none"}"#,
        r#"{"suspended": false, "denied": [{"pack": "a"}]}"#,
        r#"{"suspended": fal"#,
        "",
    ];

    fn given(json: &str) -> (tempfile::NamedTempFile, Enforcer) {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, json).unwrap();
        let enforcer = Enforcer::read(Some(file.path().to_owned())).unwrap();
        (file, enforcer)
    }

    #[test]
    fn what_is_not_understood_stops_every_call_from_the_start_or_later_until_it_is() {
        for json in NOT_UNDERSTOOD {
            let (file, enforcer) = given(json);
            assert!(enforcer.check_open().unwrap_err().message.contains("does not know"));
            fs::write(&file, OPEN).unwrap();
            assert!(!enforcer.report().restrictions.suspended && enforcer.check_open().is_ok());
            fs::write(&file, json).unwrap();
            let Restrictions { suspended, denied, .. } = enforcer.report().restrictions;
            assert!(suspended && denied.contains("a") && enforcer.check_open().is_err());
        }
    }

    #[test]
    fn a_file_that_is_gone_lifts_nothing_and_lets_nothing_start() {
        let (file, enforcer) = given(OPEN);
        let (path, before) = (file.path().to_owned(), enforcer.current());
        drop(file);
        assert_eq!(enforcer.report().restrictions, *before);
        assert!(Enforcer::read(Some(path)).is_err());
    }
}
