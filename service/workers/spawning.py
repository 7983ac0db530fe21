"""How worker processes are started."""

import multiprocessing
import sys
import threading
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType

_starting = threading.Lock()
_is_embedded = threading.Event()


def embed_in_callers_program() -> None:
    """Says that this process is somebody's own program and not the `bf16check` command, for all later workers."""
    _is_embedded.set()


class _Process(SpawnProcess):
    def start(self) -> None:
        """Starts the process. In a caller's program it hides two things for which `multiprocessing` has no switch.

        One is the main module, which each child would import, and so repeat a script with no `__main__` guard. The
        other is that the parent may be a daemon, which is allowed no children lest they outlive it. Workers never do.
        """
        if not _is_embedded.is_set():
            super().start()
            return
        parent = multiprocessing.current_process()
        with _starting:
            main, is_daemon = sys.modules["__main__"], parent.daemon
            sys.modules["__main__"], parent.daemon = ModuleType("__main__"), False
            try:
                super().start()
            finally:
                sys.modules["__main__"], parent.daemon = main, is_daemon


class WorkerContext(SpawnContext):
    """Starts processes by spawning them, since a forked one cannot use CUDA."""

    Process = _Process
