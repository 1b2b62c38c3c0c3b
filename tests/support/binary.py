"""The program under test."""

import os
from pathlib import Path
from typing import Any

import pytest

from support import REPOSITORY
from support.processes import Argument, Result, run

_BINARY = Path(os.environ.get("COUNTERSIGN", REPOSITORY / "target/debug/countersign")).resolve()


def binary() -> Path:
    if not _BINARY.is_file():
        pytest.fail(f"{_BINARY} does not exist: run `cargo build`, or set COUNTERSIGN", pytrace=False)
    return _BINARY


def countersign(*arguments: Argument, **options: Any) -> Result:
    """Runs the command line; the options are those of `run`."""
    __tracebackhide__ = True
    return run(binary(), *arguments, **options)
