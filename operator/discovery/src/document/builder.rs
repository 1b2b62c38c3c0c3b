//! Builds a [`Node`] from any deserializer, and stops at a limit.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::Node;
use crate::Error;
use crate::limits::{Limit, MAX_BYTES, MAX_NESTING, allocated};

/// An amount of parsed description: what is left of the limits, or what a file took of them.
#[derive(Clone, Copy)]
pub(super) struct Size {
    /// Keys count too.
    pub(super) values: usize,
    pub(super) memory: usize,
}

/// What one file has used, its aliases expanded.
pub(super) struct Budget {
    pub(super) allowed: Size,
    /// The limit that the allowed values stand for.
    pub(super) limit: Limit,
    values: Cell<usize>,
    memory: Cell<usize>,
    text: Cell<usize>,
    passed: Cell<Option<Limit>>,
}

impl Budget {
    pub(super) fn new(allowed: Size, limit: Limit) -> Self {
        let (values, memory, text) = Default::default();
        Self { allowed, limit, values, memory, text, passed: Cell::new(None) }
    }

    pub(super) fn root(&self) -> Builder<'_> {
        Builder { budget: self, depth: 0 }
    }

    /// The tree and its size. A limit that was passed explains any error.
    pub(super) fn settle(&self, parsed: Result<Node, Error>) -> Result<(Node, Size), Error> {
        match self.passed.get() {
            Some(limit) => Err(limit.into()),
            None => Ok((parsed?, Size { values: self.values.get(), memory: self.memory.get() })),
        }
    }

    fn require<E: de::Error>(&self, within: bool, limit: Limit) -> Result<(), E> {
        if within {
            return Ok(());
        }
        self.passed.set(Some(limit));
        Err(E::custom(limit))
    }

    fn spend_text<E: de::Error>(&self, text: &str) -> Result<(), E> {
        self.text.set(self.text.get() + text.len());
        self.require(self.text.get() <= MAX_BYTES, Limit::Aliases)?;
        self.hold(allocated(text.len()))
    }

    fn hold<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        self.memory.set(self.memory.get() + bytes);
        self.require(self.memory.get() <= self.allowed.memory, Limit::Memory)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Builder<'b> {
    budget: &'b Budget,
    depth: usize,
}

impl Builder<'_> {
    fn nested<E: de::Error>(self) -> Result<Self, E> {
        self.budget.require(self.depth < MAX_NESTING, Limit::Nesting)?;
        self.budget.hold(allocated(1))?;
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        let Budget { allowed, limit, values, .. } = self.budget;
        values.set(values.get() + 1);
        self.budget.require(values.get() <= allowed.values, *limit)?;
        self.budget.hold(size_of::<Node>())?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Node, E> {
        Ok(Node::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Node, E> {
        Ok(Node::Number(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Node, E> {
        Ok(Node::Number(number.into()))
    }

    fn visit_i128<E>(self, number: i128) -> Result<Node, E> {
        Ok(Node::float(number as f64))
    }

    fn visit_u128<E>(self, number: u128) -> Result<Node, E> {
        Ok(Node::float(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Node, E> {
        Ok(Node::float(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        self.budget.spend_text(text)?;
        Ok(Node::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let inner = self.nested()?;
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Node::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let inner = self.nested()?;
        let mut entries = Vec::new();
        while let Some(key) = map.next_key_seed(inner)? {
            let key = match key {
                Node::Text(key) => key,
                other => serde_json::to_string(&other).map_err(de::Error::custom)?.into(),
            };
            entries.push((key, map.next_value_seed(inner)?));
        }
        Ok(Node::map(entries))
    }
}
