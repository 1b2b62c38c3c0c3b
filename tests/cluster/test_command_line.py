"""The commands on a cluster: they wait for the operator, and fail in an object's own words."""

import json

from support.directory import drifted_shop
from support.kube import Kube
from support.manifests import shop
from support.processes import run
from support.tools import require
from support.waiting import eventually


def audit(namespace, *flags):
    return [json.loads(line) for line in namespace.countersign("audit", "-o", "json", *flags).stdout.splitlines()]


def test_each_command_leaves_what_the_next_one_needs(namespace, backend, tmp_path):
    file = tmp_path / "shop.json"
    file.write_text(json.dumps(shop()))
    init = ["init", file, "--backend", backend.url, "--name", "shop"]
    alice = namespace.grant("alice", "selector", "publisher").as_user("alice")
    bob = namespace.grant("bob", "approver").as_user("bob")

    namespace.countersign(*init)
    alice.countersign("select", "*")
    refused = alice.countersign("approve", "--all", "--yes", check=False)
    bob.countersign("approve", "--all", "--yes")
    alice.countersign("publish", "1.0.0")
    installed = alice.countersign("install", "acme", "--package", "1.0.0")

    assert (refused.code, 'User "alice" cannot create' in refused.stderr) == (1, True)
    assert namespace.get("Installation", "acme")["status"]["endpoint"] in installed.stdout
    assert namespace.api_key("acme") not in installed.stdout + installed.stderr
    assert len(namespace.mcp("acme").tools()) == 5
    checks = namespace.countersign("doctor", "acme", "-o", "json").json()["checks"]
    assert [(check["name"], check["result"]) for check in checks] == [
        (name, "ok") for name in ["installation", "endpoint", "auth", "tools", "backend shop"]
    ]

    file.write_text(json.dumps(drifted_shop()))
    namespace.countersign(*init, "--force")
    assert 'argument "quantity" became required' in bob.countersign("approve", "--all", "--yes").stdout
    assert len(namespace.all("Approval")) == 2
    assert {record["subject"] for record in audit(bob, "--actor", "bob")} == {"create-order", "delete-order"}

    lacking = namespace.countersign("install", "beta", "--package", "1.0.0", "--secret", "shop=absent", check=False)
    assert (lacking.code, "SecretNotFound" in lacking.stderr, "absent" in lacking.stderr) == (1, True, True)


def test_audit_shows_only_sealed_records_and_outlives_the_product(vendor):
    vendor.release("1.0.0", "list-orders")
    [record] = [item for item in vendor.all("AuditRecord") if item["spec"]["action"] == "publication"]
    record["spec"]["actor"]["name"] = "mallory"
    vendor.create(record | {"metadata": {"name": "forged"}})

    before = audit(vendor, "--action", "selection,approval,publication")
    vendor.delete("Product", "shop")

    assert [(item["action"], item["actor"]["name"]) for item in before] == [
        (action, "admin") for action in ["selection", "approval", "publication"]
    ]
    assert audit(vendor, "--action", "selection,approval,publication") == before


def test_a_restore_can_be_repeated_and_names_the_secrets_that_it_lacks(vendor, tmp_path):
    file, env = tmp_path / "shop.age", {"COUNTERSIGN_PASSPHRASE": "correct horse"}
    digest = vendor.release("1.0.0", "list-orders", "create-order")
    vendor.put_secret("own", token="sesame")
    vendor.install("acme", backends={"shop": {"secretRef": {"name": "own"}}})
    key, history = vendor.api_key("acme"), audit(vendor)
    vendor.countersign("backup", "-o", file, env=env)
    Kube().delete("Namespace", vendor.name)
    eventually(lambda: not Kube().exists("Namespace", vendor.name), "the namespace to go", timeout=180)

    wrong = vendor.countersign("restore", file, env={"COUNTERSIGN_PASSPHRASE": "wrong"}, check=False)
    restored = vendor.countersign("restore", file, env=env)
    again = vendor.countersign("restore", file, env=env)
    vendor.put_secret("own", token="sesame")

    assert (wrong.code, "passphrase does not open it" in wrong.stderr) == (1, True)
    assert "Secret own is missing" in restored.stderr
    assert "already had" in again.stdout
    assert vendor.await_serving("acme")["digest"] == digest
    assert set(vendor.mcp("acme", key).tools()) == {"list_orders", "create_order"}
    assert audit(vendor)[: len(history)] == history


def test_a_backup_to_an_age_key_opens_only_with_that_key(vendor, tmp_path):
    file, key, other = tmp_path / "shop.age", tmp_path / "backup.key", tmp_path / "other.key"
    for identity in (key, other):
        run(require("age-keygen"), "-o", identity)
    vendor.release("1.0.0", "list-orders")

    vendor.countersign("backup", "-o", file, "--recipient", run("age-keygen", "-y", key).stdout.strip())

    assert "another key" in vendor.countersign("restore", file, "--identity", other, check=False).stderr
    assert "already had" in vendor.countersign("restore", file, "--identity", key).stdout
