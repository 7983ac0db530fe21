"""Steps that many ops are made of: copies, casts, additions and reductions."""

import math
from collections.abc import Sequence

from ...tensors.specs import Shape
from ..cuda.program import Program
from ..cuda.tensor import Argument, Tensor, layout, view
from .launch import WIDE, Teams, launch, teams_for

_KERNEL_FLOATS = {"bfloat16", "float16", "float32"}


def copy(program: Program, source: Tensor, target: Tensor) -> None:
    """Adds a copy between any two layouts of one shape. It rounds once where the dtypes differ."""
    is_float_cast = source.dtype != target.dtype and {source.dtype, target.dtype} <= _KERNEL_FLOATS
    if is_float_cast and all(each.is_dense and each.address % 32 == 0 for each in (source, target)):
        launch(program, "cast.cast_floats", source, target, count=target.size, per_thread=WIDE)
    else:
        launch(program, "cast.cast_any", view(source), view(target), count=target.size)


def as_dtype(program: Program, tensor: Tensor, dtype: str) -> Tensor:
    """Takes a dense tensor, and gives it in this dtype: itself, or a copy."""
    if tensor.dtype == dtype:
        return tensor
    copy(program, tensor, converted := program.scratch(tensor.shape, dtype))
    return converted


def combine(program: Program, op: str, x: Tensor, y: Tensor, out: Tensor) -> None:
    """Adds a step for one of the elementwise ops. `x` and `y` broadcast to `out`, which may be one of them."""
    operands = view(x.broadcast_to(out.shape)), view(y.broadcast_to(out.shape))
    launch(program, f"elementwise.{op}", *operands, out, count=out.size)


def add_up(program: Program, terms: Sequence[Tensor], out: Tensor) -> None:
    """Adds the steps that sum the terms into `out`. The running sum stays in float32."""
    total, *others = terms
    if not others:
        copy(program, total, out)
    for number, term in enumerate(others, 1):
        if number == len(others):
            target = out
        elif number == 1:
            target = program.scratch(out.shape)
        combine(program, "elementwise_add", total, term, target)
        total = target


def reduction(x: Tensor, axes: Sequence[int]) -> tuple[tuple[Argument, ...], Teams]:
    """The first arguments of a kernel of reduce.cu, and its teams."""
    kept, reduced = x.select(axis for axis in range(len(x.shape)) if axis not in axes), x.select(axes)
    adjacent = math.prod(x.shape[max((axis for axis in axes if x.shape[axis] > 1), default=-1) + 1 :])
    return (x, layout(kept), layout(reduced), reduced.size), teams_for(reduced.size, adjacent)


def sum_over(program: Program, x: Tensor, axes: Sequence[int], out: Tensor, divisor: int = 1) -> None:
    arguments, teams = reduction(x, axes)
    launch(program, "reduce.reduce_sum", *arguments, float(divisor), out, count=out.size, teams=teams)


def sum_to(program: Program, x: Tensor, shape: Shape, out: Tensor) -> None:
    """Undoes broadcasting from `shape`, which has the rank of `x`. `out` is dense, in any shape of that size."""
    sum_over(program, x, [axis for axis, length in enumerate(shape) if length != x.shape[axis]], out)
