"""FastMCP at its cheapest: stateless, JSON replies, no output validation. Arguments: description, backend, port."""

import json
import sys
from pathlib import Path

import httpx2
from fastmcp import FastMCP

description, backend, port = sys.argv[1:]
client = httpx2.AsyncClient(base_url=backend, trust_env=False, timeout=60)
server = FastMCP.from_openapi(json.loads(Path(description).read_text()), client, validate_output=False)
server.run("http", host="127.0.0.1", port=int(port), stateless_http=True, json_response=True, log_level="error")
