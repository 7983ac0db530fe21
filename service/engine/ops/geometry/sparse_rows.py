"""Sparse rows: `NAME.rows` holds the row id of each row of `NAME`."""

import numpy as np

from ....errors import InvalidInput
from ...floats.formats import Array


def locate(ids: Array, ids_slot: str, height: int, rows: Array | None, table_slot: str) -> Array:
    """Takes ids, and gives where each one's row lies in a table, dense or sparse. Refuses an id that it lacks."""
    if rows is None:
        stray = ids[(ids < 0) | (ids >= height)]
        if stray.size:
            raise InvalidInput(f"{ids_slot} holds {stray[0]}, which is out of range: {table_slot} has {height} rows.")
        return ids.astype(np.int64)
    known, first, counts = np.unique(rows, return_index=True, return_counts=True)
    if known.size < rows.size:
        raise InvalidInput(f"{table_slot}.rows holds {known[counts > 1][0]} twice. Each row needs an id of its own.")
    stray = ids[~np.isin(ids, known)]
    if stray.size:
        raise InvalidInput(f"{ids_slot} holds {stray[0]}, which is not among {table_slot}.rows.")
    return np.asarray(first[np.searchsorted(known, ids)])


def among(ids: Array, rows: Array | None) -> tuple[Array, Array]:
    """Takes valid ids and the row ids of a part of their table, and gives which ids name its rows, and which rows."""
    if rows is None:
        return np.ones(ids.size, bool), ids.astype(np.int64)
    order = np.argsort(rows)
    first, past = (np.searchsorted(rows[order], ids, side) for side in ("left", "right"))
    return first < past, order[first[first < past]]
