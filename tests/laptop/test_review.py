"""The security review of a product that is kept in a directory."""

from support.console import HOSTILE_AS_TEXT, assert_inert, assert_usable, hostile_shop

TOOLS = ["delete_order", "create_order", "get_my_profile", "get_order", "list_orders"]


def test_the_markdown_review_has_one_row_for_each_tool_whatever_a_description_holds(product, backend):
    review = product.ship(hostile_shop(), backend.url).run("review", "acme", "-o", "markdown").stdout

    rows = [line.strip("| ").split(" | ") for line in review.splitlines() if line.startswith("| `")]
    assert [(name.strip("`"), risk, acts) for name, risk, acts, *_ in rows] == list(
        zip(TOOLS, ["destructive", "write", "read", "read", "read"], ["no", "no", "yes", "no", "no"], strict=True)
    )
    assert all("(not authenticated)" in selected and "UTC" in approved for *_, selected, approved in rows)
    assert not {"<", "\x1b", "\u202e"} & set(review)
    assert (
        rows[1][3].replace("&lt;", "<").replace("&gt;", ">").replace(r"\[", "[").replace(r"\\", "\\") == HOSTILE_AS_TEXT
    )


def test_the_html_review_is_one_file_that_prints_within_the_page(product, backend, page, tmp_path):
    file = tmp_path / "review.html"
    file.write_text(product.ship(hostile_shop(), backend.url).run("review", "acme", "-o", "html").stdout)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))

    page.goto(file.as_uri())

    assert fetched == [file.as_uri()]
    assert page.locator("#capabilities .name").all_inner_texts() == TOOLS
    assert_inert(page)
    assert_usable(page)
    printable_a4 = 688
    page.set_viewport_size({"width": printable_a4, "height": 1000})
    page.emulate_media(media="print", color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= printable_a4
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert page.locator("#capabilities thead").is_visible()


def test_a_review_of_an_unknown_customer_names_the_remedy(product, backend):
    refused = product.ship(hostile_shop(), backend.url).run("review", "globex", check=False)

    assert refused.code != 0
    assert "there is no Installation globex" in refused.stderr


def test_every_tool_acts_as_a_user_where_the_source_passes_identity(product, backend):
    product.ship(hostile_shop(), backend.url).patch("Source", backend={"identity": {"header": {"name": "Sudo"}}})

    assert "Acting as a user: 5 of 5." in product.run("review", "acme").stdout
