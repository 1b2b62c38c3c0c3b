"""Makes the fixtures of every module in support/ available to every test."""

import pkgutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")
pytest_plugins = [f"support.{module.name}" for module in pkgutil.iter_modules([Path(__file__).parent / "support"])]
