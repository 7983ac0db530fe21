"""attention, on a block of queries at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...floats.formats import Array
from ...ops.attention.attributes import AttentionAttributes
from ...ops.geometry.attention import Band, scale_of, sizes_of
from .kernel import Kernel, Tensors

_BLOCK_SCORES = 2**20


class _Block(NamedTuple):
    """The heads of Q are split into those of K, and the group of each."""

    rows: slice
    p: Array
    lse: Array
    slope: Array | float
    """Of the scaled and capped score, by the product."""


def _grouped(t: Tensors, array: Array) -> Array:
    kv_heads = t["K"].shape[1]
    return array.reshape(len(array), kv_heads, array.shape[1] // kv_heads, *array.shape[2:])


def _blocks(t: Tensors, attrs: AttentionAttributes) -> Iterator[_Block]:
    sizes = sizes_of({slot: array.shape for slot, array in t.items()})
    q, k, scale = _grouped(t, t["Q"]), _grouped(t, t["K"]), scale_of(attrs, sizes.width)
    band, height = Band.of(attrs, sizes.queries, sizes.keys), max(_BLOCK_SCORES // sizes.keys // sizes.heads, 1)
    for top in range(0, sizes.queries, height):
        rows = slice(top, top + height)
        scores, slope = q[..., rows, :] @ k.mT * scale, scale
        if attrs.softcap:
            bent = np.tanh(scores / attrs.softcap)
            scores, slope = attrs.softcap * bent, scale * (1 - bent * bent)
        if "Mask" in t:
            mask = _grouped(t, np.broadcast_to(t["Mask"], sizes.scores)[:, :, rows])
            scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
        scores = np.where(band.sees(np.arange(sizes.queries)[rows], np.arange(sizes.keys)), scores, -np.inf)
        peak = scores.max(-1, keepdims=True)
        terms = np.exp(scores - np.where(peak == -np.inf, 0, peak))
        total = terms.sum(-1, keepdims=True)
        yield _Block(rows, terms / np.maximum(total, 1), peak + np.log(total), slope)


def _forward(t: Tensors, attrs: AttentionAttributes) -> Tensors:
    v, leading = _grouped(t, t["V"]), _grouped(t, t["Q"]).shape[:-1]
    out, lse = (np.empty((*leading, width), np.float32) for width in (v.shape[-1], 1))
    for block in _blocks(t, attrs):
        out[..., block.rows, :], lse[..., block.rows, :] = block.p @ v, block.lse
    return {"Out": out, "LSE": lse}


def _backward(t: Tensors, attrs: AttentionAttributes, upstream: Array) -> Tensors:
    q, k, v, upstream = (_grouped(t, each) for each in (t["Q"], t["K"], t["V"], upstream))
    of_q, of_k, of_v = (np.zeros(each.shape, np.float32) for each in (q, k, v))
    for rows, p, _, slope in _blocks(t, attrs):
        dp = upstream[..., rows, :] @ v.mT
        ds = p * (dp - (p * dp).sum(-1, keepdims=True)) * slope
        of_q[..., rows, :] = ds @ k
        of_k += (ds.mT @ q[..., rows, :]).sum(2, keepdims=True)
        of_v += (p.mT @ upstream[..., rows, :]).sum(2, keepdims=True)
    return {"Q": of_q, "K": of_k, "V": of_v}


KERNELS = {"attention": Kernel(_forward, _backward)}
