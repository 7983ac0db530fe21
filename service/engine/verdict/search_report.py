"""What a search adds to its Result."""

from typing import Any

from pydantic import Field

from ...models import ResponseModel


class Threshold(ResponseModel):
    """The shortest length of one size at which the case was seen to fail."""

    size: str = Field(examples=["columns"])
    length: int
    shorter_passes: bool = Field(description="One less passes. Otherwise it gets no verdict.")
    longer_passes: bool = Field(description="One more passes too, so the fault needs certain lengths.")


class Trigger(ResponseModel):
    """What a failing case needs, once all else has been taken away."""

    summary: str = Field(examples=["fails from 8,193 columns; 8,192 passes"])
    case: str = Field(description="A check's name. With the Result's `seed` it makes the case again, anywhere.")
    is_minimal: bool = Field(description="False if time ran out while it was shrunk.")
    thresholds: list[Threshold] = Field(description="The longest first.")
    options: dict[str, Any] = Field(description="Those that differ from the plainest.")
    layouts: dict[str, str]
    values: str | None = Field(description="The design of the inputs. Null for the op's first.")


class SearchReport(ResponseModel):
    seed: int = Field(description="From which the cases were drawn.")
    seconds: float = Field(description="Until a case failed or the budget was spent. Shrinking comes on top.")
    cases: dict[str, int] = Field(description="The number drawn, by status.")
    trigger: Trigger | None = Field(description="Null if no case failed.")

    def in_words(self) -> str:
        counts = ", ".join(f"{number:,} {status}" for status, number in self.cases.items())
        return f"cases drawn in {self.seconds:.1f} s from seed {self.seed}: {counts or 'none'}"
