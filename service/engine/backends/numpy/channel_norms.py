"""batch_norm and group_norm."""

import math
from typing import Any

import numpy as np

from ...floats.formats import Array
from ...ops.geometry.channels import in_groups
from .kernel import Kernel, Tensors


class _Norm:
    def __init__(self, t: Tensors, attrs: Any) -> None:
        is_group_norm = hasattr(attrs, "num_groups")
        self.channels = in_groups(t["X"].shape, attrs.data_format, attrs.num_groups if is_group_norm else 1)
        self.axes = self.channels.of_a_group if is_group_norm else self.channels.of_a_channel
        self.count = math.prod(self.channels.shape[axis] for axis in self.axes)
        self.vectors = {slot: each.reshape(self.channels.of_weights) for slot, each in t.items() if each.ndim == 1}
        self.has_own_statistics = is_group_norm or attrs.training
        x = t["X"].reshape(self.channels.shape)
        self.mean = self.average(x) if self.has_own_statistics else self.vectors["RunningMean"]
        self.variance = (
            self.average(np.square(x - self.mean)) if self.has_own_statistics else self.vectors["RunningVar"]
        )
        self.inverse_deviation = 1 / np.sqrt(self.variance + attrs.eps)
        self.normalised = (x - self.mean) * self.inverse_deviation

    def average(self, values: Array) -> Array:
        # NumPy adds pairwise only along the last axis, so the terms are moved there.
        kept = [1 if axis in self.axes else length for axis, length in enumerate(values.shape)]
        terms = np.moveaxis(values, self.axes, (-2, -1)).reshape(math.prod(kept), self.count)
        return np.asarray(np.ascontiguousarray(terms).sum(1).reshape(kept) / self.count)


def _forward(t: Tensors, attrs: Any) -> Tensors:
    norm = _Norm(t, attrs)
    out = norm.normalised * norm.vectors.get("Weight", 1) + norm.vectors.get("Bias", 0)
    outputs = {"Out": out, "Mean": norm.mean, "Rstd": norm.inverse_deviation}
    if "RunningMean" in t and attrs.training:
        unbiased = norm.variance * (norm.count / (norm.count - 1))
        for slot, new in (("RunningMean", norm.mean), ("RunningVar", unbiased)):
            outputs[f"{slot}Out"] = (1 - attrs.momentum) * norm.vectors[slot] + attrs.momentum * new
    return outputs


def _backward(t: Tensors, attrs: Any, upstream: Array) -> Tensors:
    norm = _Norm(t, attrs)
    upstream, normalised = upstream.reshape(norm.channels.shape), norm.normalised
    rest = weighted = upstream * norm.vectors.get("Weight", 1)
    if norm.has_own_statistics:
        rest = weighted - norm.average(weighted) - normalised * norm.average(weighted * normalised)
    axes = norm.channels.of_a_channel
    return {"X": rest * norm.inverse_deviation, "Weight": (upstream * normalised).sum(axes), "Bias": upstream.sum(axes)}


KERNELS = dict.fromkeys(("batch_norm", "group_norm"), Kernel(_forward, _backward))
