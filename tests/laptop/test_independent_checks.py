"""Real vendors' descriptions, judged by tools that share no code with Countersign.

COUNTERSIGN_SAMPLE sets how many operations of each description are tried.
"""

import gzip
import json
import os
import random
import re
from contextlib import ExitStack
from functools import cache
from urllib.parse import unquote

import pytest
import yaml

from support import TESTS
from support.arguments import AWKWARD, Arguments
from support.backend import Backend
from support.binary import countersign
from support.corpus import corpus
from support.processes import run
from support.product import Product
from support.tools import require, require_npm

STRIPE, GITHUB, TWILIO = "stripe.yaml.gz", "github-new.json.gz", "twilio.json.gz"
SAMPLE = int(os.environ.get("COUNTERSIGN_SAMPLE", 40))

# What Prism says of requests that are right, and why it does.
EXCEPTIONS = [
    # GitHub's `oneOf: [integer, string]`. In a URL, 7 is both.
    r"Request (path|query) parameter \w+ must match exactly one schema in oneOf",
]


def is_excused(problem):
    return any(re.fullmatch(exception, problem) for exception in EXCEPTIONS)


def excerpt(name, operations):
    """The description of only these operations' requests. With its responses, Prism takes minutes to load Stripe's."""
    text = gzip.decompress(corpus(name).read_bytes())
    whole = json.loads(text) if ".json" in name else yaml.load(text, yaml.CSafeLoader)
    part = {"openapi": whole["openapi"], "info": whole["info"], "paths": {}, "components": {}}
    for operation in operations:
        item, method = whole["paths"][operation["path"]], operation["method"].lower()
        kept = {key: item[method][key] for key in ("operationId", "parameters", "requestBody") if key in item[method]}
        part["paths"].setdefault(operation["path"], {"parameters": item.get("parameters", [])})[method] = kept
    pending = [part["paths"]]
    while pending:
        for section, component in re.findall(
            r'"#/components/([^/"]+)/([^/"]+)', json.dumps(pending.pop(), default=str)
        ):
            if component not in part["components"].setdefault(section, {}):
                part["components"][section][component] = whole["components"][section][component]
                pending.append(whole["components"][section][component])
    return part


def prism(description, requests):
    require_npm("@stoplight/prism-http")
    job = json.dumps({"description": description, "requests": requests}, default=str)
    return run(require("node"), TESTS / "support/node/prism.mjs", stdin=job).json()


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """Serves every operation of a description. Returns the server, its backend and each operation's tool."""
    with ExitStack() as running:

        @cache
        def ship(name):
            backend = running.enter_context(Backend())
            product = running.enter_context(Product(tmp_path_factory.mktemp("whole")))
            server = product.ship(corpus(name), f"{backend.url}/api").serve()
            specs = [capability["spec"] for capability in product.objects("Capability")]
            return server, backend, {spec["operation"]: spec.get("toolName", spec["operation"]) for spec in specs}

        yield ship


@pytest.mark.parametrize("name", [STRIPE, GITHUB, TWILIO])
def test_prism_accepts_the_requests_that_generated_arguments_become(shipped, name):
    server, backend, tool_of = shipped(name)
    client = server.mcp()
    tools = client.tools()
    discovered = countersign("discover", corpus(name), "-o", "json").json()["operations"]
    # The others need a signed-in person: they act as one, or are root actions.
    usable = [
        found for found in discovered if tool_of.get(found["name"]) in tools and not found["requiresUserIdentity"]
    ]
    sample = random.Random(1).sample(usable, min(SAMPLE, len(usable)))

    requests = []
    for operation in sample:
        tool = tool_of[operation["name"]]
        made = Arguments(tools[tool]["inputSchema"], seed=operation["name"]).make()
        # These two are the runtime's own, and shape the result.
        arguments = {key: value for key, value in made.items() if key not in ("_fields", "_part")}
        result = client.call(tool, arguments)
        assert not result.is_error, f"{operation['name']}: {result.text}"
        sent = backend.last
        headers = {header.lower(): value for header, value in sent.headers.items()}
        request = {"id": operation["operationId"], "method": sent.method, "headers": headers}
        requests.append({**request, "target": sent.target.removeprefix("/api"), "body": sent.body.decode()})
        # A checker does not miss an optional argument, so look for each text too.
        wire = f"{sent.target} {sent.headers.values()} {sent.body.decode()}".replace(r"\u00e9", "é")
        for text in re.findall(re.escape(AWKWARD) + r"\d+", json.dumps(arguments, ensure_ascii=False)):
            assert text in wire or text in unquote(wire), f"{operation['name']} lost {text}"

    # Prism passes whatever it cannot compile a schema for, so it is also shown bodies that it has to refuse.
    spoiled = [
        {**request, "body": "[]" if request["body"][0] == "{" else "no[such]=1"}
        for request in requests
        if request["body"]
    ]
    verdicts = prism(excerpt(name, sample), requests + spoiled)
    refused = {request["id"]: problems for request, problems in zip(requests, verdicts, strict=False) if problems}
    print(f"{name}: Prism accepts {len(requests) - len(refused)} of {len(requests)} requests")
    assert {id: problems for id, problems in refused.items() if not all(map(is_excused, problems))} == {}
    assert any(verdicts[len(requests) :])


@pytest.mark.parametrize("name", [STRIPE, GITHUB])
def test_the_official_clients_accept_every_tool(shipped, official_client, name):
    server, *_ = shipped(name)
    listed = server.mcp().tools()
    accepted = official_client.converse(server.endpoint).tools

    assert len(listed) > 400
    assert {name: tool["inputSchema"] for name, tool in accepted.items()} == {
        name: tool["inputSchema"] for name, tool in listed.items()
    }
