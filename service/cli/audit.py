import runpy
import sys
import traceback
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import Bf16CheckError
from .connecting import open_service, refuse_empty_url
from .exits import Exit
from .options import (
    Accumulator,
    AllowKnownFaults,
    Junit,
    Labels,
    Markdown,
    Require,
    RetrySeconds,
    Rounding,
    Several,
    Subnormals,
)
from .report_files import clear_reports, write_report

if TYPE_CHECKING:
    from ..runs.posted_request import PostedRequest


def audit(
    script: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A Python program that uses PyTorch.")],
    arguments: Annotated[Several, typer.Argument(metavar="[ARGUMENT]...", help="The script's own.")] = None,
    everything: Annotated[bool, typer.Option("--everything", help="Judge every call, and all of each.")] = False,
    save: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Save what reproduces each fault.")] = None,
    references: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Python that registers custom ops' references.")
    ] = None,
    allow_known_faults: AllowKnownFaults = False,
    require: Require = "staged",
    subnormals: Subnormals = "either",
    rounding: Rounding = "nearest_even",
    accumulator: Accumulator = "float32",
    label: Labels = None,
    junit: Junit = None,
    markdown: Markdown = None,
    url: Annotated[str | None, typer.Option(envvar="BF16CHECK_URL", help="Send the audit to this server.")] = None,
    retry_seconds: RetrySeconds = None,
) -> None:
    """Run a script, and judge each op that PyTorch computes for it. Options go before the script."""
    if find_spec("torch") is None:
        raise Bf16CheckError("An audit needs PyTorch, which the `torch` extra brings.")
    from ..client.posting import posted_request
    from ..engine.verdict.policy import Policy
    from ..testing import audit as audited

    clear_reports(junit, markdown)
    refuse_empty_url(url)
    policy = Policy.parse(
        {"require": require, "subnormals": subnormals, "rounding": rounding, "accumulator": accumulator}, "option"
    )
    fields = {"source": "bf16check audit", "labels": label or []}
    posted_request([], fields)  # A wrong label must not show only after the training.
    if references:
        runpy.run_path(str(references))
    with audited(everything=everything, save=save, allow_known_faults=allow_known_faults, **dict(policy)) as report:
        problem = _run_script(script, arguments or [])
    print("\n\n".join(filter(None, [repr(report), problem])), flush=True)
    if url or junit or markdown:
        request = posted_request(report, fields | {"problems": [problem] if problem else []})
        _publish(request, junit, markdown, url, retry_seconds)
    has_failed = any(result.status == "failed" for result in report.failures)
    raise typer.Exit(Exit.FAILED if has_failed else Exit.PASSED if report and not problem else Exit.COULD_NOT_RUN)


def _run_script(script: Path, arguments: list[str]) -> str | None:
    """Runs a script as `python` would. Gives a sentence if it did not end well."""
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        return f"The script ended with {stop.code!r:.200}." if stop.code else None
    except (Exception, KeyboardInterrupt) as error:
        traceback.print_exc()
        return f"The script ended with {type(error).__name__}, so the audit covers only what ran before."
    return None


def _publish(
    request: "PostedRequest", junit: Path | None, markdown: Path | None, url: str | None, retry_seconds: float | None
) -> None:
    from ..runs.posting import posted_run
    from ..runs.reports.junit import junit as as_junit
    from ..runs.reports.markdown import run_markdown

    run, records = posted_run(request, len(request.results))
    run = run.with_results(record.json for record in records)
    if junit:
        write_report(junit, as_junit(run))
    if markdown:
        write_report(markdown, run_markdown(run).encode())
    if url:
        with open_service(url, retry_seconds) as service:
            print(f"It is stored as run {service.post_run(request).id}.")
