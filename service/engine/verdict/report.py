"""What the judge says about one output."""

from typing import Literal

from pydantic import Field

from ...models import Number, ResponseModel
from .policy import Grade

FindingKind = Literal[
    "truncation",
    "ties_away",
    "double_rounding",
    "float16_intermediate",
    "reduced_precision_inputs",
    "low_precision_accumulation",
    "flush_to_zero",
    "overflow",
    "saturation",
    "nan_lost",
    "tail",
    "unwritten",
    "scale_error",
    "wrong_variant",
    "layout",
    "sign_of_zero",
    "out_of_bounds_write",
    "nondeterministic",
]


class Finding(ResponseModel):
    """The likely cause of what an output shows.

    Released clients reject a `kind` that they do not know, so that list is closed. A later cause has its own name in
    `cause`, and the nearest of those kinds in `kind`.
    """

    kind: FindingKind = Field(description="The family of the cause. This list never grows.")
    cause: str = Field(
        default_factory=lambda fields: fields.get("kind"),
        description="The cause by name, often the same as `kind`. Later releases add values.",
    )
    output: str
    message: str
    fails: bool = Field(True, description="False where the request allows this behaviour.")


class Element(ResponseModel):
    index: list[int]
    got: Number
    got_hex: str | None = Field(description="Null for integers.")
    expected: Number = Field(description="The float64 reference.")
    low: Number
    high: Number
    interval: Grade = Field(description="Whose ends `low` and `high` are: the required grade, or a better one it met.")


class OutputReport(ResponseModel):
    name: str
    grade: Grade
    elements: int
    outside: int = Field(description="Elements outside the interval of the required grade.")
    unjudged: int = Field(
        description="Elements with no single right value: integer casts of what no integer holds, and an allowed NaN. "
        "In a periodic check, also those after the period that failed."
    )
    unproven: int = Field(0, description="Elements far from the reference that only a very wide interval holds.")
    has_excess_error: bool = Field(
        False, description="Inside its intervals, it errs far more than eager code or a short accumulator."
    )
    correctly_rounded: float = Field(description="The fraction of the judged elements.")
    max_ulp: Number = Field(description="The largest distance from the reference, in steps of the output's dtype.")
    sha256: str
    ulp_histogram: dict[str, int] = Field(description="Elements by their distance from the correctly rounded value.")
    worst: list[Element] = Field(description="Those outside first, then by distance; or else the unproven ones.")


class KnownFault(ResponseModel):
    """A fault of a library that docs/libraries.md lists."""

    id: str = Field(examples=["torch-7"])
    title: str
    versions: list[str] = Field(description="Those in which it was seen.")
    workaround: str

    def __str__(self) -> str:
        return f"Known fault {self.id}, seen in {', '.join(self.versions)}: {self.title}. {self.workaround}."
