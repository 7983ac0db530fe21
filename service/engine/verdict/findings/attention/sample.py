"""The rows of the head that went most wrong, on which mistakes are tried."""

from functools import cached_property

import numpy as np

from ....floats.distances import widen
from ....floats.formats import Array
from ....ops.attention.heads import UPSTREAM, Heads
from ....ops.geometry.attention import Band
from ..evidence import Evidence
from .model import Model

MOST_SCORES = 2**19
_MOST_ROWS, _FEWEST_ROWS = 64, 4
_ROUNDINGS = 4
"""By which a mistaken kernel may miss what the model predicts for it."""
_FAR_NEARER = 3
_ENOUGH = 0.9


class Sample:
    """Rows of one query head. A gradient of K or V needs all rows of all query heads of its group."""

    def __init__(self, e: Evidence) -> None:
        self.evidence, self.output = e, e.output
        self.heads = Heads.of(e.case.tensors, e.case.attrs, e.formula.case_format)
        sizes = self.sizes = self.heads.sizes
        self.is_by_key = e.output in ("K@GRAD", "V@GRAD")
        shape = (*e.grading.formula.shape, 1)[:4]
        is_outside = e.grading.is_outside.reshape(shape)
        self.batch, head = map(int, np.unravel_index(np.argmax(is_outside.sum((2, 3))), shape[:2]))
        if self.is_by_key:
            self.kv_head, rows = head, np.arange(sizes.keys)
            in_group, self.queries = np.divmod(np.arange(sizes.group * sizes.queries), sizes.queries)
            self.query_heads = head * sizes.group + in_group
        else:
            self.kv_head, rows = head // sizes.group, self._some_rows(is_outside[self.batch, head].any(1))
            self.queries, self.query_heads = rows, np.full(rows.size, head)
        first = (self.batch * shape[1] + head) * shape[2]
        self.index: Array = (first + rows[:, None]) * shape[3] + np.arange(shape[3])
        """Where its elements lie in the flat output."""
        self.got, self.is_outside = widen(e.grading.got[self.index]), e.grading.is_outside[self.index]

    def _some_rows(self, is_wrong: Array) -> Array:
        wanted = min(max(MOST_SCORES // self.sizes.keys, _FEWEST_ROWS), _MOST_ROWS)
        parts = ((np.flatnonzero(is_wrong), wanted), (np.flatnonzero(~is_wrong), wanted // 2))
        return np.union1d(
            *(rows[np.linspace(0, rows.size - 1, min(most, rows.size)).astype(int)] for rows, most in parts)
        )

    @property
    def is_affordable(self) -> bool:
        return self.queries.size * self.sizes.keys <= 8 * MOST_SCORES

    def rows_of(self, slot: str, batch: int | None = None, heads: Array | None = None) -> Array:
        """Gives the sample's rows of Q, Mask or the upstream gradient, or those of another batch or other heads."""
        array = self.heads.tensors[slot]
        array = np.broadcast_to(array, self.sizes.scores) if slot == "Mask" else array
        rows = array[self.batch if batch is None else batch, self.query_heads if heads is None else heads, self.queries]
        return np.asarray(rows if rows.dtype == bool else rows.astype(np.float64))

    def keys_of(self, slot: str, batch: int, head: int) -> Array:
        return np.asarray(self.heads.tensors[slot][batch, head], np.float64)

    def masking(self, band: Band | None = None, mask: Array | None = None) -> dict[str, Array]:
        """Gives a model's fields for a band and rows of a mask, by default the right ones."""
        is_seen = (band or self.heads.band).sees(self.queries, np.arange(self.sizes.keys))
        mask = self.mask if mask is None else mask
        if mask.dtype == bool:
            return {"is_seen": is_seen & mask, "bias": np.zeros(())}
        return {"is_seen": is_seen & (mask != -np.inf), "bias": mask}

    @cached_property
    def mask(self) -> Array:
        return self.rows_of("Mask") if "Mask" in self.heads.tensors else np.array(True)

    @cached_property
    def model(self) -> Model:
        k, v = (self.keys_of(slot, self.batch, self.kv_head) for slot in "KV")
        upstream = self.rows_of(UPSTREAM) if UPSTREAM in self.heads.tensors else None
        is_seen, bias = self.masking().values()
        return Model(self.rows_of("Q"), k, v, upstream, is_seen, bias, self.heads.scale, self.heads.softcap)

    @cached_property
    def true(self) -> Array:
        return self.model.result(self.output)

    @cached_property
    def _radius(self) -> Array:
        bounds = self.evidence.grading.formula.bounds(self.evidence.allowed, self.index.ravel())
        return np.asarray(np.nan_to_num(bounds.high - bounds.low).reshape(self.got.shape) / 2)

    def fits(self, predicted: Array) -> Array:
        """Gives where the output is a prediction, but for the roundings of a correct kernel."""
        e = self.evidence
        assert e.format is not None
        roundoff = e.allowed.roundoff(e.allowed.stage)
        typical = np.nan_to_num(np.abs(predicted - self.true), posinf=0).mean(-1, keepdims=True)
        slack = self._radius + _ROUNDINGS * roundoff * (np.abs(predicted) + typical) + e.format.spacing(predicted)
        are_both_spoilt = ~np.isfinite(self.got) & ~np.isfinite(e.rounded(predicted))
        return np.asarray((np.abs(self.got - predicted) <= slack) & np.isfinite(predicted) | are_both_spoilt)

    def explained(self, predicted: Array) -> Array:
        """Gives the wrong elements that a prediction fits, and far better than the true value."""
        is_nearer = ~(np.abs(self.got - predicted) > np.abs(self.got - self.true) / _FAR_NEARER)
        return np.asarray(self.is_outside & self.fits(predicted) & is_nearer)

    def is_explained_by(self, predicted: Array) -> bool:
        return bool(self.explained(predicted).sum() >= _ENOUGH * self.is_outside.sum())
