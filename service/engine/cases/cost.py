"""What a case will cost, known from its signature before anything is allocated."""

import math
import sys
from dataclasses import dataclass

from ...errors import InvalidInput
from ..intervals.formula import BLOCK_ELEMENTS
from ..ops import OPS
from ..tensors.specs import Shape
from .case import Signature
from .reference import split_into_rows
from .signatures import forward_shapes

# Upper estimates, each for one element. benchmarks/suites.py holds them against the peaks that it measures.
_BYTES_TO_GENERATE_AND_RUN = 64
_BYTES_TO_MARK = 4
_BYTES_TO_JUDGE = 256
_STEPS = 100
# Python's own overhead for one tensor of a list, about as long as this many steps.
_STEPS_PER_TENSOR = 10**6


@dataclass(frozen=True)
class Limits:
    case_bytes: float = math.inf
    case_flops: float = math.inf
    bundle_bytes: int = sys.maxsize
    json_bytes: int = sys.maxsize

    def require_bytes(self, needed: float, what: str) -> None:
        if needed > self.case_bytes:
            raise InvalidInput(
                f"{what} needs about {needed:.3g} bytes, more than BF16CHECK_MAX_CASE_BYTES ({self.case_bytes:.3g}). "
                "Use smaller shapes, or raise the limit."
            )

    def require_flops(self, needed: float, what: str) -> None:
        if needed > self.case_flops:
            raise InvalidInput(
                f"{what} needs about {needed:.3g} operations, more than BF16CHECK_MAX_CASE_FLOPS "
                f"({self.case_flops:.3g}). Use smaller shapes, or raise the limit."
            )

    def admit(self, signature: Signature, runs_kernel: bool = True, repeat: int = 1) -> None:
        """Raises InvalidInput if a case of this signature would need too much time or memory."""
        self.require_flops(repeat * flops(signature), "This case")
        self.require_bytes(memory(signature, runs_kernel), "This case")


def _extent(shape: Shape) -> int:
    """Gives a shape's size, with empty axes counted as 1: [0, 2**31] holds nothing, and its sums 2**31 elements."""
    return math.prod(max(length, 1) for length in shape)


def _elements(signature: Signature) -> int:
    return sum(_extent(spec.shape) for spec in (*signature.inputs.values(), *signature.outputs.values()))


def flops(signature: Signature) -> float:
    """Gives an upper estimate of the operations that judging a case takes."""
    steps = OPS[signature.op].steps(forward_shapes(signature), signature.attrs)
    overhead = _STEPS_PER_TENSOR * len(signature.inputs)
    return float((steps + overhead) * len(signature.outputs) + _STEPS * _elements(signature))


def memory(signature: Signature, runs_kernel: bool) -> float:
    """Gives an upper estimate of the peak, in bytes: the tensors, what is kept for each element, and one block."""
    stored = sum(spec.nbytes for spec in (*signature.inputs.values(), *signature.outputs.values()))
    elements = _elements(signature) + OPS[signature.op].scratch(forward_shapes(signature), signature.attrs)
    bytes_each = _BYTES_TO_GENERATE_AND_RUN if runs_kernel else _BYTES_TO_MARK
    return float(stored + bytes_each * elements + _BYTES_TO_JUDGE * _elements_in_a_block(signature, elements))


def _elements_in_a_block(signature: Signature, elements: int) -> float:
    """Gives how many of a case's elements the judge works on at once."""
    # An op's outputs are split alike, but for the gradients of shared inputs, which come last.
    outputs = list(signature.outputs)
    first, last = (split_into_rows(signature, output)[0] for output in (outputs[0], outputs[-1]))
    split = min(first, last, key=len)
    if not split:
        return elements
    rows = max(next(iter(split.values()))[0], 1)
    shared = sum(_extent(spec.shape) for slot, spec in signature.inputs.items() if slot not in split)
    return min(elements, max(elements / rows, 2 * shared, BLOCK_ELEMENTS))
