//! JSON text that takes memory once, however many operations repeat it.
//!
//! Each operation spells out its schemas and its binding in full, so one component that 5,000
//! operations use is written 5,000 times. Here such a text is a list of *pieces*, cut where its
//! content says (content-defined chunking, as in a backup tool). Two texts that share a long
//! stretch then share its pieces, whatever comes before and after it.

use std::sync::Arc;

use fastcdc::v2020::FastCDC;
use foldhash::{HashMap, HashSet};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::Digest;

/// The shortest, the usual and the longest piece, in bytes. Changing them moves every catalog's
/// fingerprint, and no snapshot's.
const PIECE_BYTES: (usize, usize, usize) = (64, 256, 1024);
/// The allocator's header, the reference counts and the entry in a table.
const OVERHEAD_BYTES: usize = 64;

/// It serialises as the JSON that it holds.
#[derive(Clone, Debug)]
pub struct SharedJson(pub(crate) Arc<[Arc<str>]>);

impl SharedJson {
    /// In one piece, until [`Pieces::share`] cuts it.
    pub fn of(value: &impl Serialize) -> Self {
        let text = serde_json::to_string(value).expect("the model's maps have string keys");
        Self([text.into()].into())
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self) -> T {
        serde_json::from_str(&self.0.concat()).expect("a catalog holds the JSON that it was given")
    }

    pub(crate) fn digest(&self) -> Digest {
        Digest::of_bytes(self.0.concat().as_bytes())
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|piece| piece.len()).sum()
    }

    /// The same for all copies of one text that one [`Pieces`] has shared.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl PartialEq for SharedJson {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || (self.bytes() == other.bytes() && self.0.concat() == other.0.concat())
    }
}

impl Serialize for SharedJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parse::<Box<RawValue>>().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SharedJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self([Box::<RawValue>::deserialize(deserializer)?.get().into()].into()))
    }
}

/// The pieces of one catalog, while it is being built.
#[derive(Default)]
pub struct Pieces {
    pieces: HashSet<Arc<str>>,
    texts: HashMap<Digest, SharedJson>,
    bytes: usize,
}

impl Pieces {
    /// The same text, made of pieces that are already held wherever it can be.
    pub fn share(&mut self, json: &SharedJson) -> SharedJson {
        let text = json.0.concat();
        let digest = Digest::of_bytes(text.as_bytes());
        if let Some(seen) = self.texts.get(&digest) {
            return seen.clone();
        }
        let (shortest, usual, longest) = PIECE_BYTES;
        let mut start = 0;
        let pieces = FastCDC::new(text.as_bytes(), shortest, usual, longest).map(|chunk| {
            let end = text.floor_char_boundary(chunk.offset + chunk.length);
            self.piece(&text[std::mem::replace(&mut start, end)..end])
        });
        let shared = SharedJson(pieces.collect());
        self.bytes += size_of_val(&*shared.0) + 3 * OVERHEAD_BYTES;
        self.texts.insert(digest, shared.clone());
        shared
    }

    fn piece(&mut self, text: &str) -> Arc<str> {
        if let Some(seen) = self.pieces.get(text) {
            return seen.clone();
        }
        let piece = Arc::<str>::from(text);
        self.bytes += text.len() + OVERHEAD_BYTES;
        self.pieces.insert(piece.clone());
        piece
    }

    /// The memory that all the shared texts take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn texts_that_differ_at_both_ends_share_their_middle() {
        let middle: String = (0..2_000).map(|at| format!("field{at},")).collect();
        let mut pieces = Pieces::default();
        for at in 0..50 {
            pieces.share(&SharedJson::of(&format!("{}{middle}{at}", "x".repeat(at))));
        }
        assert!(pieces.bytes() < 50 * middle.len() / 5, "{}", pieces.bytes());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_comes_back_whole(text in "\\PC{0,1500}") {
            let shared = Pieces::default().share(&SharedJson::of(&text));
            prop_assert_eq!(&shared, &SharedJson::of(&text));
            prop_assert_eq!(shared.parse::<String>(), text);
        }
    }
}
