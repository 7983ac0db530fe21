"""A machine that can take part in a run."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

from pydantic import Field

from ..engine.devices.models import AnyDevice, BackendState, Cuda, Cudnn, Gpu, LiveFigures
from ..engine.plugins.models import Plugin
from ..errors import Bf16CheckError
from ..models import ResponseModel
from .models import HostEnvironment

HostState = Literal["online", "offline", "refused", "unknown"]

_NO_FIGURES = dict(LiveFigures())


class HostLost(Bf16CheckError):
    """A host cannot finish its job. The message names it."""


class Host(ResponseModel):
    name: str
    online: bool = Field(description="It can take work now.")
    reason: str | None = Field(None, description="Why it is not online.")
    state: HostState = Field("unknown", description="`unknown` while the broker cannot tell whether it runs.")
    last_seen: datetime | None = Field(None, description="A worker's latest heartbeat, by the server's clock.")
    role: Literal["server", "worker"]
    version: str = Field(description="Of bf16check.")
    python: str
    threads: int = Field(description="That a CPU kernel may use.")
    devices: list[AnyDevice]
    cuda: Cuda
    cudnn: Cudnn
    backends: list[BackendState]
    plugins: list[Plugin] = Field(default=[], description="Those that failed to load too.")

    def environment(self, backends: Collection[str] | None = None) -> HostEnvironment:
        """Gives what a run on these backends records of the host. By default it is on all that the host has."""
        states = [each for each in self.backends if backends is None or each.name in backends]
        return HostEnvironment(
            **{name: getattr(self, name) for name in ("name", "version", "python", "threads", "cuda", "cudnn")},
            devices=[each.model_copy(update=_NO_FIGURES) if isinstance(each, Gpu) else each for each in self.devices],
            libraries={each.name: each.version for each in states},
            plugins=self.plugins,
        )

    def require_unchanged(self, planned: HostEnvironment) -> None:
        """Raises `HostLost` if the host differs from the planned one, since a run records only one environment."""
        now = self.environment(planned.libraries)
        if changed := [name for name, value in planned if getattr(now, name) != value]:
            raise HostLost(f"The host {self.name} has changed since the run began: {', '.join(changed)}.")


class HostList(ResponseModel):
    hosts: list[Host]
    reason: str | None = Field(None, description="Why the list may be stale or lack workers.")
    replaced_worker: Host | None = Field(
        None, description="A worker that has the server's name and is not online. The server is listed in its place."
    )
