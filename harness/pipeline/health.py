"""Tells a GPU that has stopped working from a program that does not work on it."""

import contextlib
import re
from dataclasses import replace
from pathlib import Path

from harness.backends.base import Device
from harness.iree import compiler, diagnostics
from harness.iree.spellings import respell
from harness.iree.toolchain import Toolchain, find_toolchain
from harness.pipeline.preparation import Prepared
from harness.system import processes
from harness.system.cache import Cache, key_of
from harness.system.faults import MachineFault
from harness.values.cell import Settings
from harness.values.errors import CellError, UsageError
from harness.values.status import Status

_DOUBLING = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = arith.addf %x, %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
"""
_CALL = ("--function=main", "--input=8xf32=1", "--expected_output=8xf32=2")
_LEAST_SECONDS, _MOST_SECONDS = 10, 60
_DEVICE_TROUBLE = re.compile(
    r"DEVICE_LOST|UNAVAILABLE|NO_DEVICE|NoDevice|ECC_?(Not|UN)|LAUNCH_(FAILED|TIMEOUT)|LaunchFailure"
    r"|ILLEGAL_ADDRESS|IllegalAddress|CUDA_ERROR_UNKNOWN|INITIALIZATION_FAILED"
)


def casts_doubt(failure: CellError) -> bool:
    """Whether the device may be why the runtime failed, or be the worse for it."""
    if failure.status is Status.RUN_ERROR:
        return _DEVICE_TROUBLE.search(failure.log) is not None
    return isinstance(failure, MachineFault) or failure.status in (Status.CRASH, Status.TIMEOUT)


def complaint(device: Device, prepared: Prepared, cache: Cache, settings: Settings) -> str | None:
    """How a trivial program fails on the device, if it does. None of the user's flags apply."""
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
    def write(directory: Path) -> None:
        (directory / "doubling.mlir").write_text(_DOUBLING)

    key, patient = key_of(_DOUBLING), replace(settings, timeout=Settings.timeout)
    flags = [*filter(None, (respell(f, toolchain.compiler_flags) for f in prepared.target.flags))]
    seconds = min(max(settings.timeout, _LEAST_SECONDS), _MOST_SECONDS)
    try:
        program = cache.entry("bundles", key, write) / "doubling.mlir"
        compiled = compiler.compile_program(program, key, flags, toolchain, cache, patient)
        if compiled.failure:
            return compiled.failure.cause
        command = [*toolchain.runtime_command(device.env), f"--device={device.uri}", *_CALL]
        command.append(f"--module={compiled.module.name}")
        finished = processes.run(
            command, timeout=seconds, env=device.env, cwd=compiled.module.parent
        )
    except MachineFault as fault:
        return fault.reason
    if finished.timed_out:
        return f"no answer in {seconds:g} s"
    return diagnostics.runtime_failure(finished, seconds).cause if finished.returncode else None
