"""`bf16check` for a fleet on one machine. It probes no framework, and the rest without starting processes.

PRETENDED_VERSION makes it another release. With SKIPPED_PAUSES, that many seconds of Celery's pauses between attempts
to reconnect pass at once, and then the file `skipped` appears in the data folder.
"""

import os
import time
from pathlib import Path

from bf16check import version

version.__version__ = os.environ.get("PRETENDED_VERSION", version.__version__)

from tests.faulty_server import BACKENDS, main  # noqa: E402

for name in set(filter(BACKENDS.is_built_in, BACKENDS)) - {"numpy", "scripted"}:
    del BACKENDS[name]


def skip_pauses(seconds):
    import kombu.utils.functional

    def sleep(pause):
        nonlocal seconds
        seconds -= pause
        if seconds < 0:
            Path(os.environ["BF16CHECK_DATA_DIR"], "skipped").touch()
            time.sleep(pause)

    kombu.utils.functional.sleep = sleep


def probe_in_this_process():
    """Four processes would be a third of a host's start. tests/workers and the test of the wheel cover them."""
    from bf16check.workers.probing import ProbeProcesses

    ProbeProcesses.call = lambda _, probe, seconds: probe()


if __name__ == "__main__":
    probe_in_this_process()
    if "SKIPPED_PAUSES" in os.environ:
        skip_pauses(float(os.environ["SKIPPED_PAUSES"]))
    main()
