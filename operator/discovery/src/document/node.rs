//! A parsed document. It takes a fifth of the memory of a `serde_json::Value`, and its keys are
//! sorted, so nothing that reads it can depend on their order.

use countersign_contract::schema::as_integer;
use serde::{Serialize, Serializer};
use serde_json::{Number, Value};

use crate::limits::allocated;

/// What a `serde_json::Value` takes for an object, however few its keys.
pub(crate) const PARSED_OBJECT_BYTES: usize = 640;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    Null,
    Bool(bool),
    Number(Number),
    Text(Box<str>),
    List(Box<[Node]>),
    Map(Box<[Entry]>),
}

pub(crate) type Entry = (Box<str>, Node);

impl Node {
    /// Of a repeated key the last value counts, except that a repeated path keeps the operations
    /// of both.
    pub(crate) fn map(mut entries: Vec<Entry>) -> Self {
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        for repeats in entries.chunk_by_mut(|a, b| a.0 == b.0).filter(|run| run.len() > 1) {
            let is_path = repeats[0].0.starts_with('/');
            let merged =
                repeats.iter().rev().take_while(|it| is_path && matches!(it.1, Self::Map(_)));
            let (start, last) = (repeats.len() - merged.count(), repeats.len() - 1);
            if start < last {
                let take = |entry: &mut Entry| match std::mem::replace(&mut entry.1, Self::Null) {
                    Self::Map(inner) => inner,
                    _ => Box::default(),
                };
                repeats[last].1 = Self::map(repeats[start..].iter_mut().flat_map(take).collect());
            }
            repeats.swap(0, last);
        }
        entries.dedup_by(|later, first| later.0 == first.0);
        Self::Map(entries.into())
    }

    pub(crate) fn float(number: f64) -> Self {
        let number = as_integer(number).map(Number::from).or(Number::from_f64(number));
        number.map_or(Self::Null, Self::Number)
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let entries = self.entries();
        // Most maps are tiny, and most comparisons for equality end at the length.
        if entries.len() <= 16 {
            return entries.iter().find(|entry| &*entry.0 == key).map(|entry| &entry.1);
        }
        let found = entries.binary_search_by(|entry| (*entry.0).cmp(key));
        found.ok().map(|index| &entries[index].1)
    }

    /// Empty unless this is a map.
    pub(crate) fn entries(&self) -> &[Entry] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    /// Empty unless this is a list.
    pub(crate) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// A scalar's text: YAML makes a number of an unquoted name or version.
    pub(crate) fn spelling(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.to_string()),
            Self::Number(number) => Some(number.to_string()),
            Self::Bool(flag) => Some(flag.to_string()),
            _ => None,
        }
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub(crate) fn list(&self, key: &str) -> &[Self] {
        self.get(key).map_or(&[], Self::items)
    }

    pub(crate) fn members(&self, key: &str) -> &[Entry] {
        self.get(key).map_or(&[], Self::entries)
    }

    pub(crate) fn flag(&self, key: &str) -> Option<bool> {
        match self.get(key)? {
            Self::Bool(flag) => Some(*flag),
            Self::Text(text) => text.to_ascii_lowercase().parse().ok(),
            _ => None,
        }
    }

    pub(crate) fn is(&self, key: &str) -> bool {
        self.flag(key) == Some(true)
    }

    /// Follows an RFC 6901 pointer.
    pub(crate) fn at(&self, pointer: &str) -> Option<&Self> {
        let mut steps = pointer.split('/');
        steps.next().filter(|first| first.is_empty())?;
        steps.try_fold(self, |node, step| match node {
            Self::List(items) => items.get(step.parse::<usize>().ok()?),
            _ if step.contains('~') => node.get(&step.replace("~1", "/").replace("~0", "~")),
            _ => node.get(step),
        })
    }

    pub(crate) fn of_value(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(flag),
            Value::Number(number) if number.is_f64() => {
                number.as_f64().map_or(Self::Null, Self::float)
            }
            Value::Number(number) => Self::Number(number),
            Value::String(text) => Self::Text(text.into()),
            Value::Array(items) => Self::List(items.into_iter().map(Self::of_value).collect()),
            Value::Object(fields) => Self::map(
                fields
                    .into_iter()
                    .map(|(key, value)| (key.into(), Self::of_value(value)))
                    .collect(),
            ),
        }
    }

    /// The memory that [`Self::to_value`] would take.
    pub(crate) fn size_as_value(&self) -> usize {
        let entry = |(key, node): &Entry| allocated(key.len()) + 64 + node.size_as_value();
        size_of::<Value>()
            + match self {
                Self::Null | Self::Bool(_) | Self::Number(_) => 0,
                Self::Text(text) => allocated(text.len()),
                Self::List(items) => items.iter().map(Self::size_as_value).sum(),
                Self::Map(entries) => {
                    PARSED_OBJECT_BYTES + entries.iter().map(entry).sum::<usize>()
                }
            }
    }

    pub(crate) fn to_value(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Number(number) => Value::Number(number.clone()),
            Self::Text(text) => Value::String(text.to_string()),
            Self::List(items) => items.iter().map(Self::to_value).collect(),
            Self::Map(entries) => {
                entries.iter().map(|(key, node)| (key.to_string(), node.to_value())).collect()
            }
        }
    }
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(flag) => flag.serialize(serializer),
            Self::Number(number) => number.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Map(entries) => {
                serializer.collect_map(entries.iter().map(|(key, node)| (key, node)))
            }
        }
    }
}
