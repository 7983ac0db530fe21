import pytest

from tests.browser.driving import NARROW, assert_fits_and_is_legible, finished_run, region
from tests.servers import running_server

pytestmark = pytest.mark.extras

FULL, READ_ONLY = "full-sécret", "look-secret"


@pytest.fixture(scope="module")
def site():
    with running_server(token=FULL, read_token=READ_ONLY, workers=1) as server:
        yield server


@pytest.fixture
def expected_errors():
    return ["401", "403"]


@pytest.fixture
def enter_token(page, expect):
    def enter(token):
        expect(page.get_by_label("Token")).to_be_focused()
        page.keyboard.type(token)
        page.keyboard.press("Enter")

    return enter


def test_the_token_is_asked_for_once_and_travels_in_its_header_alone(page, expect, site, enter_token):
    run = finished_run(site, FULL, select=["gelu.basic"])
    requests = []
    page.on("request", lambda request: requests.append(request))
    page.goto(f"/#/runs/{run['id']}")
    enter_token("wrong")
    expect(page.get_by_text("The server refused that token.")).to_be_visible()
    assert_fits_and_is_legible(page)
    enter_token(READ_ONLY)
    expect(region(page, "Summary")).to_contain_text("1 passed")
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    page.reload()
    with page.expect_download() as started:
        page.get_by_role("button", name="Download JUnit").click()
    assert "gelu.basic" in started.value.path().read_text()

    assert [request.url for request in requests if "secret" in request.url] == []
    assert {name for each in requests for name, value in each.headers.items() if "secret" in value} == {"authorization"}
    assert page.evaluate("[Object.values(sessionStorage), localStorage.length, document.cookie]") == [
        [READ_ONLY],
        0,
        "",
    ]


def test_the_read_only_token_cannot_start_a_run_and_the_form_outlives_a_change_of_token(page, expect, enter_token):
    page.route("**/v1/hosts", lambda route: None)  # The form works before the frameworks have loaded.
    page.goto("/#/runs")
    enter_token(READ_ONLY)
    page.get_by_role("link", name="Start a run").click()
    page.get_by_label("Or these checks").fill("gelu.basic")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("Could not start the run. This is the read-only token")).to_be_visible()
    page.get_by_role("button", name="Forget token").click()
    assert page.evaluate("sessionStorage.length") == 0
    for token, words in (("", "Enter a token."), ("wrong", "The server refused that token.")):
        enter_token(token)
        expect(page.get_by_text(words)).to_be_visible()
        expect(page.get_by_label("Or these checks")).to_be_hidden()
    enter_token(FULL)
    page.get_by_role("button", name="Start").click()
    expect(region(page, "Summary")).to_contain_text("1 passed")


def outdate_token(page):
    """As when the server has restarted with another."""
    page.evaluate("sessionStorage.setItem('bf16check.token', 'outdated')")


def test_a_start_that_was_refused_is_not_sent_again_unasked(page, expect, enter_token):
    methods = []
    page.on("request", lambda request: methods.append(request.method))
    page.route("**/v1/hosts", lambda route: None)
    page.goto("/#/runs")
    enter_token(FULL)
    page.get_by_role("link", name="Start a run").click()
    outdate_token(page)
    page.get_by_role("button", name="Start").click()
    enter_token(FULL)
    expect(page.get_by_text("Could not start the run. The server asked for a token first.")).to_be_visible()

    outdate_token(page)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_label("Token")).to_be_visible()
    page.evaluate("location.hash = '#/runs?label=no-such-label'")
    page.get_by_label("Token").focus()
    enter_token(FULL)
    expect(page.get_by_text("No run matches.")).to_be_visible()
    assert methods.count("POST") == 2


def test_the_api_page_calls_a_route_with_the_token_and_never_shows_it(page, expect, enter_token):
    page.goto("/docs")
    enter_token(READ_ONLY)
    route = page.locator(".opblock", has=page.locator("[data-path='/v1/cudnn']"))
    route.locator(".opblock-summary-control").click()
    route.get_by_role("button", name="Try it out").click()
    outdate_token(page)
    route.get_by_role("button", name="Execute").click()
    expect(page.get_by_text("The server refused that token.")).to_be_visible()
    enter_token(READ_ONLY)
    with page.expect_response("**/v1/cudnn") as called:
        route.get_by_role("button", name="Execute").click()
    assert called.value.status == 200
    expect(route.locator(".live-responses-table")).to_contain_text("usable")
    assert READ_ONLY not in page.content()
    page.set_viewport_size(NARROW)
    assert page.evaluate("document.documentElement.scrollWidth") <= NARROW["width"]
