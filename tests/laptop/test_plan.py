"""`plan` and `diff`, as a pull request's job runs them."""

import json
import shutil

import pytest

from support.binary import countersign
from support.corpus import corpus
from support.directory import contents, drifted_shop, redescribe
from support.manifests import resource, shop

NO_CLUSTER = {"KUBECONFIG": "/dev/null"}


@pytest.fixture
def shipped(product, backend):
    return product.ship(shop(), backend.url)


def plan(product, description, *flags):
    return product.run("plan", "--source", f"shop={description}", *flags, check=False, env=NO_CLUSTER)


def test_a_new_description_is_planned_without_writing_anything(shipped):
    assert "Nothing would be revoked" in shipped.run("plan").stdout
    before = contents(shipped.dir)

    planned = plan(shipped, shipped.file(json.dumps(drifted_shop())))

    assert planned.code == 1
    assert "Version 1.0.0 would break for acme" in planned.stdout
    assert 'create-order\n    argument "quantity" became required (breaking)' in planned.stdout
    assert contents(shipped.dir) == before


def test_drift_fails_the_plan_until_it_is_approved(shipped):
    redescribe(shipped, drifted_shop())
    assert shipped.run("plan", check=False).code == 1

    shipped.run("approve", "--all", "--yes")
    planned = shipped.run("plan", "-o", "json").json()

    assert planned["revoked"] == []
    assert [(package["customers"], package["breaking"]) for package in planned["packages"]] == [(["acme"], True)]


def test_drift_is_found_even_when_nobody_committed_the_history(shipped):
    redescribe(shipped, drifted_shop())
    shutil.rmtree(shipped.dir / ".countersign")

    planned = shipped.run("plan", "-o", "json", check=False)

    assert (planned.code, [item["name"] for item in planned.json()["revoked"]]) == (1, ["create-order"])
    assert not (shipped.dir / ".countersign").exists()


def test_what_only_waits_is_listed_and_does_not_fail_the_plan(shipped):
    shipped.add(resource("Installation", "beta", package="v2.0.0"))

    [blocked] = shipped.run("plan", "-o", "json").json()["blocked"]

    assert (blocked["kind"], blocked["name"], blocked["reason"]) == ("Installation", "beta", "PackageNotReady")


def test_trouble_is_exit_2_and_drift_is_exit_1(shipped):
    old, new, broken = (shipped.file(text) for text in [json.dumps(shop()), json.dumps(drifted_shop()), "{"])

    assert [countersign("diff", old, other, check=False).code for other in [old, new, broken]] == [0, 1, 2]
    assert [plan(shipped, other).code for other in [old, new, broken]] == [0, 1, 2]


def test_the_move_from_old_to_new_github_names_what_is_revoked_and_who_would_break(product, backend):
    old, new = corpus("github-old.json.gz"), corpus("github-new.json.gz")
    product.ship(old, backend.url)
    difference = countersign("diff", old, new, "-o", "json", check=False).json()
    # An approved capability keeps its name when its operation is only renamed.
    changes = [(item["name"], change["message"]) for item in difference["changed"] for change in item["changes"]]
    drifted = difference["removed"] + [name for name, message in changes if "tool's name" not in message]

    planned = plan(product, new, "-o", "markdown")

    assert planned.code == 1
    assert "Version 1.0.0 would break for acme" in planned.stdout
    revoked = planned.stdout.split("### Revoked\n")[1].split("###")[0]
    names = {line.split("`")[1] for line in revoked.splitlines() if line.startswith("- ")}
    assert names == {name.replace("_", "-") for name in drifted} != set()
    assert len(planned.stdout) < 65_536
