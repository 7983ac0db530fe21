"""Ways to narrow a value. Each takes values and a dtype, and gives float32."""

import ml_dtypes
import numpy as np

from bf16check.engine.floats.formats import FORMATS
from bf16check.engine.floats.rounding import round_toward_zero


def keep(values, dtype):
    return values


def nearest(values, dtype):
    return np.asarray(values).astype(dtype).astype(np.float32)


def nearest_in_range(values, dtype):
    """What float16 cannot hold stays in float32, since no grade excuses its overflow."""
    rounded = nearest(values, dtype)
    return np.where(np.isinf(rounded), np.float32(values), rounded) if dtype == np.float16 else rounded


def truncate(values, dtype):
    return round_toward_zero(np.asarray(values), FORMATS[np.dtype(dtype).name]).astype(np.float32)


def ties_away(values, dtype):
    """A nudge far below float32's last place moves nothing but a tie."""
    return nearest(np.asarray(values, np.float64) * (1 + 2.0**-40), dtype)


def saturate(values, dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    return np.clip(nearest(values, dtype), -largest, largest)


def flush(values, dtype):
    values = np.asarray(values, np.float32)
    return np.where(np.abs(values) < float(ml_dtypes.finfo(dtype).smallest_normal), values * 0, values)


def round_and_flush(values, dtype):
    return flush(nearest(values, dtype), dtype)


def stochastic(values, dtype):
    values = np.asarray(values, np.float32)
    return add_and_drop(values, np.random.default_rng(0).integers(2**16, size=values.shape, dtype=np.uint32))


def add_and_drop(values, bias, dropped_bits=16, guards_nan=True):
    """Rounding by integer arithmetic on a float32's bits."""
    values = np.asarray(values, np.float32)
    rounded = np.asarray((values.view(np.uint32) + bias) >> dropped_bits << dropped_bits, np.uint32).view(np.float32)
    return np.where(np.isnan(values), values, rounded) if guards_nan else rounded


def tf32(values):
    return add_and_drop(values, 0x1000, dropped_bits=13)
