//! Two things that generators often write, and that taken literally refuse what the API accepts.

use countersign_contract::schema::visit;
use jsonschema::{Keyword, ValidationError, ValidationOptions, Validator};
use serde_json::{Map, Value, json};

use super::pattern;
use super::tree::{Types, referent};

/// Stands for a `propertyNames` that asks for numbers.
const NUMBER_NAMES: &str = "x-number-names";

/// Rewrites a schema to say what its author meant. It needs [`with_keywords`].
pub(super) fn rewrite(schema: &mut Value) {
    let mut has_either = false;
    visit(schema, &mut |keywords| {
        has_either |= keywords.contains_key("oneOf") || keywords.contains_key("propertyNames");
    });
    if has_either {
        let root = schema.clone();
        visit(schema, &mut |keywords| {
            admit_empty_list(&root, keywords);
            admit_number_names(&root, keywords);
        });
    }
}

pub(super) fn with_keywords(options: ValidationOptions<'_>) -> ValidationOptions<'_> {
    options.with_keyword(NUMBER_NAMES, |_, rules, _| {
        Ok(Box::new(NumberNames(pattern::linear().build(rules)?)))
    })
}

/// `[]` fits every kind of list, and so is never "exactly one of" them. It is left to the first.
fn admit_empty_list(root: &Value, keywords: &mut Map<String, Value>) {
    let Some(Value::Array(branches)) = keywords.get_mut("oneOf") else { return };
    let takes_empty_list = |branch: &&mut Value| {
        let nodes = || [&**branch].into_iter().chain(referent(root, branch));
        let is_list = |node: &Value| {
            node.get("type").is_some() && Types::of_node(node).meets(Types::of_json("[]"))
        };
        let needs_items = |node: &Value| {
            node["minItems"].as_u64().is_some_and(|least| least > 0)
                || node.get("contains").is_some()
        };
        nodes().any(is_list) && !nodes().any(needs_items)
    };
    branches.iter_mut().filter(takes_empty_list).skip(1).for_each(|it| it["minItems"] = json!(1));
}

/// pydantic describes `dict[int, …]` by integer names, though every name in JSON is a string.
fn admit_number_names(root: &Value, keywords: &mut Map<String, Value>) {
    let Some(names) = keywords.get("propertyNames") else { return };
    let rules = referent(root, names).unwrap_or(names);
    let types = Types::of_node(rules);
    if types.meets(Types::INTEGER) && !types.meets(Types::STRING) {
        keywords.insert(NUMBER_NAMES.to_owned(), rules.clone());
        keywords.remove("propertyNames");
    }
}

struct NumberNames(Validator);

impl NumberNames {
    fn misfit<'a>(&self, instance: &'a Value) -> Option<&'a String> {
        let fits = |name: &str| name.parse().is_ok_and(|it| self.0.is_valid(&Value::Number(it)));
        instance.as_object()?.keys().find(|name| !fits(name))
    }
}

impl<'i> Keyword<'i> for NumberNames {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        self.misfit(instance).map_or(Ok(()), |name| {
            Err(ValidationError::custom(format!(
                "the key {name:?} is not one of the numbers allowed"
            )))
        })
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        self.misfit(instance).is_none()
    }
}
