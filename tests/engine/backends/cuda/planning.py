"""The `cudnn` backend on a description of an H100.

As a program it takes a stand-in for the CUDA runtime and an op, and prints how far each standard check gets. That needs
a process of its own, as a library cannot be unloaded and cuDNN reads its log's settings once.
"""

import ctypes
import json
import os
import sys
from pathlib import Path

from bf16check.engine.backends.base import Unsupported
from bf16check.engine.backends.cuda.program import Program
from bf16check.engine.backends.cudnn import CudnnBackend
from bf16check.engine.backends.cudnn.graph import Graph
from bf16check.engine.backends.cudnn.session import Session, load_frontend
from tests.checks import written_checks
from tests.engine.backends.cuda.host_card import HostCard
from tests.engine.devices.cards import card


class PlanningCard(HostCard):
    def kernel(self, *_):
        """The kernels around cuDNN's need not be built, as nothing runs."""


class PlanningBackend(CudnnBackend):
    def session(self, device):
        description = Path(__file__).with_name("h100.json").read_text()
        return Session(handle=None, card_description=load_frontend().create_device_properties(description))


def planned(check, capability="9.0"):
    """The names of the steps."""
    host = PlanningCard(None)
    host.gpu = card(capability)
    with Program(host, check.case()) as program:
        PlanningBackend().build(program)
        return program.implementation


def plan_up_to_the_driver(op, log):
    """Gives by check its calls of cuDNN, or why it is skipped. A graph counts once an engine asks for the driver."""
    add_to_program = Graph.add_to_program

    def add(graph, operation, dtype):
        try:
            add_to_program(graph, operation, dtype)
        except Unsupported:
            # The refusal leaves out the engines that the heuristics tried, and the log has them.
            if "libcuda == nullptr" not in log.read():
                raise
            graph._program.add(f"cuDNN {operation}", None)

    Graph.add_to_program = add
    outcomes = {}
    for check in written_checks(op, "standard"):
        try:
            steps = planned(check).split(", ")
            outcomes[check.name] = [step.removeprefix("cuDNN ").split()[0] for step in steps if ".cu:" not in step]
        except Unsupported as reason:
            outcomes[check.name] = str(reason)
    return outcomes


if __name__ == "__main__":
    runtime, op, log_path = sys.argv[1:]
    ctypes.CDLL(runtime)
    os.environ.update(CUDNN_LOGLEVEL_DBG="2", CUDNN_LOGDEST_DBG=log_path)
    with Path(log_path).open("w+") as log:
        print(json.dumps(plan_up_to_the_driver(op, log)))
