"""Ops as people write them from PyTorch's primitives, with every intermediate rounded, pass forward and by autograd."""

import math

import pytest

from bf16check import Client

pytestmark = pytest.mark.extras


def softmax(x, axis):
    terms = (x - x.amax(axis, keepdim=True)).exp()
    return terms / terms.sum(axis, keepdim=True)


def log_softmax(x, axis):
    shifted = x - x.amax(axis, keepdim=True)
    return shifted - shifted.exp().sum(axis, keepdim=True).log()


COMPOSITIONS = [
    ("softmax", softmax),
    ("log_softmax", log_softmax),
    ("gelu", lambda x: 0.5 * x * (1 + (x / math.sqrt(2)).erf())),
    ("hard_swish", lambda x: x * (x + 3).clamp(0, 6) / 6),
    ("hard_swish", lambda x: x * (x / 6 + 0.5).clamp(0, 1)),
    ("swish", lambda x, beta: x * (beta * x).sigmoid()),
]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize(("op", "function"), COMPOSITIONS)
def test_a_composition_passes(op, function, dtype):
    import torch

    def backward(upstream, x, **attrs):
        stated = {name: value for name, value in attrs.items() if name != "approximate"}
        if attrs.get("approximate"):
            raise NotImplementedError
        return torch.autograd.grad(function(x.requires_grad_(), **stated), x, upstream)

    assert Client().check(function, op, dtype=dtype, tensors="torch", acknowledge=["approximate"])
    assert Client().check(
        backward, op, dtype=dtype, tensors="torch", direction="grad", acknowledge=["NotImplementedError"]
    )
