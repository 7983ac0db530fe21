"""Ops as people write them from PyTorch's primitives, with every intermediate rounded, pass forward and by autograd."""

import math

import pytest

from bf16check import Client
from tests.checks import written_checks

pytestmark = pytest.mark.extras


def peak(x, axis, detaches):
    return (x.detach() if detaches else x).amax(axis, keepdim=True)


def softmax(x, axis, detaches=True):
    terms = (x - peak(x, axis, detaches)).exp()
    return terms / terms.sum(axis, keepdim=True)


def log_softmax(x, axis, detaches=True):
    shifted = x - peak(x, axis, detaches)
    return shifted - shifted.exp().sum(axis, keepdim=True).log()


COMPOSITIONS = [
    ("softmax", softmax),
    ("log_softmax", log_softmax),
    ("gelu", lambda x: 0.5 * x * (1 + (x / math.sqrt(2)).erf())),
    ("hard_swish", lambda x: x * (x + 3).clamp(0, 6) / 6),
    ("hard_swish", lambda x: x * (x / 6 + 0.5).clamp(0, 1)),
    ("tanh", lambda x: x.tanh()),
    ("sigmoid", lambda x: x.sigmoid()),
    ("swish", lambda x, beta: x * (beta * x).sigmoid()),
]


def check(function, op, dtype, **keywords):
    """Runs the written checks, and the generated ones in which a rounded intermediate costs most."""
    recipes = {each.name.split(".")[1] for each in written_checks(op, "standard", dtype)}
    select = ",".join(f"{op}.{recipe}*" for recipe in (*recipes, "single_row_", "values_", "columns_1025"))
    return Client().check(function, op, dtype=dtype, tensors="torch", select=select, **keywords)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize(("op", "function"), COMPOSITIONS)
def test_a_composition_passes(op, function, dtype):
    import torch

    def backward(upstream, x, **attrs):
        stated = {name: value for name, value in attrs.items() if name != "approximate"}
        if attrs.get("approximate"):
            raise NotImplementedError
        return torch.autograd.grad(function(x.requires_grad_(), **stated), x, upstream)

    assert check(function, op, dtype, acknowledge=["approximate"])
    assert check(backward, op, dtype, direction="grad", acknowledge=["NotImplementedError"])


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize(("op", "function"), COMPOSITIONS[:2])
def test_a_gradient_through_the_maximum_never_fails_but_its_noise_may_be_unproven(op, function, dtype):
    """The maximum gets the row's sum of gradients: zero, but for roundings that in bfloat16 reach 5 for 1."""
    import torch

    def backward(upstream, x, axis):
        return torch.autograd.grad(function(x.requires_grad_(), axis, detaches=False), x, upstream)

    report = check(backward, op, dtype, direction="grad", raises=False)
    assert {result.status for result in report.failures} == ({"inconclusive"} if dtype == "bfloat16" else set())
    for result in report.failures:
        largest = Client().inputs(result.check)["X"].astype("float32")
        is_peak = largest == largest.max(result.attrs["axis"], keepdims=True)
        assert all(is_peak[tuple(element.index)] for element in result.outputs[0].worst)
