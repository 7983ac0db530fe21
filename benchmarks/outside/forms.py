"""Kernels that are made of a reference: its float32 form, and that form with one fault."""

from collections import Counter
from contextlib import nullcontext
from functools import partial

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten = torch.ops.aten
_BLOCK = 16
_MOST_PARTS = 64
_HAVE_NARROW_SUMS = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d, F.layer_norm)
_SWAPS = {
    "add": aten.sub, "sub": aten.add, "mul": aten.div, "div": aten.mul, "sum": aten.mean, "mean": aten.sum,
    "relu": aten.abs, "sigmoid": aten.hardsigmoid, "tanh": aten.hardtanh, "silu": aten.mish, "mish": aten.silu,
    "hardswish": aten.silu, "hardsigmoid": aten.sigmoid, "exp": aten.exp2, "log": aten.log2, "rsqrt": aten.sqrt,
    "sqrt": aten.rsqrt, "cos": aten.sin, "sin": aten.cos, "max": aten.min, "min": aten.max, "amax": aten.amin,
    "argmax": aten.argmin, "argmin": aten.argmax, "minimum": aten.maximum, "neg": aten.clone, "abs": aten.relu,
    "_softmax": aten._log_softmax, "_log_softmax": aten._softmax, "logsumexp": aten.amax,
    "leaky_relu": lambda x, *_: x.relu(), "elu": lambda x, *_: x.relu(), "softplus": lambda x, *_: x.relu(),
    "gelu": lambda x, approximate="none": aten.gelu(x, approximate="tanh" if approximate == "none" else "none"),
}  # fmt: skip
_WITH_A_DIM = ("_softmax", "_log_softmax", "sum", "mean", "max", "min", "amax", "argmax", "argmin", "logsumexp")
_WITH_A_DIM += ("cumsum", "cumprod", "flip", "cat")


def _widened(tensor):
    return tensor.float() if tensor.is_floating_point() else tensor


def _truncated(tensor, dtype):
    return (tensor.view(torch.int32) & -(2**16)).view(torch.float32).to(dtype) if dtype == torch.bfloat16 else tensor


def in_float32(reference, example, mode=nullcontext, store=torch.Tensor.to):
    """Gives the kernel that computes all in float32, and rounds once."""
    dtypes = tree_map(lambda each: each.dtype, reference(*example))

    def kernel(*args):
        call, wide = reference, tree_map_only(torch.Tensor, _widened, args)
        if isinstance(reference, torch.nn.Module):
            state = dict(reference.named_parameters()) | {name: b.clone() for name, b in reference.named_buffers()}
            state = tree_map(_widened, state)
            call = lambda *wide: torch.func.functional_call(reference, state, wide)  # noqa: E731
        with mode():
            results = call(*wide)
        return tree_map(store, results, dtypes)

    return kernel


class _WithoutNarrowSums(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _, args=(), kwargs=None):
        if function not in _HAVE_NARROW_SUMS:
            return function(*args, **kwargs or {})
        wide_args, wide_kwargs = tree_map_only(torch.Tensor, _widened, (args, kwargs or {}))
        return function(*wide_args, **wide_kwargs).to(args[0].dtype)


def without_known_faults(reference):
    """Gives the reference with float32 inside the ops whose 16-bit sums docs/libraries.md shows, and nowhere else."""

    def kernel(*args):
        with _WithoutNarrowSums():
            return reference(*args)

    return kernel


def _name(op):
    return op.overloadpacket.__name__.removesuffix("_")


def _constant(op, args, kwargs):
    """The last float of an op is a tenth larger, or ten times as large if it is an epsilon."""
    places = [place for place, each in enumerate(args) if type(each) is float and 0 < abs(each) < 1e30]
    if places and torch.is_tensor(args[0]) and _name(op) != "pow":
        value = args[places[-1]]
        return op(*args[: places[-1]], value * (10 if abs(value) < 1e-3 else 1.1), *args[places[-1] + 1 :], **kwargs)
    return None


def _op(op, args, kwargs):
    return _SWAPS[_name(op)](*args, **kwargs) if _name(op) in _SWAPS and args[0].is_floating_point() else None


def _axis(op, args, kwargs):
    """The op runs along the axis before its own. A product takes its second factor transposed."""
    if _name(op) in ("mm", "bmm", "addmm"):
        return op(*args[:-1], args[-1].mT.reshape(args[-1].shape), **kwargs)
    if _name(op) == "convolution":
        return op(args[0], args[1].transpose(-1, -2).reshape(args[1].shape), *args[2:])
    if _name(op) not in _WITH_A_DIM or len(args) < 2 or args[1] is None:
        return None
    rank = tree_leaves(args[0])[0].ndim
    return op(args[0], tree_map(lambda dim: (dim - 1) % rank, args[1]), *args[2:], **kwargs)


def _summed(op, args):
    """Gives the place of the argument whose terms an op adds up, and the axis of those terms."""
    name = _name(op)
    if name in ("mm", "bmm", "addmm"):
        return int(name == "addmm"), -1
    if name in ("sum", "mean"):
        return 0, args[1][-1] if args[1:] and args[1] else -1
    return (0, 1) if name == "convolution" else None


def _only(op, args, kwargs, terms):
    """Runs a summing op on a slice of its terms."""
    place, axis = _summed(op, args)
    part = torch.zeros_like(args[place])
    part.movedim(axis, 0)[terms] = args[place].movedim(axis, 0)[terms]
    return op(*args[:place], part, *args[place + 1 :], **kwargs)


def _dropped_term(op, args, kwargs):
    return _only(op, args, kwargs, slice(-1)) if _summed(op, args) else None


def _narrow_sum(op, args, kwargs):
    """Each block of terms is added to a bfloat16 accumulator: one term, or more where the sum is long."""
    if not _summed(op, args):
        return None
    place, axis = _summed(op, args)
    length, start = args[place].shape[axis], _only(op, args, kwargs, slice(0))
    total, block = start.bfloat16(), -(-length // _MOST_PARTS)
    for first in range(0, length, block):
        total = (total + (_only(op, args, kwargs, slice(first, first + block)) - start)).bfloat16()
    return total.float()


class _Changing(TorchDispatchMode):
    """Puts a change in place of one op, known by its name and its turn. It lists the ops that the change fits."""

    def __init__(self, change, site=None, sites=None):
        super().__init__()
        self._change, self._site, self._sites, self._turns = change, site, sites, Counter()

    def __torch_dispatch__(self, op, _, args=(), kwargs=None):
        kwargs, site = kwargs or {}, (_name(op), self._turns[_name(op)])
        self._turns[site[0]] += 1
        if site == self._site:
            return self._change(op, args, kwargs)
        if self._sites is not None and not op._schema.is_mutable and self._change(op, args, kwargs) is not None:
            self._sites.append(site)
        return op(*args, **kwargs)


def _without_tail(tensor, dtype):
    """Stores whole blocks only."""
    flat = tensor.to(dtype).flatten().clone()
    flat[len(flat) // _BLOCK * _BLOCK :] = 0
    return flat.view(tensor.shape)


def mutants(reference, example, random):
    """Yields for each kind of fault its name and the kernels that have it, at each op that it fits, in random order."""

    def at_each_site(change):
        def or_none(*call):
            try:
                return change(*call)
            except (RuntimeError, TypeError, IndexError):
                return None

        sites = []
        in_float32(reference, example, partial(_Changing, or_none, sites=sites))(*example)
        random.shuffle(sites)
        return [(site[0], in_float32(reference, example, partial(_Changing, change, site))) for site in sites]

    yield "constant", at_each_site(_constant)
    yield "op", at_each_site(_op)
    yield "axis", at_each_site(_axis)
    yield "dropped tail", [*at_each_site(_dropped_term), ("store", in_float32(reference, example, store=_without_tail))]
    yield "16-bit sum", at_each_site(_narrow_sum)
    yield "truncating store", [("store", in_float32(reference, example, store=_truncated))]
