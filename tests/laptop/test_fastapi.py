"""A real FastAPI application, shipped from its own description."""

import pytest
from jsonschema import Draft202012Validator

from support import TESTS
from support.listing import violations
from support.network import HOST, free_port
from support.processes import Process
from support.product import Product
from support.tools import require_installed


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    port = free_port()
    uvicorn = [require_installed("fastapi/bin/uvicorn"), "app:app", "--host", HOST, "--port", port]
    with Process(*uvicorn, cwd=TESTS / "tools/fastapi") as app, Product(tmp_path_factory.mktemp("fastapi")) as product:
        url = f"http://{HOST}:{port}"
        app.wait_for_url(f"{url}/openapi.json")
        yield product.ship(f"{url}/openapi.json", url).serve().mcp()


def call_as_listed(client, tool, arguments):
    """As a client that checks arguments against the listed schema first."""
    Draft202012Validator(client.tools()[tool]["inputSchema"]).validate(arguments)
    return client.call(tool, arguments).json()


def test_its_tools_are_listed_within_every_rule(client):
    assert len(client.tools()) == 4
    assert violations(client.tools().values()) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"note": None, "colour": None},
        {"colour": "red", "code": "ABC-12", "owner": "Zoë", "login": "zoe"},
        {"counts": {"7": "seven", "-1": "less"}},
        {"floors": {"1": True}},
        {"references": []},
        {"references": [1, 9007199254740993]},
        {"references": ["1", "a"]},
        {"position": [1.5, "north"], "anything": [None, [1], {"a": "b"}]},
        {"parts": [{"kind": "nut"}, {"kind": "bolt", "length": 0.5}]},
        {"steps": [{"title": "Sand", "steps": [{"title": "Dust", "note": None}]}]},
    ],
    ids=lambda fields: "-".join(fields),
)
def test_a_body_arrives_as_it_was_written(client, fields):
    job = {"title": "Paint", **fields}

    assert call_as_listed(client, "create_job", job) == job


@pytest.mark.parametrize(
    "fields",
    [{"colour": "green"}, {"code": "abc"}, {"owner": "4"}, {"floors": {"3": True}}, {"position": ["north", 1.5]}],
    ids=lambda fields: "-".join(fields),
)
def test_what_the_application_would_refuse_is_refused_by_name_before_it(client, fields):
    refusal = client.call("create_job", {"title": "Paint", **fields})

    assert refusal.is_error
    assert "Invalid arguments" in refusal.text
    assert f"- {next(iter(fields))}" in refusal.text


def test_a_refusal_says_when_a_pattern_means_less_here_than_in_python(client):
    assert "ASCII" in client.call("create_job", {"title": "Paint", "login": "zoë"}).text


def test_parameters_arrive_under_their_own_names(client):
    arguments = {"page_size": 5, "colours": ["red", "blue"], "done": True, "x-team": "night"}
    expected = {"size": 5, "colours": ["red", "blue"], "done": True, "team": "night"}

    assert call_as_listed(client, "list_jobs", arguments) == expected
    assert call_as_listed(client, "list_jobs", {"page_size": None, "colours": None})["size"] is None


def test_a_model_that_allows_extra_fields_gets_them_but_no_way_round_a_bound(client):
    labels = {"number": 3, "size": 10, "finish": "matt"}

    assert call_as_listed(client, "set_labels", labels) == labels
    assert client.call("set_labels", {**labels, "SIZE": 11}).is_error


def test_a_file_is_uploaded(client):
    uploaded = call_as_listed(client, "upload_drawing", {"caption": "Plan", "file": "aGVsbG8="})

    assert uploaded == {"caption": "Plan", "content": "hello"}
