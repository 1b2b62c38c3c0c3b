//! Answers, put together from text that already exists.
//!
//! A backend's reply is never parsed into a tree, and is encoded only as the client reads it, so
//! a large one is held once.

use std::collections::VecDeque;
use std::convert::Infallible;

use axum::body::Body;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use countersign_upstream::Budget;
use futures::stream;
use serde::Serialize;

/// A multiple of three, so that base64 needs no padding between chunks.
const CHUNK_BYTES: usize = 3 << 16;

type Encoder = fn(&[u8], &mut Vec<u8>);

enum Piece {
    Verbatim(Bytes),
    /// UTF-8, to go inside a JSON string.
    Escaped(Bytes),
    Base64(Bytes),
}

/// JSON text. As an iterator it gives that text in chunks.
pub(super) struct Wire(VecDeque<Piece>);

impl Wire {
    pub(super) fn new() -> Self {
        Self(VecDeque::with_capacity(16))
    }

    pub(super) fn text(self, json: impl Into<Bytes>) -> Self {
        self.with(Piece::Verbatim(json.into()))
    }

    pub(super) fn value(self, value: &impl Serialize) -> Self {
        self.text(serde_json::to_vec(value).expect("the protocol's maps have string keys"))
    }

    /// The inside of a string, without its quotes.
    pub(super) fn escaped(self, utf8: Bytes) -> Self {
        self.with(Piece::Escaped(utf8))
    }

    /// The inside of a string, without its quotes.
    pub(super) fn base64(self, bytes: Bytes) -> Self {
        self.with(Piece::Base64(bytes))
    }

    pub(super) fn after(mut self, json: impl Into<Bytes>) -> Self {
        self.0.push_front(Piece::Verbatim(json.into()));
        self
    }

    pub(super) fn then(mut self, mut more: Self) -> Self {
        self.0.append(&mut more.0);
        self
    }

    /// For an answer that is kept while others are made.
    pub(super) fn counted_against(mut self, budget: &Budget) -> Self {
        for Piece::Verbatim(bytes) | Piece::Escaped(bytes) | Piece::Base64(bytes) in &mut self.0 {
            *bytes = budget.hold(std::mem::take(bytes));
        }
        self
    }

    pub(super) fn into_body(mut self) -> Body {
        if self.length() <= 2 * CHUNK_BYTES {
            return self.encode(usize::MAX).into();
        }
        Body::from_stream(stream::iter(self.map(Ok::<_, Infallible>)))
    }

    /// One server-sent event. In JSON a line break can only be spacing, so a space may replace it.
    pub(super) fn into_event(self) -> impl Iterator<Item = Vec<u8>> {
        let on_one_line = self.map(|mut chunk| {
            chunk
                .iter_mut()
                .filter(|byte| matches!(byte, b'\n' | b'\r'))
                .for_each(|byte| *byte = b' ');
            chunk
        });
        [b"data: ".to_vec()].into_iter().chain(on_one_line).chain([b"\n\n".to_vec()])
    }

    fn with(mut self, piece: Piece) -> Self {
        self.0.push_back(piece);
        self
    }

    fn length(&self) -> usize {
        let bytes = self.0.iter().map(|piece| match piece {
            Piece::Verbatim(bytes) | Piece::Escaped(bytes) | Piece::Base64(bytes) => bytes.len(),
        });
        bytes.sum()
    }

    /// Takes pieces from the front until about `enough` bytes are written.
    fn encode(&mut self, enough: usize) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.length().min(enough) * 3 / 2);
        while out.len() < enough
            && let Some(piece) = self.0.front_mut()
        {
            if piece.write_some(&mut out) {
                self.0.pop_front();
            }
        }
        out
    }
}

impl Iterator for Wire {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        (!self.0.is_empty()).then(|| self.encode(CHUNK_BYTES))
    }
}

impl Piece {
    /// Writes up to a chunk, and says whether that was all.
    fn write_some(&mut self, out: &mut Vec<u8>) -> bool {
        let is_text = matches!(self, Self::Escaped(_));
        let (rest, write): (_, Encoder) = match self {
            Self::Verbatim(rest) => (rest, |chunk, out| out.extend_from_slice(chunk)),
            Self::Escaped(rest) => (rest, escape),
            Self::Base64(rest) => {
                (rest, |chunk, out| out.extend(BASE64_STANDARD.encode(chunk).bytes()))
            }
        };
        // Text is cut only where a character starts.
        let may_end = |at: &usize| !is_text || rest[*at] & 0xc0 != 0x80;
        let Some(end) = (CHUNK_BYTES..rest.len()).find(may_end) else {
            write(rest, out);
            return true;
        };
        write(&rest.split_to(end), out);
        false
    }
}

fn escape(utf8: &[u8], out: &mut Vec<u8>) {
    let text =
        simdutf8::basic::from_utf8(utf8).expect("an outcome's text was checked when it was made");
    let quoted = json_escape_simd::escape(text);
    out.extend_from_slice(&quoted.as_bytes()[1..quoted.len() - 1]);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 16, ..crate::seeded() })]
        #[test]
        fn text_and_bytes_survive_being_cut_into_chunks(unit in "[\"\\\\\n\u{1}aé€😀]{1,9}") {
            let text = unit.repeat(2 * CHUNK_BYTES / unit.len() + 1);
            let bytes = Bytes::from(text.clone());
            let wire = Wire::new().text("[\"").escaped(bytes.clone());
            let wire = wire.text("\",\n\"").base64(bytes).text("\"]");
            let event = String::from_utf8(wire.into_event().collect::<Vec<_>>().concat())?;
            let line = event.lines().next().unwrap().strip_prefix("data: ").unwrap();
            let read: [String; 2] = serde_json::from_str(line)?;
            prop_assert!(read == [text.clone(), BASE64_STANDARD.encode(text)]);
        }
    }
}
