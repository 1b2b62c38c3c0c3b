"""From Gitea's own description to an issue filed through a customer's pod."""

from support.manifests import resource
from support.official_clients import CLIENTS, OfficialClient
from support.vendor import Vendor


def test_each_official_client_files_a_gitea_issue_as_its_own_customer(namespace, gitea):
    vendor = Vendor(namespace.name)
    backend = {"url": gitea.url, "auth": {"type": "bearer"}}
    vendor.apply(
        resource("Product", "forge"),
        resource("Source", "shop", openapi={"url": gitea.description_url}, backend=backend),
    )
    assert vendor.await_condition("Source", "shop")["status"]["operations"] == 467
    vendor.select(
        "issue-create-issue", arguments={"owner": {"from": "org"}}, response={"fields": ["title", "user.login"]}
    )
    vendor.approve("issue-create-issue")
    vendor.publish("1.0.0", "issue-create-issue")
    account = gitea.create_user()
    gitea.create_repository(account, "app")
    vendor.put_secret("acme-gitea", token=account.token)
    acme = vendor.install(
        "acme", values={"org": account.name}, backends={"shop": {"secretRef": {"name": "acme-gitea"}}}
    )

    for client in CLIENTS:
        call = ("issue_create_issue", {"repo": "app", "title": client})
        seen = OfficialClient(client).converse(acme.endpoint, [call], vendor.api_key("acme"))
        assert "owner" not in seen.tools["issue_create_issue"]["inputSchema"]["properties"]
        assert seen.results[0].json() == {"title": client, "user": {"login": account.name}}

    assert {issue["title"] for issue in gitea.api("GET", f"/repos/{account.name}/app/issues")} == set(CLIENTS)
