"""The sign-in server as its pod runs it, a real provider behind it, and a client that speaks plain OAuth."""

import base64
import hashlib
import json
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import httpx
import pytest

from support import TESTS, Json
from support.backend import Backend, Reply, Request
from support.binary import binary
from support.manifests import merged
from support.network import HOST, free_port, http_client
from support.processes import Process
from support.tools import require, require_npm

REDIRECT = "https://agent.example.test/back"
PORTAL_REDIRECT = "https://portal.example.test/back"


class Provider:
    """`oidc-provider`. Its token endpoint is reached through `relay`, which records it and can spoil it."""

    def __init__(self, url: str, client_secret: str, relay: Backend) -> None:
        self.url, self.client_secret, self.relay = url, client_secret, relay
        self.issued: list[Json] = []
        self._http = http_client()
        relay.default = self.forward

    def forward(self, request: Request) -> Reply:
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers}
        answer = self._http.post(f"{self.url}/token", content=request.body, headers=headers)
        self.issued.append(answer.json())
        return Reply(answer.content, answer.status_code)

    def person(self, *groups: str, name: str = "") -> str:
        """A new person, or new groups for a known one."""
        name = name or f"user-{secrets.token_hex(4)}"
        self._http.put(f"{self.url}/groups/{name}", json=groups).raise_for_status()
        return name

    def whose(self, access_token: str) -> str:
        return self._http.get(f"{self.url}/me", headers={"Authorization": f"Bearer {access_token}"}).json()["sub"]


@pytest.fixture(scope="session")
def provider() -> Iterator[Provider]:
    require_npm("oidc-provider")
    url, secret = f"http://{HOST}:{free_port()}", secrets.token_hex(16)
    with Process(require("node"), TESTS / "support/node/provider.mjs", url, secret) as process, Backend() as relay:
        process.wait_for_url(f"{url}/jwks")
        yield Provider(url, secret, relay)


def customer(name: str, **more: Json) -> dict[str, Json]:
    """Its runtime's key is `key-NAME`."""
    key = hashlib.sha256(f"key-{name}".encode()).hexdigest()
    rules = {"members": {"groups": name}, "admins": {"groups": f"{name}:owners"}}
    own = {"name": name, "id": f"id-{name}", "url": f"https://{name}.example.test", "runtimeKey": f"sha256:{key}"}
    return own | rules | more


class Endpoints:
    """What programs send to a sign-in server."""

    def __init__(self, url: str) -> None:
        self.url = url

    def post(self, path: str, form: Mapping[str, str], replica: str = "", **options: Json) -> httpx.Response:
        with http_client() as http:
            return http.post(f"{replica or self.url}/oauth/{path}", data=form, **options)

    def register(self, **metadata: Json) -> httpx.Response:
        usual = {"client_name": "Agent", "redirect_uris": [REDIRECT]}
        return http_client().post(f"{self.url}/oauth/register", json=usual | metadata, headers=new_address())

    def client(self, client_id: str = "", **parameters: str) -> "OAuthClient":
        return OAuthClient(self, client_id or self.register().json()["client_id"], parameters)

    def exchange(self, access_token: str, name: str, key: str = "") -> httpx.Response:
        """As the runtime of the customer `name`."""
        form = {"grant_type": "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token": access_token}
        return self.post("token", form, auth=(f"id-{name}", key or f"key-{name}"))


class SignInServer(Endpoints):
    """Serves `acme` and `globex`. Its first replica listens at `url`."""

    def __init__(
        self,
        folder: Path,
        provider: Provider,
        /,
        database: str = "",
        env: Mapping[str, str] | None = None,
        **spec: Json,
    ) -> None:
        self.folder, self.provider, self._env = folder, provider, env
        super().__init__(f"http://{HOST}:{free_port()}")
        self.replicas: dict[str, Process] = {}
        self._running, self._all = ExitStack(), list[Process]()
        self.write("keys/token", secrets.token_hex(32))
        self.write("client/clientSecret", provider.client_secret)
        self.write("database/url", database)
        self.set_customers(customer("acme"), customer("globex"))
        client = {"id": "countersign", "secretRef": {"name": "client"}}
        usual: Json = {"provider": {"issuer": provider.url, "tokenUrl": provider.relay.url, "client": client}}
        if database:
            usual["store"] = {"postgres": {"secretRef": {"name": "database"}}}
        config = {"product": "Shop", "issuer": self.url, "spec": merged(usual, spec), "keys": {"name": "keys"}}
        config["secrets"] = {name: str(folder / name) for name in ("keys", "client", "database")}
        config |= {"customersDir": str(folder / "customers"), "sqliteFile": str(folder / "store.sqlite")}
        self.write("config", json.dumps({**config, "portalRedirect": PORTAL_REDIRECT}))
        self.start(self.url)

    def write(self, name: str, content: str) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / "draft").write_text(content)
        (self.folder / "draft").replace(self.folder / name)

    def set_customers(self, *customers: Json) -> None:
        self.write("customers/0", json.dumps(customers))

    def start(self, url: str = "") -> str:
        url = url or f"http://{HOST}:{free_port()}"
        flags = ["--config", str(self.folder / "config"), "--listen", url.removeprefix("http://")]
        self.replicas[url] = self._running.enter_context(Process(binary(), "sign-in", *flags, env=self._env))
        self._all.append(self.replicas[url])
        self.replicas[url].wait_for_url(f"{url}/readyz")
        return url

    @property
    def log(self) -> str:
        return "".join(process.output for process in self._all)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()


def new_address() -> dict[str, str]:
    """What a proxy would add for a caller whom the server has not seen."""
    return {"X-Forwarded-For": f"2001:db8::{secrets.token_hex(2)}"}


@dataclass
class OAuthClient:
    """One sign-in of one client, with the person's browser played by `browser`."""

    server: Endpoints
    id: str
    parameters: dict[str, str]
    verifier: str = field(default_factory=lambda: secrets.token_urlsafe(48))
    browser: httpx.Client = field(default_factory=lambda: http_client(headers=new_address()))

    @property
    def url(self) -> str:
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).rstrip(b"=").decode()
        usual = {"response_type": "code", "client_id": self.id, "redirect_uri": REDIRECT, "state": "a b&c"}
        usual |= {"code_challenge": challenge, "code_challenge_method": "S256"}
        usual["resource"] = "https://acme.example.test/mcp"
        return f"{self.server.url}/oauth/authorize?{httpx.QueryParams(usual | self.parameters)}"

    def submit(self, page: httpx.Response, **fields: str) -> httpx.Response:
        form = re.search(r'action="(.*?)".*?name="attempt" value="(.*?)"', page.text)
        assert form, page.text
        sent = {"attempt": form[2], **fields}
        return self.browser.post(self.server.url + form[1], data=sent, headers={"Origin": self.server.url})

    def follow(self, response: httpx.Response, person: str, until: str = "https:") -> httpx.Response:
        """Signs in at the provider. Stops at one of the server's pages, or at a redirect to `until`."""
        while response.is_redirect and not response.headers["Location"].startswith(until):
            response = self.browser.get(response.url.join(response.headers["Location"]))
            if response.url.path.startswith("/interaction/"):
                response = self.browser.post(response.url, data={"login": person})
        return response

    def consent(self, access: str = "full") -> httpx.Response:
        first = self.browser.get(self.url)
        return first if first.is_redirect else self.submit(first, decision="allow", access=access)

    def authorize(self, person: str, access: str = "full") -> httpx.QueryParams:
        """What comes back to the client."""
        return answer_of(self.follow(self.consent(access), person))

    def redeem(self, code: str, **changes: str) -> httpx.Response:
        form = {"grant_type": "authorization_code", "code": code, "code_verifier": self.verifier, "client_id": self.id}
        form["redirect_uri"] = self.parameters.get("redirect_uri", REDIRECT)
        return self.server.post("token", form | changes)

    def sign_in(self, person: str, access: str = "full") -> Json:
        return granted(self.redeem(self.authorize(person, access)["code"]))

    def refresh(self, tokens: Json, replica: str = "", **changes: str) -> httpx.Response:
        form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"], "client_id": self.id}
        return self.server.post("token", form | changes, replica)


def answer_of(response: httpx.Response) -> httpx.QueryParams:
    assert response.is_redirect, response.text
    return httpx.URL(response.headers["Location"]).params


def granted(response: httpx.Response) -> Json:
    assert response.status_code == 200, response.text
    return response.json()


def refusal(response: httpx.Response) -> str:
    """`STATUS ERROR: DESCRIPTION`, of an answer that holds nothing else."""
    assert set(response.json()) == {"error", "error_description"}, response.text
    return f"{response.status_code} {response.json()['error']}: {response.json()['error_description']}"


def claims_of(server: Endpoints, token: str, audience: str = "urn:countersign:mcp:id-acme") -> Json:
    """Verified by PyJWT, under the keys that the server publishes."""
    import jwt

    keys = jwt.PyJWKSet.from_dict(http_client().get(f"{server.url}/oauth/jwks").json())
    key = keys[jwt.get_unverified_header(token)["kid"]]
    return jwt.decode(token, key, ["EdDSA"], audience=audience, issuer=server.url)
