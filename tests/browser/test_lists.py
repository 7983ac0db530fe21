"""Counts, filters, labels and the form, on a history of stand-in results."""

import re

import pytest

from tests.browser import fleet
from tests.browser.driving import assert_fits_and_is_legible, region
from tests.runs.posted import result
from tests.runs.stored import store_run

pytestmark = pytest.mark.extras

HOSTS = [fleet.host("rig")]
CHECKS = [f"{op}.case_{number}" for op in ("conv2d", "gelu", "sgd") for number in range(40)]
KNOWN, REAL = CHECKS[:8], CHECKS[-5:]
FAILURES = {("rig", check): {"status": "failed"} for check in [*KNOWN, *REAL]}
NOTE = " first line\r\nsecond=line "


@pytest.fixture(scope="module")
def mixed(site):
    labels = {"branch ": " lists", "note": NOTE, "long": "x" * 900}
    return store_run(site, HOSTS, CHECKS, FAILURES, known_failures=["conv2d.case_?"], labels=labels)


def checks_in(within):
    return within.locator("td[data-name=Check]")


def test_real_failures_come_first_and_each_count_opens_what_it_counts(page, expect, mixed):
    page.goto(f"/#/runs/{mixed}")
    expect(checks_in(region(page, "Problems"))).to_have_text(REAL)
    counted = {
        "5 failed": REAL,
        "8 known failures": KNOWN,
        "2 unexpected passes": CHECKS[8:10],
        "sgd on cupy": REAL,
        "All problems": [*REAL, *CHECKS[8:10], *KNOWN],
    }
    for name, checks in counted.items():
        page.get_by_role("link", name=re.compile(f"^{name}")).click()
        expect(page.get_by_role("heading", name="Results")).to_be_visible()
        expect(checks_in(page)).to_have_text(checks)
        page.go_back()


def test_a_count_of_results_without_a_device_or_a_module_opens_only_those(page, expect, http):
    results = [
        result("nowhere", backend="audit", place={"phase": "forward"}),
        result("placed", backend="audit", device="cpu", place={"phase": "forward", "module": "Net"}),
    ]
    page.goto(f"/#/runs/{http.post('/v1/runs/posted', json={'results': results}).json()['id']}")
    no_module = region(page, "By module").get_by_role("row", name="no module").get_by_role("link", name="1 passed")
    for link in (page.get_by_role("link", name="graph on audit :"), no_module):
        link.click()
        expect(checks_in(page)).to_have_text(["nowhere"])
        page.go_back()


def test_the_check_filter_takes_globs_and_the_pager_goes_back(page, expect, mixed):
    page.goto(f"/#/runs/{mixed}/results")
    for direction, first in (("Next", "gelu.case_5"), ("Next", "sgd.case_15"), ("Previous", "gelu.case_5")):
        page.get_by_role("link", name=f"{direction} page").click()
        expect(checks_in(page).first).to_have_text(first)
    page.get_by_label("Check").fill("*.case_39, gelu.case_1")
    page.keyboard.press("Enter")
    expect(checks_in(page)).to_have_text(["sgd.case_39", "conv2d.case_39", "gelu.case_1", "gelu.case_39"])


def test_a_comparison_counts_known_failures_apart(page, expect, site, mixed):
    page.goto(f"/#/runs/{mixed}/compare/{store_run(site, HOSTS, CHECKS)}")
    expect(region(page, "Verdict")).to_contain_text(
        re.compile(r"New failures: 5\..*New failures5.*known failures8", re.S)
    )
    expect(checks_in(region(page, "New failures"))).to_have_text(REAL)
    expect(checks_in(region(page, "New known failures"))).to_have_text(KNOWN)


def test_a_cancelled_run_says_how_far_it_got_in_the_list_and_as_a_baseline(page, expect, site, mixed):
    asked = {"suite": "standard", "dtype": "bfloat16", "require": "loose", "seed": 7}
    cancelled = store_run(site, HOSTS, CHECKS, FAILURES, cancelled_after=25, **asked)
    words = re.compile("standard on cupybfloat16 · grade loose · seed 7.*25 of 120 results")
    page.goto(f"/#/runs/{mixed}/compare")
    row = page.get_by_role("row", name=cancelled)
    expect(row).to_contain_text(words)
    row.get_by_role("link", name="Compare").click()
    expect(region(page, "Verdict")).to_contain_text("The baseline is incomplete: cancelled, 25 of 120 results.")
    expect(region(page, "Verdict")).to_contain_text(words)
    expect(region(page, "Verdict").locator(".badge").first).to_contain_text("error")
    expect(checks_in(region(page, "Not compared")).first).to_have_text(REAL[0])
    expect(region(page, "New failures")).to_have_count(0)
    assert_fits_and_is_legible(page)


def test_a_label_is_cut_short_and_is_found_without_leaving_the_baseline_chooser(page, expect, site, mixed):
    other = store_run(site, HOSTS, CHECKS[:1])
    page.goto(f"/#/runs/{other}/compare")
    chip = page.get_by_role("link", name="long=xxx")
    expect(chip).to_have_attribute("title", f"long={'x' * 900}")
    assert chip.evaluate("chip => chip.scrollWidth > chip.clientWidth")
    page.get_by_role("link", name="second=line").click()
    for text in ("branch=lists", "lists", "branch"):
        expect(page.locator("tbody tr")).to_have_text([re.compile(mixed)])
        expect(page.get_by_role("heading", level=1)).to_have_text("Choose a baseline")
        page.get_by_label("Label", exact=True).fill(text)
        with page.expect_response(re.compile(f"label_text={text.replace('=', '%3D')}&")):
            page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_contain_text([mixed])


@pytest.fixture
def form(page):
    """The page, without the wait for the frameworks that listing the backends takes."""
    page.route("**/v1/hosts", lambda route: None)
    return page


def test_run_again_takes_a_changed_suite_and_keeps_each_label_as_it_was(form, expect, site, expected_errors):
    def start():
        with form.expect_request("**/v1/runs") as sent:
            form.get_by_role("button", name="Start").click()
        expect(form.get_by_text("Could not start")).to_be_visible()
        return sent.value.post_data_json

    expected_errors.append("ERR_FAILED")
    form.route("**/v1/runs", lambda route: route.abort())
    earlier = store_run(site, HOSTS, CHECKS[:1], suite=None, select=["conv2d.*"], labels={"note": NOTE})
    form.goto(f"/#/runs/new?like={earlier}")
    form.get_by_label("Suite").select_option("standard")
    expect(form.get_by_label("Or these checks")).to_have_value("")
    form.get_by_label("Labels").fill(form.get_by_label("Labels").input_value() + "\nbranch = main")
    request = start()
    assert (request["suite"], "select" in request) == ("standard", False)
    assert request["labels"] == {"note": NOTE, "branch": "main"}
    form.get_by_label("Or these checks").fill("gelu.*")
    expect(form.get_by_label("Suite")).to_have_value("")
    assert {"suite", "select"} & set(start()) == {"select"}


def test_refusals_are_in_the_words_of_the_page(form, expect, mixed, expected_errors):
    expected_errors += ["404", "422"]
    refusal = form.locator("#page .notice.failed")
    form.goto("/#/runs/new")
    form.get_by_label("Labels").fill("=main")
    form.get_by_role("button", name="Start").click()
    expect(refusal).to_have_text(re.compile("Could not start the run. “Labels”: each label needs a name"))
    for address, words in (
        ("runs/nothing", "The history has no run 'nothing'."),
        ("runs/new?like=a/b", "The history has no run 'a/b'."),
        (f"runs/{mixed}/results/999", "The run has no result '999'."),
        ("runs?cursor=x", "Query parameter 'cursor': no page starts there (got 'x')."),
    ):
        form.goto(f"/#/{address}")
        expect(refusal).to_have_text(words)
