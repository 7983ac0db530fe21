"""Faults of the lookups and of `sgd`."""

import numpy as np

from .arrays import Array, f32, load, scatter_add
from .fault import Faults

FAULTS = Faults()


def _places(ids: Array, rows: Array | None) -> Array:
    """Gives the row of each id, in a table whose rows have the ids `rows`."""
    if rows is None:
        return ids
    order = np.argsort(rows, kind="stable")
    return order[np.searchsorted(rows, ids, sorter=order)]


def _lookup_grad(dout: Array, w: Array, ids: Array, rows: Array | None, padding_idx: int) -> Array:
    ids = ids.ravel()
    used = np.flatnonzero(ids != padding_idx)
    return scatter_add(dout.reshape(len(ids), w.shape[1]), used, _places(ids[used], rows), len(w)).astype(w.dtype)


def _sgd(param: Array, grad: Array, rate: Array, param_rows: Array | None, grad_rows: Array | None) -> Array:
    updated, step = f32(param), f32(rate).ravel()[0]
    if grad_rows is None:
        updated -= step * f32(grad)
    else:
        touched, targets = np.unique(_places(grad_rows, param_rows), return_inverse=True)
        updated[touched] -= step * scatter_add(grad, np.arange(len(grad)), targets, len(touched))
    return updated.astype(param.dtype)


@FAULTS.add("lookup_table_v2", "size", "meta-pytorch/torchrec#3673", threshold=(lambda s, _: s["W"][1], 1025))
def wide_rows_cut(bug, w, ids, rows=None, *, padding_idx=-1):
    """A warp copies at most 1024 columns of a row.

    The report gives the sizes, and the cause is the model's.
    """
    y = np.zeros((*ids.shape, w.shape[1]), w.dtype)
    used, columns = ids != padding_idx, slice(1024 if bug else None)
    y[used, columns] = w[_places(ids[used], rows), columns]
    return y


@FAULTS.add("lookup_table_v2", "size", "pytorch/pytorch#26302", direction="grad")
def grad_sorted_path_ignores_padding(bug, dout, w, ids, rows=None, *, padding_idx=-1):
    """More than 3072 ids go to a kernel that sorts them, and that gives the padding row a gradient.

    The report gives the fault, and the count at which the kernels change is the model's.
    """
    if bug and ids.size > 3072 and (rows is None or padding_idx in rows):
        padding_idx = -1
    return _lookup_grad(dout, w, ids, rows, padding_idx)


@FAULTS.add("lookup_table", "path", "tenstorrent/tt-metal#54561", direction="grad")
def grad_last_tile_not_cleared(bug, dout, w, ids, rows=None, *, padding_idx=-1):
    """Only whole tiles of 32 rows are cleared, so the table's last rows are added to what the buffer held."""
    dw = _lookup_grad(dout, w, ids, rows, padding_idx)
    cleared = len(w) // 32 * 32 if bug else len(w)
    dw[cleared:] += w[cleared:]  # the weights stand in for stale memory
    return dw


@FAULTS.add("sgd", "size", "pytorch/pytorch#191763", threshold=(lambda s, _: int(np.prod(s["Param"])), 8))
def vector_loop_never_stores(bug, param, grad, rate, param_rows=None, grad_rows=None):
    """The loop over vectors of 8 does not store its result, so only the scalar tail is updated."""
    updated = _sgd(param, grad, rate, param_rows, grad_rows)
    if bug:
        vectorised = param.size // 8 * 8
        updated.reshape(-1)[:vectorised] = param.ravel()[:vectorised]
    return updated


@FAULTS.add("sgd", "layout", "bitsandbytes-foundation/bitsandbytes#1187")
def gradient_read_row_major(bug, param, grad, rate, param_rows=None, grad_rows=None):
    """The gradient is read as if it were contiguous."""
    return _sgd(param, load(grad) if bug else grad, rate, param_rows, grad_rows)
