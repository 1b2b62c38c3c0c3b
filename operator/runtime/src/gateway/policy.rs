//! Modes, quotes and who may start a root action.

use countersign_contract::Snapshot;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Gateway;
use super::run::Intent;
use super::signer::same;
use crate::auth::Caller;
use crate::refusal::{Code, Refusal};

const DEFAULT_TIER: &str = "owner";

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

    pub(super) fn choose(asked: Option<Self>, tool: &Snapshot) -> Result<Self, Refusal> {
        asked.or_else(|| Self::default_for(tool)).ok_or_else(|| {
            let message = format!(
                "{} changes something, so it needs a mode: smoke_test, dry_run or live.",
                tool.name
            );
            Refusal::new(Code::ModeRequired, message).with(json!({"supported_modes": Self::ALL}))
        })
    }
}

pub(super) fn root_tier(tool: &Snapshot) -> Option<&str> {
    tool.root.then(|| tool.root_tier.as_deref().unwrap_or(DEFAULT_TIER))
}

pub(super) fn check_person(caller: &Caller, tool: &Snapshot) -> Result<(), Refusal> {
    if !tool.root || caller.is_person() {
        return Ok(());
    }
    let message = format!(
        "{} is a root action, which needs a signed-in person. An API key or a client's own token \
         is not enough.",
        tool.name
    );
    Err(Refusal::new(Code::IdentityRequired, message))
}

pub(super) fn check_key(key: Option<&str>, tool: &Snapshot) -> Result<(), Refusal> {
    if !tool.root || key.is_some() {
        return Ok(());
    }
    let message = format!("{} is a root action. Send it with an idempotency_key.", tool.name);
    let field = json!({"path": "idempotency_key", "message": "is required for a root action"});
    Err(Refusal::new(Code::InvalidRequest, message).with(json!({"fields": [field]})))
}

/// What a live run needs beyond valid params.
pub(super) fn requirements(tool: &Snapshot) -> Vec<&'static str> {
    let priced = tool.cost.is_some();
    let all = [
        ("identity", tool.requires_user_identity || tool.root),
        ("idempotency_key", tool.root),
        ("approval", tool.root),
        ("quote", priced),
        ("max_credits", priced),
    ];
    all.into_iter().filter_map(|(name, needed)| needed.then_some(name)).collect()
}

impl Gateway {
    /// The fingerprint covers the id and the price.
    pub(super) fn quote(&self, intent: &Intent) -> String {
        let trail = &intent.trail;
        let bound =
            ["quote", &trail.turn_id, trail.descriptor.as_str(), trail.params_hash.as_str()];
        format!("quote_{}", hex::encode(self.signer.seal(&bound.map(str::as_bytes))))
    }

    pub(super) fn check_quote(
        &self,
        intent: &Intent,
        given: Option<&str>,
        ceiling: Option<u64>,
    ) -> Result<(), Refusal> {
        let Some(credits) = intent.tool.cost.map(|cost| cost.credits) else { return Ok(()) };
        let quote = self.quote(intent);
        let is_quoted = given.is_some_and(|given| same(given.as_bytes(), quote.as_bytes()));
        if is_quoted && ceiling.is_some_and(|ceiling| ceiling >= credits.into()) {
            return Ok(());
        }
        let message = format!(
            "This run costs {credits} credits. To accept, send the same params in this turn with \
             the quote from these details and max_credits of at least {credits}."
        );
        Err(Refusal::new(Code::QuoteRequired, message)
            .with(json!({"quote": quote, "credits": credits})))
    }

    pub(super) fn granted_credits(&self) -> u32 {
        self.executor.config().serving.credits.unwrap_or(0)
    }

    pub(super) async fn available_credits(&self) -> Result<i64, Refusal> {
        Ok((i64::from(self.granted_credits()) - self.store.spent().await?).max(0))
    }
}

pub(super) fn too_few_credits(credits: u32, available: i64) -> Refusal {
    let message = format!(
        "This run costs {credits} credits, and {available} are left. Ask the vendor for more."
    );
    let details: Value = json!({"credits": credits, "available": available});
    Refusal::new(Code::InsufficientCredits, message).with(details)
}
