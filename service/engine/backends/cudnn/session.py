"""Loading cuDNN's frontend, and what cuDNN plans and runs with."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from cachetools import LRUCache

from ...devices.cudnn import load_cudnn

_PLANS_KEPT = 256


class Plan(NamedTuple):
    """A graph with one built plan. It holds no address, so it serves every case of the same form."""

    graph: Any
    position: int
    name: str


@dataclass(frozen=True)
class Session:
    handle: int | None
    card_description: Any = None
    """Given in place of a handle, it lets cuDNN plan for a card that is not here."""
    plans: LRUCache[object, Plan] = field(default_factory=lambda: LRUCache(_PLANS_KEPT))
    """Building one can take cuDNN a run of NVRTC."""


@cache
def load_frontend() -> Any:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    # The frontend and cuDNN's engines open these by name, which does not find a wheel's copy until that is loaded.
    for name in ("cudart", "nvrtc", "cublasLt"):
        load_nvidia_dynamic_lib(name)
    version = load_cudnn().cudnnGetVersion()
    import cudnn

    if cudnn.backend_version() != version:
        raise ImportError(f"Both cuDNN {version} and {cudnn.backend_version()} load here. Remove one.")
    return cudnn
