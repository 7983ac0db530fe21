"""Runs through the client, on this machine and on a server."""

import secrets

import pytest

from bf16check import Client, InvalidInput, NotFound, Unavailable
from bf16check.client import remote
from tests.servers import free_port

SELECT = ["softmax.basic.float32", "relu.basic"]


def finished(client, **request):
    return client.wait_for_run(client.start_run(select=SELECT, **request))


def test_a_run_is_started_followed_and_read(client):
    started = client.start_run(select=SELECT, require="exact")
    *under_way, last = client.follow_run(started)
    assert not started.is_finished
    assert [run for run in under_way if run.is_finished or run.results] == []
    assert (last.id, last.status, last.counts.failed, last.counts.passed) == (started.id, "failed", 1, 1)
    assert client.get_run("latest") == client.wait_for_run(started.id) == last
    assert [result.check for result in client.get_run(last, "problems").results] == ["softmax.basic.float32"]
    assert client.get_run(last, results="none").results == []
    assert client.cancel_run(last) == last


def test_a_run_outlives_a_wait_and_is_listed_until_and_after_it_is_cancelled(client):
    label = secrets.token_hex(4)
    run = client.start_run(select="relu.*", repeat=1000, labels={label: "x"})
    with pytest.raises(TimeoutError, match=f"Run {run.id} is still"):
        client.wait_for_run(run, timeout=0)
    assert [(each.id, each.is_finished) for each in client.list_runs(label=label)] == [(run.id, False)]
    assert client.get_run("latest", "none").id == run.id
    assert client.cancel_run(run).status == "cancelled"
    assert [each.status for each in client.list_runs(label=f"{label}=x")] == ["cancelled"]


def test_runs_are_listed_newest_first_and_compared_by_id_object_or_file(client, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_LARGEST_PAGE", 1)
    label = secrets.token_hex(4)
    baseline, run = finished(client, labels=[label]), finished(client, labels=[label], require="exact")
    assert [each.id for each in client.list_runs(label=label)] == [run.id, baseline.id]
    assert [each.id for each in client.list_runs(label=label, limit=1)] == [run.id]
    [summary] = client.list_runs("passed", label)

    comparison = client.compare_runs(run.id, baseline.id)
    assert (comparison.status, [each.check for each in comparison.new_failures]) == ("failed", SELECT[:1])
    (file := tmp_path / "baseline.json").write_text(baseline.model_dump_json())
    for same in (baseline, summary, file, client.get_run(baseline, "none")):
        assert client.compare_runs(run, same) == comparison
    assert client.compare_runs("latest", run).status == "passed"


def test_refusals_are_the_same_exceptions_everywhere(client):
    for call in (client.get_run, client.cancel_run, client.wait_for_run, lambda run: client.compare_runs(run, run)):
        with pytest.raises(NotFound, match="no run 'gone'"):
            call("gone")
        with pytest.raises(InvalidInput, match="A run is given as"):
            call(None)
    for call, words in (
        (lambda: client.start_run(suit="smoke"), "Did you mean 'suite'"),
        (lambda: client.start_run(suite="nightly"), "'smoke'"),
        (lambda: client.start_run(select="nothing.*"), "matches nothing"),
        (lambda: client.get_run("latest", "some"), "'problems'"),
        (lambda: client.list_runs("green"), "'passed'"),
        (lambda: client.list_runs(limit=0), "'limit'"),
        (lambda: client.wait_for_run("latest", timeout="1"), "number of seconds"),
    ):
        with pytest.raises(InvalidInput, match=words):
            call()


def test_a_server_that_is_away_is_retried_and_the_wait_is_logged(caplog):
    with Client(f"127.0.0.1:{free_port()}", retry_seconds=0.05) as client, pytest.raises(Unavailable):
        client.start_run()
    assert [message.endswith("Retrying for 0.05 s.") for message in caplog.messages] == [True]
