"""Faults of the machine, which say nothing about the program or about IREE."""

import re
import shutil
from pathlib import Path

from harness.core.errors import CellError
from harness.core.status import FailureKind, Status

# With less than this free, a write that failed is put down to the disk.
_LAST_BYTES = 2**18
_NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded")
# IREE's RESOURCE_EXHAUSTED alone is not here: a kernel that is over a device's limits gets it too.
_NO_MEMORY = re.compile(
    r"std::bad_alloc|LLVM ERROR: out of memory|\bMemoryError\b|can(?:no|')t allocate memory"
    r"|hipErrorOutOfMemory|CUDA_ERROR_OUT_OF_MEMORY|VK_ERROR_OUT_OF_(?:HOST|DEVICE)_MEMORY"
    r"|RESOURCE_EXHAUSTED; [^;\n]*(?:out of memory|allocator failed)",
    re.IGNORECASE,
)


class MachineFault(CellError, OSError):
    """Costs one cell. Outside a cell it ends the command, like any other error of the system."""

    def __init__(self, reason: str, *, log: str = "") -> None:
        cause = f"the machine is at fault: {reason}"
        super().__init__(Status.UNSUPPORTED, cause, kind=FailureKind.MACHINE, log=log)
        self.reason = reason


def shortage_in(output: str) -> str | None:
    """What a process that failed says that it ran out of."""
    if found := _NO_ROOM.search(output):
        return f"a disk is full ({found[0]})"
    if found := _NO_MEMORY.search(output):
        return f"memory ran short ({found[0]})"
    return None


def check_room(directory: Path, needed: int = 0) -> None:
    """Tools report a full disk in many ways, or leave a short file and report nothing."""
    usage = shutil.disk_usage(directory)
    if usage.total and usage.free < needed + _LAST_BYTES:  # some file systems state no size
        raise MachineFault(f"the disk of {directory} is full")
