//! One tool, and the checks that need nothing but the tool.

use std::sync::{Arc, OnceLock};

use countersign_contract::Snapshot;
use serde_json::json;
use serde_json::value::RawValue;

use super::schema::Checker;
use crate::auth::Caller;
use crate::refusal::{CallRefusal, Code};

/// A snapshot without its output schema. The executor has that, and the true fingerprint.
pub struct Tool {
    /// Its place in the package.
    pub index: usize,
    snapshot: Snapshot,
    label: Arc<str>,
    /// The members of a JSON object.
    pinned: String,
    checker: OnceLock<Option<Box<Checker>>>,
}

/// Arguments that passed the schema: the caller's own text, with the pinned ones added.
#[derive(Clone, Debug)]
pub struct Arguments(String);

impl Arguments {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::ops::Deref for Tool {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

impl Tool {
    pub(super) fn new(index: usize, snapshot: Snapshot, pinned: String) -> Self {
        let label = snapshot.name.as_str().into();
        Self { index, snapshot, label, pinned, checker: OnceLock::new() }
    }

    pub(crate) fn label(&self) -> Arc<str> {
        Arc::clone(&self.label)
    }

    pub fn check_scopes(&self, caller: &Caller) -> Result<(), CallRefusal> {
        if self.scopes.iter().all(|scope| caller.holds(scope)) {
            return Ok(());
        }
        let scopes: Vec<_> = self.scopes.iter().map(String::as_str).collect();
        let message = format!("{} needs the scopes: {}.", self.name, scopes.join(", "));
        Err(CallRefusal::new(Code::InsufficientScope, message)
            .with(json!({"required_scopes": scopes})))
    }

    pub fn validate(&self, arguments: &RawValue) -> Result<Arguments, CallRefusal> {
        self.checker()?.check_without(arguments, self.pins.keys())?;
        // Last, so that they also win at a backend that ignores the case of a key, as Go does.
        let text = arguments.get();
        let unclosed = &text[..text.len() - 1];
        let both = !self.pinned.is_empty() && unclosed.trim_end() != "{";
        Ok(Arguments([unclosed, if both { "," } else { "" }, &self.pinned, "}"].concat()))
    }

    fn checker(&self) -> Result<&Checker, CallRefusal> {
        let compile = || {
            let report =
                |error: &_| tracing::error!(tool = self.name, %error, "cannot compile a schema");
            Checker::compile(&self.input_schema).inspect_err(report).ok().map(Box::new)
        };
        self.checker.get_or_init(compile).as_deref().ok_or_else(|| {
            let message =
                "This tool's schema cannot be checked, so it was not called. Tell its vendor.";
            CallRefusal::new(Code::Internal, message)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pins_come_after_whatever_the_caller_sent() {
        let snapshot = json!({
            "name": "find", "source": "shop", "description": "", "pack": "shop", "risk": "read",
            "inputSchema": {}, "requiresUserIdentity": false, "root": false,
            "binding": {"http": {"method": "GET", "basePath": "", "path": "/", "parameters": []}},
        });
        let snapshot = serde_json::from_str(&snapshot.to_string()).unwrap();
        let tool = Tool::new(0, snapshot, r#""org":"acme""#.to_owned());
        let sent = |json| tool.validate(serde_json::from_str(json).unwrap()).unwrap().0;
        assert_eq!(sent(r#"{"ORG":"globex"}"#), r#"{"ORG":"globex","org":"acme"}"#);
        assert_eq!(sent(" { } "), r#"{ "org":"acme"}"#);
    }
}
