"""Who belongs to which customer, how that ends, and what happens when the provider does not cooperate."""

import json
import threading

import pytest

from support.backend import Reply
from support.sign_in import PORTAL_REDIRECT, SignInServer, answer_of, claims_of, customer, granted, refusal
from support.waiting import eventually

GONE = "400 invalid_grant"


@pytest.fixture
def server(tmp_path, provider):
    with SignInServer(tmp_path, provider) as started:
        yield started
    provider.relay.default = provider.forward


def test_a_member_of_another_organisation_is_refused(server, provider):
    back = server.client().authorize(provider.person("globex", "acme:support"))

    assert (back["error"], back["iss"], "code" in back) == ("access_denied", server.url, False)
    assert "does not have access" in back["error_description"]


def test_without_a_resource_the_claims_decide_and_a_person_in_several_chooses(server, provider):
    only = server.client(resource="").sign_in(provider.person("globex"))
    claims_of(server, only["access_token"], "urn:countersign:mcp:id-globex")

    def choose(name):
        client = server.client(resource="")
        page = client.follow(client.consent(), provider.person("acme", "globex"))
        return client, answer_of(client.submit(page, customer=name))

    client, back = choose("globex")
    claims_of(server, granted(client.redeem(back["code"]))["access_token"], "urn:countersign:mcp:id-globex")
    assert choose("initech")[1]["error"] == "access_denied"


def test_ten_thousand_customers_arrive_in_several_files_and_a_broken_one_changes_nothing(server, provider):
    for file in range(1, 11):
        server.write(f"customers/{file}", json.dumps([customer(f"c{file}-{n}") for n in range(1000)]))
    client = server.client(resource="https://c10-999.example.test/mcp")
    eventually(lambda: client.browser.get(client.url).is_success)

    server.write("customers/10", "[{")
    eventually(lambda: "keeping the last ones" in server.log)

    claims_of(server, client.sign_in(provider.person("c10-999"))["access_token"], "urn:countersign:mcp:id-c10-999")


def test_each_refresh_applies_the_present_roles_and_refuses_a_removed_person(server, provider):
    role = {"claims": {"groups": "acme:support"}, "maxRisk": "write", "packs": ["issue"]}
    server.set_customers(customer("acme", roles=[role]), customer("initech"))
    added = server.client(resource="https://initech.example.test")
    eventually(lambda: added.browser.get(added.url).is_success)
    ann, client, reader = provider.person("acme"), server.client(), server.client()
    tokens = client.sign_in(ann)

    def limits(tokens):
        access = claims_of(server, tokens["access_token"])["countersign"]
        return access["maxRisk"], access["packs"]

    assert limits(tokens) == (None, None)
    assert limits(granted(reader.refresh(reader.sign_in(ann, access="read")))) == ("read", None)
    provider.person("acme", "acme:support", name=ann)
    tokens = granted(client.refresh(tokens))
    assert limits(tokens) == ("write", ["issue"])

    provider.person("globex", name=ann)
    assert "no longer belong" in refusal(client.refresh(tokens))
    assert refusal(server.exchange(tokens["access_token"], "acme")).startswith(GONE)


@pytest.mark.parametrize("ending", ["deleted", "created again", "signed out"])
def test_the_vendor_ends_grants_with_no_restart(server, provider, ending):
    ann, client = provider.person("acme"), server.client()
    tokens = client.sign_in(ann)
    header = {"Authorization": f"Bearer {tokens['access_token']}"}
    granted(server.post("userinfo", {}, headers=header))

    changed = {"created again": {"id": "new"}, "signed out": {"signedOut": {ann: "2999-01-01T00:00:00Z"}}}
    server.set_customers(*([customer("acme", **changed[ending])] if ending in changed else []))

    eventually(lambda: server.post("userinfo", {}, headers=header).status_code == 401)
    assert not server.exchange(tokens["access_token"], "acme").is_success
    assert refusal(client.refresh(tokens)).startswith(GONE)


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_revokes_its_own_grant_and_no_other(server, provider, kind):
    ann, client, other = provider.person("acme"), server.client(), server.client()
    tokens, others = client.sign_in(ann), other.sign_in(ann)

    for token in tokens[kind], others[kind], "unknown":
        granted(server.post("revoke", {"token": token, "client_id": client.id}))

    assert refusal(client.refresh(tokens)).startswith(GONE)
    assert refusal(server.exchange(tokens["access_token"], "acme")).startswith(GONE)
    granted(other.refresh(others))


def test_an_admin_signs_anybody_out_and_a_member_only_herself(server, provider):
    ann, bob, client = provider.person("acme"), provider.person("acme"), server.client()
    tokens = client.sign_in(ann)
    server.client().sign_in(bob)

    def visit(person):
        visitor = server.client()
        return visitor, visitor.follow(visitor.browser.get(f"{server.url}/oauth/people?customer=acme"), person)

    assert visit(provider.person("globex", "globex:owners"))[1].status_code == 403
    member, page = visit(bob)
    assert (bob in page.text, ann in page.text) == (True, False)
    assert "Only an admin" in member.submit(page, subject=ann).text
    tokens = granted(client.refresh(tokens))

    admin, page = visit(provider.person("acme:owners"))
    assert ann in page.text
    page = admin.follow(admin.submit(page, subject=ann), "")
    assert (bob in page.text, ann in page.text) == (True, False)
    assert refusal(client.refresh(tokens)).startswith(GONE)


def test_only_her_customers_runtime_gets_her_provider_token(server, provider):
    ann = provider.person("acme", "globex")
    token = server.client().sign_in(ann)["access_token"]
    server.client(resource="https://globex.example.test/mcp").sign_in(ann)

    assert provider.whose(granted(server.exchange(token, "acme"))["access_token"]) == ann
    assert refusal(server.exchange(token, "globex")).startswith(GONE)
    assert refusal(server.exchange(token, "acme", "key-globex")).startswith("401 invalid_client")
    assert refusal(server.exchange(token[:-4] + "AAAA", "acme")).startswith(GONE)


def test_the_pages_have_clients_and_audiences_of_their_own(server, provider):
    owner, pages = provider.person("acme", "acme:owners"), {"resource": "", "customer": "acme", "max_age": "0"}
    redirects = {"portal": PORTAL_REDIRECT, "approval": "https://acme.example.test/approvals/callback"}
    for page, redirect in redirects.items():
        client = server.client(f"countersign-{page}", redirect_uri=redirect, **pages)
        assert answer_of(client.consent())["prompt"] == "login"
        tokens = client.sign_in(owner)

        claims = claims_of(server, tokens["access_token"], f"urn:countersign:{page}:id-acme")
        assert (claims["countersign"]["admin"], "auth_time" in claims, "refresh_token" in tokens) == (True, True, False)
        assert refusal(server.exchange(tokens["access_token"], "acme")).startswith(GONE)
        assert client.browser.get(server.client(client.id, **pages).url).status_code == 400

    portal = server.client("countersign-portal", redirect_uri=PORTAL_REDIRECT, **pages)
    assert portal.authorize(provider.person("acme"))["error"] == "access_denied"


def test_a_provider_may_be_given_by_its_urls_with_parameters_and_a_subject_claim(tmp_path, provider):
    urls = {"issuer": None, "authorizationUrl": f"{provider.url}/auth", "userinfoUrl": f"{provider.url}/me"}
    more = {"scopes": ["openid"], "parameters": {"access_type": "offline"}, "subjectClaim": "oid", "clientAuth": "post"}
    with SignInServer(tmp_path, provider, provider=urls | more) as server:
        ann, client = provider.person("acme"), server.client()

        assert answer_of(client.consent())["access_type"] == "offline"
        tokens = granted(client.refresh(client.sign_in(ann)))
        assert claims_of(server, tokens["access_token"])["sub"] == f"oid-{ann}"
        assert b"client_secret=" in provider.relay.last.body


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply.json({"error": "invalid_grant"}, 400), "access_denied"),
        (Reply.json({"error": "bad_verification_code"}), "access_denied"),
        (Reply.json({"error": "invalid_client"}, 401), "temporarily_unavailable"),
        (Reply("<h1>internal.example.test</h1>", 500), "temporarily_unavailable"),
        (Reply.json({"access_token": "a", "id_token": "not a JWT"}), "temporarily_unavailable"),
    ],
)
def test_a_provider_that_refuses_or_fails_grants_nothing(server, provider, reply, error):
    provider.relay.default = reply

    back = server.client().authorize(provider.person("acme"))

    assert (back["error"], "code" in back, "internal" in str(back)) == (error, False, False)
    assert back["error_description"].startswith("The login provider")


def test_a_person_who_cancels_at_the_provider_is_sent_back(server):
    client = server.client()
    state = answer_of(client.consent())["state"]

    back = client.browser.get(f"{server.url}/oauth/callback", params={"state": state, "error": "access_denied"})

    assert answer_of(back)["error"] == "access_denied"


def test_a_grant_outlasts_a_provider_that_fails_or_hangs_but_not_one_that_ends_it(server, provider):
    client, released = server.client(), threading.Event()
    tokens = client.sign_in(provider.person("acme"))

    for fault in Reply("", 502), lambda _: released.wait(60) and Reply("", 502):
        provider.relay.default = fault
        assert refusal(client.refresh(tokens)).startswith("503 temporarily_unavailable: The login provider failed")
    released.set()
    provider.relay.default = provider.forward
    tokens = granted(client.refresh(tokens))

    provider.relay.default = Reply.json({"error": "invalid_grant"}, 400)
    assert refusal(client.refresh(tokens)).startswith(GONE)
    assert refusal(server.exchange(tokens["access_token"], "acme")).startswith(GONE)


def test_a_provider_token_about_to_expire_is_refreshed_before_it_is_handed_over(server, provider):
    provider.relay.default = lambda request: (
        provider.forward(request) and Reply.json({**provider.issued[-1], "expires_in": "5"})
    )
    token = server.client().sign_in(provider.person("acme"))["access_token"]
    first, provider.relay.default = provider.issued[-1]["access_token"], provider.forward

    assert granted(server.exchange(token, "acme"))["access_token"] == provider.issued[-1]["access_token"] != first


@pytest.mark.parametrize(
    ("change", "is_admitted"),
    [({}, True), ({"aud": "other"}, False), ({"iss": "other"}, False), ({"exp": 1}, False), ({"nonce": "x"}, False)],
)
def test_an_id_token_that_is_ours_is_enough_where_userinfo_refuses_the_access_token(
    server, provider, change, is_admitted
):
    """As at Entra, whose groups are in the ID token and whose access token is for the vendor's API."""
    import jwt

    claims = {"iss": provider.url, "aud": "countersign", "exp": 2**40, "sub": "ann", "groups": ["acme"], **change}
    provider.relay.default = Reply.json({"access_token": "for-the-api", "id_token": jwt.encode(claims, "k" * 32)})

    assert ("code" in server.client().authorize("ann")) == is_admitted
