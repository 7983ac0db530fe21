"""The named cases of matmul, mul and fc."""

from collections.abc import Iterator

from ...tensors.specs import Shape
from .generators import (
    EDGE_LENGTHS,
    NON_FINITE,
    Data,
    cancelling,
    constant,
    integers,
    magnitudes,
    normal,
    subnormals,
    uniform,
)
from .recipe import FORWARD, GRADIENT, HALVES, WIDE_RANGE, Recipe, non_finite_upstream


def _pair(x: Data, y: Data) -> dict[str, Data]:
    return {"X": x, "Y": y}


def _designed_recipes(left_slot: str, right_slot: str) -> Iterator[Recipe]:
    def pair(left: Data, right: Data) -> dict[str, Data]:
        return {left_slot: left, right_slot: right}

    whole = integers(())
    for name, description, left, right in [
        (
            "exact_integers",
            "K = 4,099 exact terms: truncation or a lost term shows.",
            integers((24, 4099)),
            integers((4099, 24)),
        ),
        ("many_rows", "The right operand's gradient sums 4,099 rows.", integers((4099, 9)), integers((9, 9))),
        ("many_columns", "The left operand's gradient sums 4,099 columns.", integers((9, 9)), integers((9, 4099))),
        (
            "split_k",
            "Halves of K that cancel: a rounded partial sum loses the rest.",
            cancelling((32, 256)),
            constant((256, 3), 1),
        ),
        (
            "last_term",
            "A large last term, past the last whole tile.",
            integers((9, 1027)).with_last(120),
            integers((1027, 9), 1, 8),
        ),
        *(
            (
                f"length_{n}",
                "M, N and K past the last whole tile.",
                integers((n, n), 1, 15),
                integers((n, n), -7, 15),
            )
            for n in EDGE_LENGTHS
        ),
    ]:
        yield Recipe(
            name, description, pair(left, right), upstream=integers((), 1, 8) if left.shape == (1, 1) else whole
        )
    ones = pair(constant((2, 4096), 1), constant((4096, 2), 1))
    yield Recipe("ones", "Sums of 4,096 ones: a bfloat16 accumulator stalls at 256.", ones, directions=FORWARD)
    yield Recipe("short_products", "K = 3 with full mantissas: TF32 shows.", pair(normal((33, 3)), normal((3, 33))))
    yield Recipe(
        "strided",
        "Both operands transposed in memory.",
        pair(normal((19, 19)).strided(), normal((19, 19)).strided()),
    )
    wide = pair(magnitudes((17, 9), 17, 24), magnitudes((9, 17), -30, -20))
    yield Recipe("wide_range", "Operands beyond float16's range both ways.", wide, dtypes=WIDE_RANGE)
    spoilt = pair(normal((24, 9)).with_values(NON_FINITE, 31), normal((9, 11)).with_values([0], 7))
    yield Recipe("non_finite", "NaN and infinities reach their own rows, even times zero.", spoilt, directions=FORWARD)
    yield non_finite_upstream(pair(normal((24, 9)), normal((9, 11))), every=71)
    spoilt = pair(normal((11, 9)).with_values([0], 4), normal((9, 24)).with_values(NON_FINITE, 31))
    yield Recipe("zero_times_infinity", "A zero is multiplied, not skipped.", spoilt, directions=FORWARD)
    tiny = pair(subnormals((17, 9)), normal((9, 17), 2**10))
    yield Recipe("subnormals", "Subnormal inputs with normal products.", tiny, directions=FORWARD)
    model = pair(normal((128, 4160)), normal((4160, 512), 2**-6))
    yield Recipe("large", "A projection with K = 4,160.", model, suite="full")


def matmul_recipes() -> Iterator[Recipe]:
    def pair(left: Shape, right: Shape) -> dict[str, Data]:
        return _pair(uniform(left), uniform(right))

    basic = pair((12, 9), (9, 12))
    yield Recipe("basic", "Two small matrices.", basic, suite="smoke")
    x, y = {"transpose_X": True}, {"transpose_Y": True}
    yield Recipe("transpose_x", "X is transposed.", pair((9, 12), (9, 12)), x)
    yield Recipe("transpose_y", "Y is transposed.", pair((12, 9), (12, 9)), y)
    yield Recipe("transpose_both", "Both are transposed.", pair((9, 12), (12, 9)), x | y)
    yield Recipe("transpose_square", "Square operands, where an ignored transpose fits.", pair((9, 9), (9, 9)), y)
    yield Recipe("transpose_x_square", "A square X, where an ignored transpose fits.", pair((9, 9), (9, 7)), x)
    large = _pair(uniform((9, 64), 32, 64), uniform((64, 9), 32, 64))
    yield Recipe("small_alpha", "A product beyond float16, which alpha brings back.", large, {"alpha": 2**-6})
    yield Recipe("batched", "A batch of 17, times 2.", pair((17, 2, 3), (17, 3, 2)), {"alpha": 2})
    yield Recipe("alpha", "An alpha that no 16-bit format holds.", pair((12, 9), (9, 12)), {"alpha": 0.3})
    yield Recipe("broadcast", "Each operand repeats along a batch axis.", pair((3, 1, 5, 7), (4, 7, 6)))
    yield Recipe("vector", "A matrix times a vector.", pair((13, 37), (37,)))
    yield Recipe("dot", "Two vectors, to a 0-d result.", pair((37,), (37,)))
    for slot in "XY":
        name, description = f"{slot.lower()}_only", f"The gradient of {slot} alone."
        yield Recipe(name, description, basic, directions=GRADIENT, grad=(slot,))
    description = "A float32 output keeps what 16 bits would round away."
    yield Recipe("fp32_output", description, basic, {"force_fp32_output": True}, dtypes=HALVES)
    yield from _designed_recipes("X", "Y")
    heads = _pair(normal((8, 256, 64)), normal((8, 256, 64)))
    yield Recipe("attention", "Attention scores of eight heads.", heads, y | {"alpha": 0.125}, "full")


def mul_recipes() -> Iterator[Recipe]:
    yield Recipe("basic", "Two small matrices.", _pair(uniform((20, 5)), uniform((5, 21))), suite="smoke")
    flattened = _pair(uniform((3, 4, 2, 9)), uniform((3, 6, 1, 2, 3)))
    splits = {"x_num_col_dims": 2, "y_num_col_dims": 2}
    yield Recipe("flattened", "Both operands are flattened at their second axis.", flattened, splits)
    yield from _designed_recipes("X", "Y")


def fc_recipes() -> Iterator[Recipe]:
    def with_float32_weights(m: int, k: int, n: int) -> dict[str, Data]:
        return {
            "Input": uniform((m, k)),
            "W": uniform((k, n)).stored_as("float32"),
            "Bias": uniform((n,)).stored_as("float32"),
        }

    yield Recipe("basic", "Two rows, with float32 W and Bias.", with_float32_weights(2, 60, 48), suite="smoke")
    yield Recipe("one_row", "One row, with float32 W and Bias.", with_float32_weights(1, 90, 15))
    signed = {"Input": normal((33, 8)), "W": normal((8, 33), 0.5), "Bias": normal((33,))}
    yield Recipe("bias", "A square output, where a bias on the wrong axis fits.", signed)
    for activation in ("relu", "gelu", "gelu_tanh"):
        yield Recipe(activation, f"The bias, then {activation}.", signed, {"activation_type": activation})
    spoilt = signed | {"Input": normal((33, 8)).with_values(NON_FINITE, 31)}
    yield Recipe("relu_non_finite", "A fused relu keeps NaN.", spoilt, {"activation_type": "relu"}, directions=FORWARD)
    deep = {"Input": integers((9, 4099), -2, 2), "W": integers((4099, 9), -2, 2), "Bias": integers((9,), 50, 99)}
    yield Recipe("bias_long", "K = 4,099, split or not, takes the bias once.", deep, directions=FORWARD)
    yield Recipe("fp32_output", "A float32 output.", signed, {"force_fp32_output": True}, dtypes=HALVES)
    tokens = signed | {"Input": normal((2, 5, 2, 4))}
    yield Recipe("flattened", "Input is flattened at its third axis.", tokens, {"in_num_col_dims": 2})
    tall = {"Input": integers((4099, 5)), "W": integers((5, 9)), "Bias": integers((9,))}
    description = "The bias's gradient sums 4,099 rows."
    yield Recipe("bias_many_rows", description, tall, directions=GRADIENT, grad=("Bias",), upstream=integers((), 0, 8))
    yield from _designed_recipes("Input", "W")
