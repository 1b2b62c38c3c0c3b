"""`diff` on two real releases of GitHub's description, checked against what `discover` says of each."""

import pytest

from support.binary import countersign
from support.corpus import corpus


@pytest.fixture(scope="module")
def releases():
    files = [corpus(f"github-{age}.json.gz") for age in ("old", "new")]
    old, new = (
        {found["name"]: found for found in countersign("discover", file, "-o", "json").json()["operations"]}
        for file in files
    )
    diff = countersign("diff", *files, "-o", "json", check=False).json()
    named = {tool["name"]: [change["message"] for change in tool["changes"]] for tool in diff["changed"]}
    return old, new, diff, named


def test_exactly_the_operations_whose_fingerprint_moved_are_listed(releases):
    old, new, diff, named = releases
    moved = {name for name in old if old[name]["fingerprint"] != new.get(name, {}).get("fingerprint")}

    assert sorted([*named, *diff["reworded"], *diff["removed"]]) == sorted(moved)
    assert len(old) - len(diff["removed"]) + len(diff["added"]) == len(new)
    assert all(named.values())


def test_each_argument_that_came_went_or_became_required_is_named(releases):
    old, new, _, named = releases
    expected = []
    for name in old.keys() & new.keys():
        if old[name]["unsupported"] or new[name]["unsupported"]:
            continue
        was, now = old[name]["inputSchema"], new[name]["inputSchema"]
        had, has = set(was.get("properties", {})), set(now.get("properties", {}))
        required = had & set(now.get("required", [])) - set(was.get("required", []))
        for arguments, words in ((has - had, "was added"), (had - has, "was removed"), (required, "became required")):
            expected += [(name, f'argument "{argument}" {words}') for argument in arguments]

    assert len(expected) > 50
    assert [(name, words) for name, words in expected if not any(words in said for said in named[name])] == []


def test_hardly_any_change_is_left_as_a_json_pointer(releases):
    messages = [message for messages in releases[3].values() for message in messages]

    assert sum(" changed at " in message for message in messages) < len(messages) / 100
