use countersign_discovery::{Error, Limit, MAX_BYTES, Options, from_bytes};
use serde_json::{Map, json};

use crate::support::{component, content, gzip, openapi, posting, read};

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
