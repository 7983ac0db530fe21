"""The pages of a run whose results a caller posted."""

import pytest

from tests.browser.driving import assert_fits_and_is_legible, region
from tests.runs.posted import ODD_NAME, result

pytestmark = pytest.mark.extras

LONG_NAME = f"tests/kernels/test_attention.py::test_forward[{'causal-' * 30}] / graph"


def post(http, *results, **fields):
    return http.post("/v1/runs/posted", json={"results": results, **fields}).raise_for_status().json()["id"]


@pytest.fixture(scope="module")
def run_id(http):
    judged = http.post("/v1/ops/relu/verify", json={"X": ["NaN", 1], "Out": [0, 1]}).json()
    results = [
        judged | {"check": ODD_NAME},
        result(LONG_NAME, "inconclusive"),
        result("..", op="<b>op", device="cuda:0"),
    ]
    host = {"name": "rig 7", "devices": [{"id": "cuda:0", "name": "H100"}], "libraries": {"triton": "3.9"}}
    return post(http, *results, source="pytest", host=host, labels={"kind": "posted"})


def test_it_shows_who_posted_it_and_cannot_be_run_again(page, expect, run_id):
    page.goto("/#/runs?label=kind%3Dposted")
    page.get_by_role("row").filter(has_text="Posted by pytest").get_by_role("link", name=run_id).click()
    expect(region(page, "Summary")).to_contain_text("Posted by pytest")
    expect(region(page, "Environment").locator("dt")).to_have_text(["Host", "cuda:0", "Library triton"])
    expect(region(page, "Ops by backend").get_by_role("rowheader")).to_have_text(["<b>op", "graph", "relu"])
    expect(page.get_by_role("link", name="Compare with")).to_be_visible()
    expect(page.get_by_role("link", name="Run again")).to_have_count(0)
    assert region(page, "Problems").locator(".scroller").evaluate("each => each.scrollWidth <= each.clientWidth")
    assert_fits_and_is_legible(page)

    page.goto(f"/#/runs/new?like={run_id}")
    expect(page.locator("#page").get_by_role("alert")).to_contain_text("pytest posted their results")
    expect(page.get_by_role("button", name="Start")).to_have_count(0)


def test_names_stay_text_and_are_not_looked_up_in_the_catalogue(page, expect, run_id):
    page.goto(f"/#/runs/{run_id}")
    region(page, "Problems").get_by_role("link", name=ODD_NAME).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(ODD_NAME)
    expect(region(page, "Findings")).to_contain_text("NaN lost in Out")

    page.goto(f"/#/runs/{run_id}")
    page.get_by_role("link", name="<b>op on external cuda:0").click()
    page.get_by_role("link", name="..", exact=True).click()
    expect(region(page, "Details").locator("dt")).to_have_text(["Op", "Seed"])


def test_a_comparison(page, expect, http, run_id):
    page.goto(f"/#/runs/{run_id}/compare/{post(http, result(ODD_NAME), result(LONG_NAME), source='ctest')}")
    expect(region(page, "Verdict")).to_contain_text("Posted by ctest")
    expect(region(page, "New failures").get_by_role("link", name=ODD_NAME)).to_be_visible()
    expect(region(page, "Lost coverage").get_by_role("link", name=LONG_NAME)).to_be_visible()


def test_an_audit_is_shown_by_module_with_its_edges_and_known_faults(page, expect, http):
    def call(name, module, **fields):
        return {"check": name, "backend": "audit", "place": {"phase": "backward", "module": module}, **fields}

    fault = {"id": "torch-7", "title": "It adds <b>badly", "versions": ["2.13.0"], "workaround": "Use float32"}
    failed = call("a", "Net.<i>norm", op="aten.relu", status="failed", edge_only=True, known_faults=[fault])
    passed = [call(name, name, op="aten.relu", status="passed") for name in ("Net.0", "Net.1")]
    page.goto(f"/#/runs/{post(http, *passed, failed)}")
    expect(region(page, "Problems")).to_contain_text("edge values")
    expect(region(page, "By module").locator("tbody tr").first).to_contain_text("Net.<i>norm")
    assert_fits_and_is_legible(page)
    region(page, "By module").get_by_role("link", name="aten.relu").first.click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="a", exact=True).click()
    expect(region(page, "Summary")).to_contain_text("In Net.<i>norm, backward.")
    expect(region(page, "Known faults")).to_contain_text("It adds <b>badly")
