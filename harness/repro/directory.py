"""Writes a reproducer's directory and tests its script."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from harness.core.bundle import Bundle
from harness.core.cell import Cell
from harness.core.errors import CellError
from harness.core.result import Result
from harness.core.status import Status
from harness.iree import diagnostics, driver, runtime
from harness.iree.flags import with_files_copied
from harness.pipeline.evaluator import Evaluator, Outcome
from harness.repro.checking import FAILED, with_output_check
from harness.repro.report import report, without_local_paths
from harness.system import host, processes


def write_repro(cell: Cell, outcome: Outcome, evaluator: Evaluator, directory: Path) -> bool | None:
    """Writes the reproducer. Returns whether its script fails as expected, or None if not run."""
    bundle, prepared = outcome.bundle, evaluator.prepare(cell)
    assert bundle
    program = bundle.program.read_text("utf-8")
    # In MLIR from elsewhere, what looks like a path may be the name of a parameter.
    program = without_local_paths(program) if cell.case.has_graph else program
    (directory / "program.mlir").write_text(program, "utf-8")
    flags = [with_files_copied(f, directory) for f in (*prepared.compiler_flags, *bundle.flags)]
    commands = [["iree-compile", "program.mlir", *flags, "-o", "module.vmfb"]]

    device = prepared.target.device
    if device and outcome.result.executed_on:
        # Older runtimes open a software device only by its full name.
        uri = device.uri if device.executed_on == "software" else device.uri.partition(":")[0]
        start = ["iree-run-module", f"--device={uri}"]
        start += [with_files_copied(flag, directory) for flag in cell.runtime_flags]
        modules = [Path("module.vmfb")]
        if driver.is_needed(bundle):
            (directory / "driver.mlir").write_text(driver.source(bundle), "utf-8")
            commands.append(
                ["iree-compile", "driver.mlir", *prepared.driver_flags, "-o", "driver.vmfb"]
            )
            modules.append(Path("driver.vmfb"))
        run = [*start, *_arguments(bundle, modules, directory)]
        outputs = evaluator.outputs(cell, bundle) if outcome.verdict else None
        commands += (
            [run] if bundle.why_no_reference else with_output_check(run, bundle, outputs, directory)
        )

    _write_scripts(commands, directory)
    (directory / "README.md").write_text(report(outcome, prepared, commands), "utf-8")
    if host.WINDOWS:
        return None
    tools = [str(prepared.toolchain.compiler.parent), str(prepared.toolchain.runtime.parent)]
    path = os.pathsep.join([*tools, str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    env = {**(device.env if device else {}), "PATH": path}
    before = set(directory.iterdir())
    tried = processes.run(
        ["sh", "repro.sh"], timeout=evaluator.settings.timeout, env=env, cwd=directory
    )
    has_compiled = (module := directory / "module.vmfb").is_file() and module.stat().st_size > 0
    for made in set(directory.iterdir()) - before:
        made.unlink() if made.is_file() else shutil.rmtree(made)
    reported = device.failure_in(tried.output) if device else None
    return _reproduces(outcome.result, tried, has_compiled, reported)


def _arguments(bundle: Bundle, modules: list[Path], directory: Path) -> list[str]:
    """Returns the runtime's arguments, and copies the files that they name."""

    def named(path: Path) -> str:
        if path.parent == bundle.directory and not (directory / path.name).exists():
            shutil.copyfile(path, directory / path.name)
        return path.name

    outputs = [Path(f"output_{n}{tensor.suffix}") for n, tensor in enumerate(bundle.outputs)]
    return runtime.arguments(bundle, modules, outputs, named)


def _reproduces(
    result: Result, tried: processes.Finished, has_compiled: bool, reported: CellError | None
) -> bool:
    """Returns whether the script failed as the cell did. `reported` is the device's own error."""
    if tried.returncode == 0 or has_compiled != (result.executed_on is not None):
        return False
    if result.status is Status.MISMATCH:
        return FAILED in tried.output
    read = diagnostics.runtime_failure if has_compiled else diagnostics.compile_failure
    failure = reported or read(tried, 0)
    has_message = result.status in (Status.COMPILE_ERROR, Status.RUN_ERROR)
    same_signature = failure.signature == result.signature
    return failure.status is result.status and (same_signature or not has_message)


def _write_scripts(commands: list[list[str]], directory: Path) -> None:
    purpose = "# Fails while the fault is there. It needs IREE's tools on the PATH."
    posix = ["#!/bin/sh", purpose, "set -e", 'cd "$(dirname "$0")"', *map(shlex.join, commands)]
    (directory / "repro.sh").write_text("\n".join(posix) + "\n", "utf-8", newline="\n")
    (directory / "repro.sh").chmod(0o755)

    def quoted(word: str) -> str:
        return "'" + re.sub("(['\u2018-\u201b])", r"\1\1", word) + "'"

    lines = ["#Requires -Version 7.3", purpose, "Set-Location $PSScriptRoot"]
    lines.append("$ErrorActionPreference = 'Stop'")
    for tool, *words in commands:
        lines.append(" ".join([tool.removesuffix("3"), *map(quoted, words)]))
        lines.append("if ($LASTEXITCODE -ne 0) { exit 1 }")
    (directory / "repro.ps1").write_text("\n".join(lines) + "\n", "utf-8")
