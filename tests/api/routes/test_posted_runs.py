"""POST /v1/runs/posted, and what the other routes make of such a run."""

import json
import re
import secrets
from xml.etree import ElementTree

import pytest

from tests.runs.posted import ODD_NAME, result
from tests.runs.requests import assert_whole, finish, look
from tests.servers import client_of, running_server, wait_for

ROUTE = "/v1/runs/posted"


def post(http, *results, **fields):
    response = http.post(ROUTE, json={"results": results, **fields})
    assert response.status_code == 201, response.text
    assert response.headers["location"] == f"/v1/runs/{response.json()['id']}"
    return response.json()


def test_results_of_the_verify_routes_become_a_run_as_they_are(http):
    right, wrong = (http.post("/v1/ops/relu/verify", json={"X": ["NaN", 1], "Out": [x, 1]}).json() for x in ("NaN", 0))
    host = {"name": "rig 7", "devices": http.get("/v1/devices").json()["devices"], "libraries": {"ours": "1.2"}}
    host["devices"].append({"id": "npu:0", "name": "Acme"})
    label = secrets.token_hex(4)
    run = post(http, right, wrong | {"check": "loses NaN"}, source="ctest", host=host, labels={"job": label})

    assert (run["status"], run["reason"], run["posted"]["source"]) == ("failed", "Failed: loses NaN.", "ctest")
    assert_whole(run)
    in_run = {"host": "rig 7", "known_failure": False, "seconds": 0}
    assert run["results"] == [
        right | in_run | {"index": 0, "check": "relu"},
        wrong | in_run | {"index": 1, "check": "loses NaN"},
    ]
    [stored] = run["environment"]["hosts"]
    assert (stored["devices"][0], stored["devices"][-1]["name"]) == (host["devices"][0], "Acme")
    assert look(http, run["id"], wait=True) == run == http.post(f"/v1/runs/{run['id']}/cancel").json()
    assert [each["id"] for each in http.get("/v1/runs", params={"label": f"job={label}"}).json()["runs"]] == [run["id"]]
    assert http.get(f"/v1/runs/{run['id']}?gate=true").status_code == 409


def test_reports_and_filters_take_any_name(http):
    odd = result(ODD_NAME, "failed", op="<b>|op", device="mps:0", reason="a\x00]]>")
    run_id = post(http, odd, result("fine"), host={"name": "<host>"})["id"]
    report = ElementTree.fromstring(http.get(f"/v1/runs/{run_id}?output=junit").content)
    failed = {case.get("name"): case.find("failure") is not None for case in report.iter("testcase")}
    assert failed == {"run": True, ODD_NAME: True, "fine": False}
    markdown = http.get(f"/v1/runs/{run_id}?output=markdown").text
    assert ("<script>" in markdown, "&lt;script&gt;" in markdown) == (False, True)
    assert [cell["op"] for cell in http.get(f"/v1/runs/{run_id}/matrix").json()["cells"]] == ["<b>|op", "graph"]
    for wanted in ({"check": ODD_NAME}, {"op": "<b>|op", "device": "mps:0", "host": "<host>"}):
        assert [each["index"] for each in http.get(f"/v1/runs/{run_id}/results", params=wanted).json()["results"]] == [
            0
        ]


def test_it_is_compared_with_a_baseline_by_name(http):
    baseline = post(http, result("a"), result("b"), result("c", "failed"), host={"libraries": {"triton": "3.8"}})
    run = post(http, result("c"), result("a", "failed"), host={"libraries": {"triton": "3.9"}}, seed=4)
    comparison = http.get(f"/v1/runs/{run['id']}/compare/{baseline['id']}").json()
    names = [[each["check"] for each in comparison[name]] for name in ("new_failures", "lost_coverage", "fixed")]
    assert (comparison["status"], names) == ("failed", [["a"], ["b"], ["c"]])
    assert [list(each.values()) for each in comparison["environment_changes"]] == [
        ["request.seed", "0", "4"],
        ["libraries.triton", "3.8", "3.9"],
    ]


def test_a_run_that_the_server_executed_can_be_posted_again(http):
    executed = finish(http, select=["relu.basic"])
    posted = post(http, *executed["results"])
    comparison = http.get(f"/v1/runs/{posted['id']}/compare/{executed['id']}").json()
    assert (executed["posted"], comparison["status"], comparison["bits_changed"]) == (None, "passed", [])


def test_a_key_makes_a_retry_safe(http):
    def counted():
        found = re.search(r'results_total{backend="posted",status="passed"} (\S+)', http.get("/metrics").text)
        return float(found[1]) if found else 0

    key, body, before = {"Idempotency-Key": secrets.token_hex(8)}, {"results": [result("a", backend="mine")]}, counted()
    first, again = (http.post(ROUTE, json=body, headers=key).json() for _ in range(2))
    assert (first, counted() - before, 'backend="mine"' in http.get("/metrics").text) == (again, 1, False)
    for route, other in ((ROUTE, {"results": [result("a", "failed")]}), ("/v1/runs", {})):
        refusal = http.post(route, json=other, headers=key)
        assert (refusal.status_code, first["id"] in refusal.json()["detail"]) == (422, True)


def test_an_empty_run_is_stored_and_stops_a_gate(http):
    response = http.post(f"{ROUTE}?gate=true&output=junit", json={"results": []})
    assert response.status_code == 409
    assert ElementTree.fromstring(response.content).find(".//error").get("message").startswith("No check executed.")


def test_a_worker_reads_a_large_body(http):
    results = [result(f"test {number}", reason="x" * 10_000) for number in range(60)]
    assert post(http, *results)["counts"]["passed"] == 60
    refusal = http.post(ROUTE, json={"results": [*results, {"op": "relu"}]})
    assert (refusal.status_code, refusal.json()["detail"]) == (422, "Field 'results.60.status': Field required.")


@pytest.mark.extras  # It starts three servers.
def test_tokens_limits_a_restart_and_retention(tmp_path):
    settings = {"data_dir": tmp_path, "workers": 1, "token": "write", "read_token": "read"}
    writer = {"Authorization": "Bearer write"}
    with running_server(**settings, max_run_results=2, max_json_bytes=1000) as server, client_of(server) as http:
        body = {"results": [result("a")]}
        assert http.post(ROUTE, json=body).status_code == 401
        assert http.post(ROUTE, json=body, headers={"Authorization": "Bearer read"}).status_code == 403
        http.headers.update(writer)
        for results, status, setting in (([{}] * 3, 422, "MAX_RUN_RESULTS"), ([{}] * 999, 413, "MAX_JSON_BYTES")):
            refusal = http.post(ROUTE, content=json.dumps({"results": results}))
            assert (refusal.status_code, setting in refusal.json()["detail"]) == (status, True)
        run = post(http, result("a"), result("b", "skipped"))
        server.process.kill()
    with running_server(**settings) as server, client_of(server, headers=writer) as http:
        assert look(http, "latest") == run
    with running_server(**settings, retention_days=1e-9) as server, client_of(server, headers=writer) as http:
        wait_for(lambda: http.get("/v1/runs").json()["runs"] == [])
