"""The names of dtypes, suites and directions. A request is validated with these, and so needs no NumPy."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

_DTYPE_ALIASES = {
    **{"bf16": "bfloat16", "fp16": "float16", "fp32": "float32", "fp64": "float64"},
    **{name: f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")},
    **{"e4m3": "float8_e4m3fn", "e8m0": "float8_e8m0fnu", "float8_e8m0": "float8_e8m0fnu"},
    **{"e2m3": "float6_e2m3fn", "e3m2": "float6_e3m2fn", "e2m1": "float4_e2m1fn"},
}


def canonical_name(name: object) -> object:
    """Reads `BF16` as `bfloat16`, and so on. What is no string is left for the validator to refuse."""
    return _DTYPE_ALIASES.get(name.lower(), name.lower()) if isinstance(name, str) else name


ElementNames = Literal[
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz",
    "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn",
]  # fmt: skip
"""The narrow formats that hold data. float8_e8m0fnu holds only scales."""
FloatNames = Literal["bfloat16", "float16", "float32", "float64", ElementNames, "float8_e8m0fnu"]
CaseDtype = Annotated[Literal["bfloat16", "float16", "float32"], BeforeValidator(canonical_name)]
Direction = Literal["forward", "grad"]
Suite = Literal["smoke", "standard", "full", "huge"]
