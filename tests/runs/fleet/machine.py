"""`bf16check` for a fleet on one machine: it probes no framework, and PRETENDED_VERSION makes it another release."""

import os

from bf16check import version

version.__version__ = os.environ.get("PRETENDED_VERSION", version.__version__)

from tests.faulty_server import BACKENDS, main  # noqa: E402

for name in set(filter(BACKENDS.is_built_in, BACKENDS)) - {"numpy", "scripted"}:
    del BACKENDS[name]

if __name__ == "__main__":
    main()
