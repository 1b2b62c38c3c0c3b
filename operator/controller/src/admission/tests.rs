use countersign_api::names::{CHECKPOINT_LABEL, STAMP_ANNOTATION};
use countersign_api::resources::{Applied, Approval, Installation, Product};
use countersign_api::seal::{Sealer, Trust};
use countersign_api::stamp::Stamp;
use jiff::Timestamp;
use kube::core::admission::AdmissionReview;
use serde_json::{Value, json};

use super::review::review;
use crate::fake::{self, NAMESPACE, object};

/// Asks admission as `user`, in a namespace that holds `stored`. Only `admin` has any right, but for
/// reading the Secret `own`. No tombstone can be written. Returns the admitted object, or the denial.
async fn admit(
    user: &str,
    old: Option<&Value>,
    new: &Value,
    stored: &[Value],
) -> Result<Value, String> {
    let stored: Vec<_> = stored.iter().chain(old).cloned().collect();
    let context = fake::context(move |request, mut body| {
        let last_step = request.rsplit('/').next().unwrap();
        if last_step == "subjectaccessreviews" {
            let spec = &body["spec"];
            body["status"] = json!({"allowed": spec["user"] == "admin" || spec["resourceAttributes"]["name"] == "own"});
            return (201, body);
        }
        if let Some(named) = stored.iter().find(|it| it["metadata"]["name"] == last_step) {
            return (200, named.clone());
        }
        let is_listed =
            |it: &&Value| last_step == format!("{}s", it["kind"].as_str().unwrap().to_lowercase());
        match request.starts_with("GET") {
            true => fake::list(stored.iter().filter(is_listed).cloned()),
            false => fake::failure(500, "another webhook is down"),
        }
    });
    let request = json!({
        "uid": "1",
        "kind": {"group": "countersign.dev", "version": "v1alpha1", "kind": new["kind"]},
        "resource": {"group": "countersign.dev", "version": "v1alpha1", "resource": "any"},
        "namespace": NAMESPACE,
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "userInfo": {"username": user},
        "object": new,
        "oldObject": old,
    });
    let asked =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let asked: AdmissionReview<_> = serde_json::from_value(asked).unwrap();
    let response = review(&context, &asked.try_into().unwrap()).await;
    if !response.allowed {
        return Err(response.result.message);
    }
    let mut admitted = new.clone();
    for operation in serde_json::from_slice::<Vec<Value>>(&response.patch.unwrap()).unwrap() {
        let field = operation["path"].as_str().unwrap().strip_prefix("/metadata/").unwrap();
        admitted["metadata"][field] = operation["value"].clone();
    }
    Ok(admitted)
}

fn with(object: &Value, fields: Value) -> Value {
    let mut changed = object.clone();
    changed["spec"].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    changed
}

fn key(secret: &str) -> Value {
    json!({"name": secret, "secretRef": {"name": secret}})
}

fn acme() -> Value {
    let backends = json!({"shop": {"secretRef": {"name": "acme-shop"}}});
    object(
        "Installation",
        "acme",
        json!({"package": "v1", "backends": backends, "values": {"org": "acme"}}),
    )
}

fn stamp_of<K: Applied>(object: &Value, sealer: &Sealer) -> Option<Stamp> {
    Stamp::of(
        &K::from_stored(object).unwrap(),
        &Trust::history(NAMESPACE, sealer.public_key(), None),
    )
}

fn stamped_by_alice<K: Applied>(mut object: Value, sealer: &Sealer) -> Value {
    let stamp = Stamp::new("alice".to_owned(), Vec::new(), Timestamp::UNIX_EPOCH);
    let sealed = stamp.sealed(NAMESPACE, &K::from_stored(&object).unwrap(), sealer);
    object["metadata"]["annotations"] = json!({STAMP_ANNOTATION: sealed});
    object
}

#[tokio::test]
async fn only_whoever_may_read_a_credential_changes_who_uses_it_or_for_what() {
    let changes = [
        json!({"auth": {"apiKeys": [key("own")]}}),
        json!({"auth": {"oidc": {"issuer": "https://id.test", "audience": "acme"}}}),
        json!({"values": {"org": "globex"}}),
        json!({"store": {"postgres": {"secretRef": {"name": "own"}}}}),
        json!({"tracing": {"endpoint": "http://collector.test"}}),
        json!({"publicUrl": "https://elsewhere.test"}),
    ];
    for change in changes {
        let changed = with(&acme(), change);
        let denial = admit("bob", Some(&acme()), &changed, &[]).await.unwrap_err();
        assert!(denial.contains("read Secret acme-shop"), "{denial}");
        admit("admin", Some(&acme()), &changed, &[]).await.unwrap();
    }
}

#[tokio::test]
async fn the_products_defaults_are_no_way_round_that() {
    let product = object("Product", "shop", json!({}));
    let widened =
        with(&product, json!({"installationDefaults": {"auth": {"apiKeys": [key("own")]}}}));
    for old in [Some(&product), None] {
        assert!(admit("bob", old, &widened, &[acme()]).await.unwrap_err().contains("acme-shop"));
    }
    admit("bob", Some(&product), &widened, &[]).await.unwrap();

    let with_own_keys = with(&acme(), json!({"auth": {"apiKeys": [key("acme-key")]}}));
    let denial = admit("bob", Some(&with_own_keys), &acme(), &[widened]).await.unwrap_err();
    assert!(denial.contains("acme-shop"), "{denial}");
}

#[tokio::test]
async fn a_publisher_moves_stops_and_revokes_a_key_though_no_tombstone_can_be_written() {
    let two_keys = with(&acme(), json!({"auth": {"apiKeys": [key("first"), key("second")]}}));
    let old = stamped_by_alice::<Installation>(two_keys, &fake::sealer());
    let changes = [
        json!({"package": "v2"}),
        json!({"suspend": true, "maxRisk": "read", "deny": ["refund"]}),
        json!({"auth": {"apiKeys": [key("second")]}}),
    ];
    for change in changes {
        let admitted = admit("bob", Some(&old), &with(&old, change), &[]).await.unwrap();
        let stamp = stamp_of::<Installation>(&admitted, &fake::sealer()).unwrap();
        assert_eq!((stamp.user.as_str(), stamp.created), ("bob", Timestamp::UNIX_EPOCH));
    }
}

#[tokio::test]
async fn a_later_releases_field_is_sealed_and_takes_the_most_rights_that_it_could_need() {
    let later = with(&acme(), json!({"later": {"secretRef": {"name": "any"}}}));
    assert!(admit("bob", Some(&acme()), &later, &[]).await.unwrap_err().contains("every Secret"));
    let admitted = admit("admin", Some(&acme()), &later, &[]).await.unwrap();
    assert!(stamp_of::<Installation>(&admitted, &fake::sealer()).is_some());
    assert!(
        stamp_of::<Installation>(&with(&admitted, json!({"later": 1})), &fake::sealer()).is_none()
    );
    admit("bob", Some(&admitted), &with(&admitted, json!({"suspend": true})), &[]).await.unwrap();
}

#[tokio::test]
async fn a_restore_keeps_an_earlier_operators_stamp_and_nobody_else_can_use_it() {
    let earlier = Sealer::from_seed(&[8; 32]);
    let spec = json!({"capability": "refund", "fingerprint": format!("sha256:{}", "0".repeat(64))});
    let approval = stamped_by_alice::<Approval>(object("Approval", "refund-1", spec), &earlier);
    assert_eq!(admit("admin", None, &approval, &[]).await.unwrap(), approval);
    let applied = admit("bob", None, &approval, &[]).await.unwrap();
    assert_eq!(stamp_of::<Approval>(&applied, &fake::sealer()).unwrap().user, "bob");
}

#[tokio::test]
async fn a_restored_product_is_the_same_product_once_it_trusts_the_earlier_key() {
    let earlier = Sealer::from_seed(&[8; 32]);
    let product = stamped_by_alice::<Product>(object("Product", "shop", json!({})), &earlier);
    assert_eq!(admit("admin", None, &product, &[]).await.unwrap(), product);
    let trusting =
        with(&product, json!({"trustedKeys": [{"key": earlier.public_key(), "for": ["history"]}]}));
    let admitted = admit("admin", Some(&product), &trusting, &[]).await.unwrap();
    assert_eq!(
        stamp_of::<Product>(&admitted, &fake::sealer()).unwrap().created,
        Timestamp::UNIX_EPOCH
    );
}

#[tokio::test]
async fn nobody_hides_a_record_behind_the_checkpoints_label() {
    let mut record = object("AuditRecord", "revocation", json!({}));
    record["metadata"]["labels"] = json!({CHECKPOINT_LABEL: "1", "team": "shop"});
    assert_eq!(
        admit("admin", None, &record, &[]).await.unwrap()["metadata"]["labels"],
        json!({"team": "shop"})
    );
}
