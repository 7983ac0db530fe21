"""Casts, quantisation and products of narrow floats. A product is dequantised first, so its sums are float32's."""

from ...floats.formats import FORMATS, NARROW_FORMATS
from ...floats.scaling import NVFP4_RANGE, SCALE_RULES, SCALINGS
from ..base import Unsupported
from ..cuda.program import Program
from ..cuda.tensor import Argument, Tensor
from .basics import as_dtype, combine, copy
from .launch import launch, teams_for
from .products import multiply_by_transposed

_READ_AS_THEY_ARE = ("bfloat16", "float16", "float32")


def _described(tensor: Tensor) -> Argument:
    narrow = FORMATS[tensor.dtype]
    nan = -1 if narrow.nan_pattern is None else narrow.nan_pattern
    return tensor, narrow.code_bits, narrow.fraction_bits, narrow.bias, narrow.largest_code, nan


def _blocks(matrix: Tensor, scaling: str) -> tuple[int, int, int, int]:
    (rows, columns), blocks = matrix.shape, SCALINGS[scaling]
    return rows, columns, min(blocks.height or rows, rows), min(blocks.width or columns, columns)


def cast(program: Program) -> None:
    x, out, saturate = program.inputs["X"], program.outputs["Out"], program.case.attrs.saturate
    if saturate and out.dtype not in NARROW_FORMATS:
        raise Unsupported(f"The cupy backend saturates only to the narrow formats, and not to {out.dtype}.")
    if x.dtype in NARROW_FORMATS:
        wide = out if out.dtype in _READ_AS_THEY_ARE else program.scratch(x.shape)
        launch(program, "narrow.widen", _described(x), wide, count=x.size)
        x = wide
    if out.dtype in NARROW_FORMATS:
        x = x if x.dtype in _READ_AS_THEY_ARE else as_dtype(program, x, "float64")
        launch(program, "narrow.narrow", x, saturate, _described(out), count=out.size)
    elif x is not out:
        copy(program, x, out)


def _largest_in_blocks(program: Program, x: Tensor, scaling: str) -> Tensor:
    amax, blocks = program.scratch(SCALINGS[scaling].scale_shape(x.shape)), _blocks(x, scaling)
    teams = teams_for(blocks[2] * blocks[3])
    launch(program, "narrow.largest_in_blocks", x, blocks, amax, count=amax.size, teams=teams)
    return amax


def quantize(program: Program) -> None:
    attrs, x = program.case.attrs, program.inputs["X"]
    out, scales, outer = (program.outputs["Out"], program.outputs["Scale"], program.outputs.get("GlobalScale"))
    amax = _largest_in_blocks(program, x, attrs.scaling)
    if outer:
        whole = _largest_in_blocks(program, amax, "tensor")
        launch(program, "narrow.quotient_scales", whole, None, NVFP4_RANGE, _described(outer), count=1)
    if attrs.scaling == "mx":
        rule = SCALE_RULES.index(attrs.scale_rule)
        launch(program, "narrow.power_of_two_scales", amax, _described(out), rule, _described(scales), count=amax.size)
    else:
        largest = FORMATS[out.dtype].largest
        launch(program, "narrow.quotient_scales", amax, outer, largest, _described(scales), count=amax.size)
    arguments = x, _blocks(x, attrs.scaling), _described(scales), outer, _described(out)
    launch(program, "narrow.quantize", *arguments, count=out.size)


def _dequantize(program: Program, matrix: str, scaling: str, out: Tensor, suffix: str = "") -> Tensor:
    x, scales, outer = (
        program.inputs[matrix],
        program.inputs[f"Scale{suffix}"],
        program.inputs.get(f"GlobalScale{suffix}"),
    )
    launch(
        program, "narrow.dequantize", _described(x), _blocks(x, scaling), _described(scales), outer, out, count=x.size
    )
    return out


def dequantize(program: Program) -> None:
    _dequantize(program, "X", program.case.attrs.scaling, program.outputs["Out"])


def scaled_matmul(program: Program) -> None:
    attrs, out, bias = program.case.attrs, program.outputs["Out"], program.inputs.get("Bias")
    x, y = (
        _dequantize(program, slot, scaling, program.scratch(program.inputs[slot].shape), slot)
        for slot, scaling in (("X", attrs.scaling_X), ("Y", attrs.scaling_Y))
    )
    product = program.scratch(out.shape) if bias else out
    multiply_by_transposed(program, x, y, product)
    if bias:
        combine(program, "elementwise_add", product, bias, out)
