"""What is decided before a run is accepted: its defaults, its checks, and that it keeps to the limits."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from ..engine.backends import BACKENDS, find_backend, require_known_kind
from ..engine.cases.catalog import find_check, select_checks
from ..engine.cases.cost import Limits
from ..engine.names import Suite
from ..engine.ops import OPS
from ..engine.search.names import search_names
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
    is_search = asked.search_seconds is not None
    if is_search and asked.suite:
        raise InvalidInput("A search draws its own cases, so it takes no `suite`.")
    defaults = {
        "suite": None if asked.select or is_search else asked.suite or "smoke",
        "backends": backends,
        "default_backends": not asked.backends,
    }
    request = AcceptedRequest(**dict(asked) | defaults)
    for glob in request.select:
        if not (_matches_a_search(glob) if is_search else _matches_a_check(glob, ("smoke", None))):
            raise InvalidInput(f"`select` matches nothing. {_why_unmatched(glob, is_search)}")
    checks = selected_checks(request)
    if not checks:
        raise InvalidInput("No check is left after `dtype`, `direction` and `exclude`.")
    require_within_limit(len(checks) * len(request.backends), settings)
    limits = limits_of(settings)
    for name in () if is_search else checks:
        # A generated check is skipped instead, so that limits which fit the others keep working.
        if not find_check(name).is_generated and (cause := exceeded_limit(limits, name, request.repeat)):
            raise InvalidInput(f"{name}: {cause}")
    known = [glob.rpartition(":")[2] for glob in request.known_failures]
    warnings = []
    if asked.suite and asked.select:
        warnings.append("`suite` is ignored, since `select` takes its place.")
    warnings += [f"{quote(glob)} in `exclude` matches no check." for glob in _unmatched(request.exclude, is_search)]
    warnings += [f"{quote(glob)} in `known_failures` matches no check." for glob in _unmatched(known, is_search)]
    warnings += _unknown_backends(request.known_failures, workers)
    warnings += [plugin.failure for plugin in (*OPS.plugins, *BACKENDS.plugins) if plugin.error]
    return request, warnings


def _backends_of(workers: Sequence[Host]) -> set[str]:
    """Gives the backends that the workers' plugins add."""
    return {plugin.name for worker in workers for plugin in worker.plugins if plugin.kind == "backend"}


def _unknown_backends(known_failures: Sequence[str], workers: Sequence[Host]) -> Iterator[str]:
    """Gives a warning for each `backend:check` of no backend. One list may serve runs on different backends."""
    names = sorted({*BACKENDS, *_backends_of(workers)})
    for glob in known_failures:
        backend, has_backend, _ = glob.rpartition(":")
        if has_backend and not any(matches(name, [backend]) for name in names):
            yield f"{quote(glob)} in `known_failures` matches no check. {unknown('backend', backend, names)}"


def _require_known(backends: Sequence[str], devices: Sequence[str], workers: Sequence[Host]) -> None:
    elsewhere = _backends_of(workers)
    for name in backends:
        if name not in elsewhere:
            find_backend(name)
    for device in devices:
        require_known_kind(device, seen=[each.id for worker in workers for each in worker.devices])


def _why_unmatched(glob: str, is_search: bool) -> str:
    op_glob = glob.partition(".")[0]
    failures = [plugin.failure for plugin in OPS.plugins if plugin.error and matches(plugin.name, [op_glob])]
    if failures:
        return " ".join(failures)
    if is_search:
        return unknown("search", glob, search_names()) if op_glob in OPS else unknown("op", op_glob, OPS)
    nearby = select_checks(op_glob) if op_glob in OPS else select_checks(suite="smoke")
    return unknown("check", glob, [check.name for check in nearby])


def selected_checks(request: RunRequest) -> list[str]:
    """Gives the names of a run's checks, or of its searches."""
    if request.search_seconds is None:
        checks = select_checks(None, request.suite, request.dtype, request.direction, request.select)
        names = [check.name for check in checks]
    else:
        names = [
            name for name in search_names(request.dtype, request.direction) if matches(name, request.select or ["*"])
        ]
    return [name for name in names if not matches(name, request.exclude)]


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
        limits.admit(find_check(check).signature, repeat=repeat)
    except InvalidInput as cause:
        return str(cause)
    return None


def _matches_a_check(glob: str, suites: Sequence[Suite | None] = ("smoke", None, "huge")) -> bool:
    # The smallest suite settles most, and listing the others takes seconds.
    return any(select_checks(suite=suite, globs=[glob]) for suite in suites)


def _matches_a_search(glob: str) -> bool:
    return any(matches(name, [glob]) for name in search_names())


def _unmatched(globs: Sequence[str], is_search: bool) -> list[str]:
    return [glob for glob in globs if not (_matches_a_search(glob) if is_search else _matches_a_check(glob))]
