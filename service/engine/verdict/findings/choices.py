"""topk's indices are no valid choice."""

import numpy as np

from .evidence import Cause, Evidence


def invalid_choice(e: Evidence) -> Cause | None:
    if not e.has_failed or e.case.op != "topk" or e.case.direction != "forward":
        return None
    if e.output == "Out":
        fault = "Some values are not the best k in their order"
    elif ((e.got < 0) | (e.got >= e.formula.inputs["X"].shape[1])).any():
        fault = "Some indices lie outside the row"
    elif _repeats(e):
        fault = "An index is given twice, though each of several equal values has its own"
    else:
        fault = "Some indices do not point at the values that are due in their places"
    return Cause("layout", f"{fault} ({e.example(e.is_outside)}).", "invalid_choice")


def misrouted_gradient(e: Evidence) -> Cause | None:
    if not e.has_failed or e.case.op != "topk" or e.case.direction != "grad":
        return None
    if not (is_stray := e.is_outside & (e.due == 0) & np.isfinite(e.got)).any():
        return None
    message = f"The gradient goes to elements that are not chosen ({e.example(is_stray)}). Check the saved indices."
    return Cause("layout", message, "invalid_choice")


def _repeats(e: Evidence) -> bool:
    indices = np.sort(e.got.reshape(e.formula.rows, e.case.attrs.k, -1), 1)
    return bool((np.diff(indices, axis=1) == 0).any())
