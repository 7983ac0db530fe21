"""Cases beyond the named ones, for each way in which the launch code can lay out its work."""

from bf16check.engine.cases.catalog import Check
from bf16check.engine.ops import OPS
from bf16check.engine.ops.recipes.generators import integers, normal
from bf16check.engine.ops.recipes.recipe import Recipe


def _cases():
    for op in ("softmax", "reduce_sum", "reduce_max"):
        # Teams within a warp, across warps, interleaved, and more items than a grid of the host card has threads.
        for shape in [(3, 70, 2), (2, 300, 5), (2, 9, 33), (1, 1100, 40), (5, 40000, 1), (17000, 2, 1), (0, 3, 2)]:
            yield op, {"X": shape}, {"axis": 1} if op == "softmax" else {"dim": [1]}
    yield "reduce_mean", {"X": (3, 4, 1, 5, 6)}, {"dim": [0, 2, 3]}
    yield "reduce_sum", {"X": (3, 0)}, {"dim": [1]}
    yield "reduce_sum", {"X": ()}, {}
    yield "elementwise_mul", {"X": (2, 1) * 6, "Y": (1, 2) * 6}, {}
    yield "elementwise_mul", {"X": (0, 3), "Y": (1, 3)}, {}
    yield "elementwise_sub", {"X": (), "Y": ()}, {}
    yield "scale", {"X": (0,), "ScaleTensor": ()}, {}
    yield "sum", {"X.0": (5,)}, {}
    yield "sum", {f"X.{number}": (5,) for number in range(5)}, {}
    yield "concat", {"X.0": (1, 3), "X.1": (1, 0), "X.2": (1, 16)}, {"axis": -1}
    yield "cast", {"X": (140001,)}, {"out_dtype": "float16"}
    yield "layer_norm", {"X": (0, 8), "Scale": (8,), "Bias": (8,)}, {}
    yield "layer_norm", {"X": (2, 3, 16), "Bias": (16,)}, {"begin_norm_axis": -1}
    yield "rms_norm", {"X": (1100, 24), "Scale": (24,)}, {}
    for flip_x in (False, True):
        for flip_y in (False, True):
            x, y = (4, 3)[:: -1 if flip_x else 1], (3, 5)[:: -1 if flip_y else 1]
            for x_batch, y_batch in [((2, 1), (3,)), ((), (2,)), ((2,), ()), ((0,), (1,))]:
                yield "matmul", {"X": x_batch + x, "Y": y_batch + y}, {"transpose_X": flip_x, "transpose_Y": flip_y}
    for x, y in [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((2, 0), (0, 3))]:
        yield "matmul", {"X": x, "Y": y}, {}
    yield "fc", {"Input": (0, 3), "W": (3, 4), "Bias": (4,)}, {"activation_type": "relu"}
    uneven = {"strides": [3, 2], "dilations": [2, 1], "paddings": [3, 0, 1, 2], "groups": 2, "data_format": "NHWC"}
    yield "conv2d", {"Input": (2, 9, 7, 140), "Filter": (4, 70, 2, 3), "Bias": (4,)}, uneven
    yield "conv2d", {"Input": (1, 1, 182, 182), "Filter": (1, 1, 2, 2)}, {}
    yield "conv2d", {"Input": (0, 1, 3, 3), "Filter": (1, 1, 2, 2)}, {}
    yield "conv2d_transpose", {"Input": (2, 3, 4, 140), "Filter": (140, 3, 2, 3)}, uneven | {"output_padding": [2, 1]}
    beyond_stride = {"dilations": [3, 3], "output_padding": [2, 1], "paddings": [1, 1]}
    yield "conv2d_transpose", {"Input": (1, 2, 3, 4), "Filter": (2, 3, 2, 2)}, beyond_stride
    for kind in ("max", "avg"):
        yield "pool2d", {"X": (2, 19, 23, 3)}, {"pooling_type": kind, "global_pooling": True, "data_format": "NHWC"}
        yield "pool2d", {"X": (1, 2, 3, 4)}, {"pooling_type": kind, "ksize": [5, 7], "adaptive": True}
        yield "pool2d", {"X": (1, 2, 9, 9)}, {"pooling_type": kind, "ksize": [2, 1], "strides": [3, 4]}


def layout_checks():
    checks = []
    for number, (name, shapes, attrs) in enumerate(_cases()):
        # Long sums of integers are exact, so the judge can tell a single lost term.
        data = normal if "softmax" in name or "norm" in name else integers
        recipe = Recipe(f"layout_{number}", "", {slot: data(shape) for slot, shape in shapes.items()}, attrs)
        directions = ("forward", "grad") if OPS[name].has_gradient else ("forward",)
        checks += [Check(OPS[name], recipe, "bfloat16", direction) for direction in directions]
    return checks
