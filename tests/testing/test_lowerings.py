"""What PyTorch computes for a reference, eagerly or in float32, lies within the intervals of its graph."""

import pytest
import torch

from bf16check.testing import assert_correct
from tests.testing.forms import fused, gradient_of, tensors
from tests.testing.references import REFERENCES

pytestmark = pytest.mark.extras


@pytest.mark.parametrize("name", REFERENCES)
def test_pytorch_passes_forward_and_backward(name):
    reference, *shapes = REFERENCES[name]
    for function in (reference, gradient_of(reference)):
        for dtype in (torch.bfloat16, torch.float32):
            args = tensors(shapes, dtype)
            assert_correct(function(*args), function, args)
        args = tensors(shapes, torch.float16)
        assert_correct(fused(function, args), function, args)
