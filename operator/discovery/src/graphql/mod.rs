//! Each Query and Mutation field of a GraphQL schema.

mod improve;
mod introspection;
mod selection;
mod types;

use apollo_compiler::Schema;
use apollo_compiler::ast::{
    self, Definition, FieldDefinition, ObjectTypeDefinition, ObjectTypeExtension, OperationType,
};
use apollo_compiler::parser::Parser;
use apollo_compiler::validation::DiagnosticList;
use countersign_contract::binding::GraphqlBinding;
use countersign_contract::graph::Graph;
use countersign_contract::{Binding, Risk};
use foldhash::HashSet;

pub(crate) use self::introspection::{INTROSPECTION, fuller_introspection, sdl_of_introspection};
use self::selection::Defaults;
use crate::Error;
use crate::document::{Document, Node};
use crate::draft::{Call, Calls, Draft, Sink};
use crate::error::Unsupported;
use crate::limits::{Limit, MAX_GRAPHQL_TOKENS, MAX_NESTING, Meter, check_operations};
use crate::rating::{Hint, Subject};
use crate::schema::{Dialect, Direction, Part, Shape, Shapes};

const KEYWORDS: [&str; 9] =
    ["directive", "enum", "extend", "input", "interface", "scalar", "schema", "type", "union"];

/// The memory of the parsed schema, and of what is derived from it.
const BYTES_PER_TOKEN: usize = 200;

/// Goes by the first line that is no comment. In YAML that would be a key and its colon.
pub(crate) fn is_sdl(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim);
    let line = lines.find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    let (word, rest) =
        line.split_at(line.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(line.len()));
    let is_description =
        line.starts_with("\"\"\"") || (line.starts_with('"') && !line.contains("\":"));
    is_description || (KEYWORDS.contains(&word) && !rest.trim_start().starts_with([':', '_', '-']))
}

struct Root<'s> {
    operation: OperationType,
    field: &'s FieldDefinition,
}

pub(crate) fn read(sdl: String, meter: &Meter, add: &mut Sink<'_>) -> Result<Graph, Error> {
    let schema = parse(sdl, meter)?;
    let roots = [OperationType::Query, OperationType::Mutation].into_iter().flat_map(|operation| {
        let kind = schema.root_operation(operation).and_then(|name| schema.types.get(name));
        kind.into_iter().flat_map(types::fields_of).map(move |field| Root { operation, field })
    });
    let roots: Vec<_> = roots.collect();
    check_operations(roots.len())?;

    types::check_names(&schema, meter)?;
    let mut graph = types::graph(&schema);
    graph.results = roots.iter().map(|root| (root.key(), root.field.ty.to_string())).collect();
    let inputs = roots.iter().map(|root| types::object(root.field.arguments.iter().map(|a| &**a)));
    let document = Document::detached(Node::map(vec![
        ("roots".into(), Node::List(inputs.collect())),
        ("types".into(), types::input_definitions(&schema)),
    ]))?;
    let mut shapes = Shapes::new(&document, Dialect::Modern, Direction::Request, meter);
    let defaults = Defaults { schema: &schema, graph: &graph, meter };
    for (root, input) in roots.iter().zip(document.root.list("roots")) {
        shapes.limit_cache();
        add(root.draft(root.call(input, &mut shapes, &defaults)))?;
    }
    Ok(graph)
}

/// Only syntax is held against a schema: real ones repeat a field or lack a directive's definition.
fn parse(sdl: String, meter: &Meter) -> Result<Schema, Error> {
    meter.hold(2 * sdl.len())?;
    let mut parser = Parser::new().recursion_limit(MAX_NESTING).token_limit(MAX_GRAPHQL_TOKENS);
    let parsed = parser.parse_ast(sdl, "schema.graphql");
    let document = parsed.map_err(|invalid| match parser.recursion_reached() {
        depth if depth > MAX_NESTING => Limit::Nesting.into(),
        _ if parser.tokens_reached() > MAX_GRAPHQL_TOKENS => Limit::Tokens.into(),
        _ => Error::Parse { syntax: "GraphQL", cause: first_problem(&invalid.errors) },
    })?;
    meter.hold(parser.tokens_reached() * BYTES_PER_TOKEN)?;
    let builder = Schema::builder().adopt_orphan_extensions().add_ast(&joined(document));
    Ok(builder.build().unwrap_or_else(|untidy| untidy.partial))
}

/// Schemas that are put together from modules define `Query` in each. The later ones extend it.
fn joined(mut document: ast::Document) -> ast::Document {
    let mut defined = HashSet::default();
    for definition in &mut document.definitions {
        if let Definition::ObjectTypeDefinition(object) = definition
            && !defined.insert(object.name.clone())
        {
            let ObjectTypeDefinition { name, implements_interfaces, directives, fields, .. } =
                ObjectTypeDefinition::clone(object);
            let extension = ObjectTypeExtension { name, implements_interfaces, directives, fields };
            *definition = Definition::ObjectTypeExtension(extension.into());
        }
    }
    document
}

/// `mutation { users { purge } }`. A mere result may be named so too, but takes no arguments.
fn groups_mutations(schema: &Schema, kind: &str) -> bool {
    let fields = schema.types.get(kind).map(types::fields_of).unwrap_or_default();
    let takes_arguments = fields.iter().any(|field| !field.arguments.is_empty());
    kind.ends_with("Mutations") || (kind.ends_with("Mutation") && takes_arguments)
}

fn first_problem(problems: &DiagnosticList) -> String {
    let Some(problem) = problems.iter().next() else { return String::new() };
    match problem.line_column_range() {
        Some(place) => format!("{} at line {}", problem.error, place.start.line),
        None => problem.error.to_string(),
    }
}

impl<'s> Root<'s> {
    fn key(&self) -> String {
        format!("{} {}", self.operation.name(), self.field.name)
    }

    fn draft(&self, call: Result<Calls, Unsupported>) -> Draft {
        let hint = match self.operation {
            OperationType::Query => (Risk::Read, "it is a query"),
            _ => (Risk::Write, "it is a mutation"),
        };
        let subject = Subject {
            id: Some(self.field.name.to_string()),
            hint: Hint(Some(hint)),
            details: self.field.description.as_deref().unwrap_or_default().trim().to_owned(),
            ..Subject::default()
        };
        Draft { key: self.key(), subject, tag: None, call }
    }

    fn call<'d>(
        &self,
        input: &'d Node,
        shapes: &mut Shapes<'d>,
        defaults: &Defaults<'s>,
    ) -> Result<Calls, Unsupported> {
        let result = self.field.ty.inner_named_type();
        if !defaults.schema.is_output_type(&self.field.ty) {
            return Err(Unsupported::Dangling(format!("the type {result}")));
        }
        if self.operation == OperationType::Mutation && groups_mutations(defaults.schema, result) {
            return Err(Unsupported::Malformed(format!(
                "the fields of {result} are further mutations, which selecting them would run"
            )));
        }
        let select = |fields| defaults.graph.select(&self.field.ty.to_string(), fields);
        let fields = defaults.fields(result);
        let selection =
            select(&fields).map_err(|error| Unsupported::Malformed(error.to_string()))?;
        let with_aliases = defaults.with_aliases(result, &fields);
        let fuller = (with_aliases != fields).then(|| select(&with_aliases).ok()).flatten();
        let root = shapes.edge(Some(input));
        let object = Shape::clone(&*shapes.get(root.id)?);
        let arguments = Part::Named(object.properties().cloned().unwrap_or_default());
        let input =
            shapes.input(object.with("properties", arguments)).map_err(|why| match why {
                Unsupported::Dangling(reference) => {
                    let name = reference.trim_start_matches("#/types/").trim_end_matches('?');
                    Unsupported::Dangling(format!("the type {name}"))
                }
                other => other,
            })?;
        let field = self.field.name.to_string();
        let binding = GraphqlBinding { head: self.head(), field, selection: selection.text };
        let call =
            Call { input, output: Some(selection.schema), binding: Binding::Graphql(binding) };
        Ok(improve::calls(call, fuller))
    }

    /// An argument with a default may be left out, so its variable must allow that.
    fn head(&self) -> String {
        let mut arguments: Vec<_> = self.field.arguments.iter().collect();
        arguments.sort_by_key(|argument| argument.name.as_str());
        let (variables, passed): (Vec<_>, Vec<_>) = (arguments.into_iter())
            .map(|argument| {
                let (name, kind) = (&argument.name, (*argument.ty).clone());
                let kind = if argument.is_required() { kind } else { kind.nullable() };
                (format!("${name}: {kind}"), format!("{name}: ${name}"))
            })
            .unzip();
        let list = |all: Vec<String>| {
            if all.is_empty() { String::new() } else { format!("({})", all.join(", ")) }
        };
        format!(
            "{}{} {{ {}{}",
            self.operation.name(),
            list(variables),
            self.field.name,
            list(passed)
        )
    }
}
