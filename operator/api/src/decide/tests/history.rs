use serde_json::json;

use super::world::World;
use crate::Authority;
use crate::resources::{Action, Block, Installation, Product, Reason, Source};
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
