"""A faulty kernel with its correct twin, and the decorator that makes both from one function."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

Kernel = Callable[..., Any]
Needs = Literal["size", "path", "layout", "option"]
Measure = Callable[[Mapping[str, tuple[int, ...]], Mapping[str, Any]], int]


@dataclass(frozen=True, kw_only=True)
class Fault:
    """A kernel for `op` that is wrong only under some condition, and the same kernel mended.

    `report` is the public report that it is modelled on, as `owner/repo#N`, and `departure` says where the model goes
    beyond it. `threshold` is set only where one length decides. It holds a function that gives that length from the
    shapes by slot and the attributes, and the smallest length at which the kernel can be wrong.
    """

    name: str
    op: str
    dtype: str = "bfloat16"
    direction: str = "forward"
    needs: Needs
    description: str
    report: str
    faulty: Kernel
    correct: Kernel
    threshold: tuple[Measure, int] | None = None
    departure: str = ""


class Faults(list[Fault]):
    """The faults of one op family."""

    def add(self, op: str, needs: Needs, report: str, **fields: Any) -> Callable[[Kernel], Kernel]:
        """Gives a decorator for a kernel whose first parameter, `bug`, switches its fault on.

        The fault takes its name from the kernel, and its description and departure from the docstring's two paragraphs.
        """

        def register(kernel: Kernel) -> Kernel:
            description, _, departure = (inspect.getdoc(kernel) or "").partition("\n\n")
            self.append(
                Fault(
                    name=f"{op}.{kernel.__name__}",
                    op=op,
                    needs=needs,
                    description=description,
                    departure=departure,
                    report=report,
                    faulty=_bind(kernel, bug=True),
                    correct=_bind(kernel, bug=False),
                    **fields,
                )
            )
            return kernel

        return register


def _bind(kernel: Kernel, *, bug: bool) -> Kernel:
    def bound(*tensors: Any, **attrs: Any) -> Any:
        with np.errstate(all="ignore"):
            return kernel(bug, *tensors, **attrs)

    # The client reads the signature to learn which slots and attributes a kernel takes.
    signature = inspect.signature(kernel)
    bound.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    bound.__name__ = bound.__qualname__ = kernel.__name__ if bug else f"{kernel.__name__}_mended"
    return bound
