//! Risk, identity and root rules. Each can only raise a verdict, and each that fires is a reason.

mod identity;
mod risk;
mod root;
mod verbs;
mod words;

use countersign_contract::{Risk, Schema, Words};

use self::verbs::Verbs;
use self::words::{Phrases, Tokens, WORDS};
use crate::naming::snake_case;

/// What the source itself says of an operation's effect.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Hint(pub(crate) Option<(Risk, &'static str)>);

impl Hint {
    pub(crate) fn of_method(method: &str) -> Self {
        Self(Some(match method {
            "GET" => (Risk::Read, "the method is GET"),
            "HEAD" => (Risk::Read, "the method is HEAD"),
            "OPTIONS" => (Risk::Read, "the method is OPTIONS"),
            "QUERY" => (Risk::Read, "the method is QUERY"),
            "POST" => (Risk::Write, "the method is POST"),
            "PUT" => (Risk::Write, "the method is PUT"),
            "PATCH" => (Risk::Write, "the method is PATCH"),
            "DELETE" => (Risk::Destructive, "the method is DELETE"),
            _ => (Risk::Write, "the method is not known to be safe"),
        }))
    }
}

/// What the rules read of an operation.
#[derive(Default)]
pub(crate) struct Subject {
    pub(crate) id: Option<String>,
    pub(crate) method: Option<String>,
    pub(crate) path: Option<String>,
    pub(crate) hint: Hint,
    pub(crate) summary: String,
    pub(crate) details: String,
    /// The descriptions of the path's parameters that name a user.
    pub(crate) path_notes: Vec<String>,
}

impl Subject {
    /// The source's own name for it, in full.
    pub(crate) fn name(&self) -> String {
        let id = self.id.as_ref().filter(|id| id.contains(|c: char| c.is_ascii_alphanumeric()));
        match (id, &self.method, &self.path) {
            (Some(id), ..) => id.clone(),
            (None, Some(method), Some(path)) => format!("{method} {path}"),
            _ => self.id.clone().unwrap_or_default(),
        }
    }

    /// The rules split it into words, and keep several lists of them.
    pub(crate) fn memory_to_rate(&self) -> usize {
        let names = [&self.id, &self.path].into_iter().flatten().map(String::len).sum::<usize>();
        64 * (names + self.summary.len()) + 16 * self.details.len()
    }

    pub(crate) fn description(&self) -> String {
        match (self.summary.as_str(), self.details.as_str()) {
            ("", "") => snake_case(&self.name()).replace('_', " "),
            (only, "") | ("", only) => only.to_owned(),
            (summary, details) if summary == details => summary.to_owned(),
            (summary, details) => format!("{summary}\n\n{details}"),
        }
    }

    fn segments(&self) -> impl DoubleEndedIterator<Item = &str> {
        let path = self.path.as_deref().unwrap_or_default().split(['?', '#']).next();
        path.unwrap_or_default().split('/').filter(|segment| !segment.is_empty())
    }

    /// Parameters after them aside.
    fn ends_in_two_literals(&self) -> bool {
        let mut steps = self.segments().rev().skip_while(|step| step.contains('{'));
        steps.nth(1).is_some_and(|step| !step.contains('{'))
    }

    /// The segments of the path that are more than a parameter, without it, from the last back.
    fn literals(&self) -> impl Iterator<Item = String> {
        let literals = self.segments().rev().map(|segment| {
            let outside = segment.split('{').map(|piece| piece.rsplit('}').next().unwrap_or(piece));
            outside.collect::<String>().trim_end_matches(".json").to_owned()
        });
        literals.filter(|literal| literal.contains(|c: char| c.is_ascii_alphabetic()))
    }
}

pub(crate) struct Rating {
    pub(crate) risk: Risk,
    pub(crate) identity: bool,
    pub(crate) root: bool,
    pub(crate) reasons: Vec<String>,
}

/// The built-in vocabulary with a product's own words.
pub(crate) struct Rules {
    destructive: Phrases,
    write: Phrases,
    identity: Phrases,
    root: Phrases,
}

impl Rules {
    pub(crate) fn with(words: &Words) -> Self {
        let Words { destructive, write, identity, root } = words.clone();
        Self {
            destructive: destructive.into(),
            write: write.into(),
            identity: identity.into(),
            root: root.into(),
        }
    }

    pub(crate) fn rate(&self, subject: &Subject, input: &Schema) -> Rating {
        let name = Tokens::of(&subject.name());
        let verbs = Verbs::of(subject);
        let findings = risk::findings(subject, &name, &verbs, self);
        let risk = findings.iter().map(|(risk, _)| *risk).max().unwrap_or(Risk::Write);
        let identity = identity::reason(subject, &name, &verbs, input, self);
        let root = risk.mutates().then(|| root::reason(subject, &name, &verbs, self)).flatten();
        let reasons = (findings.iter().map(|(risk, why)| format!("{risk}: {why}")))
            .chain(identity.iter().map(|why| format!("identity: {why}")))
            .chain(root.iter().map(|why| format!("root: {why}")));
        Rating {
            risk,
            identity: identity.is_some(),
            root: root.is_some(),
            reasons: reasons.collect(),
        }
    }
}

pub(crate) fn is_reserved_header(name: &str) -> bool {
    let name = Tokens::of(name);
    let ends_like_one = name.last().is_some_and(|word| WORDS.reserved_header_endings.has(word));
    WORDS.reserved_headers.has(name.as_str())
        || WORDS.reserved_header_words.find(&name).is_some()
        || (ends_like_one && WORDS.not_reserved_headers.find(&name).is_none())
}
