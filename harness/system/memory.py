"""Decides when to kill a child process before it exhausts the machine's memory."""

import contextlib
import math
import os
from collections.abc import Collection

import psutil

from harness.core.errors import UsageError

_MAX_RESERVE_BYTES = 2**30


def gigabytes_in(variable: str, default: float) -> float:
    """Reads a size in GB from an environment variable, and returns it in bytes."""
    text = os.environ.get(variable) or str(default)
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise UsageError(f"{variable} must be a number of GB, not '{text}'.")


def child_limit() -> float:
    return gigabytes_in("NUMERICS_MEMORY_GB", math.inf)


def reason_to_kill(pid: int, children: Collection[int], limit: float) -> str | None:
    """Returns the reason to kill child `pid` for its memory use, or None."""
    if limit < math.inf and _largest_rss(pid) > limit:
        return f"a child took more than the {limit / 1e9:g} GB of NUMERICS_MEMORY_GB"
    memory = psutil.virtual_memory()
    reserve = min(memory.total // 32, _MAX_RESERVE_BYTES)
    if memory.available >= reserve:
        return None
    held = {child: _largest_rss(child) for child in {pid, *children}}
    # Killing a small child would not help when other programs have filled the memory.
    if held[pid] == max(held.values()) and held[pid] > reserve:
        return f"memory ran short, with {held[pid] / 1e9:.1f} GB in one child"
    return None


def _largest_rss(pid: int) -> int:
    """Returns the largest RSS in a process tree. A sum would count pages shared by forks twice."""
    largest = 0
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                largest = max(largest, process.memory_info().rss)
    return largest
