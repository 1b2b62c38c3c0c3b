//! GraphQL over HTTP.

use http::HeaderValue;
use http::header::ACCEPT;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{self, Members};
use crate::transport::Request;
use crate::{Error, ErrorKind, Reply};

const MAX_ERRORS: usize = 100_000;
const DESCRIBED_ERRORS: usize = 20;
const ACCEPTED: HeaderValue =
    HeaderValue::from_static("application/graphql-response+json, application/json");

pub(crate) fn request(endpoint: &Request, query: &str, variables: &str) -> Result<Request, Error> {
    #[derive(Serialize)]
    struct Operation<'a> {
        query: &'a str,
        variables: &'a RawValue,
    }
    let operation = Operation { query, variables: json::raw_arguments(variables)? };
    let body = serde_json::to_vec(&operation).expect("a string and raw JSON serialise");
    Ok(endpoint.clone().posting(json::MEDIA_TYPE, body).with(ACCEPT, ACCEPTED))
}

#[derive(Default, Deserialize)]
struct GraphqlResponse<'a> {
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    #[serde(borrow)]
    errors: Option<&'a RawValue>,
}

/// The value of the root `field`, or without one the whole of `data`.
///
/// A value that comes with errors is partial, and the reply carries both. Errors with no value are
/// a failure.
pub(crate) fn result(reply: &Reply, field: Option<&str>) -> Result<Reply, Error> {
    let response = serde_json::from_slice::<GraphqlResponse>(&reply.body).unwrap_or_default();
    let value = match field {
        Some(name) => response.data.and_then(|data| member(data, name)),
        None => response.data,
    };
    let errors = response.errors.and_then(describe_all);
    let is_partial = field.is_some() && value.is_some_and(|value| !json::is_null(value));
    match (value, errors) {
        (_, Some(reason)) if !is_partial => {
            Err(ErrorKind::Refused { status: reply.status.as_u16(), reason }.into())
        }
        (_, None) if !reply.status.is_success() => Err(reply.refusal()),
        (Some(value), graphql_errors) => {
            let body = reply.body.slice_ref(value.get().as_bytes());
            Ok(Reply { graphql_errors, ..Reply::json(body) })
        }
        _ if response.data.is_some() => {
            Err(ErrorKind::Decode("it lacks the field that was asked for").into())
        }
        _ => Err(ErrorKind::Decode("it is not a GraphQL response").into()),
    }
}

fn member<'a>(object: &'a RawValue, name: &str) -> Option<&'a RawValue> {
    serde_json::from_str::<Members>(object.get()).ok()?.get(name)
}

/// Nothing, for an empty list.
fn describe_all(errors: &RawValue) -> Option<String> {
    let Some(errors) = json::items(errors, MAX_ERRORS) else {
        return Some("its errors are too many to read, or are not a list".to_owned());
    };
    let described = errors.iter().take(DESCRIBED_ERRORS).map(|it| describe(&json::small_value(it)));
    let mut text = described.collect::<Vec<_>>().join("; ");
    if errors.len() > DESCRIBED_ERRORS {
        text = format!("{} errors, of which the first are: {text}", errors.len());
    }
    (!errors.is_empty()).then_some(text)
}

/// The message, its code and its place, but not the stack trace that `extensions` often holds.
fn describe(error: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let mut text = plain(error.get("message").unwrap_or(error));
    if let Some(code) = error.pointer("/extensions/code") {
        text += &format!(" [{}]", plain(code));
    }
    if let Some(path) = error["path"].as_array() {
        text += &format!(" (at {})", path.iter().map(plain).collect::<Vec<_>>().join("."));
    }
    text
}
