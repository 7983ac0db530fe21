"""cuDNN's graph API: declaring a graph, choosing its engine, and running it."""

from functools import partial
from typing import Any

import numpy as np

from ..base import Unsupported
from ..cuda.program import Program
from ..cuda.tensor import Tensor
from .refusals import CudnnFailed, breakages, causes, logged_warnings
from .session import Plan, Session, load_frontend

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
        self._operands: list[object] = []
        self._constants: list[object] = []

    def input(self, tensor: Tensor, is_on_host: bool = False) -> Any:
        return self._bind(self.nodes.tensor(tensor.shape, tensor.strides, is_pass_by_value=is_on_host), tensor)

    def constant(self, value: float) -> Any:
        self._constants.append(array := np.array(value, np.float32))
        return self.input(Tensor.dense(array.ctypes.data, "float32", (1, 1, 1, 1)), is_on_host=True)

    def output(self, node: Any, tensor: Tensor) -> None:
        self._bind(node.set_output(True).set_dim(tensor.shape).set_stride(tensor.strides), tensor)

    def add_to_program(self, operation: str, dtype: str, *also_barred: str) -> None:
        """Raises `Unsupported` if cuDNN has no engine for the graph, and `CudnnFailed` if an engine is broken."""
        case, plans = self._program.case, self._session.plans
        key = case.op, repr(case.attrs), operation, also_barred, *self._operands
        if key not in plans:
            plans[key] = self._first_plan(f"{operation} in {dtype}", _INEXACT + also_barred)
        plan = plans[key]
        workspace = self._program.scratch([plan.graph.get_workspace_size_plan_at_index(plan.position)], "bool")
        self._program.add(
            f"cuDNN {operation} in {dtype} ({plan.name})", partial(self._execute, plan, workspace.address)
        )

    def _bind(self, node: Any, tensor: Tensor) -> Any:
        uid = len(self._addresses) + 1
        self._addresses[uid] = tensor.address
        self._operands.append((tensor.dtype, tensor.shape, tensor.strides))
        node.set_uid(uid)
        node.set_data_type(getattr(self.cudnn.data_type, _DATA_TYPES[tensor.dtype]))
        return node

    def _first_plan(self, subject: str, barred: tuple[str, ...]) -> Plan:
        """Gives cuDNN's first choice, as a framework would get it, among the engines not barred."""
        refusals = self._list_plans()
        self.nodes.deselect_numeric_notes([getattr(self.cudnn.numerical_note, note) for note in barred])
        for position in range(self.nodes.get_execution_plan_count()):
            try:
                self.nodes.build_plan_at_index(position)
            except (self.cudnn.cudnnGraphNotSupportedError, RuntimeError) as refusal:
                refusals.append(str(refusal))
                continue
            name = self.nodes.get_plan_name_at_index(position)
            if broken := breakages(refusals):
                name += f" after an earlier choice broke: {broken}"
            return Plan(self.nodes, position, name)
        if broken := breakages(refusals):
            raise CudnnFailed(f"cuDNN failed to plan this {subject}: {broken}. `bf16check doctor` looks for the cause.")
        raise Unsupported(f"cuDNN has no engine for this {subject}: {causes(refusals)}")

    def _list_plans(self) -> list[str]:
        """Asks cuDNN's heuristics for plans. If there are none, gives all that it said."""
        # The error tells only of the fallback engines. The log also has those that were tried first.
        with logged_warnings() as log:
            try:
                self.nodes.validate()
                self.nodes.build_operation_graph()
                self.nodes.create_execution_plans([self.cudnn.heur_mode.A, self.cudnn.heur_mode.FALLBACK])
            except self.cudnn.cudnnGraphNotSupportedError as refusal:
                return [str(refusal), *log]
        return []

    def _execute(self, plan: Plan, workspace: int) -> None:
        plan.graph.execute_plan_at_index(self._addresses, workspace, plan.position, self._session.handle)
