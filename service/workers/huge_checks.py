"""Whether a backend on this machine has the memory for a check of the suite `huge`."""

from ..engine.cases.catalog import Check
from ..engine.cases.cost import Limits
from ..engine.devices.memory import free_memory, shortage
from ..engine.devices.models import Inventory
from .pool import CPU

# Times the bytes of the case's tensors. The judge adds next to nothing, as it works on one period.
_ON_THE_CPU = 8
"""A CPU kernel may hold a few float32 copies."""
_BESIDE_A_CARD = 3
_ON_A_CARD = 3


def lack_of_memory(check: Check, device: str, limits: Limits, inventory: Inventory) -> str | None:
    """Gives the reason why a huge check is skipped on a device, or None if it can run there."""
    stored = sum(spec.nbytes for spec in (*check.signature.inputs.values(), *check.signature.outputs.values()))
    needed = stored * (_ON_THE_CPU if device == CPU else _BESIDE_A_CARD)
    card = next((each.memory_total for each in inventory.devices if each.id == device != CPU), None)
    return (
        shortage(needed, free_memory())
        or (shortage(stored * _ON_A_CARD, card, f"{device} has") if card else None)
        or shortage(needed, limits.case_bytes, "BF16CHECK_MAX_CASE_BYTES allows")
    )
