"""Careful kernels. They differ in algebra, in order of summation and in what they round, and none may fail."""

from functools import partial

import numpy as np

from .kernels import PLAIN, curves, kernel, pointwise, products, rows, sums, windows
from .kernels.arithmetic import exp_by_exp2, times_reciprocal
from .kernels.changes import loading, storing
from .kernels.curves import activation
from .kernels.roundings import flush, nearest_in_range, round_and_flush
from .zoo import DTYPES, Specimen

SIXTEEN_BIT, WIDE_RANGE = ("bfloat16", "float16"), ("bfloat16", "float32")


def careful(variant, ops, description, run, dtypes=DTYPES, **fields):
    return [
        Specimen(name=f"{op}.{variant}", op=op, description=description, run=run, dtypes=dtypes, **fields)
        for op in ops.split()
    ]


def _ordered(variant, ops, description, add_up):
    return careful(variant, ops, description, kernel(add_up=add_up))


def _flushed(array):
    return array if array.dtype.name not in WIDE_RANGE else flush(array, array.dtype).astype(array.dtype)


def _flush_wide(values, dtype):
    return round_and_flush(values, dtype) if dtype.name in WIDE_RANGE else values


def _in_float64(form):
    def widened(m, t, attrs, g):
        return form(m, {slot: x.astype(np.float64) for slot, x in t.items()}, attrs, g)

    return widened


ORDERS = [
    *_ordered(
        "sequential",
        "reduce_sum softmax layer_norm matmul conv2d pool2d lookup_table sum",
        "Adds term after term",
        sums.sequential,
    ),
    *_ordered("backwards", "reduce_mean log_softmax mul conv2d_transpose sum", "Adds from the end", sums.backwards),
    *_ordered("pairwise", "reduce_sum rms_norm fc pool2d elementwise_add scale", "Adds in a tree", sums.pairwise),
    *_ordered("blocked", "reduce_mean matmul elementwise_sub", "Adds blocks of 64, then their sums", sums.blocked(64)),
    *_ordered("lanes", "reduce_sum softmax layer_norm mul elementwise_mul", "Adds in 32 lanes", sums.lanes(32)),
    *_ordered("split", "matmul conv2d reduce_sum", "Split-K in four float32 parts", sums.split(4)),
    *_ordered("atomic", "lookup_table_v2 sgd conv2d_transpose", "Adds in a random order", sums.shuffled),
    *_ordered("tensor_core", "matmul fc conv2d", "Truncates its float32 accumulator", sums.tensor_core),
    *_ordered("wide_sums", "reduce_mean rms_norm", "Adds in float64", sums.in_float64),
]

ROUNDINGS = [
    *careful(
        "plain",
        "cast concat relu relu6 abs leaky_relu elu mish reduce_max elementwise_div elementwise_min gelu matmul",
        "Computes the textbook form in float32 and rounds once",
        PLAIN,
    ),
    *careful(
        "eager",
        "scale sgd elementwise_mul elementwise_div reduce_mean softmax log_softmax rms_norm gelu sigmoid "
        "swish mish hard_swish elu leaky_relu tanh matmul fc conv2d conv2d_transpose pool2d",
        "Rounds every intermediate, constant and wider weight to the case's dtype, but sums in float32",
        kernel(rounding=nearest_in_range),
        SIXTEEN_BIT,
    ),
    *careful(
        "eager",
        "layer_norm",
        "The same. Its rounded sum puts the mean of a constant row a step off, which gives ±1 for 0",
        kernel(rounding=nearest_in_range),
        SIXTEEN_BIT,
        garbles="layer_norm.large_constant_rows*",
    ),
    *careful(
        "saved_output",
        "softmax log_softmax sigmoid tanh exp sqrt elu elementwise_div",
        "Takes its gradient from the rounded forward output",
        kernel(saves_output=True),
        directions=("grad",),
    ),
    *careful(
        "flushing",
        "cast elementwise_add elementwise_mul elementwise_max sqrt tanh softmax reduce_sum matmul rms_norm",
        "Flushes subnormal bfloat16 and float32 inputs and outputs",
        storing(_flush_wide, run=loading(_flushed)),
        WIDE_RANGE,
    ),
]

ALGEBRA = [
    *careful("exp2", "softmax log_softmax exp sigmoid swish", "exp(x) is exp2(x * log2(e))", kernel(exp=exp_by_exp2)),
    *careful(
        "reciprocal",
        "softmax reduce_mean pool2d layer_norm hard_swish",
        "Multiplies by the divisor's reciprocal",
        kernel(divide=times_reciprocal),
    ),
    *careful("online", "softmax", "Rescales a running sum by a running maximum", kernel(rows.softmax(rows.online))),
    *careful("online", "log_softmax", "Keeps a running maximum and sum", kernel(rows.log_softmax(rows.online))),
    *careful("logsumexp", "softmax", "The exp of log_softmax", kernel(rows.softmax(by_logarithm=True))),
    *careful(
        "expanded",
        "softmax",
        "Its gradient is g * y - y * sum(g * y)",
        kernel(rows.softmax(gradient=rows.softmax_gradient_expanded)),
        directions=("grad",),
    ),
    *careful("welford", "layer_norm", "Finds both moments in one pass", kernel(rows.layer_norm(moments=rows.welford))),
    *careful(
        "distributed",
        "layer_norm",
        "x * rstd - mean * rstd",
        kernel(rows.layer_norm(normalise=lambda x, mean, rstd: x * rstd - mean * rstd)),
    ),
    *careful(
        "power",
        "rms_norm",
        "Raises the mean square to -0.5",
        kernel(rows.rms_norm(inverse=lambda m, variance, epsilon: (variance + epsilon) ** -0.5)),
    ),
    *careful(
        "running",
        "reduce_mean",
        "Keeps a running mean",
        kernel(rows.reduction(lambda m, x: rows.welford(m, x)[0], rows.mean_slope)),
    ),
    *careful(
        "divided_terms",
        "reduce_mean",
        "Divides each term, then adds",
        kernel(rows.reduction(lambda m, x: m.total(x / x.shape[1], 1), rows.mean_slope)),
    ),
    *careful(
        "first_of_ties",
        "reduce_max",
        "The first largest element gets the gradient",
        kernel(rows.reduction(rows.row_maximum, rows.first_of_ties)),
    ),
    *careful(
        "last_of_ties",
        "pool2d",
        "A window's last largest cell gets the gradient",
        kernel(partial(windows.pool, winners=windows.last_largest)),
    ),
    *careful("halved_ties", "elementwise_max", "A tie halves the gradient", kernel(pointwise.choice(np.maximum, 0.5))),
    *careful(
        "squared_divisor",
        "elementwise_div",
        "Y's gradient is -g * x / y^2, in float64",
        kernel(
            _in_float64(pointwise.binary(lambda m, x, y: x / y, lambda m, x, y, g: (g / y, -g * x / (y * y)))),
        ),
    ),
    *careful(
        "erfc",
        "gelu",
        "erfc for the exact form, and a sigmoid for the tanh form",
        kernel(activation(curves.gelu_by_erfc, curves.gelu_tanh_by_sigmoid)),
    ),
    *careful("by_sign", "sigmoid", "Takes exp of -|x| only", kernel(activation(curves.sigmoid_by_sign))),
    *careful("by_tanh", "sigmoid", "(1 + tanh(x / 2)) / 2", kernel(activation(curves.sigmoid_by_tanh))),
    *careful(
        "by_tanh",
        "swish",
        "Its sigmoid is by tanh",
        kernel(activation(partial(curves.swish, sigmoid=curves.sigmoid_by_tanh))),
    ),
    *careful("by_sigmoid", "tanh", "2 sigmoid(2x) - 1", kernel(activation(curves.tanh_by_sigmoid))),
    *careful("scaled_first", "softmax", "Scales by log2(e), then shifts", kernel(rows.softmax(rows.scaled_first))),
    *careful("scaled_first", "log_softmax", "Scales by log2(e) first", kernel(rows.log_softmax(rows.scaled_first))),
    *careful("expm1", "tanh", "A quotient of expm1(-2|x|)", kernel(activation(curves.tanh_by_expm1))),
    *careful("division", "swish", "x / (1 + exp(-beta x))", kernel(activation(curves.swish_by_division))),
    *careful("one_exp", "mish", "A rational function of exp(x)", kernel(activation(curves.mish_by_one_exp))),
    *careful("ramp", "hard_swish", "x * clip(x / 6 + 1/2, 0, 1)", kernel(activation(curves.hard_swish_by_ramp))),
    *careful(
        "bias_first",
        "fc",
        "The accumulator starts at the bias",
        kernel(partial(products.fc, affine=products.bias_first), add_up=sums.sequential),
    ),
    *careful("scaled_rows", "sgd", "Scales rows, then adds them", kernel(partial(pointwise.sgd, scales_first=True))),
    *careful("fused", "scale", "One rounding for multiply and add", kernel(_in_float64(pointwise.scale))),
]

CORRECT = ORDERS + ROUNDINGS + ALGEBRA
