"""A product in a directory: the laptop flow, from `init` to `serve`."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pytest
import yaml

from support import Json
from support.binary import binary, countersign
from support.manifests import merged
from support.mcp import SESSIONLESS, Mcp
from support.network import free_port
from support.processes import Argument, Process, Result

Description = Path | str | dict[str, Json]
"""A file, a URL or the document itself."""


@dataclass(frozen=True)
class Server:
    """A running `countersign serve`."""

    process: Process
    url: str

    @property
    def endpoint(self) -> str:
        return f"{self.url}/mcp"

    def mcp(self, token: str | None = None, revision: str = SESSIONLESS) -> Mcp:
        return Mcp(self.endpoint, token, revision)


class Product:
    """Leaving its `with` block stops the servers that it started."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """For files that are not manifests."""
        self.dir = folder / "shop"
        self._servers = ExitStack()

    def run(self, *arguments: Argument, **options: Any) -> Result:
        """Runs a command with `--dir`."""
        __tracebackhide__ = True
        return countersign(*arguments, "--dir", self.dir, **options)

    def file(self, content: str, suffix: str = "") -> Path:
        with tempfile.NamedTemporaryFile("w", suffix=suffix, dir=self.folder, delete=False) as file:
            file.write(content)
        return Path(file.name)

    def init(self, description: Description, backend: str, *flags: Argument) -> Self:
        """The Product and the Source are both called `shop`, unless the flags give another `--name`."""
        if isinstance(description, dict):
            description = self.file(json.dumps(description), ".json")
        name = () if "--name" in flags else ("--name", "shop")
        self.run("init", description, "--backend", backend, *name, *flags)
        return self

    def release(self, version: str = "1.0.0", customer: str = "acme", *install_flags: Argument) -> Self:
        """Approves whatever is selected, publishes it and installs it."""
        self.run("approve", "--all", "--yes")
        self.run("publish", version)
        self.run("install", customer, "--package", version, *install_flags)
        return self

    def ship(self, description: Description, backend: str, *init_flags: Argument, select: str = "*") -> Self:
        """The first five commands of the laptop flow: customer `acme` gets version 1.0.0."""
        self.init(description, backend, *init_flags)
        self.run("select", select)
        return self.release()

    def serve(
        self, *flags: Argument, auth: bool = False, port: int = 0, env: Mapping[str, str] | None = None
    ) -> Server:
        """The sixth command, with `--no-auth` unless `auth`. Returns once the server is ready."""
        address = f"127.0.0.1:{port or free_port()}"
        command = ["serve", "--dir", str(self.dir), "--listen", address, *([] if auth else ["--no-auth"])]
        process = self._servers.enter_context(Process(binary(), *command, *flags, env=env))
        process.wait_for_url(f"http://{address}/readyz")
        return Server(process, f"http://{address}")

    def objects(self, kind: str | None = None) -> list[Json]:
        return [item for _, items in self._manifests() for item in items if kind in (None, item["kind"])]

    def add(self, *objects: Json) -> None:
        self.dir.mkdir(exist_ok=True)
        for item in objects:
            (self.dir / f"{item['kind'].lower()}-{item['metadata']['name']}.yaml").write_text(yaml.safe_dump(item))

    def patch(self, kind: str, name: str | None = None, /, **spec: Json) -> None:
        """Merges fields into the spec of one object, or of all of a kind, as a person with an editor would."""
        found = False
        for file, items in self._manifests():
            matches = [item for item in items if item["kind"] == kind and name in (None, item["metadata"]["name"])]
            for item in matches:
                item["spec"] = merged(item.get("spec"), spec)
            if matches:
                file.write_text(yaml.dump_all(items, Dumper=yaml.CSafeDumper))
                found = True
        assert found, f"there is no {kind} {name or ''} in {self.dir}"

    def _manifests(self) -> Iterator[tuple[Path, list[Json]]]:
        for file in sorted(self.dir.rglob("*.yaml")):
            if ".countersign" not in file.parts:
                yield file, [item for item in yaml.load_all(file.read_text(), yaml.CSafeLoader) if item]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._servers.close()


@pytest.fixture
def product(tmp_path: Path) -> Iterator[Product]:
    with Product(tmp_path) as created:
        yield created
