"""Runs iree-compile, through the cache."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.core.cell import Settings
from harness.core.errors import CellError, UsageError
from harness.core.status import Status
from harness.iree import diagnostics, unlowered
from harness.iree.flags import fingerprint, has_side_effects
from harness.iree.toolchain import Toolchain
from harness.system import host, step_log
from harness.system.cache import Cache, key_of
from harness.system.faults import MachineFault
from harness.system.processes import Finished

HAL_EXECUTABLE_MODE = "--compile-mode=hal-executable"
_MODULE = "module.vmfb"
_RECORD = "compile.json"
_UNLOWERED = "unlowered.json"
TRIVIAL_PROGRAM = """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = arith.addf %x, %x : tensor<8xf32>
  return %y : tensor<8xf32>
}
"""


@dataclass(frozen=True)
class Compilation:
    module: Path
    command: str
    finished: Finished
    failure: CellError | None


def compile_program(
    program: Path,
    program_hash: str,
    flags: Sequence[str],
    toolchain: Toolchain,
    cache: Cache,
    settings: Settings,
) -> Compilation:
    key = key_of(
        program_hash,
        toolchain.fingerprint,
        flags,
        [fingerprint(flag) for flag in flags],
        host.cpu_identity() if any(flag.endswith("=host") for flag in flags) else None,
        uuid.uuid4().hex if any(map(has_side_effects, flags)) else None,
    )
    # Compiler threads only add contention when every core is already running a cell.
    threading = ["--mlir-disable-threading"] if settings.threads == 1 else []

    def arguments(directory: Path) -> list[str]:
        return [str(program), *threading, *flags, "-o", str(directory / _MODULE)]

    def command(directory: Path) -> str:
        return host.quote([str(toolchain.compiler), *arguments(directory)])

    def make(directory: Path) -> None:
        step_log.note_command(command(directory))
        finished = toolchain.compile(arguments(directory), settings.timeout)
        if finished.returncode and (reason := diagnostics.machine_fault_in(finished.output)):
            raise MachineFault(reason, log=finished.output)
        (directory / _RECORD).write_text(json.dumps(vars(finished)))
        if finished.returncode and unlowered.blames_an_argument(finished.output):
            quiet = [str(program), *threading, *_without_side_effects(flags)]
            output = ["-o", str(directory / _MODULE)]
            found = unlowered.find(
                lambda more: toolchain.compile([*quiet, *more, *output], settings.timeout),
                cache.scratch,
            )
            (directory / _UNLOWERED).write_text(json.dumps(found and vars(found)))

    directory = cache.entry("modules", key, make, is_current=_is_reusable)
    step_log.note_command(command(directory))
    finished, module = _record(directory), directory / _MODULE
    failure = None
    if finished.returncode != 0 or finished.timed_out:
        failure = _with_unlowered(
            diagnostics.compile_failure(finished, settings.timeout), directory
        )
    elif not module.is_file() or module.stat().st_size == 0:
        failure = CellError(Status.COMPILE_ERROR, "the compiler exited with 0 but wrote no module")
    return Compilation(module, command(directory), finished, failure)


def compile_text(
    mlir: str,
    flags: Sequence[str],
    toolchain: Toolchain,
    cache: Cache,
    settings: Settings,
    name: str = "program.mlir",
) -> Compilation:
    name = "trivial.mlir" if mlir == TRIVIAL_PROGRAM else name

    def write(directory: Path) -> None:
        (directory / name).write_text(mlir, "utf-8")

    key = key_of(mlir, name)
    program = cache.entry("bundles", key, write) / name
    return compile_program(program, key, flags, toolchain, cache, settings)


def _record(directory: Path) -> Finished:
    return Finished(**json.loads((directory / _RECORD).read_text()))


def _with_unlowered(failure: CellError, directory: Path) -> CellError:
    """Names the operation that was not lowered. The signature stays that of IREE's message."""
    file = directory / _UNLOWERED
    if (
        failure.status is Status.COMPILE_ERROR
        and file.is_file()
        and (fields := json.loads(file.read_text()))
    ):
        found = unlowered.Unlowered(**fields)
        failure.cause = f"IREE cannot lower this use of {found.operation}"
        failure.operation, failure.source = found.operation, found.source
        failure.program_line = found.program_line
    return failure


def _is_reusable(directory: Path) -> bool:
    """Whether a cached module or diagnostic is valid. Possible machine faults are retried."""
    finished = _record(directory)
    is_doubtful = any(words in finished.output for words in ("No space left", "Linking failed"))
    if finished.timed_out or finished.signal or is_doubtful:
        return False
    if finished.returncode == 0:
        return (directory / _MODULE).is_file()
    if unlowered.blames_an_argument(finished.output):
        return (directory / _UNLOWERED).is_file()
    return diagnostics.first_diagnostic(finished.output) is not None


def _without_side_effects(flags: Sequence[str]) -> list[str]:
    return [flag for flag in flags if not has_side_effects(flag)]


def accepts(flags: Sequence[str], toolchain: Toolchain, cache: Cache, settings: Settings) -> bool:
    """Whether this release knows the target that the flags name."""
    trial = compile_text(TRIVIAL_PROGRAM, flags, toolchain, cache, settings)
    return not diagnostics.usage_error_in(trial.finished.output) and not trial.finished.signal


def check_request(
    backend: str, flags: Sequence[str], toolchain: Toolchain, cache: Cache, settings: Settings
) -> None:
    """Compiles a trivial program, so that a bad flag raises UsageError, not a `compile-error`."""
    quiet = _without_side_effects(flags)
    trial = compile_text(TRIVIAL_PROGRAM, quiet, toolchain, cache, settings)
    log = trial.finished.output
    about_a_value = None if trial.finished.signal else diagnostics.refused_value_in(log, quiet)
    if complaint := diagnostics.usage_error_in(log) or about_a_value:
        raise UsageError(
            f"IREE {toolchain.version} refuses the request for {backend}: {complaint}. "
            "Check the backend's target and the values of the flags."
        )
