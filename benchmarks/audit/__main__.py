"""Scores audits on planted faults, and on two public language models, which it downloads."""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks.audit.models import Vision, made, train
from benchmarks.audit.planted import FAULTS, blamed
from benchmarks.audit.public_models import GPT2, SMOL, step_in_a_new_process
from benchmarks.timing import within
from bf16check.testing import audit


def score_planted():
    right = 0
    for fault in FAULTS:
        found = blamed(fault)
        if found == {(fault.op, fault.module, fault.phase)}:
            right += 1
        else:
            print(f"MISSED {fault.name}, in {fault.op} of {fault.module}: blamed {found or 'nothing'}", flush=True)
    print(f"Blamed on the right op and module, and nothing else: {right} of {len(FAULTS)} (target: all)")
    return right == len(FAULTS)


def _is_covered(name, report):
    print(f"\n{name}\n{report!r}\n")
    without = 100 * (1 - report.coverage.with_a_rule / report.coverage.calls)
    return within("Calls without a rule", without, 1, "%") and report.passed


def _are_confirmed(folder):
    """Each saved script must fail on its own assertion, with PyTorch alone."""
    runs = [
        subprocess.run([sys.executable, each], capture_output=True, text=True) for each in Path(folder).glob("*.py")
    ]
    confirmed = sum("A correct kernel gives" in each.stderr for each in runs)
    print(f"Faults that PyTorch alone shows: {confirmed} of {len(runs)}")
    return confirmed == len(runs)


def score_models():
    with TemporaryDirectory() as folder:
        return _score_models(folder) & _are_confirmed(folder)


def _score_models(folder):
    model = made(Vision)
    with audit(allow_known_faults=True, save=folder) as report:
        train(model)
    are_met = [_is_covered("A small convolutional net", report)]
    are_met.append(_is_covered(GPT2, step_in_a_new_process(GPT2, torch.bfloat16, folder)[2]))
    audited, peak, report = step_in_a_new_process(SMOL, torch.bfloat16, folder)
    are_met.append(_is_covered(SMOL, report))
    plain, plain_peak, _ = step_in_a_new_process(SMOL, torch.bfloat16)
    wide = step_in_a_new_process(SMOL, torch.float32)[0]
    print(f"Its step takes {wide:.1f} s in float32, {plain:.1f} s in bfloat16, and {audited:.1f} s under audit")
    are_met.append(within("The audited step, against the step in float32", audited / wide, 3))
    print(f"What the audit adds, against the step in float32: {(audited - plain) / wide:.2f}×")
    are_met.append(within("Memory that the audit adds", (peak - plain_peak) / 1024, 1, " GiB"))
    return all(are_met)


PARTS = {"planted": score_planted, "models": score_models}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    only = parser.parse_args().only
    are_met = [score() for name, score in PARTS.items() if only in (None, name)]
    return int(not all(are_met))


if __name__ == "__main__":
    sys.exit(main())
