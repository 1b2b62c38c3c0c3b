"""Each mistake gets a condition that names its cause and remedy, and costs nothing that was approved or serving."""

import json

import pytest

from support.backend import Backend, Reply
from support.kube import KubeError, manifest, name_of
from support.load import steady_calls
from support.manifests import openapi, resource, shop, shop_with_quantity_required
from support.namespace import PATIENCE, condition
from support.vendor import Vendor, approval, capability, description_map, installation, package
from support.waiting import eventually

WRONG_FINGERPRINT = "sha256:" + "0" * 64


@pytest.fixture
def serving(vendor):
    """A product that must come through the test whole, while its customer calls without a failure."""
    digest = vendor.release("1.0.0", "create-order", "list-orders")
    acme = vendor.install("acme")
    pods = vendor.containers("acme")
    with steady_calls("list_orders", acme):
        yield vendor
    assert vendor.records("revocation") == []
    assert vendor.get("Installation", "acme")["status"]["digest"] == digest
    assert vendor.containers("acme") == pods


def assert_still_approved(vendor):
    for name in ("create-order", "list-orders"):
        assert condition(vendor.get("Capability", name))["status"] == "True"


def test_a_broken_description_leaves_the_last_good_catalog(serving):
    good = serving.get("Source", "shop")["status"]["fingerprint"]

    for broken, cause in [(json.dumps(shop())[:300], "line 1"), (openapi({}), "no operation")]:
        serving.apply(description_map(broken))
        message = serving.await_reason("Source", "shop", "DiscoveryFailed")
        assert cause in message
        assert serving.get("Source", "shop")["status"]["fingerprint"] == good
        assert_still_approved(serving)

        serving.apply(description_map(shop()))
        serving.await_condition("Source", "shop")


def test_an_unreachable_url_is_named_and_retried(serving):
    with Backend() as host:
        host.default = Reply.json(shop())
        host.stop()
        location = {"configMapRef": None, "url": f"{host.url}/openapi.json"}
        serving.patch("Source", "shop", spec={"openapi": location, "interval": "1s"})

        message = serving.await_reason("Source", "shop", "DiscoveryFailed")

        assert host.url in message and "refused" in message and "check the URL" in message
        assert_still_approved(serving)
        host.start()
        serving.await_condition("Source", "shop")


def test_an_approval_of_the_wrong_fingerprint_names_the_right_one(serving):
    serving.select("delete-order")

    wrong = serving.create(approval("delete-order", WRONG_FINGERPRINT))

    message = serving.await_reason("Approval", name_of(wrong), "FingerprintMismatch")
    assert serving.fingerprint("delete-order") in message
    serving.await_reason("Capability", "delete-order", "AwaitingApproval")
    assert_still_approved(serving)


def test_an_unknown_operation_is_named_with_the_way_to_list_them(serving):
    serving.apply(capability("list-ordres"))

    message = serving.await_reason("Capability", "list-ordres", "UnknownOperation")

    assert "list_ordres" in message and "countersign operations" in message
    assert_still_approved(serving)


def test_a_missing_or_unfrozen_package_leaves_the_old_pods_serving(serving):
    serving.apply(installation("acme", "2.0.0"))

    message = serving.await_reason("Installation", "acme", "PackageNotReady")

    assert "v2.0.0" in message and "publish" in message
    serving.apply(package("2.0.0", "delete-order"))
    assert "delete-order" in serving.await_reason("Package", "v2.0.0", "CapabilitiesNotApproved")
    assert serving.get("Installation", "acme")["status"]["version"] == "1.0.0"


def test_deleting_the_source_and_the_package_in_use_stops_nobody(serving):
    serving.delete("Source", "shop")
    serving.delete("Package", "v1.0.0", propagationPolicy="Foreground")

    serving.await_reason("Capability", "create-order", "SourceNotReady")
    assert serving.exists("Package", "v1.0.0")


def test_a_pinned_digest_that_does_not_match_never_freezes(vendor):
    vendor.select("list-orders")

    vendor.apply(package("1.0.0", "list-orders", digest=WRONG_FINGERPRINT))

    assert WRONG_FINGERPRINT in vendor.await_reason("Package", "v1.0.0", "DigestMismatch")
    assert vendor.records("publication") == []


def test_a_missing_value_or_credential_is_named_and_waited_for(namespace, backend):
    vendor = Vendor(namespace.name).open(backend.url, auth={"type": "bearer"})
    vendor.select("get-order", arguments={"id": {"from": "order"}})
    vendor.publish("1.0.0", "get-order")
    backends = {"shop": {"secretRef": {"name": "acme-shop"}}}

    vendor.apply(installation("acme", backends=backends))
    assert "order" in vendor.await_reason("Installation", "acme", "MissingValue")
    vendor.apply(installation("acme", values={"order": 7}))
    assert "backends.shop" in vendor.await_reason("Installation", "acme", "MissingCredential")
    vendor.apply(installation("acme", values={"order": 7}, backends=backends))
    assert "acme-shop" in vendor.await_reason("Installation", "acme", "SecretNotFound")
    vendor.put_secret("acme-shop", token="of-acme")

    vendor.await_serving("acme")
    vendor.mcp("acme").call("get_order").json()
    assert backend.last.path == "/orders/7"


def test_a_description_that_flaps_during_a_deploy_revokes_nothing_until_it_settles(namespace, backend):
    vendor = Vendor(namespace.name)
    old, new = Reply.json(shop()), Reply.json(shop_with_quantity_required())
    backend.default = old
    polled = {"openapi": {"url": f"{backend.url}/openapi.json"}, "interval": "1s", "settle": "1h"}
    vendor.apply(resource("Product", "shop"), resource("Source", "shop", backend={"url": backend.url}, **polled))
    vendor.release("1.0.0", "create-order")

    backend.default = new
    vendor.await_reason("Source", "shop", "Settling")
    vendor.apply(package("1.0.1", "create-order"))
    assert eventually(lambda: condition(vendor.get("Package", "v1.0.1")))["status"] == "False"
    backend.default = old
    vendor.await_condition("Package", "v1.0.1")
    assert vendor.records("revocation") == []

    vendor.patch("Source", "shop", spec={"settle": "2s"})
    backend.default = new
    vendor.await_reason("Capability", "create-order", "Revoked")


def test_a_value_that_does_not_fit_is_named_and_the_old_pods_serve_on(vendor):
    vendor.select("get-order", arguments={"id": {"from": "order"}})
    vendor.publish("1.0.0", "get-order")
    acme = vendor.install("acme", values={"order": 7})

    vendor.patch("Installation", "acme", spec={"values": {"order": "seven"}})

    assert 'argument "id" of tool get_order does not fit' in vendor.await_reason(
        "Installation", "acme", "RolloutFailed"
    )
    assert acme.call("get_order").json() == {"ok": True}
    vendor.install("acme", values={"order": 8})


def test_a_full_quota_is_named_and_a_block_works_all_the_same(serving):
    acme = serving.mcp("acme")
    serving.create(manifest("ResourceQuota", "full", spec={"hard": {"count/auditrecords.countersign.dev": "0"}}))
    trial = resource("AuditRecord", "trial", **serving.records()[0])

    def is_enforced():
        try:
            serving.request("POST", "AuditRecord", body=trial, dryRun="All")
        except KubeError as refusal:
            return refusal.status == 403

    eventually(is_enforced, "the quota", PATIENCE)

    serving.create(resource("Block", "incident", tool="create_order", reason="A test"))

    assert "quota" in serving.await_reason("Product", "shop", "StorageRefused")
    eventually(lambda: list(acme.tools()) == ["list_orders"], "the block")
    serving.delete("ResourceQuota", "full")
    serving.await_condition("Product", "shop")
    assert len(serving.records("block")) == 1


def test_a_product_that_was_left_paused_still_obeys_a_block(serving):
    acme = serving.mcp("acme")
    serving.patch("Product", "shop", metadata={"annotations": {"countersign.dev/paused": "restore"}})

    serving.create(resource("Block", "incident", tool="create-order", reason="A test"))

    eventually(lambda: list(acme.tools()) == ["list_orders"], "the block")
