"""The lengths at which real kernels change their path or run out of something. docs/sizes.md names the kernels.

Checks are named after these, so a length may be added and never taken away.
"""


def _past(*exponents: int) -> tuple[int, ...]:
    return tuple(2**exponent + 1 for exponent in exponents)


def _at(*exponents: int) -> tuple[int, ...]:
    return tuple(2**exponent for exponent in exponents)


GRID_LIMIT = 65_535
"""CUDA's most blocks along y and z, and the cap that many kernels put on x."""

SUMMED = (
    *(1, 2, 3, 4),
    *_at(*range(3, 17)),
    *_past(*range(8, 19)),
    *(96, 768, 1536, 3072, 5120, 11008, 14336, 28672),
    *(264, 1032, 4104, 16392),
    50257,
)
"""The axis that a row's sums run along.

Each power of two is some kernel's widest block, and the lengths up to the next one may have a kernel of their own. So
each of those bands has an odd length and an aligned one. Models' widths are multiples of 256 but no powers of two, and
the four that are 8 past a power of two fill whole vectors but no whole tile.
"""

ROWS = (1, 2, 4, 8, 16, 17, 32, 33, 64, 128, 129, 257, 1025, 2048, 8193, 32769, 65537, 4 * GRID_LIMIT + 7)
"""Rows that blocks share out: the small batches of decoding, waves of blocks, 16-bit counters and the grid's limit."""

TILED = (1, 2, 4, 8, 16, 17, 32, 33, 64, 128, 129, 256, 257, 1025, 1032, 4096, 4097, 16385, 65537)
"""The rows or the columns of a product."""

CHANNELS = (1, 2, 3, 4, 8, 16, 17, 24, 32, 33, 64, 65, 128, 129, 256, 257, 1025, 2048, 4097)
PIXELS = (8, 16, 33, 64, 65, 129, 224, 257, 1025, 4097, 65539)
BATCHES = (2, 17, 64, 257, 1025, 65537)
STRIDED = (2, 8, 33, 64, 129, 1025, 4096, 65537)
"""All that follows the axis of a sum, across which threads run instead."""

ELEMENTS = (8, 256, 1025, 1032, 4096, 8193, 65537, 2**20 + 8, 2**24 + 1)
"""The last is past the grid's limit with blocks of 256, and past the integers that float32 holds."""

MEMBERS = (5, 9, 17, 33, 65, 129, 257)
"""Tensors of a list, whose pointers travel in a kernel's arguments 32 to 128 at a time."""

HUGE_ROWS, HUGE_COLUMNS = 2**23 + 4099, 256
