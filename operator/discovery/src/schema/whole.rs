//! Writes everything that a shape reaches. Cycles and large repeats go to `$defs`.

use std::collections::{BTreeMap, VecDeque};

use countersign_contract::Schema;
use foldhash::{HashMap, HashSet};

use super::shape::{close, write_key};
use super::{Edge, Id, Prose, Shape, Shapes, schema_of};
use crate::error::Unsupported;
use crate::limits::MAX_SCHEMA_BYTES;
use crate::naming::{first_free, snake_case};

/// A schema that reaches more subschemas than this is narrowed.
const MAX_WEIGHT: usize = 3_000;
/// More than would fit in the limit on a schema's size.
const MAX_NARROWED_WEIGHT: usize = MAX_SCHEMA_BYTES / 8;
/// A repeat is large above this weight.
const SMALL: usize = 24;
/// Deeper subschemas go to `$defs`, since JSON parsers limit nesting.
const MAX_INLINE_DEPTH: usize = 24;
const BEYOND_REACH: &[u8] =
    br#"{"description":"This tool cannot check it, and so does not send it.","not":{}}"#;

impl<'d> Shapes<'d> {
    /// A tool's input schema.
    pub(crate) fn input(&mut self, root: Shape<'d>) -> Result<Schema, Unsupported> {
        let root = self.add(root).id;
        let mut refused = HashSet::default();
        let mut uses = self.count_uses(root, MAX_WEIGHT, &refused)?;
        if uses.is_none() {
            refused = self.beyond_reach(root)?;
            uses = self.count_uses(root, MAX_NARROWED_WEIGHT, &refused)?;
        }
        let mut writer = Writer {
            shapes: self,
            root,
            uses: uses.ok_or(Unsupported::TooLarge)?,
            refused,
            names: HashMap::default(),
            definitions: BTreeMap::new(),
            unwritten: VecDeque::new(),
        };
        schema_of(&writer.write()?)
    }

    /// How often each shape below `root` is used, unless they have over `limit` subschemas.
    pub(super) fn count_uses(
        &mut self,
        root: Id,
        limit: usize,
        refused: &HashSet<Id>,
    ) -> Result<Option<HashMap<Id, usize>>, Unsupported> {
        let mut uses = HashMap::default();
        let mut pending = VecDeque::from([root]);
        let mut weight = 0;
        while let Some(id) = pending.pop_front() {
            let shape = self.get(id)?;
            let edges = shape.edges();
            weight += if id == root { 0 } else { edges.len() };
            if weight > limit {
                return Ok(None);
            }
            for (_, edge) in edges.iter().filter(|(_, edge)| !refused.contains(&edge.id)) {
                let count = uses.entry(edge.id).or_insert(0);
                *count += 1;
                pending.extend((*count == 1).then_some(edge.id));
            }
        }
        Ok(Some(uses))
    }

    /// Whether it would be large with everything inlined, as is all that reaches a cycle.
    fn is_large(&mut self, id: Id) -> Result<bool, Unsupported> {
        if let Some(large) = self.large.get(&id) {
            return Ok(*large);
        }
        let (mut pending, mut weight) = (vec![id], 0);
        while let Some(next) = pending.pop().filter(|_| weight <= SMALL) {
            let shape = self.get(next)?;
            weight += shape.weight();
            pending.extend(shape.edges().iter().map(|(_, edge)| edge.id));
        }
        self.large.insert(id, weight > SMALL);
        Ok(weight > SMALL)
    }
}

struct Writer<'s, 'd> {
    shapes: &'s mut Shapes<'d>,
    root: Id,
    uses: HashMap<Id, usize>,
    refused: HashSet<Id>,
    names: HashMap<Id, String>,
    definitions: BTreeMap<String, Vec<u8>>,
    unwritten: VecDeque<Id>,
}

impl<'d> Writer<'_, 'd> {
    fn write(&mut self) -> Result<Vec<u8>, Unsupported> {
        let mut body = Vec::new();
        self.inline(&mut body, Edge::bare(self.root), "", 0)?;
        let mut size = body.len();
        while let Some(id) = self.unwritten.pop_front() {
            let (name, mut text) = (self.names[&id].clone(), Vec::new());
            self.inline(&mut text, Edge::bare(id), &name, 0)?;
            size += text.len();
            if size > MAX_SCHEMA_BYTES {
                return Err(Unsupported::TooLarge);
            }
            self.definitions.insert(name, text);
        }
        if self.definitions.is_empty() {
            return Ok(body);
        }
        let mut out = br#"{"$defs":{"#.to_vec();
        for (name, text) in &self.definitions {
            write_key(&mut out, name);
            out.extend(text);
            out.push(b',');
        }
        close(&mut out, b'}');
        out.push(b',');
        out.extend(&body[1..]);
        Ok(out)
    }

    fn inline(
        &mut self,
        out: &mut Vec<u8>,
        edge: Edge<'d>,
        field: &str,
        depth: usize,
    ) -> Result<(), Unsupported> {
        self.shapes.get(edge.id)?.write(out, edge.prose, &mut |out, place, inner| {
            if self.refused.contains(&inner.id) {
                out.extend_from_slice(BEYOND_REACH);
                return Ok(());
            }
            // A narrowed schema is large enough with only its arguments described.
            let is_described = self.refused.is_empty() || edge.id == self.root;
            let inner = if is_described { inner } else { Edge::bare(inner.id) };
            let field = place.name.unwrap_or(field);
            let is_apart = self.uses[&inner.id] > 1 || depth >= MAX_INLINE_DEPTH;
            if is_apart && self.shapes.is_large(inner.id)? {
                self.refer(out, inner.id, inner.prose, field)
            } else {
                self.inline(out, inner, field, depth + 1)
            }
        })
    }

    /// A definition is named after the field that first uses it, never after its component.
    fn refer(
        &mut self,
        out: &mut Vec<u8>,
        id: Id,
        prose: Prose<'_>,
        field: &str,
    ) -> Result<(), Unsupported> {
        let name = self.names.entry(id).or_insert_with(|| {
            let stem = Some(snake_case(field)).filter(|stem| !stem.is_empty());
            let taken = |name: &str| self.definitions.contains_key(name);
            let name = first_free(stem.as_deref().unwrap_or("value"), taken);
            self.definitions.insert(name.clone(), Vec::new());
            self.unwritten.push_back(id);
            name
        });
        let reference = Shape::default().with_data("$ref", format!("#/$defs/{name}"));
        reference.write(out, prose, &mut |_, _, _| Ok(()))
    }
}
