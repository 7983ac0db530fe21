"""The steps in their order. Each runs in a process of its own, so one that crashes or hangs is only a broken step."""

import os
import platform
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from typing import NamedTuple

from ..settings import Settings
from ..version import __version__
from ..workers.futures import in_thread
from ..workers.probing import ProbeFailed, ProbeProcesses
from . import driver, libraries, services
from .installation import REINSTALL, installed_packages
from .models import Diagnosis, Outcome, Step

_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDA_HOME",
    "CUDA_PATH",
    "NVIDIA_VISIBLE_DEVICES",
    "NVIDIA_DRIVER_CAPABILITIES",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
)
_LONGEST_CAUSE = 600


class Trial(NamedTuple):
    name: str
    attempt: Callable[[], Outcome]
    remedy: str
    """For a failure that the attempt does not foresee."""
    needs: tuple[str, ...] = ()


_ON_THE_CARDS = (
    Trial("driver", driver.try_driver, driver.USUAL_REMEDY),
    Trial("runtime", libraries.try_runtime, REINSTALL, ("driver",)),
    Trial("NVRTC", libraries.try_nvrtc, REINSTALL, ("runtime",)),
    Trial("launch", libraries.try_launch, driver.USUAL_REMEDY, ("NVRTC",)),
    Trial("cuBLAS", libraries.try_cublas, REINSTALL, ("launch",)),
    Trial("cuDNN", libraries.try_cudnn, libraries.CUDNN_REMEDY, ("launch",)),
    Trial("PyTorch", libraries.try_pytorch, libraries.PYTORCH_REMEDY, ("driver",)),
)


def examine(settings: Settings, seconds: float, on_step: Callable[[Step], None] | None = None) -> Diagnosis:
    """Goes through the steps within so many seconds, and hands each to `on_step` as it ends."""
    deadline = time.monotonic() + seconds
    steps: dict[str, Step] = {}

    def record(step: Step) -> None:
        steps[step.name] = step
        if on_step:
            on_step(step)

    with closing(ProbeProcesses()) as processes:

        def take(trial: Trial) -> Step:
            # A step that hangs leaves time for the others.
            return _take(trial, processes, min(seconds / 2, max(deadline - time.monotonic(), 0)))

        beside: list[Future[Step]] = [in_thread(partial(take, trial)) for trial in _of_the_service(settings)]
        for trial in _ON_THE_CARDS:  # One at a time, as a card in exclusive mode demands.
            record(_blocked(trial, steps) or take(trial))
        for step in beside:
            record(step.result())
    return Diagnosis(
        first_broken=next((name for name, step in steps.items() if step.status == "broken"), None),
        steps=list(steps.values()),
        version=__version__,
        python=platform.python_version(),
        platform=platform.platform(),
        packages=installed_packages(),
        variables={name: os.environ[name] for name in _VARIABLES if name in os.environ},
    )


def _of_the_service(settings: Settings) -> list[Trial]:
    return [
        Trial("data folder", partial(services.try_data_folder, settings.data_dir), services.FOLDER_REMEDY),
        Trial("broker", partial(services.try_broker, settings.broker), services.BROKER_REMEDY),
    ]


def _blocked(trial: Trial, earlier: dict[str, Step]) -> Step | None:
    for need in (earlier[name] for name in trial.needs):
        if need.status in ("broken", "blocked"):
            detail = need.detail if need.status == "blocked" else f"Not tried, since {need.name} is broken."
            return Step(name=trial.name, status="blocked", detail=detail, remedy=None, seconds=0)
    return None


def _take(trial: Trial, processes: ProbeProcesses, seconds: float) -> Step:
    started = time.monotonic()
    try:
        outcome = processes.call(partial(_outcome_of, trial.attempt), round(seconds, 1))
    except ProbeFailed as failure:
        is_late = time.monotonic() - started >= round(seconds, 1)
        remedy = f"If this machine is only slow, raise --seconds. Otherwise: {trial.remedy}" if is_late else None
        outcome = Outcome("broken", f"Its process {failure}.", remedy)
    return Step(
        name=trial.name,
        status=outcome.status,
        detail=outcome.detail,
        remedy=(outcome.remedy or trial.remedy) if outcome.status == "broken" else None,
        seconds=round(time.monotonic() - started, 2),
    )


def _outcome_of(attempt: Callable[[], Outcome]) -> Outcome:
    try:
        return attempt()
    except Exception as error:  # Each of these libraries has errors of its own.
        return Outcome("broken", " ".join(f"{type(error).__name__}: {error}".split())[:_LONGEST_CAUSE])
