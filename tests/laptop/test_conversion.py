"""Inputs that converters get wrong, each judged by what the backend receives or the client gets."""

import base64
import email
import json
from contextlib import contextmanager

import pytest

from support.backend import Backend, Reply
from support.binary import countersign
from support.manifests import openapi, operation
from support.mcp import ToolResult, messages
from support.product import Product

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
STRINGS = {"type": "array", "items": STRING}
LONG_ID = "listEveryInvoice" + "OfEveryCustomer" * 5


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def fields(*required, **properties):
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {})}


def parameter(name, place, schema=STRING, **more):
    return {"name": name, "in": place, "required": place == "path", "schema": schema, **more}


def get(operation_id, *parameters, **more):
    return {"get": operation(operation_id, parameters=list(parameters), **more)}


def post(operation_id, schema, media_type="application/json", **content):
    return {"post": operation(operation_id, requestBody={"content": {media_type: {"schema": schema, **content}}})}


SCHEMAS = {
    "Node": fields(label=STRING, children={"type": "array", "items": ref("Node")}),
    "Husband": fields(age=INTEGER, wife=ref("Wife")),
    "Wife": fields(husband=ref("Husband")),
    "Person": fields(profile=ref("Profile")),
    "Profile": fields(address=ref("Address")),
    "Address": fields("city", city=STRING),
}
CHARGE = fields(
    metadata={"type": "object", "additionalProperties": STRING},
    items={"type": "array", "items": fields(price=STRING)},
)
FORM = "application/x-www-form-urlencoded"
DEEP = {"style": "deepObject", "explode": True}
TYPED_REPLY = {"200": {"description": "A name", "content": {"application/json": {"schema": fields(name=STRING)}}}}
PATHS = {
    "/trees": post("addTree", ref("Node")),
    "/couples": post("addCouple", ref("Husband")),
    "/people": post("addPerson", ref("Person")),
    "/both": post("addBoth", {"allOf": [fields("a", a=STRING), fields("b", b=STRING)]}),
    "/either": post("addEither", {"oneOf": [fields("a", a=STRING), fields("b", b=INTEGER)]}),
    "/batch": post("addBatch", STRINGS),
    "/notes": post("addNote", fields(text={**STRING, "nullable": True}, tag=STRING)),
    "/users/{id}": {"put": operation("putUser", fields(id=INTEGER), parameters=[parameter("id", "path")])},
    "/shops/{shop}": {"parameters": [parameter("shop", "path")], **get("getShop"), "put": operation("putShop")},
    "/search": get(
        "search",
        parameter("tags", "query", STRINGS),
        parameter("joined", "query", STRINGS, explode=False),
        parameter("target", "query", fields(id=INTEGER), **DEEP),
        parameter("note", "header"),
        parameter("theme", "cookie"),
    ),
    "/charges": post("addCharge", CHARGE, FORM, encoding={"metadata": DEEP, "items": DEEP}),
    "/plain-charges": post("addPlainCharge", CHARGE, FORM),
    "/labels": {"delete": operation("deleteLabels", fields(names=STRINGS))},
    "/anything": post("addAnything", fields(a=STRING), "*/*"),
    "/files/{name}": get("getFile", parameter("name", "path")),
    "/queue#Action=List": get("listQueue"),
    "/bucket?acl&v=2": get("getAcl", parameter("page", "query", INTEGER)),
    "/uploads": get("listUploads", servers=[{"url": "https://uploads.example.test"}]),
    "/nameless/{id}": {"get": {"parameters": [parameter("id", "path")], "responses": TYPED_REPLY}},
    "/long/a": get(LONG_ID + "A"),
    "/long/b": get(LONG_ID + "B"),
    "/patterns": get(
        "match",
        parameter("ahead", "query", {**STRING, "pattern": "^(?!admin)[a-z]+$"}),
        parameter("twice", "query", {**STRING, "pattern": r"^(\w+)-\1$"}),
        parameter("slow", "query", {**STRING, "pattern": r"^(?=a)(a+)+\1b$"}),
    ),
    "/dangling": post("addDangling", ref("Missing")),
    "/sums/{id}": {
        "post": operation(
            "addSum",
            fields(big=INTEGER, nested=fields(price={"type": "number"})),
            parameters=[parameter("id", "path", INTEGER), parameter("rate", "query", {"type": "number"})],
        )
    },
    "/name": {"get": {"operationId": "getName", "responses": TYPED_REPLY}},
    "/list": get("getList"),
    "/nothing": get("getNothing"),
    "/documents": post("addDocument", fields(title=STRING, file={**STRING, "format": "binary"}), "multipart/form-data"),
    "/markdown": post("addMarkdown", STRING, "text/plain"),
    "/blobs": post("addBlob", {**STRING, "format": "binary"}, "application/octet-stream"),
}
SERVER = {"url": "https://{region}.example.test/v1/", "variables": {"region": {"default": "eu"}}}
DESCRIPTION = openapi(PATHS, servers=[SERVER], components={"schemas": SCHEMAS})


class Api:
    def __init__(self, product, backend):
        self.product, self.backend = product, backend
        self.server = product.ship(DESCRIPTION, backend.url).serve()
        self.client = self.server.mcp()
        self.tools = self.client.tools()

    def sent(self, tool, **arguments):
        """What the backend receives."""
        before = len(self.backend.requests)
        result = self.client.call(tool, arguments)
        assert not result.is_error, result.text
        (request,) = self.backend.requests[before:]
        return request

    def refused(self, tool, **arguments):
        """Why the call is refused, without the backend hearing of it."""
        before = len(self.backend.requests)
        result = self.client.call(tool, arguments)
        assert result.is_error
        assert self.backend.requests[before:] == []
        return result.text

    @contextmanager
    def answering(self, reply):
        usual, self.backend.default = self.backend.default, reply
        try:
            yield
        finally:
            self.backend.default = usual

    def discovered(self, description=DESCRIPTION):
        text = description if isinstance(description, str) else json.dumps(description)
        return countersign("discover", self.product.file(text), "-o", "json").json()["operations"]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with Backend() as backend, Product(tmp_path_factory.mktemp("conversion")) as product:
        yield Api(product, backend)


def test_a_recursive_body_is_validated_at_any_depth(api):
    def tree(label):
        return {"children": [{"children": [{"children": [{"children": [{"label": label}]}]}]}]}

    def couple(age):
        return {"wife": {"husband": {"wife": {"husband": {"wife": {"husband": {"age": age}}}}}}}

    assert "$defs" in api.tools["add_tree"]["inputSchema"]
    assert api.sent("add_tree", **tree("leaf")).json() == tree("leaf")
    assert "label" in api.refused("add_tree", **tree([7]))
    assert api.sent("add_couple", **couple(40)).json() == couple(40)
    assert "age" in api.refused("add_couple", **couple("forty"))


def test_a_chain_of_references_resolves_inside_the_tool(api):
    assert "#/components" not in json.dumps(api.tools)
    profile = {"address": {"city": "Oslo"}}
    assert api.sent("add_person", profile=profile).json() == {"profile": profile}
    assert "city" in api.refused("add_person", profile={"address": {}})


def test_each_part_of_all_of_gives_its_required_arguments(api):
    assert api.sent("add_both", a="1", b="2").json() == {"a": "1", "b": "2"}
    api.refused("add_both", a="1")
    api.refused("add_both", b="2")


def test_the_root_of_a_one_of_body_is_a_plain_object(api):
    schema = api.tools["add_either"]["inputSchema"]
    assert schema["type"] == "object"
    assert not {"oneOf", "anyOf", "allOf", "$ref"} & set(schema)
    assert api.sent("add_either", body={"b": 2}).json() == {"b": 2}
    api.refused("add_either", body={"a": "1", "b": 2})


def test_an_array_body_is_one_argument(api):
    assert api.sent("add_batch", body=["a", "b"]).json() == ["a", "b"]


def test_null_is_sent_only_where_it_is_allowed_and_an_absent_field_stays_absent(api):
    assert api.sent("add_note", text=None).json() == {"text": None}
    assert api.sent("add_note", tag="t").json() == {"tag": "t"}
    assert api.sent("add_note", text="t", tag=None).json() == {"text": "t"}


def test_a_parameter_and_a_field_of_one_name_each_reach_their_own_place(api):
    by_type = {schema["type"]: name for name, schema in api.tools["put_user"]["inputSchema"]["properties"].items()}
    request = api.sent("put_user", **{by_type["string"]: "ann", by_type["integer"]: 7})
    assert (request.target, request.json()) == ("/v1/users/ann", {"id": 7})


@pytest.mark.parametrize("tool", ["get_shop", "put_shop"])
def test_a_parameter_of_the_path_item_belongs_to_each_operation(api, tool):
    assert api.sent(tool, shop="s").target == "/v1/shops/s"


def test_query_styles_are_followed(api):
    assert api.sent("search", tags=["a", "b"]).target == "/v1/search?tags=a&tags=b"
    assert api.sent("search", joined=["a", "b"]).target == "/v1/search?joined=a,b"
    assert api.sent("search", target={"id": 1}).query == [("target[id]", "1")]


@pytest.mark.parametrize("tool", ["add_charge", "add_plain_charge"])
def test_a_nested_form_is_sent_in_brackets(api, tool):
    request = api.sent(tool, metadata={"k": "v"}, items=[{"price": "p"}])
    assert (request.headers["Content-Type"], request.body) == (FORM, b"items[0][price]=p&metadata[k]=v")


def test_a_body_is_sent_on_delete_and_as_json_for_any_media_type(api):
    request = api.sent("delete_labels", names=["old"])
    assert (request.method, request.json()) == ("DELETE", {"names": ["old"]})
    request = api.sent("add_anything", a="1")
    assert (request.headers["Content-Type"], request.json()) == ("application/json", {"a": "1"})


@pytest.mark.parametrize(
    ("value", "encoded"),
    [
        ("a/b", "a%2Fb"),
        ("a b", "a%20b"),
        ("a?x=1", "a%3Fx%3D1"),
        ("%2e%2e", "%252e%252e"),
        ("v1...v2/a", "v1...v2%2Fa"),
    ],
)
def test_a_path_value_is_percent_encoded(api, value, encoded):
    assert api.sent("get_file", name=value).target == f"/v1/files/{encoded}"


@pytest.mark.parametrize("value", ["..", ".", "", "../admin", "a/../../admin", "..\\admin"])
def test_a_path_value_that_is_no_segment_is_refused(api, value):
    assert "name" in api.refused("get_file", name=value)


def test_a_header_or_cookie_argument_cannot_start_another(api):
    request = api.sent("search", note="hello", theme="dark; admin=1")
    assert (request.headers["note"], request.headers["Cookie"]) == ("hello", "theme=dark%3B%20admin%3D1")
    assert "line break" in api.refused("search", note="a\r\nX-Admin: 1")


def test_a_paths_fragment_is_dropped_and_its_query_kept(api):
    assert api.sent("list_queue").target == "/v1/queue"
    assert api.sent("get_acl", page=3).target == "/v1/bucket?acl&v=2&page=3"


@pytest.mark.parametrize(("suffix", "target"), [("/", "/v1/list"), ("/gateway/", "/gateway/list")])
def test_an_origin_keeps_the_base_path_and_a_path_replaces_it(product, backend, suffix, target):
    product.ship(DESCRIPTION, backend.url + suffix, select="get_list").serve().mcp().call("get_list")
    assert backend.last.target == target


def test_an_operation_of_another_host_or_with_a_dangling_reference_alone_is_unsupported(api):
    reasons = {found["name"]: found["unsupported"] for found in api.discovered() if found["unsupported"]}
    assert reasons.keys() == {"list_uploads", "add_dangling"}
    assert "uploads.example.test" in reasons["list_uploads"]
    assert "Missing" in reasons["add_dangling"]
    assert not reasons.keys() & api.tools.keys()


def test_a_missing_or_long_operation_id_gives_a_stable_name(api):
    names = {found["path"]: found["name"] for found in api.discovered() if found["method"] == "GET"}
    reordered = api.discovered({**DESCRIPTION, "paths": dict(reversed(PATHS.items()))})
    assert names == {found["path"]: found["name"] for found in reordered if found["method"] == "GET"}
    assert max(map(len, api.tools)) <= 48 < len(names["/long/a"])
    assert api.sent(names["/nameless/{id}"], id="1").target == "/v1/nameless/1"
    shortened = [tool for tool in api.tools if tool.startswith("list_every_invoice")]
    assert sorted(api.sent(tool).target for tool in shortened) == ["/v1/long/a", "/v1/long/b"]


def test_lookaround_and_backreferences_are_enforced_in_bounded_time(api):
    api.sent("match", ahead="ann", twice="ab-ab")
    assert "ahead" in api.refused("match", ahead="admin")
    assert "twice" in api.refused("match", twice="ab-cd")
    # Unbounded backtracking would outlast any timeout.
    assert "slow" in api.refused("match", slow="a" * 200)


def test_numbers_go_and_come_back_digit_for_digit(api):
    arguments = (
        '{"id": 9007199254740993, "rate": 0.10, "big": 123456789012345678901234567890, "nested": {"price":0.10}}'
    )
    message = api.client.message("tools/call", {"name": "add_sum", "arguments": "ARGUMENTS"})
    with api.answering(lambda request: Reply(request.body)):
        content = json.dumps(message).replace('"ARGUMENTS"', arguments)
        response = api.client.http.post(api.server.endpoint, content=content, headers=api.client.headers(message))

    body = '{"big":123456789012345678901234567890,"nested":{"price":0.10}}'
    assert (api.backend.last.target, api.backend.last.body.decode()) == ("/v1/sums/9007199254740993?rate=0.10", body)
    assert ToolResult(messages(response)[-1]["result"]).text == body
    assert f'"structuredContent":{body}' in response.text


def test_every_sdk_accepts_a_list_no_content_and_a_reply_that_breaks_its_schema(api, official_client):
    replies = {"/v1/list": Reply("[1,2]"), "/v1/nothing": Reply(status=204), "/v1/name": Reply.json({"name": None})}
    with api.answering(lambda request: replies[request.path]):
        calls = [("get_list", {}), ("get_nothing", {}), ("get_name", {})]
        listed, nothing, named = official_client.converse(api.server.endpoint, calls).results

    assert (listed.json(), nothing.is_error, named.json()) == ([1, 2], False, {"name": None})


@pytest.mark.parametrize("status", [401, 409, 500])
def test_a_failure_is_an_error_with_its_status_and_reason(api, status):
    with api.answering(Reply.json({"message": "out of stock"}, status)):
        result = api.client.call("get_list")
    assert result.is_error
    assert str(status) in result.text
    assert "out of stock" in result.text


def test_an_html_error_page_is_cut_short(api):
    with api.answering(Reply("<h1>Bad gateway</h1>" + "<p>" * 500_000, 502, {"Content-Type": "text/html"})):
        result = api.client.call("get_list")
    assert result.is_error
    assert "502" in result.text
    assert len(json.dumps(result)) < 20_000


def test_files_text_and_bytes_are_sent_as_they_are(api):
    content = bytes(range(256))
    encoded = base64.b64encode(content).decode()
    assert api.sent("add_blob", body=encoded).body == content
    assert api.sent("add_markdown", body='# "é"\n').body.decode() == '# "é"\n'

    request = api.sent("add_document", title="Notes", file={"content": encoded, "filename": "a.bin"})
    form = email.message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body)
    parts = [(part.get_filename(), part.get_payload(decode=True)) for part in form.get_payload()]
    assert parts == [("a.bin", content), (None, b"Notes")]


def test_an_image_reply_is_image_content(api):
    with api.answering(Reply(b"\x89PNG\xff", headers={"Content-Type": "image/png"})):
        (image,) = api.client.call("get_list")["content"]
    assert (image["type"], image["mimeType"], base64.b64decode(image["data"])) == ("image", "image/png", b"\x89PNG\xff")


def test_yaml_as_people_write_it_gives_the_operations_of_the_clean_json(api):
    untidy = """\
openapi: 3.0.3
info: {title: Shop, version: 1}
x-shared: &shared {in: query, required: false}
paths:
  /modes:
    get:
      operationId: listModes
      parameters:
        - <<: *shared
          name: on
          schema: {type: string, enum: [NO, on, 0755]}
      responses:
        200: {description: Done}
"""
    clean = openapi({"/modes": get("listModes", parameter("on", "query", {**STRING, "enum": ["NO", "on", "0755"]}))})
    assert api.discovered("\ufeff" + untidy.replace("\n", "\r\n")) == api.discovered(clean)
