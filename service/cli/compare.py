from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import InvalidInput, NotFound, explain, quote
from .exits import Exit
from .options import AsJson, Markdown, RetrySeconds, Url

if TYPE_CHECKING:
    from ..runs.analysis.comparison import RunComparison
    from ..runs.models import Run
    from .runs.there import There


def compare(
    run: Annotated[str, typer.Argument(help="A run's id, `latest`, or a file from `run --json`.")],
    baseline: Annotated[str, typer.Argument(help="The earlier run, given in the same way.")],
    markdown: Markdown = None,
    url: Url = None,
    retry_seconds: RetrySeconds = None,
    as_json: AsJson = False,
) -> None:
    """Show what has changed since a baseline. New failures exit with 1, and lost coverage with 3."""
    from ..runs.reports.markdown import comparison_markdown
    from ..runs.reports.text import comparison_text
    from .runs.report_files import clear_reports, write_report
    from .runs.there import there

    clear_reports(markdown)
    with nullcontext() if url is None else there(url, retry_seconds) as server:
        comparison = _compared(run, baseline, server)
    print(
        comparison.model_dump_json(indent=2, ensure_ascii=True) if as_json else comparison_text(comparison), flush=True
    )
    if markdown:
        write_report(markdown, comparison_markdown(comparison).encode())
    raise typer.Exit(Exit.of(comparison.status))


def _compared(run: str, baseline: str, server: "There | None") -> "RunComparison":
    from ..runs.analysis import comparison
    from ..runs.outcomes import Outcome
    from .runs.here import kept

    if server and not (_is_file(run) or _is_file(baseline)):
        return server.compare(run, baseline)
    now, then = (
        _from_file(Path(each)) if _is_file(each) else server.read(each, "all") if server else kept(each)
        for each in (run, baseline)
    )
    return comparison.compare(now, [*map(Outcome.of, now.results)], then, [*map(Outcome.of, then.results)])


def _is_file(name: str) -> bool:
    """An id holds letters, digits and hyphens alone."""
    return not name.replace("-", "").isalnum() or Path(name[:255]).is_file()


def _from_file(path: Path) -> "Run":
    from pydantic import ValidationError

    from ..engine.tensors.json import parse_json
    from ..runs.models import Run

    mend = "Save one with `bf16check run --json`, or from GET /v1/runs/{id}."
    try:
        run = Run.model_validate(parse_json(path.read_bytes()))
    except OSError as error:
        raise NotFound(f"Cannot read {quote(path)}: {error.strerror}.") from None
    except (InvalidInput, ValidationError) as error:
        cause = explain(error, "field", Run.model_fields) if isinstance(error, ValidationError) else error
        raise InvalidInput(f"{quote(path)} holds no run. {cause} {mend}") from None
    if len(run.results) != run.progress.done:
        raise InvalidInput(f"{quote(path)} holds {len(run.results)} of its run's {run.progress.done} results. {mend}")
    return run
