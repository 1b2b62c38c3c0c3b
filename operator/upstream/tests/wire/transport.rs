use std::io::Write;
use std::time::Duration;

use countersign_contract::Binding;
use countersign_contract::config::BackendSpec;
use countersign_upstream::{Backend, Budget, Call, Error, ErrorKind, Reply, fetch};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::server::{Output, Received, Server, TOKEN, answer, silence};

pub(crate) async fn call(backend: &Backend, line: &str, call: Call<'_>) -> Result<Reply, Error> {
    let (method, path) = line.split_once(' ').unwrap();
    let binding =
        json!({"http": {"method": method, "basePath": "", "path": path, "parameters": []}});
    backend.call(&serde_json::from_value::<Binding>(binding).unwrap(), "{}", &call).await
}

pub(crate) fn read() -> Call<'static> {
    Call { mutates: false, ..Call::default() }
}

fn lines(server: &Server) -> Vec<String> {
    server.received().iter().map(|request| request.line().to_owned()).collect()
}

/// Takes every second request, and then closes the connection without a word.
fn flaky() -> impl FnMut(&Received) -> Output {
    let mut healthy = false;
    move |_| {
        healthy = !healthy;
        if healthy { answer(200, &[], "fine") } else { Output::Last(String::new()) }
    }
}

#[tokio::test]
async fn a_read_is_repeated_when_its_kept_connection_dies() {
    let server = Server::start(flaky()).await;
    let backend = server.backend(json!({}));
    for _ in 0..2 {
        assert_eq!(call(&backend, "GET /", read()).await.unwrap().body, "fine");
    }
    let received = server.received();
    assert_eq!((received.len(), received[0].connection), (3, received[1].connection));
}

#[tokio::test]
async fn a_mutation_is_never_repeated_even_if_it_is_a_get() {
    let server = Server::start(flaky()).await;
    let backend = server.backend(json!({}));
    call(&backend, "POST /", Call::default()).await.unwrap();
    let error = call(&backend, "GET /purge", Call::default()).await.unwrap_err();
    assert_eq!((error.kind(), error.was_sent()), (&ErrorKind::Interrupted, true));
    assert_eq!(lines(&server), ["POST /", "GET /purge"]);
    assert_eq!(server.received()[0].header("content-length"), Some("0"));
}

#[tokio::test]
async fn an_error_says_whether_the_request_was_sent_and_hides_the_address() {
    // Bound but not listening: it refuses, and nobody else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let down = Backend::new(&BackendSpec { url: url.clone(), ..Default::default() }, None).unwrap();
    let error = call(&down, "POST /", Call::default()).await.unwrap_err();
    assert_eq!((error.kind(), error.was_sent()), (&ErrorKind::Connect, false));
    assert!(error.detail().contains(&url) && !error.to_string().contains("127.0.0.1"));
    assert!(down.probe().await.is_err());

    let slow = Server::start(|request| match request.line() {
        "GET /slow" => silence(),
        _ => answer(200, &[], "quick"),
    })
    .await;
    let backend = slow.backend(json!({}));
    backend.probe().await.unwrap();
    assert!(slow.received().is_empty());
    // With a connection at hand the request leaves at once, however short the timeout.
    call(&backend, "GET /", read()).await.unwrap();
    let timeout = Duration::from_millis(50);
    let error = call(&backend, "GET /slow", Call { timeout, ..read() }).await.unwrap_err();
    assert_eq!((error.kind(), error.was_sent()), (&ErrorKind::Timeout(timeout), true));
}

#[tokio::test]
async fn a_redirect_carries_the_credential_only_until_it_leaves_the_origin() {
    let abroad = Server::start(|request| match request.line().split_once("?back=") {
        Some((_, home)) => answer(302, &[("location", &format!("http://{home}/returned"))], ""),
        None => silence(),
    })
    .await;
    let away = abroad.url.clone();
    let home = Server::start(move |request| match request.line().split_once('?') {
        Some(("GET /start", query)) => answer(301, &[("location", &format!("moved?{query}"))], ""),
        Some(_) => {
            let location = format!("{away}/?back={}", request.header("host").unwrap());
            answer(307, &[("location", &location)], "")
        }
        None => answer(200, &[], "arrived"),
    })
    .await;
    let backend = home.backend(json!({"auth": {"type": "query", "name": "key"}}));
    assert_eq!(call(&backend, "GET /start", read()).await.unwrap().body, "arrived");
    assert_eq!(
        lines(&home),
        ["GET /start?key=s3cret%2Ftoken", "GET /moved?key=s3cret%2Ftoken", "GET /returned"]
    );
    assert!(!abroad.received()[0].head.contains("s3cret"));
}

#[tokio::test]
async fn a_mutation_follows_only_see_other() {
    let server = Server::start(|request| match request.line().strip_prefix("POST /") {
        Some(status) => answer(status.parse().unwrap(), &[("location", "/done")], ""),
        None => answer(200, &[], "done"),
    })
    .await;
    let backend = server.backend(json!({}));
    for (status, expected) in [(302, 302), (307, 307), (303, 200)] {
        let reply = call(&backend, &format!("POST /{status}"), Call::default()).await.unwrap();
        assert_eq!(reply.status, expected);
    }
    assert_eq!(lines(&server), ["POST /302", "POST /307", "POST /303", "GET /done"]);
}

#[tokio::test]
async fn a_location_is_followed_with_the_credential_but_not_to_another_origin() {
    let server = Server::start(|_| answer(202, &[("location", "1")], "")).await;
    let other = Server::start(|_| answer(200, &[], "")).await;
    let backend = server.backend(json!({"auth": {"type": "bearer"}}));
    let location = call(&backend, "POST /jobs/", Call::default()).await.unwrap().location.unwrap();
    backend.follow(&location, &read()).await.unwrap();
    let followed = &server.received()[1];
    assert_eq!(followed.line(), "GET /jobs/1");
    assert_eq!(followed.header("authorization").unwrap(), format!("Bearer {TOKEN}"));
    let error = backend.follow(&other.url, &read()).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Redirect(_)) && other.received().is_empty());
}

#[tokio::test]
async fn the_limit_and_the_budget_apply_after_decompression() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&vec![b' '; 1 << 20]).unwrap();
    let gzip = gzip.finish().unwrap();
    let budget = Budget::new(gzip.len() + (1 << 20), 0);
    let server = Server::start(move |_| answer(200, &[("content-encoding", "gzip")], &gzip)).await;
    let backend = server.backend(json!({}));
    let within = |reply_limit| Call { reply_limit, budget: Some(&budget), ..read() };

    let error = call(&backend, "GET /", within(1 << 19)).await.unwrap_err();
    assert_eq!(error.kind(), &ErrorKind::TooLarge { limit: 1 << 19 });
    let held = call(&backend, "GET /", within(1 << 20)).await.unwrap();
    assert_eq!(held.body.len(), 1 << 20);
    let error = call(&backend, "GET /", within(1 << 20)).await.unwrap_err();
    assert_eq!(error.kind(), &ErrorKind::OverBudget);
    drop(held);
    call(&backend, "GET /", within(1 << 20)).await.unwrap();
}

#[tokio::test]
async fn an_error_page_that_echoes_the_request_shows_no_address_or_credential() {
    let server = Server::start(|request| answer(500, &[], &request.head)).await;
    let backend = server.backend(json!({"auth": {"type": "bearer"}}));
    let body = call(&backend, "GET /", read()).await.unwrap().body;
    let body = String::from_utf8_lossy(&body);
    assert!(body.contains("host: [redacted]\r") && body.contains("Bearer [redacted]\r"), "{body}");
}

#[tokio::test]
async fn only_a_description_on_the_backends_own_origin_is_fetched_with_the_credential() {
    let own = Server::start(|_| answer(200, &[], "{}")).await;
    let other = Server::start(|_| answer(200, &[], "{}")).await;
    let backend = own.backend(json!({"auth": {"type": "bearer"}}));
    for (server, shown) in [(own, true), (other, false)] {
        fetch(&server.url, Some(&backend), 100).await.unwrap();
        assert_eq!(server.received()[0].head.contains(TOKEN), shown);
    }
}

#[tokio::test]
async fn a_description_that_is_cut_short_partial_or_missing_is_not_fetched() {
    let server = Server::start(|request| match request.line() {
        "GET /whole" => answer(200, &[], "{}"),
        "GET /cut" => Output::Last("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n{}".into()),
        "GET /partial" => answer(206, &[], "{}"),
        "GET /loop" => answer(302, &[("location", "/loop")], ""),
        _ => answer(404, &[], "an internal page"),
    })
    .await;
    let get = async |path| fetch(&format!("{}/{path}", server.url), None, 100).await;
    assert_eq!(get("whole").await.unwrap(), "{}");
    assert_eq!(get("cut").await.unwrap_err().kind(), &ErrorKind::Interrupted);
    assert!(matches!(get("loop").await.unwrap_err().kind(), ErrorKind::Redirect(_)));
    assert!(get("partial").await.is_err());
    assert_eq!(get("gone").await.unwrap_err().detail(), "the backend answered HTTP 404: Not Found");
}

#[tokio::test]
async fn text_comes_back_in_utf8_and_a_file_as_it_is() {
    let cases: [(&str, &[u8], &[u8]); 4] = [
        ("application/json; charset=ISO-8859-1", b"\"caf\xe9\"", "\"café\"".as_bytes()),
        ("text/plain;Charset=\"utf-16le\"", b"h\0i\0", b"hi"),
        ("text/plain; charset=iso-8859-1", "café".as_bytes(), "café".as_bytes()),
        ("image/png; charset=iso-8859-1", b"\x89PNG", b"\x89PNG"),
    ];
    for (media_type, sent, expected) in cases {
        let server =
            Server::start(move |_| answer(200, &[("content-type", media_type)], sent)).await;
        let reply = call(&server.backend(json!({})), "GET /", read()).await.unwrap();
        assert_eq!(reply.body, expected, "{media_type}");
    }
}

#[tokio::test]
async fn a_reply_that_has_no_body_is_not_waited_for_and_keeps_its_connection() {
    let server = Server::start(|request| match request.line() {
        "HEAD /" => Output::Bytes("HTTP/1.1 200 OK\r\ncontent-length: 99999999\r\n\r\n".into()),
        _ => Output::Bytes("HTTP/1.1 204 X\r\ncontent-encoding: gzip\r\n\r\n".into()),
    })
    .await;
    let backend = server.backend(json!({}));
    for line in ["HEAD /", "GET /"] {
        assert!(call(&backend, line, read()).await.unwrap().body.is_empty());
    }
    assert_eq!(server.received()[0].connection, server.received()[1].connection);
}
