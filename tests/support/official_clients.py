"""The official MCP clients. Each connects, lists the tools, makes some calls and leaves."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass

import pytest

from support import TESTS, Json
from support.mcp import ToolResult
from support.processes import run
from support.tools import require, require_npm

Call = tuple[str, Json]

CLIENTS = ["python", "python-handshake", "typescript", "typescript-handshake", "typescript-v1"]


@dataclass(frozen=True)
class Conversation:
    tools: dict[str, Json]
    results: list[ToolResult]


@dataclass(frozen=True)
class OfficialClient:
    name: str

    def converse(self, endpoint: str, calls: Sequence[Call] = (), token: str | None = None) -> Conversation:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        if self.name.startswith("python"):
            seen = asyncio.run(self._in_python(endpoint, calls, headers))
        else:
            require_npm("@modelcontextprotocol/client")
            job = json.dumps({"client": self.name, "endpoint": endpoint, "calls": calls, "headers": headers})
            seen = run(require("node"), TESTS / "support/node/official-client.mjs", stdin=job).json()
        return Conversation({tool["name"]: tool for tool in seen["tools"]}, list(map(ToolResult, seen["results"])))

    async def _in_python(self, endpoint: str, calls: Sequence[Call], headers: dict[str, str]) -> Json:
        # Imported here because it takes a second, which most test runs need not pay.
        import httpx2
        from mcp import Client
        from mcp.client.streamable_http import streamable_http_client

        def plain(model: Json) -> Json:
            return model.model_dump(mode="json", by_alias=True, exclude_unset=True)

        async with httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http:
            transport = streamable_http_client(endpoint, http_client=http)
            async with Client(transport, mode="auto" if self.name == "python" else "legacy") as client:
                page = await client.list_tools()
                tools = list(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    tools += page.tools
                results = [await client.call_tool(name, arguments) for name, arguments in calls]
        return {"tools": list(map(plain, tools)), "results": list(map(plain, results))}


@pytest.fixture(params=CLIENTS)
def official_client(request: pytest.FixtureRequest) -> OfficialClient:
    """Runs the test once with each official client, in each era that the client speaks."""
    return OfficialClient(request.param)
