"""Conversion against its floors, measured in turns in one run: `python -m benchmarks.conversion [PART...]`.

The parts are `memory`, `wire`, `text` and `checkpoint`. The last needs the `torch` and `bench` extras.
Server memory is read from /proc, so it needs Linux.
"""

import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np

from benchmarks.timing import MIB, ask, connect, in_turns, memory_mib, seconds
from bf16check.engine.floats.formats import BFLOAT16
from bf16check.engine.floats.rounding import Rounder
from tests.servers import running_server

RAW_FLOAT32 = "/v1/convert?format=raw&from=float32"
SERVE_WITH_DRAIN = (sys.executable, "-m", "benchmarks.conversion", "serve-with-drain")


def random_floats(size):
    return np.random.default_rng(0).standard_normal(size // 4, np.float32)


def in_memory():
    values = random_floats(64 * MIB)
    for mode in ("nearest_even", "toward_zero", "nearest_away", "stochastic"):
        ours, theirs = in_turns(
            21,
            lambda mode=mode: seconds(lambda: Rounder(BFLOAT16, mode).round(values)),
            lambda: seconds(lambda: values.astype(BFLOAT16.dtype)),
        )
        print(f"In process, 64 MiB, {mode}: {ours * 1e3:.1f} ms, {ours / theirs:.2f}× ml_dtypes' nearest-even")


def serve_with_drain(port):
    """The same application, with a route that only drains the upload and answers half as many bytes."""
    import uvicorn
    from fastapi import Request
    from fastapi.responses import StreamingResponse

    from bf16check.api.app import create_app
    from bf16check.settings import load_settings

    app, zeros = create_app(load_settings()), memoryview(bytes(2 * MIB))

    @app.post("/drain")
    async def drain(request: Request):
        size = sum([len(chunk) async for chunk in request.stream()]) // 2

        async def chunks():
            for start in range(0, size, len(zeros)):
                yield zeros[: size - start]

        return StreamingResponse(chunks(), headers={"Content-Length": str(size)})

    uvicorn.run(app, port=port)


def post(server, path, file, times=1, keep=None):
    """Seconds to send `file` that many times over and to read the answer. The client is as cheap as it can be."""
    buffer = memoryview(bytearray(MIB))
    with connect(server) as connection, file.open("rb") as upload:
        start = time.perf_counter()
        connection.request("POST", path, headers={"Content-Length": str(file.stat().st_size * times)})
        for _ in range(times):
            upload.seek(0)
            connection.sock.sendfile(upload)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        while received := response.readinto(buffer):
            if keep:
                keep.write(buffer[:received])
        assert response.length == 0, "The answer broke off."
        elapsed = time.perf_counter() - start
    while any(Path(server.data_dir).glob("spool/*")):  # Its removal must not slow the next measurement.
        time.sleep(0.01)
    return elapsed


def health_meanwhile(server, action):
    done = Event()

    def poll():
        waits = []
        with connect(server) as connection:
            while not done.wait(0.005):
                waits.append(seconds(lambda: ask(connection, "/healthz")))
        return waits

    with ThreadPoolExecutor() as pool:
        polling = pool.submit(poll)
        try:
            action()
        finally:
            done.set()
    median, high, highest = np.percentile(polling.result(), [50, 99, 100]) * 1e3
    return f"/healthz meanwhile: median {median:.1f} ms, 99th percentile {high:.1f} ms, longest {highest:.1f} ms"


def over_the_wire():
    with tempfile.TemporaryDirectory() as folder, running_server() as server, running_server(SERVE_WITH_DRAIN) as floor:
        random_floats(256 * MIB).tofile(file := Path(folder, "floats"))
        os.sync()
        for each in (server, floor):  # Answered only when the probes of start-up are done.
            with connect(each) as connection:
                ask(connection, "/v1/devices")
        idle = memory_mib(server.process.pid, "VmRSS")
        for times, repeats in ((1, 21), (10, 5)):
            ours, drained = in_turns(
                repeats,
                lambda times=times: post(server, RAW_FLOAT32, file, times),
                lambda times=times: post(floor, "/drain", file, times),
            )
            print(
                f"Over HTTP, {256 * times} MiB: {ours:.2f} s, {ours / times * 4:.2f} s per GiB, "
                f"{ours / drained:.2f}× draining; "
                f"the server grew by {memory_mib(server.process.pid, 'VmHWM') - idle:.0f} MiB"
            )
        print("  " + health_meanwhile(server, lambda: post(server, RAW_FLOAT32, file, 4)))


def large_text():
    table = random_floats(12 * MIB).reshape(-1, 8)
    with tempfile.TemporaryDirectory() as folder, running_server() as server:
        np.savetxt(csv := Path(folder, "table.csv"), table, "%.9g", ",")
        (nested := Path(folder, "table.json")).write_text(json.dumps(table.tolist()).replace(" ", ""))
        for file in (csv, nested):
            elapsed = min(post(server, "/v1/convert?output=npy", file) for _ in range(2))
            print(f"{file.name}, {file.stat().st_size / MIB:.0f} MiB, {table.size} numbers: {elapsed:.1f} s")
            print("  " + health_meanwhile(server, lambda file=file: post(server, "/v1/convert", file)))


def real_checkpoint():
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    original = Path(hf_hub_download("distilbert/distilgpt2", "model.safetensors"))
    with tempfile.NamedTemporaryFile() as result, tempfile.TemporaryFile() as report, running_server() as server:
        idle = memory_mib(server.process.pid, "VmRSS")
        converting = post(server, "/v1/convert", original, keep=result)
        reporting = post(server, "/v1/convert?output=report", original, keep=report)
        growth = memory_mib(server.process.pid, "VmHWM") - idle
        result.flush()
        report.seek(0)
        reports = json.load(report)
        with safe_open(original, "pt") as before, safe_open(result.name, "pt") as after:
            assert (before.keys(), before.metadata()) == (after.keys(), after.metadata())
            for name in before.keys():  # noqa: SIM118  # It is no dict.
                source = before.get_tensor(name)
                expected = source.to(torch.bfloat16)
                assert torch.equal(after.get_tensor(name).view(torch.int16), expected.view(torch.int16)), name
                assert reports["tensors"][name] == report_by_torch(source.double(), expected.double()), name
    print(
        f"distilgpt2, {original.stat().st_size / MIB:.0f} MiB: all {len(reports['tensors'])} tensors have PyTorch's "
        f"bits and report. Converted in {converting:.2f} s, reported in {reporting:.2f} s; "
        f"the server grew by {growth:.0f} MiB\n  {reports['report']}"
    )


def report_by_torch(source, rounded):
    kept = rounded.isfinite()
    error = (rounded - source)[kept].abs()
    return {
        "elements": source.numel(),
        "inexact": int(((rounded != source) & source.isfinite()).sum()),
        "overflowed": int((~kept & source.isfinite()).sum()),
        "underflowed": int(((rounded == 0) & (source != 0)).sum()),
        "nan": int(source.isnan().sum()),
        "max_abs_error": float(error.max()),
        "max_rel_error": float((error / source[kept].abs()).nan_to_num().max()),
    }


PARTS = {"memory": in_memory, "wire": over_the_wire, "text": large_text, "checkpoint": real_checkpoint}

if __name__ == "__main__":
    match sys.argv[1:]:
        case ["serve-with-drain", "--port", port]:
            serve_with_drain(int(port))
        case names if set(names) <= set(PARTS):
            for name in names or PARTS:
                PARTS[name]()
        case _:
            sys.exit(__doc__)
