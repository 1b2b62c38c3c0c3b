"""Helpers and fixtures of the black-box tests. Each module here is loaded as a pytest plugin."""

from pathlib import Path
from typing import Any

Json = Any

TESTS = Path(__file__).resolve().parent.parent
REPOSITORY = TESTS.parent
