"""Attributes reach a function under PyTorch's names too."""

import inspect

import numpy as np
import pytest

from bf16check import CheckFailed, Client
from bf16check.client import pytorch_names
from bf16check.engine.ops import OPS

pytestmark = pytest.mark.filterwarnings("ignore::bf16check.UntestedWarning")


def softmax(x, dim=-1):
    wide = x.astype(np.float32)
    terms = np.exp(wide - wide.max(dim, keepdims=True))
    return (terms / terms.sum(dim, keepdims=True)).astype(x.dtype)


def test_a_softmax_that_ignores_dim_fails(client):
    assert client.check(softmax, "softmax", select="*.axis*,*.options_*").gaps == {}
    with pytest.raises(CheckFailed, match="wrong_variant in Out"):
        client.check(lambda x, dim=-1: softmax(x), "softmax", select="*.axis*")


def received(client, check, function):
    """What a function's parameters other than tensors hold in one check, or the reason for its skip."""
    seen = {}

    def spy(*args, **kwargs):
        bound = inspect.signature(function).bind(*args, **kwargs).arguments
        seen.update({name: value for name, value in bound.items() if name in kwargs or isinstance(value, dict)})

    spy.__signature__ = inspect.signature(function)
    [result] = client.check(spy, check.partition(".")[0], select=check, raises=False).results
    return result.reason if result.status == "skipped" else seen


UNEVEN = "PyTorch's `padding` cannot express paddings that differ between two sides"
IN_PYTORCH = [
    ("cast.widen", lambda x, dtype: 0, {"dtype": np.dtype("float32")}),
    ("cast.widen", lambda x, dtype="bfloat16": 0, {"dtype": "float32"}),
    ("concat.axis_2", lambda xs, dim=0: 0, {"dim": 2}),
    ("log_softmax.basic", lambda x, dim=None: 0, {"dim": -1}),
    ("reduce_sum.two_axes", lambda x, dim, keepdim: 0, {"dim": (1, 3), "keepdim": True}),
    ("reduce_mean.all", lambda x, dim=None, keepdim=False: 0, {"dim": (0, 1, 2), "keepdim": False}),
    ("reduce_max.last_axis", lambda x, dim=0: 0, {"dim": -1}),
    ("gelu.tanh", lambda x, approximate="none": 0, {"approximate": "tanh"}),
    ("gelu.basic", lambda x, approximate="tanh": 0, {"approximate": "none"}),
    ("leaky_relu.alpha", lambda x, negative_slope=0.01, inplace=False: 0, {"negative_slope": 0.2}),
    ("rms_norm.epsilon", lambda x, eps=1e-6: 0, {"eps": 0.5}),
    ("layer_norm.last_axes", lambda x, normalized_shape: 0, {"normalized_shape": (4, 5)}),
    ("conv2d_transpose.stride", lambda x, w, stride=1, padding=0: 0, {"stride": 2, "padding": 1}),
    ("conv2d_transpose.valid", lambda x, w, padding: 0, {"padding": (0, 0)}),
    (
        "conv2d_transpose.output_padding",
        lambda x, w, stride, padding, output_padding=0, dilation=(1, 1): 0,
        {"stride": (2, 2), "padding": (1, 1), "output_padding": (1, 0), "dilation": (1, 1)},
    ),
    ("conv2d_transpose.four_paddings", lambda x, w, padding=0: 0, UNEVEN),
    ("conv2d_transpose.four_paddings", lambda x, w, padding: 0, UNEVEN),
    ("conv2d_transpose.four_paddings", lambda x, w, paddings, padding=0: 0, {"paddings": [0, 1, 2, 3]}),
    (
        "pool2d.avg_inclusive",
        lambda x, pooling_type, kernel_size, padding=0, count_include_pad=False: 0,
        {"pooling_type": "avg", "kernel_size": (3, 3), "padding": 1, "count_include_pad": True},
    ),
    ("pool2d.avg_ones", lambda x, pooling_type, output_size: 0, {"pooling_type": "avg", "output_size": (1, 1)}),
    (
        "pool2d.max_adaptive",
        lambda x, pooling_type, kernel_size: 0,
        "PyTorch's `kernel_size` cannot express an adaptive pooling",
    ),
    ("lookup_table_v2.basic", lambda w, ids, padding_idx=None: 0, {"padding_idx": None}),
]
AS_RELEASED = [
    ("softmax.basic", lambda x, axis=None, dim=None: 0, {"axis": -1}),
    ("reduce_sum.last_axis", lambda x, dim: 0, {"dim": [-1]}),
    ("reduce_sum.all", lambda x, dim=None: 0, "the function does not take the attribute reduce_all"),
    ("reduce_sum.basic", lambda x, **kw: 0, {"kw": {"dim": [0], "keep_dim": False, "reduce_all": False}}),
    ("rms_norm.epsilon", lambda x, eps=0, **kw: 0, {"eps": 0.5, "kw": {"begin_norm_axis": 1, "epsilon": 0.5}}),
    ("gelu.tanh", lambda x, approximate=False: 0, {"approximate": True}),
    ("gelu.basic", lambda x, approximate: 0, {"approximate": False}),
    ("lookup_table_v2.basic", lambda w, ids, padding_idx: 0, {"padding_idx": -1}),
    ("conv2d_transpose.basic", lambda x, w, output_padding: 0, {"output_padding": []}),
    ("conv2d_transpose.basic", lambda x, w, strides, padding="VALID": 0, {"strides": [1, 1]}),
]


def test_each_name_has_pytorchs_meaning_and_released_names_keep_theirs(client):
    for check, function, due in IN_PYTORCH + AS_RELEASED:
        seen = received(client, check, function)
        assert seen == due, check
        if isinstance(due, dict):
            assert {name: type(value) for name, value in seen.items()} == {name: type(due[name]) for name in due}


def test_the_table_names_only_attributes_that_exist():
    for op, names in pytorch_names.ATTRIBUTES.items():
        assert {attribute for name in names for attribute in name.conveys} <= OPS[op].attributes.model_fields.keys()


def test_a_function_that_only_takes_one_int_for_both_axes_is_skipped_where_they_differ():
    def square_only(x, w, stride=1, padding=0, output_padding=0):
        return np.zeros(3 + output_padding)

    reason = received(Client(), "conv2d_transpose.output_padding", square_only)
    assert reason["output_padding"] == (1, 0)
    report = Client().check(square_only, "conv2d_transpose", select="*.output_padding", raises=False)
    assert [result.reason for result in report.skipped] == [
        "the function raised TypeError when `output_padding` was a tuple"
    ]


@pytest.mark.extras
def test_pytorchs_own_functions_understand_every_value(client):
    import torch
    from torch.nn import functional

    def conv2d(x, w, bias=None, stride=1, padding=0, dilation=1, groups=1):
        return functional.conv2d(x, w, bias, stride, padding, dilation, groups)

    def transposed(x, w, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
        return functional.conv_transpose2d(x, w, bias, stride, padding, output_padding, groups, dilation)

    def average(x, pooling_type, kernel_size, stride, padding, ceil_mode, count_include_pad):
        return functional.avg_pool2d(x, kernel_size, stride, padding, ceil_mode, count_include_pad)

    def layer_norm_backward(upstream, x, normalized_shape, weight, bias, eps):
        inputs = [each.requires_grad_() for each in (x, weight, bias)]
        return torch.autograd.grad(functional.layer_norm(x, normalized_shape, weight, bias, eps), inputs, upstream)

    def skipped_for(function, op, **keywords):
        report = client.check(function, op, dtype="float32", tensors="torch", **keywords)
        return {gap.name for gap in report.gaps if gap.skips}

    not_in_pytorch = {"paddings", "padding_algorithm", "data_format", "fuse_activation", "force_fp32_output"}
    assert skipped_for(conv2d, "conv2d") <= not_in_pytorch
    assert skipped_for(transposed, "conv2d_transpose") <= not_in_pytorch
    assert skipped_for(average, "pool2d", select="*.avg_*") == {"padding", "kernel_size", "data_format"}
    assert skipped_for(functional.layer_norm, "layer_norm") == set()
    assert skipped_for(layer_norm_backward, "layer_norm", direction="grad", select="*.last_axes.*") == set()
    assert skipped_for(functional.leaky_relu, "leaky_relu") == set()
    assert skipped_for(lambda x, dtype: x.to(dtype), "cast") == set()
