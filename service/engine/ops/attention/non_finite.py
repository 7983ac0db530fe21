"""Where the NaNs and infinities among attention's inputs must arrive, and where they may."""

from collections.abc import Callable, Mapping

import numpy as np

from ...floats.formats import Array
from .heads import UPSTREAM, Heads


def reached_by(heads: Heads, marks: Mapping[str, Array], of_bias: Callable[[Array], Array]) -> dict[str, Array]:
    """Takes a mask for each input but Mask, and gives by output where a marked element is one of its terms.

    `of_bias` marks the elements of an additive Mask. The gradients go by their inputs' slots.
    """
    q, k, v = (heads.grouped(slot, marks[slot]) for slot in "QKV")
    upstream = heads.grouped(UPSTREAM, marks[UPSTREAM]) if UPSTREAM in marks else None
    out, lse = np.zeros((*q.shape[:-1], v.shape[-1]), bool), np.zeros((*q.shape[:-1], 1), bool)
    reached = {"Out": out, "LSE": lse} | {
        slot: np.zeros(x.shape, bool) for slot, x in zip("QKV", (q, k, v), strict=True)
    }
    for tile in heads.tiles():
        queries, keys = tile.rows_of(q).any(-1, keepdims=True), tile.keys_of(k).any(-1, keepdims=True).mT
        is_seen = np.broadcast_to(True if tile.is_seen is None else tile.is_seen, (*queries.shape[:2], keys.shape[2]))
        in_scores = queries | keys if tile.bias is None else queries | keys | of_bias(tile.bias)
        in_p, seen = (in_scores & is_seen).any(-1, keepdims=True), is_seen.astype(np.float64)
        in_out = in_p | (seen @ tile.keys_of(v) > 0)
        tile.put_rows(lse, in_p)
        tile.put_rows(out, in_out)
        if upstream is not None:
            in_upstream = (tile.rows_of(upstream) > 0) & is_seen.any(-1, keepdims=True)
            in_ds = (in_out | in_upstream).any(-1, keepdims=True)
            tile.put_rows(reached["Q"], in_ds)
            tile.keys_of(reached["K"])[...] |= seen.mT @ in_ds > 0
            tile.keys_of(reached["V"])[...] |= seen.mT @ (in_p | in_upstream) > 0
    return reached


def may_reach(heads: Heads, marks: Mapping[str, Array], output: str) -> Array:
    """Gives the rows of an output that a marked element may spoil: kernels multiply what a row does not see by zero."""
    by_row = {slot: np.asarray(heads.grouped(slot, each).any(-1, keepdims=True)) for slot, each in marks.items()}
    in_keys = np.asarray((by_row["K"] | by_row["V"]).any(1))
    in_queries: Array = by_row["Q"] | by_row.get(UPSTREAM, False)
    if output in ("K", "V"):
        return np.asarray(in_keys | in_queries.any((1, 2)))[:, None]
    return np.asarray(in_queries | in_keys[:, None, None])
