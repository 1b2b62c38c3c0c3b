"""Steady calls in the background, to show that something done meanwhile fails none."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx

from support.mcp import Mcp
from support.waiting import eventually

_PAUSE = 0.02
_LONGEST = 600


@dataclass
class Calls:
    succeeded: int = 0
    failures: list[str] = field(default_factory=list)

    def await_more(self, count: int = 20) -> None:
        target = self.succeeded + count
        eventually(lambda: self.succeeded >= target or self.failures, f"{count} more calls")


@contextmanager
def steady_calls(tool: str, *clients: Mcp) -> Iterator[Calls]:
    """Each client calls `tool` over its keep-alive connection, and never retries. One failure fails the test."""
    calls, done, deadline = Calls(), threading.Event(), time.monotonic() + _LONGEST

    def keep_calling(client: Mcp) -> None:
        while not done.wait(_PAUSE) and time.monotonic() < deadline:
            try:
                client.call(tool).json()
                calls.succeeded += 1
            except (AssertionError, httpx.HTTPError) as error:
                calls.failures.append(f"{time.strftime('%X')} {client.endpoint}: {error!r}")

    callers = [threading.Thread(target=keep_calling, args=(client,)) for client in clients]
    for caller in callers:
        caller.start()
    try:
        calls.await_more()
        yield calls
        calls.await_more()
    finally:
        done.set()
        for caller in callers:
            caller.join()
    assert not calls.failures, f"{len(calls.failures)} failed and {calls.succeeded} succeeded: {calls.failures[:5]}"
