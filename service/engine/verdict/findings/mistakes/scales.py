"""Mistakes in reading narrow floats and their scales."""

from collections.abc import Callable, Iterator

import numpy as np

from ....floats.formats import BFLOAT16, E2M1, FLOAT16, FLOAT32, Array, FloatFormat, format_of
from ....floats.scaling import SCALINGS
from ...report import FindingKind
from ..evidence import Evidence
from ..narrow_outputs import look_alikes
from .mistake import Mistake, rounded_to

_NARROWINGS: tuple[tuple[FloatFormat, FindingKind], ...] = (
    (BFLOAT16, "reduced_precision_inputs"),
    (FLOAT16, "float16_intermediate"),
)


def mistakes(e: Evidence) -> Iterator[Mistake]:
    tensors = e.case.tensors
    matrices = {slot: tensors[slot] for slot in ("X", "Y") if slot in tensors}
    yield from _of_elements(matrices)
    scales = {slot: array.astype(np.float32) for slot, array in tensors.items() if "Scale" in slot}
    for slot in scales.keys() & {"Scale", "ScaleX", "ScaleY"}:
        matrix = slot.removeprefix("Scale")
        scaling = SCALINGS[getattr(e.case.attrs, f"scaling_{matrix}" if matrix else "scaling")]
        scales[slot] = scales[slot].reshape(scaling.scale_shape(matrices[matrix or "X"].shape))
    pairs = [(slot, f"{slot[:-1]}Y") for slot in scales if slot.endswith("X")]
    for slots in (*((slot,) for slot in scales), *(pair for pair in pairs if pair[1] in scales)):
        yield from _of_scales({slot: scales[slot] for slot in slots})
    if "ScaleX" in scales and scales["ScaleX"].shape == scales["ScaleY"].shape:
        swapped = {"ScaleX": scales["ScaleY"], "ScaleY": scales["ScaleX"]}
        yield Mistake("this op with ScaleX and ScaleY exchanged", "layout", "misplaced_scale", tensors=swapped)


def _of_elements(matrices: dict[str, Array]) -> Iterator[Mistake]:
    groups = [{slot: array} for slot, array in matrices.items()]
    for group in groups + [matrices] * (len({array.dtype for array in matrices.values()}) < len(matrices)):
        narrow, names = format_of(next(iter(group.values()))), " and ".join(group)
        if narrow is None or not narrow.is_narrow:
            continue
        for other, cause in look_alikes(narrow):
            misread = {slot: array.view(other.dtype) for slot, array in group.items()}
            yield Mistake(f"{names}, which is {narrow.name}, read as {other.name}", cause=cause, tensors=misread)
        if narrow is E2M1 and not any(array.size % 2 for array in group.values()):
            swapped = {slot: array.reshape(-1, 2)[:, ::-1].reshape(array.shape) for slot, array in group.items()}
            phrase = f"{names} with the high nibble of each byte read first. The first element is in the low one"
            yield Mistake(phrase, "layout", "swapped_nibbles", tensors=swapped)


def _of_scales(scales: dict[str, Array]) -> Iterator[Mistake]:
    names = " and ".join(scales)
    inverted = {slot: 1 / array for slot, array in scales.items()}
    yield Mistake(f"a division by {names}, which should multiply", "scale_error", "inverted_scale", tensors=inverted)
    ones = {slot: np.ones_like(array) for slot, array in scales.items()}
    yield Mistake(f"this op without {names}", "scale_error", tensors=ones)
    for phrase, move in _MOVES.items():
        moved = {slot: move(array) for slot, array in scales.items() if array.ndim == 2}
        if any(not np.array_equal(array, scales[slot], equal_nan=True) for slot, array in moved.items()):
            yield Mistake(f"{names} {phrase}", "layout", "misplaced_scale", tensors=moved)
    for half, kind in _NARROWINGS:
        rounded = {slot: rounded_to(array, half).astype(FLOAT32.dtype) for slot, array in scales.items()}
        if any((array != scales[slot]).any() for slot, array in rounded.items()):
            yield Mistake(f"{names} rounded to {half.name}. Keep scales in float32", kind, tensors=rounded)


def _swizzled(scales: Array, undo: bool) -> Array:
    """Gives scales in or out of the 128 × 4 tiles that Blackwell's tensor cores read."""
    rows, columns = scales.shape
    if rows % 128 or columns % 4:
        return scales
    order = np.arange(scales.size).reshape(rows // 128, 4, 32, columns // 4, 4).transpose(0, 3, 2, 1, 4).ravel()
    return np.asarray(scales.ravel()[np.argsort(order) if undo else order].reshape(rows, columns))


def _pitched(scales: Array, pitch: int) -> Array:
    rows, columns = np.indices(scales.shape)
    return np.asarray(scales.take(rows * pitch + columns, mode="wrap"))


def _by_column(scales: Array, column: Array) -> Array:
    return np.asarray(scales[:, column.clip(0, scales.shape[1] - 1)])


_MOVES: dict[str, Callable[[Array], Array]] = {
    "read by columns": lambda s: s.reshape(s.shape[::-1]).T,
    "transposed, and then read by rows": lambda s: s.T.reshape(s.shape),
    "taken from the first block for all": lambda s: np.full_like(s, s.flat[0]),
    "taken from the first row for all rows": lambda s: s[:1].repeat(len(s), 0),
    "taken from the first block of each row": lambda s: s[:, :1].repeat(s.shape[1], 1),
    "taken from the last block of each row": lambda s: s[:, -1:].repeat(s.shape[1], 1),
    "taken from the block before": lambda s: _by_column(s, np.arange(s.shape[1]) - 1),
    "taken from the block after": lambda s: _by_column(s, np.arange(s.shape[1]) + 1),
    "taken for blocks of twice the width": lambda s: _by_column(s, np.arange(s.shape[1]) // 2),
    "taken from every second block": lambda s: _by_column(s, np.arange(s.shape[1]) // 2 * 2),
    "read with rows that lack the last, short block": lambda s: _pitched(s, s.shape[1] - 1),
    "read as if swizzled": lambda s: _swizzled(s, undo=True),
    "read in swizzled order": lambda s: _swizzled(s, undo=False),
}
