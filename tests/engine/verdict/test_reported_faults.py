"""Inputs reduced from public bug reports: the right value passes, and the reported one fails.

Those about conversion and devices are tested beside that code. Each row here also names a check that catches the kind.
"""

import math

import numpy as np
import pytest

from bf16check.engine.cases.catalog import find_check
from tests.cases import NUMPY, case_of, kinds, stored, verdict

ONES = np.ones((1, 1, 32, 32)).tolist()
OVERLAPS = np.outer(*[32 - np.abs(np.arange(-31, 32))] * 2)[None, None]
NAN_WITH_LOW_PAYLOAD = np.array([0x7F800001], np.uint32).view(np.float32)
SIXTEEN = {"Param": [1] * 16, "Grad": [1] * 16, "LearningRate": [0.5]}

# Report: case, right, faulty, finding where the input is enough to tell, a check of that kind.
ROWS = {
    "tenstorrent/tt-metal#19882": (
        case_of("cast", {"X": [3.14]}, "float32"),
        [3.140625],
        [3.125],
        "truncation",
        "cast.ties",
    ),
    "dotnet/runtime#130583": (
        case_of("cast", {"X": NAN_WITH_LOW_PAYLOAD}),
        [math.nan],
        [math.inf],
        "nan_lost",
        "cast.non_finite",
    ),
    "halide/Halide#8906": (
        case_of("cast", {"X": [1 + 2**-8 + 2**-30]}, "float64"),
        [1 + 2**-7],
        [1],
        "double_rounding",
        "cast.from_float64",
    ),
    "tile-ai/tilelang#2483": (
        case_of("cast", {"X": np.array([259], np.int32)}),
        [260],
        [258],
        "truncation",
        "cast.from_int32",
    ),
    "JuliaMath/BFloat16s.jl#125": (
        case_of("cast", {"X": [2.0**-127]}, "float32"),
        [2.0**-127],
        [0],
        "flush_to_zero",
        "cast.ties",
    ),
    "PaddlePaddle/Paddle#73710": (
        case_of("cast", {"X": [65505]}, "float32", out_dtype="float16"),
        [65504],
        [math.inf],
        None,
        "cast.ties.float16",
    ),
    "jax-ml/ml_dtypes#63": (
        case_of("reduce_sum", {"X": [1] * 512}),
        512,
        256,
        "low_precision_accumulation",
        "reduce_sum.ones",
    ),
    "pytorch/executorch#20090": (
        case_of("softmax", {"X": [0] * 512}),
        [1 / 512] * 512,
        [1 / 256] * 512,
        "low_precision_accumulation",
        "softmax.constant_rows",
    ),
    "modular/modular#7165": (case_of("matmul", {"X": [256, 1, -256, 0], "Y": [1] * 4}), 1, 0, None, "matmul.split_k"),
    "tenstorrent/tt-metal#53386": (
        case_of("lookup_table_v2", {"W": [[0]], "Ids": np.zeros(512, np.int64), "Out@GRAD": [[1]] * 512}),
        [[512]],
        [[256]],
        "low_precision_accumulation",
        "lookup_table_v2.repeated_id.grad",
    ),
    "overlap-add in bfloat16": (
        case_of("conv2d_transpose", {"Input": ONES, "Filter": ONES}),
        OVERLAPS,
        np.minimum(OVERLAPS, 256),
        "low_precision_accumulation",
        "conv2d_transpose.overlap",
    ),
    "pytorch/pytorch#63132": (
        case_of("softmax", {"X": [[1000] * 32] * 2}, axis=0),
        [[0.5] * 32] * 2,
        [[math.nan] * 32] * 2,
        "overflow",
        "softmax.large_logits_axis_0",
    ),
    "tenstorrent/tt-metal#56056": (
        case_of("softmax", {"X": [-math.inf] * 2}),
        [math.nan] * 2,
        [0.5] * 2,
        "nan_lost",
        "softmax.masked_row",
    ),
    "clipped logits": (
        case_of("log_softmax", {"X": [0, -100]}, "float32"),
        [0, -100],
        [0, -64],
        None,
        "log_softmax.wide_range.float32",
    ),
    "pytorch/pytorch#191763": (case_of("sgd", SIXTEEN), [0.5] * 16, [1] * 16, None, "sgd.length_16"),
    "ModelTC/LightLLM#1467": (
        case_of("rms_norm", {"X": stored([[1, 2], [3, 4]]).T}),
        [[0.4472, 1.3416], [0.6325, 1.2649]],
        [[0.6325, 1.2649], [0.8485, 1.1314]],
        "layout",
        "rms_norm.strided",
    ),
    "ScalingIntelligence/KernelBench#165": (
        case_of("softmax", {"X": [0] * 128}),
        [1 / 128] * 128,
        [0] * 128,
        None,
        "softmax.vocabulary",
    ),
    "tenstorrent/tt-metal#49498": (
        case_of("gelu", {"X": [-3]}, "float32"),
        [-0.00404969409],
        [-0.00363739208],
        "wrong_variant",
        "gelu.curve",
    ),
}


@pytest.mark.parametrize("report", ROWS)
def test_the_right_value_passes_and_the_reported_one_fails(report):
    case, right, faulty, kind, check = ROWS[report]
    [(slot, computed)] = NUMPY.run(case, "cpu").outputs.items()
    np.testing.assert_allclose(
        computed.astype(float), stored(right, case.outputs[slot].dtype).astype(float), rtol=1e-6, atol=1e-40
    )
    assert verdict(case, right, subnormals="preserve").status == "passed"
    result = verdict(case, faulty, subnormals="preserve")
    assert (result.status, kinds(result)) == ("failed", [kind] if kind else [])
    assert (find_check(check).op.name, "standard" in find_check(check).suites) == (case.op, True)


def test_one_bfloat16_value_of_the_other_gelu_is_within_what_a_staged_erf_gives():
    """So it takes `require=single`, or the many values of gelu.curve, to fail tenstorrent/tt-metal#49498."""
    case = case_of("gelu", {"X": [-3]})
    assert verdict(case, [-0.00405], require="single").status == "passed"
    result = verdict(case, [-0.00363], require="single")
    assert (result.status, kinds(result)) == ("failed", ["wrong_variant"])


def test_a_tie_that_goes_to_even_passes():
    """sgl-project/sglang#35795: a tolerance failed 16 for 16.0625."""
    assert verdict(case_of("elementwise_add", {"X": [16], "Y": [0.0625]}), [16], require="exact").status == "passed"
