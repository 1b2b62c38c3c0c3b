"""A real OpenID Connect issuer (npm `oidc-provider`), at which anybody may sign in under any name and groups.

Its clients are `agent` (public), `approvals` (confidential, signs people in) and `service` (client credentials and
token exchange). An access token's audience is the `resource` asked for, else `AUDIENCE`.
"""

import base64
import hashlib
import json
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Self

import httpx
import pytest

from support import TESTS, Json
from support.network import HOST, free_port, http_client
from support.processes import Process
from support.tools import require, require_npm

AUDIENCE = "https://acme.example.test/mcp"
SCOPES = ["orders:read", "orders:write"]
_CALLBACK = f"http://{HOST}/callback"


class Issuer:
    def __init__(self) -> None:
        require_npm("oidc-provider")
        self.url = f"http://{HOST}:{free_port()}"
        self.token_url = f"{self.url}/token"
        self.client_secret = secrets.token_hex(16)
        """Of both `approvals` and `service`."""
        self._start()

    def rotate_key(self) -> None:
        """Restarts with a new signing key, and without the old one."""
        self.stop()
        self._start()

    def stop(self) -> None:
        self._process.kill()

    def oidc(self, **more: Json) -> dict[str, Json]:
        """An Installation's `auth.oidc`."""
        return {"issuer": self.url, "audience": AUDIENCE, **more}

    def sign_in(self, url: str, name: str, groups: Sequence[str] = (), http: httpx.Client | None = None) -> str:
        """Plays a person's browser from an authorization URL. Returns the address to which they are sent back."""
        http = http or http_client()
        while url.startswith(f"{self.url}/"):
            response = http.get(url, follow_redirects=False)
            if response.is_success:
                response = http.post(url, data={"login": name, "groups": " ".join(groups)}, follow_redirects=False)
            assert response.is_redirect, f"{response.status_code} {response.text}"
            url = str(response.url.join(response.headers["Location"]))
        return url

    def person_token(
        self, name: str, groups: Sequence[str] = (), scopes: Sequence[str] = (), audience: str = AUDIENCE
    ) -> str:
        """A person's access token, by authorization code with PKCE."""
        verifier = secrets.token_urlsafe(48)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
        client = {"client_id": "agent", "redirect_uri": _CALLBACK, "resource": audience}
        asked = {"response_type": "code", "scope": " ".join(["openid", *scopes])}
        query = httpx.QueryParams({**client, **asked, "code_challenge": challenge, "code_challenge_method": "S256"})
        code = httpx.URL(self.sign_in(f"{self.url}/auth?{query}", name, groups)).params["code"]
        return self._token({**client, "grant_type": "authorization_code", "code": code, "code_verifier": verifier})

    def client_token(self, scopes: Sequence[str] = (), audience: str = AUDIENCE) -> str:
        form = {"grant_type": "client_credentials", "scope": " ".join(scopes), "resource": audience}
        return self._token(form, ("service", self.client_secret))

    def mint(self, **claims: Json) -> str:
        """A token under the issuer's key that it would not issue itself. `None` leaves a claim out."""
        import jwt

        usual = {"iss": self.url, "aud": AUDIENCE, "sub": "alice", "client_id": "agent", "exp": int(time.time()) + 3600}
        payload = {name: value for name, value in {**usual, **claims}.items() if value is not None}
        return jwt.encode(payload, self._key, "RS256", {"kid": self._key_id})

    def _token(self, form: dict[str, str], client: tuple[str, str] | None = None) -> str:
        with http_client(auth=client) as http:
            response = http.post(self.token_url, data=form)
        assert response.is_success, response.text
        return response.json()["access_token"]

    def _start(self) -> None:
        from cryptography.hazmat.primitives.asymmetric import rsa
        from jwt.algorithms import RSAAlgorithm

        self._key, self._key_id = rsa.generate_private_key(65537, 2048), secrets.token_hex(4)
        key = {**RSAAlgorithm.to_jwk(self._key, as_dict=True), "kid": self._key_id}
        del key["key_ops"]  # which oidc-provider refuses
        job = {"url": self.url, "key": key, "audience": AUDIENCE, "scopes": SCOPES, "clientSecret": self.client_secret}
        self._process = Process(require("node"), TESTS / "support/node/issuer.mjs", json.dumps(job))
        self._process.wait_for_url(f"{self.url}/jwks")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.__exit__()


@pytest.fixture(scope="session")
def issuer() -> Iterator[Issuer]:
    with Issuer() as started:
        yield started
