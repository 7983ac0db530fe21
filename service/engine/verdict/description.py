"""A Result in words, for a terminal, pytest and a CI report."""

from collections.abc import Iterator

from .report import Element, OutputReport
from .result import Result

AT_EDGES = "at infinity, NaN, subnormals or the ends of the range"
_ELEMENTS_SHOWN = 3


def describe(result: Result) -> str:
    """Takes a Result, and gives as text its status, findings, unjudged and worst elements, and how to reproduce it."""
    headline = f"{result.check or result.op}: {result.status}"
    details = [f"{finding.cause} in {finding.output}: {finding.message}" for finding in result.findings]
    details += [text for text in (result.reason, *result.warnings) if text]
    details += [f"It fails only {AT_EDGES}."] if result.edge_only else []
    details += map(str, result.known_faults)
    details += [result.search.in_words()] if result.search else []
    details += [line for output in result.outputs for line in _open_elements(output)]
    if result.status != "passed":
        blamed = {finding.output for finding in result.findings}
        for output in result.outputs:
            if output.outside or output.unproven or output.name in blamed:
                details += [_element(output.name, each) for each in output.worst[:_ELEMENTS_SHOWN]]
        if result.reproduce:
            details.append(f"reproduce: {result.reproduce}")
    return "\n  ".join([f"{headline}, grade {result.grade}" if result.grade else headline, *details])


def _open_elements(output: OutputReport) -> Iterator[str]:
    if output.unjudged:
        yield f"{output.name}: {output.unjudged} of {output.elements} elements not judged"
    if output.unproven:
        yield f"{output.name}: {output.unproven} of {output.elements} elements unproven"


def _element(output: str, element: Element) -> str:
    bits = f" ({element.got_hex})" if element.got_hex else ""
    return (
        f"{output}{element.index}: got {element.got:.9g}{bits}, expected {element.expected:.9g}, "
        f"{element.interval} interval [{element.low:.9g}, {element.high:.9g}]"
    )
