use std::time::{Duration, SystemTime};

use countersign_contract::Binding;
use countersign_upstream::{Call, ErrorKind};
use serde_json::json;

use crate::server::{Output, Server, TOKEN, answer};
use crate::transport::{call, read};

#[tokio::test]
async fn partial_graphql_data_comes_with_its_errors_and_null_is_a_failure() {
    let binding = json!({"graphql": {"head": "mutation { pay", "field": "pay", "selection": ""}});
    let binding: Binding = serde_json::from_value(binding).unwrap();
    let errors = json!([{"message": format!("no {TOKEN}"), "path": ["pay", "payer"]}]);
    let mut results = vec![json!(null), json!({"id": 1, "payer": null})];
    let respond = move |_: &_| {
        answer(200, &[], json!({"data": {"pay": results.pop()}, "errors": errors}).to_string())
    };
    let backend = Server::start(respond).await.backend(json!({"auth": {"type": "bearer"}}));

    let partial = backend.call(&binding, "{}", &read()).await.unwrap();
    assert_eq!(partial.body, r#"{"id":1,"payer":null}"#);
    assert_eq!(partial.graphql_errors.unwrap(), "no [redacted] (at pay.payer)");
    let failure = backend.call(&binding, "{}", &read()).await.unwrap_err();
    assert!(failure.to_string().ends_with("no [redacted] (at pay.payer)"), "{failure}");
}

#[tokio::test]
async fn a_reply_keeps_its_headers_and_the_backend_knows_which_reveal_it() {
    let headers = [("link", "</a?key=s3cret%2Ftoken>"), ("link", "</b?page=2>")];
    let server = Server::start(move |_| answer(200, &headers, "")).await;
    let backend = server.backend(json!({"auth": {"type": "query", "name": "key"}}));
    let reply = call(&backend, "GET /", read()).await.unwrap();
    let links = reply.headers.get_all("link").iter().map(|link| link.to_str().unwrap());
    let revealing: Vec<_> = links.map(|link| backend.is_revealed_by(link)).collect();
    assert_eq!(revealing, [true, false]);
    assert!(backend.is_revealed_by(&server.url));
}

#[tokio::test]
async fn retry_after_is_seconds_or_a_date_by_the_backends_clock() {
    let now = ("date", "Wed, 21 Oct 2015 07:28:00 GMT");
    let wait = async |headers: Vec<(&'static str, &'static str)>| {
        let server = Server::start(move |_| answer(429, &headers, "")).await;
        let reply = call(&server.backend(json!({})), "GET /", read()).await.unwrap();
        reply.retry_after().map(|wait| wait.as_secs())
    };
    for (given, seconds) in [
        ("7", Some(7)),
        ("Wed, 21 Oct 2015 07:30:00 GMT", Some(120)),
        ("Wednesday, 21-Oct-15 07:27:00 GMT", Some(0)),
        ("soon", None),
    ] {
        assert_eq!(wait(vec![now, ("retry-after", given)]).await, seconds, "{given}");
    }
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
    let seconds = wait(vec![("retry-after", tomorrow.leak())]).await.unwrap();
    assert!((80_000..=86_400).contains(&seconds), "{seconds}");
}

/// Sends these chunks, and then neither more nor the end.
async fn streaming(media_type: &'static str, chunks: &'static [&'static str]) -> Server {
    Server::start(move |_| {
        let head = format!("HTTP/1.1 200 OK\r\ncontent-type: {media_type}\r\n");
        let chunks = chunks.iter().map(|chunk| format!("{:x}\r\n{chunk}\r\n", chunk.len()));
        let chunks: String = chunks.collect();
        Output::Bytes(format!("{head}transfer-encoding: chunked\r\n\r\n{chunks}").into())
    })
    .await
}

#[tokio::test]
async fn a_stream_that_stays_open_gives_its_whole_events_so_far() {
    let brief = Call { timeout: Duration::from_secs(2), ..read() };
    let outcome = async |media_type, chunks, terms| {
        let backend = streaming(media_type, chunks).await.backend(json!({}));
        let reply = call(&backend, "GET /", terms).await.map_err(|error| error.kind().clone())?;
        Ok((String::from_utf8(reply.body.into()).unwrap(), reply.still_open))
    };
    let events: &[_] = &["data: 1\n\n", "data: 2\n\nda"];
    let outcomes = tokio::join!(
        outcome("text/event-stream", events, brief),
        outcome("text/event-stream", events, Call { reply_limit: 12, ..read() }),
        outcome("text/event-stream", events, Call { reply_limit: 3, ..read() }),
        outcome("text/event-stream", &["data: 1\n\n", ""], read()),
        outcome("application/json", &["{}\n{}\n{"], brief),
        outcome("application/json", &["[\n{},\n"], brief),
    );
    let expected = (
        Ok(("data: 1\n\ndata: 2\n\n".to_owned(), true)),
        Ok(("data: 1\n\n".to_owned(), true)),
        Err(ErrorKind::TooLarge { limit: 3 }),
        Ok(("data: 1\n\n".to_owned(), false)),
        Ok(("{}\n{}\n".to_owned(), true)),
        Err(ErrorKind::Timeout(brief.timeout)),
    );
    assert_eq!(outcomes, expected);
}
