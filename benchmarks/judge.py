"""The judge against a float64 reference and `assert_close` in PyTorch: `python -m benchmarks.judge`.

The outputs are PyTorch's own, in bfloat16. Each side gets the same tensors and the same threads.
"""

import sys
from functools import partial

import torch

from benchmarks.timing import MIB, in_turns, memory_mib, seconds, within
from bf16check import Client
from tests.servers import children, running_server

OPS = {
    "softmax": (lambda x: x.softmax(-1), {"X": (1024, 4096)}),
    "gelu": (torch.nn.functional.gelu, {"X": (1024, 4096)}),
    "matmul": (torch.matmul, {"X": (1024, 1024), "Y": (1024, 1024)}),
}


def tensors_of(function, shapes):
    inputs = {slot: torch.randn(shape).bfloat16() for slot, shape in shapes.items()}
    return inputs, function(*(each.float() for each in inputs.values())).bfloat16()


def as_tests_do_today(function, inputs, output):
    expected = function(*(each.double() for each in inputs.values()))
    # The tolerance is wide only so that the comparison passes, as the judge does; it costs the same.
    torch.testing.assert_close(output.double(), expected, rtol=1.6e-2, atol=1e-3)


def judged(client, op, inputs, output):
    result = client.verify_op(op, inputs, {"Out": output})
    assert result.status == "passed", result.reason


def speed():
    with running_server(workers=1) as server, Client() as here, Client(server.url) as remote:
        for op, (function, shapes) in OPS.items():
            inputs, output = tensors_of(function, shapes)
            actions = [partial(as_tests_do_today, function), partial(judged, here, op), partial(judged, remote, op)]
            floor, local, over_http = in_turns(
                15, *(partial(seconds, partial(each, inputs, output)) for each in actions)
            )
            print(f"{op}: PyTorch takes {floor * 1e3:.0f} ms")
            yield within(f"{op} in process", local / floor, 3)
            yield within(f"{op} over HTTP", over_http / floor, 5)


def memory():
    inputs, output = tensors_of(OPS["softmax"][0], {"X": (16384, 4096)})
    size = 2 * output.nbytes / MIB
    with running_server(workers=1) as server, Client(server.url) as remote:
        judged(remote, "softmax", inputs, output)
        peak = sum(memory_mib(pid, "VmHWM") for pid in (server.process.pid, *children(server.process.pid)))
    yield within(
        f"Peak memory of server and worker for a {size:.0f} MiB softmax bundle, {peak:.0f} MiB", peak / size, 4
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    sys.exit(not all([*speed(), *memory()]))
