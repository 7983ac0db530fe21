import ctypes
import ctypes.util
import re

import numpy as np
import pytest

from bf16check.engine.backends import BACKENDS
from bf16check.engine.backends.onednn import api
from bf16check.engine.backends.onednn.buffers import Guarded
from bf16check.engine.backends.onednn.program import OnednnProgram
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.check import run_check
from bf16check.engine.devices.cpu import probe_cpu

ONEDNN = BACKENDS["onednn"]


def run(name):
    return run_check(find_check(name), ONEDNN)


@pytest.fixture
def library():
    if reason := ONEDNN.probe().reason:
        assert "avx2" not in probe_cpu().features, reason
        pytest.skip(reason)
    return api.load_api()


@pytest.mark.parametrize(
    ("file", "complaint"), [("/no/such/libdnnl.so", "/no/such"), (ctypes.util.find_library("m"), "dnnl_version")]
)
def test_a_named_library_that_is_no_onednn_is_never_replaced_by_the_wheel(file, complaint, monkeypatch):
    monkeypatch.setenv("BF16CHECK_ONEDNN_LIBRARY", file)
    api.load_api.cache_clear()
    availability = ONEDNN.probe()
    assert not availability.devices
    assert "BF16CHECK_ONEDNN_LIBRARY" in availability.reason
    assert complaint in availability.reason


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize("offset", [-1, 6], ids=["before", "after"])
def test_a_buffer_starts_as_nan_and_notices_a_write_beside_it(dtype, offset):
    buffer = Guarded((2, 3), dtype)
    assert np.isnan(buffer.array.astype(np.float32)).all()
    buffer.array[:] = 1
    assert not buffer.is_overrun
    ctypes.memset(buffer.array.ctypes.data + offset * buffer.array.itemsize, 0, 1)
    assert buffer.is_overrun


@pytest.mark.extras
def test_the_library_gives_our_constants_the_same_names(library):
    def name(kind, code):
        return library.value(f"{kind}2str", ctypes.c_char_p, code).decode()

    assert [name("alg_kind", code) for code in api.ALGORITHMS.values()] == list(api.ALGORITHMS)
    assert [name("dt", code) for code in api.DATA_TYPES.values()] == ["f16", "bf16", "f32", "s32"]
    propagations = [name("prop_kind", code) for code in (api.FORWARD_TRAINING, api.FORWARD_INFERENCE, api.BACKWARD)]
    assert propagations == ["forward_training", "forward_inference", "backward"]
    assert (name("fpmath_mode", api.FPMATH_STRICT), name("fmt_tag", api.FORMAT_ANY)) == ("strict", "any")


@pytest.mark.extras
@pytest.mark.parametrize(
    ("name", "primitives"),
    [
        ("conv2d.fused_relu.float32", ["convolution_forward+sum+relu"]),
        ("fc.gelu.float32", ["inner_product_forward+gelu_erf"]),
        ("matmul.alpha.float32", ["matmul+linear"]),
        ("conv2d_transpose.basic.float32.grad", ["deconvolution_backward_data", "deconvolution_backward_weights"]),
        ("pool2d.max_basic.float32.grad", ["pooling_forward", "pooling_backward"]),
        ("cast.basic", ["reorder"]),
    ],
)
def test_the_result_names_each_primitive_and_its_kernel(library, name, primitives):
    result = run(name)
    assert result.status == "passed"
    assert re.findall(r"(\S+) \([^)]+\)", result.implementation) == primitives


@pytest.mark.extras
@pytest.mark.parametrize(("name", "dtype"), [("conv2d.basic", "bfloat16"), ("softmax.basic.float16.grad", "float16")])
def test_a_dtype_runs_or_the_skip_names_the_missing_instructions(library, name, dtype):
    result, lacking = run(name), library.lacking_instructions(dtype)
    if "avx2" in (features := probe_cpu().features) and "avx512f" not in features:
        assert lacking
    if result.status == "skipped":
        assert f"has no {dtype}" in result.reason
        assert not lacking or result.reason.endswith(f"lacks {lacking}.")
    else:
        assert result.implementation.startswith("oneDNN")


@pytest.mark.extras
@pytest.mark.parametrize("slot", ["Out", "scratch"])
def test_a_primitive_that_writes_too_far_is_reported(library, slot):
    with OnednnProgram(library, find_check("scale.basic.float32").case()) as program:
        out = program.output("Out", (100,))
        target = out if slot == "Out" else program.scratch((100,), "float32")
        program.copy(np.ones(100, np.float32), target)
        assert not program.kernel_run().overrun
        program.copy(np.ones(101, np.float32), np.lib.stride_tricks.as_strided(target, (101,)))
        assert program.kernel_run().overrun == ["Out"]


@pytest.mark.extras
@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("sgd.basic.float32", "no kernel for sgd"),
        ("reduce_sum.basic.float32.grad", "no primitive for the gradient"),
        ("cast.to_int32.float32", "no cast that truncates"),
        ("pool2d.avg_adaptive.float32", "adaptive"),
    ],
)
def test_what_onednn_lacks_is_a_skip(library, name, reason):
    result = run(name)
    assert result.status == "skipped"
    assert reason in result.reason
