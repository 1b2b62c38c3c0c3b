"""A raw MCP client, for tests that look at exactly what is on the wire."""

import itertools
import json
from collections.abc import Mapping
from typing import Self

import httpx

from support import Json
from support.network import http_client

SESSIONLESS = "2026-07-28"
HANDSHAKE = "2025-11-25"
REVISIONS = ["2025-03-26", "2025-06-18", HANDSHAKE, SESSIONLESS]

_CLIENT = {"name": "countersign-tests", "version": "1"}


class McpError(AssertionError):
    """The server refused a request, by HTTP status or with a JSON-RPC error."""

    def __init__(self, response: httpx.Response, error: Json = None) -> None:
        super().__init__(f"HTTP {response.status_code}: {response.text[:2000]}")
        self.response = response
        self.status = response.status_code
        self.code: int | None = error.get("code") if isinstance(error, dict) else None


class ToolResult(dict[str, Json]):
    """The result of `tools/call`, as it came."""

    @property
    def is_error(self) -> bool:
        return self.get("isError", False)

    @property
    def text(self) -> str:
        return "\n".join(item["text"] for item in self["content"] if item["type"] == "text")

    @property
    def notes(self) -> Json:
        """What the runtime says beside the body."""
        last = self["content"][-1].get("text", "") if len(self["content"]) > 1 else ""
        return json.loads(last)["_notes"] if last.startswith('{"_notes":') else {}

    @property
    def body(self) -> str:
        """The text without the notes."""
        return self["content"][0]["text"] if self.notes else self.text

    def json(self) -> Json:
        """The JSON in a result that has to be a success."""
        assert not self.is_error, self.text
        return json.loads(self.body)


def messages(response: httpx.Response) -> list[Json]:
    """The JSON-RPC messages of an answer, whether it is JSON or an event stream."""
    media_type = response.headers.get("Content-Type", "")
    if media_type.startswith("text/event-stream"):
        data = (line.removeprefix("data:").strip() for line in response.text.split("\n") if line.startswith("data:"))
        return [json.loads(item) for item in data if item]
    return [response.json()] if media_type.startswith("application/json") else []


class Mcp:
    """Speaks one revision over one keep-alive connection. The server has no sessions, so `initialize` is optional."""

    def __init__(self, endpoint: str, token: str | None = None, revision: str = SESSIONLESS) -> None:
        self.endpoint = endpoint
        self.revision = revision
        self.http = http_client(headers={"Accept": "application/json, text/event-stream"})
        if token is not None:
            self.http.headers["Authorization"] = f"Bearer {token}"
        self._ids = itertools.count(1)

    def message(self, method: str, params: Json = None) -> Json:
        params = dict(params or {})
        if self.revision >= SESSIONLESS:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": self.revision,
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": _CLIENT,
                **params.get("_meta", {}),
            }
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}

    def headers(self, message: Json) -> dict[str, str]:
        """The headers that this revision sends with a message."""
        headers = {"Content-Type": "application/json"}
        if self.revision > REVISIONS[0] and message["method"] != "initialize":
            headers["MCP-Protocol-Version"] = self.revision
        if self.revision >= SESSIONLESS:
            headers["Mcp-Method"] = message["method"]
            if "name" in message["params"]:
                headers["Mcp-Name"] = message["params"]["name"]
        return headers

    def send(self, method: str, params: Json = None, headers: Mapping[str, str] | None = None) -> httpx.Response:
        """Sends a request and returns the HTTP response, whatever it is."""
        message = self.message(method, params)
        return self.http.post(
            self.endpoint, content=json.dumps(message), headers={**self.headers(message), **(headers or {})}
        )

    def request(self, method: str, params: Json = None) -> Json:
        """Sends a request and returns its result, or raises `McpError`."""
        response = self.send(method, params)
        answer = (messages(response) or [{}])[-1]
        if not response.is_success or "result" not in answer:
            raise McpError(response, answer.get("error"))
        return answer["result"]

    def initialize(self) -> Json:
        if self.revision >= SESSIONLESS:
            return self.request("server/discover")
        return self.request("initialize", {"protocolVersion": self.revision, "capabilities": {}, "clientInfo": _CLIENT})

    def tools(self) -> dict[str, Json]:
        """Every page of `tools/list`, by name, in the server's order."""
        tools: dict[str, Json] = {}
        params = None
        while True:
            page = self.request("tools/list", params)
            tools |= {tool["name"]: tool for tool in page["tools"]}
            if not page.get("nextCursor"):
                return tools
            params = {"cursor": page["nextCursor"]}

    def call(self, name: str, arguments: Json = None) -> ToolResult:
        return ToolResult(self.request("tools/call", {"name": name, "arguments": arguments or {}}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()
