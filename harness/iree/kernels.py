"""Tells whether calling a compiled function dispatches a kernel or copies one of its inputs.

If it does neither, the compiler worked out the outputs, and they say nothing of the backend.
"""

import mmap
import re
from pathlib import Path

from harness.core.bundle import Bundle
from harness.iree.vmfb import runtime_calls

_DISPATCH = re.compile(r"\.dispatch\b")
_SUBMIT = re.compile(r"\.queue\.(execute|copy)\b")
_READ_INPUT = "hal.buffer_view.buffer"  # not called for an input that is ignored or handed back


def any_kernel_runs(module: Path, bundle: Bundle) -> bool | None:
    functions = {call.function for call in bundle.sequence if not call.reads_state}
    answers = {runs_kernel(module, function) for function in functions}
    return True if True in answers else None if None in answers else False


def runs_kernel(module: Path, entry: str) -> bool | None:
    """Returns None if the module cannot be read."""
    calls = runtime_calls(module)
    if entry not in calls:
        return None
    own = calls[entry]
    if any(map(_DISPATCH.search, own)) or (_READ_INPUT in own and any(map(_SUBMIT.search, own))):
        return True
    # Loading the module runs kernels too, and records those that a function later submits.
    if not any(map(_DISPATCH.search, calls.get("__init", ()))):
        return False
    functions = {name.removesuffix("$async") for name in calls} - {"__init", "__deinit"}
    return functions == {entry} or _names_a_kernel_after(entry, module)


def _names_a_kernel_after(entry: str, module: Path) -> bool:
    with module.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        name = re.escape(entry.encode())
        return re.search(rb"(?<![\w$.])%s(\$async)?_dispatch_\d" % name, data) is not None
