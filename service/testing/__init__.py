"""Checks of a kernel against its own PyTorch reference, with no tolerance. This needs PyTorch."""

from .asserting import assert_correct
from .checking import check_kernel

__all__ = ["assert_correct", "check_kernel"]
