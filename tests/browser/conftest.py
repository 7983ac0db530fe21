import shutil

import pytest

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


# Not for the whole session: Playwright keeps an event loop running, and other tests start their own.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "These tests drive the system's Chromium, which is not on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="session")
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture(scope="module")
def site(server):
    """A module that needs other settings starts its own."""
    return server


@pytest.fixture
def expected_errors():
    """Words of the console errors that a test provokes. The browser logs one for each refused request."""
    return []


@pytest.fixture
def page(browser, site, expected_errors):
    """A tab on the module's `site`. Any test fails on a console error, or on a request to another origin."""
    errors, strays = [], []

    def stop(route):
        strays.append(route.request.url)
        route.abort()

    with browser.new_context(base_url=site.url, permissions=["clipboard-read", "clipboard-write"]) as context:
        context.route(lambda url: not url.startswith(f"{site.url}/"), stop)
        page = context.new_page()
        page.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
    assert strays == []
    assert [error for error in errors if not any(words in error for words in expected_errors)] == []
