"""cuDNN's graph API: declaring a graph, choosing its engine, and running it."""

import re
from functools import partial
from typing import Any

import numpy as np

from ..base import Unsupported
from ..cuda.program import Program
from ..cuda.tensor import Tensor
from .session import Session, load_frontend

_DATA_TYPES = {"bfloat16": "BFLOAT16", "float16": "HALF", "float32": "FLOAT"}
# Engines with these notes trade accuracy for speed.
_INEXACT = ("DOWN_CONVERT_INPUTS", "REDUCED_PRECISION_REDUCTION", "FFT", "WINOGRAD")


class Graph:
    """A graph of one operation, whose tensors are bound to their memory as they are declared."""

    def __init__(self, program: Program, session: Session) -> None:
        self.cudnn = load_frontend()
        self.nodes = self.cudnn.pygraph(
            intermediate_data_type=self.cudnn.data_type.FLOAT,
            compute_data_type=self.cudnn.data_type.FLOAT,
            handle=session.handle,
            device_property=session.card_description,
        )
        self._program, self._session = program, session
        self._addresses: dict[int, int] = {}
        self._constants: list[object] = []

    def input(self, tensor: Tensor, is_on_host: bool = False) -> Any:
        return self._bind(self.nodes.tensor(tensor.shape, tensor.strides, is_pass_by_value=is_on_host), tensor)

    def constant(self, value: float) -> Any:
        self._constants.append(array := np.array(value, np.float32))
        return self.input(Tensor.dense(array.ctypes.data, "float32", (1, 1, 1, 1)), is_on_host=True)

    def output(self, node: Any, tensor: Tensor) -> None:
        self._bind(node.set_output(True).set_dim(tensor.shape).set_stride(tensor.strides), tensor)

    def add_to_program(self, operation: str, dtype: str, *also_barred: str) -> None:
        try:
            self.nodes.validate()
            self.nodes.build_operation_graph()
            index = self._first_plan(_INEXACT + also_barred)
        except self.cudnn.cudnnGraphNotSupportedError as error:
            raise Unsupported(f"cuDNN has no engine for this {operation} in {dtype}: {_causes(str(error))}") from None
        workspace = self._program.scratch([self.nodes.get_workspace_size_plan_at_index(index)], "bool")
        name = f"cuDNN {operation} in {dtype} ({self.nodes.get_plan_name_at_index(index)})"
        self._program.add(name, partial(self._execute, index, workspace.address))

    def _bind(self, node: Any, tensor: Tensor) -> Any:
        uid = len(self._addresses) + 1
        self._addresses[uid] = tensor.address
        node.set_uid(uid)
        node.set_data_type(getattr(self.cudnn.data_type, _DATA_TYPES[tensor.dtype]))
        return node

    def _first_plan(self, barred: tuple[str, ...]) -> int:
        """Gives the index of cuDNN's first choice, as a framework would get it, among the engines not barred."""
        self.nodes.create_execution_plans([self.cudnn.heur_mode.A, self.cudnn.heur_mode.FALLBACK])
        self.nodes.deselect_numeric_notes([getattr(self.cudnn.numerical_note, note) for note in barred])
        refusals = []
        for index in range(self.nodes.get_execution_plan_count()):
            try:
                self.nodes.build_plan_at_index(index)
            except (self.cudnn.cudnnGraphNotSupportedError, RuntimeError) as refusal:
                refusals.append(str(refusal))
            else:
                return index
        listed = "; ".join(dict.fromkeys(refusals))
        raise self.cudnn.cudnnGraphNotSupportedError(f"each plan is inexact or does not build: {listed}")

    def _execute(self, index: int, workspace: int) -> None:
        self.nodes.execute_plan_at_index(self._addresses, workspace, index, self._session.handle)


def _causes(message: str) -> str:
    """Takes cuDNN's refusal, and gives its first three reasons.

    cuDNN lists each engine's settings as JSON, then a trace that starts with its reason.
    """
    reasons = dict.fromkeys(reason.strip() for reason in re.findall(r"}\s*\w+: \w+; Reason: ([^\n]+)", message))
    return ("; ".join(list(reasons)[:3]) or " ".join(message.split()))[:400]
