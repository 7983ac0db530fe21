"""The `cupy` backend's kernels against a device-to-device copy and against PyTorch, on one card, in one run.

Run it with `make bench-gpu`. It ends with status 1 where a target is missed, and fails where there is no GPU.
"""

import sys
from contextlib import contextmanager
from functools import partial

from benchmarks.timing import in_turns, within
from bf16check.engine.backends.cuda.program import Program
from bf16check.engine.backends.cupy import CupyBackend
from bf16check.engine.cases.catalog import Check
from bf16check.engine.devices.cuda import probe_cuda
from bf16check.engine.ops import OPS
from bf16check.engine.ops.recipes.generators import uniform
from bf16check.engine.ops.recipes.recipe import Recipe

# Far larger than any card's cache.
ELEMENTS = 2**26
ROW_LENGTHS = (1024, 4096, 32768)
ROUNDS, CALLS = 9, 20
COPY_TARGET, PYTORCH_TARGET = 1.25, 2


@contextmanager
def program_of(card, op, **inputs):
    case = Check(OPS[op], Recipe("benchmark", "", inputs), "bfloat16", "forward").case()
    with Program(card, case) as program:
        CupyBackend().build(program)
        yield program


def meets_target(program, label, baseline_name, baseline, target):
    """Both run on the default stream, between CUDA events."""
    card = program.card
    card.warm_up([*program.steps, baseline])
    ours, theirs = in_turns(ROUNDS, *(partial(card.time, steps * CALLS) for steps in (program.steps, [baseline])))
    return within(f"{label}, {ours / CALLS * 1e6:.0f} us, against {baseline_name}", ours / theirs, target)


def against_copy(card):
    from cupy.cuda import runtime

    with program_of(card, "cast", X=uniform((ELEMENTS,)).stored_as("float32")) as program:
        # The cast reads 4 bytes and writes 2, so a copy of 3 moves as many.
        source, target = program.inputs["X"].address, program.scratch([ELEMENTS]).address
        copy = partial(runtime.memcpyAsync, target, source, 3 * ELEMENTS, runtime.memcpyDeviceToDevice, 0)
        yield meets_target(program, "cast float32 to bfloat16", "a copy", copy, COPY_TARGET)


def against_pytorch(card, length):
    import torch

    shape = (ELEMENTS // length, length)
    x, scale, bias = (torch.rand(each, dtype=torch.bfloat16, device=card.gpu.id) for each in (shape, length, length))
    weights = {"Scale": uniform((length,)), "Bias": uniform((length,))}
    for op, inputs, baseline in [
        ("softmax", {}, partial(torch.softmax, x, -1)),
        ("layer_norm", weights, partial(torch.nn.functional.layer_norm, x, (length,), scale, bias)),
    ]:
        with program_of(card, op, X=uniform(shape), **inputs) as program:
            yield meets_target(program, f"{op} {list(shape)}", "PyTorch", baseline, PYTORCH_TARGET)


def main():
    availability = CupyBackend().probe()
    if not availability.devices:
        sys.exit(f"The GPU benchmark cannot run. {availability.reason}")
    import torch

    from bf16check.engine.backends.cuda.cupy_card import CupyCard

    if not torch.cuda.is_available():
        sys.exit(f"The GPU benchmark cannot run. PyTorch {torch.__version__} is no CUDA build.")
    card = CupyCard(probe_cuda()[1][0])
    print(f"{card.gpu.name}; {availability.version}; PyTorch {torch.__version__}")
    met = [*against_copy(card), *(each for length in ROW_LENGTHS for each in against_pytorch(card, length))]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
