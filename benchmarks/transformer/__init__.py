"""Faulty and correct kernels of a transformer's ops, and their scoreboard: `python -m benchmarks.transformer`.

A language model wrote the kernels from public reports, without sight of the checks, and labelled their causes.
"""

from . import attention, layers

FAULTS = (*attention.FAULTS, *layers.FAULTS)
STYLES = (*attention.STYLES, *layers.STYLES)
