"""Products that release 0.1.0 made, from descriptions that later releases read better.

The sample is committed. The others need the corpus, and `COUNTERSIGN_0_1_0` set to that release's binary.
"""

import base64
import gzip
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from support import Json
from support.binary import countersign
from support.corpus import corpus
from support.mcp import Mcp
from support.network import free_port
from support.processes import Process, run
from support.product import Product
from support.samples import SAMPLES

IMPROVED = "ImprovementAwaitsApproval"


def old_binary() -> Path:
    return Path(os.environ.get("COUNTERSIGN_0_1_0") or pytest.skip("COUNTERSIGN_0_1_0 names no binary of 0.1.0"))


def arguments_of(tools: dict[str, Json]) -> dict[str, list[str]]:
    return {name: sorted(tool["inputSchema"].get("properties", {})) for name, tool in tools.items()}


@dataclass
class OldProduct:
    """Everything is selected and approved, and customer `acme` has version 1.0.0."""

    product: Product
    tools: dict[str, Json]
    """As 0.1.0 listed them."""

    @property
    def digest(self) -> str:
        return next(item["spec"]["digest"] for item in self.product.objects("Package"))

    def frozen_arguments(self, tools: dict[str, Json]) -> dict[str, list[str]]:
        """Of the package's tools in a listing, which may also have the runtime's own."""
        frozen = {item["spec"]["operation"] for item in self.product.objects("Capability")}
        return arguments_of({name: tool for name, tool in tools.items() if name in frozen})

    def assert_is_served_as_before(self, mcp: Mcp) -> None:
        assert self.frozen_arguments(mcp.tools()) == self.frozen_arguments(self.tools) != {}

    def change_one_operation(self) -> str:
        """Gives a write a new required argument, by hand. Returns the name of its Capability."""
        [config_map] = self.product.objects("ConfigMap")
        [(key, packed)] = config_map["binaryData"].items()
        document = yaml.load(gzip.decompress(base64.b64decode(packed)), yaml.CSafeLoader)
        # On a copy, so that this release first meets the directory with the change in it.
        copy = shutil.copytree(self.product.dir, self.product.folder / "copy")
        listed = countersign("operations", "-o", "json", "--dir", copy).json()["operations"]
        changed = next(item for item in listed if item["method"] == "POST" and item.get("capability"))
        tenant = {"name": "tenant", "in": "query", "required": True, "schema": {"type": "string"}}
        document["paths"][changed["path"]]["post"].setdefault("parameters", []).append(tenant)
        config_map["binaryData"][key] = base64.b64encode(gzip.compress(yaml.dump(document).encode())).decode()
        self.product.add(config_map)
        return changed["capability"]


@pytest.fixture(params=["sample", "gmail.json.gz", "resend.yaml.gz"])
def old_product(request: pytest.FixtureRequest, product: Product) -> OldProduct:
    if request.param == "sample":
        shutil.copytree(SAMPLES / "mail/product", product.dir)
        return OldProduct(product, json.loads((SAMPLES / "mail/tools.json").read_text()))
    old, address = old_binary(), f"127.0.0.1:{free_port()}"
    run(old, "init", corpus(request.param), "--backend", "http://127.0.0.1:9", "--name", "shop", "--dir", product.dir)
    for command in ["select *", "approve --all --yes", "publish 1.0.0", "install acme --package 1.0.0"]:
        run(old, *command.split(), "--dir", product.dir)
    with Process(old, "serve", "--no-auth", "--listen", address, "--dir", product.dir) as server:
        server.wait_for_url(f"http://{address}/readyz")
        return OldProduct(product, Mcp(f"http://{address}/mcp").tools())
