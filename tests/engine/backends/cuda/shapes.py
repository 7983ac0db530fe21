"""Cases beyond the named ones, for each way in which the launch code can lay out its work."""

from bf16check.engine.cases.catalog import Check
from bf16check.engine.ops import OPS
from bf16check.engine.ops.recipes.generators import Data, integers, normal, uniform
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
    yield from _scans()
    yield from _channel_norms()
    yield from _transformer()


def _scans():
    # Teams within a warp, interleaved, over several rounds, and with no work.
    for shape in [(3, 70, 2), (2, 9, 33), (1, 1100, 40), (3, 9001, 1), (300, 1, 1), (0, 3, 2)]:
        yield "cumsum", {"X": shape}, {"dim": 1}
        yield "topk", {"X": shape}, {"dim": 1, "k": min(shape[1], 37), "largest": shape[0] != 2}
    yield "topk", {"X": (2, 5)}, {"k": 0}


def _channel_norms():
    for data_format in ("NCHW", "NHWC"):
        for shape in [(3, 6, 6), (1, 6, 300, 6), (700, 6)]:
            inputs = {"X": shape, "Weight": (6,), "Bias": (6,)}
            yield "batch_norm", inputs, {"data_format": data_format, "training": True}
            yield "group_norm", inputs, {"data_format": data_format, "num_groups": 2}
    yield "group_norm", {"X": (0, 4, 3), "Weight": (4,)}, {"num_groups": 2}
    yield "batch_norm", {"X": (0, 4), "RunningMean": (4,), "RunningVar": uniform((4,), 1, 2), "Bias": (4,)}, {}


def _transformer():
    def heads(queries, keys, width=8, value_width=8, batches=2):
        return {"Q": (batches, 6, queries, width), "K": (batches, 2, keys, width), "V": (batches, 2, keys, value_width)}

    # Several slabs of columns, a band that skips tiles on both sides, and a mask along each axis alone.
    yield "attention", heads(13, 35, width=300, value_width=129, batches=1), {"causal": "top_left"}
    yield "attention", heads(70, 150, width=3, value_width=5), {"causal": "bottom_right", "window": 34}
    for mask in [(2, 1, 1, 1), (6, 1, 1), (5, 1), (9,)]:
        yield "attention", heads(5, 9) | {"Mask": normal(mask).stored_as("float32")}, {"softcap": 2}
    yield "attention", heads(0, 3), {}
    for shape, reduction in [((2, 70, 33), "mean"), ((3, 5000), "none"), ((7,), "sum"), ((0, 3), "sum")]:
        targets = integers(shape[:1] + shape[2:] if len(shape) > 1 else (), 0, 2).stored_as("int32")
        yield "cross_entropy", {"X": shape, "Target": targets}, {"reduction": reduction, "label_smoothing": 0.1}
    positions = integers((1, 5), -(2**20), 2**20).stored_as("int64")
    yield "rope", {"X": (2, 3, 5, 7), "Positions": positions}, {"rotary_embedding_dim": 4}
    yield "swiglu", {"X": (2,)}, {"gate_first": False}
    yield "geglu", {"X": (), "Up": ()}, {}
    yield "add_rms_norm", {"X": (0, 8), "Residual": (0, 8), "Weight": (8,)}, {"offset": 1}


def layout_check(name, shapes, attrs=None, direction="forward", title="layout"):
    # Long sums of integers are exact, so the judge can tell a single lost term.
    data = normal if any(part in name for part in ("softmax", "norm", "attention", "entropy")) else integers
    inputs = {slot: each if isinstance(each, Data) else data(each) for slot, each in shapes.items()}
    return Check(OPS[name], Recipe(title, "", inputs, attrs or {}), "bfloat16", direction)


def layout_checks():
    return [
        layout_check(name, shapes, attrs, direction, f"layout_{number}")
        for number, (name, shapes, attrs) in enumerate(_cases())
        for direction in (("forward", "grad") if OPS[name].has_gradient else ("forward",))
    ]
