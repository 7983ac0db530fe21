"""Runs that search, over HTTP and from the command."""

import pytest

from tests.cli.test_run import bf16check
from tests.runs.requests import assert_whole, finish
from tests.servers import FAULTY, client_of, running_server


def test_a_search_has_one_result_for_each_op_dtype_and_direction(http):
    run = finish(http, search_seconds=0.3, select="relu.*,sgd.*", dtype="float16", backends="numpy")
    assert_whole(run)
    assert (run["status"], run["request"]["suite"]) == ("passed", None)
    names = ["relu.search.float16", "relu.search.float16.grad", "sgd.search.float16"]
    assert [result["check"] for result in run["results"]] == names
    for result in run["results"]:
        assert (result["backend"], result["device"], result["search"]["trigger"]) == ("numpy", "cpu", None)
        assert result["search"]["cases"]["passed"] > 0
    assert "Cases drawn: " in http.get(f"/v1/runs/{run['id']}?output=markdown").text


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"search_seconds": 0}, "search_seconds"),
        ({"search_seconds": 1e9}, "search_seconds"),
        ({"search_seconds": 1, "suite": "smoke"}, "no `suite`"),
        ({"search_seconds": 1, "select": "sofmax.*"}, "Did you mean 'softmax'"),
        ({"search_seconds": 1, "select": "softmax.basic"}, "softmax.search"),
        ({"select": "softmax.search"}, "matches nothing"),
        ({"select": "softmax.X=4x"}, "4x4096"),
    ],
)
def test_a_request_that_cannot_be_searched_is_refused(http, fields, words):
    response = http.post("/v1/runs", json=fields)
    assert (response.status_code, words in response.text) == (422, True), response.text


@pytest.mark.extras
def test_the_command_shrinks_a_fault_and_a_crash_and_its_line_reproduces_them():
    with running_server([*FAULTY, "serve"], workers=1) as server, client_of(server) as http:
        options = "--backend", "faulty", "--dtype", "bfloat16", "--direction", "forward", "--url", server.url
        done = bf16check("search", "log_softmax", "--seconds", 60, *options)
        assert done.returncode == 1
        assert "It fails from 1,025 columns; 1,024 passes." in done.stdout
        line = done.stdout.partition("reproduce: bf16check ")[2].splitlines()[0]
        assert "log_softmax.X=1x1025" in line
        assert bf16check(*line.split(), "--url", server.url).returncode == 1

        [crash] = finish(http, search_seconds=5, select="relu.search", backends="faulty")["results"]
        assert (crash["status"], crash["search"]["trigger"]["case"]) == ("error", "relu.X=1")
        known = finish(http, search_seconds=5, select="softmax.search", backends="faulty", known_failures="*.search")
        assert (known["status"], known["counts"]["known_failures"]) == ("passed", 1)
