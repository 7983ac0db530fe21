"""Totals of the elements that results say nothing about, for every report."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from .result import Result


@dataclass(frozen=True)
class ElementCounts:
    """Sums of the fields of these names over the outputs of some results."""

    elements: int
    unjudged: int
    unproven: int

    @classmethod
    def of(cls, results: Iterable[Result]) -> Self:
        outputs = [output for result in results for output in result.outputs]
        return cls(
            elements=sum(output.elements for output in outputs),
            unjudged=sum(output.unjudged for output in outputs),
            unproven=sum(output.unproven for output in outputs),
        )

    def sentences(self) -> list[str]:
        """Gives one sentence for each count that is not zero."""
        sentences = []
        if self.unjudged:
            sentences.append(
                f"Not judged: {self.unjudged} of {self.elements} elements, which have no single right value "
                "or follow a failed period."
            )
        if self.unproven:
            sentences.append(
                f"Unproven: {self.unproven} of {self.elements} elements are far from the reference, "
                "and only a very wide interval holds them."
            )
        return sentences
