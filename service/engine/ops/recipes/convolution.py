"""The named cases of conv2d and conv2d_transpose."""

from collections.abc import Iterator
from typing import Any, get_args

from ...tensors.specs import Shape
from ..geometry.convolution import FusedActivation
from .generators import NON_FINITE, Data, constant, integers, magnitudes, normal, subnormals, uniform
from .recipe import FORWARD, GRADIENT, HALVES, WIDE_RANGE, Recipe, non_finite_upstream

Table = list[tuple[str, str, dict[str, Data], dict[str, Any]]]
_PADDED = {"paddings": [1, 1]}


def _pair(x: Data, weights: Data) -> dict[str, Data]:
    return {"Input": x, "Filter": weights}


def _uniform(x: Shape, weights: Shape) -> dict[str, Data]:
    return _pair(uniform(x), uniform(weights))


def _integers(x: Shape, weights: Shape) -> dict[str, Data]:
    return _pair(integers(x), integers(weights))


def _shared_recipes(is_transposed: bool) -> Iterator[Recipe]:
    def weights(channels_in: int, channels_out: int, *window: int) -> Shape:
        return (channels_in, channels_out, *window) if is_transposed else (channels_out, channels_in, *window)

    basic, fp32_output = _uniform((2, 3, 5, 5), weights(3, 6, 3, 3)), {"force_fp32_output": True}
    yield Recipe("fp32_output", "A float32 output keeps what 16 bits round away.", basic, fp32_output, dtypes=HALVES)
    for slot in ("Input", "Filter"):
        yield Recipe(f"{slot.lower()}_only", f"The gradient of {slot} alone.", basic, directions=GRADIENT, grad=(slot,))
    exact: Table = [
        (
            "exact_integers",
            "Sums of 4,608 exact terms: truncation or a lost term shows.",
            _integers((1, 512, 4, 4), weights(512, 17, 3, 3)),
            _PADDED,
        ),
        (
            "many_positions",
            "The filter's gradient sums over 4,000 positions.",
            _integers((4, 3, 33, 33), weights(3, 5, 3, 3)),
            _PADDED,
        ),
        (
            "odd_channels",
            "Channels and widths past the last whole vector.",
            _integers((1, 17, 7, 33), weights(17, 9, 3, 3)),
            {},
        ),
        ("depthwise", "One group for each channel.", _integers((2, 9, 7, 7), (9, 1, 3, 3)), _PADDED | {"groups": 9}),
        (
            "batch_16",
            "The batch size at which libraries change algorithm.",
            _integers((16, 4, 8, 8), weights(4, 4, 3, 3)),
            _PADDED,
        ),
    ]
    for name, description, inputs, attrs in exact:
        yield Recipe(name, description, inputs, attrs, upstream=integers(()))
    short = _pair(normal((2, 3, 9, 9)), normal(weights(3, 8, 1, 1)))
    yield Recipe("short_products", "Three terms with full mantissas: TF32 shows.", short)
    square = normal(weights(5, 5, 3, 3))
    yield Recipe("strided", "An input transposed in memory.", _pair(normal((2, 5, 5, 5)).strided(), square), _PADDED)
    cube = _pair(normal((2, 5, 5, 5)), square) | {"Bias": normal((5,))}
    yield Recipe("nhwc_cube", "NHWC with equal sizes, where NCHW fits too.", cube, _PADDED | {"data_format": "NHWC"})
    wide = _pair(magnitudes((1, 2, 5, 5), 17, 24), magnitudes(weights(2, 3, 2, 2), -30, -20))
    yield Recipe("wide_range", "Operands beyond float16's range both ways.", wide, dtypes=WIDE_RANGE)
    spoilt = _pair(normal((2, 2, 9, 9)).with_values(NON_FINITE, 67), normal(weights(2, 3, 2, 2)))
    yield Recipe("non_finite", "NaN and infinities reach their own windows alone.", spoilt, _PADDED, directions=FORWARD)
    yield Recipe("relu_non_finite", "A fused relu keeps NaN.", spoilt, {"fuse_activation": "relu"}, directions=FORWARD)
    yield non_finite_upstream(_pair(normal((2, 2, 9, 9)), normal(weights(2, 3, 2, 2))), every=157)
    tiny = _pair(subnormals((1, 2, 5, 5)), normal(weights(2, 3, 2, 2), 2**10))
    yield Recipe("subnormals", "Subnormal inputs with normal products.", tiny, directions=FORWARD)
    sides = {"paddings": [0, 1, 2, 3]}
    yield Recipe("four_paddings", "Another padding on each side.", _uniform((1, 3, 6, 7), weights(3, 2, 3, 3)), sides)


def conv2d_recipes() -> Iterator[Recipe]:
    basic = _uniform((2, 3, 5, 5), (6, 3, 3, 3))
    yield Recipe("basic", "A 3×3 filter on a small image.", basic, suite="smoke")
    signed = _pair(normal((2, 3, 7, 7), mean=0.5), normal((6, 3, 2, 2), 0.5)) | {"Bias": normal((6,))}
    fused = signed | {"ResidualData": normal((2, 6, 6, 6))}
    float32_weights = basic | {
        "Filter": basic["Filter"].stored_as("float32"),
        "Bias": uniform((6,)).stored_as("float32"),
    }
    table: Table = [
        ("padding", "One cell of padding.", basic, _PADDED),
        ("stride", "Stride 2, with padding.", _uniform((2, 3, 6, 6), (6, 3, 3, 3)), _PADDED | {"strides": [2, 2]}),
        ("groups", "Three groups.", _uniform((2, 3, 5, 5), (6, 1, 3, 3)), {"groups": 3}),
        ("dilation", "Dilation 2.", _uniform((2, 3, 10, 10), (6, 3, 3, 3)), {"dilations": [2, 2]}),
        ("pointwise", "A 1×1 filter.", _uniform((2, 3, 5, 5), (6, 3, 1, 1)), {}),
        ("unequal_strides", "Strides 2 and 3.", _uniform((1, 6, 12, 12), (15, 6, 3, 3)), {"strides": [2, 3]}),
        (
            "asymmetric",
            "Height and width differ in everything.",
            _uniform((2, 3, 8, 7), (4, 3, 4, 3)),
            {"strides": [2, 1], "dilations": [1, 2], "paddings": [1, 3, 2, 1]},
        ),
        (
            "same",
            "SAME puts the odd cell last, and resets the dilation.",
            _uniform((2, 3, 6, 7), (4, 3, 3, 2)),
            {"padding_algorithm": "SAME", "strides": [2, 1], "dilations": [2, 2]},
        ),
        ("valid", "VALID ignores the paddings.", basic, _PADDED | {"padding_algorithm": "VALID"}),
        ("nhwc", "Channels last.", _uniform((2, 5, 7, 3), (6, 3, 3, 3)), {"data_format": "NHWC"}),
        ("bias", "A bias for each channel.", signed, {}),
        ("float32_weights", "A float32 Filter and Bias.", float32_weights, {}),
        ("residual", "A bias and a residual.", fused, {}),
    ]
    for name, description, inputs, attrs in table:
        yield Recipe(name, description, inputs, attrs)
    for activation in get_args(FusedActivation)[1:]:
        inputs = basic | {"Bias": uniform((6,))} if activation == "sqrt" else fused
        attrs = {"fuse_activation": activation, "fuse_alpha": 0.2, "fuse_beta": 1.5}
        yield Recipe(f"fused_{activation}", f"The sums first, then {activation}.", inputs, attrs, upstream=uniform(()))
    yield from _shared_recipes(is_transposed=False)
    layer = _pair(normal((2, 64, 56, 56)), normal((64, 64, 3, 3), 2**-4))
    yield Recipe("resnet", "A 3×3 layer of ResNet's first stage.", layer, _PADDED, "full")
    stem = _pair(normal((1, 3, 224, 224)), normal((64, 3, 7, 7), 2**-3))
    yield Recipe("resnet_stem", "ResNet's 7×7 stem.", stem, {"strides": [2, 2], "paddings": [3, 3]}, "full")


def transposed_recipes() -> Iterator[Recipe]:
    basic = _pair(uniform((2, 3, 5, 5)), uniform((3, 6, 3, 3)).stored_as("float32"))
    yield Recipe("basic", "A float32 3×3 filter on a small map.", basic, suite="smoke")
    plain, stride = _uniform((2, 3, 5, 5), (3, 6, 3, 3)), {"strides": [2, 2]}
    signed = _pair(normal((2, 3, 5, 5)), normal((3, 6, 3, 3), 0.5)) | {"Bias": normal((6,))}
    table: Table = [
        ("bias", "A float32 bias for each channel.", basic | {"Bias": uniform((6,)).stored_as("float32")}, {}),
        ("fused_relu", "The bias, then relu.", signed, {"fuse_activation": "relu"}),
        ("padding", "One cell of padding, which crops the output.", plain, _PADDED),
        ("stride", "Stride 2, with padding.", plain, _PADDED | stride),
        ("asymmetric_padding", "Unequal paddings left and right.", plain, {"paddings": [0, 0, 1, 2]}),
        ("same", "SAME: 5 cells with stride 2 give 9.", plain, stride | {"padding_algorithm": "SAME"}),
        ("valid", "VALID ignores the paddings.", plain, _PADDED | {"padding_algorithm": "VALID"}),
        ("nhwc", "Channels last.", _uniform((2, 5, 7, 3), (3, 6, 3, 3)), {"data_format": "NHWC"}),
        ("groups", "Two groups.", _uniform((2, 4, 5, 5), (4, 3, 3, 3)), {"groups": 2}),
        ("output_size", "A stated output size.", plain, _PADDED | stride | {"output_size": [10, 9]}),
        ("output_padding", "An extra row at the end.", plain, _PADDED | stride | {"output_padding": [1, 0]}),
        (
            "asymmetric",
            "Height and width differ in everything.",
            _uniform((4, 3, 8, 7), (3, 6, 4, 3)),
            {"strides": [2, 1], "dilations": [1, 2], "paddings": [1, 3, 2, 1]},
        ),
    ]
    for name, description, inputs, attrs in table:
        yield Recipe(name, description, inputs, attrs)
    ones = _pair(constant((1, 1, 32, 32), 1), constant((1, 1, 32, 32), 1))
    yield Recipe("overlap", "Up to 1,024 windows overlap: a bfloat16 overlap-add stalls.", ones, directions=FORWARD)
    yield from _shared_recipes(is_transposed=True)
    decoder = _pair(normal((2, 128, 28, 28)), normal((128, 64, 4, 4), 2**-4))
    yield Recipe("decoder", "A decoder layer that doubles the size.", decoder, _PADDED | stride, "full")
