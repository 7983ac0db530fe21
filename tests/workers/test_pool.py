"""Whatever a kernel does to its worker costs one check."""

import asyncio
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pebble.pool.process
import pytest

from bf16check.settings import Settings
from bf16check.workers.pool import WorkerPool
from bf16check.workers.worker import WorkerLost
from tests.servers import FAULTY, client_of, is_gone, running_server, wait_for


@contextmanager
def faulty_server(**settings):
    with (
        running_server([*FAULTY, "serve"], backends="faulty", workers=1, **settings) as server,
        client_of(server) as client,
    ):
        yield server, client


@pytest.fixture(scope="module")
def faulty():
    with faulty_server(max_check_seconds=3) as (_, client):
        yield client


def run(client, op):
    return client.post(f"/v1/checks/{op}.basic/run").json()


def spinning_worker(server):
    return int(wait_for(lambda: list(Path(server.data_dir).glob("spinning-*")))[0].name.partition("-")[2])


@pytest.mark.parametrize(
    ("op", "reason"),
    [
        ("relu", "Segmentation fault"),
        ("tanh", "BF16CHECK_MAX_CHECK_SECONDS (3)"),
        ("exp", "ran out of memory"),
        ("sqrt", "SIGKILL"),
        ("abs", "DeviceLost: an illegal memory access"),
        ("elu", "ended without an answer"),
    ],
)
def test_a_lost_worker_ends_one_check_and_is_replaced(faulty, op, reason):
    before = run(faulty, "relu6")
    result = run(faulty, op)
    after = run(faulty, "relu6")
    assert (result["status"], result["check"], result["grade"]) == ("error", f"{op}.basic", None)
    assert reason in result["reason"]
    assert (before["status"], after["status"]) == ("passed", "passed")
    assert before["implementation"] != after["implementation"]


def test_a_worker_that_is_killed_while_idle_costs_nothing(faulty):
    os.kill(int(run(faulty, "relu6")["implementation"]), signal.SIGKILL)
    assert run(faulty, "relu6")["status"] == "passed"


def test_a_failed_check_is_200_unless_gated(faulty):
    plain, gated = (faulty.post(f"/v1/checks/softmax.basic/run{query}") for query in ("", "?gate=true"))
    assert (plain.status_code, plain.json()["status"], gated.status_code) == (200, "failed", 409)
    assert gated.json() == plain.json()


def test_repeats_show_a_kernel_whose_bits_change(faulty):
    def findings(name):
        result = faulty.post(f"/v1/checks/{name}.basic.float32/run?repeat=3&gate=true").raise_for_status().json()
        return [finding["kind"] for finding in result["findings"]]

    assert (findings("sigmoid"), findings("relu6")) == (["nondeterministic"], [])


def test_a_kernel_that_gives_the_wrong_dtype_fails(faulty):
    result = run(faulty, "mish")
    assert (result["status"], result["reason"]) == (
        "failed",
        "Out must be bfloat16 [2, 4, 3, 5], but is float32 [2, 4, 3, 5].",
    )


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux ends a process with its parent.")
@pytest.mark.extras
def test_a_busy_server_still_answers_refuses_past_its_queue_and_leaves_no_worker_when_killed():
    with faulty_server(max_queued=1) as (server, client), ThreadPoolExecutor() as threads:
        threads.submit(run, client, "tanh")
        worker = spinning_worker(server)
        waiting = [threads.submit(client.post, "/v1/checks/relu6.basic/run") for _ in range(2)]
        refused = wait_for(lambda: [each for each in waiting if each.done()])[0].result()
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert "BF16CHECK_MAX_QUEUED" in refused.json()["detail"]
        for path in ("/healthz", "/v1/devices", "/v1/convert?values=1", "/v1/checks/relu6.basic"):
            assert client.get(path).status_code == 200
        server.process.kill()
        assert wait_for(lambda: is_gone(worker))


def test_each_card_has_one_worker_of_its_own():
    async def process_ids():
        async with WorkerPool(Settings(workers=1)) as pool:
            return await asyncio.gather(*(pool.call(os.getpid, device=each) for each in ["cuda:0"] * 3 + ["cpu"]))

    *on_card, on_cpu = asyncio.run(process_ids())
    assert len(set(on_card)) == 1
    assert on_cpu not in on_card


@pytest.mark.extras
def test_a_batch_names_the_item_that_crashed_and_ends_after_its_time_slice():
    async def batches():
        async with WorkerPool(Settings(workers=1)) as pool:
            harmless, fatal = signal.SIGWINCH, signal.SIGKILL
            crashed = await pool.call_batch(signal.raise_signal, [harmless, fatal, harmless], "cpu")
            return crashed, await pool.call_batch(time.sleep, [0.2, 600], "cpu")

    crashed, slept = asyncio.run(batches())
    assert {position: type(end) for position, end in crashed.items()} == {1: WorkerLost}
    assert slept == {0: None}


def test_requests_go_before_a_run_but_do_not_starve_it():
    async def order():
        served = []

        async def note(name, call):
            await call
            served.append(name)

        async with WorkerPool(Settings(workers=1)) as pool:
            calls = [("run", pool.call_batch(abs, [0], "cpu")) for _ in range(2)]
            calls += [("request", pool.call(os.getpid)) for _ in range(20)]
            await asyncio.gather(*(note(*each) for each in calls))
        return served

    assert asyncio.run(order()) == ["run", *["request"] * 16, "run", *["request"] * 4]


@pytest.mark.extras
def test_a_process_that_outlives_its_kill_is_left_behind(monkeypatch):
    """No test can put a process to sleep inside a driver, so Pebble is made to wait as it then would."""
    stop_process, driver_returns = pebble.pool.process.stop_process, threading.Event()
    monkeypatch.setattr(pebble.pool.process, "stop_process", lambda each: (driver_returns.wait(), stop_process(each)))
    monkeypatch.setattr("bf16check.workers.worker._START_SECONDS", 0)
    monkeypatch.setattr("bf16check.workers.worker._UNKILLABLE_SECONDS", 1)

    async def calls():
        async with WorkerPool(Settings(workers=1, max_check_seconds=0.5)) as pool:
            with pytest.raises(WorkerLost, match="MAX_CHECK_SECONDS"):
                await pool.call(time.sleep, 600)
            driver_returns.set()
            monkeypatch.undo()
            return await pool.call(abs, -1)

    assert asyncio.run(calls()) == 1


def test_a_stop_in_the_middle_of_a_restart_joins_the_old_process_once(monkeypatch):
    join, joins = pebble.ProcessPool.join, []
    monkeypatch.setattr(pebble.ProcessPool, "join", lambda pool: (joins.append(pool), time.sleep(0.5), join(pool)))

    async def crash_and_stop():
        async with WorkerPool(Settings(workers=1)) as pool:
            crash = asyncio.create_task(pool.call(signal.raise_signal, signal.SIGKILL))
            while not joins:
                await asyncio.sleep(0.01)
            crash.cancel()

    asyncio.run(crash_and_stop())
    assert len(joins) == 1
