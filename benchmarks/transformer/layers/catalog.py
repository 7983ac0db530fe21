"""Decorators that turn a class of steps into a fault or a style."""

import inspect
import re
from collections.abc import Callable

import numpy as np

from benchmarks.transformer.specimen import Fault, Kernel, Style

from .steps import Steps


class Catalog:
    """The faults and styles of one op family. Each takes its name and description from its class."""

    def __init__(self) -> None:
        self.faults: list[Fault] = []
        self.styles: list[Style] = []

    def fault(
        self, report: str, *causes: str, dtype: str = "bfloat16", direction: str = "forward"
    ) -> Callable[[type[Steps]], type[Steps]]:
        """Registers a class whose base is its correct twin. The docstring's second paragraph is the departure."""

        def register(steps: type[Steps]) -> type[Steps]:
            description, _, departure = inspect.getdoc(steps).partition("\n\n")
            self.faults.append(
                Fault(
                    name=_name(steps),
                    op=steps.op,
                    description=" ".join(description.split()),
                    departure=" ".join(departure.split()),
                    report=report,
                    causes=causes,
                    dtype=dtype,
                    direction=direction,
                    faulty=_kernel(steps, direction),
                    correct=_kernel(steps.__base__, direction),
                )
            )
            return steps

        return register

    def style(self, steps: type[Steps]) -> type[Steps]:
        self.styles.append(
            Style(
                name=_name(steps),
                op=steps.op,
                description=" ".join(inspect.getdoc(steps).split()),
                forward=_kernel(steps, "forward"),
                backward=_kernel(steps, "grad") if hasattr(steps, "backward") else None,
            )
        )
        return steps


def _name(steps: type[Steps]) -> str:
    return f"{steps.op}.{re.sub(r'(?<!^)(?=[A-Z])', '_', steps.__name__).lower()}"


def _kernel(steps: type[Steps], direction: str) -> Kernel:
    def kernel(tensors, attrs):
        with np.errstate(all="ignore"):
            return getattr(steps(tensors, attrs), "backward" if direction == "grad" else "forward")()

    return kernel
