"""Where a run's jobs go: to this machine, and with a broker to the fleet's workers."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ...engine.backends import BACKENDS
from ...errors import InvalidInput, NotFound, unknown
from ..hosts import Host, HostList, HostLost
from ..models import HostEnvironment
from ..plan import Job
from .local import Deliver, LocalHost
from .plugin_checks import withheld_from

if TYPE_CHECKING:
    from ..fleet.coordinator import Coordinator


class JobRouter:
    """Lists the hosts, and sends each job to its host.

    A worker that has the server's own name is the same machine, and takes its place while it is online.
    """

    def __init__(self, local: LocalHost, fleet: "Coordinator | None" = None) -> None:
        self._local = local
        self.fleet = fleet

    async def hosts(self, backends: Iterable[str] = BACKENDS) -> HostList:
        found = await self.fleet.registry.refresh() if self.fleet else HostList(hosts=[])
        namesake = next((host for host in found.hosts if host.name == self._local.machine.name), None)
        if namesake and namesake.online:
            return found
        others = [host for host in found.hosts if host is not namesake]
        server = await self._local.describe("server", backends)
        return HostList(hosts=[server, *others], reason=found.reason, replaced_worker=namesake)

    def workers(self) -> list[Host]:
        """The fleet's workers, as they were seen a moment ago."""
        return self.fleet.registry.listing().hosts if self.fleet else []

    async def forget(self, name: str) -> None:
        if self.fleet and self._is_worker(name):
            return await self.fleet.registry.forget(name)
        if name == self._local.machine.name:
            raise InvalidInput(f"{name} is the server itself. Only a worker that is offline can be forgotten.")
        raise NotFound(unknown("worker", name, self.fleet.registry.names if self.fleet else ()))

    async def execute(self, job: Job, planned: HostEnvironment, deliver: Deliver, is_replaced: bool) -> None:
        """Runs the job, and passes its results to `deliver`. Raises `HostLost` if the host is gone or has changed.

        `is_replaced` says that the job was planned for the server, though a worker has its name.
        """
        if self.fleet and self._is_worker(job.host) and not is_replaced:
            withheld = withheld_from(self.fleet.registry.state_of(job.host).host, job)
            deliver(withheld)
            await self.fleet.execute(job.without({each.outcome.index for each in withheld}), planned, deliver)
        elif job.host == self._local.machine.name:
            host = await self._local.describe("server", job.request.backends)
            host.require_unchanged(planned)
            await self._local.execute(job, deliver)
        else:
            raise HostLost(f"The host {job.host} is no longer known to this server.")

    def _is_worker(self, name: str) -> bool:
        return self.fleet is not None and name in self.fleet.registry.names
