//! From bytes to a [`Node`], within the limits.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::MultiGzDecoder;
use serde::de::DeserializeSeed;

use super::builder::{Budget, Size};
use super::{Node, yaml};
use crate::Error;
use crate::limits::{Limit, MAX_BYTES, MAX_MEMORY, MAX_VALUES};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Parses the files of one description, and keeps count of what is left of its limits.
pub(crate) struct Parser {
    bytes: usize,
    left: Size,
}

impl Default for Parser {
    fn default() -> Self {
        Self { bytes: MAX_BYTES, left: Size { values: MAX_VALUES, memory: MAX_MEMORY } }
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
        let as_yaml = || yaml::parse(text, self.left);
        let as_json = text.trim_start().starts_with(['{', '[']).then(|| json(text, self.left));
        let (node, size) = match as_json {
            None => as_yaml(),
            // YAML's flow style opens as JSON does.
            Some(Err(error @ Error::Parse { .. })) if text.trim_end().ends_with('}') => {
                as_yaml().map_err(|_| error)
            }
            Some(parsed) => parsed,
        }?;
        self.left.values -= size.values;
        self.left.memory -= size.memory;
        Ok(node)
    }

    /// The memory that the trees take.
    pub(crate) fn held(&self) -> usize {
        MAX_MEMORY - self.left.memory
    }
}

fn json(text: &str, allowed: Size) -> Result<(Node, Size), Error> {
    let budget = Budget::new(allowed, Limit::Values);
    let mut json = serde_json::Deserializer::from_str(text);
    json.disable_recursion_limit();
    let parsed = budget.root().deserialize(&mut json).and_then(|node| json.end().map(|()| node));
    budget.settle(parsed.map_err(|cause| Error::Parse { syntax: "JSON", cause: cause.to_string() }))
}
