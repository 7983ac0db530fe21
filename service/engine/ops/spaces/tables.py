"""The spaces of the ops that read or update a table by row ids."""

from collections.abc import Mapping
from typing import Any

from ...tensors.specs import Shape
from .lengths import ELEMENTS, HUGE_COLUMNS, HUGE_ROWS
from .space import BOTH, UPSTREAM, Design, Make, Outline, Point, Size, Space, in_float32, without_ones
from .values import bell, between, exact_terms, exponents, ids_below, reversed_ids, signed, times

Shapes = Mapping[str, Shape]

_IDS = (1, 2, 33, 129, 1025, 3073, 8193, 65537)
"""PyTorch's gradient sorts the ids from 3,073 on."""
_HEIGHTS = (1, 257, 2049, 32769, 50257, 65537, 262145)


def lookup_space(ids_end: Shape) -> Space:
    def outline(point: Point) -> Outline:
        rows = point["rows"]
        shapes = {"W": (rows, point["columns"]), "Ids": (*without_ones(point["batches"]), point["ids"], *ids_end)}
        padding = {"none": -1, "first": 0, "middle": rows // 2}[point["padding"]]
        sparse = {"W.rows": (rows,)} if point["sparse"] else {}
        return Outline(shapes | sparse, {"padding_idx": padding}, {"Ids": "int32"} if point["int32_ids"] else {})

    def design(table: Make, is_exact: bool, used: int | None = None) -> Design:
        def by_slot(shapes: Shapes, attrs: Any) -> dict[str, Make]:
            height = shapes["W"][0]
            upstream = exact_terms(8, range(len(shapes["Ids"]) - len(ids_end))) if is_exact else signed(0.5, 1)
            ids = ids_below(min(height, used or height), attrs.padding_idx)
            return {"W": table, "W.rows": reversed_ids, "Ids": ids, UPSTREAM: upstream}

        return by_slot

    sizes = (
        Size("columns", 35, (1, 8, 64, 257, 768, 1025, 1032, 4096, 8193, 16392, 65537), aligned=64, few=3, long=1032),
        Size("ids", 23, _IDS, aligned=32, few=5, long=4099),
        Size("rows", 17, _HEIGHTS, aligned=16, few=3, long=4099, most=2**24 + 2**20),
        Size("batches", 1, paired=(3,), most=2**17),
    )
    designs = {
        "marked": design(signed(0.5, 4), is_exact=True),
        "normal": design(bell(), is_exact=False),
        "repeated": design(signed(0.5, 4), is_exact=True, used=2),
    }
    return Space(
        sizes,
        {"padding": ("none", "first", "middle"), "int32_ids": BOTH, "sparse": BOTH},
        outline,
        designs,
        rare=("sparse",),
        scenes={"tokens": {"rows": 4099, "ids": 3100, "columns": 72}},
        stacked=({"columns": 40}, {"batches": 3, "ids": 5, "columns": 8}),
        huge={"ids": HUGE_ROWS, "columns": HUGE_COLUMNS},
    )


def _sgd_outline(point: Point) -> Outline:
    rows, columns, updates = point["rows"], point["columns"], point["updates"]
    param = (*without_ones(rows), columns)
    shapes = {"Param": param, "Grad": param}
    if point["sparse"]:
        shapes = {"Param": (rows, columns), "Grad": (updates, columns), "Grad.rows": (updates,)}
    if point["sparse"] == "both":
        shapes["Param.rows"] = (rows,)
    return Outline(shapes | {"LearningRate": (1,)}, {}, in_float32(point, "LearningRate"))


def sgd_space() -> Space:
    def design(param: Make, grad: Make, rate: Make) -> Design:
        def by_slot(shapes: Shapes, _: Any) -> dict[str, Make]:
            ids = {"Grad.rows": ids_below(shapes["Param"][0]), "Param.rows": reversed_ids} if shapes["Param"] else {}
            return {"Param": param, "Grad": grad, "LearningRate": rate, **ids}

        return by_slot

    def marked(shapes: Shapes, attrs: Any) -> Mapping[str, Make]:
        grad = exact_terms(8, [0] if "Grad.rows" in shapes else [])
        return design(exact_terms(30, ()), grad, between(0.5, 0.5))(shapes, attrs)

    small = exponents((-40, -30), (-13, -8))
    designs = {
        "marked": marked,
        "normal": design(bell(), bell(), between(0.05, 0.2)),
        # The step alone is more than float16 holds, and the result is not.
        "large": design(
            times(between(1.5, 1.75), 2.0**40, 2.0**15), times(between(1, 1.5), 2.0**39, 2.0**14), between(4, 4)
        ),
        "small": design(small, small, between(0.25, 1)),
    }
    sizes = (
        Size("columns", 67, ELEMENTS, few=3, long=4099, most=2**26 + 2**20),
        Size("rows", 1, (65537,), paired=(17,)),
        Size("updates", 5, _IDS, needs={"sparse": "grad", "rows": 17}),
    )
    return Space(
        sizes,
        {"sparse": ("", "grad", "both"), "float32_weights": BOTH},
        _sgd_outline,
        designs,
        scenes={"sparse_rows_65537": {"sparse": "grad", "rows": 65537, "columns": 3}},
        stacked=({"rows": 9, "columns": 40}, {"rows": 9, "columns": 40, "sparse": "both"}),
        huge={"rows": HUGE_ROWS, "columns": HUGE_COLUMNS},
    )
