//! Prints an introspection result as SDL, so that both are read by the same code.

use serde_json::Value;

use crate::Error;
use crate::document::{Node, Parser};

pub(crate) const INTROSPECTION: &str = include_str!("introspection.graphql");

const BUILT_IN_SCALARS: [&str; 5] = ["Boolean", "Float", "ID", "Int", "String"];

/// The query to ask next, if the answer to [`INTROSPECTION`] shows that the server can deprecate
/// arguments. It leaves those out unless asked, and any other server refuses the asking.
pub(crate) fn fuller_introspection(answer: &[u8]) -> Option<String> {
    fn named<'n>(list: &'n [Node], name: &str) -> Option<&'n Node> {
        list.iter().find(|part| part.text("name") == Some(name))
    }
    let answer = Parser::default().tree(str::from_utf8(answer).ok()?).ok()?;
    for (kind, list) in [("__Field", "args"), ("__Type", "inputFields")] {
        let kind = named(answer.get("__schema")?.list("types"), kind)?;
        named(named(kind.list("fields"), list)?.list("args"), "includeDeprecated")?;
    }
    Some(INTROSPECTION.replace(" { ...Input }", "(includeDeprecated: true) { ...Input }"))
}

/// Nothing, when it is no introspection result.
pub(crate) fn sdl_of_introspection(root: &Node) -> Option<Result<String, Error>> {
    let schema = root.get("data").unwrap_or(root).get("__schema")?;
    let sdl = print(schema).filter(|_| root.list("errors").is_empty());
    Some(sdl.ok_or_else(|| Error::CutShort("the introspection result is partial".into())))
}

fn print(schema: &Node) -> Option<String> {
    let roots = [("query", "queryType"), ("mutation", "mutationType")].map(|(operation, key)| {
        let name = schema.get(key).and_then(name);
        name.map(|name| format!("{operation}: {name} ")).unwrap_or_default()
    });
    let is_own = |kind: &&Node| {
        name(kind).is_none_or(|name| !name.starts_with("__") && !BUILT_IN_SCALARS.contains(&name))
    };
    let types = schema.get("types")?.items().iter().filter(is_own).map(definition);
    Some(format!("schema {{ {} }}\n{}", roots.concat(), types.collect::<Option<String>>()?))
}

fn definition(kind: &Node) -> Option<String> {
    let names = |key| kind.list(key).iter().map(|named| name(named).map(str::to_owned));
    let interfaces = enclosed(" implements ", names("interfaces"), " & ", "")?;
    let block = |key, member: fn(&Node) -> Option<String>| {
        enclosed(" {\n", kind.list(key).iter().map(member), "\n", "\n}")
    };
    let (keyword, rest) = match kind.text("kind")? {
        "OBJECT" => ("type", interfaces + &block("fields", field)?),
        "INTERFACE" => ("interface", interfaces + &block("fields", field)?),
        "INPUT_OBJECT" => ("input", block("inputFields", input)?),
        "ENUM" => ("enum", enclosed(" { ", names("enumValues"), " ", " }")?),
        "UNION" => ("union", enclosed(" = ", names("possibleTypes"), " | ", "")?),
        _ => ("scalar", String::new()),
    };
    Some(format!("{}{keyword} {}{rest}\n", description(kind), name(kind)?))
}

fn field(field: &Node) -> Option<String> {
    let arguments = enclosed("(", field.list("args").iter().map(input), ", ", ")")?;
    let deprecated = if field.is("isDeprecated") { " @deprecated" } else { "" };
    let kind = type_of(field.get("type")?)?;
    Some(format!("{}{}{arguments}: {kind}{deprecated}", description(field), name(field)?))
}

fn input(input: &Node) -> Option<String> {
    let default = input.text("defaultValue").map(|value| format!(" = {value}"));
    let kind = type_of(input.get("type")?)?;
    Some(format!("{}{}: {kind}{}", description(input), name(input)?, default.unwrap_or_default()))
}

fn type_of(reference: &Node) -> Option<String> {
    match reference.text("kind") {
        Some("NON_NULL") => Some(format!("{}!", type_of(reference.get("ofType")?)?)),
        Some("LIST") => Some(format!("[{}]", type_of(reference.get("ofType")?)?)),
        _ => name(reference).map(str::to_owned),
    }
}

fn name(named: &Node) -> Option<&str> {
    named.text("name").filter(|name| apollo_compiler::Name::is_valid_syntax(name))
}

/// A JSON string is a GraphQL string.
fn description(described: &Node) -> String {
    described.text("description").map(|text| format!("{} ", Value::from(text))).unwrap_or_default()
}

/// GraphQL allows no empty brackets.
fn enclosed(
    open: &str,
    members: impl Iterator<Item = Option<String>>,
    separator: &str,
    close: &str,
) -> Option<String> {
    let members = members.collect::<Option<Vec<_>>>()?;
    Some(if members.is_empty() {
        String::new()
    } else {
        [open, &members.join(separator), close].concat()
    })
}
