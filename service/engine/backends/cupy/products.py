"""matmul, mul and fc, through cuBLAS with float32 sums."""

import math
from dataclasses import replace
from typing import NamedTuple

from ...devices.requirements import unmet_by_card
from ...ops.geometry.products import Product, plan_flattened, plan_matmul
from ...tensors.specs import Shape
from ..base import Unsupported
from ..cuda.card import Gemm, Matrices
from ..cuda.program import Program
from ..cuda.tensor import Tensor
from .basics import as_dtype, copy, sum_to
from .elementwise import ActivationKernel
from .fusion import Fusion


class _Stack(NamedTuple):
    """A dense stack of row-major matrices, each of which takes part as it is or transposed."""

    tensor: Tensor
    is_transposed: bool = False

    @property
    def transposed(self) -> "_Stack":
        return _Stack(self.tensor, not self.is_transposed)

    @property
    def matrix_shape(self) -> Shape:
        return self.tensor.shape[:-3:-1] if self.is_transposed else self.tensor.shape[-2:]


def _for_blas(program: Program, stack: _Stack, batch: Shape, dtype: str) -> Matrices:
    """Takes a stack of matrices, and gives it as BLAS takes a batch in this dtype.

    BLAS has one stride for the batch, so a stack that is broadcast along some axes only is written out.
    """
    tensor, (rows, columns) = stack.tensor, stack.tensor.shape[-2:]
    count = math.prod(tensor.shape[:-2])
    if count in (1, math.prod(batch)):
        tensor = as_dtype(program, tensor, dtype)
    else:
        source, tensor = tensor, program.scratch((*batch, rows, columns), dtype)
        copy(program, source.broadcast_to(tensor.shape), tensor)
    batch_stride = rows * columns if count > 1 else 0
    return Matrices(tensor.address, dtype, columns, batch_stride, stack.is_transposed)


def _multiply(program: Program, left: _Stack, right: _Stack, batch: Shape, alpha: float, out: Tensor) -> None:
    """Adds the steps for `out = alpha * left @ right`. Where its batch is smaller, the products are summed into it."""
    (m, k), n, batches = left.matrix_shape, right.matrix_shape[1], math.prod(batch)
    if 0 in (m, n, k, batches):
        program.zero(out)
        return
    if max(m, n, k, batches) >= 2**31:
        raise Unsupported(f"cuBLAS takes dimensions below 2^31, and this product has {max(m, n, k, batches)}.")
    # cuBLAS takes two operands of one dtype, and gives that dtype or float32. Widening is exact.
    dtype = left.tensor.dtype if left.tensor.dtype == right.tensor.dtype else "float32"
    if unmet := unmet_by_card(dtype, program.card.gpu):
        raise Unsupported(f"In cuBLAS, {unmet}")
    is_direct = out.size == batches * m * n and out.dtype in (dtype, "float32")
    result = out if is_direct else program.scratch((*batch, m, n))
    # BLAS sees each row-major matrix transposed, so it is asked for right^T left^T.
    operands = _for_blas(program, right, batch, dtype), _for_blas(program, left, batch, dtype)
    gemm = Gemm(n, m, k, alpha, *operands, Matrices(result.address, result.dtype, n, m * n), batches)
    program.add(f"cublasGemmStridedBatchedEx in {dtype}", program.card.gemm(gemm))
    if not is_direct:
        sum_to(program, result, (1,) * (len(result.shape) - len(out.shape)) + out.shape, out)


def _product(program: Program, plan: Product, slots: tuple[str, str], alpha: float = 1, activation: str = "") -> None:
    if len(plan.y_shape) == 2 and not plan.transpose_x:
        # One tall product in place of a batch, so that the gradient of Y needs no copy for each matrix.
        rows = math.prod(plan.batch) * plan.m
        plan = replace(plan, batch=(), m=rows, x_shape=(rows, plan.k))
    x = _Stack(program.inputs[slots[0]].reshape(plan.x_shape), plan.transpose_x)
    y = _Stack(program.inputs[slots[1]].reshape(plan.y_shape), plan.transpose_y)
    shape = (*plan.batch, plan.m, plan.n)

    def multiply(left: _Stack, right: _Stack, out: Tensor) -> None:
        _multiply(program, left, right, plan.batch, alpha, out)

    fusion = Fusion(program, lambda out: multiply(x, y, out), {"Bias": (1, plan.n)}, ActivationKernel(activation))
    if not program.is_gradient:
        fusion.forward(program.outputs["Out"].reshape(shape))
        return
    upstream = _Stack(fusion.backward(program.inputs["Out@GRAD"].reshape(shape)))
    for slot, operand, (left, right) in zip(
        slots, (x, y), ((upstream, y.transposed), (x.transposed, upstream)), strict=True
    ):
        if gradient := program.gradient(slot):
            factors = (right.transposed, left.transposed) if operand.is_transposed else (left, right)
            multiply(*factors, gradient.reshape(operand.tensor.shape))


def matmul(program: Program) -> None:
    attrs, x, y = program.case.attrs, program.inputs["X"], program.inputs["Y"]
    _product(program, plan_matmul(x.shape, y.shape, attrs.transpose_X, attrs.transpose_Y), ("X", "Y"), attrs.alpha)


def mul(program: Program) -> None:
    attrs, slots, x, y = program.case.attrs, ("X", "Y"), program.inputs["X"], program.inputs["Y"]
    _product(program, plan_flattened(x.shape, y.shape, attrs.x_num_col_dims, attrs.y_num_col_dims, slots), slots)


def fc(program: Program) -> None:
    attrs, slots, x, weights = program.case.attrs, ("Input", "W"), program.inputs["Input"], program.inputs["W"]
    plan = plan_flattened(x.shape, weights.shape, attrs.in_num_col_dims, 1, slots)
    _product(program, plan, slots, activation=attrs.activation_type)


def multiply_by_transposed(program: Program, x: Tensor, y: Tensor, out: Tensor) -> None:
    _multiply(program, _Stack(x), _Stack(y, is_transposed=True), (), 1.0, out)
