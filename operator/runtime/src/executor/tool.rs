//! One tool, and the checks that need nothing but the tool.

use std::sync::{Arc, OnceLock};

use countersign_contract::{Binding, Snapshot};
use serde_json::json;
use serde_json::value::RawValue;

use crate::arguments::Checker;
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

/// Arguments that passed the schema: the caller's own, converted where need be, with the pinned ones added.
#[derive(Clone, Debug)]
pub struct Arguments {
    json: String,
    /// Where the caller's own end.
    own_bytes: usize,
}

impl Arguments {
    pub fn as_str(&self) -> &str {
        &self.json
    }

    /// Without the pinned ones.
    pub fn own(&self) -> String {
        [&self.json[..self.own_bytes], "}"].concat()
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
        let upstream_names = match &self.binding {
            Binding::Mcp(binding) => Some(binding.upstream_names.values()),
            Binding::Http(_) | Binding::Graphql(_) => None,
        };
        let reserved = self.pins.keys().chain(upstream_names.into_iter().flatten());
        let own = self.checker()?.accept(arguments.get(), reserved)?;
        // Last, so that they also win at a backend that ignores the case of a key, as Go does.
        let unclosed = &own[..own.len() - 1];
        let both = !self.pinned.is_empty() && unclosed.trim_end() != "{";
        let json = [unclosed, if both { "," } else { "" }, &self.pinned, "}"].concat();
        Ok(Arguments { json, own_bytes: unclosed.len() })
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
        let sent = |json| tool.validate(serde_json::from_str(json).unwrap()).unwrap().json;
        assert_eq!(sent(r#"{"ORG":"globex"}"#), r#"{"ORG":"globex","org":"acme"}"#);
        assert_eq!(sent(" { } "), r#"{ "org":"acme"}"#);
    }
}
