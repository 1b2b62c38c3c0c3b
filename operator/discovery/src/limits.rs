//! What a description may not exceed. Its sibling files count towards the same totals.

use std::cell::Cell;

/// The size of a description after decompression.
pub const MAX_BYTES: usize = 64 << 20;
pub(crate) const MAX_OPERATIONS: usize = 20_000;
pub(crate) const MAX_NESTING: usize = 128;
/// Keys count too. It bounds memory where values are tiny: real ones take over ten bytes each.
pub(crate) const MAX_VALUES: usize = 10_000_000;
/// The parser keeps about 400 bytes for a token that is an error.
pub(crate) const MAX_GRAPHQL_TOKENS: usize = 1_500_000;
/// A type's or a field's name is copied into every selection that has it.
pub(crate) const MAX_GRAPHQL_NAME: usize = 256;
/// Of one operation: its parameters, its body's encodings, its reply's headers, and the bytes of its
/// path. Each becomes many times its text.
pub(crate) const MAX_PARTS: usize = 50_000;
pub(crate) const MAX_FILES: usize = 10_000;
/// One tool's input or output schema.
pub(crate) const MAX_SCHEMA_BYTES: usize = 4 << 20;
/// One such schema as a `serde_json::Value`, which can be ninety times its text.
pub(crate) const MAX_PARSED_SCHEMA_BYTES: usize = 64 << 20;
/// All the text that is written out. It bounds time; what repeats takes no memory.
const MAX_EXPANDED_BYTES: usize = 1 << 30;
/// The parsed files, the translated schemas and the catalog together, as a [`Meter`] counts them.
pub(crate) const MAX_MEMORY: usize = 384 << 20;
/// The catalog stays in memory, and must fit in an archive with its quotes escaped.
pub(crate) const MAX_CATALOG_BYTES: usize = 128 << 20;

/// The limit that a description passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("the description is over the limit of 64 MiB after decompression; {SPLIT}")]
    Bytes,
    #[error("the description is over the limit of 20,000 operations; {SPLIT}")]
    Operations,
    #[error("the description is over the nesting limit of 128; name its inner parts and use $ref")]
    Nesting,
    #[error("the description is over the limit of 10,000,000 keys and values; {SPLIT}")]
    Values,
    #[error("the description is over the limit of 1,500,000 GraphQL tokens; {SPLIT}")]
    Tokens,
    #[error("a GraphQL name is over the limit of 256 characters; shorten it")]
    Name,
    #[error("the description is over the limit of 10,000 files; bundle it into fewer")]
    Files,
    #[error("the description's files take over 10 minutes to fetch; bundle it into fewer")]
    Fetching,
    #[error("the description's YAML aliases expand past the limit for its size; use $ref instead")]
    Aliases,
    #[error("the description's references expand past the limit of 1 GiB; {SPLIT}")]
    Expansion,
    #[error("the description is over the limit of 384 MiB of memory to read; {SPLIT}")]
    Memory,
    #[error("the description's catalog is over the limit of 128 MiB; {SPLIT}")]
    Catalog,
}

const SPLIT: &str = "split it over several Sources";

pub(crate) fn check_operations(count: usize) -> Result<(), Limit> {
    if count > MAX_OPERATIONS { Err(Limit::Operations) } else { Ok(()) }
}

/// Counts the work and the memory of one reading: a small description can refer to one large part
/// any number of times. Once a limit is passed, every later call fails too.
#[derive(Default)]
pub(crate) struct Meter {
    spent: Cell<usize>,
    held: Cell<usize>,
    passed: Cell<Option<Limit>>,
}

impl Meter {
    /// For bytes that are built, or work that takes as long.
    pub(crate) fn spend(&self, bytes: usize) -> Result<(), Limit> {
        self.add(&self.spent, bytes, MAX_EXPANDED_BYTES, Limit::Expansion)
    }

    /// For memory that stays in use until it is released.
    pub(crate) fn hold(&self, bytes: usize) -> Result<(), Limit> {
        self.add(&self.held, bytes, MAX_MEMORY, Limit::Memory)
    }

    pub(crate) fn release(&self, bytes: usize) {
        self.held.update(|held| held - bytes);
    }

    fn add(
        &self,
        count: &Cell<usize>,
        bytes: usize,
        most: usize,
        limit: Limit,
    ) -> Result<(), Limit> {
        count.update(|count| count.saturating_add(bytes));
        if count.get() > most {
            self.passed.update(|first| first.or(Some(limit)));
        }
        self.passed.get().map_or(Ok(()), Err)
    }
}

/// What the allocator takes for a request of this size.
pub(crate) fn allocated(bytes: usize) -> usize {
    if bytes == 0 { 0 } else { (bytes + 8).next_multiple_of(16).max(32) }
}
