"""The API server accepts every manifest in the manual, field for field."""

import re

import yaml

from support.kube import KubeError
from support.manifests import API_VERSION, resource
from support.manual import PAGES, code_blocks
from support.vendor import capability, installation, package, source

# A block that shows only a `spec` has to fit one of these.
SMALLEST = [
    installation("acme"),
    resource("Product", "shop"),
    source("http://shop.example.test"),
    capability("list-orders"),
    package("1.0.0", "list-orders"),
]


def documents_in(page):
    for block in code_blocks(page, "yaml"):
        with_whole_hashes = re.sub(r"(sha256|ed25519):\w*…", r"\1:" + "0" * 64, block)
        yield from (item for item in yaml.safe_load_all(with_whole_hashes) if isinstance(item, dict))


def readings_of(document):
    if document.get("apiVersion") == API_VERSION and document["kind"] != "AuditRecord":
        return [{**document, "metadata": {"name": document["metadata"]["name"]}}]
    if list(document) != ["spec"]:
        return []
    readings = [{**item, "spec": item["spec"] | document["spec"]} for item in SMALLEST]
    return [*readings, *({**item, "spec": document["spec"]} for item in SMALLEST)]


def test_every_manifest_in_the_manual_passes_a_strict_dry_run(namespace):
    def refusal(item):
        try:
            namespace.request("POST", item["kind"], body=item, dryRun="All", fieldValidation="Strict")
        except KubeError as error:
            return str(error)

    shown = [(page, readings) for page in PAGES for item in documents_in(page) if (readings := readings_of(item))]
    refused = [f"{page.name}: {refusal(readings[0])}" for page, readings in shown if all(map(refusal, readings))]

    assert len(shown) > 10
    assert not refused, "\n".join(refused)
