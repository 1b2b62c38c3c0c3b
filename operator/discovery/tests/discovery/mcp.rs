use countersign_contract::{Binding, Operation, Risk};
use serde_json::{Value, json};

use crate::support::{accepts, only, read, refusal};

fn tool(schema: Value) -> Operation {
    only(&json!({"tools": [{"name": "get-sum", "inputSchema": schema}]}))
}

#[test]
fn hints_count_like_methods_and_a_tool_without_any_is_a_write_unless_it_leads_with_a_read_verb() {
    let cases = [
        ("echo", json!({"readOnlyHint": true}), Risk::Read),
        ("echo", json!({"readOnlyHint": true, "destructiveHint": true}), Risk::Destructive),
        ("echo", json!({"destructiveHint": false}), Risk::Write),
        ("list_files", json!({}), Risk::Read),
        ("list_files", json!({"readOnlyHint": false}), Risk::Write),
        ("delete_file", json!({"readOnlyHint": true}), Risk::Destructive),
        ("get_and_clear_log", json!({}), Risk::Destructive),
    ];
    for (name, annotations, risk) in cases {
        let rated = only(&json!({"tools": [{"name": name, "annotations": annotations}]}));
        assert_eq!(rated.risk, risk, "{name} {annotations}");
    }
}

#[test]
fn header_marks_move_from_the_schema_to_the_binding() {
    let place = json!({"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    let operation = tool(json!({"type": "object", "properties": {"place": place}}));
    let Ok(Binding::Mcp(binding)) = operation.binding() else { panic!("not an MCP tool") };
    assert_eq!((&*operation.name, &*binding.tool), ("get_sum", "get-sum"));
    assert_eq!(json!(binding.headers), json!([{"name": "Region", "path": ["place", "region"]}]));
    assert!(!operation.input_schema().as_str().contains("x-mcp-header"));
}

#[test]
fn a_2020_12_schema_passes_as_it_is_written() {
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"type": "object"}},
        "properties": {"home": {"$ref": "#/$defs/address"}},
        "additionalProperties": false,
    });
    assert_eq!(tool(schema.clone()).input_schema().to_value(), schema);
}

#[test]
fn any_other_root_becomes_a_plain_closed_object_that_means_the_same() {
    let by = |name: &str| json!({"properties": {name: {"type": "integer"}}, "required": [name]});
    let definitions = json!({"Input": {"oneOf": [by("id"), by("number")]}});
    let input =
        tool(json!({"$ref": "#/definitions/Input", "definitions": definitions})).input_schema();
    assert!(accepts(&input, json!({"id": 1})));
    for bad in [json!({}), json!({"id": "one"}), json!({"id": 1, "other": 1})] {
        assert!(!accepts(&input, bad));
    }
}

#[test]
fn two_different_tools_under_one_name_are_unsupported() {
    let tools =
        json!([{"name": "a", "description": "One"}, {"name": "a"}, {"name": "b"}, {"name": "b"}]);
    let catalog = read(json!({"tools": tools}).to_string());
    let usable: Vec<_> = catalog.operations().iter().map(|o| o.binding.is_ok()).collect();
    assert_eq!(usable, [false, true]);
}

#[test]
fn one_page_of_a_longer_list_is_refused() {
    assert!(refusal(r#"{"tools": [{"name": "a"}], "nextCursor": "2"}"#).contains("one page"));
}

#[test]
fn a_tool_with_a_header_mark_that_cannot_be_honoured_is_unsupported() {
    let marked = |name, kind| json!({"type": kind, "x-mcp-header": name});
    for fields in [
        json!({"a": marked("two words", "string")}),
        json!({"a": marked("Region", "string"), "b": marked("region", "string")}),
        json!({"a": marked("Region", "number")}),
        json!({"a": {"items": marked("Region", "string")}}),
    ] {
        let operation = tool(json!({"type": "object", "properties": fields}));
        assert!(
            operation.unsupported().is_some_and(|why| why.contains("x-mcp-header")),
            "{fields}"
        );
    }
}
