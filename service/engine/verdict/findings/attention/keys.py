"""Finds for each wrong row of Out the keys that it has lost, or counted twice."""

from collections.abc import Iterator

import numpy as np

from ....floats.formats import Array
from ..evidence import Cause
from .mistakes import TILES
from .sample import Sample

_FEWEST_COLUMNS = 8
_MOST_TERMS = 2**24
_ROWS = 8


def wrong_keys(s: Sample) -> Cause | None:
    model, rows = s.model, np.flatnonzero(s.is_outside.any(1))
    if s.output != "Out" or s.sizes.value_width < _FEWEST_COLUMNS or not np.isfinite(s.got).all():
        return None
    rows = rows[np.linspace(0, rows.size - 1, min(rows.size, _ROWS, max(_MOST_TERMS // model.v.size, 1))).astype(int)]
    for cause, extra, verb in (("key_dropped", -1, "leaves out"), ("key_repeated", 1, "counts twice")):
        predicted, spans = s.got.copy(), []
        for row in rows:
            predicted[row], span = _best_span(model.p[row], model.v, s.got[row], extra)
            spans.append(span)
        if (
            s.explained(predicted)[rows].sum() >= 0.9 * s.is_outside[rows].sum()
            and s.fits(predicted)[rows].mean() > 0.98
        ):
            first, end = spans[0]
            keys = f"key {first}" if end == first + 1 else f"the keys from {first} to {end - 1}"
            where = f"Query {s.queries[rows[0]]} of batch {s.batch}, head {s.query_heads[0]},"
            return Cause("tail", f"{where} {verb} {keys}, and other wrong rows do the like.", cause)
    return None


def _spans(keys: int) -> Iterator[tuple[Array, Array]]:
    """Yields the first and the end of each key, each tile, and each run from the first key or to the last."""
    for tile in (1, *TILES):
        first = np.arange(0, keys, tile)
        yield first, np.minimum(first + tile, keys)
    inner = np.arange(1, keys)
    yield 0 * inner, inner
    yield inner, 0 * inner + keys


def _best_span(p: Array, v: Array, got: Array, extra: int) -> tuple[Array, tuple[int, int]]:
    """Takes a row of P and its output, and gives the nearest Out with one span of keys weighed `1 + extra` times."""
    # With the weight as one more column, a span's terms are the difference of two running sums.
    terms = p[:, None] * np.column_stack([v, np.ones(len(v))])
    running = np.vstack([np.zeros(terms.shape[1]), terms.cumsum(0)])
    best, least = (np.full(got.shape, np.nan), (0, 0)), np.inf
    for first, end in _spans(len(v)):
        sums = running[-1] + extra * (running[end] - running[first])
        outs = sums[:, :-1] / sums[:, -1:]
        errors = np.nan_to_num(np.square(outs - got).sum(1), nan=np.inf)
        # A longer span has more freedom, so it must fit much better.
        if errors.size and errors.min() < least / 2:
            at = int(np.argmin(errors))
            best, least = (outs[at], (int(first[at]), int(end[at]))), errors[at]
    return best
