"""Arguments as clients really send them, on every surface."""

import pytest

from support.backend import Backend
from support.catalog import OverMcp, OverRest
from support.manifests import openapi, operation
from support.product import Product
from support.runtime import call_verbatim

ITEM = {"type": "object", "properties": {"size": {"type": "integer", "maximum": 5}, "sku": {"type": "string"}}}
ORDER = {"type": "object", "properties": {"item": ITEM, "gift": {"type": "boolean"}, "note": {"type": "string"}}}
NUMBER = {"name": "n", "in": "path", "required": True, "schema": {"type": "integer"}}
LIMIT = {"name": "limit", "in": "query", "schema": {"type": "integer"}}
MISSPELLED = {"n": "42", "limit": None, "item": '{"size": 2.0, "sku": 7}', "gift": "true", "toolCallId": "a"}
SPELLED = {"n": 42, "item": {"size": 2, "sku": "7"}, "gift": True}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The backend, a server of tools and a server of the catalog."""
    paths = {"/n/{n}": {"post": operation("addOrder", ORDER, parameters=[NUMBER, LIMIT])}}
    with Backend() as backend, Product(tmp_path_factory.mktemp("shop")) as product:
        tools = product.ship(openapi(paths), backend.url).serve()
        product.patch("Installation", surface="catalog")
        yield backend, tools, product.serve()


@pytest.fixture(params=["tools", "catalog", "rest"])
def add_order(request, shop):
    """Calls the tool, and returns the refusal if there is one."""
    backend, tools, catalog = shop
    backend.requests.clear()
    if request.param == "tools":
        return lambda arguments: tools.mcp().call("add_order", arguments)["structuredContent"].get("error")
    surface = (OverMcp if request.param == "catalog" else OverRest)(catalog, None)
    run = {"id": "add_order", "mode": "live", "tool_turn_token": OverRest(catalog, None).turn("add_order")}
    return lambda arguments: surface.call("tools_run", params=arguments, **run).get("error")


def test_what_has_one_reading_reaches_the_backend_as_that(shop, add_order):
    assert add_order(MISSPELLED) is None

    assert shop[0].last.target == "/n/42"
    assert b'"size":2,' in shop[0].last.body
    assert shop[0].last.json() == {"item": SPELLED["item"], "gift": True}


@pytest.mark.parametrize(
    ("item", "path"), [('{"size": "big"}', "size"), ({"size": "6"}, "size"), ({"Size": 9}, "Size")]
)
def test_what_has_none_or_would_get_round_a_bound_is_refused_by_its_path(shop, add_order, item, path):
    refusal = add_order({"n": "1", "item": item})

    assert [field["path"] for field in refusal["details"]["fields"]] == [f"item.{path}"]
    assert shop[0].requests == []


def test_no_digit_is_lost(shop):
    assert not call_verbatim(shop[1], "add_order", '{"n": 9007199254740993.0, "note": 0.10}').is_error

    assert (shop[0].last.path, shop[0].last.json()) == ("/n/9007199254740993", {"note": "0.10"})


def test_the_catalogs_own_arguments_are_converted_too(shop):
    surface = OverMcp(shop[2], None)

    found = surface.call("tools_search", query="order", limit="1", pack_id=None, wait_for_previous=True)
    run = {"id": "add_order", "mode": "live", "tool_turn_token": found["tool_turn_token"], "wait_for_previous": False}

    assert surface.call("tools_run", params='{"n": "7"}', **run)["status"] == "succeeded"
    assert shop[0].last.path == "/n/7"


def test_two_spellings_of_one_request_share_its_idempotency_key(shop):
    rest = OverRest(shop[2], None)
    shop[0].requests.clear()

    first, second = (rest.run("add_order", params, idempotency_key="a") for params in (MISSPELLED, SPELLED))

    assert first == second and len(shop[0].requests) == 1
