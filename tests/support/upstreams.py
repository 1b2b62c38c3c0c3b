"""Backends that describe themselves: the reference MCP server, and a GraphQL server."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from support import TESTS, Json
from support.backend import Backend, Reply, Request
from support.manifests import resource
from support.network import HOST, free_port, http_client
from support.processes import Process
from support.product import Product
from support.tools import require, require_npm

LIBRARY = """
type Query { "One book." book(id: ID!): Book, count: Int! }
type Mutation { addBook(input: NewBook!): Book! }
input NewBook { title: String!, genre: Genre = NOVEL }
enum Genre { NOVEL, POETRY }
type Book { id: ID!, title: String!, genre: Genre!, author: Author! }
type Author { name: String!, books: [Book!]! }
"""


def self_described(kind: str, url: str, **spec: Json) -> list[Json]:
    """The Product `shop` and its Source, of kind `mcp` or `graphql`."""
    return [resource("Product", "shop"), resource("Source", "shop", **{kind: {}}, backend={"url": url}, **spec)]


def select_from(product: Product, kind: str, url: str, *operations: str) -> Product:
    product.add(*self_described(kind, url))
    product.run("select", *operations)
    return product


class Everything:
    """`@modelcontextprotocol/server-everything`, which can reach nothing and be reached only at `url`."""

    def __init__(self) -> None:
        require_npm("@modelcontextprotocol/server-everything")
        require("ip")
        self._port = free_port()
        self.url = f"http://{HOST}:{self._port}/mcp"
        self.start()

    def start(self) -> None:
        self._process = Process(require("node"), TESTS / "support/node/everything.mjs", HOST, self._port)
        self._process.wait_until(lambda: "handed over" in self._process.stdout, "the reference MCP server")

    def stop(self) -> None:
        self._process.__exit__()


@pytest.fixture(scope="module")
def everything() -> Iterator[Everything]:
    started = Everything()
    yield started
    started.stop()


def relay(backend: Backend, url: str) -> dict[str, str]:
    """Makes `backend` a proxy of an MCP server. What is put in the result replaces text in its answers."""
    edits: dict[str, str] = {}

    def forward(request: Request) -> Reply:
        with http_client() as http:
            answer = http.request(request.method, url, headers=request.headers.items(), content=request.body)
        text = answer.text
        for old, new in edits.copy().items():
            text = text.replace(old, new)
        headers = {name: answer.headers[name] for name in ("Content-Type", "Mcp-Session-Id") if name in answer.headers}
        return Reply(text, answer.status_code, headers)

    backend.default = forward
    return edits


class Graphql:
    def __init__(self, url: str, schema: Path) -> None:
        self.url = url
        self._schema = schema

    def describe(self, sdl: str) -> None:
        draft = self._schema.with_suffix(".new")
        draft.write_text(sdl)
        draft.replace(self._schema)


@pytest.fixture
def graphql(tmp_path: Path) -> Iterator[Graphql]:
    """A graphql-http server of `LIBRARY`, with one book."""
    require_npm("graphql-http")
    port, schema = free_port(), tmp_path / "library.graphql"
    server = Graphql(f"http://{HOST}:{port}/graphql", schema)
    server.describe(LIBRARY)
    with Process(require("node"), TESTS / "support/node/graphql.mjs", HOST, port, schema) as process:
        process.wait_until(lambda: "listening" in process.stdout, "the GraphQL server")
        yield server
