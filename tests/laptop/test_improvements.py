"""Safe names and open bodies, from the description to the wire."""

from support.backend import Reply

NOTE = {
    "additionalProperties": True,
    "properties": {"@owner": {"type": "string"}, "$admin": {}, "id": {"readOnly": True}, "tags[]": {"type": "array"}},
}
CREATE = {
    "operationId": "createNote",
    "parameters": [{"name": "$select", "in": "query", "schema": {"type": "string"}}],
    "requestBody": {"content": {"application/json": {"schema": NOTE}}},
}


def test_neither_a_safe_name_nor_an_extra_field_gets_round_a_pin(product, backend):
    backend.on("POST", "/notes", Reply.json({}))
    product.init({"openapi": "3.0.3", "paths": {"/notes": {"post": CREATE}}}, backend.url).run("select", "*")
    product.patch("Capability", arguments={"@owner": {"value": "acme"}, "$admin": {"hidden": True}})
    mcp = product.release().serve().mcp()

    assert sorted(mcp.tools()["create_note"]["inputSchema"]["properties"]) == ["select", "tags"]
    mcp.call("create_note", {"select": "id", "tags": ["a"], "colour": "red"})
    assert backend.last.json() == {"@owner": "acme", "tags[]": ["a"], "colour": "red"}
    assert backend.last.query == [("$select", "id")]

    sent = len(backend.requests)
    for key in ["owner", "Owner", "@owner", "@OWNER", "admin", "$admin", "ADMIN", "id", "tags[]", "$select"]:
        assert mcp.call("create_note", {key: "globex"}).is_error, key
    assert len(backend.requests) == sent
