//! A client of upstream MCP servers: Streamable HTTP, with or without the handshake.
//!
//! An *era* is a family of MCP revisions: before 2026-07-28 a client opens with the `initialize`
//! handshake, and since then it sends each request alone. A [`Session`] is what all of one person's
//! requests to one server carry. A [`Channel`] is one call's way to that server.
//!
//! This is not rmcp, the official SDK. That parses a result into its own types, where a result here
//! is passed on byte for byte, with its numbers' digits. And a call here must take the same route as
//! any other: through the address guard, within the reply limit, and never twice if it mutates.

mod exchange;
mod message;
mod old_transport;
mod session;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub(crate) use exchange::Channel;
pub(crate) use message::RpcRequest;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
pub(crate) use session::Session;

use crate::budget::Meter;
use crate::call::Sent;
use crate::credentials::SubjectCache;
use crate::redact::Redactor;
use crate::transport::{Request, Route};
use crate::{Call, Error, ErrorKind, json};

const INVALID_PARAMS: i64 = -32602;
const MAX_TOOLS: usize = 100_000;
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(5);

/// One upstream server and the sessions that it has granted.
pub(crate) struct Server<'a> {
    pub(crate) endpoint: &'a Request,
    pub(crate) sessions: &'a SubjectCache<Session>,
    pub(crate) channel: Channel<'a>,
}

impl Server<'_> {
    /// The `result` of a request, in a new session if the server has forgotten the old one.
    pub(crate) async fn ask(&self, rpc: &RpcRequest<'_>) -> Result<Bytes, Error> {
        let mut renewed = false;
        loop {
            let session = self.session().await?;
            let (id, request) = session.request(rpc, self.channel.call.progress.is_some());
            let mut unanswered =
                Cancellation { session: Some(&session), id, route: self.channel.route };
            let outcome = async {
                let response = self.channel.send(&request).await?;
                self.channel.result(&session, id, response).await
            };
            let outcome = outcome.await;
            unanswered.session = None;
            if !outcome.as_ref().is_err_and(|error| has_lapsed(&session, error)) {
                return outcome;
            }
            session.abandon();
            if !session.has_id() || std::mem::replace(&mut renewed, true) {
                return outcome;
            }
            self.channel.sent.set(false);
        }
    }

    /// A server may keep state in a session, so no two people share one.
    async fn session(&self) -> Result<Arc<Session>, Error> {
        let person = self.channel.call.subject.map(|subject| {
            subject.claims.get("sub").and_then(Value::as_str).unwrap_or(subject.token)
        });
        let open = || Session::open(self.endpoint, self.channel);
        self.sessions.get_or_obtain(person.unwrap_or_default(), Session::is_usable, open).await
    }

    /// Every page, within the call's reply limit taken together. It then ends its session, of
    /// which a poll would otherwise leave one behind each time.
    pub(crate) async fn list_tools(&self) -> Result<Vec<Box<RawValue>>, Error> {
        self.session().await?;
        let tools = self.pages().await;
        if let Some(request) = self.session().await.ok().and_then(|session| session.closing()) {
            // Servers need not allow it, and the list is good either way.
            let _ = tokio::time::timeout(FAREWELL_TIMEOUT, self.channel.tell(&request)).await;
        }
        tools
    }

    async fn pages(&self) -> Result<Vec<Box<RawValue>>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<'a> {
            #[serde(borrow)]
            tools: &'a RawValue,
            next_cursor: Option<String>,
        }
        let mut meter = Meter::new(self.channel.call);
        let mut tools = Vec::<Box<RawValue>>::new();
        let (mut seen, mut cursor) = (HashSet::new(), None::<String>);
        loop {
            let rpc = RpcRequest { cursor: cursor.as_deref(), ..RpcRequest::new("tools/list") };
            let result = self.ask(&rpc).await?;
            meter.count(result.len())?;
            let page: Page = serde_json::from_slice(&result)
                .map_err(|cause| ErrorKind::Decode("it is not a list of tools").because(cause))?;
            let listed = json::items(page.tools, MAX_TOOLS - tools.len())
                .ok_or(ErrorKind::Decode("it is not a list of at most 100,000 tools"))?;
            let first = tools.iter().take(listed.len()).map(|tool| tool.get());
            // An empty cursor is a cursor, but some servers send one for none, and start again.
            if cursor.as_deref() == Some("") && first.eq(listed.iter().map(|tool| tool.get())) {
                return Ok(tools);
            }
            tools.extend(listed.into_iter().map(RawValue::to_owned));
            cursor = page.next_cursor;
            match &cursor {
                None => return Ok(tools),
                Some(cursor) if seen.insert(cursor.clone()) => {}
                Some(_) => return Err(ErrorKind::Decode("tools/list repeated a cursor").into()),
            }
        }
    }
}

/// Whether the server has forgotten a session or, if it gave no id, may have changed its era.
fn has_lapsed(session: &Session, error: &Error) -> bool {
    match error.kind() {
        ErrorKind::Refused { status: 404, .. } => true,
        // This one is about the call, which may well have an argument called `session`.
        _ if error.fault().is_some_and(|fault| fault.code == INVALID_PARAMS) => !session.has_id(),
        // The specification says 404, but the reference servers answer 400.
        ErrorKind::Refused { status: 400, reason } => {
            !session.has_id() || reason.to_lowercase().contains("session")
        }
        _ => false,
    }
}

/// Passes a tool's result on untouched, unless it is unfinished, or an error to be redacted.
pub(crate) fn finished(result: Bytes, redactor: impl FnOnce() -> Redactor) -> Result<Bytes, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ResultFlags {
        result_type: Option<String>,
        is_error: Option<bool>,
    }
    let unreadable = |cause| ErrorKind::Decode("it is not a tool's result").because(cause);
    let flags: ResultFlags = serde_json::from_slice(&result).map_err(unreadable)?;
    if flags.result_type.is_some_and(|kind| kind != "complete") {
        return Err(ErrorKind::Decode("the tool asks for more input, which is not relayed").into());
    }
    if flags.is_error != Some(true) {
        return Ok(result);
    }
    let mut failure: Value = serde_json::from_slice(&result).map_err(unreadable)?;
    let changed = redactor().redact_strings(&mut failure);
    Ok(if changed { failure.to_string().into() } else { result })
}

/// Tells a server of the older era that a request was dropped. For the newer, closing the
/// connection says so.
struct Cancellation<'a> {
    session: Option<&'a Session>,
    id: u64,
    route: Route<'a>,
}

impl Drop for Cancellation<'_> {
    fn drop(&mut self) {
        // Without a session, the id could be that of another client's request.
        let Some(session) = self.session.filter(|session| session.has_id()) else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let params = json!({"requestId": self.id});
        let request = session.post(message::encode(None, "notifications/cancelled", params));
        let (client, proof) = (self.route.home.clone(), self.route.proof.clone());
        runtime.spawn(tokio::time::timeout(FAREWELL_TIMEOUT, async move {
            let route = Route { proof: &proof, ..Route::anonymous(&client) };
            route.send(&request, &Call::default(), &Sent::default()).await.map(drop)
        }));
    }
}
