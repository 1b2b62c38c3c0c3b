"""Every listed tool meets the rules of real clients and of both directories."""

import gzip
import json

import pytest

from support.backend import Reply
from support.corpus import CORPUS, corpus
from support.listing import AWKWARD_API, violations
from support.mcp import HANDSHAKE, SESSIONLESS
from support.upstreams import select_from

# DigitalOcean's is only references to files that the corpus lacks.
DESCRIPTIONS = sorted(path.name for path in CORPUS.glob("*.gz") if path.name != "digitalocean-root.yaml.gz")
TOOL_LISTS = sorted(f"mcp/{path.name}" for path in CORPUS.glob("mcp/*.gz"))


def test_the_checker_finds_each_kind_of_fault():
    arguments = {"$top": {"type": "array"}, "a": {"type": ["null"]}, "b": {"pattern": r"\:"}, "c": {"pattern": "(?!a)"}}
    schema = {"type": "object", "properties": arguments, "oneOf": []}

    assert len(violations([{"name": "n" * 49, "description": "<p>Hi</p>", "inputSchema": schema}])) == 10


def test_an_awkward_description_is_listed_within_every_rule(product, backend):
    server = product.ship(AWKWARD_API, backend.url).serve()

    for revision in (HANDSHAKE, SESSIONLESS):
        tools = server.mcp(revision=revision).tools()
        assert len(tools) == 4
        assert violations(tools.values()) == []
    destructive = [tool["annotations"]["destructiveHint"] for _, tool in sorted(tools.items())]
    assert destructive == [True, False, False, True], "a refund and a PUT, but no plain create and no read"
    assert tools["create_thing"]["inputSchema"]["properties"]["code"]["pattern"] == "^[A-Z]{3}$"


def test_the_catalogs_own_tools_are_listed_within_every_rule(product, backend):
    product.ship(AWKWARD_API, backend.url).patch("Installation", surface="catalog")
    tools = product.serve().mcp().tools()

    assert "tools_run" in tools
    assert violations(tools.values()) == []


def test_a_pattern_that_is_not_listed_is_still_enforced(product, backend):
    client = product.ship(AWKWARD_API, backend.url).serve().mcp()

    for name, good, bad in [("file", "a.txt", ".env"), ("word", "Zoë", "4"), ("link", "https:", "ftp:")]:
        assert "pattern" not in client.tools()["create_thing"]["inputSchema"]["properties"][name]
        assert client.call("create_thing", {name: bad}).is_error
        assert not client.call("create_thing", {name: good}).is_error
    assert len(backend.requests) == 3


def assert_listed_within_every_rule(product):
    tools = product.serve().mcp().tools()
    print(f"{len(tools)} tools")
    assert tools
    assert violations(tools.values()) == []


@pytest.mark.parametrize("name", DESCRIPTIONS or ["none"])
def test_a_vendors_description_is_listed_within_every_rule(product, backend, name):
    assert_listed_within_every_rule(product.ship(corpus(name), backend.url))


@pytest.mark.parametrize("name", TOOL_LISTS or ["none"])
def test_a_real_mcp_servers_tools_are_listed_within_every_rule(product, backend, name):
    saved = json.loads(gzip.decompress(corpus(name).read_bytes()))
    # One result answers both `server/discover` and `tools/list`.
    result = {"supportedVersions": [SESSIONLESS], "tools": saved["tools"]}
    backend.default = lambda request: Reply.json({"jsonrpc": "2.0", "id": request.json()["id"], "result": result})

    assert_listed_within_every_rule(select_from(product, "mcp", backend.url, "*").release())
