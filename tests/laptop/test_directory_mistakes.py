"""Each mistake in a directory names its cause and its remedy, and loses nothing."""

import base64
import json
import os
import random
import shutil
from pathlib import Path

import pytest

from support.backend import Reply
from support.binary import binary, countersign
from support.directory import contents, drifted_shop, status
from support.manifests import resource, shop
from support.network import free_port
from support.processes import run
from support.tools import require


@pytest.fixture
def shipped(product, backend):
    return product.ship(shop(), backend.url)


@pytest.mark.parametrize(
    ("command", "cause", "remedy"),
    [
        (["select", "list_odrers"], "no operation list_odrers", "countersign operations"),
        (["select", "zz*"], "no operation matches zz*", "countersign operations"),
        (["approve", "nothing", "--yes"], "no Capability nothing", "countersign select"),
        (["withdraw", "list_orders"], "its selection approves it", "countersign deselect"),
        (["install", "beta", "--package", "2.0.0"], "no Package 2.0.0", "countersign publish 2.0.0"),
        (["install", "acme.com", "--package", "1.0.0"], "also a Service's", "lower-case letters"),
        (["install", "../up", "--package", "1.0.0"], "also a Service's", "lower-case letters"),
        (["install", "b", "--package", "1.0.0", "--secret", "shpo=x"], "Source shpo", "calls shop"),
        (["install", "b", "--package", "1.0.0", "--label", "ring=very early"], "ring=very early", "letters"),
        (["select", "/"], "but a file", "in quotes"),
        (["uninstall", "acne"], "no Installation acne", "only acme"),
        (["block", "creat_order", "--reason", "x"], "a tool named creat_order", "spelling"),
        (["serve", "--installation", "beta"], "choose a customer", "acme"),
        (["serve", "--no-auth", "--listen", "0.0.0.0:0"], "loopback", "127.0.0.1"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistaken_command_writes_nothing(shipped, command, cause, remedy):
    before = contents(shipped.dir)

    refused = shipped.run(*command, check=False)

    assert (refused.code, cause in refused.stderr, remedy in refused.stderr) == (1, True, True), refused
    assert contents(shipped.dir) == before


def test_a_broken_description_leaves_the_last_catalog_and_every_approval(shipped):
    file = shipped.dir / "configmap-shop-description.yaml"
    [config_map] = shipped.objects("ConfigMap")
    [(key, whole)] = config_map["binaryData"].items()
    config_map["binaryData"][key] = base64.b64encode(base64.b64decode(whole)[:100]).decode()
    file.write_text(json.dumps(config_map))

    source = status(shipped, "sources")["shop"]

    assert (source["reason"], "cut short" in source["message"]) == ("DiscoveryFailed", True)
    assert all(row["ready"] for row in status(shipped).values())
    assert len(shipped.serve().mcp().tools()) == 5
    assert shipped.run("plan", check=False).code == 2


def test_an_unreachable_url_loses_nothing_and_serving_never_asks_it(product, backend):
    backend.on("GET", "/openapi.json", Reply.json(shop()))
    product.ship(f"{backend.url}/openapi.json", backend.url)
    backend.on("GET", "/openapi.json", Reply.json({}, 503))

    warned = product.run("status")
    assert "503" in warned.stderr
    assert all(row["ready"] for row in status(product).values())

    backend.requests.clear()
    product.run("plan")
    assert len(product.serve().mcp().tools()) == 5
    assert backend.requests == []


@pytest.mark.parametrize("description", ["broken", "unreachable", "huge"])
def test_init_that_fails_leaves_no_directory(product, backend, description):
    noise = random.Random(1).randbytes(1_200_000).hex()
    given, said = {
        "broken": (product.file('{"openapi": "3.0.3", "paths": {', ".json"), "not valid JSON"),
        "unreachable": (f"http://127.0.0.1:{free_port()}/openapi.json", "DiscoveryFailed"),
        "huge": (product.file(json.dumps(shop() | {"x-noise": noise}), ".json"), "give its URL instead"),
    }[description]

    refused = product.run("init", given, "--backend", backend.url, check=False)

    assert (refused.code, said in refused.stderr) == (1, True), refused
    assert not product.dir.exists()


def test_init_replaces_nothing_without_force_and_keeps_other_settings_with_it(product, backend):
    file = product.file(json.dumps(shop()), ".json")
    countersign("init", file, "--backend", backend.url, "--dir", product.dir)
    product.patch("Source", "shop", interval="1h")
    before = contents(product.dir)

    assert "unchanged" in product.run("init", file, "--backend", backend.url).stdout
    file.write_text(json.dumps(drifted_shop()))
    refused = product.run("init", file, "--backend", backend.url, check=False)
    assert (refused.code, "--force" in refused.stderr) == (1, True)
    assert contents(product.dir) == before

    product.init(drifted_shop(), backend.url, "--force")
    assert product.objects("Source")[0]["spec"]["interval"] == "1h"
    assert len(product.objects("ConfigMap")[0]["binaryData"]) == 1
    archives = contents(product.dir / ".countersign/archives")
    assert not any(archives[Path(name).name] for name in before if name.endswith(".zst"))


def test_init_in_a_clone_of_another_name_replaces_the_source_and_adds_none(shipped, backend):
    clone = shutil.copytree(shipped.dir, shipped.folder / "clone")
    file = shipped.file(json.dumps(drifted_shop()), ".json")

    countersign("init", file, "--backend", backend.url, "--force", "--dir", clone)

    report = countersign("status", "--dir", clone, "-o", "json").json()
    assert [row["name"] for row in report["sources"]] == ["shop"]
    assert [row["name"] for row in report["capabilities"] if row["reason"] == "Revoked"] == ["create-order"]


def test_the_folder_above_a_product_is_not_taken_for_it(shipped):
    before = contents(shipped.folder)

    refused = countersign("publish", "2.0.0", "--dir", shipped.folder, check=False)

    assert (refused.code, f"use --dir {shipped.dir}" in refused.stderr) == (1, True)
    assert contents(shipped.folder) == before


def test_a_read_only_directory_can_be_looked_at_but_not_changed(shipped):
    shipped.add(resource("Block", "stop", tool="get_order", reason="It leaks"))
    as_anybody = [require("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    run("chmod", "-R", "a-w", shipped.dir)

    looked = run(*as_anybody, binary(), "status", "--dir", shipped.dir, check=False)
    changed = run(*as_anybody, binary(), "withdraw", "create_order", "--dir", shipped.dir, check=False)

    run("chmod", "-R", "u+w", shipped.dir)
    assert (looked.code, "it blocks get_order" in looked.stdout, "unrecorded" in looked.stderr) == (0, True, True)
    assert (changed.code, "Permission denied" in changed.stderr.splitlines()[-1]) == (1, True)


def test_a_value_that_no_argument_takes_gets_a_warning(shipped):
    assert "takes the value ogr" in shipped.run("install", "acme", "--package", "1.0.0", "--value", "ogr=a").stderr


def test_a_wrong_fingerprint_and_an_unknown_operation_each_say_what_to_do(product, backend):
    product.init(shop(), backend.url).run("select", "create_order")
    product.add(
        resource("Approval", "stale", capability="create-order", fingerprint="sha256:" + "0" * 64),
        resource("Capability", "typo", source="shop", operation="lst_orders"),
    )

    capabilities = status(product)

    assert status(product, "approvals")["stale"]["reason"] == "FingerprintMismatch"
    assert "countersign approve create-order" in capabilities["create-order"]["message"]
    assert "has no operation lst_orders; `countersign operations`" in capabilities["typo"]["message"]


def test_serving_a_missing_package_names_it(shipped):
    shipped.patch("Installation", package="v9.0.0")

    refused = shipped.run("serve", "--listen", "127.0.0.1:0", check=False)

    assert (refused.code, "there is no Package v9.0.0" in refused.stderr) == (1, True)


def test_an_altered_package_is_not_served(shipped):
    digest = status(shipped, "packages")["v1.0.0"]["digest"].removeprefix("sha256:")
    (shipped.dir / f".countersign/archives/{digest}.zst").write_bytes(b"altered")

    refused = shipped.run("serve", "--listen", "127.0.0.1:0", check=False)

    assert (refused.code, "never refreezes" in refused.stderr) == (1, True)


def test_discovery_needs_only_its_own_token_where_customers_exchange_theirs(product, backend):
    backend.on("GET", "/openapi.json", Reply.json(shop()))
    product.init(f"{backend.url}/openapi.json", backend.url, "--auth", "bearer")
    product.add({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}, "stringData": {"token": "sesame"}})
    exchange = {"tokenExchange": {"tokenUrl": f"{backend.url}/token"}}
    product.patch("Source", discoverySecretRef={"name": "own"}, backend={"identity": exchange})

    assert status(product, "sources")["shop"]["reason"] == "Discovered"
    assert backend.last.headers["authorization"] == "Bearer sesame"
