"""Bundles between products, and a product through the loss of its cluster."""

import pytest

from support.kube import APPLIED_KINDS, Kube, manifest, name_of
from support.manifests import resource, shop, shop_with_quantity_required
from support.namespace import create_namespace
from support.vendor import Vendor, package
from support.waiting import eventually

PASSPHRASE = {"COUNTERSIGN_PASSPHRASE": "four words nobody guesses"}


@pytest.fixture
def production(vendor, new_namespace, tmp_path):
    """A product with no Source, whose Package v1.0.0 names a bundle that `vendor` exported."""
    vendor.release("1.0.0", "list-orders", "create-order")
    vendor.countersign("export", "1.0.0", "-o", tmp_path / "bundle")
    production = Vendor(new_namespace().name)
    production.kubectl("create", "configmap", "bundle", "--from-file", tmp_path / "bundle")
    location = {"configMapRef": {"name": "bundle", "key": "bundle"}}
    production.apply(resource("Product", "shop"), package("1.0.0", **{"from": location}))
    return production


def operator_key(vendor):
    return vendor.get("Product", "shop")["status"]["operatorKey"]


def test_a_bundle_freezes_elsewhere_with_the_same_digest_and_no_description(vendor, production, backend):
    digest = vendor.get("Package", "v1.0.0")["status"]["digest"]

    production.set_policy(trustedKeys=[{"key": operator_key(vendor), "for": ["bundles"]}])

    assert production.await_condition("Package", "v1.0.0")["status"]["digest"] == digest
    acme = production.install("acme", backends={"shop": {"url": backend.url}})
    acme.call("create_order", {"item": "tea"}).json()
    assert [request.path for request in backend.requests] == ["/orders"]


def test_a_bundle_from_a_key_that_is_not_trusted_for_bundles_is_refused(vendor, production):
    assert operator_key(vendor) in production.await_reason("Package", "v1.0.0", "BundleRefused")

    production.set_policy(
        trustedKeys=[
            {"key": operator_key(vendor), "for": ["history"]},
            {"key": "ed25519:" + "58" + "66" * 31, "for": ["bundles"]},
        ]
    )

    production.await_reason("Package", "v1.0.0", "BundleRefused")
    assert production.records("publication") == []


@pytest.mark.disruptive
@pytest.mark.timeout(600)
def test_a_product_comes_back_whole_after_its_cluster_is_destroyed(cluster, vendor, tmp_path):
    vendor.grant("alice", "selector").select("list-orders", "create-order", "delete-order")
    bob = vendor.grant("bob", "approver")
    bob.approve("create-order")
    withdrawn = bob.approve("delete-order")
    vendor.publish("1.0.0", "list-orders", "create-order", "delete-order")
    vendor.publish("2.0.0", "list-orders")
    customers = {"acme": vendor.install("acme", "1.0.0"), "globex": vendor.install("globex", "2.0.0")}
    bob.delete("Approval", name_of(withdrawn))
    vendor.describe(shop_with_quantity_required())
    vendor.await_reason("Capability", "create-order", "Revoked")
    eventually(lambda: vendor.records("withdrawal"))

    def served():
        return {name: vendor.await_condition("Installation", name)["status"]["digest"] for name in customers}

    digests, history, outcome, old_key = served(), vendor.records(), vendor.outcome(), operator_key(vendor)
    tools = {name: client.tools() for name, client in customers.items()}
    vendor.countersign("backup", "-o", tmp_path / "backup", env=PASSPHRASE)
    assert vendor.api_key("acme").encode() not in (tmp_path / "backup").read_bytes()

    cluster.control("wipe")
    assert not Kube().exists("Namespace", vendor.name)
    cluster.deploy()
    vendor.countersign("restore", tmp_path / "backup", env=PASSPHRASE)

    assert operator_key(vendor) != old_key
    assert served() == digests
    for name, client_with_the_old_key in customers.items():
        assert eventually(client_with_the_old_key.tools) == tools[name]
    customers["acme"].call("create_order", {"item": "tea"}).json()
    assert vendor.outcome()[0] == outcome[0]
    restored = vendor.records()
    assert [record for record in restored if record in history] == history
    assert [record["action"] for record in restored if record not in history] == ["policyChange"], "trusting the key"

    vendor.describe(shop())
    vendor.await_reason("Capability", "create-order", "Revoked")
    vendor.await_condition("Capability", "delete-order", status="False")


@pytest.mark.disruptive
@pytest.mark.timeout(600)
def test_a_restore_object_by_object_stalls_until_the_old_key_is_trusted(cluster, vendor):
    """As Velero restores: each object is created again, with no status, UID or owner, in its order of kinds."""
    vendor.grant("alice", "approver")
    vendor.select("list-orders", "create-order")
    vendor.as_user("alice").approve("create-order")
    vendor.publish("1.0.0", "list-orders", "create-order")
    acme = vendor.install("acme")
    vendor.describe(shop_with_quantity_required())
    vendor.describe(shop())
    vendor.await_reason("Capability", "create-order", "Revoked")
    history, outcome, old_key, api_key = (
        vendor.records(),
        vendor.outcome(),
        operator_key(vendor),
        vendor.api_key("acme"),
    )
    kinds = ["Secret", "ConfigMap", *sorted([*APPLIED_KINDS, "AuditRecord", "Deployment"])]
    saved = [item for kind in kinds for item in vendor.all(kind) if name_of(item) != "kube-root-ca.crt"]

    cluster.control("wipe")
    cluster.deploy()
    create_namespace(vendor.name)
    for item in saved:
        metadata = {key: item["metadata"].get(key) for key in ("name", "labels", "annotations", "finalizers")}
        item.pop("status", None)
        vendor.create({**manifest(item["kind"], ""), **item, "metadata": metadata})

    assert old_key in vendor.await_reason("Product", "shop", "Unsealed")
    vendor.await_reason("Capability", "create-order", "ProductNotReady")
    assert (vendor.records(), vendor.api_key("acme")) == (history, api_key)

    vendor.set_policy(trustedKeys=[{"key": old_key, "for": ["history"]}])

    vendor.await_serving("acme")
    eventually(lambda: vendor.outcome()[0] == outcome[0], "the old states")
    assert [record["action"] for record in vendor.records() if record not in history] == ["policyChange"]
    assert eventually(acme.tools).keys() == {"create_order", "list_orders"}
