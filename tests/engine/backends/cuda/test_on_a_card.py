"""What needs a real card. Where there is none these fail: a skip would look like a GPU that passed."""

import subprocess
import sys
import warnings
from collections import Counter

import numpy as np
import pytest

from bf16check.engine.backends import BACKENDS
from bf16check.engine.cases.catalog import find_check, select_checks
from bf16check.engine.check import run_check
from bf16check.engine.devices.cuda import probe_cuda
from tests.engine.backends.cuda.shapes import layout_checks
from tests.engine.backends.cuda.verdicts import (
    VerdictOnCudnn,
    dtypes_owed_by_cudnn,
    not_passed,
    sort_failures,
    unexpected_on,
)

pytestmark = pytest.mark.gpu

CUPY, CUDNN = BACKENDS["cupy"], BACKENDS["cudnn"]


@pytest.fixture(scope="module", autouse=True)
def gpus():
    for backend in (CUPY, CUDNN):
        availability = backend.probe()
        assert availability.devices, f"The {backend.name} backend cannot run. {availability.reason}"
    return [gpu for gpu in probe_cuda()[1] if gpu.id in CUDNN.probe().devices]


@pytest.fixture(scope="module")
def first(gpus):
    """The card on which a backend runs by default."""
    return gpus[0]


def test_the_doctor_finds_nothing_broken():
    done = subprocess.run([sys.executable, "-m", "bf16check", "doctor"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("op", CUPY.ops)
def test_the_standard_suite_on_cupy(op, first):
    assert unexpected_on(first, CUPY, select_checks(op=op, suite="standard")) == {}


@pytest.mark.filterwarnings("always::tests.engine.backends.cuda.verdicts.VerdictOnCudnn")
@pytest.mark.parametrize("op", CUDNN.ops)
def test_the_standard_suite_on_cudnn(op, first):
    """It fails for a fault of ours. What cuDNN itself gets wrong is listed among the warnings."""
    results = [run_check(check, CUDNN) for check in select_checks(op=op, suite="standard")]
    print(op, Counter(result.grade or result.reason for result in results))
    verdicts, ours = sort_failures(CUDNN, results)
    for name, reason in verdicts.items():
        warnings.warn(f"{name}: {reason}", VerdictOnCudnn, stacklevel=1)
    assert ours == {}
    judged = [each for each in results if each.status != "skipped"]
    assert {each.dtype for each in judged} >= dtypes_owed_by_cudnn(op, first)
    assert all("cudnn" in each.implementation.lower() and each.kernel_seconds > 0 for each in judged)


def test_every_layout_of_the_work(first):
    assert unexpected_on(first, CUPY, layout_checks()) == {}


def test_every_card_keeps_every_bit_and_runs_both_backends(gpus):
    case = find_check("cast.identity").case()
    for gpu in gpus:
        copied = CUPY.run(case, gpu.id).outputs["Out"]
        assert np.array_equal(copied.view(np.uint16), case.tensors["X"].view(np.uint16))
        assert unexpected_on(gpu, CUPY, select_checks(suite="smoke"), gpu.id) == {}
        names = [f"{op}.basic{dtype}" for op in ("conv2d", "softmax") for dtype in ("", ".float16")]
        assert unexpected_on(gpu, CUDNN, list(map(find_check, names)), gpu.id) == {}


def test_the_service_reports_the_cards_and_runs_on_them(http, gpus):
    inventory = http.get("/v1/devices").json()
    assert {device["uuid"] for device in inventory["devices"][1:]} >= {gpu.uuid for gpu in gpus}
    assert inventory["cudnn"]["usable"]
    assert inventory["devices"][1]["temperature"] > 0
    result = http.post("/v1/checks/softmax.basic/run", params={"backend": "cupy", "device": gpus[0].id}).json()
    assert (result["status"], result["device"]) == ("passed", gpus[0].id)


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
