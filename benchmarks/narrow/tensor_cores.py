"""mmasim's bit-level models of NVIDIA's tensor cores, as kernels of matmul and scaled_matmul. They are no cards."""

import os
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch

from bf16check.engine.backends.torch.tensors import to_tensor
from bf16check.engine.cases.catalog import select_checks
from bf16check.engine.floats.formats import numpy_dtype
from bf16check.engine.floats.nibbles import pack_nibbles
from bf16check.engine.floats.scaling import SCALINGS
from bf16check.engine.ops.geometry.products import plan_matmul
from bf16check.engine.verdict.judge import judge
from bf16check.engine.verdict.policy import Policy

_PTX = {"bfloat16": "bf16", "float16": "f16", "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2", "float4_e2m1fn": "e2m1"}
_MOST_PRODUCTS = 2**22


@cache
def _instruction(kind, architecture, name):
    # Importing it compiles a file with ninja, which pip has put beside this Python.
    with patch.dict(os.environ, PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])):
        from mmasim.nv_ptx import sim
    return getattr(sim, kind)(architecture, name)


def _padded(array, multiple):
    return np.pad(array.view(f"u{array.itemsize}"), ((0, 0), (0, -array.shape[1] % multiple))).view(array.dtype)


def _sums(instruction, x, y, scales=(), start=None):
    """Takes [M, K] and [N, K], and gives the float32 sums that the instruction makes of them."""
    left, right, *outer = (to_tensor(each, "cpu") for each in (x, y, *scales))
    total = torch.zeros(len(x), len(y)) if start is None else torch.from_numpy(start)
    return instruction(left, right.T, total, *(outer and (outer[0], outer[1].T))).numpy()


def matmul(architecture, case):
    """Gives None for a case that no one instruction of 16-bit operands serves."""
    x, y, attrs = case.tensors["X"], case.tensors["Y"], case.attrs
    if x.dtype != y.dtype or x.dtype.name not in _PTX or not x.size or not y.size:
        return None
    types = f"{_PTX[x.dtype.name]}.{_PTX[x.dtype.name]}"
    instruction = {
        "Ampere": lambda: _instruction("MMA", "Ampere", f"m16n8k16.f32.{types}.f32"),
        "Hopper": lambda: _instruction("WGMMA", "Hopper", f"m64n8k16.f32.{types}"),
        "Blackwell": lambda: _instruction("TCGen05MMA", "Blackwell", f"m64n8k16.kind::f16.f32.{types}"),
    }[architecture]()
    plan = plan_matmul(x.shape, y.shape, attrs.transpose_X, attrs.transpose_Y)
    x, y = x.reshape(plan.x_shape), y.reshape(plan.y_shape)
    x, y = x.mT if plan.transpose_x else x, y if plan.transpose_y else y.mT
    x, y = (np.broadcast_to(each, plan.batch + each.shape[-2:]).reshape(-1, *each.shape[-2:]) for each in (x, y))
    sums = [_sums(instruction, _padded(left, 16), _padded(right, 16)) for left, right in zip(x, y, strict=True)]
    return np.float32(attrs.alpha) * np.stack(sums)


def _spread(case, slot):
    """Gives the float32 scale of each element."""
    matrix, scaling = case.tensors[slot], SCALINGS[getattr(case.attrs, f"scaling_{slot}")]
    return np.broadcast_to(scaling.spread(case.tensors[f"Scale{slot}"].astype(np.float32), matrix.shape), matrix.shape)


def _block_scaled(case, types):
    """Blackwell applies the scales of MX and NVFP4 itself."""
    t, is_nvfp4, is_fp4 = case.tensors, case.attrs.scaling_X == "nvfp4", types == "e2m1.e2m1"
    if "e2m1" in types and not is_fp4:
        return None
    kind = (
        "k64.kind::mxf4nvf4.block16"
        if is_nvfp4
        else "k64.kind::mxf4.block32"
        if is_fp4
        else "k32.kind::mxf8f6f4.block32"
    )
    instruction = _instruction(
        "TCGen05MMABlockScale", "Blackwell", f"m128n8{kind}.f32.{types}.u{'e4m3' if is_nvfp4 else 'e8m0'}"
    )
    step, per_step = instruction.k, instruction.k // SCALINGS[case.attrs.scaling_X].width
    total, (x, y) = None, (_padded(t[slot], step) for slot in "XY")
    scales = [_padded(t[f"Scale{slot}"], per_step) for slot in "XY"]
    for number in range(x.shape[1] // step):
        operands = [each[:, number * step : (number + 1) * step] for each in (x, y)]
        operands = [pack_nibbles(each) for each in operands] if is_fp4 else operands
        total = _sums(
            instruction, *operands, [each[:, number * per_step : (number + 1) * per_step] for each in scales], total
        )
    return total * t["GlobalScaleX"] * t["GlobalScaleY"] if is_nvfp4 else total


def scaled_matmul(architecture, promotes, case):
    """With `promotes`, or with scales that change along K, each 128 terms are added to a float32 sum."""
    t, scalings = case.tensors, {case.attrs.scaling_X, case.attrs.scaling_Y}
    if not {t["X"].dtype.name, t["Y"].dtype.name} <= _PTX.keys():
        return None
    types = f"{_PTX[t['X'].dtype.name]}.{_PTX[t['Y'].dtype.name]}"
    if scalings & {"mx", "nvfp4"}:
        total = _block_scaled(case, types) if architecture == "Blackwell" else None
    else:
        instruction = {
            "Ada": lambda: _instruction("MMA", "Ada Lovelace", f"m16n8k32.f32.{types}.f32"),
            "Hopper": lambda: _instruction("WGMMA", "Hopper", f"m64n8k32.f32.{types}"),
            "Blackwell": lambda: _instruction("TCGen05MMA", "Blackwell", f"m64n8k32.kind::f8f6f4.f32.{types}"),
        }[architecture]()
        terms, x_scales, y_scales = t["X"].shape[1], _spread(case, "X"), _spread(case, "Y")
        run, total = 128 if promotes or scalings & {"group", "block"} else terms, np.float32(0)
        for start in range(0, terms, run):
            x, y = (_padded(t[slot][:, start : start + run], 32) for slot in "XY")
            total = total + _sums(instruction, x, y) * x_scales[:, start, None] * y_scales[None, :, start]
    return None if total is None else total + t.get("Bias", np.zeros(1)).astype(np.float32)


MODELS = {
    **{
        f"{each} matmul": ("matmul", lambda case, each=each: matmul(each, case), "float32")
        for each in ("Ampere", "Hopper", "Blackwell")
    },
    "Ada fp8": ("scaled_matmul", lambda case: scaled_matmul("Ada", False, case), "short"),
    "Hopper fp8": ("scaled_matmul", lambda case: scaled_matmul("Hopper", False, case), "short"),
    "Hopper fp8, promoted": ("scaled_matmul", lambda case: scaled_matmul("Hopper", True, case), "promoted"),
    "Blackwell fp8, MX and NVFP4": ("scaled_matmul", lambda case: scaled_matmul("Blackwell", False, case), "float32"),
}
"""By name: the op, the kernel, and the accumulator of its policy."""


def outputs_of(name, case):
    with np.errstate(all="ignore"):
        sums = MODELS[name][1](case)
        spec = case.outputs["Out"]
        return None if sums is None else {"Out": sums.reshape(spec.shape).astype(numpy_dtype(spec.dtype))}


def _is_too_large(check):
    shapes = {slot: spec.shape for slot, spec in check.signature.inputs.items()}
    return check.op.steps(shapes, check.signature.attrs) > _MOST_PRODUCTS or max(shapes["X"]) > 2**13


def score_models(names=tuple(MODELS)):
    """Runs the `standard` checks that are small enough for a simulation."""
    is_met = True
    for name in names:
        op, _, accumulator = MODELS[name]
        statuses, strict, too_large = Counter(), Counter(), 0
        for check in select_checks(op, "standard", direction="forward"):
            if check.recipe.layouts:
                continue  # A model has no memory to misread.
            if _is_too_large(check):
                too_large += 1
            elif outputs := outputs_of(name, case := check.case()):
                result = judge(case, outputs, Policy(accumulator=accumulator))
                statuses[result.status] += 1
                if result.status != "passed":
                    print(f"{name}: {check.name} is {result.status}: {result.reason}", flush=True)
                if accumulator != "float32" and (result := judge(case, outputs, Policy())).status == "failed":
                    strict[result.findings[0].cause if result.findings else "no finding"] += 1
        failures = f" Under float32 it fails with {dict(strict)}." if accumulator != "float32" else ""
        print(f"{name}, accumulator={accumulator}: {dict(statuses)}, and {too_large} too large.{failures}", flush=True)
        is_met &= set(statuses) == {"passed"}
    return is_met
