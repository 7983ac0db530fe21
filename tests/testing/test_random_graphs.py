"""No correct form of a random reference fails, and an output that is off by a tenth does not pass."""

import random

import pytest
import torch
import torch.nn.functional as F

from bf16check.testing import assert_correct
from tests.testing.forms import fused, gradient_of, tensors

pytestmark = pytest.mark.extras

# Each takes two square matrices of one dtype.
STEPS = [
    torch.add,
    torch.sub,
    torch.mul,
    torch.maximum,
    lambda x, y: x / (y.abs() + 0.5),
    lambda x, y: x @ y / 4,
    lambda x, y: torch.where(x > y, x * 0.3, y),
    lambda x, y: torch.cat([x[:, 5:], y[:, :5]], 1),
    lambda x, y: x.T + y[3],
    lambda x, y: (x.float() * y.float().cos() + 0.1).to(x.dtype),
    lambda x, y: x - y.mean(1, keepdim=True),
    lambda x, y: x * (y.square().mean(0) + 1e-3).rsqrt(),
    lambda x, y: x.softmax(1) + y.sigmoid(),
    lambda x, y: F.layer_norm(x, x.shape[1:], y[0]),
    lambda x, y: F.silu(x) * y,
    lambda x, y: F.gelu(x) - y.relu(),
    lambda x, y: x.tanh().exp() + y.amax(1, keepdim=True),
    lambda x, y: (x.abs() + 1).log() * y.sin(),
    lambda x, y: x.float().cumsum(1).to(x.dtype) / 4 + y.clamp(-1, 1),
]


def random_reference(draw):
    program = [(draw.choice(STEPS), draw.randrange(3 + step)) for step in range(draw.randint(1, 6))]

    def reference(*inputs):
        values = list(inputs)
        for step, other in program:
            values.append(step(values[-1], values[other]))
        return values[-1]

    return reference


def check_random_reference(seed):
    draw = random.Random(seed)
    forward = random_reference(draw)
    args = tensors([(16, 16)] * 3, draw.choice([torch.bfloat16, torch.bfloat16, torch.float16, torch.float32]), seed)
    for reference in (forward, gradient_of(forward)):
        for output in (reference(*args), fused(reference, args)):
            result = assert_correct(output, reference, args, raises=False)
            assert result.status != "failed", (seed, result.reason, result.findings)
            yield result.status
    output = forward(*args)
    if output.any():
        assert assert_correct(output * 1.1, forward, args, raises=False).status != "passed", seed


def test_eager_and_fused_forms_of_random_references_pass():
    statuses = [status for seed in range(60) for status in check_random_reference(seed)]
    assert statuses.count("passed") >= 0.95 * len(statuses)
