"""Grades, the arithmetic that each one stands for, and what the caller demands."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from ...models import RequestModel
from ..floats.formats import FLOAT32, FLOAT64, FloatFormat
from ..intervals.precision import Precision

Requirement = Literal["exact", "single", "staged", "loose"]
Grade = Literal["exact", "single", "staged", "loose", "wrong"]
GRADES: tuple[Grade, ...] = get_args(Grade)
"""From the strictest to the worst."""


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

    def precision(self, grade: Grade, case_format: FloatFormat) -> Precision:
        """The roundings that a kernel of this grade may make."""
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
