"""The suites on two workers, and how a case's cost grows with its size: `python -m benchmarks.suites`."""

import json
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.timing import ask, connect, in_turns, memory_mib, seconds, within
from bf16check.engine.backends import BACKENDS
from bf16check.engine.cases import cost
from bf16check.engine.cases.catalog import select_checks
from bf16check.engine.check import run_check
from bf16check.engine.custom.optest import prepare_test, run_test
from bf16check.engine.options import RunOptions
from tests.servers import children, running_server

WORKERS = 2


def run_all(server, names):
    with connect(server) as connection:
        for name in names:
            ask(connection, f"/v1/checks/{name}/run?gate=true", b"")


def suite_times():
    with running_server(workers=WORKERS) as server, ThreadPoolExecutor(WORKERS) as threads:
        run_all(server, ["relu.basic"])  # Waits out the start of the workers.
        for suite, target in (("smoke", 5), ("standard", 60), ("full", None)):
            names = [check.name for check in select_checks(suite=suite)]
            shares = [names[first::WORKERS] for first in range(WORKERS)]
            taken = seconds(lambda shares=shares: list(threads.map(partial(run_all, server), shares)))
            label = f"{suite}, {len(names)} checks over HTTP"
            yield within(label, taken, target, " s") if target else print(f"{label}: {taken:.1f} s") is None
        peak = max(memory_mib(pid, "VmHWM") for pid in children(server.process.pid))
        yield within("Peak memory of a worker", peak, 1024, " MiB")


def peak_bytes(action):
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def own_case(op, slots, rows):
    body = json.dumps({"inputs": {slot: {"shape": [rows, 4096], "low": 0.1} for slot in slots}})
    plan = prepare_test(op, body.encode(), cost.Limits(), returns_outputs=False)
    return partial(run_test, plan, BACKENDS["numpy"], RunOptions())


def growth():
    for op, slots in (
        ("softmax", "X"),
        ("elementwise_add", "XY"),
        ("elementwise_div", "XY"),
        ("elementwise_max", "XY"),
    ):
        small, large = own_case(op, slots, 256), own_case(op, slots, 2560)
        short, long = in_turns(5, partial(seconds, small), partial(seconds, large))
        yield within(f"{op}, 10× the elements, time", long / short, 12)
        yield within(f"{op}, 10× the elements, memory", peak_bytes(large) / peak_bytes(small), 12)


def estimates():
    """The limit on a case's memory is only as good as the estimate that it is held against."""
    large = [check for check in select_checks(dtype="float32") if "standard" not in check.suites]
    ratios = {
        check.name: peak_bytes(partial(run_check, check, BACKENDS["numpy"])) / cost.memory(check.signature, True)
        for check in large
    }
    worst = max(ratios, key=ratios.get)
    yield within(f"Peak memory over its estimate, at worst ({worst})", ratios[worst], 1)


if __name__ == "__main__":
    sys.exit(not all([*suite_times(), *growth(), *estimates()]))
