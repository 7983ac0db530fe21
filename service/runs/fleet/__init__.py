"""One run over many machines. Only this package imports Celery and Redis, and only when a broker is set."""

from importlib.util import find_spec

from ...errors import InvalidInput


def require_fleet_extra() -> None:
    if not (find_spec("celery") and find_spec("redis")):
        raise InvalidInput("BF16CHECK_BROKER needs the `fleet` extra. In a clone: pip install '.[fleet]'")
