"""Faults in writing narrow floats: overflow, underflow, the order of nibbles, and the format itself."""

from collections.abc import Iterator

import numpy as np

from ...floats.distances import widen
from ...floats.formats import E2M1, E4M3FN, E8M0, NARROW_FORMATS, FloatFormat
from .evidence import MOST, Cause, Evidence, share


def look_alikes(narrow: FloatFormat) -> Iterator[tuple[FloatFormat, str]]:
    """Yields the formats that a kernel may take this one for, each with the name of that cause."""
    for other in NARROW_FORMATS.values():
        if other.bits == narrow.bits and E8M0 not in (narrow, other) and other is not narrow:
            yield other, "fnuz_for_fn" if other.exponent_bits == narrow.exponent_bits else "dtype_misread"


def _narrow_failure(e: Evidence) -> FloatFormat | None:
    return e.format if e.has_failed and e.format and e.format.is_narrow else None


def no_saturation(e: Evidence) -> Cause | None:
    if not e.has_failed or not e.format or not getattr(e.case.attrs, "saturate", e.case.op == "quantize"):
        return None
    if not e.covers((np.abs(e.due) == e.format.largest) & ~np.isfinite(e.got)):
        return None
    message = f"It overflows where it should stop at {e.format.largest:g} ({e.example(e.is_outside)}). Clamp first."
    return Cause("overflow", message, "no_saturation")


def flushed(e: Evidence) -> Cause | None:
    if (narrow := _narrow_failure(e)) is None or not e.covers((e.got == 0) & (np.abs(e.due) < narrow.smallest_normal)):
        return None
    return Cause("flush_to_zero", f"Subnormals of {narrow.name} became zero ({e.example(e.is_outside)}).")


def zero_block(e: Evidence) -> Cause | None:
    if e.case.op != "quantize" or not e.has_failed or np.isnan(e.reference[e.is_outside]).any():
        return None
    is_of_zeros = e.reference <= E4M3FN.smallest_normal if e.output != "Out" else e.reference == 0
    if not e.covers(np.isnan(e.got) & is_of_zeros) or e.case.tensors["X"].astype(np.float32).all():
        return None
    message = f"A block of zeros has become NaN ({e.example(e.is_outside)}). Give it a finite scale, and avoid 0 / 0."
    return Cause("overflow", message, "zero_block")


def swapped_nibbles(e: Evidence) -> Cause | None:
    if _narrow_failure(e) is not E2M1 or e.grading.got.size % 2:
        return None
    if not e.is_explained_by(e.allowed_bounds.accepts(widen(e.grading.got[e.index ^ 1]))):
        return None
    message = f"Each two elements have changed places ({e.example(e.is_outside)}). The first goes in the low nibble."
    return Cause("layout", message, "swapped_nibbles")


def other_format(e: Evidence) -> Cause | None:
    if (narrow := _narrow_failure(e)) is None:
        return None
    example = e.example(e.is_outside)
    if not narrow.has_negative_zero and narrow.is_signed and e.covers(np.isnan(e.got) & (e.due == 0)):
        message = f"It writes -0, whose pattern is NaN in {narrow.name} ({example})."
        return Cause("wrong_variant", message, "fnuz_for_fn")
    for other, cause in look_alikes(narrow):
        meant, limit = widen(e.grading.got[e.index].view(other.dtype)), min(narrow.largest, other.largest)
        is_near = np.abs(meant - e.reference) <= other.spacing(e.reference)
        is_beyond = ~(np.abs(e.reference) < limit)
        if e.is_explained_by(is_near | is_beyond) and share(is_near, e.is_outside) >= MOST:
            message = f"The output has the bits of {other.name}, and is {narrow.name} ({example})."
            return Cause("wrong_variant", message, cause)
    return None
