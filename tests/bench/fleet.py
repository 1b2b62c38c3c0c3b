"""The operator with all of GitHub, ten packages and a hundred customers, each step beside Kubernetes' own floor.

tests/with-cluster pytest -s tests/bench/fleet.py
"""

import gzip
import json
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.load import cpu_seconds
from bench.report import report
from support import Json
from support.backend import Backend, Reply
from support.cluster import Cluster
from support.corpus import corpus
from support.kube import Kube, manifest, name_of
from support.manifests import resource
from support.namespace import Namespace, condition
from support.processes import run
from support.runtime import memory_mib
from support.vendor import Vendor, approval, installation, package
from support.waiting import eventually

CUSTOMERS = int(os.environ.get("CUSTOMERS", "100"))
WRITERS = 32
PATIENCE = 900
IDLE_SECONDS = 60


def seconds(*steps: Callable[[], object]) -> float:
    started = time.monotonic()
    for step in steps:
        step()
    return time.monotonic() - started


def create_all(kube: Kube, items: list[Json]) -> None:
    with ThreadPoolExecutor(WRITERS) as writers:
        list(writers.map(kube.create, items))


def await_approved(vendor: Vendor, count: int) -> None:
    def approved() -> bool:
        return vendor.get("Product", "github")["status"].get("approved") == count

    eventually(approved, f"{count} approved", PATIENCE, interval=0.02)


def plain_kind() -> None:
    """A custom resource with no webhook and no controller: what the API server alone takes."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": "Plain", "plural": "plains"}
    spec = {"group": "bench.test", "scope": "Namespaced", "names": names, "versions": [version]}
    Kube().apply(manifest("CustomResourceDefinition", "plains.bench.test", spec=spec))
    run("kubectl", "wait", "--for=condition=Established", "crd/plains.bench.test")


def select_and_approve(vendor: Vendor, floor: Namespace, operations: list[Json]) -> tuple[list[str], list[Json]]:
    selections = [
        resource("Capability", each["name"].replace("_", "-"), source="github", operation=each["name"])
        for each in operations
    ]
    approvals = [
        approval(name_of(selection), each["fingerprint"])
        for selection, each in zip(selections, operations, strict=True)
        if each["risk"] != "read"
    ]
    plain_kind()
    plain = [{**item, "apiVersion": "bench.test/v1", "kind": "Plain"} for item in selections + approvals]
    floor_seconds = seconds(lambda: create_all(floor, plain))
    ours = seconds(lambda: create_all(vendor, selections + approvals), lambda: await_approved(vendor, len(selections)))
    print(f"  {len(plain)} plain writes took {floor_seconds:.1f} s, and the decisions {ours:.1f} s")
    report("selecting and approving all of GitHub, against plain writes", ours / floor_seconds, 4)
    return [name_of(selection) for selection in selections], approvals


def single_approvals(vendor: Vendor, approvals: list[Json]) -> None:
    def visible(decision: Json) -> float:
        name = decision["spec"]["capability"]
        vendor.delete("Approval", name_of(decision))
        vendor.await_reason("Capability", name, "AwaitingApproval")
        started = time.monotonic()
        vendor.create(approval(name, decision["spec"]["fingerprint"]))
        eventually(lambda: condition(vendor.get("Capability", name))["status"] == "True", name, interval=0.005)
        return time.monotonic() - started

    times = [visible(decision) for decision in approvals[:100]]
    print(f"  the median approval took {statistics.median(times):.3f} s")
    report("one Approval to its status, 99th percentile", statistics.quantiles(times, n=100)[98], 0.5, "s")


def await_deployments(namespace: Namespace) -> None:
    def ready() -> bool:
        table = namespace.kubectl("get", "deployments", "--no-headers").stdout
        return table.count(" 1/1 ") == CUSTOMERS

    eventually(ready, "the Deployments", PATIENCE, interval=1)


def customers(vendor: Vendor, floor: Namespace) -> None:
    """The bare Deployments run the same pod, so the ratio is what the operator and the other objects add."""
    vendor.apply(installation("model", "1.0.9"))
    vendor.await_serving("model", "1.0.9")
    model = vendor.get("Deployment", "model")["spec"]["template"]
    for kind, name in [(k, name_of(item)) for k in ("ConfigMap", "Secret") for item in vendor.all(k)]:
        if name in json.dumps(model):
            content = {key: value for key, value in vendor.get(kind, name).items() if key in ("data", "binaryData")}
            floor.apply(manifest(kind, name, **content))
    vendor.delete("Installation", "model")

    def bare(name: str) -> Json:
        template = {**model, "metadata": {**model["metadata"], "labels": {"app": name}}}
        return manifest("Deployment", name, spec={"selector": {"matchLabels": {"app": name}}, "template": template})

    def all_serving() -> bool:
        return vendor.kubectl("get", "installations", "--no-headers").stdout.count(" Serving ") == CUSTOMERS

    names = [f"customer{number}" for number in range(CUSTOMERS)]
    floor_seconds = seconds(lambda: create_all(floor, [bare(name) for name in names]), lambda: await_deployments(floor))
    floor.kubectl("delete", "deployments,plains", "--all", "--wait=false", timeout=PATIENCE)
    eventually(lambda: not floor.all("Pod"), "the bare pods to go", PATIENCE, interval=2)
    installations = [installation(name, "1.0.9") for name in names]
    ours = seconds(lambda: create_all(vendor, installations), lambda: eventually(all_serving, "", PATIENCE, interval=1))
    print(f"  {CUSTOMERS} bare Deployments took {floor_seconds:.1f} s, and as many customers {ours:.1f} s")
    report("customers ready, against bare Deployments", ours / floor_seconds, 1.5)


def leader_pid(cluster: Cluster) -> int:
    container = cluster.leader()["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    tasks = run("ctr", "-n", "k8s.io", "tasks", "ls").stdout.splitlines()
    return int(next(line.split()[1] for line in tasks if line.startswith(container)))


def idle(cluster: Cluster, vendor: Vendor) -> None:
    pid = leader_pid(cluster)
    time.sleep(10)
    cpu, writes = cpu_seconds(pid), len(cluster.operator_writes(vendor.name))
    time.sleep(IDLE_SECONDS)
    report("idle: share of a core", (cpu_seconds(pid) - cpu) / IDLE_SECONDS * 100, 1, "%")
    report("idle: writes", len(cluster.operator_writes(vendor.name)) - writes, 0, "")
    report("idle: the leader's resident memory", memory_mib(pid), 150, "MiB")


def drift(vendor: Vendor, backend: Backend, description: Json, approved: int) -> None:
    operations = [each for item in description["paths"].values() for each in item.values() if "operationId" in each]
    for each in operations[:300]:
        each.setdefault("parameters", []).append({"name": "tenant", "in": "query", "schema": {"type": "string"}})
    backend.on("GET", "/drifted.json", Reply.json(description))
    moved = {"openapi": {"url": f"{backend.url}/drifted.json"}}
    took = seconds(lambda: vendor.patch("Source", "github", spec=moved), lambda: await_approved(vendor, approved - 300))
    report("fetching a description that revokes 300, to their statuses", took, 10, "s")


@pytest.mark.timeout(3600)
def test_the_operator_at_fleet_scale(
    cluster: Cluster, new_namespace: Callable[[], Namespace], backend: Backend
) -> None:
    vendor, floor = Vendor(new_namespace().name), new_namespace()
    description = json.loads(gzip.decompress(corpus("github-new.json.gz").read_bytes()))
    backend.on("GET", "/github.json", Reply.json(description))
    location = {"url": f"{backend.url}/github.json"}
    vendor.apply(
        resource("Product", "github"), resource("Source", "github", openapi=location, backend={"url": backend.url})
    )
    vendor.await_condition("Source", "github")
    operations = json.loads(vendor.countersign("operations", "-o", "json").stdout)["operations"]
    print()

    names, approvals = select_and_approve(vendor, floor, [each for each in operations if not each["unsupported"]])
    single_approvals(vendor, approvals)
    for number in range(10):
        vendor.create(package(f"1.0.{number}", *names[9 - number :]))
        vendor.await_condition("Package", f"v1.0.{number}")
    customers(vendor, floor)
    drift(vendor, backend, description, len(names))
    idle(cluster, vendor)
