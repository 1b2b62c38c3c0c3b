//! From bytes to a [`Node`], within the limits.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::io::Read;

use flate2::read::MultiGzDecoder;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::Node;
use crate::Error;
use crate::limits::{Limit, MAX_BYTES, MAX_NESTING, MAX_VALUES};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Aliases may add this many values to a YAML file, and one more for each of its bytes.
const ALIASED_VALUES: usize = 100_000;

/// Parses the files of one description, and keeps count of what is left of its limits.
pub(crate) struct Parser {
    bytes: usize,
    values: usize,
}

impl Default for Parser {
    fn default() -> Self {
        Self { bytes: MAX_BYTES, values: MAX_VALUES }
    }
}

impl Parser {
    /// Decompresses and decodes a file.
    pub(crate) fn text<'b>(&mut self, bytes: &'b [u8]) -> Result<Cow<'b, str>, Error> {
        if !bytes.starts_with(&GZIP_MAGIC) {
            return self.decode(bytes);
        }
        let mut unpacked = Vec::new();
        let mut bounded = MultiGzDecoder::new(bytes).take(self.bytes as u64 + 1);
        bounded.read_to_end(&mut unpacked).map_err(Error::Decompress)?;
        Ok(Cow::Owned(self.decode(&unpacked)?.into_owned()))
    }

    fn decode<'b>(&mut self, bytes: &'b [u8]) -> Result<Cow<'b, str>, Error> {
        self.bytes = self.bytes.checked_sub(bytes.len()).ok_or(Limit::Bytes)?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed { Err(Error::Decode) } else { Ok(text) }
    }

    /// Parses JSON or YAML.
    pub(crate) fn tree(&mut self, text: &str) -> Result<Node, Error> {
        if !text.trim_start().starts_with(['{', '[']) {
            return self.yaml(text);
        }
        match self.json(text) {
            // YAML's flow style opens as JSON does.
            Err(error @ Error::Parse { .. }) if text.trim_end().ends_with('}') => {
                self.yaml(text).map_err(|_| error)
            }
            parsed => parsed,
        }
    }

    fn json(&mut self, text: &str) -> Result<Node, Error> {
        let budget = Budget::new(self.values, Limit::Values);
        let mut json = serde_json::Deserializer::from_str(text);
        json.disable_recursion_limit();
        let parsed =
            budget.root().deserialize(&mut json).and_then(|node| json.end().map(|()| node));
        self.settle(&budget, "JSON", parsed)
    }

    fn yaml(&mut self, text: &str) -> Result<Node, Error> {
        let budget = match text.len() + ALIASED_VALUES {
            expanded if expanded < self.values => Budget::new(expanded, Limit::Aliases),
            _ => Budget::new(self.values, Limit::Values),
        };
        let options = yaml_options(budget.allowed);
        let parsed = serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| {
            budget.root().deserialize(yaml)
        });
        self.settle(&budget, "YAML", parsed)
    }

    fn settle(
        &mut self,
        budget: &Budget,
        syntax: &'static str,
        parsed: Result<Node, impl fmt::Display>,
    ) -> Result<Node, Error> {
        if let Some(limit) = budget.passed.get() {
            return Err(limit.into());
        }
        let node = parsed.map_err(|cause| Error::Parse { syntax, cause: cause.to_string() })?;
        self.values -= budget.values.get();
        Ok(node)
    }
}

/// YAML 1.2, so that `NO`, `on` and `0755` stay text. The library's own budgets lie just past
/// ours, to bound what it buffers for anchors and merge keys before we see it.
fn yaml_options(values: usize) -> serde_saphyr::Options {
    let events = 4 * values;
    let mut budget = serde_saphyr::Budget::default();
    budget.max_events = events;
    budget.max_nodes = events;
    budget.max_aliases = values;
    budget.max_anchors = values;
    budget.max_merge_keys = values;
    budget.max_recorded_anchor_events = events;
    budget.max_recorded_anchor_bytes = 2 * MAX_BYTES;
    budget.max_total_scalar_bytes = 2 * MAX_BYTES;
    budget.max_depth = 2 * MAX_NESTING;
    budget.enforce_alias_anchor_ratio = false;

    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = events;
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.allow_numeric_underscores = false;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
    options.emit_comments = false;
    options.with_snippet = false;
    options
}

/// What one file has used, its aliases expanded.
struct Budget {
    allowed: usize,
    /// The limit that `allowed` stands for.
    limit: Limit,
    values: Cell<usize>,
    text: Cell<usize>,
    passed: Cell<Option<Limit>>,
}

impl Budget {
    fn new(allowed: usize, limit: Limit) -> Self {
        Self { allowed, limit, values: Cell::new(0), text: Cell::new(0), passed: Cell::new(None) }
    }

    fn root(&self) -> Builder<'_> {
        Builder { budget: self, depth: 0 }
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
        self.require(self.text.get() <= MAX_BYTES, Limit::Aliases)
    }
}

#[derive(Clone, Copy)]
struct Builder<'b> {
    budget: &'b Budget,
    depth: usize,
}

impl Builder<'_> {
    fn nested<E: de::Error>(self) -> Result<Self, E> {
        self.budget.require(self.depth < MAX_NESTING, Limit::Nesting)?;
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        let Budget { allowed, limit, values, .. } = self.budget;
        values.set(values.get() + 1);
        self.budget.require(values.get() <= *allowed, *limit)?;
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
                other => other.to_value().to_string().into(),
            };
            entries.push((key, map.next_value_seed(inner)?));
        }
        Ok(Node::map(entries))
    }
}
