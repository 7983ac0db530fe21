"""Where in a model a call is made: in which module, on which line, and in which phase of the step."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from ...engine.verdict.place import Place
from ...tracing.sources import Sources


class Places:
    def __init__(self) -> None:
        self._names: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._running: list[str] = []
        self._optimiser: str | None = None
        self._lines, self._modules = Sources(), Sources(lambda: self._running[-1] if self._running else None)

    @contextmanager
    def followed(self) -> Iterator[None]:
        with ExitStack() as hooks:
            hooks.enter_context(register_module_forward_pre_hook(self._enter))
            hooks.enter_context(register_module_forward_hook(self._leave, always_call=True))
            hooks.enter_context(register_optimizer_step_pre_hook(lambda one, *_: self._step(type(one).__name__)))
            hooks.enter_context(register_optimizer_step_post_hook(lambda *_: self._step(None)))
            yield

    def current(self) -> Place:
        """It must be called for every op, so that a gradient can be led back to its forward op."""
        module, line = self._modules.current(), self._lines.current()
        if torch._C._current_autograd_node() is not None:
            return Place(phase="backward", module=module, source=line)
        # A step may call a closure, which runs the model.
        is_stepping = self._optimiser and not module
        return Place(phase="optimiser" if is_stepping else "forward", module=module or self._optimiser, source=line)

    def _step(self, optimiser: str | None) -> None:
        self._optimiser = optimiser

    def _enter(self, module: Any, _: Any) -> None:
        if module not in self._names:
            prefix = ".".join([*self._running[-1:], type(module).__name__])
            self._names.update({member: name for name, member in module.named_modules(prefix=prefix)})
        self._running.append(self._names[module])

    def _leave(self, *_: Any) -> None:
        del self._running[-1:]
