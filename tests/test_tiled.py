"""The faults of `benchmarks/tiled` are real, their twins are right, and their thresholds are exact."""

from math import prod

import ml_dtypes
import numpy as np
import pytest

from benchmarks.tiled import FAULTS, Fault
from benchmarks.tiled.examples import Example, example
from benchmarks.tiled.fault import Kernel
from bf16check import Client

UNTOUCHED = 7
QUICK_LENGTH = 2000
OUTPUTS = {"layer_norm": "Y", "rms_norm": "Y", "conv2d": "Output", "conv2d_transpose": "Output", "sgd": "ParamOut"}


def _params(faults):
    """An example of millions of elements is too slow for the quick tests."""
    for fault in faults:
        is_slow = fault.threshold is not None and fault.threshold[1] > 10**6
        yield pytest.param(fault, id=str(FAULTS.index(fault)), marks=[pytest.mark.extras] * is_slow)


def _run(fault: Fault, kernel: Kernel, case: Example) -> tuple[dict, dict]:
    """Gives the kernel's outputs, and what it leaves in its inputs and in the memory behind `out`."""
    dtype = np.dtype(fault.dtype)
    memory, keywords = case.tensors(dtype), dict(case.attrs)
    tensors = [list(memory.values())] if "X.0" in memory else list(memory.values())
    gradients = [f"{slot}@GRAD" for slot in list(memory)[1:]]
    if case.room is not None:
        shape = memory["X"].shape
        out, memory["room"] = np.split(np.full(prod(shape) + case.room, UNTOUCHED, dtype), [prod(shape)])
        keywords["out"] = out.reshape(shape)
    outputs = kernel(*tensors, **keywords)
    if not isinstance(outputs, dict):
        slots = gradients if fault.direction == "grad" else [OUTPUTS.get(fault.op, "Out")]
        outputs = dict(zip(slots, outputs if isinstance(outputs, tuple) else [outputs], strict=False))
    return outputs, memory


def _agrees_with_twin(fault: Fault, case: Example, *, steps: int) -> bool:
    """Tells whether the two leave the same memory, to within so many steps of the dtype."""
    rtol = steps * float(ml_dtypes.finfo(np.dtype(fault.dtype)).eps)
    pairs = zip(_run(fault, fault.faulty, case), _run(fault, fault.correct, case), strict=True)
    return all(
        np.allclose(got[slot].astype(np.float32), expected[slot].astype(np.float32), rtol=rtol, atol=0)
        for got, expected in pairs
        for slot in expected
    )


def test_there_are_sixty_faults_with_names_of_their_own():
    assert len({fault.name for fault in FAULTS}) == len(FAULTS) == 60


@pytest.mark.parametrize("fault", FAULTS, ids=range(len(FAULTS)))
def test_a_twin_passes_and_writes_only_its_outputs(fault):
    case = example(fault, fault.threshold and min(fault.threshold[1], QUICK_LENGTH))
    inputs = case.tensors(np.dtype(fault.dtype))
    outputs, memory = _run(fault, fault.correct, case)
    assert Client().verify_op(fault.op, inputs, outputs, case.attrs).status == "passed"
    assert all((tensor == inputs.get(slot, UNTOUCHED)).all() for slot, tensor in memory.items())


@pytest.mark.parametrize("fault", list(_params(FAULTS)))
def test_a_fault_shows_on_its_example(fault):
    assert not _agrees_with_twin(fault, example(fault), steps=4)


@pytest.mark.parametrize("fault", list(_params(fault for fault in FAULTS if fault.threshold)))
def test_a_fault_does_not_show_just_below_its_threshold(fault):
    measure, threshold = fault.threshold
    case = example(fault, threshold - 1)
    shapes = {slot: tensor.shape for slot, tensor in case.tensors(np.dtype(fault.dtype)).items()}
    assert measure(shapes, case.attrs) == threshold - 1
    assert _agrees_with_twin(fault, case, steps=0)
