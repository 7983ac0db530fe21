"""Which packages are installed, and which of them clash."""

import re
from importlib.metadata import distributions

REINSTALL = (
    "In a clone, install the `cuda` extra (driver 580 or later) or `cuda12` (525 or later) into a new environment: "
    "pip install -c constraints.txt '.[cuda]'"
)
_RELEVANT = re.compile(r"(cupy|cuda-|nvidia-).*|torch|triton|numpy|ml-dtypes|celery|redis")
# The packages of each family write the same files.
_FAMILIES = (re.compile(r"cupy(-cuda\w+)?"), re.compile(r"nvidia-cudnn-cu\d+"))


def installed_packages() -> dict[str, str]:
    found = {re.sub(r"[_.]", "-", str(each.name)).lower(): each.version for each in distributions()}
    return {name: found[name] for name in sorted(found) if _RELEVANT.fullmatch(name)}


def clash() -> str | None:
    """Gives a sentence about packages for two versions of CUDA that have overwritten each other."""
    installed = installed_packages()
    for family in _FAMILIES:
        if len(members := [name for name in installed if family.fullmatch(name)]) > 1:
            return f"{' and '.join(members)} are both installed, and overwrite each other's files."
    return None
