"""Conversion against PyTorch and torchao, each side with all of the machine's cores and in turns."""

import operator
from functools import partial

import numpy as np
import torch
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx

from benchmarks.timing import in_turns, settled_seconds, within
from bf16check.conversion.options import Options
from bf16check.conversion.tensors import TensorConverter
from bf16check.engine.backends.torch.tensors import to_tensor
from bf16check.engine.floats.formats import BFLOAT16
from bf16check.engine.tensors.lazy import LazyTensor

_SHAPE = (8192, 4096)
_REPEATS = 9


def _converted(arrays, to, **options):
    """Gives what a conversion writes to its file, for tensors that are in memory."""
    tensors = {name: LazyTensor.of(array) for name, array in arrays.items()}
    stored = TensorConverter(tensors, Options.parse({"to": to, **options}, "option")).stored()
    return {name: tensor.load() for parts in stored.values() for name, tensor in parts.items()}


def _compare(label, ours, theirs):
    own, other = in_turns(_REPEATS, lambda: settled_seconds(ours), lambda: settled_seconds(theirs))
    print(f"{label}: {own * 1e3:.0f} ms against {other * 1e3:.0f} ms")
    return own, other


def compare_speeds():
    array = np.random.default_rng(0).standard_normal(_SHAPE, np.float32).astype(BFLOAT16.dtype)
    source, tensor, are_met = {"w": array}, to_tensor(array, "cpu"), []
    print(f"{_SHAPE[0]} × {_SHAPE[1]} bfloat16, with {torch.get_num_threads()} threads for PyTorch")
    for name in ("float8_e4m3fn", "float8_e5m2"):
        dtype, options = getattr(torch, name), {"saturate": name == "float8_e4m3fn"}
        ours, theirs = _converted(source, name, **options), tensor.to(dtype)
        assert np.array_equal(ours["w"].view(np.uint8), theirs.view(torch.uint8).numpy())
        there = _compare(f"To {name}", partial(_converted, source, name, **options), partial(tensor.to, dtype))
        back = _compare(f"From {name}", partial(_converted, ours, "bfloat16"), partial(theirs.to, torch.bfloat16))
        are_met.append(within(f"To {name} and back, against PyTorch", (there[0] + back[0]) / (there[1] + back[1]), 1))

    fp4 = torch.float4_e2m1fn_x2
    ours, (scales, data) = _converted(source, "mxfp4"), to_mx(tensor, fp4, 32)
    assert np.array_equal(ours["w_packed"], data.view(torch.uint8).numpy())
    for label, own, other in (
        ("To MXFP4", partial(_converted, source, "mxfp4"), partial(to_mx, tensor, fp4, 32)),
        ("From MXFP4", partial(_converted, ours, "bfloat16"), partial(to_dtype, data, scales, fp4, 32, torch.bfloat16)),
    ):
        are_met.append(within(f"{label}, against torchao", operator.truediv(*_compare(label, own, other)), 1))
    return all(are_met)
