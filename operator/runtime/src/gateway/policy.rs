//! Modes, and who may start a root action.

use countersign_contract::Snapshot;
use countersign_contract::config::DEFAULT_TIER;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::auth::Caller;
use crate::refusal::{CallRefusal, Code};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Mode {
    SmokeTest,
    DryRun,
    Live,
}

impl Mode {
    pub(super) const ALL: [Self; 3] = [Self::SmokeTest, Self::DryRun, Self::Live];

    pub(super) fn default_for(tool: &Snapshot) -> Option<Self> {
        (!tool.risk.mutates() && !tool.root).then_some(Self::Live)
    }

    pub(super) fn choose(asked: Option<Self>, tool: &Snapshot) -> Result<Self, CallRefusal> {
        asked.or_else(|| Self::default_for(tool)).ok_or_else(|| {
            let message = format!(
                "{} changes something, so it needs a mode: smoke_test, dry_run or live.",
                tool.name
            );
            CallRefusal::new(Code::ModeRequired, message)
                .with(json!({"supported_modes": Self::ALL}))
        })
    }
}

pub(super) fn root_tier(tool: &Snapshot) -> Option<&str> {
    tool.root.then(|| tool.root_tier.as_deref().unwrap_or(DEFAULT_TIER))
}

pub(super) fn check_person(caller: &Caller, tool: &Snapshot) -> Result<(), CallRefusal> {
    if !tool.root || caller.is_person() {
        return Ok(());
    }
    let message = format!(
        "{} is a root action, which needs a signed-in person. An API key or a client's own token \
         is not enough.",
        tool.name
    );
    Err(CallRefusal::new(Code::IdentityRequired, message))
}

pub(super) fn check_key(key: Option<&str>, tool: &Snapshot) -> Result<(), CallRefusal> {
    if !tool.root || key.is_some() {
        return Ok(());
    }
    let message = format!("{} is a root action. Send it with an idempotency_key.", tool.name);
    let field = json!({"path": "idempotency_key", "message": "is required for a root action"});
    Err(CallRefusal::new(Code::InvalidRequest, message).with(json!({"fields": [field]})))
}

/// Clients call `tools_read` without asking their user, so it neither changes nor spends anything.
pub(super) fn check_free_read(tool: &Snapshot) -> Result<(), CallRefusal> {
    if Mode::default_for(tool).is_some() && tool.cost.is_none() {
        return Ok(());
    }
    let message = format!("{} is not a read that costs nothing. Run it with tools_run.", tool.name);
    Err(CallRefusal::new(Code::Forbidden, message))
}

/// What a live run needs beyond valid params.
pub(super) fn requirements(tool: &Snapshot, requires_person: bool) -> Vec<&'static str> {
    let priced = tool.cost.is_some();
    let all = [
        ("identity", requires_person || tool.root),
        ("idempotency_key", tool.root),
        ("approval", tool.root),
        ("quote", priced),
        ("max_credits", priced),
    ];
    all.into_iter().filter_map(|(name, needed)| needed.then_some(name)).collect()
}
