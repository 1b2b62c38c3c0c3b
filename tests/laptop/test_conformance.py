"""The official conformance suite, against tools that Countersign serves from an upstream MCP server."""

import json
from pathlib import Path

import pytest

from support import Json
from support.backend import Backend, Reply, Request
from support.manifests import resource
from support.mcp import HANDSHAKE, SESSIONLESS
from support.processes import run
from support.product import Product
from support.tools import require, require_npm

TEXT = {"type": "text", "text": "Done."}
IMAGE = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}
RESOURCE = {"type": "resource", "resource": {"uri": "test://note", "mimeType": "text/plain", "text": "A note."}}
NEEDS_SAMPLING = {"code": -32021, "message": "Needs sampling", "data": {"requiredCapabilities": {"sampling": {}}}}

RESULTS = {
    "test_simple_text": {"content": [TEXT]},
    "test_image_content": {"content": [IMAGE]},
    "test_audio_content": {"content": [{"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="}]},
    "test_embedded_resource": {"content": [RESOURCE]},
    "test_multiple_content_types": {"content": [TEXT, IMAGE, RESOURCE]},
    "test_error_handling": {"content": [{"type": "text", "text": "Out of stock."}], "isError": True},
    "test_tool_with_progress": {"content": [TEXT]},
    "test_streaming_elicitation": {"content": [TEXT]},
    "test_logging_tool": {"content": [TEXT]},
    "test_missing_capability": None,
}
RICH_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "pickup": {"type": "boolean"}, "shop": {"type": "string"}},
    "allOf": [{"anyOf": [{"required": ["address"]}, {"required": ["shop"]}]}],
    "if": {"required": ["pickup"]},
    "then": {"required": ["shop"]},
    "else": {"required": ["address"]},
    "additionalProperties": False,
}
SCHEMAS = {name: {"type": "object"} for name in RESULTS} | {"json_schema_2020_12_tool": RICH_SCHEMA}


def upstream(request: Request) -> Reply:
    message = request.json()
    params = message.get("params", {})

    def answer(result: Json) -> Json:
        return {"jsonrpc": "2.0", "id": message["id"], "result": {"resultType": "complete", **result}}

    if message["method"] == "server/discover":
        return Reply.json(answer({"supportedVersions": [SESSIONLESS], "capabilities": {"tools": {}}}))
    if message["method"] == "tools/list":
        tools = [{"name": name, "description": "A fixture.", "inputSchema": SCHEMAS[name]} for name in SCHEMAS]
        return Reply.json(answer({"tools": tools}))
    if (result := RESULTS[params["name"]]) is None:
        return Reply.json({"jsonrpc": "2.0", "id": message["id"], "error": NEEDS_SAMPLING}, 400)
    token = params["_meta"].get("progressToken")
    steps = [{"progressToken": token, "progress": done, "total": 100} for done in (0, 50, 100) if token is not None]
    events = [{"jsonrpc": "2.0", "method": "notifications/progress", "params": step} for step in steps]
    stream = [f"data: {json.dumps(event)}\n\n".encode() for event in [*events, answer(result)]]
    return Reply(iter(stream), headers={"Content-Type": "text/event-stream"})


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with Backend() as backend, Product(tmp_path_factory.mktemp("conformance")) as product:
        backend.default = upstream
        source = resource("Source", "fixtures", mcp={}, backend={"url": f"{backend.url}/mcp"})
        product.add(resource("Product", "fixtures"), source)
        product.run("select", "*")
        yield product.release().serve().endpoint


@pytest.mark.parametrize("revision", [HANDSHAKE, SESSIONLESS])
def test_the_conformance_suite_passes(endpoint, revision, tmp_path):
    suite = Path(require_npm("@modelcontextprotocol/conformance"), "dist/index.js")
    expected = Path(__file__).with_name("conformance") / f"{revision}.yaml"
    options = ["--url", endpoint, "--requirements", revision, "--expected-failures", expected]

    outcome = run(require("node"), suite, "server", *options, cwd=tmp_path)

    # The exit code covers only the scenarios that the revision requires.
    assert "✓ json-schema-2020-12" in outcome.stdout
    assert revision == HANDSHAKE or "✓ http-header-validation" in outcome.stdout
