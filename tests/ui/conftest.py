"""Fixtures for the tests that drive the review page in Chromium.

Without an installed Chromium they are skipped. With TREEHOLD_REQUIRE_BROWSER=1 they fail instead.
"""

import contextlib
import os

import pytest
from playwright.sync_api import expect

from treehold import store_for

from support.agents import end_watchers
from support.browser import chromium, find_chromium, review_page

_TIMEOUT_MILLISECONDS = 60_000


# Playwright keeps an event loop running in this thread, so it must end before another folder's tests begin.
@pytest.fixture(scope="module")
def browser():
    if find_chromium() is None:
        if os.environ.get("TREEHOLD_REQUIRE_BROWSER") == "1":
            pytest.fail("A browser is required, but Chromium is not installed.")
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=_TIMEOUT_MILLISECONDS)
    with chromium() as running:
        yield running


@pytest.fixture
def server(root):
    """Return a function that starts `treehold ui`, or restarts it, and returns its address."""
    with contextlib.ExitStack() as running:

        def start():
            running.close()
            return running.enter_context(review_page(root))

        yield start
    end_watchers(store_for(root).parent)


@pytest.fixture
def visit(browser, server):
    """Return a function that opens a view. No script may fail, break the policy, or reach for another host."""
    context = browser.new_context(viewport={"width": 900, "height": 700})
    context.set_default_timeout(_TIMEOUT_MILLISECONDS)
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    page = context.new_page()
    problems = []
    # Older versions of Playwright take no built-in method as a handler.
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or problems.append(sent.url))
    address = None

    def open_view(route="", *, restart=False):
        nonlocal address
        if address is None or restart:
            page.goto("about:blank")
            address = server()
        page.goto(address + route)
        return page

    yield open_view
    context.close()
    assert problems == []
