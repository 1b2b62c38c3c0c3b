use countersign_contract::Operation;
use serde_json::{Map, Value, json};

use crate::support::{accepts, arguments, component, content, only, openapi, posting};

/// An operation whose one argument, `x`, has a schema.
fn taking(schema: Value) -> Operation {
    posting(
        json!({"properties": {"x": schema}}),
        json!({"Name": {"type": "string", "minLength": 2}}),
    )
}

fn replying(schema: Value, schemas: Value) -> Operation {
    only(&openapi(json!({"/things": {"get": {"responses": {"200": content(schema)}}}}), schemas))
}

fn object(fields: impl IntoIterator<Item = (String, Value)>) -> Value {
    json!({"type": "object", "properties": fields.into_iter().collect::<Map<_, _>>()})
}

fn numbered(
    count: usize,
    schema: impl Fn(usize) -> Value,
) -> impl Iterator<Item = (String, Value)> {
    (0..count).map(move |index| (format!("f{index}"), schema(index)))
}

#[test]
fn each_dialects_keywords_accept_and_refuse_what_their_writer_meant() {
    let cases = [
        (json!({"type": "string", "nullable": true}), json!(null), json!(1)),
        (json!({"type": "string", "x-nullable": true, "enum": ["a"]}), json!(null), json!("b")),
        (json!({"allOf": [component("Name")], "nullable": true}), json!(null), json!("a")),
        (
            json!({"oneOf": [component("Name"), {"type": "integer"}], "nullable": true}),
            json!(null),
            json!("a"),
        ),
        (json!({"$ref": "#/components/schemas/Name", "type": "integer"}), json!("ab"), json!(1)),
        (json!({"type": "number", "minimum": 1, "exclusiveMinimum": true}), json!(1.5), json!(1)),
        (json!({"type": "number", "maximum": "9", "exclusiveMaximum": false}), json!(9), json!(10)),
        (json!({"type": "string", "enum": [1, true]}), json!("true"), json!(1)),
        (json!({"type": "integer", "enum": ["1", "2"]}), json!(2), json!(3)),
        (
            json!({"type": "array", "enum": ["a"], "items": {"enum": ["a"]}}),
            json!(["a"]),
            json!(["b"]),
        ),
        (json!({"type": "Long", "minLength": -1, "multipleOf": 0}), json!(3), json!("3")),
        (
            json!({"items": [{"type": "string"}], "additionalItems": false}),
            json!(["a"]),
            json!(["a", 1]),
        ),
        (json!({"dependencies": {"a": ["b"]}}), json!({"a": 1, "b": 1}), json!({"a": 1})),
        (json!({"properties": {"a": {"required": true}}}), json!({"a": 1}), json!({})),
        (
            json!({"allOf": [{"maximum": 9, "pattern": "a"}, {"maximum": 5, "pattern": "b"}]}),
            json!("ab"),
            json!("a"),
        ),
        (json!({"allOf": [{"maximum": 5}, {"maximum": 9}]}), json!(5), json!(6)),
        (json!({"pattern": "^(?!x)(.)\\1$"}), json!("aa"), json!("xx")),
        (json!({"pattern": r"\A[\w-.]+\Z"}), json!("a-b.c"), json!("a b")),
        (
            json!({"oneOf": [{"type": "string", "format": "date"}, {"type": "string"}]}),
            json!("2027-01-31"),
            json!(1),
        ),
        (json!({"oneOf": [{"type": "integer"}, {"type": "number"}]}), json!(1), json!("1")),
        (
            json!({"oneOf": [object([("a".into(), json!({}))]), object([("b".into(), json!({}))])]}),
            json!({"a": 1}),
            json!([]),
        ),
        (
            json!({"oneOf": [
                {"type": "object", "required": ["a"]},
                {"type": "object", "required": ["b"]},
            ]}),
            json!({"a": 1}),
            json!({"a": 1, "b": 1}),
        ),
        (json!({"pattern": "/^a+$/"}), json!("aa"), json!("b")),
        (json!({"type": "string", "pattern": "(unclosed"}), json!("any"), json!(1)),
    ];
    for (schema, good, bad) in cases {
        let input = taking(schema.clone()).input_schema();
        assert!(accepts(&input, json!({"x": good})), "{schema} refuses {good}");
        assert!(!accepts(&input, json!({"x": bad})), "{schema} accepts {bad}");
    }
}

#[test]
fn a_recursive_body_is_finite_and_is_checked_at_depth() {
    let schemas = json!({
        "A": {"properties": {"n": {"type": "integer"}, "b": component("B")}},
        "B": {"type": "array", "items": component("A")},
    });
    let input = posting(component("A"), schemas).input_schema();
    assert!(accepts(&input, json!({"b": [{"b": [{"b": [{"n": 1}]}]}]})));
    assert!(!accepts(&input, json!({"b": [{"b": [{"b": [{"n": "one"}]}]}]})));
}

#[test]
fn the_members_of_all_of_become_arguments_and_unknown_ones_are_refused() {
    let member = |name: &str| json!({"properties": {name: {}}, "required": [name], "additionalProperties": false});
    let input = posting(json!({"allOf": [member("a"), member("b")]}), json!({})).input_schema();
    assert!(accepts(&input, json!({"a": 1, "b": 2})));
    assert!(!accepts(&input, json!({"a": 1})));
    assert!(!accepts(&input, json!({"a": 1, "b": 2, "c": 3})));
}

#[test]
fn a_body_of_alternatives_or_a_list_is_the_one_argument_body() {
    let alternatives = json!({"oneOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]});
    for schema in [alternatives, json!({"type": "array"}), json!({"type": "object"})] {
        assert_eq!(arguments(&posting(schema, json!({})).input_schema()), ["body"]);
    }
}

#[test]
fn a_rule_across_a_bodys_fields_holds_for_its_flat_arguments() {
    let schema = json!({"properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]});
    let input = posting(schema, json!({})).input_schema();
    assert!(input.to_value().get("oneOf").is_none());
    assert!(accepts(&input, json!({"a": 1})));
    assert!(!accepts(&input, json!({"a": 1, "b": 1})));
}

#[test]
fn a_child_that_extends_the_parent_which_lists_it_can_be_satisfied() {
    let child = |field: &str| json!({"allOf": [component("Pet"), {"required": [field]}]});
    let pet = json!({"oneOf": [component("Cat"), component("Dog")], "required": ["name"]});
    let schemas = json!({"Pet": pet, "Cat": child("lives"), "Dog": child("breed")});
    let input = posting(component("Pet"), schemas).input_schema();
    assert!(accepts(&input, json!({"body": {"name": "Tom", "lives": 9}})));
    assert!(!accepts(&input, json!({"body": {"name": "Tom"}})));
}

#[test]
fn a_schema_that_is_its_own_alternative_is_checked_in_finite_time() {
    let schemas = json!({"A": {"anyOf": [component("B"), {"type": "string"}]}, "B": {"anyOf": [component("A")]}});
    assert!(accepts(&posting(component("A"), schemas).input_schema(), json!({"body": "text"})));
}

#[test]
fn read_only_fields_are_no_arguments_at_any_depth_even_when_required() {
    let thing = json!({"properties": {"id": component("Id"), "part": component("Thing")}, "required": ["id"]});
    let schemas = json!({"Thing": thing, "Id": {"type": "integer", "readOnly": true}});
    let input = posting(component("Thing"), schemas).input_schema();
    assert_eq!(arguments(&input), ["part"]);
    assert!(accepts(&input, json!({"part": {}})));
}

#[test]
fn only_a_large_repeat_is_a_definition_and_it_is_named_after_its_field() {
    let schemas =
        json!({"Large": object(numbered(30, |_| json!({}))), "Small": {"type": "string"}});
    let fields = json!({"billTo": component("Large"), "shipTo": component("Large"), "a": component("Small"), "b": component("Small")});
    let input = posting(json!({"properties": fields}), schemas).input_schema().to_value();
    assert_eq!(input["properties"]["shipTo"], json!({"$ref": "#/$defs/bill_to"}));
    assert_eq!(input["properties"]["b"], json!({"type": "string"}));
}

#[test]
fn a_chain_of_a_thousand_components_compiles() {
    let schemas: Map<_, _> = numbered(
        1000,
        |at| json!({"properties": {"next": component(&format!("f{}", (at + 1) % 1000))}}),
    )
    .collect();
    let input = posting(component("f0"), schemas.into()).input_schema();
    assert!(serde_json::from_str::<Value>(input.as_str()).is_ok(), "it nests too deeply");
    assert!(accepts(&input, json!({"next": {"next": {}}})));
}

/// Each of a hundred components has every other as a field.
fn dense_graph(last_field: &str) -> Value {
    let entity = |_| {
        object(
            numbered(100, |to| component(&format!("f{to}")))
                .chain([("id".into(), json!({"type": last_field}))]),
        )
    };
    numbered(100, entity).collect()
}

#[test]
fn of_an_input_that_reaches_the_whole_description_nothing_goes_unchecked() {
    let input = posting(component("f0"), dense_graph("integer")).input_schema();
    assert!(input.as_str().len() < 100_000);
    let validator = jsonschema::draft202012::new(&input.to_value()).unwrap();
    let deep = |field: &str, id| json!({"f1": {"f1": {"f1": {field: {"id": id}}}}});
    assert!(validator.is_valid(&deep("f10", json!(1))));
    for (field, _) in numbered(100, |_| json!({})) {
        assert!(!validator.is_valid(&deep(&field, json!("one"))), "{field}");
    }
}

#[test]
fn a_huge_input_keeps_its_small_and_its_required_parts_at_any_depth() {
    let mut schemas = dense_graph("integer");
    let nest = |inner| object([("a".into(), inner)]);
    schemas["f0"]["properties"]["small"] = nest(nest(nest(nest(json!({"type": "integer"})))));
    schemas["f0"]["required"] = json!(["f99"]);
    let input = posting(component("f0"), schemas).input_schema();
    let given = |leaf| json!({"f99": {"id": 1}, "small": {"a": {"a": {"a": {"a": leaf}}}}});
    assert!(accepts(&input, given(json!(1))));
    assert!(!accepts(&input, given(json!("one"))));
}

#[test]
fn a_parent_with_a_discriminator_takes_the_fields_of_its_subtypes() {
    let child = |parent, fields| json!({"allOf": [component(parent), {"properties": fields}]});
    let schemas = json!({
        "Pet": {"discriminator": {"propertyName": "kind"}, "properties": {"kind": {}}},
        "Fish": child("Pet", json!({"size": {"type": "integer"}})),
        "Dog": child("Pet", json!({"size": {"enum": ["toy"]}})),
        "Shark": child("Fish", json!({"teeth": {"type": "integer"}})),
    });
    let input = posting(component("Pet"), schemas).input_schema();
    assert_eq!(arguments(&input), ["kind", "size", "teeth"]);
    assert!(accepts(&input, json!({"size": 1})) && accepts(&input, json!({"size": "toy"})));
    assert!(!accepts(&input, json!({"size": "huge"})));
}

#[test]
fn a_reply_counts_three_levels_of_fields_down_and_no_further() {
    let output = |levels: usize, leaf: &str| {
        let nest = |inner| json!({"type": "array", "items": {"properties": {"f": inner}}});
        replying((0..levels).fold(json!({"type": leaf}), |inner, _| nest(inner)), json!({}))
            .output_schema()
    };
    assert_ne!(output(3, "string"), output(3, "integer"));
    assert_eq!(output(4, "string"), output(4, "integer"));
}

#[test]
fn a_huge_reply_stays_small_and_its_third_level_still_counts() {
    let output = |leaf| {
        let schemas = dense_graph(leaf);
        let wide = object(numbered(100, |_| object([("inner".into(), component("f0"))])));
        replying(wide, schemas).output_schema().unwrap()
    };
    assert!(output("string").as_str().len() < 20_000);
    assert_ne!(output("string"), output("integer"));
}

#[test]
fn a_dangling_or_circular_reference_makes_its_operation_unsupported() {
    let why = |name, schemas| posting(component(name), schemas).unsupported().unwrap().to_owned();
    assert!(why("Gone", json!({})).contains("#/components/schemas/Gone"));
    assert!(why("A", json!({"A": component("B"), "B": component("A")})).contains("never reaches"));
}

#[test]
fn references_may_be_escaped_or_name_an_anchor() {
    let schemas = json!({"a/b c": {"type": "integer"}, "D": {"$anchor": "day", "type": "boolean"}});
    let fields = json!({"x": component("a~1b%20c"), "y": {"$ref": "#day"}});
    let input = posting(json!({"properties": fields}), schemas).input_schema().to_value();
    assert_eq!(input["properties"], json!({"x": {"type": "integer"}, "y": {"type": "boolean"}}));
}
