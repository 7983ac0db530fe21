"""The judge: one function from a case and its outputs to a verdict, whoever computed them."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import InvalidInput, unknown
from ..cases.case import Case, Signature
from ..cases.reference import formula_of
from ..cases.signatures import require_spec
from ..floats.distances import HISTOGRAM_BINS
from ..floats.formats import Array
from ..tensors.digests import digest, digest_all
from ..tensors.specs import TensorSpec
from .findings import diagnose
from .findings.variants import variants_of
from .grading import Grading
from .policy import GRADES, Policy, grade_rank
from .report import Finding, OutputReport
from .result import Result, Status

_BY_GRAVITY: tuple[Status, ...] = ("passed", "skipped", "inconclusive", "error", "failed")


def require_outputs(signature: Signature, outputs: Mapping[str, Array]) -> None:
    """Refuses a missing, extra, misshapen or wrongly typed output."""
    for name, array in outputs.items():
        if name not in signature.outputs:
            raise InvalidInput(unknown("output", name, signature.outputs))
        require_spec(name, TensorSpec(dtype=array.dtype.name, shape=array.shape), signature.outputs[name])
    for name, spec in signature.outputs.items():
        if name not in outputs and not spec.optional:
            raise InvalidInput(f"The output {name} is missing. It must be {spec.dtype} {list(spec.shape)}.")


def judge(
    case: Case, outputs: Mapping[str, Array], policy: Policy, overrun: Sequence[str] = (), **labels: Any
) -> Result:
    """`overrun` names the outputs whose guard bytes changed. `labels` are further fields of the Result."""
    require_outputs(case, outputs)
    reports, findings, failures, doubts = [], [], [], []
    for name in (name for name in case.outputs if name in outputs):
        grading = Grading(formula_of(case, name), outputs[name], policy)
        reports.append(_report(name, grading))
        findings += diagnose(name, grading, variants_of(case, name))
        if grading.outside:
            failures.append(
                f"{name}: {grading.outside} of {grading.got.size} elements lie outside the {policy.require} interval"
            )
        elif grading.is_inconclusive:
            doubts.append(
                f"{name}: the {grading.grade} interval accepts zero at {grading.unproven} of the "
                f"{grading.due_nonzero} elements that are not zero. "
                "Use shorter sums, small integers, or inputs that cancel or saturate less"
            )
    message = "The kernel changed the guard bytes around this output. Check its bounds at the last block."
    findings += [Finding(kind="out_of_bounds_write", output=name, message=message) for name in overrun]
    failures += [f"{each.output}: {each.kind}" for each in findings if each.fails and not failures]
    if all(report.unjudged == report.elements for report in reports) and any(report.elements for report in reports):
        doubts.append("No element is judged: each depends on a NaN, an infinity or a value out of range")

    status: Status = "failed" if failures else "inconclusive" if doubts else "passed"
    return Result.of(
        case.op,
        case.dtype,
        policy,
        status,
        "; ".join(failures or doubts) or None,
        grade=max((report.grade for report in reports), key=GRADES.index),
        findings=findings,
        outputs=reports,
        inputs_sha256=digest_all(case.tensors),
        **labels,
    )


def worst_of(repeats: Sequence[Result]) -> Result:
    """One verdict for several runs of one case. Bits that differ are reported, and fail nothing by themselves."""
    worst = max(repeats, key=lambda each: (_gravity(each.status), grade_rank(each.grade or "wrong")))
    for name in (report.name for report in worst.outputs):
        digests = {report.sha256 for each in repeats for report in each.outputs if report.name == name}
        if len(digests) > 1:
            message = (
                f"{len(repeats)} runs on the same inputs gave {len(digests)} different outputs. "
                "Atomic adds, a race or uninitialised memory do this."
            )
            worst.findings.append(Finding(kind="nondeterministic", output=name, message=message, fails=False))
    return worst


def _gravity(status: Status) -> int:
    """A status that only a later server knows counts as an error."""
    return _BY_GRAVITY.index(status if status in _BY_GRAVITY else "error")


def _report(name: str, grading: Grading) -> OutputReport:
    judged = grading.got.size - grading.unjudged
    correct = judged - int(grading.histogram.sum())
    return OutputReport(
        name=name,
        grade=grading.grade,
        elements=grading.got.size,
        outside=grading.outside,
        unjudged=grading.unjudged,
        correctly_rounded=correct / judged if judged else 1.0,
        max_ulp=grading.max_ulp,
        sha256=digest(grading.got),
        ulp_histogram=dict(zip(HISTOGRAM_BINS, [correct, *grading.histogram[1:].tolist()], strict=True)),
        worst=grading.worst,
    )
