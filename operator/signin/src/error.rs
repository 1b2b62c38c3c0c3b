//! What goes wrong, in the words of RFC 6749.

use std::borrow::Cow;
use std::path::PathBuf;

use axum::Json;
use axum::extract::rejection::{FormRejection, QueryRejection};
use axum::response::{IntoResponse, Response};
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use serde_json::json;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot start: {0}")]
    Start(#[from] std::io::Error),
    #[error(
        "the Product's publicUrl is {0:?}; sign-in needs an https origin with no path, or http on \
         a loopback address"
    )]
    Issuer(String),
    #[error("signIn.provider is not usable: {0}")]
    Provider(String),
    #[error("the Secret {secret:?} must hold {what} under the key {key:?}")]
    Secret { secret: String, key: String, what: &'static str },
    #[error("the customers in {0} cannot be read: {1}")]
    Customers(PathBuf, #[source] std::io::Error),
    #[error("sign-in has no store: set the Product's signIn.store")]
    Store,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    AccessDenied,
    InvalidClient,
    InvalidClientMetadata,
    InvalidGrant,
    InvalidRedirectUri,
    InvalidRequest,
    InvalidTarget,
    InvalidToken,
    TooManyRequests,
    Unavailable,
    UnsupportedGrantType,
    UnsupportedResponseType,
}

/// Anybody may read its description, so that holds no secret and no internal address.
#[derive(Debug)]
pub(crate) struct Error {
    pub(crate) code: Code,
    pub(crate) description: Cow<'static, str>,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Code {
    pub(crate) fn because(self, description: impl Into<Cow<'static, str>>) -> Error {
        Error { code: self, description: description.into() }
    }

    /// Fails unless the condition holds.
    pub(crate) fn unless(self, condition: bool, description: &'static str) -> Result<()> {
        if condition { Ok(()) } else { Err(self.because(description)) }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::AccessDenied => "access_denied",
            Self::InvalidClient => "invalid_client",
            Self::InvalidClientMetadata => "invalid_client_metadata",
            Self::InvalidGrant => "invalid_grant",
            Self::InvalidRedirectUri => "invalid_redirect_uri",
            Self::InvalidRequest => "invalid_request",
            Self::InvalidTarget => "invalid_target",
            Self::InvalidToken => "invalid_token",
            Self::TooManyRequests | Self::Unavailable => "temporarily_unavailable",
            Self::UnsupportedGrantType => "unsupported_grant_type",
            Self::UnsupportedResponseType => "unsupported_response_type",
        }
    }

    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::AccessDenied => StatusCode::FORBIDDEN,
            Self::InvalidClient | Self::InvalidToken => StatusCode::UNAUTHORIZED,
            Self::TooManyRequests => StatusCode::TOO_MANY_REQUESTS,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let body = json!({"error": self.code.name(), "error_description": self.description});
        let mut response = (self.code.status(), Json(body)).into_response();
        let (name, value) = match self.code {
            Code::InvalidClient => (WWW_AUTHENTICATE, r#"Basic realm="countersign""#),
            Code::InvalidToken => (WWW_AUTHENTICATE, r#"Bearer error="invalid_token""#),
            Code::TooManyRequests | Code::Unavailable => (RETRY_AFTER, "5"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

impl From<FormRejection> for Error {
    fn from(_: FormRejection) -> Self {
        Code::InvalidRequest.because(
            "Send a small form, as application/x-www-form-urlencoded, with each parameter once.",
        )
    }
}

impl From<QueryRejection> for Error {
    fn from(_: QueryRejection) -> Self {
        Code::InvalidRequest.because("A parameter is repeated or malformed.")
    }
}
