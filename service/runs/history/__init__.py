"""Runs and their results, in SQLite. Every method blocks."""

import sqlite3
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter

from ...engine.verdict.result import AUDIT
from ...errors import NotFound, quote
from ..hosts import Host
from ..models import UNFINISHED, Environment, Run, RunList, RunStatus, RunSummary, Twins
from ..outcomes import Outcome, Record
from ..plan import Plan
from .database import Database
from .filters import COLUMNS, MODULE, WHICH, Conditions, ResultFilter, has_label, has_label_text, is_selected, where
from .filters import Which as Which

LATEST = "latest"

_OUTCOME = ", ".join(COLUMNS.values())
_SUMMARY_FIELDS = set(RunSummary.model_fields)
_TWINS = TypeAdapter(list[Twins])


class History:
    """Stores and reads runs. Results come back as the stored JSON, so a large run is answered without parsing."""

    def __init__(self, folder: Path, owner: bool = False) -> None:
        self._database = Database(folder, owner)

    def close(self) -> None:
        self._database.close()

    def add(self, run: Run, key: str | None = None, records: Sequence[Record] = ()) -> None:
        with self._database.writing() as db:
            insert = "INSERT INTO runs (id, idempotency_key, status, summary) VALUES (?, ?, '', '')"
            number = db.execute(insert, (run.id, key)).lastrowid
            db.executemany("INSERT INTO labels VALUES (?, ?, ?)", [(number, *label) for label in run.labels.items()])
            _write(db, run, records, None, has_new_details=True)

    def save(self, run: Run, records: Sequence[Record] = (), plan: Plan | None = None) -> None:
        """Updates a run and adds results, but replaces none. The plan is kept until the run has finished."""
        with self._database.writing() as db:
            _write(db, run, records, plan, has_new_details=plan is not None or run.is_finished)

    def delete_one_finished_before(self, moment: datetime) -> bool:
        with self._database.writing() as db:
            oldest = "SELECT number FROM runs WHERE finished_at < ? LIMIT 1"
            return db.execute(f"DELETE FROM runs WHERE number = ({oldest})", (moment.timestamp(),)).rowcount > 0

    def run(self, run_id: str, which: Which = "none") -> tuple[Run, list[str]]:
        """Gives the run, and apart from it the JSON of its results."""
        with self._database.reading() as db:
            number = _number(db, run_id)
            query = f"SELECT result FROM results WHERE run = ? AND {WHICH[which]} ORDER BY position"
            return _run(db, number), [result for (result,) in db.execute(query, (number,))]

    def with_key(self, key: str) -> Run | None:
        with self._database.reading() as db:
            row = db.execute("SELECT number FROM runs WHERE idempotency_key = ?", (key,)).fetchone()
            return _run(db, row[0]) if row else None

    def outcomes(self, run_id: str) -> tuple[Run, list[Outcome]]:
        with self._database.reading() as db:
            number = _number(db, run_id)
            rows = db.execute(f"SELECT {_OUTCOME} FROM results WHERE run = ? ORDER BY position", (number,))
            return _run(db, number), [Outcome(*row) for row in rows]

    def outcomes_by_module(self, run_id: str) -> list[tuple[str | None, Outcome]]:
        """Gives the outcomes of the calls that an audit judged, each with its module."""
        query = f"SELECT {MODULE}, {_OUTCOME} FROM results WHERE run = ? AND backend = ? ORDER BY position"
        with self._database.reading() as db:
            return [(module, Outcome(*row)) for module, *row in db.execute(query, (_number(db, run_id), AUDIT))]

    def results(self, run_id: str, wanted: ResultFilter, after: int, limit: int) -> list[tuple[int, str]]:
        """Gives the cursor and the JSON of each result past the cursor `after`."""
        key = wanted.sort_key
        with self._database.reading() as db:
            db.create_function("is_selected", 2, is_selected)
            clause, values = where({"run = ?": (_number(db, run_id),), f"{key} > ?": (after,), **wanted.conditions})
            query = f"SELECT {key}, result FROM results WHERE {clause} ORDER BY 1 LIMIT ?"
            return db.execute(query, (*values, limit)).fetchall()

    def unfinished(self) -> list[tuple[Run, Plan | None]]:
        query = "SELECT number, plan FROM runs JOIN details ON run = number WHERE status IN (?, ?) ORDER BY number"
        with self._database.reading() as db:
            rows = db.execute(query, UNFINISHED).fetchall()
            return [(_run(db, number), Plan.model_validate_json(plan) if plan else None) for number, plan in rows]

    def page(
        self, status: RunStatus | None, label: str | None, before: int | None, limit: int, label_text: str | None = None
    ) -> RunList:
        """Gives a page of runs, newest first. `label` is a name or `name=value`, and `label_text` may be a value."""
        # Each form walks one index backwards, and stops when the page is full.
        source, order = ("labels CROSS JOIN runs ON number = run", "run") if label else ("runs", "number")
        stated = {"status = ?": status, f"{order} < ?": before}
        conditions: Conditions = {condition: (each,) for condition, each in stated.items() if each is not None}
        if label:
            conditions |= has_label(label)
        if label_text:
            conditions |= has_label_text(label_text)
        clause, values = where(conditions)
        query = f"SELECT number, summary FROM {source} WHERE {clause} ORDER BY {order} DESC LIMIT ?"
        with self._database.reading() as db:
            rows = db.execute(query, (*values, limit + 1)).fetchall()
        runs = [RunSummary.model_validate_json(summary) for _, summary in rows[:limit]]
        return RunList(runs=runs, next=str(rows[limit - 1][0]) if len(rows) > limit else None)

    def hosts(self) -> list[Host]:
        with self._database.reading() as db:
            return [Host.model_validate_json(facts) for (facts,) in db.execute("SELECT facts FROM hosts")]

    def save_host(self, host: Host) -> None:
        with self._database.writing() as db:
            db.execute("INSERT OR REPLACE INTO hosts VALUES (?, ?)", (host.name, host.model_dump_json()))

    def forget_host(self, name: str) -> None:
        with self._database.writing() as db:
            db.execute("DELETE FROM hosts WHERE name = ?", (name,))


def _number(db: sqlite3.Connection, run_id: str) -> int:
    if run_id == LATEST:
        row = db.execute("SELECT number FROM runs ORDER BY number DESC LIMIT 1").fetchone()
    else:
        row = db.execute("SELECT number FROM runs WHERE id = ?", (run_id,)).fetchone()
    if row is None:
        raise NotFound(f"The history has no run {quote(run_id)}.")
    return int(row[0])


def _run(db: sqlite3.Connection, number: int) -> Run:
    query = "SELECT summary, environment, twins FROM runs JOIN details ON run = number WHERE number = ?"
    summary, environment, twins = db.execute(query, (number,)).fetchone()
    details = {"environment": Environment.model_validate_json(environment), "twins": _TWINS.validate_json(twins)}
    return Run.model_validate_json(summary).model_copy(update=details)


def _write(
    db: sqlite3.Connection, run: Run, records: Sequence[Record], plan: Plan | None, has_new_details: bool
) -> None:
    number = _number(db, run.id)
    finished_at = run.finished_at.timestamp() if run.finished_at else None
    summary = run.model_dump_json(include=_SUMMARY_FIELDS)
    update = "UPDATE runs SET status = ?, finished_at = ?, summary = ? WHERE number = ?"
    db.execute(update, (run.status, finished_at, summary, number))
    if has_new_details:
        kept_plan = plan.model_dump_json() if plan and not run.is_finished else None
        details = run.environment.model_dump_json(), _TWINS.dump_json(run.twins).decode(), kept_plan
        db.execute("INSERT OR REPLACE INTO details VALUES (?, ?, ?, ?)", (number, *details))
    db.executemany(
        f"INSERT OR IGNORE INTO results (run, {_OUTCOME}, result) VALUES (?{', ?' * len(COLUMNS)}, ?)",
        [(number, *vars(record.outcome).values(), record.json) for record in records],
    )
