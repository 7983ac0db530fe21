"""The cards for which the installed PyTorch has kernels."""

import re
from collections.abc import Iterable

from ...devices.ids import card_id


def usable_cards() -> tuple[list[str], str | None]:
    """Gives their ids, and the reason why any other card is left out."""
    import torch

    usable, reasons = [], []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        built_for = torch.cuda.get_arch_list() if torch.version.cuda else []
        major, minor = torch.cuda.get_device_capability(index)
        if not built_for or has_code_for((major, minor), built_for):
            usable.append(card_id(index))
        else:
            reasons.append(
                f"This PyTorch is built for {', '.join(built_for)}, "
                f"and {card_id(index)} ({torch.cuda.get_device_name(index)}) has compute capability {major}.{minor}."
            )
    return usable, " ".join(reasons) or None


def has_code_for(capability: tuple[int, int], architectures: Iterable[str]) -> bool:
    """Takes names such as `sm_86`, `sm_90a` and `compute_120`.

    Machine code runs on later cards of its major version, and PTX on all later cards. The suffix `a` allows no later
    card, and `f` only those of the major version.
    """
    for kind, major, minor, suffix in re.findall(r"(sm|compute)_(\d+)(\d)([af]?)", " ".join(architectures)):
        built = int(major), int(minor)
        if suffix == "a":
            fits = capability == built
        elif kind == "sm" or suffix == "f":
            fits = capability >= built and capability[0] == built[0]
        else:
            fits = capability >= built
        if fits:
            return True
    return False
