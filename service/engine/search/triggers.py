"""What a shrunk case needs in order to fail."""

from ..ops.spaces.space import OUT, UPSTREAM
from ..verdict.search_report import Threshold, Trigger
from .candidate import Subject
from .shrinking import Shrinker, Steps

_TENSORS = {UPSTREAM: "the upstream gradient", OUT: "the output"}


def thresholds_of(shrinker: Shrinker) -> Steps[list[Threshold]]:
    """Gives the sizes above 1 with what happens on both sides of them, the longest first."""
    best, thresholds = shrinker.best, []
    for size in shrinker.subject.space.sizes:
        if (length := best.point[size.name]) > 1:
            below = yield from shrinker.status_of(best.at({size.name: length - 1}))
            above = yield from shrinker.status_of(best.at({size.name: length + 1}))
            if below is not None:
                passes = {"shorter_passes": below == "passed", "longer_passes": above == "passed"}
                thresholds.append(Threshold(size=size.name, length=length, **passes))
    return sorted(thresholds, key=lambda each: -each.length)


def trigger_of(shrinker: Shrinker, thresholds: list[Threshold] | None) -> Trigger:
    """Gives the trigger of the shrinker's case. Without `thresholds`, time ran out before it was as small as can be."""
    best, subject = shrinker.best, shrinker.subject
    plainest = subject.space.plainest
    options = {name: best.point[name] for name in subject.space.options if best.point[name] != plainest[name]}
    slots = subject.op.inputs if isinstance(subject, Subject) else ()
    left_out = {slot.name for slot in slots if options.get(slot.name) is False}
    needs = [f"{name} left out" if name in left_out else f"{name}={value!r}" for name, value in options.items()]
    needs += [f"{_TENSORS.get(slot, slot)} in the layout {layout}" for slot, layout in best.layouts.items()]
    needs += [f"the {best.values} values"] if best.values else []
    fails = "fails" if shrinker.result.status == "failed" else "ends in an error"
    if thresholds is None:
        summary = f"{fails}, and time ran out before the case was as small as can be"
    elif not subject.space.sizes:
        summary = f"{fails} with {_listed(needs)}" if needs else f"{fails} on the example itself"
    else:
        summary = _in_words(thresholds, needs, fails)
    return Trigger(
        summary=summary,
        case=str(shrinker.result.check),
        is_minimal=thresholds is not None,
        thresholds=thresholds or [],
        options=options,
        layouts=dict(best.layouts),
        values=best.values,
    )


def _in_words(thresholds: list[Threshold], needs: list[str], fails: str) -> str:
    if not thresholds:
        return f"{fails} with {_listed(needs)}, whatever the sizes" if needs else f"{fails} in the smallest case"
    first, *others = thresholds
    passing = [first.length - 1] * first.shorter_passes + [first.length + 1] * first.longer_passes
    summary = f"{fails} {'at' if first.longer_passes else 'from'} {first.length:,} {first.size}"
    if passing:
        summary += f"; {_listed([f'{length:,}' for length in passing])} {'pass' if passing[1:] else 'passes'}"
    needs = [*(f"{each.length:,} {each.size}" for each in others), *needs]
    return f"{summary}. It also needs {_listed(needs)}" if needs else summary


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
