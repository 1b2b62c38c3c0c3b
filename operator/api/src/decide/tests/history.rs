use kube::ResourceExt;
use serde_json::json;

use super::world::{World, shop};
use crate::Authority;
use crate::resources::{
    Action, Approval, Block, Capability, Installation, Product, Reason, Source,
};
use crate::seal::Sealer;

#[test]
fn a_backend_with_a_long_certificate_is_still_recorded_by_its_url() {
    let mut world = World::new(json!({}));
    let backend = json!({"url": "https://elsewhere.test", "tls": {"ca": "A".repeat(2000)}});
    world.apply::<Source>("admin", "api", json!({"mcp": {}, "backend": backend}));
    let outcome = world.reconcile();
    let change = outcome.ledger.about("api").next_back().unwrap();
    assert!(change.details.settings["backend"].contains("elsewhere.test"));
    assert_eq!(change.details.changes[0].message, "backend changed");
}

#[test]
fn after_the_operators_key_is_lost_each_object_names_the_key_that_brings_it_back() {
    let mut world = World::released();
    world.apply::<Installation>("carol", "acme", json!({"package": "v1.0.0"}));
    let id = |world: &mut World| {
        world.reconcile().installations["acme"].decision.as_ref().map(|made| made.installation_id())
    };
    let (before, old_key) = (id(&mut world), world.sealer.public_key().to_owned());
    world.sealer = Sealer::from_seed(&[8; 32]);
    world.state.authority = Authority::Operator { key: world.sealer.public_key().to_owned() };

    world.apply::<Product>("admin", "shop", json!({"displayName": "Shop"}));
    let condition = world.reconcile().installations["acme"].obstacle.clone().unwrap();
    assert!(
        condition.reason == Reason::Unsealed && condition.message.contains(&old_key),
        "{condition}"
    );

    let trusting = json!({"trustedKeys": [{"key": old_key, "for": ["history"]}]});
    world.apply::<Product>("admin", "shop", trusting);
    assert_eq!((id(&mut world), world.reason("create")), (before, Reason::Approved));
}

#[test]
fn a_directory_records_removals_returns_and_rollbacks() {
    let mut world = World::in_a_directory();
    world.select("list");
    world.publish("1.0.0", &["list"]);
    world.publish("2.0.0", &["list"]);
    for package in ["v1.0.0", "v2.0.0", "v1.0.0"] {
        world.apply::<Installation>("", "acme", json!({"package": package}));
        world.reconcile();
    }
    let block = json!({"tool": "list", "reason": "an incident"});
    for _ in 0..2 {
        world.apply::<Block>("", "stop", block.clone());
        world.reconcile();
        world.state.objects.blocks.remove("stop");
        world.reconcile();
    }
    let counts = [Action::Upgrade, Action::Block, Action::Unblock].map(|it| world.actors(it).len());
    assert_eq!(counts, [2, 2, 2]);
}

#[test]
fn a_refused_approval_that_is_deleted_is_no_approval_and_wins_no_tool_name() {
    let mut world = World::new(json!({"approval": {"write": {"users": ["alice"]}}}));
    world.select("create");
    world.approve("alice", "create");
    world.apply::<Capability>("bob", "rival", json!({"source": "api", "operation": "create"}));
    for capability in ["create", "rival"] {
        let refused = world.approve("dave", capability);
        world.delete::<Approval>("dave", &refused.name_any());
    }
    assert_eq!(world.actors(Action::Approval), ["alice"]);
    assert!(world.actors(Action::Withdrawal).is_empty());
    assert_eq!(
        (world.reason("create"), world.reason("rival")),
        (Reason::Approved, Reason::ToolNameClash)
    );
}

#[test]
fn a_refused_approval_of_a_revoked_capability_leaves_the_named_change() {
    let mut world = World::released();
    world.apply::<Product>("admin", "shop", json!({"approval": {"write": {"users": ["alice"]}}}));
    let changes = world.describe(shop("sku", "Orders.")).capabilities["create"].changes.clone();
    let refused = world.approve("dave", "create");
    world.delete::<Approval>("dave", &refused.name_any());
    let create = &world.reconcile().capabilities["create"];
    assert_eq!((create.condition.reason, &create.changes), (Reason::Revoked, &changes));
}

#[test]
fn clearing_away_a_revoked_approval_is_no_withdrawal_and_a_pipeline_cannot_put_it_back() {
    let mut world = World::new(json!({"approval": {"pipelines": ["gitops"]}}));
    world.select("create");
    let spec = json!({"capability": "create", "fingerprint": world.fingerprint("create")});
    world.apply::<Approval>("gitops", "from-git", spec.clone());
    world.reconcile();
    world.describe(shop("sku", "Orders."));
    world.delete::<Approval>("alice", "from-git");
    assert!(world.reconcile().missing.is_empty());
    assert_eq!(world.count(Action::Withdrawal) + world.count(Action::Deletion), 0);

    world.describe(shop("item", "Orders."));
    world.apply::<Approval>("gitops", "from-git", spec);
    assert_eq!(world.reason("create"), Reason::Revoked);
}

#[test]
fn a_description_and_a_curation_that_change_together_name_the_true_change_in_either_order() {
    let curated = |argument: &str| json!({"source": "api", "operation": "create", "arguments": {argument: {"value": "tea"}}});
    let ends = [true, false].map(|is_description_first| {
        let mut world = World::new(json!({}));
        world.apply::<Capability>("bob", "create", curated("item"));
        world.approve("alice", "create");
        if is_description_first {
            world.describe(shop("sku", "Orders."));
        }
        world.apply::<Capability>("bob", "create", curated("sku"));
        world.reconcile();
        let outcome = world.describe(shop("sku", "Orders."));
        let recorded = outcome.ledger.entries().flat_map(|entry| &entry.details.changes);
        assert!(
            recorded.into_iter().all(|change| !change.message.contains(r#"no argument "sku""#))
        );
        outcome.capabilities["create"].condition.clone()
    });
    assert_eq!((ends[0].reason, &ends[0]), (Reason::Revoked, &ends[1]));
}

#[test]
fn a_mistyped_edit_that_is_put_right_revokes_nothing() {
    let mut world = World::released();
    for (operation, reason) in [("craete", Reason::UnknownOperation), ("create", Reason::Approved)]
    {
        world.apply::<Capability>(
            "bob",
            "create",
            json!({"source": "api", "operation": operation}),
        );
        assert_eq!(world.reason("create"), reason);
    }
}

#[test]
fn two_merged_publications_of_one_version_are_refused() {
    let [mut ours, theirs] = [&["list"][..], &["list", "create"]].map(|tools| {
        let mut branch = World::in_a_directory();
        branch.select("list");
        branch.select("create");
        branch.approve("erin", "create");
        branch.publish("1.1.0", tools);
        branch
    });
    ours.state.objects.records.extend(theirs.state.objects.records);
    assert_eq!(ours.reconcile().packages["v1.1.0"].condition.reason, Reason::VersionTaken);
}

#[test]
fn under_not_selector_a_selection_by_a_pipeline_cannot_be_approved() {
    let policy = json!({"approval": {"write": {"notSelector": true}, "pipelines": ["gitops"]}});
    for (selector, reason) in [("gitops", Reason::AwaitingApproval), ("bob", Reason::Approved)] {
        let mut world = World::new(policy.clone());
        world.apply::<Capability>(
            selector,
            "create",
            json!({"source": "api", "operation": "create"}),
        );
        world.approve("alice", "create");
        assert_eq!(world.reason("create"), reason);
    }
}
