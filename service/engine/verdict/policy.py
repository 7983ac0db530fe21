"""Grades, the arithmetic that each one stands for, and what the caller demands."""

from typing import TYPE_CHECKING, Annotated, Literal, get_args

from pydantic import Field

from ...models import RequestModel

if TYPE_CHECKING:
    from ..floats.formats import FloatFormat
    from ..intervals.precision import Precision

Requirement = Literal["exact", "single", "staged", "loose"]
Grade = Literal["exact", "single", "staged", "loose", "wrong"]
GRADES: tuple[Grade, ...] = get_args(Grade)
"""From the strictest to the worst."""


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

    @property
    def policy(self) -> "Policy":
        """These fields alone, without those of a subclass."""
        return Policy(require=self.require, subnormals=self.subnormals, rounding=self.rounding)

    def precision(self, grade: Grade, case_format: "FloatFormat") -> "Precision":
        """The roundings that a kernel of this grade may make."""
        # Imported here: a command that only asks a server needs this model, and no numerics.
        from ..floats.formats import FLOAT32, FLOAT64
        from ..intervals.precision import Precision

        truncates = self.rounding == "toward_zero"
        if grade == "exact":
            # The reference has rounding errors too, and cancellation can bring them to the surface.
            return Precision(work=FLOAT64, truncates=truncates)
        narrow = case_format if case_format is not FLOAT32 or truncates else None
        return Precision(
            stage=narrow if grade != "single" else None,
            accumulator=narrow if grade == "loose" else None,
            truncates=truncates,
        )
