//! What the index reads of a capability or a skill.

use std::collections::BTreeMap;

use countersign_contract::{Binding, Risk, Schema, Skill, Snapshot};
use serde::Deserialize;
use serde_json::Value;

use super::lexicon::{Intent, Lexicon};
use super::text::{prose, split_summary, stems};

const DESCRIPTION_BYTES: usize = 400;
const ARGUMENT_PROSE_BYTES: usize = 120;
const SKILL_TEXT_BYTES: usize = 4096;
const CHOICES: usize = 12;

/// How much a word counts in each of [`Document::fields`].
pub(super) const FIELD_WEIGHTS: [f32; 6] = [1.0, 1.0, 0.35, 0.4, 0.35, 0.15];
/// The first fields say what the thing is; the rest only mention things.
pub(super) const TITLE_FIELDS: usize = 2;

#[derive(Default)]
pub struct Document {
    name: String,
    summary: String,
    description: String,
    place: String,
    arguments: String,
    argument_prose: String,
    action: Option<(Risk, Option<String>)>,
    /// The segments of its path. The central operations of an API have few.
    pub(super) depth: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Argument {
    description: String,
    #[serde(rename = "enum")]
    choices: Vec<Value>,
}

impl Document {
    pub fn of_tool(tool: &Snapshot, pack_description: &str) -> Self {
        let (method, path) = match &tool.binding {
            Binding::Http(http) => (Some(http.method.clone()), http.path.as_str()),
            Binding::Mcp(_) | Binding::Graphql(_) => (None, ""),
        };
        let segments = || path.split('/').filter(|segment| !segment.is_empty());
        let literals: Vec<_> = segments().filter(|segment| !segment.starts_with('{')).collect();
        let description = prose(&tool.description, DESCRIPTION_BYTES);
        let (summary, rest) = split_summary(&description);
        let mut document = Self {
            name: tool.name.clone(),
            summary: summary.to_owned(),
            description: rest.to_owned(),
            place: format!("{} {pack_description} {}", tool.pack, literals.join(" ")),
            action: Some((tool.risk, method)),
            depth: segments().count(),
            ..Self::default()
        };
        for (name, argument) in arguments(&tool.input_schema) {
            let choices = argument.choices.iter().filter_map(Value::as_str).take(CHOICES);
            document.arguments.extend(choices.chain([name.as_str()]).flat_map(|word| [word, " "]));
            document.argument_prose += &(prose(&argument.description, ARGUMENT_PROSE_BYTES) + " ");
        }
        document
    }

    pub fn of_skill(skill: &Skill) -> Self {
        Self {
            name: skill.name.clone(),
            summary: skill.description.clone(),
            description: prose(&skill.text, SKILL_TEXT_BYTES),
            place: skill.pack.clone().unwrap_or_default(),
            ..Self::default()
        }
    }

    pub(super) fn fields(&self) -> [&str; 6] {
        [
            &self.name,
            &self.summary,
            &self.description,
            &self.place,
            &self.arguments,
            &self.argument_prose,
        ]
    }

    pub(super) fn is_deprecated(&self) -> bool {
        [&self.name, &self.summary, &self.description].iter().any(|text| {
            let text = text.to_ascii_lowercase();
            text.contains("deprecated") || text.contains("legacy")
        })
    }

    /// What it does. A skill may be about anything.
    pub(super) fn intent(&self, lexicon: &Lexicon) -> Option<Intent> {
        let (risk, method) = self.action.as_ref()?;
        let verb = || {
            let name = stems(&self.name);
            // Generated names start with the method, which is no verb of the vendor's.
            let skipped = usize::from(name.first().is_some_and(|first| first == "post"));
            let in_name = (skipped..name.len()).find_map(|at| lexicon.verb_at(&name, at));
            let in_summary = lexicon.leading_verb(&stems(&self.summary)).map(|(_, intent)| intent);
            // "Use this method to…" has no telling verb, and a name often starts with a noun.
            in_summary.or(in_name).unwrap_or(Intent::CREATE | Intent::CHANGE)
        };
        Some(match (method.as_deref(), risk) {
            (Some("GET" | "HEAD"), _) | (_, Risk::Read) => Intent::READ,
            (Some("DELETE"), _) => Intent::REMOVE,
            (Some("PUT" | "PATCH"), _) => verb() | Intent::CHANGE,
            _ => verb(),
        })
    }
}

/// Reads only the top level, and takes an argument of any unusual shape for one without prose.
fn arguments(schema: &Schema) -> impl Iterator<Item = (String, Argument)> {
    #[derive(Default, Deserialize)]
    struct Top<'a> {
        #[serde(borrow)]
        properties: BTreeMap<String, &'a serde_json::value::RawValue>,
    }
    let top: Top = serde_json::from_str(schema.as_str()).unwrap_or_default();
    let read = |text: &str| serde_json::from_str(text).unwrap_or_default();
    top.properties.into_iter().map(move |(name, argument)| (name, read(argument.get())))
}
