"""topk. At a tie any choice is right, so the reference follows the kernel's wherever that is valid."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...errors import InvalidInput
from ..floats.formats import Array
from ..intervals.formula import Operands
from ..intervals.interval import Interval
from .attributes import Attributes, Integer, Size
from .base import Op, Routes, Rows, Shapes, Slot
from .geometry.axes import around_axis, resolve_axis
from .recipes.generators import EDGE_LENGTHS, NON_FINITE, Data, Draw, constant, every_pattern, given, integers, normal
from .recipes.recipe import FORWARD, Recipe, non_finite_upstream
from .spaces.scans import topk_space
from .spaces.space import Space


class TopkAttributes(Attributes):
    k: Size = 1
    dim: Integer = -1
    largest: bool = True
    sorted: bool = True


def _as_rows(array: Array) -> Array:
    """Takes [rows, the axis, everything after it], and gives a matrix with the axis along its rows."""
    return array.transpose(0, 2, 1).reshape(len(array) * array.shape[2], array.shape[1])


def _from_rows(matrix: Array, like: Array) -> Array:
    return matrix.reshape(len(like), like.shape[2], matrix.shape[1]).transpose(0, 2, 1)


def _take(matrix: Array, places: Array) -> Array:
    return np.take_along_axis(matrix, places, 1)


@dataclass(frozen=True)
class Choice:
    """The k best of each row of a matrix."""

    values: Array
    attrs: TopkAttributes

    def keys_of(self, values: Array) -> Array:
        """Gives numbers that ascend from the best value on. NaN counts as larger than infinity."""
        keys = np.nan_to_num(values.astype(np.float64), nan=2e300, posinf=1e300, neginf=-1e300)
        return np.asarray(-keys if self.attrs.largest else keys)

    @cached_property
    def keys(self) -> Array:
        return self.keys_of(self.values)

    @cached_property
    def best(self) -> Array:
        """Gives the indices of one right answer, the best first. Among equals the earlier comes first."""
        k = self.attrs.k
        if not 0 < 4 * k < self.keys.shape[1]:
            return np.argsort(self.keys, kind="stable")[:, :k]
        last = np.partition(self.keys, k - 1)[:, k - 1 : k]
        is_better, is_tied = self.keys < last, self.keys == last
        is_chosen = is_better | (is_tied & (is_tied.cumsum(1) <= k - is_better.sum(1, keepdims=True)))
        chosen = np.nonzero(is_chosen)[1].reshape(-1, k)
        return _take(chosen, np.argsort(_take(self.keys, chosen), kind="stable"))

    def nearest(self, indices: Array | None, values: Array | None) -> Array:
        """Takes a kernel's outputs, and gives right indices that are its own wherever those are valid."""
        best = self.best
        in_range = best if indices is None else indices.clip(0, self.keys.shape[1] - 1)
        if not self.attrs.sorted:
            order = _take(self.keys, in_range) if values is None else self.keys_of(values)
            best = _take(best, np.argsort(np.argsort(order, kind="stable"), kind="stable"))
        if indices is None:
            return best
        is_valid = (in_range == indices) & (_take(self.keys, in_range) == _take(self.keys, best))
        first = _first_places(np.where(is_valid, indices, -1))
        is_repeat = is_valid & (first != np.arange(self.attrs.k))
        # A repeated index may be the very one that is due there. The one due at its first place then stands in.
        return np.where(is_valid & ~is_repeat, indices, np.where(best == indices, _take(best, first), best))

    @cached_property
    def groups(self) -> tuple[Array, Array]:
        """Gives, for each output and for each element, the first output that it may trade places with, or -1."""
        k, chosen = self.attrs.k, _take(self.keys, self.best)
        of_outputs = _first_places(chosen) if self.attrs.sorted else np.zeros(chosen.shape, np.int64)
        of_elements = (
            np.where(self.keys == chosen[:, -1:], of_outputs[:, -1:], -1) if k else np.full(self.keys.shape, -1)
        )
        np.put_along_axis(of_elements, self.best, of_outputs, 1)
        return of_outputs, of_elements


def _first_places(matrix: Array) -> Array:
    """Gives for each element the first column of its row that holds the same value."""
    order = np.argsort(matrix, kind="stable")
    ordered = _take(matrix, order)
    starts = np.where(ordered != np.roll(ordered, 1, 1), np.arange(matrix.shape[1]), 0)
    first = np.empty_like(order)
    np.put_along_axis(first, order, _take(order, np.maximum.accumulate(starts, 1)), 1)
    return first


class Topk(Op[TopkAttributes]):
    name = "topk"
    summary = "The k largest or smallest values along an axis, and their indices. At a tie any choice is right."
    attributes = TopkAttributes
    outputs = (Slot("Out"), Slot("Indices", dtypes=("int64",)))
    open_outputs = ("Out", "Indices")

    def output_shapes(self, shapes: Shapes, attrs: TopkAttributes) -> Shapes:
        shape = shapes["X"]
        axis = resolve_axis(attrs.dim, shape, "dim")
        if attrs.k > shape[axis]:
            raise InvalidInput(f"Attribute 'k' is {attrs.k}, but X {list(shape)} has {shape[axis]} along axis {axis}.")
        return dict.fromkeys(("Out", "Indices"), (*shape[:axis], attrs.k, *shape[axis + 1 :]))

    def rows(self, shapes: Shapes, attrs: TopkAttributes) -> Rows[TopkAttributes]:
        rows, length, lanes = around_axis(shapes["X"], resolve_axis(attrs.dim, shapes["X"], "dim"))
        return Rows({"X": (rows, length, lanes), "Out": (rows, attrs.k, lanes)}, attrs.model_copy(update={"dim": 1}))

    def forward(self, x: Operands, attrs: TopkAttributes, slot: str) -> Interval:
        values = x.arrays["X"]
        choice, shape = Choice(_as_rows(values), attrs), (len(values), attrs.k, values.shape[2])
        given = [_as_rows(x.arrays[name].reshape(shape)) if name in x else None for name in ("Indices", "Out")]
        indices = choice.nearest(*given)
        result = _from_rows(indices if slot == "Indices" else _take(choice.values, indices), values).astype(np.float64)
        return Interval(result, result, x.precision)

    def backward(self, x: Operands, attrs: TopkAttributes, slot: str) -> Interval:
        values, upstream = x.arrays["X"], _as_rows(x.upstream.low)
        choice = Choice(_as_rows(values), attrs)
        if x.precision.is_reference:
            gradient = np.zeros(choice.values.shape)
            np.put_along_axis(gradient, choice.best, upstream, 1)
            return Interval(gradient, gradient, x.precision).moved(lambda matrix: _from_rows(matrix, values))
        # A tied element may get the upstream gradient of any output of its tie, or none if it is one too many.
        of_outputs, of_elements = choice.groups
        rows = np.arange(len(upstream))[:, None]
        low, high = np.full((2, len(upstream), attrs.k + 1), np.nan)
        spare, nans = np.zeros((2, *low.shape))
        np.add.at(spare, (rows, of_elements), 1)
        np.add.at(spare, (rows, of_outputs), -1)
        low[spare > 0] = high[spare > 0] = 0
        for reduce, ends, terms in (
            (np.fmin, low, upstream),
            (np.fmax, high, upstream),
            (np.add, nans, np.isnan(upstream)),
        ):
            reduce.at(ends, (rows, of_outputs), terms)
        result = Interval(low, high, x.precision).or_nan(nans > 0)
        return result.moved(lambda by_group: _from_rows(by_group[rows, of_elements], values))

    def routes(self, tensors: Mapping[str, Array], attrs: TopkAttributes) -> Mapping[str, Routes]:
        """Links each tie through its first output, which takes fewer routes than every pair."""
        if not attrs.k:
            return {}
        values, upstream = tensors["X"], tensors["Out@GRAD"]
        choice = Choice(_as_rows(values), attrs)
        elements, outputs = (_as_rows(np.arange(each.size).reshape(each.shape)) for each in (values, upstream))
        of_outputs, of_elements = choice.groups
        is_later, is_chosen = of_outputs != np.arange(attrs.k), of_elements >= 0
        sources = [outputs[is_later], _take(outputs, of_elements)[is_chosen]]
        return {
            "X": Routes(
                np.concatenate(sources), np.concatenate([_take(elements, choice.best)[is_later], elements[is_chosen]])
            )
        }

    def variants(self, shapes: Shapes, attrs: TopkAttributes) -> Iterable[Mapping[str, Any]]:
        return [{"largest": not attrs.largest}]

    def space(self) -> Space:
        return topk_space()

    def recipes(self) -> Iterator[Recipe]:
        def case(name: str, description: str, x: Data, k: int, **attrs: Any) -> Recipe:
            return Recipe(name, description, {"X": x}, {"k": k, **attrs})

        yield Recipe("basic", "The three largest of ten.", {"X": normal((10, 10))}, {"k": 3}, suite="smoke")
        yield case("smallest", "The smallest, of positive values.", normal((10, 37), mean=4), 5, largest=False)
        yield case("negative", "The largest, of negative values.", normal((10, 37), mean=-4), 5)
        yield case("unsorted", "Any order is right.", normal((10, 300)), 20, sorted=False)
        yield case("all", "k is the whole row.", normal((5, 67)), 67)
        yield case("dim_0", "Along the first axis.", normal((37, 2, 3)), 4, dim=0)
        yield case("ties", "More values tie for the last place than fit.", integers((10, 300), 0, 20), 40)
        yield case("constant_rows", "5,000 equal values, of which any 70 distinct ones.", constant((2, 5000), 1), 70)
        yield case("close_values", "Values that differ in their last bits alone.", Data((4, 20000), _close), 300)
        yield case("vocabulary", "50 words of 151,936.", normal((2, 151936), 2).with_last(7), 50)
        yield case("masked", "Fewer finite values than k.", normal((9, 67)).changed(_mostly_masked), 8)
        yield case("signed_zeros", "Zeros of both signs tie.", given([[-0.0, -1, 0.0, 2], [0.0, 3, -0.0, -2]]), 2)
        for largest, end in ((True, "largest"), (False, "smallest")):
            spoilt = {"X": normal((24, 37)).with_values((*NON_FINITE, -math.nan), 23)}
            attrs = {"k": 5, "largest": largest}
            yield Recipe(f"non_finite_{end}", "NaN counts as larger than infinity.", spoilt, attrs, directions=FORWARD)
        patterns = {"X": every_pattern((64, 1024)).changed(lambda values, _: values.reshape(1024, 64).T)}
        yield Recipe("every_pattern", "All 65,536 values in order.", patterns, {"k": 1024}, directions=FORWARD)
        yield non_finite_upstream({"X": normal((24, 37))}, {"k": 5})
        for length in EDGE_LENGTHS[1:]:
            yield case(f"length_{length}", "The largest is the last.", normal((3, length), mean=-8).with_last(-2), 2)
        yield Recipe("large", "2,048 of 262,144.", {"X": normal((4, 262144))}, {"k": 2048}, suite="full")


def _close(draw: Draw) -> Array:
    return np.asarray(1 + draw.integers(0, 100) * 2 * draw.format.unit_roundoff)


def _mostly_masked(values: Array, draw: Draw) -> Array:
    return np.where(np.arange(draw.shape[1]) % 16 == draw.row_numbers(), values, -math.inf)


OPS = [Topk()]
