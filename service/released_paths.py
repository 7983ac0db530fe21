"""Keeps the module paths that a released manual names importable, wherever those modules live now."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "engine.attributes": "engine.ops.attributes",
    "engine.catalog": "engine.cases.catalog",
    "engine.conversion": "conversion",
    "engine.data": "engine.ops.recipes.generators",
    "engine.geometry": "engine.ops.geometry",
    "engine.judge": "engine.verdict.judge",
    "engine.own": "engine.custom",
    "engine.recipes": "engine.ops.recipes.recipe",
    "engine.verdict.accuracy": "engine.intervals.accuracy",
    "engine.verdict.formula": "engine.intervals.formula",
    "engine.verdict.interval": "engine.intervals.interval",
    "runs.local": "runs.jobs.local",
}
"""From the released path to today's, both within the package. A folder takes its modules along."""


class ReleasedPaths:
    """An import hook that answers an old path with the very module at the new one."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        for old, new in MOVED.items():
            prefix = f"{__package__}.{old}"
            if name == prefix or name.startswith(f"{prefix}."):
                current = f"{__package__}.{new}{name.removeprefix(prefix)}"
                return ModuleSpec(name, self, loader_state=current)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = import_module(module.__spec__.loader_state)
