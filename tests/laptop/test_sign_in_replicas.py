"""Two replicas of the sign-in server on one PostgreSQL."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.backend import Reply
from support.network import http_client
from support.processes import run
from support.sign_in import SignInServer, claims_of, granted, refusal
from support.tools import require
from support.waiting import eventually


@pytest.fixture
def database(postgres):
    return postgres.create_customer()


@pytest.fixture
def server(tmp_path, provider, database):
    with SignInServer(tmp_path, provider, database[1]) as started:
        started.start()
        yield started
    provider.relay.default = provider.forward


def test_twenty_refreshes_at_once_all_succeed_and_reach_the_provider_once(server, provider):
    client, together = server.client(), threading.Barrier(20)
    tokens = client.sign_in(provider.person("acme"))
    provider.relay.requests.clear()

    def refresh(replica):
        together.wait()
        return granted(client.refresh(tokens, replica))

    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(refresh, list(server.replicas) * 10))

    assert (len({answer["refresh_token"] for answer in answers}), len(provider.relay.requests)) == (1, 1)
    granted(client.refresh(answers[0]))


def test_a_code_redeemed_at_both_replicas_at_once_works_once(server, provider):
    client = server.client()
    form = {"grant_type": "authorization_code", "client_id": client.id, "code_verifier": client.verifier}
    form["code"] = client.authorize(provider.person("acme"))["code"]

    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(lambda replica: server.post("token", form, replica), list(server.replicas) * 5))

    assert sorted(answer.status_code for answer in answers) == [200] + [400] * 9


def test_a_roll_and_a_kill_in_the_middle_of_a_refresh_sign_nobody_out(server, provider):
    first, second = server.replicas
    client, halfway = server.client(), server.client()
    tokens, to_provider = client.sign_in(provider.person("acme")), halfway.consent()

    server.replicas[first].popen.terminate()
    tokens = granted(client.refresh(tokens, first))
    assert server.replicas[first].terminate() == 0
    server.start(first)
    assert "code=" in halfway.follow(to_provider, provider.person("acme")).headers["Location"]

    provider.relay.default = lambda _: server.replicas[second].kill() or Reply("", 502)
    with pytest.raises(Exception, match=r"disconnected|reset"):
        client.refresh(tokens, second)
    provider.relay.default = provider.forward
    granted(client.refresh(tokens, first))


def test_rotating_the_key_signs_nobody_out_and_losing_it_asks_for_a_new_sign_in(server, provider):
    ann, client = provider.person("acme"), server.client()
    tokens = client.sign_in(ann)
    old, new = (server.folder / "keys/token").read_text(), secrets.token_hex(32)

    def published():
        return [
            [key["kid"] for key in http_client().get(f"{url}/oauth/jwks").json()["keys"]] for url in server.replicas
        ]

    server.write("keys/next", new)
    eventually(lambda: [len(keys) for keys in published()] == [2, 2])
    new_id = published()[0][1]
    server.write("keys/previous", old)
    server.write("keys/token", new)
    eventually(lambda: sum(new_id in line and "sealed under" in line for line in server.log.splitlines()) == 2)
    granted(server.exchange(tokens["access_token"], "acme"))
    (server.folder / "keys/previous").unlink()
    eventually(lambda: published() == [[new_id]] * 2)

    for replica in server.replicas:
        tokens = granted(client.refresh(tokens, replica))
        assert claims_of(server, tokens["access_token"])["sub"] == ann

    (server.folder / "keys/next").unlink()
    server.write("keys/token", secrets.token_hex(32))
    eventually(lambda: all(new_id not in keys for keys in published()))
    assert "Sign in again" in refusal(client.refresh(tokens))
    granted(client.refresh(client.sign_in(ann)))


def test_a_dump_and_the_logs_hold_no_token(server, provider, database):
    provider.issued.clear()
    ann, client = provider.person("acme"), server.client()
    code = client.authorize(ann)["code"]
    first = granted(client.redeem(code))
    second = granted(client.refresh(first))
    granted(server.exchange(second["access_token"], "acme"))

    dump = run(require("pg_dump"), f"--schema={database[0]}", database[1]).stdout

    assert ("id-acme" in dump, ann in dump, ann in server.log) == (True, False, True)
    answers = [first, second, *provider.issued]
    tokens = [code, *(answer[kind] for answer in answers for kind in ("access_token", "refresh_token"))]
    # A token's first part may be the id of its row.
    for secret in [provider.client_secret, *(part for token in tokens for part in token.split(".")[1:] or [token])]:
        assert secret not in dump + server.log
