"""GPT-2's embedding table and its lm_head fit the default limits, and the estimate that admits them is true."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from ml_dtypes import bfloat16

from bf16check import Client
from bf16check.engine.cases import cost
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy
from bf16check.settings import Settings
from tests.cases import NUMPY, case_of

VOCABULARY, HIDDEN, TOKENS = 50257, 768, 64


@cache
def noise():
    return np.random.default_rng(0).standard_normal(1_000_003, np.float32).astype(bfloat16)


def normal(*shape):
    return np.resize(noise()[sum(shape) :], shape)


def embedding(words):
    return {"W": normal(words, HIDDEN), "Ids": np.append(np.arange(TOKENS - 2) * 811 % words, [0, words - 1])}


def tied_head(words):
    return {"X": normal(TOKENS, HIDDEN), "Y": normal(words, HIDDEN)}


CASES = {
    "embedding": lambda words: case_of("lookup_table_v2", embedding(words)),
    "embedding.grad": lambda words: case_of("lookup_table_v2", embedding(words) | {"Out@GRAD": normal(TOKENS, HIDDEN)}),
    "lm_head": lambda words: case_of("matmul", {"X": normal(TOKENS, HIDDEN), "Y": normal(HIDDEN, words)}),
    "tied_lm_head": lambda words: case_of("matmul", tied_head(words), transpose_Y=True),
    "tied_lm_head.grad": lambda words: case_of(
        "matmul", tied_head(words) | {"Out@GRAD": normal(TOKENS, words)}, transpose_Y=True
    ),
}
every_case = pytest.mark.parametrize("name", CASES)


@every_case
def test_it_is_admitted_to_be_run_or_judged(name):
    limits, case = cost.Limits(Settings().max_case_bytes, Settings().max_case_flops), CASES[name](VOCABULARY)
    limits.admit(case, runs_kernel=True)
    assert cost.memory(case, runs_kernel=False) < limits.case_bytes / 4


@pytest.mark.extras
@every_case
def test_it_is_judged_in_process_and_over_http_to_its_last_element(name, server):
    case = CASES[name](VOCABULARY)
    outputs, attrs = dict(NUMPY.run(case, "cpu").outputs), case.attrs.model_dump()
    with Client() as here, Client(server.url) as remote:
        assert here.verify_op(case.op, case.tensors, outputs, attrs).status == "passed"
        slot = list(outputs)[-1]
        outputs[slot][-1, -1] += 64
        result = remote.verify_op(case.op, case.tensors, outputs, attrs)
    assert [report.outside for report in result.outputs] == [0] * (len(outputs) - 1) + [1]
    assert result.outputs[-1].worst[0].index == [length - 1 for length in outputs[slot].shape]


@pytest.mark.extras
@every_case
@pytest.mark.parametrize("factor", [1, -1], ids=["right", "wrong"])
def test_the_estimate_is_not_under_the_peak(name, factor):
    case = CASES[name](VOCABULARY // 8)
    tracemalloc.start()
    try:
        outputs = {slot: array * bfloat16(factor) for slot, array in NUMPY.run(case, "cpu").outputs.items()}
        running = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        assert judge(case, outputs, Policy()).status == ("passed" if factor == 1 else "failed")
        judging = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    inputs = sum(array.nbytes for array in case.tensors.values())
    assert inputs + running <= cost.memory(case, runs_kernel=True)
    assert inputs + judging <= cost.memory(case, runs_kernel=False)
