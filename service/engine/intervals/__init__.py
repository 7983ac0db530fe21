"""Interval arithmetic: every value that a correct kernel can reach at each step of a formula."""
