"""The line of the reference that an op comes from."""

import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path

import torch

_OURS, _TORCH = (f"{folder}{os.sep}" for folder in (Path(__file__).parents[1], Path(torch.__file__).parent))
_LAYERS = str(Path(_TORCH, "nn", "modules"))


def innermost_line() -> str | None:
    """Gives the innermost line outside PyTorch that is running."""
    frame, of_layer = inspect.currentframe(), None
    while frame and frame.f_code.co_name not in ("_engine_run_backward", "_run_traced"):
        file = frame.f_code.co_filename
        if not file.startswith((_OURS, _TORCH)) or (file.startswith(_LAYERS) and not of_layer):
            line = re.sub(r"[^ -~]", "?", f"{file.rpartition(os.sep)[2][-150:]}:{frame.f_lineno}")
            if not file.startswith(_LAYERS):
                return line
            of_layer = line
        frame = frame.f_back
    return of_layer


class Sources:
    def __init__(self, locate: Callable[[], str | None] = innermost_line) -> None:
        self._locate = locate
        self._by_autograd_node: dict[int, str | None] = {}

    def current(self) -> str | None:
        """Gives where the running op comes from. A gradient has the place of the op that it is the gradient of."""
        place = self._locate()
        node = torch._C._current_autograd_node()
        if node is not None:
            return place or self._by_autograd_node.get(node._sequence_nr())
        # Autograd has numbered this op's node just before it runs the op.
        self._by_autograd_node.setdefault(torch.autograd._get_sequence_nr() - 1, place)
        return place
