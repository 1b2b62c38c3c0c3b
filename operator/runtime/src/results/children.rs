//! Picks out the children of a JSON list or object that one part could hold.
//!
//! They are read as a stream, because a list of all of them can be ten times the size of the text.

use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// An item, or a member with its name.
pub(super) struct Child<'a> {
    pub(super) name: Option<String>,
    pub(super) json: &'a str,
}

/// The children from an offset on, up to a number of bytes.
pub(super) struct Picked<'a> {
    offset: usize,
    bytes_wanted: usize,
    /// Of all that were offered.
    bytes: usize,
    pub(super) count: usize,
    /// Each with its index and its offset.
    pub(super) children: Vec<(usize, usize, Child<'a>)>,
}

impl<'a> Picked<'a> {
    pub(super) fn new(offset: usize, bytes_wanted: usize) -> Self {
        Self { offset, bytes_wanted, bytes: 0, count: 0, children: Vec::new() }
    }

    pub(super) fn offer(&mut self, child: Child<'a>) {
        let (index, start, length) = (self.count, self.bytes, child.json.len());
        (self.count, self.bytes) = (index + 1, start + length);
        if self.bytes > self.offset && self.bytes_wanted > 0 {
            let new_bytes = self.bytes - start.max(self.offset);
            self.bytes_wanted = self.bytes_wanted.saturating_sub(new_bytes);
            self.children.push((index, start, child));
        }
    }
}

/// `None` if the text is neither a list nor an object.
pub(super) fn for_each<'a>(json: &'a str, action: impl FnMut(Child<'a>)) -> Option<()> {
    serde_json::Deserializer::from_str(json).deserialize_any(Each(action)).ok()
}

struct Each<F>(F);

impl<'de, F: FnMut(Child<'de>)> Visitor<'de> for Each<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or an object")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        while let Some(item) = list.next_element::<&RawValue>()? {
            self.0(Child { name: None, json: item.get() });
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
            self.0(Child { name: Some(name), json: value.get() });
        }
        Ok(())
    }
}
