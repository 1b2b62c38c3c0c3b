//! The catalog gateway: an agent finds a capability by outcome, receives its contract, and may run
//! only what it was given, under that contract's policy.
//!
//! MCP and REST both come through [`Gateway::call_tool`].

mod answer;
mod approval;
mod catalog;
mod descriptor;
mod durable;
mod evidence;
mod find;
#[cfg(any(fuzzing, test))]
pub(crate) mod fuzzing;
mod housekeeping;
mod params;
mod policy;
mod readiness;
mod rest;
mod run;
mod runs;
mod signer;
mod turn;
mod web_url;
mod worker;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use countersign_contract::Schema;
use countersign_contract::config::Lifetimes;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::readiness::Readiness;
use self::signer::Signer;
use self::turn::NameHash;
use crate::auth::{Caller, Oidc};
use crate::executor::{Checker, Executor};
use crate::outcome::Outcome;
use crate::refusal::{Code, Refusal};
use crate::search::Index;
use crate::store::{self, Journal, Store};
use crate::telemetry::Record;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the Secret {0:?} holds no signing key; delete it, so that a new one is generated")]
    ReadSigningKey(String),
}

pub struct Context {
    pub executor: Arc<Executor>,
    pub oidc: Option<Arc<Oidc>>,
    /// A drain waits for these.
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
}

pub struct Gateway {
    executor: Arc<Executor>,
    oidc: Option<Arc<Oidc>>,
    tasks: TaskTracker,
    stopping: CancellationToken,
    signer: Signer,
    store: Arc<Store>,
    journal: Arc<Journal>,
    readiness: Readiness,
    /// Each tool's place in the package, sorted by the hash that turn tokens know it by.
    names: OnceLock<Vec<(NameHash, usize)>>,
    /// The tools in the package's order, then the skills.
    index: OnceCell<Index>,
}

/// The gateway's entries for `tools/list`.
pub fn tools() -> Vec<Value> {
    serde_json::from_str(include_str!("tools.json")).expect("tools.json is a JSON list")
}

impl Gateway {
    pub fn new(context: Context) -> Result<Arc<Self>, Error> {
        let Context { executor, oidc, tasks, stopping } = context;
        let config = executor.config();
        let key = executor.secret(&config.signing_key, "token").get();
        let key = key.ok_or_else(|| Error::ReadSigningKey(config.signing_key.name.clone()))?;
        let store = Arc::new(Store::new(config));
        let gateway = Arc::new(Self {
            signer: Signer::new(&key, &config.installation_id),
            journal: Journal::new(Arc::clone(&store), tasks.clone(), stopping.clone()),
            readiness: Readiness::new(&executor),
            names: OnceLock::new(),
            index: OnceCell::new(),
            executor,
            oidc,
            tasks,
            stopping,
            store,
        });
        gateway.start_housekeeping();
        Ok(gateway)
    }

    pub async fn call_tool(
        self: &Arc<Self>,
        caller: &Caller,
        name: &str,
        arguments: &RawValue,
        record: &mut Record,
    ) -> Result<Outcome, Refusal> {
        record.note("action", name);
        // Boxed, so that a run does not carry the state of the other four around.
        match name {
            "tools_run" => self.run(caller, parse(name, arguments)?, record).await,
            "tools_search" => Box::pin(self.search(caller, parse(name, arguments)?, record)).await,
            "tools_get" => Box::pin(self.get(caller, parse(name, arguments)?, record)).await,
            "runs_get" => Box::pin(self.read_run(caller, parse(name, arguments)?)).await,
            "runs_cancel" => Box::pin(self.cancel_run(caller, parse(name, arguments)?)).await,
            _ => Err(Refusal::unknown_tool(name)),
        }
    }

    fn lifetime(
        &self,
        setting: fn(Lifetimes) -> Option<countersign_contract::Duration>,
        default: Duration,
    ) -> Duration {
        self.executor.config().serving.lifetimes.and_then(setting).map_or(default, |time| time.0)
    }
}

/// The arguments of one of the gateway's own tools.
trait Request<'a>: Deserialize<'a> {
    /// What its schema says and its type does not.
    fn is_within_bounds(&self) -> bool {
        true
    }
}

/// Serde is quick, and the schema is better at saying what is wrong.
fn parse<'a, T: Request<'a>>(tool: &str, arguments: &'a RawValue) -> Result<T, Refusal> {
    let text = arguments.get();
    let problem = match serde_json::from_str::<T>(text) {
        Ok(request) if text.starts_with('{') && request.is_within_bounds() => return Ok(request),
        Ok(_) => "a value is out of range".to_owned(),
        Err(error) => error.to_string(),
    };
    let definition = tools().into_iter().find(|definition| definition["name"] == tool);
    let schema = Schema::new(definition.unwrap_or_default()["inputSchema"].take());
    Checker::compile(&schema).expect("tools.json holds valid schemas").check(arguments)?;
    Err(Refusal::new(Code::InvalidRequest, format!("Invalid arguments: {problem:.200}.")))
}

impl From<store::Error> for Refusal {
    fn from(error: store::Error) -> Self {
        let reason = if let store::Error::Configure = error {
            "this installation has none. Ask its vendor to set one up"
        } else {
            // The cause may name the database, so it goes to the log alone.
            tracing::warn!(%error, "a call was refused for want of the store");
            "that is not available. Try again shortly"
        };
        Self::new(Code::ProviderNotReady, format!("This needs the runtime's store, and {reason}."))
            .with(serde_json::json!({"dependency": "store"}))
    }
}

#[cfg(test)]
mod tests {
    use countersign_contract::RESERVED_TOOL_NAMES;

    use super::*;

    #[test]
    fn the_listed_tools_are_the_reserved_ones() {
        let names: Vec<_> = tools().into_iter().map(|tool| tool["name"].clone()).collect();
        assert_eq!(names, RESERVED_TOOL_NAMES);
    }
}
