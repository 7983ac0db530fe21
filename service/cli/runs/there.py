"""A run on a server, which may restart or be busy meanwhile."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import quote

from ...client.connection import Connection, Model
from ...errors import Busy, InvalidInput, Unavailable
from ...runs.analysis.comparison import RunComparison
from ...runs.history import Which
from ...runs.models import Run
from ...runs.request import RunRequest

_ANSWER_SECONDS = 60
_RETRY_SECONDS = 120
_FIRST_CONTACT_SECONDS = 15
"""A server that has never answered is more likely a wrong address than a restart."""


class There:
    def __init__(self, connection: Connection, retry_seconds: float | None) -> None:
        self._connection, self._retry_seconds = connection, retry_seconds
        self._has_answered = False

    def start(self, request: RunRequest) -> Run:
        with self._connection.idempotent():
            return self._ask(Run, "POST", "", {"results": "none"}, request.model_dump_json(exclude_defaults=True))

    def read(self, run_id: str, which: Which) -> Run:
        return self._ask(Run, "GET", f"/{quote(run_id, safe='')}", {"results": which})

    def cancel(self, run_id: str) -> None:
        self._ask(Run, "POST", f"/{run_id}/cancel", {})

    def compare(self, run_id: str, baseline: str) -> RunComparison:
        return self._ask(RunComparison, "GET", f"/{quote(run_id, safe='')}/compare/{quote(baseline, safe='')}", {})

    def _ask(self, model: type[Model], method: str, path: str, query: dict[str, Any], body: str | None = None) -> Model:
        failing_since = None
        while True:
            try:
                answer = self._connection.ask(model, method, f"/v1/runs{path}", query, body)
            except (Busy, Unavailable) as error:
                self._has_answered |= isinstance(error, Busy)
                usual = _RETRY_SECONDS if self._has_answered else _FIRST_CONTACT_SECONDS
                patience = usual if self._retry_seconds is None else self._retry_seconds
                if failing_since is None and patience:
                    print(f"bf16check: {str(error).rstrip('.')}. Retrying for {patience:g} s.", file=sys.stderr)
                failing_since = failing_since or time.monotonic()
                if time.monotonic() - failing_since >= patience:
                    raise
                time.sleep(1)
            else:
                self._has_answered = True
                return answer


@contextmanager
def there(url: str, retry_seconds: float | None) -> Iterator[There]:
    if not url.strip():
        raise InvalidInput("--url is empty. Name a server, or leave the option out to work on this machine.")
    with closing(Connection(url, seconds=_ANSWER_SECONDS)) as connection:
        yield There(connection, retry_seconds)
