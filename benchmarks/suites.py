"""The time of the suites and of `Client.check`, and how a case's cost grows: `python -m benchmarks.suites`."""

import json
import statistics
import sys
import time
import tracemalloc
from functools import partial, wraps

from benchmarks.tiled import FAULTS
from benchmarks.timing import in_turns, memory_mib, seconds, within
from bf16check import Client
from bf16check.engine.backends import BACKENDS
from bf16check.engine.cases import cost
from bf16check.engine.cases.catalog import select_checks
from bf16check.engine.check import run_check
from bf16check.engine.custom.optest import prepare_test, run_test
from bf16check.engine.options import RunOptions
from tests.servers import children, running_server

WORKERS = 2


def suite_times():
    with running_server(workers=WORKERS) as server, Client(server.url) as client:
        client.run("relu.basic")  # Waits out the start of the workers.
        for suite, target in (("smoke", 5), ("standard", 180)):
            started = time.perf_counter()
            run = client.start_run(suite=suite, backends="numpy", require="single")
            while not (run := client.get_run(run, "none")).is_finished:
                time.sleep(0.2)
            label = f"{suite} on numpy, {run.progress.total} checks, {run.status}"
            yield within(label, time.perf_counter() - started, target, " s") and run.status == "passed"
        peak = max(memory_mib(pid, "VmHWM") for pid in children(server.process.pid))
        yield within("Peak memory of a worker", peak, 1024, " MiB")


def seconds_beyond_the_kernel(kernel, op, dtype, direction):
    spent = []

    @wraps(kernel)
    def timed(*tensors, **attrs):
        started = time.perf_counter()
        outputs = kernel(*tensors, **attrs)
        spent.append(time.perf_counter() - started)
        return outputs

    check = partial(Client().check, timed, op, dtype=dtype, direction=direction, acknowledge=True)
    return seconds(check) - sum(spent)


def client_times():
    """On every op and direction that has a correct tiled kernel, and for the slowest three in the other dtypes too."""
    kernels = {(fault.op, fault.direction): fault.correct for fault in FAULTS}
    times = {}
    for dtype, count in (("bfloat16", None), ("float16", 3), ("float32", 3)):
        for op, direction in sorted(kernels, key=lambda key: -times.get((*key, "bfloat16"), 0))[:count]:
            times[op, direction, dtype] = seconds_beyond_the_kernel(kernels[op, direction], op, dtype, direction)
    print(f"Client.check beyond the kernel's time, median of {len(times)}: {statistics.median(times.values()):.1f} s")
    worst = max(times, key=times.get)
    yield within(f"The same at worst ({' '.join(worst)})", times[worst], 15, " s")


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
    sys.exit(not all([*suite_times(), *client_times(), *growth(), *estimates()]))
