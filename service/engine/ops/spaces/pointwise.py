"""The spaces of the ops that treat each element alone."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...floats.formats import Array
from ...tensors.specs import Shape
from ..geometry.axes import align
from ..recipes.generators import NON_FINITE, Draw
from .lengths import ELEMENTS, HUGE_COLUMNS, HUGE_ROWS, MEMBERS, STRIDED
from .space import BOTH, Design, Make, Outline, Point, Size, Space, in_float32, without_ones
from .values import bell, between, everywhere, exact_terms, exponents, positive_terms, signed, times

Shapes = Mapping[str, Shape]

_COLUMNS = Size("columns", 67, ELEMENTS, few=3, long=4099, most=2**26 + 2**20)
_ROWS = Size("rows", 1, (65537,), paired=(5,))
_STACK = (Size("planes", 1, most=2**17), Size("batches", 1, most=2**17))
_STACKED = ({"rows": 9, "columns": 40}, {"batches": 2, "planes": 5, "rows": 3, "columns": 8})
_HUGE = {"rows": HUGE_ROWS, "columns": HUGE_COLUMNS}

_LARGE, _SMALL = exponents((2, 40), (2, 14)), exponents((-40, -4), (-12, -4))


def _shape(point: Point) -> Shape:
    return (*without_ones(point["batches"], point["planes"], point["rows"]), point["columns"])


def _curve(draw: Draw) -> Array:
    # The last value is one that no activation takes to zero, which is what unwritten memory may hold.
    values = draw.uniform(-4, 4)
    values.flat[-1:] = 1.5
    return values


def _non_finite(draw: Draw) -> Array:
    values = draw.uniform(-4, 4)
    values.flat[6::7] = NON_FINITE
    return values


def _mostly_saturating(draw: Draw) -> Array:
    # Where every slope is next to zero, a correct gradient from the rounded output would prove nothing.
    values = _LARGE(draw)
    values.flat[3::8] = 0.5
    return values


def _designs(change: Callable[[Array], Array] = np.asarray, large: Make = _LARGE) -> dict[str, Design]:
    def design(make: Make) -> Design:
        return lambda shapes, _: everywhere(shapes, lambda draw: change(make(draw)))

    makers = {"marked": _curve, "normal": bell(), "large": large, "small": _SMALL, "non_finite": _non_finite}
    return {name: design(make) for name, make in makers.items()}


def _space(outline: Callable[[Point], Outline], options: Mapping[str, tuple[Any, ...]], **changes: Any) -> Space:
    plain = Space((_COLUMNS, _ROWS, *_STACK), options, outline, _designs(), stacked=_STACKED, huge=_HUGE)
    return replace(plain, **changes)


def activation_space(options: Mapping[str, tuple[Any, ...]], is_positive: bool) -> Space:
    def outline(point: Point) -> Outline:
        return Outline({"X": _shape(point)}, {name: point[name] for name in options})

    return _space(outline, options, designs=_designs(np.abs if is_positive else np.asarray, _mostly_saturating))


def cast_space() -> Space:
    def outline(point: Point) -> Outline:
        dtype = point["dtype"]
        wide = "float64" if dtype == "float32" else "float32"
        source, target = (dtype, wide) if point["widens"] else (wide, dtype)
        return Outline({"X": _shape(point)}, {"out_dtype": target}, {"X": source})

    return _space(outline, {"widens": BOTH}, scenes={"widens_65537": {"widens": True, "columns": 65537}})


def scale_space() -> Space:
    def outline(point: Point) -> Outline:
        factor = {"ScaleTensor": (1,)} if point["tensor"] else {}
        attrs = {name: point[name] for name in ("scale", "bias", "bias_after_scale")}
        return Outline({"X": _shape(point)} | factor, attrs, in_float32(point, *factor))

    def with_factor(design: Design) -> Design:
        return lambda shapes, attrs: {**design(shapes, attrs), "ScaleTensor": signed(0.25, 1)}

    def marked(shapes: Shapes, attrs: Any) -> dict[str, Make]:
        axes = range(len(shapes["X"]) if "ScaleTensor" in shapes else 0)
        return everywhere(shapes, between(2, 4), positive_terms(axes))

    options = {"scale": (-2.3, 1, 0), "bias": (0, 0.4), "bias_after_scale": (True, False)}
    designs = {name: with_factor(design) for name, design in (_designs() | {"marked": marked}).items()}
    stacked = (*_STACKED, {"tensor": True})
    return _space(outline, options | {"tensor": BOTH, "float32_weights": BOTH}, designs=designs, stacked=stacked)


def _broadcast_outline(point: Point) -> Outline:
    whole, attrs = _shape(point), {}
    match point["broadcast"]:
        case "none":
            part = whole
        case "row":
            part = whole[-1:]
        case "column":
            part = (*whole[:-1], 1)
        case "scalar":
            part = (1,)
        case "outer":
            whole, part = (*whole[:-1], 1), whole[-1:]
        case _:
            part, attrs = whole[:1], {"axis": 0}
    shapes = {"X": part, "Y": whole} if point["swapped"] else {"X": whole, "Y": part}
    return Outline(shapes, attrs)


def _marked_operands(shapes: Shapes, attrs: Any) -> dict[str, Make]:
    x, y, _ = align(shapes["X"], shapes["Y"], attrs.axis)
    summed = [axis for axis in range(len(x)) if x[axis] != y[axis]]
    return everywhere(shapes, between(0.5, 2), positive_terms(summed) if summed else None)


def elementwise_space() -> Space:
    options = {"broadcast": ("none", "row", "column", "scalar", "first_axis", "outer"), "swapped": BOTH}
    scenes = {
        "bias_rows_65537": {"broadcast": "row", "rows": 65537, "columns": 3},
        "bias_columns_16392": {"broadcast": "row", "rows": 5, "columns": 16392},
        "column_of_65537": {"broadcast": "column", "rows": 3, "columns": 65537},
        "channel_of_planes": {"broadcast": "first_axis", "planes": 33, "rows": 17, "columns": 19},
    }
    designs, paths = _designs() | {"marked": _marked_operands}, {"square": {"rows": 24, "columns": 24}}
    return _space(_broadcast_outline, options, designs=designs, scenes=scenes, paths=paths)


def _members(shapes: list[Shape]) -> dict[str, Shape]:
    return {f"X.{number}": shape for number, shape in enumerate(shapes)}


def sum_space() -> Space:
    def overflowing(shapes: Shapes, _: Any) -> dict[str, Make]:
        """The first two add up to more than float16 holds, and the third brings that back."""
        large = times(between(1.125, 1.375), 2.0**40, 2.0**15)
        return everywhere(shapes, bell()) | {"X.0": large, "X.1": large, "X.2": times(large, -1)}

    def exact(shapes: Shapes, _: Any) -> dict[str, Make]:
        return everywhere(shapes, exact_terms(100, axes=()))

    sizes = (_COLUMNS, _ROWS, *_STACK, Size("members", 3, MEMBERS, few=2, most=1100))
    designs = _designs() | {"marked": exact, "large": overflowing}
    return _space(lambda point: Outline(_members([_shape(point)] * point["members"])), {}, sizes=sizes, designs=designs)


def _concat_outline(point: Point) -> Outline:
    before, after = without_ones(point["batches"], point["rows"]), without_ones(point["lanes"])
    lengths = [point["columns"]] * point["members"]
    lengths[0] = {"same": lengths[0], "odd": 3, "aligned": 16, "empty": 0}[point["first_member"]]
    axis = -1 - len(after) if point["negative_axis"] else len(before)
    return Outline(_members([(*before, length, *after) for length in lengths]), {"axis": axis})


def concat_space() -> Space:
    sizes = (
        Size("columns", 67, ELEMENTS[:-1], aligned=64, few=3, long=4099, paired=(64,), most=2**24 + 2**20),
        replace(_ROWS, checked=(2, 1025, 65537)),
        Size("lanes", 1, STRIDED, paired=(8,)),
        Size("members", 3, MEMBERS, few=2, most=1100),
        _STACK[1],
    )
    options = {"first_member": ("same", "odd", "aligned", "empty"), "negative_axis": BOTH}
    stacked = ({"rows": 9, "columns": 40}, {"batches": 2, "rows": 5, "columns": 3, "lanes": 8})
    huge = {"rows": HUGE_ROWS, "columns": HUGE_COLUMNS // 2, "members": 2}
    return _space(_concat_outline, options, sizes=sizes, stacked=stacked, huge=huge)


def gated_space(options: Mapping[str, tuple[Any, ...]]) -> Space:
    def outline(point: Point) -> Outline:
        shape, attrs = _shape(point), {name: point[name] for name in options}
        if not point["packed"]:
            return Outline({"X": shape, "Up": shape}, attrs)
        return Outline({"X": (*shape[:-1], 2 * shape[-1])}, attrs | {"gate_first": point["gate_first"]})

    def design(gate: Make, up: Make = signed(0.5, 1)) -> Design:  # noqa: B008
        def by_slot(shapes: Shapes, attrs: Any) -> dict[str, Make]:
            def packed(draw: Draw) -> Array:
                half = draw.of((*draw.shape[:-1], draw.shape[-1] // 2))
                return np.concatenate([gate(half), up(half)][:: 1 if attrs.gate_first else -1], -1)

            return everywhere(shapes, up) | {"X": gate if "Up" in shapes else packed}

        return by_slot

    gates = {
        "marked": _curve,
        "normal": bell(),
        "large": _mostly_saturating,
        "small": _SMALL,
        "non_finite": _non_finite,
    }
    widths = (8, 256, 1025, 1032, 4096, 8193, 11008, 14336, 28672, 32769, 65537, 2**18 + 8)
    return _space(
        outline,
        {"packed": BOTH, "gate_first": (True, False), **options},
        sizes=(Size("columns", 67, widths, few=3, long=4099, most=2**24), replace(_ROWS, usual=3, few=2), *_STACK),
        designs={name: design(gate) for name, gate in gates.items()},
        variants={"": {}, "packed_": {"packed": True}},
    )
