"""What `serve`, `rollout` and `doctor` do with a directory."""

import json
import re
import stat

import pytest

from support.backend import Reply
from support.binary import binary, countersign
from support.directory import contents, status
from support.manifests import resource, shop
from support.mcp import Mcp
from support.network import free_port
from support.processes import run
from support.tools import require
from support.waiting import eventually


def api_key(product):
    return (product.dir / ".countersign/local/acme/secrets/acme-api-key/token").read_text()


def test_the_generated_key_is_private_shared_by_two_servers_and_ends_with_the_customer(product, backend, spawn):
    product.ship(shop(), backend.url)
    servers = [spawn(binary(), "serve", "--dir", product.dir, "--listen", "127.0.0.1:0") for _ in range(2)]
    local = product.dir / ".countersign/local"

    for server in servers:
        endpoint = server.wait_until(lambda s=server: re.search(r"http://\S+/mcp", s.stderr), "the endpoint")[0]
        assert len(Mcp(endpoint, api_key(product)).tools()) == 5
        refused = Mcp(endpoint).send("tools/list")
        assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, 'Bearer realm="countersign"')
        assert api_key(product) not in server.output
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in local.rglob("*token"))
    assert stat.S_IMODE(local.stat().st_mode) == 0o700
    run(require("git"), "init", "-q", cwd=product.dir)
    assert "local" not in run("git", "status", "--porcelain", "--untracked-files=all", cwd=product.dir).stdout

    assert [server.terminate() for server in servers] == [0, 0]
    product.run("uninstall", "acme")
    assert {path.name.partition(".")[0] for path in (local / "acme").iterdir()} == {"store"}


@pytest.mark.parametrize("policy", ["Retain", "Delete"])
def test_a_former_customers_rows_follow_the_deletion_policy_and_a_namesake_inherits_nothing(product, backend, policy):
    product.ship(shop(), backend.url).patch("Installation", deletionPolicy=policy)
    first = product.serve(auth=True)
    old_key = api_key(product)
    order = ["create_order", "--params", '{"item":"tea"}', "--mode", "live", "--idempotency-key", "first"]
    countersign("tools", "run", *order, "--url", first.url, "--token", old_key)

    product.run("uninstall", "acme")
    eventually(lambda: first.mcp(old_key).send("tools/list").status_code in (401, 403), "the key to end", timeout=30)
    first.process.terminate()
    assert (product.dir / ".countersign/local/acme/store.sqlite").exists() == (policy == "Retain")

    product.run("install", "acme", "--package", "1.0.0")
    second = product.serve(auth=True)
    assert api_key(product) != old_key
    assert countersign("runs", "export", "--url", second.url, "--token", api_key(product)).stdout == ""


@pytest.mark.parametrize("given_as", ["credential", "secret", "manifest"])
def test_a_credential_comes_from_a_flag_or_a_manifest(product, backend, given_as):
    product.ship(shop(), backend.url, "--auth", "bearer")
    if given_as != "credential":
        product.run("install", "acme", "--package", "1.0.0", "--secret", "shop=acme-shop")
    missing = product.run("serve", "--listen", "127.0.0.1:0", check=False)
    file = product.file("sesame\n")
    flags = {"credential": ["--credential", f"shop={file}"], "secret": ["--secret", f"acme-shop={file}"]}
    if given_as == "manifest":
        metadata = {"name": "acme-shop"}
        product.add({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": "sesame"}})

    product.serve(*flags.get(given_as, [])).mcp().call("list_orders")

    assert (missing.code, bool(re.search("--credential|--secret acme-shop=", missing.stderr))) == (1, True)
    assert backend.last.headers["authorization"] == "Bearer sesame"


def test_a_block_reaches_a_running_server_and_can_be_lifted_by_either_name(product, backend):
    mcp = product.ship(shop(), backend.url).serve().mcp()

    product.run("block", "create_order", "--reason", "It double-charges")
    eventually(lambda: "create_order" not in mcp.tools(), "the block")
    product.run("unblock", "create-order")

    eventually(lambda: "create_order" in mcp.tools(), "the tool's return")


def test_a_block_applies_whichever_file_it_is_in(product, backend):
    product.ship(shop(), backend.url)
    with (product.dir / "capability-get-order.yaml").open("a") as file:
        file.write(f"---\n{json.dumps(resource('Block', 'stop', tool='get-order', reason='It leaks'))}\n")

    assert "get_order" not in product.serve().mcp().tools()


def test_manifests_that_no_command_has_seen_are_served(product, backend):
    description = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "api"}}
    product.add(
        description | {"data": {"shop.graphql": "type Query { stock: Int }"}},
        resource("Product", "shop"),
        resource(
            "Source",
            "shop",
            graphql={"configMapRef": {"name": "api", "key": "shop.graphql"}},
            backend={"url": backend.url},
        ),
        resource("Capability", "stock", source="shop", operation="stock"),
        resource("Package", "first", version="1.0.0", capabilities=["stock"]),
        resource("Installation", "acme", package="first"),
    )

    assert list(product.serve().mcp().tools()) == ["stock"]


def test_a_rollout_moves_customers_in_waves_and_stops_at_one_that_cannot_move(product, backend):
    product.ship(shop(), backend.url).run("uninstall", "acme")
    product.patch("Capability", "create-order", arguments={"item": {"from": "item"}})
    product.run("approve", "--all", "--yes")
    product.run("publish", "2.0.0")
    for number in range(20):
        values = {} if number == 12 else {"item": "tea"}
        customer = resource("Installation", f"c{number:02}", package="v1.0.0", values=values)
        customer["metadata"]["labels"] = {"ring": "canary" if number == 19 else "stable"}
        product.add(customer)

    def moved():
        return [int(name[1:]) for name, row in status(product, "installations").items() if row["package"] == "v2.0.0"]

    product.run("rollout", "2.0.0", "-l", "ring in (canary)")
    assert moved() == [19]

    for wave in range(1, 4):
        product.run("rollout", "2.0.0", "--batch", "4")
        assert moved() == [*range(4 * wave), 19]
    stopped = product.run("rollout", "2.0.0", "--batch", "4", check=False)
    assert (stopped.code, "Installation c12 (MissingValue)" in stopped.stderr) == (1, True), stopped
    assert moved() == [*range(12), 19]

    product.patch("Installation", "c12", values={"item": "tea"})
    product.run("rollout", "2.0.0", "--batch", "7")
    assert moved() == list(range(20))
    before = contents(product.dir)
    assert "already" in product.run("rollout", "2.0.0").stdout
    assert contents(product.dir) == before


def test_doctor_finds_a_healthy_customer_a_wrong_key_a_dead_backend_and_a_dead_endpoint(product, backend):
    product.ship(shop(), backend.url)

    def doctor(url, *flags):
        result = product.run("doctor", "acme", "--url", url, "-o", "json", *flags, check=False)
        assert api_key(product) not in result.stdout + result.stderr
        checks = result.json()["checks"]
        return result.code, [check["name"] for check in checks if check["result"] != "ok"]

    endpoint = product.serve(auth=True).endpoint
    assert doctor(endpoint) == (0, [])
    assert doctor(endpoint, "--token", "wrong") == (1, ["tools"])
    assert doctor(f"http://127.0.0.1:{free_port()}") == (1, ["endpoint"])
    backend.stop()
    assert doctor(product.serve(auth=True).endpoint) == (1, ["backend shop"])


def test_tools_run_says_when_a_result_is_one_page_of_several(product, backend):
    backend.on("GET", "/orders", Reply("[1, 2]", headers={"Link": '</orders?limit=4>; rel="next"'}))
    server = product.ship(shop(), backend.url).serve()

    ran = countersign("tools", "run", "list_orders", "--url", server.url)

    assert (ran.json(), '"next":{"limit":4}' in ran.stderr) == ([1, 2], True)
