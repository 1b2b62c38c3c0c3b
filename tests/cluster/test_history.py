"""The history says what happened, stays whole behind a checkpoint, and is not rewritten by an accident."""

import json
import time

import pytest

from support.backend import Reply
from support.history import CHECKPOINT, add_old_decisions
from support.kube import name_of
from support.manifests import merged, openapi, operation, resource, shop, shop_with_quantity_required
from support.namespace import PATIENCE, condition
from support.vendor import Vendor, approval, capability, description_map, package
from support.waiting import eventually


def await_tombstones_recorded(vendor):
    eventually(lambda: not vendor.all("ConfigMap", "countersign.dev/role=departure"), "the tombstones to go")


def test_a_refused_approval_that_is_deleted_is_in_no_history_as_an_approval(vendor):
    vendor.set_policy(approval={"write": {"users": ["alice"]}})
    vendor.select("create-order")
    refused = vendor.grant("bob", "approver").create(approval("create-order", vendor.fingerprint("create-order")))
    vendor.await_reason("Approval", name_of(refused), "PolicyRefused")

    vendor.delete("Approval", name_of(refused))

    await_tombstones_recorded(vendor)
    assert vendor.records("approval") == vendor.records("withdrawal") == []
    vendor.await_reason("Capability", "create-order", "AwaitingApproval")


def test_approving_again_after_a_revocation_records_no_withdrawal(vendor):
    vendor.release("1.0.0", "create-order")
    vendor.describe(shop_with_quantity_required())
    vendor.await_reason("Capability", "create-order", "Revoked")

    vendor.countersign("approve", "create-order", "--yes")

    await_tombstones_recorded(vendor)
    assert len(vendor.all("Approval")) == 1
    assert [record["action"] for record in vendor.records(subject="create-order")] == [
        "selection",
        "approval",
        "revocation",
        "approval",
    ]


def with_reply_field(name):
    schema = {"type": "object", "properties": {"id": {"type": "integer"}, name: {"type": "string"}}}
    reply = {"description": "It", "content": {"application/json": {"schema": schema}}}
    return merged(shop(), {"paths": {"/orders": {"post": {"responses": {"200": reply}}}}})


@pytest.mark.parametrize("first", ["description", "capability"])
def test_a_description_and_its_curation_that_change_together_name_the_true_change(vendor, first):
    vendor.describe(with_reply_field("name"))
    vendor.select("create-order", response={"fields": ["id", "name"]})
    vendor.approve("create-order")
    changes = [
        description_map(with_reply_field("title")),
        capability("create-order", response={"fields": ["id", "title"]}),
    ]

    vendor.apply(*(changes if first == "description" else reversed(changes)))

    eventually(
        lambda: vendor.get("Capability", "create-order")["status"].get("changes") and vendor.fingerprint("create-order")
    )
    message = vendor.await_reason("Capability", "create-order", "Revoked")
    assert "name" in message and "title" in message and "has no field" not in message
    assert 'no field \\"title' not in json.dumps(vendor.records("revocation"))


def things(count, example="a"):
    query = {"name": "q", "in": "query", "schema": {"type": "string"}, "example": example}
    return openapi({f"/things{n}": {"get": operation(f"listThings{n}", parameters=[query])} for n in range(count)})


def test_a_description_that_is_cut_short_revokes_nothing_until_somebody_accepts_it(namespace, backend):
    vendor = Vendor(namespace.name).open(backend.url, things(20))
    vendor.select(*(f"list-things{number}" for number in range(20)))
    eventually(lambda: len(vendor.records("approval")) == 20)

    vendor.apply(description_map(things(4)))
    assert "16 of the 20" in vendor.await_reason("Source", "shop", "OperationsMissing")
    vendor.apply(package("1.0.0", "list-things0"))
    vendor.await_reason("Package", "v1.0.0", "SourceNotReady")
    vendor.apply(description_map(things(20)))
    vendor.await_condition("Package", "v1.0.0")
    assert vendor.records("revocation") == []

    vendor.apply(description_map(things(4)))
    token = vendor.await_reason("Source", "shop", "OperationsMissing").split("acceptRemoval to ")[1].split(",")[0]
    vendor.patch("Source", "shop", spec={"acceptRemoval": token})
    eventually(lambda: len(vendor.records("revocation")) == 16, "the revocations")
    vendor.await_condition("Source", "shop")


def test_contracts_settle_while_an_example_changes_with_every_request(namespace, backend):
    vendor, served = Vendor(namespace.name), {"count": 3}
    backend.on("GET", "/openapi.json", lambda _: Reply.json(things(served["count"], str(time.time()))))
    location = {"url": f"{backend.url}/openapi.json"}
    source = resource("Source", "shop", openapi=location, backend={"url": backend.url}, interval="1s", settle="2s")
    vendor.apply(resource("Product", "shop"), source)
    vendor.select("list-things0", "list-things2")
    eventually(lambda: len(backend.requests) > 3, "a few more readings")

    vendor.publish("1.0.0", "list-things0")
    served["count"] = 2

    vendor.await_reason("Capability", "list-things2", "Revoked")
    vendor.await_condition("Source", "shop")


def test_a_record_that_does_not_parse_is_counted_and_stalls_only_its_subject(vendor):
    vendor.select("list-orders", "get-order")
    (selection,) = vendor.records("selection", "list-orders")

    vendor.create(resource("AuditRecord", "mangled", **{**selection, "time": "yesterday"}))

    assert "mangled" in vendor.await_reason("Capability", "list-orders", "UnreadableHistory")
    vendor.publish("1.0.0", "get-order")
    eventually(lambda: vendor.get("Product", "shop")["status"].get("unreadableRecords") == 1)


def test_old_records_go_behind_a_checkpoint_whose_loss_revives_nothing(vendor):
    vendor.select("create-order")
    revoked = vendor.approve("create-order")
    vendor.describe(shop_with_quantity_required())
    vendor.countersign("approve", "create-order", "--yes")
    vendor.describe(shop())
    vendor.await_reason("Capability", "create-order", "Revoked")
    await_tombstones_recorded(vendor)
    add_old_decisions(vendor, 130)

    def compacted():
        return [record["spec"]["object"] for record in vendor.all("AuditRecord", CHECKPOINT)]

    eventually(lambda: compacted().count(name_of(revoked)) == 2 and len(compacted()) > 250, "compaction", PATIENCE)
    everything = len(vendor.all("AuditRecord"))
    assert len(vendor.countersign("audit", "-o", "json").stdout.splitlines()) == everything

    def assert_a_replay_stays_revoked():
        replay = {**revoked, "metadata": {key: revoked["metadata"][key] for key in ("name", "annotations")}}
        vendor.create(replay)
        vendor.await_reason("Approval", name_of(revoked), "Revoked")
        assert condition(vendor.get("Capability", "create-order"))["reason"] == "Revoked"
        assert "Revoked" in vendor.countersign("status", check=False).stdout
        vendor.delete("Approval", name_of(revoked))

    assert_a_replay_stays_revoked()
    vendor.delete("ConfigMap", "countersign-checkpoint")
    assert_a_replay_stays_revoked()
    eventually(lambda: vendor.exists("ConfigMap", "countersign-checkpoint"), "a new checkpoint")
    assert_a_replay_stays_revoked()
    assert len(vendor.all("AuditRecord")) == everything


def test_nobody_but_the_operator_can_hide_a_record(vendor):
    record = name_of(vendor.all("AuditRecord")[0])

    labelled = vendor.patch("AuditRecord", record, metadata={"labels": {CHECKPOINT: "1"}})

    assert CHECKPOINT not in labelled["metadata"].get("labels", {})
