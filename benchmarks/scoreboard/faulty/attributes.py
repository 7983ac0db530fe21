"""Attributes and optional inputs that are ignored or misread, and constant factors that are off."""

import numpy as np

from ..kernels import kernel, rows
from ..kernels.changes import misreading, storing, when, without
from ..zoo import fault, faults

VARIANT, SCALE = "wrong_variant", "scale_error"


def _times(factor, only=None):
    return storing(lambda values, _: values * np.float32(factor), only)


def _far_side_first(paddings):
    return paddings if len(paddings) == 2 else [paddings[index] for index in (1, 0, 3, 2)]


def _as_begins_then_ends(paddings):
    """The caller allocates the output, so only the offsets are misread: the second number is taken for the left."""
    if len(paddings) == 2:
        return paddings
    top, bottom, left, right = paddings
    return [top, bottom, bottom, left + right - bottom]


def _unbiased(m, x):
    mean, variance = rows.centred_moments(m, x)
    return mean, variance * (x.shape[1] / max(x.shape[1] - 1, 1))


def _mean_over(count):
    return kernel(
        rows.reduction(lambda m, x: m.total(x, 1) / count(x.shape[1]), lambda m, x: x * 0 + 1 / count(x.shape[1]))
    )


# fmt: off
FAULTS = [
    fault("gelu.always_tanh", VARIANT, "The tanh form for the erf form (tenstorrent/tt-metal#49498)",
          misreading(approximate=True)),
    fault("gelu.always_erf", VARIANT, "Ignores approximate", misreading(approximate=False)),
    fault("gelu.always_tanh.grad", VARIANT, "The tanh form's slope for both", misreading(approximate=True)),
    fault("fc.fused_gelu_is_tanh", VARIANT, "The fused gelu is the tanh form",
          misreading(activation_type=lambda name: "gelu_tanh" if name == "gelu" else name)),
    fault("conv2d.fused_gelu_is_tanh", VARIANT, "The fused gelu is the tanh form",
          misreading(fuse_activation=lambda name: "gelu_tanh" if name == "gelu" else name)),
    fault("fc.ignores_activation", VARIANT, "Has no epilogue", misreading(activation_type="")),
    fault("conv2d.ignores_activation.grad", VARIANT, "Leaves out the activation's slope",
          misreading(fuse_activation="")),
    fault("scale.bias_always_after", VARIANT, "Ignores bias_after_scale", misreading(bias_after_scale=True)),
    fault("pool2d.always_counts_padding", VARIANT, "Ignores exclusive", misreading(exclusive=False)),
    fault("pool2d.never_counts_padding.grad", VARIANT, "Always divides by real cells", misreading(exclusive=True)),
    fault("matmul.ignores_transpose_x", VARIANT, "A square X is never transposed", misreading(transpose_X=False)),
    fault("matmul.ignores_transpose_y.grad", VARIANT, "A square Y is never transposed", misreading(transpose_Y=False)),
    *faults("matmul.ignores_alpha matmul.ignores_alpha.grad", f"{VARIANT} {SCALE}", "Takes alpha for 1",
            misreading(alpha=1)),
    *faults("softmax.always_last_axis log_softmax.always_last_axis.grad elementwise_add.always_last_axis", VARIANT,
            "Ignores axis", misreading(axis=-1)),
    fault("leaky_relu.default_slope", VARIANT, "Uses a slope of 0.01, whatever alpha is", misreading(alpha=0.01)),
    fault("elu.ignores_alpha.grad", VARIANT, "Takes alpha for 1", misreading(alpha=1)),
    fault("swish.ignores_beta", VARIANT, "Takes beta for 1", misreading(beta=1)),
    fault("layer_norm.no_epsilon", VARIANT, "Takes epsilon for 0", misreading(epsilon=0)),
    fault("rms_norm.fixed_epsilon", VARIANT, "Uses 1e-5, whatever epsilon is", misreading(epsilon=1e-5)),
    fault("rms_norm.always_last_axis", VARIANT, "Without a Scale, ignores begin_norm_axis",
          when(lambda case: "Scale" not in case.inputs,
               lambda case: misreading(begin_norm_axis=len(case.inputs["X"].shape) - 1)(case))),
    fault("conv2d.padding_sides_swapped", VARIANT, "Pads the bottom by the top's amount, and so on",
          misreading(paddings=_far_side_first)),
    fault("conv2d_transpose.paddings_in_onnx_order", VARIANT, "Reads paddings as [top, left, bottom, right]",
          misreading(paddings=_as_begins_then_ends)),
    *faults("lookup_table.ignores_padding_idx lookup_table_v2.ignores_padding_idx.grad", VARIANT,
            "Treats the padding id as any other",
            when(lambda case: "W.rows" not in case.inputs, misreading(padding_idx=-1))),
    fault("scale.ignores_scale_tensor", f"{VARIANT} {SCALE}", "Uses the attribute though a ScaleTensor is given",
          without("ScaleTensor")),
    *faults("fc.ignores_bias conv2d_transpose.ignores_bias layer_norm.ignores_bias", None, "Never adds Bias",
            without("Bias")),
    fault("conv2d.ignores_residual", None, "Never adds ResidualData", without("ResidualData")),
    fault("rms_norm.ignores_scale.grad", None, "X's gradient leaves out Scale", without("Scale")),
    fault("reduce_mean.never_divides", SCALE, "Gives the sum", _mean_over(lambda count: 1)),
    fault("reduce_mean.never_divides.grad", SCALE, "Has the sum's gradient", _mean_over(lambda count: 1)),
    fault("reduce_mean.padded_count", f"{SCALE} padding_lanes", "Divides by the length rounded up to 8",
          _mean_over(lambda count: count + -count % 8)),
    fault("layer_norm.unbiased_variance", SCALE, "Divides by n - 1", kernel(rows.layer_norm(moments=_unbiased))),
    fault("rms_norm.sum_for_mean", SCALE, "Never divides the sum of squares",
          kernel(rows.rms_norm(moments=lambda m, x: (0, m.total(x * x, 1))))),
    fault("sqrt.no_half.grad", SCALE, "g / sqrt(x)", _times(2)),
    *faults("elementwise_sub.no_minus.grad elementwise_div.no_minus.grad", SCALE, "Y's gradient has the wrong sign",
            _times(-1, "Y@GRAD")),
    *faults("matmul.one_percent_high softmax.one_percent_high conv2d.one_percent_high.grad", SCALE,
            "A calibration factor of 1.01 was left in", _times(1.01)),
    fault("hard_swish.short_sixth.float32", SCALE, "Writes 1/6 as 0.1667", _times(0.1667 * 6)),
    fault("log_softmax.base_two", SCALE, "Stays in the base of exp2 and log2", _times(np.log2(np.e))),
]
# fmt: on
