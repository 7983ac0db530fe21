"""What the two commands that keep running do first."""

import logging
import os

from ..settings import Settings, load_settings


def start_up(**overrides: object) -> Settings:
    """Sets up logging, and gives the settings with these overrides."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger(__name__.partition(".")[0]).setLevel(logging.INFO)
    settings = load_settings(**overrides)
    # Kernels run in child processes, which need no secret, and whose libraries may print their environment.
    for name in ("BROKER", "TOKEN", "READ_TOKEN"):
        os.environ.pop(f"BF16CHECK_{name}", None)
    return settings
