"""The gradient of a maximum at a tie. Each tied element may take any share, but the shares must add up."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..cases.case import Case
from ..cases.reference import formula_of, roles_of, split_into_rows
from ..cases.signatures import upstream_slot
from ..floats.distances import widen
from ..floats.formats import Array
from ..intervals.formula import flush_subnormals
from ..intervals.precision import Precision
from ..ops import OPS
from ..ops.base import Op, Routes
from ..tensors.specs import GRAD
from .policy import Policy
from .report import Finding

# The number of ties, its reciprocal, and their product with the upstream gradient.
_ROUNDINGS_OF_A_SHARE = 3
_RECIPROCAL_ROUNDOFFS = 4


@dataclass(frozen=True)
class _Totals:
    """For each group of elements that ties link: what they got together, and what they should have."""

    got: Array
    due: Array
    error: Array
    is_judged: Array
    first_element: Array
    """Counted through the gradients of all inputs, one after the other."""

    @property
    def add_up(self) -> Array:
        """A NaN or an infinity upstream must arrive somewhere, and finite shares may overflow together."""
        return np.asarray(
            ~np.isfinite(self.got) | (np.isfinite(self.due) & (np.abs(self.got - self.due) <= self.error))
        )


def unbalanced_ties(case: Case, outputs: Mapping[str, Array], policy: Policy) -> Finding | None:
    """Gives a finding if the gradients of some tied elements do not add up to their upstream gradient.

    A tie between two inputs is judged only when both of their gradients are given.
    """
    op = OPS[case.op]
    if case.direction != "grad" or type(op).routes is Op.routes or not all(each.size for each in outputs.values()):
        return None
    precision = policy.precision("loose" if policy.require == "loose" else "staged", roles_of(case))
    groups, example = 0, None
    with np.errstate(all="ignore"):
        for start, tensors, routes, gradients in _blocks(case, outputs):
            totals = _totals(tensors, tensors[upstream_slot(op)], routes, gradients, precision)
            if totals is None:
                continue
            wrong = np.flatnonzero(totals.is_judged & ~totals.add_up)
            groups += wrong.size
            if wrong.size and not example:
                example = _example(totals, wrong[0], gradients, start, case)
    if not example:
        return None
    message = (
        f"In {groups} ties the gradients of the tied elements do not add up to the upstream gradient ({example[1]}). "
        "Give it to one of them, or share it out: neither none nor all of it to each."
    )
    return Finding(kind="wrong_variant", cause="tie_shares", output=example[0], message=message)


def _blocks(
    case: Case, outputs: Mapping[str, Array]
) -> Iterator[tuple[float, Mapping[str, Array], Mapping[str, Routes], dict[str, Array]]]:
    """Gives for each block of rows the share of the case before it, its inputs, its routes and its flat gradients."""
    least_split = min(outputs, key=lambda name: len(split_into_rows(case, name)[0]))
    formula, attrs = formula_of(case, least_split), split_into_rows(case, least_split)[1]
    for block in formula.blocks():
        # A kernel that flushes sees more ties. The shares of such a wider group add up in any other kernel too.
        tensors = formula.restricted(block).with_floats(flush_subnormals).inputs
        routes = OPS[case.op].routes(tensors, attrs)
        if not routes or any(slot + GRAD not in outputs for slot in routes):
            return
        gradients = {slot: outputs[slot + GRAD].reshape(formula.rows, -1)[block].ravel() for slot in routes}
        yield block.start / formula.rows, tensors, routes, gradients


def _totals(
    tensors: Mapping[str, Array],
    upstream: Array,
    routes: Mapping[str, Routes],
    gradients: Mapping[str, Array],
    precision: Precision,
) -> _Totals | None:
    """Takes a block's tensors, routes and gradients, and gives the totals of each tie, or None if there is no tie."""
    offsets = np.cumsum([0, *(gradient.size for gradient in gradients.values())])
    sources = np.concatenate([each.upstream for each in routes.values()])
    elements = np.concatenate([each.elements + offset for each, offset in zip(routes.values(), offsets, strict=False)])
    candidates = np.bincount(sources, minlength=upstream.size)
    if candidates.max() < 2:
        return None
    from scipy.sparse import coo_array, csgraph  # Slow to import, and most cases have no tie.

    nodes = upstream.size + offsets[-1]
    links = coo_array((np.ones(sources.size, bool), (sources, upstream.size + elements)), shape=(nodes, nodes))
    count, labels = csgraph.connected_components(links, directed=False)

    def over_upstream(values: Array) -> Array:
        return np.bincount(labels[: upstream.size], values, count)

    def over_elements(values: Array) -> Array:
        return np.bincount(labels[upstream.size :], values, count)

    given, got = widen(upstream).ravel(), np.concatenate([widen(each) for each in gradients.values()])
    size, is_tied, stage = np.abs(given), candidates > 1, precision.stage
    share_error = _ROUNDINGS_OF_A_SHARE * precision.roundoff(stage) + _RECIPROCAL_ROUNDOFFS * precision.roundoff(None)
    # Among the subnormals a share errs by up to a step, but never by more than its own size.
    underflow = max(precision.underflow(stage), precision.work.smallest_normal)
    most_terms = np.zeros(count)
    np.maximum.at(most_terms, labels[upstream.size :], np.bincount(elements, minlength=offsets[-1]))
    error = (
        share_error * over_upstream(np.where(is_tied, size, 0))
        + most_terms * precision.roundoff(precision.accumulator) * over_upstream(size)
        + precision.roundoff(stage) * over_elements(np.abs(got))
        + over_upstream(np.minimum(2 * candidates * underflow, size))
    )
    # Beside a NaN the gradient may go anywhere, and a group without a tie has been judged by its interval.
    holds_nan = over_elements(np.concatenate([np.isnan(tensors[slot]).ravel() for slot in gradients])) > 0
    is_judged = ~holds_nan & (over_upstream(is_tied) > 0)
    first_element = np.full(count, offsets[-1])
    np.minimum.at(first_element, labels[upstream.size :], np.arange(offsets[-1]))
    return _Totals(over_elements(got), over_upstream(given), error, is_judged, first_element)


def _example(totals: _Totals, group: int, gradients: Mapping[str, Array], start: float, case: Case) -> tuple[str, str]:
    """Gives the output that holds a group's first element, and the group in words."""
    name = next(iter(gradients)) + GRAD
    spec = case.outputs[name]
    flat = round(start * spec.size) + int(totals.first_element[group])
    place = [int(each) for each in np.unravel_index(flat, spec.shape)]
    return name, f"those linked to {place} get {totals.got[group]:.6g} for {totals.due[group]:.6g}"
