//! What a Capability changes about its operation.

mod arguments;
mod fields;
pub mod graph;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::fields::Fields;
use crate::schema::any_json;
use crate::{Binding, Catalog, Cost, Operation, RESERVED_TOOL_NAMES, Risk, Snapshot};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Curation {
    /// The name that agents see. Defaults to the operation's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[A-Za-z0-9_-]{1,64}$"))]
    pub tool_name: Option<String>,
    /// Replaces the operation's description.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Arguments that agents may not choose, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: BTreeMap<String, ArgumentRule>,
    /// Trims the reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response: Option<ResponseRule>,
    /// Its group in the catalog. Defaults to the OpenAPI tag, else the Source's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pack: Option<String>,
    /// Scopes that a caller must hold, all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// Makes a live call cost credits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// Makes a call return a run id at once.
    #[serde(rename = "async", default, skip_serializing_if = "Option::is_none")]
    pub is_async: Option<bool>,
    /// A template for the page where a person can see the result, such as
    /// `https://shop.example/orders/{result.id}`. `{params.NAME}` takes an argument.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub web_url: Option<String>,
    /// Raises the risk. It cannot lower it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risk: Option<Risk>,
    /// Requires a verified user where the rules do not. `false` changes nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requires_user_identity: Option<bool>,
    /// Makes it a root action where the rules do not. `false` changes nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<bool>,
    /// The tier of `auth.oidc.tiers` whose members approve it as a root action. Defaults to `owner`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_tier: Option<String>,
}

/// Exactly one of `value`, `from` and `hidden`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct ArgumentRule {
    /// Always send this value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_json")]
    pub value: Option<Value>,
    /// Send the value under this key of each Installation's `values`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Never send it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResponseRule {
    /// The fields to keep, as dotted paths such as `user.login`. Lists are looked through.
    #[schemars(length(min = 1))]
    pub fields: Vec<String>,
}

/// Each message names the remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CurationError {
    #[error("the operation is unsupported: {0}")]
    Unsupported(String),
    #[error("the tool name {0:?} is reserved for the catalog gateway; set another in toolName")]
    ReservedName(String),
    #[error("the operation has no argument {name:?}; in arguments, name one of: {known}")]
    UnknownArgument { name: String, known: String },
    #[error("give argument {0:?} exactly one of value, from and hidden")]
    AmbiguousRule(String),
    #[error("arguments names {0:?} twice, once as the description spells it; keep one")]
    RepeatedArgument(String),
    #[error("argument {0:?} is required, so it cannot be hidden; pin it with value or from")]
    HiddenRequired(String),
    #[error(
        "argument {0:?} is part of a rule across several arguments, which a pin would escape; \
         hide it or leave it to the agent"
    )]
    EntangledArgument(String),
    #[error("the value of argument {name:?} does not fit its schema: {problem}; correct the value")]
    InvalidValue { name: String, problem: String },
    #[error("{0:?} in response.fields is not a dotted path; write it like user.login")]
    MalformedField(String),
    #[error("the selection is over the limit of 200,000 fields and enum values; name fewer fields")]
    SelectionTooLarge,
    #[error("the reply has no field {path:?}; correct response.fields (fields there: {known})")]
    UnknownField { path: String, known: String },
}

/// Names for a message, as many as a condition has room for.
fn listed<'n>(names: impl Iterator<Item = &'n String>) -> String {
    const SHOWN: usize = 40;
    let names: BTreeSet<_> = names.map(String::as_str).collect();
    let more = (names.len() > SHOWN).then_some("…");
    let none = names.is_empty().then_some("none");
    names.into_iter().take(SHOWN).chain(more).chain(none).collect::<Vec<_>>().join(", ")
}

impl Curation {
    pub(crate) fn with_arguments_renamed(
        &self,
        names: &BTreeMap<String, String>,
    ) -> Result<Self, CurationError> {
        let mut arguments = BTreeMap::new();
        for (name, rule) in &self.arguments {
            let name = names.get(name).unwrap_or(name);
            if arguments.insert(name.clone(), rule.clone()).is_some() {
                return Err(CurationError::RepeatedArgument(name.clone()));
            }
        }
        Ok(Self { arguments, ..self.clone() })
    }

    /// A Capability may name an argument as the description does, or by its safe name.
    fn with_safe_names(&self, names: &BTreeMap<String, String>) -> Result<Self, CurationError> {
        let mut curation = self.with_arguments_renamed(names)?;
        if let Some(template) = &mut curation.web_url {
            for (own, safe) in names {
                for (open, close) in [("{", '}'), ("{", '.'), ("{params.", '}'), ("{params.", '.')]
                {
                    let [from, to] = [own, safe].map(|name| format!("{open}{name}{close}"));
                    *template = template.replace(&from, &to);
                }
            }
        }
        Ok(curation)
    }
}

impl Catalog {
    /// What would ship for one of this catalog's operations. `name` is the tool's name unless the
    /// curation gives another: an approved capability keeps its name when its operation's changes.
    pub fn snapshot(
        &self,
        source: &str,
        name: &str,
        operation: &Operation,
        curation: &Curation,
    ) -> Result<Snapshot, CurationError> {
        let mut binding =
            operation.binding().map_err(|why| CurationError::Unsupported(why.to_owned()))?;
        let curation = &curation.with_safe_names(&operation.safe_names())?;
        let name = curation.tool_name.as_deref().unwrap_or(name).to_owned();
        if RESERVED_TOOL_NAMES.contains(&name.as_str()) {
            return Err(CurationError::ReservedName(name));
        }
        let pack = curation.pack.as_deref().or(operation.tag.as_deref()).unwrap_or(source);
        let (input_schema, pins) =
            arguments::apply(&operation.input_schema(), &curation.arguments)?;
        arguments::withhold_hidden(&mut binding, &curation.arguments);
        let risk = operation.risk.max(curation.risk.unwrap_or(Risk::Read));
        let mut snapshot = Snapshot {
            name,
            source: source.to_owned(),
            description: curation.description.as_ref().unwrap_or(&operation.description).clone(),
            pack: pack.to_owned(),
            input_schema,
            output_schema: operation.output_schema(),
            risk,
            requires_user_identity: operation.requires_user_identity
                || curation.requires_user_identity == Some(true),
            root: operation.root || curation.root == Some(true),
            root_tier: curation.root_tier.clone(),
            scopes: curation.scopes.iter().cloned().collect(),
            cost: curation.cost,
            is_async: curation.is_async == Some(true),
            web_url: curation.web_url.clone(),
            pins,
            response_fields: BTreeSet::new(),
            budgeted: operation.budgeted && !risk.mutates(),
            binding,
        };
        if let Some(response) = curation.response.as_ref().filter(|rule| !rule.fields.is_empty()) {
            self.trim(&mut snapshot, &operation.key, &Fields::parse(&response.fields)?)?;
        }
        Ok(snapshot)
    }

    /// A GraphQL backend is asked for just those fields. Any other reply is trimmed on arrival.
    fn trim(
        &self,
        snapshot: &mut Snapshot,
        key: &str,
        fields: &Fields,
    ) -> Result<(), CurationError> {
        snapshot.response_fields = fields.paths().into_iter().collect();
        let result = self.graph().and_then(|graph| Some((graph, graph.results.get(key)?)));
        if let (Binding::Graphql(binding), Some((graph, result))) = (&mut snapshot.binding, result)
        {
            let fields = graph.with_aliases(result, fields);
            let selection = graph.select(result, &fields)?;
            snapshot.response_fields = fields.paths().into_iter().collect();
            binding.selection = selection.text;
            snapshot.output_schema = Some(selection.schema);
        } else if let Some(schema) = &mut snapshot.output_schema {
            *schema = fields.trim(schema)?;
        }
        Ok(())
    }
}
