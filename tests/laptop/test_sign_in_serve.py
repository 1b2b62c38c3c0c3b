"""The runtime and the sign-in server together, in `countersign serve`."""

import pytest

from support.catalog import OverRest, add_secret
from support.manifests import shop
from support.network import HOST, free_port, http_client
from support.sign_in import Endpoints, OAuthClient, granted, refusal
from support.waiting import eventually


@pytest.fixture
def port(product, backend, provider):
    port = free_port()
    product.init(shop(), backend.url).run("select", "*")
    product.patch("Capability", "delete-order", root=True)
    product.release()
    client = {"id": "countersign", "secretRef": add_secret(product, "sign-in", clientSecret=provider.client_secret)}
    # The cluster's database, which `serve` must leave alone.
    store = {"postgres": {"secretRef": {"name": "absent"}}}
    sign_in = {"provider": {"issuer": provider.url, "client": client}, "store": store}
    product.patch("Product", publicUrl=f"http://{HOST}:{port}", signIn=sign_in)
    product.patch("Installation", auth={"signIn": {"members": {"groups": "acme"}, "admins": {"groups": "owners"}}})
    product.patch("Source", backend={"auth": None, "identity": {"providerToken": {}}})
    return port


def client_of(server) -> OAuthClient:
    return Endpoints(server.url).client(resource=server.endpoint)


def test_read_only_consent_hides_writes_and_a_grant_survives_a_restart_but_not_an_uninstall(
    product, port, provider, backend
):
    server, ann = product.serve(auth=True, port=port), provider.person("acme")
    client = client_of(server)
    tokens = client.sign_in(ann, access="read")
    assert server.process.terminate() == 0
    server = product.serve(auth=True, port=port)
    tokens = granted(client.refresh(tokens))

    mcp = server.mcp(tokens["access_token"])
    assert {name for name in mcp.tools() if "order" in name} == {"get_order", "list_orders"}
    assert not mcp.call("list_orders").is_error
    assert provider.whose(backend.last.headers["Authorization"].removeprefix("Bearer ")) == ann

    product.run("uninstall", "acme")
    # It may miss its Secrets a moment before it misses the customer, and answer 503.
    eventually(lambda: client.refresh(tokens).status_code == 400)
    assert refusal(client.refresh(tokens)).startswith("400 invalid_grant")


def test_an_admin_signs_in_to_approve_and_an_agents_token_does_not_open_that_page(product, port, provider, backend):
    server, olga = product.serve(auth=True, port=port), provider.person("acme", "owners")
    token = client_of(server).sign_in(olga)["access_token"]

    def delete():
        return OverRest(server, token).run("delete_order", {"id": 1}, idempotency_key="once")

    def visit(person):
        visitor = client_of(server)
        return visitor.browser, visitor.follow(visitor.browser.get(link), person)

    link = delete().details["approval_url"]
    agent = http_client(headers={"Authorization": f"Bearer {token}"})
    assert agent.get(link).is_redirect
    assert agent.post(link, data={"decision": "approve", "csrf": token}).status_code == 403
    assert "You may not approve this" in visit(provider.person("acme"))[1].text
    assert backend.requests == []

    browser, page = visit(olga)
    csrf = page.text.split('name="csrf" value="')[1].split('"')[0]
    browser.post(link, data={"decision": "approve", "csrf": csrf})
    delete()
    assert (backend.last.method, backend.last.path) == ("DELETE", "/orders/1")


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"publicUrl": "http://mcp.example.test"}, "https"),
        ({"signIn": {"provider": {"client": {"secretRef": {"name": "other"}}}}}, "--secret other=PATH"),
        ({"signIn": {"provider": {"client": {"secretRef": {"key": "other"}}}}}, "must hold the client's secret"),
        ({"signIn": {"provider": {"parameters": {"redirect_uri": "x"}}}}, "may not set redirect_uri"),
        ({"signIn": {"provider": {"issuer": "gitea"}}}, "not an HTTP URL"),
    ],
)
def test_settings_that_cannot_work_stop_it_with_the_cause(product, port, change, error):
    product.patch("Product", **change)

    result = product.run("serve", "--listen", f"{HOST}:{port}", check=False, timeout=60)

    assert (result.code, error in result.stderr) == (1, True), result
