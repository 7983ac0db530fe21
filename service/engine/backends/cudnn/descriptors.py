"""The ops that cuDNN has only in its C API, which works from descriptors."""

import ctypes
import weakref
from enum import IntEnum
from functools import partial

from ...devices.cudnn import load_cudnn
from ...ops.geometry.axes import around_axis, resolve_axis
from ...ops.geometry.pooling import Windows, plan_pooling
from ..base import Unsupported
from ..cuda.program import Program
from ..cuda.tensor import Tensor
from .refusals import CudnnFailed, means_unsupported
from .session import Session

DATA_TYPES = {"float32": 0, "float16": 2, "bfloat16": 9}
TENSOR_FORMATS = {"NCHW": 0, "NHWC": 1}
SOFTMAX_MODE_CHANNEL = 1
PROPAGATE_NAN = 1
BATCHNORM_SPATIAL = 1


class SoftmaxAlgorithm(IntEnum):
    CUDNN_SOFTMAX_ACCURATE = 1
    CUDNN_SOFTMAX_LOG = 2


class PoolingMode(IntEnum):
    CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING = 1
    CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING = 2
    CUDNN_POOLING_MAX_DETERMINISTIC = 3


# Each call computes alpha * result + beta * destination.
_ALPHA, _BETA = ctypes.pointer(ctypes.c_float(1)), ctypes.pointer(ctypes.c_float(0))


def _call(function: str, *arguments: object) -> None:
    library = load_cudnn()
    if status := library[function](*arguments):
        name = library.cudnnGetErrorString(status).decode()
        refusal = Unsupported if means_unsupported(name) else CudnnFailed
        raise refusal(f"{function} gave {name} ({status}).")


class _Descriptor:
    """A cuDNN descriptor, which ctypes passes as its pointer. It is destroyed with this object."""

    def __init__(self, kind: str, setter: str, *settings: int) -> None:
        self._as_parameter_ = ctypes.c_void_p()
        _call(f"cudnnCreate{kind}Descriptor", ctypes.byref(self._as_parameter_))
        weakref.finalize(self, _call, f"cudnnDestroy{kind}Descriptor", self._as_parameter_)
        _call(setter, self, *settings)


def _tensor_descriptor(data_format: str, dtype: str, nchw: tuple[int, ...]) -> _Descriptor:
    return _Descriptor("Tensor", "cudnnSetTensor4dDescriptor", TENSOR_FORMATS[data_format], DATA_TYPES[dtype], *nchw)


def _add_call(
    program: Program,
    session: Session,
    function: str,
    algorithm: IntEnum,
    settings: tuple[object, ...],
    *tensors: tuple[_Descriptor, Tensor],
) -> None:
    """Adds a step that calls softmax or pooling, forward or backward. The last of `tensors` is the output.

    All four calls take a handle, their settings, alpha, their inputs, beta and their output.
    """
    *inputs, output = [(descriptor, ctypes.c_void_p(tensor.address)) for descriptor, tensor in tensors]
    arguments = *settings, _ALPHA, *(each for pair in inputs for each in pair), _BETA, *output
    program.add(f"{function} ({algorithm.name})", partial(_call, function, ctypes.c_void_p(session.handle), *arguments))


def softmax(program: Program, session: Session) -> None:
    x = program.inputs["X"]
    axis = resolve_axis(program.case.attrs.axis, x.shape, "axis")
    shape = _tensor_descriptor("NCHW", x.dtype, (*around_axis(x.shape, axis), 1))
    is_log = program.case.op == "log_softmax"
    algorithm = SoftmaxAlgorithm.CUDNN_SOFTMAX_LOG if is_log else SoftmaxAlgorithm.CUDNN_SOFTMAX_ACCURATE
    settings = algorithm, SOFTMAX_MODE_CHANNEL
    y = program.outputs.get("Out") or program.scratch(x.shape, x.dtype)
    _add_call(program, session, "cudnnSoftmaxForward", algorithm, settings, (shape, x), (shape, y))
    if program.is_gradient:
        tensors = [(shape, each) for each in (y, program.inputs["Out@GRAD"], program.outputs["X@GRAD"])]
        _add_call(program, session, "cudnnSoftmaxBackward", algorithm, settings, *tensors)


def add_batch_norm_inference(program: Program, session: Session, x: Tensor, out: Tensor, *vectors: Tensor) -> None:
    """Takes images with the axes N, C, H, W, and the float32 weight, bias, running mean and running variance.

    The graph API has this operation too, but its heuristics offer no engine for it alone.
    """
    attrs, function = program.case.attrs, "cudnnBatchNormalizationForwardInference"
    image = _tensor_descriptor(attrs.data_format, x.dtype, x.shape)
    vector = _tensor_descriptor("NCHW", "float32", vectors[0].shape)
    source, target, *statistics = (ctypes.c_void_p(tensor.address) for tensor in (x, out, *vectors))
    arguments = _ALPHA, _BETA, image, source, image, target, vector, *statistics, ctypes.c_double(attrs.eps)
    program.add(function, partial(_call, function, ctypes.c_void_p(session.handle), BATCHNORM_SPATIAL, *arguments))


def pool(program: Program, session: Session) -> None:
    attrs, x = program.case.attrs, program.inputs["X"]
    plan = plan_pooling(x.shape, attrs)
    if attrs.pooling_type == "max":
        mode = PoolingMode.CUDNN_POOLING_MAX_DETERMINISTIC
    elif plan.height.counts_padding:
        mode = PoolingMode.CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
    else:
        mode = PoolingMode.CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
    settings = [value for pair in zip(_window(plan.height), _window(plan.width), strict=True) for value in pair]
    window = _Descriptor("Pooling", "cudnnSetPooling2dDescriptor", mode, PROPAGATE_NAN, *settings)
    x_shape = _tensor_descriptor(attrs.data_format, x.dtype, attrs.to_nchw(x.shape, "X"))
    y_shape = _tensor_descriptor(attrs.data_format, x.dtype, plan.output_shape)

    lengths = [ctypes.c_int() for _ in range(4)]
    _call("cudnnGetPooling2dForwardOutputDim", window, x_shape, *map(ctypes.byref, lengths))
    if (theirs := tuple(length.value for length in lengths)) != plan.output_shape:
        raise Unsupported(
            f"cuDNN pads both sides alike and has no ceil_mode, so it gives {list(theirs)} here, "
            f"and this case needs {list(plan.output_shape)} (NCHW)."
        )

    y = program.outputs.get("Out") or program.scratch(plan.output_shape, x.dtype)
    _add_call(program, session, "cudnnPoolingForward", mode, (window,), (x_shape, x), (y_shape, y))
    if program.is_gradient:
        outputs = (y_shape, y), (y_shape, program.inputs["Out@GRAD"])
        inputs = (x_shape, x), (x_shape, program.outputs["X@GRAD"])
        _add_call(program, session, "cudnnPoolingBackward", mode, (window,), *outputs, *inputs)


def _window(windows: Windows) -> tuple[int, int, int]:
    """Length, padding and stride along one axis."""
    if windows.stride is None:
        length, remainder = divmod(windows.cells, windows.positions)
        if remainder:
            raise Unsupported(
                f"cuDNN's windows are all alike, so {windows.positions} cannot span {windows.cells} cells."
            )
        return length, 0, length
    if windows.counts_padding and windows.divisors[-1] != windows.kernel:
        raise Unsupported("cuDNN would count the ceil_mode overhang of the last window as padding.")
    return windows.kernel, windows.before, windows.stride
