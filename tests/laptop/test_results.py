"""Results that an agent can act on: it goes by what they say, and by nothing else."""

import base64
import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.backend import Backend, Reply
from support.catalog import PRICE, OverMcp, OverRest, add_secret
from support.manifests import openapi, operation
from support.mcp import HANDSHAKE, REVISIONS
from support.product import Product
from support.samples import SAMPLES
from support.upstreams import relay, select_from

BUDGET = 50_000
SECRET = "a-query-credential"
JSON = {"Content-Type": "application/json"}
ROWS = [{"id": number, "text": f'row "{number}" é😀 ' * 20} for number in range(400)]


def query(name, kind="string", **more):
    return {"name": name, "in": "query", "schema": {"type": kind, **more}}


def description():
    declared = {"200": {"description": "They", "headers": {"X-Left": {}, "X-Self": {}, "Set-Cookie": {}}}}
    filters = [query("cursor"), query("limit", "integer"), query("tag", "array", items={"type": "string"})]
    paths = {
        "/rows": {
            "get": operation("listRows", parameters=filters, responses=declared),
            "post": operation("addRow"),
        },
        "/posts": {"get": operation("listPosts", parameters=[query("_fields"), query("_part")])},
        "/report": {"get": operation("getReport")},
        "/own": {"get": operation("toolsRead")},
    }
    return openapi(paths, servers=[{"url": "/inner/v9"}])


def ship(product, backend):
    product.init(description(), backend.url).run("select", "*")
    product.patch("Source", backend={"auth": {"type": "query", "name": "key"}})
    product.patch("Capability", "get-report", cost={"credits": PRICE}, fingerprint=None)
    add_secret(product, "key", token=SECRET)
    product.release("1.0.0", "acme", "--secret", "shop=key").patch("Installation", credits=10 * PRICE)
    return product


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with Backend() as backend, Product(tmp_path_factory.mktemp("shop")) as product:
        tools = ship(product, backend).serve()
        product.patch("Installation", surface="catalog")
        yield backend, tools, product.serve()


@pytest.fixture
def api(servers):
    servers[0].requests.clear()
    return servers[0]


@pytest.fixture
def client(servers):
    return servers[1].mcp()


@pytest.fixture
def catalog(servers):
    return servers[2]


def read_all(client, tool, arguments, budget=BUDGET):
    """Every result, for as long as one names the next."""
    results = []
    while arguments is not None:
        results.append(result := client.call(tool, arguments))
        assert not result.is_error, result.text
        assert len(result.text) <= budget
        if "cut" in result.notes:
            assert len(json.dumps(result, ensure_ascii=False)) <= budget
        arguments = result.notes.get("next")
        assert (arguments is not None) == result.notes.get("more", False)
    return results


def paged(api):
    """`ROWS` by a cursor in `Link`, which repeats the credential as real APIs do."""

    def page(request):
        asked = dict(request.query)
        start, limit = int(asked.get("cursor", "c+0")[2:]), int(asked["limit"])
        link = (
            f'<{api.url}/inner/v9/rows?tag=a&tag=b&limit={limit}&key={SECRET}&cursor=c%2B{start + limit}>; rel="next"'
        )
        more = {"Link": link} if start + limit < len(ROWS) else {}
        return Reply(json.dumps(ROWS[start : start + limit]), headers=JSON | more)

    return page


@pytest.mark.parametrize("limit", [30, 250])
def test_a_list_that_pages_by_cursor_is_read_whole_even_where_a_page_is_over_the_budget(api, client, limit):
    api.default = paged(api)

    results = read_all(client, "list_rows", {"limit": limit, "tag": ["a", "b"]})

    assert [row for result in results for row in result.json()] == ROWS
    assert all([value for name, value in it.query if name == "tag"] == ["a", "b"] for it in api.requests)
    assert not any(word in str(results) for word in (api.url[7:], "inner", "/rows", SECRET))


def test_gitea_gives_all_of_500_issues_and_all_of_a_large_file(product, gitea):
    owner = gitea.create_user()
    gitea.create_repository(owner, "big")
    home, place = f"/repos/{owner.name}/big", {"owner": owner.name, "repo": "big"}
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda it: gitea.api("POST", f"{home}/issues", {"title": f"Issue {it}"}), range(500)))
    text = "".join(f'{number}: "quoted" é {"x" * (number % 90)}\n' for number in range(57_000))
    gitea.api("POST", f"{home}/contents/big.txt", {"content": base64.b64encode(text.encode()).decode()})
    spec = gitea.description()
    paths = ["/repos/{owner}/{repo}/issues", "/repos/{owner}/{repo}/raw/{filepath}"]
    spec["paths"] = {path: spec["paths"][path] for path in paths}
    product.init(spec, gitea.url, "--auth", "bearer").run("select", "issue_list_issues", "repo_get_raw_file")
    product.release("1.0.0", "acme", "--secret", "shop=token")
    client = product.serve("--credential", f"shop={product.file(owner.token)}").mcp(revision=HANDSHAKE)

    pages = read_all(client, "issue_list_issues", place | {"limit": 100})
    parts = read_all(client, "repo_get_raw_file", place | {"filepath": "big.txt"})

    assert sorted(issue["number"] for page in pages for issue in page.json()) == list(range(1, 501))
    assert pages[0].notes["total"] == 500
    assert len(text) > 3_600_000 and "".join(part.body for part in parts) == text
    assert all(part.body.endswith("\n") for part in parts)
    assert gitea.url[7:] not in str([result.notes for result in pages + parts])


def test_headers_give_the_total_the_etag_and_what_is_declared_but_no_address(api, client):
    headers = {"X-Total-Count": "70", "ETag": 'W/"7"', "X-Left": "3", "X-Undeclared": "1", "Set-Cookie": "a=b"}
    for address in (f"{api.url}/x", "https://other.test/x", "/x", "see inner/v9", "..%2Frows%2F7", SECRET):
        api.default = Reply('{"rows": []}', headers=JSON | headers | {"X-Self": address})

        result = client.call("list_rows")

        assert result.notes == {"total": 70, "etag": 'W/"7"', "headers": {"x-left": "3"}}
        assert result["structuredContent"] == {"rows": [], "_notes": result.notes}


def test_a_link_that_the_tool_cannot_follow_is_said_to_be_so_and_not_shown(api, client):
    for target in ("?limit=30&undeclared=2", f"?cursor={api.url}/inner", "?limit=many", "/inner/v9/rows"):
        api.default = Reply("[]", headers=JSON | {"Link": f'<{target}>; rel="next"'})

        result = client.call("list_rows")

        assert result.notes["more"] and "next" not in result.notes and "inner" not in str(result)


@pytest.mark.parametrize("status", [201, 202])
def test_a_reply_with_only_a_location_gives_the_new_id(api, client, catalog, status):
    api.default = Reply("", status, {"Location": f"{api.url}/inner/v9/rows/77"})

    assert client.call("add_row").notes == {"id": "77"}
    for more in ({}, {"idempotency_key": str(status)}, {"idempotency_key": str(status)}):
        assert OverRest(catalog, None).run("add_row", {}, **more)["notes"] == {"id": "77"}


def test_a_cursor_in_the_body_or_a_header_waits_for_the_last_part(api, client):
    api.default = Reply(json.dumps({"cursor": "c1", "rows": ROWS}), headers=JSON | {"X-Left": "c1"})

    *earlier, last = read_all(client, "list_rows", {})

    assert earlier and "c1" not in str([(it.body, it.notes.get("headers")) for it in earlier])
    assert earlier[0].notes["cut"] == {"at": ["rows"], "left": 400 - len(earlier[0].json()["rows"]), "unit": "items"}
    assert (last.json()["cursor"], last.notes["headers"]) == ("c1", {"x-left": "c1"})


def test_a_file_that_is_not_text_comes_in_parts_too(api, client):
    content = random.Random(1).randbytes(120_000)
    api.default = Reply(content, headers={"Content-Type": "application/pdf"})

    parts = [result["content"][0]["resource"]["blob"] for result in read_all(client, "list_rows", {})]

    assert len(parts) > 1 and b"".join(map(base64.b64decode, parts)) == content


def test_a_part_of_a_result_that_has_changed_or_that_was_never_named_is_an_error(api, client):
    api.default = Reply.json(ROWS)
    arguments = client.call("list_rows").notes["next"]
    api.default = Reply.json(ROWS[1:])

    assert client.call("list_rows", arguments)["structuredContent"]["error"]["code"] == "result_changed"
    assert "_part: is not a part" in client.call("list_rows", {"_part": api.url}).text


def test_fewer_fields_on_request_and_a_tools_own_argument_keeps_its_name(api, client):
    api.default = Reply.json(ROWS)

    assert client.call("list_rows", {"_fields": ["id"]}).json() == [{"id": row["id"]} for row in ROWS]
    assert api.last.query == [("key", SECRET)]
    assert set(client.tools()["list_posts"]["inputSchema"]["properties"]) == {"_fields", "_fields_", "_part", "_part_"}
    results = read_all(client, "list_posts", {"_fields": "a", "_part": "b", "_fields_": ["text"]})
    assert [row for result in results for row in result.json()] == [{"text": row["text"]} for row in ROWS]
    assert sorted(api.last.query) == [("_fields", "a"), ("_part", "b"), ("key", SECRET)]


def test_a_mutation_and_rest_are_never_cut(api, client, catalog):
    api.default = Reply.json(ROWS)

    assert client.call("add_row").json() == ROWS
    assert OverRest(catalog, None).run("list_rows", {})["result"] == ROWS


@pytest.mark.parametrize("limit", [0, 3000])
def test_an_installation_sets_its_own_budget_or_none(product, backend, limit):
    ship(product, backend).patch("Installation", limits={"resultCharacters": limit})
    backend.default = Reply.json(ROWS)

    results = read_all(product.serve().mcp(), "list_rows", {}, limit or 10**6)

    assert [row for result in results for row in result.json()] == ROWS
    assert (len(results) > 1) == bool(limit)


def test_the_catalog_reads_pages_and_parts_through_tools_read_which_runs_nothing_else(api, client, catalog):
    api.default = paged(api)
    surface, token = OverMcp(catalog, None), OverRest(catalog, None).turn("list_rows", "add_row", "get_report")
    rows, params = [], {"limit": 250}
    while params:
        answer = surface.call("tools_read", id="list_rows", params=params, tool_turn_token=token)
        assert len(json.dumps(answer, ensure_ascii=False)) <= BUDGET
        rows += answer["result"]
        params = answer.get("notes", {}).get("next")

    assert rows == ROWS
    assert catalog.mcp().tools()["tools_read"]["annotations"]["readOnlyHint"]
    api.requests.clear()
    for tool in ("add_row", "get_report"):
        assert surface.call("tools_read", id=tool, tool_turn_token=token).code == "forbidden"
    assert api.requests == []


def test_a_packages_own_tools_read_works_on_both_surfaces(api, client, catalog):
    api.default = Reply.json(1)
    token = OverRest(catalog, None).turn("tools_read")

    assert client.call("tools_read").json() == 1
    assert OverMcp(catalog, None).call("tools_read", id="tools_read", tool_turn_token=token)["result"] == 1
    assert [request.path for request in api.requests] == ["/inner/v9/own"] * 2


def test_the_rest_of_a_priced_read_comes_from_the_store_and_costs_nothing_more(api, catalog):
    api.default = Reply.json(ROWS)
    surface, rest = OverMcp(catalog, None), OverRest(catalog, None)
    run, before = {"id": "get_report", "tool_turn_token": rest.turn("get_report")}, rest.credits()

    quote = surface.call("tools_run", **run).details["quote"]
    answers = [surface.call("tools_run", **run, quote=quote, max_credits=PRICE)]
    while "next" in (notes := answers[-1]["notes"]):
        answers.append(surface.call(notes["next_tool"], **notes["next"]))

    assert [row for answer in answers for row in answer["result"]] == ROWS
    assert (len(api.requests), rest.credits()) == (1, before - PRICE)


@pytest.mark.parametrize(("kind", "shown"), [("webp", "image"), ("svg+xml", "resource"), ("tiff", "resource")])
def test_only_a_picture_that_models_take_is_an_image(api, client, kind, shown):
    api.default = Reply(b"<svg/>", headers={"Content-Type": f"image/{kind}"})

    assert client.call("list_rows")["content"][0]["type"] == shown


def test_the_official_clients_take_notes_parts_and_half_a_surrogate_pair(api, servers, official_client):
    def answer(request):
        body = json.dumps(ROWS) if "limit=" in request.target else r'{"snippet": "nice \ud83d"}'
        return Reply(body, headers=JSON | {"ETag": "7"})

    api.default = answer
    calls = [("list_rows", {}), ("list_rows", {"_fields": ["snippet"]}), ("list_rows", {"limit": 1})]

    whole, narrowed, part = official_client.converse(servers[1].endpoint, calls).results

    assert whole.json() == narrowed.json() == {"snippet": "nice \ufffd"}
    assert whole["structuredContent"]["_notes"] == {"etag": "7"}
    assert part.json()[0] == ROWS[0] and "_part" in part.notes["next"]


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_lists_that_clients_ask_for_unbidden_are_empty(servers, revision):
    lists = {"resources/list": "resources", "resources/templates/list": "resourceTemplates", "prompts/list": "prompts"}

    assert all(servers[1].mcp(revision=revision).request(method)[name] == [] for method, name in lists.items())


def test_partial_graphql_data_comes_with_its_errors(product, backend, graphql):
    select_from(product, "graphql", graphql.url, "book").release()
    relay(backend, graphql.url)
    product.patch("Source", backend={"url": backend.url})
    client = product.serve().mcp()
    error = {"message": f"no author at {backend.url}", "path": ["book", "author"]}
    backend.default = Reply.json({"data": {"book": {"title": "Plays", "author": None}}, "errors": [error]})

    result = client.call("book", {"id": 1})

    assert result.json() == {"title": "Plays", "author": None}
    assert result["structuredContent"]["_notes"]["errors"] == "no author at [redacted] (at book.author)"


def test_an_upstream_tools_long_text_comes_in_parts_and_its_svg_as_a_resource(product, backend, everything):
    relay(backend, everything.url)
    select_from(product, "mcp", backend.url, "get_tiny_image").release()
    client, forward = product.serve().mcp(), backend.default

    def answer_with(*content):
        def answer(request):
            if b"tools/call" not in request.body:
                return forward(request)
            return Reply.json({"jsonrpc": "2.0", "id": request.json()["id"], "result": {"content": content}})

        backend.default = answer

    answer_with({"type": "text", "text": "a line\n" * 20_000})
    assert "".join(part.body for part in read_all(client, "get_tiny_image", {})) == "a line\n" * 20_000
    answer_with(*({"type": "image", "mimeType": f"image/{kind}", "data": "AAAA"} for kind in ("svg+xml", "png")))
    assert [item["type"] for item in client.call("get_tiny_image")["content"]] == ["resource", "image"]


def test_a_tool_that_0_1_0_froze_keeps_its_arguments_and_its_whole_result_unless_a_limit_is_set(product, backend):
    shutil.copytree(SAMPLES / "shop", product.dir)
    product.patch("Source", backend={"url": backend.url})
    backend.default = Reply(json.dumps(ROWS), headers=JSON | {"Link": '<?limit=7>; rel="next"'})
    client = product.serve().mcp()

    result = client.call("list_orders", {"wait_for_previous": True})

    assert client.tools()["list_orders"]["inputSchema"]["properties"] == {}
    assert (result.json(), result["structuredContent"], result.notes["more"]) == (ROWS, ROWS, True)
    assert not client.call("create_order", {"item": 7}).is_error and backend.last.json() == {"item": "7"}
    product.patch("Installation", limits={"resultCharacters": BUDGET})
    backend.default = Reply.json(ROWS)
    assert [row for part in read_all(product.serve().mcp(), "list_orders", {}) for row in part.json()] == ROWS
