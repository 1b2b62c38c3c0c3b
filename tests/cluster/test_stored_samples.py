"""A backup and a bundle from release 0.1.0, under an operator that has never seen them."""

import pytest

from support.kube import Kube
from support.manifests import resource
from support.samples import BACKUP_NAMESPACE, BACKUP_PASSPHRASE, DIGEST, SAMPLES
from support.vendor import Vendor, package
from support.waiting import eventually


@pytest.fixture
def restored(cluster):
    """Seals name their namespace, so this one cannot be a temporary one."""

    def delete():
        if Kube().exists("Namespace", BACKUP_NAMESPACE):
            Kube().delete("Namespace", BACKUP_NAMESPACE)

    delete()
    eventually(lambda: not Kube().exists("Namespace", BACKUP_NAMESPACE), "an earlier run's namespace to go", 180)
    vendor = Vendor(BACKUP_NAMESPACE)
    vendor.countersign("restore", SAMPLES / "shop.age", env=BACKUP_PASSPHRASE)
    yield vendor
    delete()


def test_the_backup_is_served_and_the_bundle_freezes_with_the_same_digest(restored, namespace):
    [old_key] = restored.get("Product", "shop")["spec"]["trustedKeys"]
    namespace.kubectl("create", "configmap", "bundle", f"--from-file=bundle={SAMPLES / 'shop-1.0.0.bundle'}")
    namespace.apply(
        resource("Product", "shop", trustedKeys=[old_key | {"for": ["bundles"]}]),
        package("1.0.0", **{"from": {"configMapRef": {"name": "bundle", "key": "bundle"}}}),
    )

    assert restored.await_serving("acme")["digest"] == DIGEST
    assert set(restored.mcp("acme").tools()) == {"create_order", "list_orders"}
    assert namespace.await_condition("Package", "v1.0.0")["status"]["digest"] == DIGEST
