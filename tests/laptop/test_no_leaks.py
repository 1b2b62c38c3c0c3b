"""Marker strings in credentials and in the backend's address show up in no reply, whatever goes wrong."""

import base64
import gzip
import itertools
import json
import threading

import pytest

from support.backend import Reply
from support.manifests import shop
from support.mcp import REVISIONS
from support.runtime import call_log, give_api_key
from support.waiting import eventually

CREDENTIAL, API_KEY, BASE_PATH, ARGUMENT = "marker-credential", "marker-api-key", "/marker-path", "marker-argument"
BASIC = base64.b64encode(f"user:{CREDENTIAL}".encode()).decode()
AUTH = {
    "bearer": ({"type": "bearer"}, CREDENTIAL),
    "query": ({"type": "query", "name": "key"}, CREDENTIAL),
    "basic": ({"type": "basic"}, f"user:{CREDENTIAL}"),
}


def failures(backend, released):
    """The backend's ways to fail. Those with a body repeat all that they were sent, as debug pages do."""

    def echo(request):
        return f"{backend.url}{request.target}\n{request.headers}"

    return [
        lambda request: Reply.json({"error": echo(request)}, 401),
        lambda request: Reply(f"<pre>{echo(request)}</pre>", 500, {"Content-Type": "text/html"}),
        lambda request: Reply(gzip.compress(echo(request).encode()), 503, {"Content-Encoding": "gzip"}),
        lambda request: Reply(echo(request), 302, {"Location": backend.url + request.target}),
        lambda request: Reply(echo(request), headers={"Content-Length": "99999"}),
        lambda request: Reply(echo(request), headers={"Content-Encoding": "gzip"}),
        lambda request: Reply(itertools.repeat(echo(request).encode())),
        lambda _: released.wait() and Reply(),
    ]


@pytest.mark.parametrize("kind", AUTH)
def test_no_error_shows_an_address_or_a_credential(product, backend, kind):
    auth, secret = AUTH[kind]
    product.init(shop(), backend.url + BASE_PATH).patch("Source", backend={"auth": auth})
    product.run("select", "*")
    product.release("1.0.0", "acme", "--secret", "shop=credential")
    product.patch("Installation", limits={"timeout": "1s", "replyBytes": 100_000})
    key = give_api_key(product, "ci", API_KEY)
    credential, released = product.file(secret), threading.Event()
    server = product.serve(key, "--credential", f"shop={credential}", auth=True)
    client, responses = server.mcp(API_KEY), []

    def call(tool="create_order", arguments=None):
        responses.append(client.send("tools/call", {"name": tool, "arguments": arguments or {"item": ARGUMENT}}))
        return responses[-1].json()

    for failure in failures(backend, released):
        backend.default = failure
        assert call()["result"]["isError"] and call("list_orders", {"limit": 1})["result"]["isError"]
    released.set()
    assert BASE_PATH in backend.last.path
    backend.stop()
    for tool in ("create_order", "get_my_profile", "get_order", ARGUMENT):
        call(tool)
    credential.write_text(f"{secret}\nbroken")
    eventually(lambda: kind != "bearer" or "credential" in json.dumps(call()))
    for revision, token in itertools.product(REVISIONS, (API_KEY, f"{API_KEY}-wrong")):
        responses += [server.mcp(token, revision).send(method) for method in ("initialize", "tools/list")]
    responses += [client.http.get(server.url + path) for path in ("/", "/readyz", "/v1/tools", "/metrics")]
    server.process.terminate()

    shown = "\n".join(f"{response.headers.multi_items()} {response.text}" for response in responses)
    for marker in (CREDENTIAL, BASIC, API_KEY, BASE_PATH, f":{backend.port}"):
        assert marker not in shown
    assert len(call_log(server)) >= 20
    for marker in (CREDENTIAL, BASIC, API_KEY, ARGUMENT):
        assert marker not in server.process.output
