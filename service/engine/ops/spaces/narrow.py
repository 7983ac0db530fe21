"""The spaces of narrow_cast, quantize, dequantize and scaled_matmul."""

from typing import NamedTuple

from ...floats.formats import E2M1, E2M3, E3M2, E4M3FN, E4M3FNUZ, E5M2, E5M2FNUZ, FloatFormat
from ...floats.scaling import SCALINGS
from ...tensors.specs import Shape
from .narrow_values import DEQUANTIZE_DESIGNS, PRODUCT_DESIGNS, QUANTIZE_DESIGNS
from .space import BOTH, Outline, Point, Size, Space
from .values import everywhere, signed


class Scheme(NamedTuple):
    elements: FloatFormat
    scaling: str

    def slots(self, matrix: str, shape: Shape, suffix: str = "") -> tuple[dict[str, Shape], dict[str, str]]:
        """Gives the shapes and the dtypes of a matrix and its scales."""
        scaling = SCALINGS[self.scaling]
        shapes = {matrix: shape, f"Scale{suffix}": scaling.scale_shape(shape)}
        shapes |= {f"GlobalScale{suffix}": (1, 1)} if scaling.has_global_scale else {}
        dtypes = {matrix: self.elements.name, f"Scale{suffix}": scaling.scale_format.name}
        return shapes, {slot: name for slot, name in dtypes.items() if name not in ("float32", _DEFAULTS.get(slot))}


_DEFAULTS = dict.fromkeys("XY", E4M3FN.name)

SCHEMES = {
    **{name: Scheme(E4M3FN, name) for name in ("row", "tensor", "group", "block")},
    "mxfp8": Scheme(E4M3FN, "mx"),
    "mxfp4": Scheme(E2M1, "mx"),
    "nvfp4": Scheme(E2M1, "nvfp4"),
}
"""The usual ones. A kernel serves one or a few, so the names of their checks begin with these."""
RARE_SCHEMES = {
    **{f"{scaling}_e5m2": Scheme(E5M2, scaling) for scaling in ("tensor", "row")},
    **{f"{scaling}_e4m3fnuz": Scheme(E4M3FNUZ, scaling) for scaling in ("tensor", "row", "group", "block")},
    "tensor_e5m2fnuz": Scheme(E5M2FNUZ, "tensor"),
    "mxfp8_e5m2": Scheme(E5M2, "mx"),
    "mxfp6_e2m3": Scheme(E2M3, "mx"),
    "mxfp6_e3m2": Scheme(E3M2, "mx"),
}
_ANY = SCHEMES | RARE_SCHEMES

PAIRS = {name: (scheme, scheme) for name, scheme in SCHEMES.items() if name != "block"} | {
    "block": (SCHEMES["group"], SCHEMES["block"])
}
"""Of scaled_matmul: the schemes of X and of Y."""
RARE_PAIRS = {
    "row_by_tensor": (SCHEMES["row"], SCHEMES["tensor"]),
    "tensor_by_row": (SCHEMES["tensor"], SCHEMES["row"]),
    "tensor_e5m2": (_ANY["tensor_e5m2"], SCHEMES["tensor"]),
    "row_e5m2": (SCHEMES["row"], _ANY["row_e5m2"]),
    **{name: (_ANY[name], _ANY[name]) for name in ("tensor_e4m3fnuz", "row_e4m3fnuz")},
    "block_e4m3fnuz": (_ANY["group_e4m3fnuz"], _ANY["block_e4m3fnuz"]),
    "block_by_block": (SCHEMES["block"], SCHEMES["block"]),
    "mxfp8_by_mxfp4": (SCHEMES["mxfp8"], SCHEMES["mxfp4"]),
    "mxfp6": (_ANY["mxfp6_e3m2"], _ANY["mxfp6_e2m3"]),
}

_LENGTHS = (1, 16, 33, 129, 1025, 4096, 8193, 65537)
_MATRIX = (
    Size("columns", 130, _LENGTHS, aligned=128, few=32, long=1030),
    Size("rows", 5, (1, 128, 129, 65537), aligned=8, few=2, long=260),
)
_MATRIX_SCENES = {
    "one_row": {"rows": 1, "columns": 4096},
    "aligned": {"rows": 256, "columns": 256},
    "ragged": {"rows": 131, "columns": 298},
    "half_block": {"rows": 4, "columns": 192},
    "narrow": {"rows": 259, "columns": 6},
    "wide": {"rows": 3, "columns": 16_418},
}
_HUGE_MATRIX = {"rows": 2**21 + 1031, "columns": 1024}


def _length(point: Point, name: str, *schemes: Scheme) -> int:
    """4-bit elements come in pairs."""
    return int(point[name] + (point[name] % 2 if any(each.elements is E2M1 for each in schemes) else 0))


def _scenes(schemes: list[str], scenes: dict[str, dict[str, int]]) -> dict[str, Point]:
    return {f"{scheme}_{name}": {"scheme": scheme, **sizes} for scheme in schemes for name, sizes in scenes.items()}


def quantize_outline(point: Point) -> Outline:
    scheme = _ANY[point["scheme"]]
    attrs = {"out_dtype": scheme.elements.name, "scaling": scheme.scaling}
    attrs |= {"scale_rule": point["scale_rule"]} if scheme.scaling == "mx" and "scale_rule" in point else {}
    return Outline({"X": (point["rows"], _length(point, "columns", scheme))}, attrs)


def dequantize_outline(point: Point) -> Outline:
    scheme = _ANY[point["scheme"]]
    shapes, dtypes = scheme.slots("X", (point["rows"], _length(point, "columns", scheme)))
    return Outline(shapes, {"scaling": scheme.scaling, "out_dtype": point["dtype"]}, dtypes)


def scaled_matmul_outline(point: Point) -> Outline:
    left, right = (PAIRS | RARE_PAIRS)[point["scheme"]]
    terms = _length(point, "terms", left, right)
    x_shapes, x_dtypes = left.slots("X", (point["rows"], terms), "X")
    y_shapes, y_dtypes = right.slots("Y", (point["columns"], terms), "Y")
    bias: dict[str, Shape] = {"Bias": (point["columns"],)} if point.get("bias") else {}
    attrs = {"scaling_X": left.scaling, "scaling_Y": right.scaling, "out_dtype": point["dtype"]}
    return Outline(x_shapes | y_shapes | bias, attrs, x_dtypes | y_dtypes)


def quantize_space() -> Space:
    return Space(
        _MATRIX,
        {"scheme": tuple(SCHEMES), "scale_rule": ("floor",)},
        quantize_outline,
        QUANTIZE_DESIGNS,
        scenes=_scenes(list(SCHEMES), _MATRIX_SCENES),
        huge=_HUGE_MATRIX,
        further={"scheme": tuple(RARE_SCHEMES), "scale_rule": ("ceil", "rceil", "even")},
    )


def dequantize_space() -> Space:
    return Space(
        _MATRIX,
        {"scheme": tuple(SCHEMES)},
        dequantize_outline,
        DEQUANTIZE_DESIGNS,
        scenes=_scenes(list(SCHEMES), _MATRIX_SCENES),
        huge=_HUGE_MATRIX,
        further={"scheme": tuple(RARE_SCHEMES)},
    )


def scaled_matmul_space() -> Space:
    sizes = (
        Size("terms", 130, _LENGTHS[:-1], aligned=128, few=32, long=1030, most=2**17),
        Size("rows", 5, (1, 17, 129, 4097), aligned=16, few=2),
        Size("columns", 7, (1, 17, 129, 4097), aligned=16, few=2),
    )
    scenes = {
        "one_row": {"rows": 1, "columns": 64, "terms": 2048},
        "aligned": {"rows": 256, "columns": 256, "terms": 256},
        "ragged": {"rows": 67, "columns": 261, "terms": 298},
        "half_block": {"rows": 16, "columns": 16, "terms": 448},
        "short": {"rows": 131, "columns": 3, "terms": 6},
        "long": {"rows": 4, "columns": 6, "terms": 7200},
    }
    return Space(
        sizes,
        {"scheme": tuple(PAIRS), "bias": BOTH},
        scaled_matmul_outline,
        PRODUCT_DESIGNS,
        scenes=_scenes(list(PAIRS), scenes),
        batched={"rows": 517, "columns": 64, "terms": 256},
        huge={"rows": 2**23 + 1031, "columns": 16, "terms": 256},
        further={"scheme": tuple(RARE_PAIRS)},
    )


def narrow_cast_space() -> Space:
    def outline(point: Point) -> Outline:
        narrow = point["format"]
        shapes = {"X": (point["rows"], point["columns"] + (point["columns"] % 2 if narrow == E2M1.name else 0))}
        if point["widens"]:
            return Outline(shapes, {"out_dtype": point["dtype"]}, {"X": narrow})
        return Outline(shapes, {"out_dtype": narrow, "saturate": True})

    return Space(
        (Size("columns", 130, _LENGTHS, aligned=128, few=32), Size("rows", 3, aligned=8, few=1)),
        {"format": (E4M3FN.name, E5M2.name, E2M1.name), "widens": BOTH},
        outline,
        {"marked": lambda shapes, _: everywhere(shapes, signed(0.5, 6))},
        huge=_HUGE_MATRIX,
        further={"format": (E4M3FNUZ.name, E5M2FNUZ.name, E2M3.name, E3M2.name)},
    )
