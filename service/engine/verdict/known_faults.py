"""The faults that are known in libraries, and whether a Result shows one of them."""

import re
import tomllib
from collections.abc import Collection
from functools import cache
from importlib.resources import files
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ...globs import matches
from .report import KnownFault
from .result import AUDIT, Result

UNNAMED = "unnamed"
"""Stands among `causes` for an output that fails with no finding."""
_BACKENDS = {
    "torch": ("torch", "torch_default", "torch_compile", AUDIT),
    "paddle": ("paddle",),
    "onednn": ("onednn",),
}


class Entry(BaseModel):
    """One row of known_faults.toml, which explains the fields."""

    model_config = ConfigDict(extra="forbid")

    library: Literal["torch", "paddle", "onednn"]
    number: int
    title: str
    versions: list[str]
    trigger: str
    workaround: str
    needs: Literal["AVX-512"] | None = None
    checks: list[str]
    checks_on_some_cpus: list[str] = []
    aten: list[str] = []
    dtypes: list[str]
    outcome: Literal["wrong", "loose", "inconclusive", "error"]
    outputs: list[str] = ["*"]
    causes: list[str] = []
    edge_only: bool = False
    message: str = ""

    @property
    def id(self) -> str:
        return f"{self.library}-{self.number}"

    def covers(self, result: Result) -> bool:
        """Says whether the fault is known to reach this kernel. All were seen on a CPU."""
        if result.backend not in _BACKENDS[self.library] or result.device != "cpu" or result.dtype not in self.dtypes:
            return False
        if result.backend == AUDIT:
            return any(each.startswith(f"{result.op}:") for each in self.aten)
        globs = [*self.checks, *self.checks_on_some_cpus]
        if result.search:
            return matches(result.op, [glob.partition(".")[0] for glob in globs]) and self.outcome != "inconclusive"
        return matches(result.check or "", globs)

    def explains(self, result: Result, output: str, grade: str, far_off: Collection[str]) -> bool:
        """Says whether one output fails in this fault's way."""
        found = {each.cause for each in result.findings if each.fails and each.output == output} or {UNNAMED}
        if grade != self.outcome or not found <= set(self.causes) or (self.edge_only and not result.edge_only):
            return False
        if result.backend != AUDIT:
            return matches(output, self.outputs)
        return matches(f"{result.op}:{output}", self.aten) and (output not in far_off or UNNAMED not in found)


@cache
def entries() -> list[Entry]:
    table = tomllib.loads(files(__package__).joinpath("known_faults.toml").read_text(encoding="utf-8"))
    return [Entry(library=library, **row) for library, rows in table.items() for row in rows]


def known_faults_in(result: Result, far_off: Collection[str] = ()) -> list[KnownFault]:
    """Gives the known faults that together explain all that is wrong in a Result, or none if anything is left.

    `far_off` has the outputs of an audited call whose errors are too large to match without a named cause.
    """
    if result.status in ("passed", "skipped"):
        return []
    candidates = [entry for entry in entries() if entry.covers(result)]
    # A sum that is kept in 16 bits may stay inside a wide interval, and show as an excess of error.
    grades = {each.name: "loose" for each in result.outputs if each.has_excess_error}
    if result.status == "failed" or grades:
        blamed = {each.output for each in result.findings if each.fails}
        grades |= {each.name: each.grade for each in result.outputs if each.outside or each.name in blamed}
        found = [
            [entry for entry in candidates if entry.explains(result, name, grades.get(name, ""), far_off)]
            for name in [*grades, *(blamed - grades.keys())]
        ]
    else:
        of_status = [entry for entry in candidates if entry.outcome == result.status]
        found = [[entry for entry in of_status if re.search(entry.message, result.reason or "")]]
    by_id = {entry.id: entry for of_output in found for entry in of_output} if all(found) else {}
    return [KnownFault(id=id, title=e.title, versions=e.versions, workaround=e.workaround) for id, e in by_id.items()]
