//! Gives a long result in parts.
//!
//! Nothing is kept between calls. For each part the backend is asked again, and a hash in the part's
//! name shows that it answered the same.

use std::fmt;

use countersign_contract::Digest;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::cut::{self, Cut, characters, has_at_most, room_for};
use super::notes::Notes;
use super::outcome::{JsonText, Outcome, is_shown_as_media};
use crate::refusal::{CallRefusal, Code};

/// For what MCP puts around a part, and for the notes of a cut but for the arguments.
const WRAPPING: usize = 520;
const HASH_DIGITS: usize = 12;

#[derive(Clone, Debug)]
pub struct ToolResult {
    pub outcome: Outcome,
    pub notes: Option<Box<Notes>>,
}

/// The name of a part other than the first, written `OFFSET-HASH`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Part {
    offset: usize,
    hash: String,
}

/// Which part a caller wants, and how they ask for another.
pub(crate) struct Window<'a> {
    pub(crate) budget: usize,
    /// The room that the surface takes for itself.
    pub(crate) overhead: usize,
    pub(crate) part: Option<&'a Part>,
    /// The arguments that ask for a part, as JSON.
    pub(crate) arguments_for: &'a dyn Fn(&Part) -> String,
    /// The tool that takes them, if it is not the same one.
    pub(crate) tool: Option<&'a str>,
}

impl From<Outcome> for ToolResult {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, notes: None }
    }
}

impl ToolResult {
    /// The result itself if it is within the budget, and else the part that is asked for.
    pub(crate) fn through(self, window: &Window<'_>) -> Result<Self, CallRefusal> {
        let most_taken = window.overhead + self.notes.as_deref().map_or(0, Notes::max_room);
        if window.part.is_none()
            && is_within(&self.outcome, window.budget.saturating_sub(most_taken))
        {
            return Ok(self);
        }
        let notes_room = self.notes.as_ref().map_or(0, |it| room_for(JsonText::of(it).as_str()));
        let room = window.budget.saturating_sub(window.overhead + notes_room);
        if window.part.is_none() && is_within(&self.outcome, room) {
            return Ok(self);
        }
        let whole = plain(self.outcome);
        let hash = Digest::of(&(window.budget, Digest::of_bytes(whole.bytes())));
        let hash = hash.short(HASH_DIGITS).to_owned();
        if window.part.is_some_and(|part| part.hash != hash) {
            let message = "The result has changed since its first part was read, so the parts would \
                not fit together. Start again from the first part. If it always changes, ask for \
                fewer items or only for the fields that you need.";
            return Err(CallRefusal::new(Code::ResultChanged, message));
        }
        let mut part = Part { offset: usize::MAX, hash };
        let room = room.saturating_sub(WRAPPING + room_for(&(window.arguments_for)(&part)));
        let offset = window.part.map_or(0, |part| part.offset);
        let (outcome, cut) = take(&whole, offset, room, window.budget).ok_or_else(|| {
            let message = format!(
                "No part of the result from here on fits its limit of {} characters. Ask for less, \
                 or ask the vendor to raise limits.resultCharacters.",
                window.budget
            );
            CallRefusal::new(Code::TooLarge, message)
        })?;
        let mut notes = self.notes.unwrap_or_default();
        notes.is_part = true;
        match cut {
            Some(cut) => {
                part.offset = cut.offset;
                notes.stop_at(cut, (window.arguments_for)(&part), window.tool);
            }
            None => notes.message.insert_str(0, "This is the last part of this result. "),
        }
        notes.message.truncate(notes.message.trim_end().len());
        Ok(Self { outcome, notes: Some(notes) })
    }
}

impl Notes {
    /// What leads to the backend's next page waits for the last part, or it would skip the rest.
    fn stop_at(&mut self, cut: Cut, next: String, tool: Option<&str>) {
        self.message = format!(
            "This is a part of a long result: {} more {} follow, then any fields around them. To go \
             on, call {} with the arguments in `next`.",
            cut.left,
            cut.unit,
            tool.unwrap_or("this tool again"),
        );
        self.next = RawValue::from_string(next).ok();
        self.next_tool = tool.map(str::to_owned);
        (self.more, self.cut) = (true, Some(cut));
        self.headers.clear();
    }
}

fn take(whole: &Outcome, offset: usize, room: usize, budget: usize) -> cut::Taken<Outcome> {
    Some(match whole {
        Outcome::Json(json) => {
            let (part, cut) = cut::json(json.as_str(), offset, room, budget)?;
            (Outcome::Json(JsonText::trusted(part)), cut)
        }
        Outcome::Text(text) => {
            let (part, cut) = cut::text(text.as_str(), offset, room)?;
            (Outcome::Text(part.to_owned().into()), cut)
        }
        Outcome::Binary { media_type, bytes } => {
            let (part, cut) = cut::file(bytes.len(), offset, room.checked_sub(media_type.len())?)?;
            // A copy, so that a slow client does not hold the whole.
            let bytes = bytes[part].to_vec().into();
            (Outcome::Binary { media_type: media_type.clone(), bytes }, cut)
        }
        Outcome::Empty { .. } | Outcome::Mcp { .. } => return None,
    })
}

/// A picture or a sound is of no use in parts, and clients do not count it as text.
fn is_within(outcome: &Outcome, room: usize) -> bool {
    let fits = |json: &JsonText| has_at_most(json.bytes(), room);
    match outcome {
        Outcome::Empty { .. } => true,
        Outcome::Json(json) => fits(json),
        Outcome::Text(_) => has_at_most(outcome.bytes(), room),
        Outcome::Binary { media_type, bytes } => {
            is_shown_as_media(media_type) || bytes.len().div_ceil(3) * 4 <= room
        }
        Outcome::Mcp { content, structured } => {
            structured.as_ref().is_none_or(fits) && (fits(content) || text_of(content) <= room)
        }
    }
}

#[derive(Deserialize)]
struct ContentItem<'a> {
    text: Option<String>,
    #[serde(borrow)]
    resource: Option<&'a RawValue>,
}

fn items(content: &JsonText) -> Vec<ContentItem<'_>> {
    serde_json::from_str(content.as_str()).unwrap_or_default()
}

/// The characters of an upstream tool's content, without its pictures and sounds.
fn text_of(content: &JsonText) -> usize {
    let size = |item: &ContentItem| {
        characters(item.text.as_deref().or(item.resource.map(RawValue::get)).unwrap_or_default())
    };
    items(content).iter().map(size).sum()
}

/// An upstream tool's result as one JSON value or text, with nothing lost and little repeated.
fn plain(outcome: Outcome) -> Outcome {
    let Outcome::Mcp { content, structured } = outcome else { return outcome };
    if let [ContentItem { text: Some(text), .. }] = &items(&content)[..] {
        // FastMCP wraps what is no object.
        let repeats_text = |structured: &JsonText| {
            let is_same = |json: &str| unspaced(structured.as_str()).eq(unspaced(json));
            is_same(text) || is_same(&json!({"result": text}).to_string())
        };
        if structured.as_ref().is_none_or(repeats_text) {
            return Outcome::of_bytes("text/plain", text.clone().into(), 200);
        }
    }
    let structured = structured.as_ref().map(|json| ("structuredContent", json.as_str()));
    let members = [("content", content.as_str())].into_iter().chain(structured);
    Outcome::Json(JsonText::trusted(crate::arguments::object(members)))
}

fn unspaced(json: &str) -> impl Iterator<Item = u8> {
    json.bytes().filter(|byte| !byte.is_ascii_whitespace())
}

impl TryFrom<String> for Part {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let read = |(offset, hash): (&str, &str)| {
            Some(Self { offset: offset.parse().ok()?, hash: hash.to_owned() })
        };
        name.split_once('-').and_then(read).ok_or("is not a part that a result has named")
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.offset, self.hash)
    }
}
