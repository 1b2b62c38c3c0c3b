//! The result of `tools/call`.

use bytes::Bytes;

use super::revision::Revision;
use super::wire::Wire;
use crate::outcome::Outcome;
use crate::refusal::CallRefusal;

pub(super) fn success(outcome: Outcome, revision: Revision) -> Wire {
    let (content, structured) = match outcome {
        Outcome::Empty { status } => {
            (text(format!("The call succeeded (HTTP {status}) with no content.").into()), None)
        }
        Outcome::Json(json) => (text(json.clone().into_bytes()), Some(json)),
        Outcome::Text(reply) => (text(reply.into_bytes()), None),
        Outcome::Binary { media_type, bytes } => (file(&media_type, bytes), None),
        Outcome::Mcp { content, structured } => {
            (Wire::new().text(r#"{"content":"#).text(content.into_bytes()), structured)
        }
    };
    finish(content, structured.map(|json| json.into_bytes()), revision, r#","isError":false"#)
}

/// The model reads the message; a program finds the code in `structuredContent`.
pub(super) fn failure(refusal: &CallRefusal, revision: Revision) -> Wire {
    let structured = refusal.to_json().to_string().into();
    finish(text(refusal.message.clone().into()), Some(structured), revision, r#","isError":true"#)
}

/// The gateway's own refusals are JSON as text too, because their details say what to send next.
pub(super) fn gateway_failure(refusal: &CallRefusal, revision: Revision) -> Wire {
    let json = Bytes::from(refusal.to_json().to_string());
    finish(text(json.clone()), Some(json), revision, r#","isError":true"#)
}

fn text(text: Bytes) -> Wire {
    Wire::new().text(r#"{"content":[{"type":"text","text":""#).escaped(text).text(r#""}]"#)
}

fn file(media_type: &str, bytes: Bytes) -> Wire {
    let start = Wire::new().text(r#"{"content":[{"type":"#);
    match media_type.split_once('/') {
        Some((kind @ ("image" | "audio"), _)) => {
            let start = start.value(&kind).text(r#","mimeType":"#).value(&media_type);
            start.text(r#","data":""#).base64(bytes).text(r#""}]"#)
        }
        _ => {
            let start =
                start.text(r#""resource","resource":{"uri":"countersign://reply","mimeType":"#);
            start.value(&media_type).text(r#","blob":""#).base64(bytes).text(r#""}}]"#)
        }
    }
}

fn finish(
    mut result: Wire,
    structured: Option<Bytes>,
    revision: Revision,
    verdict: &'static str,
) -> Wire {
    if let Some(json) = structured.filter(|json| revision.takes_as_structured_content(json)) {
        result = result.text(r#","structuredContent":"#).text(json);
    }
    result.text(verdict).text(if revision.has_handshake() {
        "}"
    } else {
        r#","resultType":"complete"}"#
    })
}
