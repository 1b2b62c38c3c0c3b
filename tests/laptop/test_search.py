"""Search on real vendors' catalogs. The queries and their answers are model-labelled. `pytest -s` prints the rates."""

import csv
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from support.backend import Backend
from support.binary import countersign
from support.catalog import OverRest
from support.corpus import corpus
from support.product import Product, Server

QUERIES = Path(__file__).with_name("search")
GITHUB = "github-new.json.gz"

Catalog = tuple[Server, dict[str, str]]
"""A server, and the operationId behind each of its capabilities."""


@pytest.fixture(scope="module")
def catalog(tmp_path_factory) -> Iterator[Callable[[str], Catalog]]:
    with ExitStack() as running:
        backend = running.enter_context(Backend())

        @cache
        def serve(file: str) -> Catalog:
            product = running.enter_context(Product(tmp_path_factory.mktemp("search")))
            product.ship(corpus(file), backend.url)
            product.patch("Installation", surface="catalog", rateLimit={"requestsPerSecond": 10_000})
            operations = countersign("discover", corpus(file), "-o", "json").json()["operations"]
            ids = {it["name"]: it["operationId"] or it["method"].lower() + it["path"] for it in operations}
            specs = [capability["spec"] for capability in product.objects("Capability")]
            return product.serve(), ids | {it["toolName"]: ids[it["operation"]] for it in specs if "toolName" in it}

        yield serve


def rows(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(table.read_text().splitlines(), delimiter="\t"))


def share_in_top_five(catalog: Callable[[str], Catalog], table: Path) -> float:
    client = cache(lambda file: OverRest(catalog(file)[0], None))
    hits = []
    for row in rows(table):
        candidates = client(row["file"]).call("tools_search", query=row["query"], limit=5)["candidates"]
        found = {catalog(row["file"])[1][candidate["id"]] for candidate in candidates}
        hits.append(bool(found & set(row["operationIds"].split(","))))
    print(f"{table.name}: {sum(hits)} of {len(hits)}")
    return sum(hits) / len(hits)


def test_a_right_operation_is_in_the_top_five_for_three_queries_in_four(catalog):
    assert share_in_top_five(catalog, corpus("search.tsv")) >= 0.75


def test_the_rate_holds_on_queries_that_never_shaped_the_word_lists(catalog):
    assert share_in_top_five(catalog, QUERIES / "held-out.tsv") >= 0.6


@pytest.mark.skipif("SEARCH_TUNING" not in os.environ, reason="serves fifteen catalogs; set SEARCH_TUNING to run it")
def test_the_rate_holds_on_the_queries_that_did(catalog):
    assert share_in_top_five(catalog, QUERIES / "tuning.tsv") >= 0.85


def test_a_model_can_read_what_a_large_catalog_answers(catalog):
    client = cache(lambda file: catalog(file)[0].mcp())
    assert len(client(GITHUB).send("tools/list").content) < 8000

    for row in rows(corpus("search.tsv")):
        request = {"name": "tools_search", "arguments": {"query": row["query"]}}
        response = client(row["file"]).send("tools/call", request)
        found = response.json()["result"]["structuredContent"]
        assert len(response.content) < 32_000, row
        assert [it["id"] for it in found["candidates"] if it["fetched"]] == [it["id"] for it in found["contracts"]]
        assert row["file"] != GITHUB or found["candidates"][0]["fetched"], row
