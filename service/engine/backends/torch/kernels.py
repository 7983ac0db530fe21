"""Each op as a PyTorch user writes it, but for those with windows."""

import math
from collections.abc import Callable
from importlib import import_module

from ...ops.activations import curve_arguments
from ...ops.attributes import Attributes
from ...ops.elementwise import ElementwiseAttributes
from ...ops.geometry.axes import align, as_matrix, reduced_axes
from ...ops.geometry.products import plan_flattened, plan_matmul
from ...ops.lookup import LookupAttributes
from ...ops.matmul import FcAttributes, MatmulAttributes, MulAttributes
from ...ops.norms import LayerNormAttributes
from ...ops.reduce import ReduceAttributes
from ...ops.scale import ScaleAttributes
from ..base import Unsupported
from ..frameworks import Kernel, Library, Tensor, Tensors, members, widens_output

_PLAIN_ACTIVATIONS = ("relu", "relu6", "sigmoid", "tanh", "exp", "sqrt", "abs", "mish", "gelu")


def activate(torch: Library, x: Tensor, name: str, alpha: float = 0, beta: float = 0) -> Tensor:
    if name in _PLAIN_ACTIVATIONS:
        return getattr(torch, name)(x)
    others: dict[str, Callable[[], Tensor]] = {
        "": lambda: x,
        "clip": lambda: torch.clamp(x, alpha, beta),
        "hard_swish": lambda: torch.hardswish(x),
        "gelu_tanh": lambda: torch.gelu(x, approximate="tanh"),
        "leaky_relu": lambda: torch.leaky_relu(x, alpha),
        "elu": lambda: torch.elu(x, alpha),
        "swish": lambda: torch.silu(x) if alpha == 1 else torch.mul(x, torch.sigmoid(torch.mul(x, alpha))),
    }
    return others[name]()


def _activation(op: str) -> Kernel:
    return lambda torch, t, attrs: activate(torch, t["X"], *curve_arguments(op, attrs))


def _binary(function: str) -> Kernel:
    def kernel(torch: Library, t: Tensors, attrs: ElementwiseAttributes) -> Tensor:
        x_shape, y_shape, _ = align(tuple(t["X"].shape), tuple(t["Y"].shape), attrs.axis)
        return getattr(torch, function)(t["X"].view(x_shape), t["Y"].view(y_shape))

    return kernel


def _scale(torch: Library, t: Tensors, attrs: ScaleAttributes) -> Tensor:
    x = t["X"]
    factor = torch.narrowed(t["ScaleTensor"].view(()), x) if "ScaleTensor" in t else attrs.scale
    if attrs.bias == 0:
        return torch.mul(x, factor)
    if attrs.bias_after_scale:
        return torch.add(torch.mul(x, factor), attrs.bias)
    return torch.mul(torch.add(x, attrs.bias), factor)


def _reduction(function: str) -> Kernel:
    def kernel(torch: Library, t: Tensors, attrs: ReduceAttributes) -> Tensor:
        axes = reduced_axes(tuple(t["X"].shape), attrs.dim, attrs.reduce_all)
        return getattr(torch, function)(t["X"], axes, keepdim=attrs.keep_dim)

    return kernel


def _layer_norm(torch: Library, t: Tensors, attrs: LayerNormAttributes) -> Tensors:
    x, shape = t["X"], t["X"].shape[attrs.begin_norm_axis :]
    weights = [t[slot].view(shape) if slot in t else None for slot in ("Scale", "Bias")]
    # Only the CPU kernel takes float32 weights beside 16-bit data, and then all of them, Scale among them.
    if not x.is_cpu or "Scale" not in t or len({weight.dtype for weight in weights if weight is not None}) > 1:
        weights = [torch.narrowed(weight, x) for weight in weights]
    y, mean, _ = torch.native_layer_norm(x, shape, *weights, attrs.epsilon)
    # PyTorch keeps the inverse deviation, so there is no Variance to give.
    return {"Y": y, "Mean": (mean.float() if mean.element_size() < 8 else mean).view(x.shape[: attrs.begin_norm_axis])}


def _rms_norm(torch: Library, t: Tensors, attrs: LayerNormAttributes) -> Tensor:
    x, shape = t["X"], t["X"].shape[attrs.begin_norm_axis :]
    return torch.rms_norm(x, shape, torch.narrowed(t["Scale"].view(shape), x) if "Scale" in t else None, attrs.epsilon)


def _matmul(torch: Library, t: Tensors, attrs: MatmulAttributes) -> Tensor:
    x, y = t["X"], torch.narrowed(t["Y"], t["X"])
    plan = plan_matmul(tuple(x.shape), tuple(t["Y"].shape), attrs.transpose_X, attrs.transpose_Y)
    x, y = x.mT if plan.transpose_x else x, y.mT if plan.transpose_y else y
    if widens_output(attrs, x):
        product = _float32_product(torch, x, y)
        return product if attrs.alpha == 1 else torch.mul(product, attrs.alpha)
    if attrs.alpha == 1:
        return torch.matmul(x, y)
    # baddbmm applies alpha before it rounds, where a multiplication afterwards would meet an overflow.
    x, y = x if x.ndim > 1 else x[None], y if y.ndim > 1 else y[:, None]
    stacks = [each.expand(*plan.batch, -1, -1).reshape(math.prod(plan.batch), *each.shape[-2:]) for each in (x, y)]
    return torch.baddbmm(x.new_zeros(()), *stacks, beta=0, alpha=attrs.alpha).view(plan.output_shape)


def _float32_product(torch: Library, x: Tensor, y: Tensor) -> Tensor:
    if x.is_cpu or (x.ndim, y.ndim) != (2, 2) or x.requires_grad or y.requires_grad:
        raise Unsupported("PyTorch gives a float32 product of 16-bit operands only for two matrices, forward, on CUDA.")
    return torch.mm(x, y, out_dtype=import_module("torch").float32)


def _mul(torch: Library, t: Tensors, attrs: MulAttributes) -> Tensor:
    x, y = t["X"], t["Y"]
    plan = plan_flattened(tuple(x.shape), tuple(y.shape), attrs.x_num_col_dims, attrs.y_num_col_dims, ("X", "Y"))
    return torch.mm(x.reshape(plan.x_shape), torch.narrowed(y.reshape(plan.y_shape), x)).view(plan.output_shape)


def _fc(torch: Library, t: Tensors, attrs: FcAttributes) -> Tensor:
    x = t["Input"].reshape(as_matrix(tuple(t["Input"].shape), attrs.in_num_col_dims))
    if widens_output(attrs, x):
        raise Unsupported("PyTorch's linear has no float32 output for 16-bit inputs.")
    bias = t["Bias"].view(-1) if "Bias" in t else None
    affine = torch.linear(x, torch.narrowed(t["W"].mT, x), torch.narrowed(bias, x))
    shape = (*t["Input"].shape[: attrs.in_num_col_dims], t["W"].shape[1])
    return activate(torch, affine, attrs.activation_type).view(shape)


def _lookup(torch: Library, t: Tensors, attrs: LookupAttributes) -> Tensor:
    if "W.rows" in t:
        raise Unsupported("PyTorch's embedding has no table of sparse rows.")
    if attrs.padding_idx < 0:
        return torch.embedding(t["Ids"], t["W"])
    # PyTorch's padding row gets no gradient, but is read like any other.
    found = torch.embedding(t["Ids"], t["W"], attrs.padding_idx)
    return torch.masked_fill(found, (t["Ids"] == attrs.padding_idx)[..., None], 0)


def _sgd(torch: Library, t: Tensors, _: Attributes) -> Tensor:
    if "Param.rows" in t:
        raise Unsupported("PyTorch's SGD has no parameter of sparse rows.")
    param, grad, is_sparse = t["Param"], t["Grad"], "Grad.rows" in t
    if is_sparse:
        grad = torch.sparse_coo_tensor(t["Grad.rows"].long()[None], grad, param.shape, check_invariants=True)
    # The fused kernel walks both tensors in memory order. Autograd always lays a gradient out like its parameter.
    is_fused = not is_sparse and grad.stride() == param.stride()
    if is_fused:
        torch.note("fused")
    options = {"weight_decay": 0, "momentum": 0, "dampening": 0, "nesterov": False, "maximize": False}
    torch.sgd([param], [grad], [None], is_sparse, foreach=False, fused=is_fused, lr=t["LearningRate"].item(), **options)
    return param


KERNELS: dict[str, Kernel] = {
    **{f"elementwise_{name}": _binary(name) for name in ("add", "sub", "mul", "div")},
    "elementwise_max": _binary("maximum"),
    "elementwise_min": _binary("minimum"),
    "scale": _scale,
    "sum": lambda torch, t, _: torch.sum(torch.stack(members(t)), 0),
    "concat": lambda torch, t, attrs: torch.cat(members(t), attrs.axis),
    "reduce_sum": _reduction("sum"),
    "reduce_mean": _reduction("mean"),
    "reduce_max": _reduction("amax"),
    "softmax": lambda torch, t, attrs: torch.softmax(t["X"], attrs.axis),
    "log_softmax": lambda torch, t, attrs: torch.log_softmax(t["X"], attrs.axis),
    **{op: _activation(op) for op in (*_PLAIN_ACTIVATIONS, "hard_swish", "leaky_relu", "elu", "swish")},
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "matmul": _matmul,
    "mul": _mul,
    "fc": _fc,
    "lookup_table": lambda torch, t, attrs: _lookup(torch, {**t, "Ids": t["Ids"].squeeze(-1)}, attrs),
    "lookup_table_v2": _lookup,
    "sgd": _sgd,
}
