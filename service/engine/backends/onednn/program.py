"""Runs one case's primitives on NumPy arrays, and reorders them from and to the layouts that oneDNN chooses."""

import ctypes
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...cases.case import Case
from ...floats.formats import Array
from ...tensors.buffers import Buffer
from ...tensors.layouts import BROADCASTS
from ...tensors.specs import GRAD, Shape
from ..base import KernelRun, Unsupported
from . import api
from .api import Api, Arg, Dims, ExecArg, Handle, OnednnError
from .buffers import Guarded

Arguments = Mapping[int, Array | None]


@dataclass(frozen=True)
class Eltwise:
    algorithm: str
    alpha: float = 0
    beta: float = 0

    @property
    def code(self) -> int:
        return api.ALGORITHMS[f"eltwise_{self.algorithm}"]


@dataclass(frozen=True)
class Primitive:
    name: str
    descriptor: Handle


class OnednnProgram(ExitStack):
    """Takes a case, and plans and runs its primitives. Leaving it frees all that oneDNN made for the case."""

    def __init__(self, library: Api, case: Case) -> None:
        super().__init__()
        self.library, self.case = library, case
        # oneDNN has no negative or overlapping strides, so only the layouts that a case states keep their gaps.
        views = {slot: layout for slot, layout in case.views.items() if layout.name not in BROADCASTS}
        self.inputs = {
            slot: Buffer.holding(array, views[slot]).tensor if slot in views else array.copy(_order(case, slot))
            for slot, array in case.tensors.items()
        }
        self._views_read: set[str] = set()
        """Those that reached a primitive. NumPy copies a view that it cannot reshape."""
        self._views = list(views)
        self._outputs: dict[str, Guarded] = {}
        self._scratch: list[Guarded] = []
        self._steps: list[str] = []
        self._seconds = 0.0

    @property
    def upstream(self) -> Array | None:
        return next((array for slot, array in self.inputs.items() if slot.endswith(GRAD)), None)

    @property
    def propagation(self) -> int:
        return api.FORWARD_INFERENCE if self.upstream is None else api.FORWARD_TRAINING

    def output(self, slot: str, shape: Shape) -> Array:
        """Where an output goes, seen in `shape`. One that the case does not ask for goes to scratch memory."""
        if slot not in self.case.outputs:
            return self.scratch(shape, "float32" if slot in ("Mean", "Variance") else self.case.dtype)
        self._outputs[slot] = Guarded(self.case.outputs[slot].shape, self.case.outputs[slot].dtype)
        return self._outputs[slot].array.reshape(shape)

    def wants(self, *inputs: str) -> bool:
        return any(slot + GRAD in self.case.outputs for slot in inputs)

    def scratch(self, shape: Shape, dtype: str) -> Array:
        self._scratch.append(Guarded(shape, dtype))
        return self._scratch[-1].array

    def layout(self, array: Array) -> Handle:
        """The array as it lies in memory."""
        shape = _shape(array)
        # NumPy leaves the stride of an axis of length 1 to chance, and oneDNN compares strides to know a layout.
        in_order = [int(np.prod(np.maximum(shape[axis + 1 :], 1))) for axis in range(len(shape))]
        strides = in_order if array.flags.c_contiguous else [stride // array.itemsize for stride in array.strides]
        arguments = len(shape), Dims(*shape), api.DATA_TYPES[array.dtype.name], Dims(*strides)
        return self._own("memory_desc", "memory_desc_create_with_strides", *arguments)

    def any_layout(self, array: Array | None, dtype: str | None = None) -> Handle | None:
        """Describes the array's shape, and leaves its layout to the primitive, as frameworks do for speed."""
        if array is None:
            return None
        shape = _shape(array)
        arguments = len(shape), Dims(*shape), api.DATA_TYPES[dtype or array.dtype.name], api.FORMAT_ANY
        return self._own("memory_desc", "memory_desc_create_with_tag", *arguments)

    def plan(self, name: str, *arguments: Any, adds_output: bool = False, then: Eltwise | None = None) -> Primitive:
        """Gives the primitive of this name, or raises `Unsupported`.

        `arguments` are those of `dnnl_NAME_primitive_desc_create`, between its engine and its attributes.
        """
        post_ops = self._own("post_ops", "post_ops_create")
        if adds_output:
            self.library.call("post_ops_append_sum", post_ops, 1.0, 0, 0)
        if then:
            self.library.call("post_ops_append_eltwise", post_ops, then.code, float(then.alpha), float(then.beta))
        attributes = self._own("primitive_attr", "primitive_attr_create")
        self.library.call("primitive_attr_set_post_ops", attributes, post_ops)
        # The environment may otherwise allow float32 primitives to compute in bfloat16 or TF32.
        self.library.call("primitive_attr_set_fpmath_mode", attributes, api.FPMATH_STRICT)
        engine = [] if name == "reorder" else [self.library.engine]
        try:
            descriptor = self._own("primitive_desc", f"{name}_primitive_desc_create", *engine, *arguments, attributes)
        except OnednnError as error:
            if error.status != api.UNIMPLEMENTED:
                raise
            lacking = self.library.lacking_instructions(self.case.dtype)
            where = f"this CPU, which lacks {lacking}" if lacking else "this CPU"
            raise Unsupported(
                f"oneDNN {self.library.version} has no {self.case.dtype} {name} for this case on {where}."
            ) from None
        if adds_output:
            name += "+sum"
        if then:
            name += f"+{then.algorithm}"
        return Primitive(name, descriptor)

    def run(self, primitive: Primitive, inputs: Arguments, outputs: Arguments, initial: Array | None = None) -> None:
        """Runs a primitive on arrays. `initial` is what the destination holds beforehand, if it is added to."""
        memories: dict[int, tuple[Handle, Array]] = {}
        copies_back = []
        for arg, array in {**inputs, **outputs}.items():
            if array is None:
                continue
            wanted = self._chosen_layout(primitive, arg)
            if array.size and not self._size(wanted):
                continue  # Releases differ in what they take: newer ones need no shift for layer_norm's gradient.
            given = (wanted if arg == Arg.WORKSPACE else self.layout(array)), array
            fits = self.library.value("memory_desc_equal", ctypes.c_int, wanted, given[0])
            memories[arg] = given if fits else (wanted, self._bytes_for(wanted))
            if not fits and arg in inputs:
                self._reorder(given, memories[arg])
            elif not fits:
                copies_back.append((memories[arg], given))
        if initial is not None:
            self._reorder((self.layout(initial), initial), memories[Arg.DST])
        self._execute(primitive, memories)
        for source, target in copies_back:
            self._reorder(source, target)

    def workspace(self, primitive: Primitive) -> Array:
        """What a forward primitive keeps for its gradient."""
        return self._bytes_for(self._chosen_layout(primitive, Arg.WORKSPACE))

    def copy(self, source: Array, target: Array) -> None:
        self._reorder((self.layout(source), source), (self.layout(target), target))

    def kernel_run(self) -> KernelRun:
        outputs = {slot: buffer.array for slot, buffer in self._outputs.items()}
        # A primitive that chose a layout wrote to scratch memory first.
        is_scratch_overrun = any(buffer.is_overrun for buffer in self._scratch)
        overrun = [slot for slot, buffer in self._outputs.items() if buffer.is_overrun or is_scratch_overrun]
        steps = [step for step in self._steps if not step.startswith("reorder")] or self._steps
        implementation = f"oneDNN {self.library.version}: {', '.join(steps)}"
        made_dense = [slot for slot in self.case.views if slot not in self._views_read]
        return KernelRun(outputs, self._seconds, implementation, overrun, self.inputs, made_dense)

    def _own(self, kind: str, function: str, *arguments: Any) -> Handle:
        handle = self.library.create(function, *arguments)
        self.callback(self.library.call, f"{kind}_destroy", handle)
        return handle

    def _chosen_layout(self, primitive: Primitive, arg: int) -> Handle:
        query = primitive.descriptor, api.QUERY_ARGUMENT_LAYOUT, int(arg)
        return Handle(self.library.value("primitive_desc_query_md", Handle, *query))

    def _bytes_for(self, layout: Handle) -> Array:
        return self.scratch((self._size(layout),), "uint8")

    def _size(self, layout: Handle) -> int:
        return int(self.library.value("memory_desc_get_size", ctypes.c_size_t, layout))

    def _reorder(self, source: tuple[Handle, Array], target: tuple[Handle, Array]) -> None:
        engine = self.library.engine
        self._execute(self.plan("reorder", source[0], engine, target[0], engine), {Arg.SRC: source, Arg.DST: target})

    def _execute(self, primitive: Primitive, memories: Mapping[int, tuple[Handle, Array]]) -> None:
        library, name = self.library, ctypes.c_char_p()
        library.call("primitive_desc_query", primitive.descriptor, api.QUERY_IMPLEMENTATION, 0, ctypes.byref(name))
        self._steps.append(f"{primitive.name} ({(name.value or b'').decode()})")
        arguments = (ExecArg * len(memories))()
        for entry, (arg, (layout, array)) in zip(arguments, memories.items(), strict=True):
            entry.arg = arg
            self._views_read.update(slot for slot in self._views if np.may_share_memory(array, self.inputs[slot]))
            entry.memory = self._own("memory", "memory_create", layout, library.engine, Handle(array.ctypes.data))
        compiled = self._own("primitive", "primitive_create", primitive.descriptor)
        started = time.perf_counter()
        library.call("primitive_execute", compiled, library.stream, len(memories), arguments)
        library.call("stream_wait", library.stream)
        self._seconds += time.perf_counter() - started


def _order(case: Case, slot: str) -> Literal["C", "K"]:
    return "C" if slot in case.views else "K"


def _shape(array: Array) -> Shape:
    if array.ndim > api.MAX_RANK:
        raise Unsupported(f"oneDNN takes at most {api.MAX_RANK} dimensions, and a tensor here has {array.ndim}.")
    return array.shape or (1,)
