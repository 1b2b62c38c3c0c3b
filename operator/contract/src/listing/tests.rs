use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::*;
use crate::schema::visit;
use crate::{Digest, Snapshot};

fn listed(frozen: Value) -> Value {
    output_schema(&Schema::new(frozen))
}

#[test]
fn a_list_of_types_becomes_branches_that_each_hold_their_own_keywords() {
    let frozen = json!({
        "type": ["array", "null", "string"], "description": "Tags", "default": null,
        "items": {"type": "string"}, "maxLength": 3,
    });
    let branches = json!([
        {"type": "array", "items": {"type": "string"}},
        {"type": "string", "maxLength": 3},
        {"type": "null"},
    ]);
    assert_eq!(listed(frozen), json!({"description": "Tags", "default": null, "anyOf": branches}));
    assert_eq!(
        listed(json!({"type": ["null", "string"], "enum": ["a", null]})),
        json!({"anyOf": [{"type": "string", "enum": ["a"]}, {"type": "null"}]})
    );
}

#[test]
fn a_tuple_keeps_its_positions_and_gets_items_that_fit_each() {
    let positions = json!([{"type": "number", "maximum": 90}, {"type": "number"}]);
    assert_eq!(
        listed(json!({"type": "array", "prefixItems": positions, "items": false})),
        json!({"type": "array", "prefixItems": positions, "items": {"type": "number"}, "maxItems": 2})
    );
}

#[test]
fn keys_that_are_described_as_numbers_are_listed_as_text() {
    assert_eq!(
        listed(json!({"propertyNames": {"type": "integer", "enum": [1, 2]}})),
        json!({"propertyNames": {"type": "string", "enum": ["1", "2"]}})
    );
}

#[test]
fn a_reference_to_what_was_loosened_is_never_left_under_not() {
    let frozen = json!({"not": {"$ref": "#/$defs/word"}, "$defs": {"word": {"pattern": r"\p{L}"}}});
    assert_eq!(listed(frozen), json!({"$defs": {"word": {}}}));
}

#[test]
fn data_and_argument_names_that_look_like_keywords_are_left_alone() {
    let data = json!({"type": ["array", "null"], "pattern": "(?!a)"});
    let frozen = json!({"properties": {"pattern": {"default": data}, "type": {"const": data}}});
    assert_eq!(listed(frozen.clone()), frozen);
}

#[test]
fn a_union_at_the_root_moves_under_a_condition_that_always_holds() {
    let either = json!([{"required": ["a"]}, {"required": ["b"]}]);
    assert_eq!(
        input_schema(&Schema::new(json!({"type": "object", "oneOf": either}))),
        json!({"type": "object", "properties": {}, "if": {}, "then": {"oneOf": either}})
    );
}

#[test]
fn only_patterns_that_every_engine_compiles_are_listed() {
    let shared = [r"^[\w.\-]+@[a-z-]{2,}$", r"^(?:a|b)*?\/\.\x41\u00e9\b", "[{}(]é", r"\(\?!"];
    let not_shared = r"^(?!\.) (?<=a)b ^\p{L}+$ [\P{L}] ^https\: a\-b [\_] (a)\1 (?i)a (?i:a) \Aa\z
        (?<n>a) [[:alpha:]] [a&&b] [\w-.] a++ ^* a{,3} a} a] []a] \x{41} \0 \a \< [a[b]]";
    for pattern in shared {
        assert!(pattern::is_portable(pattern), "{pattern}");
    }
    for pattern in not_shared.split_whitespace().chain(["a{1, 2}"]) {
        assert!(!pattern::is_portable(pattern), "{pattern}");
    }
}

fn annotations(name: &str, risk: &str, line: &str) -> Annotations {
    let binding = match line.split_once(' ') {
        Some((method, path)) => {
            json!({"http": {"method": method, "basePath": "", "path": path, "parameters": []}})
        }
        None => json!({"mcp": {"tool": line}}),
    };
    let tool = json!({
        "name": name, "source": "shop", "description": "", "pack": "shop", "risk": risk,
        "inputSchema": {}, "requiresUserIdentity": false, "root": false, "binding": binding,
    });
    Annotations::of(&serde_json::from_str::<Snapshot>(&tool.to_string()).unwrap())
}

#[test]
fn only_a_write_that_merely_adds_or_looks_is_not_destructive() {
    // Read-only, Destructive, Idempotent, Open world.
    for (name, risk, line, expected) in [
        ("list_refunds", "read", "GET /refunds", "RI"),
        ("web_search", "read", "web_search", "RIO"),
        ("post_customers", "write", "POST /v1/customers", ""),
        ("create_label", "write", "create_label", ""),
        ("search_messages", "write", "POST /messages/search", ""),
        ("create_comment", "write", "POST /issues/{n}/comments", "O"),
        ("post_customers_customer", "write", "POST /v1/customers/{customer}", "D"),
        ("create_or_update_file", "write", "create_or_update_file", "D"),
        ("create_file", "write", "PUT /files/{path}", "DI"),
        ("edit_label", "write", "PATCH /labels/{id}", "D"),
        ("container_start", "write", "POST /containers/{id}/start", "D"),
        ("post_refunds", "write", "POST /v1/refunds", "DO"),
        ("add_note", "write", "POST /Accounts/{sid}/Messages.json", "DO"),
        ("drafts_send", "write", "POST /drafts/send", "DO"),
        ("delete_message", "destructive", "DELETE /messages/{id}", "DI"),
    ] {
        let hints = annotations(name, risk, line);
        let set = [
            ('R', hints.read_only_hint),
            ('D', hints.destructive_hint),
            ('I', hints.idempotent_hint),
            ('O', hints.open_world_hint),
        ];
        let found: String = set.iter().filter(|(_, is_set)| *is_set).map(|(l, _)| l).collect();
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn a_title_is_the_names_words() {
    assert_eq!(title("get_user_ssh_keys"), "Get user SSH keys");
    assert_eq!(title("listOrders-v2"), "List orders v2");
    assert_eq!(title("_"), "_");
}

#[test]
fn the_version_goes_up_when_the_listing_changes() {
    let frozen = json!({"type": "object", "not": {"required": ["a"]}, "properties": {
        "a": {"type": ["array", "null"]},
        "b": {"oneOf": [{"pattern": r"\p{L}"}, {"prefixItems": [{"type": "string"}]}]},
        "c": true,
    }});
    let listing = (input_schema(&Schema::new(frozen)), annotations("pay", "write", "PUT /pay"));
    assert_eq!(
        (VERSION, Digest::of(&listing).to_string().as_str()),
        (1, "sha256:889effb706e566b82a937219f5aff96c86439a7294bfd81d6ab11d132c20f1fa")
    );
}

fn values() -> impl Strategy<Value = Value> {
    let leaves = json!([null, true, 0, 1, 2.5, "", "a", "b", "1", "é", ".a"]);
    select(leaves.as_array().unwrap().clone()).prop_recursive(2, 6, 3, |inner| {
        let members = prop::collection::vec((select(&["a", "b", "1"][..]), inner.clone()), 0..3);
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(Value::from),
            members.prop_map(Value::from_iter),
        ]
    })
}

/// Of few keywords each, so that many values fit. `reference` stands for `$ref` where one may be.
fn schemas(reference: Value) -> impl Strategy<Value = Value> {
    let merged = |parts: Vec<Value>| -> Value {
        parts.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
    };
    let names = &["array", "boolean", "integer", "null", "number", "object", "string"][..];
    let fixed = json!([
        {"type": "array"}, {"type": "array", "items": {}}, {"maxItems": 1}, {"minimum": 1},
        {"pattern": "^a"}, {"pattern": r"^(?!\.)"}, {"pattern": r"^\p{L}+$"}, {"required": ["a"]},
        {"unevaluatedProperties": false}, {"unevaluatedItems": false}, {"description": "Words"},
        {"additionalProperties": false}, {"items": false}, {"enum": ["a", 1, null]}, {"enum": [[]]},
        {"propertyNames": {"type": "integer"}}, reference, reference,
    ]);
    let plain = prop_oneof![
        3 => select(fixed.as_array().unwrap().clone()),
        1 => subsequence(names, 1..5).prop_map(|names| json!({"type": names})),
        1 => select(names).prop_map(|name| json!({"type": name})),
    ];
    let leaf = prop_oneof![
        1 => any::<bool>().prop_map(Value::from),
        9 => prop::collection::vec(plain.clone(), 1..3).prop_map(merged),
    ];
    leaf.prop_recursive(3, 12, 2, move |inner| {
        let nested = (0..13usize, inner.clone(), inner).prop_map(|(choice, a, b)| {
            json!([
                {"not": a}, {"oneOf": [a, b]}, {"anyOf": [a, b]}, {"allOf": [a, b]},
                {"if": a, "then": b}, {"if": a, "else": b}, {"items": a},
                {"prefixItems": [a, b]}, {"prefixItems": [a], "items": b},
                {"contains": a, "maxContains": 1}, {"properties": {"a": a, "b": b}},
                {"patternProperties": {r"^\p{L}": a}, "additionalProperties": b},
                {"propertyNames": a},
            ])[choice]
                .take()
        });
        prop::collection::vec(prop_oneof![2 => nested, 1 => plain.clone()], 1..3).prop_map(merged)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_the_frozen_schema_accepts_the_listed_one_accepts(
        mut frozen in schemas(json!({"$ref": "#/$defs/shared"})).prop_filter("", Value::is_object),
        shared in schemas(json!({})),
        values in prop::collection::vec(values(), 24),
    ) {
        frozen["$defs"] = json!({"shared": shared});
        let [mut input, mut output] =
            [input_schema, output_schema].map(|list| list(&Schema::new(frozen.clone())));
        let [frozen_check, input_check, output_check] =
            [&frozen, &input, &output].map(|schema| jsonschema::draft202012::new(schema).unwrap());
        for value in values.iter().filter(|value| frozen_check.is_valid(value)) {
            prop_assert!(output_check.is_valid(value), "{output} refuses {value}");
            prop_assert!(!value.is_object() || input_check.is_valid(value), "{input}: {value}");
        }
        for listed in [&mut input, &mut output] {
            visit(listed, &mut |keywords| {
                let keywords = Value::from(keywords.clone());
                let has_items = keywords["items"].as_object().is_some_and(|it| !it.is_empty());
                assert!(keywords["type"] != "array" || has_items, "{keywords}");
                assert!(!keywords["type"].is_array(), "{keywords}");
                assert!(keywords["pattern"].as_str().is_none_or(pattern::is_portable));
            });
        }
    }
}
