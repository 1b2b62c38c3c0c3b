//! Discovery for a Source, and what follows from the catalog before.

use std::sync::Arc;

use countersign_contract::archive::{Archive, Archived};
use countersign_contract::{Catalog, READER, Words};
use countersign_discovery::{Discovery, Previous, Request, discover};
use serde_json::{Value, json};

use crate::support::{read, snapshot};
use crate::upgrades::{OPENAPI, stands, stored};

fn request(spec: Value) -> Request {
    Request { spec: serde_json::from_value(spec).expect("a spec"), ..Request::default() }
}

/// The description is in two files.
fn of_config_map(text: &str) -> Request {
    let root = "openapi: 3.0.3\npaths: {$ref: 'more/notes.yaml#/paths'}\n";
    let files = [("root", root), ("more__notes.yaml", text)];
    let location = json!({"configMapRef": {"name": "api", "key": "root"}});
    Request {
        files: Some(files.map(|(key, text)| (key.to_owned(), text.into())).into()),
        ..request(json!({"openapi": location, "backend": {"url": "http://127.0.0.1:9"}}))
    }
}

async fn after(previous: &Catalog, description: Option<&Archive>, request: Request) -> Discovery {
    let previous =
        Previous { catalog: Arc::new(previous.clone()), description: description.cloned() };
    let found = discover(Request { previous: Some(previous), ..request }).await.expect("a catalog");
    let Archive { bytes, digest } = found.catalog.pack();
    assert_eq!(
        (&digest, &Catalog::unpack(&bytes, &digest).expect("it opens")),
        (&found.fingerprint, &found.catalog)
    );
    found
}

/// What a reader would have stored that took the limit of `$filter` for 99.
fn of_another_reader() -> Catalog {
    let mut catalog = json!(read(OPENAPI.replace("maxLength: 80", "maxLength: 99")));
    catalog["catalog"]["reader"] = (READER + 1).into();
    serde_json::from_value(catalog).expect("a catalog")
}

#[tokio::test]
async fn what_the_host_did_not_find_is_named() {
    let refusal = async |request| discover(request).await.unwrap_err().to_string();
    assert!(
        refusal(Request { files: None, ..of_config_map("") }).await.contains("no ConfigMap api")
    );
    let empty = Request { files: Some([].into()), ..of_config_map("") };
    assert!(refusal(empty).await.contains("no key root in ConfigMap api"));
    let spec = json!({"mcp": {}, "discoverySecretRef": {"name": "look"}, "backend": {"url": "http://127.0.0.1:9"}});
    assert!(refusal(request(spec)).await.contains("no Secret look"));
}

#[tokio::test]
async fn the_fingerprint_follows_the_reading_and_not_the_bytes_or_the_catalog_before() {
    let first = discover(of_config_map(OPENAPI)).await.unwrap();
    let commented = of_config_map(&format!("# A comment\n{OPENAPI}"));
    let second = after(&first.catalog, Some(&first.description), commented).await;
    assert_ne!(first.description.digest, second.description.digest);
    assert_eq!([&first.fingerprint, &second.fingerprint], [&read(OPENAPI).fingerprint(); 2]);
}

#[tokio::test]
async fn another_readers_approval_stands_until_its_contract_really_changes() {
    let (before, bytes) = (of_another_reader(), stored("../../tests/samples/0.2.0/description"));
    let trimmed = json!({"response": {"fields": ["id"]}});
    let approvals =
        [json!({}), trimmed].map(|it| (snapshot(&before, "list_notes", it.clone()).unwrap(), it));
    let standing =
        |found: &Discovery| approvals.each_ref().map(|(tool, it)| stands(tool, &found.catalog, it));
    let changed = |from: &str, to: &str| of_config_map(&OPENAPI.replace(from, to));

    assert_eq!(standing(&after(&before, None, of_config_map(OPENAPI)).await), [false; 2]);
    assert_eq!(standing(&after(&before, Some(&bytes), changed("80", "81")).await), [false; 2]);
    let upgraded = after(&before, Some(&bytes), of_config_map(OPENAPI)).await;
    assert_eq!(standing(&upgraded), [true; 2]);

    let next = async |request| after(&upgraded.catalog, Some(&upgraded.description), request).await;
    assert_eq!(next(of_config_map(OPENAPI)).await.fingerprint, upgraded.fingerprint);
    assert_eq!(standing(&next(changed("Lists", "Gives")).await), [true; 2]);
    assert_eq!(standing(&next(changed("text: {", "body: {")).await), [false, true]);
    assert_eq!(standing(&next(changed("80", "81")).await), [false; 2]);
}

#[tokio::test]
async fn a_risk_that_new_words_raise_during_an_upgrade_is_not_forgiven() {
    let (before, bytes) =
        (of_another_reader(), discover(of_config_map(OPENAPI)).await.unwrap().description);
    let words = Words { destructive: vec!["list".into()], ..Words::default() };
    let found = after(&before, Some(&bytes), Request { words, ..of_config_map(OPENAPI) }).await;
    let approved = snapshot(&before, "list_notes", json!({})).unwrap();
    assert!(!stands(&approved, &found.catalog, &json!({})));
}
