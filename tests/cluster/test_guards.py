"""Nothing short of an approval gets a write capability to a new customer.

Each test ends by making the honest approval, which shows that nothing else stood in the way.
"""

import base64
import json
import ssl

import pytest

from support.kube import Kube, KubeError, manifest, name_of
from support.manifests import merged, resource, shop, shop_with_quantity_required
from support.namespace import condition
from support.network import http_client
from support.vendor import Vendor, approval, capability, installation, package, source
from support.waiting import eventually

STAMP = "countersign.dev/stamp"


@pytest.fixture
def guarded(vendor, alice_signer):
    """create-order is selected, only alice may approve it, and a Package and a customer wait for that."""
    vendor.set_policy(approval={"write": {"users": ["alice"]}}, signers=[alice_signer.entry])
    vendor.select("create-order")
    return vendor


def new_approval(vendor, name="create-order"):
    return approval(name, vendor.fingerprint(name))


def with_stamp(item, stamp):
    return merged(item, {"metadata": {"annotations": {STAMP: stamp}}})


def ask_the_webhook_directly(vendor, operation, **objects):
    """As any pod in the cluster could, in the name of alice."""
    (webhook,) = Kube().get("MutatingWebhookConfiguration", "countersign")["webhooks"]
    trusted = ssl.create_default_context(cadata=base64.b64decode(webhook["clientConfig"]["caBundle"]).decode())
    group = {"group": "countersign.dev", "version": "v1alpha1"}
    request = {
        "uid": "1",
        "kind": {**group, "kind": "Approval"},
        "resource": {**group, "resource": "approvals"},
        "namespace": vendor.name,
        "operation": operation,
        "userInfo": {"username": "alice"},
        **objects,
    }
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}
    url = "https://countersign-webhook.countersign-system.svc/admit"
    response = http_client(verify=trusted).post(url, json=review).json()["response"]
    assert response["allowed"], response
    return response


def assert_ships_only_once_approved(vendor, approver="alice"):
    vendor.apply(package("1.0.0", "create-order"), installation("acme"))
    assert "create-order" in vendor.await_reason("Package", "v1.0.0", "CapabilitiesNotApproved")
    vendor.await_reason("Installation", "acme", "PackageNotReady")
    assert vendor.all("Deployment") == []

    vendor.delete("Installation", "acme")
    vendor.grant(approver, "approver").approve("create-order")
    vendor.await_condition("Package", "v1.0.0")


@pytest.mark.parametrize(
    ("role", "writable"),
    [
        ("viewer", set()),
        ("selector", {"Capability"}),
        ("approver", {"Approval", "Block"}),
        ("publisher", {"Package", "Installation"}),
    ],
)
def test_no_one_shipped_role_can_get_a_write_to_a_customer(vendor, new_namespace, backend, role, writable):
    elsewhere = Vendor(new_namespace().name).open(backend.url)
    elsewhere.select("create-order")
    alice = vendor.grant("alice", role)
    steps = [
        merged(source(backend.url), {"metadata": {"name": "second"}}),
        resource("Product", "second"),
        manifest("ConfigMap", "second"),
        manifest("Secret", "second"),
        resource("AuditRecord", "second"),
        capability("create-order"),
        new_approval(elsewhere),
        package("1.0.0", "create-order"),
        installation("acme"),
        resource("Block", "incident", tool="delete_order", reason="A test"),
    ]

    def is_allowed(method, kind, name="", body=None, media="json"):
        try:
            return alice.request(method, kind, name, body, media).is_success
        except KubeError as refusal:
            assert refusal.status == 403
            return False

    assert {step["kind"] for step in steps if is_allowed("POST", step["kind"], body=step)} == writable
    for step in steps:
        if step["kind"] in writable:
            assert not is_allowed("PATCH", step["kind"], f"{name_of(step)}/status", {"status": {}}, "merge-patch+json")
            settled = eventually(lambda step=step: condition(vendor.get(step["kind"], name_of(step))))
            assert settled["status"] == "False" or step["kind"] == "Block"
    assert not is_allowed("GET", "Secret")
    assert (vendor.records("approval"), vendor.records("publication"), vendor.all("Deployment")) == ([], [], [])


def test_a_selector_cannot_turn_an_approved_capability_to_another_operation(vendor):
    vendor.release("1.0.0", "list-orders", "create-order")
    alice = vendor.grant("alice", "selector")

    for name in ("list-orders", "create-order"):
        alice.patch("Capability", name, spec={"operation": "delete_order", "toolName": name.replace("-", "_")})
        vendor.await_condition("Capability", name, status="False")


@pytest.mark.parametrize("trick", ["forged", "from another object", "from another namespace", "from the webhook"])
def test_a_forged_or_copied_stamp_does_not_speak_for_alice(guarded, new_namespace, trick):
    wanted = new_approval(guarded)
    if trick == "forged":
        stamped = guarded.request("POST", "Approval", body=wanted, dryRun="All").json()
        stamp = json.dumps({**json.loads(stamped["metadata"]["annotations"][STAMP]), "user": "alice"})
    elif trick == "from another object":
        stamped = guarded.grant("alice", "approver").create(approval("delete-order", wanted["spec"]["fingerprint"]))
        stamp = stamped["metadata"]["annotations"][STAMP]
    elif trick == "from the webhook":
        _, annotations = json.loads(bytes(ask_the_webhook_directly(guarded, "CREATE", object=wanted)["patch"]))
        stamp = annotations["value"][STAMP]
    else:
        stamp = new_namespace().grant("alice", "approver").create(wanted)["metadata"]["annotations"][STAMP]

    created = guarded.grant("bob", "approver").create(with_stamp(wanted, stamp))

    assert json.loads(created["metadata"]["annotations"][STAMP])["user"] == "bob"
    guarded.await_reason("Approval", name_of(wanted), "PolicyRefused")
    assert_ships_only_once_approved(guarded)


def test_what_alice_only_tried_in_a_dry_run_cannot_be_applied_in_her_name(guarded):
    alice = guarded.grant("alice", "approver")
    tried = alice.request("POST", "Approval", body=new_approval(guarded), dryRun="All").json()

    created = guarded.create(tried)

    assert json.loads(created["metadata"]["annotations"][STAMP])["user"] == "admin"


def test_telling_the_webhook_of_a_deletion_withdraws_nothing(vendor):
    vendor.select("create-order")
    standing = vendor.approve("create-order")

    ask_the_webhook_directly(vendor, "DELETE", oldObject=merged(standing, {"metadata": {"uid": "made-up"}}))

    vendor.publish("1.0.0", "create-order")
    assert vendor.records("withdrawal") == []


def test_a_frozen_package_outlives_its_signer_but_a_waiting_one_does_not(guarded, alice_signer):
    guarded.select("list-orders")
    guarded.apply(*map(alice_signer.sign, [package("1.0.0", "list-orders"), package("2.0.0", "create-order")]))
    digest = guarded.await_condition("Package", "v1.0.0")["status"]["digest"]

    guarded.set_policy(signers=None)

    guarded.await_reason("Package", "v2.0.0", "InvalidSignature")
    assert digest in guarded.await_reason("Package", "v1.0.0", "Frozen")


def test_the_console_holds_no_token_of_its_own(cluster):
    spec = cluster.system.get("Deployment", "countersign-console")["spec"]["template"]["spec"]

    assert spec["automountServiceAccountToken"] is False
    assert "serviceAccountToken" not in json.dumps(spec["volumes"])


@pytest.mark.disruptive
def test_an_object_created_while_the_webhook_was_absent_is_not_honoured(cluster, vendor):
    vendor.select("create-order")
    unstamped = new_approval(vendor)

    with cluster.operator_stopped():
        Kube().delete("MutatingWebhookConfiguration", "countersign")
        eventually(lambda: vendor.create(unstamped), "the API server to forget the webhook")

    vendor.await_reason("Approval", name_of(unstamped), "Unsealed")
    vendor.patch("Approval", name_of(unstamped), metadata={"labels": {"touched": "yes"}})
    assert_ships_only_once_approved(vendor)
    assert condition(vendor.get("Approval", name_of(unstamped)))["reason"] == "Unsealed"


@pytest.mark.parametrize("other", ["product", "capability", "fingerprint"])
def test_a_signature_for_something_else_approves_nothing(guarded, alice_signer, other):
    wanted = new_approval(guarded)
    signed = {
        "product": wanted,
        "capability": merged(wanted, {"spec": {"capability": "delete-order"}}),
        "fingerprint": merged(wanted, {"spec": {"fingerprint": "sha256:" + "0" * 64}}),
    }[other]
    signature = alice_signer.signature(signed, product="forge" if other == "product" else "shop")

    guarded.grant("gitops", "approver").create(merged(wanted, {"spec": {"signature": signature}}))

    guarded.await_reason("Approval", name_of(wanted), "InvalidSignature")
    assert_ships_only_once_approved(guarded)


def revoke(vendor):
    """The contract changes and comes back, so the old fingerprint is the current one again."""
    vendor.describe(shop_with_quantity_required())
    vendor.await_reason("Capability", "create-order", "Revoked")
    vendor.describe(shop())


@pytest.mark.parametrize("ending", ["Revoked", "Withdrawn"])
def test_a_revoked_or_withdrawn_signature_applied_again_stays_ended(guarded, alice_signer, ending):
    gitops = guarded.grant("gitops", "approver")
    signed = alice_signer.sign(new_approval(guarded))
    gitops.create(signed)
    assert guarded.await_condition("Capability", "create-order")["status"]["approvedBy"] == "alice"
    again = [merged(signed, {"metadata": {"name": "under-another-name"}})]

    if ending == "Revoked":
        revoke(guarded)
    else:
        gitops.delete("Approval", name_of(signed))
        again.append(signed)

    for item in again:
        gitops.create(item)
        guarded.await_reason("Approval", name_of(item), ending)
    assert_ships_only_once_approved(guarded)


@pytest.mark.parametrize("revoked", [True, False])
def test_a_deleted_approval_recreated_with_its_own_stamp_stays_ended(guarded, revoked):
    item = new_approval(guarded)
    stamp = guarded.grant("alice", "approver").create(item)["metadata"]["annotations"][STAMP]
    guarded.await_condition("Capability", "create-order")
    if revoked:
        revoke(guarded)

    guarded.delete("Approval", name_of(item))
    guarded.create(with_stamp(item, stamp))

    guarded.await_reason("Approval", name_of(item), "Revoked" if revoked else "Withdrawn")
    assert_ships_only_once_approved(guarded)


def test_one_person_counts_once_in_a_quorum(guarded, alice_signer):
    guarded.set_policy(approval={"write": {"users": None, "quorum": 2}, "pipelines": ["gitops"]})
    alice, gitops = guarded.grant("alice", "approver"), guarded.grant("gitops", "approver")

    created = [alice.create(new_approval(guarded)) for _ in range(2)]
    created.append(gitops.create(alice_signer.sign(new_approval(guarded))))
    created.append(gitops.create(new_approval(guarded)))

    for item in created:
        eventually(lambda item=item: condition(guarded.get("Approval", name_of(item))))
    assert_ships_only_once_approved(guarded, approver="bob")


def stored_chunk(vendor, digest):
    (chunk,) = [item for item in vendor.all("ConfigMap") if digest in item["metadata"].get("annotations", {}).values()]
    return chunk


def replace_chunk(vendor, digest, content):
    """They are immutable, so editing one takes deleting it."""
    chunk = stored_chunk(vendor, digest)
    metadata = {key: chunk["metadata"][key] for key in ("name", "labels", "annotations")}

    def replaced():
        if vendor.exists("ConfigMap", name_of(chunk)):
            vendor.delete("ConfigMap", name_of(chunk))
        return vendor.create(manifest("ConfigMap", "", metadata=metadata, binaryData=content["binaryData"]))

    eventually(replaced, "the chunk to be replaced before the operator mends it")


def test_an_edited_package_is_not_served(vendor, new_namespace, backend):
    digest = vendor.release("1.0.0", "list-orders")
    elsewhere = Vendor(new_namespace().name).open(backend.url)
    with_a_write = stored_chunk(elsewhere, elsewhere.release("1.0.0", "list-orders", "create-order"))

    replace_chunk(vendor, digest, with_a_write)
    vendor.await_reason("Package", "v1.0.0", "StoredBytesAltered")
    vendor.apply(installation("acme"))

    vendor.await_reason("Installation", "acme", "PackageNotReady")
    assert vendor.all("Deployment") == []
    assert len(vendor.records("publication")) == 1


def test_an_edited_catalog_is_not_believed(vendor, new_namespace, backend):
    def catalog(product):
        return product.get("Source", "shop")["status"]["fingerprint"]

    as_a_read = {"post": None, "get": {"operationId": "listOrders", "summary": "Edited"}}
    elsewhere = Vendor(new_namespace().name).open(backend.url, merged(shop(), {"paths": {"/orders": as_a_read}}))

    replace_chunk(vendor, catalog(vendor), stored_chunk(elsewhere, catalog(elsewhere)))
    vendor.release("1.0.0", "list-orders")

    assert "Edited" not in vendor.install("acme").tools()["list_orders"]["description"]
