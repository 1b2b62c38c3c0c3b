//! MCP's messages and headers, in both eras.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use countersign_contract::binding::{McpBinding, McpHeader};
use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::json::{self, Json, Members};
use crate::{Error, ErrorKind};

/// The revision without a handshake.
pub(super) const STATELESS: &str = "2026-07-28";
/// The last one with a handshake. A server may answer it with an older one.
pub(super) const HANDSHAKE: &str = "2025-11-25";

pub(super) fn client_info() -> Value {
    json!({"name": "countersign", "version": env!("CARGO_PKG_VERSION")})
}

/// A request, apart from what its era and session add.
#[derive(Clone, Default, Serialize)]
pub(crate) struct RpcRequest<'a> {
    #[serde(skip)]
    pub(super) method: &'static str,
    #[serde(skip)]
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) arguments: Option<Cow<'a, RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cursor: Option<&'a str>,
}

impl<'a> RpcRequest<'a> {
    pub(super) fn new(method: &'static str) -> Self {
        Self { method, ..Self::default() }
    }

    pub(crate) fn call(binding: &'a McpBinding, arguments: &'a str) -> Result<Self, Error> {
        let arguments = under_upstream_names(binding, arguments)?;
        let mut headers = vec![(HeaderName::from_static("mcp-name"), header_value(&binding.tool))];
        for header in &binding.headers {
            if let Some(value) = mirrored(header, &arguments) {
                let name = format!("mcp-param-{}", header.name).parse().map_err(|_| {
                    ErrorKind::Configure("the tool's x-mcp-header is not a header's name")
                })?;
                headers.push((name, value));
            }
        }
        let name = Some(binding.tool.as_str());
        Ok(Self { headers, name, arguments: Some(arguments), ..Self::new("tools/call") })
    }

    pub(super) fn encode(&self, id: u64, stateless: bool, wants_progress: bool) -> Vec<u8> {
        #[derive(Serialize)]
        struct Params<'a> {
            #[serde(flatten)]
            rpc: &'a RpcRequest<'a>,
            #[serde(rename = "_meta", skip_serializing_if = "Value::is_null")]
            meta: Value,
        }
        let mut meta = Value::Null;
        if stateless {
            meta["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
            meta["io.modelcontextprotocol/clientInfo"] = client_info();
        }
        if wants_progress {
            meta["progressToken"] = id.into();
        }
        encode(Some(id), self.method, Params { rpc: self, meta })
    }
}

/// A request or, with no `id`, a notification.
pub(super) fn encode(id: Option<u64>, method: &str, params: impl Serialize) -> Vec<u8> {
    #[derive(Serialize)]
    struct Outgoing<'a, P> {
        jsonrpc: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<u64>,
        method: &'a str,
        params: P,
    }
    serde_json::to_vec(&Outgoing { jsonrpc: "2.0", id, method, params }).expect("JSON serialises")
}

/// Any message from a server.
#[derive(Deserialize)]
pub(super) struct Incoming<'a> {
    #[serde(borrow)]
    pub(super) id: Option<&'a RawValue>,
    pub(super) method: Option<String>,
    #[serde(borrow)]
    pub(super) params: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(super) error: Option<&'a RawValue>,
}

fn under_upstream_names<'a>(
    binding: &McpBinding,
    arguments: &'a str,
) -> Result<Cow<'a, RawValue>, Error> {
    let names = &binding.upstream_names;
    if names.is_empty() {
        return json::raw_arguments(arguments).map(Cow::Borrowed);
    }
    let members = Members::of_arguments(arguments)?;
    let mut renamed = Vec::with_capacity(members.0.len());
    for (argument, value) in &members.0 {
        match names.get(&**argument) {
            Some(name) => renamed.push((name.as_str(), value)),
            // It would arrive beside the renamed argument, past that one's checks and pin.
            None if names.values().any(|name| name == argument) => {
                return Err(Error::argument(argument, "is not a known argument"));
            }
            None => renamed.push((argument, value)),
        }
    }
    let mut text = Vec::with_capacity(arguments.len());
    serde_json::Serializer::new(&mut text).collect_map(renamed).expect("raw JSON serialises");
    Ok(Cow::Owned(serde_json::from_slice(&text).expect("it was just written as JSON")))
}

fn mirrored(header: &McpHeader, arguments: &RawValue) -> Option<HeaderValue> {
    let value = header.path.iter().try_fold(arguments, |value, name| match Json::open(value) {
        Ok(Json::Object(members)) => members.get(name),
        _ => None,
    })?;
    match Json::open(value) {
        Ok(Json::Scalar(text)) => Some(header_value(&text)),
        _ => None,
    }
}

/// Text that a header cannot carry as it is goes between MCP's base64 markers.
fn header_value(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let value = if is_plain {
        text.to_owned()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text))
    };
    value.try_into().expect("printable ASCII fits in a header")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_text_that_a_header_would_change_or_confuse_is_wrapped() {
        assert_eq!(header_value("eu west"), "eu west");
        assert_eq!(header_value("é"), "=?base64?w6k=?=");
        assert_eq!(header_value(" a"), "=?base64?IGE=?=");
        assert_eq!(header_value("a\nb"), "=?base64?YQpi?=");
        assert_eq!(header_value("=?base64?x?="), "=?base64?PT9iYXNlNjQ/eD89?=");
    }
}
