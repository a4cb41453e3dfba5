from contextlib import ExitStack

import pytest

from tests.e2e.web.support import CHROMIUM, chromium, served


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser):
    """Call it with the arguments of `podberth ui`, for a page that shows it. Any fault in a script fails the test."""
    faults = []
    with ExitStack() as stack:

        def open_page(*arguments, **window):
            page = stack.enter_context(
                browser.new_context(permissions=["clipboard-read", "clipboard-write"], **window)
            ).new_page()
            page.on("pageerror", lambda fault: faults.append(str(fault)))
            page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
            page.ui = stack.enter_context(served(*arguments))
            page.goto(page.ui.url)
            return page

        yield open_page
    assert faults == []
