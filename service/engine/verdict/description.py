"""A Result in words, for a terminal, pytest and a CI report."""

from .result import Result

_ELEMENTS_SHOWN = 3


def describe(result: Result) -> str:
    """The status, the findings, the worst elements, and how to reproduce it."""
    lines = [f"{result.check or result.op}: {result.status}{f', grade {result.grade}' if result.grade else ''}"]
    lines += [f"  {finding.cause} in {finding.output}: {finding.message}" for finding in result.findings]
    lines += [f"  {text}" for text in (result.reason, *result.warnings) if text]
    if result.status != "passed":
        lines += [
            f"  {output.name}{each.index}: got {each.got:.9g}{f' ({each.got_hex})' if each.got_hex else ''}, "
            f"expected {each.expected:.9g}, {each.interval} interval [{each.low:.9g}, {each.high:.9g}]"
            for output in result.outputs
            for each in output.worst[:_ELEMENTS_SHOWN]
            if output.outside or any(finding.output == output.name for finding in result.findings)
        ]
        lines += [f"  reproduce: {result.reproduce}"] * bool(result.reproduce)
    return "\n".join(lines)
