"""A directory under Git: branches merge, and a revert does not make it forget what a cluster remembers."""

import json
import random
import shutil

import pytest

from support.backend import Reply
from support.binary import countersign
from support.directory import audit, contents, drifted_shop, redescribe, status
from support.git import Git
from support.gitops import require_quantity
from support.manifests import openapi, operation, resource, shop
from support.samples import SAMPLES


def approved(product):
    return {name for name, row in status(product).items() if row["ready"]}


def planned_revocations(product):
    planned = product.run("plan", "-o", "json", check=False)
    return planned.code, [item["name"] for item in planned.json()["revoked"]]


@pytest.mark.parametrize(
    "command",
    [
        "select get_order",
        "deselect list_orders",
        "approve delete_order --yes",
        "withdraw create_order",
        "publish 1.1.0",
        "install globex --package 1.0.0",
        "uninstall acme",
        "block create_order --reason leaks",
    ],
)
def test_one_decision_made_on_two_branches_merges(product, backend, command):
    product.init(shop(), backend.url).run("select", "list_orders", "create_order")
    product.release().run("select", "delete_order")
    git, known = Git(product.folder), len(audit(product))

    def make_as(user):
        return lambda: product.run(*command.split(), env={"USER": user})

    assert git.merge_both(make_as("second"), make_as("first")) == []

    # Each Approval is an object of its own. Any other decision is one, and is its first maker's.
    makers = {"first", "second"} if command.startswith("approve") else {"first"}
    assert {record["actor"]["name"] for record in audit(product)[known:]} == makers
    assert product.run("plan").code == 0
    assert git("status", "--porcelain").stdout == ""


def test_two_branches_that_fetched_different_descriptions_merge_and_the_later_counts(product, backend):
    # So large that Git would take each branch's catalog for the first one, renamed.
    noise = random.Random(1)
    padding = {f"/a{n}": {"get": operation(f"get_a{n}", summary=noise.randbytes(500).hex())} for n in range(500)}
    backend.on("GET", "/openapi.json", Reply.json(openapi(padding)))
    product.init(f"{backend.url}/openapi.json", backend.url)
    git = Git(product.folder)

    def select_new(name):
        document = openapi(padding | {f"/{each}": {"get": operation(f"list_{each}")} for each in {"early", name}})
        backend.on("GET", "/openapi.json", Reply.json(document))
        product.run("select", f"list_{name}")

    assert git.merge_both(lambda: select_new("late"), lambda: select_new("early")) == []

    assert product.run("plan", "-o", "json").json()["blocked"] == []


def test_one_version_published_on_two_branches_is_refused_until_one_of_them_goes(product, backend):
    product.init(shop(), backend.url).run("select", "list_orders")
    git = Git(product.folder)

    def publish_with(name):
        product.run("select", name)
        product.run("publish", "1.1.0")

    conflicts = git.merge_both(lambda: publish_with("get_order"), lambda: publish_with("get_my_profile"))
    assert conflicts == ["shop/package-v1.1.0.yaml"]
    git("checkout", "--ours", *conflicts)
    git.commit()

    for command in ["status", "plan"]:
        refused = product.run(command, check=False)
        assert (refused.code, "VersionTaken" in refused.stdout) == (1, True)

    [kept] = product.objects("Package")
    records = product.dir.glob(".countersign/records/publication-*")
    next(file for file in records if kept["spec"]["digest"] not in file.read_text()).unlink()
    git.commit()
    assert status(product, "packages")["v1.1.0"]["reason"] == "Frozen"


def test_a_folder_of_the_first_release_merges_too(product):
    shutil.copytree(SAMPLES / "shop", product.dir)
    git = Git(product.folder)

    def block():
        product.run("block", "create_order", "--reason", "It leaks")

    assert git.merge_both(block, block) == []
    assert approved(product) == {"create-order", "list-orders"}


@pytest.mark.parametrize("is_recorded", [True, False], ids=["recorded", "by hand"])
def test_a_reverted_drift_stays_revoked_until_it_is_approved(gitops_example, is_recorded):
    product, git = gitops_example, Git(gitops_example.folder)
    require_quantity(product)
    if is_recorded:
        product.run("status")
    git.commit()
    git.revert()
    before = contents(product.folder)

    assert planned_revocations(product) == (1, ["create-order"])
    assert contents(product.folder) == before

    assert "Approved 1 capability" in product.run("approve", "--all", "--yes").stdout
    git.commit()
    assert planned_revocations(product) == (0, [])
    assert [record["subject"] for record in audit(product, "--action", "revocation")] == ["create-order"]


def test_a_drift_that_was_never_committed_and_new_wording_that_was_revoke_nothing(gitops_example):
    product, git = gitops_example, Git(gitops_example.folder)
    require_quantity(product)
    git("checkout", "--", ".")
    product.patch("Capability", "create-order", description="Order something")
    git.commit()
    git.revert()

    assert planned_revocations(product) == (0, [])


def test_a_revert_that_is_not_committed_yet_counts(gitops_example):
    product, git = gitops_example, Git(gitops_example.folder)
    require_quantity(product)
    git.commit()
    git("revert", "--no-commit", "HEAD")

    assert planned_revocations(product) == (1, ["create-order"])


def test_a_drift_and_its_revert_are_found_by_a_branch_that_began_before_them(gitops_example):
    product, git = gitops_example, Git(gitops_example.folder)

    def drift_and_revert():
        require_quantity(product)
        git.commit()
        git.revert()
        product.file("unrelated")

    git.merge_both(drift_and_revert, lambda: product.run("block", "list_orders", "--reason", "It is slow"))

    assert planned_revocations(product) == (1, ["create-order"])


def test_a_reverted_withdrawal_stays_withdrawn_and_a_reverted_version_stays_taken(product, backend):
    product.ship(shop(), backend.url)
    git = Git(product.folder)
    product.run("withdraw", "create_order")
    product.run("publish", "1.1.0", "--allow-removals")
    git.commit()
    git.revert()

    assert "create-order" not in approved(product)
    product.run("approve", "create_order", "--yes")
    assert "already published with other contents" in product.run("publish", "1.1.0", check=False).stderr
    product.run("withdraw", "create_order")
    product.run("publish", "1.1.0", "--allow-removals")


def test_plan_names_a_change_that_a_cluster_would_refuse_as_immutable(gitops_example):
    product, git = gitops_example, Git(gitops_example.folder)
    product.patch("Approval", reason="An afterthought")
    product.patch("Installation", deny=["list_orders"])
    git.commit()

    [refused] = product.run("plan", "-o", "json").json()["blocked"]

    assert (refused["reason"], "an Approval is immutable" in refused["message"]) == ("ChangeRefused", True)
    git.revert()
    assert product.run("plan", "-o", "json").json()["blocked"] == []


def test_a_shallow_clone_is_planned_only_if_it_has_the_commits_since_the_last_record(
    product, backend, tmp_path_factory
):
    product.ship(shop(), backend.url)
    git = Git(product.folder)
    redescribe(product, drifted_shop())
    git.commit()
    git.revert()
    product.run("approve", "--all", "--yes")
    git.commit()

    def plan_clone(depth):
        clone = tmp_path_factory.mktemp("clone")
        git("clone", "--quiet", f"--depth={depth}", f"file://{product.folder}", clone)
        return countersign("plan", "--dir", clone / "shop", check=False)

    too_shallow = plan_clone(1)
    assert (too_shallow.code, "fetch-depth: 0" in too_shallow.stderr) == (2, True)
    assert plan_clone(2).code == 0


def test_a_rollout_writes_one_wave_for_each_commit(product, backend):
    product.ship(shop(), backend.url).run("publish", "1.1.0")
    product.add(*(resource("Installation", f"c{number:02}", package="v1.0.0") for number in range(11)))
    git = Git(product.folder)

    def rollout():
        code = product.run("rollout", "1.1.0", "--batch", 5, check=False).code
        return code, json.dumps(product.objects("Installation")).count("v1.1.0")

    assert [rollout(), rollout()] == [(0, 5), (1, 5)]
    git.commit()
    assert rollout() == (0, 10)
    git.commit()
    assert [rollout(), rollout()] == [(0, 12), (0, 12)]
