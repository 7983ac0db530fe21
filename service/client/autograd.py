"""Puts the checks of a gradient to a forward function, whose gradient comes from PyTorch's autograd."""

from collections.abc import Callable, Mapping
from typing import Any

from ..engine.backends.torch.tensors import differentiate
from ..engine.cases.catalog import CheckInfo
from ..engine.tensors.specs import GRAD
from .calling import Call, Caller
from .contract import Contract
from .handover import Handover
from .op_declaration import OpDeclaration


class AutogradCaller(Caller):
    def __init__(
        self, function: Callable[..., Any], op: OpDeclaration, torch_device: str | None, contract: Contract | None
    ) -> None:
        super().__init__(function, op, "forward", torch_device, contract)
        self.parameters.out = None  # Autograd allocates the gradients.

    def invoke(self, call: Call, handover: Handover) -> Any:
        import torch  # The base install has none, and only PyTorch code gets here.

        slots = [name.removesuffix(GRAD) for name in call.signature.outputs]
        leaves = {slot: handover.inputs[slot].detach().requires_grad_() for slot in slots}
        with torch.enable_grad():
            returned = self._call(call, handover.inputs | leaves, {})
        if not isinstance(returned, Mapping):
            listed = returned if isinstance(returned, tuple | list) else [returned]
            returned = dict(zip((slot.name for slot in self._op.outputs), listed, strict=False))
        outputs = [returned[name.removesuffix(GRAD)] for name in self._op.upstream_slots]
        upstream = [handover.inputs[name] for name in self._op.upstream_slots]
        gradients = differentiate(outputs, list(leaves.values()), upstream)
        return dict(zip(call.signature.outputs, gradients, strict=True))

    def _result_names(self, check: CheckInfo) -> list[str]:
        return list(check.outputs)
