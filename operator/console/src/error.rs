//! Why a request is not answered. The REST API sends it as JSON, and the pages as a page.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::{FormRejection, JsonRejection, PathRejection, QueryRejection};
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use countersign_api::actions::ActionError;
use countersign_api::archives;
use countersign_cluster as cluster;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Debug, Serialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
#[schemars(rename = "Refusal")]
pub(crate) struct HttpError {
    pub code: ErrorCode,
    /// The cause and the remedy.
    pub message: String,
}

/// The sort of refusal. Each has one HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Code")]
pub(crate) enum ErrorCode {
    InvalidRequest,
    Unauthenticated,
    Forbidden,
    NotFound,
    Conflict,
    Unavailable,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Failure {
    error: HttpError,
}

impl ErrorCode {
    pub(crate) fn because(self, message: impl Display) -> HttpError {
        HttpError { code: self, message: message.to_string() }
    }

    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::InvalidRequest => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::Conflict => StatusCode::CONFLICT,
            Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let mut response =
            (self.code.status(), Json(Failure { error: self.clone() })).into_response();
        if self.code == ErrorCode::Unauthenticated {
            let challenge = HeaderValue::from_static(r#"Bearer realm="countersign""#);
            response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        }
        // The layer around the pages finds it here.
        response.extensions_mut().insert(self);
        response
    }
}

impl From<kube::Error> for HttpError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            return ErrorCode::Unavailable
                .because(format!("the Kubernetes API server does not answer: {error}"));
        };
        match status.code {
            400 | 413 | 422 => ErrorCode::InvalidRequest.because(status.message),
            401 => ErrorCode::Unauthenticated
                .because("Kubernetes does not accept this token; it may have expired"),
            403 => ErrorCode::Forbidden.because(status.message),
            404 => ErrorCode::NotFound.because(status.message),
            409 => ErrorCode::Conflict.because(status.message),
            _ => ErrorCode::Unavailable.because(status.message),
        }
    }
}

impl From<cluster::Error> for HttpError {
    fn from(error: cluster::Error) -> Self {
        match error {
            cluster::Error::FindProduct(namespace) => {
                ErrorCode::NotFound.because(format!("namespace {namespace} has no Product"))
            }
            _ => ErrorCode::Unavailable.because(error),
        }
    }
}

impl From<ActionError> for HttpError {
    fn from(error: ActionError) -> Self {
        let code = match error {
            ActionError::NotFound(_) => ErrorCode::NotFound,
            ActionError::PolicyRefused { .. } => ErrorCode::Forbidden,
            ActionError::Ambiguous(_) | ActionError::Changed(_) | ActionError::Conflict(_) => {
                ErrorCode::Conflict
            }
        };
        code.because(error)
    }
}

impl From<archives::Error> for HttpError {
    fn from(error: archives::Error) -> Self {
        ErrorCode::Unavailable.because(error)
    }
}

impl From<tokio::task::JoinError> for HttpError {
    fn from(error: tokio::task::JoinError) -> Self {
        ErrorCode::Unavailable.because(error)
    }
}

macro_rules! invalid_request_from {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for HttpError {
            fn from(rejection: $rejection) -> Self {
                ErrorCode::InvalidRequest.because(rejection.body_text())
            }
        }
    )*};
}

invalid_request_from!(FormRejection, JsonRejection, PathRejection, QueryRejection);
