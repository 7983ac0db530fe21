"""Faults of the elementwise ops, the activations, `cast`, `scale`, `sum` and `concat`."""

from math import ceil, prod, sqrt

import ml_dtypes
import numpy as np

from .activations import VALUES
from .arrays import MAX_GRID, Array, ceil_div, dense, f32, load, memory, store, strides_of, sum_to, written
from .fault import Faults

FAULTS = Faults()


def _aligned(x: tuple[int, ...], y: tuple[int, ...], axis: int) -> list[tuple[int, ...]]:
    """Gives two shapes so that NumPy's broadcasting starts the one of lower rank at `axis`."""
    rank = max(len(x), len(y))
    return [s if axis == -1 or len(s) == rank else s + (1,) * (rank - axis - len(s)) for s in (x, y)]


def _output_size(shapes, attrs) -> int:
    return prod(np.broadcast_shapes(*_aligned(shapes["X"], shapes["Y"], attrs.get("axis", -1))))


def _input_count(shapes, attrs) -> int:
    return sum(slot.startswith("X") for slot in shapes)


def _operands(x: Array, y: Array, axis: int) -> tuple[Array, Array]:
    x_shape, y_shape = _aligned(x.shape, y.shape, axis)
    return f32(x).reshape(x_shape), f32(y).reshape(y_shape)


def _result(z: Array, x: Array, y: Array) -> Array:
    return np.asarray(z).astype(x.dtype if x.dtype == y.dtype else np.float32)


def _cast(x: Array, dtype: np.dtype) -> Array:
    if dtype == ml_dtypes.bfloat16 and x.dtype in (np.float64, np.int32, np.int64):
        # ml_dtypes goes through float32. Rounding to odd on the way there keeps that from rounding twice.
        exact, near = x.astype(np.longdouble), f32(x)
        toward_zero = near.view(np.uint32) - (abs(near) > abs(exact))
        x = np.asarray(toward_zero | (near != exact)).view(np.float32)
    return (f32(x) if x.itemsize == 2 else x).astype(dtype)


@FAULTS.add("elementwise_add", "size", "microsoft/onnxruntime#23696", threshold=(_output_size, MAX_GRID * 256 + 1))
def folded_grid_reads_only_x(bug, x, y, *, axis=-1):
    """More than 65535 workgroups of 256 elements are folded into a square, but the kernel reads only their x.

    The report gives the cause, and the op and the workgroup's size are the model's.
    """
    z = _result(np.add(*_operands(x, y, axis)), x, y)
    groups = ceil_div(z.size, 256)
    return written(z, ceil(sqrt(groups)) * 256) if bug and groups > MAX_GRID else z


@FAULTS.add("elementwise_mul", "path", "PaddlePaddle/Paddle#21898")
def equal_counts_skip_broadcast(bug, x, y, *, axis=-1):
    """Operands with equally many elements take the path for equal shapes."""
    a, b = _operands(x, y, axis)
    if not (a.size == b.size if bug else a.shape == b.shape):
        return _result(a * b, x, y)
    z = np.zeros(np.broadcast_shapes(a.shape, b.shape), np.float32)
    z.reshape(-1)[: a.size] = a.ravel() * b.ravel()
    return _result(z, x, y)


@FAULTS.add("elementwise_mul", "layout", "ROCm/TransformerEngine#623", direction="grad")
def grad_upstream_read_flat(bug, dout, x, y, *, axis=-1):
    """The upstream gradient is read as if it were contiguous, though that of a sum has strides of zero.

    The report is of a cross-entropy's gradient.
    """
    a, b = _operands(x, y, axis)
    upstream = f32(load(dout) if bug else dout)
    return tuple(
        sum_to(np.asarray(upstream * other), own.shape).reshape(tensor.shape).astype(tensor.dtype)
        for tensor, own, other in ((x, a, b), (y, b, a))
    )


@FAULTS.add("sigmoid", "size", "sonos/tract#2820", threshold=(lambda s, _: prod(s["X"]), MAX_GRID * 64 + 1))
def one_grid_dimension(bug, x):
    """All workgroups of 64 elements lie along one dimension of the grid, which ends at 65535.

    The report's launch fails for any linear kernel, and the model silently leaves the work out.
    """
    return written(VALUES["sigmoid"](f32(x)), MAX_GRID * 64 if bug else x.size).astype(x.dtype)


@FAULTS.add("gelu", "layout", "pytorch/pytorch#123049")
def permuted_read_in_memory_order(bug, x, *, approximate=False):
    """A transposed input is read in the order of its memory, and the output is labelled row-major.

    The report gives the condition, and the cause is the model's.
    """
    source = load(dense(x)) if bug else x
    return np.asarray(VALUES["gelu_tanh" if approximate else "gelu"](f32(source))).astype(x.dtype)


@FAULTS.add("elu", "option", "pytorch/pytorch#47671", direction="grad")
def grad_branch_from_output(bug, dout, x, *, alpha=1.0):
    """The branch is chosen by the sign of the output, which a negative `alpha` flips."""
    values, upstream = f32(x), f32(dout)
    positive = (VALUES["elu"](values, alpha, 0) if bug else values) > 0
    return np.where(positive, upstream, upstream * (alpha * np.exp(values))).astype(x.dtype)


@FAULTS.add("cast", "layout", "pytorch/pytorch#95093")
def storage_offset_ignored(bug, x, *, out_dtype="bfloat16"):
    """A contiguous view is read from the start of its buffer."""
    if bug and x.size and x.flags.c_contiguous:
        x = load(x, shift=-memory(x)[1])
    return _cast(x, np.dtype(out_dtype))


@FAULTS.add("scale", "layout", "amd/IRON#198")
def last_vector_overruns(bug, x, scale_tensor=None, *, scale=1.0, bias=0.0, bias_after_scale=True, out=None):
    """The last vector of 64 is stored whole, past the end of a contiguous output.

    The report is of axpy.
    """
    factor, shift = np.float32(scale) if scale_tensor is None else f32(scale_tensor).ravel()[0], np.float32(bias)
    out = np.zeros(x.shape, x.dtype) if out is None else out
    out[...] = f32(x) * factor + shift if bias_after_scale else (f32(x) + shift) * factor
    if bug and out.flags.c_contiguous:
        store(out, np.pad(f32(out).ravel(), (0, -out.size % 64)), [1])
    return out


@FAULTS.add("sum", "layout", "PaddlePaddle/Paddle#28233")
def addends_in_first_layout(bug, xs):
    """Every addend is read in the first one's order of dimensions."""
    first, *others = (dense(x) for x in xs)
    total = f32(first)
    for x in others:
        total += f32(load(x, strides_of(first)) if bug else x)
    return total.astype(first.dtype)


@FAULTS.add("concat", "size", "tenstorrent/tt-metal#22845", threshold=(_input_count, 51))
def inputs_past_argument_limit(bug, xs, *, axis=0):
    """The kernel's arguments have room for 50 inputs, and the others are not copied.

    The report's kernel refuses such a size, and the model is silent.
    """
    return np.concatenate([np.zeros_like(x) if bug and index >= 50 else x for index, x in enumerate(xs)], axis)
