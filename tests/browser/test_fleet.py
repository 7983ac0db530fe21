"""Cards, several hosts and large answers. Every card and host here is a stand-in, and so are its results."""

import re

import pytest

from tests.browser import fleet
from tests.browser.driving import assert_fits_and_is_legible, region
from tests.runs.stored import store_run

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
    expect(page.get_by_text("3 hosts, 2 online. Offline: gpu-3.")).to_be_visible()
    expect(region(page, "gpu-3")).to_contain_text(re.compile(f"offline.*{fleet.SILENCE} Last seen Jan [23], 2026"))
    page.get_by_role("button", name="Forget this host").click()
    expect(page.get_by_text("2 hosts, 2 online")).to_be_visible()
    assert methods == ["DELETE"]


def test_no_worker_is_called_offline_or_can_be_forgotten_while_the_broker_is_away(page, expect, answers):
    for worker in answers["/v1/hosts"].hosts[1:]:
        worker.online, worker.state, worker.reason = False, "unknown", "The broker does not answer."
    page.goto("/")
    expect(page.get_by_text("3 hosts, 1 online. State unknown: gpu-2, gpu-3.")).to_be_visible()
    expect(region(page, "gpu-2").locator("header .badge").first).to_have_text("!unknown")
    expect(page.get_by_role("button", name="Forget this host")).to_have_count(0)


def test_an_offline_worker_with_the_servers_name_leaves_the_server_online(page, expect, answers):
    def forget(route):
        answers["/v1/hosts"].replaced_worker = None
        route.fulfill(status=204)

    answers["/v1/hosts"].hosts.pop()
    answers["/v1/hosts"].replaced_worker = fleet.host("gpu-1", reason=fleet.SILENCE)
    page.route("**/v1/hosts/gpu-1", forget)
    page.goto("/")
    notice = page.get_by_text("The worker gpu-1 is not online")
    expect(notice).to_be_visible()
    page.get_by_role("button", name="Forget this host").click()
    expect(notice).to_be_hidden()
    expect(page.get_by_text("2 hosts, 2 online.")).to_be_visible()


CHECKS = ["gelu.basic", "matmul.basic", "softmax.basic"]
ODD_CARD = {("gpu-2", "matmul.basic"): {"status": "failed", "bits": "odd"}, ("gpu-2", "gelu.basic"): {"bits": "odd"}}


def four_hosts(**of_the_second):
    return [fleet.host("gpu-1"), fleet.host("gpu-2", **of_the_second), fleet.host("gpu-3"), fleet.host("gpu-4")]


def places(within):
    return within.locator("td[data-name=Backend] small")


def test_stand_in_results_are_opened_by_host_and_from_the_odd_card(page, expect, site):
    page.goto(f"/#/runs/{store_run(site, four_hosts(), CHECKS, ODD_CARD, lost=['gpu-4'])}")
    by_host = region(page, "By host")
    rows = [re.compile(each) for each in ("gpu-4.*no results", "gpu-1.*3 passed", "gpu-2.*1 failed", "gpu-3.*3 passed")]
    expect(by_host.locator("tbody tr")).to_have_text(rows)
    by_host.get_by_role("link", name="2 passed").click()
    expect(places(page)).to_have_text(["gpu-2"] * 2)
    page.get_by_label("Host").select_option("gpu-3")
    page.get_by_role("button", name="Filter").click()
    expect(places(page)).to_have_text(["gpu-3"] * 3)

    page.get_by_label("Breadcrumbs").get_by_role("link").last.click()
    twins = region(page, "Twins")
    expect(twins.locator("strong")).to_have_text("gpu-2/cuda:0")
    expect(twins.get_by_role("link")).to_have_text(["gelu.basic", "matmul.basic"])
    twins.get_by_role("link", name="matmul.basic").click()
    expect(places(page)).to_have_text(["gpu-2", "gpu-1", "gpu-3"])


def test_stand_in_fleets_are_compared_host_by_host(page, expect, site):
    baseline = store_run(site, four_hosts(driver="575.57"), CHECKS, {("gpu-1", "matmul.basic"): {"status": "failed"}})
    page.goto(f"/#/runs/{store_run(site, four_hosts(), CHECKS, ODD_CARD, lost=['gpu-4'])}/compare/{baseline}")
    hosts = {
        "New failures": ["gpu-2"],
        "Fixed": ["gpu-1"],
        "Lost coverage": ["gpu-4"] * 3,
        "Changed bits": ["gpu-2"] * 2,
    }
    for title, names in hosts.items():
        expect(places(region(page, title))).to_have_text(names)
    expect(region(page, "Environment changes").locator("tbody tr")).to_have_text(
        ["gpu-2: cuda.driver_release575.57580.65.06"]
    )
    region(page, "New failures").get_by_role("link", name="matmul.basic").click()
    expect(region(page, "Summary")).to_contain_text("cupy on cuda:0 of gpu-2")


def test_filter_choices_grow_with_a_run_and_keep_what_is_chosen(page, expect, answers):
    answers["/v1/runs/r2"].status = "running"
    page.goto("/#/runs/r2/results")
    choice = page.get_by_label("Op", exact=True)
    choice.select_option("softmax")
    cells = answers["/v1/runs/r2/matrix"].cells
    cells.append(cells[0].model_copy(update={"op": "abs"}))
    expect(choice.locator("option")).to_have_text(["any", "abs", *fleet.OPS])
    expect(choice).to_have_value("softmax")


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
    expect(page.get_by_role("link", name="Previous page")).to_have_attribute("href", "#/runs?status=failed")
