"""Modules, `autograd.Function`s and built-ins of PyTorch, as plain functions. PyTorch itself is never imported here."""

import math
import sys
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from inspect import Parameter, Signature, signature
from typing import Any

from ..engine.tensors.specs import Shape
from ..errors import InvalidInput
from . import pytorch_names
from .op_declaration import OpDeclaration
from .own_shapes import Shapes, spell_cases
from .parameters import OUT, needs_value, parameters_of, with_parameters

_WEIGHTS = ("weight", "bias")
_WITH_A_WIDTH = ("layer_norm", "rms_norm", "linear")
_EPSILON_NAMES = ("eps", "epsilon", "variance_epsilon")
_ROWS = (1, 9, 257)


@dataclass(frozen=True)
class Code:
    """A caller's kernel as a plain function, with what its kind tells about it."""

    function: Callable[..., Any]
    takes_torch: bool = False
    is_forward: bool = False
    shapes: str | None = None
    """The cases that fit its width, if that is fixed."""


def is_torch_loaded() -> bool:
    """Says False where no kernel can be PyTorch code."""
    return sys.modules.get("torch") is not None


def plain_code(kernel: Any, op: OpDeclaration, name: str) -> Code:
    """Takes any callable, its op, and that op's name as the caller gave it. What is not PyTorch's stays as it is."""
    if not is_torch_loaded():
        return Code(kernel)
    torch, owner = sys.modules["torch"], getattr(kernel, "__self__", kernel)
    if isinstance(owner, type) and issubclass(owner, torch.autograd.Function):
        if kernel is owner or kernel.__name__ == "apply":
            return Code(_applying(owner, torch.autograd.Function), takes_torch=True, is_forward=True)
    elif isinstance(kernel, torch.nn.Module):
        return _of_module(kernel, op, name)
    elif (getattr(kernel, "__module__", None) or "").partition(".")[0] == "torch":
        return Code(_with_signature(kernel, torch.overrides.get_testing_overrides()), takes_torch=True)
    return Code(kernel)


def _applying(function: Any, base: Any) -> Callable[..., Any]:
    """`apply` takes no keywords, and hides the parameters of `forward`."""
    has_context = function.setup_context is base.setup_context
    parameters = list(signature(function.forward).parameters.values())[int(has_context) :]

    def kernel(*args: Any, **kwargs: Any) -> Any:
        bound = Signature(parameters).bind(*args, **kwargs)
        bound.apply_defaults()
        return function.apply(*bound.args)

    return with_parameters(kernel, parameters)


def _with_signature(function: Callable[..., Any], stand_ins: Mapping[Any, Any]) -> Callable[..., Any]:
    """Built-ins have no signature, but PyTorch lists a stand-in for each that has the same parameters."""
    if function is sys.modules["torch"].nn.functional.scaled_dot_product_attention:  # Its stand-in lacks parameters.
        stand_ins = {
            function: lambda query, key, value, attn_mask=None, is_causal=False, scale=None, enable_gqa=False: None
        }
    is_hidden = all(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in parameters_of(function, 0))
    if not is_hidden or function not in stand_ins:
        return function
    listed = [each for each in parameters_of(stand_ins[function], 0) if each.name != OUT]
    return with_parameters(lambda *args, **kwargs: function(*args, **kwargs), listed)


def _of_module(module: Any, op: OpDeclaration, called: str) -> Code:
    """Its settings, such as `dim`, become keywords. Its `weight` and `bias` become the op's inputs."""
    weights = dict(module.named_parameters())
    own = parameters_of(module, 1)
    takes_torch = bool(weights) or type(module).__module__.startswith("torch.")
    if called in _WITH_A_WIDTH and len(own) == 1 and "weight" in weights and weights.keys() <= set(_WEIGHTS):
        return _of_module_with_a_width(module, called, {name: weights[name] for name in _WEIGHTS if name in weights})
    if weights and len(own) == 1 < sum(not slot.optional for slot in op.inputs) and needs_value(own[0]):
        raise InvalidInput(f"This module holds inputs of {called} itself. Use bf16check.testing.check_kernel for it.")
    known = {*op.attributes.model_fields, *(each.name for each in pytorch_names.ATTRIBUTES.get(op.name, []))}
    settings = sorted(known.difference(each.name for each in own).intersection(vars(module)))
    if weights or not settings:
        return Code(module, takes_torch)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        changed = copy(module)
        vars(changed).update({name: kwargs.pop(name) for name in settings if name in kwargs})
        return changed(*args, **kwargs)

    keywords = [Parameter(name, Parameter.KEYWORD_ONLY, default=getattr(module, name)) for name in settings]
    return Code(with_parameters(kernel, [*own, *keywords]), takes_torch)


def _of_module_with_a_width(module: Any, op: str, weights: Mapping[str, Any]) -> Code:
    shape: Shape = tuple(weights["weight"].shape)
    width = shape[1:] if op == "linear" else shape
    torch = sys.modules["torch"]
    if getattr(module, "eps", 0) is None:  # PyTorch then chooses one by the dtype.
        module = copy(module)
        module.eps = torch.finfo(torch.float32).eps
    epsilon = next((getattr(module, name) for name in _EPSILON_NAMES if hasattr(module, name)), None)

    def kernel(x: Any, *given: Any, eps: float | None = None) -> Any:
        if tuple(x.shape[1:]) != width or eps != epsilon:
            raise NotImplementedError(f"the module has a fixed width of {list(width)}, and fixed settings")
        if any(each is None or each.numel() != own.numel() for each, own in zip(given, weights.values(), strict=True)):
            raise NotImplementedError(f"the module has its own {' and '.join(weights)}")
        values = {name: each.reshape(weights[name].shape) for name, each in zip(weights, given, strict=True)}
        return torch.func.functional_call(module, values, (x,))

    parameters = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in ("x", *weights)]
    parameters += [] if epsilon is None else [Parameter("eps", Parameter.KEYWORD_ONLY)]
    cases: Shapes = [_shapes_of(op, rows, shape, "bias" in weights) for rows in _ROWS]
    spelt = spell_cases(cases, None if epsilon is None else {"epsilon": epsilon})
    return Code(with_parameters(kernel, parameters), takes_torch=True, is_forward=True, shapes=spelt)


def _shapes_of(op: str, rows: int, weight: Shape, has_bias: bool) -> dict[str, Shape]:
    if op == "linear":
        return {"Input": (rows, weight[1]), "W": weight[::-1]} | ({"Bias": weight[:1]} if has_bias else {})
    flat = (math.prod(weight),)
    return {"X": (rows, *weight), "Scale": flat} | ({"Bias": flat} if has_bias else {})
