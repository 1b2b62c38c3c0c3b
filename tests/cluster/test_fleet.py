"""Twenty running customers. They take the whole machine."""

import pytest

from support.backend import Backend
from support.mcp import McpError
from support.namespace import temporary_namespace
from support.vendor import Vendor, installation
from support.waiting import eventually

pytestmark = [pytest.mark.disruptive, pytest.mark.timeout(600)]

CUSTOMERS = [f"customer-{number:02}" for number in range(20)]


@pytest.fixture(scope="module")
def fleet(cluster):
    with Backend() as backend, temporary_namespace() as namespace:
        vendor = Vendor(namespace.name).open(backend.url)
        vendor.release("1.0.0", "list-orders", "create-order")
        vendor.apply(*map(installation, CUSTOMERS))
        for customer in CUSTOMERS:
            vendor.await_serving(customer)
        yield vendor


def test_a_block_stops_a_tool_at_20_customers_before_the_command_returns_and_lifting_it_brings_it_back(fleet):
    clients = [fleet.mcp(customer) for customer in CUSTOMERS]

    fleet.countersign("block", "create_order", "--reason", "Orders are duplicated")

    for client in clients:
        assert list(client.tools()) == ["list_orders"]
        with pytest.raises(McpError):
            client.call("create_order", {"item": "tea"})

    fleet.countersign("unblock", "create_order")
    for client in clients:
        eventually(lambda client=client: client.call("create_order", {"item": "tea"}).json(), "the tool's return")


def test_rollout_moves_customers_in_waves_and_stops_at_one_that_fails(fleet):
    fleet.select("get-order", arguments={"id": {"from": "order"}})
    fleet.publish("2.0.0", "list-orders", "create-order", "get-order")
    lacks_the_value = CUSTOMERS[7]
    for customer in CUSTOMERS:
        if customer != lacks_the_value:
            fleet.patch("Installation", customer, spec={"values": {"order": 1}})
    for customer in CUSTOMERS:
        fleet.await_serving(customer)

    def serving():
        return [fleet.get("Installation", customer)["status"]["version"] for customer in CUSTOMERS]

    stopped = fleet.countersign("rollout", "2.0.0", "--batch", 5, check=False)

    assert stopped.code != 0 and lacks_the_value in stopped.stderr
    assert serving()[:5] == ["2.0.0"] * 5
    assert {fleet.get("Installation", customer)["spec"]["package"] for customer in CUSTOMERS[10:]} == {"v1.0.0"}
    assert fleet.mcp(lacks_the_value).call("list_orders").json() == {"ok": True}

    fleet.patch("Installation", lacks_the_value, spec={"values": {"order": 1}})
    fleet.countersign("rollout", "2.0.0", "--batch", 5)
    assert serving() == ["2.0.0"] * 20
