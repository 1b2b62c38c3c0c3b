"""examples/gitops, and what Flux and Argo CD would do with it."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from support import REPOSITORY, Json
from support.kube import name_of
from support.namespace import Namespace
from support.processes import run
from support.product import Product
from support.tools import require

EXAMPLE = REPOSITORY / "examples/gitops"


def flux_apply(namespace: Namespace, manifests: list[Json], *flags: str) -> None:
    """Flux dry-runs everything on the server, and applies nothing unless all of it passes."""
    apply = ["apply", "--server-side", "--field-manager=kustomize-controller", "-f", "-", *flags]
    for dry_run in ("server", "none"):
        namespace.kubectl(*apply, f"--dry-run={dry_run}", stdin=yaml.safe_dump_all(manifests))


def sync(namespace: Namespace, product: Product) -> None:
    """Applies a directory, and prunes the Approvals that it no longer has."""
    manifests = product.objects()
    flux_apply(namespace, manifests)
    for name in set(map(name_of, namespace.all("Approval"))) - set(map(name_of, manifests)):
        namespace.delete("Approval", name)


def flux_build(root: Path, kustomization: Json) -> list[Json]:
    """What a Flux Kustomization makes of a folder that has no kustomization.yaml: every YAML file below it."""
    folder = root / kustomization["spec"]["path"]
    generated = folder / "kustomization.yaml"
    resources = [str(file.relative_to(folder)) for file in sorted(folder.rglob("*.yaml"))]
    generated.write_text(yaml.safe_dump({"resources": resources, "patches": kustomization["spec"].get("patches", [])}))
    built = run(require("kustomize"), "build", folder).stdout
    generated.unlink()
    return list(yaml.safe_load_all(built))


def _lua(value: Json) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"[{_lua(key)}]={_lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "{" + ",".join(map(_lua, value)) + "}"
    return json.dumps(value, ensure_ascii=False)


def argo_health(item: Json) -> str:
    """Runs the example's health check in Lua 5.1 with no libraries, as Argo CD does."""
    settings = yaml.safe_load((EXAMPLE / "argocd/argocd-cm.yaml").read_text())["data"]
    script = yaml.safe_load(settings["resource.customizations"])["countersign.dev/*"]["health.lua"]
    program = f"print(setfenv(assert(loadstring({_lua(script)})), {{obj={_lua(item)}, ipairs=ipairs}})().status)"
    return run(require("lua5.1"), "-", stdin=program).stdout.strip()


@pytest.fixture
def gitops_example(product: Product) -> Product:
    """A copy of the example's product."""
    shutil.copytree(EXAMPLE / "shop", product.dir)
    return product


def require_quantity(example: Product) -> None:
    """The change that the example's README walks through."""
    description = example.dir / "configmap-shop-description.yaml"
    description.write_text(description.read_text().replace("required: [item]", "required: [item, quantity]"))
