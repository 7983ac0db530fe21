"""What a case will cost, known from its signature before anything is allocated."""

import math
import sys
from dataclasses import dataclass

from ...errors import InvalidInput
from ..intervals.tiles import REFERENCE_BLOCK, SAMPLE_INPUTS, Grid
from ..ops import OPS
from ..tensors.specs import GRAD, Shape
from .case import Signature
from .reference import Split, split
from .signatures import forward_shapes

# Upper estimates, each for one element. benchmarks/suites.py holds them against the peaks that it measures.
_BYTES_TO_GENERATE_AND_RUN = 64
_BYTES_TO_MARK = 8
_BYTES_TO_JUDGE = 256
_BYTES_TO_TRY_CAUSES = 96
# The same in a case that is cut into tiles. Its table or weight matrix is only ever copied, or widened to float32.
_BYTES_TO_GENERATE_A_TABLE = 24
_BYTES_TO_RUN_ON_A_TABLE = 12
_BYTES_TO_MULTIPLY = 128
_STEPS = 100
_MOST_UNLIKE_OUTPUTS = 4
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
    # Only a list slot gives more outputs, and those are split alike.
    outputs = list(signature.outputs)
    splits = [split(signature, output) for output in dict.fromkeys([*outputs[:_MOST_UNLIKE_OUTPUTS], outputs[-1]])]
    elements = _elements(signature) + OPS[signature.op].scratch(forward_shapes(signature), signature.attrs)
    block = max(_bytes_of_a_block(each, elements) for each in splits)
    if own_block := OPS[signature.op].block(forward_shapes(signature), signature.attrs):
        block = min(block, _BYTES_TO_JUDGE * own_block)
    # A strided tensor is copied to be hashed.
    marking = stored + _BYTES_TO_MARK * max(_extent(spec.shape) for spec in signature.outputs.values())
    sample = max((each.grid.sampled_inputs for each in splits if not each.grid.cuts.column_axes), default=0)
    # A cause such as the wrong axis is tried on all of a case that is no larger than a sample may be.
    judging = marking + max(block, _BYTES_TO_TRY_CAUSES * max(sample, min(elements, SAMPLE_INPUTS)))
    if not runs_kernel:
        return float(stored + judging)
    if all(each.tiles for each in splits):
        return float(stored + max(_bytes_to_run_on_a_table(signature), judging))
    return float(stored + max(_BYTES_TO_GENERATE_AND_RUN * elements + block, judging))


def _bytes_of_a_block(part: Split, elements: int) -> float:
    return _bytes_of_a_tile(part.grid) if part.tiles else _BYTES_TO_JUDGE * _elements_in_a_block(part.grid, elements)


def _elements_in_a_block(grid: Grid, elements: int) -> float:
    """Gives how many of a case's elements the judge works on at once."""
    if not grid.cuts.row_axes:
        return elements
    shared = sum(_extent(shape) for slot, shape in grid.inputs.items() if slot not in grid.cuts.row_axes)
    return min(elements, max(elements / max(grid.rows, 1), 2 * shared, REFERENCE_BLOCK))


def _bytes_of_a_tile(grid: Grid) -> int:
    rows, columns = grid.reference_tile
    if grid.cuts.column_axes:
        return _BYTES_TO_MULTIPLY * grid.inputs_of(rows, columns) + _BYTES_TO_JUDGE * rows * columns
    return _BYTES_TO_JUDGE * (grid.inputs_of(rows, columns) + rows * columns)


def _bytes_to_run_on_a_table(signature: Signature) -> int:
    """Gives the peak of generating the inputs and running a kernel, if the largest input is a table or a matrix."""
    slot, table = max(signature.inputs.items(), key=lambda item: _extent(item[1].shape))
    size = _extent(table.shape)
    # Its gradient, or its update, is as large. A product's output may have an activation to go through.
    has_twin = slot + GRAD in signature.outputs or not OPS[signature.op].has_gradient
    tables = 0 if slot.endswith(GRAD) else size * (1 + has_twin)
    running = _BYTES_TO_RUN_ON_A_TABLE * tables + _BYTES_TO_GENERATE_AND_RUN * (_elements(signature) - tables)
    return max(_BYTES_TO_GENERATE_A_TABLE * size, running)
