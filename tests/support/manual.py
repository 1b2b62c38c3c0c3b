"""The project's Markdown pages, and the code in them."""

import re
from pathlib import Path

from support import REPOSITORY

PAGES = sorted(page for pattern in ("*.md", "docs/**/*.md", "examples/**/*.md") for page in REPOSITORY.glob(pattern))

_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def code_blocks(page: Path, *languages: str) -> list[str]:
    return [code for language, code in _FENCED.findall(page.read_text()) if language in languages]


def prose(page: Path) -> str:
    return _FENCED.sub("", page.read_text())
