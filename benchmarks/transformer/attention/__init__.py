"""Tiled attention kernels: faulty ones with their correct twins, and correct ones in the styles of shipped libraries.

A language model wrote them without sight of the checks. Each fault is modelled in NumPy on a public report, and none
is the reported code. The dtype and the tile sizes are the model's choice unless the description gives them.
"""

from . import gradient_faults, head_faults, mask_faults, precision_faults, softmax_faults
from .styles import STYLES

FAULTS = tuple(
    fault
    for family in (mask_faults, softmax_faults, head_faults, precision_faults, gradient_faults)
    for fault in family.FAULTS
)

__all__ = ["FAULTS", "STYLES"]
