"""The Python client: for a server, or in process."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import numpy as np

from ..engine.cases.catalog import CheckInfo, CheckQuery
from ..engine.floats.formats import Array
from ..engine.options import RunOptions
from ..engine.verdict.policy import Policy
from ..engine.verdict.result import Result
from ..errors import InvalidInput, quote
from .arrays import arrays_by_slot
from .checking import check_function
from .report import Report
from .sources import InProcess, Remote, Source


class Client:
    """Without `url` or BF16CHECK_URL the work is done in this process. `token` defaults to BF16CHECK_TOKEN.

    Methods that judge take the keywords `require`, `subnormals` and `rounding`. Arrays may be NumPy's (bfloat16 is
    `ml_dtypes.bfloat16`) or PyTorch tensors.
    """

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        url = url or os.environ.get("BF16CHECK_URL")
        self._source: Source = Remote(url, token) if url else InProcess()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._source.close()

    def checks(self, op: str | None = None, **filters: str | None) -> list[CheckInfo]:
        """The named checks. The filters are `suite`, `dtype`, `direction` and `select`."""
        return self._source.checks(CheckQuery.parse({"op": op, **filters}, "filter"))

    def inputs(self, check: str, seed: int = 0) -> dict[str, Array]:
        """A check's inputs by slot, as arrays of the caller's own."""
        inputs = self._source.inputs(_name(check), _seed(seed))
        return {slot: np.array(array, order="C") for slot, array in inputs.items()}

    def run(self, check: str, backend: str | None = None, device: str | None = None, **options: str | int) -> Result:
        """Runs a named check on one of the service's own backends. It also takes `seed` and `repeat`."""
        chosen = RunOptions.parse({"backend": backend, "device": device, **options}, "keyword")
        return self._source.run(_name(check), chosen)

    def verify(self, check: str, outputs: Mapping[str, Any], seed: int = 0, **policy: str) -> Result:
        """Judges what a kernel gave for `inputs(check, seed)`."""
        return self._source.verify(_name(check), arrays_by_slot(outputs), _seed(seed), Policy.parse(policy, "keyword"))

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
        return self._source.verify_op(_name(op), tensors, dict(attrs or {}), Policy.parse(policy, "keyword"))

    def check(
        self,
        function: Callable[..., Any],
        op: str,
        *,
        dtype: str = "bfloat16",
        direction: Literal["forward", "grad"] = "forward",
        suite: str = "standard",
        select: str | None = None,
        seed: int = 0,
        repeat: int = 1,
        tensors: Literal["numpy", "torch"] = "numpy",
        device: str = "cpu",
        raises: bool = True,
        **policy: str,
    ) -> Report:
        """Checks a function against the named checks of an op, and raises `CheckFailed` unless it passes.

        The function gets the op's tensors by position, after the upstream gradient if there is one, and the
        attributes that it names by keyword. A check that needs more than it takes is skipped. `select` holds globs
        over all checks of the op, in place of `suite`.
        """
        __tracebackhide__ = True
        return check_function(
            self._source,
            function,
            op,
            dtype=dtype,
            direction=direction,
            suite=suite,
            select=select,
            seed=seed,
            repeat=repeat,
            tensors=tensors,
            device=device,
            raises=raises,
            policy=policy,
        )


def _seed(seed: int) -> int:
    return RunOptions.parse({"seed": seed}, "argument").seed


def _name(name: str) -> str:
    if not isinstance(name, str):
        raise InvalidInput(
            f"A check or an op is given by its name, such as `check.name`, not as {type(name).__name__}."
        )
    return name
