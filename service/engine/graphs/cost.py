"""What judging a graph will cost, known from its shapes before anything is computed."""

import math
from collections.abc import Iterable, Iterator, Mapping

from ...errors import quote
from ..cases.cost import Limits
from ..floats.formats import numpy_dtype
from ..intervals.tiles import Cuts, Grid
from .evaluation import Evaluation
from .reading import Program, Step

# Upper estimates, each for one element.
_BYTES_TO_MARK = 4
_BYTES_LIVE = 40
"""Two ends, before and after the rounding that is owed, and the marks of NaNs."""
_BYTES_AT_WORK = 256
_STEPS = 100
# Python's own overhead for one node in one block, about as long as this many steps.
_STEPS_PER_NODE = 10**6


def admit(program: Program, evaluations: Mapping[str, Evaluation], limits: Limits) -> None:
    """Raises InvalidInput if a graph would need too much time or memory, and names the node that needs most."""
    work = [(cost, step) for evaluation in evaluations.values() for cost, step in _work(evaluation)]
    limits.require_flops(sum(cost for cost, _ in work), _subject(max(work, key=lambda each: each[0])[1]))
    results = [steps[-1] for steps in program.outputs.values()]
    stored = sum(
        step.size * (numpy_dtype(step.dtype).itemsize + _BYTES_TO_MARK) for step in (*program.inputs.values(), *results)
    )
    peak, step = max((each for one in evaluations.values() for each in _memory(one)), key=lambda each: each[0])
    limits.require_bytes(stored + peak, _subject(step))


def _subject(step: Step) -> str:
    return f"This graph, most of all at {quote(step.name)} ({step.source or step.op}),"


def _grid(evaluation: Evaluation) -> Grid:
    rows, shapes = evaluation.rows, {step.name: step.shape for step in evaluation.steps if step.rule is None}
    cuts = Cuts(dict.fromkeys(rows.split.intersection(shapes), 0))
    return Grid(rows.count, evaluation.steps[-1].size // rows.count, shapes, cuts)


def _extent(step: Step) -> int:
    """Gives the size of the largest array that a step works on."""
    return max(step.size, *(arg.size for arg in step.args), step.rule.scratch(step.layout) if step.rule else 0)


def _arithmetic(step: Step) -> int:
    return _STEPS * _extent(step) + (step.rule.steps(step.layout) if step.rule else 0)


def work_of(steps: Iterable[Step]) -> int:
    """Gives about the operations that judging these steps takes in one block."""
    return sum(_arithmetic(step) + _STEPS_PER_NODE for step in steps)


def _work(evaluation: Evaluation) -> Iterator[tuple[float, Step]]:
    blocks = math.ceil(evaluation.rows.count / _grid(evaluation).rows_per_block)
    for step in evaluation.steps:
        repeats = 1 if step.name in evaluation.rows.split else blocks
        yield _arithmetic(step) * repeats + _STEPS_PER_NODE * blocks, step


def _memory(evaluation: Evaluation) -> Iterator[tuple[float, Step]]:
    """Yields the bytes in use while each step runs: the live tensors of one block, and the step's temporaries."""
    part = _grid(evaluation).reference_tile[0] / evaluation.rows.count
    sizes: dict[str, float] = {}
    live = 0.0
    for step in evaluation.steps:
        share = part if step.name in evaluation.rows.split else 1
        shared_args = sum(arg.size for arg in step.args if arg.name not in evaluation.rows.split)
        yield _BYTES_LIVE * live + _BYTES_AT_WORK * max(share * _extent(step), shared_args), step
        sizes[step.name] = share * step.size
        live += sizes[step.name] - sum(sizes[name] for name in evaluation.last_read_by.get(step.name, ()))
