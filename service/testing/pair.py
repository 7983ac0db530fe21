"""Calls a kernel and its reference on the same case, each on tensors of its own."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from ..engine.backends.torch.tensors import DeviceBuffer
from ..engine.floats.formats import WIDE_FORMATS, Array
from ..engine.tensors.buffers import Buffer
from ..engine.tensors.specs import GRAD
from ..engine.verdict.report import Finding
from ..engine.verdict.side_effects import input_overwritten, stray_write
from ..errors import InvalidInput
from ..tracing.memory import dtype_of
from ..tracing.trace import OUT, Trace, leaves, trace_call
from .example import AS_GIVEN, Example
from .meter import Meter

Arrays = Mapping[str, Array]
AFTER = ".after"
"""Names an argument as the call leaves it."""


@dataclass
class Placed:
    """A case's tensors in memory, with poison around them."""

    buffers: dict[str, Buffer]
    on_device: dict[str, DeviceBuffer]
    tensors: dict[str, Any]

    def writes(self, arrays: Arrays, allowed: Collection[str]) -> Iterator[Finding]:
        for name, buffer in self.buffers.items():
            self.on_device[name].fetch()
            if name not in allowed:
                yield from input_overwritten(name, arrays[name], buffer.tensor, fails=True)
            yield from stray_write(name, buffer)


class Pair:
    def __init__(
        self, kernel: Callable[..., Any], reference: Callable[..., Any], example: Example, backward: bool
    ) -> None:
        self._kernel, self._reference, self._example = kernel, reference, example
        self._devices = {name: tensor.device for name, tensor in example.tensors.items()}
        self._judged_after: list[str] = []
        self._differentiated: list[str] = []
        self.upstream: list[str] = []
        """The names of the upstream gradients."""
        self.written = self._find_writes()
        """The arguments that either side works on in place."""
        if backward:
            self._find_gradients()

    def _find_writes(self) -> set[str]:
        """The reference says which arguments are results. The kernel may also write to one that it returns."""
        tensors = self.place(self._example.arrays).tensors
        versions = {name: tensor._version for name, tensor in tensors.items()}
        self._forward(self._reference, tensors)
        self._judged_after = [name for name, tensor in tensors.items() if tensor._version != versions[name]]
        written = set(self._judged_after)
        with suppress(Exception):  # The first case reports it.
            tensors = self.place(self._example.arrays).tensors
            results = [each for each in self._forward(self._kernel, tensors).values() if torch.is_tensor(each)]
            for name, tensor in tensors.items():
                if any(torch._C._is_alias_of(result, tensor) for result in results):
                    written.add(name)
        return written

    def _find_gradients(self) -> None:
        floats = {name: tensor for name, tensor in self._example.tensors.items() if dtype_of(tensor) in WIDE_FORMATS}
        marked = [name for name, tensor in floats.items() if tensor.requires_grad]
        parameters = [name for name, each in self._example.state.parameters.items() if each.requires_grad]
        self._differentiated = [*(marked or floats), *parameters]
        tensors = self._for_autograd(self.place(self._example.arrays).tensors)[1]
        for path, result in self._forward(self._reference, tensors, records=True).items():
            if isinstance(result, torch.Tensor) and result.requires_grad:
                self.upstream.append(path + GRAD)
                self._devices[path + GRAD] = result.device
        if not self.upstream:
            raise InvalidInput("backward=True, but no result of the reference has a gradient.")

    def place(self, arrays: Arrays, layouts: Mapping[str, str] | None = None) -> Placed:
        buffers = {
            name: Buffer.holding(array, self._example.layout(name, (layouts or {}).get(name, AS_GIVEN), array.shape))
            for name, array in arrays.items()
            if name in self._devices
        }
        on_device = {name: DeviceBuffer(buffer, self._devices[name]) for name, buffer in buffers.items()}
        return Placed(buffers, on_device, {name: each.view() for name, each in on_device.items()})

    def measure(self, arrays: Arrays, layouts: Mapping[str, str] | None = None) -> tuple[dict[str, Any], Meter] | None:
        """Runs the reference forward and untraced. Gives None if it refuses the case."""
        tensors = self.place(arrays, layouts).tensors
        try:
            with Meter() as meter:
                results = self._forward(self._reference, tensors)
        except Exception:
            return None
        meter.elements += sum(tensor.numel() for tensor in tensors.values())
        return results, meter

    def trace(self, arrays: Arrays) -> Trace:
        """Without the upstream gradients among the arrays, it traces only the forward pass."""
        tensors, state = self.place(arrays).tensors, self._example.state
        try:
            return trace_call(lambda: self._run(self._reference, tensors, state.parameters), tensors | state.parameters)
        finally:
            state.restore_buffers()

    def run_kernel(self, placed: Placed) -> dict[str, Any]:
        try:
            return self._run(self._kernel, placed.tensors, self._example.state.of_kernel)
        finally:
            self._example.state.restore_buffers()

    def _forward(self, function: Callable[..., Any], tensors: Mapping[str, Any], records: bool = False) -> Any:
        try:
            return self._call(function, tensors, records)
        finally:
            self._example.state.restore_buffers()

    def _call(self, function: Callable[..., Any], tensors: Mapping[str, Any], records: bool) -> dict[str, Any]:
        args, kwargs = self._example.arguments(tensors)
        with torch.set_grad_enabled(records):
            results = dict(leaves(function(*args, **kwargs), OUT))
        return results | {name + AFTER: tensors[name] for name in self._judged_after}

    def _for_autograd(self, tensors: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Gives the leaves, and the arguments. Autograd lets nothing write to a leaf, so there those are copies."""
        wanted = {name: tensors[name].detach().requires_grad_() for name in self._differentiated if name in tensors}
        with torch.enable_grad():
            handed = {name: leaf.clone() if name in self.written else leaf for name, leaf in wanted.items()}
        return wanted, {**tensors, **handed}

    def _run(
        self, function: Callable[..., Any], tensors: Mapping[str, Any], parameters: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Gives the results by path, and the gradients."""
        if not self.upstream or self.upstream[0] not in tensors:
            return self._call(function, tensors, records=False)
        wanted, handed = self._for_autograd(tensors)
        wanted |= {name: parameters[name] for name in self._differentiated if name in parameters}
        results = self._call(function, handed, records=True)
        pairs: list[tuple[Any, Any]] = [(results.get(name.removesuffix(GRAD)), tensors[name]) for name in self.upstream]
        if not all(isinstance(result, torch.Tensor) and result.shape == upstream.shape for result, upstream in pairs):
            return results  # The comparison says what is amiss with them.
        # A backward pass may reuse the memory of the forward results.
        results = {path: each.detach().clone() if torch.is_tensor(each) else each for path, each in results.items()}
        outputs, upstream = zip(*([pair for pair in pairs if pair[0].requires_grad] or pairs), strict=True)
        gradients = torch.autograd.grad(outputs, list(wanted.values()), upstream, materialize_grads=True)
        return results | {name + GRAD: gradient for name, gradient in zip(wanted, gradients, strict=True)}
