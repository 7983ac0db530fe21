import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from bf16check.errors import NotFound
from bf16check.runs.history import History, schema
from bf16check.runs.history.database import FILE_NAME, HistoryRefused
from bf16check.runs.outcomes import Outcome, Record
from bf16check.runs.request import RunRequest
from tests.runs.samples import a_run, outcome

RELEASED = sorted(Path(__file__).with_name("histories").glob("*.sql"))


def sql(folder, script):
    with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
        connection.executescript(script)


def rows(folder, query):
    with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
        return connection.execute(query).fetchall()


def holds(found, stored):
    """A later release may add fields, and must keep all that was there."""
    if isinstance(stored, dict):
        return all(name in found and holds(found[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(found) == len(stored) and all(map(holds, found, stored))
    return found == stored


def test_each_schema_version_has_a_sample():
    assert [path.stem for path in RELEASED] == [str(version + 1) for version in range(len(schema.MIGRATIONS))]


@pytest.mark.parametrize("dump", RELEASED, ids=lambda path: path.stem)
def test_a_released_history_opens_whole(dump, tmp_path):
    sql(tmp_path, dump.read_text())
    stored = rows(tmp_path, "SELECT number, id, summary, environment, twins FROM runs JOIN details ON run = number")
    results = rows(tmp_path, "SELECT run, result FROM results ORDER BY position")
    assert len(stored) > 1
    with closing(History(tmp_path, owner=True)) as history:
        for number, run_id, summary, environment, twins in stored:
            run, bodies = history.run(run_id, "all")
            whole = run.with_results(bodies)
            expected = json.loads(summary) | {"environment": json.loads(environment), "twins": json.loads(twins)}
            expected["results"] = [json.loads(result) for of_run, result in results if of_run == number]
            assert holds(json.loads(whole.model_dump_json()), expected)
            assert history.outcomes(run_id)[1] == [Outcome.of(result) for result in whole.results]
        [(unfinished, plan)] = history.unfinished()
        assert plan.total == unfinished.progress.total
        assert history.with_key("a-key").labels == {"branch": "main"}
        assert [host.name for host in history.hosts()] == ["gpu-01"]


def test_an_upgrade_is_all_or_nothing_and_never_under_a_running_server(tmp_path, monkeypatch):
    released, step = list(schema.MIGRATIONS), "ALTER TABLE runs ADD COLUMN note TEXT"
    with closing(History(tmp_path, owner=True)) as history:
        history.add(a_run())
        monkeypatch.setattr(schema, "MIGRATIONS", [*released, [step]])
        with pytest.raises(HistoryRefused, match="Another bf16check server"):
            History(tmp_path)
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, [step, "NO SQL"]])
    with pytest.raises(sqlite3.OperationalError):
        History(tmp_path)
    assert rows(tmp_path, "PRAGMA user_version") == [(len(released),)]
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, [step]])
    with closing(History(tmp_path)) as history:
        assert history.run("a")[0] == a_run()
    assert rows(tmp_path, "SELECT note FROM runs") == [(None,)]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: sql(folder, "PRAGMA user_version = 99"), "schema version 99"),
        (lambda folder: (folder / FILE_NAME).write_bytes(b"no database" * 100), "is damaged"),
    ],
)
def test_a_later_or_damaged_history_is_refused_and_left_alone(tmp_path, spoil, words):
    spoil(tmp_path)
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(HistoryRefused, match=words):
        History(tmp_path, owner=True)
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_a_result_is_stored_once(tmp_path):
    with closing(History(tmp_path)) as history:
        history.add(a_run())
        for text in ("first", "second"):
            history.save(a_run(), [Record(outcome("relu.basic"), text)])
        assert history.run("a", "all")[1] == ["first"]


def test_pages_and_filters(tmp_path):
    with closing(History(tmp_path)) as history:
        for number in range(10):
            labels = {"parity": ["even", "odd=1"][number % 2]} | ({"bare": ""} if number < 2 else {})
            history.add(a_run(id=str(number), status="failed" if number % 3 else "passed", labels=labels))

        def pages(status, label, before=None):
            page = history.page(status, label, before, 2)
            return ["".join(run.id for run in page.runs), *(pages(status, label, int(page.next)) if page.next else ())]

        assert pages(None, None) == ["98", "76", "54", "32", "10"]
        assert pages("passed", None) == ["96", "30"]
        assert pages(None, "parity=odd=1") == ["97", "53", "1"]
        assert pages("failed", "parity=even") == ["84", "2"]
        assert pages(None, "bare") == pages(None, "bare=") == ["10"]
        assert pages(None, "parity=") == pages(None, "=even") == pages(None, "' OR 1 --") == [""]


def test_a_label_is_found_however_it_was_spaced_and_by_its_value(tmp_path):
    with closing(History(tmp_path)) as history:
        history.add(a_run(id="typed", labels=RunRequest(labels=["branch = main"]).labels))
        history.add(a_run(id="padded", labels={"branch ": " main"}))  # As earlier releases stored that.
        history.add(a_run(id="other", labels={"branch": "maintenance", "main": "no"}))

        def found(label=None, text=None):
            return [run.id for run in history.page(None, label, None, 9, text).runs]

        assert (found("branch=main"), found("main")) == (["typed"], ["other"])
        assert found("branch = main") == found(text="branch=main") == found(text="branch = main") == ["padded", "typed"]
        assert found(text="main") == ["other", "padded", "typed"]


def test_deleting_takes_all_of_an_old_run_and_no_other(tmp_path):
    with closing(History(tmp_path)) as history:
        for run_id, year in (("old", 2020), ("new", 2026), ("unfinished", None)):
            run = a_run(id=run_id, labels={"a": "b"}, finished_at=year and datetime(year, 1, 1, tzinfo=UTC))
            history.add(run, records=[Record(outcome("relu.basic"), "{}")])
        moment = datetime(2025, 1, 1, tzinfo=UTC)
        assert [history.delete_one_finished_before(moment) for _ in range(2)] == [True, False]
        with pytest.raises(NotFound):
            history.run("old")
    assert [rows(tmp_path, f"SELECT count(*) FROM {table}") for table in ("details", "labels", "results")] == [
        [(2,)]
    ] * 3
