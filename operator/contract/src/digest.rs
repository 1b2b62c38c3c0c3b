use std::fmt;
use std::io::{self, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

const PREFIX: &str = "sha256:";

/// A SHA-256 hash, written `sha256:<64 hex digits>`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("pattern" = "^sha256:[0-9a-f]{64}$", "maxLength" = 71))]
pub struct Digest(String);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a hash: expected \"sha256:\" and 64 lower-case hex digits")]
pub struct InvalidDigest(String);

impl Digest {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::finish(Sha256::new_with_prefix(bytes))
    }

    fn finish(hasher: Sha256) -> Self {
        let mut digits = [0; 64];
        hex::encode_to_slice(hasher.finalize(), &mut digits).expect("two digits a byte");
        Self([PREFIX, str::from_utf8(&digits).expect("hex is text")].concat())
    }

    /// Hashes a value's compact JSON. Fields keep their declared order and maps are sorted, so
    /// equal values hash alike.
    pub fn of(value: &impl Serialize) -> Self {
        Self::of_bytes(&serde_json::to_vec(value).expect("the model's maps have string keys"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The first `length` hex digits, for names and tables.
    pub fn short(&self, length: usize) -> &str {
        &self.0[PREFIX.len()..][..length]
    }
}

impl TryFrom<String> for Digest {
    type Error = InvalidDigest;

    fn try_from(text: String) -> Result<Self, InvalidDigest> {
        let is_hex = |digits: &str| digits.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        match text.strip_prefix(PREFIX) {
            Some(digits) if digits.len() == 64 && is_hex(digits) => Ok(Self(text)),
            _ => Err(InvalidDigest(text)),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Hashes what passes through it on the way to another writer.
pub(crate) struct Hashing<W>(Sha256, W);

impl<W> Hashing<W> {
    pub(crate) fn new(out: W) -> Self {
        Self(Sha256::new(), out)
    }

    pub(crate) fn finish(self) -> (Digest, W) {
        (Digest::finish(self.0), self.1)
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.1.write(bytes)?;
        self.0.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}
