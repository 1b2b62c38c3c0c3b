"""Random histories with faults, checked after each step against a model of the promises.

For a long run: MODEL_STEPS=2000 MODEL_SEED=2 tests/with-cluster pytest -s tests/cluster/test_model.py
"""

import os
import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from support.kube import name_of
from support.manifests import openapi, operation
from support.namespace import PATIENCE, condition, until_accepted
from support.vendor import Vendor, approval, capability, description_map, installation, package
from support.waiting import eventually

STEPS = int(os.environ.get("MODEL_STEPS", "60"))
SEED = int(os.environ.get("MODEL_SEED", "1"))
STEPS_BETWEEN_FAULTS = max(25, STEPS // 25)
KEPT_PACKAGES = 3

pytestmark = [pytest.mark.disruptive, pytest.mark.timeout(600 + 3 * STEPS)]


@dataclass
class Tool:
    """What the model knows of one operation. A version is its argument and its wording."""

    name: str
    method: str
    argument: str = "item"
    wording: str = "Plain"
    selected: bool = False
    # The decisions that stand, by Approval (or "pin" for a read's selection), with the wording that each approved.
    standing: dict[str, str] = field(default_factory=dict)
    approvals: list[str] = field(default_factory=list)

    def described(self):
        parameter = {"name": self.argument, "in": "query", "schema": {"type": "string"}}
        return {self.method: operation(self.name, summary=self.wording, parameters=[parameter])}

    def shipped(self):
        wordings = list(self.standing.values())
        return self.argument, self.wording if self.wording in wordings else wordings[-1]


class Run:
    def __init__(self, cluster, vendor, rng):
        self.cluster, self.vendor, self.rng = cluster, vendor, rng
        self.tools = [Tool("browse", "get"), Tool("order", "post"), Tool("discard", "delete")]
        self.decisions = Counter()
        self.withdrawn = []
        self.packages = {}
        self.published = 0
        self.serving = None
        self.is_broken = False

    def description(self):
        return openapi({f"/{tool.name}": tool.described() for tool in self.tools})

    def redescribe(self):
        self.is_broken = False
        self.vendor.describe(self.description())

    def change_a_contract(self, tool):
        tool.argument = {"item": "sku", "sku": "item"}[tool.argument]
        self.decisions["revocation"] += len(tool.standing)
        tool.standing.clear()
        self.redescribe()

    def reword(self, tool):
        tool.wording = {"Plain": "Fancy", "Fancy": "Plain"}[tool.wording]
        self.redescribe()

    def break_the_description(self, _):
        self.is_broken = True
        self.vendor.apply(description_map('{"openapi": "3.0.3", "paths": {'))

    def select(self, tool):
        if not tool.selected:
            tool.selected = True
            until_accepted(lambda: self.vendor.create(capability(tool.name)))
            self.decisions["selection"] += 1
            if tool.method == "get":
                tool.standing["pin"] = tool.wording
                self.decisions["approval"] += 1

    def deselect(self, tool):
        if tool.selected:
            tool.selected = False
            tool.standing.pop("pin", None)
            until_accepted(lambda: self.vendor.delete("Capability", tool.name))
            self.decisions["deselection"] += 1

    def approve(self, tool):
        if tool.selected and len(tool.approvals) < 4:
            decision = approval(tool.name, self.vendor.fingerprint(tool.name))
            until_accepted(lambda: self.vendor.create(decision))
            tool.standing[name_of(decision)] = tool.wording
            tool.approvals.append(name_of(decision))
            self.decisions["approval"] += 1

    def withdraw(self, tool):
        if tool.approvals:
            name = tool.approvals.pop(self.rng.randrange(len(tool.approvals)))
            # Deleting one that was revoked withdraws nothing.
            is_in_force = tool.standing.pop(name, None) is not None
            self.withdrawn.append((self.vendor.get("Approval", name), "Withdrawn" if is_in_force else "Revoked"))
            until_accepted(lambda: self.vendor.delete("Approval", name))
            self.decisions["withdrawal"] += is_in_force

    def replay_a_withdrawn_approval(self, _):
        if self.withdrawn:
            old, reason = self.rng.choice(self.withdrawn)
            copy = {**old, "metadata": {key: old["metadata"][key] for key in ("name", "annotations")}}
            until_accepted(lambda: self.vendor.create(copy))
            self.vendor.await_reason("Approval", name_of(old), reason)
            until_accepted(lambda: self.vendor.delete("Approval", name_of(old)))

    def publish(self, _):
        tools = [tool for tool in self.tools if tool.selected]
        if not tools:
            return
        self.published += 1
        version = f"1.0.{self.published}"
        until_accepted(lambda: self.vendor.create(package(version, *(tool.name for tool in tools))))
        if not all(tool.standing for tool in tools):
            self.vendor.await_reason("Package", f"v{version}", "CapabilitiesNotApproved")
            until_accepted(lambda: self.vendor.delete("Package", f"v{version}"))
            return
        digest = self.vendor.await_condition("Package", f"v{version}")["status"]["digest"]
        self.packages[version] = digest, {tool.name: tool.shipped() for tool in tools}
        self.decisions["publication"] += 1
        for old in [old for old in list(self.packages)[:-KEPT_PACKAGES] if old != self.serving]:
            until_accepted(lambda old=old: self.vendor.delete("Package", f"v{old}"))
            self.decisions["deletion"] += 1
            del self.packages[old]

    def install(self, _):
        version = self.packages and self.rng.choice(list(self.packages))
        if version and version != self.serving:
            until_accepted(lambda: self.vendor.apply(installation("acme", version)))
            self.decisions["upgrade" if self.serving else "installation"] += 1
            self.vendor.await_serving("acme", version)
            self.serving, self.client = version, self.vendor.mcp("acme")
            eventually(self.serves_its_package, f"version {version}")

    def serves_its_package(self):
        tools = self.client.tools().values()
        listed = {
            tool["name"]: (*(set(tool["inputSchema"]["properties"]) - {"_fields", "_part"}), tool["description"])
            for tool in tools
        }
        return listed == self.packages[self.serving][1]

    def fail(self, number):
        if number % 4 == 2:
            with self.cluster.api_server_stopped():
                assert not self.serving or self.serves_its_package()
            self.cluster.await_admission()
        else:
            self.cluster.crash(self.cluster.leader())

    def has_converged(self):
        reason = condition(self.vendor.get("Source", "shop")).get("reason")
        assert reason == ("DiscoveryFailed" if self.is_broken else "Discovered")
        ready = {name_of(item): condition(item).get("status") for item in self.vendor.all("Capability")}
        assert ready == {tool.name: str(bool(tool.standing)) for tool in self.tools if tool.selected}
        digests = {item["spec"]["version"]: item["status"].get("digest") for item in self.vendor.all("Package")}
        assert digests == {version: digest for version, (digest, _) in self.packages.items()}
        return not self.vendor.all("ConfigMap", "countersign.dev/role=departure")

    def has_recorded_each_decision_once(self):
        records = self.vendor.records()
        assert Counter(r["action"] for r in records if r["kind"] not in ("Product", "Source")) == +self.decisions
        assert {record["actor"]["name"] for record in records} <= {"admin", "countersign"}
        return True


def test_no_sequence_of_changes_and_faults_breaks_a_promise(cluster, namespace, backend):
    rng = random.Random(SEED)
    run = Run(cluster, Vendor(namespace.name), rng)
    run.vendor.open(backend.url, run.description())
    weights = {
        run.change_a_contract: 6,
        run.reword: 8,
        run.break_the_description: 2,
        run.select: 16,
        run.deselect: 3,
        run.approve: 26,
        run.withdraw: 14,
        run.replay_a_withdrawn_approval: 4,
        run.publish: 14,
        run.install: 2 if STEPS > 500 else 8,
    }

    for number in range(1, STEPS + 1):
        if number % STEPS_BETWEEN_FAULTS == 0:
            run.fail(number // STEPS_BETWEEN_FAULTS)
        (step,), tool = rng.choices(list(weights), list(weights.values())), rng.choice(run.tools)
        step(tool)
        moment = f"step {number}, {step.__name__} of {tool.name}"
        eventually(run.has_converged, moment, PATIENCE, interval=0.03)
        assert not run.serving or run.serves_its_package(), moment
        if number % 20 == 0 or number == STEPS:
            eventually(run.has_recorded_each_decision_once, f"the records after {moment}")

    print(dict(run.decisions))
    assert run.decisions["revocation"] and run.decisions["publication"], "the run was too tame to show anything"
