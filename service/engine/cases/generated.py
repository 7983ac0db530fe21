"""The named checks that follow from an op's space: its sizes, pairs of options, layouts and values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from typing import Any

from ..ops import OPS
from ..ops.base import Op
from ..ops.recipes.recipe import Recipe
from ..ops.spaces.pairs import covering
from ..ops.spaces.space import OUT, UPSTREAM, Outline, Point, Size, Space
from ..tensors.layouts import fits
from ..tensors.specs import Direction
from .outlines import (
    elements,
    gradient_slots,
    layouts_for,
    recipe_of,
    repeatable_slots,
    shapes_to_lay_out,
    space_of,
    with_period,
)

_CHEAP = 2**17
"""Elements. A larger case has its other sizes cut down, and its inputs repeat where they can."""
_LONGEST = {"bfloat16": 2**25, "float16": 2**21, "float32": 2**17}
_FLOAT32_LENGTHS = (1025, 4096, 8193, 65537)
"""Beyond the short ones. Few float32 elements are correctly rounded, so nearly each needs its interval."""
_SHORT = 257
_LAYOUTS_IN_EVERY_DTYPE = ("offset", "misaligned", "padded", "step", "transposed", "channels_last", "broadcast")
_LAYOUTS_OF_FAST_PATHS = ("misaligned", "padded")
_LAYOUTS_OF_BATCHES = ("padded", "sliced", "first_two_swapped", "last_two_swapped", "broadcast")
_TILE = 16
_PAST_THE_GRID = 65539
_MOST_AT_THE_LONGEST = 2**20 + 2**18
_BATCHES = (1, 128)
_LONG_AXIS = "long axis"


@dataclass(frozen=True)
class _Entry:
    name: str
    description: str
    point: Point
    changes: Mapping[str, Any] = field(default_factory=dict)
    """To the point's outline."""


@dataclass(frozen=True)
class _Generator:
    op: Op[Any]
    space: Space
    dtype: str
    direction: Direction

    def outline(self, point: Point) -> Outline:
        return self.space.outline({**self.space.plainest, "dtype": self.dtype, **point})

    def recipe(self, name: str, description: str, outline: Outline, **fields: Any) -> Recipe:
        return recipe_of(self.op, outline, self.dtype, self.direction, name, description=description, **fields)

    def recipes(self) -> Iterator[Recipe]:
        entries = [
            replace(entry, name=prefix + entry.name, point={**variant, **entry.point})
            for entry in (
                *self.sizes(),
                *self.longest(),
                *self.scenes(),
                *self.values(),
                *self.layouts(),
                *self.paths(),
            )
            for prefix, variant in self.space.variants.items()
        ]
        for entry in (*entries, *self.options()):
            outline = replace(self.outline(entry.point), **entry.changes)
            is_large = elements(self.op, outline) > _CHEAP
            outline = with_period(self.op, outline, self.direction) if is_large else outline
            yield self.recipe(entry.name, entry.description, outline)
        if self.space.batched:
            description = "A row gives the same bits alone, among 128 and in the whole batch."
            yield self.recipe("batch_invariance", description, self.batch(), batches=_BATCHES)

    def batch(self) -> Outline:
        outline = replace(self.outline(self.space.batched or {}), values="normal")
        return replace(outline, grad=self.gradients_by_row(outline))

    def gradients_by_row(self, outline: Outline) -> tuple[str, ...]:
        """Gives the inputs whose gradient does not sum over the first axis."""
        return tuple(slot for slot in gradient_slots(self.op, outline) if slot in repeatable_slots(self.op, outline))

    def huge(self) -> Iterator[Recipe]:
        for prefix, variant in self.space.variants.items() if self.space.huge else ():
            outline = self.outline({**variant, **(self.space.huge or {})})
            grad = self.gradients_by_row(outline)
            if self.direction == "forward" or grad:
                outline = replace(outline, grad=grad if self.direction == "grad" else None)
                description = "More than 2^31 elements: a 32-bit offset overflows."
                yield self.recipe(
                    f"{prefix}huge", description, with_period(self.op, outline, self.direction), suite="huge"
                )

    def along(self, size: Size, length: int, chosen: Point | None = None) -> Point:
        """Gives the point with one size at this length. The others are aligned if it is, and short if it is long."""
        fixed = {**size.needs, **(chosen or {}), size.name: length}
        is_aligned = length % 8 == 0
        point = {each.name: (is_aligned and each.aligned) or each.usual for each in self.space.sizes} | fixed
        if elements(self.op, self.outline(point)) <= _CHEAP:
            return point
        few = {each.name: 8 if is_aligned and each.aligned else each.few or each.usual for each in self.space.sizes}
        return few | fixed

    def sizes(self) -> Iterator[_Entry]:
        for size in self.space.sizes:
            for length in sorted(size.checked):
                is_wanted = self.dtype != "float32" or length <= _SHORT or length in _FLOAT32_LENGTHS
                if is_wanted and length <= _LONGEST[self.dtype]:
                    description = f"{length:,} {size.name}, where a kernel may change its path or run out of room."
                    yield _Entry(f"{size.name}_{length}", description, self.along(size, length))
        aligned = {size.name: size.aligned for size in self.space.sizes if size.aligned}
        for name, length in aligned.items() if len(aligned) > 1 else ():
            others = {other: each for other, each in aligned.items() if other != name}
            yield _Entry(f"only_{name}_aligned", f"Of all sizes only the {name} fill whole vectors.", {name: length})
            yield _Entry(f"only_{name}_ragged", f"Of all sizes only the {name} leave a rest.", others)

    def longest(self) -> Iterator[_Entry]:
        """A path for long sizes may also need the others to fill a tile, or be wrong only beside further axes."""
        most = _MOST_AT_THE_LONGEST if self.op.multiplies else _MOST_AT_THE_LONGEST // 2
        for size in self.space.sizes if self.dtype != "float32" else ():
            others = [each for each in self.space.sizes if each is not size]
            tiles = {each.name: _TILE for each in others if each.aligned}
            if tiles and (point := self.at_its_longest(size, tiles, most)):
                name = f"{size.name}_{point[size.name]}_among_tiles"
                yield _Entry(name, f"{point[size.name]:,} {size.name}, and a whole tile of the other sizes.", point)
            has_axes = any(each.usual == 1 and not each.checked for each in others) and self.dtype == "bfloat16"
            pairs = {each.name: 2 for each in others}
            if has_axes and (point := self.at_its_longest(size, pairs, _MOST_AT_THE_LONGEST)):
                name = f"{size.name}_{point[size.name]}_with_axes"
                yield _Entry(
                    name, f"{point[size.name]:,} {size.name}, in a tensor that has every optional axis.", point
                )

    def at_its_longest(self, size: Size, others: Point, most_elements: int) -> Point | None:
        lengths = sorted(length for length in size.checked if length % 2 and _SHORT <= length <= _PAST_THE_GRID)
        points = ({**others, **size.needs, size.name: length} for length in reversed(lengths))
        return next((point for point in points if elements(self.op, self.outline(point)) <= most_elements), None)

    def paths(self) -> Iterator[_Entry]:
        """A kernel of its own is chosen by several sizes and options at once, so pairs of them would not reach it."""
        aligned = {size.name: size.aligned for size in self.space.sizes if size.aligned}
        paths: dict[str, Point] = {"aligned": aligned} if aligned else {}
        if len(aligned) > 1:  # Equal lengths let a kernel mistake one size for another, or take a shortcut.
            paths["square"] = dict.fromkeys(aligned, _TILE)
        paths |= self.space.paths
        options = [(name, values) for name, values in self.space.options.items() if name not in self.space.rare]
        for (path, point), (option, values) in product(paths.items(), options if self.dtype != "float32" else ()):
            for number, value in enumerate(values[1:], 1):
                if all(option not in each for each in (point, *self.space.variants.values())):
                    description = f"The {path} path with {option} {value}."
                    yield _Entry(f"{path}_{option.lower()}_{number}", description, {**point, option: value})

    def scenes(self) -> Iterator[_Entry]:
        for name, point in self.space.scenes.items():
            if self.dtype != "float32" or elements(self.op, self.outline(point)) <= 4 * _CHEAP:
                stated = ", ".join(f"{key} {value}" for key, value in point.items())
                yield _Entry(name, f"Together: {stated}.", point)

    def long_and_aligned(self) -> Point:
        first = self.space.sizes[0]
        return self.along(first, -(-(first.long or first.usual) // 64) * 64)

    def values(self) -> Iterator[_Entry]:
        for values in list(self.space.designs)[1:]:
            changes = {"values": values}
            if values != "normal":  # The op's own recipes have those.
                yield _Entry(f"values_{values}", f"The {values} values, at a small size.", {}, changes)
            yield _Entry(
                f"values_{values}_long", f"The {values} values, in many tiles.", self.long_and_aligned(), changes
            )

    def layouts(self) -> Iterator[_Entry]:
        done = set()
        for point in self.space.stacked:
            for slot, layout in self.layouts_at(point):
                if (slot, layout) not in done and (self.dtype == "bfloat16" or layout in _LAYOUTS_IN_EVERY_DTYPE):
                    done.add((slot, layout))
                    yield _laid_out(slot, layout, point)
                elif point is self.space.stacked[-1] and self.dtype == "bfloat16" and layout in _LAYOUTS_OF_BATCHES:
                    yield _laid_out(slot, layout, point, "_stacked")
        point = {
            **self.space.stacked[0],
            **{self.space.sizes[0].name: self.long_and_aligned()[self.space.sizes[0].name]},
        }
        for slot, layout in self.layouts_at(point):
            if layout in _LAYOUTS_OF_FAST_PATHS and slot != OUT:
                yield _laid_out(slot, layout, point, "_long")

    def layouts_at(self, point: Point) -> Iterator[tuple[str, str]]:
        for slot, shape in shapes_to_lay_out(self.op, self.outline(point), self.direction).items():
            wanted = _LAYOUTS_OF_FAST_PATHS if slot == OUT else layouts_for(self.op, slot)
            yield from ((slot, layout) for layout in wanted if fits(layout, shape))

    def options(self) -> Iterator[_Entry]:
        sizes = {size.name: size for size in self.space.sizes}
        for number, chosen in enumerate(paired_choices(self.op.name), 1):
            point = {name: value for name, value in chosen.items() if value != self.space.plainest.get(name)}
            long = sizes.get(point.pop(_LONG_AXIS, ""))
            at_length = self.along(long, long.long or long.usual, point) if long else point
            yield _Entry(f"options_{number}", "One of the checks in which every two options meet.", at_length)
            if self.dtype == "bfloat16" and point.keys().isdisjoint(self.space.rare):
                shapes = shapes_to_lay_out(self.op, self.outline(point), self.direction)
                layouts = {slot: "padded" if fits("padded", shape) else "step" for slot, shape in shapes.items()}
                changes = {"layouts": {slot: layout for slot, layout in layouts.items() if slot != OUT}}
                yield _Entry(f"options_{number}_strided", "The same options, with gaps in every input.", point, changes)


def _laid_out(slot: str, layout: str, point: Point, ending: str = "") -> _Entry:
    tensor = {UPSTREAM: "The upstream gradient", OUT: "The output"}.get(slot, slot)
    name = f"{slot.lower().replace('.', '_')}_{layout}{ending}"
    return _Entry(name, f"{tensor} has the layout {layout}.", point, {"layouts": {slot: layout}})


@cache
def paired_choices(op: str) -> list[Point]:
    """Gives values for an op's options, in which every two meet. Which of its sizes is long counts as an option."""
    space = space_of(op)
    options = {**space.options, **{size.name: (size.usual, *size.paired) for size in space.sizes if size.paired}}
    options[_LONG_AXIS] = (None, *(size.name for size in space.sizes if size.long))
    # The option with the most values comes first, where the greedy choice wastes least.
    counts = {name: len(values) for name, values in sorted(options.items(), key=lambda each: -len(each[1]))}
    return [{name: options[name][number] for name, number in choice.items()} for choice in covering(counts, space.rare)]


def generated_recipes(op: str, dtype: str, direction: Direction) -> Iterator[Recipe]:
    """Gives the `standard` recipes that follow from an op's space, if it declares one."""
    return _Generator(OPS[op], space_of(op), dtype, direction).recipes() if OPS[op].space() else iter(())


def huge_recipes(op: str, dtype: str, direction: Direction) -> Iterator[Recipe]:
    has_them = OPS[op].space() and dtype != "float32"
    return _Generator(OPS[op], space_of(op), dtype, direction).huge() if has_them else iter(())
