"""Faults that are planted in single ATen kernels. Each strikes at one shape, as a fault of a real kernel may."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.audit.models import Language, Vision, made, train
from bf16check.testing import audit


def scaled(factor):
    return lambda out, *_: out.mul_(factor)


def one_row(row, factor=1.25):
    def spoil(out, *_):
        out[torch.unravel_index(torch.tensor(row), out.shape[:-1])] *= factor

    return spoil


def last_column_zero(out, *_):
    out[..., -1] = 0


def last_sample_repeats_the_first(out, *_):
    out[-1] = out[0]


def one_nan(out, *_):
    out[(-1,) * out.ndim] = torch.nan


def two_bits_fewer(out, *_):
    out.view(torch.int16).bitwise_and_(-4)


def through_bfloat16(out, *_):
    out.copy_(out.bfloat16())


def instead(function):
    return lambda out, *args: out.copy_(function(*args))


def truncated_product(x, y):
    return ((x.float() @ y.float()).view(torch.int32) & -(2**16)).view(torch.float32)


@dataclass(frozen=True)
class Planted:
    name: str
    model: type
    module: str
    phase: str
    op: str
    shape: tuple[int, ...]
    """Of the result that is spoilt."""
    spoil: Callable[..., object]
    result: int = 0


_FLASH = "_scaled_dot_product_flash_attention_for_cpu"
_IN_LANGUAGE = [
    ("one row in 1,024", "qkv", "forward", "addmm", (1024, 192), one_row(613)),
    ("a scale of 2%", "out", "forward", "addmm", (1024, 40), scaled(1.02)),
    ("no bias", "head", "forward", "addmm", (1024, 56), instead(lambda _, x, y: x @ y)),
    ("a truncated product", "up", "forward", "mm", (1024, 72), instead(truncated_product)),
    ("the last term dropped", "up", "forward", "mm", (1024, 72), instead(lambda x, y: x[:, :-1] @ y[:-1])),
    ("a weight gradient 2% low", "qkv", "backward", "mm", (192, 48), scaled(0.98)),
    ("one row of an input gradient", "out", "backward", "mm", (1024, 64), one_row(77)),
    ("a bias gradient's tail", "head", "backward", "sum", (1, 56), last_column_zero),
    ("a lookup's tail", "embed", "forward", "embedding", (8, 128, 48), last_column_zero),
    ("one row of a norm", "norm", "forward", "native_layer_norm", (8, 128, 48), one_row(1001)),
    ("a saved deviation", "norm", "forward", "native_layer_norm", (8, 128, 1), scaled(1.05), 2),
    ("a norm's gradient", "norm", "backward", "native_layer_norm_backward", (8, 128, 48), scaled(1.05)),
    ("attention 5% high", "attention", "forward", _FLASH, (8, 4, 128, 16), scaled(1.05)),
    (
        "dV of the wrong sample",
        "attention",
        "backward",
        f"{_FLASH}_backward",
        (8, 4, 128, 16),
        last_sample_repeats_the_first,
        2,
    ),
    ("a sigmoid for erf", "gelu", "forward", "gelu", (8, 128, 40), instead(lambda x: x * (1.702 * x).sigmoid())),
    ("relu's gradient", "gelu", "backward", "gelu_backward", (8, 128, 40), instead(lambda up, x: up * (x > 0))),
    ("two bits fewer", "silu", "forward", "silu", (8, 128, 72), two_bits_fewer),
    ("a NaN", "silu", "backward", "silu_backward", (8, 128, 72), one_nan),
    ("a narrow mean", "rms", "forward", "mean", (8, 128, 1), through_bfloat16),
    ("a rough rsqrt", "rms", "forward", "rsqrt", (8, 128, 1), scaled(1.001)),
    ("a narrow log_softmax", "loss", "forward", "_log_softmax", (1024, 56), through_bfloat16),
    ("a loss gradient's row", "loss", "backward", "_log_softmax_backward_data", (1024, 56), one_row(300)),
    ("a root 3% high", None, "optimiser", "sqrt", (192, 48), scaled(1.03)),
]
_IN_VISION = [
    ("a convolution's edge", "conv1", "forward", "convolution", (8, 8, 32, 32), last_column_zero),
    ("a filter gradient", "conv2", "backward", "convolution_backward", (12, 8, 3, 3), last_sample_repeats_the_first, 1),
    ("batch_norm 3% high", "batch_norm", "forward", "native_batch_norm", (8, 8, 32, 32), scaled(1.03)),
    ("in place", "relu", "forward", "relu_", (8, 8, 32, 32), lambda out, *_: out.clamp_(max=2)),
    (
        "a mean for a maximum",
        "max_pool",
        "forward",
        "max_pool2d_with_indices",
        (8, 8, 16, 16),
        instead(lambda x, *_: torch.nn.functional.avg_pool2d(x, 2)),
    ),
    ("from a saved output", "tanh", "backward", "tanh_backward", (8, 12, 14, 14), instead(lambda up, y: up * (1 - y))),
    ("a pool's divisor", "avg_pool", "backward", "avg_pool2d_backward", (8, 12, 14, 14), scaled(4)),
]
FAULTS = [
    Planted(name, model, f"{model.__name__}.{module}" if module else "AdamW", *rest)
    for model, rows in ((Language, _IN_LANGUAGE), (Vision, _IN_VISION))
    for name, module, *rest in rows
]


class FaultyKernel(TorchDispatchMode):
    """Entered before an audit, it stands where PyTorch's kernels do."""

    def __init__(self, fault):
        super().__init__()
        self.fault, self.strikes = fault, 0

    def __torch_dispatch__(self, op, _, args=(), kwargs=None):
        returned, fault = op(*args, **kwargs or {}), self.fault
        is_backward = torch._C._current_autograd_node() is not None
        if op.overloadpacket.__name__ == fault.op and is_backward == (fault.phase == "backward"):
            out = returned[fault.result] if isinstance(returned, tuple) else returned
            if out is not None and out.shape == fault.shape:
                fault.spoil(out, *args)
                self.strikes += 1
        return returned


def blamed(fault, **options):
    """Gives the op, the module and the phase of each call that the audit blames for more than PyTorch's own faults."""
    model = made(fault.model)
    with FaultyKernel(fault) as kernel, audit(allow_known_faults=True, **options) as report:
        train(model)
    assert kernel.strikes, f"{fault.name} was never planted."
    return {(each.op.removeprefix("aten."), each.place.module, each.place.phase) for each in report.failures}
