"""How the customer's credential and the caller's identity reach a backend, and how they rotate."""

import base64
import shutil
import ssl
from urllib.parse import parse_qsl

import jwt
import pytest

from support.backend import Backend, Reply
from support.certificates import Authority
from support.manifests import openapi, operation, shop
from support.network import free_port
from support.waiting import eventually


@pytest.fixture
def secret(tmp_path):
    """A Secret's mount: a file for each key."""
    folder = tmp_path / "secret"
    folder.mkdir()
    return folder


def store(secret, keys):
    for key, value in keys.items():
        (secret / key).write_text(value + "\n")


def serve(product, url, secret, description=None, auth_with=None, **backend):
    product.init(description or shop(), url).patch("Source", backend=backend)
    product.run("select", "*")
    needs_secret = backend.keys() - {"tls"} or backend["tls"].get("clientCertificate")
    product.release("1.0.0", "acme", *(["--secret", "shop=acme-shop"] if needs_secret else []))
    if auth_with:
        product.patch("Installation", auth={"oidc": auth_with.oidc()})
    return product.serve(*(["--credential", f"shop={secret}"] if needs_secret else []), auth=bool(auth_with))


def bearer_claims(request):
    return jwt.decode(request.headers["Authorization"].removeprefix("Bearer "), options={"verify_signature": False})


def basic_password(request):
    return base64.b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode()


@pytest.mark.parametrize(
    ("auth", "key", "shown", "form"),
    [
        ({"type": "bearer"}, "token", lambda request: request.headers["Authorization"], "Bearer {}"),
        ({"type": "header", "name": "X-Key", "prefix": "key "}, "token", lambda r: r.headers["X-Key"], "key {}"),
        ({"type": "query", "name": "key"}, "token", lambda request: dict(request.query)["key"], "{}"),
        ({"type": "basic"}, "password", basic_password, "ann:{}"),
    ],
    ids=["bearer", "header", "query", "basic"],
)
def test_a_credential_is_sent_and_rotates_without_a_restart(product, backend, secret, auth, key, shown, form):
    store(secret, {"username": "ann", key: "first&+/="})
    client = serve(product, backend.url, secret, auth=auth).mcp()

    def sent():
        assert not client.call("list_orders", {"limit": 1}).is_error
        return shown(backend.last)

    assert sent() == form.format("first&+/=")
    store(secret, {key: "second"})
    eventually(lambda: sent() == form.format("second"), "the new credential")


def test_without_its_key_a_call_is_refused_rather_than_sent_bare(product, backend, secret):
    store(secret, {"token": "first"})
    client = serve(product, backend.url, secret, auth={"type": "bearer"}).mcp()

    (secret / "token").unlink()
    eventually(lambda: '"token" is missing' in client.call("list_orders").text, "the refusal")
    assert all(request.headers["Authorization"] == "Bearer first" for request in backend.requests)


def test_an_argument_cannot_replace_the_credential_or_choose_the_person(product, backend, secret):
    places = [("X-Tenant", "header"), ("sudo", "query")]
    parameters = [{"name": name, "in": place, "schema": {"type": "string"}} for name, place in places]
    description = openapi({"/orders": {"get": operation("listOrders", parameters=parameters)}})
    store(secret, {"token": "acme"})
    identity = {"header": {"name": "Sudo"}, "otherwise": "credential"}
    settings = {"auth": {"type": "header", "name": "x-tenant"}, "identity": identity}
    client = serve(product, backend.url, secret, description, **settings).mcp()

    assert client.call("list_orders", {"sudo": "root"}).is_error
    assert backend.requests == []
    assert not client.call("list_orders", {"X-Tenant": "rival"}).is_error
    assert backend.last.headers.get_all("X-Tenant") == ["acme"]


def test_fixed_headers_are_sent_rotated_hidden_and_never_replaced(product, backend, secret):
    parameters = [{"name": "X-Region", "in": "header", "schema": {"type": "string"}}]
    description = openapi({"/orders": {"get": operation("listOrders", parameters=parameters)}})
    version = "application/vnd.shop+json;version=2"
    headers = {"Accept": {"value": version}, "X-Region": {"value": "eu"}, "X-App-Key": {"secretKey": "appKey"}}
    store(secret, {"token": "api-key", "appKey": "first-app-key"})
    auth = {"type": "header", "name": "X-Api-Key"}
    client = serve(product, backend.url, secret, description, auth=auth, headers=headers).mcp()

    def sent():
        assert not client.call("list_orders", {"X-Region": "us"}).is_error
        return [backend.last.headers.get_all(name) for name in ("Accept", "X-Region", "X-Api-Key", "X-App-Key")]

    assert sent() == [[version], ["eu"], ["api-key"], ["first-app-key"]]
    store(secret, {"appKey": "second-app-key"})
    eventually(lambda: sent()[3] == ["second-app-key"], "the new key")

    backend.default = lambda request: Reply.json({"error": f"{request.headers['X-App-Key']} is wrong"}, 403)
    assert "[redacted] is wrong" in client.call("list_orders").text
    (secret / "appKey").unlink()
    eventually(lambda: '"appKey" is missing' in client.call("list_orders").text, "the refusal")
    assert all("X-App-Key" in request.headers for request in backend.requests)


def test_a_reserved_header_is_refused_by_name_before_anything_is_served(product, backend):
    product.ship(shop(), backend.url).patch("Source", backend={"headers": {"Authorization": {"value": "Bearer x"}}})

    refusal = product.run("serve", "--listen", f"127.0.0.1:{free_port()}", check=False, timeout=60)

    assert refusal.code == 1
    assert '"Authorization" in its headers carries the credential' in refusal.stdout + refusal.stderr


def test_a_token_is_asked_for_with_its_audience_and_dies_with_its_secret(product, backend, secret):
    backend.on("POST", "/token", Reply.json({"access_token": "for-an-hour", "expires_in": 3600}))
    store(secret, {"clientId": "acme", "clientSecret": "hush"})
    fields = {"audience": "https://shop.example.test", "resource": "urn:shop"}
    auth = {"type": "clientCredentials", "tokenUrl": f"{backend.url}/token", **fields, "form": {"organization": "a&b"}}
    client = serve(product, backend.url, secret, auth=auth).mcp()

    assert not client.call("list_orders").is_error
    form = dict(parse_qsl(backend.requests[0].body.decode()))
    assert form == {"grant_type": "client_credentials", "organization": "a&b", **fields}

    shutil.rmtree(secret)
    eventually(lambda: '"clientId" is missing' in client.call("list_orders").text, "the refusal")


def test_a_redirect_to_another_origin_carries_no_credential(product, backend, secret):
    store(secret, {"token": "only-for-home", "appKey": "also-only-for-home"})
    settings = {"auth": {"type": "header", "name": "X-Key"}, "headers": {"X-App-Key": {"secretKey": "appKey"}}}
    with Backend() as storage:
        backend.default = Reply(status=302, headers={"Location": f"{storage.url}/orders.json"})
        client = serve(product, backend.url, secret, **settings).mcp()

        assert client.call("list_orders").json() == {"ok": True}
        assert backend.last.headers["X-Key"] == "only-for-home"
        assert "only-for-home" not in str(storage.last.headers)


def test_client_credentials_give_a_token_that_is_kept_until_it_is_refused(product, backend, secret, issuer):
    store(secret, {"clientId": "service", "clientSecret": "not-yet-right"})
    auth = {"type": "clientCredentials", "tokenUrl": issuer.token_url, "scopes": ["orders:read"]}
    client = serve(product, backend.url, secret, auth=auth).mcp()
    assert "invalid_client" in client.call("list_orders").text
    assert backend.requests == []

    store(secret, {"clientSecret": issuer.client_secret})
    eventually(lambda: not client.call("list_orders").is_error, "the new client secret")
    client.call("list_orders")
    first, second = map(bearer_claims, backend.requests)
    assert (first["client_id"], first["scope"]) == ("service", "orders:read")
    assert first == second

    backend.default = lambda request: Reply("{}", 401 if bearer_claims(request) == first else 200)
    assert not client.call("list_orders").is_error


def test_an_expired_token_is_renewed_even_by_a_client_that_must_post_its_secret(product, backend, secret):
    def grant(request):
        if dict(parse_qsl(request.body.decode())).get("client_secret") != "hush":
            return Reply.json({"error": "invalid_client"}, 401)
        return Reply.json({"access_token": f"token-{len(backend.requests)}", "expires_in": "1"})

    backend.on("POST", "/token", grant)
    store(secret, {"clientId": "acme", "clientSecret": "hush"})
    auth = {"type": "clientCredentials", "tokenUrl": f"{backend.url}/token"}
    client = serve(product, backend.url, secret, auth=auth).mcp()

    def token():
        assert not client.call("list_orders").is_error
        return backend.last.headers["Authorization"]

    first = token()
    eventually(lambda: token() != first, "another token")


def test_each_persons_token_is_exchanged_once_and_never_passed_on(product, backend, secret, issuer):
    store(secret, {"clientId": "service", "clientSecret": issuer.client_secret})
    exchange = {"tokenUrl": issuer.token_url, "audience": "https://shop.example.test"}
    server = serve(product, backend.url, secret, auth_with=issuer, identity={"tokenExchange": exchange})
    tokens = {name: issuer.person_token(name) for name in ("alice", "bob")}

    for name in ("alice", "bob", "alice"):
        assert not server.mcp(tokens[name]).call("get_my_profile").is_error
    seen = list(map(bearer_claims, backend.requests))
    assert [claims["sub"] for claims in seen] == ["alice", "bob", "alice"]
    assert {claims["aud"] for claims in seen} == {"https://shop.example.test"}
    assert seen[0] == seen[2]


def test_a_person_without_the_claim_is_not_served_as_the_service_account(product, backend, secret, issuer):
    store(secret, {"token": "service"})
    identity = {"header": {"name": "Sudo", "claim": "login"}}
    server = serve(product, backend.url, secret, auth_with=issuer, auth={"type": "bearer"}, identity=identity)

    for login in (None, "", "ann\r\nSudo: root"):
        assert server.mcp(issuer.mint(login=login)).call("get_my_profile").is_error
    assert backend.requests == []
    server.mcp(issuer.mint(login="ann")).call("get_my_profile")
    assert (backend.last.headers["Sudo"], backend.last.headers["Authorization"]) == ("ann", "Bearer service")


@pytest.mark.parametrize("fault", [None, "another authority", "another name", "public roots only"])
def test_a_private_ca_is_trusted_for_the_backends_own_name(product, secret, tmp_path, fault):
    trusted = Authority(tmp_path)
    signer = Authority(tmp_path) if fault == "another authority" else trusted
    with Backend(signer.server("127.0.0.2") if fault == "another name" else signer.server()) as backend:
        tls = {} if fault == "public roots only" else {"ca": trusted.pem}
        result = serve(product, backend.url, secret, tls=tls).mcp().call("list_orders")

    assert (result.is_error, "TLS" in result.text, backend.requests == []) == (bool(fault),) * 3


def test_a_rotated_client_certificate_replaces_the_open_connections(product, secret, tmp_path):
    def present(authority):
        certificate, key = authority.issue("acme")
        store(secret, {"tls.crt": certificate.read_text(), "tls.key": key.read_text()})

    trusted = Authority(tmp_path)
    context = trusted.server()
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=trusted.pem)
    present(trusted)
    with Backend(context) as backend:
        client = serve(product, backend.url, secret, tls={"ca": trusted.pem, "clientCertificate": True}).mcp()
        assert client.call("list_orders").json() == {"ok": True}

        present(Authority(tmp_path))
        eventually(lambda: client.call("list_orders").is_error, "the backend to refuse a stranger's certificate")
        present(trusted)
        eventually(lambda: not client.call("list_orders").is_error, "the new certificate")


def test_an_endpoint_that_calls_basic_a_bad_request_is_asked_in_the_form_from_then_on(product, backend, secret):
    def grant(request):
        if "Authorization" in request.headers:
            return Reply.json({"error": "invalid_request"}, 400)
        return Reply.json({"access_token": "brief", "expires_in": 0.0})

    backend.on("POST", "/token", grant)
    store(secret, {"clientId": "acme", "clientSecret": "hush"})
    auth = {"type": "clientCredentials", "tokenUrl": f"{backend.url}/token"}
    client = serve(product, backend.url, secret, auth=auth).mcp()

    assert not any(client.call("list_orders").is_error for _ in range(2))
    in_basic = ["Authorization" in request.headers for request in backend.requests if request.path == "/token"]
    assert in_basic == [True, False, False]
