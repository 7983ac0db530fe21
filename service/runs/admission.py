"""What is decided before a run is accepted: its defaults, its checks, and that it keeps to the limits."""

from collections.abc import Sequence
from functools import cache, lru_cache

from ..engine.backends import BACKENDS, find_backend, require_known_kind
from ..engine.cases.catalog import all_checks, select_checks
from ..engine.cases.cost import Limits
from ..engine.ops import OPS
from ..engine.ops.recipes.recipe import Suite
from ..engine.tensors.specs import Direction
from ..errors import InvalidInput, quote, unknown
from ..globs import matches
from ..settings import Settings
from ..workers.dispatch import limits_of
from .hosts import Host
from .request import AcceptedRequest, RunRequest


def admit(asked: RunRequest, settings: Settings, workers: Sequence[Host] = ()) -> tuple[AcceptedRequest, list[str]]:
    """Gives the request with its defaults, and warnings about it. It may name backends that only `workers` have."""
    backends = list(dict.fromkeys(asked.backends or settings.backends))
    _require_known(backends, asked.devices, workers)
    defaults = {
        "suite": None if asked.select else asked.suite or "smoke",
        "backends": backends,
        "default_backends": not asked.backends,
    }
    request = AcceptedRequest(**dict(asked) | defaults)
    for glob in request.select:
        if not _matches_a_check(glob):
            raise InvalidInput(f"`select` matches nothing. {_why_unmatched(glob)}")
    checks = selected_checks(request)
    if not checks:
        raise InvalidInput("No check is left after `dtype`, `direction` and `exclude`. GET /v1/checks lists them all.")
    require_within_limit(len(checks) * len(request.backends), settings)
    limits = limits_of(settings)
    for name in checks:
        if cause := exceeded_limit(limits, name, request.repeat):
            raise InvalidInput(f"{name}: {cause}")
    known = [glob.rpartition(":")[2] for glob in request.known_failures]
    warnings = []
    if asked.suite and asked.select:
        warnings.append("`suite` is ignored, since `select` takes its place.")
    warnings += [f"{quote(glob)} in `exclude` matches no check." for glob in _unmatched(request.exclude)]
    warnings += [f"{quote(glob)} in `known_failures` matches no check." for glob in _unmatched(known)]
    warnings += [plugin.failure for plugin in (*OPS.plugins, *BACKENDS.plugins) if plugin.error]
    return request, warnings


def _require_known(backends: Sequence[str], devices: Sequence[str], workers: Sequence[Host]) -> None:
    elsewhere = {plugin.name for worker in workers for plugin in worker.plugins if plugin.kind == "backend"}
    for name in backends:
        if name not in elsewhere:
            find_backend(name)
    for device in devices:
        require_known_kind(device, seen=[each.id for worker in workers for each in worker.devices])


def _why_unmatched(glob: str) -> str:
    op_glob = glob.partition(".")[0]
    failures = [plugin.failure for plugin in OPS.plugins if plugin.error and matches(plugin.name, [op_glob])]
    return " ".join(failures) or unknown("check", glob, all_checks())


def selected_checks(request: RunRequest) -> list[str]:
    names = _filtered(request.suite, request.dtype, request.direction)
    return [name for name in names if matches(name, request.select or ["*"]) and not matches(name, request.exclude)]


@cache
def _filtered(suite: Suite | None, dtype: str | None, direction: Direction | None) -> tuple[str, ...]:
    return tuple(check.name for check in select_checks(None, suite, dtype, direction))


def require_within_limit(results: int, settings: Settings) -> None:
    if results > settings.max_run_results:
        raise InvalidInput(
            f"The run would have {results} results, more than BF16CHECK_MAX_RUN_RESULTS ({settings.max_run_results}). "
            "Choose fewer checks, backends or hosts, or raise the limit."
        )


@lru_cache(maxsize=2**15)
def exceeded_limit(limits: Limits, check: str, repeat: int) -> str | None:
    """Gives the reason why the named check is too large for these limits, or None if it fits."""
    try:
        limits.admit(all_checks()[check].signature, repeat=repeat)
    except InvalidInput as cause:
        return str(cause)
    return None


def _matches_a_check(glob: str) -> bool:
    return glob in all_checks() or any(matches(name, [glob]) for name in all_checks())


def _unmatched(globs: Sequence[str]) -> list[str]:
    return [glob for glob in globs if not _matches_a_check(glob)]
