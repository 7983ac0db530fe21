"""A flash attention kernel in Triton, for its interpreter. Only float16: the interpreter's bfloat16 is wrong.

It works in base 2, and its backward pass takes a K that was scaled and rounded beforehand, as Triton's tutorial does.
"""

import math
import os

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import torch
import triton
import triton.language as tl

LOG2_E = 1 / math.log(2)
BLOCK = 128


@triton.jit
def _load(pointer, rows, length, columns, width):
    return tl.load(pointer + rows[:, None] * width + columns, (rows[:, None] < length) & (columns < width), other=0)


@triton.jit
def _is_seen(rows, keys, n, m, lowest, highest):
    offset = keys[None, :] - rows[:, None]
    return (rows[:, None] < n) & (keys[None, :] < m) & (offset >= lowest) & (offset <= highest)


@triton.jit
def _forward(Q, K, V, Out, Lse, n, m, width, group, scale, lowest, highest, BLOCK: tl.constexpr, WIDE: tl.constexpr):
    head, rows, columns = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, WIDE)
    q = _load(Q + head * n * width, rows, n, columns, width)
    peak, total = tl.full([BLOCK], -float("inf"), tl.float32), tl.zeros([BLOCK], tl.float32)
    out = tl.zeros([BLOCK, WIDE], tl.float32)
    for start in range(0, m, BLOCK):
        keys = start + tl.arange(0, BLOCK)
        k = _load(K + head // group * m * width, keys, m, columns, width)
        v = _load(V + head // group * m * width, keys, m, columns, width)
        scores = tl.where(_is_seen(rows, keys, n, m, lowest, highest), tl.dot(q, tl.trans(k)) * scale, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        shift = tl.where(new_peak == -float("inf"), 0, new_peak)
        p, rescale = tl.exp2(scores - shift[:, None]), tl.exp2(peak - shift)
        out = out * rescale[:, None] + tl.dot(p.to(tl.float16), v)
        peak, total = new_peak, total * rescale + tl.sum(p, 1)
    out = out / tl.where(total == 0, 1, total)[:, None]
    is_inside = (rows[:, None] < n) & (columns < width)
    tl.store(Out + (head * n + rows[:, None]) * width + columns, out.to(tl.float16), is_inside)
    tl.store(Lse + head * n + rows, peak + tl.log2(total), rows < n)


@triton.jit
def _backward(
    Q, K, V, Upstream, Lse, D, DQ, DK, DV, n, m, width, group, lowest, highest, BLOCK: tl.constexpr, WIDE: tl.constexpr
):
    """A program owns a tile of keys, and adds its share to a float32 dQ."""
    kv_head, keys, columns = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.arange(0, WIDE)
    k = _load(K + kv_head * m * width, keys, m, columns, width)
    v = _load(V + kv_head * m * width, keys, m, columns, width)
    dk, dv = tl.zeros([BLOCK, WIDE], tl.float32), tl.zeros([BLOCK, WIDE], tl.float32)
    for head in range(kv_head * group, (kv_head + 1) * group):
        for start in range(0, n, BLOCK):
            rows = start + tl.arange(0, BLOCK)
            q = _load(Q + head * n * width, rows, n, columns, width)
            upstream = _load(Upstream + head * n * width, rows, n, columns, width)
            lse, d = tl.load(Lse + head * n + rows, rows < n), tl.load(D + head * n + rows, rows < n, other=0)
            p = tl.where(_is_seen(rows, keys, n, m, lowest, highest), tl.exp2(tl.dot(q, tl.trans(k)) - lse[:, None]), 0)
            ds = (p * (tl.dot(upstream, tl.trans(v)) - d[:, None])).to(tl.float16)
            dv += tl.dot(tl.trans(p.to(tl.float16)), upstream)
            dk += tl.dot(tl.trans(ds), q)
            is_inside = (rows[:, None] < n) & (columns < width)
            tl.atomic_add(DQ + (head * n + rows[:, None]) * width + columns, tl.dot(ds, k), is_inside)
    places, is_inside = (kv_head * m + keys[:, None]) * width + columns, (keys[:, None] < m) & (columns < width)
    tl.store(DK + places, dk, is_inside)
    tl.store(DV + places, dv, is_inside)


class _Call:
    def __init__(self, tensors, attrs):
        q, k, v = self.q, self.k, self.v = [torch.tensor(np.ascontiguousarray(tensors[slot])) for slot in "QKV"]
        if q.dtype != torch.float16 or "Mask" in tensors or attrs["softcap"] or v.shape != k.shape:
            raise NotImplementedError
        (batch, heads, n, width), m = q.shape, k.shape[2]
        if batch * heads * triton.cdiv(n, BLOCK) * triton.cdiv(m, BLOCK) > 80:
            raise NotImplementedError("The interpreter takes too long.")
        self.scale = width**-0.5 if attrs["scale"] is None else attrs["scale"]
        highest = {"none": m, "top_left": 0, "bottom_right": m - n}[attrs["causal"]]
        self.sizes = (n, m, width, heads // k.shape[1])
        self.rest = (highest - attrs["window"] + 1 if attrs["window"] else -n - m, highest, BLOCK)
        self.rest += (max(triton.next_power_of_2(width), 16),)
        self.out, self.lse = torch.empty_like(q), torch.empty(q.shape[:3])
        grid = (triton.cdiv(n, BLOCK), batch * heads)
        _forward[grid](q, k, v, self.out, self.lse, *self.sizes, self.scale * LOG2_E, *self.rest)


def forward(tensors, attrs):
    call = _Call(tensors, attrs)
    return {"Out": call.out.numpy(), "LSE": (call.lse / LOG2_E).numpy()}


def backward(tensors, attrs):
    call, upstream = _Call(tensors, attrs), torch.tensor(np.ascontiguousarray(tensors["Out@GRAD"]))
    d, scaled = (upstream.float() * call.out.float()).sum(-1), call.k * (call.scale * LOG2_E)
    dq, dk, dv = (torch.zeros(each.shape) for each in (call.q, call.k, call.v))
    grid = (triton.cdiv(call.k.shape[2], BLOCK), len(call.k) * call.k.shape[1])
    _backward[grid](call.q, scaled, call.v, upstream, call.lse, d, dq, dk, dv, *call.sizes, *call.rest)
    gradients = {"Q@GRAD": dq / LOG2_E, "K@GRAD": dk * call.scale, "V@GRAD": dv}
    return {slot: each.half().numpy() for slot, each in gradients.items()}
