//! The gateway's own tools, and the reading of their arguments.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use countersign_contract::Schema;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::policy::Mode;
use crate::arguments::Checker;
use crate::refusal::{CallRefusal, Code};

/// By the tool's name.
static CHECKERS: LazyLock<BTreeMap<String, Checker>> = LazyLock::new(|| {
    let checker = |mut tool: Value| {
        let checker = Checker::compile(&Schema::new(tool["inputSchema"].take()));
        Some((tool["name"].as_str()?.to_owned(), checker.ok()?))
    };
    tools().into_iter().map(checker).collect::<Option<_>>().expect("tools.json holds valid schemas")
});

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
            && is_object(self.params)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadRequest<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    params: Option<&'a RawValue>,
    tool_turn_token: Option<String>,
}

impl<'a> Request<'a> for ReadRequest<'a> {
    fn is_within_bounds(&self) -> bool {
        is_object(self.params)
    }
}

impl<'a> From<ReadRequest<'a>> for RunRequest<'a> {
    fn from(ReadRequest { id, params, tool_turn_token }: ReadRequest<'a>) -> Self {
        Self {
            id,
            params,
            tool_turn_token,
            mode: None,
            max_credits: None,
            quote: None,
            idempotency_key: None,
        }
    }
}

fn is_object(params: Option<&RawValue>) -> bool {
    params.is_none_or(|params| params.get().starts_with('{'))
}

/// How a request came. Only over MCP is a long result given in parts.
#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Mcp,
    Rest,
}

/// The arguments of one of the gateway's own tools.
pub(super) trait Request<'a>: Deserialize<'a> {
    /// What its schema says and its type does not.
    fn is_within_bounds(&self) -> bool {
        true
    }
}

/// Serde is quick. The schema is better at saying what is wrong, and can convert what is only
/// misspelled, which `converted` then holds.
pub(super) fn parse<'a, T: Request<'a>>(
    tool: &str,
    arguments: &'a RawValue,
    converted: &'a mut String,
) -> Result<T, CallRefusal> {
    let read = |json: &'a str| match serde_json::from_str::<T>(json) {
        Ok(request) if json.starts_with('{') && request.is_within_bounds() => Ok(request),
        Ok(_) => Err("a value is out of range".to_owned()),
        Err(error) => Err(error.to_string()),
    };
    if let Ok(request) = read(arguments.get()) {
        return Ok(request);
    }
    *converted = CHECKERS[tool].accept(arguments.get(), [].iter())?.into_owned();
    read(converted).map_err(|problem| {
        CallRefusal::new(Code::InvalidRequest, format!("Invalid arguments: {problem:.200}."))
    })
}

#[cfg(test)]
mod tests {
    use countersign_contract::RESERVED_TOOL_NAMES;

    use super::*;

    #[test]
    fn the_listed_tools_are_the_reserved_ones_and_tools_read() {
        let mut names: Vec<_> = tools().into_iter().map(|tool| tool["name"].clone()).collect();
        names.retain(|name| name != "tools_read");
        assert_eq!(names, RESERVED_TOOL_NAMES);
    }
}
