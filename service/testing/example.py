"""The caller's example call: its tensors by name, and the same call with others in their place."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch

from ..client.arrays import arrays_by_slot
from ..engine.backends.torch.tensors import to_tensor
from ..engine.floats.formats import Array
from ..engine.tensors.layouts import Layout, in_order, layout_of, strided
from ..engine.tensors.specs import Shape
from ..errors import InvalidInput
from ..tracing.trace import input_name, leaves, named_arguments

AS_GIVEN = "dense"
"""Stands for the example's own order of axes, without gaps."""


class Example:
    def __init__(self, kernel: Any, reference: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._call = tuple(args), dict(kwargs)
        named = list(leaves(named_arguments(reference, args, kwargs), ""))
        self.others = [leaf for _, leaf in named if not isinstance(leaf, torch.Tensor)]
        # A tensor that is passed twice stays one tensor.
        by_identity = {id(leaf): input_name(path) for path, leaf in reversed(named)}
        self.tensors = {by_identity[id(leaf)]: leaf for _, leaf in named if isinstance(leaf, torch.Tensor)}
        if not self.tensors:
            raise InvalidInput("`args` and `kwargs` hold no tensor, so there is nothing to vary.")
        self.state = State(kernel, reference, taken=set(self.tensors))
        given = {**self.tensors, **self.state.parameters}
        self.arrays = {name: array.copy() for name, array in arrays_by_slot(given).items()}
        """The values of the arguments and of the parameters."""

    def arguments(self, tensors: Mapping[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Gives the args and the kwargs with these tensors in them. Only the containers are copied."""
        replaced = {id(tensor): tensors[name] for name, tensor in self.tensors.items()}
        return deepcopy(self._call, {id(other): other for other in self.others} | replaced)

    def layout(self, name: str, layout: str, shape: Shape) -> Layout:
        tensor = self.tensors.get(name)
        if layout != AS_GIVEN or tensor is None or tensor.is_contiguous() or 0 in tensor.stride():
            return layout_of(layout, shape)
        return strided(layout, shape, 0, in_order(shape, sorted(range(len(shape)), key=lambda k: -tensor.stride(k))))


def _state_of(function: Any) -> tuple[dict[str, Any], list[Any]]:
    """Gives the float parameters by name and the buffers of a module, or of the module whose method this is."""
    module = getattr(function, "__self__", function)
    if not isinstance(module, torch.nn.Module):
        return {}, []
    named = {name.replace("_orig_mod.", ""): each for name, each in module.named_parameters()}  # From torch.compile.
    return {name: each for name, each in named.items() if each.is_floating_point()}, list(module.buffers())


class State:
    """The parameters and the buffers of both sides. A side that is no module is taken to use the other's."""

    def __init__(self, kernel: Any, reference: Any, taken: set[str]) -> None:
        (of_kernel, kernel_buffers), (of_reference, reference_buffers) = _state_of(kernel), _state_of(reference)
        self.parameters: dict[str, Any] = {}
        self.of_kernel: dict[str, Any] = {}
        self.unmatched: list[str] = []
        """The reference's parameters that the kernel's module holds in no form that could be recognised."""
        for name, parameter in (of_reference or of_kernel).items():
            is_shared = not of_kernel or any(each is parameter for each in of_kernel.values())
            twin = parameter if is_shared else of_kernel.get(name)
            if twin is None or (twin.shape, twin.dtype) != (parameter.shape, parameter.dtype):
                self.unmatched.append(name)
            else:
                slot = input_name(f"self.{name}" if name in taken else name)
                self.parameters[slot], self.of_kernel[slot] = parameter, twin
        self._buffers = [(each, each.clone()) for each in (*kernel_buffers, *reference_buffers)]

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def restore_buffers(self) -> None:
        for buffer, original in self._buffers:
            if not torch.equal(buffer, original):
                buffer.copy_(original)

    @contextmanager
    def holding(self, arrays: Mapping[str, Array]) -> Iterator[None]:
        """Within the block, the parameters of both sides have those of these values that bear their names."""
        targets = {
            id(each): (name, each, each.detach().clone())
            for name in self.parameters.keys() & arrays.keys()
            for each in (self.parameters[name], self.of_kernel[name])
        }
        try:
            with torch.no_grad():
                for name, parameter, _ in targets.values():
                    parameter.copy_(to_tensor(arrays[name], "cpu"))
            yield
        finally:
            with torch.no_grad():
                for _, parameter, original in targets.values():
                    parameter.copy_(original)
