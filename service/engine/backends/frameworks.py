"""What the backends over deep-learning frameworks share: the framework gets a forward pass and differentiates it."""

import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ..cases.case import Case
from ..floats.formats import CASE_DTYPES, Array
from ..ops import OPS
from ..ops.attributes import Attributes
from ..tensors.buffers import Buffer
from ..tensors.layouts import BROADCASTS
from ..tensors.specs import GRAD, list_slot
from .base import Availability, Backend, KernelRun, Unsupported

Tensor = Any
Tensors = Mapping[str, Tensor]


class Library:
    """A framework's functions by their bare names. It notes each call, so that a Result can say what ran."""

    def __init__(self, modules: Sequence[str]) -> None:
        self._modules = [import_module(name) for name in modules]
        self.called: list[str] = []

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        function = next((getattr(module, name) for module in self._modules if hasattr(module, name)), None)
        if function is None:
            raise AttributeError(f"None of {[module.__name__ for module in self._modules]} has {name}.")

        def call(*args: Any, **kwargs: Any) -> Tensor:
            self.note(name)
            return function(*args, **kwargs)

        return call

    def note(self, step: str) -> None:
        """Records a step that is no plain call of a function, for the result's `implementation`."""
        self.called.append(step)

    def narrowed(self, tensor: Tensor, like: Tensor) -> Tensor:
        """A float32 weight in the case's dtype, as mixed precision hands it to a 16-bit kernel. None stays None."""
        if tensor is None or tensor.dtype == like.dtype:
            return tensor
        self.note("to")
        return tensor.to(like.dtype)


Kernel = Callable[[Library, Tensors, Any], Tensor | Tensors]
"""From the inputs and the attributes, the main output, or several outputs by slot with the main one first."""


def members(t: Tensors) -> list[Tensor]:
    return [t[slot] for slot in list_slot(t, "X")]


def widens_output(attrs: Attributes, x: Tensor) -> bool:
    return getattr(attrs, "force_fp32_output", False) and x.element_size() < 4


class FrameworkBackend(Backend):
    """The base of a backend that calls a Python framework."""

    package: str
    """It is also the name of the extra that brings it."""
    title: str
    modules: Sequence[str]
    """Where `Library` looks for a function, in order."""
    kernels: Mapping[str, Kernel]
    promotes = False
    """Its elementwise kernels take operands of different dtypes."""

    def load(self) -> Any:
        return import_module(self.package)

    @abstractmethod
    def devices(self) -> list[str]: ...

    @abstractmethod
    def session(self, case: Case, device: str) -> AbstractContextManager[None]:
        """Turns inexact algorithms off, and raises `Unsupported` where the framework lacks a kernel."""

    @abstractmethod
    def to_tensor(self, array: Array, device: str, needs_gradient: bool) -> Tensor:
        """A copy with the same bits and the same order in memory."""

    @abstractmethod
    def to_view(self, buffer: Buffer, device: str, needs_gradient: bool) -> Tensor:
        """A view into the buffer's storage or a copy of it, with the same offset and strides."""

    @abstractmethod
    def to_array(self, tensor: Tensor) -> Array: ...

    @abstractmethod
    def gradients(self, outputs: list[Tensor], inputs: list[Tensor], upstream: list[Tensor]) -> Sequence[Tensor]: ...

    @abstractmethod
    def wait(self, device: str) -> None:
        """Returns once the device has finished its work."""

    @property
    def ops(self) -> Collection[str]:
        return self.kernels.keys()

    def probe(self) -> Availability:
        if find_spec(self.package) is None:
            return Availability(reason=f"Not installed: {self.title}, which the `{self.package}` extra brings.")
        try:
            return Availability(self.devices(), self._version())
        except Exception as error:  # A broken install raises anything.
            return Availability(reason=f"{self.title} is installed but does not start: {error}")

    def run(self, case: Case, device: str) -> KernelRun:
        self._require_promotion(case)
        with self.session(case, device):
            library = Library(self.modules)
            updated = {slot.updates for slot in OPS[case.op].outputs}
            made_dense = [slot for slot, layout in case.views.items() if slot in updated and layout.name in BROADCASTS]
            tensors = {slot: self._input(case, slot, device, slot in made_dense) for slot in case.tensors}
            self.wait(device)
            started = time.perf_counter()
            computed = self._compute(case, library, tensors)
            self.wait(device)
            seconds = time.perf_counter() - started
            outputs = {slot: self.to_array(tensor) for slot, tensor in computed.items()}
            after = {slot: self.to_array(tensor) for slot, tensor in tensors.items() if slot not in updated}
        steps = ", ".join(dict.fromkeys(library.called))
        if case.direction == "grad":
            steps += ", differentiated"
        implementation = f"{self.title} {self._version()}: {steps}"
        return KernelRun(outputs, seconds, implementation, inputs=after, made_dense=made_dense)

    def _input(self, case: Case, slot: str, device: str, is_made_dense: bool) -> Tensor:
        array, needs_gradient = case.tensors[slot], slot + GRAD in case.outputs
        if slot in case.views and not is_made_dense:
            return self.to_view(Buffer.holding(array, case.views[slot]), device, needs_gradient)
        return self.to_tensor(array.copy() if is_made_dense else array, device, needs_gradient)

    def _require_promotion(self, case: Case) -> None:
        """Raises `Unsupported` for operands whose dtypes the framework does not promote to that of the result."""
        op, dtypes = OPS[case.op], {slot: array.dtype.name for slot, array in case.tensors.items()}
        if not op.mixes_dtypes:
            return
        if len(set(dtypes.values())) > 1 and not self.promotes:
            raise Unsupported(f"{self.title}'s kernel takes operands and a result of one dtype.")
        promoted = op.case_dtype(dtypes, case.attrs, None)
        if promoted in CASE_DTYPES and promoted != case.dtype:
            raise Unsupported(f"{self.title} gives {promoted} for these operands, and the case asks for {case.dtype}.")

    def _compute(self, case: Case, library: Library, tensors: Tensors) -> Tensors:
        computed = self.kernels[case.op](library, tensors, case.attrs)
        by_slot = computed if isinstance(computed, Mapping) else {OPS[case.op].outputs[0].name: computed}
        if case.direction == "forward":
            return by_slot
        upstream = {slot.removesuffix(GRAD): tensor for slot, tensor in tensors.items() if slot.endswith(GRAD)}
        inputs = [tensors[slot.removesuffix(GRAD)] for slot in case.outputs]
        gradients = self.gradients([by_slot[slot] for slot in upstream], inputs, list(upstream.values()))
        return dict(zip(case.outputs, gradients, strict=True))

    def _version(self) -> str:
        return str(self.load().__version__)
