from typing import TYPE_CHECKING, Annotated

import typer

from .exits import Exit

if TYPE_CHECKING:
    from ..doctor.models import Diagnosis, Step


def doctor(
    seconds: Annotated[float, typer.Option(min=1, max=3600, help="For all steps together.")] = 50,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, to attach to a bug report.")] = False,
) -> None:
    """Try this machine's driver, GPU libraries, data folder and broker. The first broken step exits with 3."""
    from ..client.interface import diagnose_this_machine

    diagnosis = diagnose_this_machine(seconds, None if as_json else _print_step)
    print(diagnosis.model_dump_json(indent=2) if as_json else f"\n{_conclusion(diagnosis)}")
    raise typer.Exit(Exit.COULD_NOT_RUN if diagnosis.first_broken else Exit.PASSED)


def _print_step(step: "Step") -> None:
    print(f"{step.name:<12} {step.status:<8} {step.detail}", flush=True)


def _conclusion(diagnosis: "Diagnosis") -> str:
    for step in diagnosis.steps:
        if step.status == "broken":
            return f"The first broken step is {step.name}. {step.remedy}"
    absent = ", ".join(step.name for step in diagnosis.steps if step.status == "absent")
    return f"Nothing is broken. Absent, and so not tested: {absent}." if absent else "Nothing is broken."
