"""A machine that can take part in a run."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from ..engine.devices.models import BackendState, Cpu, Cuda, Cudnn, Gpu, LiveFigures
from ..engine.models import Answer
from .models import HostEnvironment

_NO_FIGURES = dict(LiveFigures())


class Host(Answer):
    name: str
    online: bool = Field(description="It can take work now.")
    reason: str | None = Field(None, description="Why it is not online.")
    role: Literal["server", "worker"]
    version: str = Field(description="Of bf16check.")
    python: str
    threads: int = Field(description="That a CPU kernel may use.")
    devices: list[Gpu | Cpu]
    cuda: Cuda
    cudnn: Cudnn
    backends: list[BackendState]

    def environment(self, backends: Sequence[str]) -> HostEnvironment:
        return HostEnvironment(
            **{name: getattr(self, name) for name in ("name", "version", "python", "threads", "cuda", "cudnn")},
            devices=[each.model_copy(update=_NO_FIGURES) if isinstance(each, Gpu) else each for each in self.devices],
            libraries={each.name: each.version for each in self.backends if each.name in backends},
        )


class HostList(Answer):
    hosts: list[Host]
    reason: str | None = Field(None, description="Why the list may be stale: the broker does not answer.")
