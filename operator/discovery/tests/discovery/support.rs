use std::io::Write;

use countersign_contract::binding::HttpBinding;
use countersign_contract::{
    Binding, Catalog, Curation, CurationError, Operation, Schema, Snapshot,
};
use countersign_discovery::{Options, from_bytes};
use serde_json::{Value, json};

pub(crate) fn read(text: impl AsRef<[u8]>) -> Catalog {
    from_bytes(text.as_ref(), &Options::default()).unwrap_or_else(|error| panic!("{error}"))
}

pub(crate) fn refusal(text: impl AsRef<[u8]>) -> String {
    from_bytes(text.as_ref(), &Options::default()).expect_err("a refusal").to_string()
}

/// An OpenAPI 3.0 document.
pub(crate) fn openapi(paths: Value, schemas: Value) -> Value {
    json!({"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}})
}

pub(crate) fn only(document: &Value) -> Operation {
    let catalog = read(document.to_string());
    assert_eq!(catalog.operations().len(), 1);
    catalog.operations()[0].clone()
}

pub(crate) fn content(schema: Value) -> Value {
    json!({"content": {"application/json": {"schema": schema}}})
}

/// `POST /things` with a JSON body.
pub(crate) fn posting(schema: Value, schemas: Value) -> Operation {
    only(&openapi(json!({"/things": {"post": {"requestBody": content(schema)}}}), schemas))
}

pub(crate) fn component(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

pub(crate) fn http(operation: &Operation) -> HttpBinding {
    match operation.binding() {
        Ok(Binding::Http(binding)) => binding,
        other => panic!("not an HTTP operation: {other:?}"),
    }
}

pub(crate) fn accepts(schema: &Schema, arguments: Value) -> bool {
    jsonschema::draft202012::new(&schema.to_value()).expect("it compiles").is_valid(&arguments)
}

pub(crate) fn arguments(schema: &Schema) -> Vec<String> {
    schema.to_value()["properties"].as_object().expect("properties").keys().cloned().collect()
}

pub(crate) fn snapshot(
    catalog: &Catalog,
    name: &str,
    curation: Value,
) -> Result<Snapshot, CurationError> {
    let curation: Curation = serde_json::from_value(curation).expect("a curation");
    catalog.snapshot("shop", name, catalog.by_name(name).expect("the operation"), &curation)
}

pub(crate) fn earlier(catalog: &Catalog, name: &str, curation: Value) -> Vec<Snapshot> {
    let curation: Curation = serde_json::from_value(curation).expect("a curation");
    let operation = catalog.by_name(name).expect("the operation");
    catalog.earlier_snapshots("shop", name, operation, &curation)
}

/// The snapshot that 0.1.0 would make.
pub(crate) fn as_first_read(catalog: &Catalog, name: &str, curation: Value) -> Snapshot {
    let first = earlier(catalog, name, curation.clone()).pop();
    first.unwrap_or_else(|| snapshot(catalog, name, curation).expect("a tool"))
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).expect("writing to memory");
    encoder.finish().expect("writing to memory")
}
