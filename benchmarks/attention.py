"""The time and memory that judging attention takes: `python -m benchmarks.attention`.

The outputs are those of PyTorch's flash kernel, and the float64 reference is its math kernel with autograd.
"""

import multiprocessing
import os
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.timing import in_turns, memory_mib, settled_seconds, within
from benchmarks.transformer import STYLES
from bf16check import Client
from bf16check.engine.ops.attention.intervals import exact_sums

REPEATS = 9


def computed(q, k, v, upstream):
    leaves = [each.detach().requires_grad_() for each in (q, k, v)]
    out = scaled_dot_product_attention(*leaves)
    return out.detach(), *torch.autograd.grad(out, leaves, upstream)


def case_of(length):
    torch.manual_seed(0)
    inputs = torch.randn(4, 1, 1, length, 64).bfloat16()
    return inputs, computed(*inputs)


def in_float64(inputs, _):
    with sdpa_kernel(SDPBackend.MATH):
        computed(*inputs.double())


def judged(client, inputs, outputs):
    exact_sums.cache_clear()  # A repeat must not find the sums of the one before.
    (q, k, v, upstream), (out, *gradients) = inputs, outputs
    forward = client.verify_op("attention", {"Q": q, "K": k, "V": v}, {"Out": out})
    by_slot = {f"{slot}@GRAD": each for slot, each in zip("QKV", gradients, strict=True)}
    backward = client.verify_op("attention", {"Q": q, "K": k, "V": v, "Out@GRAD": upstream}, by_slot)
    assert forward.status == backward.status == "passed", (forward.reason, backward.reason)


def speed():
    case = case_of(1024)
    with Client() as client:
        floor, judging = in_turns(
            REPEATS, *(partial(settled_seconds, each, *case) for each in (in_float64, partial(judged, client)))
        )
    print(
        f"The float64 reference of 1,024 × 1,024 × 64 takes {floor * 1e3:.0f} ms, and the judge {judging * 1e3:.0f} ms"
    )
    yield within("Judging it, forward and backward", judging / floor, 4)


def peak_mib(length):
    """Gives the process's peak, which includes PyTorch itself, and what judging added to it."""
    case = case_of(length)
    before = memory_mib(os.getpid(), "VmRSS")
    with Client() as client:
        judged(client, *case)
    peak = memory_mib(os.getpid(), "VmHWM")
    return peak, peak - before


def memory():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        (_, half), (peak, whole) = pool.map(peak_mib, (4096, 8192))
    yield within("Peak memory of the process for 8,192 × 8,192", peak, 1024, " MiB")
    yield within(f"Judging adds {whole:.0f} MiB, over that for half the length", whole / half, 2.2)


def client_check():
    style = next(each for each in STYLES if each.op == "attention")
    for direction, kernel, slots in (("forward", style.forward, ()), ("grad", style.backward, ("Out@GRAD",))):
        spent = []

        def timed(*tensors, kernel=kernel, slots=(*slots, "Q", "K", "V", "Mask"), spent=spent, **attrs):
            start = time.perf_counter()
            outputs = kernel(
                {slot: each for slot, each in zip(slots, tensors, strict=False) if each is not None}, attrs
            )
            spent.append(time.perf_counter() - start)
            return outputs

        with Client() as client, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            start = time.perf_counter()
            report = client.check(timed, "attention", direction=direction)
            beyond = time.perf_counter() - start - sum(spent)
        yield within(f"Client.check of {len(report.results)} {direction} checks, beyond the kernel", beyond, 60, " s")


if __name__ == "__main__":
    sys.exit(not all([*speed(), *memory(), *client_check()]))
