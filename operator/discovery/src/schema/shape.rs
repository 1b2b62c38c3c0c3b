//! One schema, translated, with its subschemas as edges of a graph.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::document::Node;
use crate::error::Unsupported;
use crate::limits::MAX_SCHEMA_BYTES;

/// A shape's place in its [`Shapes`](super::Shapes).
pub(crate) type Id = usize;

/// Prose belongs to the use of a shape and not to the shape, so that no wording can change which
/// shapes a schema is made of.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge<'d> {
    pub(crate) id: Id,
    pub(crate) prose: Prose<'d>,
}

impl<'d> Edge<'d> {
    pub(crate) fn bare(id: Id) -> Self {
        Self { id, prose: Prose::default() }
    }

    /// Puts the prose of a parameter or a body before that of its schema.
    pub(crate) fn described_by(self, node: &'d Node) -> Self {
        Self { prose: Prose::of(node).or(self.prose), ..self }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Prose<'d> {
    pub(crate) description: Option<&'d str>,
    pub(crate) examples: &'d [Node],
    pub(crate) title: Option<&'d str>,
}

impl<'d> Prose<'d> {
    pub(crate) fn of(node: &'d Node) -> Self {
        let text = |key| node.text(key).map(str::trim).filter(|text| !text.is_empty());
        let examples = node.get("example").map_or(node.list("examples"), std::slice::from_ref);
        Self { description: text("description"), examples, title: text("title") }
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            description: self.description.or(other.description),
            examples: if self.examples.is_empty() { other.examples } else { self.examples },
            title: self.title.or(other.title),
        }
    }
}

pub(crate) type Named<'d> = BTreeMap<Cow<'d, str>, Edge<'d>>;

/// The value of a keyword.
#[derive(Clone, Debug)]
pub(crate) enum Part<'d> {
    Data(Value),
    One(Edge<'d>),
    List(Vec<Edge<'d>>),
    Named(Named<'d>),
}

/// Keywords in sorted order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shape<'d>(Vec<(&'static str, Part<'d>)>);

/// Where a subschema sits in its parent.
#[derive(Clone, Copy)]
pub(crate) struct Place<'s> {
    pub(crate) keyword: &'static str,
    pub(crate) name: Option<&'s str>,
}

/// Writes a subschema.
type WriteInner<'w, 'd> =
    dyn FnMut(&mut Vec<u8>, Place<'_>, Edge<'d>) -> Result<(), Unsupported> + 'w;

impl<'d> Shape<'d> {
    pub(crate) fn get(&self, keyword: &str) -> Option<&Part<'d>> {
        self.0.iter().find(|entry| entry.0 == keyword).map(|entry| &entry.1)
    }

    pub(crate) fn has(&self, keyword: &str) -> bool {
        self.get(keyword).is_some()
    }

    pub(crate) fn set(&mut self, keyword: &'static str, part: Part<'d>) {
        match self.0.binary_search_by(|entry| entry.0.cmp(keyword)) {
            Ok(index) => self.0[index].1 = part,
            Err(index) => self.0.insert(index, (keyword, part)),
        }
    }

    pub(crate) fn with(mut self, keyword: &'static str, part: Part<'d>) -> Self {
        self.set(keyword, part);
        self
    }

    pub(crate) fn set_data(&mut self, keyword: &'static str, value: impl Into<Value>) {
        self.set(keyword, Part::Data(value.into()));
    }

    pub(crate) fn with_data(self, keyword: &'static str, value: impl Into<Value>) -> Self {
        self.with(keyword, Part::Data(value.into()))
    }

    pub(crate) fn take(&mut self, keyword: &str) -> Option<Part<'d>> {
        let index = self.0.iter().position(|entry| entry.0 == keyword)?;
        Some(self.0.remove(index).1)
    }

    pub(crate) fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        Self(self.0.iter().filter(|entry| keep(entry.0)).cloned().collect())
    }

    pub(crate) fn keywords(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|entry| entry.0)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn data(&self, keyword: &str) -> Option<&Value> {
        if let Part::Data(value) = self.get(keyword)? { Some(value) } else { None }
    }

    pub(crate) fn one(&self, keyword: &str) -> Option<Edge<'d>> {
        if let Part::One(edge) = self.get(keyword)? { Some(*edge) } else { None }
    }

    pub(crate) fn list(&self, keyword: &str) -> &[Edge<'d>] {
        if let Some(Part::List(edges)) = self.get(keyword) { edges } else { &[] }
    }

    pub(crate) fn alternatives(&self) -> impl Iterator<Item = Edge<'d>> {
        self.list("anyOf").iter().chain(self.list("oneOf")).copied()
    }

    pub(crate) fn properties(&self) -> Option<&Named<'d>> {
        if let Part::Named(named) = self.get("properties")? { Some(named) } else { None }
    }

    pub(crate) fn required(&self) -> impl Iterator<Item = &str> {
        let names = self.data("required").and_then(Value::as_array);
        names.into_iter().flatten().filter_map(Value::as_str)
    }

    /// The fields that it describes or requires.
    pub(crate) fn mentioned(&self) -> impl Iterator<Item = &str> {
        let described = self.properties().into_iter().flat_map(Named::keys);
        described.map(|name| &**name).chain(self.required())
    }

    /// Whether `type` names it.
    pub(crate) fn is(&self, kind: &str) -> bool {
        match self.data("type") {
            Some(Value::Array(kinds)) => kinds.iter().any(|listed| listed == kind),
            Some(only) => only == kind,
            None => false,
        }
    }

    pub(crate) fn is_binary(&self) -> bool {
        self.data("format").is_some_and(|format| format == "binary")
    }

    pub(crate) fn edges(&self) -> Vec<(Place<'_>, Edge<'d>)> {
        let mut edges = Vec::new();
        for (keyword, part) in &self.0 {
            let place = |name| Place { keyword, name };
            match part {
                Part::Data(_) => {}
                Part::One(edge) => edges.push((place(None), *edge)),
                Part::List(listed) => edges.extend(listed.iter().map(|edge| (place(None), *edge))),
                Part::Named(named) => {
                    edges.extend(named.iter().map(|(name, edge)| (place(Some(&**name)), *edge)));
                }
            }
        }
        edges
    }

    /// Its size without subschemas, where a plain field is 1.
    pub(crate) fn weight(&self) -> usize {
        1 + self.data("enum").and_then(Value::as_array).map_or(0, |values| values.len() / 4)
    }

    /// Roughly the memory that it takes.
    pub(super) fn footprint(&self) -> usize {
        let data = self.0.iter().filter_map(|(keyword, _)| self.data(keyword));
        // A map's nodes are about half full.
        let entry = 2 * size_of::<(Cow<'_, str>, Edge<'_>)>();
        data.map(footprint).sum::<usize>() + (self.0.len() + self.edges().len()) * entry
    }

    /// Writes the canonical text that [`countersign_contract::Schema`] holds.
    pub(crate) fn write(
        &self,
        out: &mut Vec<u8>,
        prose: Prose<'_>,
        inner: &mut WriteInner<'_, 'd>,
    ) -> Result<(), Unsupported> {
        let mut prose = prose.keywords().peekable();
        out.push(b'{');
        for (keyword, part) in &self.0 {
            while let Some((key, value)) = prose.next_if(|(key, _)| key < keyword) {
                write_member(out, key, &value);
            }
            part.write(out, keyword, inner)?;
        }
        prose.for_each(|(key, value)| write_member(out, key, &value));
        close(out, b'}');
        if out.len() > MAX_SCHEMA_BYTES { Err(Unsupported::TooLarge) } else { Ok(()) }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum ProseValue<'d> {
    Text(&'d str),
    Examples(&'d [Node]),
}

impl<'d> Prose<'d> {
    fn keywords(self) -> impl Iterator<Item = (&'static str, ProseValue<'d>)> {
        let keywords = [
            self.description.map(|text| ("description", ProseValue::Text(text))),
            (!self.examples.is_empty())
                .then_some(("examples", ProseValue::Examples(self.examples))),
            self.title.map(|text| ("title", ProseValue::Text(text))),
        ];
        keywords.into_iter().flatten()
    }
}

impl<'d> Part<'d> {
    fn write(
        &self,
        out: &mut Vec<u8>,
        keyword: &'static str,
        inner: &mut WriteInner<'_, 'd>,
    ) -> Result<(), Unsupported> {
        let place = Place { keyword, name: None };
        write_key(out, keyword);
        match self {
            Self::Data(value) => write_json(out, value),
            Self::One(edge) => inner(out, place, *edge)?,
            Self::List(edges) => {
                out.push(b'[');
                for edge in edges {
                    inner(out, place, *edge)?;
                    out.push(b',');
                }
                close(out, b']');
            }
            Self::Named(named) => {
                out.push(b'{');
                for (name, edge) in named {
                    write_key(out, name);
                    inner(out, Place { keyword, name: Some(name) }, *edge)?;
                    out.push(b',');
                }
                close(out, b'}');
            }
        }
        out.push(b',');
        Ok(())
    }
}

fn footprint(value: &Value) -> usize {
    let held = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(footprint).sum(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| key.len() + footprint(value)).sum()
        }
        _ => 0,
    };
    size_of::<Value>() + held
}

fn write_json(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(out, value).expect("JSON serialises into memory");
}

pub(super) fn write_key(out: &mut Vec<u8>, key: &str) {
    write_json(out, key);
    out.push(b':');
}

fn write_member(out: &mut Vec<u8>, key: &str, value: &impl Serialize) {
    write_key(out, key);
    write_json(out, value);
    out.push(b',');
}

/// Ends a list or map whose members each end in a comma.
pub(super) fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}
