"""Descriptions that are fetched in several files, that repeat themselves, or that are past a limit."""

import gzip
import json
import sys

import pytest

from support.backend import Backend, Reply
from support.binary import binary, countersign
from support.processes import run

GIB_IN_KIB = 1 << 20


def root(reference):
    return Reply.json({"openapi": "3.1.0", "paths": {"/pets": {"post": {"$ref": reference}}, "/ping": {"get": {}}}})


def discovered(url):
    listing = json.loads(countersign("discover", url, "-o", "json").stdout)
    return {operation["name"]: operation for operation in listing["operations"]}


def test_siblings_are_fetched_once_each_from_the_file_that_names_them(backend):
    pet = {"$ref": "../pet.yaml"}
    body = {"content": {"application/json": {"schema": pet}}}
    backend.on("GET", "/api/root.json", root("operations/add.json"))
    backend.on("GET", "/api/operations/add.json", Reply.json({"requestBody": body, "responses": {"200": body}}))
    backend.on("GET", "/api/pet.yaml", Reply("properties: {name: {type: string}}\n"))

    operations = discovered(f"{backend.url}/api/root.json")

    assert operations["post_pets"]["inputSchema"]["properties"] == {"name": {"type": "string"}}
    assert len(backend.requests) == 3


def test_siblings_are_looked_for_where_a_redirect_led(backend):
    backend.default = Reply(status=404)
    backend.on("GET", "/latest", Reply(status=302, headers={"Location": "/v2/root.json"}))
    backend.on("GET", "/v2/root.json", root("add.json"))
    backend.on("GET", "/v2/add.json", Reply.json({"operationId": "addPet"}))

    assert discovered(f"{backend.url}/latest")["add_pet"]["unsupported"] is None


def test_a_reference_to_another_origin_is_never_fetched(backend):
    with Backend() as other:
        backend.on("GET", "/root.json", root(f"{other.url}/add.json"))

        operations = discovered(f"{backend.url}/root.json")

        assert "own origin" in operations["post_pets"]["unsupported"]
        assert operations["get_ping"]["unsupported"] is None
        assert other.requests == []


def test_a_sibling_that_is_gone_costs_its_operation_and_one_that_fails_the_discovery(backend):
    backend.on("GET", "/root.json", root("add.json"))

    backend.on("GET", "/add.json", Reply(status=404))
    assert "add.json" in discovered(f"{backend.url}/root.json")["post_pets"]["unsupported"]

    backend.on("GET", "/add.json", Reply(status=503))
    refused = countersign("discover", f"{backend.url}/root.json", check=False)
    assert "add.json" in refused.stderr and "503" in refused.stderr
    assert refused.stdout == ""


def alias_bomb(padding=0):
    levels = (f"l{n}: &l{n} [{','.join([f'*l{n - 1}'] * 10)}]\n" for n in range(1, 12))
    return f"openapi: 3.0.0\npadding: {'x' * padding}\nl0: &l0 lol\n{''.join(levels)}".encode()


def many_operations():
    return json.dumps({"openapi": "3.0.0", "paths": {f"/{n}": {"get": {}} for n in range(20_001)}}).encode()


def with_body(schema: str) -> bytes:
    post = '{"post": {"requestBody": {"content": {"application/json": {"schema": SCHEMA}}}}}'
    return ('{"openapi": "3.0.0", "paths": {"/a": ' + post.replace("SCHEMA", schema) + "}}").encode()


def long_shared_description():
    paths = {f"/{n}": {"$ref": "#/x-item"} for n in range(20_000)}
    return json.dumps({"openapi": "3.0.0", "paths": paths, "x-item": {"get": {"description": "a " * 500_000}}}).encode()


PAST_A_LIMIT = {
    "tiny objects": (lambda: with_body('{"x": [' + '{"a":"b"},' * 3_000_000 + "0]}"), "384 MiB"),
    "large default": (lambda: with_body('{"default": [' + '{"":0},' * 1_000_000 + "0]}"), "384 MiB"),
    "anchors": (lambda: with_body('{"' + "k" * 100_000 + '": [' + '{"$anchor":"a"},' * 99_999 + "0]}"), "384 MiB"),
    "long shared description": (long_shared_description, "128 MiB"),
    "GraphQL errors": (lambda: b"type Query { a: Int }" + b"}" * 3_000_000, "1,500,000"),
    "gzip bomb": (lambda: gzip.compress(b" " * (1 << 20)) * 4096, "64 MiB"),
    "alias bomb": (alias_bomb, "aliases"),
    "padded alias bomb": (lambda: alias_bomb(padding=12 << 20), "aliases"),
    "values": (lambda: b"openapi: 3.0.0\nx:\n" + b"- a\n" * 10_000_001, "10,000,000"),
    "nesting": (lambda: b'{"openapi": "3.0.0", "x": ' + b"[" * 1_000_000, "128"),
    "operations": (many_operations, "20,000"),
}


@pytest.mark.parametrize("kind", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_by_name_within_a_gibibyte(tmp_path, kind):
    content, limit = PAST_A_LIMIT[kind]
    path = tmp_path / "description"
    path.write_bytes(content())

    refused = run("sh", "-c", f'ulimit -d {GIB_IN_KIB} && exec "$@"', "sh", binary(), "discover", path, check=False)

    assert limit in refused.stderr
    assert refused.stdout == ""


def peak_mib(*arguments):
    """Of the binary alone: a child of this process would start with this one's peak."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = run(sys.executable, "-c", script, binary(), *arguments)
    return int(done.stdout) / 1024, done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB only on Linux")
def test_five_thousand_operations_that_share_a_schema_of_400_fields_are_discovered_in_256_mib(tmp_path):
    shared = {"content": {"application/json": {"schema": {"$ref": "#/x-big"}}}}
    # Each has an argument of its own, so that no two input schemas are the same.
    paths = {f"/{{id{n}}}": {"post": {"requestBody": shared, "responses": {"200": shared}}} for n in range(5_000)}
    fields = {f"field{n}": {"type": "string"} for n in range(400)}
    path = tmp_path / "description"
    path.write_text(json.dumps({"openapi": "3.0.3", "paths": paths, "x-big": {"properties": fields}}))

    peak, said = peak_mib("discover", path)

    assert "5000 operations" in said and "0 unsupported" in said
    assert peak < 256
