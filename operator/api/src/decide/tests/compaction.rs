use kube::ResourceExt;
use serde_json::json;

use super::world::{World, shop};
use crate::resources::{Approval, Capability, Installation, Reason};

#[test]
fn what_stays_uncompacted_does_not_grow_with_the_history() {
    let left_after = |rounds: usize| {
        let mut world = World::released();
        for round in 0..rounds {
            world.describe(shop(&format!("argument{round}"), "Orders."));
            for name in Vec::from_iter(world.state.objects.approvals.keys().cloned()) {
                world.delete::<Approval>("alice", &name);
            }
            world.approve("alice", "create");
            let fingerprint = world.fingerprint("list");
            world.apply::<Capability>(
                "bob",
                "list",
                json!({"source": "api", "operation": "list", "fingerprint": fingerprint}),
            );
            world.apply::<Installation>(
                "carol",
                "acme",
                json!({"package": "v1.0.0", "credits": round}),
            );
            world.reconcile();
        }
        world.compact(|_| true);
        assert_eq!([world.reason("list"), world.reason("create")], [Reason::Approved; 2]);
        world.state.objects.records.len()
    };
    assert_eq!(left_after(2), left_after(12));
}

#[test]
fn a_compacted_revocation_still_stops_a_replay_and_a_pipeline() {
    let mut world = World::new(json!({"approval": {"pipelines": ["gitops"]}}));
    world.select("create");
    let spec = json!({"capability": "create", "fingerprint": world.fingerprint("create")});
    let revoked = world.apply::<Approval>("gitops", "from-git", spec.clone());
    world.reconcile();
    world.describe(shop("sku", "Orders."));
    world.delete::<Approval>("alice", &revoked.name_any());
    world.approve("alice", "create");
    world.describe(shop("item", "Orders."));
    world.compact(|_| true);
    assert!(world.reconcile().ledger.entries().all(|entry| entry.object != "from-git"));

    world.put(revoked);
    assert_eq!(world.reconcile().approvals["from-git"].condition.reason, Reason::Revoked);
    world.apply::<Approval>("gitops", "from-git", spec);
    assert_eq!(world.reconcile().approvals["from-git"].condition.reason, Reason::Withdrawn);
}

#[test]
fn a_compacted_deselection_still_stops_a_replay() {
    let mut world = World::released();
    let deselected = world.delete::<Capability>("bob", "list");
    world.compact(|_| true);
    world.put(deselected);
    assert_eq!(world.reason("list"), Reason::Deselected);
}
