"""How much memory this process may still take."""

import math
import os
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def free_memory() -> float:
    """Gives bytes. Linux tells what is free and what a container is allowed. Elsewhere it is all of the machine's."""
    free = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf]
    with suppress(OSError, KeyError):
        free.append(1024 * _numbers(Path("/proc/meminfo"))["MemAvailable:"])
    with suppress(OSError, KeyError, ValueError):  # Without a limit, the file says "max".
        free.append(int((_CGROUP / "memory.max").read_text()) - _numbers(_CGROUP / "memory.stat")["anon"])
    return min(free)


def _numbers(path: Path) -> dict[str, int]:
    return {name: int(number) for name, number, *_ in map(str.split, path.read_text().splitlines())}


def shortage(needed: float, free: float, whose: str = "this machine has free") -> str | None:
    """Gives the reason why a case that needs so many bytes is skipped, or None if they are there."""
    if needed <= free:
        return None
    return f"It needs about {needed / 2**30:.0f} GiB of memory, and {whose} {free / 2**30:.0f} GiB."
