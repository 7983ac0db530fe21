"""Cards, several hosts and large answers."""

import re

import pytest

from tests.browser import fleet
from tests.browser.driving import assert_fits_and_is_legible, region

pytestmark = pytest.mark.extras


@pytest.fixture(autouse=True)
def answers(page):
    models = fleet.answers()
    fleet.answer_from(page, models)
    return models


def test_cards_show_live_figures(page, expect, answers):
    def card(host):
        return region(page, host).get_by_role("article", name="cuda:0")

    page.goto("/")
    expect(card("gpu-1")).to_contain_text(re.compile("bf16 native.*20.0 GiB of 80.0 GiB.*87%.*61 °C"))
    expect(card("gpu-2")).to_contain_text(re.compile("0.0 GiB of 80.0 GiB.*0%.*3 uncorrected"))
    expect(card("gpu-3")).not_to_contain_text("°C")
    expect(region(page, "gpu-2")).to_contain_text(re.compile("580.65.06.*cuDNN.*usable.*9.13.0"))
    assert_fits_and_is_legible(page)
    answers["/v1/devices"] = fleet.inventory(temperature=74)
    expect(card("gpu-1")).to_contain_text("74 °C")


def test_the_devices_do_not_wait_for_the_backends(page, expect):
    page.route("**/v1/hosts", lambda route: None)
    page.goto("/")
    expect(region(page, "gpu-1")).to_contain_text(re.compile(f"{fleet.CARD}.*Asking the backends"))


def test_an_offline_host_says_why_and_can_be_forgotten(page, expect, answers):
    methods = []

    def forget(route):
        methods.append(route.request.method)
        answers["/v1/hosts"].hosts.pop()
        route.fulfill(status=204)

    page.route("**/v1/hosts/gpu-3", forget)
    page.goto("/")
    expect(region(page, "gpu-3")).to_contain_text(re.compile(f"offline.*{fleet.SILENCE}"))
    page.get_by_role("button", name="Forget this host").click()
    expect(page.get_by_text("2 hosts, 2 online")).to_be_visible()
    assert methods == ["DELETE"]


def test_a_run_is_shown_by_host_and_names_the_odd_card(page, expect):
    page.goto("/#/runs/r2")
    twins = region(page, "Twins")
    expect(twins.locator("strong")).to_have_text("gpu-2/cuda:0")
    expect(twins.get_by_role("link")).to_have_text(["matmul.basic", "gelu.basic", "softmax.basic"])
    expect(twins.get_by_role("link").first).to_have_attribute("href", re.compile("check=matmul.basic&backend=cupy"))
    expect(region(page, "By host").locator("tbody tr")).to_contain_text(["15 passed", "1 failed", "15 passed"])
    cell = page.get_by_role("link", name="matmul on cupy")
    expect(cell).to_have_accessible_name(re.compile("grade wrong, 1 failed, 14 passed"))
    assert_fits_and_is_legible(page)
    page.get_by_role("button", name="gpu-3").click()
    expect(cell).to_have_accessible_name(re.compile("grade single, 5 passed"))
    expect(cell).to_have_attribute("href", re.compile("host=gpu-3"))


def test_focus_follows_its_cell_as_the_matrix_grows(page, expect, answers):
    answers["/v1/runs/r2"].status = "running"
    page.goto("/#/runs/r2")
    cell = page.get_by_role("link", name="softmax on cupy")
    cell.focus()
    cells = answers["/v1/runs/r2/matrix"].cells
    cells += [cells[0].model_copy(update={"op": f"op_{index}"}) for index in range(20)]
    expect(region(page, "Ops by backend").get_by_role("table")).to_have_count(3)
    expect(cell).to_be_focused()


def test_a_long_comparison_is_shown_in_parts(page, expect):
    page.goto("/#/runs/r2/compare/r1")
    expect(region(page, "Environment changes")).to_contain_text("580.65.06")
    changes = region(page, "Changed bits")
    expect(changes).to_contain_text("20 of 5,000")
    changes.get_by_role("button", name="Show more").click()
    expect(changes.locator("tbody tr")).to_have_count(220)
    expect(changes.get_by_role("link", name="gelu.case_20", exact=True)).to_be_focused()


def test_older_runs_are_a_page_away(page, expect, answers):
    answers["/v1/runs"].next = "older"
    page.goto("/#/runs?status=failed")
    with page.expect_request(re.compile(r"v1/runs\?status=failed&cursor=older")):
        page.get_by_role("link", name="Next page").click()
    expect(page.get_by_role("link", name="First page")).to_have_attribute("href", "#/runs?status=failed")
