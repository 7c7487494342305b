"""Estimates the time and memory of a task from its bundle. Only scheduling uses these."""

import contextlib
import math
from dataclasses import dataclass
from pathlib import Path

import psutil

from harness.core.bundle import Bundle
from harness.core.cell import Cell
from harness.pipeline.evaluator import Evaluator

# The memory of a compiler or builder process on a trivial program.
_PROCESS_BYTES = 300e6
# Judging holds about three float64s for an element. A builder holds every lane of a few tensors.
_JUDGED_BYTES, _LANES_PER_BYTE = 24, 60
_COMPILED_BYTES_PER_SECOND, _JUDGED_PER_SECOND = 100e3, 10e6
_FLOPS_ON_HARDWARE, _FLOPS_ELSEWHERE = 20e9, 0.5e9
# The files with a container's memory limit and usage, in cgroups v2 and v1.
_CGROUPS = (
    ("memory.max", "memory.current"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
)


@dataclass(frozen=True)
class Cost:
    seconds: float = 0.0
    bytes: float = 0.0


UNKNOWN_BUILD = Cost(bytes=1e9)


def cost_of_cell(cell: Cell, bundle: Bundle, evaluator: Evaluator) -> Cost:
    prepared = evaluator.prepare(cell)
    device, text = prepared.target.device, bundle.program.stat().st_size
    compiling = Cost(1 + math.sqrt(text / _COMPILED_BYTES_PER_SECOND), _PROCESS_BYTES + 6 * text)
    if device is None or evaluator.why_not_execute(prepared, bundle):
        return compiling
    rate = _FLOPS_ON_HARDWARE if device.executed_on == "hardware" else _FLOPS_ELSEWHERE
    elements = [math.prod(tensor.shape) for tensor in bundle.outputs]
    executing = _PROCESS_BYTES + 3 * _weights(bundle) + 8 * bundle.facts.largest_tensor_bytes
    judging = _JUDGED_BYTES * max(elements, default=0) + 4 * sum(elements)
    seconds = compiling.seconds + bundle.facts.flops / rate + sum(elements) / _JUDGED_PER_SECOND
    return Cost(seconds, max(compiling.bytes, executing, judging))


def cost_of_building(like: Bundle) -> Cost:
    """Estimates the cost of building the same case in another variant or with another seed."""
    lanes = _LANES_PER_BYTE * like.facts.largest_tensor_bytes
    return Cost(bytes=_PROCESS_BYTES + lanes + 6 * _weights(like))


def _weights(bundle: Bundle) -> int:
    return sum((bundle.directory / file).stat().st_size for _, file in bundle.parameters)


def free_memory() -> float:
    free = float(psutil.virtual_memory().available)
    for names in _CGROUPS:
        with contextlib.suppress(OSError, ValueError):  # no such file, or no limit
            limit, used = (int(Path("/sys/fs/cgroup", name).read_text()) for name in names)
            # The usage includes the page cache, which can be reclaimed.
            free = min(free, max(limit - used, limit / 2))
    return free
