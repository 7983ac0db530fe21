"""The named cases of rope."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...tensors.specs import Shape
from ..attributes import Attributes
from ..spaces.rope import DESIGNS, design
from ..spaces.space import Design
from ..spaces.values import signed
from .designed import designed, with_inputs
from .generators import NON_FINITE, constant, given, normal
from .recipe import FORWARD, GRADIENT, HALVES, Recipe

_X = (2, 3, 19, 64)
_FARTHEST = 2**20


def rope_recipes(attributes: type[Attributes]) -> Iterator[Recipe]:
    def case(
        name: str, description: str, shapes: Mapping[str, Shape], values: Design | None = None, **attrs: Any
    ) -> Recipe:
        return designed(name, description, values or DESIGNS["marked"], {"X": _X, **shapes}, attributes(**attrs))

    def tables(*shape: int) -> dict[str, Shape]:
        return dict.fromkeys(("Cos", "Sin"), shape)

    own: dict[str, Shape] = {"Positions": (2, 19)}
    yield replace(case("basic", "The two halves pair up, and tables give the angles.", tables(19, 32)), suite="smoke")
    for style, interleaved in (("halves", False), ("interleaved", True)):
        sources: list[tuple[str, str, dict[str, Shape], int]] = [
            ("table", "Each batch reads the tables at positions of its own", tables(300, 32) | own, 0),
            ("by_token", "The tables have a row for each token of each batch", tables(2, 19, 32), 0),
            ("partial", "Only the first 24 columns pair up, and the rest is copied", tables(19, 12), 24),
            ("frequencies", "Positions up to 8,190 times given frequencies", own | {"Frequencies": (32,)}, 0),
            ("base", "Positions up to 8,190 times powers of the base", own, 0),
            ("partial_base", "The frequencies follow from the rotated width, and not the whole", own, 24),
        ]
        for name, description, shapes, rotated in sources:
            yield case(
                f"{name}_{style}", f"{description}.", shapes, interleaved=interleaved, rotary_embedding_dim=rotated
            )
    yield case("narrow", "Two pairs, and a column that is copied.", {"X": (2, 2, 3, 5)}, rotary_embedding_dim=4)
    yield case("other_base", "Llama 3's base, at positions up to 131,070.", own, DESIGNS["far"], base=500000)
    farthest = design(signed(0.5, 2), _FARTHEST + 1)
    yield case("far_positions", "Positions up to 2^20.", own | {"Frequencies": (32,)}, farthest)
    far_table = case("far_table", "A table of 2^20 positions.", tables(_FARTHEST + 1, 2) | own, rotary_embedding_dim=4)
    yield replace(far_table, dtypes=HALVES[:1])
    inputs = {"X": given([[[[1, 0]]]]), "Positions": given([257]), "Frequencies": constant((1,), 1)}
    yield Recipe("position_257", "The first position that bfloat16 cannot hold.", inputs, directions=FORWARD)
    rounding = case("rounding", "Enough elements to show a biased rounding.", tables(19, 32))
    yield with_inputs(rounding, Sin=constant((19, 32), 0))
    spoilt = case(
        "non_finite", "NaN and infinities spoil their own pairs alone.", tables(19, 16), rotary_embedding_dim=32
    )
    yield replace(with_inputs(spoilt, X=normal(_X).with_values(NON_FINITE, 211)), directions=FORWARD)
    description = "A NaN or an infinity upstream must arrive: loss scaling looks for it."
    upstream = normal(()).with_values(NON_FINITE, 211)
    yield replace(spoilt, name="non_finite_upstream", description=description, directions=GRADIENT, upstream=upstream)
    large = case("large", "512 tokens in 32 heads of 128.", {"X": (1, 32, 512, 128)} | tables(512, 64))
    yield replace(large, suite="full")
