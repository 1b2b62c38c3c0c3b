//! Merges the schemas that a value must satisfy at once, by `allOf` or `$ref`, into one shape.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::keywords::{self, sorted};
use super::{Direction, Edge, Named, Part, Shape, Shapes};
use crate::document::Node;
use crate::error::Unsupported;

/// More schemas than this in one `allOf` family is no design but an attempt to waste time.
const MAX_MERGED: usize = 1_000;

/// The memory of one subschema's edge and slot, and of merging it with its namesakes.
const SUBSCHEMA_BYTES: usize = 400;

/// Keywords that `null` can fail whatever `type` says.
const TYPELESS_RULES: [&str; 6] = ["allOf", "anyOf", "const", "if", "not", "oneOf"];

#[derive(Default)]
struct Merge<'d> {
    shape: Shape<'d>,
    /// What would not merge.
    beside: Vec<Shape<'d>>,
    /// By keyword, the subschemas that apply together.
    single: BTreeMap<&'static str, Vec<&'d Node>>,
    named: BTreeMap<&'static str, BTreeMap<&'d str, Vec<&'d Node>>>,
    required: BTreeSet<String>,
    dependent: BTreeMap<&'d str, Vec<Value>>,
    nullable: bool,
}

impl<'d> Shapes<'d> {
    pub(super) fn translate(&mut self, nodes: &[&'d Node]) -> Result<Shape<'d>, Unsupported> {
        let family = self.family(nodes)?;
        if family.contains(&&Node::Bool(false)) {
            return Ok(Shape::default().with("not", Part::One(self.edge(None))));
        }
        let mut merge = Merge::default();
        for schema in &family {
            for (key, value) in schema.entries() {
                if self.counts(schema, key) {
                    let bytes = memory_for(key, value);
                    self.hold(bytes)?;
                    self.meter.spend(bytes / 4)?;
                    self.merge_keyword(&mut merge, &family, schema, key, value);
                }
            }
        }
        Ok(self.settle(merge))
    }

    /// The schemas themselves and all that they extend, the most specific first.
    pub(crate) fn family(&self, nodes: &[&'d Node]) -> Result<Vec<&'d Node>, Unsupported> {
        let mut family = Vec::<&Node>::new();
        let mut pending: Vec<_> = nodes.iter().rev().copied().collect();
        while let Some(schema) = pending.pop() {
            self.meter.spend(family.len())?;
            if is_among(schema, &family) {
                continue;
            }
            if family.len() == MAX_MERGED {
                let why = format!("one of its schemas combines over {MAX_MERGED} others");
                return Err(Unsupported::Malformed(why));
            }
            family.push(schema);
            if let Some(reference) = schema.text("$ref") {
                self.document.resolve(schema)?;
                pending.push(self.document.target(reference)?);
            }
            if self.counts(schema, "allOf") {
                pending.extend(schema.list("allOf").iter().filter(|m| !super::says_nothing(m)));
            }
        }
        Ok(family)
    }

    fn merge_keyword(
        &mut self,
        merge: &mut Merge<'d>,
        family: &[&'d Node],
        schema: &'d Node,
        key: &str,
        value: &'d Node,
    ) {
        match (key, value) {
            ("nullable" | "x-nullable", _) => merge.nullable |= schema.is(key),
            ("required", _) => {
                merge.required.extend(value.items().iter().filter_map(Node::spelling))
            }
            ("properties", _) => {
                merge.name_all("properties", value);
                // Before draft 4, and in many a Swagger file since, a field says so itself.
                let required = value.entries().iter().filter(|(_, field)| field.is("required"));
                merge.required.extend(required.map(|(name, _)| name.to_string()));
            }
            ("patternProperties", _) => merge.name_all("patternProperties", value),
            ("dependencies" | "dependentRequired" | "dependentSchemas", _) => merge.depend(value),
            ("anyOf" | "oneOf", _) => self.merge_alternatives(merge, family, schema, key),
            ("not", _) => {
                let negated = Part::One(self.edge(Some(value)));
                merge.set_or_keep_beside("not", negated);
            }
            ("if", _) => self.merge_condition(merge, schema),
            ("pattern", Node::Text(pattern)) => self.merge_pattern(merge, pattern),
            ("items" | "prefixItems", Node::List(items)) if !items.is_empty() => {
                let items = items.iter().map(|item| self.edge(Some(item))).collect();
                merge.set_or_keep_beside("prefixItems", Part::List(items));
            }
            _ => match single_subschema(schema, key) {
                Some(keyword) => merge.single.entry(keyword).or_default().push(value),
                None => merge.beside.extend(keywords::narrow(&mut merge.shape, schema, key, value)),
            },
        }
    }

    fn merge_pattern(&mut self, merge: &mut Merge<'d>, written: &str) {
        match self.enforceable(written) {
            Some(pattern) => {
                merge.beside.extend(keywords::set_or_return(
                    &mut merge.shape,
                    "pattern",
                    pattern.into(),
                ));
            }
            None => merge.shape.set_data("$comment", format!("pattern not enforced: {written}")),
        }
    }

    fn merge_alternatives(
        &mut self,
        merge: &mut Merge<'d>,
        family: &[&'d Node],
        schema: &'d Node,
        key: &str,
    ) {
        let members = schema.list(key);
        // A child that extends the parent which lists it has made the choice already.
        let is_chosen = |member| self.document.resolve(member).is_ok_and(|m| is_among(m, family));
        if members.is_empty() || members.iter().any(is_chosen) {
            return;
        }
        // The alternatives under a discriminator overlap, as it is what tells them apart.
        let exclusive =
            key == "oneOf" && schema.get("discriminator").is_none() && !self.overlap(members);
        let members = members.iter().map(|member| self.edge(Some(member))).collect();
        merge.set_or_keep_beside(if exclusive { "oneOf" } else { "anyOf" }, Part::List(members));
    }

    fn merge_condition(&mut self, merge: &mut Merge<'d>, schema: &'d Node) {
        let mut beside = Shape::default();
        let target = if merge.shape.has("if") { &mut beside } else { &mut merge.shape };
        for keyword in ["if", "then", "else"] {
            if let Some(branch) = schema.get(keyword) {
                target.set(keyword, Part::One(self.edge(Some(branch))));
            }
        }
        merge.beside.extend((!beside.is_empty()).then_some(beside));
    }

    fn settle(&mut self, merge: Merge<'d>) -> Shape<'d> {
        let Merge { mut shape, beside, single, named, mut required, dependent, nullable } = merge;
        for (keyword, schemas) in single {
            if schemas.contains(&&Node::Bool(false)) {
                shape.set_data(keyword, false);
            } else if !schemas.iter().all(|schema| super::says_nothing(schema)) {
                shape.set(keyword, Part::One(self.intersection(&schemas)));
            }
        }
        for (keyword, members) in named {
            let members = self.settle_named(keyword, members, &mut required);
            if !members.is_empty() {
                shape.set(keyword, Part::Named(members));
            }
        }
        shape.require(required);
        if !dependent.is_empty() {
            let lists = dependent.into_iter().map(|(name, all)| (name.into(), sorted(all).into()));
            shape.set_data("dependentRequired", lists.collect::<Map<_, _>>());
        }
        if !beside.is_empty() {
            let members = beside.into_iter().map(|member| self.add(member)).collect();
            shape.set("allOf", Part::List(members));
        }
        keywords::finish(&mut shape, nullable);
        if nullable { self.admit_null(shape) } else { shape }
    }

    fn settle_named(
        &mut self,
        keyword: &str,
        members: BTreeMap<&'d str, Vec<&'d Node>>,
        required: &mut BTreeSet<String>,
    ) -> Named<'d> {
        let mut named = Named::new();
        for (name, schemas) in members {
            let kept = match keyword {
                "properties" if self.goes_the_other_way(&schemas) => {
                    required.remove(name);
                    false
                }
                "patternProperties" => self.compiles(name),
                _ => true,
            };
            if kept {
                named.insert(Cow::Borrowed(name), self.intersection(&schemas));
            }
        }
        named
    }

    fn goes_the_other_way(&self, schemas: &[&'d Node]) -> bool {
        let mark = if self.direction == Direction::Request { "readOnly" } else { "writeOnly" };
        let family = self.family(schemas).unwrap_or_default();
        family.iter().find_map(|schema| schema.flag(mark)) == Some(true)
    }

    /// `type` and `enum` admit null already. Any other rule becomes an alternative to it.
    fn admit_null(&mut self, shape: Shape<'d>) -> Shape<'d> {
        let is_rule = |key: &str| TYPELESS_RULES.contains(&key) || matches!(key, "then" | "else");
        let rules = shape.filtered(is_rule);
        let mut alternatives: Vec<Edge<'d>> = match rules.keywords().collect::<Vec<_>>()[..] {
            [] => return shape,
            ["anyOf"] => rules.list("anyOf").to_vec(),
            _ => vec![self.add(rules)],
        };
        alternatives.push(self.add(Shape::default().with_data("type", "null")));
        shape.filtered(|key| !is_rule(key)).with("anyOf", Part::List(alternatives))
    }
}

impl<'d> Merge<'d> {
    fn name(&mut self, keyword: &'static str, name: &'d str, schema: &'d Node) {
        self.named.entry(keyword).or_default().entry(name).or_default().push(schema);
    }

    fn name_all(&mut self, keyword: &'static str, members: &'d Node) {
        let is_schema = |node: &Node| matches!(node, Node::Map(_) | Node::Bool(_) | Node::Null);
        for (name, schema) in members.entries().iter().filter(|(_, node)| is_schema(node)) {
            self.name(keyword, name, schema);
        }
    }

    fn depend(&mut self, dependencies: &'d Node) {
        for (name, dependency) in dependencies.entries() {
            match dependency {
                Node::List(names) => {
                    let names = names.iter().filter_map(Node::spelling).map(Value::from);
                    self.dependent.entry(name).or_default().extend(names);
                }
                schema => self.name("dependentSchemas", name, schema),
            }
        }
    }

    fn set_or_keep_beside(&mut self, keyword: &'static str, part: Part<'d>) {
        if self.shape.has(keyword) {
            self.beside.push(Shape::default().with(keyword, part));
        } else {
            self.shape.set(keyword, part);
        }
    }
}

impl Shape<'_> {
    pub(crate) fn require(&mut self, names: impl IntoIterator<Item = String>) {
        let names = sorted(names.into_iter().map(Value::from).collect());
        if !names.is_empty() {
            self.set_data("required", names);
        }
    }
}

/// What translating one keyword takes. It is counted first, since it can be many times its text.
fn memory_for(key: &str, value: &Node) -> usize {
    match key {
        "const" | "default" | "dependencies" | "dependentRequired" | "enum" | "required" => {
            2 * value.size_as_value()
        }
        "anyOf" | "dependentSchemas" | "oneOf" | "patternProperties" | "properties" => {
            SUBSCHEMA_BYTES * (1 + value.entries().len() + value.items().len())
        }
        _ => SUBSCHEMA_BYTES * value.items().len() + 128 + value.as_str().map_or(0, str::len),
    }
}

/// The 2020-12 name of a keyword that holds one subschema.
fn single_subschema(schema: &Node, key: &str) -> Option<&'static str> {
    const KEYWORDS: [&str; 6] = [
        "additionalProperties",
        "contains",
        "items",
        "propertyNames",
        "unevaluatedItems",
        "unevaluatedProperties",
    ];
    let after_tuple = key == "additionalItems" && !schema.list("items").is_empty();
    KEYWORDS.into_iter().find(|keyword| *keyword == key).or(after_tuple.then_some("items"))
}

fn is_among(node: &Node, nodes: &[&Node]) -> bool {
    nodes.iter().any(|other| std::ptr::eq(*other, node))
}
