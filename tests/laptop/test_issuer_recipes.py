"""Tokens shaped as each well-known issuer's pass with the settings that the manual gives for it."""

import re
import time

import httpx
import pytest
import yaml

from support import REPOSITORY
from support.backend import Backend, Reply
from support.catalog import ORDER, OverRest, ship_policy_shop
from support.network import http_client
from support.product import Product

ENDPOINT = "https://acme.mcp.example.com/mcp"
ENTRA = {"aud": "API_CLIENT_ID", "azp": "AGENT_CLIENT_ID", "tid": "tenant", "oid": "object", "ver": "2.0"}
COGNITO = {"aud": None, "client_id": "AGENT_CLIENT_ID", "token_use": "access", "scope": "acme/call acme/orders.read"}
OKTA = {"aud": ENDPOINT, "cid": "AGENT_CLIENT_ID", "scp": ["orders.read"], "ver": 1}
AUTH0 = {"aud": [ENDPOINT, "https://tenant.auth0.test/userinfo"], "azp": "agent", "scope": "openid orders.read"}
# For each: a person's access token, a machine's, and the claim that holds an approver's groups.
SHAPES = {
    "Microsoft Entra ID": (
        ENTRA | {"sub": "pairwise", "scp": "orders.read"},
        ENTRA | {"sub": "object", "roles": ["orders.read"]},
        "roles",
    ),
    "Okta": (OKTA | {"sub": "olga@acme.test", "uid": "00u1"}, OKTA | {"sub": "AGENT_CLIENT_ID"}, "groups"),
    "Amazon Cognito": (
        COGNITO | {"sub": "uuid", "username": "olga"},
        COGNITO | {"sub": "machine", "client_id": "machine"},
        "cognito:groups",
    ),
    "Auth0": (
        AUTH0 | {"sub": "auth0|1"},
        AUTH0 | {"sub": "agent@clients", "gty": "client-credentials"},
        "https://shop.example/groups",
    ),
    "Dex": ({"aud": "acme-agents", "sub": "CgEx", "at_hash": "x", "groups": ["orders.read"]}, None, "groups"),
}


def recipe(name):
    manual = (REPOSITORY / "docs/issuers.md").read_text()
    [block] = re.findall(rf"^## {name}\n.*?```yaml\n(.*?)```", manual, re.MULTILINE | re.DOTALL)
    return yaml.safe_load(block)["spec"]["auth"]["oidc"]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with Product(tmp_path_factory.mktemp("recipes")) as product, Backend() as backend:
        ship_policy_shop(product, backend.url, surface="tools")
        product.patch("Capability", "list-reports", scopes=["orders.read"])
        product.run("approve", "--all", "--yes")
        product.run("publish", "2.0.0")
        product.patch("Installation", package="v2.0.0")
        yield product


@pytest.fixture
def serve(shop, issuer, backend):
    """The issuer is a stand-in that publishes the real one's key."""
    endpoints = {f"{name}_endpoint": f"{backend.url}/{name}" for name in ("authorization", "token")}
    metadata = {"issuer": backend.url, "jwks_uri": f"{issuer.url}/jwks", **endpoints}

    def start(oidc, **published):
        backend.on("GET", "/.well-known/openid-configuration", Reply.json(metadata | published))
        shop.patch("Installation", auth={"oidc": None})
        shop.patch("Installation", auth={"oidc": oidc | {"issuer": backend.url}})
        return shop.serve(auth=True)

    return start


@pytest.fixture
def mint(issuer, backend):
    return lambda claims: issuer.mint(**{"iss": backend.url, "client_id": None, **claims})


def report(server, token):
    return server.mcp(token).send("tools/call", {"name": "list_reports", "arguments": {}})


@pytest.mark.parametrize("name", SHAPES)
def test_people_machines_and_approvers_pass_and_another_audience_does_not(serve, mint, backend, name):
    (person, machine, groups_claim), oidc = SHAPES[name], recipe(name)
    server = serve(oidc | {"client": {"id": "approvals"}, "tiers": {"owner": ["owners"]}})

    def root_action(claims):
        return OverRest(server, mint(claims)).run("create_webhook", ORDER, idempotency_key="k")

    assert report(server, mint(person)).json()["result"]["content"]
    if machine:
        assert report(server, mint(machine)).status_code == 200
        assert root_action(machine).code == "identity_required"
    for audience in ("another", None):
        assert report(server, mint(person | {oidc.get("audienceClaim", "aud"): audience})).status_code == 401
    assert f'scope="{" ".join(oidc["scopes"])}"' in report(server, None).headers["WWW-Authenticate"]

    with http_client(follow_redirects=False) as browser:
        asked = httpx.URL(browser.get(root_action(person).details["approval_url"]).headers["Location"]).params
        claims = {"aud": "approvals", "nonce": asked["nonce"], "auth_time": int(time.time()), groups_claim: ["owners"]}
        backend.on("POST", "/token", Reply.json({"id_token": mint(claims)}))
        back = {"state": asked["state"], "code": "code"}
        assert "Approve this action?" in browser.get(asked["redirect_uri"], params=back, follow_redirects=True).text


def test_a_client_is_told_a_scope_as_the_issuer_wants_it_asked_for(serve, mint):
    oidc = recipe("Microsoft Entra ID")
    server = serve(oidc)

    metadata = http_client().get(f"{server.url}/.well-known/oauth-protected-resource/mcp").json()
    refused = report(server, mint(ENTRA | {"sub": "pairwise", "scp": "other"}))

    assert f"{ENDPOINT}/orders.read" in metadata["scopes_supported"]
    assert refused.headers["WWW-Authenticate"].endswith(f'"insufficient_scope", scope="{" ".join(oidc["scopes"])}"')


def test_doctor_says_what_a_client_will_meet_and_calls_an_issuer_fine_only_on_evidence(shop, serve, mint, backend):
    def doctor(server, *flags):
        checks = shop.run("doctor", "acme", "--url", server.url, "-o", "json", *flags, check=False).json()["checks"]
        return {check["name"]: f"{check['result']}: {check['message']}" for check in checks}

    plain, token = {"audience": ENDPOINT}, mint({"aud": ENDPOINT})
    server = serve(plain)
    assert doctor(server)["issuer"].startswith("warning: ")
    assert "cannot register" in doctor(server)["clients"]
    assert doctor(server, "--token", token)["issuer"].startswith("ok: ")
    assert doctor(server, "--token", mint({"aud": "another"}))["issuer"].startswith("warning: ")

    named = doctor(serve(plain | {"agentClient": {"id": "a"}, "scopes": ["openid"]}))
    assert "client id a" in named["clients"] and "S256" in named["clients"]
    assert named["scopes"].startswith("warning: some tools need orders.read")

    backend.on("GET", "/keys", Reply.json({"keys": []}))
    assert doctor(serve(plain, jwks_uri=f"{backend.url}/keys"))["issuer"].startswith("failed: ")


def test_doctor_fails_gitea_as_a_direct_issuer_and_names_the_remedy(shop, gitea):
    issuer = http_client().get(f"{gitea.url}/.well-known/openid-configuration").json()["issuer"]
    shop.patch("Installation", auth={"oidc": {"issuer": issuer, "audience": ENDPOINT}})

    result = shop.run("doctor", "acme", "--url", shop.serve(auth=True).url, check=False)

    assert result.code == 1 and re.search(r"issuer +failed .*auth\.signIn", result.stdout)
