"""Turns a kernel class into a fault or a style, named after the class and described by its docstring."""

import inspect
import re
from collections.abc import Callable

from ..specimen import Fault, Style
from .kernel import Attention

KernelClass = type[Attention]


class Faults(list[Fault]):
    """The faults of one family."""

    def __init__(self, direction: str = "forward") -> None:
        super().__init__()
        self.direction = direction

    def add(self, report: str, *causes: str, dtype: str = "bfloat16") -> Callable[[KernelClass], KernelClass]:
        """Gives a decorator for a faulty kernel, whose twin is its one base class.

        A second paragraph in the docstring is the departure from the report.
        """

        def register(faulty: KernelClass) -> KernelClass:
            (correct,) = faulty.__bases__
            description, departure = _paragraphs(faulty)
            self.append(
                Fault(
                    name=_name(faulty),
                    op="attention",
                    description=description,
                    departure=departure,
                    report=report,
                    causes=causes,
                    faulty=faulty.kernel(self.direction),
                    correct=correct.kernel(self.direction),
                    dtype=dtype,
                    direction=self.direction,
                )
            )
            return faulty

        return register


def as_style(correct: KernelClass) -> Style:
    return Style(
        name=_name(correct),
        op="attention",
        description=_paragraphs(correct)[0],
        forward=correct.kernel("forward"),
        backward=correct.kernel("grad"),
    )


def _name(kernel: KernelClass) -> str:
    return "attention." + re.sub(r"(?<=.)(?=[A-Z])", "_", kernel.__name__).lower()


def _paragraphs(kernel: KernelClass) -> tuple[str, str]:
    first, _, second = inspect.cleandoc(kernel.__doc__ or "").partition("\n\n")
    return " ".join(first.split()), " ".join(second.split())
