//! Opens one connection: resolve, guard, TCP, TLS.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::Semaphore;

use super::tls::Tls;
use super::{Origin, guard};
use crate::{Error, ErrorKind};

/// How long one address may take while another is still to be tried.
const PATIENCE: Duration = Duration::from_secs(2);
/// A large buffer takes most replies in one read. No budget counts it, and a busy connection
/// holds two or three, so only a few connections get one.
static LARGE_BUFFERS: Semaphore = Semaphore::const_new(48);
const LARGE_BUFFER_BYTES: usize = 128 << 10;
/// A reply's headers must fit.
const SMALL_BUFFER_BYTES: usize = 32 << 10;

pub(super) type Connection = http1::SendRequest<Full<Bytes>>;

pub(super) async fn open(
    origin: &Origin,
    tls: &Tls,
    public_only: bool,
) -> Result<Connection, Error> {
    let unreachable = |cause| ErrorKind::Connect.because(format_args!("{origin}: {cause}"));
    let resolved = lookup_host((origin.host.as_str(), origin.port)).await.map_err(unreachable)?;
    let addresses: Vec<_> = resolved.collect();
    // The addresses checked are the ones dialled, so a name cannot change its answer in between.
    if addresses.iter().any(|address| guard::is_forbidden(address.ip())) {
        return Err(ErrorKind::ForbiddenAddress.because(origin));
    }
    if public_only && !addresses.iter().all(|address| guard::is_public(address.ip())) {
        return Err(ErrorKind::Connect.because(format_args!("{origin}: its address is not public")));
    }
    let stream = dial(&addresses).await.map_err(unreachable)?;
    stream.set_nodelay(true).map_err(unreachable)?;
    if !origin.secure {
        return speak_http(stream).await;
    }
    let untrusted = |cause| ErrorKind::Tls.because(format_args!("{origin}: {cause}"));
    let name = ServerName::try_from(origin.host.clone()).map_err(io::Error::other);
    let stream = tls.connector().connect(name.map_err(untrusted)?, stream).await;
    speak_http(stream.map_err(untrusted)?).await
}

async fn dial(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let (last, others) = addresses.split_last().ok_or(io::ErrorKind::AddrNotAvailable)?;
    for address in others {
        if let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, TcpStream::connect(address)).await {
            return Ok(stream);
        }
    }
    TcpStream::connect(last).await
}

async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<Connection, Error> {
    let large_buffer = LARGE_BUFFERS.try_acquire();
    let size = if large_buffer.is_ok() { LARGE_BUFFER_BYTES } else { SMALL_BUFFER_BYTES };
    let handshake = http1::Builder::new().max_buf_size(size).handshake(TokioIo::new(stream));
    let (connection, driver) =
        handshake.await.map_err(|cause| ErrorKind::Connect.because(cause))?;
    tokio::spawn(driver.map(|_| drop(large_buffer)));
    Ok(connection)
}
