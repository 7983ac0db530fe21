"""A kernel and its reference as the subject of a search: its cases, their names, and the verdict on one."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..client.contract import Contract, Layouts, Names, listed_names
from ..engine.floats.formats import Array
from ..engine.graphs.cost import work_of
from ..engine.graphs.formulas import narrowest
from ..engine.graphs.graph import GRAPH
from ..engine.ops.spaces.lengths import SUMMED
from ..engine.ops.spaces.space import Outline, Point, Size, Space
from ..engine.search.candidate import Candidate
from ..engine.tensors.layouts import BROADCASTS, LAYOUTS, fits, lay_out, layout_of
from ..engine.tensors.specs import GRAD, Shape
from ..engine.verdict.result import Result, Status
from ..engine.verdict.side_effects import with_findings
from ..errors import InvalidInput, quote, unknown
from ..tracing.memory import dtype_of
from .comparing import Judge
from .designs import DESIGNS, GIVEN, Values, upstream_of
from .dimensions import Sizes, find_dimensions
from .example import AS_GIVEN, Example
from .meter import is_finite
from .pair import Pair, Placed
from .resizing import Lengths, resized, shape_at

_LAYOUT = ".layout"


@dataclass(frozen=True)
class KernelCase:
    name: str
    candidate: Candidate


@dataclass(frozen=True)
class Declared:
    """What the caller says of the inputs that the kernel is meant for."""

    sizes: Sizes
    keep: Names
    layouts: Layouts
    overwrites: Names


class _NoVerdict(Exception):
    def __init__(self, reason: str, status: Status = "skipped") -> None:
        super().__init__(reason)
        self.status = status


class KernelSubject:
    def __init__(self, example: Example, pair: Pair, judge: Judge, declared: Declared) -> None:
        self._example, self._pair, self._judge = example, pair, judge
        self.slots = [*example.tensors, *pair.upstream]
        self._contract = Contract.over(self.slots, declared.layouts, declared.overwrites)
        keep = listed_names("keep", declared.keep)
        if strange := sorted(keep - example.arrays.keys()):
            raise InvalidInput(unknown("tensor in `keep`", strange[0], example.arrays))
        pair.written |= self._contract.overwrites
        traced = pair.trace(example.arrays)
        self.dtype = narrowest(traced.steps).name
        self._is_finite = is_finite(traced.returned)
        self._values = Values(example, traced.steps, keep, self._is_finite_on)
        self.dimensions, self.notes = find_dimensions(example, declared.sizes, lambda at: bool(self._elements(at)))
        self.work = 0
        """Of the cases that have been judged."""
        self.exception: Exception | None = None
        """The last that the kernel raised."""
        self.doubt = ""
        """Why the first inconclusive case was so."""
        sizes = tuple(Size(each.name, each.length, SUMMED, most=each.allowed[-1]) for each in self.dimensions)
        # The search needs only the designs' names.
        self.space = Space(sizes, {}, self._outline, dict.fromkeys([GIVEN, *DESIGNS], lambda *_: {}))

    def _is_finite_on(self, changed: Mapping[str, Array]) -> bool:
        with self._example.state.holding(changed):
            measured = self._pair.measure({**self._example.arrays, **changed})
            return measured is not None and (not self._is_finite or is_finite(measured[0]))

    def _lengths(self, point: Point) -> Lengths:
        return {old: new for each in self.dimensions for old, new in each.at(point[each.name]).items()}

    def _outline(self, point: Point) -> Outline:
        lengths = self._lengths(point)
        return Outline({name: shape_at(tuple(each.shape), lengths) for name, each in self._example.tensors.items()})

    def elements(self, point: Point) -> int | None:
        """Gives how many elements the reference reads and makes at these sizes, or None if it refuses them."""
        return self._elements(self._lengths(point))

    def _elements(self, lengths: Lengths) -> int | None:
        example = self._example
        measured = self._pair.measure({name: resized(example.arrays[name], lengths) for name in example.tensors})
        return measured[1].elements if measured else None

    def layouts_for(self, slot: str, point: Point) -> list[str]:
        """Gives those besides the example's. Only an upstream gradient, as that of a sum, is the same everywhere."""
        shape, allowed = self._outline(point).shapes.get(slot), self._contract.layouts.get(slot, LAYOUTS)
        unfit = BROADCASTS if slot in self._pair.written else () if shape is None else BROADCASTS[1:]
        listed = [each for each in LAYOUTS[1:] if each in allowed and each not in unfit]
        return [each for each in listed if shape is None or fits(each, shape)]

    def check(self, candidate: Candidate) -> KernelCase:
        parts = [f"{each.label}={candidate.point[each.name]}" for each in self.dimensions]
        parts += [f"values={candidate.values or 'example'}"]
        parts += [f"{slot}{_LAYOUT}={layout}" for slot, layout in sorted(candidate.layouts.items())]
        return KernelCase(",".join(parts), candidate)

    def parse(self, name: str, seed: int) -> Candidate:
        """Takes a case's name, and gives the case."""
        point, values, layouts = self.space.plainest, None, {}
        labels = {each.label: each.name for each in self.dimensions}
        for key, _, value in (part.partition("=") for part in str(name).split(",")):
            if key in labels and value.isdecimal() and len(value) < 10:
                point[labels[key]] = int(value)
            elif key == "values" and value in (*DESIGNS, "example"):
                values = value if value in DESIGNS else None
            elif key.endswith(_LAYOUT) and key.removesuffix(_LAYOUT) in self.slots and value in LAYOUTS:
                layouts[key.removesuffix(_LAYOUT)] = value
            else:
                example = self.check(Candidate(self.space.plainest, seed)).name
                raise InvalidInput(f"`case` has the part {quote(f'{key}={value}')}. The example is {example!r}.")
        return Candidate(point, seed, values, layouts)

    def run(self, case: KernelCase, seed: int, save: Path | None = None) -> Result:
        try:
            result = self._judged(case.candidate, seed, save)
        except _NoVerdict as cause:
            result = Result.of(GRAPH, self.dtype, self._judge.policy, cause.status, str(cause))
        if result.status == "inconclusive":
            self.doubt = self.doubt or f" In {case.name}, {result.reason}."
        return result.model_copy(update={"check": case.name, "seed": seed})

    def _judged(self, candidate: Candidate, seed: int, save: Path | None) -> Result:
        if not all(is_among(candidate.point[each.name], each.allowed) for each in self.dimensions):
            raise _NoVerdict("the sizes are not among those that are allowed")
        if any(layout not in self._contract.layouts.get(slot, LAYOUTS) for slot, layout in candidate.layouts.items()):
            raise _NoVerdict("`layouts` leaves out this layout")
        layouts = candidate.layouts
        arrays = _as_laid_out(self._values.arrays(self._lengths(candidate.point), candidate.values, seed), layouts)
        is_example = candidate == Candidate(self.space.plainest, candidate.seed)
        with self._example.state.holding(arrays):
            arrays |= _as_laid_out(self._upstream(arrays, candidate, seed, is_example), layouts)
            try:
                traced = self._pair.trace(arrays)
                self.work += work_of(traced.steps)
                if self._is_finite and not is_example and not is_finite(traced.returned):
                    raise _NoVerdict("the reference is not finite on these inputs")
                placed = self._pair.place(arrays, layouts)
                result = self._judge.compare(self._results(placed), traced, save)
            except InvalidInput as refusal:
                if is_example:
                    raise
                raise _NoVerdict(str(refusal)) from None
        return with_findings(result, list(placed.writes(arrays, self._pair.written)))

    def _upstream(
        self, arrays: Mapping[str, Array], candidate: Candidate, seed: int, is_example: bool
    ) -> dict[str, Array]:
        """Gives the upstream gradients, if the reference takes the case at all."""
        measured = self._pair.measure(arrays, candidate.layouts)
        if measured is None:
            raise _NoVerdict("the reference raises on these inputs")
        results, meter = measured
        if meter.has_overflowed and not is_example:
            raise _NoVerdict("the reference overflows float16 on these inputs")
        outputs = {name: results[name.removesuffix(GRAD)] for name in self._pair.upstream}
        return {
            name: upstream_of(name, tuple(output.shape), dtype_of(output), candidate.values, seed)
            for name, output in outputs.items()
        }

    def _results(self, placed: Placed) -> dict[str, object]:
        try:
            return self._pair.run_kernel(placed)
        except NotImplementedError as error:
            raise _NoVerdict(str(error) or "the kernel raised NotImplementedError") from None
        except Exception as error:
            self.exception = error
            raise _NoVerdict(f"The kernel raised {type(error).__name__}: {error}", "error") from None


def is_among(length: int, ascending: Sequence[int]) -> bool:
    return nearest(length, ascending) == length


def nearest(length: int, ascending: Sequence[int]) -> int:
    """Gives the least length that is no shorter, or else the longest."""
    return ascending[min(bisect_left(ascending, length), len(ascending) - 1)]


def _as_laid_out(arrays: Mapping[str, Array], layouts: Mapping[str, str]) -> dict[str, Array]:
    """Gives the values that a broadcast can hold, so that both sides get the same."""
    shapes: dict[str, Shape] = {name: array.shape for name, array in arrays.items()}
    return {
        name: lay_out(array, layout_of(layouts[name], shapes[name])).copy()
        if layouts.get(name, AS_GIVEN) in BROADCASTS
        else array
        for name, array in arrays.items()
    }
