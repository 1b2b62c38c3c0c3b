//! JSON opened one level at a time, so that numbers keep their digits and nothing is copied.

use std::borrow::Cow;
use std::fmt;

use http::HeaderValue;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::Error;

pub(crate) const MEDIA_TYPE: HeaderValue = HeaderValue::from_static("application/json");

pub(crate) enum Json<'a> {
    Null,
    /// A string's content, or a number or boolean as it was written.
    Scalar(Cow<'a, str>),
    Array(Vec<&'a RawValue>),
    Object(Members<'a>),
}

/// Why a value cannot be sent: it completes "argument x …".
pub(crate) type Problem = &'static str;

/// Raw JSON is well formed, but may hold half a surrogate pair.
const NOT_UNICODE: Problem = "holds text that is not valid Unicode";

impl<'a> Json<'a> {
    pub(crate) fn open(value: &'a RawValue) -> Result<Self, Problem> {
        let text = value.get();
        let opened = match text.as_bytes().first() {
            Some(b'n') => Ok(Self::Null),
            Some(b'"') => serde_json::from_str(text).map(|Text(text)| Self::Scalar(text)),
            Some(b'[') => serde_json::from_str(text).map(Self::Array),
            Some(b'{') => serde_json::from_str(text).map(Self::Object),
            _ => Ok(Self::Scalar(text.into())),
        };
        opened.map_err(|_| NOT_UNICODE)
    }
}

/// A string's content, nothing for null, and any other value's JSON.
pub(crate) fn text(value: &RawValue) -> Result<Cow<'_, str>, Problem> {
    if is_nested(value) {
        return Ok(value.get().into());
    }
    Ok(if let Json::Scalar(text) = Json::open(value)? { text } else { "".into() })
}

/// Null for a large one, since a tree can take eighty times the memory of its text.
pub(crate) fn small_value(value: &RawValue) -> Value {
    let text = Some(value.get()).filter(|text| text.len() <= 64 << 10);
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// The items of a list, unless it is none or has more than `most`. It counts before it allocates.
pub(crate) fn items(list: &RawValue, most: usize) -> Option<Vec<&RawValue>> {
    let count = serde_json::from_str::<Vec<IgnoredAny>>(list.get()).ok()?.len();
    (count <= most).then(|| serde_json::from_str(list.get()).ok()).flatten()
}

pub(crate) fn is_nested(value: &RawValue) -> bool {
    value.get().starts_with(['[', '{'])
}

pub(crate) fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

/// An object's members, in the order written.
#[derive(Default)]
pub struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Members<'a> {
    pub(crate) fn of_arguments(arguments: &'a str) -> Result<Self, Error> {
        serde_json::from_str(arguments).map_err(|_| not_an_object())
    }

    /// Of a repeated name the last, as validation saw it.
    pub(crate) fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.0.iter().rev().find(|(key, _)| key == name).map(|(_, value)| *value)
    }
}

/// The arguments whole, for a protocol that takes them so.
pub(crate) fn raw_arguments(arguments: &str) -> Result<&RawValue, Error> {
    let raw = serde_json::from_str::<&RawValue>(arguments).ok();
    raw.filter(|raw| raw.get().starts_with('{')).ok_or_else(not_an_object)
}

fn not_an_object() -> Error {
    Error::argument("arguments", "must be a JSON object")
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder;
        impl<'de> Visitor<'de> for InOrder {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::new();
                while let Some((Text(name), value)) = map.next_entry()? {
                    members.push((name, value));
                }
                Ok(Members(members))
            }
        }
        deserializer.deserialize_map(InOrder)
    }
}
