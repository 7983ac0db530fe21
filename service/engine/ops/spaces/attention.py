"""The space of attention."""

from typing import Any

from ...tensors.specs import Shape
from .attention_values import DESIGNS
from .space import Outline, Point, Size, Space

_KEYS = (1, 2, 16, 17, 32, 33, 64, 65, 128, 129, 255, 256, 257, 512, 513, 1024, 1025, 2049, 4096, 4097, 8193)
_QUERIES = (1, 2, 4, 8, 16, 17, 32, 33, 64, 65, 128, 129, 256, 257, 513, 1025, 4097)
_WIDTHS = (8, 16, 32, 40, 72, 80, 96, 112, 128, 160, 192, 256)
_MASKS = ("", "boolean", "additive", "padding", "per_head")


def _outline(point: Point) -> Outline:
    batches, kv_heads, width = point["batches"], point["heads"], point["width"]
    heads, queries, keys = kv_heads * point["group"], point["queries"], point["keys"]
    if point["lengths"] == "equal":
        queries = keys = max(queries, keys)
    elif point["causal"] == "bottom_right" and queries > keys and point["lengths"] != "empty_rows":
        queries, keys = keys, queries
    value_width = {"same": width, "half": max(width // 2, 1), "double": 2 * width}[point["value_width"]]
    shapes: dict[str, Shape] = {
        "Q": (batches, heads, queries, width),
        "K": (batches, kv_heads, keys, width),
        "V": (batches, kv_heads, keys, value_width),
    }
    if mask := point["mask"]:
        leading = {"boolean": (), "additive": (batches, 1), "padding": (batches, 1), "per_head": (batches, heads)}[mask]
        shapes["Mask"] = (*leading, 1 if mask == "padding" else queries, keys)
    dtypes = {"Mask": point["dtype"]} if mask in ("additive", "per_head") else {}
    # Past the last key, a window that is aligned at the top would see none.
    window = point["window"] if point["causal"] != "none" and queries <= keys else 0
    attrs = {"causal": point["causal"], "window": window, "scale": point["scale"], "softcap": point["softcap"]}
    # One key has the weight 1 whatever it scores, so the gradients of Q and K are nothing but cancellation.
    has_one_key = keys == 1 or (queries == 1 and point["causal"] == "top_left") or (keys == 2 and mask)
    return Outline(shapes, attrs, dtypes, grad=("V",) if has_one_key else None)


def _causal(length: int, **point: object) -> Point:
    return {"queries": length, "keys": length, "causal": "top_left", **point}


def attention_space() -> Space:
    sizes = (
        Size("keys", 67, _KEYS, aligned=64, long=391),
        Size("queries", 35, _QUERIES, aligned=32, few=8, long=133, paired=(1,)),
        Size("width", 64, _WIDTHS, paired=(128,), most=1024),
        Size("group", 1, (2, 3, 7, 8, 16, 32), paired=(4,), most=256),
        Size("heads", 1, (3, 8, 33), paired=(2,), most=2**17),
        Size("batches", 1, (3, 17, 65), paired=(2,), most=2**17),
    )
    options = {
        "causal": ("none", "top_left", "bottom_right"),
        "lengths": ("unequal", "equal"),
        "mask": _MASKS,
        "window": (0, 21),
        "scale": (None, 0.3),
        "softcap": (0, 4),
        "value_width": ("same", "half", "double"),
    }
    chunk = {"causal": "bottom_right"}
    decoding: dict[str, Any] = {"queries": 1, "keys": 300, "batches": 2, "heads": 2, "group": 4}
    scenes: dict[str, Point] = {
        **{f"causal_{length}": _causal(length) for length in (16, 17, 64, 65, 128, 129, 256, 257, 513)},
        **{f"causal_width_{width}": _causal(133, width=width) for width in (80, 96, 128, 192, 256)},
        **{f"window_{window}": _causal(300, window=window) for window in (2, 64, 128, 129)},
        **{f"chunk_{n}_of_{m}": chunk | {"queries": n, "keys": m} for n, m in ((4, 130), (64, 256), (129, 1029))},
        "window_of_1024": chunk | {"queries": 40, "keys": 2100, "window": 1024},
        "grouped_batches": _causal(70, batches=3, heads=2, group=3),
        "decoding_heads": chunk | {"queries": 1, "keys": 1031, "heads": 2, "group": 8},
        **{f"decoding_group_{n}": decoding | {"group": n} for n in (3, 7, 12, 17, 24, 40)},
        "decoding_window": chunk | {"queries": 1, "keys": 1031, "group": 8, "window": 300},
        "decoding_padded": {"queries": 1, "keys": 600, "batches": 2, "group": 8, "mask": "padding"},
    }
    return Space(
        sizes,
        options,
        _outline,
        DESIGNS,
        rare=("softcap", "value_width", "window"),
        scenes=scenes,
        paths={"decoding": decoding},
        stacked=({"batches": 2, "heads": 2, "queries": 9, "keys": 19}, {"group": 2, "queries": 9, "mask": "per_head"}),
        batched={"batches": 130, "queries": 1, "keys": 67, "group": 2},
        huge={"batches": 2**22 + 4099, "queries": 8, "keys": 8},
        further={"window": (2, 64, 129), "softcap": (30,), "lengths": ("empty_rows",)},
    )
