//! What a description may not exceed. Its sibling files count towards the same totals.

/// The size of a description after decompression.
pub const MAX_BYTES: usize = 64 << 20;
pub(crate) const MAX_OPERATIONS: usize = 20_000;
pub(crate) const MAX_NESTING: usize = 128;
/// Keys count too. It bounds memory where values are tiny: real ones take some 15 bytes each.
pub(crate) const MAX_VALUES: usize = 5_000_000;
pub(crate) const MAX_FILES: usize = 10_000;

/// The limit that a description passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("the description is over the limit of {} MiB after decompression; {SPLIT}", MAX_BYTES >> 20)]
    Bytes,
    #[error("the description is over the limit of 20,000 operations; {SPLIT}")]
    Operations,
    #[error(
        "the description is over the nesting limit of {MAX_NESTING}; name its inner parts and use $ref"
    )]
    Nesting,
    #[error("the description is over the limit of 5,000,000 values; {SPLIT}")]
    Values,
    #[error("the description is over the limit of 10,000 files; bundle it into fewer")]
    Files,
    #[error("the description's YAML aliases expand past the limit for its size; use $ref instead")]
    Aliases,
}

const SPLIT: &str = "split it over several Sources";

pub(crate) fn check_operations(count: usize) -> Result<(), Limit> {
    if count > MAX_OPERATIONS { Err(Limit::Operations) } else { Ok(()) }
}
