//! What a later release wrote, as this one meets it in an upgrade or a rollback.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::world::World;
use crate::resources::{Action, Applied, Capability, Installation, Reason};

#[test]
fn a_later_field_is_sealed_with_the_rest_and_its_object_waits_without_being_revoked() {
    let mut world = World::released();
    let later = json!({"source": "api", "operation": "create", "response": {"fields": ["id"], "later": "a"}});
    let stamped = world.apply::<Capability>("bob", "create", later);
    let condition = world.reconcile().capabilities["create"].condition.clone();
    assert!(
        condition.reason == Reason::UnknownField
            && condition.message.contains("spec.response.later")
    );

    let mut altered = json!(stamped);
    altered["spec"] = stamped.canonical_spec();
    altered["spec"]["response"]["later"] = json!("b");
    world.put(Capability::from_stored(&altered).unwrap());
    assert_eq!(world.reason("create"), Reason::Unsealed);
    assert_eq!(world.count(Action::Revocation), 0);
}

#[test]
fn a_default_that_is_spelled_out_is_no_later_field() {
    let spec = json!({"package": "v1", "suspend": false, "deny": [], "values": {"a": {"b": 1}}, "limits": {"timeout": "60s"}});
    let stored =
        Installation::from_stored(&json!({"metadata": {"name": "acme"}, "spec": spec})).unwrap();
    assert!(stored.unknown_fields().is_empty());
}

#[test]
fn a_record_that_cannot_be_read_is_counted_and_stops_only_what_it_may_be_about() {
    let reasons = |mangle: fn(&mut Value)| {
        let mut world = World::released();
        let mut records = world.state.objects.records.values();
        let approval = records.find(|it| {
            it.spec.entry.subject == "create" && it.spec.entry.action == Action::Approval
        });
        let mut later = json!(approval.unwrap());
        later["metadata"]["name"] = json!(format!("{}-later", approval.unwrap().name_any()));
        mangle(&mut later["spec"]);
        world.state.objects.insert_stored(&later);
        assert!(
            world.reconcile().products["shop"]
                .condition
                .message
                .starts_with("1 records cannot be read")
        );
        (world.reason("list"), world.reason("create"))
    };
    let stalled = Reason::UnreadableHistory;
    assert_eq!(reasons(|spec| spec["action"] = json!("veto")), (Reason::Approved, stalled));
    assert_eq!(reasons(|spec| spec["until"] = json!("2030")), (Reason::Approved, stalled));
    assert_eq!(reasons(|spec| spec["approved"] = Value::Null), (Reason::Approved, stalled));
    assert_eq!(reasons(|spec| *spec = json!({})), (stalled, stalled));
}
