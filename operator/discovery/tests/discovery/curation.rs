use countersign_contract::{CurationError, PinnedValue, Snapshot};
use serde_json::{Value, json};

use crate::support::{accepts, arguments, content, openapi, read, snapshot};

fn curated(name: &str, curation: Value) -> Result<Snapshot, CurationError> {
    snapshot(&read(include_str!("../data/shop.yaml")), name, curation)
}

#[test]
fn pinned_and_hidden_arguments_leave_the_schema_and_cannot_be_supplied() {
    let rules = json!({"store": {"from": "org"}, "limit": {"value": 20}, "tags": {"hidden": true}});
    let tool = curated("list_orders", json!({"arguments": rules})).unwrap();
    assert!(accepts(&tool.input_schema, json!({})));
    for given in [json!({"store": "other"}), json!({"limit": 1}), json!({"tags": []})] {
        assert!(!accepts(&tool.input_schema, given));
    }
    assert_eq!(tool.pins.keys().collect::<Vec<_>>(), ["limit", "store"]);
    assert_eq!(tool.pins["store"].value, PinnedValue::From("org".into()));
    assert_eq!(tool.pins["limit"].schema.to_value(), json!({"type": "integer", "maximum": 50}));
}

#[test]
fn definitions_follow_the_argument_that_uses_them() {
    let rules = json!({"parcel": {"value": {"inside": [{"grams": 1}]}}});
    let tool = curated("create_order", json!({"arguments": rules})).unwrap();
    assert_eq!(arguments(&tool.input_schema), ["buyer", "note", "state", "store"]);
    assert!(tool.input_schema.to_value().get("$defs").is_none());
    assert!(!accepts(&tool.pins["parcel"].schema, json!({"inside": [{"grams": 0}]})));
}

#[test]
fn a_wrong_rule_is_refused_with_its_remedy() {
    let cases = [
        (json!({"arguments": {"limt": {"value": 1}}}), "one of: limit, store, tags"),
        (json!({"arguments": {"limit": {"value": "20"}}}), "correct the value"),
        (json!({"arguments": {"limit": {"value": 51}}}), "correct the value"),
        (json!({"arguments": {"store": {"hidden": true}}}), "pin it with value or from"),
        (json!({"arguments": {"store": {"value": "ab", "from": "org"}}}), "exactly one of"),
        (json!({"response": {"fields": ["buyer.name"]}}), "fields there: email, login"),
        (json!({"response": {"fields": ["id.digits"]}}), "no field \"id.digits\""),
        (json!({"response": {"fields": ["buyer..login"]}}), "not a dotted path"),
    ];
    for (curation, remedy) in cases {
        let message = curated("list_orders", curation).unwrap_err().to_string();
        assert!(message.contains(remedy), "{message}");
    }
}

#[test]
fn an_argument_in_a_rule_across_arguments_cannot_be_pinned() {
    let body = json!({"properties": {"a": {}, "b": {}}, "not": {"required": ["a", "b"]}});
    let paths = json!({"/x": {"post": {"requestBody": content(body)}}});
    let catalog = read(openapi(paths, json!({})).to_string());
    let pinned = snapshot(&catalog, "post_x", json!({"arguments": {"a": {"value": 1}}}));
    assert_eq!(pinned, Err(CurationError::EntangledArgument("a".into())));
}

#[test]
fn response_fields_trim_the_output_schema_through_lists() {
    let tool =
        curated("list_orders", json!({"response": {"fields": ["id", "buyer.login"]}})).unwrap();
    let buyer = json!({"type": "object", "properties": {"login": {"type": "string"}}});
    let fields = json!({"id": {"type": "integer"}, "buyer": buyer});
    let item = json!({"type": "object", "required": ["buyer", "id"], "properties": fields});
    assert_eq!(tool.output_schema.unwrap().to_value(), json!({"type": "array", "items": item}));
}

#[test]
fn a_whole_field_covers_its_parts_and_a_field_below_the_cut_is_taken_on_trust() {
    let fields = json!(["buyer.login", "buyer", "parcel.inside.inside.anything"]);
    let tool = curated("list_orders", json!({"response": {"fields": fields}})).unwrap();
    assert_eq!(Vec::from_iter(tool.response_fields), ["buyer", "parcel.inside.inside.anything"]);
}

#[test]
fn a_change_to_what_is_hidden_or_trimmed_away_moves_no_hash() {
    let curation =
        json!({"arguments": {"limit": {"hidden": true}}, "response": {"fields": ["id"]}});
    let changed = include_str!("../data/shop.yaml").replace("50", "99").replace("login", "handle");
    let after = snapshot(&read(changed), "list_orders", curation.clone()).unwrap();
    assert_eq!(after.fingerprint(), curated("list_orders", curation).unwrap().fingerprint());
}
