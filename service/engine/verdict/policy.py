"""Grades, the arithmetic that each one stands for, and what the caller demands."""

from typing import TYPE_CHECKING, Annotated, Literal, get_args

from pydantic import Field

from ...models import RequestModel

if TYPE_CHECKING:
    from ..intervals.precision import Precision
    from ..intervals.roles import FormatRoles

Requirement = Literal["exact", "single", "staged", "loose"]
Grade = Literal["exact", "single", "staged", "loose", "wrong"]
GRADES: tuple[Grade, ...] = get_args(Grade)
"""From the strictest to the worst."""
Accumulator = Literal["float32", "promoted", "short"]
SHORT_TERMS: dict[Accumulator, int] = {"float32": 0, "promoted": 128, "short": 2**31}
"""How many products each may add up in a short accumulator, before the sum moves on to float32."""


def grade_rank(grade: str) -> int:
    """Gives a grade's place in `GRADES`. One that only a later server knows comes after them all."""
    return GRADES.index(grade) if grade in GRADES else len(GRADES)


class Policy(RequestModel):
    """What the caller demands of a kernel."""

    require: Annotated[Requirement, Field(description="The grade that every output must reach.")] = "staged"
    subnormals: Annotated[
        Literal["either", "preserve"], Field(description="`either` accepts flushed bfloat16 and float32 subnormals.")
    ] = "either"
    rounding: Annotated[
        Literal["nearest_even", "toward_zero"], Field(description="`toward_zero` is for hardware that truncates.")
    ] = "nearest_even"
    accumulator: Annotated[
        Accumulator,
        Field(
            description="What sums of fp8 products are kept in. `short` allows the 13 fraction bits of Ada and Hopper, "
            "and `promoted` allows them for 128 terms at a time."
        ),
    ] = "float32"

    @property
    def policy(self) -> "Policy":
        """Gives these fields alone, without those of a subclass."""
        return Policy(
            require=self.require, subnormals=self.subnormals, rounding=self.rounding, accumulator=self.accumulator
        )

    def precision(self, grade: Grade, roles: "FormatRoles") -> "Precision":
        """Gives the roundings that a kernel of this grade may make, in a case with these formats."""
        return roles.precision(grade, self.rounding == "toward_zero", SHORT_TERMS[self.accumulator])
