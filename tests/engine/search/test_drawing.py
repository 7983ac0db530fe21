from itertools import islice

import pytest

from bf16check.engine.cases.catalog import find_check
from bf16check.engine.check import run_check
from bf16check.engine.ops import OPS
from bf16check.engine.search.drawing import drawn_cases
from bf16check.engine.search.names import search_names, subject_of
from bf16check.engine.tensors.digests import digest_all
from bf16check.engine.verdict.policy import Policy
from tests.cases import NUMPY
from tests.checks import size_of


@pytest.mark.parametrize("cases", [2, pytest.param(25, marks=pytest.mark.extras)])
@pytest.mark.parametrize("op", OPS)
def test_a_drawn_case_is_made_again_from_its_name_and_the_numpy_kernel_does_not_fail_it(op, cases):
    for name in (name for name in search_names() if name.startswith(f"{op}.")):
        for _, check in islice(drawn_cases(subject_of(name), seed=1), cases):
            again = find_check(check.name)
            assert again.info == check.info
            if size_of(check) < 2**16:
                assert digest_all(again.case(1).tensors) == digest_all(check.case(1).tensors)
                result = run_check(again, NUMPY, policy=Policy(require="single"))
                assert result.status != "failed", (check.name, result.reason)


def test_lengths_favour_boundaries_and_reach_past_the_grids_limit():
    points = [candidate.point for candidate, _ in islice(drawn_cases(subject_of("softmax.search"), seed=0), 600)]
    long = [point[size] for point in points for size in ("rows", "columns") if point[size] > 256]
    at_a_power = [length for length in long if any((length + step).bit_count() == 1 for step in (-1, 0, 1))]
    assert len(at_a_power) > len(long) / 5
    assert min(max(point[size] for point in points) for size in ("rows", "columns")) > 65535


def test_no_case_is_too_large_for_the_callers_process():
    subject = subject_of("elementwise_mul.search")
    candidate, _ = next(drawn_cases(subject, seed=0))
    assert subject.check(candidate.at({"rows": 65537, "columns": 512}))
    assert subject.check(candidate.at({"rows": 65537, "columns": 65537})) is None
