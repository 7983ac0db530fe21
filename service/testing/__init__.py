"""Checks of a kernel against its own PyTorch reference, with no tolerance. This needs PyTorch."""

from .asserting import assert_correct

__all__ = ["assert_correct"]
