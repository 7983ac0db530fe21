from importlib import import_module

import pytest

from bf16check.released_paths import MOVED

UNMOVED = [
    "engine.check",
    "engine.ops.base",
    "engine.backends",
    "engine.devices",
    "engine.tensors",
    "runs.history.schema",
]
UNMOVED += [f"runs.{name}" for name in ("runner", "plan", "execution", "conclusion", "models", "hosts", "reports")]


@pytest.mark.parametrize(("old", "new"), [*MOVED.items(), ("engine.geometry.axes", "engine.ops.geometry.axes")])
def test_a_released_path_gives_the_same_module(old, new):
    assert import_module(f"bf16check.{old}") is import_module(f"bf16check.{new}")


@pytest.mark.parametrize("path", UNMOVED)
def test_the_other_released_paths_are_where_they_were(path):
    assert import_module(f"bf16check.{path}").__name__ == f"bf16check.{path}"
