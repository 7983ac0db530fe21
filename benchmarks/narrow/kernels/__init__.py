"""Faulty and correct NumPy kernels of the fp8, MX and NVFP4 ops, written by a model that had not seen the checks."""

from . import cast, dequantize, matmul, matmul_faults, quantize, quantize_faults

_MODULES = (quantize, quantize_faults, dequantize, matmul, matmul_faults, cast)
FAULTS = tuple(fault for module in _MODULES for fault in module.CATALOG.faults)
STYLES = tuple(style for module in _MODULES for style in module.CATALOG.styles)
