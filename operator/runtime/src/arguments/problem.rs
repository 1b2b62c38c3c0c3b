//! What is wrong with arguments, and the refusal that lists it.

use serde::Serialize;
use serde_json::json;

use crate::refusal::{CallRefusal, Code};

const MAX_MESSAGE_BYTES: usize = 400;

/// One thing that is wrong with a value.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Problem {
    /// Such as `items.0.price`; empty for the value as a whole.
    pub(crate) path: String,
    pub(crate) message: String,
}

impl Problem {
    pub(crate) fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        let [path, message] = [path.into(), message.into()].map(|mut text| {
            text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
            text
        });
        Self { path, message }
    }

    pub(crate) fn unknown(path: &str) -> Self {
        Self::new(path, "is not a known argument")
    }
}

pub(crate) fn invalid(problems: &[Problem]) -> CallRefusal {
    let line = |Problem { path, message }: &Problem| match path.as_str() {
        "" => format!("\n- arguments: {message}"),
        path => format!("\n- {path}: {message}"),
    };
    let lines: String = problems.iter().map(line).collect();
    let message = format!("Invalid arguments. Correct them and call again:{lines}");
    CallRefusal::new(Code::InvalidRequest, message).with(json!({"fields": problems}))
}
