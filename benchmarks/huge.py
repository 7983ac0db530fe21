"""A 32-bit offset under the suite `huge`, at its real size: `python -m benchmarks.huge`. It needs 16 GiB free."""

import os
import sys
import time

import numpy as np

from benchmarks.timing import memory_mib
from bf16check import Client

_ROWS_AT_ONCE = 512


def rms_norm_with(offset_type):
    def rms_norm(x, scale, epsilon):
        y, width, weights = np.empty_like(x), x.shape[1], scale.astype(np.float32)
        for first in range(0, len(x), _ROWS_AT_ONCE):
            offsets = np.arange(first, min(first + _ROWS_AT_ONCE, len(x)), dtype=offset_type) * offset_type(width)
            # A negative offset reads other rows here, and on a card whatever lies before the tensor.
            rows = x[offsets // width].astype(np.float32)
            rows /= np.sqrt(np.square(rows).mean(-1, keepdims=True) + np.float32(epsilon))
            y[first : first + _ROWS_AT_ONCE] = rows * weights
        return y

    return rms_norm


def verdict(offset_type):
    started = time.perf_counter()
    report = Client().check(rms_norm_with(offset_type), "rms_norm", suite="huge", raises=False)
    print(f"With {offset_type.__name__} offsets, in {time.perf_counter() - started:.0f} s:\n{report}\n", flush=True)
    [result] = report.results
    return result.status, [finding.cause for finding in result.findings[:1]]


if __name__ == "__main__":
    verdicts = verdict(np.int32), verdict(np.int64)
    print(f"Peak memory: {memory_mib(os.getpid(), 'VmHWM') / 1024:.1f} GiB")
    sys.exit(verdicts != (("failed", ["offset_overflow"]), ("passed", [])))
