"""Block formats against torchao and gfloat, bit for bit."""

import numpy as np
import pytest

from bf16check.engine.backends.torch.tensors import to_array, to_tensor
from bf16check.engine.floats.formats import E2M1, E2M3, E3M2, E4M3FN, E5M2, FORMATS
from bf16check.engine.floats.nibbles import pack_nibbles
from bf16check.engine.floats.scaling import SCALE_RULES, SCALINGS, Quantiser, dequantise
from bf16check.engine.tensors.patterns import as_due
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy
from tests.checks import written_checks

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]
MX_ELEMENTS = pytest.mark.parametrize("elements", [E4M3FN, E5M2, E2M3, E3M2, E2M1], ids=lambda each: each.name)


def blocks(dtype, reach=100):
    """Each bfloat16 fraction is the largest of some block. The last blocks hold zeros."""
    random = np.random.default_rng(0)
    values = random.uniform(-1, 1, (1024, 32)) * 2.0 ** random.integers(-12, 1, (1024, 32))
    values[:, 7] = 1 + np.arange(1024) % 128 / 128
    values *= 2.0 ** random.integers(-reach, reach, (1024, 1))
    values[-2:] = 0
    return values.reshape(-1, 128).astype(FORMATS[dtype].dtype)


def torchao_mx(x, elements, rule):
    import torch
    from torchao.prototype.mx_formats.config import ScaleCalculationMode
    from torchao.prototype.mx_formats.mx_tensor import to_mx

    names = {E2M3: "fp6_e2m3", E3M2: "fp6_e3m2", E2M1: torch.float4_e2m1fn_x2}
    dtype = names.get(elements) or getattr(torch, elements.name)
    scales, data = to_mx(to_tensor(x, "cpu"), dtype, 32, ScaleCalculationMode[rule.upper()])
    return to_array(data.view(torch.uint8)), to_array(scales)


def as_bytes(quantised):
    return pack_nibbles(quantised) if quantised.dtype == E2M1.dtype else quantised.view(np.uint8)


@MX_ELEMENTS
@pytest.mark.parametrize("rule", SCALE_RULES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_mx_agrees_with_torchao(elements, rule, dtype):
    x, quantiser = blocks(dtype), Quantiser(elements, SCALINGS["mx"], rule)
    x[-1, -1] = np.inf
    scales = quantiser.scales(quantiser.amax(x))
    theirs, their_scales = torchao_mx(x, elements, rule)
    assert np.array_equal(scales.view(np.uint8), their_scales.view(np.uint8))
    assert np.array_equal(as_bytes(quantiser.quantise(x, scales)), theirs)

    x[0, 0] = np.nan
    assert quantiser.scales(quantiser.amax(x)).tobytes() == torchao_mx(x, elements, rule)[1].tobytes()


@pytest.mark.parametrize(("rule", "factor"), [("floor", 0.5), ("rceil", 0)])
def test_at_the_least_scale_torchao_divides_by_another_than_it_stores(rule, factor):
    """docs/fp8.md lists this difference."""
    x, quantiser = np.full((1, 32), 2.0**-122, np.float32), Quantiser(E4M3FN, SCALINGS["mx"], rule)
    scales = quantiser.scales(quantiser.amax(x))
    theirs, their_scales = torchao_mx(x, E4M3FN, rule)
    assert np.array_equal(dequantise(quantiser.quantise(x, scales), scales, SCALINGS["mx"]), x)
    assert np.array_equal(dequantise(theirs.view(E4M3FN.dtype), their_scales, SCALINGS["mx"]), factor * x)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("reach", [1, 12])
def test_nvfp4_agrees_with_torchao(dtype, reach):
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale

    x, quantiser = blocks(dtype, reach), Quantiser(E2M1, SCALINGS["nvfp4"])
    tensor, amax = to_tensor(x, "cpu"), quantiser.amax(x)
    their_outer = per_tensor_amax_to_scale(tensor.abs().max())
    their_scales, theirs = nvfp4_quantize(tensor, 16, their_outer)
    outer = quantiser.global_scale(amax.max())
    scales = quantiser.scales(amax, outer)
    assert (outer.item(), scales.tobytes()) == (their_outer.item(), to_array(their_scales).tobytes())
    assert np.array_equal(as_bytes(quantiser.quantise(x, scales, outer)), theirs.numpy())


@MX_ELEMENTS
def test_mx_agrees_with_gfloat(elements):
    import gfloat
    from gfloat import formats

    info = getattr(formats, f"format_info_mxfp{elements.bits}_{elements.name.partition('_')[2][:4]}")
    x, quantiser = blocks("float32", 126).reshape(-1, 32)[::5], Quantiser(elements, SCALINGS["mx"])
    scales = quantiser.scales(quantiser.amax(x))
    for values, scale, quantised in zip(x.astype(np.float64), scales, quantiser.quantise(x, scales), strict=True):
        their_scale = gfloat.compute_scale_amax(info.etype.emax, values)
        theirs = list(gfloat.encode_block(info, their_scale, values / their_scale))
        assert [*scale.view(np.uint8).tolist(), *quantised.view(np.uint8).tolist()] == theirs


def test_torchaos_mx_passes_the_checks_but_for_that_least_scale():
    failed = set()
    for check in written_checks("quantize", "standard"):
        case = check.case()
        if case.attrs.scaling == "mx" and check.dtype != "float16":
            answers = torchao_mx(case.tensors["X"], FORMATS[case.attrs.out_dtype], case.attrs.scale_rule)
            outputs = {
                slot: as_due(slot, each, case.outputs[slot]) for slot, each in zip(case.outputs, answers, strict=True)
            }
            if judge(case, outputs, Policy()).status != "passed":
                failed.add(check.recipe.name)
    assert failed == {"mxfp8_least_scale", "mxfp4_least_scale"}
