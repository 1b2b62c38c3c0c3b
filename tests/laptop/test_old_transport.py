"""An upstream that speaks only MCP's HTTP+SSE transport, as the official Python SDK serves it."""

import sys

from support.binary import countersign
from support.network import HOST, free_port


def test_the_error_names_the_transport_and_the_remedy(spawn):
    port = free_port()
    program = f"from mcp.server import MCPServer; MCPServer('old').run('sse', host='{HOST}', port={port})"
    server = spawn(sys.executable, "-c", program)
    server.wait_until(lambda: "running on" in server.output, "the MCP server")

    refusal = countersign("discover", "--type", "mcp", f"http://{HOST}:{port}/sse", check=False)

    assert refusal.code == 1
    assert "HTTP+SSE" in refusal.stderr
    assert "Streamable HTTP" in refusal.stderr
