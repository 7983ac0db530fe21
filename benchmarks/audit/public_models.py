"""One training step of a public language model, which is downloaded."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext

import torch

from benchmarks.timing import memory_mib, seconds
from bf16check.testing import audit

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"
TEXT = "A sum that is kept in sixteen bits stops growing once its terms fall below half a step of the total. " * 4


def _step(name, dtype, folder=None):
    """Gives the seconds and the peak memory of a first training step on 64 tokens. With a folder, it is audited."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype).train()
    ids = AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids[:, :64]
    optimiser = torch.optim.AdamW(model.parameters())

    def step():
        model(ids, labels=ids).loss.backward()
        optimiser.step()

    with audit(allow_known_faults=True, save=folder) if folder else nullcontext() as report:
        taken = seconds(step)
    return taken, memory_mib(os.getpid(), "VmHWM"), report


def step_in_a_new_process(*arguments):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_step, *arguments).result()
