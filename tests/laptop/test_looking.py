"""A command that only looks at a directory destroys nothing, whatever an editor or Git is in the middle of."""

import re
from contextlib import contextmanager

import pytest

from support.backend import Reply
from support.directory import audit, contents, status
from support.gitops import require_quantity
from support.manifests import merged, openapi, operation, resource, shop
from support.vendor import description_map, source
from support.waiting import eventually

LOOKS = [["status"], ["operations"], ["audit"], ["plan"], ["review", "acme"], ["approve", "nothing"]]


@contextmanager
def away(product, *patterns):
    """Takes the files away for a moment."""
    saved = {file: file.read_bytes() for pattern in patterns for file in product.dir.glob(pattern)}
    assert saved
    for file in saved:
        file.unlink()
    yield list(saved)
    for file, content in saved.items():
        file.write_bytes(content)


def api_key(product):
    return (product.dir / ".countersign/local/acme/secrets/acme-api-key/token").read_text()


@pytest.fixture
def shipped(product, backend):
    return product.ship(shop(), backend.url)


@pytest.mark.parametrize("content", [b"", b"\n", b"---\n", b"\xef\xbb\xbf", b"\0" * 64])
def test_an_empty_manifest_is_an_error(shipped, content):
    with away(shipped, "installation-*") as [file]:
        file.write_bytes(content)
        before = contents(shipped.dir)

        for command in [["status"], ["select", "*"], ["serve", "--listen", "127.0.0.1:0"]]:
            refused = shipped.run(*command, check=False)
            assert (refused.code, f"{file}: the file is empty" in refused.stderr) == (1, True)
        assert contents(shipped.dir) == before


def test_manifests_that_are_missing_for_a_moment_lose_nothing(shipped):
    shipped.patch("Installation", deletionPolicy="Delete")
    shipped.run("block", "get_order", "--reason", "It leaks")
    mcp = shipped.serve(auth=True).mcp(api_key(shipped))
    history = audit(shipped)

    def stored():
        return {name: content for name, content in contents(shipped.dir).items() if "sqlite" not in name}

    before = stored()
    for kind in ["installation", "approval", "capability", "source", "configmap", "package", "block"]:
        with away(shipped, f"{kind}-*"):
            for command in LOOKS:
                shipped.run(*command, check=False)
            assert audit(shipped) == history, kind
        assert stored() == before, kind

    assert all(row["ready"] for row in status(shipped).values())
    assert len(mcp.tools()) == 4


def test_a_frozen_package_outlives_a_moment_without_its_record(shipped):
    archives = contents(shipped.dir / ".countersign/archives")

    with away(shipped, "package-*", ".countersign/records/publication-*"):
        shipped.run("status")

    assert contents(shipped.dir / ".countersign/archives") == archives


def test_a_revocation_and_a_block_are_kept_while_another_manifest_is_missing(gitops_example):
    product = gitops_example
    mcp = product.serve("--installation", "acme").mcp()

    with away(product, "customers/installation-globex.yaml"):
        require_quantity(product)
        product.add(resource("Block", "stop", tool="list_orders", reason="It leaks"))
        assert "missing of Installation globex" in product.run("status").stderr

    assert [record["subject"] for record in audit(product, "--action", "revocation,uninstallation")] == ["create-order"]
    eventually(lambda: list(mcp.tools()) == ["create_order"], "the block")


@pytest.mark.parametrize("command", ["uninstall acme", "install acme --package 1.0.0", "select list_orders"])
def test_a_command_that_writes_records_a_deletion_and_ends_the_key(shipped, command):
    mcp = shipped.serve(auth=True).mcp(api_key(shipped))
    (shipped.dir / "installation-acme.yaml").unlink()
    shipped.run("status", env={"USER": "looker"})

    shipped.run(*command.split(), env={"USER": "writer"})

    assert [record["actor"]["name"] for record in audit(shipped, "--action", "uninstallation")] == ["writer"]
    eventually(lambda: mcp.send("tools/list").status_code in (401, 403), "the key to end", timeout=30)


def test_a_record_that_does_not_parse_is_counted_by_audit_and_stops_every_decision(shipped):
    known = len(audit(shipped))
    damaged = next(shipped.dir.glob(".countersign/records/selection-*"))
    damaged.write_text(damaged.read_text().replace('"selection"', '"fromTheFuture"'))

    listed, refused = shipped.run("audit", "-o", "json"), shipped.run("publish", "2.0.0", check=False)

    assert len(listed.stdout.splitlines()) == known - 1
    assert f"left out 1 record that this release cannot read: {damaged}" in listed.stderr
    assert (refused.code, str(damaged) in refused.stderr) == (1, True)


@pytest.mark.parametrize("place", ["file", "url"])
def test_a_description_that_is_saved_short_is_not_adopted_until_somebody_accepts_it(product, backend, place):
    def describe(count):
        document = openapi({f"/{n}": {"get": operation(f"get_{n}")} for n in range(count)})
        backend.on("GET", "/openapi.json", Reply.json(document))
        product.add(description_map(document))

    describe(20)
    from_url = {"spec": {"openapi": {"configMapRef": None, "url": f"{backend.url}/openapi.json"}}}
    product.add(resource("Product", "shop"), merged(source(backend.url), from_url if place == "url" else {}))
    product.run("select", "*")

    describe(4)
    held = status(product, "sources")["shop"]
    assert (held["reason"], product.run("publish", "1.0.0", check=False).code) == ("OperationsMissing", 1)
    describe(20)
    assert all(row["ready"] for row in status(product).values())

    describe(4)
    [token] = re.findall(r"lost-\w+", held["message"])
    product.patch("Source", acceptRemoval=token)
    assert sum(row["reason"] == "Revoked" for row in status(product).values()) == 16
