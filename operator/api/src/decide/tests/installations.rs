use serde_json::{Value, json};

use super::world::{World, shop};
use crate::resources::{Action, Block, Installation, Product, Reason};

fn obstacles(specs: [Value; 2]) -> Vec<Option<Reason>> {
    let mut world = World::released();
    for (name, auth) in ["acme", "globex"].into_iter().zip(specs) {
        world.apply::<Installation>("carol", name, json!({"package": "v1.0.0", "auth": auth}));
    }
    world
        .reconcile()
        .installations
        .into_values()
        .map(|plan| plan.obstacle.map(|condition| condition.reason))
        .collect()
}

#[test]
fn customers_whose_tokens_cannot_be_told_apart_both_stall() {
    let oidc = |claims| json!({"oidc": {"issuer": "https://id.test", "audience": "shop", "requiredClaims": claims}});
    assert_eq!(
        obstacles([oidc(json!({"org": "a"})), oidc(json!({}))]),
        [Some(Reason::SharedAccess); 2]
    );
    assert_eq!(obstacles([oidc(json!({"org": "a"})), oidc(json!({"org": "b"}))]), [None; 2]);
}

#[test]
fn a_customer_cannot_be_given_anothers_generated_key() {
    let borrowed = json!({"apiKeys": [{"name": "main", "secretRef": {"name": "acme-api-key"}}]});
    assert_eq!(obstacles([json!({}), borrowed]), [Some(Reason::SharedAccess); 2]);
}

#[test]
fn defaults_fill_in_the_name_and_deny_lists_add_up() {
    let mut world = World::released();
    let defaults =
        json!({"publicUrl": "https://{name}.shop.test", "deny": ["list"], "replicas": 2});
    world.apply::<Product>("admin", "shop", json!({"installationDefaults": defaults}));
    world.apply::<Installation>(
        "carol",
        "acme",
        json!({"package": "v1.0.0", "deny": ["other"], "replicas": 3}),
    );
    world.apply::<Block>("alice", "stop", json!({"tool": "create", "reason": "an incident"}));
    let plan = &world.reconcile().installations["acme"];
    assert_eq!(plan.settings.serving.public_url.as_deref(), Some("https://acme.shop.test"));
    assert_eq!(plan.settings.replicas, Some(3));
    assert_eq!(Vec::from_iter(&plan.restrictions.denied), ["create", "list", "other"]);
}

#[test]
fn a_drifted_source_leaves_the_customer_served_and_says_so() {
    let mut world = World::released();
    world.apply::<Installation>("carol", "acme", json!({"package": "v1.0.0"}));
    let outdated = |outcome: crate::Outcome| {
        outcome.installations["acme"].runtime.as_ref().unwrap().outdated.to_vec()
    };
    assert!(outdated(world.describe(shop("item", "Reworded."))).is_empty());
    assert_eq!(outdated(world.describe(shop("sku", "Orders."))), ["create", "list"]);
}

#[test]
fn a_reused_name_is_another_installation_and_each_step_is_recorded() {
    let mut world = World::released();
    let install = |world: &mut World, user, package| {
        world.apply::<Installation>(user, "acme", json!({"package": package}));
        world.reconcile().installations["acme"].decision.as_ref().unwrap().installation_id()
    };
    world.publish("2.0.0", &["list"]);
    let first = install(&mut world, "carol", "v1.0.0");
    assert_eq!(install(&mut world, "dave", "v2.0.0"), first);
    world.delete::<Installation>("erin", "acme");
    assert_ne!(install(&mut world, "carol", "v1.0.0"), first);
    assert_eq!(world.actors(Action::Installation), ["carol", "carol"]);
    assert_eq!(world.actors(Action::Upgrade), ["dave"]);
    assert_eq!(world.actors(Action::Uninstallation), ["erin"]);
}

#[test]
fn an_installation_that_arrives_before_its_package_is_recorded_with_the_digest() {
    let mut world = World::released();
    world.apply::<Installation>("carol", "acme", json!({"package": "v2.0.0"}));
    world.reconcile();
    let outcome = world.publish("2.0.0", &["list"]);
    let recorded: Vec<_> =
        outcome.ledger.about("acme").map(|e| e.details.digest.as_ref()).collect();
    assert_eq!(recorded, [outcome.packages["v2.0.0"].frozen.as_ref().map(|frozen| &frozen.digest)]);
}
