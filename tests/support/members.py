"""A runtime behind a stand-in for the sign-in server, so that a test can give it any token at all."""

import json
import time
from pathlib import Path
from urllib.parse import parse_qsl

from support import Json
from support.backend import Backend, Reply, Request

ISSUER = "https://mcp.shop.example.test"
RUNTIME_KEY = "the-runtimes-own-key"


class StandInServer:
    """Publishes a key, and hands over `provider-token-of-SUBJECT` for a token. `http` records what it is asked."""

    def __init__(self, http: Backend, config: Path) -> None:
        """`config` is that of a runtime without sign-in."""
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from jwt.algorithms import OKPAlgorithm

        self.http, self._config, self._key = http, config, Ed25519PrivateKey.generate()
        self.installation_id = json.loads(config.read_text())["installationId"]
        published = OKPAlgorithm.to_jwk(self._key.public_key(), as_dict=True)
        http.on("GET", "/oauth/jwks", Reply.json({"keys": [published]}))
        http.on("POST", "/oauth/token", self._exchange)

    def runtime_config(self, folder: Path, **sign_in: Json) -> Path:
        """As the operator would write it, with every Source under `providerToken`."""
        config, key = json.loads(self._config.read_text()), folder / "sign-in-key"
        key.write_text(RUNTIME_KEY)
        config["secrets"]["sign-in-key"] = str(key)
        config["sqliteFile"] = str(folder / "members.sqlite")
        usual = {"issuer": ISSUER, "serverUrl": self.http.url, "key": {"name": "sign-in-key"}}
        config["signIn"] = usual | {"tiers": {}, "allowedOrigins": []} | sign_in
        for backend in config["backends"].values():
            backend["spec"]["identity"] = {"providerToken": {}, "otherwise": "credential"}
        (folder / "members.json").write_text(json.dumps(config))
        return folder / "members.json"

    def token(self, subject: str = "alice", opens: str = "mcp", limits: Json = None, **claims: Json) -> str:
        import jwt

        access = {"customer": "acme", "installationId": self.installation_id, "admin": False, **(limits or {})}
        usual: Json = {"iss": ISSUER, "aud": f"urn:countersign:{opens}:{self.installation_id}", "sub": subject}
        usual |= {"client_id": "agent", "exp": int(time.time()) + 3600, "countersign": access}
        return jwt.encode(usual | claims, self._key, "EdDSA")

    def _exchange(self, request: Request) -> Reply:
        import jwt

        token = dict(parse_qsl(request.body.decode()))["subject_token"]
        subject = jwt.decode(token, options={"verify_signature": False})["sub"]
        return Reply.json({"access_token": f"provider-token-of-{subject}", "expires_in": 300})
