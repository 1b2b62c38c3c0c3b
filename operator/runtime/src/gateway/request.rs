//! The gateway's own tools, and the reading of their arguments.

use std::borrow::Cow;

use countersign_contract::Schema;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::policy::Mode;
use crate::executor::Checker;
use crate::refusal::{CallRefusal, Code};

/// The gateway's entries for `tools/list`.
pub fn tools() -> Vec<Value> {
    serde_json::from_str(include_str!("tools.json")).expect("tools.json is a JSON list")
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RunRequest<'a> {
    #[serde(borrow)]
    pub(super) id: Cow<'a, str>,
    pub(super) params: Option<&'a RawValue>,
    pub(super) tool_turn_token: Option<String>,
    pub(super) mode: Option<Mode>,
    pub(super) max_credits: Option<u64>,
    pub(super) quote: Option<String>,
    pub(super) idempotency_key: Option<String>,
}

impl<'a> Request<'a> for RunRequest<'a> {
    fn is_within_bounds(&self) -> bool {
        self.idempotency_key.as_ref().is_none_or(|key| (1..=255).contains(&key.chars().count()))
    }
}

/// The arguments of one of the gateway's own tools.
pub(super) trait Request<'a>: Deserialize<'a> {
    /// What its schema says and its type does not.
    fn is_within_bounds(&self) -> bool {
        true
    }
}

/// Serde is quick, and the schema is better at saying what is wrong.
pub(super) fn parse<'a, T: Request<'a>>(
    tool: &str,
    arguments: &'a RawValue,
) -> Result<T, CallRefusal> {
    let text = arguments.get();
    let problem = match serde_json::from_str::<T>(text) {
        Ok(request) if text.starts_with('{') && request.is_within_bounds() => return Ok(request),
        Ok(_) => "a value is out of range".to_owned(),
        Err(error) => error.to_string(),
    };
    let definition = tools().into_iter().find(|definition| definition["name"] == tool);
    let schema = Schema::new(definition.unwrap_or_default()["inputSchema"].take());
    Checker::compile(&schema).expect("tools.json holds valid schemas").check(arguments)?;
    Err(CallRefusal::new(Code::InvalidRequest, format!("Invalid arguments: {problem:.200}.")))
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
