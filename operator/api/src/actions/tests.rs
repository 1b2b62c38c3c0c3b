//! The actions' own rules. What their edits lead to is tested through the binary.

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::state::Named;

fn named<K: Object>(manifests: impl IntoIterator<Item = (&'static str, Value)>) -> Named<K> {
    let parse = |(name, mut manifest): (&str, Value)| {
        manifest["metadata"] = json!({"name": name});
        (name.to_owned(), Arc::new(serde_json::from_value(manifest).unwrap()))
    };
    manifests.into_iter().map(parse).collect()
}

fn blocking(tool: &str) -> Value {
    json!({"spec": {"tool": tool, "reason": "It leaks"}})
}

#[test]
fn either_name_of_a_tool_lifts_the_blocks_under_both() {
    let place = json!({"spec": {"source": "shop", "operation": "x"}, "status": {"tool": "order"}});
    let capabilities = named([("place", place)]);
    let blocks =
        named([("a", blocking("order")), ("b", blocking("place")), ("c", blocking("pay"))]);
    for name in ["place", "order"] {
        let edits =
            unblock(&blocks, &ToolAliases::from_status(&capabilities, name).unwrap()).unwrap();
        assert_eq!(Vec::from_iter(edits.iter().map(|edit| &edit.key.name)), ["a", "b"]);
    }
    assert_eq!(ToolAliases::from_status(&capabilities, "ordre"), None);
}

#[test]
fn a_block_that_is_not_honoured_does_not_stand_in_for_a_new_one() {
    let (blocks, names) = (named([("order", blocking("order"))]), ToolAliases::unchecked("order"));
    let existing = block(&blocks, |_| true, &names, "Again");
    let another = block(&blocks, |_| false, &names, "Again");
    assert_eq!((existing.block.as_str(), existing.edit.is_none()), ("order", true));
    assert!(another.block.starts_with("order-") && another.edit.is_some());
}
