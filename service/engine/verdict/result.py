"""The verdict on a check, as plain data."""

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field

from ...models import Number, ResponseModel
from ..names import Direction
from .place import Place
from .policy import Accumulator, Grade, Policy, Requirement
from .report import Finding, KnownFault, OutputReport
from .search_report import SearchReport

if TYPE_CHECKING:
    from ..cases.case import Signature

Status = Literal["passed", "failed", "skipped", "error", "inconclusive"]

EXTERNAL = "external"
"""The backend of outputs that the caller computed."""
AUDIT = "audit"
"""The backend of the calls that an audit has judged."""


class Comparison(ResponseModel):
    """An output held against the caller's own tolerance."""

    output: str
    against: Literal["expected", "numeric_grad", "reference"]
    passed: bool
    outside: int
    max_abs_error: Number
    max_relative_error: Number


class Result(ResponseModel):
    check: str | None = Field(description="Null for the caller's own case.")
    op: str
    dtype: str | None = Field(description="Null only where a worker was lost before it had read the upload.")
    direction: Direction | None = Field(None, description="This and the next two are null where the case is unknown.")
    attrs: dict[str, Any] | None = None
    shapes: dict[str, tuple[int, ...]] | None = Field(None, description="Of the inputs and the outputs, by slot.")
    backend: str
    device: str | None = None
    seed: int
    status: Status
    reason: str | None = None
    grade: Grade | None = Field(None, description="The worst grade among the outputs. Null when nothing was judged.")
    require: Requirement
    accumulator: Accumulator = Field(
        "float32", exclude_if=lambda kept: kept == "float32", description="The policy's. Left out where it is float32."
    )
    findings: list[Finding] = Field([])
    edge_only: bool = Field(False, description="It failed only at infinity, NaN, subnormals or the ends of the range.")
    known_faults: list[KnownFault] = Field([], description="Empty unless they explain all that is wrong.")
    outputs: list[OutputReport] = Field([])
    tolerance: list[Comparison] = Field([])
    warnings: list[str] = Field([])
    implementation: str | None = Field(None, description="The library, engine or algorithm that computed it.")
    inputs_sha256: str | None = None
    kernel_seconds: float | None = None
    reproduce: str | None = None
    search: SearchReport | None = Field(None, description="Of a search. The other fields are then its failing case's.")
    place: Place | None = Field(None, description="Of a call that an audit judged: where the model made it.")
    tensors: dict[str, dict[str, object]] | None = Field(None, description="The outputs, with `return_outputs=true`.")

    @classmethod
    def of(cls, op: str, dtype: str | None, policy: Policy, status: Status, reason: str | None, **fields: Any) -> Self:
        """Gives a Result. Unless `fields` say otherwise, it is of the caller's own case and outputs."""
        fields = {"check": None, "backend": EXTERNAL, "seed": 0, "accumulator": policy.accumulator} | fields
        return cls(op=op, dtype=dtype, require=policy.require, status=status, reason=reason, **fields)

    @classmethod
    def of_case(cls, case: "Signature", policy: Policy, status: Status, reason: str | None, **fields: Any) -> Self:
        """Gives a Result that states the case's direction, attributes and shapes."""
        shapes = {slot: spec.shape for slot, spec in (*case.inputs.items(), *case.outputs.items())}
        facts = {"direction": case.direction, "attrs": case.attrs.model_dump(), "shapes": shapes}
        return cls.of(case.op, case.dtype, policy, status, reason, **facts, **fields)
