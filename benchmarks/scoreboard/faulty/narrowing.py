"""Values that are narrowed in the wrong way, or at the wrong place."""

import numpy as np
from ml_dtypes import bfloat16

from bf16check.engine.verdict.policy import Policy

from ..kernels import kernel, roundings
from ..kernels.changes import loading, storing, when
from ..kernels.roundings import add_and_drop, flush, nearest, round_and_flush, saturate, tf32, truncate
from ..zoo import fault, faults

TRUNCATING, TIES_AWAY, SATURATING = storing(truncate), storing(roundings.ties_away), storing(saturate)
FLUSHING, PRESERVE, SINGLE = storing(round_and_flush), Policy(subnormals="preserve"), Policy(require="single")


def _from(*dtypes):
    return lambda case: case.inputs["X"].dtype in dtypes


def _narrowing_float32(change):
    return when(lambda case: _from("float32")(case) and case.attrs.out_dtype == "bfloat16", storing(change))


def _through(dtype):
    return lambda values, *_: nearest(values, dtype)


def _multiplying(narrow):
    return kernel(product=lambda x, y: narrow(x) @ narrow(y))


def _nearest_even_without_nan_guard(values, dtype):
    return add_and_drop(values, 0x7FFF + (values.view(np.uint32) >> 16 & 1), guards_nan=False)


def _overflow_early(values, dtype):
    return np.where(np.abs(values.astype(np.float64)) > 65504, values * np.float32(np.inf), values)


# fmt: off
FAULTS = [
    fault("cast.truncates", "truncation", "Drops the low half of a float32 (tenstorrent/tt-metal#19882)",
          _narrowing_float32(truncate)),
    fault("cast.truncates_integers", "truncation", "259 becomes 258 (tile-ai/tilelang#2483)",
          when(_from("int32", "int64"), TRUNCATING)),
    *faults("elementwise_add.truncates elementwise_mul.truncates elementwise_div.truncates scale.truncates "
           "sum.truncates reduce_sum.truncates softmax.truncates gelu.truncates exp.truncates layer_norm.truncates "
           "rms_norm.truncates matmul.truncates conv2d.truncates pool2d.truncates sgd.truncates tanh.truncates.grad "
           "fc.truncates.grad sigmoid.truncates.float16",
           "truncation", "Stores its float32 result by dropping the low bits", TRUNCATING),
    *faults("cast.ties_away elementwise_add.ties_away elementwise_mul.ties_away.float16 reduce_sum.ties_away "
           "matmul.ties_away", "ties_away", "Rounds by adding half a step and dropping the rest", TIES_AWAY),
    fault("cast.ties_toward_zero", None, "Adds 0x7fff but forgets the last kept bit",
          _narrowing_float32(lambda values, _: add_and_drop(values, 0x7FFF))),
    fault("cast.rounds_to_odd", None, "Sets the last kept bit whenever a dropped bit is set",
          _narrowing_float32(lambda values, _: add_and_drop(
              values, np.uint32(0xFFFF) * (~values.view(np.uint32) >> 16 & 1)))),
    fault("elementwise_sub.stochastic", None, "Stochastic rounding was left on", storing(roundings.stochastic)),
    fault("cast.float64_through_float32", "double_rounding", "Rounds a float64 twice (halide/Halide#8906)",
          when(_from("float64"), storing(_through(np.float32)))),
    fault("cast.integers_through_float32", "double_rounding", "Converts an integer to float32 first",
          when(_from("int32", "int64"), storing(_through(np.float32)))),
    fault("cast.float64_through_float32.float16", "double_rounding", "Has no direct way from float64 to float16",
          when(_from("float64"), storing(_through(np.float32)))),
    fault("cast.nan_truncated", "nan_lost", "A NaN's payload is rounded like a number (dotnet/runtime#130583)",
          _narrowing_float32(_nearest_even_without_nan_guard)),
    fault("cast.overflows_early.float16", None, "65505 becomes infinity (PaddlePaddle/Paddle#73710)",
          when(lambda case: case.attrs.out_dtype == "float16", storing(_overflow_early))),
    fault("cast.rounds_to_integer", None, "Rounds to the nearest integer where it should truncate",
          when(lambda case: case.attrs.out_dtype.startswith("int"), loading(np.rint))),
    *faults("cast.through_float16 elementwise_mul.through_float16 swish.through_float16 matmul.through_float16 "
           "conv2d.through_float16 reduce_sum.through_float16 softmax.through_float16.grad",
           "float16_intermediate", "Writes its result to a float16 buffer first", storing(_through(np.float16))),
    *faults("elementwise_add.float16_inputs fc.float16_inputs layer_norm.float16_inputs",
           "float16_intermediate", "Reuses the float16 kernel, converting its inputs", loading(_through(np.float16))),
    fault("rms_norm.float16_squares.float16", "float16_intermediate",
          "Squares and their sum overflow float16 (nntrainer/nntrainer#3935)", kernel(rounding=nearest)),
    fault("reduce_mean.float16_total.float16", "float16_intermediate", "Rounds the sum to float16 before dividing",
          kernel(rounding=nearest)),
    fault("matmul.float16_before_alpha.float16", "float16_intermediate",
          "The product overflows float16 before alpha shrinks it", kernel(rounding=nearest)),
    *faults("matmul.tf32.float32 conv2d.tf32.float32 fc.tf32.float32.grad conv2d_transpose.tf32.float32",
           "reduced_precision_inputs", "Multiplies operands rounded to TF32", _multiplying(tf32)),
    fault("mul.tf32_truncated.float32", "reduced_precision_inputs", "The tensor core ignores 13 low bits",
          _multiplying(lambda x: add_and_drop(x, 0, dropped_bits=13))),
    *faults("matmul.bfloat16_operands.float32 conv2d.bfloat16_operands.float32.grad", "reduced_precision_inputs",
           "A fast-math mode rounds the operands to bfloat16", _multiplying(_through(bfloat16))),
    fault("cast.flushes", "flush_to_zero", "2^-127 becomes 0 (JuliaMath/BFloat16s.jl#125)", FLUSHING, policy=PRESERVE),
    fault("elementwise_mul.flushes", "flush_to_zero", "Flushes subnormal products", FLUSHING, policy=PRESERVE),
    fault("exp.flushes.float32", "flush_to_zero", "Flushes subnormal results", FLUSHING, policy=PRESERVE),
    *faults("sqrt.flushes_inputs matmul.flushes_inputs", "flush_to_zero", "Reads subnormals as zero",
           loading(lambda x: flush(x, x.dtype)), policy=PRESERVE),
    *faults("cast.flushes.float16 softmax.flushes.float16 elementwise_sub.flushes.float16 sigmoid.flushes.float16.grad",
           "flush_to_zero", "Flushes subnormal float16 results", FLUSHING),
    fault("matmul.flushes_inputs.float16", "flush_to_zero", "The matrix unit reads subnormal float16 as zero",
          loading(lambda x: flush(x, x.dtype))),
    *faults("cast.saturates cast.saturates.float16 elementwise_add.saturates.float16 elementwise_mul.saturates "
           "exp.saturates matmul.saturates.float16",
           "saturation", "Stores the largest finite value for infinity", SATURATING),
    *faults("softmax.rounds_every_step gelu.rounds_every_step", None,
           "Rounds its intermediates, where one rounding is required", kernel(rounding=nearest), policy=SINGLE),
    fault("matmul.narrow_float32_output", None, "A float32 output passes through bfloat16, where one rounding is due",
          storing(_through(bfloat16)), policy=SINGLE),
]
# fmt: on
