"""Writes a reproducer's directory and tests its script."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from harness.backends.base import Device
from harness.core.bundle import Bundle
from harness.core.cell import Cell
from harness.core.status import Status
from harness.iree import driver, runtime
from harness.iree.flags import with_files_copied
from harness.iree.toolchain import Toolchain
from harness.pipeline.evaluator import Evaluator, Outcome
from harness.repro.checking import with_output_check
from harness.repro.report import report, without_local_paths
from harness.repro.scripts import REPRODUCED, Wanted, sign_of, write_scripts
from harness.system import host, processes

# What became of the script, by what `write_repro` returned.
TRIED = {
    True: "was run, and fails as it should",
    False: "was run, and DOES NOT SHOW THE FAULT",
    None: "was not run",
}


def blames_iree(outcome: Outcome) -> bool:
    result = outcome.result
    is_open = result.status is Status.INCONCLUSIVE or result.cause_kind == "export"
    return outcome.bundle is not None and not is_open


def write_repro(
    cell: Cell, outcome: Outcome, evaluator: Evaluator, directory: Path, found: Sequence[str] = ()
) -> bool | None:
    """Writes the reproducer. Returns whether its script fails as expected, or None if not run.

    `found` is what bisections found, for the report.
    """
    bundle, prepared = outcome.bundle, evaluator.prepare(cell)
    assert bundle
    program = bundle.program.read_text("utf-8")
    # In MLIR from elsewhere, what looks like a path may be the name of a parameter.
    program = without_local_paths(program) if cell.case.has_graph else program
    (directory / "program.mlir").write_text(program, "utf-8")
    flags = [with_files_copied(f, directory) for f in (*prepared.compiler_flags, *bundle.flags)]
    commands = [["iree-compile", "program.mlir", *flags, "-o", "module.vmfb"]]

    result, device, wanted = outcome.result, prepared.target.device, None
    if device and result.executed_on:
        wanted = _wanted(device, prepared.toolchain)
        start = ["iree-run-module", f"--device={device.uri.partition(':')[0]}"]
        start += [with_files_copied(flag, directory) for flag in cell.runtime_flags]
        modules = [Path("module.vmfb")]
        if driver.is_needed(bundle):
            (directory / driver.FILE).write_text(driver.source(bundle), "utf-8")
            commands.append(
                ["iree-compile", driver.FILE, *prepared.driver_flags, "-o", "driver.vmfb"]
            )
            modules.append(Path("driver.vmfb"))
        run = [*start, *_arguments(bundle, modules, directory)]
        outputs = evaluator.outputs(cell, bundle) if outcome.verdict else None
        commands += (
            [run] if bundle.why_no_reference else with_output_check(run, bundle, outputs, directory)
        )

    log = outcome.logs.get("execute" if result.executed_on else "compile", "")
    write_scripts(commands, sign_of(result, log), wanted, directory)
    (directory / "README.md").write_text(report(outcome, prepared, commands, found), "utf-8")
    if host.WINDOWS:
        return None
    tools = [str(prepared.toolchain.compiler.parent), str(prepared.toolchain.runtime.parent)]
    path = os.pathsep.join([*tools, str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    env = {**(device.env if device else {}), "PATH": path}
    env["DEVICE"] = device.uri if device and device.executed_on == "hardware" else ""
    before = set(directory.iterdir())
    # The script compiles and runs under one limit, so a case's own is for a hang alone.
    is_hang = result.status is Status.TIMEOUT
    settings = evaluator.settings.for_case(cell.case) if is_hang else evaluator.settings
    tried = processes.run(["sh", "repro.sh"], timeout=settings.timeout, env=env, cwd=directory)
    has_compiled = (module := directory / "module.vmfb").is_file() and module.stat().st_size > 0
    for made in set(directory.iterdir()) - before:
        made.unlink() if made.is_file() else shutil.rmtree(made)
    fails = tried.timed_out if is_hang else tried.returncode == REPRODUCED
    return fails and has_compiled == (result.executed_on is not None)


def _arguments(bundle: Bundle, modules: list[Path], directory: Path) -> list[str]:
    """Returns the runtime's arguments, and copies the files that they name."""

    def named(path: Path) -> str:
        if path.parent == bundle.directory and not (directory / path.name).exists():
            shutil.copyfile(path, directory / path.name)
        return path.name

    outputs = [Path(f"output_{n}{tensor.suffix}") for n, tensor in enumerate(bundle.outputs)]
    return runtime.arguments(bundle, modules, outputs, named)


def _wanted(device: Device, toolchain: Toolchain) -> Wanted | None:
    """Returns the device for the script to find, or None if the driver's name is enough."""
    driver_name = device.uri.partition(":")[0]
    if device.executed_on == "emulated" or driver_name.startswith("local-"):
        return None
    listing = runtime.query(toolchain, f"--dump_devices={driver_name}", env=device.env)
    return Wanted.like(device, listing.output)
