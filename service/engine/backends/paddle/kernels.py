"""Each op as a call of Paddle's kernel. Attributes are passed as they are, so their meaning is Paddle's own."""

from collections.abc import Callable

from ...ops.activations import curve_arguments
from ...ops.attributes import Attributes
from ...ops.cast import CastAttributes
from ...ops.elementwise import ElementwiseAttributes
from ...ops.geometry.convolution import ConvolutionAttributes, TransposedAttributes
from ...ops.geometry.pooling import PoolingAttributes
from ...ops.lookup import LookupAttributes
from ...ops.matmul import FcAttributes, MatmulAttributes, MulAttributes
from ...ops.norms import LayerNormAttributes
from ...ops.reduce import ReduceAttributes
from ...ops.scale import ScaleAttributes
from ..base import Unsupported
from ..frameworks import Kernel, Library, Tensor, Tensors, members, widens_output
from .loading import load_paddle
from .sparse import run_on_rows

_PLAIN_ACTIVATIONS = ("relu", "relu6", "sigmoid", "tanh", "exp", "sqrt", "abs")
# Where `paddle.nn.functional.mish` takes softplus to be linear.
_MISH_THRESHOLD = 20.0
_LARGEST_EPSILON = 0.001


def _activate(paddle: Library, x: Tensor, name: str, alpha: float = 0, beta: float = 0) -> Tensor:
    if name in _PLAIN_ACTIVATIONS:
        return getattr(paddle, name)(x)
    others: dict[str, Callable[[], Tensor]] = {
        "": lambda: x,
        "clip": lambda: paddle.clip(x, alpha, beta),
        "mish": lambda: paddle.mish(x, _MISH_THRESHOLD),
        "hard_swish": lambda: paddle.hardswish(x),
        "gelu": lambda: paddle.gelu(x, False),
        "gelu_tanh": lambda: paddle.gelu(x, True),
        "leaky_relu": lambda: paddle.leaky_relu(x, alpha),
        "elu": lambda: paddle.elu(x, alpha),
        # Paddle's swish has no beta any more.
        "swish": lambda: (
            paddle.swish(x) if alpha == 1 else paddle.multiply(x, paddle.sigmoid(_times(paddle, x, alpha)))
        ),
    }
    return others[name]()


def _activation(op: str) -> Kernel:
    return lambda paddle, t, attrs: _activate(paddle, t["X"], *curve_arguments(op, attrs))


def _times(paddle: Library, x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else paddle.scale(x, factor, 0.0, True)


def _is_differentiated(t: Tensors) -> bool:
    return not all(tensor.stop_gradient for tensor in t.values())


def _require_plain_output(attrs: Attributes, x: Tensor) -> None:
    if widens_output(attrs, x):
        raise Unsupported("Paddle gives a float32 output for 16-bit inputs only through oneDNN.")


def _cast(paddle: Library, t: Tensors, attrs: CastAttributes) -> Tensor:
    return paddle.cast(t["X"], getattr(load_paddle(), attrs.out_dtype))


def _binary(op: str, function: str) -> Kernel:
    def kernel(paddle: Library, t: Tensors, attrs: ElementwiseAttributes) -> Tensor:
        if attrs.axis == -1 or 0 in (t["X"].ndim, t["Y"].ndim):
            return getattr(paddle, function)(t["X"], t["Y"])
        if function in ("maximum", "minimum") and _is_differentiated(t):
            raise Unsupported(f"Paddle's gradient of {function} takes no axis.")
        return getattr(paddle, op)(t["X"], t["Y"], "axis", attrs.axis)

    return kernel


def _scale(paddle: Library, t: Tensors, attrs: ScaleAttributes) -> Tensor:
    if "ScaleTensor" in t and not t["ScaleTensor"].stop_gradient:
        raise Unsupported("Paddle's scale has no gradient for ScaleTensor.")
    return paddle.scale(t["X"], t.get("ScaleTensor", attrs.scale), attrs.bias, attrs.bias_after_scale)


def _reduction(function: str) -> Kernel:
    def kernel(paddle: Library, t: Tensors, attrs: ReduceAttributes) -> Tensor:
        result_dtype = [None] if function == "sum" else []
        return getattr(paddle, function)(t["X"], [] if attrs.reduce_all else attrs.dim, *result_dtype, attrs.keep_dim)

    return kernel


def _layer_norm(paddle: Library, t: Tensors, attrs: LayerNormAttributes) -> Tensor:
    """Gives Y alone, since Paddle keeps Mean and Variance to itself."""
    x, weights = t["X"], [t.get("Scale"), t.get("Bias")]
    if len({weight.dtype for weight in weights if weight is not None}) > 1:
        weights = [paddle.narrowed(weight, x) for weight in weights]
    if attrs.epsilon > _LARGEST_EPSILON:
        raise Unsupported(f"Paddle's layer_norm refuses an epsilon above {_LARGEST_EPSILON}.")
    if axis := attrs.begin_norm_axis % x.ndim:
        return paddle.layer_norm(x, *weights, attrs.epsilon, axis)
    return paddle.layer_norm(x.unsqueeze(0), *weights, attrs.epsilon, 1).squeeze(0)


def _rms_norm(paddle: Library, t: Tensors, attrs: LayerNormAttributes) -> Tensor:
    x, shape = t["X"], list(t["X"].shape)[attrs.begin_norm_axis :]
    weight = paddle.narrowed(t["Scale"].reshape(shape), x) if "Scale" in t else None
    return paddle.rms_norm(x, weight, shape, attrs.epsilon)[0]


def _matmul(paddle: Library, t: Tensors, attrs: MatmulAttributes) -> Tensor:
    x, y = t["X"], paddle.narrowed(t["Y"], t["X"])
    _require_plain_output(attrs, x)
    # Transposing a vector changes nothing, but makes Paddle's gradient raise.
    transposes = attrs.transpose_X and x.ndim > 1, attrs.transpose_Y and t["Y"].ndim > 1
    batches = {tuple(operand.shape)[:-2] for operand in (x, y)} - {()}
    if attrs.alpha == 1 or len(batches) > 1:
        return _times(paddle, paddle.matmul(x, y, *transposes), attrs.alpha)
    paddle.note("matmul with alpha")  # The older kernel applies it before it rounds, but does not broadcast.
    options = "transpose_X", transposes[0], "transpose_Y", transposes[1], "alpha", float(attrs.alpha)
    return load_paddle()._legacy_C_ops.matmul(x, y, load_paddle().Tensor(), *options)


def _mul(paddle: Library, t: Tensors, attrs: MulAttributes) -> Tensor:
    x, y = t["X"], paddle.narrowed(t["Y"], t["X"])
    return paddle.mul(x, y, "x_num_col_dims", attrs.x_num_col_dims, "y_num_col_dims", attrs.y_num_col_dims)


def _fc(paddle: Library, t: Tensors, attrs: FcAttributes) -> Tensor:
    x, activation = t["Input"], attrs.activation_type
    _require_plain_output(attrs, x)
    weights, bias = (paddle.narrowed(t.get(slot), x) for slot in ("W", "Bias"))
    if _is_differentiated(t):  # The fused kernel is for inference.
        product = paddle.mul(x, weights, "x_num_col_dims", attrs.in_num_col_dims, "y_num_col_dims", 1)
        return _activate(paddle, product if bias is None else paddle.add(product, bias), activation)
    # It fuses relu alone, after a bias, and ignores any other name without a word.
    fused, rest = (activation, "") if activation == "relu" and bias is not None else ("", activation)
    options = "in_num_col_dims", attrs.in_num_col_dims, "activation_type", fused
    paddle.note("fc")  # The newer binding of this name works in static graphs alone.
    return _activate(paddle, load_paddle()._legacy_C_ops.fc(x, weights, bias, *options), rest)


def _convolution(paddle: Library, t: Tensors, attrs: ConvolutionAttributes) -> Tensor:
    x, weights = t["Input"], paddle.narrowed(t["Filter"], t["Input"])
    _require_plain_output(attrs, x)
    window, algorithm, layout = (attrs.strides, attrs.paddings), attrs.padding_algorithm, attrs.data_format
    if isinstance(attrs, TransposedAttributes):
        extra = attrs.output_padding, attrs.output_size
        value = paddle.conv2d_transpose(x, weights, *window, *extra, algorithm, attrs.groups, attrs.dilations, layout)
    else:
        value = paddle.conv2d(x, weights, *window, algorithm, attrs.dilations, attrs.groups, layout)
    if "Bias" in t:
        value = paddle.add(value, paddle.narrowed(t["Bias"].reshape(attrs.from_nchw((1, -1, 1, 1))), x))
    if "ResidualData" in t:
        value = paddle.add(value, paddle.narrowed(t["ResidualData"], x))
    return _activate(paddle, value, attrs.fuse_activation, attrs.fuse_alpha, attrs.fuse_beta)


def _pool(paddle: Library, t: Tensors, attrs: PoolingAttributes) -> Tensor:
    if attrs.adaptive and attrs.pooling_type == "max" and not attrs.global_pooling:
        # pool2d ignores `adaptive` for a maximum. Paddle's own layer calls this kernel, which takes NCHW alone.
        x = t["X"].transpose(attrs.nchw_axes)
        pooled, _ = paddle.max_pool2d_with_index(x, attrs.ksize, [1, 1], [0, 0], False, True, False)
        return pooled.transpose(attrs.native_axes)
    window = attrs.ksize or [1, 1], attrs.strides, attrs.paddings, attrs.ceil_mode, attrs.exclusive
    kind = attrs.pooling_type, attrs.global_pooling, attrs.adaptive
    return paddle.pool2d(t["X"], *window, attrs.data_format, *kind, attrs.padding_algorithm)


def _lookup(op: str) -> Kernel:
    def kernel(paddle: Library, t: Tensors, attrs: LookupAttributes) -> Tensor:
        if "W.rows" in t and (op != "lookup_table" or _is_differentiated(t)):
            raise Unsupported("Paddle reads a table of sparse rows only in lookup_table, and only forward.")
        if op == "lookup_table_v2":
            return paddle.embedding(t["Ids"], t["W"], attrs.padding_idx, False)
        if t["Ids"].element_size() != 8:
            raise Unsupported("Paddle's lookup_table takes int64 ids alone.")
        if "W.rows" in t:
            paddle.note("lookup_table on SelectedRows")
            return run_on_rows(op, t, ("Out", "Out"), {"padding_idx": attrs.padding_idx})
        return paddle.lookup_table(t["W"], t["Ids"], "padding_idx", attrs.padding_idx)

    return kernel


def _sgd(paddle: Library, t: Tensors, _: Attributes) -> Tensor:
    if "Param.rows" in t and t["Param"].ndim != 2:
        raise Unsupported("Paddle's sgd takes a Param of sparse rows only as a matrix.")
    rate = t["LearningRate"].reshape([1])
    if rate.place.is_cpu_place():  # There the rate has Param's dtype.
        rate = paddle.narrowed(rate, t["Param"])
    elif rate.element_size() < 4:  # On a GPU it is float32.
        rate = paddle.cast(rate, load_paddle().float32)
    if "Grad.rows" in t:
        paddle.note("sgd on SelectedRows")
        return run_on_rows("sgd", {**t, "LearningRate": rate}, ("ParamOut", "Param"), {})
    paddle.sgd_(t["Param"], rate, t["Grad"], None, False)
    return t["Param"]


_BINARY = {"add": "add", "sub": "subtract", "mul": "multiply", "div": "divide", "max": "maximum", "min": "minimum"}

KERNELS: dict[str, Kernel] = {
    "cast": _cast,
    **{f"elementwise_{name}": _binary(f"elementwise_{name}", function) for name, function in _BINARY.items()},
    "scale": _scale,
    "sum": lambda paddle, t, _: paddle.add_n(members(t)),
    "concat": lambda paddle, t, attrs: paddle.concat(members(t), attrs.axis),
    **{f"reduce_{name}": _reduction(name) for name in ("sum", "mean", "max")},
    "softmax": lambda paddle, t, attrs: paddle.softmax(t["X"], attrs.axis),
    "log_softmax": lambda paddle, t, attrs: paddle.log_softmax(t["X"], attrs.axis),
    **{op: _activation(op) for op in (*_PLAIN_ACTIVATIONS, "gelu", "mish", "hard_swish", "leaky_relu", "elu", "swish")},
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "matmul": _matmul,
    "mul": _mul,
    "fc": _fc,
    "conv2d": _convolution,
    "conv2d_transpose": _convolution,
    "pool2d": _pool,
    "lookup_table": _lookup("lookup_table"),
    "lookup_table_v2": _lookup("lookup_table_v2"),
    "sgd": _sgd,
}
