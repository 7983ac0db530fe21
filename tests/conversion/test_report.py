import pytest

from bf16check.conversion.report import LossReport, total_of
from bf16check.engine.floats.formats import WIDE_FORMATS, numpy_dtype
from bf16check.engine.floats.rounding import Rounder
from tests.conversion import oracle


@pytest.mark.parametrize("mode", ["nearest_even", "toward_zero", "stochastic"])
@pytest.mark.parametrize("target", WIDE_FORMATS.values(), ids=WIDE_FORMATS)
@pytest.mark.parametrize("source", [*WIDE_FORMATS, "int64"])
def test_the_report_agrees_with_exact_fractions_in_blocks_of_any_size(source, target, mode):
    values = oracle.hard_values(numpy_dtype(source), target, count=20)
    rounded = Rounder(target, mode).round(values)
    expected = pytest.approx(oracle.report(values.tolist(), rounded.tolist(), target), rel=2**-51, abs=0)

    for block_size in (values.size, 7):
        report = LossReport()
        for start in range(0, values.size, block_size):
            report.add(values[start : start + block_size], rounded[start : start + block_size], target)
        assert vars(report) == expected


def test_a_total_adds_counts_and_keeps_the_largest_errors():
    assert total_of([LossReport(3, 2, 1, 0, 0, 0.5, 0.1), LossReport(4, 1, 0, 1, 2, 0.25, 1)]) == LossReport(
        7, 3, 1, 1, 2, 0.5, 1
    )
    assert total_of([]) == LossReport()
