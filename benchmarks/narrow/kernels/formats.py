"""The narrow formats, their conversions, and the blocks that share a scale."""

import ml_dtypes
import numpy as np

Array = np.ndarray

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
E4M3 = np.dtype(ml_dtypes.float8_e4m3fn)
E5M2 = np.dtype(ml_dtypes.float8_e5m2)
E4M3_FNUZ = np.dtype(ml_dtypes.float8_e4m3fnuz)
E5M2_FNUZ = np.dtype(ml_dtypes.float8_e5m2fnuz)
E2M3 = np.dtype(ml_dtypes.float6_e2m3fn)
E3M2 = np.dtype(ml_dtypes.float6_e3m2fn)
E2M1 = np.dtype(ml_dtypes.float4_e2m1fn)
E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)

FNUZ = (E4M3_FNUZ, E5M2_FNUZ)
FP8 = (E4M3, E5M2, *FNUZ)
MX = (E4M3, E5M2, E2M3, E3M2, E2M1)

FLOAT_SCALINGS = ("tensor", "row", "group", "block")
SCALINGS = (*FLOAT_SCALINGS, "mx", "nvfp4")


def require(supported: bool) -> None:
    if not supported:
        raise NotImplementedError


def dtype_of(name: str) -> np.dtype:
    return np.dtype(getattr(ml_dtypes, str(name), name))


def f32(values: Array | float) -> Array:
    return np.asarray(values).astype(np.float32)


def largest(dtype: np.dtype) -> np.float32:
    return np.float32(ml_dtypes.finfo(dtype).max)


def saturated(values: Array, dtype: np.dtype) -> Array:
    """Rounds to nearest even, with overflow and infinity at the largest value. NaN stays."""
    return np.clip(values, -largest(dtype), largest(dtype)).astype(dtype)


def chopped(values: Array, fraction_bits: int) -> Array:
    """Rounds float32 toward zero to `fraction_bits`."""
    dropped = 23 - fraction_bits
    return (f32(values).view(np.uint32) >> dropped << dropped).view(np.float32)


def with_nibbles_swapped(elements: Array) -> Array:
    """Gives fp4 rows as they read when the two halves of each byte change places."""
    return elements[:, np.arange(elements.shape[1]) ^ 1]


def block_of(scaling: str, shape: tuple[int, int]) -> tuple[int, int]:
    fixed = {"group": (1, 128), "block": (128, 128), "mx": (1, 32), "nvfp4": (1, 16)}
    return {"tensor": shape, "row": (1, shape[1]), **fixed}[scaling]


def block_max(values: Array, block: tuple[int, int], maximum: np.ufunc = np.maximum) -> Array:
    across = maximum.reduceat(values, np.arange(0, values.shape[1], block[1]), axis=1)
    return maximum.reduceat(across, np.arange(0, values.shape[0], block[0]), axis=0)


def spread(scales: Array, block: tuple[int, int], shape: tuple[int, int]) -> Array:
    """Gives each element its block's scale."""
    return scales.repeat(block[0], 0)[: shape[0]].repeat(block[1], 1)[:, : shape[1]]
