"""Decides when a child has to go, so that it does not take the machine with it."""

import contextlib
import math
import os
from collections.abc import Collection

import psutil

from harness.core.errors import UsageError

_MOST_RESERVED = 2**30


def gigabytes_in(variable: str, default: float) -> float:
    """A size that the environment gives in GB, in bytes."""
    text = os.environ.get(variable) or str(default)
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise UsageError(f"{variable} must be a number of GB, not '{text}'.")


def child_limit() -> float:
    return gigabytes_in("NUMERICS_MEMORY_GB", math.inf)


def excess(pid: int, children: Collection[int], limit: float) -> str | None:
    """Why this one of the harness's children must be ended, if it must."""
    if limit < math.inf and _held_by(pid) > limit:
        return f"a child took more than the {limit / 1e9:g} GB of NUMERICS_MEMORY_GB"
    memory = psutil.virtual_memory()
    reserve = min(memory.total // 32, _MOST_RESERVED)
    if memory.available >= reserve:
        return None
    held = {child: _held_by(child) for child in {pid, *children}}
    # Ending a small child would not help a machine that others have filled.
    if held[pid] == max(held.values()) and held[pid] > reserve:
        return f"memory ran short, with {held[pid] / 1e9:.1f} GB in one child"
    return None


def _held_by(pid: int) -> int:
    """By the largest process of its tree, since a fork shares most of its parent's pages."""
    largest = 0
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                largest = max(largest, process.memory_info().rss)
    return largest
