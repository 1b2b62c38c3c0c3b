"""Real MCP clients that are given only an address. Each signs in, calls one tool and returns the result's text.

A client opens its "browser" by writing the file `url`, and goes on when the test has written the file `back`.
"""

import asyncio
import json
import ssl
from dataclasses import dataclass
from pathlib import Path

import httpx

from support import TESTS, Json
from support.agents import ClaudeCode, Codex
from support.processes import run
from support.tools import require, require_npm

_WAIT = """cd "$HOME"; echo "$1" >draft; mv draft url; timeout 120 sh -c 'until [ -s back ]; do sleep 0.1; done'"""
PRINTS = f"{_WAIT}; cat back"
RETURNS = f'({_WAIT}; curl -s "$(cat back)") >/dev/null 2>&1 &'
"""For a client that listens for the redirect, in a network namespace which the real browser cannot reach."""


@dataclass(frozen=True)
class Errand:
    endpoint: str
    tool: str
    arguments: Json
    home: Path
    roots: Path
    """The certificates to trust."""
    port: int
    """Of the loopback redirect."""
    document: str | None
    """The URL of the client's metadata document. Without it the client registers."""

    @property
    def redirect(self) -> str:
        return f"http://localhost:{self.port}/callback"

    def environment(self, script: str) -> dict[str, str]:
        browser = self.home / "browser"
        browser.write_text(f"#!/bin/sh\n{script}\n")
        browser.chmod(0o755)
        trust = dict.fromkeys(["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"], str(self.roots))
        return {"HOME": str(self.home), "BROWSER": str(browser), **trust}


def typescript(errand: Errand) -> str:
    require_npm("@modelcontextprotocol/client")
    job = {"endpoint": errand.endpoint, "redirectUrl": errand.redirect, "clientMetadataUrl": errand.document}
    job |= {"tool": errand.tool, "args": errand.arguments}
    script = TESTS / "support/node/oauth-client.mjs"
    return run(require("node"), script, json.dumps(job), env=errand.environment(PRINTS)).stdout


def python(errand: Errand) -> str:
    import httpx2
    from mcp import Client
    from mcp.client.auth import OAuthClientProvider
    from mcp.client.streamable_http import streamable_http_client
    from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

    saved: dict[str, Json] = {}

    class Storage:
        async def get_tokens(self) -> Json:
            return saved.get("tokens")

        async def set_tokens(self, tokens: Json) -> None:
            saved["tokens"] = tokens

        async def get_client_info(self) -> Json:
            return saved.get("client")

        async def set_client_info(self, client_info: Json) -> None:
            saved["client"] = client_info

    async def open_browser(url: str) -> None:
        saved["back"] = run(errand.home / "browser", url, env=errand.environment(PRINTS)).stdout

    async def come_back() -> AuthorizationCodeResult:
        return AuthorizationCodeResult(**httpx.URL(saved["back"]).params)

    async def call() -> str:
        metadata = OAuthClientMetadata.model_validate({"client_name": "Python", "redirect_uris": [errand.redirect]})
        auth = OAuthClientProvider(errand.endpoint, metadata, Storage(), open_browser, come_back, errand.document)
        trust = ssl.create_default_context(cafile=errand.roots)
        async with (
            httpx2.AsyncClient(auth=auth, verify=trust, timeout=60, trust_env=False) as http,
            Client(streamable_http_client(errand.endpoint, http_client=http)) as client,
        ):
            return (await client.call_tool(errand.tool, errand.arguments)).model_dump_json()

    return asyncio.run(call())


def claude(errand: Errand) -> str:
    """It always names a metadata document, so the test must serve one in place of its maker's."""
    assert errand.document
    add = f'claude mcp add --transport http --callback-port {errand.port} shop "$ENDPOINT"'
    # It signs in only at a terminal, whose input must stay open.
    login = "mkfifo keys; script -qec 'claude mcp login shop' /dev/null <>keys"
    env = errand.environment(RETURNS) | {"MCP_OAUTH_CLIENT_METADATA_URL": errand.document}
    return _converse(ClaudeCode(errand.home), errand, f"{add}\n{login}", env)


def codex(errand: Errand) -> str:
    """Its metadata document is at its maker's, so here it registers."""
    assert not errand.document
    add = """printf '[mcp_servers.shop]\\nurl = "%s"\\n' "$ENDPOINT" >>.codex/config.toml"""
    login = f"codex mcp login shop --oauth-client-registration dcr -c mcp_oauth_callback_port={errand.port}"
    return _converse(Codex(errand.home), errand, f"{add}\n{login}", errand.environment(RETURNS))


def _converse(agent: ClaudeCode | Codex, errand: Errand, connect: str, env: dict[str, str]) -> str:
    return agent.converse(errand.endpoint, "", errand.tool, errand.arguments, connect, env).result or ""
