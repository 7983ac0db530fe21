"""The `cudnn` backend on a description of an H100.

As a program it plans checks with stand-ins for the driver and the CUDA runtime, and prints what became of each. That
needs a process of its own, as a library cannot be unloaded.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
from functools import cache

from bf16check.engine.backends.base import Unsupported
from bf16check.engine.backends.cuda.program import Program
from bf16check.engine.backends.cudnn import CudnnBackend
from bf16check.engine.backends.cudnn.graph import Graph
from bf16check.engine.backends.cudnn.refusals import CudnnFailed
from bf16check.engine.backends.cudnn.session import Session, load_frontend
from bf16check.engine.cases.catalog import find_check
from bf16check.engine.devices.cuda import runtime_version
from tests.engine.backends.cuda.builds import HERE, include_flags
from tests.engine.backends.cuda.host_card import HostCard
from tests.engine.devices.cards import card
from tests.engine.devices.stand_ins import python_without_system_cuda


class PlanningCard(HostCard):
    def kernel(self, *_):
        """The kernels around cuDNN's need not be built, as nothing runs."""


class PlanningBackend(CudnnBackend):
    def session(self, device):
        return described_session()


@cache
def described_session():
    description = (HERE / "h100.json").read_text()
    return Session(handle=None, card_description=load_frontend().create_device_properties(description))


def planned(check, capability="9.0"):
    """The names of the steps."""
    host = PlanningCard(None)
    host.gpu = card(capability)
    with Program(host, check.case()) as program:
        PlanningBackend().build(program)
        return program.implementation


def planned_with_stand_ins(builds, names, compiles=True, has_driver=True, **settings):
    """Gives for each name its status, its steps or its reason, and the number of plans that cuDNN was asked for.

    Unless it `compiles`, a graph counts as planned once cuDNN's heuristics offer an engine.
    """
    runtime = f"libcudart.so.{runtime_version().partition('.')[0]}"
    libraries = [
        _stand_in(builds, runtime, "described_runtime.cpp"),
        *([_stand_in_driver(builds)] if has_driver else []),
    ]
    command, work = [*python_without_system_cuda(), "-m", __name__], json.dumps([libraries, names, compiles])
    environment = os.environ | {f"STAND_IN_{name}": str(value) for name, value in settings.items()}
    done = subprocess.run(command, input=work, cwd=HERE.parents[3], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _stand_in(builds, name, source, *flags):
    return str(builds.shared_library(name, HERE / source, f"-Wl,-soname,{name}", *include_flags(), *flags))


def _stand_in_driver(builds):
    from bf16check.engine.backends.cuda.compiler import header_directory

    def functions(path):
        return set(re.findall(r"\bcu[A-Z]\w+", path.read_text()))

    others = functions(header_directory() / "cuda.h") - functions(HERE / "planning_driver.c")
    return _stand_in(
        builds, "libcuda.so.1", "planning_driver.c", *(f"-Wl,--defsym={name}=any_other" for name in others)
    )


def main():
    libraries, names, compiles = json.load(sys.stdin)
    for library in libraries:
        ctypes.CDLL(library)
    asked, first_plan = [], Graph._first_plan
    Graph._first_plan = lambda graph, *what: asked.append(what) or first_plan(graph, *what)
    if not compiles:
        graph_class = load_frontend().pygraph
        graph_class.build_plan_at_index = lambda *_: None
        graph_class.get_workspace_size_plan_at_index = lambda *_: 0
    outcomes = []
    for name in names:
        asked.clear()
        try:
            outcome = "planned", planned(find_check(name))
        except Unsupported as reason:
            outcome = "skipped", str(reason)
        except CudnnFailed as reason:
            outcome = "error", str(reason)
        outcomes.append([*outcome, len(asked)])
    print(json.dumps(outcomes), flush=True)
    os._exit(0)  # cuDNN would unload its kernels through a driver that is gone by then.


if __name__ == "__main__":
    main()
