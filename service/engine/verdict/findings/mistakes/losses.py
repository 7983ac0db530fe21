"""Mistakes in cross_entropy."""

from collections.abc import Iterator

import numpy as np

from ....ops.cross_entropy import around_classes
from ....tensors.specs import GRAD
from ..evidence import Evidence
from .mistake import Mistake


def mistakes(e: Evidence) -> Iterator[Mistake]:
    tensors, attrs = e.case.tensors, e.case.attrs
    targets, classes = tensors["Target"], around_classes(tensors["X"].shape)[1]
    if "Weight" in tensors:
        yield Mistake("a loss that ignores Weight", tensors={"Weight": np.ones_like(tensors["Weight"])})
    if attrs.label_smoothing and classes > 1:
        smoothing = {"label_smoothing": attrs.label_smoothing * classes / (classes - 1)}
        yield Mistake("smoothing that is spread over the other classes alone, and not over all", attrs=smoothing)
    if (targets == attrs.ignore_index).any():
        counted = {"Target": np.where(targets == attrs.ignore_index, max(attrs.ignore_index, 0), targets)}
        yield Mistake("ignored tokens that count like others", attrs={"ignore_index": -1}, tensors=counted)
    if (upstream := tensors.get("Out" + GRAD)) is not None:
        yield Mistake("an upstream gradient that is taken for 1", tensors={"Out" + GRAD: np.ones_like(upstream)})
        first = {"Out" + GRAD: np.full_like(upstream, upstream.flat[0])}
        yield Mistake("the first token's upstream gradient for all tokens", tensors=first)
