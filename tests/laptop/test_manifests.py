"""Manifests as people save them, and edits that leave the rest of a file alone."""

import json

import pytest
import yaml

from support.directory import contents, status
from support.manifests import resource, shop

LIST = resource("Capability", "list-orders", source="shop", operation="list_orders")
GET = resource("Capability", "get-order", source="shop", operation="get_order")
FOREIGN = {"apiVersion": "pkg.example.com/v1", "kind": "Package", "metadata": {"name": "x"}, "spec": {"y": 1}}
TWO = yaml.safe_dump_all([LIST, GET])

SAVED = {
    "documents.yaml": TWO.encode(),
    "short.yml": f"# ours\n---\n{TWO}...\n---\n# nothing\n--- # more\n{yaml.safe_dump(FOREIGN)}".encode(),
    "directive.yaml": f"%YAML 1.2\n---\n{TWO}".encode(),
    "notepad.yaml": TWO.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell.yaml": TWO.replace("\n", "\r\n").encode("utf-16"),
    "list.yaml": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [LIST, FOREIGN, GET]}).encode(),
    "list.json": json.dumps({"apiVersion": "v1", "kind": "List", "items": [LIST, GET]}, indent="\t").encode(),
    "stream.json": f"{json.dumps(LIST)}\n{json.dumps(GET)}\n".encode(),
    "team/reads.yaml": TWO.encode(),
    "empty-fields.yaml": TWO.replace("  source:", "  scopes:\n  source:").encode(),
    "exported.yaml": TWO.replace("spec:", "status: {risk: read}\nspec:").encode(),
}


@pytest.fixture
def started(product, backend):
    return product.init(shop(), backend.url)


@pytest.mark.parametrize("name", SAVED)
def test_manifests_are_read_and_edited_however_they_were_saved(started, name):
    file = started.dir / name
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(SAVED[name])
    (started.dir / "kustomization.yaml").write_text(f"resources: [{name}]\n")
    (started.dir / "README.md").write_text("# {{ not YAML\n")

    assert {name: row["ready"] for name, row in status(started).items()} == {"get-order": True, "list-orders": True}
    started.run("deselect", "list-orders")
    assert list(status(started)) == ["get-order"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("  source:", "  argumnets: {}\n  source:", "Capability list-orders: unknown field spec.argumnets"),
        ("  source:", "  arguments: {limit: {hiden: true}}\n  source:", "unknown field spec.arguments.limit.hiden"),
        ("  name:", "  label: {a: b}\n  name:", "unknown field metadata.label"),
        ("  source:", "  risk: low\n  source:", "spec.risk"),
        ("  source: shop\n", "", '"source" is a required property'),
        ("kind: Capability", "kind: Capabilty", "kind must be one of"),
        ("v1alpha1", "v1", "apiVersion must be countersign.dev/v1alpha1"),
        ("name: list-orders", "name: list_orders", "metadata.name must be lower-case"),
        ("name: list-orders", "name: get-order", "Capability get-order is also in"),
        ("operation: get_order", "operation: get_order\n  operation: x", "line 15"),
        ("---\n", "", "not valid YAML"),
    ],
)
def test_a_faulty_manifest_is_an_error_that_names_the_file_and_the_field(started, old, new, said):
    (started.dir / "ours.yaml").write_text(TWO.replace(old, new, 1))

    refused = started.run("status", check=False)

    assert (refused.code, "ours.yaml" in refused.stderr, said in refused.stderr) == (1, True, True), refused


def test_an_edit_leaves_the_other_documents_byte_for_byte(product, backend):
    product.ship(shop(), backend.url).run("publish", "1.1.0")
    head = "apiVersion: countersign.dev/v1alpha1\nkind: Installation\n"
    first, second, third = (
        f"---\n# {name} renews in May\n{head}metadata: {{ name: {name} }}\nspec:\n    package: 'v1.0.0'  # was v1.0.0\n"
        for name in ["beta", "gamma", "delta"]
    )
    file = product.dir / "customers.yaml"

    def saved(*documents):
        return "".join(documents).replace("\n", "\r\n").encode("utf-8-sig")

    file.write_bytes(saved(first, second, third))
    product.run("install", "gamma", "--package", "1.1.0")
    assert file.read_bytes() == saved(first, second.replace("'v1.0.0'", "'v1.1.0'"), third)

    product.run("install", "gamma", "--package", "1.1.0", "--surface", "catalog")
    assert file.read_bytes().startswith(saved(first, "---\n# gamma renews in May\n"))
    assert product.run("status").code == 0

    product.run("uninstall", "gamma")
    assert file.read_bytes() == saved(first, third)
    product.run("uninstall", "beta", "delta")
    assert not file.exists()


def test_a_new_object_goes_to_the_folder_of_its_kind(product, backend):
    product.ship(shop(), backend.url)
    (product.dir / "customers").mkdir()
    (product.dir / "installation-acme.yaml").rename(product.dir / "customers/acme.yaml")

    product.run("install", "beta", "--package", "1.0.0")

    assert (product.dir / "customers/installation-beta.yaml").exists()


def test_kubectl_sees_only_manifests_and_none_names_a_namespace(product, backend):
    product.ship(shop(), backend.url).serve(auth=True)

    read_by_kubectl = [name for name in contents(product.dir) if name.endswith((".yaml", ".yml", ".json"))]

    assert len(read_by_kubectl) == len(product.objects())
    assert not any("/" in name for name in read_by_kubectl)
    assert all(set(item["metadata"]) == {"name"} and "status" not in item for item in product.objects())


def test_sibling_files_go_into_the_config_map(product, backend):
    document = shop()
    body = document["paths"]["/orders"]["post"]["requestBody"]["content"]["application/json"]
    (product.folder / "schemas").mkdir()
    (product.folder / "schemas/order.yaml").write_text(yaml.safe_dump(body["schema"]))
    body["schema"] = {"$ref": "schemas/order.yaml"}

    product.init(document, backend.url)
    (product.folder / "schemas/order.yaml").unlink()

    listed = {item["name"]: item for item in product.run("operations", "-o", "json").json()["operations"]}
    assert set(listed["create_order"]["inputSchema"]["properties"]) == {"item", "quantity"}
