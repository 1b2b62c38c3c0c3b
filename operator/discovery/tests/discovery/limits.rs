use countersign_contract::archive::Archived;
use countersign_contract::changes::CatalogDiff;
use countersign_contract::{Catalog, Operation};
use countersign_discovery::{Error, Limit, MAX_BYTES, Options, from_bytes};
use serde_json::{Map, json};

use crate::support::{component, content, gzip, http, only, openapi, posting, read};

fn limit_passed(bytes: impl AsRef<[u8]>) -> Limit {
    match from_bytes(bytes.as_ref(), &Options::default()) {
        Err(Error::Limit(limit)) => limit,
        other => {
            panic!("no limit was passed: {:?}", other.map(|catalog| catalog.operations().len()))
        }
    }
}

#[test]
fn a_gzip_bomb_is_refused() {
    // Gzip members may follow each other, so this would unpack to 4 GiB.
    assert_eq!(limit_passed(gzip(&vec![b' '; 1 << 20]).repeat(4096)), Limit::Bytes);
    assert_eq!(limit_passed(vec![b' '; MAX_BYTES + 1]), Limit::Bytes);
}

#[test]
fn alias_bombs_are_refused() {
    let bomb = |first: &str, level: &dyn Fn(String) -> String| {
        let levels = (1..12).map(|at| {
            format!("l{at}: &l{at} {}\n", level(vec![format!("*l{}", at - 1); 10].join(",")))
        });
        format!("openapi: 3.0.0\nl0: &l0 {first}\n{}", levels.collect::<String>())
    };
    let list = |aliases| format!("[{aliases}]");
    assert_eq!(limit_passed(bomb("lol", &list)), Limit::Aliases);
    assert_eq!(limit_passed(bomb(&"x".repeat(1 << 16), &list)), Limit::Aliases);
    assert_eq!(
        limit_passed(bomb("{a: 1}", &|aliases| format!("{{<<: [{aliases}]}}"))),
        Limit::Aliases
    );
}

#[test]
fn nesting_is_read_up_to_128_and_refused_beyond() {
    let nested = |depth: usize| format!("{}{}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    let json = |depth| {
        format!(
            r#"{{"openapi": "3.0.0", "paths": {{"/a": {{"get": {{}}}}}}, "x": {}}}"#,
            nested(depth)
        )
    };
    let yaml = |depth: usize| {
        format!("openapi: 3.0.0\npaths: {{/a: {{get: {{}}}}}}\nx:\n{}a\n", "- ".repeat(depth - 1))
    };
    assert_eq!(read(json(128)), read(yaml(128)));
    for depth in [129, 100_000] {
        assert_eq!(limit_passed(json(depth)), Limit::Nesting);
        assert_eq!(limit_passed(yaml(depth)), Limit::Nesting);
        assert_eq!(limit_passed(format!("openapi: 3.0.0\nx: {}", nested(depth))), Limit::Nesting);
    }
    assert_eq!(limit_passed(format!("type Query {{ a: {} }}", nested(100_000))), Limit::Nesting);
}

#[test]
fn yaml_with_too_many_values_is_refused_before_it_is_parsed() {
    let broken = format!("openapi: ]\nx: [{}]\n", "a,".repeat(10_000_000));
    assert_eq!(limit_passed(broken), Limit::Values);
}

#[test]
fn more_than_twenty_thousand_operations_are_refused() {
    let paths: Map<_, _> = (0..20_001).map(|at| (format!("/{at}"), json!({"get": {}}))).collect();
    assert_eq!(limit_passed(openapi(paths.into(), json!({})).to_string()), Limit::Operations);
}

#[test]
fn alternatives_that_nest_in_each_other_do_not_multiply() {
    let level = |at: usize| json!({"anyOf": vec![component(&format!("L{}", at + 1)); 200]});
    let mut schemas: Map<_, _> = (0..10).map(|at| (format!("L{at}"), level(at))).collect();
    schemas.insert("L10".into(), json!({"type": "string"}));
    let body = content(json!({"properties": {"a": component("L0")}, "anyOf": [component("L0")]}));
    let paths = json!({"/a": {"post": {"requestBody": body, "responses": {"200": body}}}});
    let catalog = read(openapi(paths, schemas.into()).to_string());
    assert!(catalog.operations()[0].binding.is_ok());
    assert!(serde_json::to_vec(&catalog).unwrap().len() < 100_000);
}

#[test]
fn references_cannot_multiply_a_large_part_without_bound() {
    let large = json!({"Large": {"type": "string", "description": "x".repeat(1 << 20)}});
    let fields: Map<_, _> = (0..5).map(|at| (format!("f{at}"), component("Large"))).collect();
    assert!(
        posting(json!({"properties": fields}), large.clone())
            .unsupported()
            .unwrap()
            .contains("4 MiB")
    );

    let item = json!({"get": {"responses": {"200": content(component("Reply"))}}});
    let paths: Map<_, _> = (0..1100).map(|at| (format!("/{at}"), item.clone())).collect();
    let schemas = json!({"Reply": {"properties": {"a": large["Large"]}}});
    assert_eq!(limit_passed(openapi(paths.into(), schemas).to_string()), Limit::Expansion);
}

/// Each operation has an argument of its own, so no two input schemas are the same.
fn sharing(operations: usize, kind: &str) -> String {
    let fields: Map<_, _> =
        (0..400).map(|at| (format!("field{at}"), json!({"type": kind}))).collect();
    let post = json!({"post": {"requestBody": content(component("Big"))}});
    let paths: Map<_, _> =
        (0..operations).map(|at| (format!("/{{id{at}}}"), post.clone())).collect();
    openapi(paths.into(), json!({"Big": {"properties": fields}})).to_string()
}

#[test]
fn what_operations_share_is_stored_once() {
    let catalog = read(sharing(100, "string"));
    let spelled_out = serde_json::to_vec(catalog.operations()).unwrap().len();
    let stored = serde_json::to_vec(&catalog).unwrap().len();
    assert!(stored * 10 < spelled_out, "{stored} of {spelled_out}");
    let archive = catalog.pack();
    assert_eq!(Catalog::unpack(&archive.bytes, &archive.digest).unwrap(), catalog);
}

#[test]
fn a_comparison_stops_listing_each_change_but_names_each_operation() {
    let diff = CatalogDiff::between(&read(sharing(260, "string")), &read(sharing(260, "integer")));
    let (first, last) = (&diff.changed[0].changes, &diff.changed[259].changes);
    assert_eq!((first.len(), last.len()), (400, 1));
    assert!(last[0].breaking && last[0].message.contains("past the 100,000"));
}

#[test]
fn an_enum_that_a_selection_repeats_makes_its_operation_unsupported() {
    let each = |count, text: &dyn Fn(usize) -> String| (0..count).map(text).collect::<String>();
    let (values, fields) =
        (each(1_000, &|at| format!("V{at} ")), each(300, &|at| format!("f{at}: E ")));
    let catalog =
        read(format!("type Query {{ a: T }} type T {{ {fields} }} enum E {{ {values} }}"));
    assert!(catalog.operations()[0].unsupported().unwrap().contains("200,000"));
}

#[test]
fn server_variables_that_name_each_other_do_not_multiply() {
    let variable = |at: usize| {
        (format!("v{at:02}"), json!({"default": format!("{{v{:02}}}", at + 1).repeat(4)}))
    };
    let mut document = openapi(json!({"/a": {"get": {}}}), json!({}));
    document["servers"] =
        json!([{"url": "/{v00}", "variables": (0..12).map(variable).collect::<Map<_, _>>()}]);
    assert!(http(&only(&document)).base_path.len() < 10_000);
}

#[test]
fn an_operation_with_over_fifty_thousand_of_one_part_is_unsupported() {
    let named = || (0..50_001).map(|at| (at.to_string(), json!({}))).collect::<Map<_, _>>();
    let parameters: Vec<_> = (0..50_001).map(|at| json!({"in": "query", "name": at})).collect();
    let paths = json!({
        "/a": {"get": {"parameters": parameters}},
        "/b": {"get": {"responses": {"200": {"headers": named()}}}},
        "/c": {"post": {"requestBody": {"content": {"multipart/form-data": {"encoding": named()}}}}},
        "/d".repeat(25_001): {"get": {}},
    });
    let catalog = read(openapi(paths, json!({})).to_string());
    let over =
        |operation: &&Operation| operation.unsupported().is_some_and(|why| why.contains("50,000"));
    assert_eq!(catalog.operations().iter().filter(over).count(), 4);
}

#[test]
fn a_graphql_name_has_at_most_256_characters() {
    let sdl = |length| format!("type Query {{ a: {0} }} scalar {0}", "N".repeat(length));
    assert!(read(sdl(256)).operations()[0].binding.is_ok());
    assert_eq!(limit_passed(sdl(257)), Limit::Name);
}
