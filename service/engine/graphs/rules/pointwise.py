"""Constants, casts, arithmetic, library functions and activations."""

import operator
from collections.abc import Callable, Iterator
from typing import Annotated

import numpy as np

from ....models import Number
from ...floats.formats import FORMATS, NARROW_FORMATS
from ...intervals import elementary, functions
from ...intervals.choices import forms
from ...intervals.interval import Interval
from ...ops.attributes import Attributes, NotBoolean, Real
from ...ops.curves import curve, softplus
from .base import Call, Rule
from .decisions import is_nonzero, whole
from .narrow import to_narrow


class ConstantAttributes(Attributes):
    value: Annotated[Number, NotBoolean]


class Sloped(Attributes):
    alpha: Real


def _constant(call: Call) -> Interval:
    value = call.exactly(call.attrs.value)
    if call.dtype not in FORMATS:
        return _cast(call, value)
    constant = value.lift(call.attrs.value)
    return constant if call.precision.is_reference else constant.rounded


def _cast(call: Call, x: Interval) -> Interval:
    """The evaluation adds the rounding to a narrower float, as it does for every node."""
    if call.dtype in NARROW_FORMATS:
        return to_narrow(call, x, NARROW_FORMATS[call.dtype])
    if call.dtype in FORMATS:
        return x
    if call.dtype == "bool":
        return is_nonzero(call, x)
    value, limits = whole(call, x, np.trunc), np.iinfo(call.dtype)
    # What the integer cannot hold has no right value. The judge takes a NaN reference for that.
    is_held = (value.low >= limits.min) & (value.high <= limits.max) & ~value.allows_nan
    if call.precision.is_reference:
        return call.exactly(np.where(is_held, value.low, np.nan))
    return call.exactly(np.where(is_held, value.low, limits.min), np.where(is_held, value.high, limits.max))


def _multiply(_: Call, x: Interval, y: Interval) -> Interval:
    return x.square() if x is y else x * y


@forms
def _either(_: Call, *choices: Interval) -> Iterator[Interval]:
    yield from choices


def _plain(function: Callable[..., Interval]) -> Callable[..., Interval]:
    return lambda _, *operands: function(*operands)


def _activation(name: str, curve_name: str, attributes: type[Attributes] = Attributes) -> Iterator[Rule]:
    def value(call: Call, x: Interval) -> Interval:
        return curve(curve_name, getattr(call.attrs, "alpha", 1)).value(x)

    def gradient(call: Call, x: Interval, upstream: Interval) -> Interval:
        return curve(curve_name, getattr(call.attrs, "alpha", 1)).gradient(x, upstream)

    lossy_form, exponentiates = curve(curve_name).lossy_form, not curve(curve_name).is_piecewise
    yield Rule(name, "x", value, attributes, exponentiates=exponentiates, lossy_form=lossy_form)
    yield Rule(f"{name}_gradient", "x upstream", gradient, attributes, lossy_form=lossy_form)


_FUNCTIONS: dict[str, Callable[[Interval], Interval]] = {
    "reciprocal": Interval.reciprocal,
    "softplus": softplus,
    **{name: getattr(functions, name) for name in ("expm1", "log", "log1p", "sqrt", "erf", "erfc")},
    **{name: getattr(elementary, name) for name in elementary.OF_ONE_ARGUMENT},
}

RULES = [
    Rule("constant", "", _constant, ConstantAttributes, gives="cast"),
    Rule("cast", "x", _cast, gives="cast"),
    Rule("either", "form*", _either),
    Rule("add", "x y", _plain(operator.add), gives="number"),
    Rule("sub", "x y", _plain(operator.sub), gives="number"),
    Rule("mul", "x y", _multiply, gives="number"),
    Rule("div", "x y", _plain(operator.truediv)),
    Rule("pow", "x y", _plain(elementary.power)),
    Rule("neg", "x", _plain(operator.neg), gives="number"),
    Rule("abs", "x", _plain(abs), gives="number"),
    Rule("maximum", "x y", _plain(functions.maximum), gives="any"),
    Rule("minimum", "x y", _plain(functions.minimum), gives="any"),
    Rule("exp", "x", _plain(functions.exp), exponentiates=True),
    *(Rule(name, "x", _plain(function)) for name, function in _FUNCTIONS.items()),
    *(rule for name in ("gelu", "gelu_tanh", "mish", "hard_swish") for rule in _activation(name, name)),
    # Automatic differentiation takes their gradients from their outputs, with plain arithmetic.
    *(next(_activation(name, name)) for name in ("relu", "sigmoid", "tanh")),
    *_activation("silu", "swish"),
    *_activation("leaky_relu", "leaky_relu", Sloped),
    *_activation("elu", "elu", Sloped),
]
