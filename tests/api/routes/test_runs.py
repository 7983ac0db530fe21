import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from junitparser import JUnitXml
from prometheus_client.parser import text_string_to_metric_families

from bf16check.engine.cases.catalog import select_checks
from bf16check.runs.runner import RUNS_AT_ONCE
from tests.runs.requests import HELD, assert_whole, finish, hold, holding_worker, look, release, start, under_way
from tests.servers import FAULTY, clean_environment, client_of, running_server, wait_for

ONE = {"select": ["gelu.basic"]}


@pytest.fixture(scope="module")
def server():
    with running_server([*FAULTY, "serve"], workers=1, name="bench", max_queued=2, max_run_results=5000) as running:
        yield running


@pytest.fixture(scope="module")
def http(server):
    with client_of(server) as client:
        yield client


@pytest.fixture
def held(server):
    hold(server)
    yield
    release(server)


def metric(http, name, **labels):
    samples = [each for family in text_string_to_metric_families(http.get("/metrics").text) for each in family.samples]
    return sum(each.value for each in samples if each.name == f"bf16check_{name}" and each.labels == labels)


def test_with_no_body_it_runs_smoke_and_records_where(http):
    accepted = http.post("/v1/runs")
    assert (accepted.status_code, accepted.headers["location"]) == (202, f"/v1/runs/{accepted.json()['id']}")
    run = http.get(f"{accepted.headers['location']}?gate=true").raise_for_status().json()
    assert (run["status"], run["reason"], run["warnings"], run["twins"]) == ("passed", None, [], [])
    assert [result["check"] for result in run["results"]] == [check.name for check in select_checks(suite="smoke")]
    assert_whole(run)
    assert run["created_at"] <= run["started_at"] <= run["finished_at"]
    [host] = run["environment"]["hosts"]
    assert (host["name"], host["devices"][0]["id"], list(host["libraries"])) == ("bench", "cpu", ["numpy"])
    assert {result["host"] for result in run["results"]} == {"bench"}
    assert look(http, "latest") == run


def test_a_result_is_that_of_the_single_check_and_its_line_reproduces_it(http, server):
    options = {"seed": 7, "require": "exact", "repeat": 2}
    [result] = finish(http, select="softmax.basic.float32", **options)["results"]
    single = http.post("/v1/checks/softmax.basic.float32/run", params=options).json()
    command = [sys.executable, "-m", *shlex.split(result["reproduce"])]
    again = subprocess.run(command, env=clean_environment(url=server.url), capture_output=True)
    assert again.returncode == 1
    for other in (single, look(http, "latest")["results"][0]):
        assert [other[name] for name in ("status", "outputs", "seed")] == ["failed", result["outputs"], 7]


@pytest.mark.parametrize(
    ("asked", "status", "words"),
    [
        ({"backends": ["numpy", "faulty"], "select": "softmax.basic,gelu.basic"}, "failed", "Failed: softmax.basic."),
        ({"backends": "faulty", "select": "softmax.basic", "devices": "cpu,cuda:9"}, "failed", "cuda:9 executed no"),
        ({"backends": ["numpy", "cupy"], "devices": ["cpu"]}, "error", "The backend cupy executed no check."),
        ({"devices": ["cpu", "gpu:99"]}, "error", "The device cuda:99 executed no check."),
        ({"devices": ["cuda:99"]}, "error", "cuda:99 executed no check."),
        ({"hosts": ["bench", "gpu-*"]}, "error", "No host matches 'gpu-*'."),
        ({"hosts": ["gpu-*"]}, "error", "No host matches 'gpu-*'. The hosts are bench."),
        ({"hosts": ["b*"], "devices": ["cpu"], "dtype": "bf16", "direction": "forward"}, "passed", ""),
        ({"backends": "faulty", "select": "softmax.basic", "known_failures": "numpy:*"}, "failed", "softmax.basic"),
        ({"backends": "faulty", "select": "softmax.basic", "known_failures": "faulty:soft*"}, "passed", ""),
        ({"backends": "faulty", "select": "*x.basic,gelu.basic", "exclude": "*x.*"}, "passed", ""),
    ],
)
def test_the_verdict(http, asked, status, words):
    response = http.post("/v1/runs?gate=true", json=ONE | asked)
    assert (response.json()["status"], response.status_code) == (status, 200 if status == "passed" else 409)
    assert words in (response.json()["reason"] or "")


@pytest.mark.extras
def test_a_crash_costs_one_check_and_is_no_known_failure(http):
    run = finish(
        http, backends=["faulty"], select=["cast.basic*", "relu.basic", "gelu.basic*"], known_failures=["relu*"]
    )
    assert_whole(run)
    [crashed] = [result for result in run["results"] if result["status"] != "passed"]
    assert (run["status"], crashed["check"], crashed["status"]) == ("error", "relu.basic", "error")
    assert "Segmentation fault" in crashed["reason"]


def test_known_failures_are_counted_apart_and_one_that_passes_is_pointed_out(http):
    known = ["softmax.basic", "gelu.basic", "sofmax.*", "troch:sgd.*", "tor*:sgd.*"]
    run = finish(
        http,
        backends=["faulty"],
        suite="full",
        select=[*known[:2], "cast.basic"],
        known_failures=known,
        exclude=["faulty:cast.*"],
    )
    counts = {name: number for name, number in run["counts"].items() if number}
    assert (run["status"], counts) == ("passed", {"passed": 2, "known_failures": 1, "unexpected_passes": 1})
    unknown_backend = run["warnings"].pop(3)
    assert unknown_backend.startswith("'troch:sgd.*' in `known_failures` matches no check.")
    assert "Did you mean 'torch'?" in unknown_backend
    assert run["warnings"] == [
        "`suite` is ignored, since `select` takes its place.",
        "'faulty:cast.*' in `exclude` matches no check.",
        "'sofmax.*' in `known_failures` matches no check.",
        "Listed in `known_failures`, but passed: gelu.basic.",
    ]
    assert {each["check"] for each in look(http, run["id"], results="problems")["results"]} == set(known[:2])


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"suit": "smoke"}', "Did you mean 'suite'?"),
        ('{"select": ["gelu.*", "sofmax.basic"]}', "Did you mean 'softmax.basic'?"),
        ('{"select": ""}', "'select.0'"),
        ('{"select": "cast.basic", "direction": "grad"}', "No check is left"),
        ('{"backends": ["nunpy"]}', "Did you mean 'numpy'?"),
        ('{"devices": ["cuda0"]}', "no device id"),
        ('{"labels": {"a": null}}', "'labels.a'"),
        ('{"labels": {"a": "\\ud800"}}', "'labels.a'"),
        ('{"labels": ["a=1", "a =2"]}', "given twice"),
        ('{"labels": [" =1"]}', "needs a name"),
        ('{"seed": 1, "seed": 2}', "given twice"),
        ('{"select": "*", "backends": "numpy,faulty"}', "BF16CHECK_MAX_RUN_RESULTS"),
        ('{"select": "matmul.*", "repeat": 1000}', "BF16CHECK_MAX_CASE_FLOPS"),
        ("[]", "Expected a JSON object"),
        ("suite=smoke", "not valid JSON"),
    ],
)
def test_a_bad_request_starts_nothing(http, body, words):
    before = http.get("/v1/runs?limit=1").json()["runs"]
    response = http.post("/v1/runs", content=body)
    assert (response.status_code, words in response.json()["detail"]) == (422, True), response.text
    assert http.get("/v1/runs?limit=1").json()["runs"] == before


def test_a_retry_with_its_key_gives_the_same_run(http):
    def post(body):
        return http.post("/v1/runs?wait=true", json=body, headers={"Idempotency-Key": "job-17"})

    with ThreadPoolExecutor() as threads:
        responses = list(threads.map(post, [ONE | {"labels": ["retried", "try=1"]}] * 4))
    [run] = http.get("/v1/runs?label=retried").json()["runs"]
    assert {(each.status_code, each.json()["id"]) for each in responses} == {(200, run["id"])}
    assert run["labels"] == {"retried": "", "try": "1"}
    assert (post(ONE).status_code, run["id"] in post(ONE).json()["detail"]) == (422, True)


@pytest.mark.extras
def test_cancelling_keeps_results_and_frees_the_worker(http, server, held):
    run_id = start(http, **HELD)
    holding_worker(server)
    before = under_way(http, run_id)
    assert before["status"] == "running"
    assert JUnitXml.fromstring(http.get(f"/v1/runs/{run_id}?output=junit").content).errors == 1
    run = http.post(f"/v1/runs/{run_id}/cancel").json()
    assert run["status"] == "cancelled"
    assert len(before["results"]) <= len(run["results"]) == run["progress"]["done"] < run["progress"]["total"]
    assert http.post(f"/v1/runs/{run_id}/cancel").json() == run
    assert finish(http, **ONE)["status"] == "passed"


@pytest.mark.extras
def test_a_full_queue_is_429_and_a_waiting_run_can_be_cancelled(http, held):
    ids = [start(http, backends=["scripted"], select=["tanh.basic"]) for _ in range(RUNS_AT_ONCE + 2)]
    refused = http.post("/v1/runs")
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert "BF16CHECK_MAX_QUEUED" in refused.json()["detail"]
    wait_for(lambda: [metric(http, "runs", status=each) for each in ("running", "queued")] == [RUNS_AT_ONCE, 2])
    assert [run["id"] for run in http.get("/v1/runs?status=queued").json()["runs"]] == ids[:-3:-1]
    assert {http.post(f"/v1/runs/{run_id}/cancel").json()["status"] for run_id in reversed(ids)} == {"cancelled"}


@pytest.mark.extras
def test_a_single_check_and_a_short_run_do_not_wait_behind_a_long_run(http):
    run_id = start(http, select="conv2d*", repeat=3)
    under_way(http, run_id)
    assert http.post("/v1/checks/relu.basic/run").json()["status"] == finish(http, **ONE)["status"] == "passed"
    assert http.post(f"/v1/runs/{run_id}/cancel").json()["status"] == "cancelled"


def test_results_by_the_page_by_index_and_as_a_matrix(http):
    run = finish(http, backends=["numpy", "faulty"], select=["softmax.basic*", "gelu.basic"], dtype="bfloat16")
    path, pages = f"/v1/runs/{run['id']}", [{"next": "", "results": []}]
    while pages[-1]["next"] is not None:
        cursor = {"cursor": pages[-1]["next"]} if pages[-1]["next"] else {}
        pages.append(http.get(f"{path}/results", params={"limit": 4} | cursor).json())
    assert [result for page in pages for result in page["results"]] == run["results"]
    faulty = [each for each in run["results"] if (each["backend"], each["op"]) == ("faulty", "softmax")]
    for query in ("problems=true", "status=failed", "backend=faulty&op=softmax&device=cpu&host=bench"):
        assert http.get(f"{path}/results?{query}").json()["results"] == faulty
    assert http.get(f"{path}/results/5").json() == run["results"][5]
    assert {http.get(each).status_code for each in (f"{path}/results/6", f"{path}/results/x", "/v1/runs/x")} == {404}
    cells = {(each["op"], each["backend"]): each for each in http.get(f"{path}/matrix").json()["cells"]}
    assert (len(cells), cells["softmax", "faulty"]["grade"], cells["softmax", "faulty"]["counts"]["failed"]) == (
        4,
        "wrong",
        2,
    )


def test_results_worst_first_by_glob_and_by_whether_they_are_known(http):
    statuses = {"a[1]": "skipped", "b": "passed", "c": "failed", "d": "passed", "e": "error", "f": "failed"}
    results = [{"op": "graph", "check": check, "status": status} for check, status in statuses.items()]
    run = http.post("/v1/runs/posted", json={"results": results, "known_failures": "c,d"}).json()

    def listed(**query):
        page = http.get(f"/v1/runs/{run['id']}/results", params={"limit": 2} | query).raise_for_status().json()
        names = "".join(each["check"][0] for each in page["results"])
        return names + (listed(**query | {"cursor": page["next"]}) if page["next"] else "")

    assert (listed(), listed(order="worst_first")) == ("abcdef", "fedcba")
    assert [listed(status="failed", known_failure=each) for each in (False, True)] == ["f", "c"]
    assert (listed(select="[b-c], f"), listed(select="a[1]"), listed(check="[b-c]")) == ("bcf", "a", "")
    assert http.get(f"/v1/runs/{run['id']}/results?no_device=true&device=cpu").status_code == 422


def test_reports_and_comparisons_gate(http):
    baseline = finish(http, select=["softmax.basic.float32", "gelu.basic"])["id"]
    request = {"select": ["softmax.basic.float32"], "require": "exact"}
    report = http.post("/v1/runs?gate=true&output=junit", json=request)
    assert (report.status_code, JUnitXml.fromstring(report.content).failures) == (409, 2)
    assert http.get("/v1/runs/latest?output=markdown").text.startswith("## bf16check: failed")
    compared = http.get(f"/v1/runs/latest/compare/{baseline}?gate=true")
    found = compared.json()
    assert (compared.status_code, [each["check"] for each in found["new_failures"]]) == (409, request["select"])
    assert [each["check"] for each in found["lost_coverage"]] == ["gelu.basic"]
    assert found["environment_changes"] == [{"name": "request.require", "before": "staged", "after": "exact"}]
    assert "### New failures (1)" in http.get(f"/v1/runs/latest/compare/{baseline}?output=markdown").text
    assert http.get(f"/v1/runs/{baseline}/compare/{baseline}?gate=true").status_code == 200


def test_metrics_count_requests_and_results(http):
    def figures():
        requests = metric(http, "requests_total", method="POST", route="/v1/checks/{name}/run", status="200")
        return requests, metric(http, "results_total", backend="faulty", status="failed")

    before = figures()
    http.post("/v1/checks/softmax.basic/run?backend=faulty")
    finish(http, backends=["faulty"], select=["softmax.basic", "softmax.basic.float16"])
    assert figures() == (before[0] + 1, before[1] + 3)
    http.get("/no/such/route")
    assert "no/such" not in http.get("/metrics").text


def test_without_a_fleet_there_is_one_host(http):
    [host] = http.get("/v1/hosts").json()["hosts"]
    assert (host["name"], host["online"], host["role"]) == ("bench", True, "server")
    assert host["backends"] == http.get("/v1/backends").json()["backends"]
    assert [http.delete(f"/v1/hosts/{name}").status_code for name in ("bench", "other")] == [422, 404]


@pytest.mark.parametrize("output", ["junit", "markdown"])
def test_the_reports_of_a_passed_run_count_the_elements_that_were_not_judged(http, output):
    run = http.post("/v1/runs?gate=true", json={"select": ["cast.to_int32"]}).raise_for_status().json()
    [counts] = run["results"][0]["outputs"]
    report = http.get(f"/v1/runs/{run['id']}", params={"output": output}).text
    assert f"Not judged: {counts['unjudged']} of {counts['elements']} elements" in report
