"""The pages of runs and results, against a server with a faulty backend."""

import json
import re
from xml.etree import ElementTree

import httpx
import pytest

from tests.browser.driving import FAULTY, assert_fits_and_is_legible, finished_run, region, tab_to
from tests.checks import written_checks
from tests.servers import running_server

pytestmark = pytest.mark.extras

MARKUP = {"<script>": "<script>document.title = 'ran'</script>", "cdata": "]]>|", "image": '"><img src=x>`a`'}
CHECKS = ["softmax.basic", "gelu.basic"]
HANGS = "tanh.basic"


@pytest.fixture(scope="module")
def site():
    with running_server(FAULTY, name="bench-1", workers=2) as server:
        yield server


@pytest.fixture(scope="module")
def failed(site):
    return finished_run(site, select=CHECKS, backends=["numpy", "faulty"], labels=MARKUP | {"long": "x" * 300})


@pytest.fixture(scope="module")
def baseline(site):
    return finished_run(site, select=[*CHECKS, "relu.basic"], require="loose", labels={"role": "baseline"})


def failure_of(run):
    [result] = [result for result in run["results"] if result["status"] == "failed"]
    return result


def test_the_first_screen_tells_what_the_machine_has_and_how_the_latest_run_went(page, expect, site):
    run = finished_run(site, select=CHECKS, backends=["faulty"], suite="full")
    page.goto("/")
    expect(region(page, "Latest run")).to_contain_text(re.compile(f"{run['id']}.*1 failed.*1 passed.*is ignored"))
    [host] = httpx.get(f"{site.url}/v1/hosts", timeout=120, trust_env=False).json()["hosts"]
    machine = region(page, "bench-1")
    expect(machine.get_by_role("article", name="cpu")).to_contain_text(host["devices"][0]["name"])
    expect(machine.get_by_role("article", name="cuDNN")).to_be_visible()
    for backend in host["backends"]:
        row = machine.get_by_role("row").filter(
            has=page.get_by_text(backend["name"], exact=True).and_(page.locator("strong"))
        )
        expect(row).to_contain_text((backend["reason"] or backend["version"]).replace("`", ""))
    assert_fits_and_is_legible(page)


def test_a_cell_of_the_matrix_leads_to_the_finding_with_the_keyboard_alone(page, expect, failed):
    result = failure_of(failed)
    page.goto(f"/#/runs/{failed['id']}")
    cell = page.get_by_role("link", name="softmax on faulty cpu: grade wrong, 1 failed")
    expect(cell).to_have_text("wrong✕1")
    expect(page.get_by_role("link", name="softmax on numpy cpu")).to_have_text("exact✓1")
    tab_to(page, cell)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Results")).to_be_focused()
    expect(page.locator("tbody tr")).to_have_count(1)
    tab_to(page, page.get_by_role("link", name="softmax.basic"))
    page.keyboard.press("Enter")

    expect(page.get_by_role("heading", name="softmax.basic")).to_be_focused()
    expect(region(page, "Findings")).to_contain_text(result["findings"][0]["message"])
    expect(page.get_by_role("img", name="0 elements at 5-16 ULP; 100 elements at 17+ ULP")).to_be_visible()
    worst = [str(element["expected"]) for element in result["outputs"][0]["worst"]]
    expect(region(page, "Output Out").locator("tbody tr")).to_contain_text(worst)
    tab_to(page, page.get_by_role("button", name="Copy"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == page.locator("pre").inner_text()
    assert "softmax.basic" in page.locator("pre").inner_text()


def test_a_result_shows_its_cause_its_case_and_the_elements_without_proof(page, expect, site, failed):
    run = finished_run(site, select=["cast.to_int32", "relu.basic"])
    [output] = next(result for result in run["results"] if result["op"] == "cast")["outputs"]
    page.goto(f"/#/runs/{run['id']}/results")
    expect(page.locator("td[data-name='Not judged']")).to_have_text([f"{output['unjudged']:,}", ""])

    result = failure_of(failed)
    address = f"runs/{failed['id']}/results/{result['index']}"

    def show(kind, unproven, **fields):
        finding = {"output": "Out", "message": "Some evidence.", "fails": True} | kind
        output = {name: value for name, value in result["outputs"][0].items() if name != "unproven"}
        body = {name: value for name, value in result.items() if name not in ("attrs", "shapes", "direction")}
        body |= {"findings": [finding], "outputs": [output | {"unjudged": 12} | unproven], **fields}
        page.route(f"**/v1/{address}", lambda route: route.fulfill(json=body))
        page.goto(f"/#/{address}")
        page.reload()

    case = {"attrs": {"axis": 3}, "shapes": {"X": [4, 2048]}, "direction": "grad"}
    show({"kind": "tail", "cause": "dropped_term"}, {"unproven": 1234}, **case)
    expect(page.get_by_role("heading", name="Dropped term in Out")).to_be_visible()
    expect(region(page, "Output Out")).to_contain_text(re.compile("Not judged12Unproven1,234 far from"))
    expect(region(page, "Details")).to_contain_text('DirectiongradAttributes{"axis":3}ShapesX: bfloat16 [4, 2048]')

    show({"kind": "tail"}, {})  # As an earlier release stored it.
    expect(page.get_by_role("heading", name="Tail in Out")).to_be_visible()
    expect(region(page, "Output Out")).not_to_contain_text("Unproven")
    expect(region(page, "Details")).to_contain_text('DirectionforwardAttributes{"axis":-1}ShapesX: bfloat16 [')


@pytest.mark.parametrize("path", ["/docs/", "//docs//"])
def test_the_api_page_works_with_stray_slashes(page, expect, site, path):
    page.goto(site.url + path)
    route = page.locator(".opblock", has=page.locator("[data-path='/healthz']"))
    route.locator(".opblock-summary-control").click()
    route.get_by_role("button", name="Try it out").click()
    route.get_by_role("button", name="Execute").click()
    expect(route.locator(".live-responses-table")).to_contain_text('"ok"')
    page.get_by_role("link", name="Runs", exact=True).first.click()
    expect(page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()


def test_the_api_page_fills_in_a_check_and_keeps_every_digit(page, expect):
    def execute(method, path, body=None, **fields):
        route = page.locator(f".opblock-{method}", has=page.locator(f"[data-path='{path}']"))
        route.locator(".opblock-summary-control").click()
        route.get_by_role("button", name="Try it out").click()
        for name, value in fields.items():
            field = route.locator(f"[data-param-name={name}] :is(input, select)")
            (field.select_option if field.locator("option").count() else field.fill)(value)
        if body:
            route.locator("textarea").fill(body)
        with page.expect_response("**/v1/**") as called:
            route.get_by_role("button", name="Execute").click()
        answer = route.locator(".live-responses-table")
        with page.expect_download() as started:
            answer.get_by_role("button", name="Download").click()
        texts = called.value.text(), answer.locator("pre").first.inner_text(), started.value.path().read_text()
        sent, shown, saved = (json.loads(text, parse_float=str) for text in texts)
        assert sent == shown == saved
        return shown

    page.goto("/docs")
    converted = execute("get", "/v1/convert", values="-0,0.1", to="float64")
    assert (converted["values"][0], converted["bits"][1]) == ("-0.0", 0x3FB999999999999A)
    assert execute("get", "/v1/checks/{name}")["name"] == "cast.from_bool"
    request = {"select": ["gelu.basic"], "seed": 2**63 - 1, "labels": {"odd": '{"a": [1,\\"], :}'}}
    assert request.items() <= execute("post", "/v1/runs", json.dumps(request))["request"].items()


def test_a_label_stays_text_and_finds_its_run(page, expect, failed, baseline):
    texts = [f"{name}={value}" for name, value in MARKUP.items()]
    for address in ("runs", f"runs/{failed['id']}/compare/{baseline['id']}", f"runs/{failed['id']}"):
        page.goto(f"/#/{address}")
        for text in texts:
            expect(page.get_by_role("link", name=text, exact=True)).to_be_visible()
        assert page.locator("#page script, #page img").count() == 0
    page.get_by_role("link", name="cdata=]]>|").click()
    expect(page.get_by_label("Label", exact=True)).to_have_value("cdata=]]>|")
    expect(page.locator("tbody tr")).to_contain_text([failed["id"]])
    expect(page.locator("tbody tr")).to_have_count(1)


def test_a_run_is_started_watched_and_cancelled_with_the_keyboard(page, expect):
    page.goto("/#/runs")
    tab_to(page, page.get_by_role("link", name="Start a run"))
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_label("Or these checks"))
    page.keyboard.type(f"gelu.basic, {HANGS}")
    tab_to(page, page.get_by_label("faulty"))
    page.keyboard.press("Space")
    tab_to(page, page.get_by_role("button", name="Start"))
    page.keyboard.press("Enter")

    cancel = page.get_by_role("button", name="Cancel run")
    tab_to(page, cancel)
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "1")
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuemax", "2")
    for _ in range(2):
        page.wait_for_event("response", lambda response: response.url.endswith("/matrix"))
    expect(cancel).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("cancelled")
    expect(page.get_by_role("heading", level=1)).to_be_focused()


def test_a_search_is_started_and_its_result_shows_the_trigger(page, expect):
    page.goto("/#/runs/new")
    page.get_by_label("Or these checks").fill("log_softmax.search")
    page.get_by_label("Or search for").fill("60")
    page.get_by_label("faulty").check()
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("search of log_softmax.search on faulty")).to_be_visible()
    page.get_by_role("link", name="log_softmax.search").click(timeout=120_000)
    expect(region(page, "Search")).to_contain_text(re.compile("fails from 1,025 columns.*log_softmax.X=1x1025"))
    assert_fits_and_is_legible(page)


def test_focus_stays_on_its_run_when_a_newer_one_arrives(page, expect, site, failed):
    page.goto("/#/runs")
    link = page.get_by_role("link", name=failed["id"])
    link.focus()
    newer = finished_run(site, select=["gelu.basic"])
    expect(page.locator("tbody tr").first).to_contain_text(newer["id"])
    expect(link).to_be_focused()


def test_a_refused_request_says_why_and_can_be_mended(page, expect, site, expected_errors):
    expected_errors.append("422")
    seed = 2**63 - 1
    earlier = finished_run(site, select=["gelu.basic"], seed=seed, labels={"a": "b=c"})
    page.goto(f"/#/runs/{earlier['id']}")
    page.get_by_role("link", name="Run again").click()
    page.get_by_label("Or these checks").fill("gelu.basik")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#page").get_by_role("alert")).to_contain_text("Did you mean 'gelu.basic'")
    page.get_by_label("Or these checks").fill("gelu.basic")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("status")).to_contain_text("passed")
    again = httpx.get(f"{site.url}/v1/runs/latest", trust_env=False).json()
    assert (again["request"], again["id"] == earlier["id"]) == (earlier["request"], False)
    expect(region(page, "Request")).to_contain_text(str(seed))


def test_trying_again_after_a_lost_response_starts_no_second_run(page, expect, site, expected_errors):
    expected_errors.append("ERR_CONNECTION_RESET")

    def lose_the_answer(route):
        route.fetch()
        route.abort("connectionreset")

    page.goto("/#/runs/new")
    page.route("**/v1/runs", lose_the_answer, times=1)
    page.get_by_label("Or these checks").fill("gelu.basic")
    page.get_by_label("Labels").fill("retried=yes")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("Could not start the run")).to_be_visible()
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("status")).to_contain_text("passed")
    assert len(httpx.get(f"{site.url}/v1/runs?label=retried", trust_env=False).json()["runs"]) == 1


def test_results_are_filtered_and_paged(page, expect, site):
    names = [check.name for check in written_checks("cast", dtype="bfloat16", direction="forward")]
    run = finished_run(site, select=names, backends=["numpy", "faulty"])
    total = len(run["results"])
    assert 50 < total <= 100
    page.goto("/#/runs/latest")
    expect(page).to_have_url(re.compile(run["id"]))
    page.get_by_role("link", name="All results").click()
    expect(page.locator("tbody tr")).to_have_count(50)
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("tbody tr")).to_have_count(total - 50)
    page.get_by_label("Backend").select_option("faulty")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator("tbody tr")).to_contain_text(["faulty"] * (total // 2))
    expect(page.get_by_role("button", name="Filter")).to_be_focused()
    page.get_by_label("Check").fill("cast.basic")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(1)


def test_a_comparison_shows_new_failures_lost_coverage_and_the_environment(page, expect, failed, baseline):
    page.goto(f"/#/runs/{failed['id']}")
    page.get_by_role("link", name="Compare with").click()
    page.get_by_role("row", name=baseline["id"]).get_by_role("link", name="Compare").click()
    expect(region(page, "Lost coverage")).to_contain_text("relu.basic")
    expect(region(page, "Environment changes").get_by_role("row", name="request.require loose staged")).to_be_visible()
    region(page, "New failures").get_by_role("link", name="softmax.basic").click()
    expect(page).to_have_url(re.compile(f"{failed['id']}/results/{failure_of(failed)['index']}$"))


def test_the_reports_download(page, failed):
    def download(name):
        with page.expect_download() as started:
            page.get_by_role("button", name=f"Download {name}").click()
        return started.value.path().read_text()

    page.goto(f"/#/runs/{failed['id']}")
    assert ElementTree.fromstring(download("JUnit")).find(".//testcase[@name='softmax.basic']/failure") is not None
    assert "softmax.basic" in download("Markdown")
    assert len(json.loads(download("JSON"))["results"]) == 4


def test_each_page_fits_a_narrow_screen_and_is_legible(page, expect, failed, baseline):
    run = f"runs/{failed['id']}"
    last_to_load = {
        "runs": "role=baseline",
        "runs/new": "faulty",
        run: "Ops by backend",
        f"{run}/results": "gelu.basic",
        f"{run}/results/{failure_of(failed)['index']}": "Worst elements",
        f"{run}/compare": "This run",
        f"{run}/compare/{baseline['id']}": "Verdict",
        "convert?value=0.1&to=float64": "Next above",
    }
    for address, text in last_to_load.items():
        page.goto(f"/#/{address}")
        expect(page.get_by_text(text, exact=True).first).to_be_visible()
        assert_fits_and_is_legible(page)


def test_a_wrong_address_says_so(page, expect, expected_errors):
    expected_errors.append("404")
    page.goto("/#/runs/nothing")
    expect(page.locator("#page").get_by_role("alert")).to_contain_text("nothing")
    page.goto("/#/%/what")
    expect(page.get_by_role("heading", name="No such page")).to_be_focused()


def test_it_says_when_the_server_is_away_and_recovers(page, expect, failed, expected_errors):
    expected_errors += ["ERR_CONNECTION_REFUSED", "404"]
    page.goto(f"/#/runs/{failed['id']}")
    expect(region(page, "Summary")).to_be_visible()
    banner = page.get_by_text("The server does not respond.")
    page.route("**/*", lambda route: route.abort("connectionrefused"))
    page.get_by_role("button", name="Download JUnit").click()
    failure = page.get_by_text("Could not download")
    expect(failure).to_be_visible()
    expect(banner).to_be_visible()
    page.unroute("**/*")
    expect(failure).to_be_hidden()

    page.route("**/*", lambda route: route.fulfill(status=404, body="A proxy has no server to ask."))
    page.get_by_role("link", name="All results").click()
    expect(page.get_by_text("The response was HTTP 404.")).to_be_visible()
    expect(banner).to_be_visible()
    page.unroute("**/*")
    expect(page.locator("tbody tr")).to_have_count(4)
    expect(banner).to_be_hidden()

    page.route("**/v1/runs?*", lambda route: route.abort("connectionrefused"), times=1)
    page.get_by_role("link", name="Runs", exact=True).first.click()
    expect(page.get_by_role("link", name=failed["id"])).to_be_visible()
