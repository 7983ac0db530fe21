import argparse
import json
import statistics
import sys
import warnings
from fnmatch import fnmatch
from pathlib import Path

import torch

from benchmarks.outside import tasks, trials

FORMS = ("eager", "float32", "compiled")
COMPILED = 40


def records(options):
    listed = [*tasks.kernelbench(options.kernelbench), *tasks.transformers(options.transformers)]
    sample = {listed[number * len(listed) // COMPILED + 3][0] for number in range(COMPILED)}
    for name, load in listed:
        forms = [form for form in FORMS if form in options.parts and (form != "compiled" or name in sample)]
        if not any(fnmatch(name, glob) for glob in options.select) or not (forms or "mutants" in options.parts):
            continue
        torch.manual_seed(options.seed)
        task = load()
        found = list(trials.correct(task, forms))
        if "mutants" in options.parts and not any(each["status"] == "refused" for each in found):
            torch.manual_seed(options.seed)
            found += trials.faulty(task, f"{name}/{options.seed}")
        yield from ({"task": name, **each} for each in found)


def share(label, chosen, holds, target):
    count = sum(map(holds, chosen))
    is_met = count >= target * len(chosen)
    print(f"{label}: {count} of {len(chosen)} (target {target:.0%}){'' if is_met else '  MISSED'}")
    return is_met


def is_no_false_alarm(record):
    return record["status"] not in ("failed", "error") or record.get("is_pytorchs_fault", False)


def summarise(found):
    judged = [each for each in found if each["status"] != "refused"]
    print(f"\n{'':18}{'kernels':>8}{'failed':>8}{'inconclusive':>14}{'assert_close':>14}{'allclose':>10}{'seconds':>9}")
    for kind in dict.fromkeys(each["kind"] for each in judged):
        row = [each for each in judged if each["kind"] == kind]
        failed, open_ = (sum(each["status"] == status for each in row) for status in ("failed", "inconclusive"))
        close, allclose = (sum(each[rival] for each in row) for rival in ("assert_close", "allclose"))
        median = statistics.median(each["seconds"] for each in row)
        print(f"{kind:18}{len(row):8}{failed:8}{open_:14}{close:14}{allclose:10}{median:9.1f}")
    correct, faulty = ([each for each in judged if (each["kind"] in FORMS) == wanted] for wanted in (True, False))
    return [
        share("Traced", [each for each in found if each["kind"] == "eager"], lambda r: r["status"] != "refused", 0.95),
        share("Conclusive", correct, lambda record: record["status"] in ("passed", "failed"), 0.95),
        share("No false alarm", correct, is_no_false_alarm, 1),
        share("Mutants failed", faulty, lambda record: record["status"] == "failed", 0.97),
    ]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.outside")
    parser.add_argument("kernelbench", type=Path, help="a checkout of ScalingIntelligence/KernelBench")
    parser.add_argument("transformers", type=Path, help="a folder that `pip install --target` has put transformers in")
    parser.add_argument("--parts", nargs="+", choices=[*FORMS, "mutants"], default=[*FORMS, "mutants"])
    parser.add_argument("--select", nargs="+", default=["*"], help="globs of tasks, such as 'level1/2?_*'")
    parser.add_argument("--seed", type=int, default=0, help="of the examples, the parameters and the mutants")
    options, found = parser.parse_args(), []
    warnings.simplefilter("ignore")
    for record in records(options):
        print(json.dumps(record), flush=True)
        found.append(record)
    return not all(summarise(found))


if __name__ == "__main__":
    sys.exit(main())
