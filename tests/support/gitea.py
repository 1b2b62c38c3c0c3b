"""A real Gitea, shared by the tests of a session: give each test's users and repositories names of their own."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import pytest

from support import TESTS, Json
from support.network import HOST, free_port, http_client
from support.processes import Process
from support.tools import require


@dataclass(frozen=True)
class GiteaUser:
    name: str
    token: str
    password: str = ""


class Gitea:
    def __init__(self, url: str, password: str) -> None:
        self.url = url
        self.description_url = f"{url}/swagger.v1.json"
        self._http = http_client(base_url=f"{url}/api/v1", auth=("vendor", password))

    @cached_property
    def admin(self) -> GiteaUser:
        return self._with_token("vendor")

    def api(self, method: str, path: str, body: Json = None) -> Json:
        """Calls the REST API as the administrator."""
        response = self._http.request(method, path, json=body)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def description(self) -> Json:
        return self._http.get(self.description_url).json()

    def create_user(self, name: str = "") -> GiteaUser:
        name = name or f"user-{secrets.token_hex(4)}"
        account = {"username": name, "email": f"{name}@example.test", "password": secrets.token_hex(12)}
        self.api("POST", "/admin/users", {**account, "must_change_password": False})
        return replace(self._with_token(name), password=account["password"])

    def create_repository(self, owner: GiteaUser, name: str, private: bool = True) -> Json:
        return self.api("POST", f"/admin/users/{owner.name}/repos", {"name": name, "private": private})

    def _with_token(self, name: str) -> GiteaUser:
        return GiteaUser(name, self.api("POST", f"/users/{name}/tokens", {"name": "tests", "scopes": ["all"]})["sha1"])


@pytest.fixture(scope="session")
def gitea() -> Iterator[Gitea]:
    require("gitea")
    port, password = free_port(), secrets.token_hex(12)
    url = f"http://{HOST}:{port}"
    with Process(TESTS / "testgitea", HOST, port, password) as process:
        process.wait_for_url(f"{url}/api/healthz")
        yield Gitea(url, password)
        process.terminate()
