"""What needs a real card. Where there is none these fail: a skip would look like a GPU that passed."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from bf16check.engine.backends import BACKENDS
from bf16check.engine.cases.catalog import find_check, select_checks
from bf16check.engine.check import run_check
from bf16check.engine.devices.cuda import probe_cuda
from tests.engine.backends.cuda.shapes import layout_checks
from tests.engine.backends.cuda.verdicts import not_passed

pytestmark = pytest.mark.gpu

CUPY, CUDNN = BACKENDS["cupy"], BACKENDS["cudnn"]


@pytest.fixture(scope="module", autouse=True)
def gpus():
    for backend in (CUPY, CUDNN):
        availability = backend.probe()
        assert availability.devices, f"The {backend.name} backend cannot run. {availability.reason}"
    return probe_cuda()[1]


@pytest.mark.parametrize("op", CUPY.ops)
def test_the_standard_suite_on_cupy(op):
    assert not_passed(CUPY, select_checks(op=op, suite="standard")) == {}


@pytest.mark.parametrize("op", CUDNN.ops)
def test_the_standard_suite_on_cudnn(op):
    results = [run_check(check, CUDNN) for check in select_checks(op=op, suite="standard")]
    print(op, Counter(result.grade or result.reason for result in results))
    assert {each.check: each.reason for each in results if each.status not in ("passed", "skipped")} == {}
    passed = [each for each in results if each.status == "passed"]
    assert {each.dtype for each in passed} == {"bfloat16", "float16"} | (set() if op == "attention" else {"float32"})
    assert all("cudnn" in each.implementation.lower() and each.kernel_seconds > 0 for each in passed)


def test_every_layout_of_the_work():
    assert not_passed(CUPY, layout_checks()) == {}


def test_every_card_keeps_every_bit_and_runs_both_backends(gpus):
    case = find_check("cast.identity").case()
    for gpu in gpus:
        copied = CUPY.run(case, gpu.id).outputs["Out"]
        assert np.array_equal(copied.view(np.uint16), case.tensors["X"].view(np.uint16))
        assert not_passed(CUPY, select_checks(suite="smoke"), gpu.id) == {}
        assert not_passed(CUDNN, [find_check("conv2d.basic"), find_check("softmax.basic")], gpu.id) == {}


def test_the_service_reports_the_cards_and_runs_on_them(http, gpus):
    inventory = http.get("/v1/devices").json()
    assert [device["uuid"] for device in inventory["devices"][1:]] == [gpu.uuid for gpu in gpus]
    assert inventory["cudnn"]["usable"]
    assert inventory["devices"][1]["temperature"] > 0
    result = http.post("/v1/checks/softmax.basic/run", params={"backend": "cupy", "device": "gpu:0"}).json()
    assert (result["status"], result["device"]) == ("passed", "cuda:0")


MISALIGNED_READ = """
from dataclasses import replace
from bf16check.engine.backends.cupy import CupyBackend
from bf16check.engine.cases.catalog import find_check

class Misaligned(CupyBackend):
    def build(self, program):
        program.inputs["X"] = replace(program.inputs["X"], address=program.inputs["X"].address + 1)
        super().build(program)

Misaligned().run(find_check("softmax.basic").case(), "cuda:0")
"""


def test_a_dead_context_is_a_lost_device():
    crashed = subprocess.run([sys.executable, "-c", MISALIGNED_READ], capture_output=True, text=True)
    assert "DeviceLost: The CUDA context on cuda:0 is dead" in crashed.stderr
    assert not_passed(CUPY, [find_check("softmax.basic")]) == {}
