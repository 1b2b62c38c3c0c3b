//! A server that writes exactly the bytes that a test gives it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use countersign_upstream::{Backend, Secret};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

pub(crate) const TOKEN: &str = "s3cret/token";

#[derive(Clone, Debug)]
pub(crate) struct Received {
    /// The request line and headers.
    pub(crate) head: String,
    pub(crate) body: Value,
    pub(crate) connection: usize,
}

impl Received {
    /// `GET /path`
    pub(crate) fn line(&self) -> &str {
        self.head.split(" HTTP/").next().unwrap()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}

pub(crate) enum Output {
    /// Writes this, and waits for more on the same connection.
    Bytes(Vec<u8>),
    /// Writes this, and closes.
    Last(String),
}

pub(crate) fn answer(status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Output {
    let body = body.as_ref();
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.len());
    Output::Bytes([head.as_bytes(), body].concat())
}

pub(crate) fn silence() -> Output {
    Output::Bytes(Vec::new())
}

pub(crate) struct Server {
    pub(crate) url: String,
    received: watch::Receiver<Vec<Received>>,
}

impl Server {
    pub(crate) async fn start(respond: impl FnMut(&Received) -> Output + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (log, received) = watch::channel(Vec::new());
        let respond = Arc::new(Mutex::new(respond));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (log, respond) = (log.clone(), respond.clone());
                tokio::spawn(converse(stream, move |request| {
                    log.send_modify(|log| log.push(request.clone()));
                    respond.lock().unwrap()(&request)
                }));
            }
        });
        Self { url, received }
    }

    pub(crate) fn received(&self) -> Vec<Received> {
        self.received.borrow().clone()
    }

    pub(crate) async fn wait_for(&self, wanted: impl Fn(&Received) -> bool) -> Received {
        let mut received = self.received.clone();
        let arrival = received.wait_for(|log| log.iter().any(&wanted));
        let log = tokio::time::timeout(std::time::Duration::from_secs(60), arrival).await;
        log.unwrap().unwrap().iter().find(|request| wanted(request)).unwrap().clone()
    }

    /// A backend here, with these settings and [`TOKEN`] in its Secret.
    pub(crate) fn backend(&self, mut spec: Value) -> Backend {
        spec["url"] = json!(self.url);
        let secret = Secret::fixed([("token".to_owned(), TOKEN.into())].into());
        Backend::new(&serde_json::from_value(spec).unwrap(), Some(secret)).unwrap()
    }
}

async fn converse(stream: TcpStream, respond: impl Fn(Received) -> Output) -> std::io::Result<()> {
    static CONNECTIONS: AtomicUsize = AtomicUsize::new(0);
    let connection = CONNECTIONS.fetch_add(1, Ordering::Relaxed);
    let mut stream = BufReader::new(stream);
    loop {
        let mut request = Received { head: String::new(), body: Value::Null, connection };
        while !request.head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut request.head).await? == 0 {
                return Ok(());
            }
        }
        let mut body = vec![0; request.header("content-length").map_or(0, |n| n.parse().unwrap())];
        stream.read_exact(&mut body).await?;
        request.body = serde_json::from_slice(&body).unwrap_or_default();
        match respond(request) {
            Output::Bytes(bytes) => stream.write_all(&bytes).await?,
            Output::Last(text) => return stream.write_all(text.as_bytes()).await,
        }
    }
}
