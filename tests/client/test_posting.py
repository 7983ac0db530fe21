import socket
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from bf16check import InvalidInput
from bf16check.client.posting import posted_request
from bf16check.client.report import Report
from tests.runs.posted import result


def test_a_report_becomes_a_run_of_this_host(client, monkeypatch):
    monkeypatch.delenv("BF16CHECK_NAME", raising=False)

    def checked(function):
        return client.check(function, "relu", select="relu.basic", raises=False)

    baseline = client.post_run(checked(lambda x: np.maximum(x, 0).astype(x.dtype)), labels={"role": "posted baseline"})
    run = client.post_run([*checked(np.abs).results, result("own", "skipped")], source="nightly")

    assert (baseline.status, baseline.posted.source, run.status, run.posted.source) == (
        ("passed", "Python", "failed", "nightly")
    )
    assert [(each.check, each.host) for each in run.results] == [
        (n, socket.gethostname()) for n in ("relu.basic", "own")
    ]
    [host] = run.environment.hosts
    assert (host.libraries["numpy"], host.devices[0].id) == (np.__version__, "cpu")
    assert [change.check for change in client.compare_runs(run.id, baseline.id).new_failures] == ["relu.basic"]
    assert client.list_runs(label="role=posted baseline", limit=1)[0].id == baseline.id
    assert client.wait_for_run(run) == run == client.cancel_run(run)


@pytest.mark.parametrize(
    ("results", "keywords", "words"),
    [
        (result("a"), {}, "as a list or as a Report, not as dict"),
        (None, {}, "not as NoneType"),
        ([result("a", "fine")], {}, "Keyword 'results.0.status'"),
        ([], {"label": "a=b"}, "Did you mean 'labels'"),
    ],
)
def test_wrong_arguments_are_refused(results, keywords, words):
    with pytest.raises(InvalidInput, match=words):
        posted_request(results, keywords)


@pytest.mark.parametrize("count", [2, 20])
def test_the_callers_warnings_are_added_to_a_reports_own(count):
    notes = [f"Not judged: op {number}." for number in range(count)]

    class Audit(Report):
        def as_run(self):
            return {"results": [], "warnings": notes}

    warnings = posted_request(Audit([]), {"warnings": ["Mine."]}).warnings
    assert (" ".join(warnings), len(warnings)) == (" ".join(["Mine.", *notes]), min(count + 1, 20))
    with pytest.raises(InvalidInput, match="'warnings'"):
        posted_request(Audit([]), {"warnings": "Not a list."})


@pytest.mark.parametrize("is_in_use", [False, True])
def test_the_host_has_the_cards_only_if_pytorch_has_woken_them(monkeypatch, is_in_use):
    card = SimpleNamespace(name="NVIDIA H100", total_memory=80)
    cuda = SimpleNamespace(is_initialized=lambda: is_in_use)
    if is_in_use:
        cuda.device_count, cuda.get_device_properties = lambda: 1, [card].__getitem__
    torch = SimpleNamespace(
        __version__="2.13", get_num_threads=lambda: 3, version=SimpleNamespace(cuda="13.0"), cuda=cuda
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    host = posted_request([], {}).host
    assert (host.libraries["torch"], host.threads) == ("2.13", 3)
    assert [(each.id, each.name) for each in host.devices[1:]] == [("cuda:0", "NVIDIA H100")] * is_in_use
    assert host.cuda.runtime_version == ("13.0" if is_in_use else None)
