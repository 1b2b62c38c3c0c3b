"""An upgrade of Countersign is not drift: a product that 0.1.0 made, under an operator that reads better."""

import json

import pytest

from support.binary import binary
from support.kube import name_of
from support.namespace import PATIENCE, condition
from support.upgrade import IMPROVED, old_binary
from support.vendor import Vendor
from support.waiting import eventually


def await_reasons(vendor, expected):
    """Waits until the Capabilities have exactly these reasons among them."""

    def reached():
        reasons = {name_of(item): condition(item).get("reason") for item in vendor.all("Capability")}
        assert set(reasons.values()) - {"Approved"} == set(expected) - {"Approved"}
        return True

    eventually(reached, f"the reasons {expected}", PATIENCE)


def improved(vendor):
    rows = vendor.countersign("status", "-o", "json").json()["capabilities"]
    return [row for row in rows if row["reason"] == IMPROVED]


def apply(vendor, product):
    vendor.kubectl("apply", "--server-side", "-f", product.dir)


def assert_kept_and_then_improved(vendor, old_product):
    await_reasons(vendor, [IMPROVED])
    assert vendor.await_serving("acme")["digest"] == old_product.digest
    old_product.assert_is_served_as_before(vendor.mcp("acme"))
    assert condition(vendor.get("Installation", "acme"), "Outdated") == {}

    rows = improved(vendor)
    [cause] = {change["cause"] for row in rows for change in row["changes"]}
    approved = vendor.countersign("approve", "--cause", cause, "--yes")
    assert f"Approved {len(rows)} " in approved.stdout
    await_reasons(vendor, ["Approved"])
    assert vendor.records("revocation") == vendor.records("withdrawal") == []


def test_the_manifests_of_the_first_release_give_their_digest_in_a_fresh_namespace(old_product, namespace, sign_in):
    vendor = Vendor(namespace.name)

    apply(vendor, old_product.product)

    await_reasons(vendor, [IMPROVED])
    page = sign_in(vendor)
    [cause] = page.locator("form.causes tbody tr").all()
    assert cause.locator("td").all_inner_texts()[:2] == [str(len(improved(vendor)))] * 2
    assert_kept_and_then_improved(vendor, old_product)


@pytest.mark.disruptive
def test_an_operator_of_the_first_release_is_upgraded(old_product, cluster, new_namespace, monkeypatch):
    steady, changing = Vendor(new_namespace().name), Vendor(new_namespace().name)
    new, old = binary(), old_binary()
    try:
        monkeypatch.setenv("COUNTERSIGN", str(old))
        cluster.deploy()
        for vendor in (steady, changing):
            apply(vendor, old_product.product)
            await_reasons(vendor, ["Approved"])
            vendor.await_serving("acme")
    finally:
        monkeypatch.setenv("COUNTERSIGN", str(new))
        with cluster.operator_stopped():
            changed = old_product.change_one_operation()
            [description] = old_product.product.objects("ConfigMap")
            changing.kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(description))

    assert_kept_and_then_improved(steady, old_product)
    await_reasons(changing, [IMPROVED, "Revoked"])
    assert [record["subject"] for record in changing.records("revocation")] == [changed]
