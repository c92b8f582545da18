"""Refusing a job that memory cannot hold, before it starts."""

import math
import os
import re
from pathlib import Path

_CGROUP = "/sys/fs/cgroup"


def require_memory(size: float, advice: str) -> None:
    """Refuse a job of `size` bytes that the host cannot hold. Linux would grant it, and kill it later."""
    if size > 2**26 and size > (free := free_memory()):
        raise MemoryError(
            f"This needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is available. {advice}"
        )


def free_memory() -> float:
    """The bytes that the host can give without swapping, within a container's limit."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    limits.append(1024 * _number_in("/proc/meminfo", "MemAvailable:", math.inf))
    for folder, limit, used in [("", "max", "anon "), ("memory/", "limit_in_bytes", "total_rss ")]:
        stem = f"{_CGROUP}/{folder}memory."
        limits.append(_number_in(stem + limit, "", math.inf) - _number_in(stem + "stat", used, 0))
    return min(limits)


def _number_in(path: str, label: str, default: float) -> float:
    found = os.access(path, os.R_OK) and re.search(rf"^{label} *(\d+)", Path(path).read_text(), re.MULTILINE)
    return int(found[1]) if found else default
