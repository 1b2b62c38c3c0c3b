//! Storage by content: compact JSON, compressed, and addressed by the hash of the JSON.

use std::io::{self, BufWriter, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Digest;
use crate::digest::Hashing;

/// Bounds what altered bytes can make a reader allocate before their hash is checked.
pub(crate) const MAX_UNPACKED_BYTES: u64 = 512 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the stored bytes do not decompress: {0}")]
    Decompress(#[source] std::io::Error),
    #[error("the stored bytes hash to {found}, not {expected}")]
    Verify { expected: Digest, found: Digest },
    #[error("the stored bytes do not parse: {0}")]
    Parse(#[source] serde_json::Error),
}

/// Compressed bytes and their address.
#[derive(Clone, Debug, PartialEq)]
pub struct Archive {
    pub digest: Digest,
    pub bytes: Vec<u8>,
}

impl Archive {
    /// Compresses and hashes what `write` writes, without ever holding all of it.
    pub fn written_by(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Self {
        let pack = || {
            let encoder = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
            let (digest, encoder) = hash_into(encoder, write)?;
            io::Result::Ok(Self { digest, bytes: encoder.finish()? })
        };
        pack().expect("compressing in memory")
    }
}

/// The address that [`Archive::written_by`] would give.
pub(crate) fn address(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Digest {
    hash_into(io::sink(), write).expect("hashing in memory").0
}

fn hash_into<W: Write>(
    out: W,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<(Digest, W)> {
    let mut out = BufWriter::new(Hashing::new(out));
    write(&mut out)?;
    Ok(out.into_inner().map_err(io::IntoInnerError::into_error)?.finish())
}

pub trait Archived: Serialize + DeserializeOwned {
    fn pack(&self) -> Archive {
        let json = serde_json::to_vec(self).expect("the model's maps have string keys");
        let bytes = zstd::bulk::compress(&json, zstd::DEFAULT_COMPRESSION_LEVEL);
        Archive { digest: Digest::of_bytes(&json), bytes: bytes.expect("compressing in memory") }
    }

    fn unpack(bytes: &[u8], digest: &Digest) -> Result<Self, Error> {
        serde_json::from_slice(&verified_json(bytes, digest)?).map_err(Error::Parse)
    }
}

/// For bytes that carry their own proof. Anything with an address is read by [`verified_json`].
pub fn decompress(bytes: &[u8]) -> Result<Vec<u8>, Error> {
    let mut json = Vec::new();
    reader(bytes)?.read_to_end(&mut json).map_err(Error::Decompress)?;
    Ok(json)
}

pub(crate) fn reader(bytes: &[u8]) -> Result<impl Read, Error> {
    Ok(zstd::Decoder::with_buffer(bytes).map_err(Error::Decompress)?.take(MAX_UNPACKED_BYTES))
}

/// Whether an archive has the given address. It never holds the whole of what is inside.
pub fn check(bytes: &[u8], expected: &Digest) -> Result<(), Error> {
    let mut contents = reader(bytes)?;
    let hashed = hash_into(io::sink(), |out| io::copy(&mut contents, out).map(drop));
    compare(hashed.map_err(Error::Decompress)?.0, expected)
}

/// The JSON inside an archive, once it is known to have the given address.
pub fn verified_json(bytes: &[u8], expected: &Digest) -> Result<Vec<u8>, Error> {
    let json = decompress(bytes)?;
    verify(&json, expected)?;
    Ok(json)
}

pub(crate) fn verify(json: &[u8], expected: &Digest) -> Result<(), Error> {
    compare(Digest::of_bytes(json), expected)
}

fn compare(found: Digest, expected: &Digest) -> Result<(), Error> {
    if found != *expected {
        return Err(Error::Verify { expected: expected.clone(), found });
    }
    Ok(())
}

/// The version of a stored format. Reading any other version is an error that says so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Format<const VERSION: u32>;

impl<const VERSION: u32> Serialize for Format<VERSION> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(VERSION)
    }
}

impl<'de, const VERSION: u32> Deserialize<'de> for Format<VERSION> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            found if found == VERSION => Ok(Self),
            found => Err(serde::de::Error::custom(format_args!(
                "format {found} is not format {VERSION}, which this release reads; upgrade Countersign"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Catalog;

    #[test]
    fn bytes_under_another_address_are_refused() {
        let archive = Catalog::new(Vec::new()).pack();
        assert!(Catalog::unpack(&archive.bytes, &archive.digest).is_ok());
        let refused = Catalog::unpack(&archive.bytes, &Digest::of_bytes(b"other"));
        assert!(matches!(refused, Err(Error::Verify { .. })));
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let error = serde_json::from_str::<Catalog>(r#"{"format":3,"operations":[]}"#).unwrap_err();
        assert!(error.to_string().contains("upgrade Countersign"), "{error}");
    }
}
