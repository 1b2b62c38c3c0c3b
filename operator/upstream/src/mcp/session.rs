//! Finds out which era a server speaks, and shakes hands if it has to.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use http::header::ACCEPT;
use http::{HeaderName, HeaderValue, Method};
use serde::Deserialize;
use serde_json::json;

use super::exchange::Channel;
use super::message::{self, HANDSHAKE, RpcRequest, STATELESS};
use super::old_transport::{refuses_post, speaks_http_sse};
use crate::call::Sent;
use crate::transport::Request;
use crate::{Call, Error, ErrorKind, json};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");

/// What every request to one server carries, for one subject.
pub(crate) struct Session {
    /// The endpoint and the session's headers.
    template: Request,
    stateless: bool,
    next_id: AtomicU64,
    abandoned: AtomicBool,
}

impl Session {
    pub(super) async fn open(endpoint: &Request, channel: Channel<'_>) -> Result<Self, Error> {
        // Opening a session is not the operation, and may be repeated.
        let call = Call { mutates: false, progress: None, ..*channel.call };
        let channel = Channel { call: &call, sent: &Sent::default(), ..channel };
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        let endpoint = endpoint.clone().with(ACCEPT, accepted);
        if let Some(session) = Self::discover(endpoint.clone(), channel).await? {
            return Ok(session);
        }
        match Self::initialize(endpoint.clone(), channel).await {
            Err(error) if refuses_post(&error) && speaks_http_sse(&endpoint, channel).await => {
                Err(ErrorKind::OldMcpTransport.into())
            }
            outcome => outcome,
        }
    }

    fn new(template: Request, stateless: bool) -> Self {
        Self { template, stateless, next_id: AtomicU64::new(1), abandoned: AtomicBool::new(false) }
    }

    /// Nothing, when the server is of the older era. Those refuse in many ways.
    async fn discover(endpoint: Request, channel: Channel<'_>) -> Result<Option<Self>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Discovered {
            supported_versions: Vec<String>,
        }
        let mut session =
            Self::new(endpoint.with(VERSION, HeaderValue::from_static(STATELESS)), true);
        let (id, request) = session.request(&RpcRequest::new("server/discover"), false);
        let mut response = match channel.send(&request).await {
            // Some hang up on a method or a revision that they do not know.
            Err(error) if *error.kind() == ErrorKind::Interrupted => return Ok(None),
            response => response?,
        };
        session.settle_at(response.moved_to.take());
        let result = channel.result(&session, id, response).await.ok();
        let found = result.and_then(|result| serde_json::from_slice::<Discovered>(&result).ok());
        let speaks =
            found.is_some_and(|found| found.supported_versions.contains(&STATELESS.into()));
        Ok(speaks.then_some(session))
    }

    async fn initialize(endpoint: Request, channel: Channel<'_>) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Initialized {
            protocol_version: String,
        }
        let mut session = Self::new(endpoint, false);
        let params = json!({
            "protocolVersion": HANDSHAKE, "capabilities": {}, "clientInfo": message::client_info(),
        });
        let id = session.next_id();
        let request = session.post(message::encode(Some(id), "initialize", params));
        let mut response = channel.send(&request).await?;
        session.settle_at(response.moved_to.take());
        session
            .template
            .headers
            .extend(response.headers.remove(SESSION_ID).map(|id| (SESSION_ID, id)));
        let result = channel.result(&session, id, response).await?;
        let version = serde_json::from_slice::<Initialized>(&result).ok();
        let version = version.and_then(|version| version.protocol_version.try_into().ok());
        let version = version.ok_or(ErrorKind::Decode("it names no MCP protocol version"))?;
        session.template.headers.push((VERSION, version));
        channel
            .tell(&session.post(message::encode(None, "notifications/initialized", json!({}))))
            .await?;
        Ok(session)
    }

    /// Many servers redirect `/mcp` to `/mcp/`, which a mutation could not follow.
    fn settle_at(&mut self, target: Option<String>) {
        if let Some(target) = target {
            self.template.target = target;
        }
    }

    fn next_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn post(&self, message: Vec<u8>) -> Request {
        self.template.clone().posting(json::MEDIA_TYPE, message)
    }

    pub(super) fn request(&self, rpc: &RpcRequest<'_>, wants_progress: bool) -> (u64, Request) {
        let id = self.next_id();
        let mut request = self.post(rpc.encode(id, self.stateless, wants_progress));
        if self.stateless {
            let method = HeaderValue::from_static(rpc.method);
            request.headers.push((HeaderName::from_static("mcp-method"), method));
        }
        request.headers.extend(rpc.headers.iter().cloned());
        (id, request)
    }

    /// Whether the server holds state for it.
    pub(super) fn has_id(&self) -> bool {
        self.template.headers.iter().any(|(name, _)| *name == SESSION_ID)
    }

    /// Asks for the rest of a stream, which only the older era can do.
    pub(super) fn resuming(&self, last_event: &str) -> Option<Request> {
        let last_event = last_event.parse().ok().filter(|_| !self.stateless)?;
        Some(self.template.clone().with(HeaderName::from_static("last-event-id"), last_event))
    }

    pub(super) fn closing(&self) -> Option<Request> {
        self.has_id().then(|| Request { method: Method::DELETE, ..self.template.clone() })
    }

    pub(super) fn abandon(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.abandoned.load(Ordering::Relaxed)
    }
}
