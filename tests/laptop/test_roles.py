"""What a runtime does with the sign-in server's tokens: whom it takes, what a role leaves, and whose token it sends."""

import base64
import time
from dataclasses import dataclass

import httpx
import pytest

from support.backend import Backend, Reply
from support.binary import binary
from support.catalog import KEY, ORDER, OverMcp, OverRest, ship_policy_shop
from support.mcp import McpError
from support.members import ISSUER, RUNTIME_KEY, StandInServer
from support.network import free_port, http_client
from support.processes import Process
from support.product import Product, Server
from support.runtime import runtime_config
from support.waiting import eventually

ORIGIN = "https://app.example.test"
READER, SHIPPER = {"maxRisk": "read"}, {"packs": ["shipping"]}


@dataclass
class Shop:
    server: Server
    sign_in: StandInServer
    backend: Backend

    def token(self, *subject, **more):
        return self.sign_in.token(*subject, **more)


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("roles")
    with Product(folder) as product, Backend() as backend, Backend() as http:
        ship_policy_shop(product, backend.url, surface="tools")
        skills = [
            {"name": name, "pack": name, "description": "A guide", "text": "."} for name in ("shipping", "orders")
        ]
        product.patch("Product", skills=skills)
        product.run("publish", "2.0.0")
        product.patch("Installation", package="v2.0.0")
        sign_in = StandInServer(http, runtime_config(product.serve(auth=True)))
        config = sign_in.runtime_config(folder, tiers={"owner": {"groups": "owners"}}, allowedOrigins=[f"{ORIGIN}/"])
        address = f"127.0.0.1:{free_port()}"
        with Process(binary(), "runtime", "--local", "--listen", address, "--config", config) as process:
            process.wait_for_url(f"http://{address}/readyz")
            yield Shop(Server(process, f"http://{address}"), sign_in, backend)


@pytest.fixture
def shop(started, monkeypatch):
    for server in (started.backend, started.sign_in.http):
        server.requests.clear()
        monkeypatch.setattr(server, "_routes", dict(server._routes))
    return started


def exchanges(shop):
    return [request for request in shop.sign_in.http.requests if request.path == "/oauth/token"]


def test_only_this_customers_mcp_token_or_a_key_is_taken(shop):
    def status(token):
        return shop.server.mcp(token).send("tools/list").status_code

    refused = [
        *(shop.token(opens=page) for page in ("portal", "approval")),
        shop.token(aud="urn:countersign:mcp:another"),
        shop.token(aud=shop.server.endpoint),
        shop.token(iss="https://elsewhere.example.test"),
        shop.token(exp=int(time.time()) - 1),
        shop.token(countersign=None),
        shop.token(limits={"maxRisk": "unheard of"}),
    ]
    assert [status(token) for token in (shop.token(), KEY, *refused)] == [200, 200] + [401] * len(refused)
    metadata = http_client().get(f"{shop.server.url}/.well-known/oauth-protected-resource/mcp").json()
    assert (metadata["authorization_servers"], "scopes_supported" in metadata) == ([ISSUER], False)


@pytest.mark.parametrize("limits", [READER, SHIPPER, READER | SHIPPER])
def test_a_roles_hidden_tools_are_in_no_list_search_get_or_call(shop, limits):
    whole, token = OverRest(shop.server, shop.token()), shop.token(limits=limits)
    every = {it["id"]: it for pack in whole.http.get("/packs").json()["packs"] for it in listed(whole, pack["id"])}
    left = {
        name
        for name, tool in every.items()
        if tool["risk"] == limits.get("maxRisk", tool["risk"]) and tool["pack"] in limits.get("packs", [tool["pack"]])
    }
    hidden, direct = every.keys() - left, shop.server.mcp(shop.token()).tools().keys()
    assert hidden and (left or limits == READER | SHIPPER)

    assert shop.server.mcp(token).tools().keys() == direct - hidden
    rest = OverRest(shop.server, token)
    packs = rest.http.get("/packs").json()["packs"]
    assert {pack["id"] for pack in packs} == {every[name]["pack"] for name in left}
    assert sum(pack["capabilities"] for pack in packs) == len(left)
    for name in hidden:
        with pytest.raises(McpError, match="Unknown tool"):
            shop.server.mcp(token).call(name, ORDER)
        # The same person's turn, from before her role was narrowed.
        earlier = whole.turn(name)
        for surface in (rest, OverMcp(shop.server, token)):
            for query in (name, every[name]["summary"]):
                assert {it["id"] for it in surface.call("tools_search", query=query)["candidates"]} <= left
            assert surface.call("tools_get", id=name).code == "not_found"
            run = surface.call("tools_run", id=name, params=ORDER, mode="live", tool_turn_token=earlier)
            assert run.code == "catalog_changed"
        assert rest.call("tools_read", id=name, tool_turn_token=earlier).code == "not_found"
    assert shop.backend.requests == []


def listed(rest, pack):
    return rest.call("tools_search", pack_id=pack, limit=100)["candidates"]


def test_a_hidden_packs_skills_and_a_hidden_tools_results_are_hidden_too(shop):
    whole, narrowed = (OverRest(shop.server, shop.token(limits=limits)) for limits in ({}, SHIPPER))
    run_id = whole.run("export_orders", ORDER)["run_id"]
    eventually(lambda: "result" in whole.call("runs_get", run_id=run_id))

    assert narrowed.call("runs_get", run_id=run_id).code == "not_found"
    assert [skill["id"] for skill in narrowed.http.get("/skills").json()["skills"]] == ["skill:shipping"]
    assert [skill["id"] for skill in narrowed.call("tools_search", query="guide")["skills"]] == ["skill:shipping"]
    assert narrowed.call("tools_get", id="skill:orders").code == "not_found"


def test_a_member_holds_the_tools_scopes_but_reads_only_her_own_evidence(shop):
    alice, bob = (OverRest(shop.server, shop.token(name, scope="evidence:read")) for name in ("alice", "bob"))

    assert [person.run("list_reports", {})["status"] for person in (alice, bob)] == ["succeeded"] * 2
    assert {record["caller"] for record in eventually(bob.evidence)} == {"user:bob"}


def test_each_call_runs_under_that_persons_token_which_is_fetched_once_and_never_shown(shop):
    clients = {name: shop.server.mcp(shop.token(name)) for name in ("carol", "dave")}
    for name in ("carol", "dave") * 3:
        clients[name].call("list_orders").json()
        assert shop.backend.last.headers["Authorization"] == f"Bearer provider-token-of-{name}"
    own = base64.b64encode(f"{shop.sign_in.installation_id}:{RUNTIME_KEY}".encode()).decode()
    assert [request.headers["Authorization"] for request in exchanges(shop)] == [f"Basic {own}"] * 2

    shop.backend.on("GET", "/orders", lambda request: Reply.json({"bad": request.headers["Authorization"]}, 401))
    refused = clients["carol"].call("list_orders")

    assert refused.is_error and len(exchanges(shop)) == 3
    assert "provider-token" not in f"{refused}{shop.server.process.stdout}{shop.server.process.stderr}"


@pytest.mark.parametrize(
    ("reply", "code"),
    [(Reply.json({"error": "invalid_grant"}, 400), "identity_required"), (Reply(status=503), "provider_not_ready")],
)
def test_without_her_token_no_call_is_made(shop, reply, code):
    shop.sign_in.http.on("POST", "/oauth/token", reply)

    result = shop.server.mcp(shop.token("erin")).call("list_orders")

    assert (result["structuredContent"]["error"]["code"], shop.backend.requests) == (code, [])


def test_only_a_listed_origin_may_call_from_a_browser(shop):
    def answers(origin):
        asked = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        calls = [shop.server.mcp(token).send("tools/list", headers={"Origin": origin}) for token in (None, KEY)]
        replies = [http_client().options(shop.server.endpoint, headers=asked), *calls]
        return [(reply.status_code, reply.headers.get("Access-Control-Allow-Origin")) for reply in replies]

    assert answers(ORIGIN) == [(204, ORIGIN), (401, ORIGIN), (200, ORIGIN)]
    for other in ("null", "http://app.example.test", f"{ORIGIN}.elsewhere.test"):
        assert answers(other) == [(403, None)] * 3


def test_the_approval_page_opens_only_for_its_own_token_of_the_tier_and_of_this_login(shop):
    asked_for = OverRest(shop.server, shop.token()).run("create_webhook", ORDER, idempotency_key="k")

    def opens(**claims):
        with http_client(follow_redirects=False) as browser:
            url = httpx.URL(browser.get(asked_for.details["approval_url"]).headers["Location"])
            assert str(url).startswith(f"{ISSUER}/oauth/authorize?")
            assert (url.params["customer"], url.params["max_age"]) == ("acme", "0")
            token = shop.token(**{"opens": "approval", "groups": ["owners"], **claims})
            shop.sign_in.http.on("POST", "/oauth/token", Reply.json({"access_token": token}))
            back = {"state": url.params["state"], "code": "code"}
            return "Approve this" in browser.get(url.params["redirect_uri"], params=back, follow_redirects=True).text

    assert opens(auth_time=int(time.time())) and opens()
    assert not opens(auth_time=int(time.time()) - 600)
    assert not opens(groups=["staff"])
    assert not opens(opens="mcp") and not opens(opens="portal") and not opens(aud="urn:countersign:approval:another")
