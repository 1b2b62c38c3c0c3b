//! The result of each check.

use anyhow::Result;
use serde::Serialize;

use crate::output::{Table, explain};

#[derive(Default, Serialize)]
pub(super) struct Findings {
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: String,
    result: Grade,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Grade {
    Ok,
    Warning,
    Skipped,
    Failed,
}

impl Findings {
    pub(super) fn failures(&self) -> usize {
        self.checks.iter().filter(|check| check.result == Grade::Failed).count()
    }

    pub(super) fn has_passed(&self, name: &str) -> bool {
        self.checks.iter().any(|check| check.name == name && check.result == Grade::Ok)
    }

    pub(super) fn add(&mut self, name: &str, result: Grade, message: impl Into<String>) {
        self.checks.push(Check { name: name.to_owned(), result, message: message.into() });
    }

    pub(super) fn check(&mut self, name: &str, result: Result<String>) {
        match result {
            Ok(message) => self.add(name, Grade::Ok, message),
            Err(error) => self.add(name, Grade::Failed, explain(&error)),
        }
    }

    pub(super) fn print(&self) {
        let mut table = Table::new(["CHECK", "RESULT", "MESSAGE"]);
        for Check { name, result, message } in &self.checks {
            table.row([name, serde_json::json!(result).as_str().unwrap_or_default(), message]);
        }
        table.print();
    }
}
