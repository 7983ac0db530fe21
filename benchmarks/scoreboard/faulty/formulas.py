"""Wrong formulas: missing terms, careless algebra and crude approximations. Few have a finding kind."""

from functools import partial

import numpy as np

from ..kernels import PLAIN, curves, kernel, pointwise, products, rows, windows
from ..kernels.changes import loading, misreading, when, without
from ..kernels.curves import activation
from ..zoo import fault, faults


def _curve(value=None, slope=None):
    return kernel(activation(lambda m, x, p: (value and value(m, x, p), slope and slope(m, x, p))))


def _gate(m, x):
    return curves.sigmoid(m, x)[0]


def _one_pass(m, x):
    mean = m.mean(x, 1)
    return mean, np.maximum(m.mean(x * x, 1) - mean * mean, 0)


def _padded_variance(m, x):
    mean, variance = rows.centred_moments(m, x)
    spare = (1 << (x.shape[1] - 1).bit_length()) - x.shape[1]
    return mean, variance + mean * mean * (spare / x.shape[1])


def _small_variance_dropped(m, x):
    mean, variance = rows.centred_moments(m, x)
    return mean, np.where(variance < 1e-6, 0, variance)


def _padded_logits(m, x):
    shifted, total = rows.two_pass(m, np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % 8)]))
    return shifted[..., : x.shape[-1]], total


def _exp_by_bits(m, x, _):
    """The integer part goes to the exponent, and the rest straight to the mantissa."""
    power = x * np.float32(np.log2(np.e))
    whole = np.floor(power)
    return np.where(np.isfinite(power), np.exp2(whole) * (1 + power - whole), np.exp(x))


def _tanh_by_fraction(m, x, _):
    x = np.clip(x, -3, 3)
    return x * (27 + x * x) / (27 + 9 * x * x)


def _added_after_activation(slot, shaped):
    def run(case):
        ((name, y),) = without(slot)(case).items()
        return {name: y + shaped(case.tensors[slot].astype(np.float32))}

    return when(lambda case: slot in case.inputs, run)


def _whole_window(axis):
    return np.full(axis.positions, axis.kernel) if axis.counts_padding else axis.divisors


def _floored_ends(axis):
    ends = np.maximum((np.arange(axis.positions) + 1) * axis.cells // axis.positions, axis.starts + 1)
    return axis.ends if axis.stride else ends


def _bias_in_each_half(m, x, weights, bias):
    return m.dot(x, weights) + bias * (2 if len(weights) >= 512 else 1)


def _first_sample_only(case):
    first = loading(lambda g: g * (np.arange(len(g)) == 0)[:, None, None, None].astype(g.dtype), "Output@GRAD")(case)
    return PLAIN(case) | {slot: y for slot, y in first.items() if slot == "Filter@GRAD"}


def _rows_by_position(case):
    return loading(lambda ids: np.arange(len(ids)) % len(case.tensors["Param"]), "Grad.rows")(case)


# fmt: off
FAULTS = [
    *faults("layer_norm.one_pass_variance layer_norm.one_pass_variance.float16 layer_norm.one_pass_variance.float32",
            "cancellation", "E[x^2] - E[x]^2 cancels (tracel-ai/burn#5607)",
            kernel(rows.layer_norm(moments=_one_pass))),
    fault("reduce_max.nothing_for_ties.grad", "tie_shares", "Only a strictly largest element gets the gradient",
          kernel(rows.reduction(rows.row_maximum, lambda m, x: rows.shared_among_ties(m, x) == 1))),
    fault("reduce_max.all_for_each_tie.grad", "tie_shares", "Every largest element gets the whole gradient",
          kernel(rows.reduction(rows.row_maximum, lambda m, x: x == rows.row_maximum(m, x)))),
    fault("layer_norm.padding_in_variance", "padding_lanes", "Masked lanes add mean^2 each (triton-lang/triton#9838)",
          kernel(rows.layer_norm(moments=_padded_variance))),
    fault("layer_norm.small_variance_dropped", None, "A variance below 1e-6 counts as 0 (pytorch/pytorch#190491)",
          kernel(rows.layer_norm(moments=_small_variance_dropped))),
    fault("layer_norm.epsilon_outside_root", None, "Divides by sqrt(variance) + epsilon",
          kernel(rows.layer_norm(inverse=lambda m, variance, epsilon: 1 / (np.sqrt(variance) + epsilon)))),
    fault("rms_norm.epsilon_as_floor", None, "Takes max(mean square, epsilon) for their sum",
          kernel(rows.rms_norm(inverse=lambda m, variance, epsilon: np.maximum(variance, epsilon) ** -0.5))),
    fault("rms_norm.subtracts_mean", None, "Is a layer_norm", kernel(rows.layer_norm())),
    fault("rms_norm.scale_plus_one", None, "Multiplies by 1 + Scale",
          loading(lambda scale: 1 + scale.astype(np.float32), "Scale")),
    fault("layer_norm.no_mean_term.grad", None, "Treats the mean as a constant",
          kernel(rows.layer_norm(centres=False))),
    fault("rms_norm.no_variance_term.grad", None, "Treats the mean square as a constant",
          kernel(rows.rms_norm(gradient=lambda m, weighted, *_: weighted))),
    fault("softmax.online_without_rescaling", None, "The running sum stays as it is when the maximum grows",
          kernel(rows.softmax(partial(rows.online, rescales=False)))),
    fault("softmax.padding_in_denominator", "padding_lanes", "Masked lanes load 0, not -inf",
          kernel(rows.softmax(_padded_logits))),
    fault("softmax.guarded_denominator.float32", None, "Adds 1e-5 to the denominator",
          kernel(divide=lambda x, y: x / (y + 1e-5))),
    fault("softmax.diagonal_only.grad", None, "g * y * (1 - y)",
          kernel(rows.softmax(gradient=lambda m, y, g: g * y * (1 - y)))),
    fault("log_softmax.no_exp.grad", None, "g - y * sum(g)",
          kernel(rows.log_softmax(gradient=lambda m, y, g: g - y * m.total(g, -1)))),
    fault("gelu.sigmoid_form", None, "x * sigmoid(1.702 x)", _curve(lambda m, x, _: x * _gate(m, 1.702 * x))),
    fault("gelu.mistyped_cubic.float16", None, "0.044715 is written 0.04715",
          kernel(activation(curves.gelu_by_erf, partial(curves.gelu_by_tanh, cubic=0.04715)))),
    fault("gelu.no_density_term.grad", None, "The slope is the gate alone",
          _curve(slope=lambda m, x, _: 0.5 + 0.5 * curves.erf(x * curves.ROOT_HALF))),
    fault("exp.linear_mantissa", None, "Builds the float's bits from x, up to 6% off", _curve(_exp_by_bits)),
    fault("tanh.short_fraction", None, "A rational approximation that is 2% off", _curve(_tanh_by_fraction)),
    fault("sigmoid.cut_off", None, "Gives 0 below -10",
          _curve(lambda m, x, _: np.where(x < -10, 0, _gate(m, x)))),
    fault("sigmoid.input_for_output.grad", None, "x * (1 - x)", _curve(slope=lambda m, x, _: x * (1 - x))),
    fault("swish.no_inner_beta.grad", None, "The chain rule leaves out beta",
          _curve(slope=lambda m, x, beta: (s := _gate(m, beta * x)) + x * s * (1 - s))),
    fault("mish.low_threshold.float16", None, "softplus(x) is taken for x from 2 on",
          _curve(lambda m, x, _: x * np.tanh(np.where(x > 2, x, np.log1p(np.exp(x)))))),
    fault("hard_swish.slope_of_a_fifth", None, "Uses the hard sigmoid 0.2 x + 0.5",
          _curve(lambda m, x, _: x * np.clip(0.2 * x + 0.5, 0, 1))),
    fault("relu6.no_upper_mask.grad", None, "Has relu's gradient", _curve(slope=lambda m, x, _: x > 0)),
    fault("abs.no_sign.grad", None, "Passes the gradient through", _curve(slope=lambda m, x, _: np.ones_like(x))),
    fault("leaky_relu.by_maximum", None, "max(x, alpha x), which is wrong for alpha above 1",
          _curve(lambda m, x, alpha: np.maximum(x, alpha * x))),
    fault("elementwise_max.compares_bits", None, "Compares as integers, so two negatives are in the wrong order",
          kernel(pointwise.binary(lambda m, x, y: np.where((x < 0) & (y < 0), np.minimum(x, y), np.maximum(x, y))))),
    fault("elementwise_sub.swaps_when_broadcasting", "scale_error", "Puts the larger operand first",
          when(lambda case: case.inputs["X"].size < case.inputs["Y"].size,
               kernel(pointwise.binary(lambda m, x, y: y - x)))),
    fault("elementwise_mul.swapped_operands.grad", None, "Each gradient uses its own operand",
          kernel(pointwise.binary(None, lambda m, x, y, g: (g * x, g * y)))),
    fault("elementwise_div.divisor_not_squared.grad", None, "-g * x / y",
          kernel(pointwise.binary(None, lambda m, x, y, g: (g / y, -g * x / y)))),
    fault("reduce_max.first_element.grad", None, "The saved index is always 0",
          kernel(rows.reduction(None, lambda m, x: np.indices(x.shape)[1] == 0))),
    fault("fc.bias_after_activation", None, "Activates, then adds Bias",
          _added_after_activation("Bias", lambda bias: bias)),
    fault("fc.bias_in_each_split", None, "Both halves of a split-K add Bias",
          kernel(partial(products.fc, affine=_bias_in_each_half))),
    fault("conv2d.residual_after_activation", None, "Activates, then adds ResidualData",
          _added_after_activation("ResidualData", lambda residual: residual)),
    fault("conv2d.first_sample_only.grad", None, "The filter's gradient is not summed over the batch",
          _first_sample_only),
    fault("conv2d.relu6_unbounded", "wrong_variant", "A fused relu6 is a relu",
          misreading(fuse_activation=lambda name: "relu" if name == "relu6" else name)),
    fault("pool2d.counts_overhang", "wrong_variant", "The divisor counts a ceil_mode overhang (apple/coremltools#2844)",
          kernel(partial(windows.pool, divisors=_whole_window))),
    fault("pool2d.adaptive_ends_floored", None, "Adaptive windows end at the floor, and never overlap",
          kernel(partial(windows.pool, cells=lambda axis: windows.pooled_cells(axis, _floored_ends(axis)),
                         divisors=lambda axis: axis.divisors - (axis.ends - _floored_ends(axis))))),
    fault("sgd.ascends", None, "Adds the step", loading(lambda rate: -rate, "LearningRate")),
    fault("sgd.ignores_row_ids", None, "Sparse row i updates row i",
          when(lambda case: "Grad.rows" in case.inputs and "Param.rows" not in case.inputs, _rows_by_position)),
]
# fmt: on
