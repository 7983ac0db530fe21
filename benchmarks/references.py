"""`assert_correct` against what a test does with PyTorch: `python -m benchmarks.references`.

Such a test runs the reference in float64, rounds it to bfloat16, and has `assert_close` compare in bfloat16. Each side
gets the same tensors and the same threads. The time of `assert_correct` includes tracing, which it does on every call.
"""

import sys
import tracemalloc
from functools import partial

import torch

from benchmarks.timing import in_turns, settled_seconds, within
from bf16check.testing import assert_correct

REPEATS = 7


def rms_norm(x, weight):
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


def swiglu(gate, up):
    return torch.nn.functional.silu(gate) * up


def rope(x, cos, sin):
    heads = x.view(len(x), -1, cos.shape[-1])
    first, second = heads.chunk(2, -1)
    return (heads * cos + torch.cat((-second, first), -1) * sin).view(x.shape)


def cases():
    torch.manual_seed(0)
    x, other = torch.randn(2, 1024, 4096).bfloat16()
    angles = torch.outer(torch.arange(1024.0), 10000 ** -(torch.arange(64) / 64)).repeat(1, 2)[:, None]
    yield "RMSNorm", rms_norm, (x, other[0])
    yield "SwiGLU", swiglu, (x, other)
    yield "RoPE", rope, (x, angles.cos().bfloat16(), angles.sin().bfloat16())


def as_tests_do_today(output, reference, args):
    expected = reference(*(each.double() for each in args)).bfloat16()
    # The tolerance is wide only so that the comparison passes, as the judge does; it costs the same.
    torch.testing.assert_close(output, expected, rtol=1.6e-2, atol=0.1)


def speed():
    for label, reference, args in cases():
        outputs = {"eager": reference(*args), "fused": reference(*(each.float() for each in args)).bfloat16()}
        for form, output in outputs.items():
            measures = (
                partial(settled_seconds, each, output, reference, args) for each in (as_tests_do_today, assert_correct)
            )
            floor, ours = in_turns(REPEATS, *measures)
            yield within(f"{label} of [1024, 4096], {form}, where PyTorch takes {floor * 1e3:.0f} ms", ours / floor, 4)


def peak_bytes(length):
    """Of NumPy's arrays, for a chain that has no rows to be judged in."""

    def chain(x):
        for _ in range(length):
            x = (x.flip(0) * 0.99).tanh()
        return x

    x = torch.randn(2**19)
    output = chain(x)
    tracemalloc.start()
    assert_correct(output, chain, (x,))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


if __name__ == "__main__":
    met = list(speed())
    for short, long in ((4, 40), (40, 160)):
        met.append(within(f"Peak memory for {long} steps against {short}", peak_bytes(long) / peak_bytes(short), 1.25))
    sys.exit(not all(met))
