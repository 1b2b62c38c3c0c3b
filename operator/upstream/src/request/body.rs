//! Encodes a request's body.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use countersign_contract::binding::{Body, BodyField, Encoding, Style};
use serde::Serializer;
use serde_json::value::RawValue;

use super::reserved::stands_in_for;
use super::{Reserved, multipart, percent, style};
use crate::Error;
use crate::json::{self, Json, Members, Problem};

/// One member of a JSON, form or multipart body.
pub(super) struct Field<'a> {
    /// The argument to blame.
    pub(super) argument: &'a str,
    pub(super) name: Cow<'a, str>,
    pub(super) value: &'a RawValue,
    pub(super) described: Option<&'a BodyField>,
}

/// The names that a form's fields may take.
#[derive(Clone, Copy)]
pub(super) struct Names<'a> {
    described: &'a [BodyField],
    reserved: &'a Reserved,
}

impl Names<'_> {
    /// An exploded object's keys become names, which must not stand in for another field: that
    /// one may be pinned, hidden or more narrowly checked.
    pub(super) fn check(self, field: &Field<'_>, name: &str) -> Result<(), Problem> {
        let is_own = stands_in_for(name, &field.name);
        let mut others = self.described.iter().filter(|other| other.name != field.name);
        if !is_own && others.any(|other| stands_in_for(name, &other.name)) {
            return Err("has a key that is the name of another field");
        }
        self.reserved.refuse_identity(name)
    }
}

/// A media type and its content.
pub(super) type Encoded<'a> = (Cow<'a, str>, Vec<u8>);

/// Nothing, when no argument gives a body and none is required.
pub(super) fn encode<'a>(
    body: &'a Body,
    arguments: &Members<'a>,
    extra: &[(&'a str, &'a RawValue)],
    reserved: &Reserved,
) -> Result<Option<Encoded<'a>>, Error> {
    if let Some(argument) = &body.argument {
        let given = arguments.get(argument);
        return given.map(|value| whole(body, argument, value, reserved)).transpose();
    }
    let given = |field: &'a BodyField| {
        let value = arguments.get(&field.argument)?;
        let name = field.name.as_str().into();
        Some(Field { argument: &field.argument, name, value, described: Some(field) })
    };
    let undescribed = |&(argument, value)| Field {
        argument,
        name: Cow::Borrowed(argument),
        value,
        described: None,
    };
    let fields = body.fields.iter().filter_map(given).chain(extra.iter().map(undescribed));
    let fields: Vec<_> = fields.collect();
    (body.required || !fields.is_empty()).then(|| of_fields(body, &fields, reserved)).transpose()
}

fn whole<'a>(
    body: &'a Body,
    argument: &'a str,
    value: &'a RawValue,
    reserved: &Reserved,
) -> Result<Encoded<'a>, Error> {
    let refused = |problem| Error::argument(argument, problem);
    let text = || json::text(value).map_err(refused);
    let content = match body.encoding {
        Encoding::Json => value.get().into(),
        Encoding::Text => text()?.into_owned().into(),
        Encoding::Binary => from_base64(&text()?).map_err(refused)?,
        Encoding::Form | Encoding::Multipart => match Json::open(value).map_err(refused)? {
            Json::Object(members) => {
                let field = |(name, value): (Cow<'a, str>, _)| {
                    let described = body.fields.iter().find(|field| field.name == name);
                    Field { argument, name, value, described }
                };
                let fields: Vec<_> = members.0.into_iter().map(field).collect();
                return of_fields(body, &fields, reserved);
            }
            _ => return Err(refused("must be an object, whose members become the form's fields")),
        },
    };
    Ok((body.media_type.as_str().into(), content))
}

fn of_fields<'a>(
    body: &'a Body,
    fields: &[Field<'_>],
    reserved: &Reserved,
) -> Result<Encoded<'a>, Error> {
    let names = Names { described: &body.fields, reserved };
    let content = match body.encoding {
        Encoding::Multipart => return multipart::encode(&body.media_type, fields, names),
        Encoding::Form => form(fields, names)?.into(),
        Encoding::Json | Encoding::Text | Encoding::Binary => {
            let mut object = Vec::with_capacity(128);
            serde_json::Serializer::new(&mut object)
                .collect_map(fields.iter().map(|field| (&field.name, field.value)))
                .expect("strings and raw JSON serialise");
            object
        }
    };
    Ok((body.media_type.as_str().into(), content))
}

fn form(fields: &[Field<'_>], names: Names<'_>) -> Result<String, Error> {
    let mut form = String::new();
    for field in fields {
        let described = field.described.and_then(|described| {
            let wants_json = described.content_type.as_deref().is_some_and(is_json);
            described.style.or(wants_json.then_some((Style::Json, false)))
        });
        let style = described.unwrap_or_else(|| default_style(field.value));
        style::pairs(&field.name, field.value, style, &mut |pair| {
            names.check(field, pair.name)?;
            if !form.is_empty() {
                form.push('&');
            }
            pair.write(&mut form, percent::FORM_NAME, percent::DATA);
            Ok(())
        })
        .map_err(|problem| Error::argument(field.argument, problem))?;
    }
    Ok(form)
}

/// Where a description is silent: an object in brackets, and a list by repeating its name.
pub(super) fn default_style(value: &RawValue) -> (Style, bool) {
    (if value.get().starts_with('{') { Style::DeepObject } else { Style::Form }, true)
}

pub(super) fn is_json(media_type: &str) -> bool {
    media_type.split(';').next().is_some_and(|essence| essence.trim().ends_with("json"))
}

/// In either alphabet, padded or not, and wrapped as `base64` wraps it or not.
pub(super) fn from_base64(text: &str) -> Result<Vec<u8>, Problem> {
    let text: String = text.split_ascii_whitespace().collect();
    let decoded =
        STANDARD_PAD_INDIFFERENT.decode(&text).or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(&text));
    decoded.map_err(|_| "must be base64")
}
