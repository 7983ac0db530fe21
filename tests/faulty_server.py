"""`bf16check` with two backends that misbehave. Workers import this module again, so they get them too."""

import ctypes
import itertools
import os
import random
import signal
import time
from pathlib import Path

import numpy as np

from bf16check.cli.main import main
from bf16check.engine.backends import BACKENDS
from bf16check.engine.backends.base import Availability, DeviceLost, KernelRun
from bf16check.engine.backends.numpy import NumpyBackend


def _spin():
    Path(os.environ["BF16CHECK_DATA_DIR"], f"spinning-{os.getpid()}").touch()
    ctypes.PyDLL(None).sleep(600)  # In C, and holding the GIL.


def _lose_device():
    raise DeviceLost("an illegal memory access")


_CHANCE = random.Random(0)
_TURNS = itertools.cycle((0, 1))
MISDEEDS = {
    "relu": lambda: ctypes.string_at(0),
    "tanh": _spin,
    "exp": lambda: np.empty(2**60, np.uint8),
    "sqrt": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "abs": _lose_device,
    "elu": lambda: os._exit(3),
}


class FaultyBackend(NumpyBackend):
    name = "faulty"

    def probe(self):
        return NumpyBackend().probe()

    def run(self, case, device):
        MISDEEDS.get(case.op, int)()
        outputs = super().run(case, device).outputs
        if case.op == "softmax" or (case.op == "log_softmax" and case.inputs["X"].shape[-1] > 1024):
            outputs = {slot: np.zeros_like(array) for slot, array in outputs.items()}
        if case.op == "mish":
            outputs = {slot: array.astype(np.float32) for slot, array in outputs.items()}
        if case.op == "sigmoid":
            outputs = {slot: array * np.float32(1 + next(_TURNS) * 2**-23) for slot, array in outputs.items()}
        return KernelRun(outputs, 0, implementation=str(os.getpid()))


class ScriptedBackend(FaultyBackend):
    """NumPy's, steered by files in the data folder: `hold` stalls tanh, `flip` flips low bits, `gone` hides the CPU."""

    name = "scripted"

    def probe(self):
        is_gone = Path(os.environ["BF16CHECK_DATA_DIR"], "gone").exists()
        return Availability(reason="It fell off the bus.") if is_gone else super().probe()

    def run(self, case, device):
        folder = Path(os.environ["BF16CHECK_DATA_DIR"])
        while case.op == "tanh" and (folder / "hold").exists():
            (folder / f"holding-{os.getpid()}").touch()
            time.sleep(0.05)
        kernel_run = NumpyBackend.run(self, case, device)
        if not (folder / "flip").exists() or _CHANCE.random() > 0.1:
            return kernel_run
        outputs = {slot: np.array(array, order="C") for slot, array in kernel_run.outputs.items()}
        next(iter(outputs.values())).reshape(-1).view(np.uint8)[:1] ^= 1
        return KernelRun(outputs, 0)


if __name__ == "__main__":
    import tests.faulty_server  # noqa: F401  (Under this name, the class can be pickled for the probe.)

    main()
else:
    BACKENDS.update(faulty=FaultyBackend(), scripted=ScriptedBackend())
