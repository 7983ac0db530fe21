"""Faulty and correct NumPy kernels of a transformer's ops other than attention."""

from . import adamw, add_rms_norm, batch_norm, cross_entropy, cumsum, gated, group_norm, rope, topk

_MODULES = (cross_entropy, rope, gated, add_rms_norm, adamw, cumsum, topk, batch_norm, group_norm)
FAULTS = tuple(fault for module in _MODULES for fault in module.CATALOG.faults)
STYLES = tuple(style for module in _MODULES for style in module.CATALOG.styles)
