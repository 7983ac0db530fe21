"""One case on one card: its buffers, and the steps that compute its outputs."""

import math
from collections.abc import Sequence

import numpy as np

from ...cases.case import Case
from ...floats.formats import Array, numpy_dtype
from ...tensors.specs import GRAD
from ..base import GUARD_BYTE, GUARD_BYTES, NAN_BYTE, KernelRun
from .card import Allocation, Card, Step
from .tensor import Tensor


class Program:
    """Takes a card and a case, collects the steps that compute the outputs, and runs them.

    They run last, so that only the card's work is timed. They must bear a second run.
    """

    def __init__(self, card: Card, case: Case) -> None:
        self.card = card
        self.case = case
        self.steps: list[Step] = []
        self._step_names: list[str] = []
        self._allocations: list[Allocation] = []
        self._scratch: list[Tensor] = []
        self.inputs = {slot: self.upload(array) for slot, array in case.tensors.items()}
        self.outputs = {slot: self._allocate(spec.shape, spec.dtype, GUARD_BYTE) for slot, spec in case.outputs.items()}

    @property
    def is_gradient(self) -> bool:
        return self.case.direction == "grad"

    @property
    def implementation(self) -> str | None:
        return ", ".join(dict.fromkeys(self._step_names)) or None

    def gradient(self, slot: str) -> Tensor | None:
        """Where the gradient of an input goes, if the case wants it."""
        return self.outputs.get(slot + GRAD)

    def upload(self, array: Array) -> Tensor:
        """Gives a dense copy of the array on the card, between NaNs, so that a read outside it spoils the answer."""
        tensor = self._allocate(array.shape, array.dtype.name, NAN_BYTE)
        if tensor.size:
            self.card.write(tensor.address, np.ascontiguousarray(array))
        return tensor

    def scratch(self, shape: Sequence[int], dtype: str = "float32") -> Tensor:
        self._scratch.append(self._allocate(shape, dtype, GUARD_BYTE))
        return self._scratch[-1]

    def add(self, name: str, step: Step) -> None:
        """Appends a step, whose `name` appears in the result's `implementation`."""
        self._step_names.append(name)
        self.steps.append(step)

    def zero(self, tensor: Tensor) -> None:
        """Appends a step that fills a tensor with zeros. Its memory must have no gaps."""
        self.add("memset", lambda: self._fill(tensor, 0))

    def run(self) -> KernelRun:
        self.card.warm_up(self.steps)
        for tensor in (*self.outputs.values(), *self._scratch):
            self._fill(tensor, NAN_BYTE)
        seconds = self.card.time(self.steps)
        overrun = [slot for slot, tensor in self.outputs.items() if self._is_overrun(tensor)]
        if not overrun and any(self._is_overrun(tensor) for tensor in self._scratch):
            raise RuntimeError("A kernel wrote outside one of its temporary buffers.")
        outputs = {slot: self._download(tensor) for slot, tensor in self.outputs.items()}
        after = {slot: self._download(tensor) for slot, tensor in self.inputs.items()}
        return KernelRun(outputs, seconds, self.implementation, overrun, after, made_dense=list(self.case.views))

    def __enter__(self) -> "Program":
        return self

    def __exit__(self, *_: object) -> None:
        # Steps refer back to the program, so the card's memory would otherwise wait for the garbage collector.
        self.steps.clear()
        self._allocations.clear()

    def _allocate(self, shape: Sequence[int], dtype: str, surround: int) -> Tensor:
        nbytes = math.prod(shape) * numpy_dtype(dtype).itemsize + 2 * GUARD_BYTES
        self._allocations.append(allocation := self.card.allocate(nbytes))
        self.card.fill(allocation.ptr, surround, nbytes)
        return Tensor.dense(allocation.ptr + GUARD_BYTES, dtype, shape)

    def _fill(self, tensor: Tensor, byte: int) -> None:
        if tensor.size:
            self.card.fill(tensor.address, byte, tensor.size * tensor.itemsize)

    def _download(self, tensor: Tensor) -> Array:
        array = np.empty(tensor.shape, numpy_dtype(tensor.dtype))
        if tensor.size:
            self.card.read(tensor.address, array)
        return array

    def _is_overrun(self, tensor: Tensor) -> bool:
        guards = np.empty((2, GUARD_BYTES), np.uint8)
        self.card.read(tensor.address - GUARD_BYTES, guards[0])
        self.card.read(tensor.address + tensor.size * tensor.itemsize, guards[1])
        return bool((guards != GUARD_BYTE).any())
