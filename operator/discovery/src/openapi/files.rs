//! Files in multipart bodies.

use super::Reader;
use crate::error::Unsupported;
use crate::schema::{Edge, Named, Part, Prose, Shape};

/// Enough for an optional list of files, or one of them.
const MAX_WRAPPERS: u8 = 3;

impl<'d> Reader<'d> {
    pub(super) fn has_files(&mut self, body: Edge<'d>) -> Result<bool, Unsupported> {
        for edge in self.requests.get(body.id)?.properties().into_iter().flat_map(Named::values) {
            if self.is_file(*edge)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A file, a list of files, or a choice of nothing else.
    pub(super) fn is_file(&mut self, edge: Edge<'d>) -> Result<bool, Unsupported> {
        self.wraps_file(edge, MAX_WRAPPERS)
    }

    fn wraps_file(&mut self, edge: Edge<'d>, depth: u8) -> Result<bool, Unsupported> {
        let shape = self.requests.get(edge.id)?;
        if shape.is_binary() || (shape.has("contentMediaType") && !shape.has("contentEncoding")) {
            return Ok(true);
        }
        let mut found = false;
        for inner in shape.one("items").into_iter().chain(shape.alternatives()) {
            if self.requests.get(inner.id)?.data("type").is_some_and(|kind| kind == "null") {
                continue;
            }
            found = depth > 0 && self.wraps_file(inner, depth - 1)?;
            if !found {
                break;
            }
        }
        Ok(found)
    }

    /// The schema of a file in a tool call, as many times as the description allows one.
    pub(super) fn file_argument(&mut self, edge: Edge<'d>) -> Result<Edge<'d>, Unsupported> {
        let shape = self.requests.get(edge.id)?;
        let file = self.file();
        let files =
            |bounds: Shape<'d>| bounds.with_data("type", "array").with("items", Part::One(file));
        let mut either = false;
        for alternative in shape.alternatives() {
            either |= self.requests.get(alternative.id)?.has("items");
        }
        let argument = if shape.has("items") {
            self.requests.add(files(shape.filtered(|key| matches!(key, "minItems" | "maxItems"))))
        } else if either {
            let several = self.requests.add(files(Shape::default()));
            self.requests.add(Shape::default().with("anyOf", Part::List(vec![file, several])))
        } else {
            file
        };
        Ok(Edge { prose: Prose { examples: &[], ..edge.prose }, ..argument })
    }

    fn file(&mut self) -> Edge<'d> {
        let content = self.requests.add(base64());
        let text = self.requests.add(Shape::default().with_data("type", "string"));
        let members = [("content", content), ("contentType", text), ("filename", text)];
        let named = (Shape::default().with_data("type", "object"))
            .with("properties", Part::Named(members.map(|(name, edge)| (name.into(), edge)).into()))
            .with_data("required", vec!["content"])
            .with_data("additionalProperties", false);
        let named = self.requests.add(named);
        self.requests.add(Shape::default().with("anyOf", Part::List(vec![content, named])))
    }
}

pub(super) fn base64<'d>() -> Shape<'d> {
    Shape::default().with_data("type", "string").with_data("contentEncoding", "base64")
}
