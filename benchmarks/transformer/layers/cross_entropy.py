"""Styles and faults of `cross_entropy`."""

import numpy as np

from benchmarks.tiled.arrays import Array, f32, load, strides_of

from .catalog import Catalog
from .steps import Steps, padded, rounded, row_sum, running_sum, tiles

CATALOG = Catalog()


@CATALOG.style
class TwoPass(Steps):
    """Finds each row's maximum and then its sum, all in float32."""

    op = "cross_entropy"

    def __init__(self, tensors, attrs):
        super().__init__(tensors, attrs)
        self.class_axis = min(1, self.tensors["X"].ndim - 1)
        logits = np.moveaxis(self.read("X"), self.class_axis, -1)
        self.classes = logits.shape[-1]
        self.logits = f32(logits).reshape(-1, self.classes)
        # Whatever is per row is a column, so that it broadcasts against the logits.
        targets = self.read("Target").reshape(-1, 1)
        self.counted = targets != attrs["ignore_index"]
        self.targets = np.where(self.counted, targets, 0)
        self.weights = self.load_or("Weight", self.classes, 1)
        self.smoothing = float(attrs["label_smoothing"])

    def forward(self):
        log_probabilities = self.log_softmax()
        losses = self.masked(-self.target_shares() * self.at_targets(log_probabilities))
        losses = losses + self.smoothing_losses(log_probabilities)
        if self.attrs["reduction"] == "none":
            out = losses.reshape(self.tensors["Target"].shape)
        else:
            out = self.total(losses.ravel()) / self.divisor()
        return {"Out": np.asarray(out).astype(np.float32 if self.attrs["force_fp32_output"] else self.dtype)}

    def backward(self):
        scale = self.upstream() / self.divisor()
        shares = self.uniform_shares()
        gradient = np.exp(self.log_softmax()) * (self.target_shares() + shares.sum()) - shares
        at_targets = self.target_gradient(self.at_targets(gradient), scale)
        gradient *= scale
        np.put_along_axis(gradient, self.targets, at_targets, 1)
        gradient = self.masked(gradient).reshape(*self.tensors["Target"].shape, self.classes)
        return self.store_gradients(X=np.moveaxis(gradient, -1, self.class_axis))

    def statistics(self, logits: Array) -> tuple[Array, Array]:
        """Gives each row's maximum, and the sum of the exponentials of what lies below it."""
        maximum = logits.max(1, keepdims=True)
        return maximum, row_sum(np.exp(logits - maximum))

    def log_softmax(self) -> Array:
        maximum, denominator = self.statistics(self.logits)
        return self.logits - maximum - np.log(denominator)

    def at_targets(self, rows: Array) -> Array:
        return np.take_along_axis(rows, self.targets, 1)

    def masked(self, rows: Array) -> Array:
        return np.where(self.counted, rows, 0)

    def target_shares(self) -> Array:
        return (1 - self.smoothing) * self.weights[self.targets]

    def uniform_shares(self) -> Array:
        return self.smoothing / self.classes * self.weights

    def uniform_losses(self, log_probabilities: Array) -> Array:
        return -row_sum(log_probabilities * self.uniform_shares())

    def smoothing_losses(self, log_probabilities: Array) -> Array | float:
        return self.masked(self.uniform_losses(log_probabilities)) if self.smoothing else 0.0

    def total(self, losses: Array) -> Array:
        return losses.sum()

    def total_weight(self) -> Array:
        return self.masked(self.weights[self.targets]).sum()

    def divisor(self) -> Array | float:
        return self.total_weight() if self.attrs["reduction"] == "mean" else 1.0

    def upstream(self) -> Array:
        return self.load("Out@GRAD").reshape(-1, 1)

    def target_gradient(self, softmax_term: Array, scale: Array) -> Array:
        return (softmax_term - self.target_shares()) * scale


@CATALOG.style
class OnlineSoftmax(TwoPass):
    """Liger's single pass over blocks of classes, which rescales the sum whenever the maximum grows."""

    def statistics(self, logits):
        # A finite start keeps a leading block of -inf from giving NaN.
        maximum = np.full((len(logits), 1), np.finfo(np.float32).min)
        denominator = np.zeros_like(maximum)
        size = max(1024, self.classes // 16)
        for start in range(0, self.classes, size):
            block = logits[:, start : start + size]
            previous, maximum = maximum, np.maximum(maximum, block.max(1, keepdims=True))
            denominator = denominator * np.exp(previous - maximum) + row_sum(np.exp(block - maximum))
        return maximum, denominator


@CATALOG.style
class LogSoftmaxThenNll(TwoPass):
    """PyTorch's two ops, with the log-probabilities stored in the loss's dtype between them."""

    def log_softmax(self):
        exact = super().log_softmax()
        return exact if self.attrs["force_fp32_output"] else self.narrowed(exact)


@CATALOG.fault("pytorch/pytorch#73205", "wrong_variant")
class SmoothsIgnoredRows(TwoPass):
    """The uniform part of a smoothed loss includes the rows whose target is ignored."""

    def smoothing_losses(self, log_probabilities):
        return self.uniform_losses(log_probabilities) if self.smoothing else 0.0


@CATALOG.fault("candle-org/MindAct#1633", "zero_times_infinity")
class AlwaysSmooths(TwoPass):
    """The uniform part is computed even without smoothing, so a logit of -inf makes the loss NaN."""

    def smoothing_losses(self, log_probabilities):
        return self.masked(self.uniform_losses(log_probabilities))


@CATALOG.fault("verl-project/verl#2899", "padding_lanes")
class PaddedVocabulary(OnlineSoftmax):
    """Above 1,024 classes, the lanes that fill the last block of 256 enter the sum as logits of zero.

    The report's kernel also computes the logits. Here a vocabulary that fits one split is right.
    """

    def statistics(self, logits):
        return super().statistics(padded(logits, 256) if self.classes > 1024 else logits)


@CATALOG.fault("pytorch/pytorch#85791", "float16_intermediate", "overflow", dtype="float16")
class SpatialSumOverflows(TwoPass):
    """With dimensions after the classes, the sum of the losses is stored in float16 before the mean divides it.

    The report gives the symptom and the shapes. The place of the overflow is inferred.
    """

    def total(self, losses):
        return rounded(losses.sum(), self.dtype) if self.tensors["X"].ndim > 2 else losses.sum()


@CATALOG.fault("pytorch/pytorch#24457", "low_precision_accumulation")
class NarrowLossAccumulator(TwoPass):
    """The sums of blocks of 32 losses are added up in bfloat16.

    The report's accumulator takes the losses one by one.
    """

    def total(self, losses):
        return running_sum(tiles(losses, 32).sum(-1), self.dtype)[-1]


@CATALOG.fault("unslothai/unsloth#10713", "layout")
class UnitClassStride(OnlineSoftmax):
    """The classes of a matrix of logits are read with a stride of one, whatever their stride is."""

    def read(self, slot):
        tensor = super().read(slot)
        return load(tensor, [strides_of(tensor)[0], 1]) if slot == "X" and tensor.ndim == 2 else tensor


@CATALOG.fault("flagos-ai/FlagGems#73", "wrong_variant", "scale_error")
class DefaultIgnoreIndexCounted(TwoPass):
    """An `ignore_index` of -100 is taken to mean that no row is ignored, so the mean divides by all rows.

    The report's kernel has no class weights. With them, this one is right.
    """

    def total_weight(self):
        if self.attrs["ignore_index"] == -100 and "Weight" not in self.tensors:
            return np.float32(len(self.targets))
        return super().total_weight()


@CATALOG.fault("linkedin/Liger-Kernel#1329", "narrow_intermediate", "cancellation", direction="grad")
class TargetGradientReadBack(OnlineSoftmax):
    """The target's softmax term is stored and read back before one is subtracted, which ruins confident rows."""

    def target_gradient(self, softmax_term, scale):
        return rounded(softmax_term * scale, self.dtype) - self.target_shares() * scale


@CATALOG.fault("linkedin/Liger-Kernel#968", "wrong_variant", direction="grad")
class ScalarUpstream(OnlineSoftmax):
    """Without a reduction, every row is scaled by the first row's upstream gradient.

    The report gives the symptom, for a loss that is fused with the last linear layer.
    """

    def upstream(self):
        return super().upstream()[:1]


@CATALOG.fault("google-deepmind/optax#1020", "narrow_intermediate", direction="grad")
class RoundedLogSumExp(TwoPass):
    """The log-sum-exp that the backward pass reuses is saved in bfloat16.

    The report sees the rounded normaliser in the loss. Here it includes the maximum and reaches the gradient.
    """

    def log_softmax(self):
        maximum, denominator = self.statistics(self.logits)
        return self.logits - rounded(maximum + np.log(denominator), self.dtype)


@CATALOG.fault("PaddlePaddle/Paddle#30180", "wrong_variant", "scale_error", direction="grad")
class IgnoredWeightsInMean(TwoPass):
    """A weighted mean divides by the weights of all rows, the ignored ones included.

    Only the gradient is modelled, and an `ignore_index` that is no class reads the nearest class's weight.
    """

    def total_weight(self):
        if "Weight" not in self.tensors:
            return super().total_weight()
        return self.weights.take(self.read("Target").ravel(), mode="clip").sum()
