"""What runs cost, and how the service holds up under them: `python -m benchmarks.runs`."""

import json
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.timing import ask, connect, in_turns, seconds, within
from bf16check.runs.history import History
from bf16check.runs.models import Run
from bf16check.runs.outcomes import Record
from tests.servers import running_server

WORKERS = 2
PAUSES = (0, 0.01)
SMOKE = "/v1/runs?gate=true&results=none"


def smoke_overhead():
    """A check's own time is its `seconds`: making its inputs, its kernel and judging it, timed in its worker."""

    def ratio(connection):
        taken = seconds(lambda: ask(connection, SMOKE, b""))
        results = json.loads(ask(connection, "/v1/runs/latest"))["results"]
        times.append(taken)
        return taken / (sum(each["seconds"] for each in results) / WORKERS)

    with running_server(workers=WORKERS) as server, connect(server) as connection:
        times = []
        ratios = [ratio(connection) for _ in range(25)][4:]  # The first runs start the workers and fill their caches.
    print(f"smoke takes {median(times[4:]):.2f} s")
    yield within("smoke against its checks' own time divided by the workers", median(ratios), 1.2)


def devices_during_a_run():
    def poll(connection, count):
        """Back to back, and spaced as a dashboard polls, when an idle core first has to wake."""
        once = partial(seconds, partial(ask, connection, "/v1/devices"))
        return [median(time.sleep(pause) or once() for _ in range(count)) for pause in PAUSES]

    with running_server(workers=WORKERS) as server, connect(server) as connection:
        ask(connection, SMOKE, b"")
        idle = [poll(connection, 50) for _ in range(10)]
        ask(connection, "/v1/runs", b'{"suite": "full"}', 202)
        busy, singles = [], []
        while not json.loads(ask(connection, "/v1/runs/latest?results=none"))["finished_at"]:
            busy.append(poll(connection, 50))
            singles.append(seconds(lambda: ask(connection, "/v1/checks/relu.basic/run", b"")))
        idle += [poll(connection, 50) for _ in range(10)]
    print(f"A single check during `full`: median {median(singles) * 1000:.0f} ms, at most {max(singles) * 1000:.0f} ms")
    for place, pause in enumerate(PAUSES):
        at_rest, at_work = (median(each[place] for each in polls) for polls in (idle, busy))
        label = f"GET /v1/devices every {pause:g} s during `full`, against {at_rest * 1000:.2f} ms idle"
        yield within(label, at_work / at_rest, 3)


def fill(folder, sample, count):
    """Each run has one result. The oldest 100 alone are failed and have the label `old`."""
    records = [Record.of(result) for result in sample.results]
    with closing(History(Path(folder))) as history:
        for number in range(count):
            fields = {"status": "failed", "labels": {"old": "yes"}} if number < 100 else {"labels": {"n": str(number)}}
            history.add(sample.model_copy(update={"id": str(number)} | fields), records=records)


def listing():
    with running_server(workers=1) as server, connect(server) as connection:
        sample = Run.model_validate_json(ask(connection, "/v1/runs?gate=true", b'{"select": "relu.basic"}'))
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        fill(few, sample, 100)
        fill(many, sample, 10_000)
        with (
            running_server(data_dir=few, workers=1) as small,
            running_server(data_dir=many, workers=1) as large,
            connect(small) as to_small,
            connect(large) as to_large,
        ):
            for query in ("", "?status=failed", "?label=old=yes", "?label=old&status=failed", "?cursor=60"):
                measures = (partial(seconds, partial(ask, each, f"/v1/runs{query}")) for each in (to_small, to_large))
                short, long = in_turns(300, *measures)
                yield within(f"GET /v1/runs{query} with 10,000 runs, against 100", long / short, 2)


if __name__ == "__main__":
    sys.exit(not all([*smoke_overhead(), *devices_during_a_run(), *listing()]))
