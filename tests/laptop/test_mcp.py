"""The MCP endpoint on the wire, in every revision."""

import base64
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from support.backend import Backend, Reply
from support.manifests import shop
from support.mcp import HANDSHAKE, REVISIONS, SESSIONLESS, McpError, ToolResult
from support.product import Product
from support.runtime import call_log, call_verbatim
from support.waiting import eventually

OLDEST = REVISIONS[0]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Backend() as backend, Product(tmp_path_factory.mktemp("mcp")) as product:
        yield backend, product.ship(shop(), backend.url).serve()


@pytest.fixture
def backend(served):
    served[0].requests.clear()
    served[0].default = Reply.json({"ok": True})
    return served[0]


@pytest.fixture
def server(served):
    return served[1]


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


@pytest.mark.parametrize(("asked", "given"), [*((r, r) for r in REVISIONS[:3]), ("2024-11-05", HANDSHAKE)])
def test_initialize_agrees_on_a_revision_and_opens_no_session(server, asked, given):
    response = server.mcp(revision=asked).send("initialize", {"protocolVersion": asked, "capabilities": {}})

    assert response.json()["result"]["protocolVersion"] == given
    assert "Mcp-Session-Id" not in response.headers


def test_only_json_may_be_posted_and_a_notification_gets_no_answer(server):
    http = server.mcp().http

    assert [http.request(method, server.endpoint).status_code for method in ("GET", "DELETE")] == [405, 405]
    assert http.post(server.endpoint, data={"a": "b"}).status_code == 415
    accepted = http.post(server.endpoint, json={"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (accepted.status_code, accepted.content) == (202, b"")


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", -32700),
        (b"", -32700),
        (b"42", -32600),
        (b"[]", -32600),
        (b'{"jsonrpc": "2.0", "id": 1}', -32600),
        (b'{"jsonrpc": "1.0", "id": 1, "method": "ping"}', -32600),
        (b'{"jsonrpc": "2.0", "id": null, "method": "ping"}', -32600),
    ],
)
def test_what_is_not_json_rpc_is_refused(server, body, code):
    response = server.mcp().http.post(server.endpoint, content=body, headers={"Content-Type": "application/json"})

    assert error_of(response) == (400, code)


def test_an_error_names_the_id_if_it_can_and_a_notification_gets_none(server):
    def post(**message):
        return server.mcp().http.post(server.endpoint, json={"jsonrpc": "2.0", **message})

    assert post(id=7).json()["id"] == post(id=7, method="ping", params={"name": 1}).json()["id"] == 7
    assert post(method="notifications/cancelled", params={"name": 1}).status_code == 202


@pytest.mark.parametrize(("status", "in_doubt"), [(302, True), (422, False), (504, True)])
def test_a_failed_mutation_says_when_it_may_have_taken_effect(server, backend, status, in_doubt):
    backend.default = Reply(status=status)

    assert ("may have taken effect" in server.mcp().call("create_order", {"item": "tea"}).text) == in_doubt
    assert "may have taken effect" not in server.mcp().call("list_orders").text


@pytest.mark.parametrize("header", [{"Origin": "https://other.example.test"}, {"Host": "other.example.test"}])
def test_another_sites_page_is_refused(server, header):
    assert server.mcp().send("tools/list", headers=header).status_code == 403


def test_only_the_oldest_revision_takes_a_batch(server, backend):
    client = server.mcp(revision=OLDEST)
    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    batch = [client.message("ping"), notification, client.message("tools/call", {"name": "list_orders"})]

    ping, call = client.http.post(server.endpoint, json=batch).json()

    assert (ping["id"], ping["result"], call["id"]) == (1, {}, 2)
    assert ToolResult(call["result"]).json() == {"ok": True}
    refused = client.http.post(server.endpoint, json=batch, headers={"MCP-Protocol-Version": REVISIONS[1]})
    assert error_of(refused) == (400, -32600)


@pytest.mark.parametrize("header", ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"])
def test_the_newest_revisions_headers_must_match_the_body(server, backend, header):
    response = server.mcp().send("tools/call", {"name": "list_orders"}, headers={header: HANDSHAKE})

    assert error_of(response) == (400, -32020)
    assert backend.requests == []


def test_the_list_is_sorted_and_its_hints_follow_from_risk(server):
    lists = [server.mcp(revision=revision).tools() for revision in REVISIONS]
    hints = {name: tool["annotations"] for name, tool in lists[0].items()}

    assert all(list(tools.items()) == sorted(lists[0].items()) for tools in lists)
    assert [name for name in hints if hints[name]["destructiveHint"]] == ["create_order", "delete_order"]
    assert all(tool["title"] and "openWorldHint" in tool["annotations"] for tool in lists[0].values())
    assert [name for name in hints if not hints[name]["readOnlyHint"]] == ["create_order", "delete_order"]


@pytest.mark.parametrize("revision", REVISIONS)
def test_an_unknown_tool_cursor_or_method_is_a_protocol_error(server, revision):
    client = server.mcp(revision=revision)

    assert error_of(client.send("tools/call", {"name": "nothing"})) == (200, -32602)
    assert error_of(client.send("tools/call", {"name": "tools_run"})) == (200, -32602)
    assert error_of(client.send("tools/list", {"cursor": "2"})) == (200, -32602)
    assert error_of(client.send("nothing")) == (404 if revision == SESSIONLESS else 200, -32601)


@pytest.mark.parametrize("revision", REVISIONS)
def test_bad_arguments_are_each_named_and_reach_no_backend(server, backend, revision):
    def call():
        return server.mcp(revision=revision).call("create_order", {"quantity": 0, "colour": "red"})

    if revision >= HANDSHAKE:
        result = call()
        assert result.is_error
        said = result.text
    else:
        with pytest.raises(McpError, match="-32602") as refusal:
            call()
        said = str(refusal.value)

    assert all(f"- {name}:" in said for name in ("item", "quantity", "colour"))
    assert backend.requests == []


def test_an_argument_given_twice_is_refused(server, backend):
    result = call_verbatim(server, "create_order", '{"item": "tea", "quantity": -1, "quantity": 1}')

    assert result.is_error and "given twice" in result.text
    assert backend.requests == []


@pytest.mark.parametrize(
    ("reply", "structured_in"), [('{"price": 0.10,\n "id": 9007199254740993}', REVISIONS[1:]), ("[1,2]", [SESSIONLESS])]
)
def test_a_json_reply_is_passed_on_as_it_came(server, backend, reply, structured_in):
    backend.default = Reply(reply)

    for revision in REVISIONS:
        response = server.mcp(revision=revision).send("tools/call", {"name": "list_orders"})

        assert ToolResult(response.json()["result"]).text == reply
        assert (f'"structuredContent":{reply}' in response.text) == (revision in structured_in)


def test_a_reply_of_many_chunks_arrives_whole(server, backend):
    orders = {"orders": [{"note": f'"{number}" in €\n'} for number in range(50_000)]}
    backend.default = Reply(json.dumps(orders, ensure_ascii=False))

    result = server.mcp().call("create_order", {"item": "tea"})

    assert result.json() == result["structuredContent"] == orders


def test_every_official_client_takes_every_sort_of_result(server, backend, official_client):
    picture = bytes(range(256))
    replies = [
        Reply.json([1, 2]),
        Reply(status=204),
        Reply("plain", headers={"Content-Type": "text/plain"}),
        Reply(picture, headers={"Content-Type": "image/png"}),
        Reply(picture, headers={"Content-Type": "application/pdf"}),
        Reply("<h1>Down</h1>" + "x" * 100_000, 500, {"Content-Type": "text/html"}),
    ]
    backend.default = lambda request: replies[int(request.path.removeprefix("/orders/"))]
    calls = [("get_order", {"id": number}) for number in range(len(replies))]

    listed, empty, text, image, file, failure = official_client.converse(server.endpoint, calls).results

    assert listed.json() == [1, 2]
    assert not empty.is_error and "204" in empty.text
    assert text.text == "plain"
    assert image["content"][0]["type"] == "image" and base64.b64decode(image["content"][0]["data"]) == picture
    assert base64.b64decode(file["content"][0]["resource"]["blob"]) == picture
    assert failure.is_error and "500" in failure.text and "Down" in failure.text and len(failure.text) < 3000


@pytest.fixture
def backend_released(backend):
    """The backend trickles a reply for ever; the event is set once the runtime has hung up on it."""
    released, never = threading.Event(), threading.Event()

    def trickle():
        try:
            while not never.wait(0.02):
                yield b" "
        finally:
            released.set()

    backend.default = lambda _: Reply(trickle())
    return released


@pytest.mark.parametrize(
    ("tool", "arguments", "logged"),
    [("list_orders", {}, "cancelled"), ("create_order", {"item": "tea"}, "outcome_unknown")],
)
def test_hanging_up_cancels_the_call(server, backend, backend_released, tool, arguments, logged):
    client = server.mcp()
    client.http.timeout = httpx.Timeout(60, read=0.2)

    def hung_up_on_a_running_call():
        with pytest.raises(httpx.ReadTimeout):
            client.call(tool, arguments)
        return backend.requests

    eventually(hung_up_on_a_running_call)

    assert backend_released.wait(20)
    eventually(lambda: any((line.get("tool"), line["outcome"]) == (tool, logged) for line in call_log(server)))


def test_an_older_client_cancels_by_notification(server, backend, backend_released):
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
    with ThreadPoolExecutor() as threads:
        call = threads.submit(server.mcp(revision=HANDSHAKE).call, "list_orders")
        eventually(lambda: backend.requests)

        server.mcp().http.post(server.endpoint, json=cancel)

        assert "cancelled" in call.result().text
    assert backend_released.wait(20)
