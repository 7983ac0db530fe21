"""cuDNN: convolutions, attention and norms through its graph API, softmax and pooling through its C API."""

from collections.abc import Callable, Collection
from functools import cache
from types import MappingProxyType

from ...devices.cudnn import load_cudnn, version_string
from ...devices.models import Gpu
from ...devices.requirements import too_old_for_cudnn, unmet_by_card, unmet_by_cudnn
from ..base import Unsupported
from ..cuda.backend import CardBackend
from ..cuda.program import Program
from . import attention, batch_norm, convolution, descriptors, layer_norm
from .refusals import CudnnFailed
from .session import Session, load_frontend

_BUILDERS: dict[str, Callable[[Program, Session], None]] = {
    "conv2d": convolution.convolution,
    "conv2d_transpose": convolution.convolution,
    "layer_norm": layer_norm.layer_norm,
    "batch_norm": batch_norm.batch_norm,
    "attention": attention.attention,
    "softmax": descriptors.softmax,
    "log_softmax": descriptors.softmax,
    "pool2d": descriptors.pool,
}


class CudnnBackend(CardBackend):
    name = "cudnn"
    modules = MappingProxyType({"cupy": "CuPy", "cudnn": "cuDNN's frontend"})

    @property
    def ops(self) -> Collection[str]:
        return _BUILDERS.keys()

    def load(self) -> str:
        frontend = load_frontend()
        return f"cuDNN {version_string(frontend.backend_version())}, frontend {frontend.__version__}, {super().load()}"

    def unmet_by(self, gpu: Gpu) -> str | None:
        return too_old_for_cudnn(gpu, load_cudnn().cudnnGetVersion()) or super().unmet_by(gpu)

    def build(self, program: Program) -> None:
        case, gpu = program.case, program.card.gpu
        unmet = [unmet_by_cudnn(case.dtype, load_cudnn().cudnnGetVersion()), unmet_by_card(case.dtype, gpu)]
        if any(unmet):
            raise Unsupported(" ".join(filter(None, unmet)))
        for slot, spec in case.inputs.items():
            if not 0 < spec.size < 2**31:
                raise Unsupported(f"cuDNN takes tensors of 1 to 2^31 - 1 elements, and {slot} has {spec.size}.")
        _BUILDERS[case.op](program, self.session(gpu.id))

    def session(self, device: str) -> Session:
        return _open_session(device)


@cache
def _open_session(device: str) -> Session:
    """Gives the device's one cuDNN session. A handle belongs to the card that is current when it is made."""
    try:
        return Session(load_frontend().create_handle())
    except RuntimeError as error:
        raise CudnnFailed(f"cuDNN does not start on {device}: {error}") from None
