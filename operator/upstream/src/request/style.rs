//! OpenAPI's parameter styles.

use std::borrow::Cow;

use countersign_contract::binding::Style;
use percent_encoding::AsciiSet;
use serde_json::value::RawValue;

use super::percent;
use crate::json::{self, Json, Problem};

/// How deep brackets may nest. No API comes near it, and each level reads the value again.
const MAX_DEPTH: usize = 32;

/// A value as one or more texts, which a delimiter joins after each has been encoded.
pub(super) struct Pair<'a> {
    pub(super) name: &'a str,
    pub(super) values: &'a [Cow<'a, str>],
    pub(super) delimiter: &'static str,
}

/// Takes each pair that a value expands to.
pub(super) type Sink<'s> = dyn FnMut(Pair<'_>) -> Result<(), Problem> + 's;

impl Pair<'_> {
    /// Appends `name=value`.
    pub(super) fn write(&self, out: &mut String, names: &'static AsciiSet, set: &'static AsciiSet) {
        percent::push(out, self.name, names);
        out.push('=');
        // A comma stays as it is, so that it differs from a comma inside a value.
        let delimiter = match self.delimiter {
            " " => "%20",
            "|" => "%7C",
            "\t" => "%09",
            other => other,
        };
        join(out, self.values, delimiter, Some(set));
    }
}

/// Expands a value for a query, a cookie or a form.
pub(super) fn pairs(
    name: &str,
    value: &RawValue,
    (style, explode): (Style, bool),
    sink: &mut Sink<'_>,
) -> Result<(), Problem> {
    match style {
        Style::Json => return single(name, value.get().into(), sink),
        Style::DeepObject => return bracketed(name, value, 0, sink),
        _ => {}
    }
    match Json::open(value)? {
        Json::Array(items) if explode && items.iter().any(|item| json::is_nested(item)) => {
            bracketed(name, value, 0, sink)
        }
        Json::Array(items) if explode => {
            items.iter().try_for_each(|item| single(name, json::text(item)?, sink))
        }
        Json::Object(members) if explode => members.0.iter().try_for_each(|(key, member)| {
            if member.get().starts_with('{') {
                bracketed(key, member, 0, sink)
            } else {
                pairs(key, member, (style, explode), sink)
            }
        }),
        Json::Null => single(name, "".into(), sink),
        Json::Scalar(text) => single(name, text, sink),
        listed => match flattened(listed)?.as_slice() {
            [] => Ok(()),
            values => sink(Pair { name, values, delimiter: delimiter(style) }),
        },
    }
}

fn single(name: &str, value: Cow<'_, str>, sink: &mut Sink<'_>) -> Result<(), Problem> {
    sink(Pair { name, values: &[value], delimiter: "" })
}

/// `items[0][price]=p`
fn bracketed(
    name: &str,
    value: &RawValue,
    depth: usize,
    sink: &mut Sink<'_>,
) -> Result<(), Problem> {
    if depth > MAX_DEPTH {
        return Err("is nested too deeply for a query or a form");
    }
    let mut inner = |key: &dyn std::fmt::Display, value| {
        bracketed(&format!("{name}[{key}]"), value, depth + 1, sink)
    };
    match Json::open(value)? {
        Json::Array(items) => items.iter().enumerate().try_for_each(|(at, item)| inner(&at, item)),
        Json::Object(members) => members.0.iter().try_for_each(|(key, member)| inner(key, member)),
        Json::Null => single(name, "".into(), sink),
        Json::Scalar(text) => single(name, text, sink),
    }
}

/// Expands a value in place, for a path or, with no `set` to encode, a header.
pub(super) fn inline(
    out: &mut String,
    name: &str,
    value: &RawValue,
    (style, explode): (Style, bool),
    set: Option<&'static AsciiSet>,
) -> Result<(), Problem> {
    let opened = match style {
        Style::Json => Json::Scalar(value.get().into()),
        _ => Json::open(value)?,
    };
    let named = || format!(";{}=", percent::encoded(name));
    let is_object = matches!(opened, Json::Object(_));
    let (lead, between): (Cow<str>, Cow<str>) = match (style, explode) {
        (Style::Label, true) => (".".into(), ".".into()),
        (Style::Label, false) => (".".into(), ",".into()),
        (Style::Matrix, true) if is_object => (";".into(), ";".into()),
        (Style::Matrix, true) => (named().into(), named().into()),
        (Style::Matrix, false) => (named().into(), ",".into()),
        (Style::SpaceDelimited | Style::PipeDelimited | Style::TabDelimited, _)
            if set.is_some() =>
        {
            ("".into(), percent::encoded(delimiter(style)).into())
        }
        _ => ("".into(), delimiter(style).into()),
    };
    out.push_str(&lead);
    if let Json::Scalar(text) = opened {
        join(out, &[text], "", set);
        return Ok(());
    }
    // An exploded object's texts go two by two, as `key=value`.
    let texts = flattened(opened)?;
    for (index, item) in texts.chunks(if is_object && explode { 2 } else { 1 }).enumerate() {
        if index > 0 {
            out.push_str(&between);
        }
        join(out, item, "=", set);
    }
    Ok(())
}

fn delimiter(style: Style) -> &'static str {
    match style {
        Style::SpaceDelimited => " ",
        Style::PipeDelimited => "|",
        Style::TabDelimited => "\t",
        _ => ",",
    }
}

/// An array's items, or an object's keys and values in turn.
fn flattened(value: Json<'_>) -> Result<Vec<Cow<'_, str>>, Problem> {
    match value {
        Json::Null => Ok(Vec::new()),
        Json::Scalar(text) => Ok(vec![text]),
        Json::Array(items) => items.into_iter().map(json::text).collect(),
        Json::Object(members) => {
            members.0.into_iter().flat_map(|(key, value)| [Ok(key), json::text(value)]).collect()
        }
    }
}

fn join(out: &mut String, texts: &[Cow<'_, str>], delimiter: &str, set: Option<&'static AsciiSet>) {
    for (index, text) in texts.iter().enumerate() {
        if index > 0 {
            out.push_str(delimiter);
        }
        match set {
            Some(set) => percent::push(out, text, set),
            None => out.push_str(text),
        }
    }
}
