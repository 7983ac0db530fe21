"""Writes what reproduces a fault: a small bundle for bf16check, and the whole call with a script for PyTorch alone."""

import re
import shlex
from pathlib import Path

import torch
from torch.utils._pytree import tree_map_only

from ..comparing import Judge
from .judging import Verdict

_SCRIPT = '''"""Runs one call of {op} again, with PyTorch alone. It fails while the fault is there."""

from pathlib import Path

import torch

args, kwargs = torch.load(Path(__file__).with_suffix(".pt"))
returned = torch.ops.{op}(*args, **kwargs)
result = {result}
got = result[{index}].item()
expected, low, high = float("{expected!r}"), float("{low!r}"), float("{high!r}")
print(f"PyTorch {{torch.__version__}} gives {{got}} at {index}. In float64 it is {{expected}}.")
assert low <= got <= high or (got != got and expected != expected), f"A correct kernel gives from {{low}} to {{high}}."
'''


def save_fault(judge: Judge, verdict: Verdict, folder: Path) -> str:
    """Gives the commands that reproduce it. No file that is there is replaced."""
    call = verdict.part.whole
    name = re.sub(r"\W+", "_", str(call.op.overloadpacket))
    stem = next(path for n in range(1, 10**6) if not any(folder.glob(f"{(path := folder / f'{name}_{n}').name}.*")))
    commands = [judge.save(verdict.case, stem.with_suffix(".safetensors"))]
    outputs = zip(call.results, verdict.result.outputs, strict=False)
    # A bias over the whole output has no one element to show, and a custom op needs more than PyTorch.
    if (
        wrong := next(((place, each) for place, each in outputs if each.outside), None)
    ) and call.op.namespace == "aten":
        (place, output), returns = wrong, call.op._schema.returns
        is_one = len(returns) == 1 and isinstance(returns[0].type, torch.TensorType)
        result = "returned" if is_one else f"returned[{place}]"
        worst = output.worst[0]
        ends = {name: float(getattr(worst, name)) for name in ("expected", "low", "high")}
        torch.save(tree_map_only(torch.Tensor, torch.Tensor.detach, call.positional), stem.with_suffix(".pt"))
        script = stem.with_suffix(".py")
        script.write_text(_SCRIPT.format(op=call.op, result=result, index=tuple(worst.index), **ends), encoding="utf-8")
        commands.append(shlex.join(["python", str(script)]))
    return "; ".join(commands)
