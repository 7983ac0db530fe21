"""A fleet that works: its hosts, a run over all of them, and the odd one out."""

import base64
import json
import os
import signal
from pathlib import Path

import pytest
from junitparser import JUnitXml

from bf16check.engine.cases.catalog import select_checks
from tests.runs.fleet.brokers import running_fleet
from tests.runs.requests import HELD, assert_whole, finish, hold, holding_worker, look, release, start
from tests.servers import children, wait_for

pytestmark = pytest.mark.extras

NAMES = ["gpu-1", "gpu-2", "gpu-3"]


@pytest.fixture(scope="module")
def trio():
    with running_fleet() as fleet:
        fleet.workers = fleet.join(*NAMES)
        yield fleet


def test_each_host_advertises_what_it_has(trio):
    hosts = trio.hosts()
    assert [(name, host["role"], host["online"]) for name, host in hosts.items()] == [
        ("hub", "server", True),
        *((name, "worker", True) for name in NAMES),
    ]
    for field in ("devices", "cuda", "cudnn", "backends", "version"):
        assert hosts["gpu-2"][field] == hosts["hub"][field]
    assert 'bf16check_worker_online{host="gpu-2"} 1.0' in trio.http.get("/metrics").text
    assert trio.http.delete("/v1/hosts/gpu-2").status_code == 422


def test_each_check_runs_on_each_host_and_sound_twins_agree(trio):
    run, smoke = finish(trio.http), [check.name for check in select_checks(suite="smoke")]
    assert (run["status"], run["warnings"]) == ("passed", [])
    assert_whole(run)
    assert [(each["host"], each["check"]) for each in run["results"]] == [
        (host, check) for host in ["hub", *NAMES] for check in smoke
    ]
    [twins] = run["twins"]
    assert (len(twins["devices"]), twins["compared"], twins["odd"], twins["disagreement"]) == (4, len(smoke), [], None)
    assert "--host gpu-3" in run["results"][-1]["reproduce"]
    report = JUnitXml.fromstring(trio.http.get(f"/v1/runs/{run['id']}?output=junit").content)
    assert len({(case.classname, case.name) for suite in report for case in suite}) == len(run["results"]) + 1
    assert list(Path(trio.workers[0].data_dir).iterdir()) == []


def test_each_host_searches_and_none_is_compared_with_its_twins(trio):
    run = finish(trio.http, search_seconds=0.5, select=["softmax.search"], hosts=["gpu-*"])
    assert (run["status"], run["twins"], run["warnings"]) == ("passed", [], [])
    assert [each["host"] for each in run["results"] if each["search"]["cases"]["passed"]] == NAMES


def test_the_worker_that_flips_a_bit_now_and_then_is_named_and_the_others_are_not(trio):
    (switch := Path(trio.workers[1].data_dir, "flip")).touch()
    try:
        of_three = finish(trio.http, backends=["scripted"], hosts=["gpu-*"])
        of_two = finish(trio.http, backends=["scripted"], hosts=["gpu-[12]"])
    finally:
        switch.unlink()
    [twins] = of_three["twins"]
    [odd] = twins["odd"]
    assert (odd["host"], odd["device"], twins["disagreement"]) == ("gpu-2", "cpu", None)
    assert len(odd["differs"] + odd["unrepeatable"]) > 10
    assert odd["message"] in of_three["warnings"]
    assert "| gpu-2/cpu |" in trio.http.get(f"/v1/runs/{of_three['id']}?output=markdown").text
    [twins] = of_two["twins"]
    assert (twins["odd"], "gpu-1/cpu and gpu-2/cpu" in twins["disagreement"]["message"]) == ([], True)


def test_a_worker_runs_kernels_in_its_isolated_pool_which_has_no_password(trio):
    worker = trio.workers[0]
    hold(worker)
    run_id = start(trio.http, **HELD, hosts=["gpu-1"])
    kernel = holding_worker(worker)
    assert kernel in children(worker.process.pid)
    assert b"sesame" not in Path(f"/proc/{kernel}/environ").read_bytes() + Path(f"/proc/{kernel}/cmdline").read_bytes()
    os.kill(kernel, signal.SIGKILL)
    run = look(trio.http, run_id, wait=True)
    release(worker)
    assert_whole(run)
    assert [each["check"] for each in run["results"] if each["status"] != "passed"] == ["tanh.basic"]


def test_cancelling_reaches_the_worker_and_leaves_no_key_for_good(trio):
    hold(worker := trio.workers[0])
    run_id = start(trio.http, **HELD, hosts=["gpu-1"])
    holding_worker(worker)
    assert trio.http.post(f"/v1/runs/{run_id}/cancel").json()["status"] == "cancelled"
    assert finish(trio.http, select=["relu.basic"], hosts=["gpu-1"])["status"] == "passed"
    release(worker)
    with trio.broker.client() as redis:
        assert [key for key in redis.keys(f"*{run_id}*") if redis.ttl(key) == -1] == []


def test_a_job_is_json_with_names_and_a_seed_and_one_delivered_twice_is_stored_once(trio):
    worker, queue = trio.workers[2], "bf16check.gpu-3"
    with trio.broker.client() as redis:
        # The server waits for a second host, so that it still listens when the first has done its job again.
        hold(trio.workers[0])
        with redis.monitor() as commands:
            run_id = start(trio.http, **HELD, hosts=["gpu-[13]"], seed=5)
            sent = next(each["command"] for each in commands.listen() if each["command"].startswith(f"LPUSH {queue} "))
        message = sent.removeprefix(f"LPUSH {queue} ")
        envelope = json.loads(message)
        (_, job), *_ = json.loads(base64.b64decode(envelope["body"]))
        assert (envelope["content-type"], job["request"]["seed"]) == ("application/json", 5)
        checks = job["assignments"][0]["checks"]
        assert "tanh.basic" in checks.values()

        def of_the_host():
            return [each for each in look(trio.http, run_id)["results"] if each["host"] == "gpu-3"]

        first = wait_for(lambda: len(found := of_the_host()) == len(checks) and found)
        wait_for(lambda: run_id not in redis.hget("bf16check:host:gpu-3", "runs"))
        redis.set(f"bf16check:wanted:{run_id}:gpu-3", 1, ex=60)
        redis.lpush(queue, message, message)
        wait_for(lambda: worker.log.read_text().count(f"Run {run_id}: ") >= 2)
        # And the results of the held host, which the server is reading, come a second time too.
        stored = wait_for(
            lambda: [json.dumps(each) for each in look(trio.http, run_id)["results"] if each["host"] == "gpu-1"]
        )
        redis.xadd(f"bf16check:results:{run_id}:gpu-1", {"results": "\n".join(stored * 2)})
    release(trio.workers[0])
    run = look(trio.http, run_id, wait=True)
    assert (run["status"], of_the_host()) == ("passed", first)
    assert_whole(run)
