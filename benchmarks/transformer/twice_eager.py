"""FlashAttention's rule: on random inputs, a kernel may err twice as much as eager PyTorch does in the same dtype.

It gets random values at the shapes and options of the `standard` checks, which is more than a test suite tries.
"""

from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from bf16check.engine.backends import BACKENDS
from bf16check.engine.backends.base import Unsupported
from bf16check.engine.backends.torch.tensors import to_array, to_tensor
from bf16check.engine.cases.reference import formula_of
from bf16check.engine.ops.geometry.attention import Band, scale_of

from .trials import checks_of, outputs_of

_KEPT = ("Mask", "Cos", "Sin", "Frequencies", "Weight", "RunningVar", "ExpAvgSq")
"""Inputs that random normal values do not suit."""
_GRADIENT_FACTOR = 3
"""FlashAttention's tests allow gradients this much, and the output 2."""


def with_random_values(case):
    random = np.random.default_rng(0)
    drawn = {
        slot: random.standard_normal(array.shape, np.float32).astype(array.dtype)
        for slot, array in case.tensors.items()
        if array.dtype.kind not in "ib" and slot not in _KEPT
    }
    return replace(
        case, tensors={slot: np.array(array) for slot, array in case.tensors.items()} | drawn, layouts=None, period=None
    )


def _product(x, y):
    """A 16-bit product, summed in float32 as on a GPU."""
    return (x.float() @ y.float()).to(x.dtype)


def _eager_attention(case):
    t = {slot: to_tensor(array, "cpu") for slot, array in case.tensors.items()}
    (q, k, v), attrs = (t[slot].requires_grad_() for slot in "QKV"), case.attrs
    keys, values = (each.repeat_interleave(q.shape[1] // k.shape[1], 1) for each in (k, v))
    scores = _product(q * scale_of(attrs, q.shape[3]), keys.mT)
    scores = (scores / attrs.softcap).tanh() * attrs.softcap if attrs.softcap else scores
    is_seen = torch.tensor(Band.of(attrs, q.shape[2], k.shape[2]).sees(np.arange(q.shape[2]), np.arange(k.shape[2])))
    if "Mask" in t:
        is_bias = t["Mask"].is_floating_point()
        scores, is_seen = (
            scores + t["Mask"] if is_bias else scores,
            is_seen & (t["Mask"] > -np.inf if is_bias else t["Mask"]),
        )
    is_empty = ~is_seen.any(-1, keepdim=True)
    scores = scores.masked_fill(~is_seen & ~is_empty, -np.inf).masked_fill(is_empty, 0)
    out = _product(functional.softmax(scores, -1).masked_fill(is_empty, 0).to(v.dtype), values)
    if case.direction == "forward":
        return {
            "Out": to_array(out),
            "LSE": to_array(scores.logsumexp(-1).float().masked_fill(is_empty[..., 0], -np.inf)),
        }
    gradients = torch.autograd.grad(out, (q, k, v), t["Out@GRAD"])
    return {f"{slot}@GRAD": to_array(each) for slot, each in zip("QKV", gradients, strict=True)}


def _eager(case):
    """Where PyTorch has no such kernel, the float32 one of the `numpy` backend stands in."""
    if case.op == "attention":
        return _eager_attention(case)
    try:
        return BACKENDS["torch"].run(case, "cpu").outputs
    except Unsupported:
        return BACKENDS["numpy"].run(case, "cpu").outputs


def _error(values, reference):
    values = values.astype(np.float64).ravel()
    return np.where(values == reference, 0, np.abs(values - reference)).max(initial=0)


def rejected(kernels, case):
    """Takes kernels by name, and gives the names of those that break the rule on a case."""
    eager, factor = _eager(case), 2 if case.direction == "forward" else _GRADIENT_FACTOR
    with np.errstate(all="ignore"):
        references = {
            slot: formula_of(case, slot).reference() for slot in case.outputs if slot in eager and slot != "Indices"
        }
        limits = {slot: factor * _error(eager[slot], reference) + 1e-5 for slot, reference in references.items()}
        results = {name: outputs_of(kernel, case) or {} for name, kernel in kernels.items()}
        return {
            name
            for name, outputs in results.items()
            if any(not _error(outputs[slot], references[slot]) <= limits[slot] for slot in limits if slot in outputs)
        }


def caught(faults):
    """Takes faults of one op, dtype and direction, and names those that break it where their twins do not."""
    found, seen, first = set(), set(), faults[0]
    for check in checks_of(first.op, first.dtype, first.direction):
        key = repr((check.signature.inputs, check.signature.attrs))
        if key not in seen and (open_faults := [fault for fault in faults if fault.name not in found]):
            seen.add(key)
            case = with_random_values(check.case())
            failing = rejected({fault.name: fault.faulty for fault in open_faults}, case)
            twins = {fault.name: fault.correct for fault in open_faults if fault.name in failing}
            found |= failing - (rejected(twins, case) if twins else set())
    return found
