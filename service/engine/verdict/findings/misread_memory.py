"""The kernel read other memory than its inputs' own, or read theirs as another dtype.

Each misreading is really made, on the storage that the kernel was given, and the op is computed on what it finds.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ....errors import InvalidInput
from ...cases.case import Case
from ...cases.reference import formula_of
from ...cases.signatures import input_slot, slot_dtypes
from ...floats.formats import NARROW_FORMATS, Array, numpy_dtype
from ...ops import OPS
from ...ops.cast import Cast
from ...tensors.buffers import NAN_BYTE
from ...tensors.layouts import BROADCASTS, Layout, dense_strides, poison, view_of
from ...tensors.specs import GRAD, Shape
from .evidence import Cause, Evidence

CAUSES = ("strides_ignored", "offset_ignored", "alignment_assumed", "poison_read")
"""Those that only a case with layouts can show."""

_VECTOR_BYTES = 16
_LARGEST_INPUT = 2**22
"""Elements. Each misreading copies the input."""
_MOST_SLOTS = 4
_OTHER_HALF = {"bfloat16": "float16", "float16": "bfloat16"}


@dataclass(frozen=True)
class _Misreading:
    cause: str
    phrase: str
    """Follows "The output matches"."""
    tensors: Mapping[str, Array]


def misread_layout(e: Evidence) -> Cause | None:
    if not e.has_failed or not e.case.views or _is_as_handed_over(e):
        return None
    for each in _misread_layouts(e.case):
        if np.isfinite(e.got).any():
            if _is_output_on(e, each.tensors):
                return Cause("layout", f"The output matches {each.phrase} ({e.example(e.is_outside)}).", each.cause)
        elif np.isnan(e.got).all() and _is_all_nan_on(e, each.tensors):
            # NaN alone does not tell one misreading from another.
            message = f"The output is all NaN, as the poison around the inputs makes it: for one, with {each.phrase}."
            return Cause("layout", message, "poison_read")
    return None


def _is_as_handed_over(e: Evidence) -> bool:
    """Says whether the wrong elements have the very bits with which an output is filled before the call."""
    wrong = e.grading.got[e.index[e.is_outside]]
    return bool((wrong.view(np.uint8) == NAN_BYTE).all())


def _misread_layouts(case: Case) -> Iterator[_Misreading]:
    views = {slot: layout for slot, layout in case.views.items() if case.tensors[slot].size <= _LARGEST_INPUT}
    slots = list(views)[:_MOST_SLOTS]
    for slot in slots:
        for cause, phrase, offset, strides in _wrong_addresses(case, slot, views[slot]):
            if (misread := _read(case.tensors[slot], offset, strides)) is not None:
                yield _Misreading(cause, phrase, {slot: misread})
    dense = {slot: _read(case.tensors[slot], views[slot].offset, None) for slot in slots}
    if len(slots) > 1:
        tensors = {slot: array for slot, array in dense.items() if array is not None}
        yield _Misreading("strides_ignored", f"{' and '.join(tensors)} read as if dense", tensors)


def _wrong_addresses(case: Case, slot: str, layout: Layout) -> Iterator[tuple[str, str, int, Shape]]:
    """Yields a cause, its phrase, and the offset and strides with which such a kernel reads the input."""
    array, offset, strides = case.tensors[slot], layout.offset, layout.strides
    name = f"the upstream gradient {slot}" if slot.endswith(GRAD) else slot
    if excess := offset % (_VECTOR_BYTES // array.itemsize):
        phrase = f"{name} read from the aligned address {excess * array.itemsize} bytes before it, as by vector loads"
        yield "alignment_assumed", phrase, offset - excess, strides
    if offset:
        yield "offset_ignored", f"{name} read from the start of its storage, and not from element {offset}", 0, strides

    def spoken(candidate: Shape) -> Shape:
        return tuple(stride for stride, length in zip(candidate, array.shape, strict=True) if length > 1)

    tried = {spoken(strides)}
    for mistake, candidate in _wrong_strides(case, array.shape, layout):
        if spoken(candidate) not in tried:
            tried.add(spoken(candidate))
            phrase = f"{name} read with the strides {list(candidate)}, and not its own {list(strides)}: {mistake}"
            yield "strides_ignored", phrase, offset, candidate


def _wrong_strides(case: Case, shape: Shape, layout: Layout) -> Iterator[tuple[str, Shape]]:
    strides = layout.strides
    if layout.name.startswith("padded"):
        yield f"its width, {shape[-1]}, is taken for its row pitch, {strides[-2]}", dense_strides(shape)
    kind = "a broadcast" if layout.name in BROADCASTS else f"the layout {layout.name}"
    yield f"{kind} is taken for dense", dense_strides(shape)
    if len(shape) >= 2:
        yield "the last stride is taken for 1", (*strides[:-1], 1)
        yield "only the first stride is heeded", (strides[0], *dense_strides(shape[1:]))
        rows = tuple(strides[-2] * stride for stride in dense_strides(shape[:-1]))
        yield "all rows are taken to lie one pitch apart", (*rows, strides[-1])
        yield "only the row pitch is heeded", (*rows, 1)
    for other, others_layout in case.views.items():
        if case.tensors[other].shape == shape:
            yield f"they are those of {other}", others_layout.strides


def _read(view: Array, offset: int, strides: Shape | None) -> Array | None:
    """Gives what lies at these addresses of the view's storage, by default dense ones, or None outside it."""
    try:
        return view_of(np.asarray(view.base), view.shape, offset, strides or dense_strides(view.shape))
    except ValueError:
        return None


def misread_dtype(e: Evidence) -> Cause | None:
    """Gives a cause if the bytes of an input were read as another dtype that its slot may have."""
    if not e.has_failed or np.isinf(e.got[e.is_outside]).all():
        return None
    for slot, taken_for in _other_dtypes(e.case):
        array = e.case.tensors[slot]
        if _is_output_on(e, {slot: _reinterpreted(array, taken_for)}):
            message = (
                f"The output matches the bytes of {slot}, which is {array.dtype.name}, read as {taken_for} "
                f"({e.example(e.is_outside)}). Dispatch on the dtype of each input."
            )
            return Cause("layout", message, "dtype_misread")
    return None


def _other_dtypes(case: Case) -> Iterator[tuple[str, str]]:
    op = OPS[case.op]
    slots = {name: input_slot(op, name) for name, array in case.tensors.items() if 0 < array.size <= _LARGEST_INPUT}
    choices = {name: slot for name, slot in slots.items() if slot and len(slot.dtypes) > 1 and not isinstance(op, Cast)}
    for name, slot in list(choices.items())[:_MOST_SLOTS]:
        own = case.tensors[name].dtype.name
        others = [*slot_dtypes(slot, case.dtype), _OTHER_HALF.get(own, own)]
        if own not in NARROW_FORMATS:  # Those that are taken for each other have a finding of their own.
            yield from ((name, other) for other in dict.fromkeys(others) if other not in (own, *NARROW_FORMATS))


def _reinterpreted(array: Array, dtype: str) -> Array:
    """Gives the first bytes of a dense input as another dtype. A wider one reaches into the poison after it."""
    target = numpy_dtype(dtype)
    memory = np.full(array.size * max(target.itemsize // array.itemsize, 2), poison(array.dtype))
    memory[: array.size] = array.ravel()
    return memory.view(np.uint8)[: array.size * target.itemsize].view(target).reshape(array.shape)


def _is_output_on(e: Evidence, tensors: Mapping[str, Array]) -> bool:
    case = _with(e.case, tensors)
    return case is not None and e.matches(*formula_of(case, e.output).around(e.index))


def _is_all_nan_on(e: Evidence, tensors: Mapping[str, Array]) -> bool:
    if (case := _with(e.case, tensors)) is None:
        return False
    formula, places = formula_of(case, e.output).around(e.index)
    return bool(np.isnan(formula.reference()[places]).all())


def _with(case: Case, tensors: Mapping[str, Array]) -> Case | None:
    """Gives the case with these inputs, or None where the op has no meaning for them."""
    changed = replace(case, tensors={**case.tensors, **tensors})
    try:
        OPS[case.op].check_values(changed.tensors, case.attrs)
    except InvalidInput:
        return None
    return changed
