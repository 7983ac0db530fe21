"""Cases as users upload them: random tensors, from tiny to model size."""

import zlib
from collections.abc import Iterator

import numpy as np

from bf16check.engine.cases.case import Case
from bf16check.engine.cases.catalog import fill
from bf16check.engine.cases.signatures import differentiable, sign
from bf16check.engine.floats.formats import numpy_dtype
from bf16check.engine.ops import OPS
from bf16check.engine.tensors.specs import Direction, TensorSpec

LONGEST_SUM = 16384

DISTRIBUTIONS = {
    "normal": lambda random, shape: random.standard_normal(shape),
    "uniform": lambda random, shape: random.random(shape),
    "normal*0.02": lambda random, shape: 0.02 * random.standard_normal(shape),
    "uniform±10": lambda random, shape: random.uniform(-10, 10, shape),
    "normal*30": lambda random, shape: 30 * random.standard_normal(shape),
}
LARGE_ELEMENTS, DISTRIBUTIONS_WHEN_LARGE = 2**15, 2


def _shapes(slots, *cases):
    """Each case is its shapes, in the order of `slots`, and then its attributes."""
    return [(dict(zip(slots.split(), shapes, strict=False)), attrs) for *shapes, attrs in cases]


_POINTWISE = _shapes("X", ((1,), {}), ((3, 5), {}), ((37, 129), {}), ((32, 4096), {}))
_BINARY = _shapes("X Y", ((1,), (1,), {}), ((7, 33), (7, 33), {}), ((4, 9, 5), (5,), {}), ((LONGEST_SUM, 8), (8,), {}))
_REDUCE = _shapes(
    "X", ((3,), {}), ((5, 77), {"dim": [1]}), ((768, 96), {}), ((8, LONGEST_SUM), {"dim": [1]}),
    ((128, 128), {"reduce_all": True}),
)  # fmt: skip
_SOFTMAX = _shapes("X", ((1, 2), {}), ((9, 33, 4), {"axis": 1}), ((2, 4, 128, 128), {}), ((8, LONGEST_SUM), {}))
_NORM_SHAPES = [((rows, n), (n,), (n,), {}) for rows, n in ((1, 2), (5, 33), (32, 4096), (4, LONGEST_SUM), (4096, 16))]
_PRODUCT_SHAPES = [
    ((m, k), (k, n), (n,), {}) for m, k, n in ((1, 1, 1), (3, 5, 2), (17, 65, 9), (32, 768, 256), (8, LONGEST_SUM, 8))
]
_LONG_PRODUCTS = [((32, k), (k, 32), {}) for k in (4096, 14336)]
_LOOKUP = [
    ({"W": (height, width), "Ids": (ids, 1)}, {})
    for height, width, ids in ((3, 2, 5), (512, 256, 512), (2, 8, LONGEST_SUM))
]

SHAPES = {
    "scale": [(shapes, {"scale": 0.125**0.5, "bias": 0.3}) for shapes, _ in _POINTWISE],
    "gelu": _POINTWISE + [(shapes, {"approximate": True}) for shapes, _ in _POINTWISE],
    **dict.fromkeys([op for op in OPS if op.startswith("elementwise")], _BINARY),
    **dict.fromkeys(("sum", "concat"), _shapes("X.0 X.1 X.2", (*[(2, 3)] * 3, {}), (*[(32, 1024)] * 3, {}))),
    **dict.fromkeys(("reduce_sum", "reduce_mean", "reduce_max"), _REDUCE),
    **dict.fromkeys(("softmax", "log_softmax"), _SOFTMAX),
    "layer_norm": _shapes("X Scale Bias", *_NORM_SHAPES),
    "rms_norm": _shapes("X Scale", *_NORM_SHAPES),
    "matmul": _shapes(
        "X Y", *_PRODUCT_SHAPES, *_LONG_PRODUCTS, ((4, 64, 64), (4, 64, 64), {"transpose_Y": True, "alpha": 0.125})
    ),
    "mul": _shapes("X Y", *_PRODUCT_SHAPES),
    "fc": _shapes("Input W Bias", *_PRODUCT_SHAPES, ((16, 768), (768, 64), (64,), {"activation_type": "gelu"})),
    "conv2d": _shapes(
        "Input Filter Bias",
        ((1, 1, 3, 3), (1, 1, 2, 2), {}),
        ((2, 4, 9, 7), (6, 2, 3, 3), (6,), {"groups": 2, "strides": [2, 1], "fuse_activation": "relu"}),
        ((2, 64, 14, 14), (64, 64, 3, 3), (64,), {"paddings": [1, 1]}),
        ((1, 1024, 5, 5), (4, 1024, 4, 4), {}),
    ),
    "conv2d_transpose": _shapes(
        "Input Filter Bias",
        ((1, 2, 3, 3), (2, 1, 2, 2), {}),
        ((2, 64, 8, 8), (64, 32, 4, 4), (32,), {"strides": [2, 2], "paddings": [1, 1]}),
    ),
    "pool2d": [
        ({"X": shape}, {"pooling_type": kind, **attrs})
        for kind in ("max", "avg")
        for shape, attrs in (
            ((1, 1, 3, 3), {"ksize": [2, 2]}),
            ((2, 32, 28, 28), {"ksize": [3, 3], "strides": [2, 2], "paddings": [1, 1]}),
            ((1, 4, 128, 128), {"global_pooling": True}),
        )
    ],
    **dict.fromkeys(("lookup_table", "lookup_table_v2"), _LOOKUP),
    "sgd": _shapes("Param Grad LearningRate", ((3,), (3,), (1,), {}), ((128, 768), (128, 768), (1,), {})),
}


def _case(op, dtype, direction, shapes, attrs, draw, random) -> Case:
    dtypes = {"Ids": "int64"}
    if op.name == "cast":
        dtypes, attrs = {"X": "float32"}, {"out_dtype": dtype}
    specs = {slot: TensorSpec(dtype=dtypes.get(slot, dtype), shape=shape) for slot, shape in shapes.items()}
    signature = sign(
        op,
        op.attributes.parse(attrs, "attribute"),
        specs,
        dtype,
        differentiable(op, specs) if direction == "grad" else None,
    )
    tensors = {}
    for slot, spec in signature.inputs.items():
        values = random.integers(shapes["W"][0], size=spec.shape) if slot == "Ids" else draw(random, spec.shape)
        tensors[slot] = np.asarray(np.abs(values) if op.name == "sqrt" else values).astype(numpy_dtype(spec.dtype))
    return fill(signature, tensors, "")


def uploads(op: str, dtype: str, direction: Direction, seed: int) -> Iterator[tuple[str, Case]]:
    """No sum has more than `LONGEST_SUM` terms."""
    for shapes, attrs in SHAPES.get(op, _POINTWISE):
        is_large = max(map(np.prod, shapes.values())) >= LARGE_ELEMENTS
        for name in list(DISTRIBUTIONS)[: DISTRIBUTIONS_WHEN_LARGE if is_large else None]:
            label = f"{op} {dtype} {direction} {name} {shapes} {attrs or ''}".strip()
            random = np.random.default_rng([seed, zlib.crc32(label.encode())])
            yield label, _case(OPS[op], dtype, direction, shapes, attrs, DISTRIBUTIONS[name], random)
