"""Inputs that repeat, at sizes that a test can afford. benchmarks/huge.py runs a real one."""

import numpy as np
import pytest

from bf16check import Client, UntestedWarning
from tests.client.check.test_search import rms_norm

PERIODIC = "rms_norm.X=1000x16~Scale=16~period=7"


def test_inputs_repeat_and_end_as_their_period_does(client):
    [check] = client.checks(select=PERIODIC)
    whole, period = client.inputs(PERIODIC)["X"], client.inputs(check.period.name)["X"]
    assert np.array_equal(whole[-7:], period)
    assert np.array_equal(whole[7:], whole[:-7])
    [result] = client.check(rms_norm, "rms_norm", select=PERIODIC).results
    assert (result.check, result.shapes["Y"], result.outputs[0].elements) == (PERIODIC, (1000, 16), 16000)
    by_hand = client.verify(PERIODIC, {"Y": rms_norm(*client.inputs(PERIODIC).values())})
    assert by_hand.outputs == result.outputs


@pytest.mark.parametrize("row", [0, 5, 6, 500, 999])
def test_one_wrong_element_in_any_period_fails_and_is_named(row):
    def spoilt(x, scale):
        y = rms_norm(x, scale)
        y[row, 3] = 77
        return y

    [result] = Client().check(spoilt, "rms_norm", select=PERIODIC, raises=False).results
    assert (result.status, result.outputs[0].worst[0].index) == ("failed", [row, 3])


def test_a_function_without_an_optional_input_is_judged_on_periods_too():
    assert Client().check(lambda x: rms_norm(x), "rms_norm", select=PERIODIC, acknowledge=True)


def test_an_offset_that_wraps_is_named(monkeypatch):
    monkeypatch.setattr("bf16check.engine.verdict.periods._LIMITS", (2**13,))

    def wraps(x, scale):
        return rms_norm(x[np.arange(len(x)) * 16 % 2**13 // 16], scale)

    [result] = Client().check(wraps, "rms_norm", select=PERIODIC, raises=False).results
    assert result.findings[0].cause == "offset_overflow"
    assert "up to row 512" in result.findings[0].message


def test_a_huge_check_is_skipped_with_the_reason_where_memory_is_short(client, monkeypatch):
    monkeypatch.setattr("bf16check.client.trial.free_memory", lambda: 2**32)
    with pytest.warns(UntestedWarning, match="needs about 16 GiB of memory, and this machine has free 4 GiB"):
        report = client.check(rms_norm, "rms_norm", suite="huge", raises=False)
    assert ([result.status for result in report.results], report.passed) == (["skipped"], False)


def test_a_backend_skips_it_too_under_the_default_limit(client):
    assert client.run("rms_norm.huge").status == "skipped"
    run = client.wait_for_run(client.start_run(select="rms_norm.huge"))
    assert (run.status, run.counts.skipped) == ("error", 1)
    assert "GiB of memory" in run.results[0].reason


def test_generated_checks_past_a_lowered_limit_are_skipped_and_the_others_run(monkeypatch, tmp_path):
    monkeypatch.setenv("BF16CHECK_MAX_CASE_BYTES", "50000000")
    monkeypatch.setenv("BF16CHECK_DATA_DIR", str(tmp_path))
    select = "rms_norm.basic,rms_norm.columns_262145"
    with Client() as client, pytest.warns(UntestedWarning, match="too large for the service"):
        report = client.check(rms_norm, "rms_norm", select=select)
    assert [result.status for result in report.results] == ["passed", "skipped"]


def test_a_run_skips_them_too(client):
    run = client.wait_for_run(client.start_run(select="relu.basic,relu.columns_16777217", repeat=400))
    assert (run.status, run.counts.passed, run.counts.skipped) == ("passed", 1, 1)
    assert "BF16CHECK_MAX_CASE_FLOPS" in run.results[1].reason


def test_an_empty_input_repeats_too():
    def concat(members, axis):
        return np.concatenate(members, axis)

    assert Client().check(concat, "concat", select="concat.X.0=1000x0~X.1=1000x3~axis=1~period=7")
