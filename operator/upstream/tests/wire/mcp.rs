use std::sync::Mutex;

use countersign_contract::Binding;
use countersign_upstream::{Call, ErrorKind, Progress, Subject};
use serde_json::{Value, json};

use crate::server::{Output, Received, Server, TOKEN, answer, silence};

fn tool() -> Binding {
    let header = json!({"name": "Region", "path": ["where", "region"]});
    serde_json::from_value(json!({"mcp": {"tool": "echo", "headers": [header]}})).unwrap()
}

fn result(request: &Received, result: Value) -> String {
    json!({"jsonrpc": "2.0", "id": request.body["id"], "result": result}).to_string()
}

fn stream(events: &[String]) -> Output {
    answer(200, &[("content-type", "text/event-stream")], events.join("\n\n") + "\n\n")
}

fn is(method: &str) -> impl Fn(&Received) -> bool {
    move |request| request.body["method"] == method
}

/// A server of the older era, which numbers its sessions and leaves the rest to `respond`.
async fn with_sessions(mut respond: impl FnMut(&Received) -> Output + Send + 'static) -> Server {
    let mut sessions = 0;
    Server::start(move |request| match request.body["method"].as_str() {
        Some("server/discover") => answer(400, &[], "Server not initialized"),
        Some("initialize") => {
            sessions += 1;
            let body = result(request, json!({"protocolVersion": "2025-06-18"}));
            answer(200, &[("mcp-session-id", &sessions.to_string())], body)
        }
        Some("notifications/initialized") => answer(202, &[], ""),
        _ => respond(request),
    })
    .await
}

#[tokio::test]
async fn a_stateless_server_gets_its_headers_at_the_address_that_it_redirects_to() {
    let server = Server::start(|request| match (request.line(), is("tools/call")(request)) {
        ("POST /", _) => answer(307, &[("location", "/mcp/")], ""),
        (_, false) => {
            answer(200, &[], result(request, json!({"supportedVersions": ["2026-07-28"]})))
        }
        (_, true) => answer(200, &[], r#"{"id": 2, "result": {"n": 0.10}}"#),
    })
    .await;
    let (backend, arguments) = (server.backend(json!({})), r#"{"where": {"region": "zürich"}}"#);
    let reply = backend.call(&tool(), arguments, &Call::default()).await.unwrap();
    assert_eq!(reply.body, r#"{"n": 0.10}"#);
    let call = server.wait_for(is("tools/call")).await;
    let headers = ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region"];
    assert_eq!(
        headers.map(|name| call.header(name).unwrap()),
        ["2026-07-28", "tools/call", "echo", "=?base64?esO8cmljaA==?="]
    );
    let meta = &call.body["params"]["_meta"];
    assert_eq!(meta["io.modelcontextprotocol/protocolVersion"], "2026-07-28");
}

#[tokio::test]
async fn a_stream_gives_progress_gets_its_ping_answered_and_is_resumed() {
    let server = with_sessions(|request| match request.header("last-event-id") {
        Some("7") => stream(&[r#"data: {"id": 2, "result": {"content": []}}"#.into()]),
        _ if is("tools/call")(request) => stream(&[
            r#"data: {"method": "notifications/progress", "params": {"progress": 1}}"#.into(),
            r#"data: {"id": "p", "method": "ping"}"#.into(),
            "id: 7\nretry: 1\ndata:".into(),
        ]),
        _ => answer(202, &[], ""),
    })
    .await;
    let heard = Mutex::new(Vec::new());
    let hear = |progress: Progress| heard.lock().unwrap().push(json!(progress));
    let call = Call { progress: Some(&hear), ..Call::default() };
    let reply = server.backend(json!({})).call(&tool(), "{}", &call).await.unwrap();
    assert_eq!(reply.body, r#"{"content": []}"#);
    assert_eq!(*heard.lock().unwrap(), [json!({"progress": 1})]);
    assert_eq!(
        server.wait_for(|request| request.body["id"] == "p").await.body["result"],
        json!({})
    );
}

#[tokio::test]
async fn dropping_a_call_cancels_it() {
    let server = with_sessions(|_| silence()).await;
    let (backend, tool, options) = (server.backend(json!({})), tool(), Call::default());
    let call = tokio::select! {
        _ = backend.call(&tool, "{}", &options) => panic!("nothing was answered"),
        call = server.wait_for(is("tools/call")) => call,
    };
    let cancelled = server.wait_for(is("notifications/cancelled")).await;
    assert_eq!(cancelled.body["params"]["requestId"], call.body["id"]);
    assert_eq!(cancelled.header("mcp-session-id"), Some("1"));
}

#[tokio::test]
async fn no_two_people_share_a_session() {
    let server = with_sessions(|request| {
        answer(200, &[], result(request, json!({"session": request.header("mcp-session-id")})))
    })
    .await;
    let backend = server.backend(json!({"identity": {"header": {"name": "X-User"}}}));
    for (person, session) in [("ann", "1"), ("bob", "2"), ("ann", "1")] {
        let claims = json!({"sub": person});
        let subject = Some(Subject { token: "t", claims: claims.as_object().unwrap() });
        let reply =
            backend.call(&tool(), "{}", &Call { subject, ..Call::default() }).await.unwrap();
        assert_eq!(reply.body, json!({"session": session}).to_string());
    }
}

#[tokio::test]
async fn listing_tools_ends_its_session() {
    let server =
        with_sessions(|request| answer(200, &[], result(request, json!({"tools": [{}]})))).await;
    assert_eq!(json!(server.backend(json!({})).list_tools().await.unwrap()), json!([{}]));
    let last = server.received().pop().unwrap();
    assert_eq!((last.line(), last.header("mcp-session-id")), ("DELETE /", Some("1")));
}

#[tokio::test]
async fn a_failure_is_passed_on_without_the_credential_that_it_echoes() {
    let server =
        with_sessions(|request| match request.body["params"]["arguments"]["as"].as_str() {
            Some("result") => {
                answer(200, &[], result(request, json!({"isError": true, "why": TOKEN})))
            }
            Some("question") => {
                answer(200, &[], result(request, json!({"resultType": "input_required"})))
            }
            _ => answer(
                400,
                &[],
                json!({"error": {"code": -1, "message": TOKEN, "data": [TOKEN]}}).to_string(),
            ),
        })
        .await;
    let backend = server.backend(json!({"auth": {"type": "bearer"}}));
    let call = async |arguments| backend.call(&tool(), arguments, &Call::default()).await;
    assert_eq!(
        call(r#"{"as": "result"}"#).await.unwrap().body,
        r#"{"isError":true,"why":"[redacted]"}"#
    );
    assert!(matches!(
        call(r#"{"as": "question"}"#).await.unwrap_err().kind(),
        ErrorKind::Decode(_)
    ));
    let error = call("{}").await.unwrap_err();
    assert_eq!(error.to_string(), "the backend answered HTTP 400: [redacted] (MCP error -1)");
    assert_eq!(error.fault().unwrap().data, json!(["[redacted]"]));
}

#[tokio::test]
async fn an_empty_cursor_is_followed_unless_it_starts_the_list_again() {
    for (second, expected) in [("b", json!(["a", "b"])), ("a", json!(["a"]))] {
        let server = with_sessions(move |request| {
            let page = match request.body["params"]["cursor"].as_str() {
                Some("") if second == "b" => json!({"tools": ["b"]}),
                _ => json!({"tools": ["a"], "nextCursor": ""}),
            };
            answer(200, &[], result(request, page))
        })
        .await;
        assert_eq!(json!(server.backend(json!({})).list_tools().await.unwrap()), expected);
    }
}

#[tokio::test]
async fn a_listing_that_fails_ends_its_session_too() {
    let server = with_sessions(|_| answer(500, &[], "")).await;
    assert!(server.backend(json!({})).list_tools().await.is_err());
    assert_eq!(server.received().pop().unwrap().line(), "DELETE /");
}

#[tokio::test]
async fn a_stream_whose_connection_breaks_is_resumed() {
    const CUT: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\
                       content-length: 999\r\n\r\nid: 7\nretry: 1\ndata:\n\n";
    let server = with_sessions(|request| match request.header("last-event-id") {
        Some("7") => stream(&[r#"data: {"id": 2, "result": {"content": []}}"#.into()]),
        _ => Output::Last(CUT.into()),
    })
    .await;
    let reply = server.backend(json!({})).call(&tool(), "{}", &Call::default()).await.unwrap();
    assert_eq!(reply.body, r#"{"content": []}"#);
}

#[tokio::test]
async fn a_complaint_about_an_argument_called_session_repeats_no_call() {
    let fault = json!({"error": {"code": -32602, "message": "no such session_id"}});
    let server = with_sessions(move |_| answer(400, &[], fault.to_string())).await;
    assert!(server.backend(json!({})).call(&tool(), "{}", &Call::default()).await.is_err());
    assert_eq!(server.received().into_iter().filter(is("tools/call")).count(), 1);
}

#[tokio::test]
async fn a_server_that_hangs_up_on_the_probe_is_greeted_with_initialize() {
    let server = Server::start(|request| match request.body["method"].as_str().unwrap() {
        "server/discover" => Output::Last(String::new()),
        "initialize" => answer(200, &[], result(request, json!({"protocolVersion": "2025-06-18"}))),
        _ => answer(200, &[], result(request, json!({"tools": [{"name": "echo"}]}))),
    })
    .await;
    assert_eq!(server.backend(json!({})).list_tools().await.unwrap().len(), 1);
}

#[tokio::test]
async fn the_old_transport_is_named_only_when_the_server_speaks_it() {
    for (event, is_old) in [("endpoint", true), ("message", false)] {
        let server = Server::start(move |request| match request.line() {
            "GET /" => stream(&[format!(": hello\n\nevent: {event}\ndata: /messages")]),
            _ => answer(405, &[], ""),
        })
        .await;
        let error = server.backend(json!({})).list_tools().await.unwrap_err().to_string();
        assert_eq!(
            (error.contains("HTTP+SSE"), error.contains("405")),
            (is_old, !is_old),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_renamed_argument_arrives_under_the_upstreams_name_and_only_so() {
    let header = json!({"name": "Top", "path": ["$top"]});
    let binding = json!({"tool": "find", "headers": [header], "upstreamNames": {"top": "$top"}});
    let binding: Binding = serde_json::from_value(json!({"mcp": binding})).unwrap();
    let server = with_sessions(|request| answer(200, &[], result(request, json!({})))).await;
    let backend = server.backend(json!({}));

    backend.call(&binding, r#"{"top": 5, "q": "a"}"#, &Call::default()).await.unwrap();
    let call = server.wait_for(is("tools/call")).await;
    assert_eq!(call.body["params"]["arguments"], json!({"$top": 5, "q": "a"}));
    assert_eq!(call.header("mcp-param-top"), Some("5"));
    assert!(backend.check(&binding, r#"{"$top": 500}"#).is_err());
}
