"""Holds what a kernel has returned against a traced reference."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ..client.arrays import arrays_by_slot
from ..client.interface import connect
from ..engine.floats.formats import CASE_DTYPES, Array
from ..engine.graphs.bundles import with_graph
from ..engine.graphs.graph import GRAPH, Graph
from ..engine.tensors.bundle import write_bundle
from ..engine.verdict.policy import Policy
from ..engine.verdict.result import Result
from ..errors import InvalidInput
from ..tracing.memory import dtype_of
from ..tracing.trace import Trace

_EAGER_FAILS_TOO = (
    "PyTorch's own result for the reference fails too, so the fault may not be the kernel's. "
    "Some of PyTorch's ops keep sums in 16 bits, use TF32, or use algebra that the reference does not show."
)


def call_arguments(args: Any, kwargs: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """Gives the caller's arguments, checked. A lone tensor is the only argument."""
    if not isinstance(args, tuple | list | torch.Tensor):
        raise InvalidInput(f"`args` is a tuple of the reference's arguments, and not {type(args).__name__}.")
    if not isinstance(kwargs, Mapping | None):
        raise InvalidInput(f"`kwargs` is a dict of the reference's keywords, and not {type(kwargs).__name__}.")
    return (args,) if isinstance(args, torch.Tensor) else args, kwargs or {}


def name_of(function: Any) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    return re.sub(r"[^\w-]", "", name, flags=re.ASCII)[:100] or GRAPH


class GraphCase(NamedTuple):
    graph: Graph
    inputs: dict[str, Array]
    outputs: Mapping[str, Any]
    """The kernel's tensors, in the order of the graph's outputs."""

    @classmethod
    def of(cls, traced: Trace, outputs: Mapping[str, Any]) -> "GraphCase":
        return cls(*traced.graph({path: dtype_of(tensor) for path, tensor in outputs.items()}), outputs)

    def arrays(self) -> dict[str, Array]:
        return self.inputs | arrays_by_slot(dict(zip(self.graph.outputs, self.outputs.values(), strict=True)))


class Judge:
    """Judges in this process, within the limits of its settings."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self._service = policy, connect(None)

    def compare(self, given: Mapping[str, Any], traced: Trace, save: Path | None = None) -> Result:
        """Takes the kernel's results by path."""
        if mismatch := _mismatch(given, traced.returned):
            return Result.of(GRAPH, None, self.policy, "failed", mismatch)
        tensors = {path: given[path] for path in traced.values}
        if not tensors:
            raise InvalidInput("The reference returns no tensor, so there is nothing to judge.")
        case = GraphCase.of(traced, tensors)
        result = self.verify(case)
        if result.status == "failed" and self.policy == Policy():
            eager = {path: traced.returned[path].to(tensor.dtype) for path, tensor in tensors.items()}
            if self.verify(case._replace(outputs=eager)).status == "failed":
                result.warnings.append(_EAGER_FAILS_TOO)
        if save:
            result.reproduce = self.save(case, save)
        return result

    def verify(self, case: GraphCase) -> Result:
        return self._service.verify_graph(case.graph, case.arrays(), self.policy)

    def save(self, case: GraphCase, bundle: Path) -> str:
        """Writes a bundle, and gives the command that judges it."""
        bundle.write_bytes(write_bundle(with_graph(case.graph, case.arrays()), "safetensors"))
        options = [f"--{name}={value}" for name, value in self.policy.model_dump(exclude_defaults=True).items()]
        return shlex.join(["bf16check", "verify", GRAPH, str(bundle), *options])


def _mismatch(given: Mapping[str, Any], due: Mapping[str, Any]) -> str | None:
    """Says how the kernel's results differ from the reference's in anything but the values of their tensors."""
    if given.keys() != due.keys():
        return f"The kernel gave {', '.join(given) or 'nothing'}, and the reference {', '.join(due) or 'nothing'}"
    for path, wanted in due.items():
        got = given[path]
        if not isinstance(wanted, torch.Tensor):
            if not isinstance(wanted, int | float | str | None):
                raise InvalidInput(f"The reference's {path} is {type(wanted).__name__}. Return tensors.")
            if isinstance(got, torch.Tensor) or got != wanted:
                return f"{path} is {_in_words(got)}, and in the reference {_in_words(wanted)}"
        elif not isinstance(got, torch.Tensor) or got.shape != wanted.shape:
            return f"{path} is {_in_words(got)}, and in the reference {_in_words(wanted)}"
        elif got.dtype == torch.float64:
            raise InvalidInput(f"{path} is float64. Results are judged in {', '.join(CASE_DTYPES)}.")
        elif got.dtype != wanted.dtype and not (wanted.dtype == torch.float64 and got.is_floating_point()):
            return (
                f"{path} is {dtype_of(got)}, and in the reference {dtype_of(wanted)}. "
                f"If that is meant, end the reference with .to({got.dtype})"
            )
    return None


def _in_words(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{dtype_of(value)} {list(value.shape)}"
    return repr(value) if isinstance(value, int | float | None) else type(value).__name__
