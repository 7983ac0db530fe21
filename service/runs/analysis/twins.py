"""The odd card out: devices of one model, with the same libraries, owe the same bits."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ...engine.devices.ids import kind_of
from ...engine.devices.models import AnyDevice, Cpu, Gpu
from ...engine.plugins.models import release_of
from ..models import Disagreement, Environment, HostEnvironment, OddDevice, Place, Twins
from ..outcomes import Outcome

Placed = tuple[str, str, str | None]
"""A host, a backend and a device."""
_Device = tuple[str, str | None]

_CHECKS_TO_BLAME = 3


def twin_groups(environment: Environment, placed: Iterable[Placed]) -> list[Twins]:
    """Gives the groups of two or more, with nothing compared yet."""
    return [
        Twins(backend=backend, model=model, devices=places, compared=0, odd=[], disagreement=None)
        for (backend, model, _), places in _by_make(environment, placed).items()
        if len(places) > 1
    ]


def left_out(environment: Environment, placed: Iterable[Placed]) -> list[str]:
    """Gives warnings about devices that look like twins of others, and are not."""
    groups = _by_make(environment, placed)
    makes = Counter((backend, model) for backend, model, _ in groups)
    return [
        f"{places[0]} is not compared with the other {model} on {backend}: "
        "their libraries, plugins, cores or threads differ."
        for (backend, model, _), places in groups.items()
        if len(places) == 1 and makes[backend, model] > 1
    ]


def _by_make(environment: Environment, placed: Iterable[Placed]) -> dict[tuple[str, str, object], list[Place]]:
    devices = {(host.name, device.id): (host, device) for host in environment.hosts for device in host.devices}
    groups: dict[tuple[str, str, object], dict[str, Place]] = defaultdict(dict)
    for name, backend, device_id in placed:
        if device_id and (found := devices.get((name, device_id))):
            host, device = found
            # Two hosts can be containers that see one card, which must not get two votes.
            identity = getattr(device, "uuid", None) or f"{name}/{device_id}"
            group = groups[backend, device.name, _make(host, backend, device)]
            group.setdefault(identity, Place(host=name, device=device_id))
    return {make: list(group.values()) for make, group in groups.items()}


def _make(host: HostEnvironment, backend: str, device: AnyDevice) -> object:
    """Gives what a library picks its algorithm by, beside the model. The driver is left out: it may be the fault."""
    software = host.libraries.get(backend), release_of(host.plugins, "backend", backend)
    if isinstance(device, Gpu):
        return software, device.multiprocessors, host.cudnn.version
    if isinstance(device, Cpu):
        return software, tuple(device.features), host.threads
    return software, tuple(device.features)


@dataclass
class _Evidence:
    """The checks that speak against each device, and those on which devices differ and none is to blame."""

    compared: int = 0
    differs: dict[_Device, list[str]] = field(default_factory=lambda: defaultdict(list))
    unrepeatable: dict[_Device, list[str]] = field(default_factory=lambda: defaultdict(list))
    undecided: list[str] = field(default_factory=list)

    def weigh(self, check: str, voters: Sequence[Outcome]) -> None:
        """Adds one check, given its outcome on each device."""
        steady = [each for each in voters if each.is_steady]
        unsteady = [each for each in voters if not each.is_steady]
        if len(voters) == 2 and len(unsteady) == 1:
            self.undecided.append(check)
        if len(voters) < 2 or len(steady) <= len(voters) / 2:
            return
        self.compared += 1
        [(usual, votes), *others] = Counter(each.bits for each in steady).most_common()
        has_majority = votes > len(voters) / 2
        if len(unsteady) == 1:
            self.unrepeatable[_device_of(unsteady[0])].append(check)
        if len(unsteady) > 1 or (others and not has_majority):
            self.undecided.append(check)
        for each in steady:
            if has_majority and each.bits != usual:
                self.differs[_device_of(each)].append(check)

    def excuse_luck(self) -> None:
        """Withdraws weak blame, for a kernel that several devices fail to repeat, as one with atomic adds may.

        Whoever fails on one check was unlucky. Only other bits, repeated on several checks, still tell.
        """
        for blamed, least in ((self.unrepeatable, math.inf), (self.differs, _CHECKS_TO_BLAME)):
            for at in [at for at, checks in blamed.items() if len(checks) < least]:
                self.undecided += blamed.pop(at)

    def add(self, other: "_Evidence") -> None:
        self.compared += other.compared
        self.undecided += dict.fromkeys(other.undecided)
        for ours, theirs in ((self.differs, other.differs), (self.unrepeatable, other.unrepeatable)):
            for at, checks in theirs.items():
                ours[at] += checks


def compare_twins(environment: Environment, placed: Iterable[Placed], outcomes: Sequence[Outcome]) -> list[Twins]:
    return [_compared(group, environment, outcomes) for group in twin_groups(environment, placed)]


def _compared(group: Twins, environment: Environment, outcomes: Sequence[Outcome]) -> Twins:
    places = {(place.host, place.device) for place in group.devices}
    by_kernel: dict[tuple[str, bool], list[Outcome]] = defaultdict(list)
    for each in sorted(outcomes, key=lambda each: each.index):
        if each.backend == group.backend and each.bits and _device_of(each) in places:
            by_kernel[each.op, each.check.endswith(".grad")].append(each)
    evidence = _Evidence()
    for of_kernel in by_kernel.values():
        evidence.add(_evidence_of_kernel(of_kernel, len(places)))
    odd = [found for place in group.devices if (found := _odd_device(place, group, evidence, environment))]
    return group.model_copy(
        update={"compared": evidence.compared, "odd": odd, "disagreement": _disagreement(group, evidence)}
    )


def _evidence_of_kernel(outcomes: Sequence[Outcome], devices: int) -> _Evidence:
    voters: dict[tuple[str, str | None], list[Outcome]] = defaultdict(list)
    for each in outcomes:
        voters[each.check, each.inputs].append(each)
    evidence = _Evidence()
    for (check, _), of_check in voters.items():
        evidence.weigh(check, of_check)
    unsteady = len({_device_of(each) for each in outcomes if not each.is_steady})
    if unsteady > 1:
        evidence.excuse_luck()
    if unsteady > devices / 2:
        evidence.undecided.clear()  # It is the kernel, and its results say so.
    return evidence


def _odd_device(place: Place, group: Twins, evidence: _Evidence, environment: Environment) -> OddDevice | None:
    at = place.host, place.device
    differs, unrepeatable = evidence.differs[at], evidence.unrepeatable[at]
    faults = []
    if differs:
        faults.append(f"gives other bits than the majority on {len(differs)}")
    if unrepeatable:
        faults.append(f"alone fails to repeat its own bits on {len(unrepeatable)}")
    if not faults:
        return None
    message = (
        f"{place} is the odd one out of {len(group.devices)} ({group.model}, {group.backend}): "
        f"it {', and '.join(faults)} of {evidence.compared} checks."
    )
    drivers = {host.name: host.cuda.driver_release for host in environment.hosts}
    others = {drivers[each.host] for each in group.devices if each != place}
    if kind_of(place.device) == "cuda" and drivers[place.host] not in others:
        message += f" It alone has the driver {drivers[place.host]}."
    return OddDevice(**dict(place), differs=differs, unrepeatable=unrepeatable, message=message)


def _disagreement(group: Twins, evidence: _Evidence) -> Disagreement | None:
    if not evidence.undecided:
        return None
    is_pair = len(group.devices) == 2
    who = " and ".join(map(str, group.devices)) if is_pair else f"{len(group.devices)} devices"
    why = "It takes a third device to tell which is wrong." if is_pair else "No single device stands out on those."
    message = f"{who} ({group.model}, {group.backend}) disagree on {len(evidence.undecided)} of the checks. {why}"
    return Disagreement(checks=evidence.undecided, message=message)


def _device_of(outcome: Outcome) -> _Device:
    return outcome.host, outcome.device
