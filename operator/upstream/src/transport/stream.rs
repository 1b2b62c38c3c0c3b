//! Replies that a backend may keep open for ever: server-sent events, and JSON values one to a line.

use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use serde::de::IgnoredAny;

/// Where one event of a stream ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Framing {
    /// At a blank line.
    Events,
    /// At the end of a line.
    Lines,
    /// Labelled as one JSON document, as Docker and Kubernetes label their streams of lines too.
    MaybeLines,
}

impl Framing {
    /// Nothing, for a reply that is of use only when it is whole.
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        if headers.contains_key(CONTENT_LENGTH) || headers.contains_key(CONTENT_ENCODING) {
            return None;
        }
        let essence = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?;
        match essence.trim().to_ascii_lowercase().as_str() {
            "text/event-stream" => Some(Self::Events),
            "application/jsonl" | "application/json-seq" | "application/x-ndjson" => {
                Some(Self::Lines)
            }
            "application/json" => Some(Self::MaybeLines),
            _ => None,
        }
    }

    /// The length of the whole events at the start of `body`, or nothing if it is no stream.
    pub(super) fn whole_events(self, body: &[u8]) -> Option<usize> {
        let ends_with =
            |end: usize, marks: &[&[u8]]| marks.iter().any(|m| body[..end].ends_with(m));
        let last = |marks: &[&[u8]]| (0..=body.len()).rev().find(|end| ends_with(*end, marks));
        match self {
            Self::Events => Some(last(&[b"\n\n", b"\n\r\n", b"\r\r"]).unwrap_or(0)),
            Self::Lines => Some(last(&[b"\n"]).unwrap_or(0)),
            Self::MaybeLines => {
                let first = body.split(|byte| *byte == b'\n').next()?;
                serde_json::from_slice::<IgnoredAny>(first).ok().and_then(|_| last(&[b"\n"]))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(framing: Framing, body: &str) -> Option<&str> {
        framing.whole_events(body.as_bytes()).map(|length| &body[..length])
    }

    #[test]
    fn half_an_event_is_left_out() {
        assert_eq!(kept(Framing::Events, "data: 1\n\ndata: 2\n"), Some("data: 1\n\n"));
        assert_eq!(kept(Framing::Events, "data: 1\r\n\r\ndata: 2\r\n"), Some("data: 1\r\n\r\n"));
        assert_eq!(kept(Framing::Events, "data: 1"), Some(""));
        assert_eq!(kept(Framing::Lines, "{}\n{"), Some("{}\n"));
    }

    #[test]
    fn half_a_document_is_no_stream() {
        assert_eq!(kept(Framing::MaybeLines, "{}\n{}\n{"), Some("{}\n{}\n"));
        assert_eq!(kept(Framing::MaybeLines, "[\n{},\n"), None);
        assert_eq!(kept(Framing::MaybeLines, ""), None);
    }
}
