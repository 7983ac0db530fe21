"""The judge: one function from a case and its outputs to a verdict, whoever computed them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ...errors import InvalidInput, unknown
from ..cases.case import Case, Signature
from ..cases.reference import formula_of
from ..cases.signatures import require_spec
from ..floats.distances import HISTOGRAM_BINS
from ..floats.formats import Array
from ..intervals.formula import Formula
from ..ops import OPS
from ..tensors.digests import digest, start_digest_all
from ..tensors.specs import TensorSpec
from .edges import fails_only_at_edges
from .excess import excess_error
from .findings import diagnose, hypotheses_about
from .findings.evidence import Hypothesis
from .findings.updates import updates_lost_to_rounding
from .grading import Grading
from .long_sums import has_improbable_errors
from .periods import judge_periods
from .policy import GRADES, Policy, grade_rank
from .report import Finding, OutputReport
from .result import Result, Status
from .ties import unbalanced_ties
from .wide_intervals import FarElements, far_elements

_BY_GRAVITY: tuple[Status, ...] = ("passed", "skipped", "inconclusive", "error", "failed")
_OVERRUN = "The kernel changed the guard bytes around this output. Check its bounds at the last block."


class OutputVerdict(NamedTuple):
    report: OutputReport
    findings: list[Finding]
    failure: str | None
    doubt: str | None
    is_edge_only: bool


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
    """Takes a case and a kernel's outputs by slot, and gives the verdict under a policy.

    `overrun` names the outputs whose guard bytes changed. `labels` are further fields of the Result.
    """
    require_outputs(case, outputs)
    if case.period:
        judge_period = partial(judge, case.period, policy=policy, overrun=overrun, **labels)
        return judge_periods(case, case.period, outputs, judge_period)
    inputs_sha256 = start_digest_all(case.tensors)
    case = replace(case, answers={name: outputs[name] for name in OPS[case.op].open_outputs if name in outputs})
    given = [name for name in case.outputs if name in outputs]
    hypotheses = hypotheses_about(case.op)
    verdicts = [judge_output(case, name, formula_of(case, name), outputs[name], policy, hypotheses) for name in given]
    if not any(verdict.failure for verdict in verdicts) and (ties := unbalanced_ties(case, outputs, policy)):
        verdicts[0].findings.insert(0, ties)
        verdicts[given.index(ties.output)].report.grade = "wrong"
    result = conclude(case, verdicts, policy, overrun, inputs_sha256=inputs_sha256(), **labels)
    if result.status == "passed":
        result.warnings = [*result.warnings, *updates_lost_to_rounding(case, outputs)]
        result.warnings += OPS[case.op].remarks({**case.tensors, **case.answers}, case.attrs)
    return result


def conclude(
    case: Case, verdicts: Sequence[OutputVerdict], policy: Policy, overrun: Sequence[str] = (), **labels: Any
) -> Result:
    """Takes the verdict on each output of a case, and gives the Result."""
    reports = [verdict.report for verdict in verdicts]
    findings = [finding for verdict in verdicts for finding in verdict.findings]
    failures = [verdict.failure for verdict in verdicts if verdict.failure]
    doubts = [verdict.doubt for verdict in verdicts if verdict.doubt]

    findings += [Finding(kind="out_of_bounds_write", output=name, message=_OVERRUN) for name in overrun]
    failures = failures or [f"{each.output}: {each.cause}" for each in findings if each.fails]
    if not any(report.elements for report in reports):
        doubts.append("The output is empty, so nothing was judged")

    wrong = [verdict for verdict in verdicts if verdict.failure or any(each.fails for each in verdict.findings)]
    status: Status = "failed" if failures else "inconclusive" if doubts else "passed"
    result = Result.of_case(
        case,
        policy,
        status,
        "; ".join(failures or doubts) or None,
        grade=max((report.grade for report in reports), key=GRADES.index),
        findings=sorted(findings, key=lambda finding: not finding.fails),
        edge_only=bool(wrong) and not overrun and all(verdict.is_edge_only for verdict in wrong),
        outputs=reports,
        **labels,
    )
    return _without_misleading_findings(result)


def judge_output(
    case: Case,
    name: str,
    formula: Formula,
    output: Array,
    policy: Policy,
    hypotheses: Sequence[Hypothesis],
) -> OutputVerdict:
    grading = Grading(formula, output, policy)
    if has_improbable_errors(grading):
        grading = Grading(formula, output, policy, allows_worst_sums=False)
    far = far_elements(grading)
    report = _report(name, grading, far)
    findings = diagnose(case, name, grading, far, hypotheses)
    failure, doubt = _failure(name, grading), _doubt(report)
    if not failure and not doubt and report.correctly_rounded < 1:
        doubt = excess_error(name, formula, output, policy)
        report.has_excess_error = doubt is not None
    return OutputVerdict(report, findings, failure, doubt, fails_only_at_edges(grading))


def _failure(name: str, grading: Grading) -> str | None:
    if not grading.outside:
        return None
    failure = (
        f"{name}: {grading.outside} of {grading.got.size} elements lie outside the {grading.policy.require} interval"
    )
    if grading.allows_worst_sums:
        return failure
    return f"{failure}, with float32 sums in any plausible order"


def _doubt(report: OutputReport) -> str | None:
    """Gives the reason why an output that has not failed has not passed either."""
    if report.unproven:
        first = report.worst[0]
        return (
            f"{report.name}: {report.unproven} of {report.elements} elements lie far from the reference (at "
            f"{first.index}, {first.got:.9g} for {first.expected:.9g}), yet inside a {first.interval} interval that is "
            "too wide to tell. Use inputs that cancel or saturate less"
        )
    if 2 * report.unjudged > report.elements:
        return (
            f"{report.name}: {report.unjudged} of {report.elements} elements have no single right value, and are not "
            "judged. Use inputs with fewer NaNs, infinities and values out of range"
        )
    return None


def _without_misleading_findings(result: Result) -> Result:
    """Gives the Result with its findings turned into warnings, if it did not pass and all of them are allowed.

    The first finding would otherwise be read as the cause.
    """
    if result.status != "passed" and not any(finding.fails for finding in result.findings):
        result.warnings += [
            f"Allowed, and not the cause: {each.cause} in {each.output}. {each.message}" for each in result.findings
        ]
        result.findings = []
    return result


def worst_of(repeats: Sequence[Result]) -> Result:
    """Takes the Results of several runs of one case, and gives the worst.

    Bits that differ between the runs are reported, and fail nothing by themselves.
    """
    worst = max(repeats, key=_badness)
    for name in (report.name for report in worst.outputs):
        digests = {report.sha256 for each in repeats for report in each.outputs if report.name == name}
        if len(digests) > 1:
            message = (
                f"{len(repeats)} runs on the same inputs gave {len(digests)} different outputs. "
                "Atomic adds, a race or uninitialised memory do this."
            )
            worst.findings.append(Finding(kind="nondeterministic", output=name, message=message, fails=False))
    return worst


def worst_implementation(results: Mapping[str, Result]) -> tuple[str, Result]:
    """Takes the Results of a library's kernels for one case by name, and gives the worst, which names them all."""
    ran = [name for name, result in results.items() if result.status != "skipped"]
    name = max(ran or results, key=lambda each: _badness(results[each]))
    worst = results[name]
    if not ran:
        return name, worst
    verdicts = ", ".join(
        f"{each} {result.status}" + (f" ({result.grade})" if result.grade else "") for each, result in results.items()
    )
    changes = {
        "implementation": f"{worst.implementation}; {verdicts}",
        "reason": worst.reason and f"{name}: {worst.reason}",
    }
    return name, worst.model_copy(update=changes)


def _badness(result: Result) -> tuple[int, bool, int]:
    """A status that only a later server knows counts as an error."""
    gravity = _BY_GRAVITY.index(result.status if result.status in _BY_GRAVITY else "error")
    return gravity, not result.edge_only, grade_rank(result.grade or "wrong")


def _report(name: str, grading: Grading, far: FarElements) -> OutputReport:
    unjudged = grading.unjudged + far.excused
    judged = grading.got.size - unjudged
    correct = grading.got.size - grading.unjudged - int(grading.histogram.sum())
    return OutputReport(
        name=name,
        grade=grading.grade,
        elements=grading.got.size,
        outside=grading.outside,
        unjudged=unjudged,
        unproven=far.unproven,
        correctly_rounded=correct / judged if judged else 1.0,
        max_ulp=grading.max_ulp,
        sha256=digest(grading.got),
        ulp_histogram=dict(zip(HISTOGRAM_BINS, [correct, *grading.histogram[1:].tolist()], strict=True)),
        worst=grading.elements(far.first_unproven) if far.unproven and not grading.outside else grading.worst,
    )
