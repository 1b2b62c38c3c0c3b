use countersign_contract::Binding;
use countersign_contract::config::BackendSpec;
use countersign_upstream::{Backend, Call, Secret, fetch};
use serde_json::{Value, json};

use crate::server::{Server, answer};
use crate::transport::{call, read};

fn spec(url: &str, mut settings: Value) -> BackendSpec {
    settings["url"] = url.into();
    serde_json::from_value(settings).unwrap()
}

#[test]
fn settings_that_could_not_work_are_refused_with_their_cause() {
    let fixed = json!({"value": "x"});
    let granted =
        |form| json!({"type": "clientCredentials", "tokenUrl": "http://a.test", "form": form});
    for (settings, cause) in [
        (json!({"headers": {"Authorization": fixed}}), "backend.auth"),
        (
            json!({"headers": {"x_key": fixed}, "auth": {"type": "header", "name": "X-Key"}}),
            "backend.auth",
        ),
        (json!({"headers": {"sudo": fixed}, "identity": {"header": {"name": "Sudo"}}}), "identity"),
        (json!({"headers": {"Host": fixed}}), r#""Host" in its headers is set by"#),
        (json!({"headers": {"Content-Type": fixed}}), "for each request"),
        (json!({"headers": {"A": fixed, "a": fixed}}), "twice"),
        (json!({"headers": {"a b": fixed}}), "not a header's name"),
        (json!({"headers": {"A": {"value": "x\r\nB: y"}}}), "line break"),
        (json!({"headers": {"A": {"value": "x", "secretKey": "k"}}}), "either"),
        (json!({"auth": {"type": "bearer", "audience": "shop"}}), "for clientCredentials"),
        (json!({"auth": granted(json!({"client_secret": "x"}))}), "auth.form"),
        (json!({"identity": {"otherwise": "credential"}}), "either header or tokenExchange"),
    ] {
        let error = Backend::new(&spec("http://a.test", settings), None).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn without_a_secret_discovery_sends_the_plain_headers_and_a_call_is_refused() {
    let server = Server::start(|_| answer(200, &[], "{}")).await;
    let headers = json!({"X-Version": {"value": "2"}, "X-App-Key": {"secretKey": "appKey"}});
    let backend = Backend::new(&spec(&server.url, json!({"headers": headers})), None).unwrap();

    fetch(&server.url, Some(&backend), 10).await.unwrap();
    assert!(!call(&backend, "GET /", read()).await.unwrap_err().was_sent());
    let [request] = &server.received()[..] else { panic!("one request was expected") };
    assert_eq!((request.header("x-version"), request.header("x-app-key")), (Some("2"), None));
}

#[tokio::test]
async fn one_file_is_never_sent_as_two_secrets() {
    let server = Server::start(|_| answer(200, &[], "")).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "only").unwrap();
    let headers = json!({"X-App-Key": {"secretKey": "appKey"}});
    let outcome = async |settings| {
        let secret = Secret::at(file.path().to_owned());
        call(&Backend::new(&spec(&server.url, settings), Some(secret))?, "GET /", read()).await
    };

    outcome(json!({"headers": headers})).await.unwrap();
    let error = outcome(json!({"headers": headers, "auth": {"type": "bearer"}})).await.unwrap_err();
    assert!(error.to_string().contains("give a directory"), "{error}");
}

#[tokio::test]
async fn an_open_body_takes_extra_fields_but_none_that_could_pass_for_another() {
    let fields =
        ["owner_id", "secret", "filter[task]"].map(|it| json!({"argument": it, "name": it}));
    let body = json!({
        "mediaType": "application/json", "encoding": "json", "required": true, "fields": fields,
        "open": {"withheld": ["secret", "id"]},
    });
    let org = json!({"argument": "team", "name": "org", "location": "query", "style": "form", "explode": true});
    let binding = json!({"http": {
        "method": "POST", "basePath": "", "path": "/", "fixedQuery": "mode=a", "parameters": [org], "body": body,
    }});
    let binding: Binding = serde_json::from_value(binding).unwrap();
    let server = Server::start(|_| answer(200, &[], "")).await;
    let backend = server.backend(json!({"identity": {"header": {"name": "Sudo"}}}));

    let arguments = r#"{"team": "a", "owner_id": 1, "colour": {"id": 2}}"#;
    backend.call(&binding, arguments, &Call::default()).await.unwrap();
    assert_eq!(server.received()[0].body, json!({"owner_id": 1, "colour": {"id": 2}}));
    let lookalikes = "OWNER_ID ownerId owner_id[0] [owner_id] org.id org Team secret \u{17f}ecret ID sudo mode filter";
    for name in lookalikes.split(' ') {
        let error = backend.check(&binding, &json!({name: 1}).to_string()).unwrap_err();
        assert!(error.to_string().contains(&format!("{name:?}")), "{error}");
    }
}
