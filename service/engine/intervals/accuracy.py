"""The float32 error of division and of library functions: the one table that all bounds share.

The entries come from CUDA's accuracy tables, SLEEF's, and what PyTorch and NumPy ship. docs/verdict.md names the
source of each.
"""

from dataclasses import dataclass

import numpy as np

from ..floats.formats import FLOAT64, Array
from .precision import Precision

# The reference's own functions. SciPy's erfc is the least accurate of them; the tests hold this against mpmath.
_FLOAT64_ULPS = 1024
# Past this argument exp has overflowed or underflowed float32, and its error grows no further.
_LARGEST_ARGUMENT = 104


@dataclass(frozen=True)
class Accuracy:
    ulps: float
    ulps_per_unit: float = 0
    """Further error for each unit of the argument's size."""
    absolute: float = 0
    absolute_up_to: float = np.inf
    """The largest result that the absolute error applies to."""
    saturates_at: float = 0
    """A limit that the function gives exactly, once even float64 has reached it."""

    def bound(self, argument: Array, result: Array, precision: Precision) -> Array:
        """Takes a function's argument and result, and gives how far a library may be from that result, rounded.

        Zeros, infinities and NaNs are exact.
        """
        work, size = precision.work, np.abs(result)
        if precision.is_ideal:
            return np.zeros(size.shape)
        # NumPy clips twice as fast as it takes the maximum with a number.
        least = 0 if precision.has_unlimited_range else work.smallest_subnormal
        step = (size * (2 * work.unit_roundoff)).clip(least, np.inf)
        if work is FLOAT64:
            error = step * _FLOAT64_ULPS
        elif self.ulps_per_unit:
            error = step * (self.ulps + self.ulps_per_unit * np.abs(argument).clip(0, _LARGEST_ARGUMENT))
        else:
            error = step * self.ulps
        if self.absolute and work is not FLOAT64:
            error = np.maximum(error, np.where(size <= self.absolute_up_to, self.absolute, 0.0))
        errs = (size > 0) & (size < np.inf) & (size != self.saturates_at)
        return np.asarray(error) if errs.all() else np.where(errs, error, 0.0)


RECIPROCAL = Accuracy(ulps=2)
SQRT = Accuracy(ulps=1)
EXP = Accuracy(ulps=3, ulps_per_unit=1.173)
EXPM1 = Accuracy(ulps=3)
LOG = Accuracy(ulps=4, absolute=2**-21.41, absolute_up_to=float(np.log(2)))
LOG1P = Accuracy(ulps=2)
TANH = Accuracy(ulps=3.5, saturates_at=1)
ERF = Accuracy(ulps=2, absolute=10 * 2**-24, saturates_at=1)
ERFC = Accuracy(ulps=4, saturates_at=2)
SINE = Accuracy(ulps=3.5, absolute=2**-21.19)
ELEMENTARY = Accuracy(ulps=4)
# exp(y * log(x)): exp's own growth, and the errors of the logarithm and the product, which exp magnifies as much.
POWER = Accuracy(ulps=4, ulps_per_unit=6)
