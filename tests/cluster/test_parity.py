"""The same manifests, good and bad, get the same states and the same refusals in a directory and on the cluster."""

import json
import shutil

from support.directory import audit, drifted_shop
from support.kube import APPLIED_KINDS, name_of
from support.manifests import merged, resource, shop
from support.namespace import PATIENCE, condition
from support.vendor import Vendor, approval, capability, description_map, installation, package, source
from support.waiting import eventually

URL = "http://127.0.0.1:1"
ANY_DIGEST = "sha256:" + "0" * 64
FILE = {"name": "description", "key": "openapi.json"}
BOTH_ROUTES = {"httpRoute": {"parentRefs": [{"name": "edge"}]}, "ingress": {}}
BOTH_STORES = {"volume": {"claimName": "data"}, "postgres": {"secretRef": {"name": "database"}}}


def with_metadata(**metadata):
    return merged(capability("list-orders"), {"metadata": metadata})


def defaults(**settings):
    return resource("Product", "shop", installationDefaults=settings)


# Each has words that both refusals have.
REFUSED = [
    (defaults(route=BOTH_ROUTES), "give exactly one of httpRoute and ingress"),
    (defaults(route={}), "give exactly one of httpRoute and ingress"),
    (defaults(store=BOTH_STORES), "give exactly one of volume and postgres"),
    (installation("acme", route=BOTH_ROUTES), "give exactly one of httpRoute and ingress"),
    (installation("acme", store={}), "give exactly one of volume and postgres"),
    (installation("acme.com"), "also a Service's"),
    (installation("9lives"), "also a Service's"),
    (installation("acme", replicas=-1), "-1"),
    (installation("acme", replicas=70000), "70000"),
    (installation("acme", maxRisk="some"), "some"),
    (installation("acme", suspend="true"), '"true"'),
    (installation("acme", route={"httpRoute": {"parentRefs": []}}), "parentRefs"),
    (installation("acme", backends={"shop": {"url": "ftp://shop"}}), "url"),
    (installation("acme", colour="blue"), "colour"),
    (source(URL, auth={"type": "header"}), "name"),
    (source(URL, auth={"type": "clientCredentials"}), "clientCredentials needs a tokenUrl"),
    (merged(source(URL), {"spec": {"mcp": {}}}), "give exactly one of openapi, mcp and graphql"),
    (merged(source(URL), {"spec": {"openapi": None}}), "give exactly one of openapi, mcp and graphql"),
    (merged(source(URL), {"spec": {"openapi": {"url": URL}}}), "give exactly one of url and configMapRef"),
    (merged(source(URL), {"spec": {"interval": "soon"}}), "Source"),
    (merged(source(URL), {"spec": {"backend": None}}), "backend"),
    (package("1.0.0"), "give capabilities, or a bundle in from"),
    (package("1.0", "list-orders"), "version"),
    (package("1.0.0", **{"from": {}}), "give exactly one of url and configMapRef"),
    (approval("create-order", "sha256:short"), "sha256"),
    (approval("create-order", ANY_DIGEST, reason="x" * 2049), "reason"),
    (resource("Block", "stop", tool="list_orders", reason=""), "reason"),
    (resource("Product", "shop", approval={"write": {"quorum": 0}}), "quorum"),
    (capability("list-orders", toolName="has space"), "toolName"),
    (with_metadata(name="Upper"), "metadata.name"),
    (with_metadata(labels={"ring": "very early"}), "very early"),
    (with_metadata(annotations={"a b": "c"}), "a b"),
    (with_metadata(annotations={"note": "x" * 300_000}), "metadata.annotations"),
    (with_metadata(lables={}), "lables"),
    (merged(description_map(shop()), {"data": {"a/b": ""}}), "a/b"),
]
ACCEPTED = [
    defaults(route={"ingress": {}}, store={"volume": {"claimName": "{name}"}}),
    installation("a", route=None, values={"anything": {"goes": [1]}}),
    installation("acme", resources={"limits": {"cpu": 1, "memory": "1Gi"}}),
    source(URL, auth={"type": "header", "name": "X-Key"}),
    package("1.0.0", **{"from": {"configMapRef": FILE}}),
    with_metadata(labels={"example.com/ring": ""}, annotations={"Example.com/Note": "any text"}),
]


def answers(product, namespace, item):
    """What each refuses the manifest with, or None."""
    shutil.rmtree(product.dir, ignore_errors=True)
    product.add(resource("Product", "shop"), description_map(shop()), source(URL), item)
    dry_run = ("create", "--dry-run=server", "-f", "-")
    results = product.run("plan", check=False), namespace.kubectl(*dry_run, stdin=json.dumps(item), check=False)
    return [result.stderr if result.code else None for result in results]


def test_both_refuse_the_same_manifests(product, namespace):
    said = [(words, answers(product, namespace, item)) for item, words in REFUSED]
    differing = [f"{words}: {both}"[:900] for words, both in said if not all(words in (it or "") for it in both)]
    assert not differing, "\n".join(differing)
    for item in ACCEPTED:
        assert answers(product, namespace, item) == [None, None], item


# A directory has no pods, so there an Installation is done once nothing is in its way.
DONE = {"Serving": "Accepted"}


class Both:
    """A directory and a namespace that are given the same steps."""

    def __init__(self, product, namespace):
        self.product, self.vendor = product, Vendor(namespace.name)

    def apply(self, *items):
        self.product.add(*items)
        self.vendor.apply(*items)
        return self.agreed()

    def delete(self, item):
        (self.product.dir / f"{item['kind'].lower()}-{name_of(item)}.yaml").unlink()
        self.product.run("select", "list_orders")
        self.vendor.delete(item["kind"], name_of(item))
        return self.agreed()

    def agreed(self):
        """Every object's reason, fingerprint and digest, once the cluster has those of the directory."""
        report = self.product.run("status", "-o", "json", check=False).json()
        lists = {kind: report[kind.lower().replace("y", "ie") + "s"] for kind in APPLIED_KINDS}
        expected = {
            f"{kind} {row['name']}": (row["reason"], row.get("fingerprint"), row.get("digest"))
            for kind, rows in lists.items()
            for row in rows
        }

        def state(item):
            reason, status = condition(item).get("reason"), item["status"]
            fingerprint = status.get("fingerprint") if item["kind"] == "Capability" else None
            return DONE.get(reason, reason), fingerprint, status.get("digest") if item["kind"] == "Package" else None

        def agrees():
            items = (item for kind in APPLIED_KINDS for item in self.vendor.all(kind))
            assert {f"{item['kind']} {name_of(item)}": state(item) for item in items} == expected
            return True

        eventually(agrees, "the cluster to agree with the directory", PATIENCE)
        return {name: reason for name, (reason, _, _) in expected.items()}


def test_both_come_to_the_same_states_and_the_same_history(product, namespace, backend):
    both = Both(product, namespace)
    policy = resource("Product", "shop", approval={"destructive": {"users": ["nobody"]}})
    both.apply(policy, description_map(shop()), source(backend.url))
    reasons = both.apply(
        *map(capability, ["list-orders", "create-order", "delete-order"]),
        capability("get-order", arguments={"id": {"from": "order"}}),
        capability("typo", operation="lst_orders"),
        capability("orphan", source="other"),
        capability("bad-argument", operation="get_my_profile", arguments={"absent": {"value": 1}}),
        capability("stale", operation="get_my_profile", toolName="stale", fingerprint=ANY_DIGEST),
        # Writes, because the cluster could approve the first of two reads before the second arrives.
        capability("twin-a", operation="create_order", toolName="twin"),
        capability("twin-b", operation="create_order", toolName="twin"),
    )
    write, destructive = (approval(name, both.vendor.fingerprint(name)) for name in ["create-order", "delete-order"])
    seen = set(reasons.values())
    for step in [
        [write, destructive, approval("create-order", ANY_DIGEST), approval("absent", ANY_DIGEST)],
        [
            package("1.0.0", "list-orders", "create-order", "get-order"),
            package("1.1.0", "delete-order"),
            package("1.2.0", "list-orders", digest=ANY_DIGEST),
            package("1.3.0", **{"from": {"configMapRef": FILE}}),
        ],
        [
            installation("acme", values={"order": 1}),
            installation("no-value"),
            installation("early", "9.0.0"),
            installation("no-host", values={"order": 2}, route={"ingress": {}}),
            installation("asked", values={"order": 3}, requireConsent=True),
        ],
        [resource("Block", "stop", tool="create_order", reason="It leaks")],
        [merged(package("1.0.0", "list-orders"), {"metadata": {"name": "again"}})],
        [description_map(drifted_shop())],
        [description_map("{")],
        [description_map(shop())],
    ]:
        reasons = both.apply(*step)
        seen |= set(reasons.values())
    assert reasons["Capability create-order"] == "Revoked"
    both.delete(write)
    both.delete(destructive)
    assert both.apply(approval("create-order", write["spec"]["fingerprint"]))["Capability create-order"] == "Approved"

    def history(where):
        # Only a cluster sees the deletion of an Approval that never counted.
        records = (record for record in audit(where) if record["action"] != "deletion")
        return sorted((record["action"], record["subject"], record.get("fingerprint", "")) for record in records)

    assert history(both.vendor) == history(product)
    assert seen >= {
        *("UnknownOperation", "SourceNotReady", "InvalidCuration", "FingerprintMismatch", "ToolNameClash"),
        *("AwaitingApproval", "PolicyRefused", "CapabilityNotReady", "Revoked", "DiscoveryFailed"),
        *("Frozen", "CapabilitiesNotApproved", "DigestMismatch", "BundleRefused", "VersionTaken"),
        *("MissingValue", "PackageNotReady", "InvalidSettings", "AwaitingConsent"),
    }
