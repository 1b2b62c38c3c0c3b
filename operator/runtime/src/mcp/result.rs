//! The result of `tools/call`.

use std::borrow::Cow;
use std::sync::LazyLock;

use bytes::Bytes;
use memchr::memmem::{self, Finder};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::revision::Revision;
use super::wire::Wire;
use crate::refusal::CallRefusal;
use crate::results::{JsonText, Notes, Outcome, ToolResult, is_shown_as_media};

const NOTES_KEY: &str = "_notes";
const RESOURCE_URI: &str = "countersign://reply";

#[derive(Serialize)]
struct NotesItem<'a> {
    _notes: &'a Notes,
}

/// The body is the first item of `content`, and any notes are the last.
///
/// Some clients show the model `structuredContent` alone. So an object there gains the notes, and
/// what cannot take them is left out, unless `always_structured`. A part is never sent twice over.
pub(super) fn success(result: ToolResult, revision: Revision, always_structured: bool) -> Wire {
    let ToolResult { outcome, notes } = result;
    let is_part = notes.as_ref().is_some_and(|notes| notes.is_part);
    let (mut content, structured) = match outcome {
        Outcome::Empty { status } => {
            (text(format!("The call succeeded (HTTP {status}) with no content.").into()), None)
        }
        Outcome::Json(json) => (text(json.clone().into_bytes()), Some(json.into_bytes())),
        Outcome::Text(reply) => (text(reply.into_bytes()), None),
        Outcome::Binary { media_type, bytes } => (file(&media_type, bytes, is_part), None),
        Outcome::Mcp { content, structured } => {
            (upstream_items(content), structured.map(JsonText::into_bytes))
        }
    };
    let structured =
        structured.filter(|json| !is_part && revision.takes_as_structured_content(json));
    let structured = match notes {
        None => structured.map(|json| Wire::new().text(json)),
        Some(notes) => {
            let item = JsonText::of(&NotesItem { _notes: &notes }).into_bytes();
            content = content.text(",").then(text(item.clone()));
            let alone = |json| always_structured.then(|| Wire::new().text(json));
            structured.and_then(|json| merged(&item, &json).or_else(|| alone(json)))
        }
    };
    finish(content, structured, revision, r#","isError":false"#)
}

/// Two objects as one. `None` if `json` is no object, or may have a member named like the notes.
fn merged(notes: &Bytes, json: &Bytes) -> Option<Wire> {
    static KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(NOTES_KEY));
    let members = json.trim_ascii().strip_prefix(b"{")?.trim_ascii_start();
    let is_key = |at: usize| members[..at].ends_with(b"\"");
    let start = Wire::new().text(notes.slice(..notes.len() - 1));
    let whole = start.text(if members == b"}" { "" } else { "," }).text(json.slice_ref(members));
    (!KEY.find_iter(members).any(is_key)).then_some(whole)
}

/// The model reads the message; a program finds the code in `structuredContent`.
pub(super) fn failure(refusal: &CallRefusal, revision: Revision) -> Wire {
    error(refusal.message.clone(), refusal, revision)
}

/// The gateway's own refusals are JSON as text too, because their details say what to send next.
pub(super) fn gateway_failure(refusal: &CallRefusal, revision: Revision) -> Wire {
    error(refusal.to_json().to_string(), refusal, revision)
}

fn error(shown: String, refusal: &CallRefusal, revision: Revision) -> Wire {
    let structured =
        revision.takes_as_structured_content(b"{}").then(|| Wire::new().value(&refusal.to_json()));
    finish(text(shown.into()), structured, revision, r#","isError":true"#)
}

fn text(text: Bytes) -> Wire {
    Wire::new().text(r#"{"type":"text","text":""#).escaped(text).text(r#""}"#)
}

fn file(media_type: &str, bytes: Bytes, is_part: bool) -> Wire {
    let start = Wire::new().text(r#"{"type":"#);
    match media_type.split_once('/').filter(|_| is_shown_as_media(media_type) && !is_part) {
        Some((kind, _)) => {
            let start = start.value(&kind).text(r#","mimeType":"#).value(&media_type);
            start.text(r#","data":""#).base64(bytes).text(r#""}"#)
        }
        None => {
            let start = start.text(r#""resource","resource":{"uri":"#).value(&RESOURCE_URI);
            let start = start.text(r#","mimeType":"#).value(&media_type);
            start.text(r#","blob":""#).base64(bytes).text(r#""}}"#)
        }
    }
}

/// An upstream tool's items as they came, but a picture that no model takes is made a resource.
fn upstream_items(content: JsonText) -> Wire {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Media<'a> {
        #[serde(rename = "type")]
        kind: String,
        mime_type: String,
        #[serde(borrow)]
        data: Cow<'a, str>,
    }
    let as_resource = |item: &RawValue| {
        let Media { kind, mime_type, data } = serde_json::from_str(item.get()).ok()?;
        (kind == "image" && !is_shown_as_media(&mime_type)).then(|| {
            let resource = json!({"uri": RESOURCE_URI, "mimeType": mime_type, "blob": data});
            json!({"type": "resource", "resource": resource}).to_string()
        })
    };
    let list = content.into_bytes();
    if memmem::find(&list, b"\"image\"").is_none() {
        return Wire::new().text(list.slice(1..list.len() - 1));
    }
    let items: Vec<&RawValue> = serde_json::from_slice(&list).expect("content is a JSON list");
    items.into_iter().enumerate().fold(Wire::new(), |wire, (index, item)| {
        let item =
            as_resource(item).map_or_else(|| list.slice_ref(item.get().as_bytes()), Bytes::from);
        wire.text(if index > 0 { "," } else { "" }).text(item)
    })
}

fn finish(
    content: Wire,
    structured: Option<Wire>,
    revision: Revision,
    verdict: &'static str,
) -> Wire {
    let mut result = content.after(r#"{"content":["#).text("]");
    if let Some(json) = structured {
        result = result.text(r#","structuredContent":"#).then(json);
    }
    result.text(verdict).text(if revision.has_handshake() {
        "}"
    } else {
        r#","resultType":"complete"}"#
    })
}
