//! Connections, from accepting them to draining them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use futures::TryFutureExt;
use http::header::CONNECTION;
use http::{HeaderValue, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Semaphore;

/// Longer than the idle timeouts of common proxies and clients, so that they hang up first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// A request's headers must fit. Any connection may keep a buffer of this size.
const MAX_BUFFER_BYTES: usize = 32 << 10;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Serves each connection on a task of its own, until this future is dropped.
pub async fn accept<Responding>(
    listener: TcpListener,
    max_connections: usize,
    connections: &GracefulShutdown,
    handle: impl Fn(Request<Incoming>) -> Responding + Clone + Send + 'static,
) -> Infallible
where
    Responding: Future<Output = Result<Response, Infallible>> + Send + 'static,
{
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_BUFFER_BYTES);
    let room = Arc::new(Semaphore::new(max_connections));
    loop {
        let permit = Arc::clone(&room).acquire_owned().await;
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            }
        };
        // It fails only on a socket that is already dead, which the first read will find.
        let _ = tune(&stream);
        let (room, handle) = (Arc::clone(&room), handle.clone());
        let service = service_fn(move |request| {
            // So that idle connections leave room for new ones.
            let is_crowded = room.available_permits() < max_connections / 4;
            handle(request).map_ok(move |answer| if is_crowded { last(answer) } else { answer })
        });
        let connection = connections.watch(http.serve_connection(TokioIo::new(stream), service));
        tokio::spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%error, "a connection ended early");
            }
            drop(permit);
        });
    }
}

/// Ends the connection after this answer, and tells the client so.
pub fn last(mut answer: Response) -> Response {
    answer.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    answer
}

pub fn asynchronous(listener: std::net::TcpListener) -> std::io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// SIGTERM and SIGINT.
pub struct Signals([Signal; 2]);

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

fn tune(stream: &TcpStream) -> std::io::Result<()> {
    // A client that stops reading would otherwise hold its reply's share of the budget for ever.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(stream).set_tcp_user_timeout(Some(IDLE_TIMEOUT))?;
    stream.set_nodelay(true)
}
