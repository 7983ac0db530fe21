"""Seeded random cases of every op: random shapes, attributes and optional slots."""

import math
from dataclasses import replace
from functools import cache, partial
from random import Random
from typing import get_args

import numpy as np

from bf16check.engine.cases.catalog import RANDOM_UPSTREAM, fill
from bf16check.engine.cases.reference import formula_of
from bf16check.engine.cases.signatures import differentiable, input_slot, sign, slot_dtypes, upstream_slots
from bf16check.engine.floats.formats import CASE_DTYPES, DTYPE_NAMES, ELEMENT_DTYPES, NARROW_FORMATS, format_of
from bf16check.engine.floats.scaling import SCALE_RULES, SCALINGS
from bf16check.engine.ops import OPS
from bf16check.engine.ops.dequantize import OfScaledMatrices
from bf16check.engine.ops.geometry.convolution import FusedActivation, plan_convolution
from bf16check.engine.ops.recipes.generators import given, integers, normal, uniform
from bf16check.engine.tensors.specs import TensorSpec
from bf16check.errors import InvalidInput

_WIDE_DTYPES = [name for name in DTYPE_NAMES if name not in NARROW_FORMATS]


class Dice(Random):
    def flip(self):
        return self.random() < 0.5

    def shape(self, fewest=0, most=4):
        return tuple(self.randint(1, 5) for _ in range(self.randint(fewest, most)))

    def pair(self, low, high):
        return [self.randint(low, high), self.randint(low, high)]

    def axis(self, shape):
        return self.randrange(-len(shape), len(shape))

    def real(self, low=-3, high=3):
        """Paddle keeps its attributes in float32."""
        return float(np.float32(self.uniform(low, high)))

    def some(self, **slots):
        return {slot: data for slot, data in slots.items() if self.flip()}

    def with_ones(self, shape):
        return tuple(1 if self.random() < 0.25 else length for length in shape)


def _cast(dice):
    x = uniform(dice.shape(), -300, 300).stored_as(dice.choice(_WIDE_DTYPES))
    return {"X": x}, {"out_dtype": dice.choice(_WIDE_DTYPES), "saturate": dice.random() < 0.2}


def _narrow_cast(dice):
    sides = [dice.choice(DTYPE_NAMES), dice.choice(list(NARROW_FORMATS))]
    dice.shuffle(sides)
    x = uniform(dice.shape(), 0.01 if "float8_e8m0fnu" in sides else -500, 500).stored_as(sides[0])
    return {"X": x}, {"out_dtype": sides[1], "saturate": dice.flip()}


def _quantize(dice):
    scaling = dice.choice(list(SCALINGS))
    attrs = {"scaling": scaling, "out_dtype": "float4_e2m1fn" if scaling == "nvfp4" else dice.choice(ELEMENT_DTYPES)}
    attrs |= {"scale_rule": dice.choice(SCALE_RULES)} if scaling == "mx" else {}
    return {"X": normal((dice.choice((1, 3, 130)), dice.randint(1, 140)))}, attrs


def _scaled(dice, matrix, shape, suffix=""):
    scaling = dice.choice(list(SCALINGS))
    inputs = {matrix: normal(shape), f"Scale{suffix}": uniform(SCALINGS[scaling].scale_shape(shape), 0.1, 2)}
    return inputs | ({f"GlobalScale{suffix}": uniform((), 0.1, 2)} if scaling == "nvfp4" else {}), scaling


def _dequantize(dice):
    inputs, scaling = _scaled(dice, "X", (dice.choice((1, 3, 130)), dice.randint(1, 140)))
    return inputs, {"scaling": scaling}


def _scaled_matmul(dice):
    terms, columns = dice.randint(1, 140), dice.choice((2, 5, 130))
    (x, of_x), (y, of_y) = (
        _scaled(dice, "X", (dice.randint(1, 4), terms), "X"),
        _scaled(dice, "Y", (columns, terms), "Y"),
    )
    return x | y | dice.some(Bias=normal((columns,))), {"scaling_X": of_x, "scaling_Y": of_y}


def _elementwise(dice):
    shape = dice.shape()
    start = dice.randint(0, len(shape))
    axis, part = (-1, shape[start:]) if dice.flip() else (start, shape[start : dice.randint(start, len(shape))])
    x, y = dice.sample([dice.with_ones(shape), dice.with_ones(part)], 2)
    return {"X": normal(x), "Y": normal(y)}, {"axis": axis}


def _scale(dice):
    attrs = {"scale": dice.real(), "bias": dice.choice([0, dice.real()]), "bias_after_scale": dice.flip()}
    return {"X": normal(dice.shape())} | dice.some(ScaleTensor=normal(dice.choice([(), (1,)]))), attrs


def _sum(dice):
    shape = dice.shape()
    return {f"X.{number}": normal(shape) for number in range(dice.randint(1, 4))}, {}


def _concat(dice):
    shape = list(dice.shape(1))
    axis, members = dice.axis(shape), {}
    for number in range(dice.randint(1, 4)):
        shape[axis] = dice.randint(1, 4)
        members[f"X.{number}"] = normal(tuple(shape))
    return members, {"axis": axis}


def _reduce(dice):
    shape = dice.shape(1)
    dim = [dice.axis(shape) for _ in range(dice.randint(0, 3))]
    return {"X": normal(shape)}, {"dim": dim, "keep_dim": dice.flip(), "reduce_all": dice.random() < 0.2}


def _softmax(dice):
    shape = dice.shape(1)
    return {"X": normal(shape, 3)}, {"axis": dice.axis(shape)}


def _activation(op, dice):
    fields, shape = OPS[op].attributes.model_fields, dice.shape()
    attrs = {name: dice.flip() if name == "approximate" else dice.choice([1, dice.real()]) for name in fields}
    return {"X": uniform(shape, 0.01, 8) if op == "sqrt" else uniform(shape, -8, 8)}, attrs


def _norm(weights, dice):
    shape = dice.shape(1)
    axis = dice.axis(shape)
    optional = dice.some(**dict.fromkeys(weights, normal((math.prod(shape[axis:]),))))
    return {"X": normal(shape)} | optional, {
        "begin_norm_axis": axis,
        "epsilon": dice.choice([dice.real(0.0001, 0.001), dice.real(0.001, 1)]),
    }


def _matmul(dice):
    (m, k, n), batch, flips = dice.shape(3, 3), dice.shape(0, 2), (dice.flip(), dice.flip())

    def operand(matrix, is_transposed):
        stack = dice.with_ones(batch[dice.randint(0, len(batch)) :])
        return normal((k,) if dice.random() < 0.2 else stack + (matrix[::-1] if is_transposed else matrix))

    attrs = {"transpose_X": flips[0], "transpose_Y": flips[1], "alpha": dice.choice([1, dice.real()])}
    return {"X": operand((m, k), flips[0]), "Y": operand((k, n), flips[1])}, attrs | {"force_fp32_output": dice.flip()}


def _mul(dice):
    rows, inner, columns = dice.shape(1, 2), dice.shape(1, 2), dice.shape(1, 2)
    y_rows = dice.choice([inner[::-1], (math.prod(inner),)])
    attrs = {"x_num_col_dims": len(rows), "y_num_col_dims": len(y_rows)}
    return {"X": normal(rows + inner), "Y": normal(y_rows + columns)}, attrs


def _fc(dice):
    rows, inner, n = dice.shape(1, 2), dice.shape(1, 2), dice.randint(1, 5)
    inputs = {"Input": normal(rows + inner), "W": normal((math.prod(inner), n))}
    attrs = {"in_num_col_dims": len(rows), "activation_type": dice.choice(["", "relu", "gelu", "gelu_tanh"])}
    return inputs | dice.some(Bias=normal(dice.choice([(n,), (1, n)]))), attrs | {"force_fp32_output": dice.flip()}


def _window(dice, channels):
    attrs = {
        "strides": dice.pair(1, 3),
        "paddings": dice.pair(0, 2) + dice.pair(0, 2) * dice.flip(),
        "padding_algorithm": dice.choice(["EXPLICIT", "EXPLICIT", "SAME", "VALID"]),
        "data_format": dice.choice(["NCHW", "NHWC"]),
    }
    sizes = dice.pair(1, 9)
    return (dice.randint(1, 2), *([channels, *sizes] if attrs["data_format"] == "NCHW" else [*sizes, channels])), attrs


def _convolution(op, dice):
    groups, per_group_in, per_group_out = dice.randint(1, 3), *dice.pair(1, 3)
    shape, attrs = _window(dice, groups * per_group_in)
    activation = dice.choice(get_args(FusedActivation))
    attrs |= {"groups": groups, "dilations": dice.pair(1, 2), "force_fp32_output": dice.flip()}
    attrs |= {"fuse_activation": activation, "fuse_alpha": dice.real(-1, 1), "fuse_beta": dice.real(1, 2)}
    data = uniform if activation == "sqrt" else partial(normal, deviation=0.5)
    channels = (groups * per_group_out, per_group_in) if op == "conv2d" else (groups * per_group_in, per_group_out)
    inputs = {"Input": data(shape), "Filter": data((*channels, *dice.pair(1, 4)))}
    # The square root's slope is infinite at a window of padding alone, unless a bias lifts it.
    bias = {"Bias": data((groups * per_group_out,))}
    inputs |= bias if activation == "sqrt" else dice.some(**bias)
    parsed = OPS[op].attributes(**attrs)
    plan = plan_convolution(shape, inputs["Filter"].shape, parsed)
    if op == "conv2d":
        return inputs | dice.some(ResidualData=data(parsed.from_nchw(plan.map_shape))), attrs
    extra = [dice.randrange(stride) for stride in attrs["strides"]]
    size = [cells + more for cells, more in zip(plan.image_shape[2:], extra, strict=True)]
    return inputs, attrs | dice.choice([{}, {"output_padding": extra}, {"output_size": size}])


def _pool(dice):
    shape, attrs = _window(dice, dice.randint(1, 3))
    attrs |= {"pooling_type": dice.choice(["max", "avg", "avg"]), "ksize": dice.pair(1, 5)}
    attrs |= {"exclusive": dice.flip(), "ceil_mode": dice.flip()}
    return {"X": normal(shape)}, attrs | dice.choice([{}, {}, {}, {}, {"adaptive": True}, {"global_pooling": True}])


def _table(dice, slot, height):
    """The row ids that a table holds, and the slot that names them if it is sparse."""
    if dice.random() < 0.7:
        return list(range(height)), {}
    rows = dice.sample(range(20), height)
    return rows, {f"{slot}.rows": given(rows)}


def _lookup(ids_end, dice):
    table, shape = dice.shape(2, 2), dice.shape(1, 3) + ids_end
    known, rows = _table(dice, "W", table[0])
    ids = given(np.reshape(dice.choices(known, k=math.prod(shape)), shape))
    return {"W": normal(table), "Ids": ids} | rows, {"padding_idx": dice.choice([-1, dice.choice(known)])}


def _sgd(dice):
    shape = dice.shape(1, 3)
    inputs = {"Param": normal(shape), "Grad": normal(shape), "LearningRate": uniform(dice.choice([(), (1,)]))}
    if dice.flip():
        known, rows = _table(dice, "Param", shape[0])
        targets = dice.choices(known, k=dice.randint(1, 6))
        inputs |= rows | {"Grad": normal((len(targets), *shape[1:])), "Grad.rows": given(targets)}
    return inputs, {}


def _attention(dice):
    batch, kv_heads, group, width, value_width = dice.shape(5, 5)
    queries, keys = dice.randint(2, 9), dice.randint(3, 9)
    scores = (batch % 2 + 1, kv_heads % 2 * group + group, queries, keys)
    of_keys = (scores[0], scores[1] // group, keys)
    inputs = {"Q": normal((*scores[:3], width)), "K": normal((*of_keys, width)), "V": normal((*of_keys, value_width))}
    causal = dice.choice(["none", "top_left", "bottom_right" if queries <= keys else "none"])
    shape = dice.with_ones(scores[dice.randint(0, 3) :])
    # No row is left without a key: the gradient of those has no single right value.
    window = dice.choice([0, dice.randint(2, 5)]) if causal != "none" and queries <= keys else 0
    is_seen = uniform(shape).changed(lambda values, _: (values < 0.7) | (np.arange(shape[-1]) == 0) | bool(window))
    inputs |= dice.choice([{}, {"Mask": is_seen.stored_as("bool")}, {"Mask": normal(shape).stored_as("float32")}])
    attrs = {"causal": causal, "window": window, "softcap": dice.choice([0, 0, dice.real(1, 4)])}
    return inputs, attrs | {"scale": dice.choice([None, dice.real(0.1, 0.6)])}


def _cross_entropy(dice):
    classes, tokens = dice.randint(2, 6), dice.shape(0, 3)
    ignored = dice.choice([-100, -1, 1])
    targets = [0, *dice.choices([*range(classes), ignored], k=math.prod(tokens) - 1)]
    inputs = {"X": normal((*tokens[:1], classes, *tokens[1:]), 2), "Target": given(np.reshape(targets, tokens))}
    attrs = {"ignore_index": ignored, "label_smoothing": dice.choice([0, dice.real(0, 1)])}
    attrs |= {"reduction": dice.choice(["mean", "sum", "none"]), "force_fp32_output": dice.flip()}
    return inputs | dice.some(Weight=uniform((classes,), 0.5, 2)), attrs


def _rope(dice):
    (batch, heads, length, pairs), copied = dice.shape(4, 4), dice.choice([0, 0, 3])
    positions = dice.some(Positions=integers(dice.choice([(length,), (batch, length)]), 0, 19))
    table = normal(dice.choice([(20, pairs), (20, pairs) if positions else (batch, length, pairs)]), 0.3)
    angles = dice.choice([{"Cos": table, "Sin": table}, {"Frequencies": uniform((pairs,))}, {}])
    attrs = {"interleaved": dice.flip(), "rotary_embedding_dim": 2 * pairs * bool(copied), "base": dice.real(2, 999)}
    return {"X": normal((batch, heads, length, 2 * pairs + copied))} | positions | angles, attrs


def _gated(op, dice):
    shape, attrs = dice.shape(1), {"approximate": dice.choice(["none", "tanh"])} if op == "geglu" else {}
    inputs = dice.choice([dict.fromkeys(("X", "Up"), normal(shape, 2)), {"X": normal((*shape[:-1], 2 * shape[-1]), 2)}])
    return inputs, attrs | {"gate_first": dice.flip()}


def _add_rms_norm(dice):
    shape = dice.shape(1)
    attrs = {
        "eps": dice.real(0.0001, 1),
        "offset": dice.choice([0, 1]),
        "casting_mode": dice.choice(["llama", "gemma"]),
    }
    return dict.fromkeys(("X", "Residual"), normal(shape)) | dice.some(Weight=normal(shape[-1:])), attrs


def _adamw(dice):
    shape = dice.shape()
    attrs = {name: dice.real(0.001, 0.5) for name in ("lr", "eps", "weight_decay")} | {"maximize": dice.flip()}
    attrs |= {"betas": [dice.real(0, 0.99), dice.real(0.5, 0.9999)], "step": dice.choice([1, 2, 7, 5000])}
    return dict.fromkeys(("Param", "Grad", "ExpAvg"), normal(shape)) | {"ExpAvgSq": uniform(shape)}, attrs


def _cumsum(dice):
    shape = dice.shape(1)
    return {"X": normal(shape)}, {"dim": dice.axis(shape)}


def _topk(dice):
    inputs, attrs = _cumsum(dice)
    k = dice.randint(1, inputs["X"].shape[attrs["dim"]])
    return inputs, attrs | {"k": k, "largest": dice.flip(), "sorted": dice.flip()}


def _channel_norm(op, dice):
    groups, size, cells = dice.randint(1, 3), dice.randint(2, 3), dice.shape(0, 3)
    vector, is_last = (groups * size,), dice.flip()
    shape = (dice.randint(3, 5), *((*cells, *vector) if is_last else (*vector, *cells)))
    inputs = {"X": normal(shape)} | dice.some(Weight=normal(vector), Bias=normal(vector))
    attrs = {"eps": dice.real(0.001, 1), "data_format": "NHWC" if is_last else "NCHW"}
    if op == "group_norm":
        return inputs, attrs | {"num_groups": groups}
    running = dice.choice([{}, {"RunningMean": normal(vector), "RunningVar": uniform(vector)}])
    return inputs | running, attrs | {"training": not running or dice.flip(), "momentum": dice.real(0, 1)}


def _draw(op):
    """An op that is new here fails every test of its random cases, unless X is all that it takes."""
    by_family = {"elementwise": _elementwise, "reduce": _reduce, "conv2d": partial(_convolution, op)}
    by_name = {
        "cast": _cast, "scale": _scale, "sum": _sum, "concat": _concat, "softmax": _softmax, "log_softmax": _softmax,
        "layer_norm": partial(_norm, ["Scale", "Bias"]), "rms_norm": partial(_norm, ["Scale"]),
        "matmul": _matmul, "mul": _mul, "fc": _fc, "pool2d": _pool, "sgd": _sgd,
        "lookup_table": partial(_lookup, (1,)), "lookup_table_v2": partial(_lookup, ()),
        "attention": _attention, "cross_entropy": _cross_entropy, "rope": _rope, "add_rms_norm": _add_rms_norm,
        "swiglu": partial(_gated, op), "geglu": partial(_gated, op), "adamw": _adamw, "cumsum": _cumsum, "topk": _topk,
        "narrow_cast": _narrow_cast, "quantize": _quantize, "dequantize": _dequantize, "scaled_matmul": _scaled_matmul,
        "batch_norm": partial(_channel_norm, op), "group_norm": partial(_channel_norm, op),
    }  # fmt: skip
    return by_name.get(op) or by_family.get(op.partition("_")[0]) or partial(_activation, op)


def _dtype(op, slot, dtype, dice):
    """Where an op takes any dtype, most operands still have the case's own."""
    return dtype if op.mixes_dtypes and dice.random() < 0.75 else dice.choice(slot_dtypes(input_slot(op, slot), dtype))


def _cases(op, dtype, dice, key):
    inputs, attrs = _draw(op.name)(dice)
    if isinstance(op, OfScaledMatrices):
        attrs["out_dtype"] = dtype = dtype if dice.flip() else dice.choice(CASE_DTYPES)
    specs = {
        slot: TensorSpec(dtype=data.dtype or _dtype(op, slot, dtype, dice), shape=data.shape)
        for slot, data in inputs.items()
    }
    sources = {slot: data.strided() if dice.random() < 0.2 else data for slot, data in inputs.items()}
    sources |= dict.fromkeys(upstream_slots(op), RANDOM_UPSTREAM)
    gradients = [None, *[differentiable(op, specs)] * op.has_gradient]
    return [fill(sign(op, op.attributes(**attrs), specs, dtype, grad), sources, key) for grad in gradients]


@cache
def random_cases(op, dtype="float32"):
    """Forward cases, each followed by its gradient case. An op with more attributes gets more."""
    dice, cases = Dice(f"{op}/{dtype}"), []
    wanted = 12 + 10 * len(OPS[op].attributes.model_fields) + 6 * len(OPS[op].inputs)
    for attempt in range(20 * wanted):
        try:
            cases.append(_cases(OPS[op], dtype, dice, f"{op}/{attempt}"))
        except InvalidInput:
            continue
        if len(cases) == wanted:
            return [case for pair in cases for case in pair]
    raise AssertionError(f"Too few of the random cases of {op} are valid.")


def in_float64(case):
    wide = {slot: array.astype(np.float64) if format_of(array) else array for slot, array in case.tensors.items()}
    return replace(case, tensors=wide)


def describe(case):
    return f"{case.op} {case.direction} { ({slot: array.shape for slot, array in case.tensors.items()}) } {case.attrs}"


def assert_is_reference(case, slot, got, tolerance=1e-11):
    """`got` came from float64 arithmetic on values near 1, so only that arithmetic's own error may part them."""
    assert got.shape == case.outputs[slot].shape, describe(case)
    reference = formula_of(case, slot).reference().reshape(got.shape)
    assert np.isfinite(reference).all(), describe(case)
    np.testing.assert_allclose(got, reference, rtol=tolerance, atol=tolerance, err_msg=f"{slot} of {describe(case)}")
