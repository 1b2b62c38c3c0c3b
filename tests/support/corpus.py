"""Real vendors' descriptions. They are not part of the project, so a test that reads one may skip even in CI.

They name real hosts: always point `backend.url` at a server that the test started.
"""

from pathlib import Path

import pytest

from support import REPOSITORY

CORPUS = REPOSITORY.parent / "shared/corpus"


def corpus(name: str) -> Path:
    if not CORPUS.is_dir():
        pytest.skip("there is no corpus of API descriptions at ../shared/corpus")
    return CORPUS / name
