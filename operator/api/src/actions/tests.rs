//! The actions' own rules. What their edits lead to is tested through the binary.

use std::collections::HashSet;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::lookup::shortened;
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
            unblock(&blocks, &ToolNames::from_status(&capabilities, name).unwrap()).unwrap();
        assert_eq!(Vec::from_iter(edits.iter().map(|edit| &edit.key.name)), ["a", "b"]);
    }
    assert_eq!(ToolNames::from_status(&capabilities, "ordre"), None);
}

#[test]
fn a_block_that_is_not_honoured_does_not_stand_in_for_a_new_one() {
    let (blocks, names) = (named([("order", blocking("order"))]), ToolNames::unchecked("order"));
    let existing = block(&blocks, |_| true, &names, "Again");
    let another = block(&blocks, |_| false, &names, "Again");
    assert_eq!((existing.block.as_str(), existing.edit.is_none()), ("order", true));
    assert!(another.block.starts_with("order-") && another.edit.is_some());
}

#[test]
fn a_long_name_loses_whole_words_from_its_middle() {
    let short = shortened("actions_list_selected_repositories_enabled_for_organization").unwrap();
    assert_eq!(&short[..short.len() - 5], "actions_list_for_organization");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_tool_name_fits_and_long_ones_stay_apart(name in "[a-z][a-z0-9_-]{0,62}") {
        let short = shortened(&name);
        prop_assert_eq!(short.is_some(), name.len() > 48);
        prop_assert!(short.unwrap_or_default().len() <= 48);
        let twins = ["a", "b"].map(|middle| shortened(&format!("{name:x<24}{middle}{name:x<24}")));
        prop_assert_eq!(HashSet::from(twins).len(), 2);
    }
}
