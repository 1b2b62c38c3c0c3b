"""Headless Chromium, driven by Playwright."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from support.tools import require, require_npm

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Page


# Not for the whole session: while Playwright runs, its event loop stands in the way of `asyncio.run`.
@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    from playwright.sync_api import sync_playwright

    chromium = require("chromium")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        yield launched
        launched.close()


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """A page with cookies of its own."""
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


def accessibility_violations(page: Page) -> list[str]:
    """What axe-core finds wrong with the page."""
    page.evaluate(Path(require_npm("axe-core"), "axe.min.js").read_text())
    found = page.evaluate("axe.run()")["violations"]
    return [f"{rule['id']}: {rule['help']}: {node['html']}" for rule in found for node in rule["nodes"]]
