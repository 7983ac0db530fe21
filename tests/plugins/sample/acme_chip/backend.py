import time

import numpy as np

from bf16check.extend import Accelerator, Availability, Backend, KernelRun, Unsupported, numpy_dtype


class AcmeBackend(Backend):
    name = "acme"
    ops = ("relu", "smooth_abs")
    device_kinds = ("npu",)

    def probe(self):
        # A real backend imports its library here, and asks it for its devices.
        chips = [Accelerator(id=f"npu:{number}", name="Acme A1", bf16="native") for number in range(2)]
        return Availability([chip.id for chip in chips], version="7.1", accelerators=chips)

    def run(self, case, device):
        if case.direction == "grad":
            raise Unsupported("The Acme A1 computes no gradients.")
        started = time.perf_counter()
        x = case.tensors["X"].astype(np.float32)
        with np.errstate(all="ignore"):
            out = np.maximum(x, 0) if case.op == "relu" else np.sqrt(x * x + case.attrs.epsilon)
            rounded = out.astype(numpy_dtype(case.outputs["Out"].dtype))
        return KernelRun({"Out": rounded}, seconds=time.perf_counter() - started)
