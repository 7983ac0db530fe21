"""Reads the caller's attributes and tensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InvalidInput, quote
from ...models import RequestModel
from ..cases.signatures import in_slot_order, input_slot, slot_dtypes, upstream_slots
from ..floats.formats import FORMATS, NARROW_FORMATS, Array, DtypeName
from ..ops.attributes import Real, Size, holds_list
from ..ops.base import Op
from ..ops.recipes.generators import Data, integers, uniform
from ..tensors.json import CONTENTS, read_json_tensor
from ..tensors.specs import TensorSpec

_BACKEND_ATTRIBUTES = {"use_cudnn": "cudnn", "use_mkldnn": "onednn"}
_IDLE_ATTRIBUTES = ("mkldnn_data_type", "is_test", "fuse_bias")
_AS_PRINTED = 1e-3


class Generated(RequestModel):
    """An input for the service to fill: uniform in [low, high)."""

    shape: list[Size]
    dtype: DtypeName | None = None
    low: Real = 0
    high: Real | None = None


@dataclass(frozen=True)
class StatedAttributes:
    attrs: Any
    backends: list[str]
    """Those that Paddle's attributes ask for."""
    warnings: list[str]


def read_attrs(op: Op[Any], *sources: Mapping[str, Any]) -> StatedAttributes:
    """Merges attributes from several sources, and gives the op's own apart from Paddle's that choose a backend."""
    values: dict[str, Any] = {}
    for source in sources:
        if twice := values.keys() & source.keys():
            raise InvalidInput(f"Attribute {quote(min(twice))} is given twice. Give it once.")
        values |= source
    backends = []
    for name, backend in _BACKEND_ATTRIBUTES.items():
        value = values.pop(name, False)
        if value not in (True, False, "true", "false"):
            raise InvalidInput(f"Attribute '{name}' is true or false, not {quote(value)}.")
        if value in (True, "true"):
            backends.append(backend)
    idle = [name for name in _IDLE_ATTRIBUTES if values.pop(name, None) is not None]
    return StatedAttributes(
        op.attributes.parse(values, "attribute"), backends, [f"Attribute '{name}' changes nothing." for name in idle]
    )


def attribute_from_text(op: Op[Any], name: str, text: str) -> str | list[str]:
    """Takes an attribute's text, and gives `2,2` as a list where the attribute is one.

    The attribute model converts the strings.
    """
    field = op.attributes.model_fields.get(name)
    if field is None or not holds_list(field.annotation):
        return text
    return [part.strip() for part in text.strip("[] ").split(",") if part.strip()]


def read_tensor(node: Any, default_dtype: str, name: str) -> Array:
    """Refuses a value that a narrow format lacks: rounding it so coarsely would make a wrong output a right one."""
    if isinstance(node, np.ndarray):
        return node
    array = read_json_tensor(node, default_dtype, name)
    values = node.get("values") if isinstance(node, dict) else node
    if array.dtype.name in NARROW_FORMATS and values is not None:
        written = read_json_tensor(values, "float32", name).ravel()
        is_held = np.isclose(array.ravel().astype(np.float32), written, _AS_PRINTED, 0, equal_nan=True)
        if not is_held.all():
            raise InvalidInput(
                f"{name}: {written[~is_held][0]:g} is no value of {array.dtype.name}. Give the values as it holds them."
            )
    return array


def read_inputs(
    op: Op[Any], attrs: Any, nodes: Mapping[str, Any], dtype: str | None, may_generate: bool
) -> tuple[dict[str, Array | Data], dict[str, TensorSpec]]:
    """Takes the caller's inputs, and gives by slot an array or the Data to generate, and each one's spec.

    An input that does not state its dtype takes the first input's.
    """
    sources: dict[str, Array | Data] = {}
    specs: dict[str, TensorSpec] = {}
    names = in_slot_order(op, nodes)
    names += [name for name in upstream_slots(op) if name in nodes]
    for name in names:
        case_dtype = dtype or next((spec.dtype for spec in specs.values()), "bfloat16")
        if case_dtype in NARROW_FORMATS:
            case_dtype = op.output_dtype(attrs, "bfloat16")
        slot, node = input_slot(op, name), nodes[name]
        default = slot_dtypes(slot, case_dtype)[0] if slot else op.output_dtype(attrs, case_dtype)
        if may_generate and _is_to_be_generated(node):
            table = next((spec.shape for spec in specs.values()), ())
            sources[name], specs[name] = _generated(name, node, default, height=table[0] if table else 2)
        else:
            sources[name] = array = read_tensor(node, default, name)
            specs[name] = TensorSpec.of(name, array)
    return sources, specs


def _is_to_be_generated(node: Any) -> bool:
    return isinstance(node, dict) and "shape" in node and node.keys().isdisjoint(CONTENTS)


def _generated(name: str, node: dict[str, Any], default_dtype: str, height: int) -> tuple[Data, TensorSpec]:
    """Takes a request for a generated input, and gives its Data and its spec.

    Floats default to [0, 1), and ids to the `height` rows of the first input.
    """
    wanted = Generated.parse(node, f"field of {name}")
    spec = TensorSpec(dtype=wanted.dtype or default_dtype, shape=tuple(wanted.shape))
    is_float = spec.dtype in FORMATS
    low, high = wanted.low, (1 if is_float else height) if wanted.high is None else wanted.high
    if low > high or (not is_float and low == high):
        raise InvalidInput(f"{name}: 'low' is {low:g}, which leaves nothing below 'high' ({high:g}).")
    if is_float:
        return uniform(spec.shape, low, high), spec
    if low % 1 or high % 1 or max(-low, high) > 2**31:
        raise InvalidInput(f"{name}: 'low' and 'high' of {spec.dtype} values are whole numbers within ±2^31.")
    return integers(spec.shape, int(low), int(high) - 1), spec
