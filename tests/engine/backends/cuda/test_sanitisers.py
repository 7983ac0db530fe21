"""The host build under AddressSanitizer and ThreadSanitizer. They see faults that leave the outputs right."""

import pytest

from bf16check.engine.backends.cuda.program import Program
from bf16check.engine.backends.cupy import CupyBackend
from bf16check.engine.backends.cupy.launch import KERNELS
from bf16check.engine.cases.catalog import find_check
from tests.checks import size_of, written_checks
from tests.engine.backends.cuda.builds import SOURCES, with_fault
from tests.engine.backends.cuda.host_card import HostCard
from tests.engine.backends.cuda.sanitised import reports_of
from tests.engine.backends.cuda.shapes import layout_check, layout_checks

ONE_ROW_A_BLOCK = layout_check("reduce_sum", {"X": (4, 301)}, {"dim": [1]})
PLANTED = {
    "address": {
        "a read past the end, whose value is dropped": (
            ("softmax.cu", "float top = -infinity(),", "float unused = x[start + length], top = -infinity(),"),
            find_check("softmax.basic"),
            "READ of size 2",
        ),
        "an index past a row of shared memory": (
            ("threads.cuh", "value = of_warp[0][team];", "value = of_warp[0][team + WARP];"),
            ONE_ROW_A_BLOCK,
            "index 32 out of bounds",
        ),
    },
    "thread": {
        "no barrier before shared memory is used again": (
            ("threads.cuh", "    __syncthreads();\n    return value;", "    return value;"),
            ONE_ROW_A_BLOCK,
            "data race",
        ),
        "every block writes the same value": (
            ("cast.cu", "  const i64 whole =", "  if (threadIdx.x == 0) out.store(0, x[0]);\n  const i64 whole ="),
            layout_check("cast", {"X": (4096,)}, {"out_dtype": "float16"}),
            "data race",
        ),
    },
}
each_sanitiser = pytest.mark.parametrize("sanitiser", PLANTED)


class ListingCard(HostCard):
    """It runs nothing, and lists each kernel with the form of its launch."""

    def __init__(self):
        super().__init__(None)
        self.launches = set()

    def kernel(self, source, name, blocks, threads, arguments):
        self.launches.add((source, name, threads == 256, min(blocks, 3)))


def small_checks(most_elements):
    written = [check for op in CupyBackend().ops for check in written_checks(op, "standard")]
    return sorted((check for check in written + layout_checks() if size_of(check) <= most_elements), key=size_of)


@pytest.fixture(scope="module")
def covering_cases(builds):
    """Small cases that launch each kernel in the usual block and in another, with work for 1, 2 and more blocks."""
    card, cases, tried = ListingCard(), {}, set()
    for check in small_checks(2**17):
        signature = check.signature
        operands = frozenset((slot, spec.dtype) for slot, spec in signature.inputs.items())
        form = check.op.name, repr(signature.attrs), operands, size_of(check).bit_length()
        if form not in tried:
            tried.add(form)
            known = len(card.launches)
            with Program(card, case := check.case()) as program:
                CupyBackend().build(program)
            if len(card.launches) > known:
                cases[check.name] = case
    shipped = {(source, name) for source in SOURCES for name in builds.parameter_sizes(source)}
    assert shipped - {launch[:2] for launch in card.launches} == set()
    return cases


@pytest.mark.extras
@pytest.mark.slow_cuda
@each_sanitiser
def test_every_kernel_is_clean_and_each_planted_fault_is_reported(builds, covering_cases, sanitiser, tmp_path_factory):
    jobs = {name: (KERNELS, case) for name, case in covering_cases.items()}
    for name, (fault, check, _) in PLANTED[sanitiser].items():
        jobs[name] = with_fault(tmp_path_factory.mktemp("fault"), *fault), check.case()
    reports = reports_of(sanitiser, builds, jobs)
    for name, (_, _, words) in PLANTED[sanitiser].items():
        assert words in reports.pop(name, ""), name
    assert not reports, "\n".join(f"{name}\n{report[:3000]}" for name, report in reports.items())


@pytest.mark.exhaustive
@each_sanitiser
def test_all_checks_of_moderate_size_are_clean(builds, sanitiser):
    checks = [check for check in small_checks(2**17) if check.dtype not in ("float16", "float32")]
    assert reports_of(sanitiser, builds, {check.name: (KERNELS, check.case()) for check in checks}) == {}
