"""Convolutions and pooling, through a table of the cell that each tap reads at each position."""

import math

import numpy as np

from bf16check.engine.ops.geometry.convolution import TransposedAttributes, plan_convolution
from bf16check.engine.ops.geometry.pooling import plan_pooling

from .curves import fuse

PADDING = -1


def address(row, column, height, width):
    return np.where((row >= 0) & (row < height) & (column >= 0) & (column < width), row * width + column, PADDING)


def _table(rows, columns, plan, address):
    """[tap, position], from the same along each axis."""
    cells = address(rows[:, None, :, None], columns[None, :, None, :], plan.height.cells, plan.width.cells)
    return cells.reshape(len(rows) * len(columns), -1)


def _gather(image, table, padding=0):
    """[batch, channel, tap, position]"""
    flat = image.reshape(*image.shape[:2], math.prod(image.shape[2:]))
    return np.pad(flat, ((0, 0), (0, 0), (0, 1)), constant_values=padding)[:, :, table]


def _spread(m, windows, table, image_shape):
    """The reverse of `_gather`: overlapping windows add up."""
    is_real = table != PADDING
    values = np.moveaxis(windows.reshape(image_shape[:2] + table.shape)[:, :, is_real], -1, 0)
    return np.moveaxis(m.scatter(values, table[is_real], math.prod(image_shape[2:])), 0, -1).reshape(image_shape)


def _reach(slide):
    return np.arange(slide.taps)[:, None] * slide.dilation + np.arange(slide.positions) * slide.stride - slide.before


def convolution(m, t, attrs, g, address=address):
    plan, r = plan_convolution(t["Input"].shape, t["Filter"].shape, attrs), m.stage
    table = _table(_reach(plan.height), _reach(plan.width), plan, address)
    weights = r(t["Filter"]).reshape(plan.groups, plan.map_channels // plan.groups, -1)
    groups, outputs, depth = weights.shape

    def unfolded(image):
        return _gather(image, table).reshape(plan.batch, groups, depth, table.shape[1])

    def grouped(feature_map):
        return feature_map.reshape(plan.batch, groups, outputs, table.shape[1])

    def to_map(image):
        return m.dot(weights, unfolded(image)).reshape(plan.map_shape)

    def to_image(feature_map):
        return _spread(m, m.dot(weights.mT, grouped(feature_map)), table, plan.image_shape)

    def to_filter(image, feature_map):
        left, right = np.moveaxis(grouped(feature_map), 0, 2), np.moveaxis(unfolded(image), 0, 2)
        return m.dot(left.reshape(groups, outputs, -1), right.reshape(groups, depth, -1).mT)

    x, is_transposed = t["Input"].transpose(attrs.nchw_axes), isinstance(attrs, TransposedAttributes)
    value = to_image(x) if is_transposed else to_map(x)
    if "Bias" in t:
        value = r(value) + r(t["Bias"])[:, None, None]
    if "ResidualData" in t:
        value = r(value) + r(t["ResidualData"]).transpose(attrs.nchw_axes)
    value, slope = fuse(m, value, attrs.fuse_activation, attrs.fuse_alpha, attrs.fuse_beta)
    if g is None:
        return {"Output": value.transpose(attrs.native_axes)}
    g = g.transpose(attrs.nchw_axes)
    g = r(g * r(slope)) if attrs.fuse_activation else g
    return {
        "Input": (to_map(g) if is_transposed else to_image(g)).transpose(attrs.native_axes),
        "Filter": to_filter(g, x) if is_transposed else to_filter(x, g),
        "Bias": m.total(g, (0, 2, 3)),
        "ResidualData": g.transpose(attrs.native_axes),
    }


def pooled_cells(windows, ends=None):
    cells = windows.starts + np.arange(windows.kernel)[:, None]
    return np.where(cells < (windows.ends if ends is None else ends), cells, PADDING)


def first_largest(windows):
    return np.arange(windows.shape[2])[:, None] == windows.argmax(2, keepdims=True)


def last_largest(windows):
    return first_largest(windows[:, :, ::-1])[:, :, ::-1]


def pool(m, t, attrs, g, padding=-np.inf, winners=first_largest, cells=pooled_cells, divisors=lambda w: w.divisors):
    plan, x = plan_pooling(t["X"].shape, attrs), t["X"].transpose(attrs.nchw_axes)
    table, is_max = _table(cells(plan.height), cells(plan.width), plan, address), attrs.pooling_type == "max"
    windows = _gather(x, table, padding if is_max else 0)
    count = m.stage(np.outer(divisors(plan.height), divisors(plan.width)).ravel())
    if g is None:
        value = m.maximum.reduce(windows, 2) if is_max else m.divide(m.stage(m.total(windows, 2)), count)
        return {"Out": value.reshape(plan.output_shape).transpose(attrs.native_axes)}
    g = g.transpose(attrs.nchw_axes).reshape(plan.batch, plan.channels, 1, table.shape[1])
    shares = g * winners(windows) if is_max else np.broadcast_to(m.stage(m.divide(g, count)), windows.shape)
    return {"X": _spread(m, shares, table, x.shape).transpose(attrs.native_axes)}


FORMS = {"conv2d": convolution, "conv2d_transpose": convolution, "pool2d": pool}
