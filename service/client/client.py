"""The Python client. It validates what the caller gives, and asks a server or this machine."""

import os
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from ..conversion.responses import Reports
from ..engine.cases.catalog import CheckInfo, CheckQuery
from ..engine.devices.models import Inventory
from ..engine.floats.formats import Array
from ..engine.graphs.reading import parse_graph
from ..engine.options import RunOptions
from ..engine.search.search import Budget
from ..engine.verdict.policy import Policy
from ..engine.verdict.result import Result
from ..errors import InvalidInput, quote
from ..runs.analysis.comparison import RunComparison
from ..runs.models import Run, RunSummary
from ..runs.request import RunRequest
from ..workers.spawning import embed_in_callers_program
from . import converting, posting, runs
from .arrays import arrays_by_slot
from .checking import Keywords, check_function, search_function
from .contract import Layouts, Names
from .interface import connect
from .own_shapes import Shapes, spell_cases
from .recording import default_seed
from .report import Report
from .runs import RunFilter

FilePath = str | os.PathLike[str]


class Client:
    """Takes a server's `url`, by default BF16CHECK_URL. With neither, the work is done on this machine.

    `token` defaults to BF16CHECK_TOKEN. `retry_seconds` is how long the methods for runs wait for a server that is away
    or busy: by default 120, or 15 until it has responded once.

    Methods that judge take the keywords `require`, `subnormals`, `rounding` and `accumulator`. Arrays may be
    NumPy's (bfloat16 is `ml_dtypes.bfloat16`) or PyTorch tensors.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, retry_seconds: float | None = None) -> None:
        embed_in_callers_program()
        self._service = connect(url or os.environ.get("BF16CHECK_URL"), token, _seconds("retry_seconds", retry_seconds))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._service.close()

    def checks(self, op: str | None = None, **filters: str | None) -> list[CheckInfo]:
        """Gives the checks of one op or of all, by the filters `suite`, `dtype`, `direction`, `select` and `shapes`."""
        return self._service.checks(CheckQuery.parse({"op": op, **filters}, "filter"))

    def inputs(self, check: str, seed: int = 0) -> dict[str, Array]:
        """Takes a check's name, and gives its inputs by slot, as arrays that the caller may write to."""
        inputs = self._service.inputs(_name(check), _seed(seed))
        return {slot: np.array(array, order="C") for slot, array in inputs.items()}

    def run(self, check: str, backend: str | None = None, device: str | None = None, **options: str | int) -> Result:
        """Runs a named check on a backend, and gives its result. It also takes `seed` and `repeat`."""
        chosen = RunOptions.parse({"backend": backend, "device": device, **options}, "keyword")
        return self._service.run(_name(check), chosen)

    def verify(self, check: str, outputs: Mapping[str, Any], seed: int = 0, **policy: str) -> Result:
        """Judges what a kernel gave for `inputs(check, seed)`."""
        return self._service.verify(_name(check), arrays_by_slot(outputs), _seed(seed), Policy.parse(policy, "keyword"))

    def verify_op(
        self,
        op: str,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        attrs: Mapping[str, Any] | None = None,
        **policy: str,
    ) -> Result:
        """Judges a kernel's outputs for inputs of the caller's own."""
        inputs, outputs = arrays_by_slot(inputs), arrays_by_slot(outputs)
        if both := inputs.keys() & outputs.keys():
            raise InvalidInput(f"{quote(min(both))} is given as an input and as an output.")
        tensors = {**inputs, **outputs}
        if not isinstance(attrs, Mapping | None):
            raise InvalidInput(f"Attributes go in a dict by name, and not as {type(attrs).__name__}.")
        return self._service.verify_op(_name(op), tensors, dict(attrs or {}), Policy.parse(policy, "keyword"))

    def verify_graph(self, graph: Mapping[str, Any], tensors: Mapping[str, Any], **policy: str) -> Result:
        """Judges a kernel's outputs against a graph. `tensors` holds them and the graph's inputs, by name."""
        return self._service.verify_graph(parse_graph(graph), arrays_by_slot(tensors), Policy.parse(policy, "keyword"))

    def check(
        self,
        function: Callable[..., Any],
        op: str,
        *,
        dtype: str = "bfloat16",
        direction: Literal["forward", "grad"] = "forward",
        suite: str = "standard",
        select: str | None = None,
        shapes: Shapes | None = None,
        attrs: Mapping[str, Any] | None = None,
        seed: int | None = None,
        repeat: int = 1,
        tensors: Literal["numpy", "torch"] | None = None,
        device: str = "cpu",
        raises: bool = True,
        acknowledge: Collection[str] | bool = (),
        layouts: Layouts = None,
        overwrites: Names = (),
        **policy: str,
    ) -> Report:
        """Checks a function against the named checks of an op, and raises `CheckFailed` unless it passes.

        The function gets the op's tensors by position, after the upstream gradient if there is one, and the
        attributes that it names by keyword, in the op's spelling or PyTorch's. A check is run without the optional
        inputs that the function lacks, and skipped if it needs an attribute that the function lacks. Either gives an
        `UntestedWarning`, unless `acknowledge` lists that input or attribute, or is True. `select` holds globs over
        all checks of the op, in place of `suite`. `shapes`, such as [(8, 4096), (1, 4096)], takes its place too: the
        op's designed values and layouts are then checked at those shapes, with the attributes in `attrs`.
        `seed` defaults to pytest's `--bf16check-seed`, or 0.

        PyTorch code gets PyTorch tensors, unless `tensors` says otherwise, and `op` may be PyTorch's name. With
        `direction="grad"` it may be the forward function, whose gradient then comes from autograd.

        The tensors are views, laid out as the check states, and a parameter `out` gets memory for the result.
        `layouts` names the only layouts that the function takes, such as "dense", for all slots or in a dict by slot.
        `overwrites` names the inputs that it may write to.
        """
        __tracebackhide__ = True
        seed = default_seed() if seed is None else seed
        keywords = Keywords(
            dtype, direction, seed, repeat, tensors, device, raises, acknowledge, layouts, overwrites, policy
        )
        cases = spell_cases(shapes, attrs)
        chosen = None if select or cases is not None else suite
        return check_function(self._service, function, op, keywords, suite=chosen, select=select, shapes=cases)

    def search(
        self,
        function: Callable[..., Any],
        op: str,
        *,
        seconds: float | None = None,
        cases: int | None = None,
        dtype: str = "bfloat16",
        direction: Literal["forward", "grad"] = "forward",
        seed: int | None = None,
        repeat: int = 1,
        tensors: Literal["numpy", "torch"] | None = None,
        device: str = "cpu",
        raises: bool = True,
        acknowledge: Collection[str] | bool = (),
        layouts: Layouts = None,
        overwrites: Names = (),
        **policy: str,
    ) -> Report:
        """Draws cases of an op until the function fails one, shrinks that, and raises `CheckFailed` with its trigger.

        It draws for so many `seconds` or so many `cases`, by default for 10 seconds. The same seed draws the same
        cases. The function and the other keywords are those of `check`.
        """
        __tracebackhide__ = True
        seed = default_seed() if seed is None else seed
        keywords = Keywords(
            dtype, direction, seed, repeat, tensors, device, raises, acknowledge, layouts, overwrites, policy
        )
        return search_function(self._service, function, op, keywords, Budget.of(_seconds("seconds", seconds), cases))

    def start_run(self, **request: Any) -> Run:
        """Takes the fields of a run's request, such as `suite` and `backends`, and gives the run without waiting."""
        return self._service.start_run(RunRequest.parse(request, "keyword"))

    def post_run(self, results: posting.Results, **fields: Any) -> Run:
        """Takes a Report, or Results that have been judged already, stores them as one run, and gives it.

        The keywords are `source`, `labels`, `known_failures`, `seed`, `problems`, `warnings` and `host`, which defaults
        to this machine.
        """
        return self.get_run(self._service.post_run(posting.posted_request(results, fields)))

    def get_run(self, run: str | RunSummary, results: Literal["all", "problems", "none"] = "all") -> Run:
        """Takes a run, its id or "latest", and gives it as it stands now. `problems` leaves out passes and skips."""
        if results not in ("all", "problems", "none"):
            raise InvalidInput(f"`results` is 'all', 'problems' or 'none', not {quote(results)}.")
        return self._service.get_run(_run_id(run), results)

    def follow_run(self, run: str | RunSummary) -> Iterator[Run]:
        """Gives the run a few times a second. The last one given has finished, and it alone holds the results."""
        return runs.follow(self._service, _run_id(run))

    def wait_for_run(self, run: str | RunSummary, timeout: float | None = None) -> Run:
        """Gives the finished run with its results, whatever its status.

        After `timeout` seconds it raises TimeoutError, and the run goes on.
        """
        timeout, started = _seconds("timeout", timeout), time.monotonic()
        for current in self.follow_run(run):
            if not current.is_finished and timeout is not None and time.monotonic() - started >= timeout:
                raise TimeoutError(f"Run {current.id} is still {current.status} after {timeout:g} s.")
        return current

    def cancel_run(self, run: str | RunSummary) -> Run:
        """Stops a run, and gives it with the results that it has. A run that has ended stays as it is."""
        return self._service.cancel_run(_run_id(run))

    def list_runs(self, status: str | None = None, label: str | None = None, limit: int = 50) -> list[RunSummary]:
        """Gives the newest runs first, without their results. `label` is a label's name, or `name=value`."""
        return self._service.list_runs(RunFilter.parse({"status": status, "label": label, "limit": limit}, "argument"))

    def compare_runs(self, run: str | RunSummary | Path, baseline: str | RunSummary | Path) -> RunComparison:
        """Gives what has changed since the baseline. Each is a run, its id, or the Path of a run saved as JSON."""
        return runs.compare_runs(self._service, _comparable(run), _comparable(baseline))

    def devices(self) -> Inventory:
        """Gives the CPU, the GPUs, CUDA and cuDNN of the machine that does the work."""
        return self._service.devices()

    def convert(self, values: Any, to: str = "bfloat16", **options: str | int) -> converting.Converted:
        """Takes an array, a tensor or numbers, and gives the `array` rounded to a dtype, with a `report` of the loss.

        The options are `rounding`, `seed`, `source_dtype`, `saturate` and `scale_rule`.
        """
        return converting.convert_array(self._service, values, {"to": to, **options})

    def convert_file(self, path: FilePath, out: FilePath, to: str = "bfloat16", **options: Any) -> list[str]:
        """Converts a file to the file `out`, in the format of its suffix, and gives the warnings.

        It takes the options of `convert`, and `keep`, `format`, `output` and `shape`.
        """
        return converting.convert_file(self._service, _path(path), _path(out), {"to": to, **options})

    def convert_folder(self, path: FilePath, out: FilePath, to: str = "bfloat16", **options: Any) -> Reports:
        """Converts a model's folder to the new folder `out`, always on this machine, and gives the report.

        It takes the options of `convert`, and `keep`.
        """
        return converting.convert_folder(_path(path), _path(out), {"to": to, **options})

    def conversion_report(self, path: FilePath, to: str = "bfloat16", **options: Any) -> Reports:
        """Gives what a conversion would do to each tensor of a file or a folder, and writes nothing."""
        return converting.conversion_report(self._service, _path(path), {"to": to, **options})


def _run_id(run: str | RunSummary) -> str:
    if isinstance(run, RunSummary):
        return run.id
    if not isinstance(run, str) or not run:
        raise InvalidInput(f"A run is given as a Run, by its id or as 'latest', not as {quote(run)}.")
    return run


def _comparable(run: str | RunSummary | Path) -> str | Path | Run:
    return run if isinstance(run, Run | Path) else _run_id(run)


def _path(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput(f"A file is given by its path, not as {type(path).__name__}.")
    return Path(path)


def _seconds(name: str, seconds: float | None) -> float | None:
    if seconds is not None and not (isinstance(seconds, int | float) and seconds >= 0):
        raise InvalidInput(f"`{name}` is a number of seconds, 0 or more, not {quote(seconds)}.")
    return seconds


def _seed(seed: int) -> int:
    return RunOptions.parse({"seed": seed}, "argument").seed


def _name(name: str) -> str:
    if not isinstance(name, str):
        raise InvalidInput(
            f"A check or an op is given by its name, such as `check.name`, not as {type(name).__name__}."
        )
    return name
