//! Refuses whatever needs the catalog gateway.

use std::sync::Arc;

use axum::Router;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::auth::{Caller, Oidc};
use crate::executor::Executor;
use crate::outcome::Outcome;
use crate::refusal::{Code, Refusal};
use crate::telemetry::Record;

pub struct Context {
    pub executor: Arc<Executor>,
    pub oidc: Option<Arc<Oidc>>,
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {}

pub struct Gateway;

pub fn tools() -> Vec<Value> {
    Vec::new()
}

impl Gateway {
    pub fn new(_: Context) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self))
    }

    pub async fn call_tool(
        &self,
        _: &Caller,
        _: &str,
        _: &RawValue,
        _: &mut Record,
    ) -> Result<Outcome, Refusal> {
        Err(Refusal::new(Code::NotFound, "There is no catalog gateway."))
    }

    pub fn api(self: &Arc<Self>) -> Router {
        Router::new()
    }

    pub fn pages(self: &Arc<Self>) -> Router {
        Router::new()
    }
}
