"""Which check runs where. A plan is stored with its run, so that the run can resume."""

from collections.abc import Container, Sequence

from ..engine.devices.models import Gpu
from ..engine.plugins.models import failure_of
from ..errors import quote
from ..globs import matches
from ..models import ResponseModel
from .analysis.twins import Placed, twin_groups
from .hosts import Host, HostList
from .models import Environment
from .phrases import first_few
from .request import AcceptedRequest

TWIN_REPEATS = 3
"""Twins can only be compared on checks that they are seen to repeat."""
_HOSTS_SHOWN = 8


class Target(ResponseModel):
    """One backend on one device of one host. Each of a run's checks runs on each of its targets."""

    host: str
    backend: str
    device: str | None
    """None where the backend is not available, so that its checks are skipped with the reason."""
    repeat: int
    uuid: str | None = None
    """The card's UUID, or None for a CPU."""
    unavailable: str | None = None

    @property
    def placed(self) -> Placed:
        return self.host, self.backend, self.device


class Assignment(ResponseModel):
    target: Target
    checks: dict[int, str]
    """The names of the checks, by the index of their result."""


class Job(ResponseModel):
    """What one host still has to do for a run."""

    run: str
    host: str
    request: AcceptedRequest
    in_fleet: bool
    assignments: list[Assignment]

    @property
    def checks(self) -> dict[int, str]:
        return {index: name for each in self.assignments for index, name in each.checks.items()}

    def without(self, done: Container[int]) -> "Job":
        """Gives this job without the checks whose result indexes are in `done`."""
        left = [
            Assignment(target=each.target, checks={i: name for i, name in each.checks.items() if i not in done})
            for each in self.assignments
        ]
        return self.model_copy(update={"assignments": [each for each in left if each.checks]})


class Plan(ResponseModel):
    checks: list[str]
    targets: list[Target]
    owing_hosts: list[str]
    """The hosts that must execute a check for the run to pass."""
    problems: list[str]
    in_fleet: bool
    replaced_worker: str | None = None
    """The name of a worker whose checks the server runs itself."""
    starts: int = 1
    """How often the run was started since the last graceful stop. At a resume, each has ended in a crash."""

    @property
    def total(self) -> int:
        return len(self.checks) * len(self.targets)

    def job(self, run: str, host: str, request: AcceptedRequest) -> Job:
        assignments = [
            Assignment(target=target, checks=dict(enumerate(self.checks, number * len(self.checks))))
            for number, target in enumerate(self.targets)
            if target.host == host
        ]
        return Job(run=run, host=host, request=request, in_fleet=self.in_fleet, assignments=assignments)


def make_plan(request: AcceptedRequest, checks: list[str], found: HostList, in_fleet: bool) -> tuple[Plan, Environment]:
    """Gives the plan for these checks on the hosts that the request matches, and those hosts' environment."""
    hosts = [host for host in found.hosts if matches(host.name, request.hosts or ["*"])]
    environment = Environment(hosts=[host.environment(request.backends) for host in hosts])
    targets = [target for host in hosts for target in _targets(request, host)]
    groups = twin_groups(environment, comparable(request, targets))
    twins = {(at.host, group.backend, at.device) for group in groups for at in group.devices}
    for target in targets:
        if target.placed in twins:
            target.repeat = max(target.repeat, TWIN_REPEATS)
    replaced = found.replaced_worker.name if found.replaced_worker else None
    plan = Plan(
        checks=checks,
        targets=targets,
        # A worker has joined in order to run checks. The server may be there only to keep the history.
        owing_hosts=[host.name for host in hosts if request.hosts or host.role == "worker" or host.name == replaced],
        problems=_missing_hosts(request.hosts, found),
        in_fleet=in_fleet,
        replaced_worker=replaced,
    )
    return plan, environment


def comparable(request: AcceptedRequest, targets: Sequence[Target]) -> list[Placed]:
    """Gives the places whose bits may be compared. Searches get through different numbers of cases."""
    return [each.placed for each in targets if request.search_seconds is None]


def _targets(request: AcceptedRequest, host: Host) -> list[Target]:
    states = {state.name: state for state in host.backends}
    targets = []
    uuids = {device.id: device.uuid for device in host.devices if isinstance(device, Gpu)}
    for backend in request.backends:
        state = states.get(backend)
        anywhere = Target(host=host.name, backend=backend, device=None, repeat=request.repeat)
        if state and state.available:
            # A card that the backend leaves out for a reason gets skips that give it.
            known = dict.fromkeys([*state.devices, *(uuids if state.reason else ())])
            devices = [device for device in known if device in (request.devices or known)]
            targets += [anywhere.model_copy(update={"device": each, "uuid": uuids.get(each)}) for each in devices]
        else:
            cause = state.reason if state else failure_of(host.plugins, "backend", backend)
            reason = cause or f"{host.name} does not offer the {backend} backend."
            targets.append(anywhere.model_copy(update={"unavailable": reason}))
    return targets


def _missing_hosts(globs: Sequence[str], found: HostList) -> list[str]:
    names = [host.name for host in found.hosts]
    problems = [
        f"No host matches {quote(glob)}. The hosts are {first_few(names, _HOSTS_SHOWN)}."
        for glob in globs
        if not any(matches(name, [glob]) for name in names)
    ]
    # Without the broker, nobody knows which other hosts the globs would have matched.
    if found.reason and not (globs and set(globs) <= set(names)):
        problems.append(found.reason)
    return problems
