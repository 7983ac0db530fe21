"""The judge against what a test does with PyTorch: `python -m benchmarks.judge`.

Such a test computes the float64 reference, rounds it to bfloat16, and has `assert_close` compare in bfloat16. The
outputs are PyTorch's own, computed in float32. Each side gets the same tensors and the same threads.
"""

import sys
from functools import partial

import torch

from benchmarks.timing import MIB, in_turns, memory_mib, settled_seconds, within
from bf16check import Client
from tests.servers import children, running_server

CASES = {
    "softmax of [1024, 4096]": ("softmax", {"X": (1024, 4096)}),
    "gelu of [1024, 4096]": ("gelu", {"X": (1024, 4096)}),
    "matmul of 1024³": ("matmul", {"X": (1024, 1024), "Y": (1024, 1024)}),
    "matmul of 64×576×49152": ("matmul", {"X": (64, 576), "Y": (576, 49152)}),
}
LARGE_CASES = {
    "softmax of [16384, 4096]": ("softmax", {"X": (16384, 4096)}),
    "matmul of 64×2048×128256": ("matmul", {"X": (64, 2048), "Y": (2048, 128256)}),
}
FUNCTIONS = {"softmax": lambda x: x.softmax(-1), "gelu": torch.nn.functional.gelu, "matmul": torch.matmul}
REPEATS = 9


def tensors_of(op, shapes):
    inputs = {slot: torch.randn(shape).bfloat16() for slot, shape in shapes.items()}
    return inputs, FUNCTIONS[op](*(each.float() for each in inputs.values())).bfloat16()


def as_tests_do_today(op, inputs, output):
    expected = FUNCTIONS[op](*(each.double() for each in inputs.values())).bfloat16()
    # The tolerance is wide only so that the comparison passes, as the judge does; it costs the same.
    torch.testing.assert_close(output, expected, rtol=1.6e-2, atol=1e-3)


def judged(client, op, inputs, output):
    result = client.verify_op(op, inputs, {"Out": output})
    assert result.status == "passed", result.reason


def speed():
    with running_server(workers=1) as server, Client() as here, Client(server.url) as remote:
        for label, (op, shapes) in CASES.items():
            case = (op, *tensors_of(op, shapes))
            actions = [as_tests_do_today, partial(judged, here), partial(judged, remote)]
            floor, local, over_http = in_turns(REPEATS, *(partial(settled_seconds, each, *case) for each in actions))
            print(f"{label}: PyTorch takes {floor * 1e3:.0f} ms")
            yield within(f"{label} in process", local / floor, 1.5)
            yield within(f"{label} over HTTP", over_http / floor, 3)


def memory():
    for label, (op, shapes) in (CASES | LARGE_CASES).items():
        inputs, output = tensors_of(op, shapes)
        size = sum(each.nbytes for each in (*inputs.values(), output)) / MIB
        with running_server(workers=1) as server, Client(server.url) as remote:
            judged(remote, op, inputs, output)
            peak = sum(memory_mib(pid, "VmHWM") for pid in (server.process.pid, *children(server.process.pid)))
        label = f"Peak memory of server and worker for {label}, a bundle of {size:.0f} MiB"
        yield within(label, peak, round(4 * size + 256), " MiB")


if __name__ == "__main__":
    torch.manual_seed(0)
    sys.exit(not all([*speed(), *memory()]))
