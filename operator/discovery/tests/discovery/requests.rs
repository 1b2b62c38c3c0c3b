use countersign_contract::Operation;
use countersign_contract::binding::{Encoding, Location, Style};
use serde_json::{Value, json};

use crate::support::{accepts, arguments, content, http, only, openapi, read};

fn at(path: &str, item: Value) -> Operation {
    only(&openapi(json!({path: item}), json!({})))
}

fn sending(media_type: &str, schema: Value) -> Operation {
    at("/things", json!({"post": {"requestBody": {"content": {media_type: {"schema": schema}}}}}))
}

#[test]
fn clashing_names_each_reach_their_own_place() {
    let parameters = json!([{"name": "id", "in": "query"}, {"name": "id", "in": "path"}]);
    let body = content(json!({"properties": {"id": {}, "id_body": {}}}));
    let operation =
        at("/users/{id}", json!({"parameters": parameters, "put": {"requestBody": body}}));
    let binding = http(&operation);
    let placed: Vec<_> = binding.parameters.iter().map(|p| (&*p.argument, p.location)).collect();
    assert_eq!(placed, [("id", Location::Path), ("id_query", Location::Query)]);
    let fields = &binding.body.as_ref().unwrap().fields;
    let fields: Vec<_> = fields.iter().map(|field| (&*field.argument, &*field.name)).collect();
    assert_eq!(fields, [("id_body", "id_body"), ("id_body_2", "id")]);
}

#[test]
fn an_operations_parameter_replaces_its_paths() {
    let parameter = |kind| json!([{"name": "n", "in": "query", "schema": {"type": kind}}]);
    let operation = at(
        "/a",
        json!({"parameters": parameter("string"), "get": {"parameters": parameter("integer")}}),
    );
    assert_eq!(
        operation.input_schema().to_value()["properties"],
        json!({"n": {"type": "integer"}})
    );
}

#[test]
fn a_parameter_in_no_known_place_is_not_dropped_in_silence() {
    let operation = at("/a", json!({"get": {"parameters": [{"name": "limit", "in": "querry"}]}}));
    assert!(operation.unsupported().unwrap().contains(r#""limit" is in "querry""#));
}

#[test]
fn credentials_and_identity_are_no_arguments() {
    let headers = [
        "Authorization",
        "Sudo",
        "X-Api-Key",
        "X-Forwarded-User",
        "X-Shop",
        "If-Match",
        "X-Vault-Token",
        "X-Next-Token",
    ];
    let mut parameters: Vec<_> = headers.map(|name| json!({"name": name, "in": "header"})).into();
    parameters.push(json!({"name": "key", "in": "query"}));
    let mut document = openapi(json!({"/a": {"get": {"parameters": parameters}}}), json!({}));
    document["components"]["securitySchemes"] = json!({
        "one": {"type": "apiKey", "in": "header", "name": "x-shop"},
        "two": {"type": "apiKey", "in": "query", "name": "key"},
    });
    assert_eq!(arguments(&only(&document).input_schema()), ["If-Match", "X-Next-Token"]);
}

#[test]
fn untidy_paths_become_templates() {
    let item = json!({"get": {"parameters": [{"name": "id", "in": "path"}]}});
    let cases = [
        ("/a/{id}#Action=Get", "/a/{id}", None, vec!["id"]),
        ("a/:id?beta=true&q={term}", "/a/{id}", Some("beta=true"), vec!["id", "q"]),
        ("/a/{+id}/{undeclared}", "/a/{id}/{undeclared}", None, vec!["id", "undeclared"]),
        ("/a/{id:[0-9]+}/{rest*}", "/a/{id}/{rest}", None, vec!["id", "rest"]),
        ("/{id=shelves/*}:move", "/{id}:move", None, vec!["id"]),
        ("/a", "/a", None, vec![]),
    ];
    for (written, path, query, expected) in cases {
        let operation = at(written, item.clone());
        assert_eq!(operation.path.as_deref(), Some(written));
        assert_eq!(
            (&*http(&operation).path, http(&operation).fixed_query.as_deref()),
            (path, query)
        );
        assert_eq!(arguments(&operation.input_schema()), expected);
    }
    assert!(at("/a/{id", item).unsupported().is_some());
}

#[test]
fn an_operation_goes_to_its_own_base_path_and_never_to_another_host() {
    let served_by = |own: Value| {
        let mut document = openapi(json!({"/a": {"get": {"servers": own}}}), json!({}));
        let region = json!({"region": {"default": "eu"}});
        document["servers"] =
            json!([{"url": "https://{region}.example.test/v1/", "variables": region}]);
        only(&document)
    };
    let target = |own| {
        let operation = served_by(own);
        format!("{}|{}", http(&operation).base_path, http(&operation).path)
    };
    assert_eq!(target(json!([])), "/v1|/a");
    assert_eq!(target(json!([{"url": "/v2"}])), "/v2|/a");
    assert_eq!(target(json!([{"url": "https://EU.example.test/v1/admin"}])), "/v1|/admin/a");
    let sibling = served_by(json!([{"url": "/v2"}]));
    assert_eq!(http(&sibling).main_base_path.as_deref(), Some("/v1"));
    let abroad = served_by(json!([{"url": "https://uploads.example.test/v1"}]));
    assert!(abroad.unsupported().unwrap().contains("uploads.example.test"));
}

#[test]
fn each_media_type_gets_its_encoding_and_a_concrete_content_type() {
    let (object, binary) =
        (json!({"properties": {"a": {}}}), json!({"type": "string", "format": "binary"}));
    let cases = [
        ("*/*", &object, "application/json", Encoding::Json),
        ("application/vnd.api+json", &object, "application/vnd.api+json", Encoding::Json),
        (
            "application/x-www-form-urlencoded",
            &object,
            "application/x-www-form-urlencoded",
            Encoding::Form,
        ),
        ("multipart/form-data", &object, "multipart/form-data", Encoding::Multipart),
        ("application/xml", &object, "application/xml", Encoding::Text),
        ("text/xml; charset=ISO-8859-1", &object, "text/xml; charset=utf-8", Encoding::Text),
        ("image/*", &binary, "application/octet-stream", Encoding::Binary),
        ("*/*", &binary, "application/octet-stream", Encoding::Binary),
    ];
    for (offered, schema, sent, encoding) in cases {
        let operation = sending(offered, schema.clone());
        let body = http(&operation).body.unwrap();
        assert_eq!((&*body.media_type, body.encoding), (sent, encoding), "{offered}");
    }
}

#[test]
fn a_multipart_file_is_base64_with_or_without_a_name() {
    let files = json!({"type": "array", "items": {"type": "string", "format": "binary"}});
    let operation =
        sending("multipart/form-data", json!({"properties": {"files": files, "note": {}}}));
    let fields = http(&operation).body.unwrap().fields;
    assert_eq!(fields.iter().map(|field| field.file).collect::<Vec<_>>(), [true, false]);
    let named = json!({"content": "aGk=", "filename": "a.txt"});
    assert!(accepts(&operation.input_schema(), json!({"files": ["aGk=", named]})));
    assert!(!accepts(&operation.input_schema(), json!({"files": [{"filename": "a.txt"}]})));
}

#[test]
fn swagger_parameters_carry_their_own_schema_and_collection_format() {
    let parameters = json!([
        {"name": "csv", "in": "query", "type": "array", "items": {"type": "integer"}},
        {"name": "multi", "in": "query", "type": "array", "collectionFormat": "multi"},
        {"name": "upload", "in": "formData", "type": "file", "required": true},
    ]);
    let paths = json!({"/a": {"post": {"parameters": parameters}}});
    let operation = only(&json!({"swagger": "2.0", "basePath": "/api/", "paths": paths}));
    let binding = http(&operation);
    let styles: Vec<_> = binding.parameters.iter().map(|p| (p.style, p.explode)).collect();
    assert_eq!(styles, [(Style::Form, false), (Style::Form, true)]);
    assert_eq!(
        (&*binding.base_path, binding.body.as_ref().unwrap().encoding),
        ("/api", Encoding::Multipart)
    );
    assert!(accepts(&operation.input_schema(), json!({"csv": [1], "upload": "aGk="})));
    assert!(!accepts(&operation.input_schema(), json!({"csv": [1]})));
}

#[test]
fn openapi_3_2_adds_the_query_method_and_others() {
    let item = json!({"query": {}, "additionalOperations": {"COPY": {}}});
    let catalog = read(json!({"openapi": "3.2.0", "paths": {"/a": item}}).to_string());
    let rated: Vec<_> = catalog.operations().iter().map(|o| (&*o.key, o.risk.as_str())).collect();
    assert_eq!(rated, [("COPY /a", "write"), ("QUERY /a", "read")]);
}

#[test]
fn long_and_shared_names_end_in_a_hash_of_their_own_operation() {
    let named = |id: &str| json!({"get": {"operationId": id}});
    let names = |paths: Value| {
        let catalog = read(openapi(paths, json!({})).to_string());
        ["GET /a", "GET /b"].map(|key| catalog.by_key(key).unwrap().name.clone())
    };
    assert_eq!(
        names(json!({"/a": named("repos/getHTMLPage"), "/b": {"get": {}}})),
        ["repos_get_html_page", "get_b"]
    );
    let two = names(json!({"/a": named("getX"), "/b": named("get_x")}));
    assert!(two[0] != two[1] && two.iter().all(|name| name.starts_with("get_x_")));
    assert_eq!(
        names(json!({"/a": named("getX"), "/b": named("get_x"), "/0": named("get.x")})),
        two
    );
    let long = names(json!({"/a": named(&"a".repeat(90)), "/b": named(&"a".repeat(91))}));
    assert!(long[0] != long[1] && long.iter().all(|name| name.len() == 64));
}

#[test]
fn a_query_parameter_that_the_path_shows_without_a_value_is_still_an_argument() {
    let parameters = json!([
        {"name": "q", "in": "query"},
        {"name": "page", "in": "query", "required": true},
        {"name": "acl", "in": "query"},
    ]);
    let operation = at("/a?q=&page&acl", json!({"get": {"parameters": parameters}}));
    assert_eq!(arguments(&operation.input_schema()), ["page", "q"]);
    assert_eq!(http(&operation).fixed_query.as_deref(), Some("acl"));
}

#[test]
fn a_path_value_keeps_its_slashes_only_on_request_and_within_a_pattern() {
    let bounded = json!({"pattern": "^shelves/[^/]+$"});
    for (path, schema, kept) in [
        ("/{+name}", &bounded, true),
        ("/{+name}", &json!({}), false),
        ("/{name}", &bounded, false),
    ] {
        let parameters = json!([{"name": "name", "in": "path", "schema": schema}]);
        let operation = at(path, json!({"get": {"parameters": parameters}}));
        assert_eq!(http(&operation).parameters[0].allow_reserved, kept, "{path} {schema}");
    }
}

#[test]
fn a_part_with_no_type_is_a_file_when_its_encoding_says_so() {
    let encoding = json!({"photo": {"contentType": "image/png, image/jpeg"}});
    let form = json!({"schema": {"properties": {"note": {}, "photo": {}}}, "encoding": encoding});
    let operation =
        at("/a", json!({"post": {"requestBody": {"content": {"multipart/form-data": form}}}}));
    let fields = http(&operation).body.unwrap().fields;
    assert_eq!(fields.iter().map(|field| field.file).collect::<Vec<_>>(), [false, true]);
}
