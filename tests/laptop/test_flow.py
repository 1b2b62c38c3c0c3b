"""The six commands that take a description to a served MCP endpoint, with no cluster."""

from support.corpus import corpus
from support.manifests import shop


def published(product):
    return product.objects("Package")[0]["spec"]["capabilities"]


def test_an_official_client_calls_a_shipped_tool(product, backend, official_client):
    server = product.ship(shop(), backend.url).serve()

    seen = official_client.converse(server.endpoint, [("create_order", {"item": "tea"})])

    assert set(seen.tools) == {"create_order", "delete_order", "get_my_profile", "get_order", "list_orders"}
    assert seen.results[0].json() == {"ok": True}
    assert (backend.last.method, backend.last.path, backend.last.json()) == ("POST", "/orders", {"item": "tea"})


def test_gitea_is_shipped_from_its_own_description_and_files_an_issue(product, gitea):
    customer = gitea.create_user()
    gitea.create_repository(customer, "app")
    product.ship(gitea.description_url, gitea.url, "--auth", "bearer")
    mcp = product.serve("--credential", f"shop={product.file(customer.token)}").mcp()

    filed = mcp.call("issue_create_issue", {"owner": customer.name, "repo": "app", "title": "It is slow"}).json()

    assert len(published(product)) == 467
    issue = gitea.api("GET", f"/repos/{customer.name}/app/issues/{filed['number']}")
    assert (issue["title"], issue["user"]["login"]) == ("It is slow", customer.name)


def test_github_is_shipped_whole(product, backend):
    mcp = product.ship(corpus("github-new.json.gz"), backend.url).serve().mcp()

    assert len(published(product)) > 1200
    assert len(mcp.tools()) > 1000, "all but the root actions, which go through tools_run"
    assert mcp.call("repos_get", {"owner": "acme", "repo": "app"}).json() == {"ok": True}
    assert backend.last.target == "/repos/acme/app"
