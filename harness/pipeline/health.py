"""GPU health check: distinguishes a broken device from a failing program."""

import contextlib
import re
from dataclasses import replace

from harness.backends.base import Device
from harness.core.cell import Settings
from harness.core.errors import CellError, UsageError
from harness.core.status import Status
from harness.iree import compiler, diagnostics
from harness.iree.spellings import respell
from harness.iree.toolchain import Toolchain, find_toolchain
from harness.pipeline.preparation import Prepared
from harness.system.cache import Cache
from harness.system.faults import MachineFault

_CALL = ("--function=main", "--input=8xf32=1", "--expected_output=8xf32=2")
_LEAST_SECONDS, _MOST_SECONDS = 10, 60
_DEVICE_TROUBLE = re.compile(
    r"DEVICE_LOST|UNAVAILABLE|NO_DEVICE|NoDevice|ECC_?(Not|UN)|LAUNCH_(FAILED|TIMEOUT)|LaunchFailure"
    r"|ILLEGAL_ADDRESS|IllegalAddress|CUDA_ERROR_UNKNOWN|INITIALIZATION_FAILED"
)


def may_be_device_fault(failure: CellError) -> bool:
    """Returns whether the device may have caused the failure, or been left broken by it."""
    if failure.status is Status.RUN_ERROR:
        return _DEVICE_TROUBLE.search(failure.log) is not None
    return isinstance(failure, MachineFault) or failure.status in (Status.CRASH, Status.TIMEOUT)


def device_error(
    device: Device, prepared: Prepared, cache: Cache, settings: Settings
) -> str | None:
    """Runs a trivial program on the device, without the user's flags. Returns its error, if any."""
    found = _try(device, prepared, prepared.toolchain, cache, settings)
    # A build of IREE that can execute nothing is no fault of the machine.
    with contextlib.suppress(UsageError):
        installed = replace(find_toolchain(None), launcher=prepared.toolchain.launcher)
        if found and installed != prepared.toolchain:
            return _try(device, prepared, installed, cache, settings) and found
    return found


def _try(
    device: Device, prepared: Prepared, toolchain: Toolchain, cache: Cache, settings: Settings
) -> str | None:
    default_timeout = replace(settings, timeout=Settings.timeout)
    flags = [*filter(None, (respell(f, toolchain.compiler_flags) for f in prepared.target.flags))]
    seconds = min(max(settings.timeout, _LEAST_SECONDS), _MOST_SECONDS)
    try:
        compiled = compiler.compile_text(
            compiler.TRIVIAL_PROGRAM, flags, toolchain, cache, default_timeout
        )
        if compiled.failure:
            return compiled.failure.cause
        call = [f"--device={device.uri}", *_CALL, f"--module={compiled.module.name}"]
        finished = toolchain.run(call, seconds, device.env, compiled.module.parent)
    except MachineFault as fault:
        return fault.reason
    if finished.timed_out:
        return f"no answer in {seconds:g} s"
    return diagnostics.runtime_failure(finished, seconds).cause if finished.returncode else None
