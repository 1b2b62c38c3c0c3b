"""People's SSH keys, and signatures that ssh-keygen makes with them."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from support import Json
from support.processes import run
from support.tools import require


class Signer:
    def __init__(self, name: str, folder: Path) -> None:
        self.key = folder / f"{name}-key"
        run(require("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", name, "-f", self.key)
        self.entry = {"name": name, "key": self.key.with_suffix(".pub").read_text().strip()}
        """For the Product's `spec.signers`."""

    def signature(self, item: Json, product: str = "shop") -> Json:
        time = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        signed = {"kind": item["kind"], "product": product, "spec": item["spec"], "time": time}
        message = json.dumps(signed, sort_keys=True, separators=(",", ":"))
        sshsig = run("ssh-keygen", "-Y", "sign", "-n", "countersign.dev", "-f", self.key, stdin=message).stdout
        return {"time": time, "sshsig": sshsig}

    def sign(self, item: Json, product: str = "shop") -> Json:
        return {**item, "spec": {**item["spec"], "signature": self.signature(item, product)}}


@pytest.fixture
def alice_signer(tmp_path: Path) -> Signer:
    return Signer("alice", tmp_path)
