"""Runs over HTTP, and the scripted backend's switches."""

from pathlib import Path

from tests.servers import wait_for

HELD = {"backends": ["scripted"], "select": ["softmax.basic*", "relu.basic*", "tanh.basic", "exp.basic"]}
"""While `hold` is there, it stops at tanh, with results before and checks after."""


def start(http, **request):
    response = http.post("/v1/runs", json=request)
    assert response.status_code == 202, response.text
    return response.json()["id"]


def look(http, run_id, **query):
    return http.get(f"/v1/runs/{run_id}", params=query).raise_for_status().json()


def finish(http, **request):
    return look(http, start(http, **request), wait=True)


def hold(process):
    for earlier in Path(process.data_dir).glob("holding-*"):
        earlier.unlink()
    Path(process.data_dir, "hold").touch()


def release(process):
    Path(process.data_dir, "hold").unlink(missing_ok=True)


def holding_worker(process):
    return int(wait_for(lambda: list(Path(process.data_dir).glob("holding-*")))[0].name.partition("-")[2])


def under_way(http, run_id):
    """The run, once it has stored a result."""
    return wait_for(lambda: (run := look(http, run_id))["results"] and run)


def assert_whole(run):
    assert [result["index"] for result in run["results"]] == list(range(run["progress"]["total"]))
    counted = sum(run["counts"].values()) - run["counts"]["unexpected_passes"]
    assert counted == run["progress"]["done"] == run["progress"]["total"]
