//! What the catalog holds, and whether a turn token still speaks of it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use countersign_contract::Skill;
use serde::Serialize;
use serde_json::{Value, json};

use super::Gateway;
use super::turn::{Contract, Turn, name_hash};
use crate::auth::Caller;
use crate::executor::Tool;
use crate::refusal::{Code, Refusal};
use crate::store;

const TURN_LIFETIME: Duration = Duration::from_mins(30);
/// No tool's name holds a colon.
pub(super) const SKILL_PREFIX: &str = "skill:";

#[derive(Serialize)]
pub(super) struct PackEntry<'a> {
    pub(super) id: &'a str,
    description: &'a str,
    capabilities: usize,
}

#[derive(Serialize)]
pub(super) struct SkillEntry<'a> {
    id: String,
    description: &'a str,
    pack: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) text: Option<&'a str>,
}

impl<'a> SkillEntry<'a> {
    pub(super) fn brief(skill: &'a Skill) -> Self {
        let id = format!("{SKILL_PREFIX}{}", skill.name);
        Self { id, description: &skill.description, pack: skill.pack.as_deref(), text: None }
    }

    pub(super) fn whole(skill: &'a Skill) -> Self {
        Self { text: Some(&skill.text), ..Self::brief(skill) }
    }
}

impl Gateway {
    /// The tools that no Block, `deny` or `maxRisk` hides.
    pub(super) fn offered(&self) -> impl Iterator<Item = &Arc<Tool>> {
        let restrictions = self.executor.restrictions().current();
        self.executor.tools().iter().filter(move |tool| restrictions.allows(tool))
    }

    pub(super) fn packs(&self) -> Vec<PackEntry<'_>> {
        let mut sizes = BTreeMap::<&str, usize>::new();
        self.offered().for_each(|tool| *sizes.entry(&tool.pack).or_default() += 1);
        let entry = |(id, capabilities)| PackEntry {
            id,
            description: pack_description(&self.executor, id),
            capabilities,
        };
        sizes.into_iter().map(entry).collect()
    }

    pub(super) fn skills(&self) -> Vec<SkillEntry<'_>> {
        self.executor.skills().iter().map(SkillEntry::brief).collect()
    }

    pub(super) async fn overview(&self) -> Value {
        let integrations = self.readiness.of_all().await;
        json!({"packs": self.packs(), "skills": self.skills(), "integrations": integrations})
    }

    pub(super) fn contract(&self, tool: &Tool) -> Contract {
        Contract::new(name_hash(&tool.name), self.executor.fingerprint(tool))
    }

    /// The turn that a token proves, or a new one.
    pub(super) fn turn(&self, caller: &Caller, token: Option<&str>) -> Result<Turn, Refusal> {
        let Some(token) = token.filter(|token| !token.is_empty()) else { return Ok(Turn::begin()) };
        let retired = |code, reason: &str| {
            let remedy = "Call tools_search or tools_get without a token, and use the new one.";
            Err(Refusal::new(code, format!("{reason} {remedy}")))
        };
        let Some(turn) = Turn::open(token, &self.signer, caller.id()) else {
            let reason = "This tool_turn_token was not given to this caller here, or was altered.";
            return retired(Code::CapabilityNotFetched, reason);
        };
        if turn.expires_at <= store::now() {
            return retired(Code::ToolTurnExpired, "This turn has expired.");
        }
        if !turn.contracts().all(|contract| self.offers(contract)) {
            let reason = "A contract of this turn has changed or has left the catalog.";
            return retired(Code::CatalogChanged, reason);
        }
        Ok(turn)
    }

    /// The token of a turn that has just been given these tools' contracts.
    pub(super) fn extend(
        &self,
        caller: &Caller,
        mut turn: Turn,
        query: &str,
        tools: &[&Tool],
    ) -> String {
        turn.deliver(query, &tools.iter().map(|tool| self.contract(tool)).collect::<Vec<_>>());
        turn.expires_at = store::after(self.lifetime(|set| set.turn, TURN_LIFETIME));
        turn.seal(&self.signer, caller.id())
    }

    fn offers(&self, contract: Contract) -> bool {
        let tools = self.executor.tools();
        let names = self.names.get_or_init(|| {
            let mut names: Vec<_> =
                tools.iter().map(|tool| (name_hash(&tool.name), tool.index)).collect();
            names.sort_unstable();
            names
        });
        let name = contract.name();
        let namesakes = names[names.partition_point(|(other, _)| *other < name)..].iter();
        namesakes.take_while(|(other, _)| *other == name).any(|&(_, index)| {
            let tool = &tools[index];
            Contract::new(name, self.executor.fingerprint(tool)) == contract
                && self.executor.restrictions().current().allows(tool)
        })
    }
}

pub(super) fn pack_description<'a>(executor: &'a crate::executor::Executor, pack: &str) -> &'a str {
    let packs = executor.packs();
    let found = packs.binary_search_by(|other| other.name.as_str().cmp(pack));
    found.map_or("", |at| &packs[at].description)
}
