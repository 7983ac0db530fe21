"""The real libraries, with a stand-in for a driver that has an old card and a new one. No kernel runs."""

from functools import partial

import pytest

from bf16check.engine.backends.cudnn import CudnnBackend
from bf16check.engine.backends.cupy import CupyBackend
from bf16check.engine.devices.contexts import CardBusy, use_card
from bf16check.engine.devices.cuda import runtime_version
from tests.engine.devices.stand_ins import build_driver, in_new_process, use_driver
from tests.servers import children, client_of, running_server

pytestmark = pytest.mark.extras


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    set_up = use_driver(build_driver(tmp_path, ["libcuda.so.1"]), monkeypatch)
    set_up(DRIVER=13000)
    return set_up


def probe_both():
    return CupyBackend().probe(), CudnnBackend().probe()


def test_each_backend_lists_only_the_cards_that_its_libraries_know(stand_in):
    cupy, cudnn = in_new_process(probe_both)
    assert cudnn.devices == ["cuda:1"]
    assert cudnn.reason == "From 9.11 on cuDNN needs compute capability 7.5, and cuda:0 (Old card) has 7.0."
    if runtime_version().startswith("12."):
        assert (cupy.devices, cupy.reason) == (["cuda:0", "cuda:1"], None)
    else:
        assert cupy.devices == ["cuda:1"]
        assert cupy.reason.startswith("NVRTC 13.0 compiles for compute capabilities 7.5, 8.0, ")


def test_a_driver_for_cuda_12_needs_the_cuda12_extra(stand_in):
    stand_in(DRIVER=12020)
    for found in in_new_process(probe_both):
        if runtime_version().startswith("12."):
            assert "cuda:1" in found.devices
        else:
            assert not found.devices
            assert "needs driver 580 or later" in found.reason and "Install the `cuda12` extra" in found.reason


def attempts_to_use_a_card(count):
    outcomes = []
    for _ in range(count):
        try:
            outcomes.append(use_card(1))
        except CardBusy as busy:
            outcomes.append(str(busy))
    return outcomes


@pytest.mark.slow_cuda
def test_a_process_gets_a_full_card_once_it_is_free(stand_in):
    stand_in(BUSY=1)
    full, free = in_new_process(partial(attempts_to_use_a_card, 2))
    assert (full.partition(" (")[0], free) == ("cuda:1 has too little free memory", None)


@pytest.mark.slow_cuda
def test_an_old_card_skips_and_a_busy_one_is_an_error_that_costs_no_worker(stand_in):
    stand_in(BUSY=99, EXCLUSIVE=1)
    with running_server(backends="cudnn", workers=1) as server, client_of(server) as http:

        def run_on(device):
            return http.post("/v1/checks/softmax.basic/run", params={"device": device}).json()

        old, busy = run_on("cuda:0"), run_on("cuda:1")
        processes = set(children(server.process.pid))
        results = http.post("/v1/runs?gate=true", json={"select": "softmax.basic*"}).json()["results"]
        assert run_on("cuda:1")["reason"] == busy["reason"]
        assert set(children(server.process.pid)) == processes
    assert (old["status"], "needs compute capability 7.5" in old["reason"]) == ("skipped", True)
    assert (busy["status"], busy["backend"], busy["check"]) == ("error", "cudnn", "softmax.basic")
    assert busy["reason"].startswith("cuda:1 is busy") and "exclusive mode" in busy["reason"]
    outcomes = {(each["device"], each["status"], each["reason"]) for each in results}
    assert outcomes == {(each["device"], each["status"], each["reason"]) for each in (old, busy)}
