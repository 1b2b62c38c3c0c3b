//! What goes into a call beside its arguments, and what comes back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

use crate::{Budget, Error, ErrorKind};

#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// The person to act as. It is ignored by a backend that cannot pass an identity on.
    pub subject: Option<Subject<'a>>,
    /// Whether the tool's risk is above `read`. A mutation is never sent twice.
    pub mutates: bool,
    pub traceparent: Option<&'a str>,
    pub tracestate: Option<&'a str>,
    /// For everything: tokens, connecting, redirects and the reply's last byte.
    pub timeout: Duration,
    /// In bytes, after decompression.
    pub reply_limit: usize,
    pub budget: Option<&'a Budget>,
    /// Hears an upstream MCP tool's progress.
    pub progress: Option<&'a (dyn Fn(Progress) + Send + Sync)>,
}

impl Default for Call<'_> {
    fn default() -> Self {
        Self {
            subject: None,
            mutates: true,
            traceparent: None,
            tracestate: None,
            timeout: Duration::from_secs(30),
            reply_limit: 16 << 20,
            budget: None,
            progress: None,
        }
    }
}

impl Call<'_> {
    pub(crate) fn reading(reply_limit: usize, timeout: Duration) -> Self {
        Self { mutates: false, reply_limit, timeout, ..Self::default() }
    }

    /// Runs `work` within the timeout. An error then says whether the operation was sent.
    pub(crate) async fn bound<T>(
        &self,
        sent: &Sent,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let outcome = tokio::time::timeout(self.timeout, work).await;
        outcome
            .unwrap_or_else(|_| Err(ErrorKind::Timeout(self.timeout).into()))
            .map_err(|error| error.with_sent(sent.get()))
    }
}

/// Whether an operation may have reached the backend. It outlives a future that timed out.
#[derive(Default)]
pub(crate) struct Sent(AtomicBool);

impl Sent {
    pub(crate) fn get(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(crate) fn set(&self, sent: bool) {
        self.0.store(sent, Ordering::Relaxed);
    }
}

/// A person whose token the runtime has verified.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub token: &'a str,
    pub claims: &'a Map<String, Value>,
}

/// The parameters of `notifications/progress`, less the token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub progress: Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub content_type: Option<HeaderValue>,
    /// Made absolute, for `Backend::follow`. It names the backend, so no customer may see it.
    pub location: Option<String>,
    /// The path and query that answered, when redirects led elsewhere on the same origin.
    pub(crate) moved_to: Option<String>,
    /// An HTTP operation's other headers, as they came. They may name the backend or repeat its
    /// credential: see [`Backend::is_revealed_by`](crate::Backend::is_revealed_by).
    pub headers: HeaderMap,
    /// A stream had not ended at the call's time or size limit. `body` has its whole events so far.
    pub still_open: bool,
    /// What a GraphQL server reported beside the partial result in `body`, redacted and bounded.
    pub graphql_errors: Option<String>,
    /// For MCP, the `result` of `tools/call`; for GraphQL, the root field's value.
    pub body: Bytes,
}

impl Reply {
    pub(crate) fn json(body: Bytes) -> Self {
        Self {
            status: StatusCode::OK,
            content_type: Some(crate::json::MEDIA_TYPE),
            location: None,
            moved_to: None,
            headers: HeaderMap::new(),
            still_open: false,
            graphql_errors: None,
            body,
        }
    }

    /// How long the backend asks to wait, whether it gives seconds or a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = |name| self.headers.get(name)?.to_str().ok().map(str::trim);
        let date = |name| httpdate::parse_http_date(text(name)?).ok();
        if let Ok(seconds) = text(RETRY_AFTER)?.parse() {
            return Some(Duration::from_secs(seconds));
        }
        // By the backend's own clock, which may differ from ours.
        let now = date(DATE).unwrap_or_else(SystemTime::now);
        let wait = date(RETRY_AFTER)?.duration_since(now).unwrap_or_default();
        Some(Duration::from_secs(wait.as_secs() + u64::from(wait.subsec_nanos() > 0)))
    }

    pub(crate) fn refusal(&self) -> Error {
        let reason = match String::from_utf8_lossy(&self.body).trim() {
            "" => self.status.canonical_reason().unwrap_or("no reason given").to_owned(),
            text => text.to_owned(),
        };
        ErrorKind::Refused { status: self.status.as_u16(), reason }.into()
    }
}
