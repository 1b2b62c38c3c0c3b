"""An upgrade of Countersign is not drift: a directory that 0.1.0 made, under a release that reads better."""

import re

from support.directory import audit, status
from support.upgrade import IMPROVED, arguments_of


def test_every_approval_stays_until_one_command_approves_the_better_reading(old_product):
    product = old_product.product

    planned = product.run("plan", "-o", "json").json()
    rows = status(product)
    improved = {name for name, row in rows.items() if row["reason"] == IMPROVED}

    assert all(row["ready"] for row in rows.values()) and audit(product, "--action", "revocation") == []
    assert (planned["revoked"], planned["packages"], set(planned["improved"])) == ([], [], improved)
    assert old_product.digest in product.run("publish", "1.0.1").stdout
    old_product.assert_is_served_as_before(product.serve().mcp())

    [cause] = {change["cause"] for name in improved for change in rows[name]["changes"]}
    for command in ["status", "plan"]:
        assert product.run(command).stdout.count(f"countersign approve --cause {cause}") == 1
    shown = product.run("approve", "--cause", cause, "--yes").stdout
    assert {row["reason"] for row in status(product).values()} == {"Approved"}
    assert all(re.search(rf"^{name} .*\n    \S", shown, re.MULTILINE) for name in improved)

    product.run("publish", "2.0.0")
    product.run("rollout", "2.0.0")
    tools = product.serve().mcp().tools()
    assert set(tools) >= set(old_product.tools)
    assert all(re.fullmatch(r"[\w.-]{1,64}", name) for names in arguments_of(tools).values() for name in names)
    assert not any("<b>" in tool["description"] for tool in tools.values())
    assert audit(product, "--action", "withdrawal,revocation") == []


def test_a_real_change_during_the_upgrade_still_revokes(old_product):
    product, changed = old_product.product, old_product.change_one_operation()

    planned = product.run("plan", "-o", "json", check=False)

    assert (planned.code, [item["name"] for item in planned.json()["revoked"]]) == (1, [changed])
    rows = status(product)
    assert {name for name, row in rows.items() if not row["ready"]} == {changed}
    assert any('"tenant"' in change["message"] for change in rows[changed]["changes"])
    [cause] = {change["cause"] for row in rows.values() if row["reason"] == IMPROVED for change in row["changes"]}
    product.run("approve", "--cause", cause, "--yes")
    assert status(product)[changed]["reason"] == "Revoked"
