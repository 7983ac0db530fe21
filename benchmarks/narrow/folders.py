"""Model folders through the command: a large one for its memory, and a public one for `transformers` to load."""

import json
import os
import pty
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from benchmarks.timing import memory_mib, within
from bf16check.engine.floats.formats import BFLOAT16
from bf16check.engine.tensors.lazy import Checkpoint, LazyTensor
from bf16check.engine.tensors.safetensors import write_safetensors

_MOST_GROWTH_MIB = 256
_PUBLIC_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _make_model(folder, shards, rows):
    """Each shard is one matrix of 4,096 columns."""
    folder.mkdir()
    block = np.random.default_rng(0).standard_normal(128 * 4096, np.float32).astype(BFLOAT16.dtype)
    tensor = LazyTensor(BFLOAT16.dtype, (rows, 4096), lambda: (block for _ in range(rows // 128)))
    places = {f"layers.{number}.weight": f"model-{number}.safetensors" for number in range(shards)}
    for name, file in places.items():
        with (folder / file).open("wb") as stream:
            stream.writelines(write_safetensors(Checkpoint({name: tensor}))[1])
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    (folder / "config.json").write_text('{"dtype": "bfloat16"}')
    return folder


def _convert(source, out, to):
    """Runs the command on a terminal, and gives its peak memory in MiB, its seconds and what it showed."""
    terminal, other_end = pty.openpty()
    command = [sys.executable, "-m", "bf16check", "convert", source, "-o", out, "--to", to]
    start, shown, peak = time.perf_counter(), b"", 0
    with subprocess.Popen(command, stdout=other_end, stderr=other_end, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(other_end)
        with suppress(OSError):  # The terminal ends with an error.
            while text := os.read(terminal, 2**16):
                shown += text
                with suppress(TypeError):  # A process that has ended has no memory.
                    peak = max(peak, memory_mib(process.pid, "VmHWM"))
    os.close(terminal)
    assert process.returncode == 0, shown[-2000:]
    return peak, time.perf_counter() - start, shown.decode()


def convert_a_large_folder():
    are_met = []
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        idle, _, _ = _convert(_make_model(work / "tiny", 1, 128), work / "tiny out", "float16")
        _make_model(work / "bfloat16", 5, 2**17)
        for source, to in (("bfloat16", "float16"), ("bfloat16", "nvfp4"), ("nvfp4", "float8_e5m2")):
            peak, seconds, shown = _convert(work / source, work / to, to)
            percentages = {word for word in shown.replace("\x1b[", " ").split() if word.endswith("%")}
            print(f"5 GiB of bfloat16, from {source} to {to}: {seconds:.0f} s; the bar had {len(percentages)} steps")
            are_met += [within("Growth", peak - idle, _MOST_GROWTH_MIB, " MiB"), len(percentages) > 10]
    return all(are_met)


def convert_a_public_model():
    import torch
    from huggingface_hub import snapshot_download
    from transformers import AutoModelForCausalLM, AutoTokenizer

    source = snapshot_download(
        _PUBLIC_MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"], ignore_patterns="*/*"
    )
    with tempfile.TemporaryDirectory() as name:
        out = Path(name, "out")
        print(_convert(source, out, "float16")[2].rpartition("\x1b[2K")[2])
        ours, theirs = AutoModelForCausalLM.from_pretrained(out), AutoModelForCausalLM.from_pretrained(source).half()
        is_same = all(torch.equal(each, theirs.state_dict()[key]) for key, each in ours.state_dict().items())
        tokenizer = AutoTokenizer.from_pretrained(out)
        tokens = ours.generate(**tokenizer("The capital of France is", return_tensors="pt"), max_new_tokens=4)
    print(
        f"{_PUBLIC_MODEL} loads as {ours.dtype}, equals PyTorch's own cast: {is_same}. {tokenizer.decode(tokens[0])!r}"
    )
    return is_same and ours.dtype == torch.float16
