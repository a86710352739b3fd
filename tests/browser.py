"""Real Chromium, for the tests of pages."""

import pytest
from playwright.sync_api import sync_playwright

from tests.servers import program


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))
