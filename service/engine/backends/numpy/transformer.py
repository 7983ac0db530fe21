"""The fused kernels of a transformer besides attention: its loss, RoPE, gates, residual norm and optimiser."""

import numpy as np

from ...floats.formats import Array
from ...ops.adamw import AdamwAttributes
from ...ops.add_rms_norm import AddRmsNormAttributes
from ...ops.cross_entropy import CrossEntropyAttributes, around_classes
from ...ops.gated import SwigluAttributes, activation_of, halves
from ...ops.geometry.rope import pair_columns
from ...ops.rope import RopeAttributes
from ...tensors.specs import GRAD
from .activations import activate
from .kernel import Kernel, Tensors


class _Loss:
    """The classes lie along the last axis."""

    def __init__(self, t: Tensors, attrs: CrossEntropyAttributes) -> None:
        rows, classes, lanes = around_classes(t["X"].shape)
        logits, targets = t["X"].reshape(rows, classes, lanes).mT.copy(), t["Target"].reshape(rows, lanes, 1)
        shifted = logits - logits.max(-1, keepdims=True)
        self.log_p = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
        self.is_kept = targets != attrs.ignore_index
        self.targets = np.where(self.is_kept, targets, 0)
        weights = t.get("Weight", np.ones(classes, np.float32))
        self.on_target = (1 - attrs.label_smoothing) * weights[self.targets]
        self.on_each = attrs.label_smoothing / classes * weights
        self.divisor = (weights[self.targets] * self.is_kept).sum() if attrs.reduction == "mean" else 1


def _cross_entropy(t: Tensors, attrs: CrossEntropyAttributes) -> Tensors:
    loss = _Loss(t, attrs)
    losses = -loss.on_target * np.take_along_axis(loss.log_p, loss.targets, -1)
    if attrs.label_smoothing:
        losses -= (loss.on_each * loss.log_p).sum(-1, keepdims=True)
    losses = np.where(loss.is_kept, losses, 0)
    return {"Out": losses if attrs.reduction == "none" else losses.sum() / loss.divisor}


def _cross_entropy_backward(t: Tensors, attrs: CrossEntropyAttributes, upstream: Array) -> Tensors:
    loss = _Loss(t, attrs)
    wanted = loss.on_each + loss.on_target * (np.arange(loss.log_p.shape[-1]) == loss.targets)
    factor = (upstream.reshape(loss.targets.shape) if attrs.reduction == "none" else upstream) / loss.divisor
    gradient = np.exp(loss.log_p) * (wanted.sum(-1, keepdims=True) * factor) - wanted * factor
    return {"X": np.where(loss.is_kept, gradient, 0).mT}


def _rotated(x: Array, t: Tensors, attrs: RopeAttributes, sign: int) -> Array:
    rotated = attrs.rotary_embedding_dim or x.shape[3]
    positions = np.atleast_2d(t.get("Positions", np.arange(x.shape[2])))
    if "Cos" in t:
        cos, sin = (t[slot] if t[slot].ndim == 3 else t[slot][positions] for slot in ("Cos", "Sin"))
    else:
        frequencies = t.get("Frequencies", attrs.base ** (-np.arange(0, rotated, 2) / rotated)).astype(np.float32)
        angles = positions[..., None].astype(np.float32) * frequencies
        cos, sin = np.cos(angles), np.sin(angles)
    (first, second), cos, sin = pair_columns(rotated, attrs.interleaved), cos[:, None], sign * sin[:, None]
    out = x.copy()
    out[..., first] = x[..., first] * cos - x[..., second] * sin
    out[..., second] = x[..., first] * sin + x[..., second] * cos
    return out


def _gate_and_up(t: Tensors, attrs: SwigluAttributes) -> tuple[Array, Array]:
    if "Up" in t:
        return t["X"], t["Up"]
    gate, up = halves(t["X"].shape[-1], attrs)
    return t["X"][..., gate], t["X"][..., up]


def _gated(t: Tensors, attrs: SwigluAttributes) -> Tensors:
    gate, up = _gate_and_up(t, attrs)
    return {"Out": activate(gate, *activation_of(attrs))[0] * up}


def _gated_backward(t: Tensors, attrs: SwigluAttributes, upstream: Array) -> Tensors:
    gate, up = _gate_and_up(t, attrs)
    value, slope = activate(gate, *activation_of(attrs))
    gradients = [upstream * up * slope, upstream * value]
    if "Up" in t:
        return dict(zip(("X", "Up"), gradients, strict=True))
    return {"X": np.concatenate(gradients if attrs.gate_first else gradients[::-1], -1)}


def _added_and_normalised(t: Tensors, attrs: AddRmsNormAttributes) -> tuple[Array, Array, Array | float]:
    added = t["X"] + t["Residual"]
    inverse = 1 / np.sqrt(np.square(added).sum(-1, keepdims=True) / added.shape[-1] + attrs.eps)
    return added, inverse, t["Weight"] + attrs.offset if "Weight" in t else 1


def _add_rms_norm(t: Tensors, attrs: AddRmsNormAttributes) -> Tensors:
    added, inverse, scale = _added_and_normalised(t, attrs)
    return {"Out": added * inverse * scale, "ResidualOut": added}


def _add_rms_norm_backward(t: Tensors, attrs: AddRmsNormAttributes, upstream: Array) -> Tensors:
    added, inverse, scale = _added_and_normalised(t, attrs)
    normalised, weighted, width = added * inverse, upstream * scale, added.shape[-1]
    gradient = inverse * (weighted - normalised * ((weighted * normalised).sum(-1, keepdims=True) / width))
    gradient = gradient + t.get("ResidualOut" + GRAD, 0)
    return {"X": gradient, "Residual": gradient, "Weight": (upstream * normalised).reshape(-1, width).sum(0)}


def _adamw(t: Tensors, attrs: AdamwAttributes) -> Tensors:
    (first, second), grad = attrs.betas, -t["Grad"] if attrs.maximize else t["Grad"]
    average = first * t["ExpAvg"] + (1 - first) * grad
    squares = second * t["ExpAvgSq"] + (1 - second) * np.square(grad)
    denominator = np.sqrt(squares) / (1 - second**attrs.step) ** 0.5 + attrs.eps
    update = attrs.lr / (1 - first**attrs.step) * (average / denominator)
    param = t["Param"] * (1 - attrs.lr * attrs.weight_decay) - update
    return {"ParamOut": param, "ExpAvgOut": average, "ExpAvgSqOut": squares}


KERNELS = {
    "cross_entropy": Kernel(_cross_entropy, _cross_entropy_backward),
    "rope": Kernel(
        lambda t, attrs: {"Out": _rotated(t["X"], t, attrs, 1)},
        lambda t, attrs, upstream: {"X": _rotated(upstream, t, attrs, -1)},
    ),
    **dict.fromkeys(("swiglu", "geglu"), Kernel(_gated, _gated_backward)),
    "add_rms_norm": Kernel(_add_rms_norm, _add_rms_norm_backward),
    "adamw": Kernel(_adamw),
}
