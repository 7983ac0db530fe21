"""What a plugin's backend must get right: in its declaration, and in the answer of its probe."""

from collections.abc import Collection

from ...errors import InvalidInput, quote
from ..devices.ids import BUILT_IN_KINDS, DEVICE_ID, DEVICE_KIND, canonical_device_id, kind_of
from ..devices.models import Accelerator
from .base import Availability, Backend


def vet_backend(backend: Backend) -> None:
    """Raises if the backend's declaration is invalid. It does not probe."""
    hash(backend)  # Probes are cached by backend.
    if not _are_strings(backend.ops):
        raise InvalidInput("`ops` must be a collection of the names of ops.")
    if not _are_strings(backend.device_kinds) or not all(map(_is_new_kind, backend.device_kinds)):
        raise InvalidInput("`device_kinds` must be a tuple of words in small letters, other than cpu, cuda and gpu.")


def vetted_probe(backend: Backend) -> Availability:
    """Probes the backend. Gives its answer in plain types, or no devices and the reason where the answer is invalid."""
    found = backend.probe()
    if fault := _fault_of(found, backend):
        return Availability(reason=f"The probe of the {backend.name} backend {fault}.")
    return Availability(
        devices=list(dict.fromkeys(found.devices)),
        version=None if found.version is None else str(found.version),
        reason=None if found.reason is None else str(found.reason),
        accelerators=[Accelerator.model_validate(each.model_dump()) for each in found.accelerators],
    )


def _fault_of(found: object, backend: Backend) -> str | None:
    if not isinstance(found, Availability):
        return f"must give an Availability, not {quote(found)}"
    if not _are_strings(found.devices) or not all(isinstance(each, Accelerator) for each in found.accelerators):
        return "must give a list of ids as `devices`, and a list of Accelerator objects as `accelerators`"
    for device in found.devices:
        if not DEVICE_ID.fullmatch(device) or kind_of(device) not in (*BUILT_IN_KINDS, *backend.device_kinds):
            return f"lists {quote(device)}, which is neither cpu, nor cuda:N, nor KIND:N for one of its `device_kinds`"
    new_devices = {device for device in found.devices if kind_of(device) not in BUILT_IN_KINDS}
    if mismatched := new_devices ^ {each.id for each in found.accelerators}:
        return f"must list {quote(min(mismatched))} in both `devices` and `accelerators`"
    return None


def _are_strings(items: object) -> bool:
    is_collection = isinstance(items, Collection) and not isinstance(items, str)
    return is_collection and all(isinstance(item, str) for item in items)  # type: ignore[attr-defined]


def _is_new_kind(kind: str) -> bool:
    return bool(DEVICE_KIND.fullmatch(kind)) and kind_of(canonical_device_id(kind)) not in BUILT_IN_KINDS
