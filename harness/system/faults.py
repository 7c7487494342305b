"""Machine faults, such as a full disk or no memory, which neither the program nor IREE caused."""

import re
import shutil
from pathlib import Path

from harness.core.errors import CellError
from harness.core.status import FailureKind, Status

# Below this much free space, a failed write is attributed to a full disk.
_MIN_FREE_BYTES = 2**18
_DISK_FULL = re.compile(r"No space left on device|Disk quota exceeded")
# A bare RESOURCE_EXHAUSTED is excluded: a kernel that exceeds a device's limits gets it too.
_NO_MEMORY = re.compile(
    r"std::bad_alloc|LLVM ERROR: out of memory|\bMemoryError\b|can(?:no|')t allocate memory"
    r"|hipErrorOutOfMemory|CUDA_ERROR_OUT_OF_MEMORY|VK_ERROR_OUT_OF_(?:HOST|DEVICE)_MEMORY"
    r"|RESOURCE_EXHAUSTED; [^;\n]*(?:out of memory|allocator failed)",
    re.IGNORECASE,
)


class MachineFault(CellError, OSError):
    """Fails only the current cell. Outside a cell it ends the command, like any other OSError."""

    def __init__(self, reason: str, *, log: str = "") -> None:
        cause = f"the machine is at fault: {reason}"
        super().__init__(Status.UNSUPPORTED, cause, kind=FailureKind.MACHINE, log=log)
        self.reason = reason


def resource_error_in(output: str) -> str | None:
    """Returns a reason if a failed process's output shows that disk or memory ran out."""
    if found := _DISK_FULL.search(output):
        return f"a disk is full ({found[0]})"
    if found := _NO_MEMORY.search(output):
        return f"memory ran short ({found[0]})"
    return None


def check_disk_space(directory: Path, needed: int = 0) -> None:
    """Raises MachineFault on a full disk, which tools report inconsistently or not at all."""
    usage = shutil.disk_usage(directory)
    if usage.total and usage.free < needed + _MIN_FREE_BYTES:  # some file systems state no size
        raise MachineFault(f"the disk of {directory} is full")
