"""Launching the kernels of kernels/*.cu, and choosing how many threads share a reduction."""

from pathlib import Path
from typing import NamedTuple

from ..cuda.program import Program
from ..cuda.tensor import Argument, pack

KERNELS = Path(__file__).with_name("kernels")
WIDE = 8
"""Elements in a kernel's widest load."""

_WARP = 32
_USUAL_BLOCK, _LARGEST_BLOCK = 256, 1024
_BLOCKS_PER_MULTIPROCESSOR = 64


class Teams(NamedTuple):
    """How threads share work: `size` of them reduce one item, and lie `spacing` apart. See kernels/threads.cuh."""

    size: int
    spacing: int

    @property
    def block(self) -> int:
        span = self.size * self.spacing
        return span if span > _WARP else _USUAL_BLOCK


def teams_for(terms: int, adjacent_items: int = 1) -> Teams:
    """Gives the teams for items that each reduce `terms` loads.

    `adjacent_items` lie side by side in memory. Where that is 1, an item's terms do.
    """
    spacing = min(_power_of_two_from(adjacent_items), _WARP)
    # Interleaved teams are coalesced at any size, so they need fewer members.
    terms_per_member = 4 if spacing == 1 else 16
    size = min(_power_of_two_from(-(-terms // terms_per_member)), _LARGEST_BLOCK // spacing)
    return Teams(size, spacing)


def teams_for_rows(length: int, inner: int = 1) -> Teams:
    """Gives the teams for a kernel that loads dense rows WIDE elements at a time where it can."""
    return teams_for(length // WIDE if inner == 1 and length % WIDE == 0 else length, inner)


def launch(
    program: Program, kernel: str, *arguments: Argument, count: int, teams: Teams | None = None, per_thread: int = 1
) -> None:
    """Adds a step that launches `kernel`, which is written "file.function".

    The kernel takes the arguments, then its count of items, then its teams if it has any.
    """
    if count == 0:
        return
    file, _, function = kernel.partition(".")
    threads = teams.block if teams else _USUAL_BLOCK
    items_per_block = threads // teams.size if teams else threads * per_thread
    blocks = min(-(-count // items_per_block), program.card.gpu.multiprocessors * _BLOCKS_PER_MULTIPROCESSOR)
    packed = [pack(argument) for argument in (*arguments, count, *([teams] if teams else []))]
    program.add(f"{file}.cu:{function}", program.card.kernel(KERNELS / f"{file}.cu", function, blocks, threads, packed))


def _power_of_two_from(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()
