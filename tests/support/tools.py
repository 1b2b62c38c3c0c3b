"""What a test needs from the machine."""

import os
import shutil
from pathlib import Path
from typing import NoReturn

import pytest

from support import TESTS


def unavailable(reason: str) -> NoReturn:
    """Skips the test, except in CI, where everything has to run."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI may not skip", pytrace=False)
    pytest.skip(reason)


def require(tool: str) -> str:
    """The path of a program that tests/with-tools installs."""
    return shutil.which(tool) or unavailable(f"{tool} is not installed (see tests/with-tools)")


def require_installed(path: str) -> Path:
    """A file that tests/with-tools installs under COUNTERSIGN_TOOLS, and keeps off PATH."""
    tools = os.environ.get("COUNTERSIGN_TOOLS")
    if not tools or not Path(tools, path).exists():
        unavailable(f"{path} is not installed (see tests/with-tools)")
    return Path(tools, path)


def require_npm(package: str) -> str:
    """The folder of a package from tools/package.json. Any script under tests/ can import it by name."""
    folder = TESTS / "node_modules" / package
    if not folder.is_dir():
        unavailable(f"the npm package {package} is not installed (see tests/with-tools)")
    return str(folder)
