"""From trials to scores, and whether they meet the targets."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .tolerances import TOLERANCES
from .trials import ZOO, Part, Trial, checks_that_reach

MIN_CAUGHT, MIN_RIGHT_CAUSE, MAX_WRONG_CAUSE = 0.98, 0.85, 0.02
MAX_WEAKER = MAX_INCONCLUSIVE = 0.01

Trials = Mapping[str, Sequence[Trial]]


@dataclass(frozen=True)
class Row:
    title: str
    total: int
    by_judge: int
    by_tolerance: Sequence[int] = ()
    at_least: float | None = None
    at_most: float | None = None

    @property
    def is_met(self) -> bool:
        highest = 1 if self.at_most is None else self.at_most
        return (self.at_least or 0) * self.total <= self.by_judge <= highest * self.total


@dataclass(frozen=True)
class Score:
    rows: list[Row]
    remarks: list[str]
    """Each miss, wrong cause and false alarm."""


def kinds_named(trials: Sequence[Trial]) -> Counter[str]:
    """In how many cases each kind was found."""
    return Counter(kind for trial in trials for kind in dict(trial.findings))


def leading_kinds(trials: Sequence[Trial]) -> set[str]:
    counts = kinds_named(trials)
    return {kind for kind, count in counts.items() if count == max(counts.values())}


def has_right_cause(causes: Sequence[str], trials: Sequence[Trial]) -> bool:
    """A tie with a wrong kind is not right."""
    leading = leading_kinds(trials)
    return bool(leading) and leading <= set(causes)


def _rejections(title: str, trials: Trials, rejects: Callable[[Trial], bool], **target: float) -> Row:
    by_tolerance = [sum(any(name in t.exceeded for t in each) for each in trials.values()) for name in TOLERANCES]
    return Row(title, len(trials), sum(any(map(rejects, each)) for each in trials.values()), by_tolerance, **target)


def _ordinary(trials: Trials) -> Trials:
    return {name: [trial for trial in each if trial.is_ordinary] for name, each in trials.items()}


def _failed(trial: Trial) -> bool:
    return trial.status == "failed"


def _not_passed(trial: Trial) -> bool:
    return trial.status != "passed"


def _score_faulty(trials: Trials) -> Score:
    remarks, right, wrong, mostly_wrong = [], 0, 0, 0
    for name, each in trials.items():
        kernel, named = ZOO["faulty"][name], kinds_named(each)
        due, strangers = " or ".join(kernel.causes) or "no kind", [kind for kind in named if kind not in kernel.causes]
        right += has_right_cause(kernel.causes, each)
        wrong += bool(strangers)
        mostly_wrong += bool(leading_kinds(each) - set(kernel.causes))
        failures = [trial for trial in each if _failed(trial)]
        if not failures:
            reached = checks_that_reach(kernel)
            where = f"It shows on {len(reached)}, such as {reached[-1]}" if reached else "No check reaches it"
            remarks.append(f"missed       {name}: {kernel.description}. {where}")
        elif kernel.causes and not named:
            remarks.append(f"no cause     {name}: {due} is due; fails {len(failures)}, first {failures[0].case}")
        for kind in strangers:
            case, message = next((t.case, dict(t.findings)[kind]) for t in each if kind in dict(t.findings))
            remarks.append(f"wrong cause  {name}: {due} is due, found {dict(named)}; {kind} on {case}: {message}")
    with_kind = sum(bool(ZOO["faulty"][name].causes) for name in trials)
    rows = [
        _rejections("Faulty kernels caught", trials, _failed, at_least=MIN_CAUGHT),
        _rejections("  on basic inputs alone", _ordinary(trials), _failed),
        Row("Right cause, where a kind fits", with_kind, right, at_least=MIN_RIGHT_CAUSE),
        Row("A wrong cause on any check", len(trials), wrong, at_most=MAX_WRONG_CAUSE),
        Row("  as the most frequent kind", len(trials), mostly_wrong),
    ]
    return Score(rows, sorted(remarks))


def _false_alarms(trials: Trials) -> list[str]:
    remarks = []
    for name, each in trials.items():
        for status, label in (("failed", "false alarm "), ("inconclusive", "inconclusive")):
            if found := [trial for trial in each if trial.status == status]:
                others = "; also " + ", ".join(trial.case for trial in found[1:4]) if found[1:] else ""
                remarks.append(f"{label} {name} ({len(found)}): {found[0].case}: {found[0].reason}{others}")
    return sorted(remarks)


def _without_garbled(trials: Trials) -> Trials:
    """Leaves out the inconclusive checks on which a kernel is known to give garbage. A failure there still counts."""

    def is_garbled(name: str, trial: Trial) -> bool:
        return trial.status == "inconclusive" and fnmatchcase(trial.case, ZOO["correct"][name].garbles or "")

    return {name: [trial for trial in each if not is_garbled(name, trial)] for name, each in trials.items()}


def score(part: Part, trials: Trials) -> Score:
    if part == "faulty":
        return _score_faulty(trials)
    if part == "correct":
        rows = [
            _rejections("Correct kernels not passed", _without_garbled(trials), _not_passed, at_most=0),
            _rejections("  with garbled rows too", trials, _not_passed),
            _rejections("  on basic inputs alone", _ordinary(trials), _not_passed),
        ]
        return Score(rows, _false_alarms(trials))
    singly = {f"{name} {trial.case}": [trial] for name, each in trials.items() for trial in each}
    statuses = Counter(trial.status for (trial,) in singly.values())
    if part == "faulty_uploads":
        flagged = {name: each for name, each in trials.items() if each}
        missed = [name for name, each in flagged.items() if not any(map(_not_passed, each))]
        rows = [
            Row("assert_close's faults passed", len(flagged), len(missed), at_most=MAX_WEAKER),
            Row("  its single outputs passed", len(singly), statuses["passed"]),
        ]
        passed = [f"passed       {name}" for name, (trial,) in singly.items() if trial.status == "passed"]
        return Score(rows, [f"missed       {name}, on random tensors" for name in missed] + passed)
    rows = [
        _rejections("Correct uploads failed", singly, _failed, at_most=0),
        Row("  inconclusive", len(singly), statuses["inconclusive"], at_most=MAX_INCONCLUSIVE),
    ]
    return Score(rows, _false_alarms(trials))


def table(rows: Sequence[Row]) -> str:
    def line(title, *cells):
        return f"{title:<32}" + "".join(
            f"{cell:>{width}}" for cell, width in zip(cells, (6, 15, 16, 15, 16), strict=True)
        )

    def share(count, total):
        return f"{count} ({count / total:.1%})" if total else "-"

    lines = [line("", "of", "bf16check", *TOLERANCES, "target")]
    for row in rows:
        target = f">= {row.at_least:.0%}" if row.at_least else "" if row.at_most is None else f"<= {row.at_most:.0%}"
        others = [share(count, row.total) for count in row.by_tolerance] or [""] * len(TOLERANCES)
        if not row.is_met:
            target += " MISSED"
        lines.append(line(row.title, row.total, share(row.by_judge, row.total), *others, target))
    return "\n".join(each.rstrip() for each in lines)
