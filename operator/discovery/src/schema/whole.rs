//! Writes everything that a shape reaches. Cycles and large repeats go to `$defs`.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use super::shape::{close, write_key};
use super::{Edge, Id, Prose, Shape, Shapes};
use crate::error::Unsupported;
use crate::limits::MAX_SCHEMA_BYTES;
use crate::naming::{first_free, snake_case};

/// A schema that reaches more fields than this is cut instead.
const MAX_WEIGHT: usize = 3_000;
/// A repeat is large above this weight.
const SMALL: usize = 24;
/// Deeper subschemas go to `$defs`, since JSON parsers limit nesting.
const MAX_INLINE_DEPTH: usize = 24;

impl<'d> Shapes<'d> {
    /// The canonical text, unless there is too much of it.
    pub(super) fn whole(&mut self, root: Id) -> Result<Option<Vec<u8>>, Unsupported> {
        let Some(uses) = self.count_uses(root)? else { return Ok(None) };
        let mut writer = Writer {
            shapes: self,
            uses,
            names: HashMap::default(),
            definitions: BTreeMap::new(),
            unwritten: VecDeque::new(),
        };
        writer.write(root).map(Some)
    }

    fn count_uses(&mut self, root: Id) -> Result<Option<HashMap<Id, usize>>, Unsupported> {
        let mut uses = HashMap::default();
        let mut pending = VecDeque::from([root]);
        let mut weight = 0;
        while let Some(id) = pending.pop_front() {
            let shape = self.get(id)?;
            let edges = shape.edges();
            // The arguments themselves are never cut, and neither are enums.
            weight += if id == root { 0 } else { edges.len() };
            if weight > MAX_WEIGHT {
                return Ok(None);
            }
            for (_, edge) in edges {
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
    uses: HashMap<Id, usize>,
    names: HashMap<Id, String>,
    definitions: BTreeMap<String, Vec<u8>>,
    unwritten: VecDeque<Id>,
}

impl<'d> Writer<'_, 'd> {
    fn write(&mut self, root: Id) -> Result<Vec<u8>, Unsupported> {
        let mut body = Vec::new();
        self.inline(&mut body, Edge::bare(root), "", 0)?;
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
