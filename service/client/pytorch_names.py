"""The names under which PyTorch takes the ops' attributes and optional inputs, and what they mean there."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..engine.ops.geometry.axes import reduced_axes
from ..engine.ops.geometry.convolution import Convolution, plan_convolution
from ..engine.ops.geometry.pooling import Pooling, plan_pooling
from ..engine.tensors.specs import Shape

Shapes = Mapping[str, Shape]


class Inexpressible(Exception):
    """PyTorch's form of an attribute has no value for this case. The message says why."""


@dataclass(frozen=True)
class PyTorchName:
    name: str
    conveys: tuple[str, ...]
    """The op's attributes that a function need not take once it takes this."""
    value: Callable[[Any, Shapes], Any]
    """From the op's attribute model and the shapes of the inputs. It may raise `Inexpressible`."""
    is_pair: bool = False
    """It is (height, width), for which one int may stand."""
    is_dtype: bool = False
    """The value names a dtype, and the function gets that dtype of its own library."""
    shapes_inputs: tuple[str, ...] = ()
    """Inputs that are flat here, and have this value as their shape in PyTorch."""
    marks: tuple[type, ...] = ()
    """Where the op has the same name in another form: a default of one of these types asks for PyTorch's."""


def _renamed(name: str, attribute: str) -> PyTorchName:
    return PyTorchName(name, (attribute,), lambda attrs, _: getattr(attrs, attribute))


def _reduced_axes(attrs: Any, shapes: Shapes) -> tuple[int, ...]:
    if attrs.reduce_all or not attrs.dim:
        return reduced_axes(shapes["X"], attrs.dim, attrs.reduce_all)
    return tuple(attrs.dim)


def _convolution(attrs: Any, shapes: Shapes) -> Convolution:
    return plan_convolution(shapes["Input"], shapes["Filter"], attrs)


def _pooling(attrs: Any, shapes: Shapes) -> Pooling:
    return plan_pooling(shapes["X"], attrs)


def _pair(
    name: str,
    conveys: tuple[str, ...],
    plan: Callable[[Any, Shapes], Any],
    of_axis: Callable[[Any], int],
    marks: tuple[type, ...] = (),
) -> PyTorchName:
    """A name whose value is `of_axis` for the height and for the width of a planned convolution or pooling."""

    def value(attrs: Any, shapes: Shapes) -> tuple[int, int]:
        planned = plan(attrs, shapes)
        return of_axis(planned.height), of_axis(planned.width)

    return PyTorchName(name, conveys, value, is_pair=True, marks=marks)


def _even_padding(axis: Any) -> int:
    if axis.before != axis.after:
        raise Inexpressible("PyTorch's `padding` cannot express paddings that differ between two sides")
    return int(axis.before)


def _window(axis: Any) -> int:
    if axis.stride is None:
        raise Inexpressible("PyTorch's `kernel_size` cannot express an adaptive pooling")
    return int(axis.kernel)


def _adaptive_size(attrs: Any, shapes: Shapes) -> Shape:
    if not (attrs.adaptive or attrs.global_pooling):
        raise Inexpressible("PyTorch's `output_size` cannot express windows of a fixed size")
    return _pooling(attrs, shapes).output_shape[2:]


def _is_causal(alignment: str, name: str) -> Callable[[Any, Shapes], bool]:
    """A flag means one alignment of the diagonal. With as many queries as keys, both are the same."""

    def value(attrs: Any, shapes: Shapes) -> bool:
        if attrs.causal not in ("none", alignment) and shapes["Q"][2] != shapes["K"][2]:
            raise Inexpressible(f"`{name}=True` means {alignment}, and cannot express the alignment {attrs.causal}")
        if attrs.causal != "none" and "Mask" in shapes and name == "is_causal":
            raise Inexpressible("PyTorch takes no `is_causal` beside a mask")
        return bool(attrs.causal != "none")

    return value


_PADDINGS = ("paddings", "padding_algorithm")
_DIM = [_renamed("dim", "axis")]
_REDUCTION = [PyTorchName("dim", ("dim", "reduce_all"), _reduced_axes, marks=(int,)), _renamed("keepdim", "keep_dim")]
_NORM = [
    _renamed("eps", "epsilon"),
    PyTorchName(
        "normalized_shape",
        ("begin_norm_axis",),
        lambda attrs, shapes: shapes["X"][attrs.begin_norm_axis :],
        shapes_inputs=("Scale", "Bias"),
    ),
]
_CONVOLUTION = [
    _pair("stride", ("strides",), _convolution, lambda axis: axis.stride),
    _pair("padding", _PADDINGS, _convolution, _even_padding),
    _pair("dilation", ("dilations",), _convolution, lambda axis: axis.dilation),
    _pair("kernel_size", (), _convolution, lambda axis: axis.taps),
]
_LOOKUP = [
    PyTorchName(
        "padding_idx",
        ("padding_idx",),
        lambda attrs, _: None if attrs.padding_idx == -1 else attrs.padding_idx,
        marks=(type(None),),
    )
]

# An op that is not listed has no attribute that PyTorch spells or means differently.
ATTRIBUTES: dict[str, list[PyTorchName]] = {
    "cast": [PyTorchName("dtype", ("out_dtype",), lambda attrs, _: attrs.out_dtype, is_dtype=True)],
    "concat": _DIM,
    "softmax": _DIM,
    "log_softmax": _DIM,
    "reduce_sum": _REDUCTION,
    "reduce_mean": _REDUCTION,
    "reduce_max": _REDUCTION,
    "gelu": [
        PyTorchName(
            "approximate", ("approximate",), lambda attrs, _: "tanh" if attrs.approximate else "none", marks=(str,)
        )
    ],
    "leaky_relu": [_renamed("negative_slope", "alpha")],
    "layer_norm": _NORM,
    "rms_norm": _NORM,
    "conv2d": _CONVOLUTION,
    "conv2d_transpose": [
        *_CONVOLUTION,
        _pair("output_padding", ("output_padding", "output_size"), _convolution, lambda axis: axis.unreached, (int,)),
    ],
    "pool2d": [
        _pair("kernel_size", ("ksize", "global_pooling"), _pooling, _window),
        _pair("stride", ("strides",), _pooling, lambda axis: axis.stride or 1),
        _pair("padding", _PADDINGS, _pooling, _even_padding),
        _pair("dilation", (), _pooling, lambda _: 1),
        PyTorchName("count_include_pad", ("exclusive",), lambda attrs, _: not attrs.exclusive),
        PyTorchName("output_size", ("ksize", "adaptive", "global_pooling"), _adaptive_size, is_pair=True),
    ],
    "lookup_table": _LOOKUP,
    "lookup_table_v2": _LOOKUP,
    "attention": [
        PyTorchName("is_causal", ("causal",), _is_causal("top_left", "is_causal")),
        PyTorchName("enable_gqa", (), lambda _, shapes: shapes["Q"][1] != shapes["K"][1]),
        # FlashAttention's names.
        PyTorchName("causal", ("causal",), _is_causal("bottom_right", "causal"), marks=(bool,)),
        _renamed("softmax_scale", "scale"),
    ],
    "adamw": [
        PyTorchName("beta1", ("betas",), lambda attrs, _: attrs.betas[0]),
        PyTorchName("beta2", ("betas",), lambda attrs, _: attrs.betas[1]),
    ],
}

# Optional inputs, by slot. Each is also known by its own name in snake case.
INPUTS = {"Scale": "weight", "ResidualData": "residual", "Mask": "attn_mask", "Positions": "position_ids"}
