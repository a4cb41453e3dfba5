"""What the tests of the page share. Importing it skips them where Playwright is missing."""

import json

import pytest

from tests.e2e.support.waiting import eventually

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=20_000)


def tile(page, name):
    return page.locator(f'.tile[data-node="{name}"]')


def copied(within):
    """Presses the Copy button, and returns the clipboard."""
    within.page.evaluate("navigator.clipboard.writeText('')")
    within.locator(".copyable button").first.click()
    return eventually(lambda: within.page.evaluate("navigator.clipboard.readText()"), "the clipboard")


def saved(folder, *manifests):
    (path := folder / "objects.json").write_text("".join(map(json.dumps, manifests)))
    return path
