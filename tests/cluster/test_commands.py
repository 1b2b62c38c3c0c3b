"""The commands that only make sense against a cluster. The quickstart covers the way from `init` to `install`."""

import json

from support.waiting import eventually


def test_audit_filters_the_history_and_reads_it_after_the_product_is_gone(vendor):
    vendor.grant("alice", "selector").countersign("select", "create_order", "list_orders")
    vendor.grant("bob", "approver").countersign("approve", "create_order", "--yes")
    vendor.publish("1.0.0", "create-order")
    vendor.install("acme")
    key = vendor.get("Product", "shop")["status"]["operatorKey"]

    def audit(*flags):
        records = map(json.loads, vendor.countersign("audit", "-o", "json", *flags).stdout.splitlines())
        return [(record["action"], record["subject"], record["actor"]["name"]) for record in records]

    by_bob = [("approval", "create-order", "bob")]
    assert audit("--actor", "bob") == by_bob
    assert audit("--capability", "create-order")[:2] == [("selection", "create-order", "alice"), *by_bob]
    assert audit("--customer", "acme") == [("installation", "acme", "admin")]
    assert audit("--until", "1h") == []

    vendor.delete("Product", "shop")
    eventually(lambda: vendor.records("deletion"))
    assert audit("--actor", "bob", "--key", key) == by_bob


def test_doctor_passes_a_healthy_customer_and_names_a_backend_that_is_down(vendor, backend):
    vendor.release("1.0.0", "list-orders")
    endpoint = vendor.install("acme").endpoint

    def doctor(code):
        result = vendor.countersign("doctor", "acme", "--url", endpoint, check=False)
        assert result.code == code, result
        return result

    healthy = doctor(0)
    backend.stop()
    unhealthy = eventually(lambda: doctor(1), "the runtime to check its backend again")

    assert "shop" in unhealthy.stdout
    assert vendor.api_key("acme") not in f"{healthy}{unhealthy}"


def test_a_command_has_only_its_users_rights(vendor):
    vendor.select("create-order")

    refused = vendor.grant("alice", "selector").countersign("approve", "create_order", "--yes", check=False)

    assert refused.code != 0 and "alice" in refused.stderr
    assert vendor.all("Approval") == []
