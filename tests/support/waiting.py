"""Waiting on a condition instead of on the clock."""

import time
from collections.abc import Callable
from typing import TypeVar

import httpx

T = TypeVar("T")


def eventually(probe: Callable[[], T | None], what: str = "", timeout: float = 60, interval: float = 0.1) -> T:
    """Calls `probe` until it returns something true, and returns that.

    A failed assertion or connection counts as "not yet", and the last one is reported.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        try:
            if outcome := probe():
                return outcome
            last = repr(outcome)
        except (AssertionError, ConnectionError, httpx.TransportError) as error:
            last = f"{type(error).__name__}: {error}"
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what or 'a condition'}; last saw {last}")
        time.sleep(interval)
