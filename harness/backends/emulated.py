"""The emulated AMD GPU device, and discovery of the C compiler and disassembler it needs."""

import math
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.backends import hazards
from harness.backends.base import Device, Execute
from harness.backends.conda import PrivateCopy
from harness.core.cell import Settings
from harness.core.errors import CellError
from harness.core.status import Status
from harness.emulator import build
from harness.emulator.chips import ALL_CHIPS, CHIPS
from harness.emulator.reports import report_in
from harness.iree.runtime import Execution
from harness.system import host, processes
from harness.system.cache import cache_directory, locked

URI = "hip://emulated"
_DRIVER = "the numerics emulator"
# Placeholder device, replaced once a target names a chip.
ANY_CHIP = Device(URI, f"emulated {', '.join(CHIPS)}", "emulated", driver=_DRIVER)
LLVM = PrivateCopy(
    "llvm", (f"llvm-tools {build.OLDEST_LLVM}.*",), 70, f"install llvm-{build.OLDEST_LLVM}"
)
_TOOL_SECONDS = 600
# Of a --budget. Ample for most kernels; attention over an unaligned length takes far more.
_INSTRUCTIONS_PER_GFLOP = 100e6
# With no --budget, in instructions weighted by their cost: about seven minutes on two cores.
DEFAULT_LIMIT = 50 * 10**9
# That limit decides the status, and time only ends an emulator that hangs.
_BACKSTOP_SECONDS = 3600.0


class Unavailable(Exception):
    """The emulator cannot be used. The message gives the reason and the fix."""


@dataclass(frozen=True)
class EmulatedDevice(Device):
    default_budget: float = math.inf  # it counts instructions instead

    def limits(self, settings: Settings) -> tuple[Mapping[str, str], float]:
        if settings.budget is None:
            seconds = (
                _BACKSTOP_SECONDS if settings.timeout == Settings.timeout else settings.timeout
            )
            return {"NUMERICS_EMULATOR_WEIGHTED_INSTRUCTIONS": str(DEFAULT_LIMIT)}, seconds
        instructions = min(settings.budget * _INSTRUCTIONS_PER_GFLOP, 2**64 - 1)
        return {"NUMERICS_EMULATOR_INSTRUCTIONS": str(int(instructions))}, settings.timeout

    def examined(self, executed: Execution, execute: Execute) -> Execution:
        return hazards.examined(executed, execute)

    def failure_in(self, output: str) -> CellError | None:
        if not (report := report_in(output)):
            return None
        if report.kind == "limit":
            about = f" (about {report.billions:g} billion)" if report.billions else ""
            cause = f"its kernels take more instructions{about} than the emulator's budget"
            return CellError(Status.COMPILED, f"{cause}; --budget inf lifts it")
        if report.kind == "fault":
            return CellError(Status.RUN_ERROR, report.text, log=output)
        return CellError(Status.UNSUPPORTED, f"the emulator lacks {report.text}", log=output)


def device(chip: str) -> Device:
    if chip not in ALL_CHIPS:
        raise Unavailable(f"the emulator has only {', '.join(CHIPS)}")
    env = emulator().environment(chip)
    return EmulatedDevice("hip://0", f"emulated {chip}", "emulated", chip, _DRIVER, env=env)


def emulator() -> build.Emulator:
    """Returns the emulator, building it on first use."""
    return _built(cache_directory() / "emulator", *tools())


def tools() -> tuple[tuple[str, ...], str]:
    """Returns the C compiler command and the disassembler path, or raises Unavailable."""
    if not host.LINUX:
        raise Unavailable("the emulator needs Linux")
    compiler, disassembler = find_compiler(), find_disassembler()
    if compiler and disassembler:
        return compiler, disassembler
    needs = [] if compiler else ["a C compiler (install gcc or clang, or set CC)"]
    if not disassembler:
        how = f"run `numerics doctor --install-disassembler`, or {LLVM.by_hand}"
        needs.append(f"llvm-objdump {build.OLDEST_LLVM} or later ({how})")
    raise Unavailable(f"the emulator needs {' and '.join(needs)}")


def find_compiler() -> tuple[str, ...] | None:
    named = os.environ.get("CC", "").strip()
    for text in [named] if named else ["cc", "gcc", "clang"]:
        program, *options = text.split()
        if found := shutil.which(program):
            return found, *options
    return None


def find_disassembler() -> str | None:
    """Returns the oldest suitable llvm-objdump, which is the closest to the tested version."""
    places = [*map(Path, os.get_exec_path()), LLVM.directory / "bin"]
    names = ("llvm-objdump-[2-9][0-9]", "llvm-objdump")
    found = (path for name in names for place in places for path in sorted(place.glob(name)))
    return next((str(path) for path in found if _supports_amdgpu(path.resolve())), None)


@cache
def _supports_amdgpu(program: Path) -> bool:
    _, about = _run([str(program), "--version"])
    version = re.search(r"LLVM version (\d+)", about)
    return bool(
        version and int(version[1]) >= build.OLDEST_LLVM and re.search("amdg(cn|pu)", about)
    )


@cache
def _built(directory: Path, compiler: tuple[str, ...], disassembler: str) -> build.Emulator:
    decode = processes.python_module(build.DECODER_MODULE)
    try:
        with locked(directory):  # so that others wait for this build rather than repeat it
            return build.build(directory, compiler, disassembler, decode, _run)
    except build.BuildError as error:
        raise Unavailable(
            f"{shlex.join(compiler)} cannot build the emulator ({error}); "
            "install gcc and libc6-dev, or set CC"
        ) from None


def _run(command: Sequence[str]) -> tuple[int, str]:
    finished = processes.run(command, timeout=_TOOL_SECONDS)
    return finished.returncode, finished.output
