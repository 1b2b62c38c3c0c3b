"""The sign-in server towards clients: what it grants, and all that it refuses."""

import json
import secrets
import sqlite3
import time
from contextlib import closing

import httpx
import pytest

from support.backend import Backend, Reply
from support.browser import accessibility_violations
from support.certificates import Authority
from support.network import HOST, http_client
from support.sign_in import REDIRECT, SignInServer, answer_of, claims_of, granted, new_address, refusal


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def trust(tmp_path_factory, authority):
    file = tmp_path_factory.mktemp("trust") / "roots.pem"
    file.write_text(authority.pem)
    return {"SSL_CERT_FILE": str(file)}


@pytest.fixture(scope="module")
def server(tmp_path_factory, provider, trust):
    settings = {"clientMetadataHosts": [HOST], "openaiAppsChallenge": "proof"}
    with SignInServer(tmp_path_factory.mktemp("sign-in"), provider, env=trust, **settings) as started:
        yield started


@pytest.fixture
def ann(provider):
    return provider.person("acme")


@pytest.fixture
def site(authority):
    """A client's own web site."""
    with Backend(authority.server()) as started:
        yield started


def publish(site, **more):
    url = f"{site.url}/client.json"
    site.on("GET", "/client.json", Reply.json({"client_id": url, "redirect_uris": [REDIRECT], **more}))
    return url


def rows(server):
    with closing(sqlite3.connect(server.folder / "store.sqlite")) as database:
        return database.execute("SELECT * FROM sign_in_records ORDER BY id").fetchall()


def test_the_metadata_offers_what_clients_look_for_to_any_origin(server):
    http = http_client(base_url=server.url, headers={"Origin": "https://app.example.test"})
    answer = http.get("/.well-known/oauth-authorization-server")

    metadata = answer.json()
    assert (metadata["issuer"], metadata["code_challenge_methods_supported"]) == (server.url, ["S256"])
    assert metadata["client_id_metadata_document_supported"]
    assert "none" in metadata["token_endpoint_auth_methods_supported"]
    for opened in answer, http.options("/oauth/token"), http.options("/oauth/register"):
        assert (opened.is_success, opened.headers["Access-Control-Allow-Origin"]) == (True, "*")
    assert "Access-Control-Allow-Origin" not in http.get(server.client().url).headers
    assert http.get("/.well-known/openai-apps-challenge").text == "proof"


def test_a_member_gets_five_minutes_at_her_customer_and_none_of_the_providers_tokens(server, provider, ann):
    client = server.client(scope="openid email", nonce="n-1")
    to_provider = client.consent()
    back = answer_of(client.follow(to_provider, ann))
    answer = client.redeem(back["code"])

    assert "resource" not in answer_of(to_provider)
    assert (back["state"], back["iss"], answer.headers["Cache-Control"]) == ("a b&c", server.url, "no-store")
    claims = claims_of(server, granted(answer)["access_token"])
    assert (claims["sub"], claims["groups"], claims["client_id"]) == (ann, ["acme"], client.id)
    assert 0 < claims["exp"] - claims["iat"] <= 300
    assert claims_of(server, answer.json()["id_token"], client.id)["nonce"] == "n-1"
    for kind in "access_token", "refresh_token":
        assert provider.issued[-1][kind] not in answer.text + json.dumps(claims)

    def userinfo(kind):
        return server.post("userinfo", {}, headers={"Authorization": f"Bearer {answer.json()[kind]}"})

    assert userinfo("access_token").json() == {"sub": ann, "email": f"{ann}@example.test", "email_verified": True}
    assert refusal(userinfo("id_token")).startswith("401 invalid_token")


def test_a_replayed_code_is_refused_and_ends_its_grant(server, ann):
    client = server.client()
    code = client.authorize(ann)["code"]
    tokens = granted(client.redeem(code))

    assert "code_verifier" in refusal(client.redeem(code, code_verifier="x" * 43))
    tokens = granted(client.refresh(tokens))
    assert "400 invalid_grant: The code has been used" in refusal(client.redeem(code))
    assert refusal(client.refresh(tokens)).startswith("400 invalid_grant")


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"code_verifier": "x" * 43}, "invalid_grant: The code_verifier"),
        ({"code_verifier": ""}, "invalid_grant: The code_verifier"),
        ({"redirect_uri": f"{REDIRECT}/other"}, "invalid_grant: The redirect_uri"),
        ({"resource": "https://globex.example.test/mcp"}, "invalid_target: The resource"),
    ],
)
def test_a_code_is_bound_to_its_request_and_gets_one_try(server, ann, change, error):
    client = server.client()
    code = client.authorize(ann)["code"]

    assert "another client's" in refusal(client.redeem(code, client_id=server.client().id))
    assert error in refusal(client.redeem(code, **change))
    assert refusal(client.redeem(code)).startswith("400 invalid_grant")


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"redirect_uri": f"{REDIRECT}/other"}, "redirect_uri is not one of this client"),
        ({"redirect_uri": "https://agent.example.test:8443/back"}, "redirect_uri is not one of this client"),
        ({"code_challenge_method": "plain"}, "PKCE is required"),
        ({"response_type": "token"}, "response_type must be code"),
        ({"resource": "https://initech.example.test/mcp"}, "invalid_target"),
        ({"state": "x" * 4000}, "too long"),
    ],
)
def test_a_bad_request_gets_a_page_and_is_redirected_nowhere(server, change, error):
    answer = http_client().get(server.client(**change).url)

    assert (answer.status_code, error in answer.text, "Set-Cookie" in answer.headers) == (400, True, False)


def test_a_refresh_token_has_one_successor_and_later_reuse_ends_the_grant(server, ann):
    client = server.client()
    first = client.sign_in(ann)
    second = granted(client.refresh(first))

    assert second["refresh_token"] != first["refresh_token"]
    assert granted(client.refresh(first))["refresh_token"] == second["refresh_token"]
    assert "another client's" in refusal(client.refresh(second, client_id=server.client().id))
    # The grace also ends after eight more rotations, which spares waiting a minute.
    latest = second
    for _ in range(8):
        latest = granted(client.refresh(latest))
    assert "400 invalid_grant: The refresh token has been used" in refusal(client.refresh(first))
    assert refusal(client.refresh(latest)).startswith("400 invalid_grant")


@pytest.mark.parametrize("code", ["", ".", "a.b", "\0.\0", "é" * 5000])
def test_a_made_up_code_or_token_is_refused(server, code):
    client = server.client()

    assert refusal(client.redeem(code)).startswith("400 invalid_grant")
    assert refusal(client.refresh({"refresh_token": code})).startswith("400 invalid_grant")


def test_consent_cannot_be_skipped_or_given_from_another_browser(server, ann):
    client, other = server.client(), server.client()
    page = client.browser.get(client.url)
    attempt = page.headers["Set-Cookie"].split("=")[0].removeprefix("sign-in-")

    assert client.browser.get(f"{server.url}/oauth/callback?state={attempt}&code=x").status_code == 403
    assert "another browser" in other.submit(page, decision="allow").text
    assert "another browser" in other.follow(client.submit(page, decision="allow"), ann).text
    assert answer_of(client.submit(page, decision="deny"))["error"] == "access_denied"


def test_the_consent_page_is_accessible_and_refuses_a_form_from_another_site(server, page, backend):
    name = "<script>alert(1)</script>\u202e"
    page.goto(server.client(server.register(client_name=name).json()["client_id"]).url)

    assert "<script>alert(1)</script>\\u{202e}" in page.inner_text("main")
    assert "agent.example.test" in page.inner_text("main")
    assert accessibility_violations(page) == []

    # Another port is the same site, so the browser does send the cookie.
    form = page.eval_on_selector("form", "form => form.outerHTML").replace('action="', f'action="{server.url}')
    backend.default = Reply(form, headers={"Content-Type": "text/html"})
    page.goto(backend.url)
    page.get_by_role("button", name="Allow").click()
    page.get_by_text("This form was sent from another site.").wait_for()
    assert accessibility_violations(page) == []


def test_a_flood_of_registrations_stores_nothing_and_holds_up_only_its_sender(server):
    before, http = rows(server), http_client(headers=new_address())
    for _ in range(5000):
        answer = http.post(f"{server.url}/oauth/register", json={"redirect_uris": [REDIRECT]})
        if answer.status_code != 201:
            break

    assert refusal(answer).startswith("429 temporarily_unavailable: There are too many")
    assert (server.register().status_code, rows(server)) == (201, before)


def test_registration_takes_only_safe_redirects_and_chooses_the_id(server):
    assert "invalid_redirect_uri" in refusal(server.register(redirect_uris=["http://agent.example.test/"]))
    assert "too many" in refusal(server.register(redirect_uris=[f"{REDIRECT}/{n}" for n in range(100)]))
    assert "invalid_client_metadata" in refusal(server.register(client_name="x" * 40_000))
    answer = server.register(client_id="countersign-portal", redirect_uris=["app://back", REDIRECT]).json()
    assert (answer["client_id"] != "countersign-portal", answer["redirect_uris"]) == (True, [REDIRECT])


def test_a_metadata_document_stands_for_registration_and_is_cached(server, site, ann):
    client = server.client(publish(site, client_name="Agent"))

    assert f"<code>{HOST}</code>" in client.browser.get(client.url).text
    assert claims_of(server, granted(client.refresh(client.sign_in(ann)))["access_token"])["client_id"] == client.id
    assert len(site.requests) == 1


def test_a_metadata_document_at_a_private_address_is_not_fetched(tmp_path, provider, trust, site):
    with SignInServer(tmp_path, provider, env=trust) as server:
        for url in publish(site), publish(site).replace(HOST, "localhost"):
            answer = http_client().get(server.client(url).url)

            assert (answer.status_code, "from a public address" in answer.text) == (401, True)
        assert (site.requests, server.log.count("its address is not public")) == ([], 2)


@pytest.mark.parametrize(
    ("document", "error"),
    [
        ({"client_id": "https://other.example.test/client.json"}, "another client_id"),
        ({"token_endpoint_auth_method": "client_secret_basic"}, "none or private_key_jwt"),
        ({"padding": "x" * 20_000}, "16 KiB"),
        (None, "no redirect"),
    ],
)
def test_a_bad_metadata_document_is_refused(server, site, document, error):
    url = publish(site, **(document or {}))
    if not document:
        site.on("GET", "/client.json", Reply(status=302, headers={"Location": "/moved"}))

    assert error in http_client().get(server.client(url).url).text
    assert len(site.requests) == 1


def test_a_client_that_declares_a_key_must_prove_it_each_time(server, site, ann):
    import jwt
    from cryptography.hazmat.primitives.asymmetric import rsa

    key, other_key = rsa.generate_private_key(65537, 2048), rsa.generate_private_key(65537, 2048)
    site.on("GET", "/keys", Reply.json({"keys": [jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)]}))
    client = server.client(publish(site, token_endpoint_auth_method="private_key_jwt", jwks_uri=f"{site.url}/keys"))

    def proof(key=key, **changes):
        claims = {"iss": client.id, "sub": client.id, "aud": f"{server.url}/oauth/token"}
        claims |= {"jti": secrets.token_hex(), "exp": int(time.time()) + 60, **changes}
        kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
        return {"client_assertion_type": kind, "client_assertion": jwt.encode(claims, key, "RS256")}

    code, used = client.authorize(ann)["code"], proof()
    for bad in {}, proof(other_key), proof(aud=site.url), proof(exp=1), proof(exp=2**40), proof(sub="other"):
        assert refusal(client.redeem(code, **bad)).startswith("401 invalid_client")
    tokens = granted(client.redeem(code, **used, client_id=""))
    assert "must send a client_assertion" in refusal(client.refresh(tokens))
    assert "used before" in refusal(client.refresh(tokens, **used))
    granted(client.refresh(tokens, **proof(aud=server.url)))


def test_a_parameter_given_twice_is_refused(server):
    client = server.client()

    assert "repeated" in http_client().get(f"{client.url}&{httpx.QueryParams(redirect_uri=REDIRECT)}").text
    assert refusal(server.post("token", {"code": ["a", "b"]})).startswith("400 invalid_request")
