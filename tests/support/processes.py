"""Running programs: to their end with `run`, or in the background with `Process`."""

import json
import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import pytest

from support import Json
from support.network import answers
from support.waiting import eventually

T = TypeVar("T")
Argument = str | int | Path


@dataclass(frozen=True)
class Result:
    command: str
    code: int
    stdout: str
    stderr: str

    def json(self) -> Json:
        return json.loads(self.stdout)

    def __str__(self) -> str:
        return f"`{self.command}` exited with {self.code}\n{self.stdout[-4000:]}{self.stderr[-4000:]}"


def run(
    *command: Argument,
    check: bool = True,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float = 240,
) -> Result:
    """Runs a program with `env` added to the environment. With `check`, it has to succeed."""
    __tracebackhide__ = True
    words = [str(word) for word in command]
    done = subprocess.run(
        words, input=stdin, capture_output=True, text=True, env={**os.environ, **(env or {})}, cwd=cwd, timeout=timeout
    )
    result = Result(shlex.join(words), done.returncode, done.stdout, done.stderr)
    if check and result.code != 0:
        raise AssertionError(str(result))
    return result


class Process:
    """A background program. Leaving its `with` block kills it and its children, and prints its output for pytest."""

    def __init__(self, *command: Argument, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> None:
        words = [str(word) for word in command]
        self.command = shlex.join(words)
        self._logs = tempfile.TemporaryDirectory(prefix="countersign-test-")
        with Path(self._logs.name, "stdout").open("w") as stdout, Path(self._logs.name, "stderr").open("w") as stderr:
            self.popen = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env={**os.environ, **(env or {})},
                cwd=cwd,
                start_new_session=True,
            )

    @property
    def stdout(self) -> str:
        return Path(self._logs.name, "stdout").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return Path(self._logs.name, "stderr").read_text(errors="replace")

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    def wait_until(self, probe: Callable[[], T | None], what: str, timeout: float = 120) -> T:
        """Like `eventually`, but gives up at once if the program ends."""

        def while_running() -> T | None:
            if self.popen.poll() is not None:
                raise RuntimeError(f"`{self.command}` exited with {self.popen.returncode}\n{self.output[-4000:]}")
            return probe()

        return eventually(while_running, what, timeout, interval=0.05)

    def wait_for_url(self, url: str) -> None:
        self.wait_until(lambda: answers(url), url)

    def terminate(self, timeout: float = 60) -> int:
        """Sends SIGTERM and returns the exit code."""
        self.popen.terminate()
        return self.popen.wait(timeout)

    def kill(self) -> None:
        if self.popen.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        print(f"--- {self.command}\n{self.output[-4000:]}")
        self._logs.cleanup()


@pytest.fixture
def spawn() -> Iterator[Callable[..., Process]]:
    """Starts a `Process` that ends with the test."""
    with ExitStack() as running:

        def start(*command: Argument, **options: Any) -> Process:
            return running.enter_context(Process(*command, **options))

        yield start
