"""Tests each backend on this machine, and says how to install what is missing."""

import argparse
import contextlib
import platform
import sys
from dataclasses import replace
from pathlib import Path

from harness.backends import emulated, lavapipe
from harness.backends.base import DriverFailure
from harness.backends.conda import PrivateCopy
from harness.backends.registry import BACKENDS, parse_backend
from harness.core.cell import Cell
from harness.core.errors import UsageError
from harness.core.status import Status
from harness.frontend.builder import installed_version
from harness.frontend.catalogue import catalogue
from harness.iree.toolchain import find_toolchain
from harness.pipeline.evaluator import Evaluator
from harness.runs import planning
from harness.runs.presets import all_presets
from harness.runs.request import make_request

_TRIAL_CASE = "smoke_batched_matmul"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--iree", metavar="VERSION|DIR", help="a release, or a build directory")
    text = "only fetch Mesa's software Vulkan driver, if there is no Vulkan device"
    parser.add_argument("--install-lavapipe", action="store_true", help=text)
    text = "only fetch LLVM's disassembler for the AMD GPU emulator, if none here is new enough"
    parser.add_argument("--install-disassembler", action="store_true", help=text)


def main(arguments: argparse.Namespace) -> int:
    request = make_request(vars(arguments), Path.cwd())
    toolchain = find_toolchain(request.iree)
    if arguments.install_lavapipe and not parse_backend("vulkan")[0].devices(toolchain):
        _announce("No Vulkan device", lavapipe.COPY)
        lavapipe.install()
    if arguments.install_disassembler and not emulated.find_disassembler():
        _announce("No disassembler for the AMD GPU emulator", emulated.LLVM)
        emulated.LLVM.install()
    if arguments.install_lavapipe or arguments.install_disassembler:
        return 0

    print(f"Python    {platform.python_version()} on {platform.platform()}")
    print(f"torch     {installed_version('torch')}")
    print(f"IREE      {toolchain.version} at commit {toolchain.commit}")
    print(f"          {toolchain.compiler}")
    print(f"presets   {', '.join(all_presets(request.own_presets))}")
    case = next(case for case in catalogue() if case.name == _TRIAL_CASE)
    with planning.open_evaluator(replace(request, devices=()), concurrent=1) as evaluator:
        print(f"cache     {evaluator.cache.root}\n", flush=True)
        cells = [Cell(case, "f16", backend.name, toolchain=request.iree) for backend in BACKENDS]
        works = [_check(cell, evaluator) for cell in cells]
    return 0 if all(works) else 1


def _announce(need: str, copy: PrivateCopy) -> None:
    what = f"{' and '.join(copy.packages)} from conda-forge ({copy.megabytes} MB)"
    print(f"{need}: installing {what} in {copy.directory}", file=sys.stderr)


def _check(cell: Cell, evaluator: Evaluator) -> bool:
    """Prints what a backend can do. Returns False if something is broken, not merely absent."""
    try:
        lines, works, has_executed = _try(cell, evaluator)
    except UsageError as error:  # such as a card that this release cannot compile for
        lines, works, has_executed = [str(error)], False, False
    with contextlib.suppress(DriverFailure):  # which is among the lines already
        for device in parse_backend(cell.backend)[0].devices(find_toolchain(cell.toolchain)):
            if device is not emulated.ANY_CHIP or has_executed:
                lines.append(f"--device {device.uri}: {device.name}, {device.driver}")
    print(f"{cell.backend:<10}" + "\n          ".join(lines), flush=True)
    return works


def _try(cell: Cell, evaluator: Evaluator) -> tuple[list[str], bool, bool]:
    prepared, result = evaluator.prepare(cell), evaluator.evaluate(cell).result
    if result.status is Status.PASS and result.executed_on == "emulated":
        lines = [f"compiles for {result.target} and executes, emulated", prepared.backend.remedy]
    elif result.status is Status.PASS:
        lines = [f"compiles for {result.target} and executes on {result.executed_on}"]
    elif result.status is Status.COMPILED:
        lines = [f"compiles for {result.target}, but cannot execute", prepared.backend.remedy]
        lines += _emulator_remedy(prepared.target.name) if cell.backend == "rocm" else []
    else:
        lines = [f"a small matmul gives {result.status}: {result.cause}"]
    works = not (result.status.failed or result.is_machine_fault)
    return lines, works, result.executed_on is not None


def _emulator_remedy(chip: str) -> list[str]:
    try:
        emulated.device(chip)
    except emulated.Unavailable as reason:
        return [f"Without a GPU, {reason}."]
    return []
