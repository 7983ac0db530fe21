"""A large product or table is judged in tiles, and gets the verdict that it would get whole."""

import numpy as np
import pytest

from bf16check.engine.cases import reference
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.intervals import formula, tiles
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy
from tests.cases import NUMPY, kinds, reference_of, stored, verdict
from tests.engine.ops.random_cases import describe, random_cases


def with_tiny_tiles(monkeypatch):
    monkeypatch.setattr(reference, "LARGE_TENSOR", 0)
    sizes = {"BLOCK_ELEMENTS": 8, "REFERENCE_BLOCK": 16, "REFERENCE_TILE": 12, "INTERVAL_TILE": 6, "_SHORTEST_SIDE": 2}
    for name, size in sizes.items():
        monkeypatch.setattr(tiles, name, size)


def spoilt(array, random):
    """A quarter of the elements are a step or so off, and a quarter far."""
    factors = random.choice([1, 1, 1.008, 1.5], array.shape)
    return stored(array.astype(np.float64) * factors, array.dtype.name)


def figures(result):
    """Gives what must be equal, and what float64's order of summation may move in its last bits.

    The ends of an interval are neither: a tile's few inputs may prove a sum exact, where all of them together do not.
    """
    inexact = {"max_ulp": True, "worst": {"__all__": {"expected", "low", "high"}}}
    floats = [each for report in result.outputs for each in (report.max_ulp, *(e.expected for e in report.worst))]
    return (result.status, [report.model_dump(exclude=inexact) for report in result.outputs]), floats


@pytest.mark.parametrize("op", ["matmul", "mul", "fc", "lookup_table", "lookup_table_v2", "sgd"])
def test_tiles_change_no_figure_of_a_verdict(op, monkeypatch):
    random, tiled = np.random.default_rng(0), 0
    for case in random_cases(op, "bfloat16")[:12]:
        outputs = {slot: spoilt(array, random) for slot, array in NUMPY.run(case, "cpu").outputs.items()}
        counts, floats = figures(judge(case, outputs, Policy()))
        with monkeypatch.context() as patches:
            with_tiny_tiles(patches)
            tiled += any(reference.split(case, slot).tiles for slot in outputs)
            in_tiles = judge(case, outputs, Policy())
        assert figures(in_tiles) == (counts, pytest.approx(floats, rel=1e-12)), describe(case)
    assert tiled >= 4


@pytest.mark.parametrize("op", ["softmax", "layer_norm", "elementwise_add"])
def test_a_reference_from_another_thread_changes_nothing(op, monkeypatch):
    with_tiny_tiles(monkeypatch)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    random = np.random.default_rng(0)
    for case in random_cases(op, "bfloat16")[:4]:
        outputs = {slot: spoilt(array, random) for slot, array in NUMPY.run(case, "cpu").outputs.items()}
        alone = judge(case, outputs, Policy())
        with monkeypatch.context() as patches:
            patches.setattr(formula, "_WORTH_A_THREAD", 0)
            assert judge(case, outputs, Policy()).outputs == alone.outputs, describe(case)


def test_a_tiled_gradient_in_another_order_is_named():
    case = find_check("mul.exact_integers.float16.grad").case()
    assert reference.split(case, "Y@GRAD").tiles
    assert kinds(verdict(case, {"Y@GRAD": np.roll(reference_of(case, "Y@GRAD"), 1)})) == ["layout"]
