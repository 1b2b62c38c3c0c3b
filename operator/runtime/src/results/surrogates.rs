//! Half a surrogate pair, which a backend leaves when it shortens text by UTF-16 units.
//!
//! JSON can spell one, as `\ud83d`, but it is no character, and the Python SDK throws on it.

use std::sync::LazyLock;

use bytes::Bytes;
use memchr::memchr;
use memchr::memmem::Finder;

const ESCAPE_BYTES: usize = 6;

/// The same JSON with U+FFFD for each. It is copied only if it has one.
pub(crate) fn without_lone_surrogates(json: Bytes) -> Bytes {
    static ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\\u"));
    if ESCAPE.find(&json).is_none() {
        return json;
    }
    let unit_at = |at: usize| {
        let digits = json.get(at..at + ESCAPE_BYTES)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut repaired, mut at) = (None::<Vec<u8>>, 0);
    while let Some(distance) = json.get(at..).and_then(|rest| memchr(b'\\', rest)) {
        at += distance;
        at += match unit_at(at) {
            Some(0xd800..=0xdbff)
                if matches!(unit_at(at + ESCAPE_BYTES), Some(0xdc00..=0xdfff)) =>
            {
                2 * ESCAPE_BYTES
            }
            Some(0xd800..=0xdfff) => {
                let repaired = repaired.get_or_insert_with(|| json.to_vec());
                repaired[at..at + ESCAPE_BYTES].copy_from_slice(b"\\ufffd");
                ESCAPE_BYTES
            }
            // Past the escaped character, which may be a backslash.
            _ => 2,
        };
    }
    repaired.map_or(json, Bytes::from)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_text_reads_as_a_lossy_decoder_would_read_it(
            units in prop::collection::vec(prop::sample::select(&[0xd83d, 0xde00, 0x5c, 0x41][..]), 0..8),
        ) {
            let spelled: String = units.iter().map(|unit: &u16| format!("\\u{unit:04X}")).collect();
            let json = without_lone_surrogates(format!(r#""\\ud83d{spelled}""#).into());
            let expected = format!(r"\ud83d{}", String::from_utf16_lossy(&units));
            prop_assert_eq!(serde_json::from_slice::<String>(&json)?, expected);
        }
    }
}
