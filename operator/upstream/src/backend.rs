//! One Source's backend, as one customer reaches it.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use countersign_contract::Binding;
use countersign_contract::config::BackendSpec;
use http::StatusCode;
use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::call::Sent;
use crate::credentials::{Credentials, Proof, ProviderTokens, SubjectCache, required};
use crate::error::REASON_BYTES;
use crate::fetch::DISCOVERY_TIMEOUT;
use crate::mcp::{self, Channel, RpcRequest, Session};
use crate::redact::Redactor;
use crate::request::{self, Reserved};
use crate::secret::Keys;
use crate::transport::{Request, Route, Trust, parse_url};
use crate::{Call, Client, Error, ErrorKind, Reply, Secret, Subject, graphql};

const DISCOVERY_LIMIT: usize = 64 << 20;
const FAILURE_BODY_BYTES: usize = 64 << 10;
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// A stream that stays open is read until this long before the timeout, or for nine tenths of it.
const STREAM_MARGIN: Duration = Duration::from_secs(1);

/// Clones share their connections, tokens and sessions.
#[derive(Clone)]
pub struct Backend(Arc<Settings>);

struct Settings {
    spec: BackendSpec,
    secret: Option<Secret>,
    provider: Option<ProviderTokens>,
    /// A GET of `backend.url`, from which MCP and GraphQL requests start.
    endpoint: Request,
    base_path: Option<String>,
    reserved: Reserved,
    trust: Trust,
    /// Hides the address.
    redactor: Redactor,
    /// For token endpoints and redirects to other origins. It shows no client certificate.
    abroad: Client,
    access: ArcSwapOption<Access>,
}

/// All that follows from one version of the Secret. Rotation replaces it whole, so that no
/// connection, token or session outlives the credential that it came from.
struct Access {
    keys: Option<Arc<Keys>>,
    client: Client,
    credentials: Credentials,
    sessions: SubjectCache<Session>,
    /// Hides the address and the credential.
    redactor: Redactor,
}

/// A request, ready to send.
enum Prepared<'a> {
    /// An HTTP operation, whose reply may be a stream.
    Operation(Request),
    /// A description or a job's status, which is of use only when it is whole.
    Document(Request),
    /// With the root field to unwrap, if not the whole of `data`.
    Graphql(Request, Option<&'a str>),
    Mcp(RpcRequest<'a>),
}

impl Backend {
    /// Checks the settings and connects to nothing. Without a `secret` that the settings need,
    /// discovery goes anonymously and every call is refused.
    pub fn new(spec: &BackendSpec, secret: Option<Secret>) -> Result<Self, Error> {
        Self::with_provider(spec, secret, None)
    }

    /// Like `new`, for a customer whose people sign in.
    pub fn with_provider(
        spec: &BackendSpec,
        secret: Option<Secret>,
        provider: Option<ProviderTokens>,
    ) -> Result<Self, Error> {
        let url = parse_url(&spec.url)?;
        if url.query().is_some() || !url.username().is_empty() || url.password().is_some() {
            return Err(ErrorKind::Configure("its URL may hold no query or user; use auth").into());
        }
        Credentials::check(spec)?;
        let endpoint = Request::get(&url)?;
        let ca = spec.tls.as_ref().and_then(|tls| tls.ca.as_deref());
        let trust = ca.map(Trust::only).transpose()?.unwrap_or_default();
        let base_path = (url.path() != "/").then(|| url.path().trim_end_matches('/').to_owned());
        let origin = &endpoint.origin;
        let mut redactor = Redactor::default();
        redactor.hide(url.as_str().trim_end_matches('/').as_bytes());
        redactor.hide(origin.to_string().as_bytes());
        redactor.hide(origin.authority.as_bytes());
        redactor.hide(origin.host.as_bytes());
        redactor.hide(base_path.as_deref().unwrap_or_default().as_bytes());
        Ok(Self(Arc::new(Settings {
            spec: spec.clone(),
            secret,
            provider,
            endpoint,
            base_path,
            reserved: Reserved::of(spec),
            abroad: Client::trusting(trust.and_public_roots()),
            trust,
            redactor,
            access: ArcSwapOption::empty(),
        })))
    }

    /// Whether a call with a subject runs as that person.
    pub fn can_pass_identity(&self) -> bool {
        self.0.spec.identity.is_some()
    }

    /// Whether a text, such as a part of a reply's header, holds the address or the credential.
    pub fn is_revealed_by(&self, text: &str) -> bool {
        let access = self.0.access.load();
        access.as_ref().map_or(&self.0.redactor, |access| &access.redactor).finds(text)
    }

    /// Calls an operation with a JSON object of validated arguments. Dropping the future cancels.
    ///
    /// An HTTP operation's reply is returned whatever its status. Whatever reports a failure has
    /// the backend's address and the credential taken out, and is cut short.
    pub async fn call(
        &self,
        binding: &Binding,
        arguments: &str,
        call: &Call<'_>,
    ) -> Result<Reply, Error> {
        let prepared = self.prepare(binding, arguments)?;
        self.require_secret()?;
        self.run(&prepared, call).await
    }

    /// Refuses the arguments that `call` would, and sends nothing.
    pub fn check(&self, binding: &Binding, arguments: &str) -> Result<(), Error> {
        self.prepare(binding, arguments).map(drop)
    }

    /// GETs a [`Reply::location`], with the same credential and identity as a call.
    pub async fn follow(&self, location: &str, call: &Call<'_>) -> Result<Reply, Error> {
        let request = parse_url(location).and_then(|url| Request::get(&url)).ok();
        let request = request.filter(|request| request.origin == self.0.endpoint.origin);
        let request = request.ok_or(ErrorKind::Redirect("it leads to another origin"))?;
        self.require_secret()?;
        self.run(&Prepared::Document(request), &Call { mutates: false, ..*call }).await
    }

    /// Whether the credential is usable and the backend takes connections. It sends no request.
    pub async fn probe(&self) -> Result<(), Error> {
        self.probe_as(None).await
    }

    /// Like `probe`, and whether this person can be passed on.
    pub async fn probe_as(&self, subject: Option<Subject<'_>>) -> Result<(), Error> {
        self.require_secret()?;
        let access = self.access()?;
        let reach = async {
            access.credentials.proof(subject).await?;
            access.client.reach(&self.0.endpoint.origin).await
        };
        Call::reading(0, PROBE_TIMEOUT).bound(&Sent::default(), reach).await
    }

    /// Every tool of an MCP server, as it lists them.
    pub async fn list_tools(&self) -> Result<Vec<Box<RawValue>>, Error> {
        let (call, sent) = (Call::reading(DISCOVERY_LIMIT, DISCOVERY_TIMEOUT), Sent::default());
        let access = self.access()?;
        let list = async {
            let proof = access.credentials.proof(None).await?;
            let channel = Channel { route: self.route(&access, &proof), call: &call, sent: &sent };
            let server = mcp::Server {
                endpoint: &self.0.endpoint,
                sessions: &SubjectCache::default(),
                channel,
            };
            server.list_tools().await.map_err(|error| error.redacted(&access.redactor_for(&proof)))
        };
        call.bound(&sent, list).await
    }

    /// The `data` that a GraphQL query gives, as JSON.
    pub async fn graphql(&self, query: &str) -> Result<Bytes, Error> {
        let prepared = Prepared::Graphql(graphql::request(&self.0.endpoint, query, "{}")?, None);
        Ok(self.run(&prepared, &Call::reading(DISCOVERY_LIMIT, DISCOVERY_TIMEOUT)).await?.body)
    }

    pub(crate) async fn send(&self, request: Request, call: &Call<'_>) -> Result<Reply, Error> {
        if request.origin == self.0.endpoint.origin {
            self.run(&Prepared::Document(request), call).await
        } else {
            self.0.abroad.send(&request, call).await
        }
    }

    fn prepare<'a>(&self, binding: &'a Binding, arguments: &'a str) -> Result<Prepared<'a>, Error> {
        let Settings { endpoint, base_path, reserved, .. } = &*self.0;
        Ok(match binding {
            Binding::Http(binding) => {
                let (origin, base_path) = (&endpoint.origin, base_path.as_deref());
                Prepared::Operation(request::build(
                    binding, arguments, origin, base_path, reserved,
                )?)
            }
            Binding::Graphql(binding) => {
                let request = graphql::request(endpoint, &binding.document(), arguments)?;
                Prepared::Graphql(request, Some(&binding.field))
            }
            Binding::Mcp(binding) => Prepared::Mcp(RpcRequest::call(binding, arguments)?),
        })
    }

    async fn run(&self, prepared: &Prepared<'_>, call: &Call<'_>) -> Result<Reply, Error> {
        let access = self.access()?;
        let sent = Sent::default();
        let stream_deadline = Instant::now() + call.timeout - STREAM_MARGIN.min(call.timeout / 10);
        let attempts = async {
            let mut may_repeat = !call.mutates;
            loop {
                let proof = access.credentials.proof(call.subject).await?;
                let channel = Channel { route: self.route(&access, &proof), call, sent: &sent };
                let outcome = self.attempt(prepared, &access, channel, stream_deadline).await;
                if let Some(token) = proof.token().filter(|_| is_unauthorized(&outcome)) {
                    token.reject();
                    if std::mem::take(&mut may_repeat) {
                        continue;
                    }
                }
                return outcome.map_err(|error| error.redacted(&access.redactor_for(&proof)));
            }
        };
        call.bound(&sent, attempts).await
    }

    async fn attempt(
        &self,
        prepared: &Prepared<'_>,
        access: &Access,
        channel: Channel<'_>,
        stream_deadline: Instant,
    ) -> Result<Reply, Error> {
        let Channel { route, call, sent } = channel;
        let redactor = || access.redactor_for(route.proof);
        let request = match prepared {
            Prepared::Operation(request)
            | Prepared::Document(request)
            | Prepared::Graphql(request, _) => request,
            Prepared::Mcp(rpc) => {
                let server =
                    mcp::Server { endpoint: &self.0.endpoint, sessions: &access.sessions, channel };
                let result = Box::pin(server.ask(rpc)).await?;
                return mcp::finished(result, redactor).map(Reply::json);
            }
        };
        let response = route.send(request, call, sent).await?;
        let mut reply = match prepared {
            Prepared::Operation(_) => response.read_until(stream_deadline, call).await?,
            _ => response.read(call).await?,
        };
        if let Prepared::Graphql(_, field) = prepared {
            reply = graphql::result(&reply, *field)?;
        }
        if let Some(errors) = &mut reply.graphql_errors {
            *errors = redactor().excerpt(errors.as_bytes(), REASON_BYTES);
        }
        if !reply.status.is_success() {
            reply.body = redactor().excerpt(&reply.body, FAILURE_BODY_BYTES).into();
        }
        Ok(reply)
    }

    fn route<'a>(&'a self, access: &'a Access, proof: &'a Proof) -> Route<'a> {
        Route { home: &access.client, abroad: &self.0.abroad, proof }
    }

    fn require_secret(&self) -> Result<(), ErrorKind> {
        match self.0.secret.is_none() && self.0.spec.needs_secret() {
            true => Err(ErrorKind::Configure("it needs a credential, and none was given")),
            false => Ok(()),
        }
    }

    fn access(&self) -> Result<Arc<Access>, Error> {
        let keys = self.0.secret.as_ref().map(Secret::keys);
        let version = |keys: &Option<Arc<Keys>>| keys.as_ref().map(Arc::as_ptr);
        let current = self.0.access.load_full();
        if let Some(access) = current.filter(|access| version(&access.keys) == version(&keys)) {
            return Ok(access);
        }
        let access = Arc::new(Access::new(&self.0, keys)?);
        self.0.access.store(Some(access.clone()));
        Ok(access)
    }
}

fn is_unauthorized(outcome: &Result<Reply, Error>) -> bool {
    match outcome {
        Ok(reply) => reply.status == StatusCode::UNAUTHORIZED,
        Err(error) => matches!(error.kind(), ErrorKind::Refused { status: 401, .. }),
    }
}

impl Access {
    fn new(settings: &Settings, keys: Option<Arc<Keys>>) -> Result<Self, Error> {
        let Settings { spec, trust, abroad, provider, .. } = settings;
        let mut redactor = settings.redactor.clone();
        let trust = match &keys {
            Some(keys) if spec.tls.as_ref().is_some_and(|tls| tls.client_certificate) => {
                trust.showing(&required(keys, "tls.crt")?, &required(keys, "tls.key")?)?
            }
            _ => trust.clone(),
        };
        let credentials = match keys.as_deref() {
            None if spec.needs_secret() => Credentials::anonymous(spec)?,
            keys => Credentials::new(
                spec,
                keys.unwrap_or(&Keys::Absent),
                abroad,
                provider.as_ref(),
                &mut redactor,
            )?,
        };
        let client = Client::trusting(trust);
        Ok(Self { keys, client, credentials, sessions: SubjectCache::default(), redactor })
    }

    /// Also hides the token that this one call showed.
    fn redactor_for(&self, proof: &Proof) -> Redactor {
        let mut redactor = self.redactor.clone();
        if let Some(token) = proof.token() {
            redactor.hide(token.secret());
        }
        redactor
    }
}
