from bf16check.engine.check import run_check
from tests.cases import passes_or_is_empty


def not_passed(backend, checks, device=None):
    """The results that are not `passed`, by name. An empty case only has to run."""
    assert checks
    results = (run_check(check, backend, device) for check in checks)
    return {result.check: f"{result.status}: {result.reason}" for result in results if not passes_or_is_empty(result)}
