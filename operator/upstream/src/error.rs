use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json;
use crate::redact::Redactor;

pub(crate) const REASON_BYTES: usize = 2048;

/// Why there is no result. Its `Display` names no address and no credential, so a customer may
/// see it.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.kind)]
pub struct Error(Box<ErrorDetails>);

#[derive(Debug)]
struct ErrorDetails {
    kind: ErrorKind,
    sent: bool,
    cause: Option<String>,
    fault: Option<RpcError>,
}

/// An upstream MCP server's JSON-RPC error.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    /// Null when there is none, or too much.
    #[serde(default, deserialize_with = "small_value")]
    pub data: Value,
}

fn small_value<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    <&RawValue>::deserialize(deserializer).map(json::small_value)
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ErrorKind {
    #[error("the backend is not configured correctly: {0}")]
    Configure(&'static str),
    #[error("the backend is not configured correctly: {name:?} in its headers {problem}")]
    Header { name: String, problem: &'static str },
    /// The caller's fault, unlike every other kind.
    #[error("argument {name:?} {problem}")]
    Argument { name: String, problem: &'static str },
    #[error("the backend's credential is not usable: its key {key:?} {problem}")]
    Credential { key: String, problem: &'static str },
    #[error("the caller's identity cannot be passed to the backend: {0}")]
    Identity(String),
    #[error("no token for the backend could be obtained: {0}")]
    Token(String),
    #[error("link-local and cloud metadata addresses are refused")]
    ForbiddenAddress,
    #[error("the backend could not be reached")]
    Connect,
    #[error("no trusted TLS connection to the backend could be made")]
    Tls,
    #[error("the connection to the backend broke before its reply was complete")]
    Interrupted,
    #[error("the backend timed out: no complete reply within {0:?}")]
    Timeout(Duration),
    #[error("the backend's reply is too large: the limit is {limit} bytes")]
    TooLarge { limit: usize },
    #[error("too many large replies are being read at once; try again shortly")]
    OverBudget,
    #[error("the backend's redirect was not followed: {0}")]
    Redirect(&'static str),
    #[error(
        "the backend speaks MCP's old HTTP+SSE transport, which is not supported; set backend.url \
         to its Streamable HTTP endpoint, which often ends in /mcp"
    )]
    OldMcpTransport,
    #[error("the backend's reply could not be read: {0}")]
    Decode(&'static str),
    /// An MCP or GraphQL error, or a failed fetch. An HTTP operation's 4xx or 5xx is a `Reply`.
    #[error("the backend answered {}: {reason}", answer(*.status))]
    Refused { status: u16, reason: String },
}

fn answer(status: u16) -> String {
    if status < 300 { "with an error".to_owned() } else { format!("HTTP {status}") }
}

impl Error {
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// False only when the operation surely did not reach the backend.
    pub fn was_sent(&self) -> bool {
        self.0.sent
    }

    /// The JSON-RPC error behind an [`ErrorKind::Refused`], redacted like its reason.
    pub fn fault(&self) -> Option<&RpcError> {
        self.0.fault.as_ref()
    }

    /// For the vendor's eyes: it may name an address, though never a credential.
    pub fn detail(&self) -> String {
        match &self.0.cause {
            Some(cause) => format!("{self} ({cause})"),
            None => self.to_string(),
        }
    }

    pub(crate) fn argument(name: &str, problem: &'static str) -> Self {
        ErrorKind::Argument { name: name.to_owned(), problem }.into()
    }

    pub(crate) fn with_sent(mut self, sent: bool) -> Self {
        self.0.sent = sent;
        self
    }

    pub(crate) fn of_fault(status: u16, fault: RpcError) -> Self {
        let reason = format!("{} (MCP error {})", fault.message, fault.code);
        let mut error = Self::from(ErrorKind::Refused { status, reason });
        error.0.fault = Some(fault);
        error
    }

    /// Hides and bounds whatever it quotes of the backend's own words.
    pub(crate) fn redacted(mut self, redactor: &Redactor) -> Self {
        if let ErrorKind::Refused { reason, .. } = &mut self.0.kind {
            *reason = redactor.excerpt(reason.as_bytes(), REASON_BYTES);
        }
        if let Some(fault) = &mut self.0.fault {
            fault.message = redactor.excerpt(fault.message.as_bytes(), REASON_BYTES);
            redactor.redact_strings(&mut fault.data);
        }
        self
    }
}

impl ErrorKind {
    pub(crate) fn because(self, cause: impl Display) -> Error {
        let mut error = Error::from(self);
        error.0.cause = Some(cause.to_string());
        error
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(ErrorDetails { kind, sent: false, cause: None, fault: None }))
    }
}
