import sys
from pathlib import Path
from typing import Annotated

import typer

from .connecting import open_service, refuse_empty_url
from .exits import Exit
from .options import AsJson, Markdown, RetrySeconds, Url
from .report_files import clear_reports, write_report

_LONGEST_FILE_NAME = 255


def compare(
    run: Annotated[str, typer.Argument(help="A run's id, `latest`, or a file from `run --json`.")],
    baseline: Annotated[str, typer.Argument(help="The earlier run, given in the same way.")],
    markdown: Markdown = None,
    url: Url = None,
    retry_seconds: RetrySeconds = None,
    as_json: AsJson = False,
) -> None:
    """Show what has changed since a baseline. New failures exit with 1, and lost coverage with 3."""
    from ..client.runs import compare_runs
    from ..runs.reports.markdown import comparison_markdown
    from ..runs.reports.text import comparison_text, comparison_verdict

    clear_reports(None, markdown)
    refuse_empty_url(url)
    with open_service(url, retry_seconds) as service:
        comparison = compare_runs(service, _id_or_file(run), _id_or_file(baseline))
    text = comparison.model_dump_json(indent=2, ensure_ascii=True) if as_json else comparison_text(comparison)
    print(text, flush=True)
    if as_json:
        warnings = [f"Warning: {warning}" for warning in comparison.warnings]
        print(*warnings, comparison_verdict(comparison), sep="\n", file=sys.stderr)
    if markdown:
        write_report(markdown, comparison_markdown(comparison).encode())
    raise typer.Exit(Exit.of(comparison.status))


def _id_or_file(name: str) -> str | Path:
    may_be_id = name.replace("-", "").isalnum()
    if may_be_id and not Path(name[:_LONGEST_FILE_NAME]).is_file():
        return name
    return Path(name)
