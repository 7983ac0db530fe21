"""The table of backends: the built-in ones, and those of plugins."""

from collections.abc import Iterable

from ...errors import InvalidInput, quote, unknown
from ..devices.ids import BUILT_IN_KINDS, kind_of
from ..plugins.registry import Registry
from .base import Availability, Backend
from .cudnn import CudnnBackend
from .cupy import CupyBackend
from .numpy import NumpyBackend
from .onednn import OnednnBackend
from .paddle import PaddleBackend
from .torch import CompiledTorchBackend, DefaultTorchBackend, TorchBackend
from .vetting import vet_backend, vetted_probe

_BUILT_IN = [
    NumpyBackend(),
    CupyBackend(),
    CudnnBackend(),
    TorchBackend(),
    OnednnBackend(),
    PaddleBackend(),
    DefaultTorchBackend(),
    CompiledTorchBackend(),
]
BACKENDS: Registry[Backend] = Registry("backend", Backend, _BUILT_IN, vet_backend)


def find_backend(name: str) -> Backend:
    """Gives the backend of this name. Raises InvalidInput, with the cause where its plugin failed to load."""
    if name not in BACKENDS:
        raise InvalidInput(BACKENDS.failure(name) or unknown("backend", name, BACKENDS))
    return BACKENDS[name]


def probe_by_name(name: str) -> Availability:
    """Probes a plugin's backend. It travels to a child process by name, since it need not be fit to pickle."""
    return vetted_probe(find_backend(name))


def require_known_kind(device: str, seen: Iterable[str] = ()) -> None:
    """Raises InvalidInput for an id such as `cdua:0`, whose kind no backend declares and no device in `seen` has.

    A device that a machine lacks makes a skip, which a typo must not.
    """
    if kind_of(device) in BUILT_IN_KINDS:
        return
    declared = (kind for backend in BACKENDS.values() for kind in backend.device_kinds)
    kinds = dict.fromkeys([*BUILT_IN_KINDS, *declared, *map(kind_of, seen)])
    if kind_of(device) not in kinds:
        examples = ", ".join(kind if kind == "cpu" else f"{kind}:0" for kind in kinds)
        failures = [plugin.failure for plugin in BACKENDS.plugins if plugin.error]
        raise InvalidInput(" ".join([f"{quote(device)} is no device id. Ids here are like {examples}.", *failures]))
